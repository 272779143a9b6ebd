"""What every posterior offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.inference.stream import Stream, pick_highest
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows


@dataclass(frozen=True)
class Inference:
    """How an agent's posterior is computed.

    Attributes
    ----------
    method
        ``"conjugate"``, ``"enumeration"``, ``"smc"``, ``"nuts"``, ``"advi"`` or ``"laplace"``.
    exact
        Whether the posterior is exact, and no expected reward is simulated.
    reason
        Why this method was chosen.
    """

    method: str
    exact: bool
    reason: str

    def with_reward(self, problem: Problem) -> "Inference":
        """The same, with what the problem's expected rewards add."""
        if not problem.reward.expected.is_approximate:
            return self
        return Inference(self.method, False, f"{self.reason}; {SIMULATED}")


class Points:
    """Fixed values of θ, with what has been worked out from them at the latest context."""

    def __init__(self, problem: Problem, theta: np.ndarray) -> None:
        self.problem, self.theta = problem, np.asfortranarray(theta)
        self._context: bytes | None = None
        self._memo: dict = {}

    def memo(self, context: np.ndarray) -> dict:
        if context.size and (key := context.tobytes()) != self._context:
            self._context, self._memo = key, {}
        return self._memo

    def means(self, context: np.ndarray) -> np.ndarray:
        """Signed mean rewards, with the axes (point, arm)."""
        memo = self.memo(context)
        if "means" not in memo:
            memo["means"] = self.problem.means(self.theta, context)
        return memo["means"]


class Population(NamedTuple):
    """Weighted points, in an order that keeps correlated ones together. `exact`: they are the posterior.

    Where ties have split some draws into copies, `origins` holds the draw that each point is a copy of.
    """

    points: Points
    weights: np.ndarray
    exact: bool = False
    origins: np.ndarray | None = None

    @classmethod
    def of(cls, problem: Problem, theta: np.ndarray) -> "Population":
        return cls(Points(problem, theta), np.full(len(theta), 1 / len(theta)))


class Posterior(ABC):
    """The distribution of θ. Only `update` and `observe` change it, and `roll_back` undoes them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.trouble = ""
        """The first sign that the approximation is poor, with what to do about it."""

    @abstractmethod
    def update(self, rows: Rows, stream: Stream) -> None: ...

    def observe(self, arm: int, value: float, context: np.ndarray, stream: Stream) -> None:
        """Update on one scalar outcome."""
        self.update(Rows.once(np.array([arm]), np.array([[value]]), context), stream)

    @abstractmethod
    def draw(self, count: int, stream: Stream) -> np.ndarray:
        """Independent draws of θ from the posterior as it is held."""

    def draw_means(self, count: int, contexts: np.ndarray, stream: Stream) -> np.ndarray:
        """Signed mean rewards with the axes (draw, arm), at one context or at one for each draw."""
        return self.problem.means(self.draw(count, stream), contexts, stream.rng)

    def draw_best(self, context: np.ndarray, stream: Stream) -> int:
        """The best arm under one draw."""
        return pick_highest(stream.state, np.array(self.draw_means(1, context, stream)[0]))

    def population(self, size: int, stream: Stream) -> Population:
        """The points that decisions rest on: `size` draws, unless the posterior is itself a set of points."""
        return Population.of(self.problem, self.draw(size, stream))

    def refined(self, size: int, stream: Stream) -> Population:
        """Points for a report, which may take longer to make."""
        return self.population(size, stream)

    def independent_arms(self, context: np.ndarray) -> tuple[Any, np.ndarray] | None:
        """A conjugate family's state and design, if the arms' means are independent and the reward is seen."""
        return None

    def marginals(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Each arm's shape, as in `families.shapes`, and its signed mean, if they are known exactly."""
        return None

    def require_finite_mean(self, context: np.ndarray) -> None:  # noqa: B027
        """Refuse a posterior under which an arm's mean reward is known to be infinite."""

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """θ with the axes (chain, draw, parameter), and statistics by chain or by chain and draw."""
        return self.draw(chains * draws, stream).reshape(chains, draws, -1), {}

    def checkpoint(self) -> Any:
        """What `roll_back` needs to undo one update, cheaply."""
        return vars(self).copy()

    def roll_back(self, checkpoint: Any) -> None:
        vars(self).update(checkpoint)

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to carry on exactly."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None: ...
