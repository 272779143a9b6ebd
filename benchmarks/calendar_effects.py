"""Weekday effects and drift: how often an experiment is fooled, and what a filter costs as it runs."""

import time
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import scipy.special
from timing import table

import bayesband as bb

DAYS = pd.date_range("2026-03-02", periods=14)  # From a Monday.
WEEKLY = np.where(DAYS.day_of_week > 4, 0.07, 0.04)
FLAT = np.full(len(DAYS), 0.04)
VISITORS = 10_000
NOISE = 0.2
RULE = bb.StoppingRule(prob_best=0.95)


def conversions(rng, visitors, rates):
    return {"outcome": rng.binomial(visitors, rates)}


def counts(rng, visitors, rates):
    return {"outcome": rng.poisson(visitors * rates)}


def amounts(rng, visitors, rates):
    """Normal pulls with the noise of a conversion at 4%, as each day's total and squares."""
    total = rng.normal(visitors * rates, NOISE * visitors**0.5)
    squares = total**2 / visitors + NOISE**2 * rng.chisquare(visitors - 1)
    return {"outcome": total, "squares": squares}


MODELS = {
    "bernoulli": ({}, conversions),
    "counts": ({}, counts),
    "gaussian": ({"noise": NOISE}, amounts),
    "periodic": ({}, conversions),
}


def experiment(bandit, draw, rates, lift, pool, seed):
    """Two weeks of two arms, updated daily. B's rate is `lift` times A's."""
    agent, rng = bb.Agent(bandit, bb.Floor(0.05), seed=seed, pool=pool), np.random.default_rng(seed)
    for day, rate in zip(DAYS, rates, strict=True):
        visitors = rng.multinomial(VISITORS, agent.allocation(average=True))
        agent.update(["A", "B"], **draw(rng, visitors, rate * np.array([1, lift])), trials=visitors, time=day)
    with warnings.catch_warnings(action="ignore"):
        decision = agent.should_stop(RULE, average=True)
    return {
        "sure": decision.prob_best >= 0.95,
        "stops": decision.stop,
        "stops on B": decision.stop and decision.arm == "B",
        "adjusted": "are compared within days" in decision.reason,
    }


def weekday_rows(runs=1000):
    weekends = "4%, and 7% at weekends"
    scenarios = [(weekends, WEEKLY, 1), ("The same, and B 15% better", WEEKLY, 1.15), ("Flat", FLAT, 1)]
    cases = [("bernoulli", True, *scenario) for scenario in scenarios[::2]]
    cases += [
        (model, False, *scenario) for model in ("bernoulli", "counts", "gaussian") for scenario in scenarios
    ]
    cases += [("periodic", False, *scenario) for scenario in scenarios[:2]]
    for model, pool, name, rates, lift in cases:
        arguments, draw = MODELS[model]
        bandit = getattr(bb.gallery, model).bandit(["A", "B"], **arguments)
        seeds = range(min(runs, 300) if model == "periodic" else runs)  # It needs SMC.
        found = pd.DataFrame([experiment(bandit, draw, rates, lift, pool, seed) for seed in seeds])
        yield f"`{model}`" + ", pooled" * pool, name, len(seeds), *(f"{share:.1%}" for share in found.mean())


def reference_rows(runs=200_000):
    """The same experiment on equal arms in NumPy, always compared by day with the z score of Mantel and Haenszel."""
    rng = np.random.default_rng(0)
    for name, rates in (("4%, and 7% at weekends", WEEKLY), ("Flat", FLAT)):
        chance, score, variance = np.full(runs, 0.5), 0, 0
        for rate in rates:
            on_b = rng.binomial(VISITORS, chance.clip(0.05, 0.95))
            on_a = VISITORS - on_b
            won_a, won_b = rng.binomial([on_a, on_b], rate)
            pooled = (won_a + won_b) / VISITORS
            score += won_b - on_b * pooled
            variance += on_a * on_b / VISITORS * pooled * (1 - pooled)
            chance = scipy.special.ndtr(score / np.sqrt(variance))
        sure, on_b = (f"{each.mean():.1%}" for each in (np.abs(chance - 0.5) >= 0.45, chance >= 0.95))
        yield "Mantel-Haenszel, in NumPy", name, runs, sure, sure, on_b, "100.0%"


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
        ("The bootstrap filter, random walks", bb.Agent(random_walk(0.1), inference="smc", seed=0)),
        (
            "Quadrature, Bernoulli under `Redraw(0.01)`",
            bb.Agent(bb.Bandit(model, drift={"p": bb.Redraw(0.01)}), seed=0),
        ),
    ]:
        marks = []
        for t, outcome in enumerate(np.random.default_rng(0).integers(2, size=rounds + 1)):
            if t % (rounds // 10) == 0:
                marks.append(time.process_time())
            agent.update(agent.choose(), outcome)
        each = np.diff(marks) / (rounds // 10) * 1e3
        yield name, each[1], each[-1], each[-1] / each[1]


def main():
    table(
        ["Model", "Rates", "Runs", "Sure", "Stops", "Stops on B", "Adjusted"],
        [*weekday_rows(), *reference_rows()],
    )
    table(["Agent", "Runs", "Regret", "Calibrated", "Tightest bound"], list(regret_rows()))
    table(["Filter", "Rounds 2,000 to 4,000 (ms)", "18,000 to 20,000 (ms)", "Ratio"], list(cost_rows()))
