"""`compare_priors`."""

import numpy as np
import pymc as pm
import pytest
import scipy.stats
from support import beta_arms, declared, normal_arms, totals, uniform_arms

import bayesband as bb

RIGHT = beta_arms([2] * 10, 18)


@pytest.mark.ci
def test_the_table_of_the_study_of_a_wrong_prior():
    others = {"vague": uniform_arms(10), "high": beta_arms([10] * 10, 10), "low": beta_arms([2] * 10, 198)}
    table = bb.compare_priors({"right": RIGHT, **others}, RIGHT, 1000, 400, seed=0)
    assert (np.abs(table["regret"] - [36.9, 48.2, 76.9, 35.9]) < 4 * table["regret_se"]).all()
    assert (np.abs(table["regret_q95"] - [66, 75, 108, 117]) < 4 * table["regret_q95_se"]).all()
    assert table["calibrated"].tolist() == [True, False, False, False]
    assert (table["difference_se"] < np.hypot(table["regret_se"], table["regret_se"].iloc[0])).all()


def test_its_figures_are_those_of_simulate_on_the_same_truths():
    priors = {"flat": uniform_arms(3), ("sure", 1): beta_arms([9, 1, 1], [1, 9, 9])}
    options = {"information": False, "batch_size": 2, "seed": 1}
    table = bb.compare_priors(priors, uniform_arms(3), 40, 500, **options)
    flat, sure = (
        totals(bb.simulate(each, 40, 500, truth=uniform_arms(3), **options)) for each in priors.values()
    )
    row = table.iloc[1]
    assert list(table.index) == list(priors) and table["calibrated"].isna().all()
    assert row[
        ["regret", "regret_se", "regret_q95", "difference", "difference_se"]
    ].tolist() == pytest.approx(
        [
            sure.mean(),
            scipy.stats.sem(sure),
            np.percentile(sure, 95),
            (sure - flat).mean(),
            scipy.stats.sem(sure - flat),
        ]
    )
    resampled = np.percentile(np.random.default_rng(0).choice(sure, (2000, 500)), 95, axis=1)
    assert row["regret_q95_se"] == pytest.approx(resampled.std(), rel=0.15)


def test_with_no_seed_the_runs_are_still_paired():
    table = bb.compare_priors({"a": uniform_arms(3), "b": bb.Agent(uniform_arms(3))}, "a", 9, 5)
    assert not table[["difference", "difference_se"]].to_numpy().any() and table["regret_q95"].isna().all()


def scaled(scale):
    def declare():
        pm.Normal("y", pm.Deterministic("mean", scale * pm.Normal("z", dims="arm"), dims="arm"), dims="arm")

    return declared(declare)


def test_values_by_name_are_those_of_the_first_model():
    """Random play meets the same means, and UCB1 the same noise, whatever each model makes of those names."""
    options = {"information": False, "seed": 0}
    priors = {"narrow": scaled(0.1), "wide": scaled(3)}
    assert not bb.compare_priors(priors, {"z": [0, 1, 2]}, 9, 5, policy="uniform", **options)[
        "difference"
    ].any()
    priors = {"quiet": normal_arms([0, 0], 1, 1e-3), "noisy": normal_arms([0, 0], 1, 5)}
    assert (
        bb.compare_priors(priors, {"mu": [1, 2]}, 30, 20, policy="ucb1", **options)["regret_se"] < 0.05
    ).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"priors": [RIGHT]}, "by name"),
        ({"priors": {}}, "by name"),
        ({"priors": {"a": pm.Model()}}, '"a" is no Bandit'),
        ({"priors": {"a": RIGHT, "b": uniform_arms(3)}}, 'under the prior "b": truth= has the arms'),
        ({"priors": {"a": RIGHT, "b": uniform_arms(10, goal="min")}}, "differ in their goal"),
        ({"priors": {"a": RIGHT, "b": uniform_arms(10, feedback="full")}}, "their feedback"),
        ({"priors": {"a": RIGHT, "b": bb.Agent(RIGHT, "greedy")}}, "their policy"),
        ({"priors": {"a": RIGHT, "b": bb.Agent(RIGHT, half_life=3)}}, "their half-life"),
        ({"reference": "auto"}, "takes no reference="),
        ({"truth": None}, "same truths"),
        ({"runs": 1}, "runs=1"),
        ({"polcy": "ids"}, "takes no polcy="),
    ],
)
def test_bad_requests(changes, message):
    with pytest.raises(bb.BayesbandError, match=message):
        bb.compare_priors(**{"priors": {"a": RIGHT}, "truth": RIGHT, "horizon": 2, "runs": 2} | changes)
