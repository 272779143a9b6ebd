"""SMC on posteriors with a far mode or a narrow neck, against grids in which the means are integrated out."""

import functools
import pickle
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from support import flat, in_ci

import bayesband as bb
from bayesband.numerics.stream import Stream
from bayesband.posteriors.smc.modes import jumps

# Where the prior's mode holds the mass, the data do contradict the model.
pytestmark = pytest.mark.filterwarnings(
    "error::bayesband.InferenceWarning",
    "ignore:the data contradict the model",
    "ignore:the outcomes have too little",
)

PARTICLES = 1000
SCALES = np.geomspace(1e-6, 1e4, 6000)
FAR = 30.0  # A noise above this explains the data without moving the means to them.


def assert_share(found, expected, draws=PARTICLES):
    """Within four binomial standard errors, and one draw."""
    error = np.sqrt(np.abs(expected * (1 - expected)) / draws)
    np.testing.assert_array_less(np.abs(found - expected), 4 * error + 1 / draws)


def chance(agent, name, event):
    """Under the weighted particles that the agent acts on."""
    posterior = agent._state.posterior
    return posterior.weights @ event(posterior.model.parameters.layout.named(posterior.points.theta)[name])


def log_prior(distribution):
    """Of the cells of `SCALES`."""
    return distribution.logpdf(SCALES) + np.log(SCALES)


def noise_bandit(arms=2, by_arm=False, observed=None):
    with pm.Model() as model:
        noise = pm.HalfCauchy("noise", 5, shape=arms if by_arm else ())
        pm.Normal("y", pm.Normal("mu", 0, 10, shape=arms), noise, observed=observed)
    return bb.Bandit(model)


shared_noise = functools.cache(noise_bandit)


def outcomes_near(level, arms=2):
    """With the axes (pull, arm)."""
    return np.random.default_rng(0).normal(level + np.linspace(0, 2, arms), 2, (20, arms))


def give_all(agent, outcomes):
    agent.update(np.tile(np.arange(outcomes.shape[1]), len(outcomes)), outcomes.ravel())
    return agent


class NoiseGrid(NamedTuple):
    """The posterior of a shared noise over `SCALES`, and each arm's mean and variance given it."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, outcomes_by_arm):
        counts = np.array([[len(each)] for each in outcomes_by_arm])
        totals = np.array([[each.sum()] for each in outcomes_by_arm])
        averages = totals / np.maximum(counts, 1)
        squares = sum(
            ((each - average) ** 2).sum() for each, average in zip(outcomes_by_arm, averages, strict=True)
        )
        marginal = SCALES**2 + 100 * counts
        by_arm = -(counts - 1) * np.log(SCALES) - (np.log(marginal) + counts * averages**2 / marginal) / 2
        log_weights = log_prior(scipy.stats.halfcauchy(0, 5)) + by_arm.sum(axis=0) - squares / SCALES**2 / 2
        return cls(scipy.special.softmax(log_weights), 100 * totals / marginal, 100 * SCALES**2 / marginal)

    @property
    def far_share(self):
        return self.weights[SCALES > FAR].sum()

    def assert_means(self, found):
        mean = self.means @ self.weights
        variance = (self.variances + (self.means - mean[:, None]) ** 2) @ self.weights
        np.testing.assert_array_less(np.abs(found - mean), 4 * np.sqrt(variance / PARTICLES))


def level_where(share, wanted):
    return scipy.optimize.brentq(lambda level: share(level) - wanted, 20, 200)


def contested_outcomes(wanted=0.3):
    return outcomes_near(level_where(lambda level: NoiseGrid.of(outcomes_near(level).T).far_share, wanted))


def far_share(agent):
    return chance(agent, "noise", lambda noise: noise > FAR)


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize(
    "outcomes",
    [outcomes_near(100), contested_outcomes(), outcomes_near(200)],
    ids=["the data's mode", "both modes", "the prior's mode"],
)
def test_each_mode_has_its_share(outcomes, observed):
    if observed:
        agent = bb.Agent(noise_bandit(observed=outcomes), seed=0)
    else:
        agent = give_all(bb.Agent(shared_noise(), seed=0), outcomes)
    grid = NoiseGrid.of(outcomes.T)
    assert_share(far_share(agent), grid.far_share)
    grid.assert_means(agent.summary()["mean"].to_numpy())


def test_every_rerun_weighs_the_modes():
    outcomes = contested_outcomes()
    idata = give_all(bb.Agent(shared_noise(), seed=0), outcomes).to_inference_data()
    by_chain = (idata["posterior"]["noise"] > FAR).mean("draw").to_numpy()
    assert_share(by_chain, NoiseGrid.of(outcomes.T).far_share)


@pytest.mark.parametrize("arms", [in_ci([0, 1] * 20), [0] * 20 + [1] * 20], ids=["in turn", "arm by arm"])
def test_the_shares_are_right_after_every_pull(arms):
    """Arm by arm, the mass goes to the data's mode, back to the prior's, and to the data's again."""
    agent = bb.Agent(shared_noise(), seed=0)
    outcomes = outcomes_near(100)
    pulls = [0, 0]
    for arm in arms:
        agent.update(arm, outcomes[pulls[arm], arm])
        pulls[arm] += 1
        grid = NoiseGrid.of([outcomes[: pulls[0], 0], outcomes[: pulls[1], 1]])
        # Between renewals the effective size may be half the particles, and a rare mode has few of them.
        assert_share(far_share(agent), np.clip(grid.far_share, 0.005, 0.995), PARTICLES / 2)
    grid.assert_means(agent.summary()["mean"].to_numpy())


