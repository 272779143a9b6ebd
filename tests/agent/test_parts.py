"""Outcomes that come in parts."""

import functools
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support import assert_mean, declared, in_ci, totals

import bayesband as bb
from bayesband.simulation.request import Simulation

RNG = np.random.default_rng(0)
ARMS = RNG.choice(["A", "B"], 60)
TOXIC, CURED = RNG.random((2, 60)) < [[0.3], [0.6]]


def judged(toxic, cured):
    pm.Deterministic("benefit", cured - 0.5 * toxic, dims="arm")
    return {"outcome": ["toxic", "cured"], "reward": "benefit"}


def independent():
    return judged(*(pm.Bernoulli(name, pm.Beta(f"p_{name}", 1, 1, dims="arm"), dims="arm") for name in NAMES))


def one_parameter():
    x = pm.Normal("x", 0, 1, dims="arm")
    return judged(
        pm.Bernoulli("toxic", logit_p=x - 1, dims="arm"), pm.Bernoulli("cured", logit_p=x, dims="arm")
    )


def dependent(x=None):
    x = pm.Normal("x", 0, 1, dims="arm") if x is None else x
    toxic = pm.Bernoulli("toxic", logit_p=x - 1, dims="arm")
    return judged(toxic, pm.Bernoulli("cured", logit_p=x + toxic, dims="arm"))


def finite():
    return dependent(pm.DiscreteUniform("step", -10, 10, dims="arm") / 5)


NAMES = "toxic", "cured"
bandit_of = functools.cache(lambda model: declared(model, "AB"))


def in_parts(agent, seed=0):
    """Each outcome of each pull in a call of its own, in a random order."""
    for part in np.random.default_rng(seed).permutation(120):
        which, pull = divmod(int(part), 60)
        agent.update(ARMS[pull], {NAMES[which]: (TOXIC, CURED)[which][pull]}, id=pull)
    return agent


def together(agent):
    agent.update(ARMS, {"toxic": TOXIC, "cured": CURED}, id=range(60))
    return agent


def by_id(agent):
    return agent.history.set_index("id").sort_index()


@pytest.mark.parametrize(
    ("model", "inference"),
    [
        (independent, "conjugate"),
        in_ci(one_parameter, "quadrature"),
        (dependent, "quadrature"),
        (finite, "enumeration"),
    ],
)
def test_parts_in_any_order_give_the_exact_posterior_of_the_whole(model, inference, new_agent, tmp_path):
    bandit = bandit_of(model)
    whole, agent = together(bb.Agent(bandit, inference=inference)), in_parts(new_agent(bandit))
    agent.save(tmp_path / "agent.nc")
    for each in (agent, pickle.loads(pickle.dumps(agent)), bb.Agent.load(tmp_path / "agent.nc", bandit)):
        pd.testing.assert_frame_equal(by_id(each), by_id(whole))
        assert each.inference.method == inference
        assert_same_posterior(each, whole)


def assert_same_posterior(*agents):
    if agents[0].inference.method == "conjugate":  # Its summary would come from draws.
        found, wanted = ([each.table for each in agent._state.posterior.states] for agent in agents)
    else:
        found, wanted = (agent.summary()[["mean", "prob_best"]] for agent in agents)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def exact_mean(arm, with_cured=True, of=lambda x: x):
    """Of x under `dependent`, on a grid."""
    x = np.linspace(-6, 6, 2001)[:, None]
    toxic, cured = TOXIC[arm == ARMS], CURED[arm == ARMS]
    scores = scipy.stats.bernoulli.logpmf(toxic, scipy.special.expit(x - 1))
    scores += with_cured * scipy.stats.bernoulli.logpmf(cured, scipy.special.expit(x + toxic))
    return scipy.special.softmax(scores.sum(axis=1) - x[:, 0] ** 2 / 2) @ of(x[:, 0])


def moments_of_x(agent):
    weights, theta = agent._state.posterior.weights, agent._state.posterior.points.theta
    return np.append(weights @ theta, weights @ (theta - weights @ theta) ** 2)


