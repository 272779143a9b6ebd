"""The rows that `where` picks, and a column for each arm as a row for each."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesband.core.labels import folded, listed
from bayesband.errors import DataError
from bayesband.logs.options import LogOptions, as_list
from bayesband.logs.schema.names import are_measures, is_measure, is_named, is_time
from bayesband.logs.table import Table
from bayesband.logs.values.cells import are_blank
from bayesband.logs.values.labels import as_written, texts_of
from bayesband.logs.values.numbers import kind_of


def reshaped(table: Table, options: LogOptions, arms: Sequence = (), contexts: Sequence[str] = ()) -> Table:
    """`arms` and `contexts` are the model's, if those are known."""
    for name, values in (options.where or {}).items():
        table = table.take(_rows_with(table[table.named(name)], as_list(values)))
    if not options.wide:
        return table
    kept = [*options.columns("time", "id", "strata", "probability"), *(options.where or ()), *contexts]
    names = [name for name in table.names if folded(name) not in map(folded, kept)]
    return _stacked(table, _by_arm(table, names, set(map(folded, arms)), set(map(folded, options.columns()))))


def _rows_with(column: pd.Series, values: list) -> np.ndarray:
    """A value matches as it is written, or else in any letter case."""
    labels = as_written(column)
    distinct = labels.unique()
    texts = pd.Series(texts_of(distinct), distinct.codes)
    codes = []
    for value in texts_of(as_written(pd.Series(values, dtype=object))):
        is_found = texts == value if value in set(texts) else texts.map(folded) == folded(value)
        if not is_found.any():
            raise DataError(f'column "{column.name}" has no value "{value}"; it has {listed(texts)}')
        codes += list(texts.index[is_found])
    return np.isin(labels.codes, codes)


def _by_arm(table: Table, names: list[str], own: set[str], named: set[str]) -> dict[str, dict[str, str]]:
    """For each arm, the measure in each of its columns. A header is an arm, or both, as "A_visitors" is."""
    numbers = [name for name in names if kind_of(table[name]) == "numbers" and not is_time(table[name])]
    numbers = [name for name in numbers if not (is_named("bookkeeping", name) or is_named("segment", name))]
    pairs = {name: _arm_and_measure(name, named) for name in numbers if folded(name) not in own}
    if not any(pairs.values()):
        arms = [name for name in names if folded(name) in own or (name in numbers and not is_measure(name))]
        pairs = {name: (name, "outcome") for name in arms}
    found: dict[str, dict[str, str]] = {}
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
    long = pd.concat(frames).sort_index(kind="stable")
    is_filled = ~np.all([are_blank(long[each]) for each in measures], axis=0).reshape(-1, len(arms))
    # A blank is no pull if it pads a shorter column, or if each row is one arm's, or where counts would stand.
    if (is_filled[1:] <= is_filled[:-1]).all() or (is_filled.sum(axis=1) == 1).all() or len(measures) > 1:
        long = long[is_filled.ravel()]
    long.index = table.frame.index[long.index]
    for name in others:
        long = _with_a_column_for_each(long, name) if are_measures(long[name]) else long
    return replace(table, frame=long)


def _with_a_column_for_each(long: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rows such as "visitors" and "orders", as columns."""
    keys = [each for each in long.columns if each not in (name, "outcome")]
    cells = long.groupby(keys, sort=False, dropna=False, observed=True).ngroup()
    pairs = pd.MultiIndex.from_arrays([cells, long[name].astype(str)])
    if pairs.has_duplicates:
        raise DataError(f'a label in column "{name}" stands twice, and nothing tells its rows apart')
    measures = long["outcome"].set_axis(pairs).unstack()
    firsts = long.loc[~cells.duplicated().to_numpy(), keys]
    return firsts.assign(**{measure: values.to_numpy() for measure, values in measures.items()})
