"""A policy at work. A built-in one extends `Strategy`, and a user's own is wrapped in one."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.model import Model
from bayesband.core.policy import Choice, Feedback
from bayesband.core.posterior import Posterior
from bayesband.errors import BayesbandError
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief, each_run
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import least_tie


class Allocation(NamedTuple):
    """An assessment, and the chance that the policy plays each of its candidates."""

    assessment: Assessment
    shares: np.ndarray

    def choice(self, position: int) -> Choice:
        return Choice(self.assessment.candidates.every[position], self.shares[position])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A stack of actions, and the chance of each."""
        drawn = rng.choice(len(self.shares), count, p=self.shares)
        return self.assessment.candidates.every[drawn], self.shares[drawn]


class Plays(NamedTuple):
    """A sample of what a policy plays, and each action's share of it."""

    candidates: Listed
    shares: np.ndarray

    @classmethod
    def of(cls, actions: Actions, drawn: np.ndarray, weights: np.ndarray) -> "Plays":
        distinct, which = np.unique(drawn, axis=0, return_inverse=True)
        return cls(actions.listing(distinct), np.bincount(which.ravel(), weights) / weights.sum())


class Knowledge(Protocol):
    """What a policy chooses from."""

    posterior: Posterior
    stream: Stream
    memory: Any

    def allocate(self, actions: Actions, context: np.ndarray) -> Allocation:
        """The policy's allocation under the present posterior."""


