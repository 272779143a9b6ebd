"""Models from pymc.dims, and observed= values with NaN."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr
from support import assert_mean

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
COORDS = {"arm": ["A", "B", "C"], "feature": ["age", "size"], "day": [1, 2]}
NAN = np.nan


def test_named_axes_give_the_posterior_of_the_plain_model():
    centres = np.arange(6.0).reshape(3, 2)
    with pm.Model(coords=COORDS) as named:
        given = pmd.as_xtensor(centres, dims=("arm", "feature"))
        w = pmd.Normal("w", given, 2, dims=("feature", "arm"))
        x = pmd.Data("x", np.zeros(2), dims="feature")
        pmd.Normal("y", pmd.Deterministic("mean", w.dot(x)), 1, dims="arm")
    with pm.Model(coords=COORDS) as plain:
        w = pm.Normal("w", centres.T, 2, dims=("feature", "arm"))
        pm.Normal("y", pm.Data("x", np.zeros(2), dims="feature") @ w, 1, dims="arm")
    agents = [bb.Agent(bb.Bandit(model, context="x"), seed=0) for model in (named, plain)]
    for agent in agents:
        agent.update(["A", "C"], [1.0, -2.0], context={"x": [[1, 2], [0.5, -1]]})
        assert agent.inference.method == "conjugate" and agent.bandit.arms == ("A", "B", "C")
    np.testing.assert_allclose(*(agent.summary(context={"x": [1, 1]}) for agent in agents), atol=1e-9)
    assert agents[0].to_inference_data()["posterior"]["w"].dims == ("chain", "draw", "feature", "arm")


def test_named_and_plain_variables_mix_in_a_hierarchy():
    seen = np.array([[1.0, 0.2, -1], [1.4, 0.1, -0.5]])
    with pm.Model(coords=COORDS) as named:
        effects = pmd.ZeroSumNormal("effect", core_dims="arm", dims="arm")
        mean = pm.Normal("centre") + effects
        observed = pmd.as_xtensor(seen, dims=("day", "arm"))
        pmd.Normal("y", mean, pmd.HalfNormal("noise"), observed=observed, dims=("day", "arm"))
    with pm.Model(coords=COORDS) as plain:
        mean = pm.ZeroSumNormal("effect", dims="arm") + pm.Normal("centre")
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=seen, dims=("day", "arm"))
    first, second = (bb.Bandit(model)._problem for model in (named, plain))
    z = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(*(each.density.log_posterior(z, each.observed) for each in (first, second)))
    assert bb.Agent(bb.Bandit(named), seed=0).summary()["pulls"].tolist() == [2, 2, 2]


def test_a_named_beta_is_conjugate_and_a_named_mean_may_drift():
    with pm.Model(coords=COORDS) as model:
        pm.Bernoulli("y", pmd.Beta("p", 2, 3, dims="arm").values, dims="arm")
    agent = bb.Agent(bb.Bandit(model))
    agent.update("A", 1)
    assert agent.summary()["mean"].tolist() == pytest.approx([0.5, 0.4, 0.4])
    with pm.Model(coords=COORDS) as model:
        pmd.Normal("y", pmd.Normal("mu", dims="arm"), dims="arm")
    assert bb.Agent(bb.Bandit(model, drift={"mu": lambda mu: pm.Normal.dist(mu, 0.1)})).inference.exact


def test_nan_in_a_table_of_rounds_is_no_pull():
    with pm.Model(coords=COORDS) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        y = pm.Bernoulli("y", p, observed=[[1, NAN, 0], [1, NAN, NAN]], dims=("day", "arm"))
    agent = bb.Agent(bb.Bandit(model), seed=0)
    assert agent.inference.method == "conjugate" and y in model.deterministics
    assert agent.summary()[["pulls", "mean"]].values.tolist() == [[2, 3 / 4], [0, 1 / 2], [1, 1 / 3]]
    scores = agent.to_inference_data(log_likelihood=True, posterior_predictive=True)["log_likelihood"]["y"]
    assert isinstance(scores, xr.DataArray) and scores.shape[2:] == (3,) and np.isfinite(scores).all()


def test_nan_in_rows_of_counts_is_no_pull():
    with pm.Model(coords=COORDS) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Binomial("y", [10, 20, 30, 40], p[pm.Data("idx", [0, 1, 2, 1])], observed=[3, NAN, 6, 8])
    summary = bb.Agent(bb.Bandit(model, index="idx")).summary()
    assert summary["mean"].tolist() == pytest.approx([4 / 12, 9 / 42, 7 / 32])


def test_nan_under_a_censored_outcome_and_a_reward():
    def model_of(observed):
        with pm.Model(coords=COORDS) as model:
            usual = pm.Normal.dist(pm.Normal("mu", dims="arm"))
            pm.Deterministic("twice", 2 * pm.Censored("y", usual, None, 1.0, observed=observed, dims="arm"))
        return model

    agent = bb.Agent(bb.Bandit(model_of([1.0, NAN, -1.0]), reward="twice"), seed=0)
    assert agent.summary()["pulls"].tolist() == [1, 0, 1]


def test_a_pull_with_only_some_outcomes_is_learned_from():
    with pm.Model(coords=COORDS) as model:
        mu = pm.Normal("mu", dims="arm")
        first = pm.Normal("first", mu, observed=[1, NAN, 0], dims="arm")
        pm.Deterministic("both", first + pm.Normal("second", mu, observed=[1, 2, 0], dims="arm"), dims="arm")
    agent = bb.Agent(bb.Bandit(model, ["first", "second"], reward="both"), inference="laplace", seed=0)
    # The sum of n values, over n + 1.
    assert_mean(agent.to_inference_data(2000, 1)["posterior"]["mu"][0], [2 / 3, 1, 0])


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_named_data_may_index_the_arms(dtype):
    with pm.Model(coords=COORDS | {"row": range(3)}) as model:
        arm = pmd.Data("idx", np.array([0, 1, 0], dtype), dims="row")
        seen = pmd.as_xtensor(np.array([1.0, 4, 2]), dims=("row",))
        pmd.Normal("y", pmd.Normal("mu", dims="arm").isel(arm=arm), 1, observed=seen)
    assert bb.Agent(bb.Bandit(model, index="idx")).summary()["mean"].tolist() == pytest.approx([1, 2, 0])


@pytest.mark.skipif(not hasattr(pmd, "Poisson"), reason="this pymc.dims has no counts")
@pytest.mark.parametrize("dims", [("day", "arm"), ("arm", "day")])
def test_a_named_count_keeps_its_nan_and_its_fractions(dims):
    def bandit_of(counts):
        observed = xr.DataArray(np.array(counts), dims=("day", "arm")).transpose(*dims)
        with pm.Model(coords=COORDS) as model:
            pmd.Poisson("y", pmd.Gamma("rate", 2, 1, dims="arm"), observed=observed, dims=("day", "arm"))
        return bb.Bandit(model)

    summary = bb.Agent(bandit_of([[3, NAN, 0], [1, 6, NAN]])).summary()
    assert summary["mean"].tolist() == pytest.approx([6 / 3, 8 / 2, 2 / 2])
    with pytest.raises(bb.ModelError, match=r"2\.7 is impossible"):
        bandit_of([[3, 2.7, 0], [1, 6, 1]])


def test_an_outcome_with_the_arms_first_is_told_to_transpose():
    with pm.Model(coords=COORDS) as model:
        pm.Normal("y", pm.Normal("mu", dims="arm")[:, None], observed=np.ones((3, 2)), dims=("arm", "day"))
    with pytest.raises(bb.ModelError, match="the arms last"):
        bb.Bandit(model)


def with_a_trend(last=1.0):
    with pm.Model(coords=COORDS) as model:
        slope = pm.Normal("slope", 0, pm.Data("sd", 1.0))
        pm.Normal("y", pm.Normal("x", dims="arm"), 1, observed=np.array([[0, 0, 0], [1, 1, last]]))
    return model, lambda x: pm.Normal.dist(x + slope, 0.05)


def with_a_named_trend(step):
    with pm.Model(coords=COORDS) as model:
        slope = pmd.Normal("slope", 0, 1)
        pmd.Normal("y", pmd.Normal("x", dims="arm"), 1, dims="arm")
    return model, lambda x: step(x, slope)


@pytest.mark.parametrize(
    "written",
    [
        lambda: with_a_trend(NAN),
        lambda: with_a_named_trend(lambda x, slope: pm.Normal.dist(x + slope.values, 0.05)),
        lambda: with_a_named_trend(lambda x, slope: pmd.Normal.dist(x + slope, 0.05)),
    ],
    ids=["a gap", "named axes", "a named step"],
)
def test_a_step_of_drift_reads_the_copied_model_s_parameters(written):
    model, step = written()
    drift = bb.Bandit(model, drift={"x": step})._problem.drift
    slope_and_levels = np.tile([0.5, 1, 2, 3], (2000, 1))
    moved = drift.advance(slope_and_levels, 4, np.random.default_rng(0))
    np.testing.assert_allclose(moved.mean(axis=0), [0.5, 3, 4, 5], atol=0.01)
    np.testing.assert_allclose(moved.std(axis=0), [0, 0.1, 0.1, 0.1], atol=0.01)
    assert drift.gaussian


def test_a_step_that_reads_the_model_before_the_user_copied_it_is_refused():
    model, step = with_a_trend()
    copy = model.copy()
    with pytest.raises(bb.ModelError, match=r'another model.*model\["slope"\]'):
        bb.Bandit(copy, drift={"x": step})
    drift = bb.Bandit(copy, drift={"x": lambda x: pm.Normal.dist(x + copy["slope"], 0.05)})._problem.drift
    assert drift.gaussian.factor[1].tolist() == [1, 1, 0, 0]
