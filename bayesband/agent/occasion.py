"""From a user's `context`, `time`, `average` and `among`, the outlook and the actions that a call is about."""

from typing import Any, NamedTuple

import numpy as np

from bayesband.agent import diagnosis
from bayesband.agent.experiment import PREDICTING, Experiment
from bayesband.agent.outlook import Outlook, ViewOutlook
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.history.metadata import one_time
from bayesband.model.problem import Problem
from bayesband.posteriors.averaged import Mixture


class Occasion(NamedTuple):
    """What a call is about: an outlook, a row for each round's context, and whether the user gave several rounds."""

    outlook: Outlook
    contexts: np.ndarray
    several: bool

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        context: Any = None,
        time: Any = None,
        average: Any = None,
        *,
        judged: Problem | None = None,
        is_for_choices: bool = False,
    ) -> "Occasion":
        """From a user's arguments. `judged` has another reward than the experiment's."""
        contexts = experiment.problem.round_contexts
        when = one_time(time)
        outlook = outlook_of(
            experiment, experiment.track.steps_to(when) if when else 0.0, judged, is_for_choices
        )
        if average is None or average is False or (average is True and not contexts.data):
            return cls(
                outlook, *contexts.read(contexts.with_periods(context, when or experiment.history.latest))
            )
        if context is not None:
            raise DataError(
                "give context= or average=, not both; to average over some contexts, pass a table of them"
            )
        experiment.problem.actions.require_arms("average=")
        mixture = _mixture(experiment, average)
        key = outlook, mixture.contexts.tobytes(), mixture.shares.tobytes()
        averaged = experiment.remembered(
            ("averaged", id(outlook.adjustment)), key, lambda: ViewOutlook.averaged(outlook, mixture)
        )
        return cls(averaged, contexts.nothing, False)

    def one_context(self) -> np.ndarray:
        if self.several:
            raise DataError(f"this takes one round's context, but got {len(self.contexts)}")
        return self.contexts


def outlook_of(
    experiment: Experiment, steps: float = 0.0, judged: Problem | None = None, is_for_choices: bool = False
) -> Outlook:
    """For so many steps past the present, and within strata where pooling over them is confounded."""

    def ahead() -> Outlook:
        if not steps:
            return Outlook(experiment, experiment.learner)
        posterior = experiment.track.ahead(steps, experiment.stream(PREDICTING))
        return Outlook(experiment, experiment.learner_of(posterior, experiment.learner.stream))

    outlook = experiment.remembered("ahead" if steps else "present", steps, ahead)
    if judged and judged is not experiment.problem:
        outlook = ViewOutlook.judged_by(outlook, judged)
    if is_for_choices:
        adjustment = diagnosis.adjustment_for_choices(experiment)
    else:
        adjustment = None if experiment.pool else diagnosis.confounding(experiment, outlook.judged).adjustment
    if adjustment is None:
        return outlook
    return experiment.remembered(
        ("adjusted", id(adjustment)), outlook, lambda: ViewOutlook.adjusted(outlook, adjustment)
    )


def of_the_declared_model(experiment: Experiment, subject: str) -> list[Finding]:
    """The findings, for a result that is never adjusted for strata. `subject` begins a sentence about it."""
    outlook = outlook_of(experiment)
    found = outlook.findings(experiment.problem.actions.open)
    if outlook.strata:
        message = (
            f"{subject} of the declared model, which pools over {outlook.strata}, and that is confounded. summary, "
            f"compare and should_stop compare the arms within {outlook.strata}. For the same here, give the model a "
            "term for them, as the gallery's periodic has"
        )
        found.append(Finding("time", subject, message))
    return found


def _mixture(experiment: Experiment, average: Any) -> Mixture:
    contexts = experiment.problem.contexts
    if average is True:
        return experiment.remembered("mixture", None, lambda: _of_the_history(experiment))
    if isinstance(average, str) or not np.iterable(average):
        raise DataError(f"average={average!r} must be True, or a table of contexts")
    table = contexts.table(average)
    if not len(table):
        raise DataError("average= has no rows")
    return Mixture.of(table, np.ones(len(table)))


def _of_the_history(experiment: Experiment) -> Mixture:
    """Each context by its rounds. Before the first, every label counts alike."""
    if experiment.problem.actions.is_one_pull:
        rows = diagnosis.seen_rows(experiment)
    else:  # How many arms a round shows may turn on its context.
        events = experiment.history.everything()
        rows = Rows.joined([experiment.problem.observed, events.take(events.opens_a_round).rows()])
    if rows.size:
        return Mixture.of(rows.contexts, rows.weights)
    if (every := experiment.problem.contexts.every()) is None:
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