@pytest.mark.parametrize(
    "inference", ["smc", *map(in_ci, ["laplace", "advi"]), pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_parts_give_the_same_posterior_under_an_approximate_engine(inference, url):
    bandit = bandit_of(dependent)
    means = [
        moments_of_x(in_parts(bb.Agent(bandit, inference=inference, seed=seed), seed)) for seed in range(6)
    ]
    in_parts(bb.Agent.open(url, bandit, inference=inference, seed=0))
    means.append(moments_of_x(bb.Agent.open(url, bandit, inference=inference, seed=1)))
    # A Gaussian's centre is a little off the mean of a skewed posterior.
    centres = np.array([exact_mean(arm) for arm in "AB"])
    variances = [exact_mean(arm, of=np.square) for arm in "AB"] - centres**2
    assert_mean(
        means, [*centres, *variances], np.array([4e-3, 4e-3, 1e-3, 1e-3]) * (inference in ("laplace", "advi"))
    )


def test_an_outcome_is_learned_from_at_once_unless_it_reads_one_that_is_missing():
    agent = bb.Agent(bandit_of(dependent), seed=0)
    agent.update(ARMS, {"toxic": TOXIC, "cured": [np.nan] * 60})
    agent.update(ARMS, {"cured": CURED})
    draws = agent.to_inference_data(20_000, 1)["posterior"]["x"].values[0]
    assert_mean(draws, [exact_mean(arm, with_cured=False) for arm in "AB"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: bb.Agent(bandit_of(independent), half_life=30),
        in_ci(lambda: bb.Agent(bandit_of(one_parameter), half_life=30)),
        in_ci(lambda: bb.Agent(declared(lambda: one_parameter() | {"drift": {"x": bb.Redraw(0.05)}}, "AB"))),
        in_ci(lambda: bb.Agent(declared(walking, "AB"))),
    ],
)
def test_a_late_part_is_as_old_as_its_pull(make):
    whole, agent = together(make()), make()
    agent.update(ARMS, {"toxic": TOXIC}, id=range(60))
    agent.update(ARMS[::-1], {"cured": CURED[::-1]}, id=range(59, -1, -1))
    assert_same_posterior(agent, whole)


def walking():
    x = pm.Normal("x", 0, 1, dims="arm")
    arguments = judged(pm.Normal("toxic", x, 1, dims="arm"), pm.Normal("cured", 2 * x, 1, dims="arm"))
    return arguments | {"drift": {"x": lambda x: pm.Normal.dist(x, 0.1)}}


def test_a_retry_of_a_part_changes_nothing_and_a_reversal_is_asked_about():
    agent = bb.Agent(bandit_of(independent))
    for part in [{"toxic": 0}, {"toxic": 1}, {"cured": 1}, {"toxic": 1}, {"cured": 1, "toxic": pd.NA}]:
        agent.update("A", part, id=7)
    with pytest.raises(bb.DataError, match="restores an earlier version"):
        agent.update("A", {"toxic": 0}, id=7)
    agent.update(["A", "A"], {"toxic": [0, np.nan], "cured": [np.nan, 0]}, id=[7, 7], seen="skip")
    assert agent.history[["toxic", "cured"]].values.tolist() == [[1, 0]]
    for nothing in ({}, {"toxic": np.nan}, {"cure": 1}):
        with pytest.raises(bb.DataError):
            agent.update("A", nothing)


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(NAMES), st.booleans()), min_size=1, max_size=8))
def test_one_call_of_parts_is_as_many_calls(parts):
    singly, at_once = bb.Agent(bandit_of(independent)), bb.Agent(bandit_of(independent))
    for id, name, value in parts:
        singly.update("A", {name: value}, id=id, seen="skip")
    table = pd.DataFrame([{name: 1.0 * value} for _, name, value in parts])
    at_once.update("A", table, id=[id for id, *_ in parts], seen="skip")
    pd.testing.assert_frame_equal(at_once.history, singly.history)
    np.testing.assert_allclose(*(each._state.posterior.states[0].table for each in (singly, at_once)))


