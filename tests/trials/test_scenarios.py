"""Truths that name Deterministics."""

import designs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from support import assert_mean, declared

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.model.scenario import read_scenario

UMBRELLA = [0.1, 0.8, 0.3]


def by_logit():
    logit = pm.Normal("a") + pm.Normal("b") * np.arange(3)
    pm.Deterministic("p", pm.math.invlogit(logit), dims="arm")
    pm.Deterministic("odds", pm.math.exp(logit), dims="arm")
    pm.Bernoulli("y", logit_p=logit, dims="arm")


def by_rows():
    dose = pm.Data("dose", [0.0, 1.0, 2.0, 2.0])
    mean = pm.Deterministic("p", pm.Normal("a") + pm.Normal("b") * dose)
    pm.Normal("y", mean, pm.HalfNormal("noise"), observed=[0.1, 0.4, 0.3, 0.5])
    return {"action": {"dose": {"A": 0, "B": 1, "C": 2}}}


def linear():
    pm.Normal("y", pm.Deterministic("p", pm.Normal("b") * np.arange(3.0), dims="arm"), 0.5, dims="arm")


@pytest.mark.parametrize(("declare", "others"), [(by_logit, {}), (by_rows, {"noise": 0.5}), (linear, {})])
def test_a_truth_need_not_lie_on_the_curve(declare, others):
    bandit, truth = declared(declare), {"p": pd.Series(UMBRELLA, list("ABC"))[::-1], **others}
    true_bandit, theta = read_scenario(bandit, truth, ())
    drawn = problem_of(true_bandit).draw_outcomes(
        theta[None], problem_of(bandit).contexts.nothing, np.random.default_rng(0), 4000
    )
    assert_mean(drawn[:, :, 0], UMBRELLA)
    runs = bb.simulate(bandit, 6, 3, policy="uniform", truth=truth, information=False, seed=0)
    np.testing.assert_allclose(runs["regret"], 0.8 - np.array(UMBRELLA)[runs["action"]])


@pytest.mark.parametrize(
    ("declare", "truth", "message"),
    [
        (by_rows, {"p": UMBRELLA}, 'lacks "noise"'),
        (by_logit, {"odds": UMBRELLA}, 'lacks "a", "b"'),
        (by_logit, {"odds": UMBRELLA, "a": 0, "b": 1}, "would change nothing"),
        (by_logit, {"p": [0.1, 0.2]}, r"shape \(3,\)"),
        (by_logit, {"p": [10, 80, 30]}, "outside what"),
        (by_logit, {"q": 0.1}, 'the Deterministics are "p", "odds"'),
    ],
)
def test_a_truth_that_does_not_fix_the_outcomes_is_refused(declare, truth, message):
    with pytest.raises(bb.DataError, match=message):
        bb.simulate(declared(declare), 5, 2, truth=truth)


@pytest.mark.parametrize("outcome", [pm.Normal, pm.LogNormal, pm.StudentT])
def test_a_batch_s_stand_ins_have_its_likelihood(outcome):
    tails = {"nu": 4} if outcome is pm.StudentT else {}
    bandit = declared(
        lambda: outcome(
            "y", mu=pm.Normal("mu", dims="arm"), sigma=pm.Uniform("noise", 0.5, 1), dims="arm", **tails
        )
    )
    problem, rng = problem_of(bandit), np.random.default_rng(0)
    rows = Rows.once(rng.integers(3, size=50), rng.lognormal(size=(50, 1)), problem.contexts.nothing)
    condensed, theta = problem.reader.summing.condensed(rows), problem.draw_prior(5, rng)
    assert condensed.size == (50 if tails else 6)
    assert (
        np.ptp(problem.total_log_likelihood(theta, rows) - problem.total_log_likelihood(theta, condensed))
        < 1e-9
    )


@pytest.mark.ci
def test_a_toxic_dose_is_neither_given_nor_selected_much():
    bandit, rule, options = designs.dose_design()
    rising = {"rising": {"p_cured": [0.2, 0.3, 0.4, 0.55, 0.7], "p_toxic": designs.TOXICITY}}
    limited, free = (
        bb.operating_characteristics(bandit, rule, rising, 120, 40, seed=0, **options | changes).squeeze()
        for changes in ({}, {"constraints": []})
    )
    assert limited["selected"].sel(arm=50) > 0.7 and free["selected"].sel(arm=100) > 0.7
    assert limited["share"].sel(arm=100) < 0.1 < 0.3 < free["share"].sel(arm=100)
