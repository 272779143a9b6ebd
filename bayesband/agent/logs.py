"""A log's columns as a bandit's observations."""

import os
from typing import Any

import pandas as pd

from bayesband.errors import DataError
from bayesband.files.log import Log, read_log
from bayesband.model.labels import listed
from bayesband.model.observations import Observations, Reader
from bayesband.model.problem import Problem


def read_for(problem: Problem, source: str | os.PathLike | pd.DataFrame, **options: Any) -> Log:
    """Read the columns that a problem needs."""
    names, contexts = list(problem.outcomes.channels), problem.contexts
    if problem.feedback != "bandit" or problem.outcomes.entry.size > len(names):
        raise DataError("a log has one arm and scalar outcomes in each row; give other feedback to update()")
    if len(names) > 1:
        options["outcome"] = options.get("outcome") or names
    labels = [name for name in contexts.labels if not contexts.layout.shapes[name]]
    numbers = {name: len(contexts.column_names(name)) for name in contexts.data if name not in labels}
    return read_log(source, hint=names[0], labels=labels, numbers=numbers, **options)


def observations(problem: Problem, reader: Reader, log: Log) -> Observations:
    names = list(problem.outcomes.channels)
    if len(log.outcomes) != len(names):
        raise DataError(f"name a column for each of the outcomes {listed(names)}, in that order")
    context = {
        name: values
        if name in problem.contexts.labels and values.ndim == 1
        else values.reshape(-1, *problem.contexts.layout.shapes[name])
        for name, values in log.contexts.items()
    }
    outcomes = dict(zip(names, log.outcomes.values(), strict=True))
    return reader.read(log.arms, outcomes, log.trials, context or None, log.place, as_text=True)
