"""What an experiment knows for one time, by context or on average. Choices and reports come from here."""

from functools import cached_property

import numpy as np

from bayesband.agent.checks.findings import Finding, of_the_engine, of_the_mean, of_the_model
from bayesband.agent.experiment import REFINING, REPORTING, Experiment
from bayesband.agent.learner import Learner
from bayesband.core.actions import Actions, Listed
from bayesband.core.model import Model
from bayesband.core.posterior import Population
from bayesband.errors import InferenceWarning
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.model.sharing import shares_across_contexts
from bayesband.posteriors.averaged import MOST_CONTEXTS, Averaged, AveragedModel, Mixture

_MOST_DRAWS = 100_000
_CELLS = 2_000_000  # Draws times arms.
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
        """A stack of actions, at one context or at one for each, and the chance of each."""
        actions.require_arms("the probability of a choice")
        learner = self.learner
        each = count // len(contexts)
        drawn = [
            learner.policy.choose_with_chances(learner, actions, context[None], each) for context in contexts
        ]
        chosen, chances = map(np.concatenate, zip(*drawn, strict=True))
        return chosen, chances

    def inclusion(self, actions: Actions, context: np.ndarray) -> np.ndarray:
        """The chance that each arm is played."""
        return self.learner.policy.inclusion(self.learner, actions, context)

    def best_assessment(self, actions: Actions, context: np.ndarray) -> Assessment:
        """For a report, which can wait for more draws than a decision does."""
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

    def many_draws(self) -> Population:
        """For a figure that is a plain average, and so can afford more draws where they are cheap."""
        posterior = self.learner.posterior
        if not (self._experiment.engine.is_exact and self._problem.traits.has_mean_formula):
            return self.refined
        cost = max(self._problem.parameters.size, len(self._problem.arms) * self._contexts_in_a_mean)
        size = int(np.clip(_CELLS // cost, REPORT_DRAWS, _MOST_DRAWS))
        return posterior.population(size, self._experiment.stream(REFINING, 1))

    @property
    def _contexts_in_a_mean(self) -> int:
        return 1

    def seen_as(self, model: Model) -> Model:
        """Another model of the same θ, with its means taken as this outlook takes them."""
        return model

    def findings(self, context: np.ndarray | None, assessment: Assessment | None = None) -> list[Finding]:
        """What is in doubt about the posterior; and, given a context, about the mean rewards there."""
        experiment = self._experiment
        posterior = self.learner.posterior
        fit = experiment.fit()
        found = of_the_model(self._problem)
        found += of_the_engine(self._refining_warning or posterior.warning)
        found += experiment.doubts()
        found += fit.findings
        if context is not None:
            stream = experiment.stream(REPORTING, 3)
            found += of_the_mean(self._problem, posterior, fit.rows, context, assessment, stream)
        return found

    def objection(self, action: int, assessment: Assessment, context: np.ndarray) -> str:
        """Why a rule that is met should still not stop on a candidate, or nothing."""
        is_approximate = self._problem.reward.expected.is_approximate
        if is_approximate and assessment.regret[action] > assessment.regret.min():
            return "is usually best, but rare simulated outcomes give another the higher mean"
        arms = assessment.actions.played(assessment.candidates.every[action])
        return next(filter(None, (self._lack_of_pulls(arm, context) for arm in arms)), "")

    def _lack_of_pulls(self, arm: int, context: np.ndarray) -> str:
        if not (context.size and self._problem.actions.has_arms):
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

    @property
    def _contexts_in_a_mean(self) -> int:
        return len(self._mixture.shares)

    def seen_as(self, model: Model) -> Model:
        return AveragedModel(model, self._mixture)

    def findings(self, context: np.ndarray | None, assessment: Assessment | None = None) -> list[Finding]:
        contexts, shares, is_sample = self._mixture
        found = self._by_context.findings(contexts[[shares.argmax()]], assessment)
        if is_sample:
            text = f"the average is an approximation, over a sample of {MOST_CONTEXTS:,} of the contexts"
            found.append(Finding("average", text, InferenceWarning))
        return found

    def _lack_of_pulls(self, arm: int, context: np.ndarray) -> str:
        common = self._mixture.contexts[self._mixture.shares >= _LEAST_SHARE]
        if any(self._by_context._lack_of_pulls(arm, each[None]) for each in common):
            return "has no pulls in one of these contexts, so its average rests on its prior there"
        return ""
