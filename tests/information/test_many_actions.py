"""The gain about θ, and what is reported where draws cannot resolve the best action."""

import math

import numpy as np
import pymc as pm
import pytest
import scipy.stats
from support import beta_arms, declared, linear_arms

import bayesband as bb
from bayesband.gallery import ball
from bayesband.information import assess


def close(found, name, expected):
    return abs(found[name] - expected) <= 4 * found[f"{name}_mcse"] + 1e-6


def gain_about_a_rate(alpha, beta):
    """By quadrature: the entropy of the outcome, less its mean given the rate."""
    entropy = scipy.stats.bernoulli.entropy
    return entropy(alpha / (alpha + beta)) - scipy.stats.beta(alpha, beta).expect(entropy)


@pytest.mark.parametrize("inference", ["conjugate", "smc"])
def test_the_gain_about_the_rates_weighs_each_arm_by_its_allocation(inference):
    alphas = [1, 2, 30]
    betas = [3, 5, 60]
    found = bb.Agent(beta_arms(alphas, betas), inference=inference, seed=0).information()
    each = list(map(gain_about_a_rate, alphas, betas))
    assert close(found, "parameter_gain", found["allocation"].values @ each)


def test_the_gain_about_the_rates_counts_only_the_open_arms():
    found = bb.Agent(beta_arms([30, 2, 2], [60, 5, 5])).information(among=[1, 2])
    assert found["parameter_gain"] == pytest.approx(gain_about_a_rate(2, 5))


def test_the_gain_about_the_rates_of_many_arms_is_exact():
    found = bb.Agent(beta_arms(np.tile([1, 30], 200), np.tile([3, 30], 200))).information()
    each = np.tile([gain_about_a_rate(1, 3), gain_about_a_rate(30, 30)], 200)
    assert found["parameter_gain"] == pytest.approx(found["allocation"].values @ each)
    assert found["parameter_gain_mcse"] == 0


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
@pytest.mark.parametrize("feedback", ["bandit", "full"])
def test_the_gain_about_gaussian_parameters_is_half_a_log_determinant(inference, feedback):
    features = np.array([[1.0, 0.0], [0.6, 0.8], [-0.6, 0.8]])
    found = bb.Agent(linear_arms(features, feedback=feedback), inference=inference, seed=0).information()
    expected = np.linalg.slogdet(np.eye(3) + features @ features.T)[1] if feedback == "full" else math.log(2)
    assert close(found, "parameter_gain", expected / 2)


def test_very_many_points_on_a_circle_are_the_ball():
    found = bb.Agent(ball.bandit(range(20_000), 2, listed=True), seed=0).information()
    assert close(found, "expected_regret", math.sqrt(math.pi / 2))
    assert close(found, "parameter_gain", math.log(2) / 2)
    assert np.isnan(found["gain"]) and not found["reliable"]


def test_arms_taken_in_pieces_give_the_figures_of_the_whole_table(monkeypatch):
    bandit = linear_arms(np.random.default_rng(0).normal(size=(40, 2)))
    whole = bb.Agent(bandit, seed=0).information()
    monkeypatch.setattr(assess, "MOST_IN_A_TABLE", 10)
    pieces = bb.Agent(bandit, seed=0).information()
    for name in ("prob_best", "arm_regret", "expected_regret", "entropy", "gain", "parameter_gain"):
        assert (abs(whole[name] - pieces[name]) <= 4 * whole[f"{name}_mcse"] + 1e-9).all()


def test_no_unresolved_gain_enters_a_ladder():
    report = bb.check_bound(bb.simulate(beta_arms(50, feedback="semi", actions=10), 10, 12, seed=0))
    assert report.measured_bound is None and report.calibrated
    assert all("θ" in name for name in report.ladder.index if "Γ_t" in name)
    assert (np.diff(report.ladder.iloc[1:3, 0]) > 0).all()


def test_a_log_normal_outcome_has_the_posterior_of_its_logs():
    def declare():
        pm.LogNormal("y", pm.Normal("m", 1, 2, dims="arm"), 0.5, dims="arm")

    agent = bb.Agent(declared(declare, "AB"), seed=0)
    agent.update("A", [2.0, 5.0, 3.0])
    variance = 1 / (1 / 4 + 3 / 0.25)
    centre = variance * (1 / 4 + math.log(30) / 0.25)
    mean = scipy.stats.lognorm(variance**0.5, scale=math.exp(centre + 0.125))
    row = agent.summary().loc["A"]
    assert agent.inference.method == "conjugate"
    np.testing.assert_allclose(row[["mean", "lower", "upper"]], [mean.mean(), *mean.interval(0.95)])
    assert row["prob_best"] == pytest.approx(
        scipy.stats.norm.cdf((centre - 1) / (variance + 4) ** 0.5), abs=0.02
    )


@pytest.mark.parametrize(
    ("arguments", "action", "seen"),
    [
        ({"feedback": "semi", "actions": 2}, ("A", "C"), [0, 2]),
        ({"feedback": [[1, 1, 0], [0, 1, 0], [0, 0, 1]]}, "A", [0, 1]),
        ({"feedback": "full"}, "B", [0, 1, 2]),
    ],
)
def test_correlated_means_are_exact_under_any_feedback(arguments, action, seen):
    covariance = np.array([[1, 0.5, 0.2], [0.5, 2, -0.3], [0.2, -0.3, 1]])

    def declare():
        pm.Normal("y", pm.MvNormal("mu", np.zeros(3), covariance, dims="arm"), 0.5, dims="arm")
        return arguments

    values = np.array([1.0, -2.0, 0.5])[seen]
    agent = bb.Agent(declared(declare), seed=0)
    agent.update(action, {"ABC"[arm]: value for arm, value in zip(seen, values, strict=True)})
    weights = np.linalg.solve(covariance[np.ix_(seen, seen)] + np.eye(len(seen)) / 4, values)
    assert agent.inference.method == "conjugate"
    np.testing.assert_allclose(agent.summary()["mean"], covariance[:, seen] @ weights)


@pytest.mark.parametrize("lag", [{"delay": 2}, {"batch_size": 3}])
def test_a_round_s_gain_about_the_parameters_is_taken_before_its_outcome(lag):
    runs = bb.simulate(bb.gallery.ball.bandit([], 2), 3, 2, seed=0, **lag)
    assert runs["parameter_gain"].values[:, 0] == pytest.approx(np.log(2) / 2)
