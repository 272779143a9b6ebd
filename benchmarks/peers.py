"""This library beside its peers and beside plain NumPy, on the same work."""

import arviz as az
import bayesianbandits as peer
import numpy as np
import pymab
import pymc as pm
import river.bandit
import river.proba
from mabwiser.mab import MAB, LearningPolicy
from timing import bernoulli, per_arm_linear, play, require_agreement, seconds, table

import bayesband as bb

ARMS, HORIZON, RUNS = 10, 1000, 1000


def numpy_bernoulli():
    rng, every = np.random.default_rng(0), np.arange(RUNS)
    chances, (wins, losses), regret = rng.random((RUNS, ARMS)), np.ones((2, RUNS, ARMS)), np.zeros(RUNS)
    best = chances.max(axis=1)
    for _ in range(HORIZON):
        arms = rng.beta(wins, losses).argmax(axis=1)
        won = rng.random(RUNS) < chances[every, arms]
        wins[every, arms] += won
        losses[every, arms] += ~won
        regret += best - chances[every, arms]
    return regret


def numpy_linear(features, horizon):
    rng, every, size = np.random.default_rng(0), np.arange(RUNS), features.shape[1]
    means, regret = rng.normal(0, 10**0.5, (RUNS, size)) @ features.T, np.zeros(RUNS)
    mean, covariance, best = (
        np.zeros((RUNS, size)),
        np.tile(10 * np.eye(size), (RUNS, 1, 1)),
        means.max(axis=1),
    )
    for _ in range(horizon):
        draws = mean + (np.linalg.cholesky(covariance) @ rng.standard_normal((RUNS, size, 1)))[..., 0]
        arms = (draws @ features.T).argmax(axis=1)
        a, y = features[arms], means[every, arms] + rng.standard_normal(RUNS)
        lean = (covariance @ a[..., None])[..., 0]
        variance = (a * lean).sum(axis=1, keepdims=True) + 1
        mean += lean * (y - (a * mean).sum(axis=1))[:, None] / variance
        covariance -= lean[:, :, None] * (lean / variance)[:, None]
        regret += best - means[every, arms]
    return regret


def pymab_runs(chances, runs):
    environment = pymab.BanditEnvironment(means=chances, reward_model=pymab.BernoulliReward())
    policies = {"thompson": pymab.policies.BernoulliThompsonSamplingPolicy(n_arms=ARMS)}
    config = pymab.ExperimentConfig(horizon=HORIZON, n_replicates=runs, seed=0)
    result = pymab.Experiment(environment=environment, policies=policies, config=config).run()
    return result.regret.sum(axis=1).ravel()


def live_ours(seed, bandit=bernoulli(ARMS)):  # noqa: B008
    agent = bb.Agent(bandit, seed=seed)
    return agent.choose, agent.update


def live_river(seed):
    policy, arms = river.bandit.ThompsonSampling(river.proba.Beta(), seed=seed), list(range(ARMS))
    return lambda: policy.pull(arms), policy.update


def live_mabwiser(seed):
    mab = MAB(list(range(ARMS)), LearningPolicy.ThompsonSampling(), seed=seed)
    mab.fit([], [])
    return mab.predict, lambda arm, y: mab.partial_fit([arm], [y])


def live_bayesianbandits(seed):
    def success(draws):
        return draws[..., 1]

    arms = [peer.Arm(arm, success, peer.DirichletClassifier({0: 1.0, 1: 1.0})) for arm in range(ARMS)]
    agent = peer.Agent(arms, peer.ThompsonSampling(), random_seed=seed)
    return lambda: agent.pull()[0], lambda arm, y: agent.update(np.array([y]))


def live(make, runs):
    rng = np.random.default_rng(1)
    return [play(*make(seed), rng.random(ARMS), HORIZON, rng) for seed in range(runs)]


def linear_ours(seed, bandit=per_arm_linear(ARMS, 10)):  # noqa: B008
    agent = bb.Agent(bandit, seed=seed)
    return lambda x: agent.choose(context={"x": x}), lambda x, arm, y: agent.update(arm, y, context={"x": x})


def linear_mabwiser(seed):
    mab = MAB(list(range(ARMS)), LearningPolicy.LinTS(alpha=1, l2_lambda=1), seed=seed)
    mab.fit(list(range(ARMS)), np.zeros(ARMS), np.zeros((ARMS, 10)))
    return lambda x: mab.predict(x[None]), lambda x, arm, y: mab.partial_fit([arm], [y], x[None])


