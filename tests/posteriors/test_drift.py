"""Filters for drifting parameters, against textbook recursions written out here."""

import copy
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.special
from scipy import stats
from support import declared, flat, random_walk, slow

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream

FEATURES = np.array([[1.0, 0.0], [0.5, 1.0], [-1.0, 2.0]])
STEP = np.array([[0.02, 0.01], [0.01, 0.03]])


def kalman(features, factor, shift, noise, pulls):
    """The mean and covariance of the arms' means after `pulls` of (step, arm, outcome), at the last one's step."""
    mean, covariance, now = np.zeros(len(factor)), np.eye(len(factor)), pulls[0][0]
    for step, arm, outcome in pulls:
        for _ in range(step - now):
            mean, covariance = factor @ mean + shift, factor @ covariance @ factor.T + noise
        x, now = features[arm], step
        gain = covariance @ x / (x @ covariance @ x + 1)
        mean, covariance = mean + gain * (outcome - x @ mean), covariance - np.outer(gain, x @ covariance)
    return features @ mean, features @ covariance @ features.T


def walks():
    pm.Normal("y", pm.Normal("mu", dims="arm"), dims="arm")
    return {"drift": {"mu": lambda m: pm.Normal.dist(0.9 * m + 0.05, [0.1, 0.2, 0.0])}}


def correlated():
    pm.Normal("y", FEATURES @ pm.Normal("theta", shape=2), dims="arm")
    return {"drift": {"theta": lambda theta: pm.MvNormal.dist(0.95 * theta, STEP)}}


def fixed_effects():
    pm.Normal("y", pm.Normal("level") + pm.Normal("effect", dims="arm"), dims="arm")
    return {"drift": {"level": lambda level: level + pm.Normal.dist(0, 0.3)}}


def trend():
    slope = pm.Normal("slope", dims="arm")
    pm.Normal("y", pm.Normal("level", dims="arm"), dims="arm")
    return {"outcome": "y", "drift": {"level": lambda level: pm.Normal.dist(level + 0.1 * slope, 0.1)}}


def afresh():
    pm.Normal("y", pm.Normal("mu", dims="arm"), dims="arm")
    return {"drift": {"mu": lambda m: pm.Normal.dist(1, 2)}}


EYE = np.eye(3)
GAUSSIAN = {
    walks: (EYE, 0.9 * EYE, 0.05, np.diag([0.01, 0.04, 0])),
    correlated: (FEATURES, 0.95 * np.eye(2), 0, STEP),
    fixed_effects: (np.c_[EYE, np.ones(3)], np.eye(4), 0, np.diag([0, 0, 0, 0.09])),
    trend: (np.eye(3, 6), np.eye(6) + 0.1 * np.eye(6, k=3), 0, np.diag([0.01] * 3 + [0] * 3)),
    afresh: (EYE, 0 * EYE, 1, 4 * EYE),
}


def some_pulls(count=40):
    rng = np.random.default_rng(0)
    steps = np.cumsum(rng.choice([0, 1, 1, 2, 7], count))
    return list(zip(steps.tolist(), rng.integers(3, size=count), rng.normal(size=count), strict=True))


def assert_matches(agent, mean, covariance, **at):
    summary = agent.summary(**at)
    np.testing.assert_allclose(summary["mean"], mean, atol=1e-9)
    np.testing.assert_allclose(
        summary["upper"] - mean, stats.norm.ppf(0.975) * covariance.diagonal() ** 0.5, rtol=1e-6
    )


@pytest.mark.parametrize("declare", GAUSSIAN, ids=lambda declare: declare.__name__)
@pytest.mark.parametrize("order", ["in order", "shuffled", "at once"])
def test_gaussian_drift_is_filtered_exactly(declare, order):
    agent = bb.Agent(declared(declare))
    assert agent.inference.exact and "Kalman" in agent.inference.reason
    pulls = some_pulls()
    given = (
        pulls if order == "in order" else [pulls[i] for i in np.random.default_rng(1).permutation(len(pulls))]
    )
    for steps, arms, outcomes in [zip(*given, strict=True)] if order == "at once" else given:
        agent.update(np.array(list("ABC"))[np.array(arms)], outcomes, time=steps)
    assert_matches(agent, *kalman(*GAUSSIAN[declare], pulls))


