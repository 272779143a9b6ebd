"""A formula's design matrix at new rows, as formulae works it out for Bambi."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import scipy.sparse
from formulae.environment import Environment

from bayesband.errors import DataError


class Design:
    """A function from rows to the columns of the common terms, and then of the group-level ones.

    A row has a number for each of the `predictors`. They map a column's name to its levels, of which the row holds a
    position; or to None.

    Attributes
    ----------
    spans, size
        Each term's columns, and the number of all.
    """

    def __init__(self, matrices: Any, formula: str, predictors: Mapping[str, pd.Series | None]) -> None:
        self._predictors = dict(predictors)
        self._matrices = _detached([each for each in (matrices.common, matrices.group) if each], formula)
        self.spans: dict[str, slice] = {}
        self.size = 0
        for matrix in self._matrices:
            for term, span in matrix.slices.items():
                self.spans[term] = slice(self.size + span.start, self.size + span.stop)
            self.size += matrix.design_matrix.shape[1]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(
            {
                name: column if levels is None else levels.array.take(column.astype(int))
                for (name, levels), column in zip(self._predictors.items(), rows.T, strict=True)
            }
        )
        try:
            parts = [matrix.evaluate_new_data(frame).design_matrix for matrix in self._matrices]
        except ValueError as error:
            raise DataError(f"Bambi cannot encode this context: {error}") from error
        return np.hstack(
            [each.toarray() if scipy.sparse.issparse(each) else each for each in parts], dtype=float
        )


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


def _detached(matrices: list, formula: str) -> list:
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
        Pickler(buffer).dump(matrices)
        return cloudpickle.loads(buffer.getvalue())
