"""What tells two rows of one arm apart: a time, an id, or a label.

Rows that differ only by a label may be parts of a whole, or the same users again.
"""

import contextlib
import itertools

import numpy as np
import pandas as pd
import scipy.sparse

from bayesband.core.finding import Finding
from bayesband.core.labels import listed
from bayesband.errors import DataError
from bayesband.limits import MOST_STRATA
from bayesband.logs.log import Log
from bayesband.logs.names import is_named, is_time
from bayesband.logs.questions import Question, Reading, if_
from bayesband.logs.values.cells import are_blank, first_cells
from bayesband.logs.values.labels import texts_of
from bayesband.logs.values.numbers import kind_of, unit_of
from bayesband.logs.values.times import times_if_any

_MOST_BLANKS = 0.2  # Of a column of dates that is the time.
LEAST_TRIALS = 20  # For two equal counts to be more than a coincidence.


def are_the_same_users(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether two numbers of trials are close enough for that."""
    return np.isclose(one, other, rtol=0.01) & (one >= LEAST_TRIALS)


def are_planned(trials: np.ndarray) -> bool:
    """Round numbers recur by design."""
    return not (trials % 10 > 0).any()


def _spare(log: Log) -> list[str]:
    return log.schema["keys"] + log.schema.unused if len(log) else []


def spare_times(log: Log) -> list[str]:
    """The columns that say when, but are not the time."""
    return [name for name in _spare(log) if name != log.table.source and is_time(log.table[name])]


def all_times(log: Log) -> list[str]:
    """Every column that says when."""
    return log.schema["time"] + spare_times(log)


def spare_labels(log: Log) -> list[str]:
    """The other columns that sort the rows into kinds."""
    times = spare_times(log)
    others = [name for name in _spare(log) if name not in times]
    return [name for name in others if name == log.table.source or _has_labels(log, name)]


def lone_segments(log: Log) -> list[str]:
    """The columns that name one segment in every row, as in an export for one device."""
    names = [name for name in _spare(log) + log.schema["where"] if is_named("segment", name)]
    return [name for name in names if log.table[name].nunique() == 1]


def _has_labels(log: Log, name: str) -> bool | np.bool_:
    column = log.table[name]
    kind = kind_of(column)
    if not kind or is_named("id", name):
        return False
    recurs = column.head(10_000).nunique() <= min(len(log) / 2, MOST_STRATA)
    if kind == "text" or is_named("segment", name) or is_named("metric", name):
        return recurs or (kind == "text" and log.schema.has_trials and not unit_of(first_cells(column)[0]))
    # Other numbers are labels only where each arm has counts for each.
    is_summed = recurs and log.schema.has_trials
    return is_summed and pulls_by(log, log.arms.codes, log.as_written(name).codes).all()


def pulls_by(log: Log, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A table of the pulls by two codes, each counted from its least."""
    positions = tuple((each - each.min()).astype(np.int32) for each in (rows, columns))
    return scipy.sparse.coo_array((log.pulls, positions)).toarray()


def dates(log: Log) -> list[str]:
    """Where the log has no time, the columns of dates that may be it.

    A date of conversion is mostly blank. One of export, or of an arm's launch, is the same in all an arm's rows.
    """
    found = []
    step = max(len(log) // 5000, 1)
    for name in spare_times(log) if log.options.time is None and not log.schema["time"] else ():
        some = log.table[name].iloc[::step]
        if _holds_dates(some) and are_blank(some).mean() <= _MOST_BLANKS:
            varies = some.groupby(log.arms.codes[::step]).nunique().max() > 1
            found += [name] if varies or is_named("plain date", name) else []
    return found


def second_dates(log: Log) -> list[str]:
    """The columns of dates that tell an arm's counts for one time apart, as that of the export does."""
    time = log.schema["time"]
    others = [name for name in log.schema["keys"] if time and is_time(log.table[name])]
    others = [name for name in others if not is_named("hour", name)]
    return [name for name in others if _holds_dates(log.table[name]) and _are_crossed(log, time, name)]


def _holds_dates(column: pd.Series) -> bool:
    times = times_if_any(column.head(50), True, False)
    return bool(times and times.are_dates)


def _are_crossed(log: Log, time: list[str], other: str) -> bool:
    """Whether neither follows from the other, as a day does from a timestamp."""
    return log.cells(*time, other).max() > max(log.cells(*time).max(), log.cells(other).max())


def infer_keys(log: Log) -> None:
    """Settle the schema's time and keys. A log's one clear column of dates is its time, with any column of hours."""
    schema = log.schema
    days = dates(log)
    pairs = itertools.combinations(days, 2)
    if schema.has_trials and any(_are_crossed(log, [one], other) for one, other in pairs):
        cause = f"{listed(days)} hold dates, and one may be that of an export which restates earlier days"
        readings = [if_(f'"{name}" is when the arms were played', time=name) for name in days]
        raise Question(cause, *readings)
    hours = [name for name in schema.usual("hour") if name not in days][:1]
    for names in (days + hours, days) if len(days) == 1 else ():
        with contextlib.suppress(DataError, TypeError):
            schema.roles["time"] = schema["time"] or (names if log.times_in(*names).known.all() else [])
    for name in log.needs.periods:
        if not (schema["time", "id"] or name in schema.contexts):
            readings = [if_(f'"{each}" says when', time=each) for each in spare_times(log)]
            raise Question(f'the log has no column named "{name}", and no clear time', *readings)
    if schema.has_trials:
        cells = log.cells(*schema["time"]).max()
        others = spare_times(log) + spare_labels(log)
        schema.roles["keys"] = [name for name in others if log.cells(*schema["time"], name).max() > cells]
    if schema["time"] and set(hours) & set(schema["keys"]):
        message = f'"{hours[0]}" also says when, so the time alone may match the wrong counts; name both'
        schema.findings.append(Finding("data", "another time", f"{message} in time= (--time twice)", False))
    likely = {"time": dates(log), "probability": schema.usual("probability")}
    schema.suggested |= {role: names[0] for role, names in likely.items() if names and not schema[role]}
    for name in open_labels(log):
        _require_parts(log, name)


def open_labels(log: Log) -> list[str]:
    """Those that the user has not settled, and that do more than restate the arm or an event's outcome."""
    found = []
    for name in spare_labels(log) if log.options.strata is not False else ():
        codes = log.as_written(name).codes
        by_arm = pulls_by(log, log.arms.codes, codes) > 0
        by_outcome = pulls_by(log, 1 * (log.outcome == 0), codes) > 0
        names_the_arm = by_arm.sum(axis=0).max() == by_arm.sum(axis=1).max() == 1
        names_the_outcome = len(by_outcome) > by_outcome.sum(axis=0).max() and not log.schema.has_trials
        if by_arm.shape[1] > 1 and not (names_the_arm or names_the_outcome):
            found.append(name)
    return found


def one_of(log: Log, name: str) -> list[Reading]:
    """A reading for each of a column's first labels."""
    labels = texts_of(log.as_written(name).unique().dropna())[:5]
    return [if_(f'only "{label}" counts', where={name: label}) for label in labels]


def _require_parts(log: Log, name: str) -> None:
    """Refuse labels that seem to name metrics or experiments, or two of which have the most trials in each arm and day.

    Segments may be of one size, so they must have exactly the same trials, and not by design.
    """
    labels = log.as_written(name)
    is_key = name in log.schema["keys"] and name != log.table.source
    cells = log.cells(*all_times(log)) if is_key else log.arms.codes
    trials = pulls_by(log, cells, labels.codes)
    # A later export has days that an earlier one lacks.
    is_shared = (trials.max(axis=1) >= LEAST_TRIALS) & (np.count_nonzero(trials, axis=1) > 1)
    trials = trials[is_shared]
    most = trials.max(axis=1, keepdims=True)
    is_most = are_the_same_users(trials, most)
    if is_named("segment", name):
        is_most = (trials == most) & (not are_planned(most))
    are_equal = is_key and (is_most.sum(axis=0) > 0.8 * is_shared.sum()).sum() > 1
    share = np.mean([is_named("a metric", each) for each in labels.categories])
    are_metrics = is_named("metric", name) or (is_key and share > 0.5)
    if are_equal or are_metrics:
        why = "have the same trials, as the same users would" if are_equal else "may be metrics or tests"
        strata = [*log.schema["strata"], name] if log.schema["strata"] else name
        as_parts = if_("they are parts of one experiment", not (are_equal and are_metrics), strata=strata)
        cause = f'the rows for {listed(labels.categories)} in column "{name}" {why}'
        raise Question(cause, *one_of(log, name), as_parts)