def test_without_times_a_step_follows_each_round():
    agent = bb.Agent(random_walk(3))
    agent.update(0, 2.0)
    assert_matches(agent, [1, 0, 0], np.diag([0.51, 1.01, 1.01]))
    assert_matches(agent, [1, 0, 0], np.diag([0.6, 1.1, 1.1]), time=11)


def test_steps_follow_the_calendar_across_any_gap():
    agent = bb.Agent(random_walk(3, drift_every="1D"))
    agent.update([0, 1], [2.0, 2.0], time=["2026-03-02 00:10", "2026-03-02 23:50"])
    assert_matches(agent, [1, 1, 0], np.diag([0.5, 0.5, 1]))
    assert_matches(agent, [1, 1, 0], np.diag([0.51, 0.51, 1.01]), time="2026-03-03 00:01")
    assert_matches(agent, [1, 1, 0], np.diag([365.74, 365.74, 366.24]), time="2126-03-02")
    with pytest.raises(bb.DataError, match="before the latest event"):
        agent.choose(time="2026-03-01")


@pytest.mark.parametrize("timed", [True, False])
def test_a_correction_is_filtered_in_its_place(timed):
    pulls = some_pulls() if timed else [(t, *rest) for t, (_, *rest) in enumerate(some_pulls())]
    agent = bb.Agent(declared(walks))
    for number, (step, arm, outcome) in enumerate(pulls):
        agent.update("ABC"[arm], outcome, id=number, time=step if timed else None)
    for number in (38, 0, 20, 39):
        pulls[number] = pulls[number][0], 1, 5.0
        agent.update("B", 5.0, id=number)
        mean, covariance = kalman(*GAUSSIAN[walks], pulls)
        np.testing.assert_allclose(agent.summary()["mean"], mean if timed else 0.9 * mean + 0.05, atol=1e-9)
    assert covariance[1, 1] < 1 and len(state_of(agent).updater.kept) < 15


def errors(agent, mean, deviation):
    """Of the filter's means, in posterior standard deviations; and of its standard deviations, as a share."""
    problem = problem_of(agent.bandit)
    population = state_of(agent).posterior.population(100_000, Stream(0))
    means = population.points.means(problem.contexts.nothing)
    found = population.weights @ means
    return (found - mean) / deviation, (population.weights @ (means - found) ** 2) ** 0.5 / deviation - 1


def assert_like_draws(found, effective):
    """The root mean square errors are those of at least so many independent draws."""
    of_means, of_deviations = np.sqrt(np.mean(np.square(found), axis=(0, 2)))
    assert of_means < effective**-0.5 and of_deviations < effective**-0.5, (of_means, of_deviations)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize("declare", [None, correlated], ids=["arms apart", "arms together"])
def test_the_particle_filter_matches_kalman_s_over_2000_rounds(declare):
    bandit = declared(declare) if declare else random_walk(3)
    problem, rng = problem_of(bandit), np.random.default_rng(0)
    exact, agent = bb.Agent(bandit, seed=0), bb.Agent(bandit, inference=bb.SMC(particles=1000), seed=0)
    assert (problem.drift.entries_by_arm is None) == bool(declare) and not agent.inference.exact
    theta, found = problem.draw_prior(1, rng), []
    for t in range(2000):
        arm = exact.choose()
        outcome = problem.draw_outcomes(theta, problem.contexts.nothing, rng)[0, bandit.arms.index(arm), 0]
        theta = problem.drift.advance(theta, 1, rng)
        exact.update(arm, outcome)
        agent.update(arm, outcome)
        if t % 50 == 49:
            summary = exact.summary()
            found.append(errors(agent, summary["mean"], (summary["upper"] - summary["mean"]) / 1.959964))
    assert_like_draws(found, 200)
    assert sum(array.size for array in state_of(agent).posterior.state().values()) < 25_000


