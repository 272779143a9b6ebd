"""From a file or a table to a `Log`."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.logs import metadata, readings, suspicions
from bayesband.logs.cells import context_values, labels_of
from bayesband.logs.checks import TOTAL, check_whole, subtotal_rows, total_rows
from bayesband.logs.columns import KNOWN, Columns, is_bookkeeping, is_id, is_known, key, words
from bayesband.logs.counts import as_counts
from bayesband.logs.log import Log
from bayesband.logs.numbers import is_missing, mark_shown_by, matches, to_numbers
from bayesband.logs.options import LogOptions
from bayesband.logs.roles import Roles, assign_roles
from bayesband.logs.rounds import RoundColumns, item_column, read_rounds, round_columns
from bayesband.logs.sums import Pull, is_log
from bayesband.logs.table import Table, read_table, without_unused

_LONE_ARM = "(the action)"

_MOST_ROWS_OF_COUNTS = 10_000  # A longer log of 0s and 1s is taken for events without a further look.


def open_log(
    source: str | os.PathLike | pd.DataFrame,
    names: Iterable[Any],
    least: int = 2,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Table:
    """Parse a log, for `read_log`. The `names` of expected columns help to find its header."""
    given = {key(name) for name in names if name}

    def is_header(name: str) -> bool:
        return key(name) in given or any(is_known(role, name) for role in KNOWN)

    return read_table(source, is_header, least, sheet, encoding)


def likely_arms(table: Table, arm: str | None, totals: str, others: Sequence[str] = ()) -> list[str]:
    """A cheap guess at the arms, for a caller who cannot yet say which columns matter besides the `others`."""
    pool = Columns(table)
    for name in others:
        pool.named(name)
    known = [column for column in pool.free if is_known("arm", column.name)]
    arm = arm or (None if known else item_column(pool))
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
    source: str | os.PathLike,
    labels: Sequence[str],
    numbers: Mapping[str, int],
    decimal: Any = None,
    encoding: str | None = None,
) -> tuple[dict[str, pd.Categorical | np.ndarray], Callable[[int], str]]:
    """A table of contexts alone, and the function that names its rows. The arguments are `read_log`'s."""
    table = open_log(
        source,
        [*labels, *numbers],
        least=1 if len(labels) + sum(numbers.values()) == 1 else 2,
        encoding=encoding,
    )
    pool = Columns(table)
    usual = "." if table.separator == "," else None
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in numbers.items()}

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    return context_values(table, label_columns, vector_columns, numbers, read), table.place


def read_log(
    source: str | os.PathLike | pd.DataFrame | Table,
    options: LogOptions,
    *,
    hint: str | None = None,
    pull: Pull = Pull(),  # noqa: B008
    labels: Sequence[str] = (),
    numbers: Mapping[str, int] | None = None,
    periods: Sequence[str] = (),
) -> Log:
    """Read a log. The keywords describe the model.

    Parameters
    ----------
    hint, pull
        The model's name for its outcome, which is preferred when `outcome` is None; and what a pull shows.
    labels, numbers
        Context columns: the names of those kept as labels, and the size of each numeric one.
    periods
        The labels that the time can give, where the log has no column for them.
    """
    sizes = dict(numbers or {})
    named_columns = options.columns("arm", "trials", "weight", "time", "id", "probability", "strata")
    expected = [hint, *named_columns, *options.outcomes, *labels, *sizes]
    table = (
        source
        if isinstance(source, Table)
        else open_log(source, expected, 2, options.sheet, options.encoding)
    )
    if pull.lone_arm:
        options = replace(options, arm=_LONE_ARM)
        table = replace(
            table,
            columns=[*table.columns, pd.Series(pull.lone_arm, table.columns[0].index, "category", _LONE_ARM)],
        )
    pool = Columns(table)
    for name in () if pull.shows_several else filter(None, (options.round, options.chosen)):
        pool.named(name)  # Each row is a round here, so they say nothing.
    of_rounds = round_columns(pool, options.round, options.chosen, expected) if pull.shows_several else None
    if of_rounds:
        if options.trials or options.weight or options.cumulative:
            raise DataError(
                "a log of rounds has each outcome that was seen, so it takes no trials, weight or running totals"
            )
        options = replace(options, trials=False, arm=options.arm or item_column(pool))
    labels = [
        name for name in labels if name not in periods or (pool.find(name) and key(name) != key(options.time))
    ]
    roles = assign_roles(pool, options, hint, labels, sizes, pull)
    if (options.squares or options.conversions) and (roles.trials is None or pull.is_trial):
        why = (
            "a count of successes has none" if pull.is_trial else "name their trials with trials= (--trials)"
        )
        raise pool.error("squares and conversions go with totals", why)

    whole = _as_written(table, roles, sizes, options.decimal)
    is_total = _totals(whole, roles, pool, options.totals)
    is_blank = _blanks(whole, roles, ~is_total, options.blank)
    kept = ~(is_total | is_blank)
    log = replace(whole.take(kept), skipped=int(is_blank.sum()), totals=int(is_total.sum()))

    contexts = [each for each in log.contexts.values() if isinstance(each, pd.Categorical)]
    rows = readings.Rows(log.arms, contexts, pool, kept)
    (name, values), *other_outcomes = log.outcomes.items()
    is_guess = options.trials is None and options.weight is None and not options.cumulative
    if is_guess and roles.trials is None and not other_outcomes:
        readings.require_events(rows, name, values, options.outcome is not None, not roles.outcome_is_guessed)
    shows_sums = options.conversions or any(role == "squares" for role, _ in roles.extras)
    shows_sums = shows_sums or any(is_log(column.name) for column in roles.outcomes.values() if pull.logged)
    if is_guess and roles.trials is not None and log.trials is not None and not shows_sums:
        are_trials = readings.are_trials(rows, roles.trials, log.trials, roles.outcomes[name], values, pull)
        if not are_trials:
            roles.trials = None
            roles.extras = {}
            log = replace(log, trials=None, extras={})
    if pull.is_amount and roles.outcome_is_guessed:
        readings.require_amount(rows, name, values)

    if roles.weight is not None and log.weights is not None:
        check_whole(roles.weight.name, log.weights, log.place)
    if options.cumulative and log.trials is None:
        raise pool.error("running totals need a column of trials", "name it with trials= (--trials)")
    log = _with_metadata(replace(log, are_successes=pull.is_trial), pool, kept, options)
    if of_rounds:
        log = replace(log, rounds=read_rounds(of_rounds, kept, log.place))
    named = {
        role: column.name
        for role, column in zip(RoundColumns._fields, of_rounds or (), strict=False)
        if column is not None
    }
    found = _findings(log, roles, pool, kept)
    if is_guess and roles.trials is None and pull.is_trial and len(values) <= _MOST_ROWS_OF_COUNTS:
        found += readings.unnamed_trials(rows, name)
    log = replace(log, columns=roles.names() | named, findings=tuple(found))
    if options.time is None:
        log = _with_inferred_time(log, pool, kept, options.dayfirst)
    for name in periods:
        if not (log.times or options.time or options.id or pool.find(name)):
            raise pool.error(
                f'the log has no column named "{name}"', "name its column of dates with time= (--time)"
            )
    return log if log.trials is None else as_counts(log, roles, pool, kept, options.cumulative, pull, periods)


