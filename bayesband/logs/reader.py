"""From a file or a table to a `Log`: infer its schema, account for every row, and check the rest."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.core.labels import folded
from bayesband.errors import DataError, LimitError
from bayesband.limits import LARGEST_COUNT
from bayesband.logs.by_name import by_the_models_names
from bayesband.logs.files.sources import Source, read_file, read_table
from bayesband.logs.guesses import keys, repeats, roles, rows, totals
from bayesband.logs.log import COUNTS, Log
from bayesband.logs.names import is_familiar, mentions
from bayesband.logs.needs import Needs
from bayesband.logs.options import LogOptions
from bayesband.logs.questions import Question, if_
from bayesband.logs.reshaping import reshaped
from bayesband.logs.schema import EXTRAS
from bayesband.logs.table import Table
from bayesband.logs.values import cells, labels, times
from bayesband.logs.values.numbers import is_number, to_numbers, unit_of

_LONE_ARM = "(the action)"


def opener(source: Source, expected: list[str], least: int = 2) -> Callable[[LogOptions], Table]:
    """A function that gives the table, and parses it once. The `expected` columns help to find its header."""

    def is_header(name: str) -> bool:
        return folded(name) in map(folded, expected) or is_familiar(name)

    @functools.cache
    def parsed(sheet: str | int | None, encoding: str | None) -> Table:
        return read_table(source, functools.partial(read_file, sheet, encoding, is_header, least))

    return lambda options: parsed(options.sheet, options.encoding)


def read_log(whole: Table, options: LogOptions, needs: Needs) -> Log:
    if len(needs.are_whole) > len(needs.outcomes):
        raise DataError("a log has scalar outcomes in each row; give others to update()")
    table = reshaped(whole, options, needs.arms, [*needs.labels, *needs.sizes])
    table, options, needs = by_the_models_names(table, options, needs)
    if needs.lone_arm:
        options = replace(options, arm=_LONE_ARM)
        table = table.with_column(_LONE_ARM, pd.Categorical([needs.lone_arm]).repeat(len(table)))
    log = Log(table, roles.named_roles(table, options), options, needs)
    if len(table) < len(whole) and not options.wide:
        log.schema.skipped["outside the filter"] = len(whole) - len(table)
    roles.infer_roles(log)
    if needs.takes_numbers:
        log = _with_values_as_numbers(log)
    rows.infer_rows(log)
    _require_clear_labels(log)
    log = _without_blanks(totals.without_totals(log))
    if not len(log):
        message = "the log has a header but no rows to use, so nothing was learned from it"
        log.schema.findings.append(Finding("data", "no rows", message, undermines=False))
        return log
    _require_counts(log)
    keys.infer_keys(log)
    return repeats.without_repeats(log)


def _with_values_as_numbers(log: Log) -> Log:
    """The column of arms may hold values of the action, beside any labels."""
    [name] = log.schema["arm"]
    column, written = log.table[name], log.as_written(name)
    own = {folded(label) for label in log.needs.arms if isinstance(label, str)}
    cells = map(str, written.categories)
    are_values = [bool(is_number(each) or unit_of(each)) and folded(each) not in own for each in cells]
    is_value = np.append(are_values, False)[written.codes].astype(bool)
    if column.dtype.kind in "biuf" or not is_value.any():
        return log
    usual = "." if log.table.separator == "," else None
    values = to_numbers(column.where(is_value), log.table.place, log.options.decimal, usual)
    return replace(log, table=log.table.with_column(name, column.astype(object).mask(is_value, values)))


def _are_unseen(log: Log, position: int) -> bool:
    """Whether the blanks of one of several outcomes are not seen yet. With no 0 in its column, they may be zeros."""
    needs, names = log.needs, log.schema.outcomes
    values = log.numbers(names[position])
    if log.options.blank == "skip" or needs.are_amounts[position] or (values <= 0).any():
        return True
    follow_failures = any(np.array_equal(log.numbers(name) == 0, np.isnan(values)) for name in names)
    return not (needs.have_atoms[position] or follow_failures or mentions("amount", names[position]))


def _without_blanks(log: Log) -> Log:
    schema = log.schema
    numeric = schema["outcome", "mean", *COUNTS, *EXTRAS] * (log.options.blank != "zero")
    blanks = {name: cells.are_blank(log.table[name]) for name in numeric}
    if log.options.success is not None:  # "None" may then be a failure.
        blanks[schema.outcomes[0]] = np.isnan(log.outcome)
    parts = schema.outcomes if numeric and len(log.needs.outcomes) > 1 and not schema.has_trials else ()
    if parts:
        shows_nothing = np.all([blanks[name] for name in parts], axis=0)
        for position, name in enumerate(parts):
            if blanks[name].any() and _are_unseen(log, position):
                blanks[name] = shows_nothing
    # No pulls have no mean, and one has no spread.
    for name in schema["mean", "variance", "sd"] if numeric else ():
        blanks[name] = blanks[name] & (log.pulls > (0 if name in schema["mean"] else 1))
    blanks[schema["arm"][0]] = log.arms.isna()
    for context, values in log.contexts.items():
        blanks[schema.contexts[context][0]] = pd.DataFrame(values).isna().any(axis=1).to_numpy()
    if schema["time"]:
        when = times.joined(*(log.table[name] for name in schema["time"]))
        blanks[schema["time"][0]] = cells.are_blank(when)
    for name, is_blank in blanks.items():
        if is_blank.any() and log.options.blank != "skip":
            cell = log.table[name].iloc[is_blank.argmax()]
            spelling = f' ("{cell}")' if isinstance(cell, str) and cell.strip() else ""
            unknown = "it is not yet seen" if name in parts else "it is unknown, and its whole row is to go"
            merged = ". If a spreadsheet's cells were merged, fill them down" * (
                name in schema["arm", "time"]
            )
            raise Question(
                f'column "{name}" is blank{spelling} on {log.table.place(is_blank.argmax())} ({is_blank.sum()} of '
                f"{len(log)} rows){merged}",
                if_("a blank means none", name not in schema["arm", "time"], blank="zero"),
                if_(unknown, blank="skip"),
                if_(f'"{cell}" is a label', spelling and name not in numeric, labels="keep"),
            )
    return log.without(functools.reduce(np.logical_or, blanks.values()), "with a blank cell")


def _require_counts(log: Log) -> None:
    schema = log.schema
    successes = schema["outcome"] if log.needs.is_trial and schema.has_trials else []
    for name in schema[*COUNTS, "conversions"] + successes:
        values = log.numbers(name)
        if (is_bad := (values < 0) | (values % 1 > 0) | (values > LARGEST_COUNT)).any():
            row = int(is_bad.argmax())
            cell = f'{values[row]:.15g} in column "{name}" ({log.table.place(row)})'
            if values[row] > LARGEST_COUNT:
                raise LimitError(f"{cell} is past the largest count, 2^53")
            cause = f"{cell} is not a count; trials, successes and weights are whole numbers from 0 up, and not rates"
            raise Question(cause, if_("a point marks thousands", decimal=","))


def _require_clear_labels(log: Log) -> None:
    """Labels that look alike are refused, unless the model has them both."""
    schema, needs = log.schema, log.needs
    for name in schema["arm", "id"]:
        labels.require_all_digits(log.table[name], log.table.place)
    columns = dict.fromkeys(schema["strata", "where"], ()) | {schema["arm"][0]: needs.arms}
    columns |= {
        schema.contexts[name][0]: own for name, own in needs.labels.items() if name in schema.contexts
    }
    for name, own in columns.items():
        values = log.labels(name, own)
        if log.options.labels == "error" and (pair := labels.look_alikes(values)):
            both = " and ".join(f'"{each}" ({log.table.place((values == each).argmax())})' for each in pair)
            cause = f'labels {both} in column "{name}" look alike, as {pair!a}'
            if not set(map(str, pair)) <= set(map(str, own)):
                as_one = if_("they are one", labels="merge")
                raise Question(cause, as_one, if_("they are different", labels="keep"))
            message = f'{cause}. The model has both, so if they are different, pass labels="keep"'
            schema.findings.append(Finding("data", f"labels in {name}", message))