def redrawn(chance, prior=lambda: pm.Beta("p", 1, 1, dims="arm"), outcome=pm.Bernoulli):
    def declare():
        outcome("y", prior(), dims="arm")
        return {"drift": {"p": bb.Redraw(chance)}}

    return declared(declare)


def uniform_prior():
    """The Beta(1, 1) prior, in a form that is not conjugate."""
    return pm.Kumaraswamy("p", 1, 1, dims="arm")


JUMPING = {
    "Bernoulli": (lambda: pm.Beta("p", 1, 1, dims="arm"), pm.Bernoulli, stats.uniform(), stats.bernoulli),
    "not conjugate": (uniform_prior, pm.Bernoulli, stats.uniform(), stats.bernoulli),
    "Poisson": (
        lambda: pm.Gamma("p", 3, 2, dims="arm"),
        pm.Poisson,
        stats.gamma(3, scale=0.5),
        stats.poisson,
    ),
    "Normal": (lambda: pm.Normal("p", 5, 2, dims="arm"), pm.Normal, stats.norm(5, 2), stats.norm),
}


@pytest.mark.quick_one_in(2)
@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize(
    ("name", "chance", "pulls", "rounds", "particles", "effective"),
    [
        ("Bernoulli", 0.01, 1, 2000, 1000, 10_000),
        slow("Bernoulli", 0.001, 1, 2000, 100, 400),
        ("Bernoulli", 0.01, 2000, 100, 1000, 1000),
        ("Poisson", 0.05, 3, 100, 1000, 10_000),
        ("Normal", 0.05, 3, 100, 1000, 10_000),
        # A bootstrap filter follows a jump with the particles that made it: particles times chance.
        slow("not conjugate", 0.01, 1, 1000, 20_000, 200),
    ],
)
def test_the_particle_filter_matches_a_grid_under_redraws(name, chance, pulls, rounds, particles, effective):
    declare_prior, declare_outcome, prior, outcome = JUMPING[name]
    agent = bb.Agent(
        redrawn(chance, declare_prior, declare_outcome), inference=bb.SMC(particles=particles), seed=0
    )
    rng = np.random.default_rng(0)
    grid = prior.ppf((np.arange(4000) + 0.5) / 4000)
    score = getattr(outcome, "logpmf", None) or outcome.logpdf
    belief, truth, found = np.full((3, 4000), 1 / 4000), prior.rvs(3, rng), []
    for t in range(rounds):
        belief = (1 - chance) * belief + chance / 4000
        truth = np.where(rng.random(3) < chance, prior.ppf(rng.random(3)), truth)
        arm = rng.integers(3)
        seen = outcome.rvs(truth[arm], size=pulls, random_state=rng)
        values, counts = np.unique(seen, return_counts=True)
        belief[arm] = scipy.special.softmax(np.log(belief[arm]) + counts @ score(values[:, None], grid))
        agent.update("ABC"[arm], seen, time=t)
        if t % (rounds // 25) == 0:
            found.append(errors(agent, belief @ grid, np.sqrt(belief @ grid**2 - (belief @ grid) ** 2)))
    assert_like_draws(found, effective)
    assert sum(array.size for array in state_of(agent).posterior.state().values()) < 25 * particles


def test_a_filter_that_collapses_says_so():
    agent = bb.Agent(random_walk(3), inference="smc", seed=0)
    agent.update(0, np.zeros(500), time=1)
    with pytest.warns(bb.InferenceWarning, match="distinct values"):
        agent.update(0, np.full(500, 3.0), time=2)


def test_a_filter_that_lags_says_so():
    def declare():
        pm.Bernoulli("y", logit_p=pm.Normal("x", -3, 1, dims="arm"), dims="arm")
        return {"drift": {"x": lambda x: pm.Normal.dist(x, 0.002)}}

    agent = bb.Agent(declared(declare), inference="smc", seed=0)
    with warnings.catch_warnings(action="error", category=bb.InferenceWarning):
        agent.update("A", np.full(30, 250), trials=5000, time=np.arange(30))
    with pytest.warns(bb.InferenceWarning, match="so it lags"):
        agent.update("A", np.full(30, 300), trials=5000, time=np.arange(30, 60))


@pytest.mark.parametrize(
    ("step", "leaving"),
    [
        (lambda s: pm.Bernoulli.dist(pm.math.switch(s, 1 - 1e-4, 3e-4)), [3e-4, 1e-4]),
        (bb.Redraw(2e-4), [1e-4, 1e-4]),
    ],
)
def test_a_few_states_are_filtered_exactly(step, leaving):
    def declare():
        best = pm.Bernoulli("s", 0.5)
        pm.Bernoulli("y", pm.math.switch(pm.math.eq(best, np.arange(2)), 0.6, 0.4), dims="arm")
        return {"drift": {"s": step}}

    agent = bb.Agent(declared(declare, "AB"))
    moves = np.array([[1 - leaving[0], leaving[0]], [leaving[1], 1 - leaving[1]]])
    belief = np.full(2, 0.5)
    for t, successes in enumerate([60, 60, 60, 45, 45]):
        agent.update("A", successes, trials=100, time=2 * t)
        belief = (belief @ moves @ moves if t else belief) * stats.binom.pmf(successes, 100, [0.6, 0.4])
    assert agent.inference.exact
    np.testing.assert_allclose(agent.summary()["prob_best"], belief / belief.sum(), rtol=1e-4)


def test_a_state_that_is_impossible_at_first_can_be_reached():
    def declare():
        pm.Normal("y", pm.Categorical("s", [1, 0, 0]) * np.arange(3), dims="arm")
        return {"drift": {"s": lambda s: pm.DiscreteUniform.dist(s, pm.math.minimum(s + 1, 2))}}

    agent = bb.Agent(declared(declare))
    agent.update("A", 0.0)
    assert agent.summary(time=3)["mean"]["B"] == pytest.approx(1)


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "make", [lambda: redrawn(0.02), lambda: redrawn(0.02, uniform_prior), lambda: random_walk(3)]
)
def test_a_saved_filter_carries_on(make, tmp_path):
    agent = bb.Agent(make(), seed=0)
    for t in range(30):
        agent.update(agent.choose(), t % 2, time=t)
    agent.save(tmp_path / "agent.nc")
    copies = bb.Agent.load(tmp_path / "agent.nc", make(), seed="resume"), copy.copy(agent)
    agent.summary(time=50)
    for t in range(30, 60):
        arm = agent.choose(time=t)
        assert [twin.choose(time=t) for twin in copies] == [arm, arm]
        for each in (agent, *copies):
            each.update(arm, 1, time=t)
    pd.testing.assert_frame_equal(copies[0].summary(), agent.summary())


