"""A search for a false proof: random problems, each held against every theorem that claims to apply to it."""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pymc as pm
from timing import table

import bayesband as bb
from bayesband.model.bandit import problem_of


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def some_rate(rng):
    rare = log_uniform(rng, 1e-3, 0.5)
    return rare if rng.random() < 0.6 else 1 - rare


def differences(rng, arms):
    """Factors near 1. A third of the problems have arms that are all alike."""
    return np.exp(rng.normal(0, 0.25, arms) * (rng.random() < 2 / 3))


def rates(rng, arms):
    rate = some_rate(rng)
    weight = log_uniform(rng, 0.3, 30) / min(rate, 1 - rate)
    return pm.Beta("p", rate * weight * differences(rng, arms), (1 - rate) * weight)


def gamma_rates(rng, arms, least_shape):
    shape = least_shape + log_uniform(rng, 0.3, 30)
    return pm.Gamma("rate", shape, shape * differences(rng, arms) / log_uniform(rng, 1e-3, 50))


def unknown_variance(rng, arms):
    variance = pm.InverseGamma("variance", rng.uniform(1.5, 8), 2, shape=arms)
    mean = pm.Normal("mean", differences(rng, arms), pm.math.sqrt(variance / log_uniform(rng, 0.1, 30)))
    pm.Normal("y", mean, pm.math.sqrt(variance))


def linear(rng, arms):
    features = rng.normal(size=(arms, 3))
    features[-1] = features[0] if arms > 2 else features[-1]  # Two arms tie.
    pm.Normal("y", features @ pm.Normal("theta", shape=3), log_uniform(rng, 0.3, 10))


def scenarios(rng, arms):
    """A few possible worlds, in which many arms tie."""
    levels = np.clip(some_rate(rng) * np.array([0, 0.5, 1, 1.5]), 0, 1)
    world = pm.Categorical("world", rng.dirichlet(np.full(6, 0.7)))
    pm.Bernoulli("y", pm.math.constant(rng.choice(levels, (6, arms)))[world])


def stars(rng, arms):
    shares = pm.Dirichlet("shares", np.tile(log_uniform(rng, 0.3, 10, 3), (arms, 1)))
    pm.Deterministic("reward", pm.Categorical("y", shares) ** 2 - 1.0)
    return {"reward": "reward"}


def hierarchy(rng, arms):
    rate = some_rate(rng)
    centre = pm.Normal("centre", np.log(rate / (1 - rate)), 0.5)
    pm.Bernoulli("y", logit_p=centre + pm.HalfNormal("spread", 0.7) * pm.Normal("offset", shape=arms))


def revenue(rng, arms):
    buys = pm.Beta("buys", 2, log_uniform(rng, 2, 50), shape=arms)
    pm.HurdleLogNormal("y", buys, pm.Normal("spend", 0, 0.5, shape=arms), 0.7, default_transform=None)


class Family(NamedTuple):
    """`declare` may return Bandit's other arguments. `rounds` is the most to play over all the runs."""

    declare: object
    rounds: int
    arms: int = 30


FAMILIES = {
    "Bernoulli": Family(lambda rng, arms: pm.Bernoulli("y", rates(rng, arms)), 2_000_000),
    "Binomial": Family(lambda rng, arms: pm.Binomial("y", 5, rates(rng, arms)), 1_000_000),
    "Normal": Family(
        lambda rng, arms: pm.Normal(
            "y", pm.Normal("mean", differences(rng, arms), 1), log_uniform(rng, 0.1, 30)
        ),
        2_000_000,
    ),
    "linear": Family(linear, 1_000_000),
    "Poisson": Family(lambda rng, arms: pm.Poisson("y", gamma_rates(rng, arms, 0)), 40_000),
    "exponential": Family(lambda rng, arms: pm.Exponential("y", gamma_rates(rng, arms, 2.2)), 40_000),
    "unknown variance": Family(unknown_variance, 40_000),
    "scenarios": Family(scenarios, 15_000),
    "Dirichlet": Family(stars, 4_000),
    "hierarchical logit": Family(hierarchy, 2_000, arms=10),
    "revenue": Family(revenue, 1_000, arms=4),
}


class Outcome(NamedTuple):
    report: object
    is_nearly_decided: bool

    @property
    def applied(self):
        return self.report.theorems[self.report.theorems["applies"]]

    @property
    def violated(self):
        return self.applied.index[self.applied["verdict"] == "violated"].tolist()

    @property
    def is_too_low(self):
        report = self.report
        is_checked = report.lower_bound is not None and not self.is_nearly_decided
        return is_checked and report.regret < report.lower_bound - 4 * report.regret_se


def try_problem(seed):
    rng = np.random.default_rng(seed)
    name = list(FAMILIES)[seed % len(FAMILIES)]
    declare, rounds, most_arms = FAMILIES[name]
    arms = int(log_uniform(rng, 2, most_arms + 1))
    feedback = "full" if rng.random() < 0.12 else "bandit"
    with pm.Model() as model:
        arguments = declare(rng, arms)
    arguments = arguments if isinstance(arguments, dict) else {}
    bandit = bb.Bandit(model, "y", goal=rng.choice(["max", "min"]), feedback=feedback, **arguments)

    start = bb.Agent(bandit, seed=seed)
    is_nearly_decided = False
    if feedback == "bandit" and rng.random() < 0.25:
        pulls = int(log_uniform(rng, 1, 100))
        shown = outcomes_of_one_truth(bandit, pulls, seed)
        start.update(np.tile(np.arange(arms), pulls), np.ravel(shown))
        is_nearly_decided = start.summary()["prob_best"].max() > 0.95

    policy = "ids" if name == "Bernoulli" and feedback == "bandit" and rng.random() < 0.4 else "thompson"
    rounds = min(rounds, 20_000) if feedback == "full" else rounds // (20 if policy == "ids" else 1)
    horizon = int(log_uniform(rng, 1, rounds / 100))
    runs = min(rounds // horizon, 4000 if rounds > 100_000 else 400 if rounds > 3000 else 100)
    lags = {}
    if rng.random() < 0.3:
        lags = {
            "batch_size": int(log_uniform(rng, 1, horizon + 1)),
            "delay": int(rng.choice([0, 1, horizon // 5])),
        }
    played = bb.simulate(
        start, horizon, runs, policy=policy, information=False, record=2, seed=seed, progressbar=False, **lags
    )
    return name, Outcome(bb.check_bound(played), is_nearly_decided)


def outcomes_of_one_truth(bandit, pulls, seed):
    """With the axes (pull, arm)."""
    rng = np.random.default_rng(seed)
    problem = problem_of(bandit)
    return problem.draw_outcomes(problem.draw_prior(1, rng), problem.contexts.nothing, rng, pulls)


def main(seeds=range(330)):
    applied = Counter()
    closest = Counter()
    lower_bounds = 0
    faults = []
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            name, found = try_problem(seed)
        lower_bounds += found.report.lower_bound is not None and not found.is_nearly_decided
        for theorem, bound in found.applied["bound"].items():
            applied[theorem] += 1
            closest[theorem] = max(closest[theorem], found.report.regret / max(bound, 1e-300))
        if found.violated or found.is_too_low:
            faults.append(f"seed {seed}, {name}: {found.violated or 'below the lower bound'}")
    table(
        ["Theorem", "Problems", "Largest regret over bound"],
        [(n, applied[n], closest[n]) for n in sorted(applied)],
    )
    print(
        f"\n{len(seeds)} problems, {lower_bounds} of them with a lower bound; {len(faults)} faults",
        *faults,
        sep="\n",
    )
    if faults:
        sys.exit(1)