def test_totals_may_come_in_parts():
    agent = bb.Agent(bandit_of(independent))
    agent.update("A", {"toxic": 3}, trials=10, id=1)
    agent.update("B", {"cured": 4}, trials=5)
    agent.update("A", {"cured": 6}, trials=10, id=1)
    tables = [each.table.tolist() for each in agent._state.posterior.states]
    assert tables == [[[7, 5], [5, 2]], [[4, 8], [1, 1]]]
    with pytest.raises(bb.DataError, match="different trials"):
        agent.update("A", {"cured": 6}, trials=8, id=1)


def test_observed_values_may_lack_a_part():
    with pm.Model(coords={"arm": ["A", "B"]}) as model, pytest.warns(pm.exceptions.ImputationWarning):
        for name, seen in zip(NAMES, ([1, 0], [np.nan, 1]), strict=True):
            pm.Bernoulli(name, pm.Beta(f"p_{name}", 1, 1, dims="arm"), observed=seen, dims="arm")
    agent = bb.Agent(bb.Bandit(model, list(NAMES), reward="p_cured"))
    assert [each.table.tolist() for each in agent._state.posterior.states] == [
        [[1, 1], [2, 1]],
        [[2, 1], [1, 2]],
    ]


TABLE = pd.DataFrame({"id": range(60), "arm": ARMS, "toxic": 1 * TOXIC, "cured": 1 * CURED})


@pytest.mark.parametrize("form", ["two files", "a fuller file", "a row for each part"])
def test_logs_add_parts(form, new_agent, tmp_path):
    agent = new_agent(bandit_of(independent))
    early, late = TABLE.assign(cured=np.nan), TABLE.drop(columns="toxic")

    def read(table, **options):
        table.to_csv(tmp_path / "log.csv", index=False)
        agent.update_from_log(tmp_path / "log.csv", id="id", **options)

    if form == "two files":
        read(early.drop(columns="cured"), outcome="toxic")
        with pytest.raises(bb.DataError, match=r'no column named "toxic".*pass outcome="cured"'):
            read(late)
        read(late, outcome="cured")
    elif form == "a fuller file":
        read(pd.concat([TABLE[:30], early[30:]]))
        read(TABLE, seen="skip")
    else:
        read(pd.concat([early, late]).sample(frac=1, random_state=0))
    found = agent.history.astype({"id": int}).set_index("id").sort_index()
    assert found.values.tolist() == TABLE.set_index("id").values.tolist()


def test_blanks_that_may_be_zeros_are_asked_about():
    log = TABLE.assign(toxic=TABLE["toxic"].replace(0, np.nan))
    with pytest.raises(bb.DataError, match=r'"toxic" is blank.*blank="zero".*blank="skip"'):
        bb.Agent(bandit_of(independent)).update_from_log(log)
    agent = bb.Agent(bandit_of(independent))
    agent.update_from_log(log, blank="skip")
    assert agent.history.count().to_dict() == {"arm": 60, "toxic": TOXIC.sum(), "cured": 60}


def purchases(as_a_hurdle=False):
    chance, centre = pm.Beta("p", 1, 1, dims="arm"), pm.Normal("m", 3, 1, dims="arm")
    if as_a_hurdle:
        return pm.HurdleLogNormal("value", chance, centre, 0.5, dims="arm")
    conv, value = pm.Bernoulli("conv", chance, dims="arm"), pm.LogNormal("value", centre, 0.5, dims="arm")
    pm.Deterministic("revenue", conv * value, dims="arm")
    return {"outcome": ["conv", "value"], "reward": "revenue"}


@functools.cache
def visitors():
    rng = np.random.default_rng(0)
    bought = rng.random(4000) < np.tile([0.04, 0.07], 2000)
    values = np.where(bought, rng.lognormal(3.5, 0.5, 4000), np.nan)
    return pd.DataFrame({"arm": ["A", "B"] * 2000, "conv": 1 * bought, "value": values, "p": 0.5})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("blank", ["error", "skip", "zero"])
