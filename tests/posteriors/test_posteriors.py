"""Posteriors against values obtained another way, and one contract over every engine."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import scipy.special
import scipy.stats
import zoo
from support import assert_mean, beta_arms, flat, hierarchical_logit, in_ci, normal_arms, same_moments, slow

import bayesband as bb
from bayesband.core.rows import Rows
from bayesband.numerics.stream import Stream

ENGINES = [
    "conjugate",
    "quadrature",
    "smc",
    slow("nuts"),
    "advi",
    "fullrank_advi",
    "laplace",
]
GAUSSIAN = normal_arms([0, 1, -1], [1, 2, 0.5], 1.5)


@pytest.mark.parametrize("name", zoo.names("conjugate"))
def test_exact_updates_match_importance_sampling(name):
    """The reference weighs draws of the prior by PyMC's likelihood, and knows nothing of conjugacy."""
    bandit = zoo.make(name)[1]
    problem, rng = bandit._problem, np.random.default_rng(0)
    prior = problem.parameters.completer([])(np.zeros((40_000, problem.parameters.size)), rng)
    arms, contexts = np.array([0, 1, 2, 0, 0]), problem.contexts.probes()[[0, 1, 2, 2, 0]]
    rows = Rows.once(arms, problem.outcomes.draw(prior[:1], contexts, rng, 5)[np.arange(5), arms], contexts)
    rows = rows._replace(weights=np.array([1.0, 2, 1, 1, 1]))
    weights = scipy.special.softmax(problem.total_log_likelihood(prior, rows))
    posterior = bb.Agent(bandit)._state.posterior
    posterior.condition(rows, None)
    draws = posterior.draw(40_000, Stream(0))
    for figure in (np.arcsinh, lambda x: np.arcsinh(x) ** 2, lambda x: np.arcsinh(x * np.roll(x, 1, axis=1))):
        mean = weights @ figure(prior)
        assert_mean(figure(draws), mean, np.sqrt(weights**2 @ (figure(prior) - mean) ** 2))
    means = problem.means(draws, contexts[:1])
    assert_mean(
        posterior.draw_many_means(4000, contexts[:1], Stream(1)), means.mean(axis=0), means.std(axis=0) / 200
    )


def prior_beta(rng, size):
    return rng.beta([1, 2, 3], 2, (size, 3))


LOOK_ALIKES = {
    "potential": lambda rng, n: ((p := prior_beta(rng, n)), np.exp(-4 * p.sum(axis=1))),
    "truncated_prior": lambda rng, n: ((p := rng.beta(2, 2, (n, 3))), (p < 0.6).all(axis=1)),
    "rescaled": lambda rng, n: (0.5 * prior_beta(rng, n), 1),
    "hyperparameter": lambda rng, n: (rng.beta(1 + rng.exponential(1, (n, 1)), 2, (n, 3)), 1),
    "shared_in_part": lambda rng, n: ((p := prior_beta(rng, n)) * np.where([0, 1, 0], p[:, :1], 1), 1),
    "nonlinear_mean": lambda rng, n: ((mu := rng.normal(size=(n, 3))) + 0.1 * mu**3, 1),
    "ordered_prior": lambda rng, n: (np.sort(rng.normal(size=(n, 3)), axis=1), 1),
    "spike_and_slab": lambda rng, n: (rng.normal(0, 2, (n, 3)) * rng.integers(2, size=(n, 3)), 1),
}


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_get_the_right_posterior(name):
    means, weights = LOOK_ALIKES[name](np.random.default_rng(0), 400_000)
    agent, arms, outcomes = (
        bb.Agent(zoo.make(name)[1], inference="smc", seed=0),
        [0, 1, 2] * 5,
        [1, 0, 1, 1, 0, 0] * 2 + [1, 1, 1],
    )
    for arm, y in zip(arms, outcomes, strict=True):
        agent.update("ABC"[arm], y)
        p = means[:, arm]
        weights = weights * ((p if y else 1 - p) if means.min() >= 0 else np.exp(-0.5 * (y - p) ** 2))
    weights /= weights.sum()
    mean = weights @ means
    spread = np.sqrt(weights @ (means - mean) ** 2)
    np.testing.assert_array_less(np.abs(agent.summary()["mean"] - mean), 4 * spread / np.sqrt(1000))


