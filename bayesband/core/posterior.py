"""What every posterior offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding, distinct
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.limits import require_memory
from bayesband.numerics.stream import Stream


class Points:
    """Fixed values of θ, with what has been worked out from them at the latest context."""

    def __init__(self, model: Model, theta: np.ndarray) -> None:
        self.model = model
        self.theta = np.asfortranarray(theta)
        self._context: bytes | None = None
        self._memo: dict = {}

    def memo(self, context: np.ndarray) -> dict:
        if context.size and (key := context.tobytes()) != self._context:
            self._context = key
            self._memo = {}
        return self._memo

    def means(self, context: np.ndarray) -> np.ndarray:
        """Signed mean rewards, with the axes (point, arm)."""
        memo = self.memo(context)
        if "means" not in memo:
            require_memory(
                24 * len(self.theta) * len(self.model.arms), "draws of every arm's mean", "use fewer arms"
            )
            memo["means"] = self.model.means(self.theta, context)
        return memo["means"]


class Population(NamedTuple):
    """Weighted points, in an order that keeps correlated ones together. If `exact`, they are the posterior.

    Where ties have split some draws into copies, `origins` holds the draw that each point is a copy of.
    """

    points: Points
    weights: np.ndarray
    exact: bool = False
    origins: np.ndarray | None = None

    @classmethod
    def of(cls, model: Model, theta: np.ndarray) -> "Population":
        return cls(Points(model, theta), np.full(len(theta), 1 / len(theta)))


class Marginals(NamedTuple):
    """Each arm's exact posterior on its own: its shape, as in `posteriors.conjugate.shapes`, and its signed mean."""

    shapes: np.ndarray
    means: np.ndarray


class ConjugateArms(NamedTuple):
    """Arms under one conjugate family, as kernels take them: its `state`, and a row of the `design` for each arm."""

    state: Any
    design: np.ndarray
    sign: float


class Posterior(ABC):
    """The distribution of θ given the events so far: p(θ | events) ∝ p(θ) · Π p(event | θ).

    Only `update`, `observe`, `condition`, `add_parts`, `retract`, `advance` and `forget` change it, and
    `roll_back` undoes them.

    Attributes
    ----------
    findings
        The signs that the approximation is poor, with what to do about them.
    is_enumerated
        Whether `population` is the posterior itself, and not draws from it.
    refits
        How often it has gone over its whole history again, which is what makes an approximate engine slow.
    negligible_weight
        A row with no more weight than this may be left out.
    """

    is_enumerated = False
    refits = 0
    negligible_weight = 1e-18

    def __init__(self, model: Model) -> None:
        self.model = model
        self.findings: tuple[Finding, ...] = ()

    def note(self, code: str, message: str) -> None:
        """Record a sign that the approximation is poor."""
        self.findings = distinct([*self.findings, Finding("inference", code, message)])

    @abstractmethod
    def condition(self, rows: Rows, stream: Stream) -> None:
        """Multiply by the likelihood of these rows."""

    @abstractmethod
    def draw(self, count: int, stream: Stream) -> np.ndarray:
        """Independent draws of θ from the posterior as it is held."""

    @abstractmethod
    def copy(self) -> Self: ...

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to carry on exactly."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None: ...

    def update(self, events: Events, stream: Stream) -> None:
        self.condition(events.rows(), stream)

    def observe(self, event: Event, stream: Stream) -> None:
        """Update on one round. An engine may have a shorter way."""
        self.condition(event.rows(), stream)

    def add_parts(self, earlier: Rows, rows: Rows, stream: Stream) -> None:
        """Pulls that it has seen as `earlier` now show more of their outcomes. Multiply by p(rows | earlier, θ)."""
        self.condition(Rows.joined([rows, earlier.scaled(-1.0)]).distinct(), stream)

    def retract(self, rows: Rows, stream: Stream) -> bool:
        """Divide by the likelihood of rows that it has seen. False, with nothing changed, if it needs a new fit."""
        return False

    def can_explain(self, parts: Iterable[Rows]) -> bool:
        """Whether rows that are each possible are sure to be so together. It learns nothing, so it is quick."""
        return True

    def advance(self, steps: int, stream: Stream) -> None:  # noqa: B027
        """Predict θ after so many steps of the model's drift. Fixed parameters stay as they are."""

    def with_more_effort(self, steps: int, stream: Stream) -> "Posterior | None":
        """For a filter that has failed over so many steps: a new one that works harder, if that is affordable."""
        return None

    def forget(self, share: float, stream: Stream) -> None:
        """Keep this share of the weight of each event so far: p(θ) becomes p(θ)^share · prior(θ)^(1 - share)."""
        raise NotImplementedError

    def draw_means(self, context: np.ndarray, stream: Stream) -> np.ndarray:
        """The arms' signed mean rewards under one draw of θ. The next call may overwrite them."""
        return np.array(self.draw_many_means(1, context, stream)[0])

    def draw_many_means(self, count: int, contexts: np.ndarray, stream: Stream) -> np.ndarray:
        """Signed mean rewards with the axes (draw, arm), at one context or at one for each draw."""
        return self.model.means(self.draw(count, stream), contexts, stream.rng)

    def population(self, size: int, stream: Stream) -> Population:
        """The points that decisions rest on: `size` draws, unless the posterior is itself a set of points."""
        return Population.of(self.model, self.draw(size, stream))

    def refined(self, size: int, stream: Stream) -> Population:
        """Points for a report, which may take longer to make."""
        return self.population(size, stream)

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """θ with the axes (chain, draw, parameter), and statistics by chain or by chain and draw."""
        return self.draw(chains * draws, stream).reshape(chains, draws, -1), {}

    def conjugate_arms(self, context: np.ndarray) -> ConjugateArms | None:
        """The arms, if one conjugate family's outcome is itself the reward."""
        return None

    def independent_arms(self, context: np.ndarray) -> ConjugateArms | None:
        """The same, if the arms' means are also independent."""
        return None

    def marginals(self, context: np.ndarray) -> Marginals | None:
        """Each arm's own posterior, if `conjugate_arms` gives them and every one is proper."""
        return None

    def entropy(self) -> float:
        """θ's differential entropy, up to a constant; NaN where it has no formula."""
        return math.nan

    def require_finite_mean(self, context: np.ndarray) -> None:  # noqa: B027
        """Refuse a posterior under which an arm's mean reward is known to be infinite."""

    def checkpoint(self) -> Any:
        """What `roll_back` needs to undo one update, cheaply."""
        return vars(self).copy()

    def roll_back(self, checkpoint: Any) -> None:
        vars(self).update(checkpoint)
