"""A search for a false proof: random problems, each held against every theorem that claims to apply to it."""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import loky
import numpy as np
import pandas as pd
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
        """SMC is near enough to the posterior to put a theorem to the test."""
        theorems = self.report.theorems
        return theorems[theorems["applies"] | theorems["obstacles"].str.fullmatch(r"[^.]*\(SMC\)\.")]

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


def heavy_logits(rng, arms):
    rate = some_rate(rng)
    centres = np.log(rate / (1 - rate)) * differences(rng, arms)
    pm.Bernoulli("y", logit_p=pm.StudentT("logit", 4, mu=centres, sigma=log_uniform(rng, 0.2, 2)))


# Theorem H needs sub-Gaussian rewards and an exact reference, and Laplace and ADVI need continuous parameters.
FOR_ANY_POLICY = [
    *(FAMILIES[name].declare for name in ("Bernoulli", "Binomial", "Normal", "linear")),
    heavy_logits,
]
WAYS_TO_PLAY = {
    "Exact Thompson sampling": {},
    "Laplace": {"inference": "laplace"},
    "ADVI": {"inference": "advi"},
    "20 particles": {"inference": bb.SMC(particles=20)},
    "Floor(0.05)": {"policy": bb.Floor(0.05)},
    "Greedy": {"policy": "greedy"},
}


def try_any_policy(seed, runs=100, ways=WAYS_TO_PLAY):
    """One problem's report for each way to play."""
    rng = np.random.default_rng([seed, 1])
    with pm.Model() as model:
        FOR_ANY_POLICY[seed % len(FOR_ANY_POLICY)](rng, int(log_uniform(rng, 2, 9)))
    bandit = bb.Bandit(model, "y", goal=rng.choice(["max", "min"]))
    horizon = int(log_uniform(rng, 2, 60))
    options = {"reference": "auto", "record": 2, "seed": seed, "progressbar": False}
    options["batch_size"] = int(rng.choice([1, 1, 1, 1 + horizon // 4]))
    return {
        way: bb.check_bound(bb.simulate(bandit, horizon, runs, **options, **WAYS_TO_PLAY[way]))
        for way in ways
    }


def _any_policy_rows(seed):
    """A self-check that 100 runs leave undecided is made again with 2,000, since rare cases can carry its means."""
    with warnings.catch_warnings(action="ignore"):
        reports = try_any_policy(seed)
        again = [way for way, report in reports.items() if report.calibrated is None]
        reports |= try_any_policy(seed, 2000, again) if again else {}
    return [
        {
            "seed": seed,
            "way": way,
            "holds": report.theorems.loc["H, any policy", ["applies", "verdict"]].tolist() == [True, "holds"],
            "nearness": report.regret / report.any_policy_bound,
            "share": report.hellinger_term / report.any_policy_bound,
            "is_prompt": not report.wording.lag,
            "passed": report.calibrated is True,
            "undecided": report.calibrated is None,
            "failed": report.calibrated is False,
        }
        for way, report in reports.items()
    ]


def any_policy(seeds=range(100)):
    """Theorem H. Returns the faults."""
    with loky.ProcessPoolExecutor() as pool:
        found = pd.DataFrame([row for rows in pool.map(_any_policy_rows, seeds) for row in rows])
    summary = found.groupby("way", sort=False).agg(
        {
            "holds": "sum",
            "nearness": "max",
            "share": "median",
            "passed": "sum",
            "undecided": "sum",
            "failed": "sum",
        }
    )
    checks = ["Self-checks passed", "Undecided", "Failed"]
    table(
        ["Play", "Holds", "Largest regret over bound", "Median share of the extra term", *checks],
        summary.itertuples(name=None),
    )
    is_plain = (found["way"] == "Exact Thompson sampling") & found["is_prompt"]
    print(
        f"{len(seeds)} problems. Without batches, in {is_plain.sum()}, exact Thompson sampling's largest term is",
        found["share"][is_plain].max(),
    )
    faults = found[~found["holds"] | found["failed"] | (is_plain & (found["share"] != 0))]
    return [
        f"seed {seed}, {way}: theorem H or its self-check" for seed, way in faults[["seed", "way"]].to_numpy()
    ]


def main(seeds=range(330)):
    applied = Counter()
    closest = Counter()
    lower_bounds = 0
    faults = any_policy()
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
