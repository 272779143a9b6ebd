"""Arms against a control, `among`, and the same history under another model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support import (
    assert_mean,
    beta_arms,
    declared,
    hierarchical_logit,
    linear_arms,
    normal_arms,
    uniform_arms,
)
from zoo import make

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.gallery import bernoulli, segmented
from bayesband.numerics.stream import Stream


def cookie_cats(inference="auto"):
    """Day 7 of Tactile Entertainment's test."""
    agent = bb.Agent(bernoulli.bandit(["gate_30", "gate_40"]), inference=inference, seed=0)
    agent.update(["gate_30", "gate_40"], [8502, 8279], trials=[44_700, 45_489])
    return agent


def test_cookie_cats():
    row = cookie_cats().compare("gate_30").loc["gate_40"]
    assert [round(row[name], 3) for name in ("lift", "lift_lower", "lift_upper")] == [-0.043, -0.069, -0.017]
    assert round(row["prob_better"], 4) == 0.0008 and row["note"] == ""
    sampled = cookie_cats("smc").compare("gate_30").loc["gate_40"]
    assert sampled["lift"] == pytest.approx(row["lift"], abs=4 * 0.0133 / np.sqrt(500))
    assert sampled["note"] == "estimated from 4,000 draws"


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("name", ["bernoulli", "poisson", "exponential", "unknown_variance", "gaussian"])
def test_exact_figures_match_those_of_many_draws(name, goal):
    agent = bb.Agent(make(name, goal=goal)[1])
    values = [0, 1, 1] if name == "bernoulli" else [6, 7, 5]
    agent.update(["A"] * 3 + ["B"] * 30 + ["C"] * 900, values * 311)
    problem = agent.bandit._problem
    means = problem.expected_rewards(
        state_of(agent).posterior.draw(200_000, Stream(0)), problem.contexts.nothing
    )
    found = agent.compare("B", min_effect=0.05, prob=0.8)
    for arm, row in zip((0, 2), found.to_dict("records"), strict=True):
        difference = means[:, arm] - means[:, 1]
        for kind, draws in (("difference", difference), ("lift", difference / means[:, 1])):
            assert_mean(draws, row[kind])
            assert_mean(draws < row[f"{kind}_lower"], 0.1)
            assert_mean(draws < row[f"{kind}_upper"], 0.9)
        assert_mean(problem.sign * difference > 0.05, row["prob_better"], 1e-5)
        assert_mean(np.maximum(-problem.sign * difference, 0), row["expected_loss"], 1e-5)


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=4))
def test_two_arms_agree_with_the_summary(counts):
    agent = bb.Agent(uniform_arms(2))
    agent.update([0, 1], counts[:2], trials=np.add(counts[:2], counts[2:]))
    row = agent.compare(0).loc[1]
    own = agent.summary().loc[1]
    assert row["prob_better"] == pytest.approx(own["prob_best"], abs=2e-5)
    assert row["expected_loss"] == pytest.approx(own["arm_regret"], rel=1e-3, abs=1e-9)


def test_correlated_arms_are_compared_jointly():
    agent = bb.Agent(linear_arms(np.array([[1, 0], [1, 0.1]])), seed=0)
    row = agent.compare(0).loc[1]
    assert row["difference_upper"] == pytest.approx(
        0.1 * scipy.stats.norm.ppf(0.975), abs=4 * 0.27 / np.sqrt(1e5)
    )
    assert np.isnan(row[["lift", "lift_lower", "lift_upper"]].astype(float)).all()
    assert (
        row["note"]
        == "no lift, since the control's mean may be zero or negative; estimated from 100,000 draws"
    )


@pytest.mark.parametrize("goal", ["max", "min"])
def test_the_figures_from_draws_are_those_of_a_normal_difference(goal):
    def declare():
        base = pm.Normal("base")
        pm.Normal("y", base + pm.Normal("effect", 0.5, 1) * np.array([0, 1]), dims="arm")
        return {"goal": goal}

    row = bb.Agent(declared(declare, "AB"), seed=0).compare("A", min_effect=0.2).loc["B"]
    lead = scipy.stats.norm(0.5 if goal == "max" else -0.5)
    error = 1 / np.sqrt(1e5)  # Neither figure's draws have a deviation above 1.
    assert "100,000 draws" in row["note"]
    assert row["prob_better"] == pytest.approx(lead.sf(0.2), abs=4 * error)
    assert row["expected_loss"] == pytest.approx(-lead.expect(ub=0), abs=4 * error)


def test_no_lift_against_a_control_with_no_success_or_a_negative_mean():
    agent = bb.Agent(uniform_arms(2))
    agent.update([0, 1], [0, 9], trials=100)
    assert "all but zero" in agent.compare(0)["note"][1] and np.isnan(agent.compare(0)["lift"][1])
    assert agent.compare(1)["lift"][0] == pytest.approx(1 / 102 * 101 / 9 - 1)
    assert "negative" in bb.Agent(normal_arms([-50, -40])).compare(0)["note"][1]


def test_arms_that_tie_are_not_better():
    found = bb.Agent(make("uniform_shared_whole")[1], seed=0).compare("A").loc["B"]
    assert found["prob_better"] == found["expected_loss"] == found["difference"] == 0