def test_another_drift_is_another_model(tmp_path):
    bb.Agent(random_walk(3)).save(tmp_path / "agent.nc")
    for other in (random_walk(3, 0.1001), random_walk(3, drift_every="1D"), random_walk(3, None)):
        with pytest.raises(bb.ModelError, match="its drift changed"):
            bb.Agent.load(tmp_path / "agent.nc", other)


def logit_walks():
    pm.Bernoulli("y", pm.Beta("p", 2, 2, dims="arm"), dims="arm")
    return {"drift": {"p": lambda p: pm.math.sigmoid(pm.Normal.dist(pm.math.logit(p), 0.5))}}


def test_other_steps_and_the_draws_for_arviz():
    agent = bb.Agent(declared(logit_walks), seed=0)
    agent.update("A", 5000, trials=10_000, time=0)
    agent.update("B", 1, time=4)
    logits = scipy.special.logit(flat(agent.to_inference_data(), "p")[:, 0])
    assert logits.std() == pytest.approx(1, abs=4 / 4000**0.5)
    with pytest.raises(bb.ModelError, match="cannot score or replicate"):
        agent.to_inference_data(log_likelihood=True)


def test_a_dirichlet_is_redrawn_whole():
    def declare():
        stars = pm.Categorical("y", pm.Dirichlet("shares", np.ones((3, 4))), dims="arm")
        pm.Deterministic("stars", stars + 1.0)
        return {"reward": "stars", "drift": {"shares": bb.Redraw(0.5)}}

    problem, rng = problem_of(declared(declare)), np.random.default_rng(0)
    theta = problem.draw_prior(4000, rng)
    moved = problem.drift.advance(theta, 2, rng)
    np.testing.assert_allclose(moved.reshape(-1, 4).sum(axis=1), 1)
    assert np.mean(moved == theta) == pytest.approx(0.25, abs=4 * (0.25 * 0.75 / 12_000) ** 0.5)


