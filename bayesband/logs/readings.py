"""Where a log has two plausible readings, the user must choose. Each refusal names both, with their options.

A row may be one pull, a total over some trials, or a group of equal pulls. A column of whole numbers
beside the outcome may be the trials, the group's size, or nothing to do with either.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.special

from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.logs.cells import groups, labels_as_written
from bayesband.logs.columns import SUCCESSES, Columns, phrase
from bayesband.logs.numbers import matches, to_numbers
from bayesband.logs.sums import Pull, looks_like_a_total

_ACTIVITY = r"\b(sessions|visits|views|pageviews|attempts)\b"  # One person may have any number of these.
_FLAG = r"(is|has|did) .*|.*(converted|clicked|purchased|bought|retained|opened|subscribed|signed up)"
_SIZE = (
    r"(row |group |user |n )?(count|cnt|freq|frequency|weight|size|rows|records|total|num|number)( 1| star)?"
)
_AMOUNT = r"\b(revenue|spend|spent|amount|sales|value|price|profit|gmv|income)\b"
_SUCCESS = rf"\b({SUCCESSES}|click(ed)?|conversion|converted|success)\b"
_LARGE_GROUP = 20
_UNLIKELY = 1e-3
_AS_EVENTS = "if each row is one pull, pass trials=False (--no-trials)"


@dataclass(eq=False)
class Rows:
    """A log's kept rows, as a whole. `pool` holds the columns that have no role."""

    arms: pd.Categorical
    contexts: list[pd.Categorical]
    pool: Columns
    kept: np.ndarray

    @cached_property
    def has_ids(self) -> bool:
        return self.pool.has_ids

    @cached_property
    def _cells(self) -> np.ndarray:
        """A number for each row, shared by those of one arm, context, day and any other label that recurs."""
        columns = self.pool.times() + self.pool.labels()
        labels = [labels_as_written(column[self.kept]) for column in columns]
        recurring = [codes for codes, distinct in labels if 2 * len(distinct) <= len(codes) + 1]
        return groups([self.arms.codes, *(each.codes for each in self.contexts), *recurring], len(self.arms))

    @property
    def one_for_each_arm(self) -> bool:
        return len(self.arms) == len(self.arms.categories)

    @property
    def one_for_each_cell(self) -> bool:
        return self._cells.max(initial=-1) == len(self.arms) - 1

    def one_for_each_outcome(self, values: np.ndarray) -> bool:
        """Whether the rows are what grouping by the outcome would leave."""
        return (
            not self.one_for_each_cell and groups([self._cells, values], len(values)).max() == len(values) - 1
        )

    def chance_of_no_two(self, successes: np.ndarray, trials: np.ndarray) -> float:
        """The chance that counts at each arm's own rate never show two successes in a row of the log."""
        codes = self.arms.codes
        rates = np.bincount(codes, successes) / np.maximum(np.bincount(codes, trials), 1)
        return float(
            scipy.special.bdtr(1, np.maximum(trials, 1).astype(np.int64), np.minimum(rates[codes], 1)).prod()
        )

    def spare_numbers(self) -> dict[str, np.ndarray]:
        """The numeric columns that have no role. One that cannot be read is NaN."""
        found = {}
        for column in self.pool.left("numbers"):
            try:
                found[str(column.name)] = to_numbers(column[self.kept], str, whole=True)[0]
            except DataError:
                found[str(column.name)] = np.full(len(self.arms), np.nan)
        return found


def _as_groups(name: object) -> str:
    return f'if a row stands for that many pulls with its outcome, pass weight="{name}" (--weight)'


def are_trials(
    rows: Rows, column: pd.Series, sizes: np.ndarray, outcome: pd.Series, values: np.ndarray, pull: Pull
) -> bool:
    """Whether a column with a usual name for trials is that. Raises where it may or may not be."""
    if not len(sizes) or (sizes == 1).all():
        return pull.is_trial
    is_activity = bool(re.search(_ACTIVITY, phrase(column.name)))
    if not pull.is_trial:
        if rows.has_ids or (is_activity and not rows.one_for_each_arm and np.median(sizes) < _LARGE_GROUP):
            return False
        if looks_like_a_total(outcome.name) and rows.one_for_each_cell and not pull.obstacle:
            return True
        as_totals = f'If it is their total, pass trials="{column.name}" (--trials);'
        raise DataError(
            f'"{outcome.name}" may be a total or a mean over "{column.name}" pulls'
            + (f", but {pull.obstacle}. Otherwise," if pull.obstacle else f". {as_totals}")
            + f" {_as_groups(column.name)}; and {_AS_EVENTS}"
        )
    if _may_be_single_pulls(rows, sizes, outcome, values, is_activity):
        raise DataError(
            f'"{outcome.name}" is only ever 0 or 1, so "{column.name}" may not be its trials. If a row counts '
            f'successes in that many trials, pass trials="{column.name}" (--trials); {_as_groups(column.name)}; '
            f"{_AS_EVENTS}"
        )
    return True


