"""Where an agent's changes are kept: in memory, or in a database that gives every process the same order of them."""

import functools
import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bayesband.core.events import Event
from bayesband.core.finding import Finding, warn
from bayesband.core.times import Duration, duration_text
from bayesband.errors import BayesbandError, DatabaseError, DataError, ModelError
from bayesband.extras import require_extra
from bayesband.history.history import Change, History, Revision
from bayesband.history.revisions import of_one_round
from bayesband.model import fingerprint
from bayesband.model.problem import Problem
from bayesband.numerics import interrupts
from bayesband.storage import entries

if TYPE_CHECKING:
    from bayesband.storage.database import Database

_PATIENCE = 10  # After a failure, calls go on undisturbed for this many times as long as it took.


class State(Protocol):
    """What follows a journal: see `agent.state`."""

    problem: Problem
    history: History
    is_timeless: bool
    data_findings: tuple[Finding, ...]
    lock: Any

    def apply(self, change: Change) -> None: ...

    def checkpoint(self) -> Any: ...

    def roll_back(self, checkpoint: Any) -> None: ...


class Journal:
    """In memory, where the state's own history is all that need be kept.

    `findings` are about the journal itself, and `due` is when it will next look for others' changes.
    """

    findings: tuple[Finding, ...] = ()
    due = math.inf

    def append(self, change: Change | Callable[[], Revision], state: State) -> Any:
        """Keep a change, apply it, and return it. A function makes one from the history as it then stands."""
        made = change() if callable(change) else change
        state.apply(made)
        return made

    def enrol(self, problem: Problem, half_life: Duration | None) -> int:
        """How often it has been opened, if others share it; and otherwise 0."""
        return 0

    def current(self, state: State) -> AbstractContextManager:
        """Within this block, other threads are kept out, and the state has what others have added."""
        return state.lock

    def refresh(self, state: State) -> None:
        """Apply what others have added."""

    def close(self) -> None:
        """Let go of any connection."""


class SharedJournal(Journal):
    """In a database. `_position` is that of the last change which the state has applied."""

    def __init__(self, url: Any, name: str, refresh_every: float) -> None:
        if not (isinstance(refresh_every, int | float) and refresh_every >= 0):
            raise BayesbandError(f"refresh_every={refresh_every!r} must be a number of seconds, from 0 up")
        self._database = database_at(url, name)
        self._name = name
        self._refresh_every = refresh_every
        self._position = 0

    def __reduce__(self) -> tuple:
        """A pickle, such as a worker is sent, opens the database for itself."""
        return SharedJournal, (self._database.url, self._name, self._refresh_every)

    def enrol(self, problem: Problem, half_life: Duration | None) -> int:
        stored, opening = self._database.enrol(_described(problem, half_life))
        require_same_model(problem, stored, self._name)
        if (first := json.loads(stored).get("half_life")) != (half_life and duration_text(half_life)):
            raise ModelError(
                f'the agent "{self._name}" was opened with half_life={first}; use the same, or another name='
            )
        return opening

    def append(self, change: Change | Callable[[], Revision], state: State) -> Any:
        if not isinstance(change, list):
            return self._commit(change, state)
        # What holds a verdict back is stored, so that it does so for every reader.
        known = {each.kind for each in state.data_findings if each.undermines}
        if new := [each for each in change if each.undermines and each.kind not in known]:
            self._commit(new, state)
        return super().append(change, state)

    def _commit(self, change: Change | Callable[[], Revision], state: State) -> Change:
        """It applies before it commits, so a change that the model refuses is never stored."""
        try:
            made = _as_readers_see_it(change, state.history)
        except DataError:  # It may rest on events that only others have seen so far.
            self.refresh(state)
            made = _as_readers_see_it(change, state.history)
        text = entries.text_of(made)
        checkpoint = None
        with interrupts.held() as hold:
            try:
                with self._database.appending(text) as position:
                    moment = time.monotonic()
                    if position <= self._position:
                        raise self._database.altered()
                    if (
                        position > self._position + 1
                    ):  # Others got in first, so it is made again after theirs.
                        hold.allow(
                            functools.partial(self._replay, self._database.since(self._position)[:-1], state)
                        )
                        made = _as_readers_see_it(change, state.history)
                        if (new := entries.text_of(made)) != text:
                            self._database.rewrite(position, new)
                    checkpoint = state.checkpoint()
                    hold.allow(functools.partial(state.apply, made))
            except BaseException:
                if checkpoint:  # If the commit did get through, the next refresh brings the change back.
                    state.roll_back(checkpoint)
                raise
            self._position = position
        self._is_current_as_of(moment)
        return made

    def _replay(self, texts: list[str], state: State) -> None:
        if not texts:
            return
        checkpoint, position = state.checkpoint(), self._position
        try:
            replay(texts, state)
            self._position += len(texts)
        except BaseException:
            self._position = position
            state.roll_back(checkpoint)
            raise

    def current(self, state: State) -> AbstractContextManager:
        return _Current(self, state)

    def refresh(self, state: State) -> None:
        started = time.monotonic()
        self._replay(self._database.since(self._position), state)
        self._is_current_as_of(started)

    def _is_current_as_of(self, moment: float) -> None:
        self.due = moment + self._refresh_every
        self.findings = ()

    def refresh_or_warn(self, state: State) -> None:
        """A service had better go on choosing from what it knows than stop."""
        started = time.monotonic()
        try:
            self.refresh(state)
        except DatabaseError as error:
            self.due = started + max(self._refresh_every, _PATIENCE * (time.monotonic() - started))
            is_news = not self.findings
            message = f"{error}. Until it is back, this agent lacks what others add"
            self.findings = (Finding("data", "outage", message, undermines=False),)
            if is_news:
                warn(self.findings, stacklevel=4)

    def close(self) -> None:
        self._database.close()


