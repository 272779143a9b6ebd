"""Sets that a user's function picks. Nothing is listed, and nothing else is known of them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from bayesband.actions.sets import Sets
from bayesband.errors import BayesbandError, DataError, ModelError

_SHUNNED = 1e6  # A closed item costs this many times all the others together.


class PickedSets(Sets):
    """`pick` takes the items' signed means, and gives the best set as a 0/1 vector."""

    has_even_choice = False

    def __init__(self, pick: Callable[[np.ndarray], Any], items: int, arms: np.ndarray) -> None:
        self._pick = pick
        self.items = items
        self.open = arms
        self.largest = len(arms)
        self.count = 2 ** len(arms) - 1
        self._is_closed = ~self._mask(arms)

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shunned = -_SHUNNED * (1 + np.abs(means).sum(axis=1, keepdims=True))
        sets = np.array([self._checked(self._pick(row)) for row in np.where(self._is_closed, shunned, means)])
        if (sets & self._is_closed).any():
            raise DataError("among= leaves no action: the function still picks an item that is left out")
        return sets

    def _checked(self, returned: Any) -> np.ndarray:
        try:
            vector = np.asarray(returned, float)
        except (TypeError, ValueError):
            vector = np.empty(0)
        if vector.shape != (self.items,) or not ((vector == 0) | (vector == 1)).all():
            raise ModelError(
                f"the function in actions= must return a 0 or a 1 for each of the {self.items} items, but it returned "
                f"{_described(returned)}"
            )
        if not vector.any():
            raise ModelError(
                f"the function in actions= returned {_described(returned)}, which picks no item; if doing nothing is "
                "an action, add an item for it whose reward is 0"
            )
        return vector == 1

    def at_random(self, count: int, rng: np.random.Generator) -> NoReturn:
        self.even_inclusion()

    def even_inclusion(self) -> NoReturn:
        raise BayesbandError(
            "a function gives only the best set, so none can be chosen at random; use another policy, or give actions= "
            "as a matrix, a number or bb.Paths"
        )

    def playing(self, arms: Sequence[int]) -> np.ndarray | None:
        mask = self._mask(arms)
        return mask if 0 < mask.sum() == len(arms) else None

    def among(self, arms: np.ndarray) -> "PickedSets":
        return PickedSets(self._pick, self.items, arms)

    def outline(self) -> str:
        return "a function"


def _described(returned: Any) -> str:
    text = " ".join(repr(returned).split())
    size = f" (shape {returned.shape})" if isinstance(returned, np.ndarray) else ""
    return (text if len(text) <= 100 else f"{text[:100]}…") + size
