"""Off-policy estimates, and the probabilities that they need."""

import importlib
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
import zoo
from support import assert_mean, beta_arms, in_ci, linear_arms, slow, uniform_arms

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


def quietly(agent, target):
    with warnings.catch_warnings(action="ignore", category=bb.DataWarning):
        return agent.evaluate(target)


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
        np.testing.assert_allclose(found[:3], by_hand(*log, shares.to_numpy()))
        # With steady probabilities, it is the target's mix of the arms' averages.
        averages = pd.Series(log[1]).groupby(log[0])
        expected = shares @ averages.mean(), np.sqrt(shares**2 @ averages.sem() ** 2)
        np.testing.assert_allclose(found.loc["adaptive"][:2], expected, rtol=0.005)
    assert found.index.tolist() == ["ips", "snips", "doubly_robust", "adaptive"]
    assert list(found) == ["value", "se", "ess"]


def test_counts_give_what_their_events_give():
    agent, (arms, rewards, _) = logged()
    counted = bb.Agent(uniform_arms(3))
    counted.update(
        [0, 1, 2], np.bincount(arms, rewards), trials=np.bincount(arms), probability=[0.6, 0.3, 0.1]
    )
    np.testing.assert_allclose(counted.evaluate({0: 0.5, 1: 0.5})[:2], agent.evaluate({0: 0.5, 1: 0.5})[:2])


def test_the_open_bandit_data(public_data):
    path = public_data / "open_bandit" / "random_men.csv"
    agent = bb.Agent(bernoulli.bandit(list(range(34))), seed=0)
    agent.update_from_log(path, arm="item_id", outcome="click", probability="propensity_score")
    log = pd.read_csv(path)[["item_id", "click", "propensity_score"]]
    shares = np.arange(1, 35) / 595
    expected = np.array(by_hand(*(log[name].to_numpy() for name in log), shares))
    np.testing.assert_allclose(
        quietly(agent, dict(enumerate(shares)))[:3][["value", "ess"]], expected[:, ::2]
    )


@pytest.mark.parametrize("logs", [60, slow(500)])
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
    assert agent.evaluate(target)["value"].tolist() == pytest.approx([0.25] * 4)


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


def test_a_figure_that_would_be_wrong_is_left_out_or_refused():
    agent, (arms, rewards, _) = logged()
    with pytest.warns(bb.DataWarning, match="no standard error, since the effective sample is small"):
        found = logged(150)[0].evaluate({2: 1})
    assert found["se"].isna().all() and found["value"].notna().all()
    with pytest.raises(bb.DataError, match="would flatter it"):
        agent.evaluate(agent)
    started = bb.Agent(uniform_arms(3), "greedy")
    started.update(arms[:27], rewards[:27])
    with pytest.warns(bb.DataWarning) as caught:
        agent.evaluate(started)
    assert "the first 3.0% of this history" in str(caught[-1].message)
    wrong = bb.Agent(uniform_arms(3))
    wrong.update(arms, rewards, probability=1 / 3)
    for arm in (0, 2):
        with pytest.raises(bb.DataError, match="should average 1"):
            wrong.evaluate({arm: 1})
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
        assert agent.evaluate({1: 1})["se"].isna().all()


@pytest.mark.parametrize("form", ["counts", "events", "dated and reversed"])
def test_decaying_probabilities_give_the_adaptive_estimate_by_hand(form):
    chances = np.array([0.5, 0.2, 0.05, 0.01])
    pulls, successes = np.array([500, 200, 50, 10]), np.array([100, 50, 20, 1])
    log = pd.DataFrame({"arm": [0, 1] * 4, "time": np.arange(4).repeat(2)})
    log["probability"] = np.column_stack([chances, 1 - chances]).ravel()
    log["trials"] = np.column_stack([pulls, 1000 - pulls]).ravel()
    log["outcome"] = np.column_stack([successes, [200] * 4]).ravel()
    if form == "events":
        log = log.loc[log.index.repeat(log.pop("trials"))]
        log["outcome"] = 1 * (log.groupby(level=0).cumcount() < log["outcome"])
    log = log[::-1] if form == "dated and reversed" else log.drop(columns="time")
    agent = bb.Agent(uniform_arms(2))
    agent.update(**{name: column.to_numpy() for name, column in log.items()})
    with pytest.warns(bb.DataWarning, match="probabilities decay"):
        found = agent.evaluate({0: 1})

    weights = chances**-0.5 / (pulls @ chances**-0.5)
    value = weights @ successes
    variance = weights**2 @ (successes * (1 - value) ** 2 + (pulls - successes) * value**2)
    np.testing.assert_allclose(
        found.loc["adaptive"], [value, variance**0.5, 1 / (weights**2 @ pulls)], rtol=0.02
    )
    assert found["value"]["adaptive"] == pytest.approx(value) and found["se"][:3].isna().all()
    assert agent.evaluate({1: 1})["se"].notna().all()


