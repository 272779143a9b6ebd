"""A reward's variance against simulated pulls, and which of its moments the prior leaves finite."""

import warnings

import numpy as np
import pymc as pm
import pytest
from support import assert_mean, declared

from bayesband.model.bandit import problem_of

NO_CONTEXT = np.empty((1, 0))
INF = np.inf


def positive(name="x"):
    return pm.Uniform(name, 0.5, 1, shape=3)


def named(reward, outcomes="y"):
    pm.Deterministic("reward", reward)
    return {"outcome": outcomes, "reward": "reward"}


OUTCOMES = {
    "Binomial": lambda: pm.Binomial("y", 7, positive()),
    "Exponential": lambda: pm.Exponential("y", positive()),
    "Gamma": lambda: pm.Gamma("y", 3, positive()),
    "Geometric": lambda: pm.Geometric("y", positive()),
    "Laplace": lambda: pm.Laplace("y", 1, positive()),
    "Logistic": lambda: pm.Logistic("y", 1, positive()),
    "LogNormal": lambda: pm.LogNormal("y", 1, positive() / 2),
    "NegativeBinomial": lambda: pm.NegativeBinomial("y", mu=4 * positive(), alpha=2),
    "Normal": lambda: pm.Normal("y", 1, positive()),
    "StudentT": lambda: pm.StudentT("y", nu=9, mu=1, sigma=positive()),
    "zero-inflated": lambda: pm.ZeroInflatedPoisson("y", positive(), 4),
    "hurdle": lambda: pm.HurdleGamma("y", positive(), 3, 2, default_transform=None),
    "priced": lambda: named((np.array([1, 2, 3]) * pm.Poisson("y", positive()) - 1) / 2),
    "product": lambda: named(pm.Bernoulli("y", positive()) * pm.Normal("z", 3, positive("s")), ["y", "z"]),
    "difference": lambda: named(pm.Poisson("y", positive()) - pm.Normal("z", 3, positive("s")), ["y", "z"]),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_variance_is_that_of_the_pulls(name):
    problem, rng = problem_of(declared(OUTCOMES[name])), np.random.default_rng(0)
    theta = problem.draw_prior(1, rng)
    rewards = problem.reward.realised(
        theta, NO_CONTEXT, problem.draw_outcomes(theta, NO_CONTEXT, rng, 100_000)
    )
    assert_mean(
        (rewards - problem.means(theta, NO_CONTEXT)) ** 2, problem.reward_variance(theta, NO_CONTEXT)[0]
    )


def test_dependent_outcomes_get_no_formula():
    def declare():
        first = pm.Normal("y", positive(), 1)
        return named(first + pm.Normal("z", first, 1), ["y", "z"])

    assert problem_of(declared(declare)).reward_variance.formula is None


def normal(name="x"):
    return pm.Normal(name, shape=3)


@pytest.mark.parametrize(
    ("declare", "order"),
    [
        (lambda: pm.Poisson("y", pm.math.exp(normal())), INF),
        (lambda: pm.Poisson("y", pm.math.exp(pm.Uniform("s") * normal())), INF),
        (lambda: pm.Poisson("y", pm.math.exp(pm.HalfNormal("s") * normal())), 0),
        (lambda: pm.Poisson("y", pm.math.exp(pm.Laplace("x", 0, 1, shape=3))), 0),
        (lambda: pm.Poisson("y", pm.InverseGamma("x", 3, 1, shape=3)), 3),
        (lambda: pm.Exponential("y", pm.Gamma("x", [3, 4, 5], 1)), 3),
        (lambda: pm.Exponential("y", pm.HalfNormal("x", shape=3)), 1),
        (lambda: pm.Exponential("y", pm.LogNormal("x", shape=3)), INF),
        (lambda: pm.Geometric("y", pm.Beta("x", 2.5, 1, shape=3)), 2.5),
        (lambda: pm.Normal("y", pm.StudentT("x", nu=5, shape=3), 1), 5),
        (lambda: pm.Normal("y", pm.StudentT("x", nu=6, shape=3) ** 2, 1), 3),
        (lambda: pm.Normal("y", pm.Normal("x", 0, pm.HalfCauchy("s", 1), shape=3), 1), 1),
        (lambda: pm.Normal("y", normal(), pm.math.sqrt(pm.InverseGamma("v", 3, 1))), 6),
        (
            lambda: pm.Normal(
                "y", pm.Normal("x", 0, pm.Exponential("s", 1), shape=3), pm.HalfNormal("noise")
            ),
            INF,
        ),
        (lambda: pm.StudentT("y", nu=2 + pm.Exponential("nu", 1), mu=normal()), 0),
        (lambda: pm.LogNormal("y", normal(), pm.Uniform("s", 0, 3)), INF),
        (lambda: pm.LogNormal("y", normal(), pm.HalfNormal("s")), 0),
        (lambda: pm.Normal("y", pm.Flat("x", shape=3), 1), 0),
    ],
)
def test_the_order_of_the_moments(declare, order):
    with warnings.catch_warnings(action="ignore"):
        assert problem_of(declared(declare)).reward_variance.order == pytest.approx(order)
