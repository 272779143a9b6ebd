"""A study's table of contexts."""

import contextlib
import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.files.numbers import distinct_text, to_numbers
from bayesband.files.table import Table, read_table
from bayesband.model.contexts import Contexts
from bayesband.model.labels import listed


def read_contexts(path: Path, contexts: Contexts) -> pd.DataFrame:
    """The columns that a model's contexts need, checked. Any others are ignored."""
    if not contexts.data:
        raise DataError(f'the model takes no context, so leave contexts = "{path.name}" out')
    wanted = [column for name in contexts.data for column in contexts.column_names(name)]
    keys = [name.casefold() for name in wanted]
    table = _lone_column(path, keys) or read_table(path, lambda name: name.casefold() in keys)
    if not len(table.lines):
        raise DataError(f'"{path}" has no rows')

    def column(name: str) -> pd.Series:
        found = [each for each in table.columns if each.name == name] or [
            each for each in table.columns if str(each.name).casefold() == name.casefold()
        ]
        if len(found) != 1:
            has = listed(each.name for each in table.columns)
            raise DataError(f'"{path}" needs one column named "{name}"; it has {has}')
        return found[0]

    def place(row: int) -> str:
        return f'{table.place(row)} of "{path.name}"'

    values: dict[str, np.ndarray] = {}
    for name, shape in contexts.layout.shapes.items():
        if name in contexts.labels and not shape:
            cells, spread = distinct_text(column(name))
            values[name] = cells.to_numpy(object)[spread]
        else:
            usual = "." if table.separator == "," else None
            parts = [to_numbers(column(each), place, None, usual)[0] for each in contexts.column_names(name)]
            values[name] = np.column_stack(parts).reshape(-1, *shape)
    return pd.DataFrame(contexts.columns(contexts.read(values, place, as_text=True)[0]))


def _lone_column(path: Path, keys: list[str]) -> Table | None:
    """A file of one column has no separator, by which `read_table` finds the header."""
    with contextlib.suppress(OSError, UnicodeDecodeError, csv.Error):  # `read_table` explains these.
        reader = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig") if len(keys) == 1 else ""))
        rows = ((reader.line_num, ",".join(row).strip()) for row in reader if "".join(row).strip())
        if (header := next(rows, (0, ""))[1]).casefold() == keys[0]:
            cells = dict(rows)
            return Table(
                [pd.Series(list(cells.values()), name=header, dtype="str")], np.array(list(cells)), ";"
            )
    return None
