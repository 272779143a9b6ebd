"""Under one seed, the compiled loop and `play` choose the same actions."""

import itertools

import numpy as np
import pymc as pm
import pytest
import scipy.stats
import zoo
from kinds import make
from support import (
    assert_mean,
    beta_arms,
    declared,
    hierarchical_logit,
    in_ci,
    normal_arms,
    random_walk,
    slow,
    totals,
    uniform_arms,
)

import bayesband as bb
from bayesband.gallery import shortest_path
from bayesband.information.sampled.estimator import Groups, gain_terms
from bayesband.model.tables.normal import normal_tables
from bayesband.numerics.kernels import kernel
from bayesband.policies.catalogue import POLICIES
from bayesband.simulation.request import Simulation
from bayesband.simulation.run import Player

FAMILIES = {
    "beta": uniform_arms(4),
    "binomial": zoo.make("binomial_through_deterministics", goal="min")[1],
    "normal": normal_arms([0, 0.5, 0], [1, 0.5, 2], 1.5),
    "linear": zoo.make("linear", goal="min")[1],
}
RATES = {
    "poisson": declared(lambda: pm.Poisson("y", pm.Gamma("rate", 3, 1, dims="arm"), dims="arm")),
    "exponential": declared(lambda: pm.Exponential("y", pm.Gamma("rate", 6, 2, dims="arm"), dims="arm")),
    "unknown variance": zoo.make("unknown_variance")[1],
}
SETTINGS = {"floor": bb.Floor(0.15), "soften": bb.Soften(0.5)}
IN_PYTHON = set()  # The built-in policies that have no kernels.
QUICK = ("thompson", "ids", "uniform")


class Softmax:
    def allocation(self, belief):
        weights = np.exp(5 * belief.mean + belief.prob_best - belief.regret + belief.quantile(0.8))
        return weights / weights.sum(axis=-1, keepdims=True)


class SoftmaxOfMany(Softmax):
    allocations = Softmax.allocation


class Nothing:
    """Any recorder of one's own sends the runs through `play`."""

    def __init__(self, run):
        pass

    def record(self, t, event):
        pass

    def results(self):
        return {}


def both_loops(bandit, **options):
    compiled = Simulation(bandit, 30, 8, seed=0, **options)
    general = Simulation(bandit, 30, 8, seed=0, recorders=[Nothing], **options)
    assert compiled.is_compiled and not general.is_compiled
    found = compiled.play(range(8)), general.play(range(8))
    assert set(found[0].variables) == set(found[1].variables)
    np.testing.assert_allclose(found[0].action * 1.0, found[1].action * 1.0, atol=1e-12)
    np.testing.assert_allclose(found[0].regret, found[1].regret, atol=1e-12)
    return found


@pytest.mark.parametrize(
    "policy", [name if name in QUICK else in_ci(name) for name in POLICIES if name not in IN_PYTHON]
)
def test_both_loops_play_every_policy_alike(policy):
    """Each compiles a loop of its own."""
    assert_alike("beta", SETTINGS.get(policy, policy))


@pytest.mark.parametrize(
    "pair",
    [
        in_ci(pair) if pair[1] == "thompson" else slow(pair)
        for pair in itertools.product(
            ["binomial", "normal", "linear"], ["thompson", "ids", "variance_ids", "greedy", "uniform"]
        )
    ],
    ids=str,
)
def test_both_loops_play_other_families_alike(pair):
    assert_alike(*pair)


def assert_alike(family, policy):
    compiled, general = both_loops(FAMILIES[family], policy=policy)
    for name in ("expected_regret", "gain", "entropy", "final_entropy", "entropy_drop"):
        if family == "linear":  # Both measure from draws, of which the compiled loop may take fewer.
            assert_mean((compiled[name] - general[name]).values.ravel(), 0)
        else:
            np.testing.assert_allclose(compiled[name], general[name], rtol=2e-3, atol=1e-6, err_msg=name)
    if "ceiling" in compiled:
        np.testing.assert_allclose(compiled.ceiling, general.ceiling, rtol=2e-3)
    unmeasured = both_loops(FAMILIES[family], policy=policy, information=False)[0]
    np.testing.assert_array_equal(unmeasured.action, compiled.action)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"batch_size": 4, "delay": 2}])
@pytest.mark.parametrize(
    ("bandit", "policy"),
    [
        *((lambda kind=kind: make(kind), "thompson") for kind in ("paths", "cascade", "graph", "ball")),
        (lambda: shortest_path.bandit([], 12), "thompson"),
        (lambda: beta_arms(20, feedback="semi", actions=4), "thompson"),
        (lambda: random_walk(3), "thompson"),
        (lambda: shortest_path.bandit([], 12), "greedy"),
        (lambda: make("cascade"), "kl_ucb"),
        (lambda: beta_arms(4), "ucb1"),
        (lambda: beta_arms(4), "epsilon_greedy"),
    ],
)
def test_other_kinds_of_action_drift_and_baselines(bandit, policy, options):
    if options and bandit()._problem.drift:
        assert not Simulation(bandit(), 30, 8, information=False, **options).is_compiled
    else:
        both_loops(bandit(), policy=policy, information=False, **options)


@pytest.mark.parametrize("policy", ["thompson", "ids"])
@pytest.mark.parametrize("options", [{"batch_size": 4}, {"delay": 2}, {"batch_size": 4, "delay": 3}], ids=str)
def test_batches_and_delays(policy, options):
    compiled, general = both_loops(FAMILIES["beta"], policy=policy, **options)
    np.testing.assert_allclose(compiled.gain, general.gain, rtol=2e-3, atol=1e-6)


