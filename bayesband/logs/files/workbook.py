"""The sheets of an Excel workbook."""

import itertools
from pathlib import Path
from typing import Any

import pandas as pd

from bayesband.core.labels import listed
from bayesband.errors import DataError
from bayesband.extras import require_extra
from bayesband.logs.files.header import IsHeader, header_of
from bayesband.logs.questions import Question, if_
from bayesband.logs.table import Table
from bayesband.logs.values.cells import PADDING

_CUT = 1e15  # Excel keeps 15 digits.


def read_workbook(path: Path, sheet: str | int | None, is_header: IsHeader, least: int) -> dict[str, Table]:
    """By name: the sheet that is asked for, all that are not empty, or the only such one."""
    grids = _grids(path)
    filled = [name for name, grid in grids.items() if len(grid)]
    if not filled:
        raise DataError(f'"{path}" is empty; a log needs at least a header, such as arm,y')
    if sheet is None and len(filled) > 1:
        readings = [if_(f'the log is on "{name}"', sheet=name) for name in filled[:8]]
        as_parts = if_("each is an arm, or a part of the log", sheet="all")
        raise Question(f'"{path}" has the sheets {listed(filled)}', *readings, as_parts)
    known: dict[Any, list[str]] = {None: filled, "all": filled}
    known |= {key: [name] for position, name in enumerate(grids) for key in (position, name.casefold())}
    if not (wanted := known.get(sheet.casefold() if isinstance(sheet, str) else sheet)):
        raise DataError(f'"{path}" has no sheet "{sheet}"; it has {listed(filled)}')
    return {name: _table(name, grids[name], is_header, least) for name in wanted}


def _grids(path: Path) -> dict[str, pd.DataFrame]:
    """Each sheet's typed cells, by the row's number. pandas would give a blank for an error, or for a bare formula."""
    require_extra(f'reading "{path}"', "openpyxl", "xlsx", DataError)
    import openpyxl

    grids = {}
    with path.open("rb") as file:
        try:
            books = [openpyxl.load_workbook(file, read_only=True, data_only=each) for each in (True, False)]
            for values, formulas in zip(*(book.worksheets for book in books), strict=True):
                values.reset_dimensions()
                formulas.reset_dimensions()
                rows = [list(map(_value, *pair)) for pair in zip(values.rows, formulas.values, strict=True)]
                columns = dict(enumerate(itertools.zip_longest(*rows)))
                grids[values.title] = pd.DataFrame(columns, range(1, len(rows) + 1), dtype=object)
        except Exception as error:  # openpyxl passes on the errors of each format inside a workbook.
            raise DataError(f'"{path}" is damaged, or not an Excel workbook ({error})') from error
    return {name: grid.dropna(how="all") for name, grid in grids.items()}


def _value(cell: Any, written: Any) -> Any:
    """None for a blank. What cannot be trusted becomes the text that a CSV file would have."""
    value = written if cell.value is None and cell.data_type == "n" else cell.value
    if isinstance(value, int | float) and abs(value) >= _CUT:
        return f"{value:.14E}"
    return (value.strip(PADDING) or None) if isinstance(value, str) else value


def _table(name: str, grid: pd.DataFrame, is_header: IsHeader, least: int) -> Table:
    """It may have a title above it, and a margin beside it."""
    texts = grid.where(grid.notna(), "").astype(str)
    found = header_of({line: list(row) for line, row in texts.head(100).iterrows()}, is_header, least)
    if not found:
        raise DataError(f'found no header in the sheet "{name}"; name two or more columns, such as arm and y')
    names = texts.loc[found[0]]
    body = grid[(grid.index > found[0]) & (texts != names).any(axis=1)]
    is_used = (names != "") | body.notna().any()
    return Table.of(body.loc[:, is_used].infer_objects(), list(names[is_used]), body.index)
