"""A text file, a workbook, Parquet or a DataFrame as named columns that remember their lines."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bayesband.addresses import path_of
from bayesband.errors import DataError
from bayesband.logs.numbers import PADDING, is_number, matches, recode
from bayesband.logs.spreadsheet import read_sheet

_SEPARATORS = "\t;|,"  # A tie goes to the earlier, since commas also occur in numbers.
_WORKBOOKS = (".xlsx", ".xlsm")
_SAMPLE_ROWS = 20_000
_GUARD = "\U0010ffff"
_CELLS_AS_WRITTEN = {
    "header": None,
    "na_filter": False,
    "skip_blank_lines": False,
    "low_memory": False,  # In chunks it is quicker, but pandas 2.2 misses a long row that starts one.
}


@dataclass(frozen=True)
class Table:
    """Columns of equal length. Those of a text file hold text; any others keep their types."""

    columns: list[pd.Series]
    lines: np.ndarray
    separator: str | None = None

    def place(self, row: int) -> str:
        """A row as a message names it."""
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"


def read_table(
    source: str | os.PathLike | pd.DataFrame,
    is_header: Callable[[str], bool],
    least: int = 2,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table of at least `least` columns. `is_header` knows names that tell the header from a title."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"a log is a file's path or a DataFrame, not a {type(source).__name__}")
    path = path_of(source)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip"):
        raise DataError(f'cannot read a {suffix} file; save "{path}" as CSV or .xlsx')
    if sheet is not None and suffix not in _WORKBOOKS:
        raise DataError(f'sheet= (--sheet) is for an .xlsx file, and "{path}" is not one')
    try:
        if suffix in _WORKBOOKS:
            return _from_grid(read_sheet(path, sheet), is_header, least)
        if suffix in (".parquet", ".pq") or path.is_dir():
            return _from_frame(_read_parquet(path))
        return _from_text(_read_text(path, encoding), is_header, least)
    except DataError:
        raise
    except csv.Error as error:
        raise DataError(f'cannot read "{path}": {error}; look for a quote that is never closed') from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f'cannot read "{path}": {getattr(error, "strerror", None) or error}') from error


def _read_parquet(path: Path) -> pd.DataFrame:
    path.stat()  # pyarrow would not say why a missing file fails.
    if path.is_dir() and not any(each.suffix in (".parquet", ".pq") for each in path.rglob("*")):
        raise DataError(f'"{path}" is a directory with no Parquet file in it; name the log\'s own file')
    # Without nullable types, one missing id would turn the others into floats.
    return pd.read_parquet(path.absolute(), dtype_backend="numpy_nullable")


def _read_text(path: Path, encoding: str | None) -> str:
    not_text = DataError(
        f'"{path}" is not {encoding or "UTF-8"} text; name its encoding with encoding= (--encoding), such as "cp1252" '
        'for Excel\'s CSV or "utf-16" for its Unicode text, or save it as "CSV UTF-8"'
    )
    opener: Callable = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = file.read().removeprefix("\ufeff")
    except LookupError:
        raise DataError(f'there is no encoding "{encoding}"; try "cp1252", "latin-1" or "utf-16"') from None
    except UnicodeError as error:
        raise not_text from error
    if "\0" in text:
        raise not_text
    if not text or text.isspace():
        raise DataError(f'"{path}" is empty; a log needs at least a header, such as arm,y')
    return text


def _from_grid(grid: pd.DataFrame, is_header: Callable[[str], bool], least: int) -> Table:
    """A sheet's table, which may have a title above it and a margin beside it."""
    rows = {
        line: ["" if pd.isna(cell) else str(cell) for cell in row] for line, row in grid.head(100).iterrows()
    }
    ranks = _header_ranks(rows, is_header, least)
    if not ranks:
        raise DataError("found no header in the sheet; name two or more columns, such as arm and y")
    header = max(ranks, key=ranks.__getitem__)
    body = grid.loc[header + 1 :]
    body = body[
        ~(np.where(body.isna(), "", body.to_numpy(object)) == np.array(rows[header], object)).all(axis=1)
    ]
    columns = [
        cells.infer_objects().rename(name)
        for (_, cells), name in zip(body.items(), rows[header], strict=True)
    ]
    return Table(
        [each.reset_index(drop=True) for each in columns if each.name or each.notna().any()],
        body.index.to_numpy(),
    )


def _from_frame(frame: pd.DataFrame) -> Table:
    # A groupby leaves the arms in the index.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return Table(
        [cells.rename(str(name).strip()) for name, cells in frame.items()], np.arange(len(frame)) + 1
    )


