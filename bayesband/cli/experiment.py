"""A model and its log, as a bandit and the rows that it has seen."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesband.agent.agent import Agent, state_of
from bayesband.agent.logs import add_log, try_log
from bayesband.agent.state import State
from bayesband.bounds.wording import Wording, is_plural, units_of
from bayesband.cli.output import tell
from bayesband.core.labels import listed
from bayesband.errors import DataError, LimitError, ModelError
from bayesband.formatting import counted
from bayesband.logs import names
from bayesband.logs.guesses import keys, roles
from bayesband.logs.log import Log
from bayesband.logs.needs import Needs
from bayesband.logs.options import ONE_COLUMN, LogOptions
from bayesband.logs.questions import offering
from bayesband.logs.reader import opener, read_log
from bayesband.logs.reshaping import reshaped
from bayesband.logs.table import Table
from bayesband.logs.values import cells, labels
from bayesband.model.bandit import Bandit, problem_of
from bayesband.sources import load_bandit, takes_argument

_MOST_PERIODS = 400
_MOST_GUESSED = 1000  # More labels may be users' names, and not worth a model.
_ONE_NAME = *ONE_COLUMN, "position", "time", "strata"
_PIECE = 1 << 16
_ROWS = "(rows)"
_OF_A_TOTAL = r"(?i)^(sum|total|mean|avg)[ _](of[ _])?|[ _](sum|total|mean|avg)$"


class FromLog:
    """`metric` is the log's own name for the outcome, if it has one."""

    def __init__(
        self, model: str, arguments: Mapping[str, Any], paths: Sequence[Path], options: LogOptions
    ) -> None:
        self._model = model
        self._arguments = arguments
        self._files = listed(map(str, paths))
        self._options = options
        self._table = opener(paths, options.columns())
        with offering(self._try, options):
            self.bandit, self._log = self._read(options)
        self._schema = self._log.schema
        self._rows = len(self._log) + sum(self._schema.skipped.values())
        are_logs = self._schema.has_trials and self._log.needs.logged
        is_named = problem_of(self.bandit).reward.is_outcome and not are_logs
        self.metric = re.sub(_OF_A_TOTAL, "", self._schema.outcomes[0]) if is_named else None

    def _read(self, options: LogOptions) -> tuple[Bandit, Log]:
        """The log gives the arms, and the bandit says which columns matter. So a first bandit is a guess."""
        table = self._table(options)
        # Where the arms cannot be guessed, the reader words the error best, and needs a bandit to do so.
        arms = _guess_arms(table, options) or ["1", "2"] * bool(len(table))
        try:
            bandit = load_bandit(self._model, arms, self._arguments)
        except ModelError as error:
            if arms:
                raise
            raise DataError(f"{self._files} has no rows, so it names no arms ({error})") from error
        needs = Needs(problem_of(bandit))
        needs.arms = ()
        log = read_log(table, options, needs)
        found = [str(label) for label in log.arms.categories]
        # A graph or a path goes by position, which must not turn on the rows' order.
        if log.needs.shows_several:
            found.sort(key=_natural_order)
        own = _own_periods(self._model, self._arguments, log)
        if found and (own or found != arms):
            bandit = load_bandit(self._model, found, {**self._arguments, **own})
        elif arms and not found:
            raise DataError(f"{self._files} has no complete row")
        return bandit, log

    def _try(self, options: LogOptions) -> None:
        bandit, log = self._read(options)
        try_log(state_of(Agent(bandit, seed=0)), log)

    def add_to(self, state: State, in_order: bool = True) -> None:
        """Where nothing turns on their order, equal events in a long log are counted, which is far quicker."""
        log = self._log
        needs_order = in_order or not state.is_timeless or state.problem.observed_data.rows.size
        with offering(self._try, self._options):
            taken = add_log(state, log if needs_order else _grouped(log))
        own = taken.roles | {"weight": log.schema["weight"]}
        self._schema = replace(taken, columns=log.schema.columns, roles=own)
        for why, count in self._schema.skipped.items():
            tell(f"skipped {counted(count, 'row')} {why}")

    def facts(self) -> dict[str, Any]:
        """The fields ``rows``, ``skipped`` and ``read`` of the JSON."""
        schema = self._schema
        read: dict = {"rows": schema.rows, "trials": None, "weight": None, "context": schema.contexts}
        for role in filter(schema.__getitem__, schema.roles):
            read[role] = " and ".join(schema[role]) if role in _ONE_NAME else schema[role]
        read |= {"unused": schema.unused, "suggested": schema.suggested}
        skipped = sum(schema.skipped.values())
        return {"rows": self._rows - skipped, "skipped": skipped, "read": read}

    def worded(self, wording: Wording) -> Wording:
        """A forecast's phrases, with the log's own names for the reward and for a round."""
        problem = problem_of(self.bandit)
        trials = self._schema["trials"]
        rounds = trials[0] if len(trials) == 1 and is_plural(trials[0]) else wording.rounds
        units = (
            units_of(self.metric, problem.metric.is_rate and problem.sign > 0)
            if self.metric
            else wording.units
        )
        return wording._replace(units=units, rounds=f"more {rounds}")

    def described(self) -> str:
        return str(replace(self._schema, skipped={}))


