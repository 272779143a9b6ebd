"""Simulated trials, against adaptr's figures and against NumPy."""

import functools

import designs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
import xarray as xr
from support import assert_mean, declared, in_ci, slow, uniform_arms

import bayesband as bb
from bayesband.simulation import run as running
from bayesband.simulation.interim import Interim, Truth
from bayesband.simulation.request import Simulation

RATES = [0.3, 0.25, 0.42]
AGAINST_A_CONTROL = {
    "control": 0,
    "prob_better": 0.9,
    "min_effect": 0.02,
    "futility": 0.25,
    "looks": [40, 80, 110, 120],
}
AMONG_EQUALS = {
    "prob_best": 0.93,
    "drop": 0.1,
    "equivalence": 0.6,
    "margin": 0.15,
    "looks": [40, 80, 110, 120],
}
TOXICITY = [0.1, 0.2, 0.35], 0.3, 0.35


def characteristics(bandit, rule, truth, horizon, runs, **options):
    options = {"seed": 0, "progressbar": False} | options
    return bb.operating_characteristics(bandit, rule, {"only": truth}, horizon, runs, **options).isel(
        scenario=0
    )


@pytest.mark.parametrize("name", designs.ADAPTR)
def test_the_figures_of_adaptr(name):
    rates, size, size_error, success, equivalence = designs.ADAPTR[name]
    bandit, rule, options = designs.adaptr_design()
    found = characteristics(bandit, rule, {"p": rates}, 2000, 3000, **options)
    assert abs(found["size"] - size) < 3 * np.hypot(size_error, found["size_se"])
    for field, share in (("success", success), ("equivalence", equivalence)):
        error = np.hypot(np.sqrt(share * (1 - share) / 1000), found[f"{field}_se"])
        assert abs(found[field] - share) < 3 * error


@functools.cache
def by_numpy(has_control, has_toxicity, runs=1500):
    rule = AGAINST_A_CONTROL if has_control else AMONG_EQUALS
    options = {"delay": 15, "floor": 0.15, "power": 0.5, "toxicity": TOXICITY if has_toxicity else None}
    rng = np.random.default_rng(1)
    trials = pd.DataFrame(designs.numpy_trial(rng, RATES, rule, draws=1500, **options) for _ in range(runs))
    pulls, events = (np.stack(trials[name]) for name in ("pulls", "events"))
    posterior = scipy.stats.beta(1 + events, 1 + pulls - events)
    is_better = np.array([has_toxicity and not has_control, False, not has_toxicity])
    return {
        **{
            each.replace(" ", "_"): trials.conclusion == each
            for each in ("success", "futility", "equivalence", "no arm open")
        },
        # Under the constraint the last arm is too toxic, so the first is the best of the others.
        "false_success": (trials.winner >= 0) & ~is_better[trials.winner],
        "violation": (trials.winner == 2) & has_toxicity,
        "size": pulls.sum(axis=1),
        "regret": pulls @ np.maximum(RATES[0 if has_toxicity else 2] - np.array(RATES), 0),
        "selected": trials.winner.to_numpy()[:, None] == np.arange(3),
        "share": pulls / pulls.sum(axis=1, keepdims=True),
        "bias": posterior.mean() - RATES,
        "coverage": abs(posterior.cdf(RATES) - 0.5) <= 0.475,
    }


def with_toxicity():
    pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    pm.Bernoulli("toxic", pm.Beta("q", 1, 3, dims="arm"), dims="arm")
    return {"outcome": ["y", "toxic"], "reward": "y"}


