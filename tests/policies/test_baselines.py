"""UCB1, KL-UCB and ε-greedy."""

import math

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import make, played
from support import assert_mean, beta_arms, hierarchical_logit, normal_arms, totals, uniform_arms

import bayesband as bb

NAMES = ["ucb1", "kl_ucb", "epsilon_greedy"]


def kl_index(mean, count, pulls):
    def excess(q):
        return count * scipy.special.rel_entr([mean, 1 - mean], [q, 1 - q]).sum() - math.log(pulls)

    return 1.0 if excess(1 - 1e-14) < 0 else scipy.optimize.brentq(excess, mean, 1 - 1e-14, xtol=1e-14)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 3000)), min_size=3, max_size=3), st.booleans())
def test_the_arm_with_the_highest_index_is_played(counts, is_cost):
    wins, losses = np.array(counts).T
    trials = wins + losses
    means = (losses if is_cost else wins) / trials
    indices = {
        "ucb1": means + np.sqrt(2 * np.log(trials.sum()) / trials),
        "kl_ucb": np.array([kl_index(*each, trials.sum()) for each in zip(means, trials, strict=True)]),
    }
    for name, index in indices.items():
        agent = bb.Agent(uniform_arms(3, goal="min" if is_cost else "max"), name, seed=0)
        agent.update([0, 1, 2], wins, trials=trials)
        assert index[agent.choose()] == pytest.approx(index.max(), abs=1e-6)


@pytest.mark.parametrize("name", ["ucb1", "kl_ucb"])
@pytest.mark.usefixtures("through_play")
def test_each_arm_is_played_once_first_whatever_the_prior(name):
    runs = bb.simulate(beta_arms([1, 1, 1, 99]), 4, 5, policy=name, information=False, seed=0)
    assert (np.sort(runs["action"], axis=1) == np.arange(4)).all()


def test_epsilon_greedy_explores_as_often_as_it_says():
    agent = bb.Agent(hierarchical_logit(3), bb.EpsilonGreedy(0.3), seed=0)
    agent.update([0, 1, 2], [1, 9, 3], trials=10)
    assert_mean(np.eye(3)[agent.choose(4000)], [0.1, 0.8, 0.1])
    assert_mean(np.eye(3)[[agent.choose() for _ in range(2000)]], [0.1, 0.8, 0.1])


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", NAMES)
def test_thompson_sampling_beats_each_baseline(name):
    ours, theirs = (
        totals(bb.simulate(uniform_arms(10), 2000, 400, policy=each, information=False, record=2, seed=0))
        for each in ("thompson", name)
    )
    assert (theirs - ours).mean() > 4 * (theirs - ours).std() / 20


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", ["paths", "cascade", "graph"])
def test_baselines_take_any_feedback(name, kind):
    agent = played(bb.Agent(make(kind), name, seed=0), kind, 400)
    chosen = agent.choose(41)
    assert {"paths": "A", "cascade": "E", "graph": "E"}[kind] in max(chosen, key=chosen.count)


def test_kl_ucb_needs_rewards_from_0_to_1():
    with pytest.raises(bb.BayesbandError, match="from 0 to 1"):
        bb.Agent(normal_arms([0, 0]), "kl_ucb")


@pytest.mark.parametrize("name", NAMES)
def test_a_short_path_is_not_passed_over_for_having_fewer_edges(name):
    """Each edge always costs 1, so the direct one is the cheapest by 1."""
    paths = bb.Paths([("s", "t"), ("s", "a"), ("a", "t")], "s", "t")
    agent = bb.Agent(beta_arms(3, feedback="semi", actions=paths, goal="min"), name, seed=0)
    for path in [(0,), (1, 2)] * 100:
        agent.update(path, dict.fromkeys(path, 1))
    assert agent.allocation().values[0] > 0.9


@pytest.mark.parametrize("name", [*NAMES, "greedy"])
@pytest.mark.parametrize("rounds", [0, 1, 30])
def test_the_allocation_over_lists_is_what_is_played(name, rounds):
    agent = played(bb.Agent(make("cascade"), name, seed=0), "cascade", rounds)
    for chosen in agent.choose(3000), [agent.choose() for _ in range(1000)]:
        included = [[arm in each for arm in "ABCDE"] for each in chosen]
        shares = agent.allocation().values
        assert_mean(included, shares, np.sqrt(shares * (1 - shares) / 4000))
    if not rounds:
        assert shares == pytest.approx(np.full(5, 0.4), abs=0.03)


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", [*NAMES, "greedy"])
def test_the_expected_regret_of_lists_is_that_which_is_met(name):
    runs = bb.simulate(make("cascade"), 6, 60, policy=name, seed=0)
    assert_mean(totals(runs) - totals(runs, "expected_regret"), 0)
