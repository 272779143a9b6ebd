"""An experiment's log as checked columns."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.files.cells import context_values, in_order, labels_of
from bayesband.files.checks import TOTAL, check_counts, check_events, total_rows
from bayesband.files.columns import KNOWN, Columns, is_bookkeeping, is_known, key, words
from bayesband.files.cumulative import Snapshots
from bayesband.files.numbers import to_numbers
from bayesband.files.table import Table, read_table


@dataclass(frozen=True)
class Log:
    """A log of events (a row per pull) or of counts (rows of trials and successes).

    Attributes
    ----------
    arms
        A label per row, with categories in order of first appearance.
    outcomes, contexts
        Columns, keyed by their names as requested; an inferred outcome by its column's name.
    trials
        Whole numbers as float64 for a log of counts; otherwise None.
    lines, separator
        As in a `Table`.
    skipped, totals
        The numbers of rows dropped under ``blank="skip"``, and under ``totals="skip"``.
    """

    arms: pd.Categorical
    outcomes: dict[str, np.ndarray]
    trials: np.ndarray | None
    contexts: dict[str, pd.Categorical | np.ndarray]
    lines: np.ndarray
    separator: str | None
    skipped: int
    totals: int

    def place(self, row: int) -> str:
        return Table([], self.lines, self.separator).place(row)

    def take(self, mask: np.ndarray) -> "Log":
        if mask.all():
            return self

        def kept(values: Any) -> Any:
            if isinstance(values, pd.Categorical):
                return in_order(values.codes[mask], values.categories)
            return None if values is None else values[mask]

        return replace(
            self,
            arms=kept(self.arms),
            outcomes={name: kept(values) for name, values in self.outcomes.items()},
            trials=kept(self.trials),
            contexts={name: kept(values) for name, values in self.contexts.items()},
            lines=kept(self.lines),
        )


def open_log(source: str | os.PathLike | pd.DataFrame, names: Iterable[str | None], least: int = 2) -> Table:
    """Parse a log, for `read_log`. The `names` of expected columns help to find its header."""
    given = {key(name) for name in names if name}
    return read_table(
        source, lambda name: key(name) in given or any(is_known(role, name) for role in KNOWN), least
    )


def likely_arms(table: Table, arm: str | None, totals: str) -> list[str]:
    """A cheap guess at the arms, for a caller who cannot yet say which other columns matter."""
    pool = Columns(table)
    known = [column for column in pool.free if is_known("arm", column.name)]
    columns = (
        [pool.named(arm)] if arm else sorted(known, key=lambda c: key(c.name) != "arm") or pool.left("text")
    )
    if not columns:
        return []
    labels = [str(label) for label in labels_of(columns[0], table).categories]
    if not (arm or known) and len(labels) > 1000:  # These may be users' names, and not worth a model.
        labels = labels[:1000]
    return [each for each in labels if totals == "keep" or not re.fullmatch(TOTAL, key(each))] or labels


def read_contexts(
    source: str | os.PathLike, labels: Sequence[str], numbers: Mapping[str, int], decimal: Any = None
) -> tuple[dict[str, pd.Categorical | np.ndarray], Callable[[int], str]]:
    """A table of contexts alone, and the function that names its rows. The arguments are `read_log`'s."""
    table = open_log(source, [*labels, *numbers], least=1 if len(labels) + sum(numbers.values()) == 1 else 2)
    pool, usual = Columns(table), "." if table.separator == "," else None
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in numbers.items()}

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    return context_values(table, label_columns, vector_columns, numbers, read), table.place


