"""Simulation-based calibration of SMC and quadrature (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

If θ comes from the prior and the data from θ, then θ's rank among draws from the posterior is uniform.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytest
import scipy.stats

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.numerics.stream import Stream

pytestmark = pytest.mark.slow

DATA_SETS = 100
DRAWS = 199
LAST_PULLS = 4  # They come one at a time, after the rest have come at once.
LEVEL = 0.001  # The chance that a right engine fails a model.
TAIL = 0.025


def shared_noise():
    pm.Normal("y", pm.Normal("mu", 0, 10, shape=2), pm.HalfCauchy("noise", 5))


def noise_by_arm():
    pm.Normal("y", pm.Normal("mu", 0, 10, shape=2), pm.HalfCauchy("noise", 5, shape=2))


def centred():
    mu = pm.Normal("mu", pm.Normal("centre", 0, 100), pm.HalfCauchy("spread", 25), shape=8)
    pm.Normal("y", mu, np.linspace(4, 6, 8))


def non_centred():
    offset = pm.Normal("offset", shape=5)
    pm.Bernoulli("y", logit_p=pm.Normal("centre", 0, 1.5) + pm.HalfNormal("spread", 1) * offset)


def student_t():
    pm.StudentT("y", nu=3, mu=pm.Normal("mu", 0, 5, shape=3), sigma=pm.HalfNormal("noise", 2))


def log_normal():
    pm.LogNormal("y", pm.Normal("mu", 0, 1, shape=3), pm.HalfNormal("noise", 1))


def negative_binomial():
    mean = pm.math.exp(pm.Normal("log_mean", 2, 1, shape=3))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("shape", 3, 1))


def beta_hierarchy():
    mean = pm.Beta("mean", 4, 4)
    size = pm.Gamma("size", 8, 0.4)
    pm.Bernoulli("y", pm.Beta("p", mean * size, (1 - mean) * size, shape=4))


def poisson_hierarchy():
    rate = pm.LogNormal("rate", pm.Normal("centre", 1, 1), pm.HalfNormal("spread", 0.7), shape=5)
    pm.Poisson("y", rate)


def two_modes():
    pm.Normal("y", pm.NormalMixture("mu", [0.8, 0.2], [0, 3], 0.05, shape=3), 2)


def outliers():
    pm.StudentT("y", nu=1.5, mu=pm.StudentT("mu", nu=3, sigma=5, shape=3), sigma=0.3)


def slabs():
    pm.Normal("y", pm.Bernoulli("acts", 0.5, shape=3) * pm.Normal("effect", shape=3), 1)


def shared_switch():
    pm.Normal("y", pm.Normal("b") + pm.Bernoulli("differs", 0.5) * pm.Normal("effect") * np.arange(3), 1)


def many_switches():
    effect = pm.Bernoulli("acts", 0.5, shape=6) * pm.Normal("effect", shape=6)
    pm.Normal("y", pm.Normal("b") + effect, 1)


def gallery(name):
    return lambda: getattr(bb.gallery, name).bandit(list("ABCD"))


class Case(NamedTuple):
    """Each arm has `pulls` outcomes; if the model is of trials, each is a count of successes in `trials`."""

    model: Callable
    pulls: int = 1
    trials: int | None = None


CASES = {
    "shared noise": Case(shared_noise, pulls=20),
    "noise by arm": Case(noise_by_arm, pulls=10),
    "centred": Case(centred),
    "non-centred": Case(non_centred, trials=100_000),
    "Student-t": Case(student_t, pulls=8),
    "log-normal": Case(log_normal, pulls=8),
    "negative binomial": Case(negative_binomial, pulls=8),
    "Beta hierarchy": Case(beta_hierarchy, trials=100),
    "Poisson hierarchy": Case(poisson_hierarchy, pulls=3),
    "a shared switch": Case(shared_switch, pulls=10),
    "many switches": Case(many_switches, pulls=4),
}
INDEPENDENT = {
    "two modes": Case(two_modes, pulls=4),
    "outliers": Case(outliers, pulls=3),
    "slabs": Case(slabs, pulls=4),
    "a billion trials": Case(gallery("heavy_tailed"), trials=10**9),
}
CASES |= INDEPENDENT
# Every model of the gallery that is not conjugate, and those that quadrature can take too.
GALLERY = {
    "smc": [
        "hierarchical_logit",
        "heavy_tailed",
        "dose_response",
        "revenue",
        "contextual_logistic",
        "periodic",
    ],
    "quadrature": ["heavy_tailed", "bernoulli", "counts", "gaussian"],
}


def feed(agent, case, theta, rng):
    problem = agent.bandit._problem
    arms = np.arange(len(problem.arms))
    if case.trials:
        successes = rng.binomial(case.trials, problem.means(theta, problem.contexts.nothing)[0])
        return agent.update(agent.bandit.arms, successes, trials=[case.trials] * len(arms))
    arms = np.tile(arms, case.pulls)
    contexts = rng.choice(problem.traits.probe_contexts, len(arms))
    rows = Rows.once(
        arms, problem.draw_outcomes(theta, contexts, rng, len(arms))[np.arange(len(arms)), arms], contexts
    )
    posterior, stream = agent._state.posterior, Stream(int(rng.integers(2**32)))
    for some in [rows.take(slice(-LAST_PULLS)), *rows.take(slice(-LAST_PULLS, None)).pieces(1)]:
        posterior.condition(some, stream)


def ranks(case, engine):
    """On (0, 1), with a row for each data set and a column for each parameter and each arm's mean.

    Beside them is the number of data sets on which the engine reported trouble.
    """
    if case.model.__name__ == "<lambda>":
        bandit = case.model()
    else:
        with pm.Model() as model:
            case.model()
        bandit = bb.Bandit(model)
    problem = bandit._problem
    rng = np.random.default_rng(0)
    truths = problem.parameters.completer([])(np.zeros((DATA_SETS, problem.parameters.size)), rng)
    found, troubles = [], 0
    for seed, truth in enumerate(truths[:, None]):
        agent = bb.Agent(bandit, inference=engine, seed=seed)
        feed(agent, case, truth, rng)
        theta = np.vstack([truth, agent._state.posterior.draw(DRAWS, Stream(seed))])
        values = np.hstack([theta, problem.means(theta, problem.traits.probe_contexts[:1])])
        below, tied = ((values[1:] < values[0]).sum(axis=0), (values[1:] == values[0]).sum(axis=0))
        found.append((below + rng.random(len(tied)) * (tied + 1)) / (DRAWS + 1))
        troubles += bool(agent._state.posterior.findings)
    return np.array(found), troubles


def uniformity(ranks):
    """The least p-value, with Bonferroni's correction, of tests of each column's whole shape and of its tails."""
    whole = scipy.stats.kstest(ranks, "uniform", axis=0).pvalue
    in_tails = (np.minimum(ranks, 1 - ranks) < TAIL).sum(axis=0)
    tails = scipy.stats.binom.sf(in_tails - 1, len(ranks), 2 * TAIL)
    return min(whole.min(), tails.min()) * (len(whole) + len(tails))


def assert_calibrated(case, engine):
    found, troubles = ranks(case, engine)
    assert uniformity(found) > LEVEL and not troubles


@pytest.mark.parametrize(
    ("name", "engine"), [*((name, "smc") for name in CASES), *((name, "quadrature") for name in INDEPENDENT)]
)
def test_ranks_are_uniform_on_hard_posteriors(name, engine):
    assert_calibrated(CASES[name], engine)


@pytest.mark.parametrize(
    ("name", "engine"), [(name, engine) for engine, names in GALLERY.items() for name in names]
)
def test_ranks_are_uniform_on_the_gallery(name, engine):
    assert_calibrated(Case(gallery(name), pulls=50), engine)


@pytest.mark.parametrize("name", ["shared noise", "centred", "non-centred"])
def test_starved_moves_fail_the_calibration(name):
    with warnings.catch_warnings(action="ignore", category=bb.InferenceWarning):
        assert uniformity(ranks(CASES[name], bb.SMC(moves=0))[0]) < LEVEL
