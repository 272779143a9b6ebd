"""Exact ties are shared equally, and no result depends on the order of the arms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.special
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    assert_mean,
    beta_arms,
    declared,
    hierarchical_logit,
    in_ci,
    linear_arms,
    normal_arms,
    slow,
)

import bayesband as bb

POLICIES = ["thompson", "ids", "variance_ids", "greedy", "bayes_ucb", "top_two", bb.Floor(0.1, "greedy")]
IDENTICAL = {
    "beta": lambda: beta_arms(3),
    "normal": lambda: normal_arms([0, 0, 0]),
    "one mean for all": lambda: linear_arms(np.ones((3, 2))),
    "hierarchy": lambda: hierarchical_logit(3),
    "one rate for all": lambda: declared(lambda: pm.Bernoulli("y", pm.Beta("p", 1, 1), dims="arm"), range(3)),
}


def test_a_lift_that_may_be_absent_shares_that_chance():
    def spike_and_slab():
        lift = pm.Bernoulli("differs", 0.5) * pm.Normal("lift", 0, 0.5)
        pm.Bernoulli("y", logit_p=pm.Normal("base", -3, 1) + lift * np.array([0, 1]), dims="arm")

    def likelihood(logit, successes):
        return scipy.stats.binom.pmf(successes, 20_000, scipy.special.expit(logit))

    base, lift = np.linspace(-3.3, -2.6, 701)[:, None], np.linspace(-0.5, 0.5, 1000)
    first = scipy.stats.norm.pdf(base, -3, 1) * likelihood(base, 1000)
    tied = (first * likelihood(base, 1020)).sum()
    by_lift = (first * likelihood(base + lift, 1020)).sum(axis=0) * scipy.stats.norm.pdf(lift, 0, 0.5) / 999
    right = (tied / 2 + by_lift[lift > 0].sum()) / (tied + by_lift.sum())

    agent = bb.Agent(declared(spike_and_slab, "AB"), seed=0)
    agent.update(["A", "B"], [1000, 1020], trials=20_000)
    assert right == pytest.approx(0.52, abs=0.005)
    # Only the draws with a lift, about a tenth, add any error.
    assert agent.summary()["prob_best"]["B"] == pytest.approx(right, abs=4 * np.sqrt(0.1 / 4 / 1000))


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("policy", POLICIES, ids=str)
@pytest.mark.parametrize("name", IDENTICAL)
def test_every_policy_shares_identical_arms_equally(name, policy):
    agent = bb.Agent(IDENTICAL[name](), policy, seed=0)
    from_draws = name == "hierarchy" and policy in ("thompson", "top_two")
    error = np.sqrt(2 / 9 / 1000) * from_draws
    assert_mean(np.array(agent.choose(900))[:, None] == range(3), 1 / 3, error)
    assert_mean(np.array([agent.choose() for _ in range(300)])[:, None] == range(3), 1 / 3, error)
    np.testing.assert_allclose(agent.allocation(), 1 / 3, atol=4 * error + 1e-9)


@pytest.mark.ci
@pytest.mark.parametrize("policy", ["thompson", "ids", "variance_ids", "greedy", "bayes_ucb"])
@pytest.mark.parametrize("name", ["beta", "one rate for all", "hierarchy"])
def test_a_simulated_batch_shares_identical_arms_equally(name, policy):
    runs = bb.simulate(IDENTICAL[name](), 900, 1, policy=policy, batch_size=900, information=False, seed=0)
    assert_mean(
        runs["action"].values[0][:, None] == range(3), 1 / 3, np.sqrt(2 / 9 / 1000) * (name != "beta")
    )


def test_only_arms_with_the_same_prior_and_the_same_data_are_twins():
    def allocation(means, successes):
        bandit = declared(lambda: pm.Bernoulli("y", logit_p=pm.Normal("x", means, dims="arm"), dims="arm"))
        agent = bb.Agent(bandit, "greedy", seed=0)
        agent.update(["A", "B", "C"], successes, trials=10)
        return agent.allocation().values.tolist()

    assert allocation([0, 0, 0], [7, 2, 7]) == [0.5, 0, 0.5]
    assert allocation([0, 0, 2], [7, 2, 7]) == [0, 0, 1]
    assert allocation([0, 0, 0], [9, 2, 7]) == [1, 0, 0]


def test_a_listed_posterior_shares_ties_exactly():
    def worlds():
        rates = pt.as_tensor([[0.5, 0.5, 0.5], [0.2, 0.8, 0.8]])
        pm.Bernoulli("y", rates[pm.Categorical("world", [0.6, 0.4])], dims="arm")

    found = bb.Agent(declared(worlds)).information()
    # A* = A only in the first world. Given A* = B or C, the worlds are equally likely.
    joint = np.array([[0.2 * 0.5, 0.2 * 0.5], [0.2 * 0.5 + 0.2 * 0.2, 0.2 * 0.5 + 0.2 * 0.8]]) * [[1], [2]]
    gain = scipy.special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()
    np.testing.assert_allclose(found["prob_best"], [0.2, 0.4, 0.4])
    np.testing.assert_allclose(found["arm_gain"], gain)


@pytest.mark.parametrize(("items", "size"), [(4, 2), (14, 4)], ids=["listed", "too many to list"])
def test_tied_sets_are_shared(items, size):
    def one_rate():
        pm.Bernoulli("y", pm.Beta("p", 1, 1), dims="arm")
        return {"feedback": "semi", "actions": size}

    agent = bb.Agent(declared(one_rate, range(items)), seed=0)
    assert_mean([np.isin(range(items), chosen) for chosen in agent.choose(900)], size / items)
    np.testing.assert_allclose(agent.summary()["prob_best"], size / items, atol=4 * np.sqrt(0.25 / 4000))


def with_reward(outcomes, reward):
    pm.Deterministic("reward", reward, dims="arm")
    return {"outcome": [each.name for each in outcomes], "reward": "reward"}


def outcome_itself(level):
    pm.Bernoulli("y", pm.Beta("p", 2 + level, 2, dims="arm"), dims="arm")


def function_of_the_parameters(level):
    p = pm.Beta("p", 2 + level, 2, dims="arm")
    return with_reward([pm.Bernoulli("y", p, dims="arm")], pt.floor(4 * p))


def summed(level):
    y = pm.Bernoulli("y", pm.Beta("p", 2 + level, 2, dims="arm"), dims="arm")
    z = pm.Bernoulli("z", 0.1, dims="arm")
    return with_reward([y, z], pt.maximum(y, z))


def integrated(level):
    y = pm.Normal("y", pm.Normal("mu", level / 2, 1, dims="arm"), 1, dims="arm")
    return with_reward([y], pt.maximum(y, 0))


def mixed(level):
    mu = pm.Normal("mu", level / 2, 1, dims="arm")
    y = pm.Mixture("y", [0.999, 0.001], [pm.Normal.dist(mu, 1), pm.DiracDelta.dist(500.0)], dims="arm")
    return with_reward([y], pt.minimum(y, 100))


def simulated(level):
    mu = pm.Normal("mu", level / 2, 1, dims="arm")
    y, z = (pm.Normal(name, mu, 1, dims="arm") for name in "yz")
    return with_reward([y, z], pt.maximum(y, z))


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    "kind", [outcome_itself, function_of_the_parameters, summed, integrated, in_ci(mixed), slow(simulated)]
)
@settings(max_examples=3)
@given(
    arms=st.lists(
        st.tuples(st.integers(0, 2), st.lists(st.integers(0, 1), max_size=3)), min_size=2, max_size=2
    ),
    order=st.permutations(range(3)).filter(lambda order: order != [0, 1, 2]),
)
def test_permuting_the_arms_permutes_every_result(kind, arms, order):
    """Arm 2 is a copy of arm 0, in its prior and in its data."""
    arms = [*arms, arms[0]]

    def results(order, seed):
        levels = np.array([arms[arm][0] for arm in order])
        agent = bb.Agent(declared(lambda: kind(levels), order), seed=seed)
        for arm in order:
            for y in arms[arm][1]:
                agent.update(arm, dict.fromkeys("yz", y) if kind in (summed, simulated) else y)
        return agent.information().sortby("arm"), agent.summary().sort_index()

    (first, first_summary), (second, second_summary) = results([0, 1, 2], 0), results(order, 1)
    # The report's draws under SMC descend from a quarter as many particles.
    widening = 2 if kind is mixed else 1
    for name in ("prob_best", "arm_regret", "arm_gain", "entropy", "expected_regret", "gain"):
        error = widening * np.hypot(first[f"{name}_mcse"], second[f"{name}_mcse"])
        assert (abs(first[name] - second[name]) <= 4 * error + 1e-8).all(), name
    error = widening * (first_summary["upper"] - first_summary["lower"]) / 3.92 * np.sqrt(2 / 4000)
    assert (abs(first_summary["mean"] - second_summary["mean"]) <= 4 * error + 1e-8).all()
    error = widening * first["prob_best_mcse"][[0, 2]].sum()
    assert abs(first["prob_best"][0] - first["prob_best"][2]) <= 4 * error + 1e-8
