"""Simulation and bounds where the truth drifts."""

import numpy as np
import pymc as pm
import pytest
import scipy.special
from support import assert_mean, declared, random_walk, totals

import bayesband as bb
from bayesband.bounds.drifting import squared_maximum


def thompson_by_hand(horizon, runs, step=0.1, lag=0, batch=1):
    """Each run's regret on three random walks, with a Kalman filter that is predicted to the start of each batch."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    truth, mean, variance = rng.normal(size=(runs, 3)), np.zeros((runs, 3)), np.ones((runs, 3))
    regret, waiting, ahead = np.zeros(runs), [], 0
    for t in range(horizon):
        while t % batch == 0 and len(waiting) > lag:
            arm, outcome = waiting.pop(0)
            gain = variance[rows, arm] / (variance[rows, arm] + 1)
            mean[rows, arm] += gain * (outcome - mean[rows, arm])
            variance[rows, arm] *= 1 - gain
            variance += step**2
        ahead = len(waiting) if t % batch == 0 else ahead
        arm = rng.normal(mean, np.sqrt(variance + ahead * step**2)).argmax(axis=1)
        regret += truth.max(axis=1) - truth[rows, arm]
        waiting.append((arm, rng.normal(truth[rows, arm])))
        truth += rng.normal(0, step, truth.shape)
    return regret


@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (8, 1), (3, 10)])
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


@pytest.mark.parametrize("options", [{}, {"delay": 2}, {"policy": "ids"}])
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
