"""A policy at work. A built-in one extends `Strategy`, and a user's own is wrapped in one."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice, Feedback
from bayesband.core.posterior import ConjugateArms, Posterior
from bayesband.core.samplers import pick
from bayesband.core.stream import Stream
from bayesband.core.ties import least_tie
from bayesband.errors import BayesbandError
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief
from bayesband.kernels import kernel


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


class Knowledge(Protocol):
    """What a policy chooses from."""

    posterior: Posterior
    stream: Stream

    def allocate(self, actions: Actions, context: np.ndarray) -> Allocation:
        """The policy's allocation under the present posterior."""


class Turn(NamedTuple):
    """What a policy's kernel chooses from. `cells` and `means` are scratch, and `shares` is the latest allocation."""

    arms: ConjugateArms
    random: np.ndarray
    cells: np.ndarray
    means: np.ndarray
    shares: np.ndarray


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
        Whether it would give the whole of a tie to the arm that the error of draws favours.
    kernels, kernels_need_shares
        For the compiled loop: a named tuple with the kernels ``choose(turn)`` and ``allocate(tracker, turn)``, and
        whether the first reads what the second finds.
    """

    name: ClassVar[str]
    needs_belief: ClassVar[bool] = True
    plays_prob_best: ClassVar[bool] = False
    plays_the_highest: Any = False
    kernels: ClassVar[Any] = None
    kernels_need_shares: ClassVar[bool] = False

    def allocation(self, belief: Belief) -> np.ndarray:
        raise NotImplementedError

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

    def candidates(self, actions: Actions, stream: Stream) -> Listed | None:
        """The actions to weigh where they are too many to list, if not the best ones of some draws."""
        return None

    def inclusion(self, allocation: Allocation) -> np.ndarray:
        """The chance that each arm is played."""
        return allocation.assessment.candidates.inclusion(allocation.shares)

    def observers(self) -> list[Callable[[Feedback], None]]:
        """What to tell of each round, for a policy that keeps a state."""
        return []

    def settings(self) -> dict | None:
        """The policy as plain data, if it can be stored."""
        return {"name": self.name, **vars(self)}

    def describe(self) -> str:
        """Its name in results."""
        return self.name


class Custom(Strategy):
    """A user's own policy. It never takes a built-in name, on which the theorems rely."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def allocation(self, belief: Belief) -> np.ndarray:
        given = self._policy.allocation(belief)
        try:
            shares = np.array(given, float)
        except (TypeError, ValueError):
            shares = np.empty(0)
        if shares.shape != (len(belief),) or not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6):
            raise BayesbandError(
                f"{type(self._policy).__name__}.allocation must return {len(belief)} probabilities that sum to 1, "
                f"not {str(given)[:80]}"
            )
        return shares / shares.sum()

    def observers(self) -> list[Callable[[Feedback], None]]:
        observe = getattr(self._policy, "observe", None)
        return [observe] if callable(observe) else []

    def settings(self) -> None:
        return None

    def describe(self) -> str:
        return f"custom ({type(self._policy).__name__})"


def strategy_of(policy: Any) -> Strategy:
    """A user's subclass of a built-in policy is their own too."""
    is_built_in = isinstance(policy, Strategy) and type(policy).__module__.startswith(f"{__package__}.")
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
