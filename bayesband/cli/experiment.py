"""A model and its log, as a bandit and the rows that it has seen."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesband.cli.output import tell
from bayesband.core.labels import listed
from bayesband.errors import DataError, LimitError, ModelError
from bayesband.formatting import counted, one_line
from bayesband.logs.events import read_for
from bayesband.logs.log import Log
from bayesband.logs.options import LogOptions
from bayesband.logs.reader import likely_arms, open_log
from bayesband.model.bandit import Bandit, problem_of
from bayesband.sources import load_bandit, takes_argument

_MOST_PERIODS = 400
_LONE_ROLES = ("trials", "weight", "time", "strata", "id", "probability", "round", "chosen", "position")


def read_experiment(
    model: str, arguments: Mapping[str, Any], path: Path, options: LogOptions
) -> tuple[Bandit, Log]:
    """The log gives the arms, and the bandit says which columns matter. So a first bandit is a guess."""
    others = options.columns("time", "id", "probability", "strata", "round", "chosen")
    named = [*options.columns("arm", "trials", "weight", "outcome"), *others]
    table = open_log(path, named, sheet=options.sheet, encoding=options.encoding)
    arms = likely_arms(table, options.arm, options.totals, others)
    if not arms and len(table.lines):
        # The reader words the error best, and needs a bandit to do so.
        arms = ["1", "2"]
    try:
        bandit = load_bandit(model, arms, arguments)
    except ModelError as error:
        if arms:
            raise
        raise DataError(f'"{path}" has no rows, so it names no arms ({error})') from error
    log = read_for(problem_of(bandit), table, options)
    found = [str(label) for label in log.arms.categories]
    # A graph or a path goes by position, which must not turn on the rows' order.
    if log.columns.get("round"):
        found.sort(key=_natural_order)
    own = _own_periods(model, arguments, log)
    if found and (own or found != arms):
        bandit = load_bandit(model, found, {**arguments, **own})
    elif arms and not found:
        raise DataError(f'"{path}" has no complete row')
    for count, kind in ((log.skipped, "with a blank cell"), (log.totals, "of totals")):
        if count:
            tell(f"skipped {counted(count, 'row')} {kind}")
    return bandit, log


def _natural_order(label: str) -> list:
    """So that "item 2" comes before "item 10"."""
    parts = re.split(r"(\d+)", label)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _own_periods(model: str, arguments: Mapping[str, Any], log: Log) -> dict[str, list]:
    """For a model whose `periods` are not set: the log's own labels for them, or else its days."""
    if "periods" in arguments or not takes_argument(model, "periods"):
        return {}
    if isinstance(labels := log.contexts.get("period"), pd.Categorical):
        periods = list(labels.categories)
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


def how_read(log: Log) -> dict[str, Any]:
    """What the rows were, and which column served as what."""
    return {"rows": log.kind, **log.columns} | ({"suggested": log.likely} if log.likely else {})


def described(log: Log) -> str:
    """`how_read`, as a sentence."""
    columns = log.columns
    summed = "successes" if log.are_successes else "total"
    roles = [
        ([columns["arm"]], "the arm"),
        (columns["outcome"], f"the {summed}" if columns["trials"] else "the outcome"),
    ]
    roles += [(columns[role], f"the {role}") for role in ("squares", "conversions") if role in columns]
    roles += [([columns[role]], f"the {role}") for role in _LONE_ROLES if columns.get(role)]
    roles += [(names, f"the context {context}") for context, names in columns["context"].items()]
    read = f"Read as {log.kind}, with {', '.join(f'{listed(names)} as {role}' for names, role in roles)}."
    hints = [
        f'"{name}" looks like the {role}; to use it, pass --{role} {shlex.quote(name)}.'
        for role, name in log.likely.items()
    ]
    return "\n".join(map(one_line, [read, *hints]))
