"""Every observation that an agent was given."""

from array import array

import numpy as np
import pandas as pd

from bayesband.model.observations import Observations
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows


class History:
    """Batches are kept as they came. Single pulls gather in compact buffers, which costs the live path least."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._batches: list[Observations] = []
        self._arms, self._values, self._contexts = array("q"), array("d"), array("d")
        self.rounds = 0
        """The number of rounds, with a row of counts as one."""
        self._pulls = np.zeros(len(problem.arms))
        self._records = problem.evidence.rows.digests(len(problem.arms))
        self._recorded = 0

    def add_pull(self, arm: int, value: float, context: np.ndarray) -> None:
        self._arms.append(arm)
        self._values.append(value)
        if context.size:
            self._contexts.frombytes(context.tobytes())
        self.rounds += 1

    def add(self, batch: Observations) -> None:
        self._flush()
        if len(batch.arms):
            self._keep(batch._replace(rounds=batch.rounds + self.rounds))
            self.rounds += int(batch.rounds[-1]) + 1

    def _keep(self, batch: Observations) -> None:
        self._batches.append(batch)
        weights = batch.pulls * batch.chosen
        self._pulls = self._pulls + np.bincount(batch.arms, weights, len(self._pulls))
        # Merging neighbours of like size keeps the list short at little cost.
        while len(self._batches) > 1 and len(self._batches[-2].arms) <= len(self._batches[-1].arms) < 4096:
            self._batches[-2:] = [Observations.joined(self._batches[-2:])]

    def _flush(self) -> None:
        if count := len(self._arms):
            rounds, contexts = (
                np.arange(self.rounds - count, self.rounds),
                np.array(self._contexts).reshape(count, -1),
            )
            values, trials = np.array(self._values)[:, None], np.full(count, np.nan)
            self._keep(
                Observations(rounds, np.array(self._arms), np.ones(count, bool), values, trials, contexts)
            )
            self._arms, self._values, self._contexts = array("q"), array("d"), array("d")

    def pulls(self) -> np.ndarray:
        """How often each arm was played, the model's own observations included."""
        self._flush()
        return self._pulls + self._problem.evidence.pulls

    def records(self) -> np.ndarray:
        """A number for each arm, equal for arms that have seen the same outcomes at the same contexts."""
        self._flush()
        for batch in reversed(self._batches):
            first = np.searchsorted(batch.rounds, self._recorded)
            if first == len(batch.rounds):
                break
            new = batch.take(slice(first, None))
            self._records = self._records + new.rows().digests(len(self._records))
        self._recorded = self.rounds
        return self._records

    def played(self) -> int:
        """The number of rounds played, with each trial of a count as one."""
        return int(self.pulls().sum()) if self._problem.actions.single else self.rounds

    def everything(self) -> Observations:
        self._flush()
        return Observations.joined([Observations.of(self._problem.no_rows, np.empty(0)), *self._batches])

    def sample(self, most: int, rng: np.random.Generator) -> Rows:
        """The distinct observations, the model's own included. An arm with many rows gives about `most`."""
        self._flush()
        arms = len(self._pulls)
        counts = sum((np.bincount(batch.arms, minlength=arms) for batch in self._batches), np.zeros(arms))
        chances = most / np.maximum(counts, 1)
        parts = [self._problem.evidence.rows]
        for batch in self._batches:
            kept = np.flatnonzero(rng.random(len(batch.arms), np.float32) < chances[batch.arms])
            parts.append(batch.take(kept).rows())
        return Rows.joined(parts).distinct()

    def contexts_of(self, arm: int) -> np.ndarray:
        """A row for each time that an arm was seen, in the model's own observations too."""
        own, seen = self._problem.evidence.rows, self.everything()
        return np.vstack(
            [own.contexts[own.arms == arm], seen.contexts[(seen.arms == arm) & (seen.pulls > 0)]]
        )

    def frame(self) -> pd.DataFrame:
        problem, seen = self._problem, self.everything()
        columns = {"round": seen.rounds + 1} if problem.feedback != "bandit" else {}
        columns["arm"] = problem.arms.index().to_numpy()[seen.arms]
        if problem.feedback == "full":
            columns["chosen"] = seen.chosen
        if seen.has_counts:
            columns["trials"] = seen.pulls.astype(np.int64)
        entry = problem.outcomes.entry
        names = [column for name in entry.shapes for column in entry.column_names(name)]
        own = dict(zip(names, seen.values.T, strict=True))
        for name, values in {**own, **problem.contexts.columns(seen.contexts)}.items():
            columns[f"{name}_" if name in columns else name] = values
        return pd.DataFrame(columns)
