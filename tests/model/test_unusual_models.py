"""Models at the edge of what PyMC allows work, or are refused by the name of what is unsupported."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
import scipy.stats
from support import assert_mean, declared, in_ci

import bayesband as bb
from bayesband.graph import batching
from bayesband.graph.program import Program

NO_CONTEXT = np.empty((1, 0))


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", ["1|g_sigma", "float64", "C(x)[T.b]"])
def test_a_variable_may_have_any_name(name):
    def named():
        x = pm.Data(f"{name} x", 0.0)
        effect = pm.Normal(f"{name}_offset", dims="arm") * pm.HalfNormal(name)
        pm.Normal(f"{name}|y", effect + x, 1, dims="arm")
        return {"context": f"{name} x"}

    agent = bb.Agent(declared(named), seed=0)
    agent.update("B", [3.0] * 9, context={f"{name} x": 0})
    assert agent.summary(context={f"{name} x": 0})["mean"].idxmax() == "B"
    assert name in agent.to_inference_data(10, 1)["posterior"]


@pytest.mark.ci
def test_a_hurdle_count_with_a_tiny_mean_can_be_replicated():
    def hurdle():
        pm.HurdlePoisson("y", pm.Beta("p", 1, 1, dims="arm"), pm.Exponential("mu", 1, dims="arm"), dims="arm")

    agent = bb.Agent(declared(hurdle), seed=0)
    agent.update("A", [0, 1] * 20)
    replicates = agent.to_inference_data(posterior_predictive=True, chains=2)["posterior_predictive"]["y"]
    assert_mean((replicates == 0).mean("pull").values.ravel()[::10], 0.5)


@pytest.mark.parametrize(
    ("distribution", "bounds", "right"),
    [
        (lambda m: pm.Poisson.dist(m * 1e-25), {"lower": 1}, 1),
        (
            lambda m: pm.Poisson.dist(m * 2),
            {"lower": 9},
            scipy.stats.poisson(2).expect(lb=9, conditional=True),
        ),
        (
            lambda m: pm.Gamma.dist(2, m),
            {"lower": 12, "upper": 14},
            scipy.stats.gamma(2).expect(lb=12, ub=14, conditional=True),
        ),
    ],
)
def test_a_truncation_far_in_a_tail_is_drawn_from(distribution, bounds, right):
    def truncated():
        m = pm.Uniform("m", 0.9, 1.1, dims="arm")
        pm.Truncated("y", distribution(m), **bounds, dims="arm")
        return {"reward": "m"}

    outcomes = declared(truncated, "A")._problem.outcomes
    assert_mean(outcomes.draw(np.ones((1, 1)), NO_CONTEXT, np.random.default_rng(0), 4000).ravel(), right)


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    ("recipe", "likelihood"),
    [
        (lambda x: pt.clip(x, 0, 2), lambda m: scipy.stats.norm.cdf(-m) * scipy.stats.norm.pdf(1 - m)),
        in_ci(lambda x: pt.maximum(x, 0), lambda m: scipy.stats.norm.cdf(-m) * scipy.stats.norm.pdf(1 - m)),
        in_ci(
            lambda x: pt.minimum(pt.maximum(x, 0), 1),
            lambda m: scipy.stats.norm.cdf(-m) * scipy.stats.norm.sf(1 - m),
        ),
        (
            pt.round,
            lambda m: np.diff(scipy.stats.norm.cdf([-0.5 - m, 0.5 - m, 1.5 - m]), axis=0).prod(axis=0),
        ),
    ],
    ids=["clip", "maximum", "both bounds", "round"],
)
def test_an_outcome_made_by_bounding_or_rounding_is_learned_from(recipe, likelihood):
    def made():
        mu = pm.Normal("mu", dims="arm")
        pm.CustomDist("y", mu, dist=lambda mu, size: recipe(pm.Normal.dist(mu, 1, size=size)), dims="arm")

    agent = bb.Agent(declared(made, "AB"), seed=0)
    agent.update("A", [0, 1] * 3)
    grid = np.linspace(-4, 4, 401)
    weights = scipy.stats.norm.pdf(grid) * likelihood(grid) ** 3
    draws = agent.to_inference_data(posterior_predictive=True, chains=1)["posterior"]["mu"].values[0, :, 0]
    assert_mean(draws, grid @ weights / weights.sum(), known_error=draws.std() / np.sqrt(500))
    assert agent.information()["arm_gain"].min() > 0


def minibatch():
    pm.Normal("y", pm.Normal("mu", dims="arm"), observed=pm.Minibatch(np.zeros((99, 3)), batch_size=9))


def simulator():
    mu = pm.Normal("mu", dims="arm")
    pm.Simulator("y", lambda rng, mu, size: rng.normal(mu, 1, size), mu, observed=np.zeros(3), dims="arm")


def total_size():
    pm.Normal("y", pm.Normal("mu", dims="arm"), observed=np.zeros(3), total_size=99, dims="arm")


def sparse_data():
    x = pm.Data("x", scipy.sparse.csr_matrix(np.eye(3, 4)))
    pm.Normal("y", pytensor.sparse.structured_dot(x, pm.Normal("w", shape=(4, 1)))[:, 0], dims="arm")
    return {"context": "x"}


@pytest.mark.parametrize(
    ("declare", "feature"),
    [
        (minibatch, "pm.Minibatch"),
        (simulator, "pm.Simulator"),
        (total_size, "total_size="),
        (sparse_data, "sparse"),
    ],
)
def test_an_unsupported_feature_is_named(declare, feature):
    with pytest.raises(bb.ModelError, match=f"{feature} .*not supported"):
        declared(declare)


def test_a_sparse_matrix_serves_as_contexts():
    agents = [bb.Agent(bb.gallery.contextual_linear.bandit(["A", "B"]), seed=0) for _ in range(2)]
    for agent, x in zip(agents, (np.eye(3), scipy.sparse.csr_array(np.eye(3))), strict=True):
        agent.update(["A", "B", "A"], [1.0, 2.0, 3.0], context={"x": x})
    assert agents[0].history.equals(agents[1].history)


@pytest.mark.ci
def test_the_gradient_through_a_random_index_takes_all_particles_at_once(monkeypatch):
    def clusters():
        kind = pm.Categorical("k", [0.5, 0.5], dims="arm")
        pm.Normal("y", pm.Normal("w", 0, 3, shape=2)[kind], 1, dims="arm")

    agent = bb.Agent(declared(clusters), seed=0)
    looped, loop = [], batching._one_at_a_time
    monkeypatch.setattr(batching, "_one_at_a_time", lambda node: looped.append(str(node.op)) or loop(node))
    agent.update(["A", "B", "C"] * 7, [5.0, -5.0, 5.0] * 7)
    problem = agent.bandit._problem
    problem.density.with_gradient(
        problem.density.draw_base(9, np.random.default_rng(0)), agent._state.posterior.history()
    )
    assert not [op for op in looped if "Subtensor" in op]
    np.testing.assert_allclose(agent.summary()["mean"], [4.96, -4.92, 4.96], atol=4 * 0.38 / np.sqrt(500))


@pytest.mark.parametrize("change", [pt.inc_subtensor, pt.set_subtensor])
def test_a_scatter_with_an_index_for_each_particle(change):
    array, index, new = pt.dmatrix(), pt.lvector(), pt.dmatrix()
    graph, rng = change(array[index], new), np.random.default_rng(0)
    values = rng.normal(size=(3, 2, 8)), rng.integers(3, size=(4, 8)), rng.normal(size=(4, 2, 8))
    one = pytensor.function([array, index, new], graph, mode="FAST_COMPILE")
    right = [one(*(each[..., particle] for each in values)) for particle in range(8)]
    np.testing.assert_allclose(Program([array, index, new], [graph])(*values)[0], right)


def test_an_unnamed_random_term_is_refused():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        pm.Poisson("y", pm.Gamma("r", 2, 2, dims="arm") * pm.Gamma.dist(2, 2), dims="arm")
    with pytest.raises(bb.ModelError, match="has no name"):
        bb.Bandit(model)
