"""Exact gains, against the reference file, direct integration and simulation."""

import numpy as np
import pymc as pm
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
import zoo
from hypothesis import example, given
from hypothesis import strategies as st
from reference import CASES, EXACT, bandit_of
from support import beta_arms, each_once, normal_arms, revealing_action, uniform_arms

import bayesband as bb
from bayesband.information.assess import assess
from bayesband.numerics.stream import Stream

FIELDS = ["prob_best", "arm_regret", "arm_gain", "entropy", "expected_regret", "gain", "ratio"]


@pytest.mark.parametrize("name", EXACT)
def test_reference_cases(name):
    agent = bb.Agent(bandit_of(name))
    found = agent.information()
    for field, expected in CASES[name]["expected"].items():
        np.testing.assert_allclose(found[field], expected, rtol=1e-6)
        assert (found[f"{field}_mcse"] == 0).all()
    assert found.reliable
    fast = assess(
        agent._state.posterior, agent.bandit._problem.actions, np.empty((1, 0)), Stream(0), precise=False
    )
    np.testing.assert_allclose(fast.gain @ fast.prob_best, CASES[name]["expected"]["gain"], rtol=1e-3)


def chances(alpha, beta):
    """P(A* = b) by adaptive quadrature over arm b's quantiles."""

    def integrand(level):
        points = scipy.special.betaincinv(alpha, beta, level)
        below = scipy.special.betainc(alpha[:, None], beta[:, None], points)
        return np.where(np.eye(len(alpha)), 1, below).prod(axis=0)

    return scipy.integrate.quad_vec(integrand, 0, 1, epsabs=1e-13, epsrel=1e-13)[0]


@pytest.mark.parametrize(
    ("alpha", "beta"),
    [([101, 112, 90], [1e6, 1e6, 1e6]), ([0.5, 0.2, 0.7], [0.5, 2, 0.9]), ([0.05, 0.1, 3], [5, 9, 900])],
)
def test_rare_events_and_shapes_below_one(alpha, beta):
    alpha, beta = np.array(alpha, float), np.array(beta, float)
    now, gains = chances(alpha, beta), []
    for arm, step in enumerate(np.eye(3)):
        p = alpha[arm] / (alpha[arm] + beta[arm])
        after = chances(alpha + step, beta)
        otherwise = (now - p * after) / (1 - p)
        gains.append(
            p * scipy.special.kl_div(after, now).sum() + (1 - p) * scipy.special.kl_div(otherwise, now).sum()
        )
    found = bb.Agent(beta_arms(alpha, beta)).information()
    np.testing.assert_allclose(found.entropy, scipy.stats.entropy(now), rtol=1e-7)
    np.testing.assert_allclose(found.arm_gain, gains, rtol=1e-6)


@pytest.mark.parametrize("noise", [0.02, 1, 300])
def test_two_normal_arms_at_any_noise(noise):
    """For two arms, P(A* | y) is a probit of y."""
    shift = 1 / np.sqrt(1 + noise**2)
    scores = np.linspace(-9, 9, 20_001)
    after = scipy.stats.norm.cdf(shift * scores / np.sqrt(2 - shift**2))
    divergence = scipy.special.kl_div(after, 0.5) + scipy.special.kl_div(1 - after, 0.5)
    expected = np.trapezoid(divergence * scipy.stats.norm.pdf(scores), scores)
    np.testing.assert_allclose(
        bb.Agent(normal_arms([0, 0], 1, noise)).information().gain, expected, rtol=1e-6
    )


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    ("name", "goal"),
    each_once(
        ["binomial_through_deterministics", "poisson", "exponential", "unknown_variance"], ["max", "min"]
    ),
)
def test_the_other_families_agree_with_draws(name, goal):
    agent = bb.Agent(zoo.make(name, goal=goal)[1], seed=0)
    exact, idata = agent.information(), agent.to_inference_data(10_000)
    drawn = bb.estimate_information(idata, agent.bandit, seed=0)
    for field in FIELDS:
        assert (exact[f"{field}_mcse"] == 0).all()
        np.testing.assert_array_less(abs(exact[field] - drawn[field]), 5 * drawn[f"{field}_mcse"])
    problem, summary = agent.bandit._problem, agent.summary()
    means = problem.reward.expected(agent._state.posterior.draw(40_000, Stream(0)), problem.contexts.nothing)
    for column, level in (("lower", 0.025), ("upper", 0.975)):
        np.testing.assert_allclose(
            (means < summary[column].to_numpy()).mean(axis=0), level, atol=4 * 0.156 / 200
        )


