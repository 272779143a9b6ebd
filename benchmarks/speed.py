"""Other policies, families and batch sizes, beside NumPy loops vectorised over the runs."""

import numpy as np
import pymc as pm
import scipy.special
from timing import bernoulli, peak_megabytes, require_agreement, seconds, table

import bayesband as bb

ARMS, HORIZON, RUNS = 10, 1000, 1000
EACH = np.arange(RUNS)


def bernoulli_loop(choose, runs=RUNS):
    """`choose` takes the Beta posteriors, the round from 1 and a generator."""
    rng, each = np.random.default_rng(1), np.arange(runs)
    truth, (wins, losses) = rng.random((runs, ARMS)), np.ones((2, runs, ARMS))
    for t in range(1, HORIZON + 1):
        pulled = each, choose(wins, losses, t, rng)
        won = rng.random(runs) < truth[pulled]
        wins[pulled] += won
        losses[pulled] += ~won
    return HORIZON * truth.max(axis=1) - ((wins + losses - 2) * truth).sum(axis=1)


def thompson(wins, losses, t, rng):
    return rng.beta(wins, losses).argmax(axis=1)


def _drawn(shares, rng):
    return (shares.cumsum(axis=1) < rng.random((len(shares), 1)) * shares.sum(axis=1)[:, None]).sum(axis=1)


def _highest(scores, rng):
    return (scores + 1e-12 * rng.random(scores.shape)).argmax(axis=1)


def _chances_of_being_best(wins, losses):
    """By the midpoint rule."""
    below = scipy.special.betainc(wins[..., None], losses[..., None], np.linspace(0, 1, 201))
    middle = np.maximum((below[..., 1:] + below[..., :-1]) / 2, 1e-30)
    chances = (np.diff(below) / middle * middle.prod(axis=1, keepdims=True)).sum(axis=2)
    return chances / chances.sum(axis=1, keepdims=True)


def floor(wins, losses, t, rng):
    wanted, scale = _chances_of_being_best(wins, losses), 1
    for _ in range(ARMS):
        low = scale * wanted < 0.02
        scale = ((1 - 0.02 * low.sum(axis=1)) / (wanted * ~low).sum(axis=1))[:, None]
    return _drawn(np.maximum(scale * wanted, 0.02), rng)


def top_two(wins, losses, t, rng):
    chances = _chances_of_being_best(wins, losses)
    winner = _drawn(chances, rng)
    challenger = _drawn(chances * (np.arange(ARMS) != winner[:, None]), rng)
    return np.where(rng.random(len(wins)) < 0.5, winner, challenger)


def bayes_ucb(wins, losses, t, rng):
    return _highest(scipy.special.betaincinv(wins, losses, 1 - 1 / t), rng)


def _sample_means(wins, losses):
    pulls = wins + losses - 2
    return np.where(pulls > 0, (wins - 1) / np.maximum(pulls, 1), 1e3), np.maximum(pulls, 1)


def ucb1(wins, losses, t, rng):
    means, pulls = _sample_means(wins, losses)
    return _highest(means + np.sqrt(2 * np.log(max(t - 1, 1)) / pulls), rng)


def kl_ucb(wins, losses, t, rng):
    means, pulls = _sample_means(wins, losses)
    low, high = means, np.maximum(means, 1)
    for _ in range(20):
        middle = (low + high) / 2
        divergence = scipy.special.rel_entr([means, 1 - means], [middle, 1 - middle]).sum(axis=0)
        fits = pulls * divergence <= np.log(max(t - 1, 1))
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return _highest(low, rng)


def epsilon_greedy(wins, losses, t, rng):
    greedy = _highest(_sample_means(wins, losses)[0], rng)
    return np.where(rng.random(len(wins)) < 0.1, rng.integers(ARMS, size=len(wins)), greedy)


def softmax(wins, losses, t, rng):
    return _drawn(np.exp(20 * wins / (wins + losses)), rng)


