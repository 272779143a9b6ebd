"""What an experiment knows for one time: as declared, within strata, or on average over contexts."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bayesband.actions.cascade import Cascade
from bayesband.actions.mixed_cascade import MixedCascade
from bayesband.agent import diagnosis
from bayesband.agent.experiment import REFINING, REPORTING, Experiment
from bayesband.agent.learner import Learner, Memory
from bayesband.core.actions import Actions, Listed
from bayesband.core.finding import Finding
from bayesband.core.posterior import Population
from bayesband.diagnostics import lead
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.information.tails import UNSETTLED
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem
from bayesband.numerics.weights import ratio
from bayesband.policies.base import Allocation
from bayesband.posteriors.adjusted import Adjusted, Adjustment
from bayesband.posteriors.averaged import MOST_CONTEXTS, Averaged, Mixture
from bayesband.posteriors.view import View

_MOST_DRAWS = 100_000
_CELLS = 2_000_000  # Draws times arms.


class Outlook:
    """Choices and reports come from here. It holds until the experiment's history changes.

    Attributes
    ----------
    learner
        It has the posterior for that time.
    judged
        The experiment's problem, or the same with another reward.
    adjustment, mixture
        The bias that is taken off the means, and the contexts that they are averaged over.
    """

    adjustment: Adjustment | None = None
    mixture: Mixture | None = None

    def __init__(self, experiment: Experiment, learner: Learner) -> None:
        self._experiment = experiment
        self.judged = experiment.problem
        self.learner = learner
        self._of_the_engine: tuple[Finding, ...] | None = None

    @property
    def strata(self) -> str:
        """Those that the arms are compared within, if any."""
        return self.adjustment.strata if self.adjustment else ""

    def _weighed(self, actions: Actions) -> Actions:
        """The actions, as they earn this outlook's means."""
        return actions

    def choose_many(self, actions: Actions, contexts: np.ndarray, count: int) -> np.ndarray:
        return self.learner.policy.choose_many(self.learner, self._weighed(actions), contexts, count)

    def choose_one(self, context: np.ndarray) -> object:
        learner = self.learner
        return learner.policy.choose(learner, self._weighed(learner.actions), context).action

    def choose_with_chances(
        self, actions: Actions, contexts: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A stack of actions, at one context or at one for each, and the chance of each."""
        actions.require_arms("the probability of a choice")
        actions = self._weighed(actions)
        learner = self.learner
        each = count // len(contexts)
        drawn = [
            learner.policy.choose_with_chances(learner, actions, context[None], each) for context in contexts
        ]
        chosen, chances = map(np.concatenate, zip(*drawn, strict=True))
        return chosen, chances

    def inclusion(self, actions: Actions, context: np.ndarray) -> np.ndarray:
        """The chance that each arm is played."""
        return self.learner.policy.inclusion(self.learner, self._weighed(actions), context)

    def allocate(self, actions: Actions, context: np.ndarray) -> Allocation:
        return self.learner.allocate(self._weighed(actions), context)

    def best_assessment(self, actions: Actions, context: np.ndarray) -> Assessment:
        """For a report, which can wait for more draws than a decision does."""
        is_plain = self._experiment.engine.is_exact and not self.adjustment
        if is_plain or not isinstance(self._weighed(actions), Listed):
            return self.allocate(actions, context).assessment
        stream = self._experiment.stream(REPORTING)
        return assess(
            self.learner.posterior, self._weighed(actions), context, stream, population=self.many_draws
        )

    @cached_property
    def refined(self) -> Population:
        copied = self.learner.posterior.copy()
        population = copied.refined(REPORT_DRAWS, self._experiment.stream(REFINING))
        self._of_the_engine = copied.findings
        return population

    @cached_property
    def many_draws(self) -> Population:
        """As many as a report can afford, which is more where they are cheap."""
        problem = self.judged
        if not (self._experiment.engine.is_exact and problem.traits.has_mean_formula):
            return self.refined
        contexts = len(self.mixture.shares) if self.mixture else 1
        cost = max(problem.parameters.size, len(problem.arms) * contexts)
        size = int(np.clip(_CELLS // cost, REPORT_DRAWS, _MOST_DRAWS))
        return self.learner.posterior.population(size, self._experiment.stream(REFINING, 1))

    def of_the_engine(self) -> tuple[Finding, ...]:
        """Those of the draws behind a report, once there are some."""
        return self.learner.posterior.findings if self._of_the_engine is None else self._of_the_engine

    def quick_findings(
        self, arms: np.ndarray, contexts: Iterable[np.ndarray] = (), assessment: Assessment | None = None
    ) -> list[Finding]:
        """What is in doubt about a comparison of these arms, as far as that is already known."""
        experiment = self._experiment
        confounding = diagnosis.confounding(experiment, self.judged)
        found = [*self.of_the_engine(), *experiment.findings()]
        if self.mixture:
            contexts = self.mixture.contexts[self.mixture.shares >= lead.LEAST_SHARE]
        found += confounding.findings(self.judged, arms, contexts, experiment.pool)
        if self.judged.reward.expected.is_approximate:
            message = (
                f"{SIMULATED}; their error is too small to decide, but a very rare outcome may be missed"
            )
            found.append(Finding("inference", "simulated", message, undermines=False))
        if self.mixture and self.mixture.is_sample:
            message = f"the average is an approximation, over a sample of {MOST_CONTEXTS:,} of the contexts"
            found.append(Finding("inference", "average", message, undermines=False))
        if assessment is not None and assessment.unsettled_means().any():
            found.append(Finding("model", "mean", UNSETTLED, undermines=False))
        return found

    def findings(
        self, arms: np.ndarray, contexts: Iterable[np.ndarray] = (), assessment: Assessment | None = None
    ) -> list[Finding]:
        """The same, with the checks that replicate or read the whole history."""
        experiment = self._experiment
        found = self.quick_findings(arms, contexts, assessment)
        return [
            *found,
            *(diagnosis.of_the_fit(experiment) or ()),
            *diagnosis.of_the_rows(experiment, self.judged),
            *diagnosis.of_the_drift(experiment, self.judged),
        ]

    def of_the_lead(self, action: int, assessment: Assessment, context: np.ndarray) -> list[Finding]:
        """Whether a candidate's lead rests on something else than the data."""
        experiment = self._experiment
        problem = self.judged
        if problem.reward.expected.is_approximate and assessment.regret[action] > assessment.regret.min():
            message = "one arm is usually best, but rare simulated outcomes give another the higher mean"
            return [Finding("inference", "rare outcomes", message)]
        if not problem.actions.has_arms:
            return []
        arms = np.asarray(assessment.actions.played(assessment.candidates.every[action]))
        at = self.mixture or Mixture(context, np.ones(1))
        found = lead.of_no_pulls(
            problem, diagnosis.seen_rows(experiment), experiment.history.pulls(), arms, at
        )
        # The data's own z scores say nothing of the prior if the model's noise is wrong too.
        if found or problem.traits.no_pull or diagnosis.of_the_fit(experiment):
            return found
        data = lead.Data.of(
            problem, diagnosis.discounted_rows(experiment), at, self.adjustment, experiment.posterior
        )
        return lead.of_a_vague_prior(problem, data, assessment, arms) if data else []


class _AdjustedMemory:
    """A history whose totals are free of the bias, for policies that read only those."""

    def __init__(self, memory: Memory, adjustment: Adjustment) -> None:
        self._memory = memory
        self._adjustment = adjustment

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        pulls, totals = self._memory.record()
        sign, link = self._memory.model.sign, self._adjustment.link
        means = link.function(sign * ratio(totals, pulls)) - self._adjustment.bias.mean(axis=0)
        return pulls, sign * pulls * link.inverse(means)


class ViewOutlook(Outlook):
    """Another outlook's draws, with other means."""

    def __init__(self, under: Outlook, view: View) -> None:
        experiment = under._experiment
        super().__init__(experiment, experiment.learner_of(view, experiment.learner.stream))
        self._under = under
        self._view = view
        self._cascades: dict[bytes, Actions] = {}
        self.judged = under.judged
        self.adjustment = under.adjustment

    @classmethod
    def judged_by(cls, under: Outlook, judged: Problem) -> Outlook:
        outlook = cls(under, View(under.learner.posterior, judged))
        outlook.judged = judged
        return outlook

    @classmethod
    def adjusted(cls, under: Outlook, adjustment: Adjustment) -> Outlook:
        outlook = cls(under, Adjusted(under.learner.posterior, adjustment))
        outlook.adjustment = adjustment
        outlook.learner.memory = _AdjustedMemory(under.learner.memory, adjustment)
        outlook.learner.pools_exchangeable_arms = (
            False  # Arms with the same outcomes may have met other strata.
        )
        return outlook

    @classmethod
    def averaged(cls, under: Outlook, mixture: Mixture) -> Outlook:
        """Its methods take the empty context."""
        outlook = cls(under, Averaged(under.learner.posterior, mixture, under.judged.actions.is_ordered))
        outlook.mixture = mixture
        outlook.learner.pools_exchangeable_arms = under.learner.pools_exchangeable_arms
        return outlook

    def _weighed(self, actions: Actions) -> Actions:
        if not (self.mixture and isinstance(actions, Cascade)):
            return actions
        if (key := actions.open.tobytes()) not in self._cascades:
            self._cascades[key] = MixedCascade(actions, self.mixture.shares)
        return self._cascades[key]

    @cached_property
    def refined(self) -> Population:
        stream = self._experiment.stream(REFINING, 2)
        return self._view.seen_from_here(self._under.refined, REPORT_DRAWS, stream)

    def of_the_engine(self) -> tuple[Finding, ...]:
        return self._under.of_the_engine()