class _Current:
    """Holds the lock. Only the outermost entry refreshes, so that one call sees one history."""

    def __init__(self, journal: SharedJournal, state: State) -> None:
        self._journal = journal
        self._state = state
        self._lock = state.lock
        self._depth = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            self._depth += 1
            if self._depth == 1 and time.monotonic() >= self._journal.due:
                self._journal.refresh_or_warn(self._state)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self._lock.release()


def _as_readers_see_it(change: Change | Callable[[], Revision], history: History) -> Change:
    made = change() if callable(change) else change
    if isinstance(made, Event) and not history.is_followed_by(made):
        made = of_one_round(history, made)
    return made._replace(added=made.added.renumbered()) if isinstance(made, Revision) else made


def replay(texts: list[str], state: State) -> None:
    """Apply stored changes. With nothing learned so far, the corrections are settled first, to fit only once."""
    history = state.history
    state.apply(entries.findings_in(texts))
    updates = entries.read(texts, history, state.is_timeless)
    if history.rounds:
        for entry in updates:
            state.apply(entry.of(history))
        return
    settled = History(state.problem)
    for entry in updates:
        settled.revise(entry.of(settled))
    state.apply(Revision.adding(settled.everything()))


def database_at(url: Any, name: str, may_write: bool = True) -> "Database":
    if not (isinstance(name, str) and name):
        raise BayesbandError(f"name={name!r} must be some text")
    require_extra("a shared agent", "sqlalchemy", "database", DatabaseError)
    from bayesband.storage.database import Database

    return Database(url, name, may_write)


def _described(problem: Problem, half_life: Duration | None) -> str:
    points, values = (
        {name: array.tolist() for name, array in part.items()} for part in fingerprint.of(problem)
    )
    return json.dumps(
        {
            "outline": fingerprint.outline(problem),
            "probe": points,
            "fingerprint": values,
            "half_life": half_life and duration_text(half_life),
        }
    )


def stored_arms(stored: str) -> list:
    return [json.loads(label) for label in json.loads(stored)["outline"]["arms"]]


def require_same_model(problem: Problem, stored: str, name: str) -> None:
    model = json.loads(stored)
    points, values = (
        {key: np.array(each, float) for key, each in model[part].items()} for part in ("probe", "fingerprint")
    )
    if part := fingerprint.difference(problem, model["outline"], points, values):
        shapes = fingerprint.changed_shapes(model["outline"], problem)
        raise ModelError(
            f'the agent "{name}" was opened with a different model: its {part} changed.{shapes} Use the same model '
            "and arguments; or open another name=, and give that update_from_log(old.history)"
        )
