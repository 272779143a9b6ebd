"""Approximate engines against long NUTS. The public data sets are read from the folder in BAYESBAND_DATA."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import scipy.special
from timing import hierarchical_logit, play, table

import bayesband as bb
from bayesband.numerics.stream import Stream

SEEDS = 8


def long_nuts(model, **options):
    options = {
        "draws": 20_000,
        "chains": 2,
        "target_accept": 0.9,
        "random_seed": 0,
        "progressbar": False,
        **options,
    }
    posterior = pm.sample(model=model, nuts_sampler="nutpie", **options)["posterior"]
    return {name: draws.values.reshape(-1, *draws.shape[2:]) for name, draws in posterior.data_vars.items()}


def held(agent):
    """Draws from the very particles that the agent acts on."""
    return agent.bandit._problem.parameters.layout.named(agent._state.posterior.draw(30_000, Stream(0)))


def errors(draws, reference):
    """The root-mean-square errors of the means, in posterior sds, and of the sds, as a share."""
    spread = reference.std(axis=0)
    shifts = (draws.mean(axis=0) - reference.mean(axis=0)) / spread
    stretches = draws.std(axis=0) / spread - 1
    return float(np.sqrt((shifts**2).mean())), float(np.sqrt((stretches**2).mean()))


def fits(bandit, learn, engine="smc"):
    """The draws of an agent for each seed, after `learn(agent)`, and the median time that it took."""
    draws, seconds = [], []
    for seed in range(SEEDS):
        agent, start = bb.Agent(bandit, inference=engine, seed=seed), time.process_time()
        learn(agent)
        seconds.append(time.process_time() - start)
        draws.append(held(agent))
    return {name: np.stack([each[name] for each in draws], axis=1) for name in draws[0]}, np.median(seconds)


def best_arm_distance(runs=10):
    """The mean total variation between SMC's P(A*) and NUTS's, after 1,000 Thompson rounds on ten arms."""
    bandit, distances = bb.Bandit(hierarchical_logit()), []
    for seed in range(runs):
        agent, rng = bb.Agent(bandit, seed=seed), np.random.default_rng(seed)
        play(
            agent.choose,
            agent.update,
            scipy.special.expit(rng.normal() + abs(rng.normal()) * rng.normal(size=10)),
            1000,
            rng,
        )
        counts = (
            agent.history.groupby("arm")["y"]
            .agg(["sum", "size"])
            .reindex(range(10), fill_value=0)
            .astype(int)
        )
        best = long_nuts(hierarchical_logit(counts["sum"].values, counts["size"].values), draws=5000)[
            "offset"
        ].argmax(axis=1)
        distances.append(
            abs(agent.allocation().values - np.bincount(best, minlength=10) / len(best)).sum() / 2
        )
    return float(np.mean(distances))


def logistic(engines=("smc", "laplace", "advi", "fullrank_advi")):
    rng = np.random.default_rng(0)
    weights, contexts = rng.normal(size=(4, 5)), rng.normal(size=(2000, 5))
    wins = rng.random((2000, 4)) < scipy.special.expit(contexts @ weights.T)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("w", shape=(4, 5)) @ pm.Data("x", np.zeros(5)))
    bandit, arms = bb.Bandit(model, context="x"), np.empty(2000, int)
    first = bb.Agent(bandit, seed=0)  # It chooses the arms, and the others see its history.
    for t, x in enumerate(contexts):
        arms[t] = first.choose(context={"x": x})
        first.update(arms[t], wins[t, arms[t]], context={"x": x})

    def learn(agent):
        for t, x in enumerate(contexts):
            agent.update(arms[t], wins[t, arms[t]], context={"x": x})

    with pm.Model() as model:
        logit = (pm.Normal("w", shape=(4, 5))[arms] * contexts).sum(axis=1)
        pm.Bernoulli("y", logit_p=logit, observed=wins[np.arange(2000), arms])
    reference = long_nuts(model)["w"]
    for engine in engines:
        draws, seconds = fits(bandit, learn, engine)
        yield "Logistic, 4 arms, 5 features, 2,000 rounds", engine, *errors(draws["w"], reference), seconds


def rats(folder):
    data = pd.read_csv(folder / "rat-tumors.csv", comment="#")
    cases, treated = data["y"].to_numpy(), data["K"].to_numpy()

    def model_of(**observed):
        with pm.Model() as model:
            mean, strength = pm.Beta("mean", 1, 1), pm.LogNormal("strength", 2.5, 1)
            p = pm.Beta("p", mean * strength, (1 - mean) * strength, shape=len(data))
            pm.Binomial("y", treated if observed else 1, p, **observed)
        return model

    reference, bandit = long_nuts(model_of(observed=cases)), bb.Bandit(model_of(), goal="min")
    for name, batches in (
        ("at once", [np.arange(len(data))]),
        ("one at a time", np.arange(len(data))[:, None]),
    ):

        def learn(agent, batches=batches):
            for groups in batches:
                agent.update(groups, cases[groups], trials=treated[groups])

        draws, seconds = fits(bandit, learn)
        yield f"Rat tumours, 71 groups {name}", "smc", *errors(draws["p"], reference["p"]), seconds
        worse = np.max([errors(draws[key], reference[key]) for key in ("mean", "strength")], axis=0)
        yield "the worse of its two hyperparameters", "smc", *worse.tolist(), ""


def open_bandit(folder):
    data = pd.read_csv(folder / "open_bandit" / "random_men.csv")
    codes, levels = pd.factorize(data["user_feature_0"])
    items, clicks = data["item_id"].to_numpy(), data["click"].to_numpy()

    def logits():
        effects = pm.Normal("centre", -5, 1.5) + pm.HalfNormal("spread") * pm.Normal("offset", shape=34)
        return effects, pm.Normal("shift", 0, 0.5, dims="user")

    with pm.Model(coords={"user": levels}) as model:
        effects, shifts = logits()
        pm.Bernoulli("y", logit_p=effects + shifts[pm.Data("z", np.int32(0))])
    draws, seconds = fits(
        bb.Bandit(model, context={"z": "user"}),
        lambda agent: agent.update(items, clicks, context={"z": data["user_feature_0"]}),
    )
    cells = (
        pd.DataFrame({"item": items, "user": codes, "y": clicks})
        .groupby(["item", "user"])["y"]
        .agg(["sum", "size"])
        .reset_index()
    )
    with pm.Model(coords={"user": levels}) as model:
        effects, shifts = logits()
        logit = effects[cells["item"].values] + shifts[cells["user"].values]
        pm.Binomial("y", cells["size"].values, logit_p=logit, observed=cells["sum"].values)
    pair = [
        (d["centre"] + d["shift"][..., 0])[..., None] + d["spread"][..., None] * d["offset"]
        for d in (draws, long_nuts(model))
    ]
    yield "Open Bandit, 34 items' logits for the first user level", "smc", *errors(*pair), seconds


def main():
    warnings.simplefilter("ignore", bb.InferenceWarning)
    folder = os.environ.get("BAYESBAND_DATA")
    public = [*rats(Path(folder)), *open_bandit(Path(folder))] if folder else []
    table(
        ["Problem", "Engine", "Error of means (sd)", "Error of sds (share)", "CPU time (s)"],
        [*logistic(), *public],
    )
    print(f"\nTotal variation of P(A*), ten-arm hierarchical logit: {best_arm_distance():.3f}")
