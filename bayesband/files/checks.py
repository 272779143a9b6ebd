"""Signs that a log's rows are not what they seem, and would give plausible wrong numbers."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.files.columns import SUCCESSES, Columns, key
from bayesband.files.numbers import matches, to_numbers

TOTAL = r"(?:(?:grand |sub)?totals?|sum|summe|gesamt)(?: ?[:(].*)?"
_TOTAL_OF_COUNTS = rf"{TOTAL}|.* total|overall|all(?: arms| variants)?:?"


def total_rows(
    arms: pd.Categorical, tallies: list[np.ndarray], days: list[pd.Series], counts: bool
) -> np.ndarray:
    """A mask of the rows that are named like totals, or come last and equal the sum of the rest."""
    pattern = _TOTAL_OF_COUNTS if counts else TOTAL
    found = np.zeros(len(arms), bool)
    # An arm that is pulled again and again is an arm, whatever its name.
    for column in [pd.Series(arms), *(day for day in days if counts and day.dtype.kind == "O")]:
        found |= matches(column, lambda cells: cells.str.lower().str.fullmatch(pattern))
    if np.count_nonzero(found) > 1 and (not counts or (tallies[0][found] == 1).all()):
        found[:] = False
    if len(arms) < 2 or (arms.codes[-1] >= 0 and (arms.codes[:-1] == arms.codes[-1]).any()):
        return found
    rest = [values[:-1][~found[:-1]] for values in tallies]
    sums = np.allclose([values[-1] for values in tallies], [np.nansum(values) for values in rest], 1e-9, 0)
    # A few small events add up by chance, so they need more evidence: the name, or more rows.
    named = re.fullmatch(_TOTAL_OF_COUNTS, key(arms[-1]))
    enough = np.count_nonzero(rest[0]) >= 2 and (counts or len(arms) > 5)
    found[-1] |= bool(sums and (named or enough))
    return found


def check_counts(
    arms: pd.Categorical,
    outcomes: dict[str, np.ndarray],
    trials: np.ndarray,
    trials_name: str,
    place: Callable[[int], str],
) -> None:
    for name, values in ((trials_name, trials), *outcomes.items()):
        if (bad := (values < 0) | (values != np.floor(values))).any():
            row = int(bad.argmax())
            raise DataError(
                f'{values[row]:.15g} in column "{name}" ({place(row)}) is not a count; trials and '
                'successes are whole numbers from 0 up (if a point marks thousands, pass decimal=",")'
            )
        if (bad := values > trials).any():
            row = int(bad.argmax())
            raise DataError(
                f'{place(row)} (arm "{arms[row]}") has more successes than trials: '
                f'{values[row]:.0f} "{name}" of {trials[row]:.0f} "{trials_name}"; if the columns are '
                "swapped, name them with outcome= and trials= (--outcome, --trials)"
            )


def check_events(
    arms: pd.Categorical,
    outcomes: dict[str, np.ndarray],
    pool: Columns,
    keep: np.ndarray,
    chosen: bool,
    named: bool,
) -> None:
    """Refuse what may be counts whose trials are missing, or under an unknown header."""
    (name, values), *others = outcomes.items()
    row_per_arm = len(values) == len(arms.categories)
    if others or not len(values) or not (row_per_arm or (not chosen and values.max() > 1)):
        return
    spare = pool.left("numbers")
    lacks_trials = row_per_arm and not named and values.max() > 1 and re.search(SUCCESSES, key(name))
    if not (spare or lacks_trials) or (values < 0).any() or (values % 1).any():
        return
    for column in spare:
        try:
            sizes = to_numbers(column[keep], str, whole=True)[0]
        except DataError:
            sizes = np.full(len(values), np.nan)  # Unreadable trials are no reason to go on.
        if not ((sizes < values) | (sizes % 1 > 0) | (sizes <= 1).all()).any():
            escape = "remove that column" if row_per_arm else f'pass outcome="{name}" (--outcome)'
            raise pool.error(
                f'"{name}" may count successes, with "{column.name}" as the trials',
                f'if so pass trials="{column.name}" (--trials); if each row is one pull, {escape}',
            )
    if lacks_trials:
        raise pool.error(
            f'"{name}" looks like a count of successes for each arm, but no column gives the trials',
            f'add or name one with trials= (--trials); if each row is one pull, pass outcome="{name}"',
        )
