"""SMC's moves on hierarchies: the coordinates that they fit, and the entries that they leave out."""

import numpy as np
import pymc as pm
import pytest
import scipy.special
import scipy.stats
import zoo
from support import in_ci, same_moments

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.numerics.stream import Stream
from bayesband.posteriors.smc.centring import AsWritten, Fit, PartlyCentred, centring_of_one
from bayesband.posteriors.smc.frames import Frame
from bayesband.posteriors.smc.modes.jumps import Component
from bayesband.posteriors.smc.modes.search import Mode
from bayesband.posteriors.smc.moves import Chains, redraw_arms
from bayesband.posteriors.smc.passes import settle
from bayesband.posteriors.smc.target import Target
from bayesband.posteriors.smc.tuning import Tuning


def test_each_population_s_frame_has_its_own_weighted_moments():
    rng = np.random.default_rng(0)
    z = np.array([[[1.0, 0], [3, 1]], [[5, 0], [-1, 0.1]]]) @ rng.normal(size=(2, 2, 4000)) + 7
    weights = rng.dirichlet(np.ones(4000), 2)
    frame = Frame.fitted(z, weights)
    for root, own, its_weights in zip(frame.root, z, weights, strict=True):
        np.testing.assert_allclose(root @ root.T, np.cov(own, aweights=its_weights, bias=True), rtol=1e-4)
    np.testing.assert_allclose(frame.colour(frame.whiten(z)), z)


@pytest.mark.parametrize("move", ["crank_nicolson", "hamiltonian", "redraw_arms"])
def test_a_move_leaves_each_population_s_own_posterior_unchanged(move):
    """The chains start from exact draws, in a frame that is poor on purpose."""
    with pm.Model() as model:
        pm.Poisson("y", pm.Weibull("rate", 1, 1, shape=2))
    problem, rng = bb.Bandit(model)._problem, np.random.default_rng(0)
    pulls = np.array([[1.0, 4], [2, 1]])
    rows = Rows(np.arange(2), np.array([[0.0], [3.0]]), np.empty((2, 0)), pulls)
    exact = scipy.stats.gamma(1 + (rows.values * pulls)[..., None], scale=1 / (1 + pulls[..., None]))
    z = start = np.log(exact.rvs((2, 2, 20_000), rng))
    target, generators = Target(problem, rows), rng.spawn(2)
    frame = Frame(np.full((2, 2, 1), 0.3), np.tile([[0.7, 0], [0.3, 0.5]], (2, 1, 1)))
    chains = Chains(target, AsWritten(), frame, np.arange(2), z, move == "hamiltonian")
    for _ in range(6):
        if move == "redraw_arms":
            z = redraw_arms(target, z, generators)
            continue
        getattr(chains, move)(np.array([0.8, 0.5]), *[2] * (move == "hamiltonian"), generators)
        z = chains.w
    assert (z != start).mean() > 0.5
    assert scipy.stats.kstest(exact.cdf(np.exp(z)), "uniform", axis=2).pvalue.min() > 1e-3