def test_a_mode_that_takes_over_between_two_searches_is_seen_at_once():
    outcomes = np.random.default_rng(0).normal(299, 2, (100, 2))
    agent = give_all(bb.Agent(shared_noise(), seed=0), outcomes[:80])
    assert far_share(agent) > 0.999
    for pulls in range(81, 101):
        give_all(agent, outcomes[pulls - 1 : pulls])
        assert_share(
            far_share(agent), np.clip(NoiseGrid.of(outcomes[:pulls].T).far_share, 0.005, 0.995), PARTICLES / 2
        )
    assert far_share(agent) < 1e-9


def test_arms_with_their_own_noise_each_weigh_their_own_modes():
    outcomes = outcomes_near(126, arms=5)
    expected = np.array([NoiseGrid.of([each]).far_share for each in outcomes.T])
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 2
    assert_share(far_share(give_all(bb.Agent(noise_bandit(5, by_arm=True), seed=0), outcomes)), expected)


def test_heavy_tailed_outcomes_that_may_all_be_outliers():
    outcomes = np.array([[102.0, 104.0], [103.0, 105.0], [104.0, 106.0]])
    with pm.Model() as model:
        pm.StudentT("y", nu=4, mu=pm.Normal("mu", 0, 10, shape=2), sigma=1)
    agent = give_all(bb.Agent(bb.Bandit(model), inference="smc", seed=0), outcomes)
    mu = np.linspace(-60, 130, 4000)[:, None, None]
    log_weights = scipy.stats.norm.logpdf(mu[:, 0], 0, 10) + scipy.stats.t.logpdf(outcomes - mu, 4).sum(
        axis=1
    )
    expected = scipy.special.softmax(log_weights, axis=0)[mu.ravel() > 75].sum(axis=0)
    assert ((expected > 0.1) & (expected < 0.9)).all()
    assert_share(chance(agent, "mu", lambda mu: mu > 75), expected)


