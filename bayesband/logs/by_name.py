"""What a model's own names say of a log's columns, before anything is guessed."""

import copy
from dataclasses import replace

import numpy as np

from bayesband.core.labels import folded, listed
from bayesband.errors import DataError
from bayesband.logs.guesses import roles
from bayesband.logs.guesses.rows import AS_EVENTS
from bayesband.logs.names import is_named
from bayesband.logs.needs import Needs
from bayesband.logs.options import LogOptions
from bayesband.logs.questions import Question, if_
from bayesband.logs.table import Table
from bayesband.logs.values import labels
from bayesband.logs.values.numbers import kind_of, to_numbers, usual_mark
from bayesband.model.reading.response import Response


def by_the_models_names(table: Table, options: LogOptions, needs: Needs) -> tuple[Table, LogOptions, Needs]:
    if needs.response:
        table, options = _with_the_response(
            table, options, needs.response, [*needs.labels, *needs.sizes, needs.arm_column]
        )
    if needs.arm_column and table.find(needs.arm_column) and not options.arm:
        options = replace(options, arm=needs.arm_column)
    if needs.action and not options.arm:
        options, needs = _with_the_action(table, options, needs)
    if len(needs.outcomes) > 1:
        needs = _with_its_outcomes(table, options, needs)
    return table, options, needs


def _with_the_response(
    table: Table, options: LogOptions, response: Response, predictors: list
) -> tuple[Table, LogOptions]:
    """The outcome takes the place of the columns that a formula makes it of."""
    says_its_rows = options.trials is not None or options.columns("failures", "weight")
    if response.trials and table.find(response.trials) and not says_its_rows:
        options = replace(options, trials=response.trials)
    if not response.columns:
        return table, options
    named = list(map(folded, options.columns("outcome", "mean")))
    if table.find(response.name) and named in ([], [folded(response.name)]):
        return table, options if named else replace(options, outcome=response.name)
    has_columns = all(map(table.find, response.columns)) and set(named) <= set(map(folded, response.columns))
    is_by_pull = options.success is None and not options.columns("trials", "failures", "mean")
    if response.takes_numbers:
        if not has_columns:
            return table, options
        column = table.named(next(iter(response.columns)))
        if not is_by_pull or kind_of(table[column]) != "text":
            return table, options if named else replace(options, outcome=column)
    if not (has_columns and is_by_pull):
        raise DataError(
            f"the model's outcome is {response.name}. So a log needs the column {listed(response.columns)} with a row "
            "for each pull, and no other outcome=, success= or trials=; or else that outcome itself, in a column named "
            f'"{response.name}". {table.listing}'
        )
    return _encoded(table, options, response, predictors)


def _encoded(
    table: Table, options: LogOptions, response: Response, predictors: list
) -> tuple[Table, LogOptions]:
    headers = list(map(table.named, response.columns))
    sizes = [name for name in table.names if is_named("trials", name) and name not in (*headers, *predictors)]
    if sizes and options.trials is None:
        cause = (
            f'a row may sum up "{sizes[0]}" pulls, but {response.name} needs each pull\'s {listed(headers)}'
        )
        raise Question(cause, AS_EVENTS)
    given = {}
    for (name, levels), header in zip(response.columns.items(), headers, strict=True):
        if levels is None:
            usual = "." if table.separator == "," else usual_mark([table[header]], [])
            given[name] = to_numbers(table[header], table.place, options.decimal, usual)
            given[name] = np.nan_to_num(given[name]) if options.blank == "zero" else given[name]
        else:
            given[name] = labels.merged(labels.as_written(table[header]), levels, labels.spaced)
    outcome = response.encoded(given, table.place)
    if options.blank == "zero" and np.isnan(outcome).any():
        raise DataError(f"a blank has no value of {response.name}; fill it in, or skip its row")
    spent = [header for name, header in zip(response.columns, headers, strict=True) if name not in predictors]
    encoded = replace(table, frame=table.frame.drop(columns=spent)).with_column(response.name, outcome)
    return encoded, replace(options, outcome=response.name)


def _with_the_action(table: Table, options: LogOptions, needs: Needs) -> tuple[LogOptions, Needs]:
    """Columns that have the action's names give the arm. Unless that is one number, they are read as contexts are."""
    if not all(roles.has_entries(table, name) for name in needs.action):
        return options, needs
    first, *others = needs.action
    is_one_column = not others and needs.action[first] == 1
    if is_one_column and (needs.takes_numbers or kind_of(table[table.named(first)]) == "text"):
        return replace(options, arm=first), needs
    needs = copy.copy(needs)
    needs.sizes = needs.sizes | needs.action
    needs.lone_arm = "by its values"
    return options, needs


def _with_its_outcomes(table: Table, options: LogOptions, needs: Needs) -> Needs:
    """A log may have only some of the outcomes. It must say so, since another may just have another name."""
    own = {folded(name): name for name in needs.outcomes}
    named = list(map(folded, options.columns("outcome")))
    if named and set(named) <= set(own):
        return needs.of_some([own[name] for name in named])
    present = [name for name in needs.outcomes if table.find(name)]
    has_sums = options.columns("trials", "mean") or any(is_named("trials", name) for name in table.names)
    if not (named or has_sums) and 0 < len(present) < len(own):
        lacking = listed(name for name in needs.outcomes if name not in present)
        raise Question(
            f"the log has no column named {lacking}; rename a column, or name one for each outcome. {table.listing}",
            if_("that was not seen", outcome=present if present[1:] else present[0]),
        )
    return needs
