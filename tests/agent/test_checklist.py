"""`Agent.checks`: each check's power, and how seldom it cries wolf."""

import re

import numpy as np
import pymc as pm
import pytest
import scipy.stats
import zoo
from experiments import (
    ARMS,
    COUNTS,
    PULLS,
    RIGHT_MODELS,
    checked,
    false_alarms,
    flagged_overdispersions,
    flagged_priors,
    overdispersed,
)
from support import beta_arms, declared, slow, uniform_arms

import bayesband as bb
from bayesband.gallery import bernoulli, gaussian
from bayesband.model.properties import top_level
from bayesband.numerics.stream import Stream


def test_counts_with_twice_the_variance_are_flagged():
    assert flagged_overdispersions(20) >= 18


def test_a_prior_on_the_wrong_scale_is_flagged():
    assert flagged_priors(20) >= 18


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT_MODELS)
@pytest.mark.parametrize("days", [0, 10])
def test_the_right_model_seldom_fails(name, days):
    """At a rate of 5%, 20 experiments have 1 ± 1 failures. `benchmarks/checks.py` holds 200 to that rate."""
    assert false_alarms(name, days, 20) <= 3


def test_a_flat_prior_has_no_conflict_with_rare_rewards():
    found = checked(uniform_arms(2), [0, 1], [100, 150], trials=10**7)
    assert found["passed"].all() and found.index.name == "check"
    assert {"inference", "prior", "fit", "time"} <= set(found.index)
    assert found["message"]["time"].startswith("not checked")


def test_a_noise_prior_on_the_wrong_scale_is_named():
    bandit = declared(
        lambda: pm.Normal("y", pm.Normal("mu", 0, 10, dims="arm"), pm.HalfNormal("noise", 1), dims="arm")
    )
    found = checked(bandit, PULLS[::5], np.random.default_rng(0).normal(0, 8, 300))
    assert '"noise"' in found["message"]["prior"]


def test_too_many_zeros():
    rng = np.random.default_rng(0)
    values = rng.poisson(4, 1500) * (rng.random(1500) > 0.05)
    assert "too many zeros" in checked(COUNTS(), PULLS, values)["message"]["fit"]
    by_arm = values.reshape(3, -1) * (rng.random(500) > 0.1)
    found = checked(COUNTS(), ARMS, by_arm.sum(axis=1), trials=500, conversions=(by_arm > 0).sum(axis=1))
    assert "too many zeros" in found["message"]["fit"]


def test_a_noise_that_is_too_small_is_found_at_each_context():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    bandit = zoo.make("per_arm_features")[1]
    for noise, passes in ((1.0, True), (1.15, False)):
        found = checked(bandit, PULLS, x @ [1, -1] + rng.normal(0, noise, 1500), context={"x": x})
        assert found["passed"]["fit"] == passes


def test_sums_show_their_spread_in_their_squares_or_their_days():
    values = overdispersed(np.random.default_rng(1), 4000).reshape(120, -1)
    arms = np.repeat(ARMS, 40)
    assert (
        "differ more than chance" in checked(COUNTS(), arms, values.sum(axis=1), trials=100)["message"]["fit"]
    )
    whole = values.reshape(3, -1)
    assert checked(COUNTS(), ARMS, whole.sum(axis=1), trials=4000)["message"]["fit"].startswith("not checked")
    agent = bb.Agent(COUNTS(), seed=0)
    agent.update(ARMS, whole.sum(axis=1), trials=4000, squares=(whole**2).sum(axis=1))
    with pytest.warns(bb.InferenceWarning, match="too much spread"):
        assert agent.should_stop(bb.StoppingRule(prob_best=0.9)).held_by == ("fit",)