def test_moves_that_are_fitted_to_a_population_do_not_narrow_it():
    """After an outcome of 0, each arm is Normal(0, 1/2)."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=24), 1)
    rows = Rows.once(np.arange(24), np.zeros((24, 1)), np.empty((24, 0)))
    target, rng = Target(bb.Bandit(model)._problem, rows), np.random.default_rng(0)
    z, tuning = rng.normal(0, 0.5**0.5, (24, 12, 1000)), Tuning.first(12)
    for _ in range(3):
        weights = rng.dirichlet(np.ones(1000), 12)
        z, tuning, *_ = settle(target, z, weights, 1000, tuning, 50, rng.spawn(12))
    assert not tuning.gradients.any()
    variances = (z**2).mean(axis=(0, 2))
    assert abs(variances.mean() - 0.5) < 3.5 * scipy.stats.sem(variances)


@pytest.mark.parametrize(
    ("name", "idle"),
    [
        ("hyperparameter", {"a": False, "p": [True, False, True]}),
        ("logistic", {"w": [[True] * 2, [False] * 2, [True] * 2]}),
        ("swapped_variance", {"mu": [True, False, True], "variance": [False] * 3}),
        *((name, None) for name in ("potential", "shared_in_part", "ordered_prior", "zero_sum", "linear")),
        ("binomial_through_deterministics", None),
    ],
)
def test_only_what_no_row_reads_is_idle(name, idle):
    problem = zoo.make(name)[1]._problem
    found = problem.density.idle(Rows.once(np.array([1]), np.ones((1, 1)), problem.contexts.probes()[:1]))[
        :, 0
    ]
    named = {key: mask.tolist() for key, mask in problem.density.layout.named(found).items()}
    assert named == idle if idle else not found.any()


@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize("seen", [6, in_ci(40)])
def test_a_centred_hierarchy_given_one_group_at_a_time(seen):
    """The reference integrates the groups out in closed form, and weighs draws of the hyperparameters."""
    with pm.Model() as model:
        centre, spread = pm.Normal("centre", 0, 2), pm.LogNormal("spread", -0.5, 1)
        pm.Normal("y", pm.Normal("mu", centre, spread, shape=45), 1)
    agent, rng = bb.Agent(bb.Bandit(model), seed=0), np.random.default_rng(0)
    outcomes = np.sort(rng.normal(1, 1.2, seen))
    for arm, y in enumerate(outcomes):
        agent.update(arm, y)
    centre, spread = rng.normal(0, 2, (200_000, 1)), rng.lognormal(-0.5, 1, (200_000, 1))
    weights = scipy.special.softmax(
        scipy.stats.norm.logpdf(outcomes, centre, np.hypot(spread, 1)).sum(axis=1)
    )
    kept = rng.choice(len(weights), 50_000, p=weights)
    centre, spread, has_data = centre[kept], spread[kept], np.arange(45) < seen
    precision = spread**-2 + has_data
    mu = rng.normal((centre / spread**2 + np.pad(outcomes, (0, 45 - seen))) / precision, precision**-0.5)
    draws = agent._state.posterior.draw(20_000, Stream(0))
    draws[:, -1] = np.log(draws[:, -1])
    same_moments(draws, np.hstack([centre, mu, np.log(spread)]), 300)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize(("level", "noise", "vague"), [(5.0, 0.01, 100), (300.0, 1.0, 1000)])
def test_noise_far_below_its_prior(level, noise, vague):
    """The priors are all but flat here, so the reference is the textbook Student-t and scaled inverse chi-squared."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, vague, shape=4), pm.HalfNormal("sigma", vague))
    agent, rng = bb.Agent(bb.Bandit(model), seed=0), np.random.default_rng(0)
    outcomes = rng.normal(level, noise, (50, 4))
    agent.update(np.tile(np.arange(4), 50), outcomes.ravel())
    squares = ((outcomes - outcomes.mean(axis=0)) ** 2).sum()
    sigma = np.sqrt(squares / rng.chisquare(200 - 4 - 1, (50_000, 1)))
    exact = np.hstack([rng.normal(outcomes.mean(axis=0), sigma / np.sqrt(50)), sigma])
    same_moments(agent._state.posterior.draw(20_000, Stream(0)), exact, 300)


@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
def test_a_flat_prior_whose_data_are_far_from_zero():
    rng = np.random.default_rng(0)
    outcomes = rng.normal([5e4, 5.1e4, 4.9e4], 2000, (10, 3))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=3), 2000, observed=outcomes)
    exact = rng.normal(outcomes.mean(axis=0), 2000 / np.sqrt(10), (50_000, 3))
    same_moments(bb.Agent(bb.Bandit(model), seed=0)._state.posterior.draw(20_000, Stream(0)), exact, 300)


def test_tempering_from_a_flat_priors_stand_in():
    """Moves would hide a wrong weight, so it is checked directly. The stand-in's scale is the mode, 50."""
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=2), 1, observed=[[49.0, -49.0], [51.0, -51.0]])
    problem, z = bb.Bandit(model)._problem, np.random.default_rng(0).normal(0, 80, (20, 2))
    start, end = (
        problem.density.given(problem.observed.emptied(), len(z), power)(z)[0] for power in (0.0, 1.0)
    )
    assert np.ptp(start - scipy.stats.cauchy(0, 50).logpdf(z).sum(axis=1)) < 1e-6
    np.testing.assert_allclose(problem.density.log_rest(z), end - start)


def hierarchy_problem(written):
    with pm.Model() as model:
        pm.Normal("y", written(pm.Normal("centre"), pm.HalfNormal("spread")), 1)
    return bb.Bandit(model)._problem


