"""The rows that `where` picks, and a column for each arm as a row for each."""

import re
from collections.abc import Collection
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


def reshaped(
    table: Table, options: LogOptions, arms: Collection = (), contexts: Collection[str] = ()
) -> Table:
    """`arms` and `contexts` are the model's, if those are known."""
    for name, values in (options.where or {}).items():
        labels = as_written(table[table.named(name)])
        texts = pd.Series(texts_of(labels.unique()))
        is_wanted = np.zeros(len(table), bool)
        for wanted in texts_of(as_written(pd.Series(as_list(values), dtype=object))):
            found = (
                texts[texts == wanted] if wanted in set(texts) else texts[texts.map(folded) == folded(wanted)]
            )
            if found.empty:
                raise DataError(f'column "{name}" has no value "{wanted}"; it has {listed(texts)}')
            is_wanted |= np.isin(labels.codes, labels.unique().codes[found.index])
        table = table.take(is_wanted)
    return _stacked(table, options, arms, contexts) if options.wide else table


def _stacked(table: Table, options: LogOptions, arms: Collection, contexts: Collection[str]) -> Table:
    """A column is an arm's outcomes, or one of its measures such as "A_visitors"; or else the rows are the measures."""
    kept = {
        *map(
            folded,
            [*options.columns("time", "id", "strata", "probability"), *(options.where or ()), *contexts],
        )
    }
    own = set(map(folded, arms))
    names = [
        table.named(name)
        for name in table.names
        if folded(name) in own
        or (kind_of(table[name]) == "numbers" and folded(name) not in kept and not _is_a_key(table[name]))
    ]
    named = set(map(folded, options.columns()))
    parts = {
        name: part for name in names if folded(name) not in own and (part := _arm_and_measure(name, named))
    }
    if not parts:
        are_arms = [name for name in names if folded(name) in own or not is_measure(name)]
        parts = {name: (name, "outcome") for name in are_arms}
    columns: dict[str, dict[str, str]] = {}
    for name, (arm, measure) in parts.items():
        columns.setdefault(arm, {})[name] = folded(measure)
    measures = [sorted(each.values()) for each in columns.values()]
    if len(columns) < 2 or any(each != measures[0] for each in measures):
        raise DataError(
            'wide=True needs a column for each arm, or the same ones for each, as in "A_visitors" and "A_orders". '
            + table.listing
        )
    others = [name for name in table.names if name not in parts and folded(name) not in ("arm", *measures[0])]
    frame = table.frame.reset_index(drop=True)
    frames = [frame[[*others, *own]].rename(columns=own).assign(arm=arm) for arm, own in columns.items()]
    long = pd.concat(frames).sort_index(kind="stable")
    is_empty = np.all([are_blank(long[measure]) for measure in measures[0]], axis=0).reshape(
        len(table), len(columns)
    )
    # A blank is no pull if it pads a shorter column, or if each row is one arm's, or where counts would stand.
    is_padding = (np.diff(is_empty.astype(int), axis=0) >= 0).all() or ((~is_empty).sum(axis=1) == 1).all()
    long = long[~is_empty.ravel()] if is_padding or len(measures[0]) > 1 else long
    long.index = table.frame.index[long.index]
    for name in others:
        if are_measures(long[name]):
            long = _with_a_column_for_each(long, name)
    return replace(table, frame=long)


def _is_a_key(column: pd.Series) -> bool:
    return is_named("bookkeeping", column.name) or is_named("segment", column.name) or is_time(column)


def _arm_and_measure(header: str, named: set[str]) -> tuple[str, str] | None:
    """The shortest start or end of a header that leaves the name of a measure."""
    splits = [
        (header[: gap.start()], header[gap.end() :]) for gap in re.finditer(r"[\W_]+", header.rstrip(")]"))
    ]
    splits = [(first, second.rstrip(")]")) for first, second in splits if first]
    pairs = [*splits, *(each[::-1] for each in splits)]
    pairs = [(arm, measure) for arm, measure in pairs if folded(measure) in named or is_measure(measure)]
    return min(
        pairs,
        key=lambda pair: (folded(pair[1]) not in named, is_measure(pair[0]), len(pair[0])),
        default=None,
    )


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
