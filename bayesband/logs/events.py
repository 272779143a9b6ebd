"""A log's columns as a bandit's events."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.core.rows import earlier_equals
from bayesband.errors import DataError
from bayesband.history import clock, parts
from bayesband.history.frame import OWN_COLUMNS
from bayesband.history.history import History
from bayesband.history.metadata import Metadata, ids_of
from bayesband.history.revisions import added_up
from bayesband.history.rounds import in_rounds
from bayesband.history.versions import times_for_periods
from bayesband.logs import running_totals
from bayesband.logs.files.sources import Source
from bayesband.logs.guesses import keys
from bayesband.logs.guesses.roles import claim_contexts
from bayesband.logs.log import COUNTS, Log
from bayesband.logs.needs import Needs
from bayesband.logs.options import LogOptions
from bayesband.logs.questions import offering
from bayesband.logs.reader import opener, read_log
from bayesband.logs.schema import SPREADS, Schema
from bayesband.logs.values import labels, numbers
from bayesband.model.observations.reader import Summed
from bayesband.model.problem import Problem


def reader_for(problem: Problem, source: Source, options: LogOptions) -> Callable[[LogOptions], Log]:
    """A function that reads the source under any options. A history's table says which its own columns are for."""
    needs = Needs(problem)
    expected = [*needs.outcomes, *needs.labels, *needs.sizes, *needs.action, *options.columns()]
    table = opener(source, expected + list(needs.response.columns if needs.response else ()))
    own = [role for role in getattr(source, "attrs", {}).get(OWN_COLUMNS, ()) if role in source]  # type: ignore[operator]
    named = {"strata" if role == "stratum" else role: role for role in own}

    def read(options: LogOptions) -> Log:
        unnamed: dict = {name: role for name, role in named.items() if getattr(options, name) is None}
        return read_log(table(options), replace(options, **unnamed), needs)

    return read


def read_contexts_for(
    problem: Problem, source: str | os.PathLike, decimal: Any = None, encoding: str | None = None
) -> pd.DataFrame:
    """A table of contexts alone, as `simulate` takes it. Other columns are ignored."""
    contexts = problem.round_contexts
    if not contexts.data:
        raise DataError(f'the model takes no context, so leave the table "{source}" out')
    needs = Needs(problem, contexts)
    needs.periods = []
    opened = opener(source, list(contexts.data), least=min(len(needs.labels) + sum(needs.sizes.values()), 2))

    def read(options: LogOptions) -> np.ndarray:
        log = Log(opened(options), Schema([]), options, needs)
        claim_contexts(log)
        return contexts.read(_shaped(problem, log), log.table.place, as_text=True)[0]

    options = LogOptions(decimal=decimal, encoding=encoding)
    with offering(read, options):
        flat = read(options)
    if not len(flat):
        raise DataError(f'"{source}" has no rows')
    return pd.DataFrame(contexts.columns(flat))


def _shaped(problem: Problem, log: Log) -> dict[str, Any]:
    shapes = {name: (-1, *problem.contexts.layout.shapes[name]) for name in log.needs.sizes}
    return {name: each.reshape(shapes.get(name, -1)) for name, each in log.contexts.items()}


def observations(problem: Problem, log: Log, history: History, strata: np.ndarray | None = None) -> Events:
    """The round of a row of sums is its row in the log. `strata` stand in for the log's own."""
    problem.require_pull()
    schema, names = log.schema, log.needs.outcomes
    if len(schema.outcomes) != len(names):
        raise DataError(f"name a column for each of the outcomes {listed(names)}, in that order")
    ids = ids_of(labels.ids_of(log.table[schema["id"][0]])) if schema["id"] else None
    strata = log.strata_in(*schema["strata"]) if schema["strata"] and strata is None else strata
    times = times_for_periods(problem, history, log.times, ids)
    given = _shaped(problem, log)
    arms = {name: given.pop(name) for name in log.needs.action if name in given} or log.arms
    context = problem.contexts.with_periods(given or None, times, log.table.place)
    outcomes, summed = _outcomes(log)
    events = problem.reader.read_rows(arms, outcomes, summed, context, log.table.place, as_text=True)
    events = parts.without_placeholders(problem, events)
    events = Metadata(log.times, ids, _probabilities(log), strata).on(events, log.table.place)
    if log.needs.shows_several:
        return _as_rounds(problem, log, events)
    if schema["weight"] and not log.needs.is_trial:
        if events.ids is not None:
            raise DataError("an id names one pull, but a weight makes a row stand for many; give only one")
        return clock.side_by_side(events._replace(repeats=log.pulls).take(log.pulls > 0).renumbered())
    if not (schema[COUNTS] and events.size):
        return events
    events = _as_counts(problem, log, events)
    return events if events.when else clock.side_by_side(events, clock.batches_in_a_log(events))


def _as_rounds(problem: Problem, log: Log, events: Events) -> Events:
    schema, place = log.schema, log.table.place
    rounds = log.as_written(schema["round"][0]).codes.astype(np.int64)
    if (rounds < 0).any():
        raise DataError(f"the round is blank on {place(rounds.argmin())}; give each row its round")
    places = log.numbers(*schema["position"]) if schema["position"] and problem.actions.is_ordered else None
    marked = log.numbers(*schema["chosen"]) if schema["chosen"] else None
    return in_rounds(problem, events._replace(rounds=rounds), places, marked, place)


def _as_counts(problem: Problem, log: Log, events: Events) -> Events:
    """Grouped successes and failures are added up, as are the labels of ``strata=False``."""
    schema, options = log.schema, log.options
    if schema["weight"]:
        events = events._replace(values=events.values * log.pulls[:, None], trials=log.pulls)
    elif options.cumulative:
        return running_totals.Snapshots(problem, log, events).gains()
    elif options.cumulative is None and events.size > len(log.arms.categories):
        running_totals.Snapshots(problem, log, events).require_own_counts()
    if schema["id", "probability"] or not (schema["weight"] or options.strata is False):
        return events
    times = keys.all_times(log)
    turns = earlier_equals(log.cells(*times, *schema["keys"])) * schema.has_trials
    return added_up(events, labels.groups([log.cells(*times), turns, events.cells()]))


def _probabilities(log: Log) -> np.ndarray | None:
    if not log.schema["probability"]:
        return None
    column = log.table[log.schema["probability"][0]]
    # No probability has thousands, so a comma in one is its decimal mark.
    usual = "," if column.head(1000).astype("str").str.contains(",").any() else "."
    return numbers.to_numbers(column, log.table.place, log.options.decimal, usual)


def _outcomes(log: Log) -> tuple[dict[str, np.ndarray], Summed]:
    """By the model's names. A sum that the log lacks is NaN."""
    names = log.needs.outcomes
    if not log.schema.has_trials:
        return dict(zip(names, map(log.numbers, log.schema.outcomes), strict=True)), Summed()
    trials, *sums = running_totals.with_late_conversions(log).T
    totals, squares, conversions = (
        dict(zip(names, each, strict=True)) for each in np.split(np.array(sums), 3)
    )
    has_squares, has_conversions = log.schema[SPREADS], log.schema["conversions"]
    return totals, Summed(trials, squares if has_squares else None, conversions if has_conversions else None)
