"""Off-policy estimates, and the probabilities that they need."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.special
import zoo
from support import assert_mean, beta_arms, linear_arms, uniform_arms

import bayesband as bb
from bayesband.gallery import bernoulli, segmented

ARMS = ["A", "B", "C"]
pytestmark = pytest.mark.filterwarnings("error::bayesband.DataWarning")


def by_hand(arms, rewards, chances, shares):
    """With Beta(1, 1) arms for q, each fitted without its own fifth of the rows."""
    weights = shares[arms] / chances
    folds = np.arange(len(arms)) % 5
    q = np.array(
        [
            (1 + np.bincount(arms[folds != k], rewards[folds != k])) / (2 + np.bincount(arms[folds != k]))
            for k in range(5)
        ]
    )
    snips = weights @ rewards / weights.sum()
    robust = (q @ shares)[folds] + weights * (rewards - q[folds, arms])
    terms = [weights * rewards, snips + weights * (rewards - snips) / weights.mean(), robust]
    size = weights.sum() ** 2 / (weights @ weights)
    return [[each.mean(), each.std(ddof=1) / np.sqrt(len(arms)), size] for each in terms]


def logged(size=900, goal="max"):
    rng = np.random.default_rng(0)
    chances = np.array([0.6, 0.3, 0.1])
    arms = rng.choice(3, size, p=chances)
    rewards = 1.0 * (rng.random(size) < np.array([0.2, 0.3, 0.5])[arms])
    agent = bb.Agent(beta_arms(3, goal=goal), seed=0)
    agent.update(arms, rewards, probability=chances[arms])
    return agent, (arms, rewards, chances[arms])


@pytest.mark.parametrize("goal", ["max", "min"])
def test_each_form_of_target_gives_the_figures_by_hand(goal):
    agent, log = logged(goal=goal)
    other = bb.Agent(beta_arms([2, 3, 4], labels=[2, 0, 1]))
    shares = other.allocation().to_series().sort_index()
    table = pd.DataFrame([shares] * 900)
    for target in (other, shares.to_dict(), other.allocation(), table[[2, 1, 0]], table.to_numpy()):
        found = agent.evaluate(target)
        np.testing.assert_allclose(found, by_hand(*log, shares.to_numpy()))
    assert found.index.tolist() == ["ips", "snips", "doubly_robust"] and list(found) == ["value", "se", "ess"]


def test_counts_give_what_their_events_give():
    agent, (arms, rewards, _) = logged()
    counted = bb.Agent(uniform_arms(3))
    counted.update(
        [0, 1, 2], np.bincount(arms, rewards), trials=np.bincount(arms), probability=[0.6, 0.3, 0.1]
    )
    np.testing.assert_allclose(counted.evaluate({0: 0.5, 1: 0.5})[:2], agent.evaluate({0: 0.5, 1: 0.5})[:2])


@pytest.mark.filterwarnings("ignore:the effective sample of rewards")
def test_the_open_bandit_data(public_data):
    path = public_data / "open_bandit" / "random_men.csv"
    agent = bb.Agent(bernoulli.bandit(list(range(34))), seed=0)
    agent.update_from_log(path, arm="item_id", outcome="click", probability="propensity_score")
    log = pd.read_csv(path)[["item_id", "click", "propensity_score"]]
    shares = np.arange(1, 35) / 595
    np.testing.assert_allclose(
        agent.evaluate(dict(enumerate(shares))), by_hand(*(log[name].to_numpy() for name in log), shares)
    )


@pytest.mark.parametrize("logs", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_the_intervals_cover_the_true_value(logs):
    """The rewards are not linear, so the doubly robust estimate rests on a wrong model."""
    bandit = zoo.make("per_arm_features")[1]
    rng = np.random.default_rng(0)
    slopes = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])

    def world(size):
        x = rng.normal(size=(size, 2))
        return x, 1 + x @ slopes.T + 0.3 * x[:, :1] ** 2, scipy.special.softmax(x @ slopes.T, axis=1)

    _, means, target = world(10**6)
    truth = (means * target).sum(axis=1).mean()
    found = []
    for seed in range(logs):
        x, means, target = world(500)
        chances = 0.1 + 0.7 * scipy.special.softmax(x[:, ::-1] @ slopes.T, axis=1)
        arms = (rng.random((500, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        own = np.arange(500), arms
        agent = bb.Agent(bandit, seed=seed)
        agent.update(np.array(ARMS)[arms], rng.normal(means[own]), context={"x": x}, probability=chances[own])
        found.append(agent.evaluate(target).to_numpy())
    values, errors, _ = np.transpose(found, (2, 0, 1))
    assert ((np.abs(values - truth) <= 2 * errors).mean(axis=0) >= 0.9).all()
    assert_mean(values, truth, 0.002)
    assert errors[:, 2].mean() < errors[:, 0].mean()


def test_a_contextual_agent_is_asked_at_each_context():
    bandit = segmented.bandit(["A", "B"], segments=["x", "y"])
    agent, target = bb.Agent(bandit), bb.Agent(bandit, "greedy")
    cells = {"arm": ["A", "B"] * 2, "context": {"segment": list("yyxx")}}
    agent.update(**cells, outcome=[100, 300, 200, 50], trials=1000, probability=0.5)
    target.update(**cells, outcome=[0, 90, 90, 0], trials=100)
    assert agent.evaluate(target)["value"].tolist() == pytest.approx([0.25] * 3)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({3: 1}, "3 in 100.00% of the rounds, but that is absent"),
        ({0: 50, 1: 50}, "add up to 1, not 100"),
        ({"x": 1}, "unknown arm"),
        ([0.25] * 4, "a row for each of the 900 events"),
        ("greedy", "the target is an agent"),
    ],
)
def test_a_target_that_cannot_be_judged_is_refused(target, cause):
    with pytest.raises(bb.DataError, match=cause):
        logged()[0].with_bandit(uniform_arms(4)).evaluate(target)


def test_what_is_in_doubt_is_said():
    agent, (arms, rewards, _) = logged()
    with pytest.warns(bb.DataWarning, match="effective sample is small"):
        logged(200)[0].evaluate({2: 1})
    with pytest.warns(bb.DataWarning) as caught:
        agent.evaluate(agent)
    assert "flatter" in str(caught[-1].message)
    wrong = bb.Agent(uniform_arms(3))
    wrong.update(arms, rewards, probability=1 / 3)
    with pytest.warns(bb.DataWarning, match="should average 1"):
        wrong.evaluate({0: 1})
    wrong.update(0, 1)
    with pytest.raises(bb.DataError, match="1 of 901 events have no probability"):
        wrong.evaluate({0: 1})


@pytest.mark.parametrize("goal", ["max", "min"])
def test_the_chances_of_unlisted_sets_are_how_often_they_are_chosen(goal):
    alpha = 10 * np.arange(1, 16.0) ** 1.5
    agent = bb.Agent(beta_arms(alpha, 100, feedback="semi", actions=3, goal=goal), seed=0)
    chosen, chances = agent.choose(20_000, with_probability=True)
    for label, chance in list(dict(zip(chosen, chances, strict=True)).items())[:4]:
        assert_mean([each == label for each in chosen], chance)


def test_every_policy_gives_a_chance_for_unlisted_sets():
    features = np.random.default_rng(0).normal(size=(15, 2))
    bandit = linear_arms(features, feedback="semi", actions=3)
    assert bb.Agent(bandit, "uniform").choose(with_probability=True)[1] == 1 / 455
    chosen, chances = bb.Agent(bandit, seed=0).choose(5000, with_probability=True)
    assert_mean([each == chosen[chances.argmax()] for each in chosen], chances.max())


@pytest.mark.parametrize("items", [4, 26])
def test_sets_are_evaluated(items):
    rng = np.random.default_rng(0)
    rates = np.linspace(0.1, 0.9, items)
    sets = list(itertools.combinations(range(4), 2))
    played = [sets[each] for each in rng.integers(6, size=1500)]
    agent = bb.Agent(beta_arms(items, feedback="semi", actions=2), seed=0)
    agent.update(played, [rng.random(2) < rates[list(each)] for each in played], probability=1 / 6)
    found = agent.evaluate({(3, 2): 0.5, (0, 1): 0.5})
    assert (np.abs(found["value"] - rates[:4].sum() / 2) < 4 * found["se"]).all()


def test_counts_with_few_failures_are_a_small_sample_too():
    agent = bb.Agent(uniform_arms(3))
    agent.update([0, 1, 2], [497, 250, 249], trials=[500, 250, 250], probability=[0.5, 0.25, 0.25])
    with pytest.warns(bb.DataWarning, match="sample of rewards is small"):
        agent.evaluate({1: 1})
