"""Functions, paths, cascades, graphs and the ball: each through the agent, its files and a simulation."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import EDGES, KINDS, best_two, make, played
from support import assert_mean, beta_arms, in_ci, normal_arms, random_walk, totals, uniform_arms

import bayesband as bb
from bayesband.actions.graph import acyclic_number
from bayesband.actions.paths import PathSets
from bayesband.gallery import ball, cascade, graph, shortest_path

each_kind = pytest.mark.parametrize("kind", KINDS)
each_prior = pytest.mark.parametrize("custom", [False, True])
seeded = settings(max_examples=40, derandomize=True, deadline=None)
BEST = {"function": ("D", "E"), "paths": ("A", "D"), "cascade": ("E",), "graph": "E"}


@pytest.mark.quick_one_in(10)
@each_kind
@each_prior
def test_an_agent_learns_and_its_file_goes_on_alike(kind, custom, tmp_path):
    agent = played(bb.Agent(make(kind, custom), seed=0), kind, 120)
    assert agent.inference.method == (("smc" if kind == "ball" else "quadrature") if custom else "conjugate")
    chosen = agent.choose(51)
    if kind == "ball":
        np.testing.assert_allclose(np.linalg.norm(chosen, axis=1), 1)
        np.testing.assert_allclose(np.mean(chosen, axis=0), [0.6, 0.8], atol=0.2)
    else:
        assert max(chosen, key=chosen.count)[: len(BEST[kind])] == BEST[kind]
    agent.save(tmp_path / "agent.nc")
    for twin in (bb.Agent.load(tmp_path / "agent.nc", agent.bandit), pickle.loads(pickle.dumps(agent))):
        pd.testing.assert_frame_equal(twin.history, agent.history)
        np.testing.assert_equal(twin.choose(5), pickle.loads(pickle.dumps(agent)).choose(5))
    found = agent.information()
    assert 0 < found["parameter_gain"] < 1 and found["expected_regret"] >= 0
    assert not found["gain"] > found["parameter_gain"] + 4 * (
        found["gain_mcse"] + found["parameter_gain_mcse"]
    )
    assert agent.checks()["passed"][["inference", "data", "fit"]].all()
    assert "posterior" in agent.to_inference_data(draws=50)


@each_kind
def test_an_agent_is_shared_through_a_database(kind, tmp_path):
    pytest.importorskip("sqlalchemy")
    first = played(bb.Agent.open(tmp_path / "shared.db", make(kind), seed=0), kind, 10)
    second = bb.Agent.open(tmp_path / "shared.db", make(kind))
    pd.testing.assert_frame_equal(first.history, second.history)
    assert len(second.history) >= 10
    first.close()
    second.close()


@pytest.mark.slow
@each_kind
@each_prior
def test_the_identities_and_the_bounds_hold(kind, custom, tmp_path):
    runs = bb.simulate(make(kind, custom), 12, 60, seed=0)
    runs.to_netcdf(tmp_path / "runs.nc", engine="h5netcdf")
    report = bb.check_bound(xr.load_dataset(tmp_path / "runs.nc"))
    assert report.calibrated and "violated" not in set(report.theorems["verdict"])
    rungs = report.ladder.iloc[1:, 0].dropna().to_numpy()
    assert len(rungs) >= 2 and (np.diff(rungs) >= 0).all()
    assert ("parameter_gain" in runs) == (kind == "ball")


@pytest.mark.slow
@each_kind
def test_a_wrong_prior_is_caught(kind):
    runs = bb.simulate(make(kind), 12, 60, truth=make(kind, centre=4.0), seed=0)
    assert bb.check_bound(runs).calibrated is False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bandit", "theorem"),
    [(lambda: make("graph"), "C1"), (lambda: make("cascade"), "C2"), (lambda: make("ball"), "E1(b)")],
)
def test_a_bad_policy_breaks_the_bound_that_thompson_sampling_meets(bandit, theorem):
    good, bad = (
        bb.check_bound(bb.simulate(bandit(), 3000, 40, policy=policy, information=False, record=5, seed=0))
        for policy in ("thompson", "uniform")
    )
    name = next(name for name in good.theorems.index if name.startswith(theorem))
    assert good.theorems.loc[name, "applies"] and good.theorems.loc[name, "verdict"] == "holds"
    assert bad.theorems.loc[name, "verdict"] == "violated" and not bad.theorems.loc[name, "applies"]


REFERENCES = {
    "bridge": (lambda: shortest_path.bandit([]), 100, {}, 257.9, 1.0),
    "cascade": (lambda: cascade.bandit(range(50), 10), 1000, {}, 56.1, 0.4),
    "rarer cascade": (lambda: cascade.bandit(range(50), 10, beta=40), 1000, {}, 94.9, 0.4),
    "ring": (lambda: graph.bandit(range(10)), 200, {}, 9.89, 0.02),
    "ball": (lambda: ball.bandit([], 2), 100, {}, 15.56, 0.07),
    "walk": (lambda: random_walk(3), 500, {}, 65.1, 0.3),
    "ucb1": (lambda: uniform_arms(10), 1000, {"policy": "ucb1"}, 130.4, 0.2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_regrets_are_those_of_plain_numpy_loops(name):
    bandit, horizon, options, regret, error = REFERENCES[name]
    runs = bb.simulate(bandit(), horizon, 1500, information=False, record=2, seed=0, **options)
    assert_mean(totals(runs), regret, error)


def test_the_first_round_on_the_ball():
    found = bb.Agent(ball.bandit([], 2), seed=0).information()
    assert abs(found["expected_regret"] - math.sqrt(math.pi / 2)) < 4 * found["expected_regret_mcse"] < 0.06
    assert found["parameter_gain"] == pytest.approx(math.log(2) / 2)
    assert np.isnan(found["gain"]) and not found["reliable"] and "parameter_gain" in found["reason"].item()


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    ("bandit", "regret", "bounds"),
    [
        (lambda: graph.bandit(range(10)), 14.6, {"C1": 75.9}),
        (lambda: cascade.bandit(range(10), 3, 2, 130), 18.4, {"C2": 56}),
        (lambda: ball.bandit([]), 163, {"E1(b)": 388.2}),
    ],
)
def test_the_figures_of_the_theorems(bandit, regret, bounds):
    runs = bb.simulate(bandit(), 1000, 1000, information=False, record=2, seed=0)
    assert_mean(totals(runs), regret, regret / 100)
    found = bb.check_bound(runs).theorems["bound"]
    for name, bound in bounds.items():
        assert found[found.index.str.startswith(name)].item() == pytest.approx(
            bound, abs=0.5 if bound == 56 else 0.05
        )


def test_any_prior_on_a_ball_has_a_bound_if_the_rewards_are_bounded():
    with pm.Model() as model:
        theta = pm.Uniform("theta", -0.3, 0.3, shape=2)
        pm.Bernoulli("y", 0.5 + pm.Data("a", np.zeros(2)) @ theta)
    report = bb.check_bound(
        bb.simulate(bb.Bandit(model, actions=bb.Ball("a")), 30, 8, information=False, seed=0)
    )
    taus = np.geomspace(1e-6, 10, 5000)
    spread = 0.6**2 / 12
    by_hand = np.sqrt(0.25 * 2 * 30 * 2 * np.log1p(spread / taus)) + 30 * np.sqrt(
        2 * spread * taus / (spread + taus)
    )
    assert report.tightest.startswith("E2") and report.tightest_verdict == "holds"
    assert report.tightest_bound == pytest.approx(by_hand.min(), rel=0.05)


@pytest.mark.parametrize(("shows", "like"), [in_ci(np.zeros((4, 4)), "bandit"), (np.ones((4, 4)), "full")])
def test_an_empty_graph_is_the_bandit_and_a_complete_one_is_full_feedback(shows, like):
    runs, same = (bb.simulate(beta_arms(4, feedback=each), 20, 10, seed=0) for each in (shows, like))
    xr.testing.assert_equal(runs, same)
    assert bb.check_bound(runs).tightest_bound == bb.check_bound(same).tightest_bound


def test_a_function_that_picks_the_best_two_is_any_two():
    bandits = [beta_arms(5, feedback="semi", actions=each) for each in (best_two, 2)]
    runs, same = (bb.simulate(each, 40, 30, information=False, seed=0) for each in bandits)
    np.testing.assert_array_equal(runs["action"], same["action"])
    np.testing.assert_allclose(runs["regret"], same["regret"], atol=1e-12)
    found, listed = (bb.Agent(each, seed=0).information() for each in bandits)
    for name in ("expected_regret", "gain", "entropy", "parameter_gain"):
        assert abs(found[name] - listed[name]) <= 4 * (found[f"{name}_mcse"] + listed[f"{name}_mcse"]) + 1e-9


@pytest.mark.parametrize(
    ("returned", "said"),
    [(None, "returned None"), ([0, 2], r"returned \[0, 2\]"), ([0.5] * 3, "0.5"), ([0] * 3, "picks no item")],
)
def test_a_function_that_returns_no_set_is_quoted(returned, said):
    with pytest.raises(bb.ModelError, match=said):
        bb.Agent(beta_arms(3, feedback="semi", actions=lambda means: returned)).choose()


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3)), max_size=11), st.integers(0, 99))
def test_the_best_path_is_the_best_of_all_sets_of_edges_that_are_paths(steps, seed):
    edges = [(0, 5), *((start, start + length) for start, length in steps)]
    paths = PathSets(bb.Paths(edges, 0, 5), np.arange(len(edges)))

    def onward(node):
        if node == 5:
            return [[]]
        return [
            [edge, *rest] for edge, (start, end) in enumerate(edges) if start == node for rest in onward(end)
        ]

    rng = np.random.default_rng(seed)
    means = rng.normal(size=len(edges))
    best = max(onward(0), key=lambda path: means[path].sum())
    assert paths.count == len(onward(0))
    assert paths.best_of_each(means[None], rng)[0].nonzero()[0].tolist() == sorted(best)
    np.testing.assert_allclose(paths.even_inclusion(), paths.every_path().mean(axis=0))
    drawn = paths.at_random(2000, rng).mean(axis=0)
    np.testing.assert_allclose(drawn, paths.even_inclusion(), atol=4 * 0.5 / 2000**0.5)


@seeded
@given(st.integers(1, 6), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_the_acyclic_number_is_that_of_a_search_over_all_subsets(size, density, is_mutual, seed):
    shows = np.random.default_rng(seed).random((size, size)) < density
    shows = (shows | shows.T * is_mutual) & ~np.eye(size, dtype=bool)
    subsets = [each for count in range(1, size + 1) for each in itertools.combinations(range(size), count)]
    acyclic = [each for each in subsets if not np.linalg.matrix_power(shows[np.ix_(each, each)], size).any()]
    assert acyclic_number(shows | np.eye(size, dtype=bool)) == max(map(len, acyclic))


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: bb.Paths([(0, 1), (1, 2), (2, 1)], 0, 2), "cycle"),
        (lambda: bb.Paths(EDGES, "t", "s"), "no path"),
        (lambda: bb.Paths([1, 2], 0, 1), "pairs"),
        (lambda: beta_arms(4, feedback="semi", actions=bb.Paths(EDGES, "s", "t")), "5"),
        (lambda: beta_arms(3, feedback=np.ones((2, 2))), "3"),
        (lambda: beta_arms(3, feedback="cascade", actions=4), "3"),
        (lambda: normal_arms([0, 0, 0], feedback="cascade", actions=2), "Bernoulli"),
        (lambda: beta_arms(3, actions=bb.Ball("a")), '"a"'),
        (lambda: bb.Ball("a", 0), "radius"),
    ],
)
def test_a_bad_declaration_is_named(declare, said):
    with pytest.raises(bb.ModelError, match=said):
        declare()


def test_a_ball_needs_a_mean_that_is_affine_in_the_action():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Data("a", np.zeros(2)) @ pm.Normal("theta", shape=2))
    with pytest.raises(bb.ModelError, match="affine"):
        bb.Bandit(model, actions=bb.Ball("a"))


@pytest.mark.parametrize(
    ("kind", "action", "outcome"),
    [
        ("paths", ("A", "E"), {"A": 1, "E": 0}),
        ("cascade", ("A", "B"), {"A": 1, "B": 0}),
        ("cascade", ("A", "B"), {"A": 0}),
        ("cascade", ("A", "A"), {"A": 1}),
        ("graph", "A", {"A": 1}),
        ("graph", "A", {"A": 1, "B": 0, "C": 0, "E": 0}),
        ("ball", [1, 1], 0.5),
        ("ball", [1, 0, 0], 0.5),
    ],
)
def test_a_round_that_cannot_have_happened_is_refused(kind, action, outcome):
    agent = bb.Agent(make(kind))
    with pytest.raises(bb.DataError):
        agent.update(action, outcome)
    assert agent.history.empty


def test_a_cascade_learns_only_what_was_seen():
    agent = bb.Agent(make("cascade"))
    agent.update(("C", "A"), {"C": 1})
    agent.update(("B", "C"), {"B": 0, "C": 1})
    np.testing.assert_allclose(agent.summary()["mean"], [1 / 3, 1 / 4, 3 / 5, 1 / 3, 1 / 3])


@pytest.mark.parametrize(
    "ask",
    [
        lambda agent: agent.summary(),
        lambda agent: agent.allocation(),
        lambda agent: agent.compare("a"),
        lambda agent: agent.choose(among=["a"]),
        lambda agent: agent.choose(with_probability=True),
        lambda agent: agent.evaluate(agent),
        lambda agent: bb.Agent(agent.bandit, "ucb1"),
        lambda agent: bb.Agent(agent.bandit, "ids").choose(),
    ],
)
def test_what_has_no_meaning_on_a_ball_says_so(ask):
    with pytest.raises(bb.BayesbandError, match="continuum"):
        ask(played(bb.Agent(make("ball"), seed=0), "ball", 2))