def read_log(
    source: str | os.PathLike | pd.DataFrame | Table,
    *,
    arm: str | None = None,
    outcome: str | Sequence[str] | None = None,
    trials: str | None = None,
    hint: str | None = None,
    labels: Sequence[str] = (),
    numbers: Mapping[str, int] | None = None,
    blank: Literal["error", "skip"] = "error",
    decimal: Literal[".", ","] | None = None,
    totals: Literal["error", "skip", "keep"] = "error",
    cumulative: bool | None = None,
) -> Log:
    """Read a log from a DataFrame, or from a CSV, TSV or Parquet file.

    Parameters
    ----------
    arm, outcome, trials
        Column names. One left out is inferred where that is unambiguous.
    hint
        The model's name for its outcome; a column so named is preferred when `outcome` is None.
    labels, numbers
        Context columns: the names of those kept as labels, and the size of each numeric one.
    blank, totals
        What to do with a row that has a blank cell, and with one that totals others.
    decimal
        The decimal mark, for a file that does not show it.
    cumulative
        Whether counts are running totals, of which the latest are kept. By default, counts that look so are refused.
    """
    for option, value, allowed in (
        ("blank", blank, ("error", "skip")),
        ("decimal", decimal, (".", ",", None)),
        ("cumulative", cumulative, (True, False, None)),
        ("totals", totals, ("error", "skip", "keep")),
    ):
        if value not in allowed:
            raise DataError(f"{option}={value!r} is not one of {', '.join(map(repr, allowed))}")
    wanted = [outcome] if isinstance(outcome, str) else list(outcome or ())
    sizes = dict(numbers or {})
    expected = arm, trials, hint, *wanted, *labels, *sizes
    table = source if isinstance(source, Table) else open_log(source, expected)

    # Everything that the caller named is claimed before anything is inferred.
    pool = Columns(table)
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in sizes.items()}
    arm_column = None if arm is None else pool.named(arm)
    trials_column = None if trials is None else pool.named(trials)
    if not wanted and hint and any(key(column.name) == key(hint) for column in pool.free):
        wanted = [hint]
    outcome_columns = {name: pool.named(name) for name in wanted}
    arm_column = pool.well_known("arm") if arm_column is None else arm_column
    trials_column = pool.well_known("trials") if trials_column is None else trials_column
    inferred = None if wanted else pool.well_known("outcome")
    arm_column = pool.last_left("arm") if arm_column is None else arm_column
    if not wanted:
        inferred = pool.last_left("outcome") if inferred is None else inferred
        outcome_columns = {str(inferred.name): inferred}

    usual, counts = "." if table.separator == "," else None, None
    if trials_column is not None and (table.separator or not trials_column.isna().all()):
        counts, usual = to_numbers(trials_column, table.place, decimal, usual, whole=True)

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    arms = labels_of(arm_column, table)
    outcomes = {name: read(column) for name, column in outcome_columns.items()}
    contexts = context_values(table, label_columns, vector_columns, sizes, read)
    tallies = (
        outcomes if trials_column is None or counts is None else {trials_column.name: counts, **outcomes}
    )

    drop = np.zeros(len(arms), bool)
    if totals != "keep":
        days = [column for column in pool.free if words(column.name) and is_bookkeeping(column.name)]
        drop = total_rows(arms, list(tallies.values()), days, counts is not None)
        if totals == "error" and drop.any():
            row = int(drop.argmax())
            raise DataError(
                f'{table.place(row)} (arm "{arm_column.iloc[row]}") looks like a total of other rows; '
                'pass totals="skip" to drop it, or totals="keep" if it is data (--totals)'
            )
    summed = int(drop.sum())
    for name, values in ((arm_column.name, arms), *tallies.items(), *contexts.items()):
        missing = pd.isna(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
        if blank == "error" and (missing := missing & ~drop).any():
            raise DataError(
                f'column "{name}" is blank on {table.place(int(missing.argmax()))} '
                f'({missing.sum()} of {len(arms)} rows); fill it in, or pass blank="skip" (--blank skip)'
            )
        drop |= missing

    whole = Log(
        arms, outcomes, counts, contexts, table.lines, table.separator, int(drop.sum()) - summed, summed
    )
    log = whole.take(~drop)
    if cumulative and log.trials is None:
        raise pool.error("running totals need a column of trials", "name it with trials= (--trials)")
    if trials_column is None:
        check_events(log.arms, log.outcomes, pool, ~drop, outcome is not None, bool(wanted))
    elif log.trials is not None:
        check_counts(log.arms, log.outcomes, log.trials, str(trials_column.name), log.place)
        if cumulative is not False and len(log.arms) > len(log.arms.categories):
            frame = pd.DataFrame({name: values[~drop] for name, values in tallies.items()})
            snapshots = Snapshots(log.arms, log.contexts, frame, pool, ~drop)
            if cumulative:
                return log.take(snapshots.latest(log.place))
            snapshots.refuse_running_totals()
    return log
