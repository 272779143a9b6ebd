"""Every observation that an agent was given."""

import functools
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.core.times import Moment, Times
from bayesband.errors import DataError, LimitError
from bayesband.history.rewards import record_of, shows_rewards
from bayesband.limits import MOST_STRATA
from bayesband.model import symmetry
from bayesband.model.problem import Problem

_BATCH = 4096  # Rows. A correction copies one batch.
_MERGED = 8

_Metadata = tuple[int, float, int | str, Moment | None]


class Revision(NamedTuple):
    """A change to a history. The `retracted` rows go, the `corrected` take their rounds, and the `added` come last."""

    added: Events
    retracted: Events
    corrected: Events

    @classmethod
    def adding(cls, events: Events) -> "Revision":
        nothing = events.take(slice(0))
        return cls(events, nothing, nothing)

    def net_rows(self) -> Rows:
        """What it does to the likelihood. A row that goes has a weight below 0."""
        rows = [self.added.rows(), self.corrected.rows(), self.retracted.rows().scaled(-1.0)]
        return Rows.joined(rows).distinct()


Change = Event | Revision | list[Finding]
"""What can be written to an agent: one round, any revision of its history, or what is suspect in its data."""


class _Store(NamedTuple):
    """Batches as they came, with their rounds, each arm's pulls and the strata; and the single pulls since.

    Those gather in `buffer`, as (arm, outcome, context...), which costs the live path least. For those that have
    a probability, an id or a time, `metadata` holds those, after the position in the buffer.
    """

    batches: tuple[Events, ...]
    rounds: int
    pulls: np.ndarray
    total_pulls: float
    strata: frozenset[str]
    buffer: array
    metadata: list[_Metadata]

    @classmethod
    def empty(cls, pulls: np.ndarray) -> "_Store":
        return cls((), 0, pulls, float(pulls.sum()), frozenset(), array("d"), [])

    def with_batch(self, batch: Events) -> "_Store":
        """The buffer is left behind, so it must be empty or be this batch."""
        batch = batch._replace(rounds=batch.rounds + self.rounds)
        batches = [*self.batches, *([batch] if batch.ids is None else _pieces(batch))]
        # Merging neighbours of like size keeps the list short at little cost.
        while _are_worth_merging(batches[-_MERGED:]):
            batches[-_MERGED:] = [Events.joined(batches[-_MERGED:])]
        pulls = self.pulls + _pulls(batch, len(self.pulls))
        strata = _with_strata(self.strata, batch)
        return _Store(
            tuple(batches), int(batch.rounds[-1]) + 1, pulls, float(pulls.sum()), strata, array("d"), []
        )

    def holding(self, rounds: np.ndarray) -> np.ndarray:
        """The positions of the batches that hold these rounds."""
        starts = [batch.rounds[0] for batch in self.batches]
        return np.unique(np.searchsorted(starts, rounds, side="right") - 1)


def _are_worth_merging(batches: list[Events]) -> bool:
    return (
        len(batches) == _MERGED
        and batches[0].size <= batches[-1].size
        and max(each.size for each in batches) < _BATCH
    )


def _pieces(batch: Events) -> list[Events]:
    if batch.size <= 2 * _BATCH:
        return [batch]
    cuts = [*np.flatnonzero(batch.opens_a_round)[::_BATCH], batch.size]
    return [batch.take(slice(*span)) for span in itertools.pairwise(cuts)]


def _with_metadata(pulls: Events, metadata: list[_Metadata]) -> Events:
    if not metadata:
        return pulls
    probabilities = np.full(pulls.size, np.nan)
    ids = np.full(pulls.size, "", object)
    times: list[Moment | None] = [None] * pulls.size
    for position, probability, id, time in metadata:
        probabilities[position] = probability
        ids[position] = id
        times[position] = time
    return pulls.at(Times.of(times))._replace(
        probabilities=None if np.isnan(probabilities).all() else probabilities,
        ids=None if (ids == "").all() else ids,
    )


def _pulls(events: Events, arms: int) -> np.ndarray:
    is_plain = events.repeats is None and not events.has_counts and events.chosen.all()
    return 1.0 * np.bincount(events.arms, None if is_plain else events.pulls * events.chosen, arms)


def _later(last: Moment | None, other: Moment | None) -> Moment | None:
    return other if other and (last is None or other.value > last.value) else last


def _last_of(batches: Iterable[Events]) -> Moment | None:
    return functools.reduce(_later, (Moment.latest_of(batch.when) for batch in batches), None)


