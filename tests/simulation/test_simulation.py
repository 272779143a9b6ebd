from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from support import (
    assert_mean,
    beta_arms,
    hierarchical_logit,
    in_ci,
    linear_arms,
    normal_arms,
    revealing_action,
    totals,
    uniform_arms,
)

import bayesband as bb


def test_the_first_round_is_the_agents_information():
    bandit = normal_arms([0, 0.5, 0], [1, 0.5, 2], 1.5)
    runs, found = bb.simulate(bandit, 1, 1, seed=0), bb.Agent(bandit).information()
    for name in ("expected_regret", "gain", "ratio", "entropy"):
        np.testing.assert_allclose(runs[name].item(), found[name], rtol=1e-3)
    assert bb.check_bound(runs).verdict == "inconclusive"


def test_a_reused_grid_stays_accurate():
    """With truths of 1 and 0 the outcomes are known, so an agent can replay the run."""
    bandit = beta_arms([30, 50, 40], [60, 50, 55])
    runs, agent = (
        bb.simulate(bandit, 60, 1, truth={"p": [1, 0, 0]}, policy="uniform", seed=0),
        bb.Agent(bandit, "uniform"),
    )
    for action, gain, entropy in zip(
        runs.action[0].values, runs.gain[0].values, runs.entropy[0].values, strict=True
    ):
        found = agent.information()
        np.testing.assert_allclose([gain, entropy], [found.gain, found.entropy], rtol=1e-3)
        agent.update(action, int(action == 0))


@pytest.mark.parametrize("policy", ["greedy", bb.Floor(0, "greedy")], ids=str)
@pytest.mark.usefixtures("through_play")
def test_batches_and_delays_hold_outcomes_back(policy):
    for options, first_change in [
        ({}, 1),
        ({"batch_size": 4}, 4),
        ({"delay": 2}, 3),
        ({"batch_size": 4, "delay": 4}, 8),
    ]:
        runs = bb.simulate(beta_arms([1.1, 1]), 12, 1, policy=policy, truth={"p": [0, 1]}, seed=0, **options)
        assert runs.action[0].values.tolist() == [0] * first_change + [1] * (12 - first_change)
        assert runs.regret.sum() == first_change


def test_one_seed_gives_one_result_and_shared_truths():
    for inference, information in (("auto", True), ("smc", False)):
        first = bb.simulate(
            uniform_arms(4), 10, 70, inference=inference, information=information, seed=3, workers=1
        )
        with ThreadPoolExecutor(2) as pool:
            again = bb.simulate(
                uniform_arms(4), 10, 66, inference=inference, information=information, seed=3, executor=pool
            )
        xr.testing.assert_identical(again, first.isel(run=slice(66)))
    variants = [
        (uniform_arms(4), "auto"),
        (uniform_arms(4, feedback="full"), "auto"),
        (uniform_arms(4), "smc"),
    ]
    found = [
        bb.simulate(b, 1, 30, inference=i, policy="uniform", information=False, seed=3) for b, i in variants
    ]
    for other in found[1:]:
        same = (other.action == found[0].action).values
        assert same.any()
        np.testing.assert_array_equal(other.regret.values[same], found[0].regret.values[same])


@pytest.mark.parametrize("policy", ["thompson", in_ci("top_two")])
def test_recording_on_a_grid_keeps_the_sums(policy):
    whole, thin = (bb.simulate(uniform_arms(4), 200, 4, policy=policy, record=r, seed=0) for r in (None, 12))
    assert thin.sizes["round"] == 12
    np.testing.assert_allclose(
        thin.regret.cumsum("round"), whole.regret.cumsum("round").sel(round=thin["round"])
    )
    np.testing.assert_allclose(bb.check_bound(thin).ladder, bb.check_bound(whole).ladder)
    with pytest.raises(bb.DataError, match="record="):
        bb.check_bound(whole.sel(round=thin["round"]))


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
def test_a_forecast_starts_from_the_agent_and_leaves_it_alone(inference):
    agent, twin = (bb.Agent(uniform_arms(3), inference=inference, seed=0) for _ in range(2))
    for each in (agent, twin):
        each.update([0, 1, 2], [5, 9, 2], trials=20)
    runs, now = (
        bb.simulate(agent, 1, 600, information=False, seed=0),
        bb.Agent(beta_arms([6, 10, 3], [16, 12, 19])).information(),
    )
    assert_mean(totals(runs), now.expected_regret.item())
    assert bb.check_bound(runs).entropy == pytest.approx(now.entropy.item())
    assert agent.choose(20) == twin.choose(20)


