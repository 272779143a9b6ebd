"""A log's columns as a bandit's observations."""

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayesband.agent.corrections import times_for_periods
from bayesband.agent.experiment import Experiment
from bayesband.agent.history import History
from bayesband.agent.seen import Reconciliation
from bayesband.agent.stamps import Stamps, ids_of
from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.errors import DataError, DataWarning
from bayesband.io.log import Log, read_contexts, read_log
from bayesband.io.readings import Pull
from bayesband.io.table import Table
from bayesband.limits import require_memory
from bayesband.model.problem import Problem


def read_for(problem: Problem, source: str | os.PathLike | pd.DataFrame | Table, **options: Any) -> Log:
    """Read the columns that a problem needs."""
    names = list(problem.outcomes.channels)
    if not problem.actions.is_one_pull or problem.outcomes.entry.size > len(names):
        raise DataError("a log has one arm and scalar outcomes in each row; give other feedback to update()")
    if len(names) > 1:
        options["outcome"] = options.get("outcome") or names
    labels, numbers = _context_columns(problem)
    pull = Pull(problem.outcomes.is_trial, is_amount=not problem.outcomes.limits.whole.any())
    periods = list(problem.contexts.periods)
    return read_log(
        source, hint=names[0], pull=pull, labels=labels, numbers=numbers, periods=periods, **options
    )


def read_contexts_for(
    problem: Problem, source: str | os.PathLike, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A table of contexts alone, as `simulate` takes it. Other columns are ignored."""
    if not problem.contexts.data:
        raise DataError(f'the model takes no context, so leave the table "{source}" out')
    columns, place = read_contexts(source, *_context_columns(problem), decimal, encoding)
    flat = problem.contexts.read(_shaped(problem, columns), place, as_text=True)[0]
    if not len(flat):
        raise DataError(f'"{source}" has no rows')
    return pd.DataFrame(problem.contexts.columns(flat))


def _context_columns(problem: Problem) -> tuple[list[str], dict[str, int]]:
    contexts = problem.contexts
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
    stamps = Stamps(log.times, None if log.ids is None else ids_of(log.ids), log.probabilities)
    times = times_for_periods(problem, history, stamps.times, stamps.ids)
    context = problem.contexts.with_periods(_shaped(problem, log.contexts) or None, times, log.place)
    outcomes = dict(zip(names, log.outcomes.values(), strict=True))
    seen = problem.reader.read(log.arms, outcomes, log.trials, context or None, log.place, as_text=True)
    seen = stamps.on(seen, log.place)._replace(noted_times=log.noted_times)
    return seen if log.weights is None else _weighted(problem, seen, log.weights)


def _weighted(problem: Problem, seen: Events, weights: np.ndarray) -> Events:
    """Rows that each stand for many: as counts where a pull is a trial, and otherwise written out."""
    if problem.outcomes.is_trial:
        return seen._replace(values=seen.values * weights[:, None], trials=seen.pulls * weights)
    if seen.ids is not None:
        raise DataError(
            "an id names one pull, but a weight makes a row stand for many; leave out id= or weight="
        )
    row_size = 64 + 24 * (seen.values.shape[1] + seen.contexts.shape[1])
    require_memory(row_size * weights.sum(), f"{weights.sum():,.0f} pulls", "read a sample of them")
    repeated = seen.take(np.arange(len(weights)).repeat(weights.astype(np.int64)))
    return repeated._replace(rounds=np.arange(len(repeated.arms)))


def add_log(experiment: Experiment, log: Log, seen: str) -> None:
    """Add the rows that are new, under the `seen` of `Agent.update_from_log`. The warnings come before any change."""
    problem = experiment.problem
    with experiment.lock:
        rows = observations(problem, log, experiment.history)
        reconciliation = Reconciliation(problem, experiment.history, log, rows, seen)
        revision = reconciliation.revision()
        suspicions = log.warnings | reconciliation.warnings
        for text in suspicions.values():
            warnings.warn(text, DataWarning, stacklevel=3)
        experiment.revise(revision)
        if doubt := experiment.track.doubt(revision.added):
            warnings.warn(doubt, DataWarning, stacklevel=3)
        if revision.added.size or revision.corrected.size:
            experiment.data_warnings = experiment.data_warnings | suspicions
