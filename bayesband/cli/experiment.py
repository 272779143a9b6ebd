"""A model and its log, as a bandit and the rows that it has seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesband.agent import Agent, learner_of
from bayesband.agent.logs import observations, read_for
from bayesband.agent.overlap import repeats_observed
from bayesband.cli.output import counted, tell
from bayesband.errors import DataError, ModelError
from bayesband.files.log import Log, likely_arms, open_log
from bayesband.model.bandit import Bandit, problem_of
from bayesband.sources import load_bandit


def read_experiment(
    model: str, arguments: Mapping[str, Any], path: Path, outcome: list[str] | None, **options: Any
) -> tuple[Bandit, Log]:
    """The log gives the arms, and the bandit says which columns matter. So a first bandit is a guess."""
    table = open_log(path, [options["arm"], options["trials"], *(outcome or ())])
    arms = likely_arms(table, options["arm"], options["totals"])
    if not arms and len(table.lines):
        # The reader words the error best, and needs a bandit to do so.
        arms = ["1", "2"]
    try:
        bandit = load_bandit(model, arms, arguments)
    except ModelError as error:
        if arms:
            raise
        raise DataError(f'"{path}" has no rows, so it names no arms ({error})') from error
    log = read_for(problem_of(bandit), table, outcome=outcome or None, **options)
    if (found := [str(label) for label in log.arms.categories]) != arms and found:
        bandit = load_bandit(model, found, arguments)
    elif arms and not found:
        raise DataError(f'"{path}" has no complete row')
    for count, kind in ((log.skipped, "with a blank cell"), (log.totals, "of totals")):
        if count:
            tell(f"skipped {counted(count, 'row')} {kind}")
    return bandit, log


def add_log(agent: Agent, log: Log) -> None:
    learner = learner_of(agent)
    rows = observations(learner.problem, log)
    if repeats_observed(learner.problem, rows):
        tell("warning: the log seems to hold the pulls that the model has as observed=, so they count twice")
    learner.add(rows)