def test_an_amount_that_only_buyers_have(blank):
    log = visitors()
    agent = bb.Agent(bandit_of(purchases), seed=0)
    agent.update_from_log(log, blank=blank, probability="p")
    logs = np.log(log["value"]).groupby(log["arm"])
    precision = 1 + 4 * logs.count()
    amounts = np.exp((3 + 4 * logs.sum()) / precision + 0.5 / precision + 0.125)
    draws = agent.to_inference_data(20_000, 1)["posterior"].isel(chain=0)
    assert_mean(draws["p"] * np.exp(draws["m"] + 0.125), ((1 + logs.count()) / 2002 * amounts).values)
    assert agent.checks()["passed"].all() and agent.should_stop(bb.StoppingRule(prob_best=0.95)).stop
    earned = log["value"].fillna(0)[1::2].mean()
    assert agent.evaluate({"B": 1}).loc["snips", "value"] == pytest.approx(earned)


@pytest.mark.slow
def test_it_gives_what_the_hurdle_model_gives():
    found = []
    for bandit, log in (
        (bandit_of(purchases), visitors()),
        (declared(lambda: purchases(as_a_hurdle=True), "AB"), visitors().fillna(0)),
    ):
        agents = [bb.Agent(bandit, seed=seed) for seed in range(6)]
        assert all(agent.update_from_log(log) for agent in agents)
        found.append(np.array([agent.summary()[["mean", "lower", "upper"]] for agent in agents]))
    assert_mean(found[0] - found[1], 0)


def test_the_fit_of_a_part_is_checked_and_exported():
    agent = bb.Agent(bandit_of(purchases), seed=0)
    agent.update_from_log(visitors().assign(value=visitors()["value"] ** 3 / 1000))
    assert "too much spread" in agent.checks().loc["fit", "message"]
    with pytest.warns(bb.InferenceWarning):
        found = agent.to_inference_data(5, 1, log_likelihood=True, posterior_predictive=True)
    assert np.isfinite(found["log_likelihood"]["conv"]).all()
    assert found["posterior_predictive"]["value"].count() == 5 * visitors()["conv"].sum()


def test_a_purchase_that_is_taken_back_takes_its_amount(new_agent):
    agent = new_agent(bandit_of(purchases))
    for part in [{"conv": 1, "value": 900}, {"conv": 0, "value": 0}, {"conv": 0}, {"value": 0}]:
        agent.update("A", part, id=1)
    agent.update(["B", "B"], {"value": [20, np.nan], "conv": [np.nan, 0]}, id=[2, 2])
    for each in (agent, pickle.loads(pickle.dumps(agent))):
        np.testing.assert_array_equal(each.history[["conv", "value"]], [[0, np.nan], [0, 20]])
        assert each._state.posterior.states[0].table[:, 0].tolist() == pytest.approx(
            [3, (3 + 4 * np.log(20)) / 5]
        )


def test_a_reader_has_the_writer_s_parts_and_a_late_retry_brings_no_amount_back(url):
    writer = bb.Agent.open(url, bandit_of(purchases))
    writer.update(["A", "A"], {"conv": [1, 1], "value": [5, 5]}, id=[1, 2])
    writer.update(["A"] * 3, {"conv": [0, 1, 0]}, id=[1, 1, 2], seen="replace")
    with pytest.raises(bb.DataError, match="restores"):
        writer.update("A", {"value": 5}, id=2)
    for each in (writer, bb.Agent.open(url, writer.bandit)):
        np.testing.assert_array_equal(each.history[["conv", "value"]], [[1, np.nan], [0, np.nan]])


def test_amounts_that_are_awaited_make_no_winner():
    rng, days = np.random.default_rng(0), np.arange(10).repeat(2000)
    arms = np.where(rng.random(len(days)) < np.where(days < 7, 0.5, 0.9), "B", "A")
    bought = rng.random(len(days)) < 0.2
    values = np.where(bought & (days < 7), rng.lognormal(3, 0.5, len(days)), np.nan)
    agent, pooled = (bb.Agent(bandit_of(purchases), seed=0, pool=pool) for pool in (False, True))
    for each in (agent, pooled):
        each.update(arms, {"conv": bought, "value": values}, time=days)
    pd.testing.assert_frame_equal(agent.summary(), pooled.summary())


