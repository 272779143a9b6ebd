"""All that a worker needs to play runs, and the arrays that it fills."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.inference.engines import Engine
from bayesband.information.stopping import StoppingRule
from bayesband.model.bandit import Bandit, problem_of
from bayesband.simulation.world import ContextSource

CURVES = ("regret", "expected_regret", "gain", "ratio", "entropy")
TOTALS = ("final_entropy", "entropy_drop", "stop_round", "stop_action", "stop_correct", "unresolved")
REGRET, EXPECTED_REGRET, GAIN, RATIO, ENTROPY = range(5)
FINAL_ENTROPY, ENTROPY_DROP, STOP_ROUND, STOP_ACTION, STOP_CORRECT, UNRESOLVED = range(6)
VALUE_DRAWS = 2000
"""The draws behind value remaining, at each look within a run."""


class Results(NamedTuple):
    """Some runs' records. A curve's entry is the sum over its span of rounds; entropy's is its last value."""

    actions: np.ndarray
    curves: np.ndarray
    totals: np.ndarray
    troubles: np.ndarray

    def part(self, runs: slice) -> "Results":
        return Results(self.actions[runs], self.curves[:, runs], self.totals[runs], self.troubles[runs])


@dataclass(frozen=True)
class Plan:
    """`start` is a stored posterior, or None where each run makes its own from the prior.

    `pulls` counts each arm's pulls before the run.
    """

    bandit: Bandit
    truth: Bandit
    engine: Engine
    start: dict[str, np.ndarray] | None
    played: int
    policy: Any
    contexts: ContextSource
    ends: np.ndarray
    information: bool
    batch_size: int
    delay: int
    stop: StoppingRule | None
    pulls: np.ndarray
    entropy: int

    @property
    def horizon(self) -> int:
        return int(self.ends[-1])

    @property
    def stale(self) -> bool:
        return self.batch_size > 1 or self.delay > 0

    def blank(self, runs: int) -> Results:
        actions, slots = problem_of(self.bandit).actions, len(self.ends)
        chosen = (
            np.zeros((runs, slots), np.int32)
            if actions.single
            else np.zeros((runs, slots, actions.items), bool)
        )
        curves = np.zeros((len(CURVES) if self.information else 1, runs, slots))
        totals = np.tile([np.nan, 0.0, np.nan, -1.0, 0.0, 0.0], (runs, 1))
        return Results(chosen, curves, totals, np.full(runs, "", object))
