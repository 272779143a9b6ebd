"""The checks of an agent, and their table. The statistics themselves are in `diagnostics`.

What reads the whole history is remembered until that changes.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from bayesband.agent.posterior_at import PosteriorAt
from bayesband.agent.state import State
from bayesband.agent.updating import Filter
from bayesband.core.actions import Actions
from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.rows import Rows
from bayesband.diagnostics import drift, fit, lead, sample_ratio
from bayesband.diagnostics.conflict import conflict
from bayesband.diagnostics.confounding import Confounding, by_known_strata, of_unnamed_strata
from bayesband.diagnostics.rewards import Rewards
from bayesband.diagnostics.sensitivity import sensitivity
from bayesband.diagnostics.table import as_table, not_checked
from bayesband.history import clock
from bayesband.history.rewards import outcomes_in
from bayesband.information.assessment import Assessment
from bayesband.information.sampled.wide import MOST_IN_A_TABLE
from bayesband.information.stopping import are_single_arms
from bayesband.information.tails import UNSETTLED
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem
from bayesband.numerics.stream import CHECKING
from bayesband.posteriors.adjusted import Adjustment
from bayesband.posteriors.averaged import MOST_CONTEXTS, Mixture

_RECENT = 0.5  # The least weight of an event that counts as a sample from the present θ.
_TOO_MANY = f"there are over {MOST_IN_A_TABLE:,} arms"


def quick_findings(
    at: PosteriorAt,
    arms: np.ndarray,
    contexts: Iterable[np.ndarray] = (),
    assessment: Assessment | None = None,
) -> list[Finding]:
    """What is suspect in a comparison of these arms, as far as that is already known."""
    state = at.state
    found = [*at.of_the_engine(), *state.data_findings, *state.journal.findings]
    if at.mixture:
        contexts = at.mixture.contexts[at.mixture.shares >= lead.LEAST_SHARE]
    found += confounding(state, at.judged).findings(at.judged, arms, contexts, state.pool)
    if at.judged.reward.expected.is_approximate:
        message = f"{SIMULATED}; their error is too small to decide, but a very rare outcome may be missed"
        found.append(Finding("inference", "simulated", message, undermines=False))
    if at.mixture and at.mixture.is_sample:
        message = f"the average is an approximation, over a sample of {MOST_CONTEXTS:,} of the contexts"
        found.append(Finding("inference", "average", message, undermines=False))
    if assessment is not None and assessment.unsettled_means().any():
        found.append(Finding("model", "mean", UNSETTLED, undermines=False))
    return found


def findings(
    at: PosteriorAt,
    arms: np.ndarray,
    contexts: Iterable[np.ndarray] = (),
    assessment: Assessment | None = None,
) -> list[Finding]:
    """The same, with the checks that replicate or read the whole history."""
    found = quick_findings(at, arms, contexts, assessment)
    for check in OF_THE_HISTORY:
        found += at.state.remembered((check, at.judged), None, partial(check, at.state, at.judged)) or ()
    return found


def of_the_lead(at: PosteriorAt, action: int, assessment: Assessment, context: np.ndarray) -> list[Finding]:
    """Whether a candidate's lead rests on something else than the data."""
    state = at.state
    problem = at.judged
    if problem.reward.expected.is_approximate and assessment.regret[action] > assessment.regret.min():
        message = "one arm is usually best, but rare simulated outcomes give another the higher mean"
        return [Finding("inference", "rare outcomes", message)]
    if not problem.actions.has_arms:
        return []
    arms = np.asarray(assessment.actions.played(assessment.candidates.every[action]))
    mixture = at.mixture or Mixture(context, np.ones(1))
    found = lead.of_no_pulls(problem, seen_rows(state), state.history.pulls(), arms, mixture)
    # The data's own z scores say nothing of the prior if the model's noise is wrong too.
    if found or problem.traits.no_pull or of_the_fit(state):
        return found
    data = lead.Data.of(problem, discounted_rows(state), mixture, at.adjustment, state.posterior)
    return lead.of_a_vague_prior(problem, data, assessment, arms) if data else []


def confounding(state: State, judged: Problem) -> Confounding:
    """`judged` is the agent's problem, or the same with another reward."""
    if not state.history.is_stratified:
        return Confounding()
    return state.remembered(("confounding", judged), None, lambda: by_known_strata(_rewards(state, judged)))


