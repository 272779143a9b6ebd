"""Runs held against one theorem."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import scipy.special

from bayesband.bounds.runs import Kind
from bayesband.bounds.theorem import Facts, Theorem
from bayesband.numerics.estimate import Estimate, mean_and_error

Verdict = Literal["holds", "violated", "inconclusive", "unproved"]


class Judgement(NamedTuple):
    """The mean of the runs' bounds, or NaN if some run has none; its error; and what stands in the theorem's way."""

    bound: float
    bound_se: float
    verdict: Verdict
    obstacles: list[str]

    @property
    def applies(self) -> bool:
        return not self.obstacles


def by_run(figure: Callable[[Facts], Estimate], kinds: list[Kind]) -> tuple[np.ndarray, np.ndarray]:
    """Each run's value, and its error."""
    found = np.empty((sum(len(kind.positions) for kind in kinds), 2))
    for kind in kinds:
        found[kind.positions] = figure(kind.facts)
    return found[:, 0], found[:, 1]


def judge(theorem: Theorem, kinds: list[Kind], regrets: np.ndarray) -> Judgement:
    """`regrets` has each run's total."""
    for kind in kinds:
        if obstacle := theorem.problem_obstacle(kind.facts):
            return Judgement(math.nan, math.nan, "unproved", [obstacle])
    bounds, errors = by_run(theorem.bound, kinds)
    if not np.isfinite(bounds).all():
        return Judgement(math.nan, math.nan, "unproved", ["the runs' facts do not settle its bound"])
    verdict = verdict_on(regrets - bounds, float(np.nan_to_num(errors).mean()))
    if verdict == "violated" and _may_be_chance(regrets, bounds):
        verdict = "inconclusive"
    if not errors.any() and any(kind.facts.samples_contexts for kind in kinds):
        errors = errors * math.nan  # The sample shows no spread, which does not make it exact.
    obstacles = [each for kind in kinds for each in theorem.play_obstacles(kind.facts)]
    return Judgement(float(bounds.mean()), float(errors.mean()), verdict, list(dict.fromkeys(obstacles)))


def _may_be_chance(regrets: np.ndarray, bounds: np.ndarray) -> bool:
    """A few runs with one and the same regret have no standard error. Markov's inequality then gives their chance."""
    return np.ptp(regrets) <= 1e-9 * regrets[0] and (bounds.mean() / regrets[0]) ** len(regrets) > 0.001


def verdict_on(excess: np.ndarray, bound_error: float = 0.0) -> Verdict:
    """One-sided t tests of the runs' regret less their bound: at 2.5% that it holds, and at 0.1% that it fails."""
    mean, error = mean_and_error(excess)
    error = math.hypot(error, bound_error)
    freedom = len(excess) - 1
    if not excess.any() or mean + scipy.special.stdtrit(freedom, 0.975) * error <= 0:
        return "holds"
    if mean - scipy.special.stdtrit(freedom, 0.999) * error > 0:
        return "violated"
    return "inconclusive"
