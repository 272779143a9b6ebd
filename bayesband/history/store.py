"""How a history holds its events, so that adding or correcting one does not copy the rest."""

import itertools
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.core.times import Moment, Times

_BATCH = 4096  # Rows. A correction copies one batch.
_MERGED = 8

_Metadata = tuple[int, float, int | str, Moment | None]


class Store(NamedTuple):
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
    def empty(cls, pulls: np.ndarray) -> "Store":
        return cls((), 0, pulls, float(pulls.sum()), frozenset(), array("d"), [])

    def with_batch(self, batch: Events) -> "Store":
        """The buffer is left behind, so it must be empty or be this batch."""
        batch = batch._replace(rounds=batch.rounds + self.rounds) if self.rounds else batch
        batches = [*self.batches, *([batch] if batch.ids is None else _pieces(batch))]
        # Merging neighbours of like size keeps the list short at little cost.
        while _are_worth_merging(batches[-_MERGED:]):
            batches[-_MERGED:] = [Events.joined(batches[-_MERGED:])]
        pulls = self.pulls + _pulls(batch, len(self.pulls))
        strata = with_strata(self.strata, batch)
        return Store(
            tuple(batches), int(batch.rounds[-1]) + 1, pulls, float(pulls.sum()), strata, array("d"), []
        )

    def flushed(self, width: int) -> "Store":
        """With the buffer as a batch. `width` is the count of numbers that it has for each pull."""
        if not self.buffer:
            return self
        table = np.array(self.buffer).reshape(-1, width)
        rows = Rows.once(table[:, 0].astype(np.int64), table[:, 1:2].copy(), table[:, 2:].copy())
        return self.with_batch(_with_metadata(Events.of_pulls(rows), self.metadata))

    def corrected(self, retracted: Events, corrected: Events) -> "Store":
        """Every round keeps its number, so only the batches that hold these change."""
        batches = list(self.batches)
        for position in self._holding(corrected.rounds):
            rounds = batches[position].rounds
            own = corrected.take(slice(*np.searchsorted(corrected.rounds, [rounds[0], rounds[-1] + 1])))
            batches[position] = revised(batches[position], own.rounds, own)
        arms = len(self.pulls)
        pulls = self.pulls + _pulls(corrected, arms) - _pulls(retracted, arms)
        return self._replace(
            batches=tuple(batches),
            pulls=pulls,
            total_pulls=float(pulls.sum()),
            strata=with_strata(self.strata, corrected),
        )

    def since(self, start: int) -> Iterator[Events]:
        """The batches from this round on."""
        recent = itertools.takewhile(lambda batch: batch.rounds[-1] >= start, reversed(self.batches))
        return (batch.take(slice(np.searchsorted(batch.rounds, start), None)) for batch in list(recent)[::-1])

    def of_rounds(self, rounds: np.ndarray, nothing: Events) -> Events:
        """The rows of these rounds. `nothing` has the columns."""
        found = Events.joined([nothing, *(self.batches[position] for position in self._holding(rounds))])
        return found.take(np.isin(found.rounds, rounds))

    def _holding(self, rounds: np.ndarray) -> np.ndarray:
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


def with_strata(known: frozenset[str], events: Events) -> frozenset[str]:
    if events.strata is None or known.issuperset(events.strata):
        return known
    return known.union(events.strata)


def revised(events: Events, retracted: np.ndarray, corrected: Events) -> Events:
    """Without the `retracted` rounds, and with the `corrected` rows at theirs."""
    return Events.joined([events.take(~np.isin(events.rounds, retracted)), corrected]).in_order()
