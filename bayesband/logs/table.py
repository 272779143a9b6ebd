"""Named columns that remember their lines."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesband.core.labels import folded, listed
from bayesband.errors import DataError


@dataclass(frozen=True)
class Table:
    """The cells of a text file are text; any others keep their types.

    Attributes
    ----------
    frame
        Its index has each row's line.
    twice
        The headers that stand twice. Only the first column of each is kept, and it can have no role.
    source
        Where several files or sheets are joined, the column that holds their names.
    """

    frame: pd.DataFrame
    separator: str | None = None
    twice: frozenset[str] = frozenset()
    source: str | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, headers: list[str], lines: Any, separator: str | None = None) -> Self:
        frame = frame.set_axis(headers, axis=1).set_axis(lines)
        twice = frozenset(name for name, count in Counter(headers).items() if count > 1)
        return cls(frame.loc[:, ~frame.columns.duplicated()] if twice else frame, separator, twice)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[name]

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def place(self, row: int | np.integer) -> str:
        """A row as a message names it."""
        source = f' of "{self[self.source].iloc[row]}"' if self.source else ""
        return f"{'line' if self.separator else 'row'} {self.frame.index[row]}{source}"

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, frame=self.frame.iloc[rows])

    def with_column(self, name: str, cells: Any) -> Self:
        return replace(self, frame=self.frame.assign(**{name: cells}))

    def find(self, name: str) -> list[str]:
        """The headers that are this name, or else that are so in another letter case."""
        return [name] if name in self.frame else [each for each in self.names if folded(each) == folded(name)]

    def named(self, name: str) -> str:
        found = self.find(name)
        if len(found) != 1 or found[0] in self.twice:
            problem = f'the log has {"several columns" if found else "no column"} named "{name}"'
            raise DataError(f"{problem}; rename a column, or correct the name. {self.listing}")
        return found[0]

    @property
    def listing(self) -> str:
        return f"The columns are {listed(self.names, 30)}"