def test_stopping_at_95_percent_is_right_that_often():
    runs = bb.simulate(
        uniform_arms(4), 300, 2000, stop=bb.StoppingRule(prob_best=0.95), information=False, seed=0
    )
    correct = runs.stop_correct.dropna("run")
    assert 1000 < len(correct) < 2000
    assert 0.95 - 4 * np.sqrt(0.95 * 0.05 / len(correct)) < correct.mean() < 0.99


def test_the_revealing_action():
    bandit = revealing_action(20)
    assert_mean(totals(bb.simulate(bandit, 20, 300, information=False, seed=0)), 9.5)
    runs = bb.simulate(bandit, 5, 40, policy="ids", seed=0)
    assert totals(runs).max() < 1
    assert bb.check_bound(runs).calibrated


def test_published_regret_on_bernoulli_arms():
    assert_mean(totals(bb.simulate(uniform_arms(10), 1000, 2000, information=False, seed=0)), 28.14, 0.16)
    assert_mean(
        totals(bb.simulate(uniform_arms(10), 1000, 300, policy="ids", information=False, seed=0)), 18.16, 0.55
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "expected", "error"), [("thompson", 37.66, 0.21), ("variance_ids", 30.2, 0.3)]
)
def test_published_regret_on_the_linear_set_up(policy, expected, error):
    rng = np.random.default_rng(0)
    bandits = (linear_arms(rng.uniform(-1, 1, (30, 5)) / np.sqrt(5), np.sqrt(10)) for _ in range(400))
    runs = xr.concat(
        [bb.simulate(b, 250, 1, policy=policy, information=False, seed=i) for i, b in enumerate(bandits)],
        "run",
    )
    assert_mean(totals(runs), expected, error)
    report = bb.check_bound(runs)
    assert report.gamma == pytest.approx(2 * 5 * runs.sigma2.mean())
    assert (report.verdict, report.applies) == ("holds", policy == "thompson")  # This IDS rests on draws.


@pytest.mark.slow
def test_smc_has_the_regret_of_the_exact_engine():
    exact, smc = (
        bb.simulate(uniform_arms(5), 300, 200, inference=i, information=False, seed=0)
        for i in ("auto", "smc")
    )
    assert_mean(totals(smc) - totals(exact), 0)


@pytest.mark.slow
def test_smc_is_calibrated():
    report = bb.check_bound(bb.simulate(hierarchical_logit(10), 1000, 200, seed=0, workers=2))
    assert (report.verdict, report.calibrated) == ("holds", True)


@pytest.mark.slow
def test_a_starved_engine_is_not_calibrated():
    with pytest.warns(bb.InferenceWarning):
        starved = bb.simulate(
            hierarchical_logit(10), 1000, 200, inference=bb.SMC(particles=20, moves=0), seed=0
        )
    assert bb.check_bound(starved).calibrated is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon=0"),
        ({"runs": 2.5}, "runs=2.5"),
        ({"delay": -1}, "delay=-1"),
        ({"truth": {"q": 1}}, 'names "q"'),
        ({"truth": {"p": [0.5, 2]}}, "outside the support"),
        ({"truth": uniform_arms(3)}, "has the arms"),
        ({"truth": normal_arms([0, 0])}, "rules out"),
        ({"horizon": 10**9, "runs": 10**6}, "record="),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(bb.BayesbandError, match=message):
        bb.simulate(uniform_arms(2), **{"horizon": 2, "runs": 2, **options})


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("policy", ["variance_ids", "bayes_ucb", "ids"])
def test_simulating_outcomes_for_a_gain_changes_no_choice(policy):
    bandit = normal_arms(np.zeros(12), feedback="semi", actions=5)
    measured, plain = (bb.simulate(bandit, 6, 2, policy=policy, information=i, seed=0) for i in (True, False))
    np.testing.assert_array_equal(measured.action, plain.action)
