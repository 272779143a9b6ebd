"""Cascades (Kveton, Szepesvári, Wen and Ashkan, 2015): a list is read from the top until an item succeeds.

It earns 1 if any item does, so its mean reward is 1 - Π (1 - p_i). That does not depend on the order. A* is the list
of the likeliest items with the likeliest first, which is how Thompson sampling orders its own.
"""

import itertools
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesband.actions.sets import as_masks, as_tuples
from bayesband.core.actions import Actions, Listed, Sightings
from bayesband.core.labels import Labels
from bayesband.errors import DataError, LimitError
from bayesband.numerics import ties
from bayesband.numerics.samplers import pick_several
from bayesband.numerics.stream import Stream

_MOST_CELLS = 20_000  # Sets times contexts.


class Cascade(Actions):
    """An action is an array of `length` of the open arms, from the top of the list down."""

    name = "cascade"
    axis = "slot"
    hides_unplayed = True
    is_ordered = True

    def __init__(self, length: int, items: int, arms: np.ndarray) -> None:
        if len(arms) < length:
            raise DataError(f"among= leaves {len(arms)} items, but a list has {length}")
        self.items = items
        self.open = arms
        self.largest = length
        self.count = math.perm(len(arms), length)

    @property
    def bytes_in_an_action(self) -> int:
        return 4 * self.largest

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return 1 - (1 - np.take_along_axis(means, np.asarray(action), axis=-1)).prod(axis=-1)

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        chosen = np.empty(self.largest, np.int64)
        pick_several(stream.state, means[self.open], chosen)
        return self.open[chosen]

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.open[ties.several_highest(means[:, self.open], self.largest, rng)]

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.best_of_each(rng.random((count, self.items)), rng)

    def even_inclusion(self) -> np.ndarray:
        return np.bincount(self.open, minlength=self.items) * self.largest / len(self.open)

    def averaged(self, shares: np.ndarray) -> "MixedCascade":
        return MixedCascade(self, shares)

    def played(self, action: Any) -> np.ndarray:
        return np.asarray(action)

    def seen(self, values: Any) -> int:
        return next((slot + 1 for slot, value in enumerate(values) if value[0] > 0), len(values))

    def outcome_chances(self, arms: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The first success is at each place in turn, or nowhere."""
        chances = np.column_stack([means[:, arms], np.ones(len(means))])
        chances[:, 1:] *= np.cumprod(1 - means[:, arms], axis=1)
        return np.ascontiguousarray(chances)

    def recalled(self, arms: np.ndarray, contexts: np.ndarray, rewards: np.ndarray) -> tuple[Any, float]:
        """A history holds only the part of a list that was seen."""
        return arms, float(rewards.max())

    def playing(self, arms: Sequence[int]) -> np.ndarray | None:
        return np.array(arms) if len(set(arms)) == len(arms) == self.largest else None

    def among(self, arms: np.ndarray) -> "Cascade":
        return Cascade(self.largest, self.items, arms)

    def listing(self, actions: np.ndarray) -> "ListedCascade":
        return ListedCascade(actions, self.items, self.open)

    def labels(self, actions: np.ndarray, arms: Labels) -> list[Hashable]:
        return [tuple(arms.objects[each]) for each in actions]

    def in_labels(self, given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
        return as_tuples(given, arms)

    def outline(self) -> int:
        return self.largest


class ListedCascade(Cascade, Listed):
    """Some lists, as candidates to weigh."""

    def __init__(self, lists: np.ndarray, items: int, arms: np.ndarray) -> None:
        super().__init__(lists.shape[1], items, arms)
        self.every = lists
        self.count = len(lists)

    def values(self, means: np.ndarray) -> np.ndarray:
        failures = np.ones((*means.shape[:-1], self.count))
        for arms in self.every.T:
            failures *= 1 - means[..., arms]
        return 1 - failures

    def inclusion(self, shares: np.ndarray) -> np.ndarray:
        return shares @ self._masks

    def members(self) -> np.ndarray:
        return self._masks[:, self.open]

    @cached_property
    def _masks(self) -> np.ndarray:
        return as_masks(self.every, self.items)

    @cached_property
    def sightings(self) -> Sightings:
        return Sightings(self.every, lone_arm=np.full(self.count, -1), of_action=np.arange(self.count))


class MixedCascade(ListedCascade):
    """The lists, judged by their mean reward over contexts: Σ_x w_x·(1 - Π_i (1 - μ_i(x))).

    That is no function of the items' averages, since two items that suit different contexts make a better list than two
    that suit the same. So the best list has no short cut, and every set of items is weighed.

    Its `means` are each item's average, and then the items' means at each context in turn.
    """

    def __init__(self, cascade: Cascade, shares: np.ndarray) -> None:
        sets = math.comb(len(cascade.open), cascade.largest)
        if sets * len(shares) > _MOST_CELLS:
            raise LimitError(
                f"to average a cascade, each of {sets:,} sets of items is weighed at each of {len(shares):,} contexts, "
                f"and at most {_MOST_CELLS:,} such pairs are taken; leave items out with among=, or give context="
            )
        lists = np.array(list(itertools.combinations(cascade.open, cascade.largest)))
        super().__init__(lists, cascade.items, cascade.open)
        self._shares = shares

    def _by_context(self, means: np.ndarray) -> zip:
        return zip(self._shares, np.split(means[..., self.items :], len(self._shares), axis=-1), strict=True)

    def values(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(share * ListedCascade.values(self, own) for share, own in self._by_context(means))
        )

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(share * Cascade.reward(self, action, own) for share, own in self._by_context(means))
        )

    def outcome_chances(self, arms: np.ndarray, means: np.ndarray) -> np.ndarray:
        """A round shows its context too."""
        return np.hstack(
            [share * Cascade.outcome_chances(self, arms, own) for share, own in self._by_context(means)]
        )

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        return Listed.best(self, means, stream)

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return Listed.best_of_each(self, means, rng)

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return Listed.at_random(self, count, rng)