def test_what_the_arms_share_on_a_day_is_for_the_time_check():
    rng = np.random.default_rng(0)
    rates = np.tile([2.0, 2.0, 3.0], 8)
    for trials, is_even in ((np.full(48, 500), True), (np.r_[rates * 300 - 500, 1400 - rates * 400], False)):
        totals = rng.poisson(trials * np.tile(rates, 2))
        found = checked(
            COUNTS(), np.repeat(["A", "B"], 24), totals, trials=trials, time=np.tile(np.arange(24), 2)
        )
        assert ("within periods" in found["message"]["time"]) != is_even and found["passed"][
            ["time", "fit"]
        ].all()


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize(
    ("alpha", "beta", "successes", "trials", "allowed"),
    [
        (3, 27, [4, 120], [20, 1000], 0.015),
        (1, 1, [128, 9], [5000, 500], 0.015),
        (1, 1, [30, 1], [1000, 20], 0.015),
        (20, 20, [1000, 5], [10_000, 400], 0.12),  # Too strong for importance weights, so it is only rough.
    ],
)
def test_sensitivity_is_near_that_of_a_refit(alpha, beta, successes, trials, allowed):
    """Halving a Beta(a, b) prior's weight makes it Beta(a/2, b/2)."""
    row = checked(beta_arms([alpha] * 2, beta), [0, 1], successes, trials=trials).loc["sensitivity"]
    weight, arm, *quoted = re.search(
        r"(half|twice).* arm (\d) .* from (\d+)% to about (\d+)%", row["message"]
    ).groups()
    for power, percentage in zip((1, 0.5 if weight == "half" else 2), quoted, strict=True):
        agent = bb.Agent(beta_arms([alpha * power] * 2, beta * power))
        agent.update([0, 1], successes, trials=trials)
        assert int(percentage) / 100 == pytest.approx(agent.summary()["prob_best"][int(arm)], abs=allowed)
    assert checked(beta_arms([alpha] * 2, beta), [0, 1], [400, 420], trials=4000)["passed"]["sensitivity"]


def test_a_uniform_prior_can_decide_for_an_arm_with_few_pulls():
    assert scipy.stats.beta.sf(0.01, 1, 51) > 0.5
    assert not checked(uniform_arms(2), [0, 1], [0, 100], trials=[50, 10_000])["passed"]["sensitivity"]
    assert "has no pulls" in checked(uniform_arms(2), 1, 100, trials=10_000)["message"]["sensitivity"]


@pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
def test_a_poor_engine_fails_the_check_of_inference():
    agent = bb.Agent(gaussian.bandit(ARMS), inference=bb.SMC(particles=20, moves=0), seed=0)
    agent.update(PULLS, np.random.default_rng(0).normal(size=1500))
    assert not agent.checks()["passed"]["inference"]


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "name",
    [each if number % 8 == 0 else slow(each) for number, each in enumerate(zoo.MODELS)],
)
def test_every_kind_of_model_can_be_checked_and_compared(name):
    bandit = zoo.make(name)[1]
    problem = bandit._problem
    rng = np.random.default_rng(0)
    flat = problem.contexts.probes()[:1]
    context = {key: each[0] for key, each in problem.contexts.layout.named(flat).items()}
    context |= {key: labels.values[0] for key, labels in problem.contexts.labels.items()}
    agent = bb.Agent(bandit, seed=0)
    truth = agent._learner.posterior.draw(1, Stream(0))  # An ordered prior cannot be drawn forwards.
    drawn = problem.draw_outcomes(truth, problem.contexts.one(context), rng, 30)
    for position, arm in enumerate(ARMS):
        agent.update(arm, problem.outcomes.entry.named(drawn[:, position]), context=context)
    assert agent.checks()["passed"][["fit", "data", "time"]].all()
    means = agent.summary(context=context)
    difference = agent.compare("A", context=context)["difference"]
    np.testing.assert_allclose(
        difference,
        means["mean"][1:] - means["mean"]["A"],
        atol=0.05 * (means["upper"] - means["lower"]).max() + 1e-9,
    )


def test_a_strong_prior_that_holds_the_posterior_in_place_is_flagged():
    found = checked(gaussian.bandit(ARMS, noise=50), ARMS, [4000] * 3, trials=50, squares=442_500)
    assert "but it was 80" in found["message"]["prior"] and "a mean of 80" in found["message"]["fit"]
    assert not checked(bernoulli.bandit(ARMS, 200, 9800), ARMS, [30, 32, 28], trials=500)["passed"]["prior"]


def test_sums_show_a_mean_of_the_wrong_form():
    def declare():
        pm.Normal("y", pm.Normal("w", 0, 9, dims="arm") * pm.Data("x", 0.0), 1, dims="arm")
        return {"context": "x"}

    found = checked(declared(declare), ["A"] * 3, [2500, 10_000, 2500], trials=2500, context={"x": [1, 2, 3]})
    assert "contradict the model" in found["message"]["fit"]


def test_only_the_top_of_a_hierarchy_is_scaled():
    assert top_level(zoo.make("hierarchical_logit")[1]._problem) == ["centre", "spread"]
    assert top_level(zoo.make("hierarchical_normal")[1]._problem) == ["centre"]