def _may_be_single_pulls(
    rows: Rows, sizes: np.ndarray, outcome: pd.Series, values: np.ndarray, is_activity: bool
) -> bool:
    """Counts of rare events are only ever 0 or 1 too, so there must be a further sign."""
    if values.max() > 1 or rows.one_for_each_arm or (rows.one_for_each_cell and not rows.has_ids):
        return False
    if (rows.has_ids and is_activity) or rows.chance_of_no_two(values, sizes) < _UNLIKELY:
        return True
    if re.search(rf"\b({SUCCESSES})\b", phrase(outcome.name)):
        return False
    is_flag = (
        re.fullmatch(_FLAG, phrase(outcome.name))
        or matches(
            outcome.head(100), lambda cells: cells.str.lower().isin(["true", "false", "yes", "no"])
        ).any()
    )
    return bool(is_flag) or rows.has_ids or rows.one_for_each_outcome(values)


def require_events(rows: Rows, name: str, values: np.ndarray, is_chosen: bool, is_named: bool) -> None:
    """Refuse what may be counts whose trials are missing or under an unknown header, or may be grouped pulls.

    `is_chosen`: the user named the outcome. `is_named`: the user or the model did.
    """
    if not len(values):
        return
    for column in rows.pool.left("numbers"):
        if (
            re.fullmatch(_SIZE, phrase(column.name))
            and not rows.has_ids
            and rows.one_for_each_outcome(values)
        ):
            sizes = rows.spare_numbers()[str(column.name)]
            if not ((sizes % 1 > 0).any() or (sizes == 1).all()):
                raise DataError(
                    f'each arm has one row for each value of "{name}", beside "{column.name}": '
                    f"{_as_groups(column.name)}; {_AS_EVENTS}"
                )
    if not (rows.one_for_each_arm or (not is_chosen and values.max() > 1)):
        return
    if (values < 0).any() or (values % 1).any():
        return
    for other, sizes in rows.spare_numbers().items():
        if not ((sizes < values) | (sizes % 1 > 0) | (sizes <= 1).all()).any():
            raise rows.pool.error(
                f'"{name}" may count successes, with "{other}" as the trials',
                f'if so pass trials="{other}" (--trials); {_AS_EVENTS}',
            )
    if rows.one_for_each_arm and not is_named and values.max() > 1 and re.search(SUCCESSES, name.casefold()):
        raise rows.pool.error(
            f'"{name}" looks like a count of successes for each arm, but no column gives the trials',
            f"add or name one with trials= (--trials); {_AS_EVENTS}",
        )


def require_amount(rows: Rows, name: str, values: np.ndarray) -> None:
    """Refuse a column of successes that was guessed to be a model's amount, beside one that is more like it."""
    if not (len(values) and re.search(_SUCCESS, phrase(name))) or (values % 1).any():
        return
    for other, amounts in rows.spare_numbers().items():
        follows_it = (
            values.any() and not values.all() and ((np.nan_to_num(amounts) != 0) == (values != 0)).all()
        )
        if re.search(_AMOUNT, phrase(other)) or (follows_it and (amounts != values).any()):
            raise DataError(
                f'the model\'s outcome is an amount, which could be "{other}" or "{name}"; pass outcome="{other}" or '
                f'outcome="{name}" (--outcome)'
            )


def unnamed_trials(rows: Rows, name: str) -> list[Finding]:
    """Counts of rare events may all be 0 or 1, and so pass for events. They may also be events."""
    if not re.search(rf"\b({SUCCESSES})\b", phrase(name)) or rows.has_ids or not rows.one_for_each_cell:
        return []
    for other, sizes in rows.spare_numbers().items():
        if len(sizes) and (sizes >= _LARGE_GROUP).all() and not (sizes % 1).any():
            message = (
                f'each row was read as one pull, but "{name}" may count successes, with "{other}" as the '
                f'trials; if so pass trials="{other}" (--trials), and {_AS_EVENTS}'
            )
            return [Finding("data", "trials", message)]
    return []
