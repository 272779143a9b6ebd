"""Runs that are played together, against the exact engine, against `play`, and against regrets from elsewhere."""

import functools

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from support import (
    assert_mean,
    declared,
    hierarchical_logit,
    in_ci,
    normal_arms,
    slow,
    totals,
    uniform_arms,
)

import bayesband as bb
from bayesband.information import jackknife
from bayesband.information.exact.divergences import weigh_divergences
from bayesband.information.sampled import estimator
from bayesband.simulation import run
from bayesband.simulation.request import Simulation
from bayesband.simulation.together import estimates
from bayesband.simulation.together.particles import ManyParticles

FEATURES = np.random.default_rng(0).normal(size=(10, 5)) / np.sqrt(5)


def ten(declare):
    return functools.cache(lambda: declared(declare, range(10)))


@ten
def mixture():
    pm.Bernoulli("y", logit_p=pm.NormalMixture("logit", [0.8, 0.2], [-2, 0], 0.3, dims="arm"), dims="arm")


@ten
def student_t():
    pm.StudentT("y", nu=3, mu=pm.Normal("mu", dims="arm"), sigma=1, dims="arm")


@ten
def logistic():
    pm.Bernoulli("y", logit_p=FEATURES @ pm.Normal("weights", shape=5), dims="arm")


@ten
def counts():
    log_rate = pm.Normal("centre", 1, 1) + pm.HalfNormal("spread", 0.5) * pm.Normal("offset", dims="arm")
    pm.Poisson("y", pm.math.exp(log_rate), dims="arm")


def switched():
    pm.Normal("y", pm.Normal("b") + pm.Bernoulli("differs", 0.5) * pm.Normal("effect") * np.arange(3), 1)


def stars():
    pm.Deterministic(
        "stars", 1.0 + pm.OrderedLogistic("y", pm.Normal("x", dims="arm"), [-1, 1], compute_p=False)
    )
    return {"outcome": "y", "reward": "stars"}


def slabs():
    pm.Normal("y", pm.Bernoulli("acts", 0.5, dims="arm") * pm.Normal("effect", dims="arm"), 1)


def slopes():
    pm.Bernoulli("y", logit_p=pm.StudentT("slope", nu=4, dims="arm") * pm.Data("x", 0.0) + [0, 0.2, 0.4])
    return {"context": "x"}


def exposures():
    rate = pm.LogNormal("rate", dims="arm") ** pm.Data("x", 1.0)
    pm.Binomial("y", 3, rate / (1 + rate))
    return {"context": "x"}


def normal_slopes():
    pm.Normal("y", pm.Normal("slope", 0, 0.3, dims="arm") * pm.Data("x", 0.0) + [0, 0.2, 0.4])
    return {"context": "x"}


SOME_CONTEXTS = {"contexts": {"x": np.linspace(-2, 3, 11)}}


def after_some_pulls():
    agent = bb.Agent(hierarchical_logit(4), seed=0)
    agent.update([0, 1, 2], [3, 9, 30], trials=[10, 20, 90])
    return agent


CASES = {
    "quadrature": lambda: (mixture(), {}),
    "sampled outcomes": lambda: (student_t(), {"policy": "ids"}),
    "ties": lambda: (declared(slabs), {"policy": "top_two"}),
    "listed outcomes": lambda: (declared(stars), {"batch_size": 4, "delay": 3}),
    "hierarchy": lambda: (hierarchical_logit(4), {"stop": bb.StoppingRule(value_remaining=0.3)}),
    "features": lambda: (logistic(), {"policy": "bayes_ucb"}),
    "counts": lambda: (counts(), {"batch_size": 7}),
    "switches": lambda: (declared(switched), {}),
    "rows": lambda: (student_t(), {"inference": "smc", "delay": 2, "policy": "greedy"}),
    "contexts": lambda: (
        bb.gallery.contextual_logistic.bandit(list("ABC")),
        {"contexts": bb.gallery.contextual_logistic.contexts()},
    ),
    "contexts on grids": lambda: (declared(slopes), SOME_CONTEXTS),
    "contexts and listed outcomes": lambda: (declared(exposures), {"delay": 2, **SOME_CONTEXTS}),
    "listed for particles": lambda: (declared(stars), {"inference": "smc", "policy": "variance_ids"}),
    "an agent": lambda: (after_some_pulls(), {}),
}
USUAL = {"quadrature", "sampled outcomes", "hierarchy", "features", "contexts", "an agent"}
each_case = pytest.mark.parametrize("name", [name if name in USUAL else slow(name) for name in CASES])


