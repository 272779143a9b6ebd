"""Places where PyMC or PyTensor does something unexpected, each against a value known another way."""

import loky
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.stats
import xarray as xr
from support import assert_mean, same_moments

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.graph.compat import pareto_k
from bayesband.numerics.stream import Stream

norm = scipy.stats.norm


def bandit_of(build, **arguments):
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        build()
    return bb.Bandit(model, "y", **arguments)


def pulls(outcome):
    """Draws of both arms' outcomes where mu is (0, 1)."""
    problem = bandit_of(lambda: outcome(pm.Normal("mu", dims="arm")))._problem
    theta, rng = np.array([[0.0, 1.0]]), np.random.default_rng(0)
    return problem.outcomes.draw(theta, problem.contexts.nothing, rng, 4000)[..., 0]


def normal_density(y, mu):
    return pm.logp(pm.Normal.dist(mu, 1), y)


def test_an_outcome_censored_on_one_side_is_drawn_so():
    mu = np.array([0.0, 1.0])
    low = pulls(lambda m: pm.Censored("y", pm.Normal.dist(m, 1), lower=0, upper=None))
    assert_mean(low, mu * norm.cdf(mu) + norm.pdf(mu))
    high = pulls(lambda m: pm.Censored("y", pm.Normal.dist(m, 1), lower=None, upper=0))
    assert_mean(high, mu * norm.cdf(-mu) - norm.pdf(mu))


@pytest.mark.parametrize(
    "random",
    [lambda mu, rng, size: rng.normal(mu, 1), lambda mu, rng, size: rng.normal([mu[0], mu[1]], 1, size)],
)
def test_a_custom_sampler_is_called_as_pymc_calls_it(random):
    drawn = pulls(lambda m: pm.CustomDist("y", m, logp=normal_density, random=random, dims="arm"))
    same_moments(drawn, np.random.default_rng(1).normal([0, 1], 1, (100_000, 2)), 3500)


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.HurdleGamma("mu", 0.5, 2, 2, dims="arm"),
        lambda: pm.Censored("mu", pm.Normal.dist(), 0, 10, dims="arm"),
        lambda: pm.DiracDelta("mu", np.array([0.5, 0.7]), dims="arm"),
    ],
)
def test_a_prior_with_a_point_mass_is_refused(prior):
    with pytest.raises(bb.ModelError, match="point mass"):
        bandit_of(lambda: pm.Normal("y", prior(), 1, dims="arm"))


def test_a_truncated_count_is_whole():
    def count(name, p):
        return pm.Truncated(name, pm.Geometric.dist(p), 1, 5, dims="arm")

    values = np.arange(1, 6)
    prior = 0.7**values / (0.7**values).sum()
    agent = bb.Agent(bandit_of(lambda: pm.Normal("y", count("k", 0.3), 1, dims="arm")))
    agent.update("A", 4.0)
    posterior = prior * norm.pdf(4, values)
    np.testing.assert_allclose(
        agent.summary()["mean"], [posterior @ values / posterior.sum(), prior @ values]
    )
    problem = bandit_of(lambda: count("y", pm.Beta("p", 1, 1, dims="arm")))._problem
    np.testing.assert_allclose(problem.means(np.full((1, 2), 0.3), problem.contexts.nothing), prior @ values)


def test_a_car_prior_has_the_covariance_of_its_density():
    links = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    bandit = bandit_of(lambda: pm.Normal("y", pm.CAR("t", np.zeros(3), links, 0.5, 4.0)[:2], 1, dims="arm"))
    covariance = np.linalg.inv(4 * (np.diag(links.sum(axis=0)) - 0.5 * links))
    exact = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 100_000)
    same_moments(bb.Agent(bandit, seed=0)._state.posterior.draw(4000, Stream(0)), exact, 400)


def test_a_prior_with_a_density_alone():
    def build():
        pm.Normal(
            "y", pm.CustomDist("mu", np.array([2.0, -1.0]), logp=normal_density, dims="arm"), 1, dims="arm"
        )

    draws = bb.Agent(bandit_of(build), seed=0)._state.posterior.draw(4000, Stream(0))
    same_moments(draws, np.random.default_rng(0).normal([2, -1], 1, (100_000, 2)), 400)


