"""An outcome that a formula works out from a table's columns, such as ``np.log(spend)`` or ``churned['no']``."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.core.labels import Labels, folded, is_sequence, listed
from bayesband.errors import DataError


class Response(NamedTuple):
    """A number could be a column's or the outcome's, so only its name says which.

    Attributes
    ----------
    name
        The outcome's.
    columns
        The labels of each column that it is made of, or None for one of numbers. It has none if it is a column itself.
    function
        From rows of those columns, with positions for labels.
    takes_numbers
        Whether a bare number can only be the outcome's own, as 1 is for ``bought['yes']``.
    trials
        The column that counts a row's trials, if any.
    """

    name: str
    columns: Mapping[str, tuple | None] = {}
    function: Callable[[np.ndarray], np.ndarray] = np.asarray
    takes_numbers: bool = False
    trials: str | None = None

    def encoded(self, given: Mapping[str, Any], place: Callable[[int], str]) -> np.ndarray:
        """From a sequence for each column. A row that lacks a value gives NaN."""
        rows = np.column_stack([self._as_numbers(name, given[name], place) for name in self.columns])
        found = np.full(len(rows), np.nan)
        if (is_complete := ~np.isnan(rows).any(axis=1)).any():
            found[is_complete] = self.function(rows[is_complete]).ravel()
        if (is_bad := is_complete & ~np.isfinite(found)).any():
            row = int(is_bad.argmax())
            raise DataError(f"{self.name} has no value at {listed(rows[row])} ({place(row)})")
        return found

    def _as_numbers(self, name: str, values: Any, place: Callable[[int], str]) -> np.ndarray:
        values = pd.Series(list(values))
        if (levels := self.columns[name]) is None:
            try:
                return values.to_numpy(float, na_value=np.nan)
            except (TypeError, ValueError):
                raise DataError(f'"{name}" must be numbers') from None
        spellings = {folded(level): level for level in levels}
        given = values.dropna().map(
            lambda label: label if label in levels else spellings.get(folded(label), label)
        )
        labels = Labels(levels, f'value of "{name}":')
        found = np.full(len(values), np.nan)
        found[given.index] = labels.locate(given, lambda row: place(given.index[row]), as_text=True)
        return found

    def of(self, outcome: Any, are_totals: bool) -> Any:
        """What `update` was given, as the outcome itself."""
        if not self.columns:
            return outcome
        # A Series keeps its name through np.log, so a column's name says nothing.
        if isinstance(outcome, pd.Series) and outcome.name == self.name:
            return outcome
        if not isinstance(outcome, Mapping | pd.DataFrame):
            if not any(isinstance(each, str) for each in np.ravel(np.asarray(outcome, object))):
                return outcome if self.takes_numbers else self._refuse(are_totals)
            outcome = {next(iter(self.columns)): outcome}
        if self.name in outcome:
            return {self.name: outcome[self.name]}
        if are_totals or not all(name in outcome for name in self.columns):
            return self._refuse(are_totals)
        first = outcome[next(iter(self.columns))]
        found = self.encoded({name: np.atleast_1d(outcome[name]) for name in self.columns}, "row {}".format)
        if isinstance(first, pd.Series):
            return pd.Series(found, first.index)
        return found if is_sequence(first) else found[0]

    def _refuse(self, are_totals: bool) -> Any:
        own = f'{{"{self.name}": ...}}'
        if are_totals:
            raise DataError(
                f"the model's outcome is {self.name}, so a total must be of that; say so with {own}"
            )
        columns = ", ".join(f'"{name}": ...' for name in self.columns)
        raise DataError(
            f"the model's outcome is {self.name}, so a bare number has two readings. Give the original values as "
            f"{{{columns}}}, or the outcome itself as {own}"
        )