def test_an_arm_that_leaves_the_log_has_decayed_and_one_at_a_floor_has_not():
    dropped, floored = bb.Agent(uniform_arms(2)), bb.Agent(uniform_arms(2))
    dropped.update([0, 1, 1], [100, 300, 6000], trials=[500, 500, 10_000], probability=[0.5, 0.5, 1])
    with pytest.warns(bb.DataWarning, match="decay|left the log"):
        found = dropped.evaluate({0: 1})
    assert np.isnan(found["value"]["ips"])
    np.testing.assert_allclose(found.loc["adaptive"], [0.2, (0.16 / 500) ** 0.5, 500], rtol=0.005)
    chances = np.array([0.5, 0.5, 0.05, 0.95])
    floored.update([0, 1] * 2, [100, 300, 100, 6000], trials=[500, 500, 500, 9500], probability=chances)
    assert floored.evaluate({0: 1})["se"].notna().all()


@pytest.mark.parametrize("rates", [(0.04, 0.05), in_ci((0.4, 0.5))])
def test_the_adaptive_interval_covers_on_thompson_logs(rates, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    benchmark = importlib.import_module("evaluation")
    logs = 200
    scores = benchmark.standard_scores(
        benchmark.Case(rates, 20, 2000), logs, [[1, 0]], np.random.default_rng(0)
    )
    assert abs(np.mean(np.abs(scores[:, 0, 3]) < 1.96) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / logs)


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("is_logged", [True, False])
def test_a_context_that_sets_the_probabilities_does_not_tilt_the_estimate(is_logged):
    """Arm A earns 1 + x, and is played far less where x is low, and ever less with time."""
    bandit = (
        bb.gallery.contextual_linear.bandit(["A", "B"], features=2)
        if is_logged
        else bb.gallery.gaussian.bandit(["A", "B"])
    )
    rng, size, found = np.random.default_rng(0), 6000, []
    for seed in range(25):
        x = rng.normal(size=size)
        chances = np.where(x > 0, 0.9, 0.15) * np.geomspace(1, 0.05, size)
        is_a = rng.random(size) < chances
        agent = bb.Agent(bandit, seed=seed)
        agent.update(
            np.where(is_a, "A", "B"),
            rng.normal(is_a * (1 + x)),
            context={"x": np.column_stack([np.ones(size), x])} if is_logged else None,
            probability=np.where(is_a, chances, 1 - chances),
        )
        found.append(quietly(agent, {"A": 1}).loc["adaptive"])
    values, errors, _ = np.transpose(found)
    assert_mean(values, 1)
    assert_mean(((values - 1) / errors) ** 2, 1)


def test_a_table_of_shares_is_aligned_by_id_or_refused():
    plain, (arms, rewards, chances) = logged()
    table = pd.DataFrame(np.random.default_rng(0).dirichlet([3, 3, 3], 900))
    expected = plain.evaluate(table.to_numpy())
    with pytest.raises(bb.DataError, match=r"sort_index.*reset_index"):
        plain.evaluate(table[::-1])
    named, ids = bb.Agent(uniform_arms(3), seed=0), [f"visit {number}" for number in range(900)]
    named.update(arms, rewards, probability=chances, id=ids)
    pd.testing.assert_frame_equal(
        named.evaluate(table.set_axis(ids).sample(frac=1, random_state=0)), expected
    )
