"""Cells to numbers, under either decimal mark."""

import contextlib
import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.questions import Question, if_
from bayesband.logs.values.cells import MISSING, PADDING, distinct_text, first_cells

TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_GROUPING = {".": "[, '’\u00a0\u202f\u2009]", ",": "[. '’\u00a0\u202f\u2009]"}
_NUMBER = {
    mark: f"[-+−]?(?:(?:[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}|[0-9]+)(?:[{mark}][0-9]*)?"
    f"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, gap in _GROUPING.items()
}
_WITH_A_UNIT = r"[-+−]?(?:[A-Z]{0,3}[$€£¥₹₩]|[A-Z]{3} ) ?([\d.,' ]+)|([-+−]?[\d.,' ]*\d)\s*[^\d\s.,]{1,5}"


def is_number(cell: str) -> bool:
    """Whether some convention reads this text as a number."""
    return cell.lower() in TRUTHS or any(re.fullmatch(pattern, cell) for pattern in _NUMBER.values())


def unit_of(cell: str) -> str:
    """The unit in a cell such as $12.50 or 5 %; otherwise nothing."""
    found = re.fullmatch(_WITH_A_UNIT, cell)
    return cell.replace(found[1] or found[2], "").strip(" -+−\u00a0") if found else ""


def kind_of(column: pd.Series) -> str | None:
    """Whether most of a column's first cells are "numbers" or "text", so that one typing error changes no role."""
    is_nested = any(isinstance(cell, list | dict | np.ndarray) for cell in column.head(200))
    if is_nested or column.dtype.kind in "mM" or not (cells := first_cells(column)):
        return None
    known = [cell for cell in cells if not re.fullmatch(MISSING, cell.lower())]
    return "numbers" if known and 2 * sum(map(is_number, known)) >= len(known) else "text"


def usual_mark(columns: list[pd.Series], counts: list[pd.Series]) -> str | None:
    """The one decimal mark that these columns' first cells show, or else under which the `counts` are whole."""
    columns, counts = ([each for each in some if each.dtype.kind == "O"] for some in (columns, counts))
    marks = {_shown_mark(_texts(column.head(1000))[0]) for column in columns + counts} - {None}
    for cells, _ in () if marks else map(_texts, counts):
        marks |= {mark for mark in ".," if not (_parse(cells, mark) % 1 > 0).any()}
    return marks.pop() if len(marks) == 1 else None


def to_numbers(column: pd.Series, place: Callable, decimal: str | None, usual: str | None) -> np.ndarray:
    """A column as float64, with NaN for its blanks. Cells that are already numbers never go through text.

    The decimal mark is `decimal`; else the one that the cells show; else `usual`. `place` names a row in a message.
    """

    def cell(rows: np.ndarray) -> str:
        row = int(rows.argmax())
        return f'"{column.iloc[row]}" in column "{column.name}" ({place(row)})'

    values = _typed(column)
    if values is None or (column.dtype.kind not in "biuf" and np.isnan(values).any()):
        cells, spread = _texts(column)
        mark = decimal or _shown_mark(cells.head(1000)) or _shown_mark(cells) or usual
        parsed = _parse(cells, mark or ".")
        if not mark and (rows := (np.isfinite(parsed) & (parsed != _parse(cells, ",")))[spread]).any():
            cause = f"{cell(rows)} could have a decimal mark or a thousands separator"
            raise Question(cause, *(if_(f'the decimal mark is "{each}"', decimal=each) for each in ".,"))
        if (rows := (~np.isfinite(parsed) & (cells != "").to_numpy(bool))[spread]).any():
            raise DataError(f"{cell(rows)} {_fault(str(column.iloc[rows.argmax()]).strip(PADDING), mark)}")
        if values is None:
            return parsed[spread]
        values = np.where(np.isnan(values), parsed[spread], values)
    if (rows := np.isinf(values)).any():
        raise DataError(f"{cell(rows)} {_fault('', None)}")
    return values


def _fault(cell: str, mark: str | None) -> str:
    if unit := unit_of(cell):
        return f'has the unit "{unit}"; save the column as plain numbers, all in one unit'
    if is_number(cell):
        return f'is no finite number with "{mark or "."}" as the decimal mark; keep to one mark'
    if cell.startswith("="):
        return "is a formula with no value; open the workbook in a spreadsheet program, and save it again"
    return "is not a finite number; correct it or remove the row"


def _typed(column: pd.Series) -> np.ndarray | None:
    """The cells that are already numbers, with NaN for the others. None for a column of text."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan, copy=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        distinct = _typed(pd.Series(column.cat.categories))
        return None if distinct is None else np.append(distinct, np.nan)[column.array.codes]
    if pd.api.types.is_string_dtype(column):
        return None
    return np.array([cell if isinstance(cell, Real | Decimal | np.bool_) else None for cell in column], float)


def _texts(column: pd.Series) -> tuple[pd.Series, np.ndarray | slice]:
    """As `distinct_text`, with nothing for a cell that is missing, or is already a number."""
    if (typed := _typed(column)) is not None:
        column = column.astype(object).where(np.isnan(typed))
    cells, spread = distinct_text(column)
    return cells.mask(cells.str.lower().str.fullmatch(f"(?:{MISSING})"), ""), spread


def _shown_mark(cells: pd.Series) -> str | None:
    """The decimal mark under which more cells are numbers: 1,5 counts for the comma, 1,234 for neither."""
    point, comma = (cells.str.fullmatch(_NUMBER[mark]) for mark in ".,")
    # With 1.5 beside 2,5 either choice leads to an error at the other cell.
    return None if (point == comma).all() else "." if point.sum() >= comma.sum() else ","


def _parse(cells: pd.Series, mark: str) -> np.ndarray:
    """NaN wherever a cell is not a number."""
    if mark == ".":
        with contextlib.suppress(ValueError):
            return _cast(cells)
    plain = cells.where(cells.str.fullmatch(_NUMBER[mark])).str.replace(_GROUPING[mark], "", regex=True)
    values = _cast(plain.str.replace(mark, ".").str.replace("−", "-"))
    words = np.isnan(values)
    values[words] = cells[words].str.lower().map(TRUTHS).to_numpy(float)
    return values


def _cast(cells: pd.Series) -> np.ndarray:
    # Arrow's cast rounds correctly, and is many times faster than going through Python's floats.
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)


def to_matrix(column: pd.Series, size: int, place: Callable) -> np.ndarray:
    """A column of arrays, with NaN where a cell is missing."""
    matrix = np.full((len(column), size), np.nan)
    for row in np.flatnonzero(column.notna()):
        with contextlib.suppress(TypeError, ValueError):
            matrix[row] = np.asarray(column.iloc[row], float).reshape(size)
            if not np.isinf(matrix[row]).any():
                continue
        raise DataError(f'the cell in column "{column.name}" ({place(row)}) is not {size} numbers')
    return matrix
