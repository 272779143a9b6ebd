"""A new kind of thing is a new object: each of these is written here, with no edit to the package."""

import itertools
import math

import numpy as np
import pytest
from support import assert_mean, beta_arms, normal_arms, totals, uniform_arms

import bayesband as bb
from bayesband.agent import checks
from bayesband.bounds.judgement import judge
from bayesband.bounds.runs import kinds_of
from bayesband.core.actions import Listed
from bayesband.core.finding import Finding
from bayesband.numerics.estimate import Estimate
from bayesband.simulation.request import Simulation


class EXP3:
    """Auer, Cesa-Bianchi, Freund and Schapire (2002), on importance-weighted losses."""

    def __init__(self, arms, rate):
        self.rate = rate
        self.losses = np.zeros(arms)

    def allocation(self, belief):
        weights = np.exp(-self.rate * (self.losses - self.losses.min()))
        return weights / weights.sum()

    def observe(self, event):
        self.losses[event.action] += (1 - event.reward) / self.allocation(None)[event.action]


@pytest.mark.ci
def test_a_policy_that_keeps_its_own_state():
    means = np.array([0.2, 0.8, 0.5])
    policy = EXP3(3, rate=0.1)
    runs = bb.simulate(
        uniform_arms(3), 150, 100, policy=policy, truth={"p": means}, information=False, seed=0
    )
    assert not policy.losses.any()  # Each run had its own copy.

    rng = np.random.default_rng(0)
    losses = np.zeros((5000, 3))
    regret = np.zeros(5000)
    for _ in range(150):
        shares = np.exp(-0.1 * losses)
        shares /= shares.sum(axis=1, keepdims=True)
        arms = (shares.cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1)
        losses[range(5000), arms] += (rng.random(5000) > means[arms]) / shares[range(5000), arms]
        regret += 0.8 - means[arms]
    assert_mean(totals(runs), regret.mean(), regret.std() / np.sqrt(5000))


def test_a_live_policy_hears_of_its_history_after_a_load(tmp_path):
    agent = bb.Agent(uniform_arms(3), EXP3(3, rate=0.1))
    agent.update([0, 1, 0], [0, 1, 0])
    assert agent.allocation().values.argmin() == 0
    agent.save(tmp_path / "agent.nc")
    loaded = bb.Agent.load(tmp_path / "agent.nc", uniform_arms(3), policy=EXP3(3, rate=0.1))
    np.testing.assert_allclose(loaded.allocation(), agent.allocation())


class EitherOfTwo(Listed):
    """Show two arms and see both. The action earns 1 if either succeeds, which is no sum of its arms."""

    name = "either of two"
    largest = 2

    def __init__(self, items, pairs=None):
        self.items = items
        if pairs is None:
            pairs = np.array([self.playing(arms) for arms in itertools.combinations(range(items), 2)])
        self.every = pairs
        self.open = np.flatnonzero(self.every.any(axis=0))
        self.count = len(self.every)

    def reward(self, action, means):
        return 1 - (1 - means * action).prod(axis=-1)

    def values(self, means):
        return self.reward(self.every, means[..., None, :])

    def inclusion(self, shares):
        return shares @ self.every

    def played(self, action):
        return np.flatnonzero(action)

    def playing(self, arms):
        return np.isin(range(self.items), arms) if len(set(arms)) == 2 else None

    def among(self, arms):
        return self.listing(self.every[self.every[:, arms].sum(axis=1) == 2])

    def listing(self, actions):
        return EitherOfTwo(self.items, actions)

    def labels(self, actions, arms):
        return [tuple(arms.objects[mask]) for mask in actions]

    def in_labels(self, given, arms):
        return [given], False