@pytest.mark.parametrize(
    ("drift", "message"),
    [
        ({"q": bb.Redraw(0.1)}, '"q", which is not one of'),
        ({"y": bb.Redraw(0.1)}, "names the outcome"),
        ({"p": 0.1}, "a function that returns a distribution"),
        ({"p": lambda p: 0.5}, "returned a float"),
        ({"p": lambda p: pm.Normal("next", p)}, "failed with"),
        ({"p": lambda p: 0.9 * p}, "needs a random step"),
        ({"p": lambda p: p * pm.Uniform.dist()}, "for each of its entries"),
        ({"p": lambda p: pm.Normal.dist(p, 0.1)}, "can leave the range of its prior, 0 to 1"),
        ({"p": lambda p: pm.Beta.dist(1, 1, shape=4)}, "has the shape"),
        (lambda p: p, "maps parameters"),
    ],
)
def test_a_bad_drift_is_refused(drift, message):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3))
    with pytest.raises(bb.ModelError, match=message):
        bb.Bandit(model, drift=drift)


def test_what_no_filter_can_do_is_refused():
    def unknown_noise():
        pm.Normal("y", pm.Normal("mu", dims="arm"), pm.HalfNormal("noise"), dims="arm")
        return {"drift": {"mu": lambda m: pm.Normal.dist(m, 0.1)}}

    with pytest.raises(bb.ModelError, match='cannot keep learning "noise", which does not drift'):
        bb.Agent(declared(unknown_noise))
    with pytest.raises(bb.ModelError, match=r'cannot keep learning "effect".*exact here'):
        bb.Agent(declared(fixed_effects), inference="smc")
    noise = pm.Normal.dist(0, 0.1, shape=3)
    with pytest.raises(bb.ModelError, match="share one random variable"):
        declared(lambda: trend() | {"drift": dict.fromkeys(["level", "slope"], lambda value: value + noise)})
    with pytest.raises(bb.DataError, match='truth= lacks "slope"'):
        bb.simulate(declared(trend), 5, 2, truth={"level": 0})
    with pytest.raises(bb.BayesbandError, match="rounds_per_step="):
        bb.simulate(random_walk(3, drift_every="1D"), 4, 2, batch_size=2)
    with pytest.raises(bb.DataError, match="every event needs its time="):
        bb.Agent(random_walk(3, drift_every="1D")).update(0, 1.0)
    with pytest.raises(bb.ModelError, match='"nuts" cannot follow'):
        bb.Agent(random_walk(3), inference="nuts")
    with pytest.raises(bb.BayesbandError, match="leave half_life= out"):
        bb.Agent(random_walk(3), half_life=10)
    with pytest.raises(bb.DataError, match="drift_every= must be a length of time"):
        bb.Agent(random_walk(3)).update(0, 1.0, time="2026-03-02")
    agent = bb.Agent(declared(lambda: logit_walks() | {"drift_every": "1s"}))
    with pytest.raises(bb.LimitError, match="steps of drift is past the limit"):
        agent.update(["A", "A"], [1, 1], time=["2026-03-02", "2026-04-02"])
    assert agent.history.empty


def test_a_redraw_cannot_leave_out_a_potential():
    def declare():
        mu = pm.Normal("mu", dims="arm")
        pm.Potential("positive", pm.math.switch(mu > 0, 0, -np.inf))
        pm.Normal("y", mu, dims="arm")
        return {"drift": {"mu": bb.Redraw(0.5)}}

    with pytest.raises(bb.ModelError, match="without the Potential"):
        declared(declare)
