"""The check of each arm's pulls against its logged probabilities."""

import numpy as np
import pytest
from support import assert_mean, beta_arms, uniform_arms

import bayesband as bb
from bayesband.agent import checks
from bayesband.agent.agent import state_of
from bayesband.core.labels import Labels
from bayesband.core.rows import Rows
from bayesband.diagnostics.sample_ratio import log_evidence, sample_ratio_mismatch

RULE = bb.StoppingRule(prob_best=0.95)


def logged(arms, chances, pulls=1.0):
    arms = np.asarray(arms)
    chances, pulls = (np.broadcast_to(each, arms.shape) * 1.0 for each in (chances, pulls))
    return Rows(arms, chances[:, None], np.empty((len(arms), 0)), pulls)


def test_lost_rows_hold_back_a_verdict():
    agent = bb.Agent(beta_arms(2, labels=["A", "B"]), seed=0)
    agent.update(["A", "B"], [500, 540], trials=[5000, 4500], probability=0.5)
    with pytest.warns(bb.DataWarning, match="sample-ratio mismatch"):
        found = agent.should_stop(RULE)
    assert (found.stop, found.held_by) == (False, ("sample_ratio",))
    assert '9,500 rounds, but "A" stands for 10,000 and "B" stands for 9,000' in found.reason
    assert not agent.checks().loc["sample_ratio", "passed"]
    assert agent.should_stop(RULE, ignore="sample_ratio").stop
    held = agent.should_stop(bb.StoppingRule(control="B", futility=0.1))
    assert (held.stop, held.closed, held.held_by) == (False, (), ("sample_ratio",))


@pytest.mark.parametrize(
    ("chances", "message"),
    [([0.8, 0.2], "match its logged"), (None, "not checked"), ([0.8, np.nan], "not checked")],
)
def test_a_right_split_or_an_unknown_one_passes(chances, message):
    agent = bb.Agent(uniform_arms(2), seed=0)
    agent.update([0, 1], [500, 140], trials=[8040, 1960], probability=chances)
    passed, said = agent.checks().loc["sample_ratio"]
    assert passed and message in said


@pytest.mark.parametrize("is_dated", [False, True])
def test_one_choice_for_a_whole_day_is_no_mismatch_and_nor_is_rounding(is_dated):
    rng = np.random.default_rng(0)
    for _ in range(10):
        agent = bb.Agent(uniform_arms(2), seed=0)
        days = np.arange(20) if is_dated else None
        agent.update(
            rng.integers(2, size=20),
            np.full(20, 20),
            trials=rng.integers(150, 250, 20),
            probability=0.5,
            time=days,
        )
        assert checks.of_the_sample_ratio(state_of(agent), state_of(agent).problem) is None
    agent = bb.Agent(uniform_arms(3), seed=0)
    agent.update([0, 1, 2], [100] * 3, trials=150_000, probability=0.33, time=1 if is_dated else None)
    assert checks.of_the_sample_ratio(state_of(agent), state_of(agent).problem) == []


def test_one_arm_of_many_that_loses_rows_is_found():
    pulls = np.append(np.full(9, 2000), 1750)
    [finding] = sample_ratio_mismatch(logged(range(10), 0.1, pulls), Labels(range(10), "arm"))
    assert "9 stands for 17,500" in finding.message


def test_the_evidence_has_a_mean_of_one_under_any_adaptive_policy():
    """Over every history of a policy whose chances follow its own past."""

    def expected(arms, chances):
        if len(arms) == 4:
            return np.exp(log_evidence(logged(arms, chances), 3))
        shares = (1 + 5 * np.bincount(arms, minlength=3)) / (3 + 5 * len(arms))
        return sum(share * expected([*arms, arm], [*chances, share]) for arm, share in enumerate(shares))

    np.testing.assert_allclose(expected([], []), 1)


def test_decaying_probabilities_and_closed_arms_raise_no_alarm():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(300):
        weights = np.column_stack([np.ones(400), 1 / np.arange(1, 401), np.arange(400) < 100])
        shares = weights / weights.sum(axis=1, keepdims=True)
        arms = (rng.random((400, 1)) > shares.cumsum(axis=1)).sum(axis=1)
        alarms.append(
            bool(sample_ratio_mismatch(logged(arms, shares[np.arange(400), arms]), Labels("ABC", "arm")))
        )
    assert_mean(np.array(alarms), 0, 0.0025)
