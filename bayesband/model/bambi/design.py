"""A formula's terms at new rows, as formulae works them out for Bambi."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import scipy.sparse
from formulae.environment import Environment

from bayesband.errors import DataError, ModelError

Levels = Mapping[str, pd.Series | None]
"""For each column: its levels, of which a row holds a position; or None, if a row holds its number."""


class Encoder:
    """A `function` of a table's columns, as one of rows of numbers. `fitted` is the table that the model has.

    Terms such as ``C(x, levels=...)`` and ``B(x)`` need to see every level of a column. So each call's table gets a few
    more rows, which show those.
    """

    def __init__(
        self, function: Callable[[pd.DataFrame], np.ndarray], levels: Levels, fitted: pd.DataFrame
    ) -> None:
        self._function = function
        self._levels = dict(levels)
        self._integers = {name for name in levels if fitted[name].dtype.kind in "iu"}
        self._shown: dict[int, np.ndarray] = {}
        for position, (name, own) in enumerate(levels.items()):
            values = np.unique(fitted[name]) if own is None else np.arange(len(own))
            if own is not None or len(values) == 2:
                self._shown[position] = values

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        more = rows[:1].repeat(max(map(len, self._shown.values()), default=0), axis=0)
        for position, values in self._shown.items():
            more[:, position] = np.resize(values, len(more))
        columns = zip(self._levels, np.vstack([rows, more]).T, strict=True)
        frame = pd.DataFrame({name: self._column(name, values) for name, values in columns})
        try:
            with np.errstate(all="ignore"):
                return self._function(frame)[: len(rows)]
        except (ValueError, LookupError) as error:
            raise DataError(f"Bambi cannot encode this row: {error}") from error

    def _column(self, name: str, values: np.ndarray) -> Any:
        if (levels := self._levels[name]) is not None:
            return levels.array.take(values.astype(int))
        return values.astype(np.int64) if name in self._integers and not (values % 1).any() else values

    def require_rowwise(self, rows: np.ndarray, encoded: np.ndarray, spans: Sequence[slice]) -> None:
        """Refuse a function of a whole column, such as its median. `encoded` is what the model has for these `rows`.

        Such a term changes when a row stands alone, or is most of the table: if not at every row, then at one where
        the term or a predictor is least or greatest. Each term has one of the `spans`.
        """
        mixture = np.cos(np.arange(encoded.shape[1]))
        scores = np.column_stack([rows, *(encoded[:, span] @ mixture[span] for span in spans)])
        for row in np.union1d(scores.argmin(axis=0), scores.argmax(axis=0)):
            try:
                is_same = all(np.allclose(self(rows[[row] * copies]), encoded[row]) for copies in (1, 9))
            except DataError:
                is_same = False
            if not is_same:
                raise ModelError(
                    "a term of the formula depends on the other rows, so a new row has no value of its own. Use "
                    "scale() or center(), or compute any function of a whole column beforehand"
                )


class Design(Encoder):
    """The columns of the common terms, and then of the group-level ones.

    Attributes
    ----------
    spans, size
        Each term's columns, and the number of all.
    """

    def __init__(self, matrices: Any, formula: str, levels: Levels, fitted: pd.DataFrame) -> None:
        parts = detached([each for each in (matrices.common, matrices.group) if each], formula)
        super().__init__(
            lambda frame: side_by_side([each.evaluate_new_data(frame) for each in parts]), levels, fitted
        )
        self.spans: dict[str, slice] = {}
        self.size = 0
        for matrix in parts:
            for term, span in matrix.slices.items():
                self.spans[term] = slice(self.size + span.start, self.size + span.stop)
            self.size += matrix.design_matrix.shape[1]


def side_by_side(matrices: Sequence[Any]) -> np.ndarray:
    parts = [each.design_matrix for each in matrices if each]
    return np.hstack([each.toarray() if scipy.sparse.issparse(each) else each for each in parts], dtype=float)


def as_numbers(table: pd.DataFrame, levels: Levels) -> np.ndarray:
    """The rows as an `Encoder` takes them."""
    columns = [
        table[name] if own is None else pd.Index(own.tolist()).get_indexer(table[name].tolist())
        for name, own in levels.items()
    ]
    return np.column_stack(columns).astype(float)


def levels_of(column: pd.Series) -> pd.Series:
    return column.drop_duplicates().sort_values(ignore_index=True)


def labelled_columns(matrices: Sequence[Any], rows: pd.DataFrame) -> set[str]:
    """The columns that the formulas take as labels: those that are not numbers, and those that they make factors of."""
    found = {name for name, column in rows.items() if column.dtype.kind not in "iuf"}
    terms = [term for each in matrices if each.common for term in each.common.terms.values()]
    for term in (term for each in matrices if each.group for term in each.group.terms.values()):
        terms += [term.expr, term.factor]
    for component in (each for term in terms for each in getattr(term, "components", ())):
        names = [name for name in component.var_names if name in rows]
        is_factor = component.kind == "categoric" and len(names) == 1
        if is_factor and len(component.levels) >= rows[names[0]].nunique():
            found.add(names[0])
    return found


def detached(terms: Any, formula: str) -> Any:
    """Copies that keep only the names in the formula. The originals hold their caller's whole namespace."""
    names = set(re.findall(r"[^\W\d]\w*", formula))

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, thing: Any) -> Any:
            if not isinstance(thing, Environment):
                return super().reducer_override(thing)
            return Environment, (
                [{name: thing.namespace[name] for name in names if name in thing.namespace}],
            )

    with io.BytesIO() as buffer:
        Pickler(buffer).dump(terms)
        return cloudpickle.loads(buffer.getvalue())
