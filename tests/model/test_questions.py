"""A model that probably means something else is questioned, and one that says what it means is not."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.stats
import zoo
from support import declared

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("error::bayesband.ModelWarning")
TRAFFIC = np.array([10_000, 2000])
TOTALS = {"observed": [300, 100], "dims": "arm"}


def rate():
    return pm.Gamma("rate", 1, 10, dims="arm")


def share():
    return pm.Beta("share", 1, 1, dims="arm")


def by_variable():
    pm.Poisson("y", pm.Gamma("a", 1, 10) * 10_000, observed=300)
    pm.Poisson("z", pm.Gamma("b", 1, 10) * 2000, observed=100)
    return {"outcome": {"A": "y", "B": "z"}}


def by_row():
    arm = pm.Data("idx", [0, 1, 0])
    pm.Poisson("y", rate()[arm] * pt.as_tensor(TRAFFIC)[arm], observed=[300, 100, 290])
    return {"index": "idx"}


def shared_effects():
    return pm.Normal("base", -3, 1) + pm.Normal("lift") * np.array([0, 1])


EXPOSED = {
    "a factor": lambda: pm.Poisson("y", rate() * TRAFFIC, **TOTALS),
    "a factor, with no data yet": lambda: pm.Poisson("y", rate() * pm.Data("n", TRAFFIC), dims="arm"),
    "a log offset": lambda: pm.Poisson("y", pt.exp(shared_effects() + np.log(TRAFFIC)), **TOTALS),
    "overdispersed": lambda: pm.NegativeBinomial("y", rate() * TRAFFIC, pm.Exponential("a", 1), **TOTALS),
    "beta-binomial": lambda: pm.BetaBinomial("y", n=TRAFFIC, alpha=50 * share(), beta=50, **TOTALS),
    "zero-inflated": lambda: pm.ZeroInflatedBinomial("y", 0.9, TRAFFIC, share(), **TOTALS),
    "hurdle": lambda: pm.HurdlePoisson("y", 0.9, rate() * TRAFFIC, **TOTALS),
    "gamma totals": lambda: pm.Gamma("y", TRAFFIC, rate(), **TOTALS),
    "normal totals": lambda: pm.Normal("y", pm.Normal("m", dims="arm") * TRAFFIC, TRAFFIC**0.5, **TOTALS),
    "censoring times": lambda: pm.Censored("y", pm.Exponential.dist(rate()), None, TRAFFIC, **TOTALS),
    "a variable for each arm": by_variable,
    "a row for each event": by_row,
}


@pytest.mark.parametrize("name", EXPOSED)
def test_unequal_exposures_are_questioned(name):
    with pytest.warns(bb.ModelWarning, match=r"exposures differ.*10000, 2000.*reward="):
        declared(EXPOSED[name], "AB")


def test_the_rewrite_for_exposures_ranks_the_arms_by_their_rates():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        EXPOSED["a factor"]()
    with pytest.warns(bb.ModelWarning, match='To compare rates, pass reward="rate"') as caught:
        totals = bb.Agent(bb.Bandit(model), seed=0)
    assert totals.should_stop(bb.StoppingRule(prob_best=0.95)).warnings == (str(caught[0].message),)
    bb.Bandit(model, reward="y")
    right = scipy.stats.beta.sf(2010 / 12_020, 101, 301)
    assert right == pytest.approx(0.99999, abs=1e-5)
    assert bb.Agent(bb.Bandit(model, reward="rate"), seed=0).summary()["prob_best"]["B"] >= 1 - 2 / 4000


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Poisson("y", rate() * np.array([500, 500]), **TOTALS),
        lambda: pm.Binomial("y", TRAFFIC, share(), **TOTALS),
        lambda: pm.Normal("y", pm.Normal("m", dims="arm"), TRAFFIC, **TOTALS),
        lambda: pm.Normal("y", pm.Normal("slope") * TRAFFIC, 1, **TOTALS),
        lambda: pm.Normal("y", pm.Normal("m", dims="arm") * np.array([1, 3]), 1, dims="arm"),
        lambda: pm.Poisson(
            "y", pt.exp(pm.Normal("m", dims="arm") + pm.Normal("b") * np.array([1, 3])), **TOTALS
        ),
        lambda: pm.Censored("y", pm.Exponential.dist(rate()), None, 500, **TOTALS),
    ],
)
def test_other_known_numbers_are_no_exposures(declare):
    assert declared(declare, "AB").arms == ("A", "B")


def regression(rows, dim=None, outcome=lambda line, **data: pm.Bernoulli("y", logit_p=line, **data)):
    with pm.Model(coords={dim: range(rows)} if dim else {}) as model:
        line = pm.Normal("a") + pm.Normal("b") * np.linspace(-1, 1, rows)
        outcome(line, observed=np.arange(rows) % 2, dims=dim)
    return model


@pytest.mark.parametrize(
    "model",
    [
        lambda: regression(400),
        lambda: regression(6),
        lambda: regression(400, "customer"),
        lambda: regression(5, "__obs__", lambda line, **data: pm.Normal("y", line, **data)),
        lambda: regression(30, None, lambda line, **data: pm.Poisson("y", pt.exp(line), **data)),
    ],
)
def test_rows_that_are_taken_for_arms_are_questioned(model):
    with pytest.warns(bb.ModelWarning, match=r'look like rows.*index="idx".*arms='):
        count = len(bb.Bandit(model()).arms)
    labels = [f"dose {i}" for i in range(count)]
    assert bb.Bandit(model(), arms=labels).arms == tuple(labels)


def test_counts_at_a_few_doses_and_groups_with_their_own_parameters_are_arms():
    assert (
        len(bb.Bandit(regression(6, None, lambda x, **data: pm.Binomial("y", 9, logit_p=x, **data))).arms)
        == 6
    )
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=100), 1, observed=np.zeros(100))
    assert len(bb.Bandit(model).arms) == 100


def test_arms_vouches_for_an_axis_and_must_fit_it():
    with pm.Model(coords={"variant": ["A", "B"]}) as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=[3, 4], dims="variant")
    with pytest.raises(bb.ModelError, match=r"look like events.*arms="):
        bb.Bandit(model)
    assert bb.Agent(bb.Bandit(model, arms=iter("AB"))).summary()["pulls"].to_dict() == {"A": 10, "B": 10}
    for arms, cause in [
        (["B", "A"], "calls them"),
        (["A"], "1 labels"),
        ("AB", "must list"),
        (["A"] * 2, "twice"),
    ]:
        with pytest.raises(bb.ModelError, match=cause):
            bb.Bandit(model, arms=arms)


def test_a_reward_that_reads_an_uninformed_parameter_is_questioned():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        p = share()
        spend = pm.LogNormal("v", 4, 1, dims="arm")
        pm.Deterministic("paid", pm.Bernoulli("b", p, dims="arm") * spend, dims="arm")
        pm.Deterministic("expected", p * spend, dims="arm")
    with pytest.warns(bb.ModelWarning, match=r'"v".*no outcome informs it.*outcome=\["b", "v"\]'):
        bb.Bandit(model, "b", reward="paid")
    bb.Bandit(model, ["b", "v"], reward="paid")
    bb.Bandit(model, "b", reward="expected")


def made_of(recipe):
    return lambda: pm.CustomDist("mu", dist=lambda size: recipe(pm.Normal.dist(size=size)), dims="arm")


@pytest.mark.parametrize(
    "prior",
    [
        made_of(lambda x: pt.clip(x, 0, np.inf)),
        made_of(lambda x: pt.exp(pt.clip(x, -1, 1))),
        lambda: pm.Mixture("mu", [0.5, 0.5], pm.Censored.dist(pm.Normal.dist([0, 0]), 0, None), dims="arm"),
    ],
)
def test_a_point_mass_in_a_prior_is_said_not_to_be_handled(prior):
    with pytest.warns(bb.ModelWarning, match="point mass, which is not handled"):
        declared(lambda: pm.Normal("y", prior(), 1, dims="arm"))


@pytest.mark.parametrize("recipe", [pt.exp, abs, lambda x: pt.switch(x > 0, x, 0.1 * x)])
def test_a_transformed_prior_has_no_point_mass(recipe):
    assert declared(lambda: pm.Normal("y", made_of(recipe)(), 1, dims="arm")).arms


@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_of_the_test_models_only_the_one_with_exposures_is_questioned():
    questioned = []
    for name in zoo.MODELS:
        with warnings.catch_warnings(record=True, action="always") as caught:
            zoo.make(name)
        questioned += [name for each in caught if each.category is bb.ModelWarning]
    assert questioned == ["poisson"]


def test_the_noise_of_a_log_normal_is_no_exposure():
    bandit = declared(lambda: pm.LogNormal("y", pm.Normal("mu", dims="arm"), [0.5, 1], dims="arm"), "AB")
    assert bb.Agent(bandit).summary()["mean"].tolist() == pytest.approx(np.exp([0.625, 1]))


def test_the_shape_of_a_weibull_is_no_exposure():
    bandit = declared(lambda: pm.Weibull("y", [0.5, 2], pm.LogNormal("scale", dims="arm"), dims="arm"), "AB")
    assert list(bandit.arms) == ["A", "B"]


def pooled(errors):
    with pm.Model(coords={"arm": list("ABC")}) as model:
        effect = pm.Normal("effect", pm.Normal("centre"), pm.HalfNormal("spread"), dims="arm")
        pm.Normal("y", effect, errors, dims="arm")
    return model


def test_a_missing_standard_error_is_named_unless_the_model_fills_it_in():
    errors = pt.as_tensor([1, np.nan, 1])
    with pytest.warns(bb.ModelWarning, match='outcome "y" is built on an array that holds NaN'):
        bb.Bandit(pooled(errors))
    agent = bb.Agent(bb.Bandit(pooled(pt.switch(pt.isnan(errors), 1, errors))), seed=0)
    agent.update("B", 5.0)
    assert agent.summary()["mean"].idxmax() == "B"
