"""Weekday effects and drift: how often an experiment is fooled or warned, and what a filter costs as it runs."""

import time
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from timing import table

import bayesband as bb

DAYS = pd.date_range("2026-03-02", periods=14)  # From a Monday.
WEEKLY = np.where(DAYS.day_of_week > 4, 0.07, 0.04)
FLAT = np.full(len(DAYS), 0.04)
VISITORS = 10_000
RULE = bb.StoppingRule(prob_best=0.95)


def experiment(bandit, rates, lift, seed):
    """Two weeks of two arms, updated daily. B's rate is `lift` times A's."""
    agent, rng = bb.Agent(bandit, bb.Floor(0.05), seed=seed), np.random.default_rng(seed)
    for day, rate in zip(DAYS, rates, strict=True):
        visitors = rng.multinomial(VISITORS, agent.allocation(average=True))
        agent.update(["A", "B"], rng.binomial(visitors, [rate, rate * lift]), trials=visitors, time=day)
    with warnings.catch_warnings(action="ignore"):
        decision = agent.should_stop(RULE, average=True)
    return {
        "sure": decision.prob_best > 0.95,
        "sure of B": decision.prob_best > 0.95 and decision.arm == "B",
        "warned": any("confounded" in text for text in decision.warnings),
    }


def weekday_rows(runs=300):
    for model, name, rates, lift in [
        ("bernoulli", "4%, and 7% at weekends", WEEKLY, 1),
        ("bernoulli", "Flat", FLAT, 1),
        ("periodic", "4%, and 7% at weekends", WEEKLY, 1),
        ("periodic", "The same, and B 15% better", WEEKLY, 1.15),
    ]:
        bandit = getattr(bb.gallery, model).bandit(["A", "B"])
        found = pd.DataFrame([experiment(bandit, rates, lift, seed) for seed in range(runs)])
        shares = [*found.mean(), found["warned"][found["sure"]].mean()]
        yield f"`{model}`", name, *(f"{share:.1%}" for share in shares)


def random_walk(step):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3))
    return bb.Bandit(model, drift=step and {"mu": lambda m: pm.Normal.dist(m, step)})


def regret_rows():
    walk = random_walk(0.1)
    for name, start, runs in (("Kalman filter", walk, 500), ("Ignores the drift", random_walk(None), 1000)):
        report = bb.check_bound(
            bb.simulate(start, 500, runs, truth=walk, seed=0, workers=2, progressbar=False)
        )
        yield (
            name,
            runs,
            f"{report.regret:.1f} ± {report.regret_se:.1f}",
            report.calibrated,
            report.tightest_bound or "",
        )


def cost_rows(rounds=20_000):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3))
    for name, agent in [
        ("Kalman, random walks", bb.Agent(random_walk(0.1), seed=0)),
        ("1,000 particles, random walks", bb.Agent(random_walk(0.1), inference="smc", seed=0)),
        ("1,000 particles, `Redraw(0.01)`", bb.Agent(bb.Bandit(model, drift={"p": bb.Redraw(0.01)}), seed=0)),
    ]:
        marks = []
        for t, outcome in enumerate(np.random.default_rng(0).integers(2, size=rounds + 1)):
            if t % (rounds // 10) == 0:
                marks.append(time.process_time())
            agent.update(agent.choose(), outcome)
        each = np.diff(marks) / (rounds // 10) * 1e3
        yield name, each[1], each[-1], each[-1] / each[1]


def main():
    table(["Model", "Rates", "Sure", "Sure of B", "Warned", "Warned, of the sure"], list(weekday_rows()))
    table(["Agent", "Runs", "Regret", "Calibrated", "Tightest bound"], list(regret_rows()))
    table(["Filter", "Rounds 2,000 to 4,000 (ms)", "18,000 to 20,000 (ms)", "Ratio"], list(cost_rows()))
