"""The compiled samplers are exact in distribution."""

import numpy as np
import pymc as pm
import pytest
import scipy.stats
from support import assert_mean, beta_arms, declared, in_ci

import bayesband as bb
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import binomial, multinomial, pick, poisson
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families

COUNT = 2_000_000


def draws(family, row):
    out = np.empty((COUNT, 1))
    families.draw_many(family.FAMILY.State(np.array([row], float)), Stream(1).state, out)
    return out[:, 0]


def assert_follows(values, distribution):
    """A chi-squared test on bins that reach far into both tails."""
    tail = np.geomspace(1e-5, 5e-3, 12)
    levels = np.concatenate([[0], tail, np.linspace(0.01, 0.99, 300), 1 - tail[::-1], [1]])
    counts = np.histogram(distribution.cdf(values), levels)[0]
    assert scipy.stats.chisquare(counts, np.diff(levels) * len(values)).pvalue > 1e-4


def test_normal():
    assert_follows(draws(families.normal, [1, 0.25]), scipy.stats.norm(1, 2))


@pytest.mark.parametrize("shape", [0.1, 0.9, 1, 1.5, 7, 1e6])
def test_gamma(shape):
    assert_follows(draws(families.gamma, [shape, 2]), scipy.stats.gamma(shape, scale=0.5))


@pytest.mark.parametrize("shapes", [(1, 1), (0.5, 0.5), (0.05, 3), (2, 5), (100, 1e6)])
def test_beta(shapes):
    assert_follows(draws(families.beta, shapes), scipy.stats.beta(*shapes))


def test_picking_by_weight():
    state, weights = Stream(0).state, np.array([0, 1.0, 0, 3, 0])
    counts = np.bincount([pick(state, weights) for _ in range(20_000)], minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert scipy.stats.binomtest(counts[1], 20_000, 0.25).pvalue > 1e-4


def test_a_kernel_for_kernels_refuses_a_call_from_python():
    with pytest.raises(TypeError, match="entry=True"):
        families.beta.mean(np.ones(1), np.ones(2))


@kernel(entry=True)
def counts(state, trials, chance):
    found = np.empty((100_000, 5))
    for row in found:
        row[0] = binomial(state, trials, chance)
        row[1] = poisson(state, trials * chance)
        multinomial(state, trials, np.array([2 * chance, 0.0, 2 - 2 * chance]), row[2:])
    return found


@pytest.mark.parametrize(("trials", "chance"), [(3, 0.4), (60, 0.9), (5000, 0.001), in_ci(1e9, 0.3)])
def test_counts(trials, chance):
    found = counts(Stream(2).state, float(trials), chance)
    successes = scipy.stats.binom(trials, chance)
    jitter = np.random.default_rng(0).random(len(found))
    for values, law in zip(
        found.T, [successes, scipy.stats.poisson(trials * chance), successes], strict=False
    ):
        assert scipy.stats.kstest(law.cdf(values - 1) + jitter * law.pmf(values), "uniform").pvalue > 1e-4
    assert (found[:, 3] == 0).all() and (found[:, 2:].sum(axis=1) == trials).all()


def shares_of_choices(agent):
    return np.array(agent.choose(20_000))[:, None] == agent.bandit.arms


def test_rates_too_small_for_a_float_keep_their_order():
    agent = bb.Agent(bb.gallery.counts.bandit(list("ABC"), alpha=0.001, beta=0.001), seed=0)
    agent.update(["A", "B"], [0, 0], trials=[10, 1000])
    logs = scipy.stats.loggamma(0.001).rvs((10**6, 3), random_state=0) - np.log([10.001, 1000.001, 0.001])
    right = np.bincount(logs.argmax(axis=1)) / len(logs)
    assert_mean(shares_of_choices(agent), right, 5e-4)
    first = bb.simulate(agent, 1, 4000, information=False, seed=0)["action"].to_numpy()
    assert_mean(first == np.unique(first), right, 5e-4)


def tiny_rates():
    pm.Poisson("y", pm.Gamma("rate", [1e-5, 3e-5], 1, dims="arm") * np.array([100, 1]), dims="arm")
    return {"reward": "y"}


def tiny_shares():
    y = pm.Categorical("y", pm.Dirichlet("p", [[1e-3, 1, 1], [3e-3, 1, 1]]), dims="arm")
    pm.Deterministic("first", pm.math.eq(y, 0), dims="arm")
    return {"reward": "first"}


@pytest.mark.parametrize(
    "bandit",
    [
        lambda: declared(tiny_rates, "AB"),
        lambda: declared(tiny_shares, "AB"),
        lambda: beta_arms([1e-4, 3e-4], 1),
        lambda: beta_arms(2, [3e-3, 1e-3]),
    ],
    ids=["exposures", "dirichlet", "beta near 0", "beta near 1"],
)
def test_draws_at_the_edge_of_their_range_do_not_tie(bandit):
    """The log of the distance from the edge is exponential, with the small shape as its rate."""
    assert_mean(shares_of_choices(bb.Agent(bandit(), seed=0)), [0.25, 0.75], 5e-4)