def without_other_loops(monkeypatch):
    monkeypatch.setattr(run.Player, "_play_one", None)


@pytest.mark.quick_one_in(3)
@each_case
def test_a_run_does_not_depend_on_its_group(name, monkeypatch):
    without_other_loops(monkeypatch)
    start, options = CASES[name]()
    simulation = Simulation(start, 120, 24, seed=0, **options)
    parts = [simulation.play(some) for some in (range(1), range(1, 4), range(4, 24))]
    xr.testing.assert_identical(simulation.play(range(24)), xr.concat(parts, "run"))


@pytest.mark.ci
@each_case
def test_information_changes_no_action(name):
    start, options = CASES[name]()
    measured, plain = (
        bb.simulate(start, 60, 6, seed=0, information=each, **options) for each in (True, False)
    )
    np.testing.assert_array_equal(measured["action"], plain["action"])


@pytest.mark.ci
@each_case
def test_both_identities_hold(name):
    """Expected regret is the regret on average, and the gains add up to the drop in entropy."""
    start, options = CASES[name]()
    runs = bb.simulate(start, 40, 500, seed=0, **options)
    for measured, real in (
        (totals(runs, "expected_regret"), totals(runs)),
        (totals(runs, "gain"), runs["entropy_drop"]),
    ):
        assert_mean(measured - real, 0, known_error=0.05 / 4 * float(real.mean()))


POLICIES = [
    "thompson",
    "ids",
    "variance_ids",
    "top_two",
    "bayes_ucb",
    "greedy",
    "uniform",
    "ucb1",
    bb.Floor(0.1),
]
FEEDBACK = [{}, {"batch_size": 5, "delay": 7}]


@pytest.mark.ci
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("engine", ["quadrature", "smc"])
@pytest.mark.parametrize("feedback", FEEDBACK)
def test_every_policy_does_as_under_the_exact_engine(policy, engine, feedback, monkeypatch):
    options = {"policy": policy, "seed": 0, "stop": bb.StoppingRule(prob_best=0.8), **feedback}
    exact = bb.simulate(uniform_arms(3, goal="min"), 30, 250, **options)
    without_other_loops(monkeypatch)
    found = bb.simulate(uniform_arms(3, goal="min"), 30, 250, inference=engine, **options)
    assert set(found.data_vars) == set(exact.data_vars)
    for name in ("regret", "expected_regret", "gain"):
        assert_mean(
            totals(found, name) - totals(exact, name), 0, known_error=0.01 * totals(exact, name).mean()
        )
    for name in ("final_entropy", "stop_round"):
        assert_mean(
            found[name].fillna(30) - exact[name].fillna(30), 0, known_error=0.01 * float(exact[name].mean())
        )


@pytest.mark.parametrize(
    ("bandit", "tolerance"), [(lambda: uniform_arms(4), 3e-3), in_ci(lambda: normal_arms([0, 0.5, 0]), 5e-3)]
)
def test_grids_give_the_exact_figures_along_the_same_pulls(bandit, tolerance):
    """A run's figures are worked out again by the conjugate engine, from its own pulls."""
    simulation = Simulation(bandit(), 300, 3, inference="quadrature", seed=0)
    runs = simulation.play(range(3))
    player = run.Player(simulation.plan, np.empty((1, 0)))
    ratios = []
    for number, theta in enumerate(simulation._truths.of(range(3))):
        world = player._world(number, theta[None])
        next(world.stretches())
        agent = bb.Agent(bandit())
        for t, arm in enumerate(runs["action"][number].to_numpy().tolist()):
            if t % 20 == 0 and (exact := agent.information())["entropy"] > 1e-3:
                found = runs.isel(run=number, round=t)
                assert found["entropy"] == pytest.approx(float(exact["entropy"]), rel=0.02, abs=2e-3)
                assert found["expected_regret"] == pytest.approx(float(exact["expected_regret"]), rel=0.02)
                ratios.append(float(found["gain"] / exact["gain"]))
            agent.update(arm, world.outcomes.values[t, arm, 0])
    assert len(ratios) > 20 and np.median(np.abs(np.subtract(ratios, 1))) < tolerance


