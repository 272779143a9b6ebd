"""From a user's `context`, `time`, `average` and `among`, the posterior and the actions that a call is about."""

import functools
from typing import Any, NamedTuple

import numpy as np

from bayesband.agent import checks
from bayesband.agent.posterior_at import PosteriorAt, ViewAt
from bayesband.agent.state import State
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.history.metadata import one_time
from bayesband.model.problem import Problem
from bayesband.numerics.stream import PREDICTING
from bayesband.posteriors.averaged import Mixture


class Query(NamedTuple):
    """What a call is about: a posterior, a row for each round's context, and whether the user gave several rounds."""

    at: PosteriorAt
    contexts: np.ndarray
    several: bool

    @classmethod
    def of(
        cls,
        state: State,
        context: Any = None,
        time: Any = None,
        average: Any = None,
        *,
        judged: Problem | None = None,
        is_for_choices: bool = False,
    ) -> "Query":
        """From a user's arguments. `judged` has another reward than the agent's."""
        contexts = state.problem.round_contexts
        when = one_time(time)
        at = posterior_at(state, state.updater.steps_to(when) if when else 0.0, judged, is_for_choices)
        if average is None or average is False or (average is True and not contexts.data):
            return cls(at, *contexts.read(contexts.with_periods(context, when or state.history.latest)))
        if context is not None:
            raise DataError(
                "give context= or average=, not both; to average over some contexts, pass a table of them"
            )
        state.problem.actions.require_arms("average=")
        mixture = _mixture(state, average)
        key = at, mixture.contexts.tobytes(), mixture.shares.tobytes()
        averaged = state.remembered(
            ("averaged", at.judged, id(at.adjustment)), key, lambda: ViewAt.averaged(at, mixture)
        )
        return cls(averaged, contexts.nothing, False)

    def one_context(self) -> np.ndarray:
        if self.several:
            raise DataError(f"this takes one round's context, but got {len(self.contexts)}")
        return self.contexts


def posterior_at(
    state: State, steps: float = 0.0, judged: Problem | None = None, is_for_choices: bool = False
) -> PosteriorAt:
    """For so many steps past the present, and within strata where pooling over them is confounded."""

    def ahead() -> PosteriorAt:
        if not steps:
            return PosteriorAt(state, state.learner)
        posterior = state.updater.ahead(steps, state.stream(PREDICTING))
        return PosteriorAt(state, state.learner_of(posterior, state.learner.stream))

    at = state.remembered("ahead" if steps else "present", steps, ahead)
    if judged and judged is not state.problem:
        at = state.remembered(("judged", judged), at, functools.partial(ViewAt.judged_by, at, judged))
    if is_for_choices:
        adjustment = checks.adjustment_for_choices(state, at.judged)
    else:
        adjustment = None if state.pool else checks.confounding(state, at.judged).adjustment
    if adjustment is None:
        return at
    return state.remembered(("adjusted", id(adjustment)), at, lambda: ViewAt.adjusted(at, adjustment))


def of_the_declared_model(state: State, subject: str) -> list[Finding]:
    """The findings, for a result that is never adjusted for strata. `subject` begins a sentence about it."""
    at = posterior_at(state)
    found = checks.findings(at, state.problem.actions.open)
    if at.strata:
        message = (
            f"{subject} of the declared model, which pools over {at.strata}, and that is confounded. summary, "
            f"compare and should_stop compare the arms within {at.strata}. For the same here, give the model a "
            "term for them, as the gallery's periodic has"
        )
        found.append(Finding("time", subject, message))
    return found


def _mixture(state: State, average: Any) -> Mixture:
    contexts = state.problem.contexts
    if average is True:
        return state.remembered("mixture", None, lambda: _of_the_history(state))
    if isinstance(average, str) or not np.iterable(average):
        raise DataError(f"average={average!r} must be True, or a table of contexts")
    table = contexts.table(average)
    if not len(table):
        raise DataError("average= has no rows")
    return Mixture.of(table, np.ones(len(table)))


def _of_the_history(state: State) -> Mixture:
    """Each context by its rounds. Before the first, every label counts alike."""
    if state.problem.actions.is_one_pull:
        rows = checks.seen_rows(state)
    else:  # How many arms a round shows may turn on its context.
        events = state.history.everything()
        rows = Rows.joined([state.problem.observed, events.take(events.opens_a_round).rows()])
    if rows.size:
        return Mixture.of(state.problem.contexts.of_rounds(rows.contexts), rows.weights)
    if (every := state.problem.contexts.every()) is None:
        raise DataError(
            "average=True takes the contexts in the history, which is empty; pass a table of contexts"
        )
    return Mixture.of(every, np.ones(len(every)))


def open_arms(problem: Problem, among: Any) -> np.ndarray:
    """The positions of the arms in a user's `among`."""
    arms = problem.arms
    problem.actions.require_arms("judging arms")
    if among is None:
        return np.arange(len(arms))
    is_one_label = arms.find(among) is not None or isinstance(among, str) or not np.iterable(among)
    positions = np.unique(
        [arms.position(label, " in among=") for label in ([among] if is_one_label else among)]
    )
    if not len(positions):
        raise DataError("among= is empty; leave at least one arm open")
    return positions


def open_actions(problem: Problem, among: Any) -> Actions:
    return problem.actions if among is None else problem.actions.among(open_arms(problem, among))
