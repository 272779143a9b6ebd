"""The posterior at one time: as declared, within strata, or on average over contexts."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesband.agent.learner import Learner, Memory
from bayesband.agent.state import State
from bayesband.core.actions import Actions, Listed
from bayesband.core.finding import Finding
from bayesband.core.posterior import Population, Posterior
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.model.problem import Problem
from bayesband.numerics.stream import DECIDING, REFINING, REPORTING
from bayesband.numerics.weights import ratio
from bayesband.policies.base import Allocation
from bayesband.posteriors.adjusted import Adjusted, Adjustment
from bayesband.posteriors.averaged import Averaged, Mixture
from bayesband.posteriors.view import View

_MOST_DRAWS = 100_000
_DRAWS_FOR_A_LIMIT = 10_000
_CELLS = 2_000_000  # Draws times arms.


class PosteriorAt:
    """Choices and reports come from here. It holds until the history changes.

    Attributes
    ----------
    learner
        It has the posterior for that time.
    judged
        The agent's problem, or the same with another reward.
    adjustment, mixture
        The bias that is taken off the means, and the contexts that they are averaged over.
    """

    adjustment: Adjustment | None = None
    mixture: Mixture | None = None

    def __init__(self, state: State, learner: Learner) -> None:
        self.state = state
        self.judged = state.problem
        self.learner = learner
        self._draws_for_a_limit: Population | None = None
        self._of_the_engine: tuple[Finding, ...] | None = None

    @property
    def posterior(self) -> Posterior:
        return self.learner.posterior

    @property
    def strata(self) -> str:
        """Those that the arms are compared within, if any."""
        return self.adjustment.strata if self.adjustment else ""

    def _weighed(self, actions: Actions) -> Actions:
        """The actions, as they earn the means here."""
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
        is_plain = self.state.engine.is_exact and not self.adjustment
        if is_plain or not isinstance(self._weighed(actions), Listed):
            return self.allocate(actions, context).assessment
        stream = self.state.stream(REPORTING)
        return assess(self.posterior, self._weighed(actions), context, stream, population=self.many_draws)

    @cached_property
    def refined(self) -> Population:
        copied = self.posterior.copy()
        population = copied.refined(REPORT_DRAWS, self.state.stream(REFINING))
        self._of_the_engine = copied.findings
        return population

    @cached_property
    def many_draws(self) -> Population:
        """As many as a report can afford, which is more where they are cheap."""
        problem = self.judged
        if not (self.state.engine.is_exact and problem.traits.has_mean_formula):
            return self.refined
        contexts = len(self.mixture.shares) if self.mixture else 1
        cost = max(problem.parameters.size, len(problem.arms) * contexts)
        size = int(np.clip(_CELLS // cost, REPORT_DRAWS, _MOST_DRAWS))
        return self.posterior.population(size, self.state.stream(REFINING, 1))

    def draws_for_a_limit(self) -> Population:
        """Every call judges a constraint by the same ones, and a choice must not wait for more."""
        if self._draws_for_a_limit is None:
            size = int(np.clip(_CELLS // len(self.judged.arms), REPORT_DRAWS // 4, _DRAWS_FOR_A_LIMIT))
            self._draws_for_a_limit = self.posterior.population(size, self.state.stream(DECIDING, 1))
        return self._draws_for_a_limit

    def of_the_engine(self) -> tuple[Finding, ...]:
        """Those of the draws behind a report, once there are some."""
        return self.posterior.findings if self._of_the_engine is None else self._of_the_engine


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


class ViewAt(PosteriorAt):
    """The draws of the one `under` it, with other means."""

    def __init__(self, under: PosteriorAt, view: View) -> None:
        state = under.state
        super().__init__(state, state.learner_of(view, state.learner.stream))
        self._under = under
        self._view = view
        self._averaged: dict[bytes, Actions] = {}
        self.judged = under.judged
        self.adjustment = under.adjustment

    @classmethod
    def judged_by(cls, under: PosteriorAt, judged: Problem) -> PosteriorAt:
        at = cls(under, View(under.posterior, judged))
        at.judged = judged
        return at

    @classmethod
    def adjusted(cls, under: PosteriorAt, adjustment: Adjustment) -> PosteriorAt:
        at = cls(under, Adjusted(under.posterior, adjustment))
        at.adjustment = adjustment
        at.learner.memory = _AdjustedMemory(under.learner.memory, adjustment)
        at.learner.posterior_of = under.learner.posterior_of  # type: ignore[method-assign]
        at.learner.pools_exchangeable_arms = False  # Arms with the same outcomes may have met other strata.
        return at

    @classmethod
    def averaged(cls, under: PosteriorAt, mixture: Mixture) -> PosteriorAt:
        """Its methods take the empty context."""
        by_context = under.judged.actions.is_ordered
        at = cls(under, Averaged(under.posterior, mixture, by_context))
        at.mixture = mixture
        at.learner.posterior_of = lambda judged: Averaged(  # type: ignore[method-assign]
            under.learner.posterior_of(judged), mixture, by_context
        )
        at.learner.pools_exchangeable_arms = under.learner.pools_exchangeable_arms
        return at

    def _weighed(self, actions: Actions) -> Actions:
        if not self.mixture:
            return actions
        if (key := actions.open.tobytes()) not in self._averaged:
            self._averaged[key] = actions.averaged(self.mixture.shares)
        return self._averaged[key]

    @cached_property
    def refined(self) -> Population:
        stream = self.state.stream(REFINING, 2)
        return self._view.seen_from_here(self._under.refined, REPORT_DRAWS, stream)

    def of_the_engine(self) -> tuple[Finding, ...]:
        return self._under.of_the_engine()