def test_counts_far_above_their_prior():
    counts = np.random.default_rng(0).poisson(3000, 40)
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("log_mean", 0, 0.45, shape=2))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("shape", 0.1))
    agent = give_all(bb.Agent(bb.Bandit(model), seed=0), counts.reshape(20, 2))
    log_mean = np.concatenate([np.arange(-2, 7.8, 0.05), np.arange(7.8, 8.2, 0.004)])[:, None]
    shape = np.geomspace(1e-4, 1e3, 200)
    by_arm = [
        sum(scipy.stats.nbinom.logpmf(count, shape, shape / (shape + np.exp(log_mean))) for count in each)
        + scipy.stats.norm.logpdf(log_mean, 0, 0.45)
        + np.log(np.gradient(log_mean, axis=0))
        for each in counts.reshape(20, 2).T
    ]
    weights = scipy.special.softmax(
        scipy.special.logsumexp(by_arm, axis=1).sum(axis=0) - 0.1 * shape + np.log(shape)
    )
    assert_share(chance(agent, "shape", lambda shape: shape > 3), weights[shape > 3].sum())


def test_weights_that_cannot_be_settled_are_reported(monkeypatch):
    monkeypatch.setattr(jumps, "_LEAST_SWEEPS", 10_000)
    agent = bb.Agent(shared_noise(), inference=bb.SMC(moves=2), seed=0)
    with pytest.warns(bb.InferenceWarning, match="could not settle their weights"):
        give_all(agent, contested_outcomes())


def test_trouble_in_refining_is_passed_on():
    posterior = bb.Agent(shared_noise(), inference=bb.SMC(particles=20), seed=0)._state.posterior
    twin = posterior.copy()
    twin._may_retry = False
    twin.refined(400, Stream(0))
    assert "collapse" in [finding.code for finding in twin.findings]
    assert not posterior.findings


@pytest.mark.ci
def test_a_saved_agent_keeps_watch_on_the_other_mode(tmp_path):
    outcomes = outcomes_near(100)
    agent = give_all(bb.Agent(shared_noise(), seed=0), outcomes[:10])
    agent.save(tmp_path / "agent.nc")
    copies = [bb.Agent.load(tmp_path / "agent.nc", shared_noise()), pickle.loads(pickle.dumps(agent))]
    copies[0].summary()  # Asking changes nothing.
    for each in (agent, *copies):
        for pair in outcomes[10:15]:
            each.update(0, pair[0])
            each.update(1, pair[1])
    for twin in copies:
        np.testing.assert_array_equal(twin._state.posterior.z, agent._state.posterior.z)
        np.testing.assert_array_equal(twin._state.posterior.weights, agent._state.posterior.weights)


def test_a_state_that_was_never_searched_is_searched_at_the_next_pull():
    outcomes = outcomes_near(100)
    agent = give_all(bb.Agent(shared_noise(), seed=0), outcomes)
    stuck = give_all(bb.Agent(shared_noise(), seed=0), outcomes_near(200))._state.posterior.state()
    posterior = agent._state.posterior
    state = posterior.state() | {name: stuck[name] for name in ("z", "theta", "weights")}
    posterior.restore({name: value for name, value in state.items() if not name.startswith("watch_")})
    assert far_share(agent) > 0.999
    agent.update(0, 100.0)
    assert far_share(agent) == 0


def spread_weights(estimates, variances, centre_scale, prior):
    """The posterior over `SCALES` of a Normal hierarchy's spread, with a Normal centre (Gelman et al., BDA3, 5.4)."""
    total = SCALES[:, None] ** 2 + variances
    precision = (1 / total).sum(axis=1) + centre_scale**-2.0
    squares = (estimates**2 / total).sum(axis=1) - (estimates / total).sum(axis=1) ** 2 / precision
    return scipy.special.softmax(
        log_prior(prior) - (np.log(total).sum(axis=1) + np.log(precision) + squares) / 2
    )


