"""Bambi's models as bandits."""

import pickle

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr
from support import in_ci

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("error::bayesband.ModelWarning")


def visits(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "variant": rng.choice(["old", "new", "bold"], count),
            "device": rng.choice(["phone", "desk"], count),
            "country": rng.choice(["DE", "FR", "UK", "US"], count),
            "store": rng.choice([3, 10, 20], count),
            "age": rng.uniform(20, 70, count),
            "days": rng.integers(1, 9, count),
        }
    )
    effect = 0.6 * (rows.variant == "new") * (rows.device == "phone") + 0.4 * (rows.country == "US") - 0.7
    return rows.assign(
        y=rng.binomial(1, scipy.special.expit(effect)),
        spend=rng.normal(5 + effect + 0.03 * rows.age * (rows.variant == "bold")),
        orders=rng.poisson(rows.days * np.exp(effect)),
        wins=rng.binomial(rows.days, 0.3),
        wait=rng.gamma(2, 1, count),
        share=rng.beta(2, 3, count),
        said=rng.choice(["no", "yes"], count),
    )


ROWS, NEW = visits(400), visits(4, seed=1)


def predicted(model, draws, name):
    """With the axes (chain, draw, row, arm)."""
    by_arm = [
        model.predict(draws, data=NEW.assign(variant=arm), inplace=False)["posterior"][name].to_numpy()
        for arm in ("bold", "new", "old")
    ]
    return np.stack(by_arm, axis=-1)


def halve(x):
    return x / 2


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [
        ("y ~ variant * device + (1|country)", "bernoulli", "p"),
        in_ci("said['yes'] ~ 0 + variant + C(store)", "bernoulli", "p"),
        ("spend ~ variant * scale(age) + np.log(age - 10) + halve(days)", "gaussian", "mu"),
        in_ci("spend ~ bs(age, df=4) + (variant|country) + (0 + age|store)", "t", "mu"),
        (bambi.Formula("spend ~ variant", "sigma ~ device"), "gaussian", "mu"),
        ("orders ~ variant + offset(np.log(days))", "poisson", "mu"),
        in_ci("orders ~ (1|variant) + device", "negativebinomial", "mu"),
        ("p(wins, days) ~ variant + device", "binomial", "p"),
        in_ci("share ~ variant + age", "beta", "mu"),
    ],
    ids=str,
)
def test_the_means_at_new_rows_are_bambi_s_at_the_same_draws(formula, family, mean):
    model = bambi.Model(formula, ROWS[:60], family=family, extra_namespace={"halve": halve})
    bandit = pickle.loads(pickle.dumps(bb.Bandit.from_bambi(model)))
    assert bandit.arms == ("bold", "new", "old") and model.backend is None
    agent = bb.Agent(bandit, inference=bb.SMC(particles=200), seed=0)
    draws = agent.to_inference_data(draws=50, chains=1)
    expected = predicted(model, draws, mean)[0]
    for position in range(len(NEW)):
        found = bb.estimate_information(draws, bandit, context=NEW[position : position + 1], seed=0)
        own = expected[:, position]
        np.testing.assert_allclose(
            found["arm_regret"][0], own.max(axis=1).mean() - own.mean(axis=0), atol=1e-9
        )
    assert agent.summary(average=True)["pulls"].sum() == (
        ROWS.days[:60].sum() if family == "binomial" else 60
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [("y ~ variant * device + (1|country)", "bernoulli", "p"), ("spend ~ variant * age", "gaussian", "mu")],
)
def test_the_posterior_means_are_those_of_bambi_s_own_fit(formula, family, mean, record_property):
    model = bambi.Model(formula, ROWS, family=family)
    bandit = bb.Bandit.from_bambi(model)
    ours = np.array([bb.Agent(bandit, seed=seed).summary(context=NEW)["mean"] for seed in range(8)])
    fit = model.fit(draws=2000, chains=2, cores=1, target_accept=0.95, random_seed=0, progressbar=False)
    theirs = xr.Dataset(
        {"mean": (("chain", "draw", "cell"), predicted(model, fit, mean).reshape(2, 2000, -1))}
    )
    error = np.hypot(az.mcse(theirs)["mean"], ours.std(axis=0, ddof=1) / 8**0.5)
    scores = (ours.mean(axis=0) - theirs["mean"].mean(("chain", "draw"))) / error
    record_property("largest score", float(abs(scores).max()))
    assert abs(scores).max() < 4


@pytest.mark.slow
def test_it_learns_from_rows_and_logs_in_the_original_columns(tmp_path):
    bandit = bb.Bandit.from_bambi(bambi.Model("y ~ variant * device + age", ROWS[:50], family="bernoulli"))
    agent = bb.Agent(bandit, seed=0)
    agent.update(agent.choose(context=NEW), NEW["y"], context=NEW)
    ROWS[50:].to_csv(tmp_path / "log.csv", index=False)
    agent.update_from_log(tmp_path / "log.csv", trials=False)
    assert agent.history[["device", "y"]][4:].values.tolist() == ROWS[["device", "y"]][50:].values.tolist()
    assert agent.summary(context={"device": "phone", "age": 40})["mean"].idxmax() == "new"
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", bandit).choose(9, context=NEW.iloc[0]) == agent.choose(
        9, context=NEW.iloc[0]
    )
    assert bb.simulate(agent, 5, 2, contexts=ROWS[:9], seed=0)["regret"].shape == (2, 5)
    with pytest.raises(bb.DataError, match="tablet"):
        agent.choose(context={"device": "tablet", "age": 40})


def test_rows_that_bambi_drops_are_no_history():
    rows = ROWS[:40].assign(age=ROWS["age"][:40].mask(ROWS.index[:40] < 5))
    bandit = bb.Bandit.from_bambi(bambi.Model("spend ~ variant + age", rows, dropna=True), goal="min")
    assert bb.Agent(bandit, seed=0).summary(average=True)["pulls"].sum() == 35


def test_the_level_of_success_must_be_named():
    with pytest.raises(bb.ModelError, match=r"count \"no\". Write said\['no'\] or said\['yes'\]"):
        bb.Bandit.from_bambi(bambi.Model("said ~ variant", ROWS, family="bernoulli"))
    rows = ROWS.assign(flag=ROWS["said"] == "yes")
    for response, level in [("said['no']", "no"), ("said['yes']", "yes"), ("flag", "yes")]:
        bandit = bb.Bandit.from_bambi(bambi.Model(f"{response} ~ variant", rows, family="bernoulli"))
        seen = bandit._problem.observed
        assert seen.values[:, 0] @ seen.weights == (ROWS["said"] == level).sum()


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y ~ device", "bernoulli", 'predictors, which are "device"'),
        ("country ~ variant", "categorical", "labels as its response"),
        ("truncated(wait, 0) ~ variant", "gaussian", "truncated"),
        ("spend ~ variant + np.cumsum(age)", "gaussian", "whole column"),
    ],
)
def test_what_is_no_bandit_is_named(formula, family, said):
    with pytest.raises(bb.ModelError, match=said):
        bb.Bandit.from_bambi(bambi.Model(formula, ROWS, family=family))