def test_a_fraction_is_not_rounded_to_fit_an_integer_placeholder():
    def build(placeholder):
        shape = pt.exp(pm.Normal("mu", dims="arm"))
        pm.Weibull("y", shape, pm.Data("x", np.array(placeholder)), dims="arm")

    problem = bandit_of(lambda: build(1.0), context="x")._problem
    np.testing.assert_allclose(problem.means(np.zeros((1, 2)), problem.contexts.one({"x": 1.9})), 1.9)
    with pytest.raises(bb.DataError, match="float placeholder"):
        bb.Agent(bandit_of(lambda: build(1), context="x")).choose(context={"x": 1.9})


def test_a_number_of_trials_may_be_a_context():
    def build():
        pm.Binomial("y", pm.Data("n", np.array(5)), logit_p=pm.Normal("q", dims="arm"), dims="arm")

    options = {"contexts": {"n": [8]}, "truth": {"q": [0, np.log(3)]}, "information": False, "seed": 0}
    runs = bb.simulate(bandit_of(build, context="n"), 20, 1, policy="uniform", **options)
    np.testing.assert_allclose(runs.regret, 2 * (runs.action == 0))


def test_an_observed_logit_normal_by_event():
    seen = np.array([0.6, 0.2, 0.9])

    def build():
        mu = pm.Normal("mu", dims="arm")[pm.Data("idx", np.array([0, 1, 0]))]
        pm.LogitNormal("y", mu, 1, observed=seen)

    draws = bb.Agent(bandit_of(build, index="idx"), seed=0)._state.posterior.draw(4000, Stream(0))
    precision = np.array([3, 2])
    mean = np.bincount([0, 1, 0], np.log(seen / (1 - seen))) / precision
    same_moments(draws, np.random.default_rng(0).normal(mean, precision**-0.5, (100_000, 2)), 400)


@pytest.mark.slow
def test_a_custom_density_reaches_another_process():
    def build():
        functions = {
            "logp": lambda y, mu: pm.logp(pm.Normal.dist(mu, 1), y),
            "random": lambda mu, rng, size: rng.normal(mu, 1, size),
        }
        pm.CustomDist("y", pm.Normal("mu", dims="arm"), **functions, dims="arm")

    bandit = bandit_of(build)
    with loky.ProcessPoolExecutor(1) as pool:
        there = bb.simulate(bandit, 5, 2, information=False, seed=0, executor=pool)
    xr.testing.assert_identical(there, bb.simulate(bandit, 5, 2, information=False, seed=0))


def test_one_arms_invalid_argument_leaves_the_others_their_likelihood():
    problem = bandit_of(lambda: pm.Normal("y", 0, pm.Normal("sigma", 5, 1, dims="arm"), dims="arm"))._problem
    rows = Rows.once(np.array([0, 1]), np.ones((2, 1)), problem.contexts.nothing)
    np.testing.assert_allclose(
        problem.log_likelihood(np.array([[2.0, -1.0]]), rows), [[norm.logpdf(1, 0, 2), -np.inf]]
    )


def test_a_branch_and_a_shape_that_depend_on_a_parameter():
    def build(mean):
        pm.Normal("y", mean(pm.DiscreteUniform("k", 1, 3)) + pt.zeros(2), 1, dims="arm")

    branching = bandit_of(lambda: build(lambda k: pytensor.ifelse(k > 1, 6.0, 0.0)))
    np.testing.assert_allclose(bb.Agent(branching).summary()["mean"], 4)
    for ragged in (lambda k: pt.ones(k).sum(), lambda k: pt.arange(k).sum()):
        with pytest.raises(bb.ModelError, match="shape depends on a parameter"):
            bb.Agent(bandit_of(lambda ragged=ragged: build(ragged))).summary()


def test_the_most_uneven_weights_have_a_large_pareto_k():
    assert pareto_k(300 * np.random.default_rng(0).exponential(size=1000)) > 0.7
