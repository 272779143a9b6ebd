"""Text with a separator between its cells."""

import csv
import functools
import gzip
import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.files.header import IsHeader, header_of
from bayesband.logs.questions import Question, if_
from bayesband.logs.table import Table
from bayesband.logs.values.cells import PADDING, matches
from bayesband.logs.values.numbers import is_number

_SEPARATORS = "\t;|,"  # A tie goes to the earlier, since commas also occur in numbers.
_SAMPLE_ROWS = 20_000


def read_text(path: Path, encoding: str | None, is_header: IsHeader, least: int) -> Table:
    data = _decoded(path, encoding).rstrip("\n").encode()
    head = data[:1_000_000].split(b"\n", 100)[:100]
    separator, names, header = _layout([line.decode(errors="ignore") for line in head], is_header, least)
    # A first row of text fixes the width, and stops pandas from reading the category "01" as 1.
    data = _text_row(separator, len(names)) + memoryview(data)[len(b"\n".join(head[:header])) :]
    cells, widths = _cells(data, separator, len(names), header)
    names = names[: max(index for index, name in enumerate(names) if name) + 1]

    is_kept = ~(_rows_reading(cells, [""] * cells.shape[1]) | _rows_reading(cells, names))
    is_ragged = np.zeros(len(cells), bool) if widths is None else widths < len(names)
    for position in range(len(names), cells.shape[1]):
        is_ragged |= matches(cells[position], ".+")
    if b"#" in data:
        # "#1" and "#ff0000" are labels. A comment does not fill a row, or has "# " and no number.
        is_kept &= ~(is_ragged & matches(cells[0], "#.*"))
        for row in np.flatnonzero(matches(cells[0], "#([ #].*)?")):
            is_kept[row] &= any(is_number(cell.strip()) for cell in cells.iloc[row, 1:])
    if (is_bad := is_ragged & is_kept).any():
        row = cells.iloc[is_bad.argmax()]
        cause = f'line {row.name} ("{separator.join(row).rstrip(separator)[:60]}") does not have'
        advice = f"complete or remove it, and quote any cell that contains {separator!r}"
        raise DataError(f"{cause} the {len(names)} cells that the header on line {header} names; {advice}")
    table = Table.of(cells.iloc[:, : len(names)], names, cells.index, separator)
    return table if is_kept.all() else table.take(is_kept)


def _decoded(path: Path, encoding: str | None) -> str:
    not_text = Question(
        f'"{path}" is not {encoding or "UTF-8"} text; save it as "CSV UTF-8", or name its encoding',
        if_("it is Excel's CSV from Western Europe or America", encoding="cp1252"),
        if_("it is Excel's Unicode text", encoding="utf-16"),
    )
    opener: Callable = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = file.read().removeprefix("\ufeff")
    except LookupError:
        raise DataError(f'there is no encoding "{encoding}"; try "cp1252", "latin-1" or "utf-16"') from None
    except UnicodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    if not text or text.isspace():
        raise DataError(f'"{path}" is empty; a log needs at least a header, such as arm,y')
    return text


def _layout(head: list[str], is_header: IsHeader, least: int) -> tuple[str, list[str], int]:
    """The separator that fits the first lines best, the columns' names, and the header's line."""
    declared = re.fullmatch(r'"?sep=([,;|\t])"?\W*', head[0], re.IGNORECASE)
    layouts = []
    for separator in declared[1] if declared else _SEPARATORS:
        reader = csv.reader((line + "\n" for line in head), delimiter=separator, skipinitialspace=True)
        stripped = [(reader.line_num, [cell.strip(PADDING) for cell in row]) for row in reader]
        rows = {line: row for line, row in stripped if any(row)}
        if found := header_of(rows, is_header, least):
            header, known = found
            below = [row for line, row in rows.items() if line >= header and not row[0].startswith("#")]
            fit = sum(1 if len(row) > 1 else -3 for row in below) + 3 * known
            layouts.append((fit, (separator, rows[header], header)))
    if not layouts:
        advice = "name two or more columns, as in arm,y, with commas, semicolons, tabs or | between them"
        raise DataError(f'found no header in a file that begins "{head[0][:60]}"; {advice}')
    return max(layouts, key=lambda layout: layout[0])[1]


def _text_row(separator: str, width: int) -> bytes:
    return separator.join(["text"] * width).encode()


def _cells(data: bytes, separator: str, width: int, header: int) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The rows after the first, by their lines. If they may be uneven, also their widths, which are slow to count."""
    rows = data.count(b"\n")
    may_be_even = data.count(separator.encode()) == (rows + 1) * (width - 1)
    cells = _split(data, separator, is_plain=may_be_even and width > 1 and b'"' not in data)
    if may_be_even and cells is not None and len(cells) == rows:
        return cells.set_axis(range(header + 1, header + 1 + rows)), None
    reader = csv.reader(io.StringIO(data.decode()), delimiter=separator, skipinitialspace=True)
    widths, ends = np.array([(len(row), reader.line_num) for row in reader]).T
    if widths.max() > width:
        cells = _split(_text_row(separator, widths.max()) + data[data.index(b"\n") :], separator)
    if cells is None:
        raise DataError(f"a quote on line {header + ends[-2]} is never closed; close it")
    return cells.set_axis(header + ends[:-1]), widths[1:]


def _split(data: bytes, separator: str, is_plain: bool = False) -> pd.DataFrame | None:
    """Every cell after the first row, as text, with short rows padded. None for a long row, or an open quote."""
    read = functools.partial(pd.read_csv, sep=separator, header=None, keep_default_na=False)
    options: dict = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": b'"' in data}
    try:
        # Categories are fast when values repeat. Where they do not, only Arrow is, and it takes no untidy rows.
        sample = read(io.BytesIO(data), dtype="str", nrows=_SAMPLE_ROWS, **options)
        is_varied = (2 * sample.nunique() > len(sample)) & (len(sample) > 1000)
        options = {"engine": "pyarrow"} if is_plain and is_varied.any() else options
        dtypes = is_varied.map({True: "str", False: "category"}).to_dict()
        return read(io.BytesIO(data), dtype=dtypes, **options).iloc[1:]
    except pd.errors.ParserError:
        return None


def _rows_reading(cells: pd.DataFrame, texts: list[str]) -> np.ndarray:
    """A mask of the rows that begin with these texts, in any letter case."""
    found = np.ones(len(cells), bool)
    for position in sorted(range(len(texts)), key=lambda each: cells[each].dtype.name != "category"):
        if found.any():
            found &= matches(cells[position], re.escape(texts[position].lower()))
    return found