def test_contexts():
    bandit = bb.gallery.contextual_linear.bandit(["A", "B", "C"])
    both_loops(bandit, contexts=bb.gallery.contextual_linear.contexts(), information=False)


@pytest.mark.ci
@pytest.mark.parametrize(
    "rule", [{"prob_best": 0.7}, {"expected_loss": 0.04}, {"value_remaining": 0.4}], ids=str
)
def test_both_loops_stop_alike(rule):
    compiled, general = both_loops(
        FAMILIES["beta"], stop=bb.StoppingRule(**rule), batch_size=5, information=False
    )
    assert set(compiled.stop_round.dropna("run").values) <= set(range(5, 31, 5))
    assert compiled.stop_round.count()
    for name in ("stop_round", "stop_action", "stop_correct"):
        np.testing.assert_array_equal(compiled[name], general[name])


@pytest.mark.slow
@pytest.mark.parametrize("policy", [bb.Floor(0.15), "top_two", "bayes_ucb"], ids=str)
def test_floors_top_two_and_bayes_ucb_on_normal_arms(policy):
    both_loops(FAMILIES["normal"], policy=policy, information=False)


@pytest.mark.slow
@pytest.mark.parametrize("family", RATES)
def test_rates_and_unknown_variances(family):
    both_loops(RATES[family], information=False)


@pytest.mark.parametrize("options", [{}, {"delay": 2}])
@pytest.mark.parametrize("policy", [Softmax(), SoftmaxOfMany()], ids=["one run", "many"])
def test_a_policy_of_one_s_own_plays_as_it_does_in_the_general_loop(policy, options):
    quick, general = (
        Simulation(
            FAMILIES["beta"], 30, 8, policy=policy, information=False, seed=0, recorders=each, **options
        )
        for each in ([], [Nothing])
    )
    assert Player(quick.plan, quick._contexts).vectorised
    np.testing.assert_array_equal(quick.play(range(8)).action, general.play(range(8)).action)


def test_allocations_must_have_a_row_for_each_run():
    class Flat(Softmax):
        def allocations(self, beliefs):
            return np.full(4, 0.25)

    with pytest.raises(bb.BayesbandError, match=r"Flat\.allocations must return 4 .* each of 5 runs"):
        bb.simulate(FAMILIES["beta"], 3, 5, policy=Flat(), information=False)


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize(
    ("bandit", "runs"),
    [
        (FAMILIES["beta"], 2000),
        (FAMILIES["normal"], 2000),
        *(slow(bandit, 2000) for bandit in RATES.values()),
        slow(hierarchical_logit(3), 80),
    ],
)
@pytest.mark.parametrize("delay", [0, 130])
def test_a_batch_that_is_drawn_whole_has_the_regret_of_its_rounds(bandit, runs, delay):
    """Under one seed both face the same truths. Keeping every round makes each be played."""
    options = {"batch_size": 400, "delay": delay, "information": False, "seed": 0}
    whole, each = (bb.simulate(bandit, 1200, runs, record=record, **options) for record in (2, None))
    assert_mean(totals(whole) - totals(each), 0)
    assert not np.allclose(totals(whole), totals(each))


def test_a_forecast_of_millions_keeps_only_the_recorded_rounds():
    """Under the uniform policy each arm is played a quarter of the time, to within a few in 10,000."""
    options = {"policy": "uniform", "information": False, "record": 28, "truth": {"p": [0.1, 0.2, 0.3, 0.6]}}
    runs = bb.simulate(FAMILIES["beta"], 28 * 10**7, 50, batch_size=10**7, seed=0, **options)
    assert runs["regret"].shape == (50, 28)
    assert_mean(totals(runs), 0.3 * 28 * 10**7)


@pytest.mark.ci
def test_the_series_for_normal_arms_gives_the_exact_gains():
    """From broad posteriors to narrow ones, against the integrals of a report."""
    for pulls in (0, 1, 3, 20, 500):
        agent = bb.Agent(normal_arms([0, 0.5, 0, -1], [1, 0.5, 1.5, 1], 1.5), "uniform", seed=0)
        for arm in range(3 * bool(pulls)):
            agent.update(arm, (0.2 * pulls + arm * pulls**0.5), trials=pulls)
        measured = bb.simulate(agent, 1, 1, seed=0)["gain"].item()
        assert measured == pytest.approx(agent.information()["gain"].item(), rel=2e-4)


@kernel(entry=True)
def gain_from_few_nodes(groups, means):
    return gain_terms(groups, normal_tables(means, np.zeros(1, np.int64), np.ones(1))[0]).spread[0].sum()


@pytest.mark.parametrize("spread", [0.001, 0.05, 0.14, 0.6])
def test_three_nodes_give_the_gain_of_a_narrow_normal_mean(spread):
    scores = np.random.default_rng(0).normal(size=500)
    groups = Groups(np.full(500, 1 / 500), np.digitize(scores, [0, 1.5]), 3, np.zeros(1, int))
    outcomes = np.linspace(-12, 12, 2401)
    table = 0.01 * scipy.stats.norm.pdf(outcomes, spread * scores[:, None])
    expected = gain_terms(groups, table).spread[0].sum()
    assert gain_from_few_nodes(groups, spread * scores[None]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.ci
def test_a_stop_on_an_arm_that_ties_but_for_rounding_is_correct():
    options = {
        "truth": {"p": [0.1 + 0.2, 0.3]},
        "stop": bb.StoppingRule(expected_loss=0.02),
        "information": False,
    }
    assert bb.simulate(uniform_arms(2), 300, 20, seed=0, **options)["stop_correct"].mean() == 1