class Softmax:
    def allocation(self, belief):
        weights = np.exp(20 * belief.mean)
        return weights / weights.sum()


class SoftmaxOfMany(Softmax):
    def allocations(self, beliefs):
        weights = np.exp(20 * beliefs.mean)
        return weights / weights.sum(axis=1, keepdims=True)


def simulated(bandit, horizon=HORIZON, runs=RUNS, information=False, **options):
    """The seconds that a round takes, and each run's regret."""
    time, found = seconds(
        lambda: bb.simulate(bandit, horizon, runs, information=information, seed=0, **options)
    )
    return time / (horizon * runs), found["regret"].sum("round")


def policy_rows():
    jobs = {
        "`Floor(0.02)`": (bb.Floor(0.02), RUNS, floor),
        "Top-two": ("top_two", RUNS, top_two),
        "Bayes-UCB": ("bayes_ucb", RUNS, bayes_ucb),
        "UCB1": ("ucb1", RUNS, ucb1),
        "KL-UCB": ("kl_ucb", RUNS, kl_ucb),
        "ε-greedy": ("epsilon_greedy", RUNS, epsilon_greedy),
        "A softmax of `belief.mean`": (Softmax(), 100, softmax),
        "The same, with `allocations`": (SoftmaxOfMany(), RUNS, softmax),
    }
    for name, (policy, runs, choose) in jobs.items():
        ours, regrets = simulated(bernoulli(ARMS), runs=runs, policy=policy)
        plain = seconds(lambda: bernoulli_loop(thompson), 2, warm=False)[0] / (HORIZON * RUNS)
        yield name, 1e6 * ours, ours / plain, require_agreement(name, regrets, bernoulli_loop(choose, 60))


def rate_loop(are_counts):
    rng = np.random.default_rng(1)
    shape, rate = np.full((2, RUNS, ARMS), 3.0)
    truth, regret = rng.gamma(shape, 1 / rate), 0
    means = truth if are_counts else 1 / truth
    best = means.max(axis=1)
    for _ in range(HORIZON):
        drawn = rng.standard_gamma(shape) / rate
        pulled = EACH, drawn.argmax(axis=1) if are_counts else drawn.argmin(axis=1)
        shape[pulled] += rng.poisson(means[pulled]) if are_counts else 1
        rate[pulled] += 1 if are_counts else rng.exponential(means[pulled])
        regret += best - means[pulled]
    return regret


def unknown_variance_loop():
    rng = np.random.default_rng(1)
    (a, b), centre, weight = np.full((2, RUNS, ARMS), 3.0), np.zeros((RUNS, ARMS)), np.ones((RUNS, ARMS))
    noise = np.sqrt(b / rng.standard_gamma(a))
    truth, regret = rng.normal(0, noise), 0
    best = truth.max(axis=1)
    for _ in range(HORIZON):
        spread = np.sqrt(b / rng.standard_gamma(a) / weight)
        pulled = EACH, (centre + spread * rng.standard_normal(spread.shape)).argmax(axis=1)
        surprise, share = rng.normal(truth[pulled], noise[pulled]) - centre[pulled], 1 / (weight[pulled] + 1)
        a[pulled] += 0.5
        b[pulled] += (1 - share) * surprise**2 / 2
        centre[pulled] += share * surprise
        weight[pulled] += 1
        regret += best - truth[pulled]
    return regret


def feedback_loop(played, sees_all):
    rng = np.random.default_rng(1)
    truth, (wins, losses) = rng.random((RUNS, ARMS)), np.ones((2, RUNS, ARMS))
    regret = HORIZON * np.sort(truth)[:, -played:].sum(axis=1)
    for _ in range(HORIZON):
        drawn = rng.beta(wins, losses)
        chosen = EACH[:, None], drawn.argmax(axis=1)[:, None] if played == 1 else drawn.argsort()[:, -played:]
        regret -= truth[chosen].sum(axis=1)
        seen = ... if sees_all else chosen
        won = rng.random(truth[seen].shape) < truth[seen]
        wins[seen] += won
        losses[seen] += ~won
    return regret