def assert_spread(agent, weights):
    """The particles, and the draws for a report, put the right share below each of the grid's quantiles."""
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    quantiles = np.interp(levels, np.cumsum(weights), SCALES)
    assert_share(chance(agent, "spread", lambda spread: spread[:, None] < quantiles), levels, PARTICLES / 2)
    draws = flat(agent.to_inference_data(), "spread")
    assert_share((draws[:, None] < quantiles).mean(axis=0), levels, len(draws) / 2)


@pytest.mark.parametrize("at_once", [True, in_ci(False)])
def test_a_centred_hierarchy_reaches_down_its_neck(at_once):
    rng = np.random.default_rng(0)
    errors = rng.uniform(4, 6, 8)
    outcomes = rng.normal(rng.normal(3, 0.5, 8), errors)
    with pm.Model() as model:
        mu = pm.Normal("mu", pm.Normal("centre", 0, 100), pm.HalfCauchy("spread", 25), shape=8)
        pm.Normal("y", mu, errors)
    agent = bb.Agent(bb.Bandit(model), seed=0)
    if at_once:
        give_all(agent, outcomes[None])
    else:
        for arm, outcome in enumerate(outcomes):
            agent.update(arm, outcome)
    assert_spread(agent, spread_weights(outcomes, errors**2, 100, scipy.stats.halfcauchy(0, 25)))


@pytest.mark.parametrize(("trials", "gap"), [in_ci(10**5, 0.2), (10**7, 0.2), in_ci(10**5, 0.002)])
def test_a_non_centred_hierarchy_with_much_data(trials, gap):
    """With so many trials, each logit's likelihood is Normal to well within the Monte Carlo error."""
    successes = np.random.default_rng(0).binomial(trials, scipy.special.expit(-1 + gap * np.arange(5)))
    with pm.Model() as model:
        offset = pm.Normal("offset", shape=5)
        pm.Bernoulli("y", logit_p=pm.Normal("centre", 0, 1.5) + pm.HalfNormal("spread", 1) * offset)
    agent = bb.Agent(bb.Bandit(model), seed=0)
    agent.update(np.arange(5), successes, trials=[trials] * 5)
    rates = successes / trials
    variances = 1 / (trials * rates * (1 - rates))
    assert_spread(agent, spread_weights(scipy.special.logit(rates), variances, 1.5, scipy.stats.halfnorm()))


@pytest.mark.parametrize("centred", [in_ci(True), False])
def test_a_hierarchy_reaches_far_data_by_its_centre_or_by_its_spread(centred):
    outcomes = np.random.default_rng(0).normal(40, 1, 8)
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 5)
        spread = pm.HalfCauchy("spread", 2)
        mu = (
            pm.Normal("mu", centre, spread, shape=8) if centred else centre + spread * pm.Normal("z", shape=8)
        )
        pm.Normal("y", mu, 0.5)
    agent = give_all(bb.Agent(bb.Bandit(model), seed=0), outcomes[None])
    expected = spread_weights(outcomes, np.full(8, 0.25), 5, scipy.stats.halfcauchy(0, 2))[SCALES < 4].sum()
    assert 0.2 < expected < 0.8
    assert_share(chance(agent, "spread", lambda spread: spread < 4), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::bayesband.InferenceWarning")
@pytest.mark.parametrize("seed", [2, 5])
def test_a_long_tail_is_not_taken_for_a_second_mode(seed):
    """Under a Beta hierarchy, groups with no successes have logits that reach into the hundreds."""
    with pm.Model() as model:
        mean, strength = pm.Beta("mean", 1, 1), pm.LogNormal("strength", 2.5, 1)
        pm.Binomial("y", 1, pm.Beta("p", mean * strength, (1 - mean) * strength, shape=71))
    agent = bb.Agent(bb.Bandit(model, goal="min"), seed=seed)
    for group, trials in enumerate([20] * 7 + [19] * 4 + [18, 18, 17]):
        agent.update([group], [0], trials=[trials])
    assert agent.history["y"].size == 14 and not agent._state.posterior.findings