class InTurn(bb.Policy):
    def allocation(self, belief):
        return np.arange(3) == belief.round % 3

    def allocations(self, belief):
        return np.broadcast_to(self.allocation(belief), belief.mean.shape)


@pytest.mark.parametrize("declare", [in_ci(normal_slopes), slopes, in_ci(exposures)])
def test_grids_follow_the_context(declare, monkeypatch):
    """Under a policy that does not look at the posterior, both loops meet the same pulls."""
    options = {"policy": InTurn(), "seed": 0, **SOME_CONTEXTS}
    with monkeypatch.context() as patched:
        patched.setattr(run.TogetherPlayer, "of", lambda plan: None)
        alone = bb.simulate(declared(declare), 20, 4, inference="quadrature", **options)
    without_other_loops(monkeypatch)
    together = bb.simulate(declared(declare), 20, 4, inference="quadrature", **options)
    for name in ("expected_regret", "entropy", "gain"):
        np.testing.assert_allclose(together[name], alone[name], rtol=0.03, atol=1e-3)


RARE = {
    "purchases": lambda: pm.HurdleLogNormal("y", psi=0.02, mu=pm.Normal("x", 3, 1, dims="arm"), sigma=1),
    "counts": lambda: pm.Poisson("y", pm.math.exp(pm.Normal("shared", -6, 0.5) + pm.Normal("x", dims="arm"))),
    "large counts": lambda: pm.ZeroInflatedPoisson("y", psi=0.002, mu=pm.LogNormal("x", 3, 0.3, dims="arm")),
    "a rare component": lambda: pm.NormalMixture(
        "y", [0.99, 0.01], pm.Normal("x", 50, 1, dims="arm")[:, None] * np.array([0, 1]), 1
    ),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize("name", RARE)
def test_a_rare_outcome_that_holds_the_information_is_not_missed(name):
    bandit = declared(RARE[name], "AB")
    ratios = bb.simulate(bandit, 1, 30, seed=1)["ratio"] / bb.Agent(bandit, seed=0).information()["ratio"]
    assert 0.5 < ratios.min() <= ratios.max() < 2


def test_the_figures_from_particles_are_the_estimator_s():
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.ones(200), 1), rng.beta([2, 3, 4, 1], [3, 3, 3, 40], (1, 200, 4))
    best, runs = means.argmax(axis=2), np.zeros(1, int)
    sums, figures = estimates.Sums.blank(1, 200, 4), (*np.zeros((4, 1, 4)), np.zeros(1))
    estimates.assess(runs, weights, means, best, tuple(sums), figures)
    groups = estimator.Groups(weights[0], best[0], 4, jackknife.block_edges(weights[0], 5))
    alphas = estimator.best_shares(groups)
    np.testing.assert_allclose(sums.shares[0], alphas, atol=1e-12)
    np.testing.assert_allclose(figures[2][0], weights[0] @ (means[0].max(axis=1, keepdims=True) - means[0]))
    tables = np.stack([means, 1 - means], axis=3).transpose(0, 2, 1, 3).copy()
    expected = np.column_stack(
        [estimator.gain_terms(groups, table).spread.sum(axis=1) for table in tables[0]]
    )
    for given in (tables, tables[..., :0].copy()):
        each, whole = estimates.gains(runs, weights, given, tuple(sums), np.full((1, 4), 0.25), False)
        np.testing.assert_allclose(each[0], jackknife.corrected_positive(expected), rtol=1e-8)
        assert whole[0] == pytest.approx(estimator.policy_gain(np.full((1, 4), 0.25), expected))


