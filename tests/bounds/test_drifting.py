"""Simulation and bounds where the truth drifts."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.special
from support import assert_mean, declared, in_ci, random_walk, totals

import bayesband as bb
from bayesband.bounds.drifting import squared_maximum
from bayesband.simulation.request import Simulation


def thompson_by_hand(horizon, runs, step=0.1, lag=0, batch=1, every=1):
    """Each run's regret on three random walks, with a Kalman filter that is predicted to the start of each batch."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    truth, mean, variance = rng.normal(size=(runs, 3)), np.zeros((runs, 3)), np.ones((runs, 3))
    regret, waiting, ahead, seen = np.zeros(runs), [], 0, 0
    for t in range(horizon):
        while t % batch == 0 and len(waiting) > lag:
            arm, outcome = waiting.pop(0)
            gain = variance[rows, arm] / (variance[rows, arm] + 1)
            mean[rows, arm] += gain * (outcome - mean[rows, arm])
            variance[rows, arm] *= 1 - gain
            seen += 1
            variance += step**2 * (seen % every == 0)
        ahead = t // every - seen // every if t % batch == 0 else ahead
        arm = rng.normal(mean, np.sqrt(variance + ahead * step**2)).argmax(axis=1)
        regret += truth.max(axis=1) - truth[rows, arm]
        waiting.append((arm, rng.normal(truth[rows, arm])))
        truth += rng.normal(0, step, truth.shape) * ((t + 1) % every == 0)
    return regret


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(("delay", "batch"), [(0, 1), in_ci(8, 1), (3, 10)])
def test_regret_is_against_each_round_s_best_arm(delay, batch):
    runs = bb.simulate(random_walk(3, 0.5), 50, 400, delay=delay, batch_size=batch, information=False, seed=0)
    expected = thompson_by_hand(50, 40_000, 0.5, delay, batch)
    assert_mean(totals(runs), expected.mean(), expected.std() / 200)
    assert len(bb.check_bound(runs).theorems) == (0 if delay else 3)


@pytest.mark.slow
def test_the_reference_regrets():
    """65.1 ± 0.3 and 125.7 ± 1.6 over 500 rounds, from an independent simulation."""
    walk = random_walk(3)
    aware = bb.check_bound(runs := bb.simulate(walk, 500, 150, seed=0))
    assert_mean(totals(runs), 65.1, 0.3)
    assert aware.calibrated and runs["exact"].all() and aware.tightest_verdict == "holds"
    unaware = bb.check_bound(runs := bb.simulate(random_walk(3, None), 500, 400, truth=walk, seed=0))
    assert_mean(totals(runs), 125.7, 1.6)
    assert unaware.calibrated is False


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("options", [{}, {"delay": 2}, in_ci({"policy": "ids"})])
def test_both_identities_hold_under_drift(options):
    assert bb.check_bound(bb.simulate(random_walk(3, 0.5), 20, 150, seed=0, **options)).calibrated


def test_ignoring_the_drift_is_caught_and_not_covered():
    report = bb.check_bound(bb.simulate(random_walk(3, None), 40, 100, truth=random_walk(3, 0.5), seed=0))
    assert report.calibrated is False and report.theorems.empty
    assert (report.applies, report.verdict, report.bound, report.lower_bound) == (
        False,
        "unproved",
        None,
        None,
    )


def test_f2_s_figure_and_no_theorem_for_fixed_parameters():
    report = bb.check_bound(
        runs := bb.simulate(random_walk(4, 0.001**0.5), 2000, 10, information=False, seed=0)
    )
    assert report.theorems["bound"]["F2, Gaussian random walks"] == pytest.approx(705.1, abs=0.1)
    assert report.theorems.index.str.startswith("F").all() and report.theorems["applies"].all()
    assert (report.applies, report.bound, report.prior_free_bound, report.lower_bound) == (
        False,
        None,
        None,
        None,
    )
    # E max of four standard Normals is 1.0294.
    assert report.uniform_regret == pytest.approx(
        1.0294 * np.sqrt(1 + 0.001 * np.arange(2000)).sum(), rel=0.04
    )
    assert runs["sigma2"][0] == pytest.approx(2 + 0.001 * 1999 / 2)
    assert bb.check_bound(runs.isel(round=slice(100))).theorems.index.tolist() == [
        "F2, Gaussian random walks"
    ]


def test_kappa():
    draws = np.random.default_rng(0).normal(size=(200_000, 30))
    for arms in (1, 4, 30):
        assert_mean(np.maximum(draws[:, :arms].max(axis=1), 0) ** 2, squared_maximum(arms))


def jumping(outcome):
    def declare():
        outcome()
        return {"drift": {"p": bb.Redraw(0.02)}}

    return declared(declare, "AB")


