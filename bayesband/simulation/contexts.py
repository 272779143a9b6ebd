"""The contexts that the runs face."""

from typing import Any

import numpy as np

from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.model.reading.contexts import Contexts

GENERATED = 1000


class ContextSource:
    """A table of contexts, or a function that makes one. `contexts` are the model's, which read them."""

    def __init__(self, contexts: Contexts, given: Any) -> None:
        if given is not None and not contexts.data:
            raise DataError("this bandit takes no context, so leave contexts= out")
        if given is None and contexts.data:
            raise DataError(
                "this bandit is contextual; pass contexts=, a table or a function from a generator to one context"
            )
        self.function = given if callable(given) else None
        self.table = None if self.function else contexts.table(given)
        if self.table is not None and not len(self.table):
            raise DataError("contexts= has no rows")

    def draw(self, contexts: Contexts, count: int, rng: np.random.Generator) -> np.ndarray:
        """A context for each of the next rounds, or a single empty one if there are none."""
        if self.function:
            return np.vstack([contexts.one(contexts.named(self.function(rng))) for _ in range(count)])
        assert self.table is not None
        return self.table[self.rows(count, rng)] if contexts.data else self.table

    def rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The positions in the table that `draw` takes."""
        assert self.table is not None
        return rng.integers(len(self.table), size=count)

    def distribution(self, contexts: Contexts, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The distinct contexts and their probabilities: exact for a table, and a sample's for a function."""
        table = self.draw(contexts, GENERATED, rng) if self.table is None else self.table
        rows = Rows.once(np.zeros(len(table), int), table[:, :0], table).distinct()
        return rows.contexts, rows.weights / len(table)
