"""ArviZ's defaults work on an export, and on all of its data."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import scipy.stats
from support import assert_mean, declared

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")
VALUES = np.random.default_rng(0).normal(size=(6, 2))
BOUGHT = (VALUES > 0) * 1


def means():
    return pm.Normal("mu", dims="arm")


def rounds():
    pm.Normal("y", means(), observed=VALUES)


def counts():
    pm.Binomial("y", [20, 30], pm.Beta("p", 1, 1, dims="arm"), observed=[5, 9], dims="arm")


def a_variable_for_each_arm():
    mu = means()
    pm.Normal("y_a", mu[0], observed=VALUES[:, 0])
    pm.Normal("y_b", mu[1], observed=VALUES[:, 1])
    return {"outcome": {"A": "y_a", "B": "y_b"}}


def two_outcomes(bought=None, spent=None):
    mu, p = means(), pm.Beta("p", 1, 1, dims="arm")
    pm.Bernoulli("b", p, observed=bought)
    pm.Normal("v", mu, observed=spent)
    pm.Deterministic("paid", p * mu, dims="arm")
    return {"outcome": ["b", "v"], "reward": "paid"}


def a_side_measurement():
    mu = means()
    pm.Normal("survey", mu.sum(), observed=[0.3, 0.1, -0.2])
    pm.Normal("y", mu, observed=VALUES)
    return {"outcome": "y"}


ONE, TWO = [1, 0, 1, 1], {"b": [1, 0, 1, 1], "v": [0.3, 0.1, -0.5, 1.0]}
MODELS = {
    "rounds": (rounds, ONE, 12),
    "counts": (counts, ONE, 2),
    "a variable for each arm": (a_variable_for_each_arm, ONE, 12),
    "two outcomes": (two_outcomes, TWO, 0),
    "two observed outcomes": (lambda: two_outcomes(BOUGHT, VALUES), TWO, 12),
    "a side measurement": (a_side_measurement, ONE, 15),
}


def exported(name, is_updated, seed=0):
    declare, outcomes, _ = MODELS[name]
    agent = bb.Agent(declared(declare, "AB"), seed=seed)
    if is_updated:
        agent.update(list("ABAB"), outcomes)
    return agent.to_inference_data(300, 2, log_likelihood=True, posterior_predictive=True)


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize(
    ("name", "is_updated"),
    [(name, each) for name in MODELS for each in (True, False) if each or MODELS[name][2]],
)
def test_arviz_s_defaults_score_and_plot_all_the_data(name, is_updated, tmp_path):
    idata = exported(name, is_updated)
    # With no history, each observed variable's entries are scored apart.
    apart = 2 if name == "two observed outcomes" and not is_updated else 1
    assert az.loo(idata).n_data_points == apart * MODELS[name][2] + 4 * is_updated
    assert len(az.compare({"one": idata, "other": exported(name, is_updated, seed=1)})) == 2
    observed, replicates = idata["observed_data"], idata["posterior_predictive"]
    assert {key: each.shape for key, each in observed.data_vars.items()} == {
        key: each.shape[2:] for key, each in replicates.data_vars.items()
    }
    if az.__version__.startswith("0."):
        az.plot_ppc(idata, num_pp_samples=3)
    else:
        az.plot_ppc_dist(idata, num_samples=3)
    plt.close("all")
    idata.to_netcdf(str(tmp_path / "draws.nc"), engine="h5netcdf")


def test_observed_counts_come_before_the_history_and_each_is_scored_and_replicated():
    idata = exported("counts", True)
    successes, trials, arms = np.array([5, 9, 1, 0, 1, 1]), np.array([20, 30, 1, 1, 1, 1]), [0, 1] * 3
    chances = idata["posterior"]["p"].values[..., arms]
    np.testing.assert_array_equal(idata["observed_data"]["y"], successes)
    np.testing.assert_allclose(
        idata["log_likelihood"]["y"], scipy.stats.binom.logpmf(successes, trials, chances)
    )
    assert_mean((idata["posterior_predictive"]["y"].values - trials * chances).reshape(-1, 6), 0)


def test_two_outcomes_are_scored_together():
    idata = exported("two observed outcomes", True)
    p, mu = (idata["posterior"][name].values[:, :, None] for name in ("p", "mu"))
    right = scipy.stats.bernoulli.logpmf(BOUGHT, p) + scipy.stats.norm.logpdf(VALUES, mu)
    np.testing.assert_allclose(idata["log_likelihood"]["b"][..., :12], right.reshape(2, 300, -1))


def test_the_parts_keep_the_names_that_they_were_released_under():
    idata = exported("rounds", True)
    np.testing.assert_array_equal(idata["observed_data"]["y_history"], ONE)
    assert az.loo(idata, var_name="y_history").n_data_points == 4
    assert az.loo(exported("a variable for each arm", False), var_name="y_a").n_data_points == 6
