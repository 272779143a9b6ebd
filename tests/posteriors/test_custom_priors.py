"""Mixtures, switches and rare jumps, which a sampler can get wrong by its seed."""

import functools

import numpy as np
import pymc as pm
import pytest
import scipy.special
from scipy import stats
from support import assert_mean, declared, flat, in_ci, slow

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
SEEDS = [0, in_ci(1), *map(slow, range(2, 20))]
AB = ["A", "B"]


@functools.cache
def two_narrow_modes():
    return declared(
        lambda: pm.Normal("y", pm.NormalMixture("mu", [0.5, 0.5], [0, 0.2], 0.005, dims="arm"), 1), AB
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("engine", "error"), [("auto", 1e-6), ("smc", 4 * 0.076 / np.sqrt(300))])
def test_a_mode_that_lost_its_mass_wins_it_back(engine, error, seed):
    agent = bb.Agent(two_narrow_modes(), inference=engine, seed=seed)
    agent.update("A", 0.0, trials=400)
    for _ in range(8):
        agent.update("A", 50 * 0.22, trials=50)
    centres, variance = np.array([0, 0.2]), 0.005**2 + 1 / 800
    weights = scipy.special.softmax(stats.norm.logpdf(0.11, centres, np.sqrt(variance)))
    expected = weights @ (centres + (0.11 - centres) * 0.005**2 / variance)
    assert expected == pytest.approx(0.165, abs=1e-3)
    assert agent.summary()["mean"]["A"] == pytest.approx(expected, abs=error)


EFFECTS = {
    "a point": (0.0, lambda: pm.Bernoulli("differs", 0.5) * pm.Normal("effect", 0, 10)),
    "a switched scale": (
        1e-3,
        lambda: pm.Normal("effect", 0, pm.math.switch(pm.Bernoulli("differs", 0.5), 10, 1e-3)),
    ),
    "a mixture": (1e-3, lambda: pm.NormalMixture("effect", [0.5, 0.5], [0, 0], [1e-3, 10])),
}


@functools.cache
def spike_and_slab(name):
    return declared(
        lambda: pm.Normal("y", pm.Normal("b") + EFFECTS[name][1]() * np.array([0, 1]), 1, dims="arm"), AB
    )


