"""The posterior that simulated truths are drawn from, and that the theorems' constants are measured on."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import SMC, Engine, choose_engine, make_posterior
from bayesband.posteriors.particles import Particles
from bayesband.posteriors.quadrature.posterior import Quadrature


def best_engine(problem: Problem) -> Engine:
    """An exact one if the model has one, and otherwise SMC with many particles."""
    engine = choose_engine(problem, "auto")[0]
    return SMC(particles=4000) if isinstance(engine, SMC) and not problem.drift else engine


class Reference:
    """A problem's distribution of θ after some history, by the best engine whatever the agent uses.

    Where the order of that history matters, `state_under` gives the stored posterior for an engine. `origin` is
    SMC's before that history, if it is of a user's own draws.
    """

    def __init__(
        self,
        problem: Problem,
        history: Rows,
        stream: Stream,
        state_under: Callable[[Engine], dict] | None = None,
        origin: dict | None = None,
    ) -> None:
        self.problem = problem
        self.history = history
        self._stream = stream
        self._state_under = state_under
        self._engine = best_engine(problem)
        self._origin = origin if isinstance(self._engine, SMC) else None

    @cached_property
    def posterior(self) -> Posterior:
        stream = self._stream
        if self._state_under:
            return make_posterior(self.problem, self._engine, stream, self._state_under(self._engine))
        posterior = make_posterior(self.problem, self._engine, stream, self._origin)
        posterior.condition(self.history, stream)
        return posterior

    @property
    def is_direct(self) -> bool:
        """Whether `draw` gives exact, independent draws."""
        return not isinstance(self.posterior, Particles) or self._is_the_prior

    @property
    def _is_the_prior(self) -> bool:
        return not (self.history.size or self.problem.observed.size or self.problem.density.has_rest)

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        if isinstance(self.posterior, Particles | Quadrature) and self._is_the_prior:
            return self.problem.draw_prior(count, stream.rng)
        return self.posterior.draw(count, stream)
