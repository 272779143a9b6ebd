"""A log's columns as a bandit's observations."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.agent.experiment import CHECKING, Experiment
from bayesband.core.events import Events
from bayesband.core.finding import Finding, warn
from bayesband.core.labels import listed
from bayesband.core.sums import HURDLE
from bayesband.diagnostics.confounding import Confounding, is_confounded_by
from bayesband.diagnostics.rewards import Rewards
from bayesband.diagnostics.strata import labels_of
from bayesband.errors import DataError
from bayesband.history import clock, totals
from bayesband.history.frame import OWN_COLUMNS
from bayesband.history.history import History, Revision, shows_several
from bayesband.history.metadata import Metadata, ids_of
from bayesband.history.revisions import times_for_periods
from bayesband.logs.deduplication import Reconciliation
from bayesband.logs.feedback import in_rounds
from bayesband.logs.log import Log
from bayesband.logs.reader import read_contexts, read_log
from bayesband.logs.sums import Pull
from bayesband.logs.table import Table
from bayesband.model.observations.reader import Summed
from bayesband.model.problem import Problem
from bayesband.model.reading.contexts import Contexts


def read_for(problem: Problem, source: str | os.PathLike | pd.DataFrame | Table, **options: Any) -> Log:
    """Read the columns that a problem needs."""
    names = list(problem.outcomes.channels)
    if problem.outcomes.entry.size > len(names):
        raise DataError("a log has scalar outcomes in each row; give others to update()")
    if len(names) > 1:
        options["outcome"] = options.get("outcome") or names
    if isinstance(source, pd.DataFrame):
        own = [role for role in source.attrs.get(OWN_COLUMNS, ()) if role in source.columns]
        named = {"strata" if role == "stratum" else role: role for role in own}
        options |= {option: role for option, role in named.items() if options.get(option) is None}
    labels, numbers = _context_columns(problem.contexts)
    pull = _pull(problem)
    periods = list(problem.contexts.periods)
    return read_log(
        source, hint=names[0], pull=pull, labels=labels, numbers=numbers, periods=periods, **options
    )


def _pull(problem: Problem) -> Pull:
    limits = problem.outcomes.limits
    summing = problem.reader.summing
    needed = {"squares": summing.needs_squares, "conversions": summing.forms >= HURDLE}
    return Pull(
        is_trial=problem.outcomes.is_trial,
        is_amount=not limits.whole.any(),
        may_be_negative=bool((limits.low < 0).any()),
        shows_several=shows_several(problem.actions),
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


def add_log(experiment: Experiment, log: Log, seen: str) -> Log:
    """Add the rows that are new, under the `seen` of `Agent.update_from_log`. Gives the log as it was taken.

    The warnings about its rows come before any change.
    """
    problem = experiment.problem
    found: list[Finding] = []

    def reconciled() -> Revision:
        rows = observations(problem, log, experiment.history)
        reconciliation = Reconciliation(problem, experiment.history, log, rows, seen)
        revision = reconciliation.revision()
        experiment.track.require_times(revision.added)
        experiment.history.require_room(revision)
        new = [*log.findings, *reconciliation.findings, *totals.of_amounts(problem, rows)]
        warn((each for each in new if each not in found), stacklevel=5)
        found.extend(new)
        return revision

    with experiment.current:
        if log.time_is_inferred and not _takes_the_times(experiment, log):
            log = log.without_times()
        revision = experiment.change(reconciled)
        experiment.refresh_strata()
        if revision.added.size or revision.corrected.size:
            unused = _of_unused_dates(experiment, log)
            experiment.note([*found, *unused])
            warn(unused, stacklevel=3)
    return log


def _takes_the_times(experiment: Experiment, log: Log) -> bool:
    """Dates that nobody named must not clash with the times that an agent has, or with how it counts them."""
    latest = experiment.history.latest
    assert log.times is not None
    return (latest is None or latest.kind == log.times.kind) and experiment.track.can_place(log.times)


def _of_unused_dates(experiment: Experiment, log: Log) -> list[Finding]:
    """Dates that could not be taken for the time matter only if pooling over them is confounded."""
    for name, days in log.unused_dates.items():
        events = observations(experiment.problem, replace(log, strata=days), experiment.history)
        rewards = Rewards(
            experiment.problem, experiment.posterior, events, None, experiment.stream(CHECKING, 4)
        )
        if events.size and is_confounded_by(rewards, labels_of(rewards.events)):
            cause = Confounding(f'the days in "{name}"').cause
            message = (
                f"{cause}, so pooling is confounded, but that column could not be taken for the time. Read the "
                f'log into a new agent with time="{name}" (--time), or if it is not when the arms were played, '
                "with time=False (--no-time)"
            )
            return [Finding("time", "unused dates", message)]
    return []