@pytest.mark.parametrize(
    ("loop", "has_control", "has_toxicity", "runs"),
    [
        ("vectorised", True, False, 4000),
        ("vectorised", False, False, 4000),
        in_ci("rounds", True, True, 250),
        *(
            slow(loop, has_control, False, 1000)
            for loop in ("rounds", "batches", "quadrature", "smc")
            for has_control in (True, False)
        ),
        *(slow(loop, has_control, True, 1000) for loop in ("rounds", "smc") for has_control in (True, False)),
    ],
)
def test_every_loop_agrees_with_numpy(loop, has_control, has_toxicity, runs, monkeypatch):
    if loop in ("rounds", "batches"):
        monkeypatch.setattr(running.VectorisedPlayer, "of", lambda *arguments: None)
        monkeypatch.setattr(running, "_OVER_PLAY_FROM", 1 if loop == "batches" else 1e9)
    options = {"policy": bb.Floor(0.15, bb.Soften(0.5)), "delay": 15}
    options["inference"] = loop if loop in ("quadrature", "smc") else "auto"
    bandit, truth = uniform_arms(3), {"p": RATES}
    if has_toxicity:
        bandit, truth = declared(with_toxicity, range(3)), truth | {"q": TOXICITY[0]}
        limit = bb.Constraint("toxic", below=TOXICITY[1], prob=TOXICITY[2])
        options |= {"constraints": [limit], "delay": {"y": 15}}
    rule = bb.StoppingRule(**AGAINST_A_CONTROL if has_control else AMONG_EQUALS)
    found = characteristics(bandit, rule, truth, 120, runs, **options)
    for name, values in by_numpy(has_control, has_toxicity).items():
        # A share that so few runs never show still has an error.
        least = 1 / runs * (name not in ("size", "regret", "share", "bias"))
        assert_mean(values, found[name].values, np.maximum(found[f"{name}_se"].values, least))


@pytest.mark.parametrize("policy", [bb.Soften(0.1), bb.Floor(fixed={2: 0.2})], ids=str)
def test_tiny_chances_are_allocated_as_by_a_live_agent(policy):
    agent = bb.Agent(uniform_arms(3), policy)
    agent.update([0, 1, 2], [200, 220, 370], trials=1000)
    found = characteristics(agent, None, {"p": 0.3}, 1000, 50, batch_size=1000)
    live = agent.allocation().to_numpy()
    assert (np.abs(found["share"].values - live) < 4 * np.sqrt(live * (1 - live) / 50_000)).all()


@pytest.mark.slow
@pytest.mark.parametrize("runs", [1000, 10_000])
def test_thompson_sampling_biases_the_means_and_the_interval_of_a_difference(runs):
    rng, rows = np.random.default_rng(0), np.arange(4000)
    a, b = np.ones((2, 4000, 2))
    for _ in range(1000):
        arms, wins = rng.beta(a, b).argmax(axis=1), rng.random(4000) < 0.3
        a[rows, arms] += wins
        b[rows, arms] += ~wins
    first = scipy.stats.beta(a[:, 0], b[:, 0]).ppf((np.arange(200)[:, None] + 0.5) / 200)
    second_is_lower = scipy.stats.beta(a[:, 1], b[:, 1]).cdf(first).mean(axis=0)
    expected = {
        "bias": a / (a + b) - 0.3,
        "coverage": abs(scipy.stats.beta(a, b).cdf(0.3) - 0.5) <= 0.475,
    }
    found = characteristics(uniform_arms(2), None, {"p": 0.3}, 1000, runs)
    for name, values in expected.items():
        assert_mean(values, found[name].values, found[f"{name}_se"].values)
    difference = found.sel(arm=1)
    covered = abs(second_is_lower - 0.5) <= 0.475
    assert_mean(
        covered, difference["difference_coverage"].item(), difference["difference_coverage_se"].item()
    )
    assert_mean(covered, 0.89)
    assert (found["bias"] < 0).all() and found["size"] == 1000


def test_a_winner_among_equal_arms_is_false_and_not_correct():
    rule, null = bb.StoppingRule(prob_best=0.95), {"p": 0.3}
    found = characteristics(uniform_arms(3), rule, null, 2000, 2000, batch_size=100)
    runs = bb.simulate(
        uniform_arms(3),
        2000,
        2000,
        stop=rule,
        truth=null,
        batch_size=100,
        information=False,
        record=2,
        seed=0,
    )
    assert found["false_success"] == found["success"] > 0.08
    assert_mean(runs["conclusion"] == "success", found["success"].item(), found["success_se"].item())
    assert runs["stop_correct"].max() == 0


def test_a_fixed_trial_has_the_errors_of_a_z_test():
    """Under a flat prior and equal shares, the rule is that test. With `min_effect`, the null moves."""
    bandit = declared(lambda: pm.Normal("y", pm.Normal("mu", 0, 100, dims="arm"), 1, dims="arm"), "AB")
    rule = bb.StoppingRule(control="A", prob_better=0.95, min_effect=0.1, looks=[4000])
    scenarios = {gap: {"mu": [0, gap]} for gap in (0.1, 0.2)}
    found = bb.operating_characteristics(bandit, rule, scenarios, 5000, 4000, seed=0)
    power = scipy.stats.norm.sf(scipy.stats.norm.isf(0.05) - np.array([0, 0.1]) / np.sqrt(2 / 2000))
    assert (abs(found["success"] - power) < 4 * found["success_se"]).all()
    np.testing.assert_array_equal(found["false_success"], found["success"] * [1, 0])
    assert (abs(found["coverage"] - 0.95) < 4 * found["coverage_se"]).all()
    assert (found["size"] == 4000).all()


