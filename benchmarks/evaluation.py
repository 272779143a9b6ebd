"""How often the 95% intervals of `Agent.evaluate` cover the truth on Thompson sampling's logs.

It fails if the adaptive estimate covers less than 92% in a required case. A missing interval counts there as a miss.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import scipy.special
from timing import bernoulli, table

import bayesband as bb

LOGS = 1000
LEAST_COVERAGE = 0.92
TARGETS = {"worse": [1, 0], "better": [0, 1], "half each": [0.5, 0.5]}


class Case(NamedTuple):
    rates: tuple
    batches: int
    size: int
    floor: float = 0.0
    is_required: bool = True


CASES = [
    Case((0.04, 0.05), 20, 2000),
    Case((0.4, 0.5), 20, 2000),
    Case((0.05, 0.05), 20, 2000, is_required=False),
    Case((0.04, 0.05), 20, 2000, floor=0.1, is_required=False),
    Case((0.04, 0.05), 200, 200, is_required=False),
    Case((0.4, 0.5), 2000, 1, is_required=False),
]


def thompson_logs(case, logs, rng):
    """Probabilities, pulls and successes, with the axes (log, batch, arm). The Beta posteriors are taken as Normal."""
    chances, pulls, successes = np.zeros((3, logs, case.batches, 2))
    seen, won = np.zeros((2, logs, 2))
    for batch in range(case.batches):
        mean = (won + 1) / (seen + 2)
        score = (mean[:, 0] - mean[:, 1]) / np.sqrt((mean * (1 - mean) / (seen + 3)).sum(axis=1))
        chances[:, batch] = scipy.special.ndtr(score[:, None] * [1, -1]).clip(case.floor, 1 - case.floor)
        first = rng.binomial(case.size, chances[:, batch, 0])
        counts = np.column_stack([first, case.size - first])
        pulls[:, batch], successes[:, batch] = counts, rng.binomial(counts, case.rates)
        seen += pulls[:, batch]
        won += successes[:, batch]
    return chances, pulls, successes


def standard_scores(case, logs, targets, rng):
    """(value - truth) / se, with the axes (log, target, estimator)."""
    bandit = bernoulli(2)
    found = []
    for chances, pulls, successes in zip(*thompson_logs(case, logs, rng), strict=True):
        played = pulls > 0
        agent = bb.Agent(bandit, seed=0)
        agent.update(
            played.nonzero()[1], successes[played], trials=pulls[played], probability=chances[played]
        )
        with warnings.catch_warnings(action="ignore", category=bb.DataWarning):
            tables = [agent.evaluate(dict(enumerate(shares))) for shares in targets]
        truths = np.dot(targets, case.rates)
        found.append(
            [(each["value"] - truth) / each["se"] for each, truth in zip(tables, truths, strict=True)]
        )
    return np.array(found)


def coverage(scores):
    """Among the logs that give an interval."""
    given = scores[~np.isnan(scores)]
    return f"{np.mean(np.abs(given) < 1.96):.1%} of {len(given)}" if len(given) else "none given"


def main():
    rows, has_failed = [], False
    for case in CASES:
        scores = standard_scores(case, LOGS, list(TARGETS.values()), np.random.default_rng(0))
        for name, each in zip(TARGETS, scores.transpose(1, 2, 0), strict=True):
            rates = "{:.0%} and {:.0%}".format(*case.rates)
            rows.append(
                [
                    rates,
                    f"{case.batches} of {case.size}",
                    case.floor,
                    name,
                    coverage(each[2]),
                    coverage(each[3]),
                ]
            )
            has_failed |= case.is_required and np.mean(np.abs(each[3]) < 1.96) < LEAST_COVERAGE
    table(["Rates", "Batches", "Floor", "Target", "doubly_robust", "adaptive"], rows)
    if has_failed:
        sys.exit(1)
