"""One contract for every law of independent arms, against the model's own draws and the exact engine's updates."""

import numpy as np
import pymc as pm
import pytest
from support import assert_mean, each_once

import bayesband as bb
from bayesband.bounds.width import margins
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.laws import selected
from bayesband.posteriors.conjugate.posterior import Conjugate

NO_CONTEXT = np.empty((1, 0))
TWO = np.array([1.0, 2.5])


def unknown_noise():
    variance = pm.InverseGamma("variance", 5 * TWO, 3)
    pm.Normal("y", pm.Normal("mean", TWO, pm.math.sqrt(variance / 2)), pm.math.sqrt(3 * variance))


MODELS = {
    "rates": lambda: pm.Binomial("y", 3, pm.Beta("p", 0.7 * TWO, 4)),
    "measurements": lambda: pm.Normal("y", pm.Normal("mean", TWO, TWO), 3),
    "unknown noise": unknown_noise,
    "counts": lambda: pm.Poisson("y", TWO * pm.Gamma("rate", 0.8 * TWO, 2)),
    "waits": lambda: pm.Gamma("y", 2, TWO * pm.Gamma("rate", 9 * TWO, 2)),
}


def law_of(posterior):
    arms = posterior.independent_arms(NO_CONTEXT)
    return families.of_state(type(arms.state)).law(arms.state.table, arms.design, arms.sign)


@pytest.mark.parametrize(("name", "goal"), each_once(MODELS, ["max", "min"]))
def test_every_law_keeps_the_contract(name, goal):
    with pm.Model() as model:
        MODELS[name]()
    problem = problem_of(bb.Bandit(model, reward="y", goal=goal))
    rng = np.random.default_rng(0)
    law = law_of(Conjugate(problem))
    theta = problem.draw_prior(200_000, rng)
    means = problem.means(theta, NO_CONTEXT)
    assert_mean(means, law.mean())
    assert_mean((means - law.mean()) ** 2, law.variance())
    noise = problem.sign * problem.draw_outcomes(theta, NO_CONTEXT, rng)[..., 0] - means
    assert_mean(noise**2, law.variance() * law.pulls())
    for level in (law.mean() + np.sqrt(law.variance()), law.mean() - 9):
        chance, excess = law.above(level)
        assert_mean(means > level, chance, 1e-5)
        assert_mean(np.maximum(means - level, 0), excess)
    found = margins(law, 0.01, np.full(2, -0.01))
    assert_mean(np.maximum(means - law.mean() - found, 0), 0.01, 3e-5)

    def figures(posterior, true):
        error = (true - posterior.mean()) ** 2
        return np.concatenate([error, posterior.variance(), np.log(posterior.variance()) ** 2], axis=-1)

    updated = []
    for one, true in zip(theta[:1500, None], means, strict=False):
        values = problem.draw_outcomes(one, NO_CONTEXT, rng, 4).reshape(-1, 1)
        posterior = Conjugate(problem)
        posterior.condition(Rows.once(np.tile([0, 1], 4), values, NO_CONTEXT), Stream(0))
        updated.append(figures(law_of(posterior), true))
    true, simulated = selected(law, np.tile([0, 1], (200_000, 1))).after(np.full((200_000, 2), 4.0), rng)
    assert_mean(updated, figures(simulated, true).mean(axis=0), 1e-10)
    assert_mean(simulated.variance(), law.variance() * law.pulls() / (law.pulls() + 4), 1e-10)
