"""A plan's model as kernels take it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bayesband.core.rows import Rows
from bayesband.core.stream import Stream
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.model.properties import same_noise
from bayesband.posteriors.conjugate.posterior import Conjugate
from bayesband.posteriors.engines import make_posterior
from bayesband.simulation.plan import Plan
from bayesband.simulation.world import Round

MOST_CONTEXTS = 2000
"""So many of the contexts decide whether kernels can play a plan."""
_MOST_PULL_COST = 100


class CompiledModel:
    """One conjugate `family` whose outcome is the reward, from the table in `state`."""

    def __init__(self, problem: Problem, posterior: Conjugate) -> None:
        assert posterior.term is not None
        self._problem = problem
        self._term = posterior.term
        self.family = posterior.family
        self.state = posterior.states[0]
        self.sign = problem.sign

    @classmethod
    def of(cls, plan: Plan, contexts: np.ndarray) -> Self | None:
        """None unless the family can also draw the truth's outcomes."""
        problem = problem_of(plan.bandit)
        if plan.engine.posterior is not Conjugate or not problem.actions.is_one_pull:
            return None
        if plan.posterior_ages or problem_of(plan.truth).drift:
            return None
        posterior = make_posterior(problem, plan.engine, Stream(0), plan.start.state)
        assert isinstance(posterior, Conjugate)
        if not (posterior.term and posterior.family.pull and same_noise(problem, problem_of(plan.truth))):
            return None
        model = cls(problem, posterior)
        return model if model.pulls_quickly(model.designs(contexts[:MOST_CONTEXTS])) else None

    def designs(self, contexts: np.ndarray) -> np.ndarray:
        """With the axes (context, arm, column)."""
        if not contexts.size:
            return self._term.design(contexts)[None]
        count = len(self._problem.arms)
        arms = np.tile(np.arange(count), len(contexts))
        rows = Rows.once(arms, np.zeros((len(arms), 1)), contexts.repeat(count, axis=0))
        return self._term.row_design(rows, self._problem.rows).reshape(len(contexts), count, -1)

    def pulls_quickly(self, designs: np.ndarray) -> bool:
        return self.family.pull_cost(designs.reshape(-1, designs.shape[2])) <= _MOST_PULL_COST

    def fresh_state(self) -> Any:
        return self.family.State(self.state.table.copy())

    def outcomes(self, stream: Stream) -> "PulledOutcomes":
        return PulledOutcomes(self.family.pull, self._term.design, self.sign, stream)


class PulledOutcomes:
    """For `play`: outcomes from the family's own kernel, one pull at a time, as the compiled loop draws them."""

    def __init__(self, pull: Any, design_at: Any, sign: float, stream: Stream) -> None:
        self._pull = pull
        self._design_at = design_at
        self._sign = sign
        self._stream = stream

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        """Nothing is drawn ahead."""

    def of(self, arms: Sequence[int] | np.ndarray, current: Round) -> list[tuple[float]]:
        design = self._design_at(current.context)
        return [
            (self._pull(self._sign * current.means[arm], design[arm], self._stream.state),) for arm in arms
        ]
