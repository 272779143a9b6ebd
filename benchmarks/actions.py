"""Paths, cascades, graphs, the ball, drift and UCB1, each beside a NumPy loop vectorised over runs."""

import numpy as np
import pymc as pm
from timing import bernoulli, peak_megabytes, require_agreement, seconds, table

import bayesband as bb
from bayesband.gallery import ball, cascade, graph, shortest_path

RUNS = 1000
EACH = np.arange(RUNS)


def quickest(times):
    """`times` has the axes (run, row, column, direction). Gives the least total, and the path's edges."""
    side = times.shape[1]
    least = np.full((RUNS, side + 1, side + 1), np.inf)
    least[:, side - 1, side - 1] = 0
    goes_down = np.zeros((RUNS, side, side), bool)
    for row, column in list(np.ndindex(side, side))[-2::-1]:
        right = times[:, row, column, 0] + least[:, row, column + 1]
        down = times[:, row, column, 1] + least[:, row + 1, column]
        goes_down[:, row, column] = down < right
        least[:, row, column] = np.minimum(right, down)
    rows, columns = np.zeros((2, RUNS), int)
    steps = []
    for _ in range(2 * side - 2):
        down = goes_down[EACH, rows, columns].astype(int)
        steps.append((rows, columns, down))
        rows, columns = rows + down, columns + 1 - down
    return least[:, 0, 0], (EACH, *np.transpose(steps, (1, 0, 2)))


def bridge_loop(horizon, rng):
    truth = rng.normal(-1, 1, (RUNS, 11, 11, 2))
    precision, total = np.ones_like(truth), -np.ones_like(truth)
    regret = -horizon * quickest(np.exp(truth + 0.5))[0]
    for _ in range(horizon):
        path = quickest(np.exp(rng.normal(total / precision, precision**-0.5)))[1]
        regret += np.exp(truth[path] + 0.5).sum(axis=0)
        precision[path] += 1
        total[path] += rng.normal(truth[path])
    return regret


def cascade_loop(beta):
    def loop(horizon, rng):
        wins, losses = np.ones((RUNS, 50)), np.full((RUNS, 50), float(beta))
        truth = rng.beta(wins, losses)
        regret = -horizon * (1 - np.sort(truth)[:, -10:]).prod(axis=1)
        for _ in range(horizon):
            shown = EACH[:, None], np.argsort(-rng.beta(wins, losses))[:, :10]
            regret += (1 - truth[shown]).prod(axis=1)
            clicks = rng.random((RUNS, 10)) < truth[shown]
            seen = clicks.cumsum(axis=1) == clicks
            wins[shown] += seen & clicks
            losses[shown] += seen & ~clicks
        return regret

    return loop


def ring_loop(horizon, rng):
    wins, losses = np.ones((2, RUNS, 10))
    truth = rng.random((RUNS, 10))
    regret = horizon * truth.max(axis=1)
    for _ in range(horizon):
        arms = rng.beta(wins, losses).argmax(axis=1)
        regret -= truth[EACH, arms]
        shown = EACH[:, None], (arms[:, None] + [-1, 0, 1]) % 10
        clicks = rng.random((RUNS, 3)) < truth[shown]
        wins[shown] += clicks
        losses[shown] += ~clicks
    return regret


def ball_loop(horizon, rng):
    truth = rng.normal(size=(RUNS, 2))
    mean, covariance = np.zeros((RUNS, 2)), np.tile(np.eye(2), (RUNS, 1, 1))
    regret = horizon * np.linalg.norm(truth, axis=1)
    for _ in range(horizon):
        drawn = mean + np.einsum("rij,rj->ri", np.linalg.cholesky(covariance), rng.normal(size=(RUNS, 2)))
        action = drawn / np.linalg.norm(drawn, axis=1, keepdims=True)
        reward = (action * truth).sum(axis=1)
        regret -= reward
        along = np.einsum("rij,rj->ri", covariance, action)
        gain = along / (1 + (along * action).sum(axis=1, keepdims=True))
        mean += gain * (rng.normal(reward) - (action * mean).sum(axis=1))[:, None]
        covariance -= gain[:, :, None] * along[:, None]
    return regret


