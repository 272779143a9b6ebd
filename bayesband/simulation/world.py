"""What one run faces: its contexts, its true means, and the outcomes of what it plays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.events import Event
from bayesband.core.model import Model
from bayesband.core.policy import Choice

_TRUTH_REPEATS = 100
_CELLS = 1 << 17  # Rounds times arms that are prepared at a time.


class Outcomes(Protocol):
    """What the arms show."""

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        """The next `count` rounds have these true parameters and contexts. A single row of either serves them all."""

    def of(self, arms: Sequence[int] | np.ndarray, current: "Round") -> Any:
        """These arms' outcomes in a round, with the axes (arm, entry)."""


class Round(NamedTuple):
    """A round's position among those prepared, its context, the arms' signed true means, and the best reward."""

    position: int
    context: np.ndarray
    means: np.ndarray
    best: float


class DrawnOutcomes:
    """Every arm's outcome, drawn from the true model for many rounds at once."""

    def __init__(self, truth: Model, rng: np.random.Generator) -> None:
        self._truth = truth
        self._rng = rng

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        self._values = self._truth.draw_outcomes(theta, contexts, self._rng, count)

    def of(self, arms: Sequence[int] | np.ndarray, current: Round) -> np.ndarray:
        return self._values[current.position].take(arms, axis=0)


class World:
    """The `truth`, from θ in the first round. If it drifts, `drifting` serves its step after each round.

    `sign` is that of the learner's goal, and `draw_contexts` gives the next rounds' contexts.
    """

    def __init__(
        self,
        truth: Model,
        theta: np.ndarray,
        sign: float,
        actions: Actions,
        outcomes: Outcomes,
        draw_contexts: Callable[[int], np.ndarray],
        horizon: int,
        drifting: np.random.Generator,
    ) -> None:
        self._drifting = drifting
        self._truth = truth
        self._theta = theta
        self._sign = sign
        self._actions = actions
        self._outcomes = outcomes
        self._rounds = self._every_round(draw_contexts, horizon)

    def next_context(self) -> np.ndarray:
        """Begin the next round."""
        self._current = next(self._rounds)
        return self._current.context

    def respond(self, choice: Choice, context: np.ndarray) -> Event:
        arms = self._actions.revealed(choice.action)
        return Event(choice.action, context, arms, self._outcomes.of(arms, self._current), choice.probability)

    def regret(self, action: Any) -> float:
        """μ_A* - μ_action in the present round."""
        best = self._current.best
        loss = best - self._actions.reward(action, self._current.means)
        return loss if loss > 1e-14 * abs(best) else 0.0  # A set's sum may round either way.

    def _every_round(self, draw_contexts: Callable[[int], np.ndarray], horizon: int) -> Iterator[Round]:
        step = max(min(1024, _CELLS // self._actions.items), 1)
        for start in range(0, horizon, step):
            count = min(step, horizon - start)
            contexts = draw_contexts(count)
            theta = self._next_parameters(count)
            if contexts.size or self._truth.drift or not start:
                means = self._true_means(theta, contexts)
                best = self._actions.reward(
                    self._actions.best_of_each(means, np.random.default_rng(0)), means
                )
            self._outcomes.prepare(theta, contexts, count)
            for position in range(count):
                row = position % len(means)
                yield Round(position, contexts[position % len(contexts), None], means[row], best[row])

    def _next_parameters(self, count: int) -> np.ndarray:
        if (drift := self._truth.drift) is None:
            return self._theta
        path = np.empty((count, self._theta.shape[1]))
        for point in path:
            point[:] = self._theta
            self._theta = drift.advance(self._theta, 1, self._drifting)
        return path

    def _true_means(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """A simulated mean that serves a whole run is worth more pulls, since its error would count as regret."""
        truth = self._truth
        if truth.traits.has_simulated_means and not (contexts.size or truth.drift):
            means = truth.means(theta.repeat(_TRUTH_REPEATS, axis=0), contexts).mean(axis=0, keepdims=True)
        else:
            means = truth.means(theta, contexts)
        return means * (truth.sign * self._sign)
