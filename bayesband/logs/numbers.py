"""Cells to numbers, under either decimal mark."""

import contextlib
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from bayesband.errors import DataError

_NUMBER_TYPES = (Real, Decimal, np.bool_)
PADDING = " \t\n\u00a0\u202f\u200b\ufeff"
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "(null)", "none", "nil", "missing", "\\n"}
MISSING |= {"-", "--", "–", "—", ".", "?"}
_GROUPING = {".": "[, '’\u00a0\u202f\u2009]", ",": "[. '’\u00a0\u202f\u2009]"}
_NUMBER = {
    mark: f"[-+−]?(?:(?:[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}|[0-9]+)(?:[{mark}][0-9]*)?"
    f"|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, gap in _GROUPING.items()
}


def is_number(cell: str) -> bool:
    """Whether some convention reads this text as a number."""
    return cell.lower() in _TRUTHS or any(re.fullmatch(pattern, cell) for pattern in _NUMBER.values())


def is_missing(cell: str) -> bool:
    """Whether this is one of the usual spellings of a missing number."""
    return cell.lower() in MISSING


def unit_of(cell: str) -> str:
    """The unit in a cell such as $12.50 or 5 %; otherwise nothing."""
    found = re.fullmatch(
        r"[-+−]?(?:[A-Z]{0,3}[$€£¥₹₩]|[A-Z]{3} ) ?([\d.,' ]+)|([-+−]?[\d.,' ]*\d)\s*[^\d\s.,]{1,5}", cell
    )
    return cell.replace(found[1] or found[2], "").strip(" -+−\u00a0") if found else ""


def distinct_text(column: pd.Series) -> tuple[pd.Series, np.ndarray | slice]:
    """A column's stripped text and the index that spreads it over the rows, so that repeats cost nothing."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype("str").fillna("").str.strip(PADDING), slice(None)
    cells = pd.Series(column.cat.categories.astype("str"))
    codes = column.array.codes
    if codes.min(initial=0) < 0:
        cells = pd.Series([*cells, ""], dtype="str")  # A missing cell has the code -1.
    return cells.str.strip(PADDING), codes


def recode(codes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Replace each code c by new[c], leaving -1 as it is. pandas takes several times as long over this."""
    if (new == np.arange(len(new))).all():
        return codes
    return np.append(new, -1).astype(np.min_scalar_type(-new.max() - 2))[codes]


def matches(column: pd.Series, test: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    """A mask of the rows whose text passes the test."""
    cells, spread = distinct_text(column)
    passed = test(cells).to_numpy(bool)
    return passed[spread] if passed.any() else np.zeros(len(column), bool)


def to_numbers(
    column: pd.Series,
    place: Callable[[int], str],
    decimal: str | None = None,
    usual: str | None = None,
    whole: bool = False,
) -> tuple[np.ndarray, str | None]:
    """A column as float64 with NaN for its blanks, and the decimal mark that it showed, if any.

    The mark is `decimal`; else the one that the cells show; else `usual`. `place` names a row in a message.
    """

    def refuse(rows: np.ndarray, problem: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise DataError(f'"{column.iloc[row]}" in column "{column.name}" ({place(row)}) {problem}')

    typed = _typed_numbers(column)
    refuse(np.isinf(typed), "is not a finite number; correct it or remove the row")
    if column.dtype.kind in "biuf":
        return typed, None
    if not np.isnan(typed).all():  # A spreadsheet's column may hold text among its numbers.
        texts = column.astype(object).where(np.isnan(typed))
        values, mark = to_numbers(texts, place, decimal, usual, whole)
        return np.where(np.isnan(typed), values, typed), mark

    cells, spread = distinct_text(column)
    cells = cells.mask(cells.str.lower().isin(MISSING), "")
    mark = decimal or _shown_mark(cells.head(1000)) or _shown_mark(cells) or usual
    values = _parse(cells, mark or ".")
    if mark is None:
        other = _parse(cells, ",")
        ambiguous = np.isfinite(values) & (values != other)
        fits = [m for m, read in ((".", values), (",", other)) if (read[ambiguous] % 1 == 0).all()]
        if whole and len(fits) == 1:
            mark = fits[0]
            values = values if fits == ["."] else other
        else:
            refuse(
                ambiguous[spread],
                "could have a decimal mark or a thousands separator; "
                'name the decimal mark with decimal="." or decimal="," (--decimal)',
            )
    bad = ~np.isfinite(values) & (cells != "").to_numpy(bool)
    if bad.any():
        rows = bad[spread]
        cell = str(column.iloc[rows.argmax()]).strip(PADDING)
        if unit := unit_of(cell):
            refuse(rows, f'has the unit "{unit}"; save the column as plain numbers, all in one unit')
        if is_number(cell):
            refuse(rows, f'is no finite number with "{mark or "."}" as the decimal mark; keep to one mark')
        refuse(rows, "is not a finite number; correct it or remove the row")
    return values[spread], mark


def mark_shown_by(columns: Iterable[pd.Series]) -> str | None:
    """The one decimal mark that these columns' first cells show, if they do."""
    texts = (column.head(1000) for column in columns if column.dtype.kind not in "biuf")
    marks = {_shown_mark(distinct_text(each)[0]) for each in texts} - {None}
    return marks.pop() if len(marks) == 1 else None


def _typed_numbers(column: pd.Series) -> np.ndarray:
    """The cells that are already numbers, which never go through text; NaN for the others. Text alone gives one NaN."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan, copy=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        distinct = _typed_numbers(pd.Series(column.cat.categories))
        return distinct[:1] if np.isnan(distinct).all() else np.append(distinct, np.nan)[column.array.codes]
    if column.dtype != object and pd.api.types.is_string_dtype(column.dtype):
        return np.full(1, np.nan)
    return np.array([float(cell) if isinstance(cell, _NUMBER_TYPES) else np.nan for cell in column])


def _shown_mark(cells: pd.Series) -> str | None:
    """The decimal mark under which more cells are numbers: 1,5 counts for the comma, 1,234 for neither."""
    point, comma = (int(cells.str.fullmatch(_NUMBER[mark]).sum()) for mark in ".,")
    if point == comma:
        # With 1.5 beside 2,5 either choice leads to an error at the other cell.
        return "." if (cells.str.fullmatch(_NUMBER["."]) != cells.str.fullmatch(_NUMBER[","])).any() else None
    return "." if point > comma else ","


def _parse(cells: pd.Series, mark: str) -> np.ndarray:
    """NaN wherever a cell is not a number."""
    if mark == ".":
        with contextlib.suppress(ValueError):
            return _cast(cells)
    plain = cells.where(cells.str.fullmatch(_NUMBER[mark])).str.replace(_GROUPING[mark], "", regex=True)
    values = _cast(plain.str.replace(mark, ".").str.replace("−", "-"))
    words = np.isnan(values)
    values[words] = cells[words].str.lower().map(_TRUTHS).to_numpy(float)
    return values


def _cast(cells: pd.Series) -> np.ndarray:
    # Arrow's cast rounds correctly, and is many times faster than going through Python's floats.
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)