def _as_written(table: Table, roles: Roles, sizes: Mapping[str, int], decimal: str | None) -> Log:
    """Every row, with NaN or a missing label for each blank."""
    usual = "." if table.separator == "," else None
    if roles.trials is not None and table.separator:
        usual = usual or mark_shown_by([*roles.outcomes.values(), *roles.extras.values()])
    if roles.trials is not None and not table.separator and roles.trials.isna().all():
        roles.trials = None
    # Whole numbers show the decimal mark where others may not, so they are read first.
    trials = weights = None
    if roles.trials is not None:
        trials, usual = to_numbers(roles.trials, table.place, decimal, usual, whole=True)
    if roles.weight is not None:
        weights, usual = to_numbers(roles.weight, table.place, decimal, usual, whole=True)

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    outcomes = {name: read(column) for name, column in roles.outcomes.items()}
    extras = {
        extra: to_numbers(column, table.place, decimal, usual, extra[0] == "conversions")[0]
        for extra, column in roles.extras.items()
    }
    contexts = context_values(table, roles.labels, roles.vectors, sizes, read)
    arms = labels_of(roles.arm, table)
    return Log(arms, outcomes, trials, weights, contexts, table.lines, table.separator, extras)


def _rows_of(column: pd.Series, kept: np.ndarray) -> pd.Series:
    return column if kept.all() else without_unused(column[kept])


def _with_inferred_time(log: Log, pool: Columns, kept: np.ndarray, dayfirst: bool | None) -> Log:
    """A log's one clear column of dates is its time. Several, or one with blanks or two readings, are only noted."""
    candidates = [
        column for column in pool.times() if metadata.may_be_the_time(_rows_of(column, kept), log.arms)
    ]
    if len(candidates) == 1:
        [dates] = candidates
        hours = metadata.finer_time(dates, pool)
        for column in [dates] if hours is None else [metadata.joined_time(dates, hours), dates]:
            times = metadata.dates_in(_rows_of(column, kept), dayfirst)
            if times and times.known.all():
                likely = {role: name for role, name in log.likely.items() if role != "time"}
                columns = log.columns | {"time": column.name}
                return replace(log, times=times, time_is_inferred=True, likely=likely, columns=columns)
    unused = {}
    for column in candidates:  # Either order of day and month groups the rows alike.
        rows = _rows_of(column, kept)
        if times := metadata.dates_in(rows, True) or metadata.dates_in(rows, False):
            unused[str(column.name)] = metadata.days_of(times)
    return replace(log, unused_dates=unused)


