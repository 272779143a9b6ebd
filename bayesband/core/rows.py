"""Events as the engines hold them: equal pulls merged into one row with a weight.

The log likelihood of a history is Σ_i weight_i · log p(values_i | arm_i, context_i, θ), so its cost follows the
distinct rows, and not the rounds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesband.numerics.kernels import kernel

_AXES = 1, 2, 2, 1


class Rows(NamedTuple):
    """Single-arm observations: row i was seen ``weights[i]`` times. Outcomes and contexts are flat.

    Of several outcomes, one that is NaN has not been seen.

    For SMC's many populations, any of the arrays may have a last axis more, with each population's own.
    """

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

    def showing(self, entry: int) -> "Rows":
        """The rows in which this outcome was seen."""
        is_unseen = np.isnan(self.values[:, entry])
        return self.take(~is_unseen) if is_unseen.any() else self

    def pieces(self, size: int) -> Iterator["Rows"]:
        size = max(size, 1)
        return (self.take(slice(start, start + size)) for start in range(0, self.size, size))

    def scaled(self, factor: float | np.ndarray) -> "Rows":
        return self._replace(weights=self.weights * factor)

    def columns(self) -> list[np.ndarray]:
        """The arms, outcomes and contexts as a program takes them."""
        return self.by_population()[:3]

    def by_population(self) -> list[np.ndarray]:
        """The arrays, each with a last axis for the populations: of length 1, if they share it."""
        return [each if each.ndim > axes else each[..., None] for each, axes in zip(self, _AXES, strict=True)]

    def of_populations(self, which: np.ndarray) -> Self:
        arrays = zip(self, _AXES, strict=True)
        return type(self)(*(each[..., which] if each.ndim > axes else each for each, axes in arrays))

    def pulls(self, arms: int) -> np.ndarray:
        """The total weight of each arm, with the axes (arm, population)."""
        return sums_by_arm(self.by_population()[0], self.by_population()[3], arms)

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

    def beside(self, other: "Rows") -> tuple["Rows", np.ndarray]:
        """The distinct rows of both, with the weights that they have here; and those that they have there."""
        both = Rows.joined([self, other])
        codes = both.codes() if both.size > 1 else np.zeros(both.size, int)
        _, first = np.unique(codes, return_index=True)
        here, there = (
            np.bincount(part, rows.weights, len(first))
            for part, rows in ((codes[: self.size], self), (codes[self.size :], other))
        )
        return both.take(first)._replace(weights=here * 1.0), there * 1.0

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


class Totals(Rows):
    """Counts whose log likelihood is affine in the count, as two rows for each arm, however many values were seen.

    n pulls with the total S weigh as S - n·c pulls of the least count c plus 1, and the rest as c. That may be below 0.
    The log likelihood changes only by a constant. Every arm's first row comes before the second ones.
    """

    __slots__ = ()

    @classmethod
    def of(cls, rows: Rows, least: np.ndarray | None) -> Rows:
        """`least` is each arm's least count. Without it, the rows are left as they are."""
        if least is None or isinstance(rows, Totals):
            return rows
        arms, values, _, weights = rows.by_population()
        above = sums_by_arm(arms, weights * (values[:, 0] - least[arms]), len(least))
        weights = np.vstack([rows.pulls(len(least)) - above, above])
        return cls.with_weights(least, weights if rows.weights.ndim > 1 else weights[:, 0])

    @classmethod
    def with_weights(cls, least: np.ndarray, weights: np.ndarray) -> Self:
        values = np.append(least, least + 1)[:, None]
        return cls(np.tile(np.arange(len(least)), 2), values, values[:, :0], weights)


def sums_by_arm(arms: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """From terms with the axes (row, batch) to (arm, batch). The rows' `arms` may have a batch of one."""
    found = np.zeros((count, terms.shape[1]))
    _add_by_arm(
        np.array(np.broadcast_to(arms, terms.shape), np.int64, order="C"),
        np.array(terms, float, order="C"),
        found,
    )
    return found


@kernel(allocates=False, entry=True)
def _add_by_arm(arms: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(terms)):
        for member in range(terms.shape[1]):
            sums[arms[row, member], member] += terms[row, member]


def earlier_equals(numbers: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same number."""
    order = np.argsort(numbers, kind="stable")
    found = np.empty_like(order)
    found[order] = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return found
