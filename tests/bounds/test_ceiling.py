"""The ceiling C_t on each round's information ratio."""

import numpy as np
import pytest
from support import beta_arms, hierarchical_logit, normal_arms, uniform_arms

import bayesband as bb
from bayesband.bounds.report import breaks_a_theorem
from bayesband.simulation import recorders, run


def test_the_first_ceiling_for_click_rates():
    runs = bb.simulate(beta_arms([2] * 4, 130), 1, 1, seed=0)
    assert runs.ceiling.item() == pytest.approx(0.1605, rel=1e-3)


@pytest.mark.parametrize("inference", ["conjugate", "smc"])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_the_first_ceiling_against_draws(goal, inference):
    alpha, beta = [1, 2, 5], [9, 9, 30]
    p = np.random.default_rng(0).beta(alpha, beta, (400_000, 3))
    if goal == "max":
        best = p.argmax(axis=1)
        expected = 2 * sum((best != arm).mean() * p[best == arm, arm].mean() for arm in range(3))
    else:
        expected = 2 * (p.sum(axis=1) - p.min(axis=1)).mean()
    runs = bb.simulate(beta_arms(alpha, beta, goal=goal), 1, 30, inference=inference, seed=0)
    assert runs.ceiling.mean() == pytest.approx(expected, rel=0.015)


@pytest.mark.ci
@pytest.mark.parametrize("policy", ["thompson", "ids"])
@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize(("alpha", "beta", "reached"), [(2, 130, 0.1), (1, 1, 0.1), (200, 0.5, 0.001)])
def test_no_round_is_above_it(alpha, beta, reached, goal, policy):
    runs = bb.simulate(beta_arms([alpha] * 3, beta, goal=goal), 500, 40, policy=policy, seed=0)
    assert bb.check_bound(runs).above_ceiling == 0
    assert reached < (runs.ratio / runs.ceiling).max() < 1.001


@pytest.mark.usefixtures("through_play")
def test_it_is_recorded_only_where_it_is_proved():
    for bandit, options in [
        (uniform_arms(3), {"policy": "greedy"}),
        (uniform_arms(3), {"delay": 1}),
        (uniform_arms(3), {"information": False}),
        (uniform_arms(3, feedback="semi", actions=2), {}),
        (normal_arms([0, 0]), {}),
    ]:
        runs = bb.simulate(bandit, 2, 2, seed=0, **options)
        assert "ceiling" not in runs and bb.check_bound(runs).above_ceiling is None


def test_a_round_above_it_is_reported_even_if_it_is_not_kept(monkeypatch):
    def report():
        return bb.check_bound(bb.simulate(hierarchical_logit(3), 20, 2, record=2, seed=0))

    assert report().above_ceiling == 0
    true = recorders.ratio_ceiling
    monkeypatch.setattr(recorders, "ratio_ceiling", lambda *arguments: true(*arguments) / 30)
    monkeypatch.setattr(run.TogetherPlayer, "of", lambda plan: None)  # Its kernels cannot be patched.
    found = report()
    assert found.above_ceiling > 20 and breaks_a_theorem(found)
    assert "round 1 of run 0" in found.notes[0]