def adjustment_for_choices(state: State, judged: Problem) -> Adjustment | None:
    """It rests on the history as it was at the latest refresh, so that a single pull stays fast."""
    refresh = state.refreshed
    if state.pool or not state.history.is_stratified:
        return None
    known = dict(refresh.adjustments)
    if judged not in known:
        is_current = refresh.rounds == state.history.rounds
        found = (
            confounding(state, judged)
            if is_current
            else by_known_strata(_rewards(state, judged, refresh.rounds))
        )
        known[judged] = found.adjustment
        state.refreshed = refresh._replace(adjustments=tuple(known.items()))
    if judged is state.problem:
        state.may_adjust = known[judged] is not None
    return known[judged]


def of_the_fit(state: State, judged: Problem | None = None) -> tuple[Finding, ...] | None:
    """None if it cannot be checked. It is about every outcome, whichever is `judged`."""

    def check() -> tuple[Finding, ...] | None:
        events, weights = weighted_events(state)
        if state.is_timeless and not (state.history.is_stratified or state.history.has_counts):
            events = Events.of_rows(seen_rows(state))  # Equal pulls are then alike in every way.
        statistics = fit.STATISTICS
        if weights is not None:
            events = events.take(weights >= _RECENT)
        if state.half_life is not None:
            statistics = fit.OF_A_PULL
        stream = state.stream(CHECKING)
        return fit.posterior_predictive_check(state.problem, state.posterior, events, statistics, stream)

    return state.remembered("fit", None, check)


def of_hidden_strata(state: State, judged: Problem) -> list[Finding]:
    """Confounding by strata that the history does not name."""
    if not state.history.has_counts or confounding(state, judged).is_confounded:
        return []
    return of_unnamed_strata(_rewards(state, judged))


def of_the_drift(state: State, judged: Problem) -> list[Finding]:
    """Confounding by earlier steps, beyond what the model's drift accounts for."""
    updater = state.updater
    if not (isinstance(updater, Filter) and state.history.is_stratified):
        return []
    events = state.history.everything()
    stream = state.stream(CHECKING, 4)
    ahead = partial(updater.ahead, stream=stream)
    return drift.of_a_slow_drift(judged, updater.posterior, ahead, events, updater.ages(events), stream)


def of_a_stray_date(state: State, judged: Problem) -> list[Finding]:
    """Such a date is refused today, but an earlier release may have stored one."""
    times = None if state.is_timeless else state.history.everything().when
    if not (stray := times and clock.far_ahead(times, None, state.updater.unit)):
        return []
    return [Finding("time", "stray date", clock.STRAY.format(stray.shown()))]


def of_the_sample_ratio(state: State, judged: Problem) -> list[Finding] | None:
    """None if it cannot be checked."""
    rows = sample_ratio.logged_rows(state.history.everything()) if are_single_arms(judged.actions) else None
    return None if rows is None else sample_ratio.sample_ratio_mismatch(rows, judged.arms)


OF_THE_HISTORY = (of_the_fit, of_hidden_strata, of_the_drift, of_a_stray_date, of_the_sample_ratio)
"""Each takes the state, and the problem whose reward is compared. What they find stands until the history changes."""


def weighted_events(state: State, rounds: int | None = None) -> tuple[Events, np.ndarray | None]:
    """All that the posterior has seen, or its first `rounds`; and the rows' weights, if old ones count for less."""
    events = state.history.everything()
    if rounds is not None:
        events = events.take(events.rounds < rounds)
    if events.size and (weights := state.updater.weights(events)) is not None:
        return events, weights
    return Events.joined([Events.of_rows(state.problem.observed), events]), None


def _rewards(state: State, judged: Problem, rounds: int | None = None) -> Rewards:
    stream = state.stream_at(state.history.rounds if rounds is None else rounds, CHECKING, 3)
    return Rewards(judged, state.posterior, *weighted_events(state, rounds), stream)


def seen_rows(state: State) -> Rows:
    """The distinct pulls, the model's own included, each at its full weight."""
    return Rows.joined([state.problem.observed, state.history.rows()])


def outcomes_so_far(state: State) -> tuple[int, int]:
    """What a rule's looks count, and the rounds that still await an outcome."""
    return outcomes_in(state.problem, state.history.rows(), state.history.played())


def discounted_rows(state: State) -> Rows:
    """The same, as much as a half-life leaves of them."""
    if state.half_life is None:
        return seen_rows(state)
    events, weights = weighted_events(state)
    return events.rows(weights)


