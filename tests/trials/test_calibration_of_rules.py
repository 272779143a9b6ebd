"""A calibrated rule has its type I error on fresh runs."""

import designs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import uniform_arms

import bayesband as bb
from bayesband.trials.calibration import false_success_rates

LOOKS = [50, 100, 150, 200]


def assert_calibrated(bandit, rule, null, horizon, runs, alpha=0.05, **options):
    found = bb.calibrate(bandit, rule, null, horizon, runs, alpha=alpha, seed=0, **options)
    fresh = bb.operating_characteristics(bandit, found, {"null": null}, horizon, runs, seed=1, **options)
    assert abs(fresh["false_success"].item() - alpha) < 3.5 * np.sqrt(2 * alpha * (1 - alpha) / runs)
    return found


@pytest.mark.parametrize(
    ("rule", "rates"),
    [
        ({"prob_best": 0.8}, 0.3),
        ({"control": 0, "prob_better": 0.999, "futility": 0.2}, 0.3),
        ({"control": 0, "prob_better": 0.9, "drop": 0.05}, [0.3, 0.3, 0.34]),
        ({"expected_loss": 0.01}, 0.3),
    ],
    ids=str,
)
def test_a_conjugate_model(rule, rates):
    rule = bb.StoppingRule(looks=LOOKS, **rule)
    found = assert_calibrated(uniform_arms(3), rule, {"p": rates}, 200, 6000, policy=bb.Floor(0.15))
    assert {name for name in vars(rule) if getattr(rule, name) != getattr(found, name)} == set(
        rule.of_success
    )


def test_it_is_exact_on_its_own_runs():
    rule, options = bb.StoppingRule(prob_best=0.9), {"batch_size": 20, "delay": 7, "seed": 0}
    found = bb.calibrate(uniform_arms(3), rule, {"p": 0.3}, 130, 1000, alpha=0.1, **options)
    again = bb.operating_characteristics(uniform_arms(3), found, {"null": {"p": 0.3}}, 130, 1000, **options)
    assert 0.097 <= again["false_success"].item() <= 0.1


def test_dropping_that_names_too_many_winners_is_made_stricter():
    rule = bb.StoppingRule(prob_best=0.9, drop=0.1, looks=LOOKS)
    found = assert_calibrated(uniform_arms(3), rule, {"p": 0.3}, 200, 4000, policy="uniform")
    assert found.drop < 1 - found.prob_best


@pytest.mark.slow
def test_the_tutorial_s_model():
    bandit, rule, options = designs.dose_design()
    assert_calibrated(bandit, rule, designs.DOSE_SCENARIOS["null"], 120, 3000, **options)


@given(
    arrays(float, (6, 4), elements=st.sampled_from([-np.inf, 0.2, 0.5, 0.7, 0.9, 1.0])), arrays(bool, (6, 4))
)
def test_one_simulation_gives_the_rate_of_every_threshold(evidence, is_false):
    for level, rate in zip(*false_success_rates(evidence, is_false), strict=True):
        is_met = evidence >= level
        assert rate == (is_met.any(axis=1) & is_false[np.arange(6), is_met.argmax(axis=1)]).mean()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runs": 100}, "use at least 200"),
        (
            {"rule": bb.StoppingRule(control=0, prob_better=0.9, min_effect=0.5, looks=[20])},
            "by just min_effect",
        ),
        ({"alpha": 5}, "between 0 and 1"),
        ({"rule": bb.StoppingRule(prob_best=0.9, expected_loss=0.1)}, "just one of"),
        ({"rule": bb.StoppingRule(equivalence=0.9, margin=0.1)}, "it has none"),
        (
            {"rule": bb.StoppingRule(control=0, prob_better=0.9), "null": {"p": [0.1, 0.9]}},
            "should only tie",
        ),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(changes, message):
    request = {
        "rule": bb.StoppingRule(prob_best=0.9),
        "null": {"p": 0.3},
        "horizon": 20,
        "runs": 200,
    } | changes
    with pytest.raises(bb.BayesbandError, match=message):
        bb.calibrate(uniform_arms(2), seed=0, **request)