def test_f1_under_redraws():
    """With two uniform arms, one redraw changes the best with chance 1/3, and two with chance 1/2."""
    bandit = jumping(lambda: pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm"))
    report = bb.check_bound(bb.simulate(bandit, 200, 12, information=False, seed=0))
    p = 2 * 0.02 * 0.98 / 3 + 0.02**2 / 2
    bound = np.sqrt(200 * (np.log(2) + 199 * scipy.special.entr([p, 1 - p]).sum()))
    row = report.theorems.loc["F1, with K actions, Γ = 2Kσ²"]
    assert abs(row["bound"] - bound) < 4 * row["bound_se"] < 0.1 * bound and row["verdict"] == "holds"


def test_a_redrawn_gaussian_has_no_proved_constant():
    bandit = jumping(lambda: pm.Normal("y", pm.Normal("p", dims="arm"), dims="arm"))
    assert bb.check_bound(bb.simulate(bandit, 20, 3, information=False, seed=0)).theorems.empty


@pytest.mark.ci
def test_a_forecast_starts_from_the_filter():
    agent = bb.Agent(random_walk(2, 0.3), seed=0)
    agent.update(0, np.full(50, 4.0), time=0)
    agent.update(1, np.zeros(50), time=100)
    summary = agent.summary()
    for inference in ("conjugate", "smc"):
        runs = bb.simulate(agent, 1, 600, inference=inference, information=False, seed=0)
        assert_mean(totals(runs), summary["prob_best"] @ summary["arm_regret"])


def test_workers_and_information_change_no_run():
    first = bb.simulate(random_walk(3), 30, 4, seed=0)
    second = bb.simulate(random_walk(3), 30, 2, seed=0, information=False)
    np.testing.assert_array_equal(first["regret"][:2], second["regret"])


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (3, 4)])
def test_a_step_of_drift_lasts_its_rounds(delay, batch):
    options = {"delay": delay, "batch_size": batch, "information": False, "seed": 0}
    runs = bb.simulate(random_walk(3, 1.0, drift_every="1D"), 40, 300, rounds_per_step=10, **options)
    expected = thompson_by_hand(40, 20_000, 1.0, delay, batch, every=10)
    assert_mean(totals(runs), expected.mean(), expected.std() / 140)


def test_the_bounds_count_steps_and_not_rounds():
    daily = random_walk(2, 0.5, drift_every="1D")
    report = bb.check_bound(runs := bb.simulate(daily, 40, 2, rounds_per_step=10, information=False, seed=0))
    variances = 1 + 0.25 * np.arange(4)
    assert runs["sigma2"][0] == pytest.approx(1 + variances.mean())
    assert report.uniform_regret == pytest.approx(10 * np.sqrt(variances / np.pi).sum(), rel=0.08)
    assert runs["walk_step"][0] == pytest.approx(0.025)
    # The gap between the arms changes its sign with the chance arccos(correlation) / π.
    p = np.arccos(np.sqrt(variances[:-1] / variances[1:])).mean() / np.pi
    entropy = np.log(2) + 3 * scipy.special.entr([p, 1 - p]).sum()
    assert abs(runs["prior_entropy"][0] - entropy) < 4 * runs["prior_entropy_se"][0] < 0.1 * entropy


def test_both_identities_hold_with_several_rounds_in_a_step():
    assert bb.check_bound(
        bb.simulate(random_walk(3, 1.0), 12, 100, rounds_per_step=4, delay=2, seed=0)
    ).calibrated


def pace(start, **options):
    return Simulation(start, 10, 1, information=False, seed=0, **options).plan.pace


def test_a_step_in_time_needs_its_rounds():
    daily, fixed = random_walk(2, drift_every="1D"), random_walk(2, None)
    brief = bb.Agent(daily)
    brief.update([0, 1], [0.0, 1.0], time=["2026-03-02 09:00", "2026-03-02 09:01"])
    for start, truth in [
        (daily, None),
        (fixed, daily),
        (brief, None),
        (bb.Agent(fixed, half_life="7D"), None),
    ]:
        with pytest.raises(bb.BayesbandError, match="rounds_per_step="):
            pace(start, truth=truth)
    with pytest.raises(bb.BayesbandError, match="above 0"):
        pace(daily, rounds_per_step=0)
    with pytest.raises(bb.BayesbandError, match="measure time differently"):
        pace(daily, truth=random_walk(2, drift_every=3), rounds_per_step=5)
    assert pace(daily, truth=random_walk(2, drift_every="6h"), rounds_per_step=100) == (100, 25, None)
    assert pace(bb.Agent(fixed, half_life="7D"), truth=daily, rounds_per_step=100) == (1, 100, 700)


@pytest.mark.parametrize("are_dates", [True, False])
def test_a_history_shows_the_rounds_in_a_step_and_in_a_half_life(are_dates):
    days = pd.date_range("2026-03-02", periods=5) if are_dates else np.arange(5)
    drifting = bb.Agent(random_walk(2, drift_every="1D" if are_dates else None))
    forgetting = bb.Agent(random_walk(2, None), half_life="7D" if are_dates else 7)
    for agent in (drifting, forgetting):
        agent.update([0, 1] * 5, np.zeros(10), trials=30, time=days.repeat(2))
    assert pace(drifting) == (60, 60, None) and pace(forgetting) == (1, 1, 420)
    assert pace(drifting, rounds_per_step=10) == (10, 10, None)