def _from_text(text: str, is_header: Callable[[str], bool], least: int) -> Table:
    head = text[:1_000_000].split("\n", 100)[:100]
    declared = re.fullmatch(r'"?sep=([,;|\t])"?\W*', head[0], re.IGNORECASE)
    separators = declared[1] if declared else _SEPARATORS
    layouts = [found for each in separators if (found := _find_header(head, each, is_header, least))]
    if not layouts:
        raise DataError(
            f'found no header in a file that begins "{head[0][:60]}"; '
            "name two or more columns, as in arm,y, with commas, semicolons, tabs or | between them"
        )
    _, separator, names, header_line = max(layouts, key=lambda layout: layout[0])
    body = text[sum(len(line) + 1 for line in head[:header_line]) :]
    named = max(index for index, name in enumerate(names) if name) + 1

    # Counting each row's cells is slow, so it waits for a sign that the rows are uneven.
    widths = None
    try:
        columns = _split(body, separator, len(names))
    except pd.errors.ParserError:
        widths, starts = _measure(body, separator)
        try:
            columns = _split(body, separator, max(len(names), widths.max()))
        except pd.errors.ParserError as error:
            raise DataError(
                f"a quote on line {header_line + starts[-1]} is never closed; close it"
            ) from error
    rows = len(columns[0])
    keep = np.ones(rows, bool)
    keep[_rows_reading(columns, [""] * len(columns))] = False
    keep[_rows_reading(columns[:named], names[:named])] = False
    maybe_short = (matches(columns[named - 1], lambda cells: cells == "") & keep).any()
    multiline = '"' in body and body.count("\n") + (not body.endswith("\n")) != rows
    if widths is None and (maybe_short or multiline):
        widths, starts = _measure(body, separator)
    lines = np.arange(header_line + 1, header_line + 1 + rows) if widths is None else header_line + starts

    ragged = np.zeros(rows, bool) if widths is None else widths < named
    for column in columns[named:]:
        ragged |= matches(column, lambda cells: cells != "")
    if "#" in body:
        # "#1" and "#ff0000" are labels. A comment does not fill a row, or has "# " and no number.
        keep &= ~(ragged & matches(columns[0], lambda cells: cells.str.startswith("#")))
        for row in np.flatnonzero(matches(columns[0], lambda cells: cells.str.match("#(?: |#|$)"))):
            keep[row] &= any(is_number(column.iloc[row].strip()) for column in columns[1:])
    if (ragged := ragged & keep).any():
        row = ragged.argmax()
        shown = separator.join(column.iloc[row] for column in columns).rstrip(separator)
        raise DataError(
            f'line {lines[row]} ("{shown[:60]}") does not have the {named} cells that the header on line '
            f"{header_line} names; complete or remove it, and quote any cell that contains {separator!r}"
        )
    columns = [column.rename(name) for column, name in zip(columns, names[:named], strict=False)]
    if not keep.all():
        columns = [without_unused(column[keep]) for column in columns]
        lines = lines[keep]
    return Table(columns, lines, separator)


def _find_header(
    head: list[str], separator: str, is_header: Callable[[str], bool], least: int
) -> tuple[int, str, list[str], int] | None:
    """How well the separator fits the file, the separator, the column names and the header's line."""
    reader = csv.reader((line + "\n" for line in head), delimiter=separator, skipinitialspace=True)
    stripped = [([cell.strip(PADDING) for cell in row], reader.line_num) for row in reader]
    rows = {line: row for row, line in stripped if any(row)}
    ranks = _header_ranks(rows, is_header, least)
    if not ranks:
        return None
    header = max(ranks, key=ranks.__getitem__)
    below = [row for line, row in rows.items() if line >= header and not row[0].startswith("#")]
    fit = sum(1 if len(row) > 1 else -3 for row in below) + 3 * ranks[header][0]
    return fit, separator, rows[header], header


def _header_ranks(
    rows: dict[int, list[str]], is_header: Callable[[str], bool], least: int
) -> dict[int, tuple]:
    """By line, how well each row that could be the header would serve. The number of familiar names comes first."""
    usual_width = max((width for width, _ in Counter(map(len, rows.values())).most_common(1)), default=0)
    ranks = {}
    for line, row in rows.items():
        filled, known, comment = sum(map(bool, row)), sum(map(is_header, row)), row[0].startswith("#")
        # One familiar word proves nothing: an arm may well be called "treatment".
        if known >= least or (filled >= 2 and not comment and not any(map(is_number, row))):
            ranks[line] = (max(known, 1), not comment, min(filled, usual_width), line + 1 in rows, -line)
    return ranks


def _split(body: str, separator: str, width: int) -> list[pd.Series]:
    """Every cell as text, with short rows padded. A long row raises ParserError."""
    # A first row of text fixes the width, and stops pandas from reading the category "01" as 1.
    guards = separator.join([_GUARD] * width) + "\n"
    data = guards.encode() + body.encode()  # Joined as text, each character would take four bytes.
    options = {"sep": separator, "skipinitialspace": '"' in body, **_CELLS_AS_WRITTEN}
    # Categories are fast when values repeat, and very slow when they do not.
    sample = pd.read_csv(io.BytesIO(data), dtype="str", nrows=_SAMPLE_ROWS, **options)
    dtypes = {
        i: "str" if 2 * cells.nunique() > len(cells) > 1000 else "category" for i, cells in sample.items()
    }
    rows = pd.read_csv(io.BytesIO(data), dtype=dtypes, **options).iloc[1:].reset_index(drop=True)
    return [without_unused(cells) for _, cells in rows.items()]


def _measure(body: str, separator: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number of cells and first line; a quoted cell may span lines."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    sizes = np.fromiter(((len(row), reader.line_num) for row in reader), [("width", int), ("end", int)])
    return sizes["width"], np.append(0, sizes["end"][:-1]) + 1


def _rows_reading(columns: list[pd.Series], texts: list[str]) -> np.ndarray:
    """The positions of the rows that hold just these texts, in any letter case."""
    rows = None
    for column, text in sorted(
        zip(columns, texts, strict=True), key=lambda pair: pair[0].dtype.name != "category"
    ):
        left = column if rows is None else column.iloc[rows]
        found = np.flatnonzero(matches(left, lambda cells: cells.str.lower() == text.lower()))  # noqa: B023
        rows = found if rows is None else rows[found]
    return np.asarray(rows)


def without_unused(column: pd.Series) -> pd.Series:
    """Drop the text of removed rows, which would otherwise be parsed with the rest."""
    if column.dtype.name != "category":
        return column
    used = np.bincount(column.array.codes, minlength=len(column.cat.categories)) > 0
    used_before = used.cumsum() - used  # No code changes if only the last category goes.
    cells = pd.Categorical.from_codes(recode(column.array.codes, used_before), column.cat.categories[used])
    return pd.Series(cells, name=column.name)