def segments_loop():
    rng = np.random.default_rng(1)
    truth, (wins, losses), regret = rng.random((RUNS, 3, ARMS)), np.ones((2, RUNS, 3, ARMS)), 0
    best = truth.max(axis=2)
    for _ in range(HORIZON):
        met = EACH, rng.integers(3, size=RUNS)
        pulled = *met, rng.beta(wins[met], losses[met]).argmax(axis=1)
        won = rng.random(RUNS) < truth[pulled]
        wins[pulled] += won
        losses[pulled] += ~won
        regret += best[met] - truth[pulled]
    return regret


def declared(outcome, **options):
    with pm.Model(coords={"arm": range(ARMS), "segment": ["a", "b", "c"]}) as model:
        outcome()
    return bb.Bandit(model, **options)


def unknown_variance():
    noise = pm.InverseGamma("variance", 3, 3, dims="arm") ** 0.5
    pm.Normal("y", pm.Normal("mu", 0, noise, dims="arm"), noise, dims="arm")


def trials():
    pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")


def segments():
    pm.Bernoulli("y", pm.Beta("p", 1, 1, dims=("segment", "arm"))[pm.Data("s", np.int32(0))], dims="arm")


def family_rows():
    def rates(outcome):
        return declared(lambda: outcome("y", pm.Gamma("rate", 3, 3, dims="arm"), dims="arm"))

    jobs = {
        "Poisson": (rates(pm.Poisson), {}, lambda: rate_loop(True)),
        "Exponential": (rates(pm.Exponential), {}, lambda: rate_loop(False)),
        "Unknown variance": (declared(unknown_variance), {}, unknown_variance_loop),
        "Full feedback": (declared(trials, feedback="full"), {}, lambda: feedback_loop(1, True)),
        "The best three": (declared(trials, feedback="semi", actions=3), {}, lambda: feedback_loop(3, False)),
        "Three segments": (
            declared(segments, context={"s": "segment"}),
            {"contexts": {"s": ["a", "b", "c"]}},
            segments_loop,
        ),
    }
    for name, (bandit, options, loop) in jobs.items():
        ours, regrets = simulated(bandit, **options)
        time, theirs = seconds(loop, 2, warm=False)
        yield name, 1e6 * ours, ours * HORIZON * RUNS / time, require_agreement(name, regrets, theirs)


def information_rows():
    def a_round(bandit, runs, information=True):
        return simulated(bandit, runs=runs, information=information)[0]

    normal = declared(lambda: pm.Normal("y", pm.Normal("mu", dims="arm"), 1, dims="arm"))
    for name, bandit in (
        ("Ten Normal arms", normal),
        ("30 linear actions", bb.gallery.linear.bandit(range(30))),
    ):
        ours, beta = a_round(bandit, 32), a_round(bernoulli(ARMS), 500)
        yield name, 1e6 * ours, "A Beta round with information", ours / beta


def forecast(daily):
    agent = bb.Agent(bernoulli(4), bb.Floor(0.05))
    agent.update(range(4), [400, 410, 420, 430], trials=10_000)
    rule = bb.StoppingRule(prob_best=0.95)
    return bb.simulate(
        agent, 28 * daily, RUNS, batch_size=daily, stop=rule, information=False, record=28, seed=0
    )


def forecast_rows():
    for daily in (500, 500_000):
        statement = f"import sys; sys.path.insert(0, 'benchmarks'); import speed; speed.forecast({daily})"
        yield f"{daily:,}", seconds(lambda daily=daily: forecast(daily))[0], peak_megabytes(statement)


def main():
    table(["Policy", "µs a round", "Over NumPy's Thompson loop", "Regrets"], policy_rows())
    table(["Problem", "µs a round", "Over its own NumPy loop", "Regrets"], family_rows())
    table(["With information", "µs a round", "Against", "Ratio"], information_rows())
    table(["Visitors a day", "Seconds for the forecast", "Peak MB"], forecast_rows())
