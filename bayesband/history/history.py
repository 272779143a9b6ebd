"""Every observation that an agent was given."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.core.times import Moment, Times
from bayesband.errors import DataError, LimitError
from bayesband.history.ids import Key, key_of, keys_of
from bayesband.history.rewards import record_of, shows_rewards
from bayesband.history.store import Store, revised, with_strata
from bayesband.limits import MOST_STRATA
from bayesband.model import symmetry
from bayesband.model.problem import Problem


class Revision(NamedTuple):
    """A change to a history. The `retracted` rows go, the `corrected` take their rounds, and the `added` come last.

    `superseded` are versions of events that were replaced before they reached the history, as when one call has an id
    twice. `findings` are what is suspect in the new data, and `looks` are a trial's interim analyses.
    """

    added: Events
    retracted: Events
    corrected: Events
    superseded: Events | None = None
    findings: tuple[Finding, ...] = ()
    looks: tuple[dict, ...] = ()

    @classmethod
    def adding(cls, events: Events) -> "Revision":
        nothing = events.take(slice(0))
        return cls(events, nothing, nothing)

    @property
    def new(self) -> Events:
        """The rows that come, whether added or corrected."""
        return Events.in_turn([self.added, self.corrected])

    @property
    def only_corrects(self) -> bool:
        """Whether every round that goes comes back in its place."""
        return bool(np.isin(self.retracted.rounds, self.corrected.rounds).all())

    @property
    def only_adds_parts(self) -> bool:
        """Whether the rounds that it corrects just show more of their outcomes, row for row."""
        old, new = self.retracted, self.corrected
        if old.has_counts or new.has_counts or not np.array_equal(old.rounds, new.rounds):
            return False
        is_unseen = np.isnan(old.values)
        is_alike = np.array_equal(old.arms, new.arms) and np.array_equal(old.contexts, new.contexts)
        return is_alike and bool(
            is_unseen.any(axis=1).all() and (is_unseen | (old.values == new.values)).all()
        )

    def net_rows(self) -> Rows:
        """What it does to the likelihood. A row that goes has a weight below 0."""
        rows = [self.added.rows(), self.corrected.rows(), self.retracted.rows().scaled(-1.0)]
        return Rows.joined(rows).distinct()


Change = Event | Revision
"""What can be written to an agent: one round that simply comes last, or any revision of its history."""


def _later(last: Moment | None, other: Moment | None) -> Moment | None:
    return other if other and (last is None or other.value > last.value) else last


def _last_of(batches: Iterable[Events]) -> Moment | None:
    return functools.reduce(_later, (Moment.latest_of(batch.when) for batch in batches), None)


class History:
    """An interrupt can leave a change half made, so its caller takes a `checkpoint` first.

    `last` is the latest time, if any event has one. `has_single_pulls` says that a round is one arm and one number.
    """

    def __init__(self, problem: Problem) -> None:
        self.model: Model = problem
        self.actions = problem.actions
        self.problem = problem
        self._store = self._superseded = Store.empty(problem.observed_data.pulls)
        self._superseded_by_id: tuple[int, dict[Key, list[int]]] = 0, defaultdict(list)
        self.last: Moment | None = None
        self.has_single_pulls = problem.actions.is_one_pull and problem.outcomes.entry.size == 1
        self._has_searched = False
        self._width = 2 + problem.contexts.size
        self._forget_the_summaries()

    def _forget_the_summaries(self) -> None:
        """Each is kept with the number of rounds that it covers, and brought up to date when it is asked for."""
        self._records = 0, self.problem.observed_data.rows.digests(len(self.problem.arms))
        self._distinct: tuple[int, tuple[Rows, ...]] = 0, (self.problem.observed.emptied(),)
        self._record: tuple[int, np.ndarray] | None = None
        self._rounds_by_id: tuple[int, dict[Key, int]] = 0, {}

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
        if event.id != "" and ((key := key_of(event.id)) in self._ids() or key in self._superseded_ids()):
            return False
        return not (event.time and self.last) or event.time.is_like(self.last)

    def require_room(self, revision: Revision) -> None:
        """Refuse a user's change that would make too many strata."""
        strata = functools.reduce(with_strata, (revision.added, revision.corrected), self._store.strata)
        if len(strata) > max(MOST_STRATA, len(self._store.strata)):
            raise LimitError(
                f"that would make {len(strata):,} strata, and at most {MOST_STRATA:,} are taken; "
                "give the rare ones one label"
            )

    def add_event(self, event: Event) -> None:
        """The history must be followed by it."""
        if not self.has_single_pulls:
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
            known[key_of(event.id)] = covered
            self._rounds_by_id = covered + 1, known

    def add(self, batch: Events) -> None:
        if batch.size:
            self._store = self._flushed().with_batch(batch)
            self.last = _later(self.last, _last_of([batch]))

    def revise(self, revision: Revision) -> None:
        retracted, corrected = revision.retracted, revision.corrected
        if retracted.size and revision.only_corrects:
            self._correct(retracted, corrected)
            self.remember(retracted)
        elif retracted.size:
            left = revised(self.everything(), retracted.rounds, corrected).renumbered()
            self._store = Store.empty(self.problem.observed_data.pulls)
            self.last = None
            self._forget_the_summaries()
            self.add(left)
            self._supersede_for_good(retracted)
        self.remember(revision.superseded)
        self.add(revision.added)

    def _supersede_for_good(self, replaced: Events) -> None:
        """With no times left, the next may be of another kind, so earlier versions lose theirs."""
        if replaced.ids is not None:
            self.remember(replaced.take(replaced.ids != ""))
        if self.last is None:
            timeless = self.superseded()._replace(times=None, offsets=None)
            self._superseded = Store.empty(self.problem.observed_data.pulls)
            self.remember(timeless)

    def _correct(self, retracted: Events, corrected: Events) -> None:
        self._store = self._flushed().corrected(retracted, corrected)
        gone, come = _last_of([retracted]), _last_of([corrected])
        if gone and self.last and gone.value == self.last.value and _later(come, gone) is gone:
            self.last = _last_of(self._store.batches)
        self.last = _later(self.last, come)
        self._correct_the_summaries(retracted, corrected)

    def _correct_the_summaries(self, retracted: Events, corrected: Events) -> None:
        def within(covered: int) -> list[Rows]:
            return [each.take(each.rounds < covered).rows() for each in (retracted, corrected)]

        covered, parts = self._distinct
        if covered > retracted.rounds[0]:
            old, new = within(covered)
            self._distinct = covered, (*parts, new, old.scaled(-1.0))
            if len(parts) > 64 + parts[0].size / 64:
                self.rows()
        covered, records = self._records
        if covered > retracted.rounds[0]:
            old, new = within(covered)
            self._records = covered, records + new.digests(len(records)) - old.digests(len(records))
        self._record = None

    def remember(self, superseded: Events | None) -> None:
        """Keep versions that ids no longer have, so that a late retry of one can be told from a new value."""
        if superseded and superseded.size:
            self._superseded = self._superseded.with_batch(superseded.renumbered())

    def superseded(self) -> Events:
        """Every version that an id no longer has."""
        return Events.joined([self.nothing(), *self._superseded.batches])

    def _superseded_ids(self) -> dict[Key, list[int]]:
        """The rounds of each id's earlier versions. After a roll-back, some may have gone, or gone to another id."""
        covered, known = self._superseded_by_id
        if covered < self._superseded.rounds:
            for batch in self._superseded.since(covered):
                for id, round in zip(keys_of(batch.ids), batch.rounds.tolist(), strict=True):
                    known[id].append(round)
            self._superseded_by_id = self._superseded.rounds, known
        return known

    def have_left(self, ids: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """A mask of the ids whose events counts have replaced. `rounds` is what `rounds_named` gives for them."""
        has_left = rounds < 0
        keys = keys_of(ids[has_left])
        found = self._superseded_ids().keys() & keys if keys else set()
        if found:
            found = set(keys_of(self.superseded_of(found).ids))
        has_left[rounds < 0] = np.fromiter(map(found.__contains__, keys), bool, len(keys))
        return has_left

    def superseded_of(self, ids: set[Key]) -> Events:
        """The versions that these ids no longer have."""
        known = self._superseded_ids()
        rounds = [round for id in ids for round in known.get(id, ()) if round < self._superseded.rounds]
        found = self._superseded.of_rounds(np.array(rounds, int), self.nothing())
        return found.take(np.array([id in ids for id in keys_of(found.ids)], bool))

    def checkpoint(self) -> tuple:
        store = self._store
        summaries = self._records, self._distinct, self._record, self._rounds_by_id
        return store, len(store.buffer), self.last, self._superseded, summaries

    def roll_back(self, checkpoint: tuple) -> None:
        store, buffered, self.last, self._superseded, summaries = checkpoint
        del store.buffer[buffered:]
        while store.metadata and store.metadata[-1][0] * self._width >= buffered:
            store.metadata.pop()
        self._store = store
        self._records, self._distinct, self._record, (covered, known) = summaries
        # The tables of ids are changed in place, and would take long to make again.
        if known is self._rounds_by_id[1]:
            covered = min(self._rounds_by_id[0], self.rounds)
        while known and next(reversed(known.values())) >= covered:
            known.popitem()
        self._rounds_by_id = covered, known
        covered, versions = self._superseded_by_id
        self._superseded_by_id = min(covered, self._superseded.rounds), versions

    def _flushed(self) -> Store:
        self._store = self._store.flushed(self._width)
        return self._store

    def _since(self, start: int) -> Iterator[Events]:
        return self._flushed().since(start)

    def pulls(self) -> np.ndarray:
        """How often each arm was played, the model's own observations included."""
        return self._flushed().pulls.copy()

    def total_pulls(self) -> float:
        return self._store.total_pulls + len(self._store.buffer) // self._width

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        covered, record = self._record or (0, record_of(self.problem, self.problem.observed))
        for batch in self._since(covered) if covered < self.rounds else ():
            if batch.hides_its_pulls.any() and not shows_rewards(self.problem, batch):
                raise DataError("this policy needs the rewards themselves, which these sums do not give")
            record = record + record_of(self.problem, batch.rows())
        self._record = self.rounds, record
        return record[0], record[1]

    def exchangeable(self) -> np.ndarray:
        return symmetry.exchangeable(self.problem, self._digests())

    def _digests(self) -> np.ndarray:
        """A number for each arm, equal for arms that have seen the same outcomes at the same contexts."""
        covered, records = self._records
        for batch in self._since(covered):
            records = records + batch.rows().digests(len(records))
        self._records = self.rounds, records
        return records

    def rows(self) -> Rows:
        """The distinct observations."""
        covered, parts = self._distinct
        if covered == self.rounds and len(parts) == 1:
            return parts[0]
        pieces = (piece for batch in self._since(covered) for piece in batch.pieces())
        rows = Rows.joined([*parts, *(piece.rows().distinct() for piece in pieces)]).distinct()
        if len(parts) > 1:
            rows = rows.take(rows.weights > 1e-9)
        self._distinct = self.rounds, (rows,)
        return rows

    def rounds_named(self, ids: np.ndarray) -> np.ndarray:
        """The round that has each id, or -1. One search, as on opening, is quicker than making the table of ids."""
        keys = keys_of(ids)
        known = self._ids() if self._has_searched or self._rounds_by_id[0] else self._search(set(keys) - {""})
        return np.fromiter(map(known.get, keys, itertools.repeat(-1)), int, len(ids))

    def _search(self, wanted: set[Key]) -> dict[Key, int]:
        self._has_searched = True
        found: dict[Key, int] = {}
        for batch in self._since(0):
            if not wanted.isdisjoint(keys := keys_of(batch.ids)):
                pairs = zip(keys, batch.rounds.tolist(), strict=True)
                found.update(itertools.compress(pairs, map(wanted.__contains__, keys)))
        return found

    def _ids(self) -> dict[Key, int]:
        covered, known = self._rounds_by_id
        for batch in self._since(covered) if covered < self.rounds else ():
            if batch.ids is not None:
                known.update(zip(keys_of(batch.ids), batch.rounds.tolist(), strict=True))
        known.pop("", None)
        self._rounds_by_id = self.rounds, known
        return known

    def of_rounds(self, rounds: np.ndarray) -> Events:
        return self._flushed().of_rounds(rounds, self.nothing())

    def played(self) -> int:
        """The number of rounds played, with each trial of a count as one."""
        return int(self.total_pulls()) if self.actions.is_one_pull else self.rounds

    def everything(self) -> Events:
        return Events.joined([self.nothing(), *self._flushed().batches])

    def nothing(self) -> Events:
        """No events, with this history's columns."""
        return Events.of_pulls(self.problem.observed.emptied())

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
