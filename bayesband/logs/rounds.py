"""Logs with a row for each arm that was seen, where a round shows several."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.cells import labels_as_written
from bayesband.logs.columns import Columns, phrase
from bayesband.logs.numbers import to_numbers

_NAMES = {
    "round": r"(round|trip|session|request|impression|query|slate|list|page ?view|episode|step|t)( (id|no|number))?",
    "chosen": r"(is |was )?(chosen|played|pulled|selected)",
    "position": r"position|rank|slot|pos",
    "item": r"(item|edge|product|link|road)( (id|name))?",
}


class RoundColumns(NamedTuple):
    round: pd.Series
    chosen: pd.Series | None
    position: pd.Series | None


class RoundsOf(NamedTuple):
    """For each row: a number for its round, whether its arm was played, and its place in a list."""

    numbers: np.ndarray
    chosen: np.ndarray | None
    positions: np.ndarray | None


def _found(pool: Columns, role: str, name: str | None, taken: list) -> pd.Series | None:
    if name is not None:
        return pool.named(name)
    columns = [
        each for each in pool.free if re.fullmatch(_NAMES[role], phrase(each.name)) and each.name not in taken
    ]
    columns = [each for each in columns if phrase(each.name) == role] or columns
    return pool.claim(columns[0]) if len(columns) == 1 else None


def round_columns(pool: Columns, round: str | None, chosen: str | None, taken: list) -> RoundColumns:
    """`taken` are the names of the columns that the user gave another role."""
    if (numbers := _found(pool, "round", round, taken)) is None:
        raise pool.error(
            "a round of this bandit shows several arms, so the log needs a row for each, and a column for the round",
            "name it with round= (--round)",
        )
    return RoundColumns(numbers, _found(pool, "chosen", chosen, taken), _found(pool, "position", None, taken))


def item_column(pool: Columns) -> str | None:
    """A column that is named like the arms of such a log."""
    names = [str(each.name) for each in pool.free if re.fullmatch(_NAMES["item"], phrase(each.name))]
    return names[0] if len(names) == 1 else None


def read_rounds(columns: RoundColumns, kept: np.ndarray, place: Callable[[int], str]) -> RoundsOf:
    codes, labels = labels_as_written(columns.round[kept])
    is_blank = np.append([not str(label).strip() for label in labels], True).astype(bool)[codes]
    if is_blank.any():
        raise DataError(
            f'column "{columns.round.name}" is blank on {place(int(is_blank.argmax()))}; give each row its round'
        )
    chosen, positions = (
        None if each is None else to_numbers(each[kept], place, None, ".")[0] for each in columns[1:]
    )
    if chosen is not None and not np.isin(chosen, (0, 1)).all():
        raise DataError(f'column "{columns.chosen.name}" must be 1 or 0, or true or false, in every row')  # type: ignore[union-attr]
    return RoundsOf(pd.factorize(codes)[0], None if chosen is None else chosen == 1, positions)
