"""Actions that are single arms."""

import functools
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesband.core.actions import Listed, Sightings
from bayesband.core.labels import Labels
from bayesband.numerics.samplers import pick_highest
from bayesband.numerics.stream import Stream


class OneArm(Listed):
    """An action is an arm's position, and earns that arm's mean. A subclass says what it reveals."""

    is_additive = True
    largest = 1
    dimension = "arm"

    def __init__(self, items: int, arms: np.ndarray | None = None) -> None:
        self.items = items
        self._is_whole = arms is None
        self.open = self.every = self.lone_arms = np.arange(items) if arms is None else arms
        self.count = len(self.open)

    def values(self, means: np.ndarray) -> np.ndarray:
        return means if self._is_whole else means[..., self.open]

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return means[action] if means.ndim == 1 else means[np.arange(len(means)), action]

    def best(self, means: np.ndarray, stream: Stream) -> int:
        return pick_highest(stream.state, means) if self._is_whole else super().best(means, stream)

    def best_rewards(self, means: np.ndarray) -> np.ndarray:
        values = self.values(means)
        # NumPy is slow at the maxima of many short rows.
        return values.max(axis=1) if self.count > 16 else functools.reduce(np.maximum, values.T)

    def played(self, action: Any) -> Sequence[int]:
        return (action,)

    def playing(self, arms: Sequence[int]) -> int | None:
        return arms[0] if len(arms) == 1 else None

    def among(self, arms: np.ndarray) -> Self:
        return type(self)(self.items, arms)

    def listing(self, actions: np.ndarray) -> Self:
        return self.among(actions)

    def inclusion(self, shares: np.ndarray) -> np.ndarray:
        found = np.zeros((*shares.shape[:-1], self.items))
        found[..., self.open] = shares
        return found

    def labels(self, actions: np.ndarray, arms: Labels) -> list[Hashable]:
        return arms.objects[actions].tolist()

    def label(self, action: Any, arms: Labels) -> Hashable:
        return arms.values[action]

    def in_labels(self, given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
        if arms.are_several(given):
            return [(label,) for label in given], True
        return [(given,)], False


class Arms(OneArm):
    """Bandit feedback: a round shows the arm that was played."""

    name = "bandit"
    is_one_pull = True
    hides_unplayed = True

    @cached_property
    def sightings(self) -> Sightings:
        return Sightings(self.open[:, None], lone_arm=self.open, of_action=np.arange(self.count))


class FullInformation(OneArm):
    """Full feedback: a round shows every arm, whichever was played."""

    name = "full"

    def revealed(self, action: Any) -> np.ndarray:
        return np.arange(self.items)

    @cached_property
    def sightings(self) -> Sightings:
        return Sightings(
            [np.arange(self.items)], lone_arm=np.array([-1]), of_action=np.zeros(self.count, int)
        )