def linear_bayesianbandits(seed):
    arms = [peer.Arm(arm, learner=peer.NormalRegressor(alpha=1.0, beta=1.0)) for arm in range(ARMS)]
    agent = peer.ContextualAgent(arms, peer.ThompsonSampling(), random_seed=seed)
    return lambda x: agent.pull(x[None])[0], lambda x, arm, y: agent.update(x[None], np.array([y]))


def live_linear(make, runs, horizon=300):
    regrets = np.zeros(runs)
    for run in range(runs):
        rng, (choose, update) = np.random.default_rng(run), make(run)
        weights = rng.normal(size=(ARMS, 10))
        for x, noise in zip(rng.normal(size=(horizon, 10)), rng.normal(size=horizon), strict=True):
            means, arm = weights @ x, choose(x)
            update(x, arm, means[arm] + noise)
            regrets[run] += means.max() - means[arm]
    return regrets


def timed(work, runs, horizon=HORIZON, repeats=3):
    """Microseconds a round, and each run's regret."""
    time, result = seconds(work, repeats, warm=repeats > 1)
    return time / runs / horizon * 1e6, result.regret.sum("round").values if hasattr(
        result, "regret"
    ) else result


def rows():
    def row(work, peer_name, ours, theirs, same_policy=True):
        regrets = require_agreement(peer_name, ours[1], theirs[1]) if same_policy else ""
        return work, ours[0], peer_name, theirs[0], theirs[0] / ours[0], regrets

    bandit, options = bernoulli(ARMS), {"seed": 0, "progressbar": False}
    loop = timed(numpy_bernoulli, RUNS)
    plain = timed(lambda: bb.simulate(bandit, HORIZON, RUNS, information=False, **options), RUNS)
    yield row("`simulate`, Bernoulli", "NumPy loop", plain, loop)
    chances = np.random.default_rng(0).random(ARMS)
    fixed = timed(
        lambda: bb.simulate(bandit, HORIZON, RUNS, information=False, truth={"p": chances}, **options), RUNS
    )
    yield row(
        "the same, fixed truth", "pymab", fixed, timed(lambda: pymab_runs(chances, RUNS), RUNS, repeats=1)
    )
    yield row(
        "with exact gains",
        "NumPy loop",
        timed(lambda: bb.simulate(bandit, HORIZON, RUNS, **options), RUNS, repeats=2),
        loop,
    )
    ids = timed(
        lambda: bb.simulate(bandit, HORIZON, 200, policy="ids", information=False, workers=1, **options),
        200,
        repeats=2,
    )
    yield row("exact IDS, one thread", "NumPy loop", ids, loop, same_policy=False)

    features = np.random.default_rng(0).uniform(-1, 1, (30, 5)) / 5**0.5
    with pm.Model() as model:
        pm.Normal("y", features @ pm.Normal("theta", 0, 10**0.5, shape=5), 1)
    linear = bb.Bandit(model)
    ours = timed(lambda: bb.simulate(linear, HORIZON, RUNS, information=False, **options), RUNS)
    yield row(
        "`simulate`, linear",
        "NumPy loop",
        ours,
        timed(lambda: numpy_linear(features, HORIZON), RUNS, repeats=2),
    )

    ours = timed(lambda: live(live_ours, 100), 100)
    for name, make, runs in [
        ("river", live_river, 100),
        ("MABWiser", live_mabwiser, 20),
        ("bayesianbandits", live_bayesianbandits, 8),
    ]:
        yield row("live, Bernoulli", name, ours, timed(lambda: live(make, runs), runs, repeats=1))  # noqa: B023
    ours = timed(lambda: live_linear(linear_ours, 20), 20, 300)
    for name, make in [("MABWiser", linear_mabwiser), ("bayesianbandits", linear_bayesianbandits)]:
        yield row("live, linear", name, ours, timed(lambda: live_linear(make, 20), 20, 300, repeats=1))  # noqa: B023

    idata = bb.Agent(bandit, seed=0).to_inference_data()
    times = [
        (seconds(work, 5)[0] * 1e6, None)
        for work in (lambda: bb.estimate_information(idata, bandit), lambda: az.summary(idata))
    ]
    yield row("`estimate_information`, a call", "`az.summary`", *times, same_policy=False)


def main():
    table(["Work", "Ours (µs)", "Peer", "Peer (µs)", "Times faster", "Regrets"], rows())