def walk_loop(believed_step):
    def loop(horizon, rng):
        truth = rng.normal(size=(RUNS, 3))
        mean, variance, regret = np.zeros((RUNS, 3)), np.ones((RUNS, 3)), 0
        for _ in range(horizon):
            pulled = EACH, (mean + variance**0.5 * rng.standard_normal((RUNS, 3))).argmax(axis=1)
            regret += truth.max(axis=1) - truth[pulled]
            gain = variance[pulled] / (variance[pulled] + 1)
            mean[pulled] += gain * (truth[pulled] + rng.standard_normal(RUNS) - mean[pulled])
            variance[pulled] = gain
            variance += believed_step**2
            truth += 0.1 * rng.standard_normal((RUNS, 3))
        return regret

    return loop


def ucb1_loop(horizon, rng):
    truth = rng.random((RUNS, 10))
    pulls, wins = np.zeros((2, RUNS, 10))
    for t in range(horizon):
        pulled = EACH, t if t < 10 else (wins / pulls + np.sqrt(2 * np.log(t) / pulls)).argmax(axis=1)
        wins[pulled] += rng.random(RUNS) < truth[pulled]
        pulls[pulled] += 1
    return horizon * truth.max(axis=1) - (pulls * truth).sum(axis=1)


def walk(drifts):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3))
    return bb.Bandit(model, drift={"mu": lambda mu: pm.Normal.dist(mu, 0.1)} if drifts else None)


def simulations():
    jobs = {
        "The 20-stage bridge": (shortest_path.bandit([]), 100, {}, bridge_loop),
        "Cascade, Beta(1, 10)": (cascade.bandit(range(50), 10), 1000, {}, cascade_loop(10)),
        "Cascade, Beta(1, 40)": (cascade.bandit(range(50), 10, beta=40), 1000, {}, cascade_loop(40)),
        "Ring of ten": (graph.bandit(range(10)), 200, {}, ring_loop),
        "Ball in two dimensions": (ball.bandit([], 2), 100, {}, ball_loop),
        "Random walk": (walk(True), 500, {}, walk_loop(0.1)),
        "The same, with the drift ignored": (walk(False), 500, {"truth": walk(True)}, walk_loop(0)),
        "UCB1 on ten arms": (bernoulli(10), 1000, {"policy": "ucb1"}, ucb1_loop),
    }

    def row(name, bandit, horizon, options, loop):
        ours, runs = seconds(lambda: bb.simulate(bandit, horizon, RUNS, information=False, seed=0, **options))
        theirs, regrets = seconds(lambda: loop(horizon, np.random.default_rng(1)), 2, warm=False)
        agreement = require_agreement(name, runs["regret"].sum("round"), regrets)
        return name, horizon, 1000 * ours, ours / theirs, agreement

    table(
        ["Problem", "T", "Milliseconds", "Over NumPy's time", "Regrets"],
        (row(name, *job) for name, job in jobs.items()),
    )


def information():
    def row(count):
        bandit = ball.bandit(range(count), listed=True)
        statement = f"bb.Agent(bb.gallery.ball.bandit(range({count}), listed=True)).information()"
        return count, seconds(lambda: bb.Agent(bandit, seed=0).information())[0], peak_megabytes(statement)

    table(["Linear actions", "Seconds for `information()`", "Peak MB"], map(row, (1000, 10_000, 100_000)))


def main():
    simulations()
    bridge = f"bb.simulate(bb.gallery.shortest_path.bandit([]), 100, {RUNS}, information=False)"
    print(f"\nThe bridge peaks at {peak_megabytes(bridge):.0f} MB.")
    information()