def test_counts_that_lack_an_outcome_restate_none():
    agent = bb.Agent(bandit_of(independent))
    log = pd.DataFrame({"day": "2026-03-02", "arm": ["A", "B"], "trials": 99, "toxic": 9, "cured": [30, 40]})
    agent.update_from_log(log, outcome="toxic", trials="trials")
    with pytest.raises(bb.DataError, match="cannot restate"):
        agent.update_from_log(log, outcome="cured", trials="trials", seen="replace")
    with pytest.raises(bb.DataError, match="same outcomes at every time"):
        agent.update_from_log(log.assign(day="2026-03-03", trials=200), cumulative=True, seen="skip")


class Listener(bb.Policy):
    def __init__(self):
        self.rewards = []

    def allocation(self, belief):
        return np.full(2, 0.5)

    def observe(self, feedback):
        self.rewards.append(feedback.reward)


def test_a_policy_hears_of_a_reward_once_it_is_known():
    agent = bb.Agent(bandit_of(purchases), policy=Listener())
    agent.update(["A", "A"], {"conv": [0, 1]}, id=[1, 2], probability=0.5)
    assert agent.policy.rewards == [0]
    with pytest.raises(bb.DataError, match="still wait"):
        agent.evaluate({"A": 1})
    agent.update(["A", "A"], {"value": [20, 30]}, id=[1, 2])
    assert agent.policy.rewards == [0, 30]


def replica(runs, horizon, delays, rng):
    """The regret of Thompson sampling under `independent`, in plain NumPy."""
    truths = rng.random((runs, 2, 2))
    counts = np.ones((runs, 2, 2, 2))  # By outcome, arm and value.
    means, every = truths[:, 1] - 0.5 * truths[:, 0], np.arange(runs)
    played, regret = [], 0
    for t in range(horizon):
        draws = rng.beta(counts[..., 1], counts[..., 0])
        arms = (draws[:, 1] - 0.5 * draws[:, 0]).argmax(axis=1)
        regret += means.max(axis=1) - means[every, arms]
        played.append((arms, 1 * (rng.random((runs, 2)) < truths[every, :, arms])))
        for which, delay in enumerate(delays):
            if t >= delay:
                arms, values = played[t - delay]
                counts[every, which, arms, values[:, which]] += 1
    return regret


@pytest.mark.slow
@pytest.mark.parametrize(("inference", "runs"), [("conjugate", 1500), ("smc", 1500)])
def test_a_simulation_delays_each_outcome_by_its_name(inference, runs):
    found = bb.simulate(
        bandit_of(independent), 30, runs, inference=inference, delay={"toxic": 20}, information=False, seed=0
    )
    expected = replica(100_000, 30, (20, 0), np.random.default_rng(0))
    assert_mean(totals(found), expected.mean(), scipy.stats.sem(expected))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_run_learns_each_part_when_it_is_due(batch_size):
    heard = []

    class Counts:
        def __init__(self, run):
            self._run = run

        def record(self, t, event):
            heard.append([each.table.sum() - 4 for each in self._run.learner.posterior.states])

        def results(self):
            return {}

    Simulation(
        bandit_of(independent),
        12,
        1,
        delay={"cured": 5, "toxic": 1},
        batch_size=batch_size,
        recorders=[Counts],
        seed=0,
    ).play(range(1))
    starts = np.arange(12) // batch_size * batch_size
    assert heard == np.maximum(starts[:, None] - [5, 1], 0).tolist()


def test_delays_that_cannot_be_played_are_named():
    with pytest.raises(bb.BayesbandError, match='names "cure", but the outcomes are "toxic", "cured"'):
        bb.simulate(bandit_of(independent), 5, 1, delay={"cure": 2})
    with pytest.raises(bb.BayesbandError, match="one delay for all"):
        bb.simulate(bb.Agent(bandit_of(independent), half_life=9), 5, 1, delay={"cured": 2})