@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_keeps_the_contract(engine, tmp_path):
    agent, rng = bb.Agent(GAUSSIAN, inference=engine, seed=0), np.random.default_rng(0)
    assert agent.inference.exact == (engine in ("conjugate", "quadrature"))
    arms, outcomes = rng.integers(3, size=240), rng.normal(4, 1.5, 240)  # Far from the prior.
    agent.update(arms[:200], outcomes[:200])
    for arm, y in zip(arms[200:], outcomes[200:], strict=True):
        agent.update(arm, y)
    precision = np.array([1, 0.25, 4]) + np.bincount(arms) / 2.25
    mean = (np.array([0, 0.25, -4]) + np.bincount(arms, outcomes) / 2.25) / precision
    exact = rng.normal(mean, precision**-0.5, (200_000, 3))
    same_moments(agent._state.posterior.draw(4000, Stream(0)), exact, 300)
    idata = agent.to_inference_data(500, 2, log_likelihood=True, log_prior=True)
    same_moments(flat(idata, "mu"), exact, 400)
    assert (az.summary(idata)["r_hat"].astype(float) < 1.05).all()
    np.testing.assert_allclose(
        idata["log_likelihood"]["y"][0, 0], scipy.stats.norm.logpdf(outcomes, flat(idata, "mu")[0, arms], 1.5)
    )
    np.testing.assert_allclose(
        idata["log_prior"]["mu"][0, 0], scipy.stats.norm.logpdf(flat(idata, "mu")[0], [0, 1, -1], [1, 2, 0.5])
    )
    shares = agent.allocation().to_numpy()
    assert_mean(np.eye(3)[agent.choose(4000)], shares, known_error=1e-3)
    with pytest.raises(bb.DataError):
        agent.update([0, 1], [1.0, np.nan])
    assert len(agent.history) == 240

    agent.save(tmp_path / "agent.nc")
    twin = bb.Agent.load(tmp_path / "agent.nc", GAUSSIAN)
    twin.information(), twin.summary()  # Asking changes no later choice.
    for y in rng.normal(5, 1.5, 60):
        arm = agent.choose()
        assert twin.choose() == arm
        agent.update(arm, y), twin.update(arm, y)
    for policy in ("ids", "variance_ids", "top_two", "bayes_ucb"):
        other = bb.Agent.load(tmp_path / "agent.nc", GAUSSIAN, policy=policy)
        assert other.allocation().sel(arm=other.choose()) > 0


def test_enumeration_is_exact_and_recovers_a_buried_point():
    agent = bb.Agent(zoo.make("scenarios")[1], seed=0)
    agent.update(["A", "C"], [1, 0])
    weights = np.array([0.5 * 0.2 * 0.6, 0.3 * 0.7 * 0.6, 0.2 * 0.1 * 0.4])
    np.testing.assert_allclose(agent.allocation(), (weights / weights.sum())[[1, 0, 2]])
    agent.update("A", 0, trials=5000)
    agent.update("A", 20_000, trials=20_000)
    assert agent.choose() == "A"
    assert agent.inference.exact


def test_an_outcome_that_the_history_rules_out_is_refused():
    agent = bb.Agent(zoo.make("revealing")[1])
    agent.update("A", 0.25)
    with pytest.raises(bb.DataError, match='1 of arm "B" is impossible'):
        agent.update("B", 1)
    assert (agent.choose(), len(agent.history)) == ("C", 1)


def test_smc_tempers_through_a_day_of_counts():
    bandit = beta_arms([1, 1, 1])
    agent = bb.Agent(bandit, inference="smc", seed=0)
    agent.update([0, 1, 2], [100, 130, 5], trials=[1_000_000, 1_000_000, 10])
    exact = np.random.default_rng(0).beta([101, 131, 6], [999_901, 999_871, 6], (100_000, 3))
    same_moments(agent._state.posterior.draw(4000, Stream(0)), exact, 400)