def test_long_batches_keep_the_feedback():
    """Every arm is seen in each of 400 rounds, so an error's spread is that of 400 pulls."""
    bandit, rule = uniform_arms(3, feedback="full"), bb.StoppingRule(prob_best=0.9, looks=[400])
    found = characteristics(bandit, rule, {"p": 0.5}, 400, 40)
    spread = found["bias_se"].mean() * np.sqrt(40)
    assert spread == pytest.approx(0.5 / np.sqrt(400), rel=4 / np.sqrt(2 * 3 * 40))


def test_simulated_means_tie_within_their_error():
    plan = Simulation(uniform_arms(2), 10, 2, stop=bb.StoppingRule(prob_best=0.9)).plan
    truth = Truth(np.array([[0.301, 0.3], [0.32, 0.3]]), np.ones((2, 2), bool), tolerance=0.004)
    assert Interim(plan, 2)._true_leads("prob_best", np.zeros(2, int), truth) == pytest.approx([0, 0.02])


class Spy:
    """It plays every open arm alike, and notes the outcomes that it knew of."""

    def __init__(self):
        self.rounds = []

    def allocation(self, belief):
        self.rounds.append(belief.round - 1)
        return np.full(len(belief), 1 / len(belief))


def test_the_allocation_changes_only_at_looks_and_the_last_look_waits():
    rule = bb.StoppingRule(prob_best=0.9999, looks=[10, 25, 38, 40])
    spy = Spy()
    options = {"stop": rule, "delay": 5, "information": False, "seed": 0}
    bb.simulate(uniform_arms(2), 40, 1, policy=spy, truth={"p": 0.5}, **options)
    assert spy.rounds == [0, 15, 30]

    # With sure outcomes, only the look that sees all 40 reaches this.
    sure = bb.StoppingRule(control=0, prob_better=0.5, min_effect=0.8, looks=[10, 40])
    runs = bb.simulate(
        uniform_arms(2),
        40,
        20,
        policy="uniform",
        truth={"p": [0, 1]},
        **options | {"stop": sure, "delay": 30},
    )
    assert (runs["stop_round"] == 40).all() and (runs["stop_correct"] == 1).all()


def test_an_agent_s_looks_count_the_outcomes_that_it_has():
    agent = bb.Agent(uniform_arms(2), seed=0)
    agent.update([0, 1], [3, 4], trials=15)
    rule = bb.StoppingRule(prob_best=0.999999, looks=[20, 50])
    assert characteristics(agent, rule, {"p": 0.3}, 100, 10)["size"] == 20


@pytest.mark.parametrize("information", [False, True])
def test_a_closed_arm_stays_closed_and_no_bound_covers_that(information):
    rule = bb.StoppingRule(drop=0.2, looks=[20, 40])
    truth = {"p": [0.9, 0.85, 0.0]}
    runs = bb.simulate(
        uniform_arms(3), 80, 8, policy="uniform", stop=rule, truth=truth, information=information, seed=0
    )
    assert runs["closed"].isel(position=2).all()
    assert (runs["action"].sel(round=slice(None, 20)) == 2).any() and (
        runs["action"].sel(round=slice(41, None)) != 2
    ).all()
    with pytest.raises(bb.DataError, match="arms close"):
        bb.check_bound(runs)


def test_a_constraint_never_opens_an_arm_that_the_rule_has_closed():
    options = {"constraints": [bb.Constraint("toxic", below=0.5, prob=0.1)], "information": False, "seed": 0}
    rule = bb.StoppingRule(drop=0.1, looks=[20, 30])
    truth = {"p": [1, 0], "q": 0}
    runs = bb.simulate(
        declared(with_toxicity, "AB"), 50, 3, policy="uniform", stop=rule, truth=truth, **options
    )
    assert (runs["action"].sel(round=slice(21, None)) == 0).all()


def test_no_theorem_applies_where_looks_hold_the_allocation():
    rule = bb.StoppingRule(prob_best=0.99, looks=[5, 30])
    report = bb.check_bound(bb.simulate(uniform_arms(2), 30, 10, stop=rule, information=False, seed=0))
    assert not report.applies and not report.theorems["applies"].any()