class Strategy:
    """A policy needs only `allocation`. The other methods follow from it, unless the policy has a shorter way.

    Attributes
    ----------
    name
        What users call it.
    needs_belief
        Whether it must work out its allocation in order to choose.
    plays_prob_best
        Whether its allocation is P(A*) itself.
    plays_the_highest
        Whether it plays only the top score, so that exchangeable arms must pool their shares, or the error of draws
        would favour one.
    uses_rewards
        Whether it reads what each arm has earned from the learner's memory.
    reads_the_round
        Whether it may read `Belief.round`. Otherwise runs that are at different rounds can be served at once.
    serves_many_runs
        Whether runs may take turns with it. A user's `allocation` may count on seeing one run from start to end.
    """

    name: ClassVar[str]
    needs_belief: ClassVar[bool] = True
    plays_prob_best: ClassVar[bool] = False
    plays_the_highest: Any = False
    uses_rewards: Any = False
    reads_the_round: Any = True
    serves_many_runs: Any = True

    def allocation(self, belief: Belief) -> np.ndarray:
        raise NotImplementedError

    def allocations(self, beliefs: Belief) -> np.ndarray:
        """The same for many runs, which are the first axis."""
        return np.array([self.allocation(belief) for belief in each_run(beliefs)])

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        allocation = knowledge.allocate(actions, context)
        return allocation.choice(pick(knowledge.stream.state, allocation.shares))

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        """A stack of `count` independent choices, at one context or at one for each."""
        each = count // len(contexts)
        allocations = (knowledge.allocate(actions, context[None]) for context in contexts)
        return np.concatenate([allocation.draw(each, knowledge.stream.rng)[0] for allocation in allocations])

    def choose_with_chances(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A stack of `count` independent choices at one context, and the chance of each."""
        return knowledge.allocate(actions, context).draw(count, knowledge.stream.rng)

    def require_fit(self, model: Model, actions: Actions) -> None:
        """Refuse a problem that it cannot play."""

    def plays(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, stream: Stream
    ) -> Plays | None:
        """For actions that are too many to list. With None, it allocates among the best ones of some draws."""
        return None

    def inclusion(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray:
        """The chance that each arm is played."""
        assessment, shares = knowledge.allocate(actions, context)
        return assessment.candidates.inclusion(shares)

    def observers(self) -> list[Callable[[Feedback], None]]:
        """What to tell of each round, for a policy that keeps a state."""
        return []

    def settings(self) -> dict | None:
        """The policy as plain data, if it can be stored."""
        return {"name": self.name, **vars(self)}

    def describe(self) -> str:
        """Its name in results."""
        return self.name


LEAST_CHANCE = 1e-8
"""A policy that magnifies probabilities takes any below this as this. A simulation resolves none smaller, and must
allocate as a live agent does."""


class Wrapper(Strategy):
    """It changes the allocation of another `policy`, and otherwise does as that one does."""

    policy: Any

    def reshaped(self, shares: np.ndarray, belief: Belief) -> np.ndarray:
        """From the other policy's shares, which have the axes (run, action) and may be overwritten."""
        raise NotImplementedError

    def allocation(self, belief: Belief) -> np.ndarray:
        return self.reshaped(np.array([self.inner.allocation(belief)], float), belief)[0]

    def allocations(self, beliefs: Belief) -> np.ndarray:
        return self.reshaped(np.array(self.inner.allocations(beliefs), float), beliefs)

    @property
    def inner(self) -> Strategy:
        return strategy_of(self.policy)

    @property
    def serves_many_runs(self) -> bool:
        return self.inner.serves_many_runs

    @property
    def plays_the_highest(self) -> bool:
        return self.inner.plays_the_highest

    @property
    def reads_the_round(self) -> bool:
        return self.inner.reads_the_round

    @property
    def uses_rewards(self) -> bool:
        return self.inner.uses_rewards

    def require_fit(self, model: Model, actions: Actions) -> None:
        self.inner.require_fit(model, actions)

    def observers(self) -> list[Callable[[Feedback], None]]:
        return self.inner.observers()

    def settings(self) -> dict | None:
        inner = self.inner.settings()
        return inner and {"name": self.name, **vars(self), "policy": inner}


class Custom(Strategy):
    """A user's own policy. It never takes a built-in name, on which the theorems rely."""

    name = "custom"

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        # A user's subclass of a built-in policy may have changed `allocation` alone.
        own = getattr(policy, "allocations", None)
        self.serves_many_runs = callable(own) and not _is_ours(own)

    def allocation(self, belief: Belief) -> np.ndarray:
        return self._checked("allocation", self._policy.allocation(belief), (len(belief),))

    def allocations(self, beliefs: Belief) -> np.ndarray:
        if not self.serves_many_runs:
            return super().allocations(beliefs)
        return self._checked("allocations", self._policy.allocations(beliefs), beliefs.mean.shape)

    def _checked(self, name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
        try:
            shares = np.array(given, float, order="C")
        except (TypeError, ValueError):
            shares = np.empty(0)
        if shares.shape != shape or not _normalise(shares):
            for_each = f" for each of {shape[0]} runs" if len(shape) > 1 else ""
            raise BayesbandError(
                f"{type(self._policy).__name__}.{name} must return {shape[-1]} probabilities that sum to 1{for_each}, "
                f"not {str(given)[:80]}"
            )
        return shares

    def observers(self) -> list[Callable[[Feedback], None]]:
        observe = getattr(self._policy, "observe", None)
        return [observe] if callable(observe) else []

    def settings(self) -> None:
        return None

    def describe(self) -> str:
        return f"custom ({type(self._policy).__name__})"


@kernel(allocates=False, entry=True)
def _normalise(shares: np.ndarray) -> bool:
    """Make each row sum to just 1. False if one is not a distribution."""
    width = shares.shape[-1]
    for start in range(0, shares.size, width):
        total = 0.0
        for position in range(start, start + width):
            total += shares.flat[position] if shares.flat[position] >= 0 else np.nan
        if not abs(total - 1) < 1e-6:
            return False
        for position in range(start, start + width):
            shares.flat[position] /= total
    return True


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(f"{__package__}.")


def strategy_of(policy: Any) -> Strategy:
    """A user's subclass of a built-in policy is their own too."""
    is_built_in = isinstance(policy, Strategy) and _is_ours(type(policy))
    return policy if is_built_in else Custom(policy)


@kernel(allocates=False, entry=True)
def share_the_highest(scores: np.ndarray, shares: np.ndarray) -> None:
    """Put all the probability on the highest score, in equal shares if it is tied."""
    highest = -np.inf
    for score in scores:
        highest = max(highest, score)
    least = least_tie(highest)
    tied = 0
    for score in scores:
        tied += score >= least
    for action in range(len(scores)):
        shares[action] = (scores[action] >= least) / tied


def on_the_highest(scores: np.ndarray) -> np.ndarray:
    shares = np.empty(len(scores))
    share_the_highest(np.array(scores, float), shares)
    return shares
