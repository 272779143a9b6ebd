"""Simulated experiments that count how often a check fails. The tests play a few, and `benchmarks/checks.py` many."""

import functools
import warnings

import numpy as np
import pandas as pd
import zoo

import bayesband as bb
from bayesband.gallery import bernoulli, counts

ARMS = ["A", "B", "C"]
PULLS = np.repeat(ARMS, 500)
COUNTS = functools.cache(lambda: counts.bandit(ARMS))
RIGHT_MODELS = ["bernoulli", "gaussian", "counts", "exponential", "unknown_variance", "segments_last"]
GALLERY_MODELS = [
    *("bernoulli", "gaussian", "counts", "measurements", "segmented", "semi_bandit"),
    *("hierarchical_logit", "heavy_tailed", "dose_response", "revenue"),
]
RULE = bb.StoppingRule(prob_best=0.95)


def checked(bandit, arms, outcomes, seed=0, **options):
    agent = bb.Agent(bandit, seed=seed)
    agent.update(arms, outcomes, **options)
    return agent.checks()


def overdispersed(rng, size):
    """Counts whose variance is twice their mean."""
    return rng.negative_binomial(rng.gamma(2, 1, 3).repeat(size), 0.5)


def flagged_overdispersions(experiments):
    rng = np.random.default_rng(0)
    rows = (checked(COUNTS(), PULLS, overdispersed(rng, 500), seed).loc["fit"] for seed in range(experiments))
    return sum("NegativeBinomial" in row["message"] and not row["passed"] for row in rows)


def flagged_priors(experiments):
    """Rates of 2%, under a Beta(50, 50) prior."""
    rng = np.random.default_rng(0)
    bandit = bernoulli.bandit(ARMS, alpha=50, beta=50)
    found = (checked(bandit, PULLS, rng.random(1500) < 0.02, seed) for seed in range(experiments))
    return sum(not each["passed"]["prior"] for each in found)


def false_alarms(name, days, experiments):
    """The truth is from the model's own prior. The pulls come singly, or as sums over some `days`."""
    bandit = COUNTS() if name == "counts" else zoo.make(name)[1]
    problem = bandit._problem
    rng = np.random.default_rng(0)
    failures = 0
    options = {"context": {"z": "south"}} if problem.contexts.data else {}
    for seed in range(experiments):
        context = problem.contexts.one(options.get("context"))
        drawn = problem.draw_outcomes(problem.draw_prior(1, rng), context, rng, 500)[:, :, 0].T
        if days:
            drawn = drawn.reshape(3 * days, -1)
            sums = {
                "trials": 500 // days,
                "time": np.tile(np.arange(days), 3),
                "squares": (drawn**2).sum(axis=1),
            }
            found = checked(bandit, np.repeat(ARMS, days), drawn.sum(axis=1), seed, **sums, **options)
        else:
            found = checked(bandit, PULLS, drawn.ravel(), seed, **options)
        failures += not found["passed"].drop("sensitivity").all()
    return failures


def held_stops(name, experiments, days=10):
    """The checks that hold back each stop that the rule would make.

    Thompson sampling plays four arms, for dated batches of 2 to 1,000 pulls, against a truth from the model's own
    prior, on the scale that it suggests for simulations. The rule looks after each batch, and the experiment
    ends when it is first met.
    """
    model = getattr(bb.gallery, name)
    bandit = model.bandit(["A", "B", "C", "D"])
    problem = model.bandit(list(bandit.arms), **getattr(model, "SIMULATION_DEFAULTS", {}))._problem
    rng = np.random.default_rng(0)
    held = []
    for seed, truth in enumerate(problem.draw_prior(experiments, rng)):
        agent = bb.Agent(bandit, seed=seed)
        size = int(np.exp(rng.uniform(np.log(2), np.log(1000))))
        with warnings.catch_warnings(action="ignore"):
            for day in pd.date_range("2026-03-02", periods=days):
                _play(agent, problem, truth, size, day, rng)
                decision = agent.should_stop(RULE, average=True)
                if decision.stop or decision.held_by:
                    held.append(decision.held_by)
                    break
    return held


def _play(agent, problem, truth, size, day, rng):
    labels = problem.contexts.labels
    context = {name: rng.choice(each.values, size) for name, each in labels.items()} or None
    chosen = agent.choose(size, context=context)
    flat = problem.contexts.read(context)[0]
    drawn = problem.draw_outcomes(truth[None], flat, rng, size)[:, :, 0]
    rounds = [dict(zip(agent.bandit.arms, each, strict=True)) for each in drawn]
    if agent.bandit.feedback == "semi":
        outcomes = [{arm: seen[arm] for arm in arms} for arms, seen in zip(chosen, rounds, strict=True)]
    else:
        outcomes = [seen[arm] for arm, seen in zip(chosen, rounds, strict=True)]
    agent.update(chosen, outcomes, context=context, time=day)