@pytest.mark.parametrize("inference", ["auto", in_ci("smc")])
def test_a_run_ends_when_no_arm_is_open(inference):
    options = {
        "constraints": [bb.Constraint("toxic", below=0.3, prob=0.2)],
        "inference": inference,
        "seed": 0,
    }
    bandit, truth = declared(with_toxicity, "AB"), {"p": 0.5, "q": 1.0}
    runs = bb.simulate(bandit, 12, 3, truth=truth, information=False, **options)
    assert (runs["conclusion"] == "no arm open").all()
    np.testing.assert_array_equal((runs["action"] >= 0).sum("round"), runs["stop_round"])
    assert runs["stop_round"].max() == 4  # Beta(3, 3) leaves a chance of 0.16.
    with pytest.raises(bb.BayesbandError, match=r"no arm is open at the start.*0\.6"):
        bb.simulate(bandit, 12, 3, constraints=[bb.Constraint("toxic", below=0.3, prob=0.9)])


@pytest.mark.parametrize("policy", ["greedy", "ids", in_ci("top_two"), in_ci("bayes_ucb"), in_ci("ucb1")])
@pytest.mark.parametrize("inference", ["auto", in_ci("quadrature"), slow("smc")])
def test_any_policy_plays_among_the_open_arms(policy, inference):
    rule = bb.StoppingRule(control=1, futility=0.3, looks=[30, 60])
    options = {"stop": rule, "truth": {"p": [0.0, 0.9, 0.95, 1.0]}, "information": False, "seed": 0}
    runs = bb.simulate(uniform_arms(4), 90, 4, policy=bb.Floor(0.2, policy), inference=inference, **options)
    assert (runs["action"].sel(round=slice(61, None)) > 0).all()


@pytest.mark.parametrize("inference", ["auto", in_ci("quadrature"), in_ci("smc")])
def test_a_run_does_not_depend_on_the_others(inference):
    options = {"stop": bb.StoppingRule(**AMONG_EQUALS), "truth": {"p": RATES}, "delay": 15, "seed": 0}
    simulation = Simulation(
        uniform_arms(3), 120, 12, inference=inference, information=False, wanted="estimates", **options
    )
    xr.testing.assert_identical(simulation.play(range(5, 9)), simulation.play(range(12)).sel(run=slice(5, 8)))


def test_the_result_prints_as_a_table_and_stays_a_dataset(tmp_path):
    scenarios = {"<b>null</b>": {"p": 0.3}, "prior": None, "another": uniform_arms(2)}
    found = bb.operating_characteristics(
        uniform_arms(2), bb.StoppingRule(prob_best=0.9), scenarios, 30, 50, seed=0
    )
    success = found.sel(scenario="prior")
    assert (
        f"{100 * success['success']:.1f}% ± {100 * success['success_se']:.1f}" in repr(found).splitlines()[1]
    )
    assert "&lt;b&gt;null" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert "Dimensions" in repr(success)
    np.testing.assert_allclose(found["selected"].sum("arm"), found["success"])
    np.testing.assert_allclose(found["success"] + found["inconclusive"], 1)
    found.to_netcdf(tmp_path / "found.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "found.nc"), xr.Dataset(found.data_vars))
    ax = bb.plots.plot_characteristics(found)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(3)
    drawn = bb.plots.plot_characteristics(found, show="share").lines[1].get_ydata()
    np.testing.assert_array_equal(drawn, success["share"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scenarios": {"p": [0.3, 0.3]}}, "each have a name too"),
        ({"scenarios": {}}, "must map names"),
        ({"scenarios": {"a": {"p": 0.3}, "b": {"q": 0.3}}}, 'the scenario "b" names "q"'),
        ({"horizon": 10}, "never reaches it"),
        ({"batch_size": 5}, "leave batch_size= out"),
        ({"truth": {"p": 0.3}}, "takes no truth="),
        ({"rule": 0.95}, "takes a rule"),
        ({"rule": bb.StoppingRule(control="Z", prob_better=0.9)}, 'unknown arm "Z"'),
        ({"runs": 1}, "at least 2"),
    ],
)
def test_a_bad_request_is_refused(changes, message):
    rule = bb.StoppingRule(prob_best=0.9, looks=[20])
    request = {"rule": rule, "scenarios": {"null": {"p": 0.3}}, "horizon": 20, "runs": 10} | changes
    with pytest.raises(bb.BayesbandError, match=message):
        bb.operating_characteristics(uniform_arms(2), **request)
