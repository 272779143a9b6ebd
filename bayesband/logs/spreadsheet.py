"""A sheet of an Excel workbook, as a grid of typed cells."""

from pathlib import Path

import pandas as pd

from bayesband.errors import DataError
from bayesband.extras import require_extra
from bayesband.logs.numbers import PADDING


def read_sheet(path: Path, sheet: str | int | None) -> pd.DataFrame:
    """The named sheet, or the only one that is not empty. The index is the row number, and a blank is None."""
    require_extra(f'reading "{path}"', "openpyxl", "xlsx", DataError)
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except OSError:
        raise
    except Exception as error:  # openpyxl passes on the errors of each format inside a workbook.
        raise DataError(f'"{path}" is damaged, or not an Excel workbook ({error})') from error
    filled = [name for name, grid in sheets.items() if not grid.empty]
    names = ", ".join(f'"{name}"' for name in filled)
    if not filled:
        raise DataError(f'"{path}" is empty; a log needs at least a header, such as arm,y')
    if sheet is None and len(filled) > 1:
        raise DataError(f'"{path}" has the sheets {names}; name one with sheet= (--sheet)')
    known = {name.casefold(): grid for name, grid in sheets.items()} | dict(enumerate(sheets.values()))
    wanted = filled[0] if sheet is None else sheet
    grid = known.get(wanted.casefold() if isinstance(wanted, str) else wanted)
    if grid is None:
        raise DataError(f'"{path}" has no sheet "{sheet}"; it has {names}')
    cells = [[_tidied(cell) for cell in row] for row in grid.to_numpy()]
    return pd.DataFrame(cells, grid.index + 1, dtype=object).dropna(how="all")


def _tidied(cell: object) -> object:
    return (cell.strip(PADDING) or None) if isinstance(cell, str) else cell