def given_the_switch(scale, means, pulls):
    """The log evidence, and the effect's mean and standard deviation."""
    covariance = 1 + np.diag([0, scale**2]) + np.eye(2) / pulls
    slope = np.linalg.solve(covariance, [0, scale**2])
    return (
        stats.multivariate_normal.logpdf(means, cov=covariance),
        slope @ means,
        scale * np.sqrt(1 - slope[1]),
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", EFFECTS)
def test_a_shared_switch_is_weighed_by_its_evidence(name, seed):
    agent = bb.Agent(spike_and_slab(name), seed=seed)
    for _ in range(batches := 1 + 9 * (seed % 2)):
        agent.update(AB, np.array([0, 0.072]) * 5000 / batches, trials=5000 // batches)
    spike = EFFECTS[name][0]
    log_evidence, mean, spread = np.array(
        [given_the_switch(each, [0, 0.072], 5000) for each in (spike, 10)]
    ).T
    weights = scipy.special.softmax(log_evidence)
    better = weights @ [
        stats.norm.cdf(mean[0] / spread[0]) if spike else 0,
        stats.norm.cdf(mean[1] / spread[1]),
    ]
    assert better == pytest.approx(0.566, abs=1e-3) or weights @ mean == pytest.approx(0.0406, abs=2e-4)
    found = agent.compare("A").loc["B"]
    assert found["prob_better"] == pytest.approx(better, abs=4 * 0.5 / np.sqrt(4000))
    assert found["difference"] == pytest.approx(weights @ mean, abs=4 * 0.04 / np.sqrt(4000))
    assert not agent._state.posterior.findings


def test_a_switch_that_underflowed_comes_back_and_arviz_sees_both():
    agent = bb.Agent(spike_and_slab("a point"), seed=0)
    agent.update(AB, [0.0, 5000.0], trials=5000)
    assert agent.compare("A")["prob_better"]["B"] == pytest.approx(1)
    agent.update(AB, [5000.0, 500.0], trials=5000)
    log_evidence = [given_the_switch(each, [0.5, 0.55], 10_000)[0] for each in (0, 10)]
    expected = scipy.special.softmax(log_evidence)[1]
    assert 0.2 < expected < 0.8
    assert_mean(flat(agent.to_inference_data(), "differs"), expected)


def test_a_switch_that_the_data_rule_out():
    def declare():
        pm.Bernoulli("y", pm.Beta("p", 2, 2) * pm.math.stack([1, pm.Bernoulli("works", 0.3)]), dims="arm")

    agent = bb.Agent(declared(declare, AB), seed=0)
    agent.update(AB, [10, 0], trials=[20, 2])
    odds = 0.3 / 0.7 * 12 * 13 / (24 * 25)
    assert_mean(flat(agent.to_inference_data(), "works"), odds / (1 + odds))
    agent.update("B", 1)
    agent.update(AB, [50, 50], trials=100)
    assert flat(agent.to_inference_data(), "works").all()


def logits(step):
    def declare():
        pm.Bernoulli("y", logit_p=pm.Normal("logit", -3, 1, dims="arm"), dims="arm")
        return {"drift": {"logit": step}}

    return declared(declare, AB)


RARE_JUMP = functools.cache(lambda: logits(bb.Redraw(1e-4))), [[55, 45]] * 30 + [[55, 70]] * 6, 1000
FAST_CHANGE = (
    functools.cache(lambda: logits(lambda x: pm.Normal.dist(x, 0.005))),
    [[5000, 4500]] * 10 + [[5000, 5600]] * 3,
    100_000,
)


def day_by_day(make, days, trials, **options):
    agent = bb.Agent(make(), **options)
    for day, successes in enumerate(days):
        agent.update(AB, successes, trials=trials, time=day)
    return agent


@functools.cache
def by_a_fixed_grid(is_a_jump):
    """Each arm's mean, and B's chance."""
    _, days, trials = RARE_JUMP if is_a_jump else FAST_CHANGE
    x = np.linspace(-10, 4, 20_001) if is_a_jump else np.linspace(-3.3, -2.5, 1601)
    prior = stats.norm.logpdf(x, -3, 1) + np.log(x[1] - x[0])
    levels = np.array([prior, prior])
    for day, successes in enumerate(days):
        if day and is_a_jump:
            levels = np.logaddexp(levels + np.log1p(-1e-4), prior + np.log(1e-4))
        elif day:
            levels = scipy.special.logsumexp(
                levels[:, None] + stats.norm.logpdf(x[:, None], x, 0.005), axis=2
            )
        levels = levels + stats.binom.logpmf(np.array(successes)[:, None], trials, scipy.special.expit(x))
        levels = scipy.special.log_softmax(levels, axis=1)
    a, b = np.exp(levels)
    return np.exp(levels) @ scipy.special.expit(x), b @ (a.cumsum() - a / 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", [RARE_JUMP, FAST_CHANGE], ids=["a rare jump", "faster than the steps"])
def test_a_change_that_the_drift_did_not_expect(case, seed):
    agent = day_by_day(*case, seed=seed)
    means, chance = by_a_fixed_grid(case is RARE_JUMP)
    assert chance > 0.9999 and (case is FAST_CHANGE or means[1] == pytest.approx(0.0699, abs=5e-5))
    np.testing.assert_allclose(agent.summary()["mean"], means, rtol=1e-4)
    assert agent.summary()["prob_best"]["B"] == pytest.approx(chance, abs=1e-5)
    assert agent.should_stop(bb.StoppingRule(prob_best=0.95)).arm == "B"


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", [RARE_JUMP, FAST_CHANGE], ids=["a rare jump", "faster than the steps"])
def test_a_particle_filter_is_right_or_gives_no_verdict(case, seed):
    agent = day_by_day(*case, inference="smc", seed=seed)
    assert not agent.checks().loc["inference", "passed"] or agent.summary()["prob_best"]["B"] > 0.99


def test_a_filter_that_fails_tries_again_with_more_particles():
    agent = day_by_day(*RARE_JUMP, inference=bb.SMC(particles=250), seed=0)
    assert len(agent._state.posterior.state()["now_theta"]) > 250


def test_a_sampler_that_fails_tries_again_with_more_effort():
    agent = bb.Agent(spike_and_slab("a point"), seed=0)
    posterior = agent._state.posterior
    posterior.place(posterior.z[np.arange(len(posterior.z)) % 2], np.eye(len(posterior.z))[:2].mean(axis=0))
    agent.update(AB, [0.0, 360.0], trials=5000)
    assert not agent._state.posterior.findings
    assert agent.compare("A")["prob_better"]["B"] == pytest.approx(0.566, abs=4 * 0.5 / np.sqrt(4000))
