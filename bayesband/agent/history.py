"""Every observation that an agent was given."""

from array import array

import numpy as np
import pandas as pd

from bayesband.model.observations import Observations
from bayesband.model.problem import Problem


class History:
    """Batches are kept as they came. Single pulls gather in compact buffers, which costs the live path least."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._batches: list[Observations] = []
        self._arms, self._values, self._contexts = array("q"), array("d"), array("d")
        self.rounds = 0
        """The number of rounds, with a row of counts as one."""
        self._pulls = np.zeros(len(problem.arms))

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
            self._batches[-2:] = [_joined(self._batches[-2:])]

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

    def played(self) -> int:
        """The number of rounds played, with each trial of a count as one."""
        return int(self.pulls().sum()) if self._problem.actions.single else self.rounds

    def everything(self) -> Observations:
        self._flush()
        rows = self._problem.no_rows
        return _joined(
            [
                Observations(
                    rows.arms, rows.arms, np.empty(0, bool), rows.values, rows.weights, rows.contexts
                ),
                *self._batches,
            ]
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


def _joined(batches: list[Observations]) -> Observations:
    return Observations(*map(np.concatenate, zip(*batches, strict=True)))
