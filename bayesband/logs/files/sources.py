"""Whatever a user gives as a log, as one table."""

import csv
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesband.addresses import path_of
from bayesband.core.labels import folded, listed
from bayesband.errors import DataError
from bayesband.logs.files.header import IsHeader
from bayesband.logs.files.parquet import read_parquet
from bayesband.logs.files.text import read_text
from bayesband.logs.files.workbook import read_workbook
from bayesband.logs.table import Table

Source: TypeAlias = str | os.PathLike | pd.DataFrame | Sequence[str | os.PathLike]
_WORKBOOKS = (".xlsx", ".xlsm")


def read_table(source: Source, read: Callable[[Path], dict[str, Table]]) -> Table:
    """Each file is `read`. Several files or sheets are joined, with their names in a column "file" or "sheet"."""
    if isinstance(source, pd.DataFrame):
        return _of_frame(source)
    given: list = list(source) if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise DataError(f"a log is a path, a list of paths or a DataFrame, not this {type(source).__name__}")
    paths = [path_of(each) for each in given]
    if len({path.resolve() for path in paths}) < len(paths):
        raise DataError("a file is listed twice, so its rows would count twice")
    tables = [_joined(read(path), "sheet") for path in paths]
    return _joined(dict(zip(_short_names(paths), tables, strict=True)), "file")


def _short_names(paths: list[Path]) -> list[str]:
    """The files' own names, or else their folders', or else their whole paths."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    choices = stems, [path.absolute().parent.name for path in paths], list(map(str, paths))
    return next(names for names in choices if len(set(names)) == len(paths))


def read_file(sheet: Any, encoding: str | None, is_header: IsHeader, least: int, path: Path) -> dict:
    """Its tables by name, of which only a workbook has several."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip"):
        raise DataError(f'cannot read a {suffix} file; save "{path}" as CSV or .xlsx')
    if sheet is not None and suffix not in _WORKBOOKS:
        raise DataError(f'sheet= (--sheet) is for an .xlsx file, and "{path}" is not one')
    try:
        if suffix in _WORKBOOKS:
            return read_workbook(path, sheet, is_header, least)
        if suffix in (".parquet", ".pq") or path.is_dir():
            return {"": _of_frame(read_parquet(path))}
        return {"": read_text(path, encoding, is_header, least)}
    except DataError:
        raise
    except csv.Error as error:
        raise DataError(f'cannot read "{path}": {error}; look for a quote that is never closed') from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f'cannot read "{path}": {getattr(error, "strerror", None) or error}') from error


def _of_frame(frame: pd.DataFrame) -> Table:
    # A groupby leaves the arms in the index.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return Table.of(frame, [str(name).strip() for name in frame.columns], range(1, len(frame) + 1))


def _joined(tables: dict[str, Table], kind: str) -> Table:
    (first_name, first), *others = tables.items()
    if not others:
        return first
    for name, table in others:
        if sorted(map(folded, table.names)) != sorted(map(folded, first.names)):
            cause = f'"{first_name}" has the columns {listed(first.names)}, but "{name}"'
            raise DataError(f"{cause} has {listed(table.names)}; give each {kind} the same")
    frames = [each.frame[[each.find(name)[0] for name in first.names]] for each in tables.values()]
    frame = pd.concat([each.set_axis(first.names, axis=1) for each in frames if len(each)] or [first.frame])
    source = f"{kind} name" if first.find(kind) else kind
    frame[source] = pd.Categorical(np.repeat(list(tables), list(map(len, frames))))
    # Only if every file has commas between its cells is a point sure to be the decimal mark.
    separator = max((each.separator or "" for each in tables.values()), key=lambda each: each != ",")
    twice = frozenset(name for each in tables.values() for name in each.twice)
    return Table(frame, separator or None, twice, source)
