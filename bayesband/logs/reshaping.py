"""The rows that `where` picks, with a row for each arm and a column for each measure."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesband.core.labels import folded, listed
from bayesband.core.rows import earlier_equals
from bayesband.errors import DataError
from bayesband.logs.names import are_measures, is_measure, is_named, is_time
from bayesband.logs.options import LogOptions, as_list
from bayesband.logs.table import Table
from bayesband.logs.values.cells import are_blank
from bayesband.logs.values.labels import appearance, as_written, groups, text_of
from bayesband.logs.values.numbers import kind_of


def reshaped(table: Table, options: LogOptions, arms: Sequence = (), contexts: Sequence[str] = ()) -> Table:
    """`arms` and `contexts` are the model's, if those are known."""
    for name, values in (options.where or {}).items():
        table = table.take(_rows_with(table[table.named(name)], as_list(values), options.labels == "keep"))
    if options.wide:
        kept = [*options.columns("time", "id", "strata", "probability"), *(options.where or ()), *contexts]
        names = [name for name in table.names if folded(name) not in map(folded, kept)]
        own, named = (set(map(folded, each)) for each in (arms, options.columns()))
        table = _stacked(table, _by_arm(table, names, own, named))
    measures = [name for name in table.names if name != options.arm and are_measures(table[name])]
    return replace(table, frame=_with_a_column_for_each(table.frame, measures[0])) if measures else table


def _rows_with(column: pd.Series, values: list, is_exact: bool) -> np.ndarray:
    """Labels that look like a value match it too. The reader then asks about any that are spelled in two ways."""
    labels = as_written(column)
    key = str if is_exact else appearance
    found = [key(text_of(label)) for label in [*labels.categories, ""]]
    wanted = [key(text_of("" if value is None else value)) for value in values]
    if absent := set(wanted) - set(found):
        raise DataError(
            f'column "{column.name}" has no value {listed(absent)}; it has {listed(labels.categories)}'
        )
    return np.isin(found, wanted)[labels.codes]


def _by_arm(table: Table, names: list[str], own: set[str], named: set[str]) -> dict[str, dict[str, str]]:
    """For each arm, the measure in each of its columns. A header is an arm, or both, as "A_visitors" is."""
    numbers = [name for name in names if kind_of(table[name]) == "numbers" and not is_time(table[name])]
    numbers = [name for name in numbers if not (is_named("bookkeeping", name) or is_named("segment", name))]
    pairs = {name: _arm_and_measure(name, named) for name in numbers if folded(name) not in own}
    if not any(pairs.values()):
        arms = [name for name in names if folded(name) in own or (name in numbers and not is_measure(name))]
        pairs = {name: (name, "outcome") for name in arms}
    found: dict[str, dict[str, str]] = {}
    # A measure may have an unusual name, if every arm has it.
    arms = sorted({pair[0] for pair in pairs.values() if pair})
    for name in [name for name in numbers if not pairs.get(name)]:
        for arm in arms:
            if arm in name and all(name.replace(arm, other, 1) in numbers for other in arms):
                pairs[name] = arm, name.replace(arm, "", 1).strip(" _-.:()[]")
    for name, pair in pairs.items():
        if pair:
            found.setdefault(pair[0], {})[table.named(name)] = folded(pair[1])
    if len(found) < 2 or len({tuple(sorted(each.values())) for each in found.values()}) > 1:
        needed = 'a column for each arm, or the same ones for each, as in "A_visitors" and "A_orders"'
        raise DataError(f"wide=True needs {needed}. {table.listing}")
    return found


def _arm_and_measure(header: str, named: set[str]) -> tuple[str, str] | None:
    """The shortest start or end of a header that leaves the name of a measure."""
    header = header.rstrip(")]")
    pairs = [(header[: gap.start()], header[gap.end() :]) for gap in re.finditer(r"(?<=\w)[\W_]+", header)]
    pairs += [(second, first) for first, second in pairs]
    pairs = [(arm, measure) for arm, measure in pairs if folded(measure) in named or is_measure(measure)]
    pairs.sort(key=lambda pair: (folded(pair[1]) not in named, is_measure(pair[0]), len(pair[0])))
    return pairs[0] if pairs else None


def _stacked(table: Table, arms: dict[str, dict[str, str]]) -> Table:
    measures = list(next(iter(arms.values())).values())
    taken = {folded(name) for own in arms.values() for name in own} | {"arm", *measures}
    others = [name for name in table.names if folded(name) not in taken]
    frame = table.frame.reset_index(drop=True)
    frames = [frame[[*others, *own]].rename(columns=own).assign(arm=arm) for arm, own in arms.items()]
    long = pd.concat(frames)[[*others, "arm", *measures]].sort_index(kind="stable")
    is_filled = ~np.all([are_blank(long[each]) for each in measures], axis=0).reshape(-1, len(arms))
    # A blank is no pull if it pads a shorter column, or if each row is one arm's, or where counts would stand.
    if (is_filled[1:] <= is_filled[:-1]).all() or (is_filled.sum(axis=1) == 1).all() or len(measures) > 1:
        long = long[is_filled.ravel()]
    long.index = table.frame.index[long.index]
    return replace(table, frame=long)


def _with_a_column_for_each(long: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rows such as "visitors" and "orders" as columns, if the last column has one number for each."""
    keys = [each for each in long.columns[:-1] if each != name]
    cells = groups([as_written(long[each]).codes for each in keys] or [np.zeros(len(long))])
    pairs = pd.MultiIndex.from_arrays([cells, long[name].astype(str)])
    if pairs.has_duplicates or kind_of(long.iloc[:, -1]) != "numbers" or cells.max() == 0:
        return long
    measures = long.iloc[:, -1].set_axis(pairs).unstack()
    return long.loc[earlier_equals(cells) == 0, keys].assign(
        **{each: measures[each].to_numpy() for each in measures}
    )