def table(at: PosteriorAt, actions: Actions, context: np.ndarray) -> pd.DataFrame:
    """That of `Agent.checks`."""
    state = at.state
    assessment = at.best_assessment(actions, context)
    found = findings(at, actions.open, context, assessment)
    found += of_the_lead(at, int(assessment.chance_of_no_regret().argmax()), assessment, context)
    otherwise = {
        "inference": _of_the_method(state),
        "model": "no mean is beyond the reach of draws",
        "data": "nothing in how the data were read looks suspect",
        "fit": _of_the_fit(state),
        "time": _of_time(at),
        "sample_ratio": _of_the_sample_ratio(state),
    }
    results = {
        "prior": state.remembered("prior", None, lambda: _prior(state)),
        "sensitivity": _sensitivity(at, actions, context),
    }
    for check, result in results.items():
        if isinstance(result, Finding):
            found.append(result)
        else:
            otherwise[check] = result
    return as_table(found, otherwise)


def _of_the_method(state: State) -> str:
    method = state.inference.method
    if state.half_life is not None:
        return f"{method} inference shows no sign of trouble, but discounting old events is a heuristic"
    if state.inference.exact:
        return f"the posterior is exact ({method})"
    return (
        f"the posterior is approximate ({method}), and the engine's own diagnostics show no sign of trouble"
    )


def _of_the_fit(state: State) -> str:
    if of_the_fit(state) is None:
        return not_checked("there are no recent data, or single pulls cannot be drawn from this model")
    events = state.history.everything()
    if (
        events.hides_its_pulls.all()
        and events.squares is None
        and 0 < events.size == len(np.unique(events.cells()))
    ):
        return not_checked(
            "the means fit, but these sums do not show the spread; that takes squares or several rows"
        )
    return "the model could have produced these outcomes"


def _of_time(at: PosteriorAt) -> str:
    state = at.state
    if at.adjustment:
        cause = confounding(state, at.judged).cause
        return f"{cause}, so the arms are compared within {at.strata}"
    if state.history.is_stratified:
        return "no change over time or between strata was found that would confound the comparison"
    return not_checked("the events have no times; give time= (--time) if the split changed on the way")


def _of_the_sample_ratio(state: State) -> str:
    if not are_single_arms(state.problem.actions):
        return not_checked("it needs actions that are single arms")
    if sample_ratio.logged_rows(state.history.everything()) is None:
        return not_checked(
            "it needs each arm's logged probability= (--probability), and any totals in batches that have every arm"
        )
    return "each arm's pulls match its logged probabilities"


def _prior(state: State) -> Finding | str:
    """A finding, or what to say if there is none."""
    problem = state.problem
    rows = discounted_rows(state)
    if problem.drift:
        return not_checked("under drift the prior is for the first time only")
    if problem.parameters.irregular or problem.observed_data.potentials:
        return not_checked("this prior cannot be drawn from")
    if len(problem.arms) > MOST_IN_A_TABLE:
        return not_checked(_TOO_MANY)
    if not (rows.size or problem.observed_data.terms):
        return not_checked("there are no data yet")
    contexts = problem.contexts.of_rounds(rows.contexts)
    commonest = Rows(np.zeros_like(rows.arms), rows.values[:, :0], contexts, rows.weights).distinct()
    context = (
        commonest.contexts[[commonest.weights.argmax()]] if rows.size else problem.traits.probe_contexts[:1]
    )
    own = rows.take((rows.contexts == context).all(axis=1))
    own = own.emptied() if state.history.hides_pulls and problem.reader.summing.logged else own
    found = conflict(problem, state.posterior, context, own, state.stream(CHECKING, 1))
    return found or "the data are within what the prior expects"


def _sensitivity(at: PosteriorAt, actions: Actions, context: np.ndarray) -> Finding | str:
    state = at.state
    if state.problem.drift:
        return not_checked("under drift the draws are of the present, and the prior is for the first time")
    if not actions.has_arms:
        return not_checked("a continuum has no arm whose chance of being best could change")
    if actions.items > MOST_IN_A_TABLE:
        return not_checked(_TOO_MANY)
    actions = at.allocate(actions, context).assessment.actions
    rows = seen_rows(state)
    is_other = ~state.problem.are_pulls(rows)
    nearby = np.bincount(rows.arms[is_other], minlength=actions.items)
    return sensitivity(state.problem, at.many_draws, actions, context, state.history.pulls() + nearby)