def test_a_kind_of_action(tmp_path):
    alpha, beta = np.array([1.0, 2, 3]), np.array([2.0, 2, 4])
    bandit = beta_arms(alpha, beta, ["A", "B", "C"], actions=EitherOfTwo(3))
    p = np.random.default_rng(0).beta(alpha, beta, (400_000, 3))
    values = np.column_stack([p[:, a] + p[:, b] - p[:, a] * p[:, b] for a, b in [(0, 1), (0, 2), (1, 2)]])
    prob_best = np.bincount(values.argmax(axis=1)) / len(p)
    first_regret = values.max(axis=1).mean() - prob_best @ values.mean(axis=0)

    agent = bb.Agent(bandit, seed=0)
    chosen = agent.choose(4000)
    assert_mean(
        [[each == pair for pair in [("A", "B"), ("A", "C"), ("B", "C")]] for each in chosen], prob_best
    )
    found = agent.information()
    assert abs(found.expected_regret - first_regret) < 4 * found.expected_regret_mcse
    agent.update(("A", "C"), [1, 0])
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", bandit).history.equals(agent.history)

    runs = bb.simulate(bandit, 8, 200, seed=0)
    assert_mean(runs.regret[:, 0], first_regret)
    report = bb.check_bound(runs)
    assert (report.calibrated, report.verdict) == (True, "unproved")


class RandomPlay:
    """With K uniform arms, E max μ = K/(K + 1). So choosing at random loses K/(K + 1) - 1/2 in every round."""

    name = "random play on uniform priors"

    def __init__(self, factor):
        self.factor = factor

    def problem_obstacle(self, facts):
        return "" if facts.unit_rewards else "it needs rewards from 0 to 1"

    def play_obstacles(self, facts):
        return [] if facts.policy == "uniform" else ["It covers uniform play."]

    def bound(self, facts):
        return Estimate(self.factor * facts.horizon * (facts.n_actions / (facts.n_actions + 1) - 0.5))


def test_a_theorem_of_another_form():
    def judged(theorem, bandit, policy):
        runs = bb.simulate(bandit, 50, 2000, policy=policy, information=False, seed=0)
        return judge(theorem, kinds_of(runs), totals(runs))

    loose = judged(RandomPlay(1.1), uniform_arms(4), "uniform")
    assert (loose.bound, loose.verdict, loose.applies) == (pytest.approx(16.5), "holds", True)
    assert judged(RandomPlay(0.9), uniform_arms(4), "uniform").verdict == "violated"
    assert not judged(RandomPlay(1), uniform_arms(4), "thompson").applies
    unbounded = judged(RandomPlay(1), normal_arms([0, 0]), "uniform")
    assert math.isnan(unbounded.bound) and unbounded.obstacles == ["it needs rewards from 0 to 1"]


class Switches:
    """How often a run changes its action."""

    def __init__(self, run):
        self.actions = []

    def record(self, t, event):
        self.actions.append(event.action)

    def results(self):
        return {"switches": np.count_nonzero(np.diff(self.actions))}


def test_a_recorder():
    options = {"information": False, "seed": 0}
    runs = Simulation(uniform_arms(3), 40, 10, recorders=[Switches], **options).play(range(10))
    unwatched = bb.simulate(uniform_arms(3), 40, 10, **options)
    np.testing.assert_array_equal(runs.switches, np.count_nonzero(np.diff(unwatched.action), axis=1))


def of_a_stuck_counter(state, judged):
    """A check: the same count of trials in every row may be a fault of the export."""
    trials = state.history.everything().trials
    is_stuck = len(trials) > 3 and (trials == trials[0]).all()
    return [Finding("data", "stuck counter", "every row has the same trials")] if is_stuck else []


@pytest.mark.filterwarnings("ignore:every row has the same trials")
def test_a_check(monkeypatch):
    monkeypatch.setattr(checks, "OF_THE_HISTORY", (*checks.OF_THE_HISTORY, of_a_stuck_counter))
    agent, rule = bb.Agent(uniform_arms(2), seed=0), bb.StoppingRule(prob_best=0.95)
    agent.update([0, 1], [100, 200], trials=1000)
    assert agent.should_stop(rule).stop
    agent.update([0, 1], [100, 200], trials=1000)
    assert agent.should_stop(rule).held_by == ("data",)
    assert not agent.checks().loc["data", "passed"]
