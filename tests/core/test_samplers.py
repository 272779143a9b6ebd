"""The compiled samplers are exact in distribution."""

import numpy as np
import pytest
import scipy.stats

from bayesband.core.samplers import binomial, multinomial, pick, poisson
from bayesband.core.stream import Stream
from bayesband.kernels import kernel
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


@pytest.mark.parametrize(("trials", "chance"), [(3, 0.4), (60, 0.9), (5000, 0.001), (1e9, 0.3)])
def test_counts(trials, chance):
    found = counts(Stream(2).state, float(trials), chance)
    successes = scipy.stats.binom(trials, chance)
    jitter = np.random.default_rng(0).random(len(found))
    for values, law in zip(
        found.T, [successes, scipy.stats.poisson(trials * chance), successes], strict=False
    ):
        assert scipy.stats.kstest(law.cdf(values - 1) + jitter * law.pmf(values), "uniform").pvalue > 1e-4
    assert (found[:, 3] == 0).all() and (found[:, 2:].sum(axis=1) == trials).all()
