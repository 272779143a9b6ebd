"""What ``bayesband analyze`` reads: a log, or a shared agent's database."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesband.addresses import is_database
from bayesband.agent.state import State
from bayesband.cli.experiment import FromLog
from bayesband.errors import BayesbandError
from bayesband.formatting import counted, one_line
from bayesband.logs.options import LogOptions
from bayesband.model.bandit import problem_of
from bayesband.sources import load_bandit
from bayesband.storage import journal, models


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

    def add_to(self, state: State, in_order: bool) -> None:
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
    sources: list[str],
    name: str | None,
    reading: LogOptions,
) -> FromLog | FromDatabase:
    [source, *others] = sources
    if others and any(map(is_database, sources)):
        raise BayesbandError("a database is the whole history, so give it alone")
    if not is_database(source):
        if name is not None:
            raise BayesbandError(f'--name is for a database, and "{source}" is none')
        return FromLog(model, arguments, list(map(Path, sources)), reading)
    if given := reading.given():
        raise BayesbandError(f"--{given[0]} is for reading a log, and a database needs none of that")
    return FromDatabase(model, arguments, source, name or "default")
