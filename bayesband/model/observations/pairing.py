"""Which row of a Series, DataFrame or DataArray goes with which pull, in the arguments of `update`."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.core.labels import Labels, folded, is_numbered, listed, plain
from bayesband.errors import DataError

_BY_POSITION = "pass arrays to pair them by position"


class Pairing:
    """Puts labelled rows in the order of `played`, which is one arm or a sequence of them.

    An index may name the arms, as a groupby's does, or only the rows, as a visitor's id does. `is_by_arm` says that a
    row for each arm is expected, as with totals, so that any text in the index must be meant for arms.

    Attributes
    ----------
    by_position
        The values so far whose index names only the rows.
    """

    def __init__(self, played: Any, arms: Labels, is_by_arm: bool) -> None:
        self._played = played
        self._arms = arms
        self._is_by_arm = is_by_arm
        self.by_position: list = []

    def __call__(self, value: Any, own_axes: int) -> Any:
        """`own_axes` are those of one pull's outcome. They come after the rows."""
        index = _rows_of(value)
        if index is None or (value.ndim == own_axes and getattr(value, "dtype", None) != "O"):
            return value
        order = None if index.equals(_rows_of(self._played)) else self._order(index)
        if order is None:
            self.by_position.append(value)
            return value
        return value[order] if isinstance(value, xr.DataArray) else value.take(order)

    def _order(self, index: pd.Index) -> np.ndarray | None:
        if isinstance(self._played, Mapping | pd.DataFrame):  # Values of an action, and no labels.
            return None
        is_one_arm = not self._arms.are_several(self._played)
        if not is_one_arm and not (isinstance(self._played, Sized) and len(index) == len(self._played)):
            return None  # The lengths are refused later.
        are_row_numbers = index.name is None and index.dtype.kind in "iu"
        if are_row_numbers and (is_one_arm or len(index) > len(self._arms)):
            return None
        given = self._played.to_numpy() if isinstance(self._played, xr.DataArray) else self._played
        played = [plain(given)] * len(index) if is_one_arm else list(map(plain, given))
        labels = list(index)
        if labels == played:
            return np.arange(len(labels))
        are_distinct = len(set(played)) == len(played)
        if are_distinct and set(labels) == set(played):
            if are_row_numbers:
                raise DataError(
                    f"the index {listed(labels)} could be the arms or the rows' numbers. For arms, name it, as in "
                    f'.rename_axis("arm"); for rows, {_BY_POSITION}'
                )
            positions = {label: position for position, label in enumerate(labels)}
            return np.array([positions[label] for label in played])
        if are_row_numbers:
            return None
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        texts = list(map(folded, played))
        if any(list(map(folded, level)) == texts for level in levels):
            return np.arange(len(labels))
        is_text = index.inferred_type == "string"
        if any(map(self._names_arms, levels)) or (
            self._is_by_arm and is_text and are_distinct and not is_one_arm
        ):
            raise DataError(
                f"values are labelled {listed(labels)}, but they are given for the arms {listed(played)}; use "
                f"those labels, or {_BY_POSITION}"
            )
        return None

    def _names_arms(self, index: pd.Index) -> bool:
        """One text that is an arm's shows it. An id may well be the number of an arm, so numbers must all be."""
        arms = set(map(folded, self._arms.values))
        labels = index.unique()
        matches = [folded(label) in arms for label in labels]
        return all(matches) or any(
            found and not str(label).isdigit() for label, found in zip(labels, matches, strict=True)
        )


def require_one_order(*values: Any) -> None:
    """Refuse values, or mappings of them, that pairing by position would take out of the rows that they share."""
    columns = [
        each for value in values for each in (value.values() if isinstance(value, Mapping) else [value])
    ]
    indexes = [index for index in map(_rows_of, columns) if index is not None]
    for position, one in enumerate(indexes):
        for other in indexes[:position]:
            if len(one) != len(other) or one.equals(other):
                continue
            rows, other_rows = (each.to_flat_index().astype(object) for each in (one, other))
            shared = rows.isin(other_rows) & (rows != other_rows)
            # Numbers from 0 may meet what is left of another table's numbers by chance.
            is_by_chance = (is_numbered(one) or is_numbered(other)) and set(one) != set(other)
            if shared.any() and not is_by_chance:
                raise DataError(
                    f"the values have one index in different orders; sort them alike, or {_BY_POSITION}"
                )


def _rows_of(value: Any) -> pd.Index | None:
    if isinstance(value, xr.DataArray):
        return value.indexes.get(value.dims[0]) if value.ndim else None
    return value.index if isinstance(value, pd.Series | pd.DataFrame) else None