def _guess_arms(table: Table, options: LogOptions) -> list[str]:
    """They are needed to make the model, which then says what else the log must have."""
    table = reshaped(table, options)
    schema = roles.named_roles(table, options)
    for name in schema["arm"] or roles.likely_arms(schema, table, are_items=True):
        found = pd.Series(labels.merged(labels.as_written(table[name]), (), labels.spaced).categories)
        found = found[~cells.matches(found, names.TOTAL) | (options.totals == "keep")]
        return list(map(str, found if schema["arm"] or names.is_familiar(name) else found[:_MOST_GUESSED]))
    return []


def _grouped(log: Log) -> Log:
    """With the first of each kind of row in each piece, and a column for how many there are like it."""
    schema = log.schema
    if schema.rows != "events" or len(log) < 2 * _PIECE or schema["id", "probability"] or log.table.source:
        return log
    kept = [name for name in schema.columns if name not in schema.unused]
    kept += keys.spare_labels(log) + keys.dates(log)
    columns = [log.table[name] for name in kept]
    sizes = [len(column.cat.categories) + 1 if column.dtype == "category" else 2**63 for column in columns]
    if math.prod(sizes) >= 2**63:
        return log
    firsts, counts = [], []
    for start in range(0, len(log), _PIECE):
        codes = [column.array.codes[start : start + _PIECE] for column in columns]
        kinds = pd.factorize(np.ravel_multi_index(codes, sizes, mode="wrap"))[0]
        counts.append(np.bincount(kinds))
        firsts.append(start + np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1)))
    table = log.table.take(np.concatenate(firsts)).with_column(_ROWS, np.concatenate(counts))
    grouped = replace(schema, columns=kept, roles=schema.roles | {"weight": [_ROWS]})
    return replace(log, table=table, schema=grouped)


def _natural_order(label: str) -> list:
    """So that "item 2" comes before "item 10"."""
    parts = re.split(r"(\d+)", label)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _own_periods(model: str, arguments: Mapping[str, Any], log: Log) -> dict[str, list]:
    """For a model whose `periods` are not set: the log's own labels for them, or else its days."""
    if "periods" in arguments or not takes_argument(model, "periods"):
        return {}
    if isinstance(own := log.contexts.get("period"), pd.Categorical):
        periods = list(own.categories)
    elif log.times and log.times.are_dates:
        periods = np.unique(log.times.local.astype("M8[D]")).astype(str).tolist()
    elif log.times:
        periods = log.times.as_index().unique().sort_values().tolist()
    else:
        return {}
    if len(periods) > _MOST_PERIODS:
        raise LimitError(
            f"the log has {len(periods):,} periods, and at most {_MOST_PERIODS} are taken from it; give longer "
            'ones with --set periods=..., as the dates that they start on, or in a column named "period"'
        )
    return {"periods": periods}
