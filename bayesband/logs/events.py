"""A log's columns as a bandit's events."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.core.sums import HURDLE
from bayesband.errors import DataError
from bayesband.history import clock
from bayesband.history.frame import OWN_COLUMNS
from bayesband.history.history import History
from bayesband.history.metadata import Metadata, ids_of
from bayesband.history.versions import times_for_periods
from bayesband.logs.feedback import in_rounds
from bayesband.logs.log import Log
from bayesband.logs.options import LogOptions
from bayesband.logs.reader import read_contexts, read_log
from bayesband.logs.sums import Pull
from bayesband.logs.table import Table
from bayesband.model.observations.reader import Summed
from bayesband.model.problem import Problem
from bayesband.model.reading.contexts import Contexts


def read_for(problem: Problem, source: str | os.PathLike | pd.DataFrame | Table, options: LogOptions) -> Log:
    """Read the columns that a problem needs."""
    names = list(problem.outcomes.channels)
    if problem.outcomes.entry.size > len(names):
        raise DataError("a log has scalar outcomes in each row; give others to update()")
    if len(names) > 1:
        options = replace(options, outcome=options.outcome or names)
    if isinstance(source, pd.DataFrame):
        own = [role for role in source.attrs.get(OWN_COLUMNS, ()) if role in source.columns]
        named = {"strata" if role == "stratum" else role: role for role in own}
        unnamed: dict[str, Any] = {
            option: role for option, role in named.items() if getattr(options, option) is None
        }
        options = replace(options, **unnamed)
    labels, numbers = _context_columns(problem.contexts)
    pull = _pull(problem)
    periods = list(problem.contexts.periods)
    return read_log(
        source, options, hint=names[0], pull=pull, labels=labels, numbers=numbers, periods=periods
    )


def _pull(problem: Problem) -> Pull:
    limits = problem.outcomes.limits
    summing = problem.reader.summing
    needed = {"squares": summing.needs_squares, "conversions": summing.forms >= HURDLE}
    return Pull(
        is_trial=problem.outcomes.is_trial,
        is_amount=not limits.whole.any(),
        may_be_negative=bool((limits.low < 0).any()),
        shows_several=problem.actions.shows_several,
        lone_arm="" if problem.actions.has_arms else str(problem.arms.values[0]),
        obstacle=summing.obstacle,
        needs=tuple(
            (role, int(each)) for role, mask in needed.items() for each in np.flatnonzero(mask.any(axis=0))
        ),
        logged=tuple(map(summing.names.index, summing.logged)),
    )


def read_contexts_for(
    problem: Problem, source: str | os.PathLike, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A table of contexts alone, as `simulate` takes it. Other columns are ignored."""
    contexts = problem.round_contexts
    if not contexts.data:
        raise DataError(f'the model takes no context, so leave the table "{source}" out')
    columns, place = read_contexts(source, *_context_columns(contexts), decimal, encoding)
    flat = contexts.read(_shaped(problem, columns), place, as_text=True)[0]
    if not len(flat):
        raise DataError(f'"{source}" has no rows')
    return pd.DataFrame(contexts.columns(flat))


def _context_columns(contexts: Contexts) -> tuple[list[str], dict[str, int]]:
    labels = [name for name in contexts.labels if not contexts.layout.shapes[name]]
    return labels, {
        name: len(contexts.layout.column_names(name)) for name in contexts.data if name not in labels
    }


def _shaped(problem: Problem, columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: values
        if name in problem.contexts.labels and values.ndim == 1
        else values.reshape(-1, *problem.contexts.layout.shapes[name])
        for name, values in columns.items()
    }


def observations(problem: Problem, log: Log, history: History) -> Events:
    problem.require_pull()
    names = list(problem.outcomes.channels)
    if len(log.outcomes) != len(names):
        raise DataError(f"name a column for each of the outcomes {listed(names)}, in that order")
    metadata = Metadata(
        log.times, None if log.ids is None else ids_of(log.ids), log.probabilities, log.strata
    )
    times = times_for_periods(problem, history, metadata.times, metadata.ids)
    context = problem.contexts.with_periods(_shaped(problem, log.contexts) or None, times, log.place)
    outcomes = dict(zip(names, log.outcomes.values(), strict=True))
    if any(position >= len(names) for _, position in log.extras):
        raise DataError(
            f"name at most one column of squares, and of conversions, for each of {listed(names)}"
        )
    squares, conversions = (
        {names[position]: values for (own, position), values in log.extras.items() if own == role} or None
        for role in ("squares", "conversions")
    )
    summed = Summed(log.trials, squares, conversions)
    seen = problem.reader.read_rows(log.arms, outcomes, summed, context or None, log.place, as_text=True)
    seen = metadata.on(seen, log.place)
    if log.rounds:
        return in_rounds(problem, seen, log.rounds, log.place)
    if log.weights is not None:
        return clock.side_by_side(_weighted(problem, seen, log.weights))
    return (
        clock.side_by_side(seen, clock.batches_in_a_log(seen)) if seen.has_counts and not seen.when else seen
    )


def _weighted(problem: Problem, seen: Events, weights: np.ndarray) -> Events:
    """Rows that each stand for many: as counts where a pull is a trial."""
    if problem.outcomes.is_trial:
        return seen._replace(values=seen.values * weights[:, None], trials=seen.pulls * weights)
    if seen.ids is not None:
        raise DataError(
            "an id names one pull, but a weight makes a row stand for many; leave out id= or weight="
        )
    if seen.has_counts:
        raise DataError("a row of totals already says how many pulls it has; leave out trials= or weight=")
    return seen._replace(repeats=weights).take(weights > 0).renumbered()
