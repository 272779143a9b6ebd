"""Graph feedback: playing an arm also shows its neighbours (Mannor and Shamir, 2011)."""

import functools
from typing import Any, Self

import numpy as np

from bayesband.actions.arms import OneArm

_MOST_SEARCHED = 40  # Arms of an undirected graph.
_MOST_SEARCHED_IF_DIRECTED = 14


class GraphFeedback(OneArm):
    """Row i of the boolean matrix `shows` marks what playing arm i reveals, itself included."""

    name = "graph"

    def __init__(self, shows: np.ndarray, arms: np.ndarray | None = None) -> None:
        super().__init__(len(shows), arms)
        self.shows = shows

    def revealed(self, action: Any) -> np.ndarray:
        return np.flatnonzero(self.shows[action])

    def among(self, arms: np.ndarray) -> Self:
        return type(self)(self.shows, arms)

    def outline(self) -> list:
        return [self.revealed(arm).tolist() for arm in range(self.items)]

    def facts(self) -> dict[str, float]:
        return {"acyclic_number": acyclic_number(self.shows)}


def acyclic_number(shows: np.ndarray) -> int:
    """β, the most arms with no cycle among them; or for a large graph, a number that is at least β.

    In an undirected graph every edge is a cycle, so β is the independence number.
    """
    others = shows & ~np.eye(len(shows), dtype=bool)
    mutual = others & others.T
    if (others != mutual).any() and len(shows) <= _MOST_SEARCHED_IF_DIRECTED:
        return _most_acyclic(_as_bits(others))
    # Leaving out the one-way edges can only raise β, and so can a cover by cliques.
    return (
        _most_independent(_as_bits(mutual)) if len(shows) <= _MOST_SEARCHED else _cliques_in_a_cover(mutual)
    )


def _as_bits(edges: np.ndarray) -> list[int]:
    return [sum(1 << arm for arm in np.flatnonzero(row).tolist()) for row in edges]


def _most_acyclic(shown: list[int]) -> int:
    """A set has no cycle if some arm shows none of it, and the rest has no cycle."""
    level = {0}
    for size in range(len(shown)):
        level = {
            arms | 1 << arm
            for arms in level
            for arm, own in enumerate(shown)
            if not (arms >> arm & 1 or own & arms)
        }
        if not level:
            return size
    return len(shown)


def _most_independent(neighbours: list[int]) -> int:
    """A largest independent set holds any given arm or one of its neighbours, so branch on the arm with fewest."""

    @functools.cache
    def most(left: int) -> int:
        arms = [arm for arm in range(len(neighbours)) if left >> arm & 1]
        if not arms:
            return 0
        pivot = min(arms, key=lambda arm: (neighbours[arm] & left).bit_count())
        near = [arm for arm in arms if arm == pivot or neighbours[pivot] >> arm & 1]
        return 1 + max(most(left & ~neighbours[arm] & ~(1 << arm)) for arm in near)

    return most((1 << len(neighbours)) - 1)


def _cliques_in_a_cover(mutual: np.ndarray) -> int:
    left = np.ones(len(mutual), bool)
    cliques = 0
    while left.any():
        may_join = left.copy()
        while may_join.any():
            arm = may_join.argmax()
            left[arm] = False
            may_join &= mutual[arm]
        cliques += 1
    return cliques
