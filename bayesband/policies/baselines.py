"""Frequentist baselines. They ignore the prior, the model and any context, and use only each arm's own outcomes.

Each gives every arm a score, and plays the action that would be best if the scores were the means. An arm that has not
been seen scores above all the others. So for sets they are CombUCB1, and for lists CascadeUCB (Kveton and others,
2015).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.model import Model
from bayesband.core.policy import Choice
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief, behind
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel, method, methods
from bayesband.policies.base import Knowledge, on_the_highest
from bayesband.policies.scored import Scored

_score = method("score")


class Baseline(Scored):
    needs_belief = False
    uses_rewards = True

    def index(self, model: Model) -> Any:
        raise NotImplementedError

    def _scores(self, model: Model, memory: Any) -> np.ndarray:
        seen, earned = memory.record()
        scores = np.empty(len(seen))
        indices(self.index(model), seen, earned, scores)
        return scores

    def require_fit(self, model: Model, actions: Actions) -> None:
        actions.require_arms(f'the policy "{self.name}"')
        if not model.traits.shows_its_reward:
            raise BayesbandError(
                f'the policy "{self.name}" needs rewards that are seen, but this one depends on the parameters'
            )

    def scores(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray:
        return self._scores(knowledge.posterior.model, knowledge.memory)

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        return self.choose_by(self.scores(knowledge, actions, context), actions, knowledge.stream)

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        return super().choose_many(knowledge, actions, contexts[:1], count)

    def allocation(self, belief: Belief) -> np.ndarray:
        assessment, memory = behind(belief)
        scores = self._scores(memory.model, memory)[assessment.actions.open]
        greedy = on_the_highest(scores if belief.sets is None else belief.sets @ scores)
        return greedy + self.explores * (1 / len(belief) - greedy)


def _require_from_zero(name: str, value: Any, most: float = math.inf) -> float:
    if not (is_number(value) and 0 <= value <= most and value < math.inf):
        raise BayesbandError(
            f"{name}={value!r} must be a number from 0 {'up' if most == math.inf else f'to {most:g}'}"
        )
    return float(value)


@dataclass(frozen=True)
class UCB1(Baseline):
    """Each arm once, and then the highest mean + `scale`·√(2·log t / n) (Auer, Cesa-Bianchi and Fischer, 2002).

    An arm has n of the t outcomes so far. `scale` should be the rewards' range, or twice the deviation of Normal noise.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), bb.UCB1())
    >>> agent.update(["A", "B"], [60, 2], trials=[100, 5])
    >>> agent.choose()
    'B'
    """

    name = "ucb1"
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", _require_from_zero("scale", self.scale))

    def index(self, model: Model) -> "Hoeffding":
        return Hoeffding(self.scale)


@dataclass(frozen=True)
class KLUCB(Baseline):
    """The highest q with n·KL(mean, q) ≤ log t + `c`·log log t (Garivier and Cappé, 2011), for rewards from 0 to 1.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), bb.KLUCB())
    >>> agent.update(["A", "B"], [900, 5], trials=[10_000, 500])
    >>> agent.choose()
    'A'
    """

    name = "kl_ucb"
    c: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", _require_from_zero("c", self.c))

    def require_fit(self, model: Model, actions: Actions) -> None:
        super().require_fit(model, actions)
        if not model.traits.has_unit_rewards:
            raise BayesbandError(
                'the policy "kl_ucb" needs rewards from 0 to 1; use bb.UCB1(scale=...) for others'
            )

    def index(self, model: Model) -> "Chernoff":
        return Chernoff(self.c, min(model.sign, 0.0))


@dataclass(frozen=True)
class EpsilonGreedy(Baseline):
    """With the chance `epsilon` any action, and otherwise the highest sample mean, taking unseen arms first.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), bb.EpsilonGreedy(0.2))
    >>> agent.update(["A", "B"], [6, 2], trials=10)
    >>> agent.allocation().values
    array([0.9, 0.1])
    """

    name = "epsilon_greedy"
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", _require_from_zero("epsilon", self.epsilon, 1))

    @property
    def explores(self) -> float:
        return self.epsilon

    def index(self, model: Model) -> "Hoeffding":
        return Hoeffding(0.0)


@kernel(allocates=False, entry=True)
def indices(index: Any, seen: np.ndarray, earned: np.ndarray, out: np.ndarray) -> None:
    """Each arm's score under an `index`, which is one of the named tuples below."""
    pulls = 0.0
    for count in seen:
        pulls += count
    log_pulls = math.log(max(pulls, 1.0))
    unseen = 0
    for arm in range(len(seen)):
        unseen += not seen[arm]
        out[arm] = _score(index)(index, earned[arm] / seen[arm], seen[arm], log_pulls) if seen[arm] else 0.0
    if unseen:
        most = 1.0
        for arm in range(len(seen)):
            most += 2 * abs(out[arm])
        for arm in range(len(seen)):
            out[arm] = out[arm] if seen[arm] else most


@kernel(allocates=False, inline=True)
def _hoeffding(index: Any, mean: float, count: float, log_pulls: float) -> float:
    return mean + index.scale * math.sqrt(2 * log_pulls / count)


@methods(score=_hoeffding)
class Hoeffding(NamedTuple):
    """The sample mean plus `scale` times UCB1's bonus."""

    scale: float


@kernel(allocates=False)
def _chernoff(index: Any, mean: float, count: float, log_pulls: float) -> float:
    """The largest q with count·KL(mean, q) ≤ the allowance. Newton's steps from above stay above, as KL is convex."""
    p = mean - index.least
    allowed = (log_pulls + index.c * math.log(max(log_pulls, 1.0))) / count
    if p >= 1 or allowed <= 0:
        return mean
    if p <= 0:
        return index.least - math.expm1(-allowed)
    own = p * math.log(p) + (1 - p) * math.log1p(-p)
    q = min(p + math.sqrt(allowed / 2), -math.expm1((own - allowed) / (1 - p)), 1 - 1e-15)
    for _ in range(50):
        excess = own - p * math.log(q) - (1 - p) * math.log1p(-q) - allowed
        if excess < 1e-7 * allowed:
            break
        q -= excess * q * (1 - q) / (q - p)
    return index.least + q


@methods(score=_chernoff)
class Chernoff(NamedTuple):
    """`least` is the least signed reward: 0, or -1 for costs."""

    c: float
    least: float
