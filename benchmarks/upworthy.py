"""Clicks gained on the Upworthy Research Archive's tests, read from the folder in BAYESBAND_DATA."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import scipy.optimize
import scipy.stats
from timing import table

import bayesband as bb

BATCH = 100


def read_tests(folder):
    """Each test's clicks and impressions, with its headlines shuffled: the files sort them by clicks."""
    clicks, shown = (
        pd.read_csv(folder / "upworthy" / f"{name}.csv", index_col=0).to_numpy(float)
        for name in ("clicks", "impressions")
    )
    rng = np.random.default_rng(0)
    orders = [rng.permutation(np.flatnonzero(row > 0)) for row in shown]
    return [(c[order], n[order]) for c, n, order in zip(clicks, shown, orders, strict=True)]


@functools.cache
def bandit(arms, alpha=1.0, beta=1.0):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", alpha, beta, shape=arms))
    return bb.Bandit(model)


def analyse_all(tests):
    for clicks, shown in tests:
        agent = bb.Agent(bandit(len(clicks)), seed=0)
        agent.update(np.arange(len(clicks)), clicks, trials=shown)
        found = agent.information()
        figures = [
            *agent.summary().values.ravel(),
            found.entropy,
            found.gain,
            found.ratio,
            *found.arm_gain.values,
        ]
        if not np.isfinite(figures).all():
            raise SystemExit(f"a figure is not finite for {clicks} clicks in {shown}")


def fitted_prior(tests):
    clicks, shown = map(np.concatenate, zip(*tests, strict=True))
    fit = scipy.optimize.minimize(
        lambda x: -scipy.stats.betabinom.logpmf(clicks, shown, *np.exp(x)).mean(), [0.5, 4.5]
    )
    return tuple(np.exp(fit.x).tolist())


def expected_clicks(test, seed, policy, prior):
    rates, horizon = test[0] / test[1], int(test[1].sum())
    options = {"batch_size": BATCH, "information": False, "record": 2, "workers": 1, "progressbar": False}
    runs = bb.simulate(
        bandit(len(rates), *prior), horizon, 1, policy=policy, truth={"p": rates}, seed=seed, **options
    )
    return horizon * rates.max() - runs.regret.sum().item()


def main():
    tests = read_tests(Path(os.environ["BAYESBAND_DATA"]))
    analyse_all(tests)
    priors = [fitted_prior(tests[1::2]), fitted_prior(tests[::2])]  # Each half uses the other half's.
    print(f"\n{len(tests)} tests analysed, with no NaN. Fitted priors: {np.round(priors, 2).tolist()}")
    even = np.array([(clicks / shown).mean() * shown.sum() for clicks, shown in tests])
    rows = [("Even split", even.mean(), "", "")]
    for name, choice in (("Thompson, uniform prior", [(1.0, 1.0)] * 2), ("Thompson, fitted prior", priors)):
        gains = (
            np.array([expected_clicks(t, i, "thompson", choice[i % 2]) for i, t in enumerate(tests)]) - even
        )
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        rows.append(
            (
                name,
                (even + gains).mean(),
                f"{gains.mean():.1f} ± {error:.1f}",
                f"{gains.sum() / even.sum():.1%}",
            )
        )
    table(["Policy", "Clicks a test", "Gained", "Share"], rows)
