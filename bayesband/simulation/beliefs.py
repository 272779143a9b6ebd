"""What a policy sees of many runs that have the same open arms."""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief
from bayesband.information.look import Known
from bayesband.information.means import Best
from bayesband.model.problem import Problem


class RewardRecords(NamedTuple):
    """What the baselines read of some runs' `Memory`, or of one's."""

    model: Problem
    records: np.ndarray

    def of_run(self, run: int) -> "RewardRecords":
        return RewardRecords(self.model, self.records[run])

    def record(self) -> np.ndarray:
        return self.records


def belief_of(assessments: Any, known: Known, round_: int, memory: RewardRecords) -> Belief:
    """`assessments` are of the runs that are `known`, which give those of any other outcome."""

    def of_outcome(name: str) -> Assessments:
        return Assessments(known, assessments.candidates, judged=memory.model.judged_by(name))

    return Belief(assessments, round_, memory, of_outcome)


class RunByRun:
    """An assessment for `Belief`, with the runs as a first axis. These figures are stacked from each run's."""

    __slots__ = ()
    is_complete = True
    runs: Any
    of_run: Any

    @property
    def gain(self) -> np.ndarray:
        return np.array([self.of_run(run).gain for run in range(self.runs)])

    def mean_variance(self) -> np.ndarray:
        return np.array([self.of_run(run).mean_variance() for run in range(self.runs)])

    def quantile(self, level: float) -> np.ndarray:
        return np.array([self.of_run(run).quantile(level) for run in range(self.runs)])

    def draws(self, count: int) -> np.ndarray:
        return np.array([self.of_run(run).draws(count) for run in range(self.runs)])


class Assessments(RunByRun):
    """What `best` lacks comes from each run's own assessment."""

    def __init__(
        self, known: Known, actions: Actions, best: Best | None = None, judged: Problem | None = None
    ) -> None:
        self.actions = self.candidates = actions
        self.runs = known.runs
        self._known = known
        self._judged = judged
        self._own: dict[int, Assessment] = {}
        self.mean, self.prob_best, self.regret = best or map(self._stacked, Best._fields)

    def __len__(self) -> int:
        return self.actions.count

    def own(self, run: int) -> Assessment:
        if run not in self._own:
            self._own[run] = self._known.assess(run, self.actions, self._judged)
        return self._own[run]

    def _stacked(self, name: str) -> np.ndarray:
        return np.array([getattr(self.own(run), name) for run in range(self.runs)])

    def of_run(self, run: int) -> "OneOfMany":
        return OneOfMany(self, run)


class OneOfMany:
    """One run's row of an assessment of many."""

    is_complete = True

    def __init__(self, many: Any, run: int) -> None:
        self._many = many
        self._run = run

    def __len__(self) -> int:
        return len(self._many)

    def __getattr__(self, name: str) -> Any:
        """The other figures are the run's own assessment's."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name in Best._fields:
            return getattr(self._many, name)[self._run]
        return (
            self._many.candidates
            if name in ("actions", "candidates")
            else getattr(self._many.own(self._run), name)
        )
