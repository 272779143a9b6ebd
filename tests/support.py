"""Bandits and checks that many tests share."""

import functools
import itertools

import numpy as np
import pymc as pm
import pytest

import bayesband as bb


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def in_ci(*values):
    return pytest.param(*values, marks=pytest.mark.ci)


def each_once(*factors):
    """The whole grid. Its quick cases are few, and have every value of every factor."""
    factors = list(map(list, factors))
    quick = {tuple(case % len(each) for each in factors) for case in range(max(map(len, factors)))}
    return [
        (pytest.param if case in quick else in_ci)(*map(list.__getitem__, factors, case))
        for case in itertools.product(*(range(len(each)) for each in factors))
    ]


def declared(declare, arms="ABC", **coords):
    """The bandit of the variables that `declare` makes. It may return Bandit's other arguments."""
    with pm.Model(coords={"arm": list(arms), **coords}) as model:
        arguments = declare()
    return bb.Bandit(model, **(arguments if isinstance(arguments, dict) else {}))


def beta_arms(alpha, beta=1, labels=None, **arguments):
    alpha = np.ones(alpha) if isinstance(alpha, int) else np.array(alpha, float)
    with pm.Model(coords={"arm": labels or list(range(len(alpha)))}) as model:
        pm.Bernoulli("y", pm.Beta("p", alpha, np.array(beta, float), dims="arm"), dims="arm")
    return bb.Bandit(model, **arguments)


def normal_arms(mu, sigma=1.0, noise=1.0, **arguments):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", np.array(mu, float), np.array(sigma, float)), noise)
    return bb.Bandit(model, **arguments)


def linear_arms(features, scale=1.0, **arguments):
    with pm.Model() as model:
        pm.Normal("y", features @ pm.Normal("theta", 0, scale, shape=features.shape[1]), 1)
    return bb.Bandit(model, **arguments)


@functools.cache
def uniform_arms(count, **arguments):
    return beta_arms(count, **arguments)


@functools.cache
def hierarchical_logit(count):
    with pm.Model(coords={"arm": range(count)}) as model:
        logit = pm.Normal("centre", 0, 1) + pm.HalfNormal("spread", 1) * pm.Normal("offset", dims="arm")
        pm.Bernoulli("y", logit_p=pm.Deterministic("logit", logit, dims="arm"), dims="arm")
    return bb.Bandit(model)


def random_walk(count, step=0.1, **arguments):
    """With no `step`, the same arms stay fixed."""
    drift = step and {"mu": lambda m: pm.Normal.dist(m, step)}
    return normal_arms(np.zeros(count), drift=drift, **arguments)


def worlds(chances, means, **arguments):
    """One of a few worlds, in each of which the arms have these rates."""
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.constant(np.array(means, float))[pm.Categorical("world", chances)])
    return bb.Bandit(model, **arguments)


def revealing_action(count):
    arms = np.arange(count + 1)
    with pm.Model() as model:
        theta = pm.DiscreteUniform("theta", 1, count)
        pm.DiracDelta("y", pm.math.switch(arms == 0, 1 / (2 * theta), pm.math.eq(arms, theta)))
    return bb.Bandit(model)


def flat(idata, name):
    values = idata["posterior"][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def long_nuts(model, draws=2000, **options):
    return pm.sample(
        draws,
        chains=2,
        cores=1,
        model=model,
        nuts_sampler="nutpie",
        random_seed=1,
        progressbar=False,
        **options,
    )


def assert_mean(values, expected, known_error=0.0):
    """The mean over the first axis is within four standard errors of `expected`."""
    values = np.asarray(values, float)
    error = np.hypot(values.std(axis=0, ddof=1) / np.sqrt(len(values)), known_error)
    assert (np.abs(values.mean(axis=0) - expected) <= 4 * error + 1e-12).all(), (
        values.mean(axis=0),
        expected,
        error,
    )


def totals(runs, name="regret"):
    return runs[name].sum("round").to_numpy()


def same_moments(draws, reference, effective):
    """Means and standard deviations agree within four errors of `effective` independent draws."""
    spread = reference.std(axis=0)
    kurtosis = (((reference - reference.mean(axis=0)) / spread) ** 4).mean(axis=0)
    np.testing.assert_array_less(
        np.abs(draws.mean(axis=0) - reference.mean(axis=0)) / spread, 4 / np.sqrt(effective)
    )
    np.testing.assert_array_less(
        np.abs(draws.std(axis=0) / spread - 1), 2 * np.sqrt((kurtosis - 1) / effective)
    )
