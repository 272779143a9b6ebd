"""What an experiment knows for one time, by context or on average. Choices and reports come from here."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesband.agent import checks
from bayesband.agent.experiment import PREDICTING, REFINING, REPORTING, Experiment
from bayesband.agent.learner import Learner
from bayesband.agent.stamps import one_time
from bayesband.core.actions import Actions, Listed
from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.errors import BayesbandError, DataError, InferenceWarning
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.model.sharing import shares_across_contexts
from bayesband.posteriors.averaged import MOST_CONTEXTS, Averaged, Mixture

_LEAST_SHARE = 0.05  # Of a context in which an arm's lack of pulls matters to its average.


class Outlook:
    """`learner` has the posterior for that time. An outlook holds until the experiment's history changes."""

    def __init__(self, experiment: Experiment, learner: Learner) -> None:
        self._experiment = experiment
        self._problem = experiment.problem
        self.learner = learner
        self._refining_warning = ""

    def choose_many(self, actions: Actions, contexts: np.ndarray, count: int) -> np.ndarray:
        return self.learner.policy.choose_many(self.learner, actions, contexts, count)

    def choose_with_chances(
        self, actions: Actions, contexts: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A stack of actions, at one context or at one for each, drawn from the allocation that gives their chances."""
        learner = self.learner
        if not (isinstance(actions, Listed) or learner.policy.needs_belief):
            raise BayesbandError(
                "with this many sets the chance of one is unknown; allocation() gives each item's"
            )
        each = count // len(contexts)
        drawn = [
            learner.allocate(actions, context[None]).draw(each, learner.stream.rng) for context in contexts
        ]
        chosen, chances = map(np.concatenate, zip(*drawn, strict=True))
        return chosen, chances

    def inclusion(self, actions: Actions, context: np.ndarray) -> np.ndarray:
        """The chance that each arm is played."""
        return self.learner.policy.inclusion(self.learner.allocate(actions, context))

    def best_assessment(self, context: np.ndarray) -> Assessment:
        """For a report, which can wait for more draws than a decision does."""
        actions = self._problem.actions
        if self._experiment.engine.is_exact or not isinstance(actions, Listed):
            return self.learner.allocate(actions, context).assessment
        stream = self._experiment.stream(REPORTING)
        return assess(self.learner.posterior, actions, context, stream, population=self.refined)

    @cached_property
    def refined(self) -> Population:
        twin = self.learner.posterior.copy()
        twin.warning = ""
        population = twin.refined(REPORT_DRAWS, self._experiment.stream(REFINING))
        self._refining_warning = twin.warning
        return population

    def findings(
        self, context: np.ndarray | None, assessment: Assessment | None = None
    ) -> list[checks.Finding]:
        """What is in doubt about the posterior; and, given a context, about the mean rewards there."""
        experiment = self._experiment
        posterior = self.learner.posterior
        fit = experiment.fit()
        found = checks.of_the_model(self._problem)
        found += checks.of_the_engine(self._refining_warning or posterior.warning)
        found += [checks.Finding(kind, text) for kind, text in experiment.data_warnings.items()]
        found += fit.findings
        if context is not None:
            stream = experiment.stream(REPORTING, 3)
            found += checks.of_the_mean(self._problem, posterior, fit.rows, context, assessment, stream)
        return found

    def objection(self, action: int, assessment: Assessment, context: np.ndarray) -> str:
        """Why a rule that is met should still not stop on a candidate, or nothing."""
        is_approximate = self._problem.reward.expected.is_approximate
        if is_approximate and assessment.regret[action] > assessment.regret.min():
            return "is usually best, but rare simulated outcomes give another the higher mean"
        arms = assessment.actions.played(assessment.candidates.every[action])
        return next(filter(None, (self._lack_of_pulls(arm, context) for arm in arms)), "")

    def _lack_of_pulls(self, arm: int, context: np.ndarray) -> str:
        if not context.size:
            return ""
        seen = self._experiment.history.contexts_of(arm)
        if (seen == context).all(axis=1).any() or shares_across_contexts(self._problem, arm, context, seen):
            return ""
        return "has no pulls in this context, so it leads there by its prior alone"


class AveragedOutlook(Outlook):
    """Its methods take the empty context."""

    def __init__(self, experiment: Experiment, by_context: Outlook, mixture: Mixture) -> None:
        self._posterior = Averaged(by_context.learner.posterior, mixture)
        super().__init__(experiment, experiment.learner_of(self._posterior, experiment.learner.stream))
        self._by_context = by_context
        self._mixture = mixture

    @cached_property
    def refined(self) -> Population:
        return self._posterior.seen_from_here(self._by_context.refined)

    def findings(
        self, context: np.ndarray | None, assessment: Assessment | None = None
    ) -> list[checks.Finding]:
        contexts, shares, is_sample = self._mixture
        found = self._by_context.findings(contexts[[shares.argmax()]], assessment)
        if is_sample:
            text = f"the average is an approximation, over a sample of {MOST_CONTEXTS:,} of the contexts"
            found.append(checks.Finding("average", text, InferenceWarning))
        return found

    def _lack_of_pulls(self, arm: int, context: np.ndarray) -> str:
        common = self._mixture.contexts[self._mixture.shares >= _LEAST_SHARE]
        if any(self._by_context._lack_of_pulls(arm, each[None]) for each in common):
            return "has no pulls in one of these contexts, so its average rests on its prior there"
        return ""


class Occasion(NamedTuple):
    """What a call is about: an outlook, a row for each round's context, and whether the user gave several rounds."""

    outlook: Outlook
    contexts: np.ndarray
    several: bool

    @classmethod
    def of(
        cls, experiment: Experiment, context: Any = None, time: Any = None, average: Any = None
    ) -> "Occasion":
        """From a user's arguments."""
        contexts = experiment.problem.contexts
        when = one_time(time)
        outlook = outlook_of(experiment, experiment.track.steps_to(when) if when else 0.0)
        if average is None or average is False or (average is True and not contexts.data):
            return cls(
                outlook, *contexts.read(contexts.with_periods(context, when or experiment.history.latest))
            )
        if context is not None:
            raise DataError(
                "give context= or average=, not both; to average over some contexts, pass a table of them"
            )
        mixture = _mixture(experiment, average)
        key = outlook, mixture.contexts.tobytes(), mixture.shares.tobytes()
        averaged = _remembered(
            experiment, "averaged", key, lambda: AveragedOutlook(experiment, outlook, mixture)
        )
        return cls(averaged, contexts.nothing, False)

    def one_context(self) -> np.ndarray:
        if self.several:
            raise DataError(f"this takes one round's context, but got {len(self.contexts)}")
        return self.contexts


def outlook_of(experiment: Experiment, steps: float = 0.0) -> Outlook:
    """For so many steps past the present."""

    def make() -> Outlook:
        if not steps:
            return Outlook(experiment, experiment.learner)
        posterior = experiment.track.ahead(steps, experiment.stream(PREDICTING))
        return Outlook(experiment, experiment.learner_of(posterior, experiment.learner.stream))

    return _remembered(experiment, "ahead" if steps else "present", steps, make)


def _remembered(experiment: Experiment, kind: str, key: Any, make: Callable[[], Any]) -> Any:
    """The latest of each kind is kept."""
    memo = experiment.memo()
    if kind not in memo or memo[kind][0] != key:
        memo[kind] = key, make()
    return memo[kind][1]


def _mixture(experiment: Experiment, average: Any) -> Mixture:
    contexts = experiment.problem.contexts
    if average is True:
        return _remembered(experiment, "mixture", None, lambda: _of_the_history(experiment))
    if isinstance(average, str) or not np.iterable(average):
        raise DataError(f"average={average!r} must be True, or a table of contexts")
    table = contexts.table(average)
    if not len(table):
        raise DataError("average= has no rows")
    return Mixture.of(table, np.ones(len(table)))


def _of_the_history(experiment: Experiment) -> Mixture:
    """Each context by its pulls. Before the first, every label counts alike."""
    rows = Rows.joined([experiment.problem.observed, experiment.history.rows()])
    if rows.size:
        return Mixture.of(rows.contexts, rows.weights)
    if (every := experiment.problem.contexts.every()) is None:
        raise DataError(
            "average=True takes the contexts in the history, which is empty; pass a table of contexts"
        )
    return Mixture.of(every, np.ones(len(every)))