def _with_metadata(log: Log, pool: Columns, kept: np.ndarray, options: LogOptions) -> Log:
    """The log with its times, ids, probabilities and strata. They are read last, since a row of totals has none."""
    named = {role: _rows_of(column, kept) for role, column in pool.metadata.items()}
    likely = metadata.likely_columns(pool, log.kind == "events")
    log = replace(
        log, likely={role: str(column.name) for role, column in likely.items() if role not in named}
    )
    if "time" in named:
        log = replace(
            log, times=metadata.times_of(named["time"], log.place, options.dayfirst, options.decimal)
        )
    if "strata" in named:
        log = replace(log, strata=named["strata"].to_numpy(object))
    if "id" in named:
        log = replace(log, ids=metadata.ids_of(named["id"], log.place))
    if "probability" in named:
        chances = named["probability"]
        # No probability has thousands, so a comma in one is its decimal mark.
        usual = "," if matches(chances.head(1000), lambda cells: cells.str.contains(",")).any() else "."
        log = replace(log, probabilities=to_numbers(chances, log.place, options.decimal, usual)[0])
    return log


def _totals(log: Log, roles: Roles, pool: Columns, totals: str) -> np.ndarray:
    """A mask of the rows to drop as totals of others."""
    if totals == "keep":
        return np.zeros(len(log.arms), bool)
    days = [column for column in pool.free if words(column.name) and is_bookkeeping(column.name)]
    days += roles.metadata.values()
    if log.trials is None and log.weights is not None:  # Grouped rows add up in their weights alone.
        found = total_rows(log.arms, [log.weights], days, True)
    else:
        tallies = [each for each in (log.trials, *log.outcomes.values()) if each is not None]
        found = total_rows(log.arms, tallies, days, log.trials is not None)
        if log.trials is not None and not pool.has_ids:
            labels = [*pool.times(), *pool.labels(), *roles.labels.values()]
            found |= subtotal_rows(log.arms, tallies, labels, ~found)
    if totals == "error" and found.any():
        row = int(found.argmax())
        raise DataError(
            f'{log.place(row)} (arm "{roles.arm.iloc[row]}") looks like a total of other rows; '
            'pass totals="skip" to drop it, or totals="keep" if it is data (--totals)'
        )
    return found


def _blanks(log: Log, roles: Roles, among: np.ndarray, blank: str) -> np.ndarray:
    """A mask of the rows to drop for a blank cell. Under ``blank="zero"`` it fills in the numbers instead."""
    contexts = {**roles.labels, **{name: columns[0] for name, columns in roles.vectors.items()}}
    pairs = [(roles.arm, log.arms), (roles.trials, log.trials), (roles.weight, log.weights)]
    pairs += [(column, log.outcomes[name]) for name, column in roles.outcomes.items()]
    pairs += [(column, log.extras[extra]) for extra, column in roles.extras.items()]
    pairs += [(column, log.contexts[name]) for name, column in contexts.items()]
    if "time" in roles.metadata:
        blanks = metadata.are_blank(roles.metadata["time"])
        pairs.append((roles.metadata["time"], pd.Categorical.from_codes(-blanks.astype(np.int8), ["a time"])))
    found = np.zeros(len(log.arms), bool)
    for column, values in pairs:
        if column is None or values is None:
            continue
        is_number = isinstance(values, np.ndarray)
        missing = among & (pd.isna(values) if values.ndim == 1 else np.isnan(values).any(axis=1))
        if blank == "zero" and is_number:
            np.nan_to_num(values, copy=False)
        elif blank == "skip":
            found |= missing
        elif missing.any():
            raise _blank_error(column, missing, log, is_number)
    return found


def _blank_error(column: pd.Series, missing: np.ndarray, log: Log, is_number: bool) -> DataError:
    row = int(missing.argmax())
    cell = column.iloc[row]
    spelling = f' ("{cell}")' if isinstance(cell, str) and is_missing(cell.strip()) and cell.strip() else ""
    as_zero = 'pass blank="zero" (--blank zero) if a blank means none; ' if is_number else ""
    return DataError(
        f'column "{column.name}" is blank{spelling} on {log.place(row)} ({missing.sum()} of {len(missing)} rows). '
        f'Fill it in; {as_zero}or pass blank="skip" (--blank skip) if it is unknown. Skipping drops the whole row, '
        "with all its pulls"
    )


def _findings(log: Log, roles: Roles, pool: Columns, kept: np.ndarray) -> list[Finding]:
    labelled = [
        (roles.arm, log.arms),
        *((column, log.contexts[name]) for name, column in roles.labels.items()),
    ]
    found = [suspicions.look_alikes(column.name, labels, log.place) for column, labels in labelled]
    if log.kind == "events":
        found += [
            suspicions.repeated_id(each[kept], log.arms, log.place) for each in pool.free if is_id(each.name)
        ]
    if log.trials is not None and (named := pool.metadata.get("time")) is not None:
        other = metadata.finer_time(named, pool)
        found.append(None if other is None else suspicions.other_time(named, other))
    if not len(log.arms):
        message = "the log has a header but no rows to use, so nothing was learned from it"
        found.append(Finding("data", "no rows", message, undermines=False))
    return list(filter(None, found))
