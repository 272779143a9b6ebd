"""The `Model` protocol: one contract, and SMC on a model that knows nothing of PyMC."""

import numpy as np
import pytest
import scipy.stats
from support import assert_mean, in_ci, linear_arms

import bayesband as bb
from bayesband.core.events import Event
from bayesband.core.labels import Labels
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import make_posterior

FEATURES = np.array([[1.0, 0, 0], [0.6, 0.8, 0], [0, 1, -1], [0.5, 0.5, 0.5]])
NO_CONTEXT = np.empty((1, 0))


class Linear(Model):
    """θ ~ Normal(0, I), and arm a shows Normal(x_aᵀθ, 1)."""

    arms = Labels(range(4), "arm")

    def draw_prior(self, count, rng):
        return rng.standard_normal((count, 3))

    def log_prior(self, theta):
        return -0.5 * (theta**2).sum(axis=1)

    def expected_rewards(self, theta, contexts, rng=None):
        return theta @ FEATURES.T

    def draw_outcomes(self, theta, contexts, rng, size=1):
        return rng.normal(theta @ FEATURES.T, 1, (max(size, len(theta)), 4))[..., None]

    def log_likelihood(self, theta, rows):
        return scipy.stats.norm.logpdf(rows.values[:, 0], theta @ FEATURES[rows.arms].T)


@pytest.mark.parametrize("make", [Linear, lambda: problem_of(linear_arms(FEATURES))], ids=["NumPy", "PyMC"])
def test_every_model_keeps_the_contract(make):
    model, rng = make(), np.random.default_rng(0)
    theta = model.draw_prior(4000, rng)
    assert_mean(theta**2, 1)
    assert np.ptp(model.log_prior(theta) - scipy.stats.norm.logpdf(theta).sum(axis=1)) < 1e-9
    means = model.means(theta, NO_CONTEXT)
    np.testing.assert_allclose(means, theta @ FEATURES.T)
    assert_mean(model.draw_outcomes(theta[:1], NO_CONTEXT, rng, 4000)[..., 0], means[0])
    rows = Rows.once(np.array([2, 0]), np.array([[0.5], [-1.0]]), NO_CONTEXT).scaled(np.array([3.0, 1]))
    each = scipy.stats.norm.logpdf([0.5, -1], means[:, [2, 0]])
    np.testing.assert_allclose(model.total_log_likelihood(theta, rows), each @ [3, 1])
    gradient = model.density.with_gradient(theta[:5], rows)[1]
    exact = -theta[:5] + ([0.5, -1] - means[:5, [2, 0]]) * [3, 1] @ FEATURES[[2, 0]]
    np.testing.assert_allclose(gradient, exact, atol=1e-5)


def kalman(arms, outcomes):
    """After each outcome: the means, the variances and the log evidence."""
    mean, covariance, log_evidence = np.zeros(3), np.eye(3), 0.0
    for x, y in zip(FEATURES[arms], outcomes, strict=True):
        variance = x @ covariance @ x + 1
        log_evidence += scipy.stats.norm.logpdf(y, x @ mean, np.sqrt(variance))
        gain = covariance @ x / variance
        mean = mean + gain * (y - x @ mean)
        covariance = covariance - np.outer(gain, gain) * variance
        yield [*mean, *np.diag(covariance), log_evidence]


@pytest.mark.parametrize("at_once", [False, in_ci(True)])
def test_smc_matches_the_kalman_filter(at_once):
    rng = np.random.default_rng(0)
    arms = rng.integers(4, size=60)
    outcomes = rng.normal(FEATURES[arms] @ [1.5, -1, 0.5])

    def figures(posterior):
        mean = posterior.weights @ posterior.points.theta
        return [*mean, *(posterior.weights @ (posterior.points.theta - mean) ** 2), posterior.log_evidence]

    found = []
    for seed in range(30):
        stream = Stream(seed)
        posterior = make_posterior(Linear(), bb.SMC(particles=2000), stream)
        found.append([])
        for part in (slice(0, 5), slice(5, 60)):
            if at_once:
                posterior.condition(Rows.once(arms[part], outcomes[part, None], NO_CONTEXT), stream)
            else:
                for arm, y in zip(arms[part], outcomes[part], strict=True):
                    posterior.observe(Event(arm, NO_CONTEXT, [arm], [[y]]), stream)
            found[-1].append(figures(posterior))
    assert_mean(found, np.array(list(kalman(arms, outcomes)))[[4, 59]])
    assert np.std(found, axis=0)[:, -1].max() < 0.15
