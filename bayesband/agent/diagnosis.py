"""The checks of an experiment's history. Each is kept until that history changes."""

import numpy as np

from bayesband.agent.experiment import CHECKING, Experiment
from bayesband.agent.tracks import Filtering
from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.rows import Rows
from bayesband.diagnostics import drift, fit
from bayesband.diagnostics.confounding import Confounding, by_known_strata, of_unnamed_strata
from bayesband.diagnostics.rewards import Rewards
from bayesband.model.problem import Problem
from bayesband.posteriors.adjusted import Adjustment

_RECENT = 0.5  # The least weight of an event that counts as a sample from the present θ.


def weighted_events(experiment: Experiment, rounds: int | None = None) -> tuple[Events, np.ndarray | None]:
    """All that the posterior has seen, or its first `rounds`; and the rows' weights, if old ones count for less."""
    events = experiment.history.everything()
    if rounds is not None:
        events = events.take(events.rounds < rounds)
    if events.size and (weights := experiment.track.weights(events)) is not None:
        return events, weights
    return Events.joined([Events.of_rows(experiment.problem.observed), events]), None


def _rewards(experiment: Experiment, judged: Problem, rounds: int | None = None) -> Rewards:
    stream = experiment.stream_at(experiment.history.rounds if rounds is None else rounds, CHECKING, 3)
    return Rewards(judged, experiment.posterior, *weighted_events(experiment, rounds), stream)


def confounding(experiment: Experiment, judged: Problem) -> Confounding:
    """`judged` is the experiment's problem, or the same with another reward."""
    if not experiment.history.is_stratified:
        return Confounding()
    return experiment.remembered(
        ("confounding", judged), None, lambda: by_known_strata(_rewards(experiment, judged))
    )


def adjustment_for_choices(experiment: Experiment) -> Adjustment | None:
    """It rests on the history as it was at the latest refresh, so that a single pull stays fast."""
    refresh = experiment.refreshed
    if not experiment.may_adjust:
        return None
    if not refresh.is_worked_out:
        is_current = refresh.rounds == experiment.history.rounds
        problem = experiment.problem
        found = (
            confounding(experiment, problem)
            if is_current
            else by_known_strata(_rewards(experiment, problem, refresh.rounds))
        )
        experiment.refreshed = refresh._replace(is_worked_out=True, adjustment=found.adjustment)
        experiment.may_adjust = found.adjustment is not None
    return experiment.refreshed.adjustment


def of_the_fit(experiment: Experiment) -> tuple[Finding, ...] | None:
    """None if it cannot be checked."""

    def check() -> tuple[Finding, ...] | None:
        events, weights = weighted_events(experiment)
        statistics = fit.STATISTICS
        if weights is not None:
            events = events.take(weights >= _RECENT)
        if experiment.half_life is not None:
            statistics = fit.OF_A_PULL
        stream = experiment.stream(CHECKING)
        return fit.posterior_predictive_check(
            experiment.problem, experiment.posterior, events, statistics, stream
        )

    return experiment.remembered("fit", None, check)


def of_the_rows(experiment: Experiment, judged: Problem) -> list[Finding]:
    """Confounding by strata that the history does not name."""
    if not experiment.history.has_counts or confounding(experiment, judged).is_confounded:
        return []
    return experiment.remembered(
        ("rows", judged), None, lambda: of_unnamed_strata(_rewards(experiment, judged))
    )


def of_the_drift(experiment: Experiment, judged: Problem) -> list[Finding]:
    """Confounding by earlier steps, beyond what the model's drift accounts for."""
    track = experiment.track
    if not (isinstance(track, Filtering) and experiment.history.is_stratified):
        return []

    def check() -> list[Finding]:
        events = experiment.history.everything()
        stream = experiment.stream(CHECKING, 4)
        return drift.of_a_slow_drift(
            judged,
            track.posterior,
            lambda steps: track.ahead(steps, stream),
            events,
            track.ages(events),
            stream,
        )

    return experiment.remembered(("drift", judged), None, check)


def seen_rows(experiment: Experiment) -> Rows:
    """The distinct pulls, the model's own included, each at its full weight."""
    return Rows.joined([experiment.problem.observed, experiment.history.rows()])


def discounted_rows(experiment: Experiment) -> Rows:
    """The same, as much as a half-life leaves of them."""
    if experiment.half_life is None:
        return seen_rows(experiment)
    events, weights = weighted_events(experiment)
    return events.rows(weights)
