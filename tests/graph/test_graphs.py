"""The functions built from a model, against PyMC's own and against closed forms."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.stats
import zoo
from support import assert_mean, in_ci, slow

import bayesband as bb
from bayesband.core.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore:No safe default transform")
SLOW = {"correlated", "hurdle_counts", "truncated", "zero_inflated", "gaussian_process"}
NAMES = [
    slow(name) if name in SLOW else in_ci(name) if name in ("softmax", "mixture") else name
    for name in zoo.MODELS
]


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_read_as_pymc_reads_it(name):
    model, bandit = zoo.make(name)
    problem, rng = bandit._problem, np.random.default_rng(0)
    assert bb.Agent(bandit, seed=0).inference.method == zoo.MODELS[name][1]
    density, context = problem.density, problem.contexts.probes()[2:]
    z = density.draw_base(8, rng)
    theta = density.constrain(z)
    pulls = problem.outcomes.draw(theta[:1], context, rng, 4000)
    rewards = problem.reward.realised(theta[:1], context, pulls)
    assert_mean(rewards, problem.means(theta[:1], context)[0], known_error=1e-3)

    values = {**problem.parameters.layout.named(theta[0]), **problem.outcomes.entry.named(pulls[0])}
    for key, value in problem.contexts.layout.named(context[0]).items():
        model[key].set_value(value.astype(model[key].dtype))
    given = {model[key]: pt.constant(value.astype(model[key].dtype), key) for key, value in values.items()}
    terms = {value.name: term for value, term in pm.logprob.conditional_logp(given).items()}
    graph = sum(terms[key].reshape((3, -1)).sum(1) for key in problem.outcomes.channels)
    expected = pytensor.function([], graph, mode=pytensor.compile.mode.Mode("py", None))()
    rows = Rows.once(np.array([2, 0, 1, 2]), pulls[0, [2, 0, 1, 2]], context)
    for some in (slice(4), slice(1)):
        found = problem.log_likelihood(theta, rows.take(some))[0]
        np.testing.assert_allclose(found, expected[rows.arms[some]], rtol=1e-5, atol=1e-6)

    if not density.discrete.any():
        step = 1e-6 * rng.normal(size=density.size)
        change = (density.log_posterior(z + step, rows) - density.log_posterior(z - step, rows)) / 2
        np.testing.assert_allclose(density.with_gradient(z, rows)[1] @ step, change, rtol=1e-4, atol=1e-11)


def one_parameter(outcome, reward=None):
    with pm.Model() as model:
        y = outcome(pm.Normal("mu", shape=2))
        if reward:
            pm.Deterministic("reward", reward(y))
    return bb.Bandit(model, "y", reward="reward" if reward else None)._problem


MU = np.array([-0.7, 1.3])
norm = scipy.stats.norm


@pytest.mark.parametrize(
    ("outcome", "reward", "expected"),
    [
        (lambda m: pm.Censored("y", pm.Normal.dist(m, 1), 0, None), None, MU * norm.cdf(MU) + norm.pdf(MU)),
        (lambda m: pm.TruncatedNormal("y", m, 1, lower=0), None, MU + norm.pdf(MU) / norm.cdf(MU)),
        (
            lambda m: pm.Censored("y", pm.Normal.dist(m, 2), -1, 1),
            None,
            [norm(m, 2).expect(lambda y: np.clip(y, -1, 1)) for m in MU],
        ),
        (
            lambda m: pm.TruncatedNormal("y", m, 0.1, lower=-9, upper=-5),
            None,
            scipy.stats.truncnorm.mean((-9 - MU) / 0.1, (-5 - MU) / 0.1, MU, 0.1),
        ),
        (
            lambda m: pm.Censored("y", pm.Exponential.dist(pt.exp(m)), None, 1),
            None,
            -np.expm1(-np.exp(MU)) / np.exp(MU),
        ),
        (
            lambda m: pm.CustomDist("y", m, logp=lambda y, m: pm.logp(pm.Exponential.dist(pt.exp(m)), y)),
            None,
            np.exp(-MU),
        ),
        (lambda m: pm.HurdleLogNormal("y", 0.1, m, 0.5), lambda y: y.astype("bool"), [0.1, 0.1]),
        (lambda m: pm.Censored("y", pm.Poisson.dist(pt.exp(m)), None, 1), None, -np.expm1(-np.exp(MU))),
        (lambda m: pm.HurdleLogNormal("y", 0.3, m, 0.5), None, 0.3 * np.exp(MU + 0.125)),
        (lambda m: pm.Normal("y", 1000 + m, 0.01), lambda y: pt.switch(y > 999.3, 1.0, 0.0), [0.5, 1]),
        (lambda m: pm.Normal("y", m, 2), pt.exp, np.exp(MU + 2)),
        (
            lambda m: pm.Poisson("y", 300 * pt.exp(m)),
            lambda y: y**2,
            300 * np.exp(MU) + (300 * np.exp(MU)) ** 2,
        ),
        (lambda m: pm.Beta("y", 0.3, pt.exp(m)), pt.sqr, 0.39 / (0.3 + np.exp(MU)) / (1.3 + np.exp(MU))),
        (
            lambda m: pm.CustomDist("y", m, logp=lambda y, m: pm.logp(pm.StudentT.dist(1.5, mu=m), y)),
            None,
            MU,
        ),
    ],
)
def test_expected_rewards_match_closed_forms(outcome, reward, expected):
    problem = one_parameter(outcome, reward)
    np.testing.assert_allclose(problem.means(MU[None], problem.contexts.nothing)[0], expected, rtol=2e-4)


@pytest.mark.parametrize(
    "outcome",
    [
        lambda m: pm.Cauchy("y", m, 1),
        lambda m: pm.HalfCauchy("y", pt.exp(m)),
        lambda m: pm.StudentT("y", nu=1, mu=m),
        lambda m: pm.Pareto("y", pt.exp(m), 1),
        lambda m: pm.Censored("y", pm.Cauchy.dist(m, 1), 0, None),
        lambda m: pm.CustomDist("y", m, logp=lambda y, m: pm.logp(pm.Cauchy.dist(m, 1), y)),
    ],
)
def test_an_infinite_mean_is_refused(outcome):
    with pytest.raises(bb.ModelError, match="not finite"):
        one_parameter(outcome)


def test_a_reward_of_two_outcomes_says_that_it_is_simulated():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        pm.Deterministic("best", pt.maximum(pm.Normal("u", mu, 1), pm.Normal("v", mu, 1)))
    bandit = bb.Bandit(model, ["u", "v"], reward="best")
    assert "approximate" in bb.Agent(bandit).inference.reason
    found = bandit._problem.means(MU[None], np.empty((1, 0)))[0]
    np.testing.assert_allclose(found, MU + 1 / np.sqrt(np.pi), atol=4 / np.sqrt(2000))


def test_extreme_logits_keep_their_likelihood():
    problem = one_parameter(lambda m: pm.Bernoulli("y", logit_p=m))
    rows = Rows.once(np.array([0, 1, 0]), np.array([[0.0], [1.0], [1.0]]), problem.contexts.nothing)
    np.testing.assert_allclose(
        problem.log_likelihood(np.array([[40.0, -40.0]]), rows)[0], [-40, -40, 0], atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "obstacle"),
    [
        ("potential", "Potential"),
        ("truncated_prior", "Truncated"),
        ("rescaled", "function of the parameters"),
        ("hyperparameter", 'hyperparameter "a"'),
        ("hidden_by_zeros", "not affine"),
    ],
)
def test_the_reason_names_the_obstacle(name, obstacle):
    bandit = zoo.make(name)[1]
    with pytest.raises(bb.ModelError, match=obstacle):
        bb.Agent(bandit, inference="conjugate")


def test_extreme_logits_keep_their_gradient():
    problem = one_parameter(lambda m: pm.Binomial("y", 2, pm.math.invlogit(m)))
    rows = Rows.once(np.array([0, 1]), np.array([[0.0], [2.0]]), problem.contexts.nothing)
    value, gradient = problem.density.with_gradient(np.array([[40.0, -40.0]]), rows)
    np.testing.assert_allclose([*value, *gradient[0]], [-1600 - np.log(2 * np.pi) - 160, -42, 42])


FAMILIES = {
    "AsymmetricLaplace": {"kappa": 2, "mu": 1, "b": 3},
    "Beta": {"alpha": 2, "beta": 5},
    "BetaBinomial": {"n": 7, "alpha": 2, "beta": 5},
    "DiscreteUniform": {"lower": 2, "upper": 7},
    "ExGaussian": {"mu": 1, "sigma": 2, "nu": 3},
    "Exponential": {"lam": 3},
    "Gamma": {"mu": 3, "sigma": 2},
    "Geometric": {"p": 0.3},
    "Gumbel": {"mu": 1, "beta": 2},
    "HalfNormal": {"sigma": 2},
    "HalfStudentT": {"nu": 5, "sigma": 2},
    "HyperGeometric": {"N": 20, "k": 7, "n": 5},
    "InverseGamma": {"alpha": 5, "beta": 2},
    "Kumaraswamy": {"a": 2, "b": 5},
    "Laplace": {"mu": 1, "b": 2},
    "LogNormal": {"mu": 1, "sigma": 0.5},
    "Logistic": {"mu": 1, "s": 2},
    "NegativeBinomial": {"mu": 3, "alpha": 2},
    "Pareto": {"alpha": 5, "m": 2},
    "Rice": {"nu": 3, "sigma": 2},
    "SkewNormal": {"mu": 1, "sigma": 2, "alpha": 3},
    "SkewStudentT": {"a": 4, "b": 2, "mu": 1, "sigma": 2},
    "Triangular": {"lower": 1, "c": 2, "upper": 7},
    "Uniform": {"lower": 1, "upper": 7},
    "VonMises": {"mu": 3, "kappa": 1},
    "Wald": {"mu": 1, "lam": 2, "alpha": 5},
    "Weibull": {"alpha": 2, "beta": 3},
}


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", FAMILIES)
def test_each_familys_mean_matches_its_draws(name):
    problem = one_parameter(lambda _: getattr(pm, name)("y", **FAMILIES[name], shape=2))
    draws = problem.outcomes.draw(MU[None], problem.contexts.nothing, np.random.default_rng(0), 20_000)
    assert_mean(draws[..., 0], problem.means(MU[None], problem.contexts.nothing)[0])
