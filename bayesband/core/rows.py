"""Events as the engines hold them: equal pulls merged into one row with a weight.

The log likelihood of a history is Σ_i weight_i · log p(values_i | arm_i, context_i, θ), so its cost follows the
distinct rows, and not the rounds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd


class Rows(NamedTuple):
    """Single-arm observations: row i was seen ``weights[i]`` times. Outcomes and contexts are flat."""

    arms: np.ndarray
    values: np.ndarray
    contexts: np.ndarray
    weights: np.ndarray

    def state(self) -> dict[str, np.ndarray]:
        """Under the names that a stored posterior holds them by."""
        return {
            "seen_arms": self.arms,
            "seen_values": self.values,
            "seen_contexts": self.contexts,
            "seen_weights": self.weights,
        }

    @classmethod
    def restored(cls, state: dict[str, np.ndarray]) -> "Rows":
        return cls(state["seen_arms"], state["seen_values"], state["seen_contexts"], state["seen_weights"])

    @classmethod
    def none(cls, outcome_size: int, context_size: int) -> "Rows":
        return cls(
            np.empty(0, np.int64), np.empty((0, outcome_size)), np.empty((0, context_size)), np.empty(0)
        )

    @classmethod
    def once(cls, arms: np.ndarray, values: np.ndarray, contexts: np.ndarray) -> "Rows":
        """Rows of weight 1. A single context serves for all of them."""
        if len(contexts) != len(arms):
            contexts = contexts.repeat(len(arms), axis=0)
        return cls(arms, values, contexts, np.ones(len(arms)))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if part.size] or parts[:1]
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.arms)

    def take(self, which: np.ndarray | slice) -> "Rows":
        return Rows(*(column[which] for column in self))

    def emptied(self) -> "Rows":
        """No rows, with these columns."""
        return self.take(slice(0))

    def pieces(self, size: int) -> Iterator["Rows"]:
        size = max(size, 1)
        return (self.take(slice(start, start + size)) for start in range(0, self.size, size))

    def scaled(self, factor: float | np.ndarray) -> "Rows":
        return self._replace(weights=self.weights * factor)

    def columns(self) -> list[np.ndarray]:
        """The arms, outcomes and contexts as a program takes them."""
        return [self.arms[..., None], self.values[..., None], self.contexts[..., None]]

    def cells(self) -> np.ndarray:
        """A number for each row, shared by rows with the same arm and context."""
        return self._replace(values=self.values[:, :0]).codes()

    def codes(self) -> np.ndarray:
        """A number for each row, shared by equal rows."""
        codes = self.arms
        for column in (*self.values.T, *self.contexts.T):
            inner, levels = pd.factorize(column, use_na_sentinel=False)
            codes = pd.factorize(codes * len(levels) + inner)[0]
        return codes

    def distinct(self) -> "Rows":
        """Equal rows merged, in order of first appearance."""
        if self.size < 2:
            return self
        codes = self.codes()
        first = np.empty(codes.max() + 1, np.int64)
        first[codes[::-1]] = np.arange(self.size - 1, -1, -1)
        return self.take(first)._replace(weights=np.bincount(codes, self.weights))

    def without(self, other: "Rows") -> "Rows":
        """The distinct rows that are left when the weights of `other` are taken away."""
        left = Rows.joined([self, other.scaled(-1.0)]).distinct()
        return left.take(left.weights > 1e-9)

    def digests(self, arms: int) -> np.ndarray:
        """For each arm, the sum of its rows' hashes. So digests add, and the rows' order does not matter."""
        hashes = np.ones(self.size, np.uint64)
        for column in (*self.values.T, *self.contexts.T):
            hashes = pd.util.hash_array(hashes + pd.util.hash_array(column + 0.0))
        found = np.zeros(arms, np.uint64)
        np.add.at(found, self.arms, hashes * self.weights.astype(np.uint64))
        return found

    def as_trials(self, trials: np.ndarray) -> "Rows":
        """Rows whose outcome counts successes, as weighted rows of 1 and of 0."""
        successes = self.values[:, 0]
        weights = np.column_stack([successes, trials - successes]).ravel() * self.weights.repeat(2)
        values = np.tile([[1.0], [0.0]], (self.size, 1))
        return Rows(self.arms.repeat(2), values, self.contexts.repeat(2, axis=0), weights).take(weights > 0)


def earlier_equals(numbers: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same number."""
    order = np.argsort(numbers, kind="stable")
    found = np.empty_like(order)
    found[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return found