# The coefficients at a centre of 2 and a spread of 3: location, scale, intercept and slope.
HIERARCHIES = {
    "centred": (lambda c, s: pm.Normal("x", c, s, shape=3), [2, 3, 0, 1]),
    "non-centred": (lambda c, s: c + s * pm.Normal("x", shape=3), [0, 1, 2, 3]),
    "half-centred": (lambda c, s: c - pm.StudentT("x", nu=4, sigma=s, shape=3), [0, 3, 2, -1]),
    "by group": (lambda c, s: c + pm.Normal("x", 1, 2, shape=3)[[2, 0, 1, 0]] / s, [1, 2, 2, 1 / 3]),
    "on the log scale": (lambda c, s: pm.LogNormal("x", c, s, shape=3), [2, 3, 0, 1]),
}


@pytest.mark.parametrize("name", HIERARCHIES)
def test_a_layer_is_read_from_the_graph(name):
    written, expected = HIERARCHIES[name]
    hierarchy = hierarchy_problem(written).density.hierarchy
    found = hierarchy.coefficients(np.array([[2, np.log(3), 0.1, 0.2, 0.3]]))
    np.testing.assert_allclose(found[:, :, 0].T, [expected] * 3)
    assert hierarchy.entries.tolist() == [2, 3, 4]
    assert np.flatnonzero(hierarchy.centres).tolist() == [0]
    assert np.flatnonzero(hierarchy.spreads).tolist() == [1]


@pytest.mark.parametrize("name", HIERARCHIES)
def test_partial_centring_s_jacobian_and_gradient_match_differences(name):
    hierarchy = hierarchy_problem(HIERARCHIES[name][0]).density.hierarchy
    centring = PartlyCentred(
        hierarchy, Fit(*(np.c_[each] for each in ([0.5, 1.0, 9.0], [1.0, 2.0, -3.0], [True, False, True])))
    )
    w = np.random.default_rng(0).normal(size=(20, 5))
    z = centring.restore(w)
    np.testing.assert_allclose(centring.standardise(z), w)
    steps = 1e-6 * np.eye(5)
    matrices = np.stack([centring.restore(w + h) - centring.restore(w - h) for h in steps], axis=2) / 2e-6
    log_jacobian = np.linalg.slogdet(matrices)[1]
    np.testing.assert_allclose(centring.log_stretch(z).sum(axis=1), log_jacobian, atol=1e-6)

    in_w = centring.log_density(lambda z: (np.sin(z).sum(axis=1), np.cos(z)), gradient=True)
    np.testing.assert_allclose(in_w(w)[0], np.sin(z).sum(axis=1) + log_jacobian, atol=1e-6)
    differences = np.column_stack([in_w(w + h)[0] - in_w(w - h)[0] for h in steps]) / 2e-6
    np.testing.assert_allclose(in_w(w)[1], differences, atol=1e-5)


@pytest.mark.parametrize("name", ["centred", "non-centred"])
def test_partial_centring_makes_normal_arms_standard_normal(name):
    """Whatever the hyperparameters, so the gradient of the log density in an arm's entry is minus that entry."""
    problem = hierarchy_problem(HIERARCHIES[name][0])
    rows = Rows.once(np.arange(3), np.array([[1.0], [2.0], [4.0]]), problem.contexts.nothing)
    target = Target(problem, rows.scaled(np.array([0.1, 1.0, 1000.0])))
    w = np.random.default_rng(0).normal(size=(50, 5))
    in_w = centring_of_one(target, w).log_density(target.log_density(len(w), gradient=True), gradient=True)
    np.testing.assert_allclose(in_w(w)[1][:, 2:], -w[:, 2:], atol=1e-6)


def test_a_jump_s_proposal_has_the_density_that_it_claims():
    rng = np.random.default_rng(0)
    in_the_mode = rng.normal(size=(20_000, 3)) @ np.array([[1, 0.5, 0], [0, 2, 1], [0, 0, 3]])
    component = Component(Mode(in_the_mode, AsWritten()), np.arange(3))
    draws = component.redraw(in_the_mode, rng)
    shape = np.cov(in_the_mode.T, bias=True)
    expected = scipy.stats.multivariate_t(in_the_mode.mean(axis=0), shape, df=8).logpdf(draws)
    assert np.ptp(component.log_density(draws) - expected) < 1e-3
    centred = draws - in_the_mode.mean(axis=0)
    squares = (centred * np.linalg.solve(shape, centred.T).T).sum(axis=1)
    assert scipy.stats.kstest(squares / 3, scipy.stats.f(3, 8).cdf).pvalue > 1e-3
