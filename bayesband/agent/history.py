"""Every observation that an agent was given."""

import math
from array import array
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.core.events import Event, Events
from bayesband.core.rows import Rows
from bayesband.model import symmetry
from bayesband.model.problem import Problem


class _Store(NamedTuple):
    """Batches as they came, with their rounds and each arm's pulls; and the single pulls since.

    Those gather in `buffer`, as (arm, outcome, context...), which costs the live path least.
    """

    batches: tuple[Events, ...]
    rounds: int
    pulls: np.ndarray
    buffer: array

    def with_batch(self, batch: Events) -> "_Store":
        """The buffer is left behind, so it must be empty or be this batch."""
        batches = [*self.batches, batch._replace(rounds=batch.rounds + self.rounds)]
        # Merging neighbours of like size keeps the list short at little cost.
        while len(batches) > 1 and len(batches[-2].arms) <= len(batches[-1].arms) < 4096:
            batches[-2:] = [Events.joined(batches[-2:])]
        pulls = self.pulls + np.bincount(batch.arms, batch.pulls * batch.chosen, len(self.pulls))
        return _Store(tuple(batches), self.rounds + int(batch.rounds[-1]) + 1, pulls, array("d"))


class History:
    """Each change is a single step, so an interrupt can come only before it or after it."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._store = _Store((), 0, np.zeros(len(problem.arms)), array("d"))
        self._buffers = problem.actions.is_one_pull and problem.outcomes.entry.size == 1
        self._width = 2 + problem.contexts.size
        self._records = 0, problem.evidence.rows.digests(len(problem.arms))

    @property
    def rounds(self) -> int:
        """The number of rounds, with a row of counts as one."""
        return self._store.rounds + len(self._store.buffer) // self._width

    def add_event(self, event: Event) -> None:
        if not (self._buffers and math.isnan(event.probability)):
            return self.add(Events.of([event], self._problem.actions))
        pull = [event.action, event.values[0][0]]
        if self._width > 2:
            pull += event.context[0].tolist()
        self._store.buffer.fromlist(pull)

    def add(self, batch: Events) -> None:
        if len(batch.arms):
            self._store = self._flushed().with_batch(batch)

    def checkpoint(self) -> tuple[_Store, int]:
        return self._store, len(self._store.buffer)

    def roll_back(self, checkpoint: tuple[_Store, int]) -> None:
        self._store, buffered = checkpoint
        del self._store.buffer[buffered:]

    def _flushed(self) -> _Store:
        if self._store.buffer:
            table = np.array(self._store.buffer).reshape(-1, self._width)
            rows = Rows.once(table[:, 0].astype(np.int64), table[:, 1:2].copy(), table[:, 2:].copy())
            self._store = self._store.with_batch(Events.of_pulls(rows))
        return self._store

    def pulls(self) -> np.ndarray:
        """How often each arm was played, the model's own observations included."""
        return self._flushed().pulls + self._problem.evidence.pulls

    def twins(self) -> np.ndarray:
        return symmetry.twins(self._problem, self._digests())

    def _digests(self) -> np.ndarray:
        """A number for each arm, equal for arms that have seen the same outcomes at the same contexts."""
        recorded, records = self._records
        for batch in reversed(self._flushed().batches):
            first = np.searchsorted(batch.rounds, recorded)
            if first == len(batch.rounds):
                break
            records = records + batch.take(slice(first, None)).rows().digests(len(records))
        self._records = self.rounds, records
        return records

    def played(self) -> int:
        """The number of rounds played, with each trial of a count as one."""
        return int(self.pulls().sum()) if self._problem.actions.largest == 1 else self.rounds

    def everything(self) -> Events:
        nothing = Events.of_pulls(self._problem.observed.emptied())
        return Events.joined([nothing, *self._flushed().batches])

    def sample(self, most: int, rng: np.random.Generator) -> Rows:
        """The distinct observations, the model's own included. An arm with many rows gives about `most`."""
        batches = self._flushed().batches
        arms = len(self._problem.arms)
        counts = sum((np.bincount(batch.arms, minlength=arms) for batch in batches), np.zeros(arms))
        chances = most / np.maximum(counts, 1)
        parts = [self._problem.evidence.rows]
        for batch in batches:
            kept = np.flatnonzero(rng.random(len(batch.arms), np.float32) < chances[batch.arms])
            parts.append(batch.take(kept).rows())
        return Rows.joined(parts).distinct()

    def contexts_of(self, arm: int) -> np.ndarray:
        """A row for each time that an arm was seen, in the model's own observations too."""
        own = self._problem.evidence.rows
        seen = self.everything()
        return np.vstack(
            [own.contexts[own.arms == arm], seen.contexts[(seen.arms == arm) & (seen.pulls > 0)]]
        )

    def frame(self) -> pd.DataFrame:
        problem = self._problem
        seen = self.everything()
        columns = {"round": seen.rounds + 1} if not problem.actions.is_one_pull else {}
        columns["arm"] = problem.arms.index().to_numpy()[seen.arms]
        if not problem.actions.hides_unplayed:
            columns["chosen"] = seen.chosen
        if seen.has_counts:
            columns["trials"] = seen.pulls.astype(np.int64)
        entry = problem.outcomes.entry
        names = [column for name in entry.shapes for column in entry.column_names(name)]
        own = dict(zip(names, seen.values.T, strict=True))
        for name, values in {**own, **problem.contexts.columns(seen.contexts)}.items():
            columns[f"{name}_" if name in columns else name] = values
        return pd.DataFrame(columns)
