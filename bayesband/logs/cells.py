"""A column's cells as labels, or as a context."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from bayesband.core.labels import composed
from bayesband.errors import DataError
from bayesband.logs.numbers import distinct_text, recode
from bayesband.logs.table import Table


def in_order(codes: np.ndarray, names: pd.Index) -> pd.Categorical:
    """Labels whose categories are the names that occur, in order of first appearance."""
    seen = pd.unique(codes[:10_000])
    if np.count_nonzero(seen >= 0) < len(names):
        seen = pd.unique(codes)
    seen = seen[seen >= 0]
    ranks = pd.Index(seen).get_indexer(np.arange(len(names)))
    return pd.Categorical.from_codes(recode(codes, ranks), names[seen], validate=False)


def groups(columns: list, size: int) -> np.ndarray:
    """A number for each row, shared by the rows that agree in every column."""
    frame = pd.DataFrame(dict(enumerate([np.zeros(size, int), *map(np.asarray, columns)])))
    return frame.groupby(list(frame), sort=False, dropna=False).ngroup().to_numpy()


def labels_as_written(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the distinct ones, or -1 where it is blank; and those."""
    if column.dtype.kind in "biufM":
        return pd.factorize(column)
    cells, spread = distinct_text(column)
    codes, distinct = pd.factorize(cells.where(cells != ""))
    return codes[spread], distinct


def _merged(values: pd.Categorical) -> pd.Categorical:
    """Spellings that Unicode counts as one text become the first of them."""
    keys = [composed(name) if isinstance(name, str) else name for name in values.categories]
    if len(set(keys)) == len(keys):
        return values
    groups = pd.factorize(pd.Index(keys, tupleize_cols=False))[0]
    firsts = np.unique(groups, return_index=True)[1]
    return pd.Categorical.from_codes(recode(values.codes, groups), values.categories[firsts])


def labels_of(column: pd.Series, table: Table) -> pd.Categorical:
    """A column's labels, missing where blank."""
    if not table.separator:
        if column.dtype == object and len(column) and isinstance(column.iloc[0], list | np.ndarray):
            column = column.map(tuple, na_action="ignore")  # Parquet returns tuples as arrays.
        codes, names = column.array.factorize()
        names = pd.Index(list(names), tupleize_cols=False)
        blanks = [name for name in names if isinstance(name, str) and not name.strip()]
        values = pd.Categorical.from_codes(codes, names, validate=False)
        return _merged(values.set_categories(names[~names.isin(blanks)]) if blanks else values)
    cells, spread = distinct_text(column)
    codes, names = pd.factorize(cells.where(cells != ""))
    values = _merged(in_order(codes if isinstance(spread, slice) else recode(spread, codes), names))
    spellings: dict[str, str] = {}
    for name in values.categories:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            both = " and ".join(f'"{s}" ({table.place(int((values == s).argmax()))})' for s in (first, name))
            raise DataError(
                f'{both} in column "{column.name}" differ only in letter case; '
                "spell them alike, or rename one if they are not the same"
            )
    return values


def context_values(
    table: Table,
    labels: dict[str, pd.Series],
    vectors: dict[str, list],
    sizes: Mapping[str, int],
    read: Callable,
) -> dict[str, pd.Categorical | np.ndarray]:
    contexts = {name: labels_of(column, table) for name, column in labels.items()}
    for name, parts in vectors.items():
        if len(parts) < sizes[name]:
            contexts[name] = _unpack(parts[0], sizes[name], table)
        else:
            contexts[name] = read(parts[0]) if len(parts) == 1 else np.column_stack([read(p) for p in parts])
    return contexts


def _unpack(column: pd.Series, size: int, table: Table) -> np.ndarray:
    """A column of arrays as a matrix, with NaN where a cell is missing."""
    matrix = np.full((len(column), size), np.nan)
    for row, (cell, missing) in enumerate(zip(column, column.isna(), strict=True)):
        try:
            if not missing:
                matrix[row] = np.asarray(cell, float).reshape(size)
            usable = not np.isinf(matrix[row]).any()
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise DataError(f'{cell!r} in column "{column.name}" ({table.place(row)}) is not {size} numbers')
    return matrix
