"""A table under its schema. Each column is parsed strictly, when it is first needed."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.times import Times
from bayesband.logs.names import is_named, mentions
from bayesband.logs.needs import Needs
from bayesband.logs.options import LogOptions, as_list
from bayesband.logs.schema import EXTRAS, Schema
from bayesband.logs.table import Table
from bayesband.logs.values import labels, numbers, times

COUNTS = "trials", "failures", "weight"


def _once(parse: Callable) -> Callable:
    @functools.wraps(parse)
    def cached(log: "Log", *arguments: Any) -> Any:
        if (parse, arguments) not in log.parsed:
            log.parsed[parse, arguments] = parse(log, *arguments)
        return log.parsed[parse, arguments]

    return cached


@dataclass
class Log:
    """Numbers are NaN where blank."""

    table: Table
    schema: Schema
    options: LogOptions
    needs: Needs
    parsed: dict = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.table)

    def without(self, rows: np.ndarray, why: str | None = None) -> "Log":
        """With a reason, the schema keeps the count of these rows."""
        if rows.any() and why:
            self.schema.skipped[why] = int(rows.sum())
        return replace(self, table=self.table.take(~rows)) if rows.any() else self

    @_once
    def numbers(self, name: str) -> np.ndarray:
        """Under ``success=``, the outcome's labels are 1 and 0."""
        table, schema, options = self.table, self.schema, self.options
        if options.success is not None and name in schema.outcomes:
            values = labels.successes(table[name], as_list(options.success))
        else:
            counts = [table[each] for each in schema[COUNTS]]
            others = [table[each] for each in schema["outcome", "mean", *EXTRAS]]
            usual = "." if table.separator == "," else numbers.usual_mark(others, counts)
            values = numbers.to_numbers(table[name], table.place, options.decimal, usual)
        if name in schema["mean"] and self.is_percentage(name):
            values = np.round(values / 100, 15)
        return np.nan_to_num(values) if options.blank == "zero" else values

    def is_percentage(self, name: str) -> bool:
        """Whether a header says that a rate of success is out of 100."""
        return self.needs.is_trial and mentions("percent", name)

    @_once
    def as_written(self, name: str) -> pd.Categorical:
        return labels.as_written(self.table[name])

    @_once
    def labels(self, name: str, own: tuple) -> pd.Categorical:
        """With the spellings of one label merged. `own` are the model's."""
        key = labels.appearance if self.options.labels == "merge" else labels.spaced
        written = self.as_written(name)
        return written if self.options.labels == "keep" else labels.merged(written, own, key)

    @_once
    def times_in(self, *names: str) -> Times:
        column = times.joined(*(self.table[name] for name in names))
        return times.times_of(column, self.table.place, self.options.dayfirst, self.options.decimal)

    def strata_in(self, *names: str) -> np.ndarray:
        """The labels in one column or several, as text."""
        first, *others = (labels.texts_of(self.labels(name, ())) for name in names)
        return sum((", " + each for each in others), first)

    def cells(self, *names: str, ignored: Collection[str] = ()) -> np.ndarray:
        """A number for each row, shared by rows of one arm, context and stratum that agree in these columns too."""
        contexts = [name for each, own in self.schema.contexts.items() if each not in ignored for name in own]
        merged = [self.arms, *(self.labels(name, ()) for name in self.schema["strata"])]
        return labels.groups([each.codes for each in [*merged, *map(self.as_written, [*contexts, *names])]])

    @property
    def arms(self) -> pd.Categorical:
        return self.labels(self.schema["arm"][0], self.needs.arms)

    @property
    def ids(self) -> list[str]:
        """The columns that name a person or an event, by the user's word or their own. An account's may never vary."""
        named = [name for name in self.schema.unused if is_named("id", name)]
        first, arms = self.table.frame.head(10_000), self.arms.codes[:10_000]
        return self.schema["id"] + [name for name in named if first[name].groupby(arms).nunique().max() > 1]

    @property
    def outcome(self) -> np.ndarray:
        """The first."""
        return self.numbers(self.schema.outcomes[0])

    @property
    def times(self) -> Times | None:
        return self.times_in(*self.schema["time"]) if self.schema["time"] else None

    @property
    def contexts(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        sizes = self.needs.sizes
        for context, names in self.schema.contexts.items():
            if context in self.needs.labels:
                found[context] = self.labels(names[0], self.needs.labels[context])
            elif len(names) < sizes[context]:
                found[context] = numbers.to_matrix(self.table[names[0]], sizes[context], self.table.place)
            else:
                found[context] = np.column_stack(list(map(self.numbers, names)))
        return found

    @property
    def pulls(self) -> np.ndarray:
        """How many each row stands for."""
        if not self.schema[COUNTS]:
            return np.broadcast_to(1.0, len(self))
        counts = self.numbers(self.schema[COUNTS][0])
        return counts + self.outcome if self.schema["failures"] else counts

    @property
    def tallies(self) -> np.ndarray:
        """As in `Events.tallies`, with NaN for a sum that the log lacks.

        For n pulls of mean m and sample variance v, the total is n·m, and the squares are n·m² + (n - 1)·v.
        """

        def table(names: list) -> np.ndarray:
            lacking = np.full(len(self), np.nan)
            return np.column_stack([np.nan_to_num(self.numbers(name)) if name else lacking for name in names])

        totals = table(self.schema.outcomes)
        squares, variances, sds, conversions = (table(self.schema.roles[role]) for role in EXTRAS)
        # Logs are summed over the pulls that are not 0.
        is_logged = np.isin(range(totals.shape[1]), self.needs.logged) & ~np.isnan(conversions)
        counts = np.where(is_logged, conversions, self.pulls[:, None])
        if self.schema["mean"]:
            totals = np.where(self.needs.are_whole, np.round(totals * counts), totals * counts)
        spreads = np.maximum(counts - 1, 0) * np.fmax(variances, sds * np.abs(sds))
        squares = np.fmax(squares, totals**2 / np.maximum(counts, 1) + spreads)
        return np.column_stack([self.pulls, totals, squares, conversions])