def test_divergences_keep_their_digits():
    changes = np.array([-1, -0.999, -0.3, -0.29, 1e-9, 0.41, 0.42, 7, 1e12])
    found = np.ones(len(changes))
    weigh_divergences(found, changes)
    expected = (1 + changes[1:]) * np.log1p(changes[1:]) - changes[1:]
    expected[3] = 1e-18 / 2
    np.testing.assert_allclose(found, [1, *expected], rtol=1e-9)


def test_a_run_that_fails_is_played_again_alone(monkeypatch):
    together = bb.simulate(hierarchical_logit(4), 20, 3, seed=0)
    monkeypatch.setattr(ManyParticles, "review", lambda self, runs, is_wary: self.failed.put(1, True))
    mended = bb.simulate(hierarchical_logit(4), 20, 3, seed=0)
    monkeypatch.setattr(run.TogetherPlayer, "of", lambda plan: None)
    alone = bb.simulate(hierarchical_logit(4), 20, 3, seed=0)
    xr.testing.assert_identical(mended.sel(run=[0, 2]), together.sel(run=[0, 2]))
    xr.testing.assert_identical(mended.sel(run=1), alone.sel(run=1))
    assert not mended.sel(run=1).identical(together.sel(run=1))


@pytest.mark.ci
def test_a_truth_in_a_far_mode_is_found():
    """The particles would explain these outcomes by their noise, and go on pulling both arms."""
    bandit = declared(
        lambda: pm.Normal("y", pm.Normal("mu", 0, 10, dims="arm"), pm.HalfCauchy("noise", 5)), "AB"
    )
    runs = bb.simulate(bandit, 150, 4, truth={"mu": [100, 103], "noise": 2}, information=False, seed=0)
    assert (runs["action"][:, -30:] == 1).mean() > 0.9 or (runs["action"][:, -30:] == 0).all("round").any()


REFERENCES = {
    "heavy_tailed": (lambda: bb.gallery.heavy_tailed.bandit(list("ABCDEFGHIJ")), 32.05, 0.14),
    "hierarchical_logit": (lambda: bb.gallery.hierarchical_logit.bandit(list("ABCDEFGHIJ")), 36.98, 0.19),
    "mixture": (mixture, 39.39, 0.12),
    "student_t": (student_t, 100.2, 0.5),
}


def assert_within(share, values, expected, known_error=0.0):
    """Beside three standard errors."""
    error = np.hypot(np.std(values) / np.sqrt(len(values)), known_error)
    assert abs(np.mean(values) - expected) < share * expected + 3 * error, (np.mean(values), error)


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_regrets_that_were_found_another_way(name):
    make, regret, error = REFERENCES[name]
    runs = bb.simulate(make(), 1000, 2000, record=2, seed=0)
    assert_within(0.02, totals(runs), regret, error)
    assert totals(runs, "expected_regret").mean() == pytest.approx(totals(runs).mean(), rel=0.05)
    assert totals(runs, "gain").mean() == pytest.approx(float(runs["entropy_drop"].mean()), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_a_mixture_s_regret_on_any_seed(seed):
    runs = bb.simulate(mixture(), 1000, 250, information=False, record=2, seed=seed)
    assert_mean(totals(runs), 39.39, known_error=0.12)
    assert not any(runs["warning"].to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arms", "horizon", "runs", "name", "share"),
    [(10, 10_000, 1500, "regret", 0.03), (30, 1000, 300, "gain", 0.05)],
)
def test_smc_on_beta_arms_keeps_up_with_the_exact_engine(arms, horizon, runs, name, share):
    options = {"information": name == "gain", "record": 2, "seed": 0}
    exact, found = (
        totals(bb.simulate(uniform_arms(arms), horizon, runs, inference=each, **options), name)
        for each in ("auto", "smc")
    )
    assert_within(share, found - exact + exact.mean(), exact.mean())


def test_a_gain_that_too_few_particles_would_inflate_is_refused():
    bandit = bb.gallery.bernoulli.bandit(range(65))
    with pytest.raises(bb.LimitError, match=r"SMC\(particles=4225\)"):
        bb.simulate(bandit, 1, 1, inference="smc")
    assert "regret" in bb.simulate(bandit, 1, 1, inference="smc", information=False, seed=0)