def _with_strata(known: frozenset[str], events: Events) -> frozenset[str]:
    if events.strata is None or known.issuperset(events.strata):
        return known
    return known.union(events.strata)


def _revised(events: Events, retracted: Events, corrected: Events) -> Events:
    both = Events.joined([events.take(~np.isin(events.rounds, retracted.rounds)), corrected])
    return both.take(np.argsort(both.rounds, kind="stable"))


class History:
    """An interrupt can leave a change half made, so its caller takes a `checkpoint` first.

    `last` is the latest time, if any event has one.
    """

    def __init__(self, problem: Problem) -> None:
        self.model: Model = problem
        self.actions = problem.actions
        self._problem = problem
        self._store = _Store.empty(problem.observed_data.pulls)
        self.last: Moment | None = None
        self._buffers = problem.actions.is_one_pull and problem.outcomes.entry.size == 1
        self._width = 2 + problem.contexts.size
        self._forget_the_summaries()

    def _forget_the_summaries(self) -> None:
        """Each is kept with the number of rounds that it covers, and brought up to date when it is asked for."""
        self._records = 0, self._problem.observed_data.rows.digests(len(self._problem.arms))
        self._distinct = 0, self._problem.observed.emptied()
        self._record: tuple[int, np.ndarray] | None = None
        self._rounds_by_id: tuple[int, dict[str, int]] = 0, {}

    @property
    def rounds(self) -> int:
        """The number of rounds, with a row of counts as one."""
        return self._store.rounds + len(self._store.buffer) // self._width

    @property
    def latest(self) -> Times | None:
        """`last`, as a table's times are held."""
        return Times.of([self.last])

    def is_followed_by(self, event: Event) -> bool:
        """Whether a round can simply come last: it corrects no other, and its time is of the kind that theirs are."""
        if event.id != "" and str(event.id) in self._ids():
            return False
        return not (event.time and self.last) or event.time.is_like(self.last)

    def require_room(self, revision: Revision) -> None:
        """Refuse a user's change that would make too many strata."""
        strata = functools.reduce(_with_strata, (revision.added, revision.corrected), self._store.strata)
        if len(strata) > max(MOST_STRATA, len(self._store.strata)):
            raise LimitError(
                f"that would make {len(strata):,} strata, and at most {MOST_STRATA:,} are taken; "
                "give the rare ones one label"
            )

    def add_event(self, event: Event) -> None:
        """The history must be followed by it."""
        if not self._buffers:
            return self.add(Events.of([event], self.actions))
        if event.id != "" or event.time or event.probability > 0:
            self._keep_metadata(event)
        pull = [event.action, event.values[0][0]]
        self._store.buffer.fromlist(pull if self._width == 2 else pull + event.context[0].tolist())

    def _keep_metadata(self, event: Event) -> None:
        position = len(self._store.buffer) // self._width
        self._store.metadata.append((position, event.probability, event.id, event.time))
        self.last = _later(self.last, event.time)
        covered, known = self._rounds_by_id
        if covered == self._store.rounds + position and event.id != "":
            known[str(event.id)] = covered
            self._rounds_by_id = covered + 1, known

    def add(self, batch: Events) -> None:
        if batch.size:
            self._store = self._flushed().with_batch(batch)
            self.last = _later(self.last, _last_of([batch]))

    def revise(self, revision: Revision) -> None:
        added, retracted, corrected = revision
        if retracted.size and np.isin(retracted.rounds, corrected.rounds).all():
            self._correct(retracted, corrected)
        elif retracted.size:
            left = _revised(self.everything(), retracted, corrected).renumbered()
            self._store = _Store.empty(self._problem.observed_data.pulls)
            self.last = None
            self._forget_the_summaries()
            self.add(left)
        self.add(added)

    def _correct(self, retracted: Events, corrected: Events) -> None:
        """Every round keeps its number, so only the batches that hold these change."""
        arms = len(self._problem.arms)
        distinct = Rows.joined([self.rows(), corrected.rows()]).without(retracted.rows())
        records = self._digests() + corrected.rows().digests(arms) - retracted.rows().digests(arms)
        store = self._flushed()
        batches = list(store.batches)
        for position in store.holding(retracted.rounds):
            rounds = batches[position].rounds
            own = corrected.take((rounds[0] <= corrected.rounds) & (corrected.rounds <= rounds[-1]))
            batches[position] = _revised(batches[position], retracted, own)
        if self.last and (gone := _last_of([retracted])) and gone.value == self.last.value:
            self.last = _last_of(batches)
        self.last = _later(self.last, _last_of([corrected]))
        pulls = store.pulls + _pulls(corrected, arms) - _pulls(retracted, arms)
        self._store = store._replace(
            batches=tuple(batches),
            pulls=pulls,
            total_pulls=float(pulls.sum()),
            strata=_with_strata(store.strata, corrected),
        )
        self._distinct = self.rounds, distinct
        self._records = self.rounds, records
        self._record = None

    def checkpoint(self) -> tuple:
        return self._store, len(self._store.buffer), self.last

    def roll_back(self, checkpoint: tuple) -> None:
        store, buffered, self.last = checkpoint
        del store.buffer[buffered:]
        self._store = store._replace(
            metadata=[each for each in store.metadata if each[0] * self._width < buffered]
        )
        self._forget_the_summaries()

    def _flushed(self) -> _Store:
        if self._store.buffer:
            table = np.array(self._store.buffer).reshape(-1, self._width)
            rows = Rows.once(table[:, 0].astype(np.int64), table[:, 1:2].copy(), table[:, 2:].copy())
            self._store = self._store.with_batch(_with_metadata(Events.of_pulls(rows), self._store.metadata))
        return self._store

    def _since(self, start: int) -> Iterator[Events]:
        """The batches from this round on."""
        recent = itertools.takewhile(
            lambda batch: batch.rounds[-1] >= start, reversed(self._flushed().batches)
        )
        return (batch.take(slice(np.searchsorted(batch.rounds, start), None)) for batch in list(recent)[::-1])

    def pulls(self) -> np.ndarray:
        """How often each arm was played, the model's own observations included."""
        return self._flushed().pulls.copy()

    def total_pulls(self) -> float:
        return self._store.total_pulls + len(self._store.buffer) // self._width

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        covered, record = self._record or (0, record_of(self._problem, self._problem.observed))
        for batch in self._since(covered) if covered < self.rounds else ():
            if batch.hides_its_pulls.any() and not shows_rewards(self._problem, batch):
                raise DataError("this policy needs the rewards themselves, which these sums do not give")
            record = record + record_of(self._problem, batch.rows())
        self._record = self.rounds, record
        return record[0], record[1]

    def exchangeable(self) -> np.ndarray:
        return symmetry.exchangeable(self._problem, self._digests())

    def _digests(self) -> np.ndarray:
        """A number for each arm, equal for arms that have seen the same outcomes at the same contexts."""
        covered, records = self._records
        for batch in self._since(covered):
            records = records + batch.rows().digests(len(records))
        self._records = self.rounds, records
        return records

    def rows(self) -> Rows:
        """The distinct observations."""
        covered, rows = self._distinct
        if covered < self.rounds:
            rows = Rows.joined([rows, *(batch.rows() for batch in self._since(covered))]).distinct()
            self._distinct = self.rounds, rows
        return rows

    def rounds_named(self, ids: np.ndarray) -> np.ndarray:
        """The round that has each id, or -1. The id 7 is the id "7"."""
        known = self._ids()
        return np.array([known.get(str(each), -1) for each in ids]) if known else np.full(len(ids), -1)

    def _ids(self) -> dict[str, int]:
        covered, known = self._rounds_by_id
        for batch in self._since(covered) if covered < self.rounds else ():
            if batch.ids is not None:
                known.update(zip(map(str, batch.ids), batch.rounds.tolist(), strict=True))
        known.pop("", None)
        self._rounds_by_id = self.rounds, known
        return known

    def of_rounds(self, rounds: np.ndarray) -> Events:
        store = self._flushed()
        found = self._joined([store.batches[position] for position in store.holding(rounds)])
        return found.take(np.isin(found.rounds, rounds))

    def played(self) -> int:
        """The number of rounds played, with each trial of a count as one."""
        return int(self.total_pulls()) if self.actions.is_one_pull else self.rounds

    def everything(self) -> Events:
        return self._joined(self._flushed().batches)

    def _joined(self, batches: Sequence[Events]) -> Events:
        return Events.joined([self.nothing(), *batches])

    def nothing(self) -> Events:
        """No events, with this history's columns."""
        return Events.of_pulls(self._problem.observed.emptied())

    @property
    def is_stratified(self) -> bool:
        """Whether any event has a time or a stratum."""
        return self.last is not None or bool(self._store.strata)

    @property
    def has_counts(self) -> bool:
        return any(batch.has_counts for batch in self._store.batches)

    @property
    def hides_pulls(self) -> bool:
        """Whether it may have sums whose pulls are unknown."""
        return any(batch.forms is not None for batch in self._store.batches)