def test_many_identical_arms():
    found = bb.Agent(uniform_arms(1000)).information()
    np.testing.assert_allclose(
        [found.entropy, found.expected_regret], [np.log(1000), 1000 / 1001 - 0.5], rtol=1e-8
    )


def test_enumeration_on_the_revealing_action():
    found = bb.Agent(revealing_action(4)).information()
    np.testing.assert_allclose(found.arm_gain, [np.log(4), *[scipy.stats.entropy([1, 3])] * 4])
    np.testing.assert_allclose(found.arm_regret, [1 - (1 / 2 + 1 / 4 + 1 / 6 + 1 / 8) / 4, *[0.75] * 4])
    assert found.gain_mcse == 0


def test_enumeration_with_normal_noise():
    with pm.Model() as model:
        pm.Normal("y", np.array([1.0, -1.0]) * (2 * pm.Bernoulli("side", 0.5) - 1), 1)
    y = np.linspace(-12, 12, 20_001)
    expected = np.log(2) - np.trapezoid(scipy.stats.norm.pdf(y, 1) * np.logaddexp(0, -2 * y), y)
    np.testing.assert_allclose(bb.Agent(bb.Bandit(model)).information().gain, expected, rtol=1e-6)


def test_one_arm_and_a_decided_experiment_have_nothing_to_learn():
    for bandit in (beta_arms(1), beta_arms([9e5, 1e5], [1e5, 9e5])):
        found = bb.Agent(bandit).information()
        assert (found.entropy, found.gain, found.expected_regret, found.ratio, found.reliable) == (
            0,
            0,
            0,
            0,
            True,
        )


def test_an_infinite_posterior_mean_is_refused():
    with pm.Model() as model:
        pm.Exponential("y", pm.Gamma("rate", 1, 1, shape=2))
    agent = bb.Agent(bb.Bandit(model))
    with pytest.raises(bb.ModelError, match="not finite"):
        agent.information()
    agent.update([0, 1], [1.0, 2.0])
    assert agent.information().gain > 0


counts = st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), min_size=4, max_size=4).map(np.array)


def informed(table, policy="thompson", **arguments):
    agent = bb.Agent(uniform_arms(4, **arguments), policy)
    agent.update([0, 1, 2, 3], table[:, 0], trials=table.sum(axis=1))
    return agent


@given(counts, st.permutations(range(4)))
@example(np.array([(0, 19), (0, 19), (43, 0), (20, 52)]), [3, 1, 2, 0])
def test_invariants_of_beta_arms(table, order):
    agent = informed(table)
    found = agent.information()
    assert 0 <= found.gain <= found.entropy
    assert found.ratio <= 4 / 2
    assert informed(table, "ids").information().ratio <= found.ratio * (1 + 1e-9)
    shuffled, mirrored = (
        informed(table[order]).information(),
        informed(table[:, ::-1], goal="min").information(),
    )
    for field in ("prob_best", "arm_regret", "arm_gain"):
        np.testing.assert_allclose(shuffled[field], found[field][order], rtol=1e-6, atol=1e-18)
        np.testing.assert_allclose(mirrored[field], found[field], rtol=1e-6, atol=1e-18)
    full = bb.Agent(uniform_arms(4, feedback="full"))
    full._state.posterior.restore(agent._state.posterior.state())
    everything = full.information()
    assert everything.gain >= found.arm_gain.max() * (1 - 1e-6) - 1e-18
    assert everything.ratio <= 1 / 2


NORMAL = normal_arms([0, 0, 0], [1, 2, 0.5], 0.7)


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(-3, 3)), max_size=20))
def test_invariants_of_normal_arms(pulls):
    agent = bb.Agent(NORMAL)
    for arm, y in pulls:
        agent.update(arm, y)
    found = agent.information()
    assert 0 <= found.gain <= found.entropy
    assert found.ratio <= 2 * 3 * (4 + 0.49)
