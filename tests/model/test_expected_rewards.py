"""Expected rewards are right, or refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from released import cases
from scipy.stats import norm, poisson
from support import assert_mean, declared

import bayesband as bb

RULE = bb.StoppingRule(prob_best=0.95)
MU = np.array([-0.7, 1.3])
COUNTS = np.arange(200)


def positive_part(mean, sigma=1.0):
    """E max(X, 0) for a Normal X."""
    return mean * norm.cdf(mean / sigma) + sigma * norm.pdf(mean / sigma)


def expected_reward(declare):
    """The reward that `declare` returns, over all the outcomes that it declares."""
    with pm.Model() as model:
        pm.Deterministic("reward", declare(pm.Normal("mu", shape=2)))
    return bb.Bandit(model, [rv.name for rv in model.free_RVs[1:]], reward="reward")._problem.reward.expected


def jackpot(mu, build):
    components = [pm.Normal.dist(mu, 1), pm.Normal.dist(20_000, 100)]
    return build([0.9995, 0.0005], components)


def jackpot_density(y, mu):
    return pm.logp(jackpot(mu, pm.Mixture.dist), y)


def custom(recipe):
    return lambda m: pm.CustomDist("y", m, dist=lambda m, size: recipe(pm.Normal.dist(m, 1, size=size)))


def either(m):
    return pt.maximum(pm.Bernoulli("b", logit_p=m), pm.Bernoulli("c", 0.1, shape=2))


def if_bought(m):
    bought = pm.Bernoulli("b", 1e-5, shape=2)
    return pt.switch(bought, pt.maximum(pm.Normal("v", m + bought, 1), 0), 0)


JACKPOT = 0.9995 * positive_part(MU) + 10
EXACT = {
    "either of two": (either, 1 - 0.9 / (1 + np.exp(MU))),
    "a rare switch on a dependent outcome": (if_bought, 1e-5 * positive_part(MU + 1)),
    "a threshold on another outcome": (
        lambda m: pt.switch(pm.Normal("u", m, 1) > 4, pm.LogNormal("v", m, 1), 0),
        norm.sf(4 - MU) * np.exp(MU + 0.5),
    ),
    "nonlinear factors": (
        lambda m: pt.maximum(pm.Normal("u", m, 1), 0) * pm.Normal("v", m, 1) ** 2,
        positive_part(MU) * (MU**2 + 1),
    ),
    "the larger of two counts": (
        lambda m: pt.maximum(pm.Poisson("u", 9 * pt.exp(m)), pm.Poisson("v", 6, shape=2)),
        [(1 - poisson.cdf(COUNTS, 9 * np.exp(m)) * poisson.cdf(COUNTS, 6)).sum() for m in MU],
    ),
    "a count of a count": (
        lambda m: pm.Binomial("sales", pm.Poisson("visits", pt.exp(m)), 0.3) > 0,
        -np.expm1(-0.3 * np.exp(MU)),
    ),
    "a vector of counts": (
        lambda m: pm.Multinomial("y", 3, pt.stack([pt.sigmoid(m), pt.sigmoid(-m)], axis=1)).max(axis=1),
        2 + (np.exp(3 * MU) + 1) / (1 + np.exp(MU)) ** 3,
    ),
    "a rare component": (lambda m: pt.maximum(jackpot(m, lambda *a: pm.Mixture("y", *a)), 0), JACKPOT),
    "a censored mixture": (lambda m: pm.Censored("y", jackpot(m, pm.Mixture.dist), 0, None), JACKPOT),
    "a mixture in a CustomDist": (
        lambda m: pt.maximum(pm.CustomDist("y", m, dist=lambda m, size: jackpot(m, pm.Mixture.dist)), 0),
        JACKPOT,
    ),
    "a mixture as a density": (lambda m: pt.maximum(pm.CustomDist("y", m, logp=jackpot_density), 0), JACKPOT),
    "a rare count": (
        lambda m: pt.minimum(
            pm.Mixture("y", [1 - 1e-7, 1e-7], [pm.Poisson.dist(pt.exp(m)), pm.Poisson.dist(5e4)]), 10**6
        ),
        np.exp(MU) + 5e-3,
    ),
    "clip": (custom(lambda x: pt.clip(x, 0, 2)), positive_part(MU) - positive_part(MU - 2)),
    "maximum": (custom(lambda x: pt.maximum(x, 0)), positive_part(MU)),
    "round": (custom(pt.round), MU),
    "floor": (custom(pt.floor), MU - 0.5),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_reward_that_can_be_summed_or_integrated_is(name):
    declare, right = EXACT[name]
    expected = expected_reward(declare)
    np.testing.assert_allclose(expected(MU[None], np.empty((1, 0)))[0], right, rtol=2e-4)
    assert not expected.is_approximate


def test_identical_arms_with_a_reward_of_two_outcomes_are_equal():
    agent = bb.Agent(cases.declared(cases.either_of_two), seed=0)
    summary = agent.summary()
    np.testing.assert_allclose(summary["mean"], 0.37, atol=4 * 0.0014 / np.sqrt(4000))
    np.testing.assert_allclose(summary["prob_best"], 1 / 3, atol=4 * np.sqrt(2 / 9 / 4000))
    assert agent.inference.exact
    assert not agent.should_stop(RULE).stop


@pytest.mark.ci
def test_a_switch_gives_what_the_product_gives():
    def spending(combine):
        bought = pm.Bernoulli("b", pm.Beta("p", 1, 50, dims="arm"), dims="arm")
        spend = pm.LogNormal("v", pm.Normal("mu", 4, 1, dims="arm"), 1, dims="arm")
        pm.Deterministic("paid", combine(bought, spend), dims="arm")
        return {"outcome": ["b", "v"], "reward": "paid"}

    arms = np.repeat(["A", "B"], 100_000)
    bought = np.concatenate([np.arange(100_000) < buyers for buyers in (2000, 2200)])
    spend = np.tile(np.exp(4 + norm.ppf((np.arange(50) + 0.5) / 50)), 4000)
    summaries = []
    for combine in (lambda b, v: pt.switch(b, v, 0), lambda b, v: b * v):
        agent = bb.Agent(declared(lambda: spending(combine), "AB"), seed=0)  # noqa: B023
        agent.update(arms, {"b": bought, "v": spend})
        summaries.append(agent.summary())
    np.testing.assert_allclose(*summaries)
    assert summaries[0].loc["B", "prob_best"] > 0.99


@pytest.mark.ci
def test_a_rare_component_counts():
    summary = bb.Agent(cases.declared(cases.rare_jackpot), seed=0).summary()
    np.testing.assert_allclose(summary["mean"], [12, 19.995, 11], atol=4 * 0.01 / np.sqrt(1000))


def of_two_normals(reward, means, sigma):
    def declare():
        mu = pm.Normal("mu", means, sigma, dims="arm")
        u, v = (pm.Normal(name, mu, 1, dims="arm") for name in "uv")
        pm.Deterministic("reward", reward(u, v, mu), dims="arm")
        return {"outcome": ["u", "v"], "reward": "reward"}

    return declared(declare, "AB")


def larger(u, v, mu):
    return pt.maximum(u, v)


def drawn_means(bandit, count=128):
    """Fewer draws than a summary takes."""
    problem, rng = bandit._problem, np.random.default_rng(0)
    theta = problem.draw_prior(count, rng)
    return theta, problem.means(theta, problem.contexts.nothing, rng)


def test_a_simulated_reward_favours_no_arm_and_says_that_it_is_approximate():
    agent = bb.Agent(of_two_normals(larger, 0, 1), seed=0)
    assert_mean(np.array(agent.choose(400))[:, None] == ["A", "B"], 1 / 2)
    assert not agent.inference.exact and "simulated" in agent.inference.reason


def test_a_rare_outcome_counts_in_a_simulated_reward():
    bandit = of_two_normals(lambda u, v, mu: 1000 * (pt.maximum(u, v) > 4.2), [0, 0.15], 0.01)
    theta, means = drawn_means(bandit)
    assert_mean(means - 1000 * (1 - norm.cdf(4.2 - theta) ** 2), 0)
    assert (means[:, 1] > means[:, 0]).mean() > 0.98
    assert bb.Agent(bandit, seed=0).choose(100).count("B") > 90


def test_a_jackpot_that_no_plain_simulation_would_see_reverses_the_arms():
    bandit = of_two_normals(lambda u, v, mu: 1e8 * (u + v > 8) - pt.maximum(u, v), [0, 0.3], 0.01)
    theta, means = drawn_means(bandit, 100)
    assert_mean(means - 1e8 * norm.sf(8, 2 * theta, 2**0.5) + theta + np.pi**-0.5, 0)
    assert (means[:, 1] > means[:, 0]).mean() > 0.95


def test_more_pulls_are_simulated_until_their_error_cannot_decide():
    """The gap is certain. With 2,000 pulls it is 1.5 standard errors, and B would lead in 93% of the draws."""
    means = drawn_means(of_two_normals(larger, [0, 0.04], 1e-6), 256)[1]
    assert (means[:, 1] > means[:, 0]).mean() > 0.99


def test_arms_that_simulation_cannot_tell_apart_are_refused_and_both_rewrites_do():
    arms = [0, 0.001], 1e-6
    with pytest.raises(bb.ModelError, match=r"cannot tell how the arms compare.*Deterministic.*products"):
        drawn_means(of_two_normals(lambda u, v, mu: pt.maximum(u, v) >= 4, *arms))
    for rewrite in (
        lambda u, v, mu: 1 - (u < 4) * (v < 4),
        lambda u, v, mu: 1 - pm.math.invprobit(4 - mu) ** 2,
    ):
        summary = bb.Agent(of_two_normals(rewrite, *arms), seed=0).summary()
        assert summary["prob_best"].tolist() == pytest.approx([0, 1])
        assert summary["mean"].tolist() == pytest.approx(1 - norm.cdf([4, 3.999]) ** 2, rel=1e-3)


def test_an_infinite_mean_of_several_outcomes_is_refused():
    def paid(m, amount):
        return pt.switch(pm.Bernoulli("b", logit_p=m), amount(pm.Cauchy("v", m, 1)), 0)

    with pytest.raises(bb.ModelError, match=r"not finite.*bounded Deterministic"):
        expected_reward(lambda m: paid(m, abs))
    bounded = expected_reward(lambda m: paid(m, lambda v: v > 0))
    right = (0.5 + np.arctan(MU) / np.pi) / (1 + np.exp(-MU))
    np.testing.assert_allclose(bounded(MU[None], np.empty((1, 0)))[0], right, rtol=2e-4)


def test_a_sum_that_grows_too_long_hands_over_to_simulation_and_says_so():
    def larger_count():
        rate = pm.Gamma("rate", 1, 1, dims="arm")
        u, v = (pm.Poisson(name, rate, dims="arm") for name in "uv")
        pm.Deterministic("larger", pt.maximum(u, v), dims="arm")
        return {"outcome": ["u", "v"], "reward": "larger"}

    agent = bb.Agent(declared(larger_count, "AB"), seed=0)
    assert agent.inference.exact
    agent.update("B", {"u": [1000] * 50, "v": [1000] * 50})
    assert agent.choose() == "B"
    assert not agent.inference.exact
