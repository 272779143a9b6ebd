"""What one run faces: its contexts, its true means, and the outcomes of what it plays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.events import Event
from bayesband.core.model import Model
from bayesband.core.policy import Choice
from bayesband.information.constraints import Limit, truly_within_limits
from bayesband.numerics.ties import regret_of
from bayesband.simulation.drifting import Path

_TRUTH_REPEATS = 100
_CELLS = 1 << 17  # Rounds times arms that are prepared at a time.


class Outcomes(Protocol):
    """What the arms show."""

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        """The next `count` rounds have these true parameters and contexts. A single row of either serves them all."""

    def of(self, action: Any, arms: Sequence[int] | np.ndarray, current: "Round") -> Any:
        """The outcomes of the `arms` that an action reveals, with the axes (arm, entry)."""


class Round(NamedTuple):
    """A round's position among those prepared, its context, the arms' signed true means, and the best reward.

    Under constraints, that is the best of the arms that truly meet them, which are `admissible`.
    """

    position: int
    context: np.ndarray
    means: np.ndarray
    best: float
    admissible: np.ndarray


class Stretch(NamedTuple):
    """`length` rounds from the `first`, with the fields of `Round`. A single row of any array serves them all."""

    first: int
    length: int
    contexts: np.ndarray
    means: np.ndarray
    best: np.ndarray
    admissible: np.ndarray


def rounds_at_a_time(actions: Actions) -> int:
    return max(min(1024, _CELLS // actions.items), 1)


class DrawnOutcomes:
    """Every arm's outcome, drawn from the true model for many rounds at once."""

    def __init__(self, truth: Model, rng: np.random.Generator) -> None:
        self._truth = truth
        self._rng = rng

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        self.values = self._truth.draw_outcomes(theta, contexts, self._rng, count)

    def of(self, action: Any, arms: Sequence[int] | np.ndarray, current: Round) -> np.ndarray:
        return self.values[current.position].take(arms, axis=0)


class SteeredOutcomes:
    """Outcomes that depend on the action itself, and so are drawn one round at a time."""

    def __init__(self, truth: Model, actions: Actions, rng: np.random.Generator) -> None:
        self._truth = truth
        self._actions = actions
        self._rng = rng

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        self._theta = theta

    def of(self, action: Any, arms: Sequence[int] | np.ndarray, current: Round) -> np.ndarray:
        theta = self._theta[current.position % len(self._theta), None]
        return self._truth.draw_outcomes(theta, self._actions.inputs(action, current.context), self._rng)[0]


class World:
    """The `truth`, whose θ follows the `path`.

    `sign` is that of the learner's goal, and `draw_contexts` gives the next rounds' contexts. `limits` are the
    constraints, in the truth's terms. `tolerance` is four standard errors of a difference of simulated means.
    """

    tolerance = 0.0

    def __init__(
        self,
        truth: Model,
        path: Path,
        sign: float,
        actions: Actions,
        outcomes: Outcomes,
        draw_contexts: Callable[[int], np.ndarray],
        horizon: int,
        limits: Sequence[Limit] = (),
    ) -> None:
        self._limits = limits
        self._truth = truth
        self._path = path
        self._sign = sign
        self._actions = actions
        self.outcomes = outcomes
        self._draw_contexts = draw_contexts
        self._horizon = horizon
        self._rounds = self._every_round()

    def next_context(self) -> np.ndarray:
        """Begin the next round."""
        self.current = next(self._rounds)
        return self.current.context

    def respond(self, choice: Choice, context: np.ndarray) -> Event:
        action = choice.action
        arms = self._actions.revealed(action)
        values = self.outcomes.of(action, arms, self.current)
        seen = self._actions.seen(values)
        inputs = self._actions.inputs(action, context)
        return Event(action, context, arms[:seen], values[:seen], choice.probability, inputs=inputs)

    def regret(self, action: Any) -> float:
        """μ_A* - μ_action in the present round. An arm that breaks a constraint gains nothing by a higher mean."""
        reward = self._actions.reward(action, self.current.means)
        return regret_of(float(reward), float(self.current.best))

    def stretches(self) -> Iterator[Stretch]:
        """The rounds, many at a time. Each stretch's outcomes are prepared as it is given."""
        step = rounds_at_a_time(self._actions)
        for start in range(0, self._horizon, step):
            count = min(step, self._horizon - start)
            contexts = self._draw_contexts(count)
            theta = self._path.next(count)
            if self._truth.traits.has_contexts or self._truth.drift or not start:
                means = self._true_means(theta, contexts)
                admissible = np.ones((len(means), 1), bool)
                allowed = means
                if self._limits:
                    admissible = truly_within_limits(self._limits, theta, contexts)[: len(means)]
                    allowed = np.where(admissible, means, means.min(axis=1, keepdims=True))
                best = self._actions.best_rewards(allowed)
            self.outcomes.prepare(theta, contexts, count)
            yield Stretch(start, count, contexts, means, best, admissible)

    def _every_round(self) -> Iterator[Round]:
        for _, count, contexts, means, best, admissible in self.stretches():
            for position in range(count):
                row = position % len(means)
                yield Round(
                    position, contexts[position % len(contexts), None], means[row], best[row], admissible[row]
                )

    def _true_means(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """A simulated mean that serves a whole run is worth more pulls, since its error would count as regret."""
        truth = self._truth
        if truth.traits.has_simulated_means and not (truth.traits.has_contexts or truth.drift):
            repeats = truth.means(theta.repeat(_TRUTH_REPEATS, axis=0), contexts)
            means = repeats.mean(axis=0, keepdims=True)
            self.tolerance = 4 * np.sqrt(2 * repeats.var(axis=0).max() / _TRUTH_REPEATS)
        else:
            means = truth.means(theta, contexts)
        return means * (truth.sign * self._sign)
