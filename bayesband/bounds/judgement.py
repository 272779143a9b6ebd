"""Runs held against one theorem."""

import math
from typing import Literal, NamedTuple

import numpy as np
import scipy.special

from bayesband.bounds.runs import Kind
from bayesband.core.theorem import Theorem

Verdict = Literal["holds", "violated", "inconclusive", "unproved"]


class Judgement(NamedTuple):
    """The mean of the runs' bounds, or NaN if some run has none; and what stands in the theorem's way."""

    bound: float
    verdict: Verdict
    obstacles: list[str]

    @property
    def applies(self) -> bool:
        return not self.obstacles


def judge(theorem: Theorem, kinds: list[Kind], regrets: np.ndarray) -> Judgement:
    """`regrets` has each run's total."""
    bounds = np.empty(len(regrets))
    obstacles = []
    for facts, positions, _ in kinds:
        if obstacle := theorem.problem_obstacle(facts):
            return Judgement(math.nan, "unproved", [obstacle])
        bounds[positions] = theorem.bound(facts)
        obstacles += theorem.play_obstacles(facts)
    return Judgement(float(bounds.mean()), verdict_on(regrets - bounds), list(dict.fromkeys(obstacles)))


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    if len(values) < 2 or not np.isfinite(values).all():
        return float(values.mean()), math.nan
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))


def verdict_on(excess: np.ndarray) -> Verdict:
    """One-sided t tests of the runs' regret less their bound: at 2.5% that it holds, and at 0.1% that it fails."""
    mean, error = mean_and_error(excess)
    freedom = len(excess) - 1
    if not excess.any() or mean + scipy.special.stdtrit(freedom, 0.975) * error <= 0:
        return "holds"
    if mean - scipy.special.stdtrit(freedom, 0.999) * error > 0:
        return "violated"
    return "inconclusive"
