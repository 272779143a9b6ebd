"""Runs under a reference engine, and theorem H."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support import (
    assert_mean,
    beta_arms,
    hierarchical_logit,
    in_ci,
    linear_arms,
    random_walk,
    slow,
    totals,
    uniform_arms,
    worlds,
)

import bayesband as bb
from bayesband.information.hellinger import hellinger_term

H = "H, any policy"
pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")


def played(bandit, horizon, runs, **options):
    return bb.simulate(bandit, horizon, runs, **{"reference": "auto", "seed": 0, **options})


def by_definition(chances, means, shares):
    """α, the means, and r·‖√α - √π‖₂, for worlds that each have one best arm."""
    is_best = np.eye(means.shape[1])[means.argmax(axis=1)]
    alpha = chances @ is_best
    if_best = (chances @ (is_best * means))[alpha > 0] / alpha[alpha > 0]
    spread = np.ptp([*(chances @ means), *if_best])
    return alpha, chances @ means, spread * np.linalg.norm(np.sqrt(alpha) - np.sqrt(shares))


@given(st.integers(0, 10**6), st.integers(2, 5), st.floats(0, 1))
def test_the_inequality_holds_in_a_round(seed, arms, mixing):
    rng = np.random.default_rng(seed)
    chances, means = rng.dirichlet(np.full(6, 0.5)), rng.beta(0.5, 0.5, (6, arms))
    is_best = np.eye(arms)[means.argmax(axis=1)]
    shares = (1 - mixing) * (chances @ is_best) + mixing * rng.dirichlet(np.full(arms, 0.3))
    alpha, mean, term = by_definition(chances, means, shares)
    covariance = chances @ (is_best * means) - alpha * mean
    assert hellinger_term(alpha, shares, mean, covariance) == pytest.approx(term, abs=1e-6)

    successes = is_best.T @ (chances[:, None] * means)
    entropy = scipy.special.entr
    joint = entropy(successes).sum(axis=0) + entropy(np.maximum(alpha[:, None] - successes, 0)).sum(axis=0)
    gains = np.maximum(entropy(alpha).sum() + entropy(mean) + entropy(1 - mean) - joint, 0)
    assert chances @ means.max(axis=1) - shares @ mean <= np.sqrt(arms / 2 * shares @ gains) + term + 1e-7


@pytest.mark.parametrize("goal", ["max", in_ci("min")])
def test_the_term_of_greedy_play_against_a_recursion(goal):
    rng = np.random.default_rng(3)
    chances, rates = rng.dirichlet(np.ones(5)), rng.uniform(size=(5, 3))
    means = rates if goal == "max" else -rates

    def from_here(joint, rounds):
        """Times the chance of the outcomes so far."""
        if not rounds:
            return 0.0
        arm = (joint @ means).argmax()
        term = by_definition(joint / joint.sum(), means, np.eye(3)[arm])[2]
        return joint.sum() * term + sum(
            from_here(joint * each, rounds - 1) for each in (rates[:, arm], 1 - rates[:, arm])
        )

    runs = played(worlds(chances, rates, goal=goal), 5, 300, policy="greedy")
    assert_mean(totals(runs, "hellinger_term"), from_here(chances, 5))
    report = bb.check_bound(runs)
    entropy = scipy.stats.entropy(by_definition(chances, means, np.zeros(3))[0])
    assert report.tightest_bound == pytest.approx(np.sqrt(1.5 * 5 * entropy) + report.hellinger_term)
    assert report.theorems["applies"].to_dict() == {key: key == H for key in report.theorems.index}
    assert (report.tightest, report.applies, report.approximation_cost) == (H, False, None)


@pytest.mark.parametrize(
    "engines",
    [
        {},
        in_ci({"inference": "quadrature", "reference": "quadrature"}),
        {"inference": "laplace"},
        in_ci({"inference": "smc", "reference": "quadrature"}),
    ],
)
def test_the_first_round_of_beta_arms_in_every_loop(engines):
    """Under Beta(2, 1) and Beta(1, 1), α = (2/3, 1/3); the means are 2/3 and 1/2, and both are 3/4 if best."""
    runs = played(beta_arms([2, 1]), 2, 3, policy="uniform", **engines)
    term = (3 / 4 - 1 / 2) * np.linalg.norm(np.sqrt([2 / 3, 1 / 3]) - np.sqrt(1 / 2))
    np.testing.assert_allclose(runs["hellinger_term"][:, 0], term, rtol=0.01)
    np.testing.assert_allclose(runs["expected_regret"][:, 0], 3 / 4 - 7 / 12, rtol=0.01)


@pytest.mark.parametrize(
    "bandit",
    [
        lambda: uniform_arms(4),
        lambda: linear_arms(np.eye(3, 2) + 1),
        in_ci(lambda: bb.gallery.heavy_tailed.bandit("ABC")),
    ],
)
def test_exact_thompson_sampling_has_no_extra_term(bandit):
    bandit = bandit()
    runs = played(bandit, 10, 4)
    report = bb.check_bound(runs)
    assert (report.hellinger_term, report.approximation_cost) == (0, None)
    assert report.any_policy_bound == pytest.approx(report.theorems["bound"]["K actions, Γ = 2Kσ²"])
    xr.testing.assert_equal(runs["regret"], runs["reference_regret"])


@pytest.mark.quick_one_in(7)
@pytest.mark.parametrize(
    "options",
    [
        {"inference": bb.SMC(particles=4, moves=0)},
        {"inference": "laplace"},
        {"policy": bb.Floor(0.1)},
        {"inference": "advi"},
        {"policy": "greedy", "batch_size": 5},
        {"inference": bb.SMC(particles=20), "delay": 3},
        {"inference": "smc", "reference": "quadrature", "batch_size": 3},
    ],
)
def test_both_identities_hold_under_a_reference(options):
    runs = played(uniform_arms(3), 30, 100, **options)
    assert_mean(totals(runs) - totals(runs, "expected_regret"), 0)
    assert_mean(totals(runs, "gain") - runs["entropy_drop"].values, 0)
    report = bb.check_bound(runs)
    assert report.calibrated and (report.tightest, report.tightest_verdict) == (H, "holds")
    assert report.theorems.loc[H, "applies"] and report.hellinger_term > 0


def test_the_price_is_paired_and_a_reference_changes_no_choice():
    starved = {"inference": bb.SMC(particles=4, moves=0), "seed": 0}
    runs = played(uniform_arms(3), 60, 100, **starved)
    alone = bb.simulate(uniform_arms(3), 60, 100, **starved)
    exact = bb.simulate(uniform_arms(3), 60, 100, information=False, seed=0)
    xr.testing.assert_equal(runs["action"], alone["action"])
    gaps = totals(alone) - totals(exact)
    report = bb.check_bound(runs)
    assert [report.approximation_cost, report.approximation_cost_se] == pytest.approx(
        [gaps.mean(), scipy.stats.sem(gaps)]
    )
    assert report.approximation_cost > 3 * report.approximation_cost_se
    assert report.calibrated and bb.check_bound(alone).calibrated is False
    assert f"price of the approximation is +{gaps.mean():.3g}" in repr(report)
    quick = bb.check_bound(played(uniform_arms(3), 60, 100, information=False, record=2, **starved))
    assert quick.approximation_cost == pytest.approx(gaps.mean()) and H not in quick.theorems.index


def test_forgetting_is_priced_against_an_agent_that_does_not():
    runs = played(bb.Agent(uniform_arms(3), half_life=2), 40, 100)
    report = bb.check_bound(runs)
    assert "The price of forgetting" in repr(report)
    assert (
        report.calibrated
        and report.tightest == H
        and report.approximation_cost > 4 * report.approximation_cost_se
    )


@pytest.mark.ci
def test_a_forecast_is_measured_from_its_history():
    agent = bb.Agent(uniform_arms(2), inference="laplace", seed=0)
    agent.update([0, 1], [1, 0])  # Beta(2, 1) and Beta(1, 2), so α = 5/6.
    np.testing.assert_allclose(played(agent, 2, 2)["entropy"][:, 0], scipy.stats.entropy([5, 1]), rtol=1e-3)


@pytest.mark.ci
def test_what_the_theorem_does_not_cover():
    drawn = bb.check_bound(played(hierarchical_logit(3), 5, 4))
    assert not drawn.theorems["applies"].any() and "the reference is" in drawn.theorems.loc[H, "obstacles"]
    assert "on the reference. It is not proved here" in " ".join(repr(drawn).split())
    fixed = bb.check_bound(played(uniform_arms(2), 5, 4, policy="greedy", truth={"p": [0.1, 0.2]}))
    assert not fixed.theorems["applies"].any()
    for bandit in (
        bb.gallery.counts.bandit("AB"),
        random_walk(2),
        uniform_arms(4, feedback="semi", actions=2),
    ):
        assert bb.check_bound(played(bandit, 3, 2, policy="greedy")).any_policy_bound is None


def test_the_runs_survive_a_file_a_cut_and_a_join(tmp_path):
    runs = played(uniform_arms(3), 20, 10, policy=bb.Floor(0.1))
    runs.to_netcdf(tmp_path / "runs.nc", engine="h5netcdf")
    short = bb.check_bound(xr.load_dataset(tmp_path / "runs.nc").sel(round=slice(8)))
    assert short.tightest_bound == pytest.approx(
        bb.check_bound(played(uniform_arms(3), 8, 10, policy=bb.Floor(0.1))).tightest_bound
    )
    mixed = bb.check_bound(
        xr.concat([runs, bb.simulate(uniform_arms(3), 20, 5, seed=0)], "run", join="outer")
    )
    assert H not in mixed.theorems.index and mixed.hellinger_term is None and repr(mixed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": True}, 'takes "auto"'),
        ({"reference": "best"}, "unknown inference"),
        ({"reference": "laplace"}, 'pass inference="laplace" and reference="auto"'),
        ({"reference": "enumeration"}, "discrete"),
        ({"stop": bb.StoppingRule(prob_best=0.9, drop=0.1)}, "arms close"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(bb.BayesbandError, match=message):
        played(uniform_arms(3), 2, 2, **options)


@pytest.mark.parametrize("seed", [slow(seed) for seed in range(5)])
def test_random_problems(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import proofs

    with warnings.catch_warnings(action="ignore"):
        reports = proofs.try_any_policy(seed)
    assert all(
        report.theorems.loc[H, "applies"] and report.calibrated is not False for report in reports.values()
    )
    assert all(report.theorems.loc[H, "verdict"] == "holds" for report in reports.values())
