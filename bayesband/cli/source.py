"""What ``bayesband analyze`` reads: a log, or a shared agent's database."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesband.addresses import is_database
from bayesband.agent.logs import add_log
from bayesband.agent.state import State
from bayesband.cli.experiment import described, how_read, read_experiment
from bayesband.errors import BayesbandError
from bayesband.formatting import counted, one_line
from bayesband.logs.options import LogOptions
from bayesband.logs.sums import metric_of
from bayesband.model.bandit import problem_of
from bayesband.sources import load_bandit
from bayesband.storage import journal, models


class FromLog:
    """`metric` is the log's own name for the outcome, if it has one."""

    def __init__(self, model: str, arguments: Mapping[str, Any], path: Path, reading: LogOptions) -> None:
        self.bandit, self._log = read_experiment(model, arguments, path, reading)
        self._seen = reading.seen
        problem = problem_of(self.bandit)
        is_named = problem.reward.is_outcome and not (
            self._log.trials is not None and problem.reader.summing.logged
        )
        self.metric = metric_of(self._log.columns["outcome"][0]) if is_named else None

    def add_to(self, state: State) -> None:
        self._log = add_log(state, self._log, self._seen)

    def facts(self) -> dict[str, Any]:
        """The fields ``rows``, ``skipped`` and ``read`` of the JSON."""
        log = self._log
        return {"rows": len(log.arms), "skipped": log.skipped + log.totals, "read": how_read(log)}

    def described(self) -> str:
        return described(self._log)


class FromDatabase:
    """It only reads."""

    metric: str | None = None

    def __init__(self, model: str, arguments: Mapping[str, Any], url: str, name: str) -> None:
        database = journal.database_at(url, name, may_write=False)
        stored, self._updates = database.everything()
        database.close()
        self._read = {"rows": "updates", "database": database.shown, "name": name}
        self._rows = 0
        self.bandit = load_bandit(model, models.stored_arms(stored), arguments)
        models.require_same_model(problem_of(self.bandit), stored, name)

    def add_to(self, state: State) -> None:
        for change in journal.changes_in(self._updates, state):
            state.learn(change)
        self._rows = state.history.rounds

    def facts(self) -> dict[str, Any]:
        return {"rows": self._rows, "skipped": 0, "read": self._read}

    def described(self) -> str:
        updates = counted(len(self._updates), "update")
        return one_line(f'Read {updates} of the agent "{self._read["name"]}" in {self._read["database"]}.')


def read_source(
    model: str,
    arguments: Mapping[str, Any],
    source: str,
    name: str | None,
    reading: LogOptions,
) -> FromLog | FromDatabase:
    if not is_database(source):
        if name is not None:
            raise BayesbandError(f'--name is for a database, and "{source}" is none')
        return FromLog(model, arguments, Path(source), reading)
    if given := reading.given():
        raise BayesbandError(f"--{given[0]} is for reading a log, and a database needs none of that")
    return FromDatabase(model, arguments, source, name or "default")
