"""Logs whose rows sum up pulls of an outcome that is not a success or a failure."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.columns import SUCCESSES, Columns, phrase

_SQUARES = r"\b(sq|sqr|sqrs|squares?|squared|sumsq|ssq?|pow ?2)\b"
_CONVERSIONS = rf"\b({SUCCESSES}|buyers|purchasers|payers|converters|converted|nonzeros?)\b"
_SUM = r"\b(sum|total)\b"
_SPREAD = r"\b(median|p\d\d|percentile|quantile|max|std|stdev|stddev|sd|variance)\b"
_LOG = r"\b(sum)?(log|logs|ln)\b"
_MEAN = r"\b(mean|avg|average|per|rate|arpu|aov|ctr)\b"
_TOTAL = rf"\b(sum|total|revenue|sales|spend|gmv|profit|income|{SUCCESSES})\b"

Extra = tuple[str, int]
"""A sum beside a total: "squares" or "conversions", and the outcome's position."""


class Pull(NamedTuple):
    """What the model expects of a pull.

    Attributes
    ----------
    is_trial, is_amount, may_be_negative
        Whether it is a success or a failure; whether it need not be whole; and whether it can be below 0.
    obstacle
        Why its sums will not do, if they will not.
    needs
        What must come with its totals.
    logged
        The positions of the outcomes that are summed as logs.
    shows_several, lone_arm
        Whether a round has several rows; and the label of the only arm, if the log has no column for it.
    """

    is_trial: bool = True
    is_amount: bool = False
    may_be_negative: bool = False
    obstacle: str = ""
    needs: tuple[Extra, ...] = ()
    logged: tuple[int, ...] = ()
    shows_several: bool = False
    lone_arm: str = ""


def named_extras(
    pool: Columns, role: str, given: str | Sequence[str] | None, pull: Pull
) -> dict[Extra, pd.Series]:
    """The columns are for the outcomes that need them, in order; or else for the first ones."""
    names = [given] if isinstance(given, str) else list(given or ())
    needed = [each for each in pull.needs if each[0] == role]
    extras = needed if len(names) <= len(needed) else [(role, position) for position in range(len(names))]
    return {extra: pool.named(name) for extra, name in zip(extras, names, strict=False)}


def inferred_conversions(pool: Columns, pull: Pull, named: Sequence[Extra]) -> dict[Extra, pd.Series]:
    """For the one outcome that needs them, the one column that is named like them."""
    wanted = [each for each in pull.needs if each[0] == "conversions" and each not in named]
    columns = [
        column
        for column in pool.free
        if re.search(_CONVERSIONS, phrase(column.name)) and not is_squares(column.name)
    ]
    columns = [column for column in columns if _subject(column.name) == {"conversions"}] or columns
    return {wanted[0]: pool.claim(columns[0])} if len(wanted) == len(columns) == 1 else {}


def inferred_squares(
    spare: Sequence[pd.Series], outcomes: Sequence[pd.Series], pull: Pull, named: Sequence[Extra]
) -> dict[Extra, pd.Series]:
    """Of the `spare` columns of squares, those that name an outcome, or no other. They may only serve a check."""
    found = {}
    for position, outcome in enumerate(outcomes):
        columns = [each for each in spare if is_log(each.name) == (position in pull.logged)]
        own = [each for each in columns if _subject(each.name) == _subject(outcome.name)]
        own = own or [each for each in columns if len(outcomes) == 1 and not _subject(each.name)]
        if len(own) == 1 and ("squares", position) not in named:
            found["squares", position] = own[0]
    return found


def _subject(name: object) -> set[str]:
    """A header's words, less those that say which sum it is."""
    return set(re.sub(rf"{_SQUARES}|{_LOG}|{_SUM}|\bof\b", " ", phrase(name)).split())


def is_squares(name: object) -> bool:
    return bool(re.search(_SQUARES, phrase(name)))


def is_log(name: object) -> bool:
    return bool(re.search(_LOG, phrase(name)))


def total_of(pool: Columns, name: str | None, as_logs: bool) -> str | None:
    """The one column that sums an outcome, such as "total_y" for "y", or that sums its logs."""
    columns = [each for each in pool.free if is_log(each.name) == as_logs and not is_squares(each.name)]
    own = [each for each in columns if _subject(each.name) == _subject(name)]
    own = own or (columns if as_logs else [])
    return str(own[0].name) if len(own) == 1 else None


def looks_like_a_total(name: object) -> bool:
    return bool(re.search(_TOTAL, phrase(name))) and not re.search(_MEAN, phrase(name))


def require_totals(outcomes: Sequence[pd.Series], trials: pd.Series, pull: Pull) -> None:
    """Refuse sums that the model cannot take, or that their headers show to be something else."""
    if pull.obstacle:
        raise DataError(
            f'"{trials.name}" cannot be the trials, since {pull.obstacle}; give each pull\'s outcome, and pass '
            "trials=False (--no-trials)"
        )
    for position, column in enumerate(outcomes):
        header = phrase(column.name)
        if re.search(_SPREAD, header):
            raise DataError(
                f'a row of "{trials.name}" pulls holds their total, which "{column.name}" cannot give'
            )
        if re.search(_MEAN, header) and not re.search(_SUM, header):
            raise DataError(
                f'"{column.name}" looks like a mean, but a row of "{trials.name}" pulls holds their total. Multiply '
                'it by what it is a mean of, which for an average order is the orders, and put "total" in the '
                "header"
            )
        if position in pull.logged and not is_log(column.name):
            raise DataError(
                f'the model\'s amounts are log-normal, so the sums in "{column.name}" are not sufficient. Export '
                'the sum of their natural logs (LN, not base 10), and of those squared, under headers with "ln" in '
                "them; or choose a "
                "Gamma outcome of known shape, as the model revenue has with --set shape=1"
            )


def amounts_beside(pool: Columns, logs: pd.Series) -> pd.Series | None:
    """The unused column that sums the amounts of which this one sums the logs."""
    for column in pool.left("numbers"):
        if _subject(column.name) == _subject(logs.name) and not is_squares(column.name):
            return column
    return None


def require_natural_logs(amounts: pd.Series, total: float, logs: float, count: float) -> None:
    """The amounts' mean is near the exponential of their mean log, and near 10 to that power if they are to base 10."""
    if count and total > 0 and logs > 0:
        log_mean = math.log(total / count)
        if log_mean - logs / count > 1 and abs(log_mean - math.log(10) * logs / count) < 1:
            raise DataError(
                f'beside "{amounts.name}", the logs look to be to base 10; export natural logs (LN). If they are '
                "natural, "
                "drop that column"
            )


def metric_of(name: object) -> str:
    """What one pull shows, from the header of its total."""
    return re.sub(r"(?i)^(sum|total)[ _](of[ _])?|[ _](sum|total)$", "", str(name))
