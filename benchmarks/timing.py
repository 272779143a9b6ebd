"""What the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pymc as pm

import bayesband as bb

ROOT = Path(__file__).parents[1]


def seconds(work, repeats=3, warm=True):
    """The best of some repeats, and the last result."""
    result, best = work() if warm else None, np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True, cwd=ROOT, **options
    )


def peak_megabytes(statement):
    """Of a new process, with its imports. A process inherits its parent's peak, so a small one starts it."""
    usage = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss"
    code = f"import resource, bayesband as bb; {statement}; print({usage})"
    launch = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
    return int(python("-c", launch, code).stdout) / 1024


def table(header, rows):
    print("", "| " + " | ".join(header) + " |", "|" + "---|" * len(header), sep="\n", flush=True)
    for row in rows:
        print(
            "| "
            + " | ".join(
                f"{cell:,.0f}"
                if isinstance(cell, float) and cell >= 100
                else f"{cell:.3g}"
                if isinstance(cell, float)
                else str(cell)
                for cell in row
            )
            + " |",
            flush=True,
        )


def require_agreement(name, ours, theirs):
    """Two samples of total regret must have one mean, within four standard errors."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    spread = np.concatenate([ours, theirs]).std(ddof=1)
    error = spread * np.sqrt(1 / len(ours) + 1 / len(theirs))
    if abs(ours.mean() - theirs.mean()) > 4 * error:
        raise SystemExit(
            f"{name}: regret {theirs.mean():.2f} against our {ours.mean():.2f} (standard error {error:.2f})"
        )
    return f"{ours.mean():.1f} and {theirs.mean():.1f} ± {error:.1f}"


def bernoulli(arms):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=arms))
    return bb.Bandit(model)


def per_arm_linear(arms, features):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", shape=(arms, features)) @ pm.Data("x", np.zeros(features)), 1)
    return bb.Bandit(model, context="x")


def hierarchical_logit(successes=None, trials=None):
    with pm.Model() as model:
        logit = pm.Normal("centre") + pm.HalfNormal("spread") * pm.Normal("offset", shape=10)
        pm.Binomial("y", 1 if trials is None else trials, logit_p=logit, observed=successes)
    return model


def play(choose, update, chances, horizon, rng):
    """One run's regret on Bernoulli arms."""
    regret, best, chances = 0.0, chances.max(), chances.tolist()
    for u in rng.random(horizon).tolist():
        arm = choose()
        update(arm, int(u < chances[arm]))
        regret += best - chances[arm]
    return regret
