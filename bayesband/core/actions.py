"""What can be chosen in a round, what it earns, and what it reveals."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.labels import Labels
from bayesband.errors import BayesbandError
from bayesband.numerics import ties
from bayesband.numerics.samplers import pick_evenly, pick_highest
from bayesband.numerics.stream import Stream


class Actions(ABC):
    """The actions over a model's arms. An action is an integer or an array, and many stack along a first axis.

    `means` are the arms' mean rewards along the last axis, signed so that more is better. The flags promise
    something that other code can use, so each is off unless a kind turns it on.

    Attributes
    ----------
    name
        What `Bandit.feedback` and stored files call this kind.
    items, open
        The number of means, and the positions of those that an action may play.
    count, largest
        The number of actions, and the most arms that one plays; or more than that, where it is not known.
    axis
        What a dataset calls the axis of an action that is an array.
    has_arms, has_even_choice
        Whether the means are those of the model's arms, and whether `at_random` works.
    is_additive
        An action earns the sum of the arms that it plays, and reveals each of them.
    is_ordered
        An action is a list that is seen up to its first success.
    is_one_pull
        A round is one arm's label and that arm's outcome, and shows nothing else.
    hides_unplayed
        An action reveals no arm that it does not play.
    """

    name: str
    items: int
    open: np.ndarray
    count: Any
    largest: int
    axis = "position"
    has_arms = True
    has_even_choice = True
    is_ordered = False
    is_additive = False
    is_one_pull = False
    hides_unplayed = False

    @property
    def are_the_arms(self) -> bool:
        """Whether there is an action for each arm, which earns that arm's mean and shows it."""
        return self.is_additive and self.largest == 1 and self.count == self.items

    @property
    def is_linear(self) -> bool:
        """Whether an action's reward is linear in the means, so that its posterior mean follows from theirs."""
        return self.is_additive

    @property
    def most_shown(self) -> int:
        """The most arms that one round reveals."""
        return self.largest if self.hides_unplayed else self.items

    @property
    def shows_several(self) -> bool:
        """Whether a round may have several rows."""
        return self.has_arms and not self.is_one_pull

    @property
    def bytes_in_an_action(self) -> int:
        return 4

    @property
    def size(self) -> float:
        """`count` as a float, which is infinite where that would overflow."""
        return float(self.count) if self.count < 1e300 else math.inf

    @abstractmethod
    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        """What an action earns. `action` may be a stack, with a row of `means` for each."""

    @abstractmethod
    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The best action for each row of `means`. Only ties use random numbers."""

    def best_rewards(self, means: np.ndarray) -> np.ndarray:
        """What the best action earns, for each row of `means`."""
        return self.reward(self.best_of_each(means, np.random.default_rng(0)), means)

    def best(self, means: np.ndarray, stream: Stream) -> Any:
        """The best action for one vector of means."""
        return self.best_of_each(means[None], stream.rng)[0]

    @abstractmethod
    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A stack of actions, with every action as likely."""

    def one_at_random(self, stream: Stream) -> Any:
        return self.at_random(1, stream.rng)[0]

    @abstractmethod
    def even_inclusion(self) -> np.ndarray:
        """The chance that each arm is played by an action at random."""

    def regrets_at_random(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What an action at random loses under each row of `means`. NaN if there is no such action."""
        if not self.has_even_choice:
            return np.full(len(means), np.nan)
        if self.is_linear:
            return self.best_rewards(means) - means @ self.even_inclusion()
        return self.best_rewards(means) - self.reward(self.at_random(len(means), rng), means)

    def averaged(self, shares: np.ndarray) -> "Actions":
        """As they earn on average over contexts that have these shares. Most need only the means' averages."""
        return self

    @abstractmethod
    def played(self, action: Any) -> Sequence[int] | np.ndarray:
        """The arms that an action plays."""

    def revealed(self, action: Any) -> Sequence[int] | np.ndarray:
        """The arms whose outcomes an action shows."""
        return self.played(action)

    def seen(self, values: Any) -> int:
        """How many of the `revealed` arms are really seen, given their outcomes with the axes (arm, entry)."""
        return len(values)

    def inputs(self, action: Any, context: np.ndarray) -> np.ndarray:
        """What the likelihood takes as the context of this action's outcomes."""
        return context

    def design_of(self, action: Any, design: np.ndarray) -> np.ndarray:
        """From a conjugate design with a row for each mean, the rows of what an action reveals."""
        return design[np.asarray(self.revealed(action))]

    def outcome_chances(self, arms: np.ndarray, means: np.ndarray) -> np.ndarray | None:
        """With the axes (draw, outcome), where what is seen is not just the outcomes of these revealed `arms`."""
        return None

    def recalled(self, arms: np.ndarray, contexts: np.ndarray, rewards: np.ndarray) -> tuple[Any, float]:
        """A round's action and its reward, from the rows of the arms that it played."""
        action = self.playing(arms.tolist())
        return action, float(self.reward(action, np.bincount(arms, rewards, self.items)))

    def facts(self) -> dict[str, float]:
        """What a theorem about this kind needs to know."""
        return {}

    def require_arms(self, what: str) -> None:
        if not self.has_arms:
            raise BayesbandError(
                f"{what} has no meaning on a continuum of actions, which has no arms. Use choose, information or "
                "to_inference_data, or list some actions as arms"
            )

    @abstractmethod
    def playing(self, arms: Sequence[int]) -> Any:
        """The action that plays just these arms, or None if there is none."""

    @abstractmethod
    def among(self, arms: np.ndarray) -> "Actions":
        """The actions that play none but these arms."""

    @abstractmethod
    def listing(self, actions: np.ndarray) -> "Listed":
        """A stack of these actions, as candidates to weigh."""

    @abstractmethod
    def labels(self, actions: np.ndarray, arms: Labels) -> list[Hashable]:
        """What users call each of a stack of actions."""

    def label(self, action: Any, arms: Labels) -> Hashable:
        return self.labels(np.array([action]), arms)[0]

    @abstractmethod
    def in_labels(self, given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
        """From what a user passes as the action: the arms' labels in each round, and whether it is a list of rounds."""

    def spanning(self, means: np.ndarray) -> np.ndarray:
        """Additive rewards, along the last axis, of which every action's is a linear combination."""
        return means

    def outline(self) -> Any:
        """What tells these actions from others of the same `name`, as JSON can hold it."""
        return None


class Sightings(NamedTuple):
    """The distinct things that some listed actions reveal. Actions that reveal the same have one gain.

    Attributes
    ----------
    arms
        The arms that each sighting shows.
    lone_arm
        For each sighting, the one arm that it shows, or -1 if it shows several.
    of_action
        Each action's sighting.
    """

    arms: Sequence[np.ndarray] | np.ndarray
    lone_arm: np.ndarray
    of_action: np.ndarray


class Listed(Actions):
    """Actions that are few enough to weigh one by one.

    Attributes
    ----------
    every
        The stack of all the actions.
    lone_arms
        The arm that each action plays and earns the mean of, if every action is one such arm.
    dimension
        What a dataset calls an axis over the actions.
    """

    every: np.ndarray
    lone_arms: np.ndarray | None = None
    dimension = "action"

    @abstractmethod
    def values(self, means: np.ndarray) -> np.ndarray:
        """What every action earns, along the last axis."""

    @abstractmethod
    def inclusion(self, shares: np.ndarray) -> np.ndarray:
        """The chance that each arm is played, if the actions have these chances along the last axis."""

    def members(self) -> np.ndarray | None:
        """`Belief.sets`: a mask with the axes (action, open arm), unless each action is an arm."""
        return None

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.every[ties.highest(self.values(means), rng)]

    def best(self, means: np.ndarray, stream: Stream) -> Any:
        return self.every[pick_highest(stream.state, self.values(means))]

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.every[rng.integers(self.count, size=count)]

    def one_at_random(self, stream: Stream) -> Any:
        return self.every[pick_evenly(stream.state, self.count)]

    def even_inclusion(self) -> np.ndarray:
        return self.inclusion(np.full(self.count, 1 / self.count))

    def spanning(self, means: np.ndarray) -> np.ndarray:
        return self.values(means)

    def average_values(self, average: Callable[[np.ndarray], np.ndarray], means: np.ndarray) -> np.ndarray:
        """An `average` over draws of `values`. A sum's average needs no table of draws by actions."""
        return self.values(average(means)) if self.is_linear else average(self.values(means))

    @cached_property
    def sightings(self) -> Sightings:
        distinct: dict[tuple, int] = {}
        of_action = [distinct.setdefault(tuple(sorted(self.revealed(a))), len(distinct)) for a in self.every]
        return Sightings(
            arms=[np.array(arms) for arms in distinct],
            lone_arm=np.array([arms[0] if len(arms) == 1 else -1 for arms in distinct]),
            of_action=np.array(of_action),
        )
