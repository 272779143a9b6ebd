"""Signs that a log's rows are not what they seem, and would give plausible wrong numbers."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.errors import DataError, LimitError
from bayesband.limits import LARGEST_COUNT
from bayesband.logs.columns import key
from bayesband.logs.numbers import matches

TOTAL = r"(?:(?:grand |sub)?totals?|sum|summe|gesamt)(?: ?[:(].*)?"
_TOTAL_OF_COUNTS = rf"{TOTAL}|.* total|overall|all(?: arms| variants)?:?"
_EVERYTHING = rf"{_TOTAL_OF_COUNTS}|\(?all\b.*|null|none|nan|-*|\*"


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


def subtotal_rows(
    arms: pd.Categorical, tallies: list[np.ndarray], labels: list[pd.Series], among: np.ndarray
) -> np.ndarray:
    """A mask of a ROLLUP's rows: a day or a segment is blank or "All", and they add up to the arm's others."""
    marked = np.zeros(len(arms), bool)
    for column in labels:
        is_marked = column.isna().to_numpy()
        if column.dtype.kind == "O":
            is_marked = is_marked | matches(
                column, lambda cells: cells.str.lower().str.fullmatch(_EVERYTHING)
            )
        marked |= is_marked & ~is_marked.all()
    among = among & (arms.codes >= 0)
    if not (marked & among).any():
        return np.zeros(len(arms), bool)
    table = pd.DataFrame(dict(enumerate(tallies)))
    wholes, parts = (
        table[among & mask].groupby(arms.codes[among & mask]).sum() for mask in (marked, ~marked)
    )
    parts = parts.reindex(wholes.index)
    levels = (wholes[0] / parts[0]).round()
    adds_up = np.isclose(wholes, parts.mul(levels, axis=0), rtol=1e-4).all(axis=1) & (levels >= 1)
    return marked & among & np.isin(arms.codes, wholes.index[adds_up])


def check_whole(name: object, values: np.ndarray, place: Callable[[int], str]) -> None:
    if (bad := (values < 0) | (values != np.floor(values))).any():
        row = int(bad.argmax())
        raise DataError(
            f'{values[row]:.15g} in column "{name}" ({place(row)}) is not a count; trials, successes and weights '
            'are whole numbers from 0 up, and not rates. If a point marks thousands, pass decimal="," (--decimal)'
        )
    if (bad := values > LARGEST_COUNT).any():
        row = int(bad.argmax())
        raise LimitError(f'{values[row]:g} in column "{name}" ({place(row)}) is past the largest count, 2^53')


def check_counts(
    arms: pd.Categorical,
    outcomes: dict[str, np.ndarray],
    trials: np.ndarray,
    trials_name: str,
    place: Callable[[int], str],
) -> None:
    for name, values in ((trials_name, trials), *outcomes.items()):
        check_whole(name, values, place)
        if (bad := values > trials).any():
            row = int(bad.argmax())
            raise DataError(
                f'{place(row)} (arm "{arms[row]}") has more successes than trials: '
                f'{values[row]:.0f} "{name}" of {trials[row]:.0f} "{trials_name}"; if the columns are '
                "swapped, name them with outcome= and trials= (--outcome, --trials); if each row is one pull, pass "
                "trials=False (--no-trials)"
            )
