"""Where an agent's changes are kept: in memory, or in a database that gives every process the same order of them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from bayesband.core.events import Event
from bayesband.core.finding import Finding, warn
from bayesband.core.posterior import Posterior
from bayesband.core.times import Duration
from bayesband.errors import BayesbandError, DatabaseError, DataError, JournalError
from bayesband.extras import require_extra
from bayesband.history.history import Change, History, Revision
from bayesband.history.versions import of_one_round
from bayesband.model.problem import Problem
from bayesband.posteriors.engines import Engine
from bayesband.storage import entries, models, snapshots
from bayesband.storage.saved import Snapshot

if TYPE_CHECKING:
    from bayesband.storage.database import Database
    from bayesband.storage.schema import Head

_PATIENCE = 10  # After a failure, calls go on undisturbed for this many times as long as it took.
_MOST_BEHIND = 100  # Updates. A writer that lacks more reads them before it takes its turn again.
_FEW = 20  # Updates. More are read faster as a table.
# A snapshot is due after so many updates or rounds, or such a share of the history if that is more.
_SNAPSHOT_AFTER = 1000, 1 / 20
_SNAPSHOT_AFTER_IN_TIME = 200, 1 / 200  # Under drift or a half-life.
_SNAPSHOT_AFTER_A_FIT = 20, 1 / 1000


class State(Protocol):
    """What follows a journal: see `agent.state`."""

    problem: Problem
    history: History
    engine: Engine
    half_life: Duration | None
    is_timeless: bool

    @property
    def posterior(self) -> Posterior: ...

    def apply(self, change: Change) -> None: ...

    def begin(self) -> None: ...

    def learn(self, change: Change) -> None: ...

    def tell_the_policy(self, change: Change) -> None: ...

    def finish(self) -> None: ...

    def roll_back(self) -> None: ...

    def snapshot(self, with_kept: bool) -> Snapshot: ...


class Journal:
    """In memory, where the state's own history is all that need be kept.

    `findings` are about the journal itself, and `due` is when it will next look for others' changes. `head` is how far
    the state has come, and is rolled back with it.
    """

    findings: tuple[Finding, ...] = ()
    due = math.inf
    head: Any = None

    def append(self, change: Change | Callable[[], Change], state: State) -> Any:
        """Keep a change, apply it, and return it. A function makes one from the history as it then stands."""
        made = change() if callable(change) else change
        state.apply(made)
        return made

    def refresh(self, state: State) -> None:
        """Apply what others have added."""

    def refresh_or_warn(self, state: State) -> None:
        """The same, if it can."""

    def close(self) -> None:
        """Let go of any connection."""


class _Stored(NamedTuple):
    """A change that is committed. If others got in first, the state has still to learn `earlier`, and then this one."""

    change: Change
    earlier: list[Change]
    head: "Head"


class _Mark(NamedTuple):
    """How far a state had come when it last took a snapshot, or found one."""

    position: int = 0
    rounds: int = 0
    refits: int = 0


class SharedJournal(Journal):
    """In a database.

    A writer first learns from its change, so that one which the model refuses is never stored. Only then does it take
    its turn. If others got in first, it undoes that, checks the change against theirs, and learns all after its turn.
    """

    head: "Head"

    def __init__(self, url: Any, name: str, refresh_every: float) -> None:
        if not (isinstance(refresh_every, int | float) and refresh_every >= 0):
            raise BayesbandError(f"refresh_every={refresh_every!r} must be a number of seconds, from 0 up")
        self._database = database_at(url, name)
        self._name = name
        self._refresh_every = refresh_every
        self._mark = _Mark()
        self._was_behind = False  # Then it is likely to be again, and looks before it writes.

    def __reduce__(self) -> tuple:
        """A pickle, such as a worker is sent, opens the database for itself."""
        return SharedJournal, (self._database.address, self._name, self._refresh_every)

    def cached(self, problem: Problem, engine: Engine, start: Snapshot) -> "tuple[Snapshot, Head] | None":
        """`start` with what a stored snapshot has learned, and the head that it reaches."""
        if not (found := self._database.snapshot(snapshots.key_of(engine))):
            return None
        model, head, contents = found
        self._require_same(problem, start.half_life, model)
        snapshot = snapshots.unpacked(contents, head.checksum, start)
        return snapshot and (snapshot, head)

    def _require_same(self, problem: Problem, half_life: Duration | None, model: str) -> None:
        models.require_same_model(problem, model, self._name)
        models.require_same_half_life(half_life, model, self._name)

    def open(self, state: State, head: "Head | None") -> int:
        """Bring a state up to date from this head, or from the start. Gives how often the agent has been opened."""
        model, start, opening = self._database.enrol(models.described(state.problem, state.half_life))
        if not head:
            self._require_same(state.problem, state.half_life, model)
        self.head = head or start
        self._mark = self._mark_of(state)
        self.refresh(state, tells=False)
        self._keep_a_snapshot(state, replaces=True)
        self.close()  # A server may fork its workers next.
        return opening

    def append(self, change: Change | Callable[[], Change], state: State) -> Any:
        make = change if callable(change) else lambda: change
        started = time.monotonic()
        try:
            stored = self._store(make, state, _MOST_BEHIND)
        except DataError:  # It may rest on events that only others have seen so far.
            stored = None
        while not stored:
            state.roll_back()
            self.refresh(state)
            stored = self._store(make, state, math.inf)
        try:
            if stored.earlier:
                self._learn([*stored.earlier, stored.change], stored.head, state)
            else:
                self.head = stored.head
                state.tell_the_policy(stored.change)
                state.finish()
        except BaseException as error:
            state.roll_back()
            self.due = 0.0
            error.add_note("The update was stored, and the agent takes it in at its next call.")
            raise
        self._is_current_as_of(started)
        self._keep_a_snapshot(state)
        return stored.change

    def _store(self, make: Callable[[], Change], state: State, most_behind: float) -> _Stored | None:
        """None if it must be undone and made again. If nobody got in first, the state has only to `finish`."""
        started = time.monotonic()
        made = make()
        text = entries.text_of(made)
        busy = 3 * (time.monotonic() - started)
        try:
            state.begin()
            state.learn(made)
            with self._database.turn(busy) as turn:
                if not self._was_behind and (head := self._database.append(turn, self.head, text)):
                    return _Stored(made, [], head)
                if not (missed := self._database.catch_up(turn, self.head, most_behind)):
                    return None
                texts, head = missed
                self._was_behind = bool(texts)
                changes = self._after_others(texts, make, text, state) if texts else [made]
                if not (changes and (head := self._database.append(turn, head, text))):
                    return None
                return _Stored(changes[-1], changes[:-1], head)
        except BaseException as error:
            state.roll_back()
            if isinstance(error, JournalError):
                self._note(error)
            elif not isinstance(error, BayesbandError):  # A signal may have come during the commit.
                self.due = 0.0
            raise

    def _after_others(
        self, texts: list[str], make: Callable[[], Change], text: str, state: State
    ) -> list[Change]:
        """Their changes and then its own, if that still has this `text` and is possible. Otherwise none.

        Only the history takes them in here, since learning would keep other writers waiting.
        """
        state.roll_back()
        history = state.history
        if not (history.rounds or state.is_timeless):  # The first says how events are placed in time.
            return []
        changes: list[Change] = []
        state.begin()
        for change in _changes(texts, self.head.position, state):
            history.add_event(change) if isinstance(change, Event) else history.revise(change)
            changes.append(change)
        changes.append(make())
        state.roll_back()
        rows = ((each if isinstance(each, Event) else each.new).rows() for each in changes)
        return changes if entries.text_of(changes[-1]) == text and state.posterior.can_explain(rows) else []

    def _learn(self, changes: Iterable[Change], head: "Head", state: State, tells: bool = True) -> None:
        try:
            state.begin()
            for change in changes:
                state.learn(change)
                if tells:
                    state.tell_the_policy(change)
            self.head = head
            state.finish()
        except BaseException:
            state.roll_back()
            raise

    def refresh(self, state: State, tells: bool = True) -> None:
        started = time.monotonic()
        try:
            texts, head = self._database.since(self.head)
            if texts:
                self._learn(changes_in(texts, state, self.head.position), head, state, tells)
        except JournalError as error:
            self._note(error)
            raise
        self._is_current_as_of(started)

    def _is_current_as_of(self, moment: float) -> None:
        self.due = moment + self._refresh_every
        self.findings = ()

    def _note(self, error: DatabaseError) -> None:
        """An outage only delays events. After anything else, some that count may never come."""
        is_outage = not isinstance(error, JournalError)
        message = f"{error}. Until then, this agent stores nothing, and lacks what others add"
        if is_outage:
            message = f"{error}. Until it is back, this agent lacks what others add"
        self.findings = (Finding("data", "outage" if is_outage else "journal", message, not is_outage),)

    def refresh_or_warn(self, state: State) -> None:
        """A service had better go on choosing from what it knows than stop."""
        started = time.monotonic()
        known = [finding.kind for finding in self.findings]
        try:
            self.refresh(state)
        except DatabaseError as error:
            self.due = started + max(self._refresh_every, _PATIENCE * (time.monotonic() - started))
            self._note(error)
            warn(finding for finding in self.findings if finding.kind not in known)

    def _mark_of(self, state: State) -> _Mark:
        return _Mark(self.head.position, state.history.rounds, state.posterior.refits)

    def _keep_a_snapshot(self, state: State, replaces: bool = False) -> None:
        """It costs a pass over the history, so it waits for that to grow: less long where learning is slow."""
        last, now = self._mark, self._mark_of(state)
        least, share = _SNAPSHOT_AFTER if state.is_timeless else _SNAPSHOT_AFTER_IN_TIME
        if now.refits != last.refits:
            least, share = _SNAPSHOT_AFTER_A_FIT
        if max(now.position - last.position, now.rounds - last.rounds) < max(least, share * now.rounds):
            return
        self._mark = now
        key = snapshots.key_of(state.engine)
        with contextlib.suppress(DatabaseError, MemoryError):  # It is only a cache.
            if replaces or not last.position < self._database.snapshot_position(key) <= now.position:
                contents = snapshots.packed(state.snapshot(with_kept=True), self.head.checksum)
                self._database.keep_snapshot(key, self.head, contents)

    def close(self) -> None:
        self._database.close()


def _read(texts: list[str], after: int, history: History, is_timeless: bool) -> Iterator[Revision]:
    """Schema 1 had no checksums, so damage from that time shows only here."""
    try:
        yield from entries.read(texts, history, is_timeless)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise JournalError(
            f"a stored update from position {after + 1} to {after + len(texts)} cannot be read ({error})"
        ) from None


def _changes(texts: list[str], after: int, state: State) -> Iterator[Change]:
    """A few single pulls take the short cut that they took in their own writers."""
    history = state.history
    if len(texts) <= _FEW and state.is_timeless and history.rounds and history.has_single_pulls:
        pulls = list(filter(None, map(entries.single_pull, texts)))
        if len(pulls) == len(texts):
            return (of_one_round(history, pull, "replace") for pull in pulls)
    return _read(texts, after, history, state.is_timeless)


def changes_in(texts: list[str], state: State, after: int = 0) -> Iterator[Change]:
    """Of the updates `after` a position. With nothing learned so far, they are settled first, to fit only once."""
    if state.history.rounds:
        return _changes(texts, after, state)
    settled = History(state.problem)
    findings: tuple[Finding, ...] = ()
    looks: tuple[dict, ...] = ()
    for revision in _read(texts, after, settled, state.is_timeless):
        settled.revise(revision)
        findings = revision.findings + findings
        looks += revision.looks
    whole = Revision.adding(settled.everything())
    return iter([whole._replace(superseded=settled.superseded(), findings=findings, looks=looks)])


def database_at(url: Any, name: str, may_write: bool = True) -> "Database":
    if not (isinstance(name, str) and name):
        raise BayesbandError(f"name={name!r} must be some text")
    require_extra("a shared agent", "sqlalchemy", "database", DatabaseError)
    from bayesband.storage.database import Database

    return Database(url, name, may_write)