def test_a_starved_engine_warns_once_and_arviz_sees_the_collapse():
    agent = bb.Agent(hierarchical_logit(10), inference=bb.SMC(particles=20, moves=0), seed=0)
    rng = np.random.default_rng(0)
    with pytest.warns(bb.InferenceWarning, match="more particles") as caught:
        for _ in range(300):
            agent.update(agent.choose(), int(rng.random() < 0.3))
    assert len(caught) == 1
    idata = agent.to_inference_data()
    assert not float(az.rhat(idata)["centre"]) < 1.1
    assert not bb.estimate_information(idata, agent.bandit).reliable


@pytest.mark.parametrize("engine", ["laplace", "advi"])
def test_a_poor_gaussian_approximation_warns(engine):
    with pm.Model() as model:
        spread = pm.LogNormal("spread", 0, 1.5)
        pm.Normal("y", pm.Normal("mu", 0, spread, shape=12), 1)
    agent = bb.Agent(bb.Bandit(model), inference=engine, seed=0)
    with pytest.warns(bb.InferenceWarning, match="smc"):
        agent.update(list(range(12)), np.linspace(-1, 1, 12))
        statistics = agent.to_inference_data()["sample_stats"]
    assert {"elbo", "pareto_k"} <= set(statistics.data_vars)


@pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
def test_mean_field_drops_correlations_and_full_rank_keeps_them():
    bandit, found = zoo.make("linear")[1], {}
    for engine in ("conjugate", "advi", "fullrank_advi"):
        agent = bb.Agent(bandit, inference=engine, seed=0)
        agent.update(["A", "B", "C"] * 20, np.linspace(0, 2, 60))
        idata = agent.to_inference_data()
        found[engine] = np.column_stack([flat(idata, "theta"), flat(idata, "shift")])
    same_moments(found["fullrank_advi"], found["conjugate"], 2000)
    assert (found["advi"].std(axis=0) < 0.9 * found["conjugate"].std(axis=0)).any()


def test_refit_every():
    agent = bb.Agent(GAUSSIAN, inference=bb.SMC(refit_every=2), seed=0)
    agent.update([0, 1, 2] * 100, np.zeros(300))
    before = agent._state.posterior.tuning["moves"]
    for _ in range(6):
        agent.update(0, 0.0)
    assert agent._state.posterior.tuning["moves"] == before + 3


def test_a_flat_prior_needs_data():
    def bandit(observed):
        with pm.Model() as model:
            pm.Normal("y", pm.Flat("mu", shape=2), 2, observed=observed)
        return bb.Bandit(model)

    with pytest.raises(bb.ModelError, match="improper"):
        bb.Agent(bandit(None))
    draws = bb.Agent(bandit([500.0, -3.0]), seed=0)._state.posterior.draw(4000, Stream(0))
    same_moments(draws, np.random.default_rng(0).normal([500, -3], 2, (100_000, 2)), 400)


@pytest.mark.parametrize(
    "outcome",
    [
        lambda mu: pm.Bernoulli("y", logit_p=mu, observed=[[1, 0], [1, 1]]),
        in_ci(lambda mu: pm.Normal("y", mu + mu[::-1], observed=[4.0, 3.0])),
    ],
    ids=["no failure", "only the sum is seen"],
)
def test_an_improper_posterior_is_refused(outcome):
    with pm.Model() as model:
        outcome(pm.Flat("mu", shape=2))
    with pytest.raises(bb.ModelError, match=r'"mu" is improper.*more data'):
        bb.Agent(bb.Bandit(model), seed=0)


def test_an_improper_prior_on_a_positive_parameter():
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfFlat("rate", shape=2), observed=[4, 30])
    draws = bb.Agent(bb.Bandit(model), seed=0)._state.posterior.draw(4000, Stream(0))
    same_moments(draws, np.random.default_rng(0).gamma([5, 31], 1, (100_000, 2)), 400)


@pytest.mark.parametrize(
    ("inference", "message"),
    [("gibbs", "unknown inference"), ("enumeration", "discrete and bounded"), ("laplace", "discrete")],
)
def test_an_engine_that_cannot_serve_is_refused(inference, message):
    with pytest.raises(bb.BayesbandError, match=message):
        bb.Agent(zoo.make("spike_and_slab")[1], inference=inference)