def test_a_guardrail_is_compared_as_its_own_bandit_would_be():
    def declare():
        pm.Bernoulli("bought", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        pm.Bernoulli("crashed", pm.Beta("q", 1, 1, dims="arm"), dims="arm")
        return {"outcome": ["bought", "crashed"], "reward": "bought"}

    agent = bb.Agent(declared(declare, "AB"), seed=0)
    agent.update(["A", "B"], {"bought": [50, 70], "crashed": [20, 26]}, trials=1000)
    alone = bb.Agent(beta_arms(2, labels=["A", "B"], goal="min"))
    alone.update(["A", "B"], [20, 26], trials=1000)
    exact = alone.compare("A").loc["B"]
    found = agent.compare("A", outcome="crashed", goal="min")
    assert found["prob_better"]["B"] == pytest.approx(exact["prob_better"], abs=4 * 0.4 / np.sqrt(1e5))
    assert found["difference"]["B"] == pytest.approx(0.006, abs=1e-4) and found.attrs["is_rate"]
    assert agent.compare("A", outcome="crashed", goal="max")["prob_better"]["B"] == pytest.approx(
        1 - found["prob_better"]["B"]
    )
    assert agent.compare("A")["difference"]["B"] == pytest.approx(0.02, abs=2e-4)
    for options, cause in (
        ({"outcome": "slow"}, "slow"),
        ({"goal": "min"}, "goes with"),
        ({"min_effect": "1%"}, "number"),
    ):
        with pytest.raises(bb.BayesbandError, match=cause):
            agent.compare("A", **options)


def test_contexts_are_compared_one_by_one_or_on_average():
    agent = bb.Agent(segmented.bandit(["A", "B"], segments=["x", "y"]), seed=0)
    agent.update(
        ["A", "B"] * 2,
        [300, 600, 100, 50],
        trials=[3000, 3000, 1000, 1000],
        context={"segment": list("xxyy")},
    )
    each = agent.compare("A", context={"segment": ["x", "y"]})["difference"]
    assert agent.compare("A", average=True)["difference"]["B"] == pytest.approx(each @ [0.75, 0.25], abs=2e-4)


def test_among_gives_what_a_bandit_of_those_arms_does():
    agent, fewer = (
        bb.Agent(bernoulli.bandit(list("ABC")), seed=0),
        bb.Agent(bernoulli.bandit(list("AC")), seed=0),
    )
    agent.update(list("ABC"), [10, 90, 25], trials=100, time=1)
    fewer.update(list("AC"), [10, 25], trials=100, time=1)
    among = {"among": ["C", "A"]}
    pd.testing.assert_frame_equal(agent.summary(**among), fewer.summary())
    pd.testing.assert_frame_equal(agent.compare("A", **among), fewer.compare("A"))
    assert agent.information(**among).equals(fewer.information())
    assert agent.timeline(**among).equals(fewer.timeline())
    rule = bb.StoppingRule(prob_best=0.95)
    assert agent.should_stop(rule, **among).reason == fewer.should_stop(rule).reason
    assert agent.summary(among="A")["prob_best"].tolist() == [1]


def test_a_retired_arm_s_data_still_count():
    agent = bb.Agent(hierarchical_logit(3), seed=0)
    agent.update(0, 950, trials=1000)
    summary = agent.summary(among=[1, 2])
    assert summary.index.tolist() == [1, 2] and (summary["mean"] > 0.7).all()
    assert agent.information(among=[1, 2])["prob_best"].sum() == pytest.approx(1)


def test_an_untried_arm_is_found_among_the_others():
    agent = bb.Agent(beta_arms([1, 1, 900]))
    agent.update([0, 1], [5, 5], trials=100)
    assert "has no pulls" in agent.should_stop(bb.StoppingRule(prob_best=0.9), among=[1, 2]).reason


@pytest.mark.parametrize("items", [5, 30])
def test_among_for_sets(items):
    agent = bb.Agent(beta_arms(np.arange(1, items + 1), actions=3, feedback="semi"), seed=0)
    among = list(range(items - 1))
    summary = agent.summary(among=among)
    assert summary.index.tolist() == among and summary["prob_best"].sum() == pytest.approx(3)
    assert agent.information(among=among).sizes["arm"] == items - 1
    assert items - 1 not in agent.should_stop(bb.StoppingRule(prob_best=0.9), among=among).arm


def test_with_bandit_matches_labels_and_leaves_the_original():
    agent = bb.Agent(bernoulli.bandit(["A", "B"]), bb.Floor(0.2), seed=0)
    agent.update(["A", "B"], [1, 0], id=[7, 8], time="2026-03-02", probability=0.5)
    other = agent.with_bandit(bernoulli.bandit(["C", "B", "A"], alpha=2, beta=8))
    pd.testing.assert_frame_equal(other.history, agent.history)
    other.update("B", 1, id=8)
    assert other.summary()["mean"].tolist() == pytest.approx([0.2, 3 / 11, 3 / 11])
    assert other.policy == agent.policy and agent.history["y"].tolist() == [1, 0]
    with pytest.raises(bb.ModelError, match='"B", which this model lacks'):
        agent.with_bandit(bernoulli.bandit(["A", "C"]))


@pytest.mark.parametrize("goal", ["max", "min"])
def test_means_that_round_to_zero_are_still_told_apart(goal):
    agent = bb.Agent(beta_arms([0.01, 0.01], 0.01, goal=goal))
    agent.update([0, 1], [0, 0], trials=100)
    assert agent.compare(0)["prob_better"][1] == pytest.approx(0.5)


def test_a_very_wide_interval_is_as_wide_as_was_asked():
    agent = bb.Agent(uniform_arms(2))
    agent.update([0, 1], [30, 45], trials=1000)
    upper = 1 + agent.compare(0, prob=0.99999)["lift_upper"][1]
    above = scipy.stats.beta(31, 971).expect(
        lambda p: scipy.stats.beta.sf(upper * p, 46, 956), ub=0.05, epsabs=1e-12
    )
    assert above == pytest.approx(5e-6, rel=1e-3)
