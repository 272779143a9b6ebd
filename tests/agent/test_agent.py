import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
import xarray as xr
import zoo
from reference import CASES
from support import assert_mean, beta_arms, flat, normal_arms, uniform_arms

import bayesband as bb

BANDIT = beta_arms(3, labels=["A", "B", "C"])
LOGS = Path(__file__).parents[1] / "logs" / "files"


def means(agent):
    return agent.summary()["mean"].tolist()


def test_every_way_to_give_the_same_history():
    agents = [bb.Agent(BANDIT) for _ in range(5)]
    for arm, y in [("A", 1), (np.str_("B"), np.False_), ("A", np.float32(0)), ("A", np.array(1))]:
        agents[0].update(arm, y)
    agents[1].update(pd.Series(list("ABAA"), index=[7, 5, 3, 1]), pd.Series([True, False, False, True]))
    agents[2].update(("A", "B"), [2, 0], trials=[3, 1])
    agents[3].update("A", [1, 0, 1]), agents[3].update(["B"], {"y": [0]}), agents[3].update([], [])
    agents[4].update_from_log(agents[0].history)
    for agent in agents:
        assert means(agent) == pytest.approx([3 / 5, 1 / 3, 1 / 2])
        assert agent.summary()["pulls"].tolist() == [3, 1, 0]
    assert agents[0].history.to_dict("list") == {"arm": list("ABAA"), "y": [1, 0, 0, 1]}
    assert agents[2].history["trials"].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("arm", "outcome", "options", "message"),
    [
        ("a", 1, {}, 'unknown arm "a"; did you mean "A"'),
        (["A", "Z"], [1, 0], {}, r'unknown arm "Z" \(row 1\)'),
        ("A", 2, {}, 'impossible for Bernoulli variable "y".*trials='),
        ("A", 0.5, {}, "impossible"),
        ("A", np.nan, {}, "outcome nan"),
        ("A", None, {}, "outcome nan"),
        ("A", "1", {}, "must be a number"),
        (["A", "B"], [1], {}, "lengths differ"),
        (["A", "B"], 1, {}, "lengths differ"),
        (["A", "B"], np.ma.array([1, 0], mask=[0, 1]), {}, "outcome nan"),
        ({"A", "B"}, [1, 0], {}, "no order"),
        (pd.Series(["A", "B"]), pd.Series([1, 0], index=[1, 0]), {}, "different orders"),
        ("A", 5, {"trials": 3}, "5 successes in 3 trials"),
        (["A", "B"], [1, 1], {"trials": [1, 2, 3]}, "3 values of trials"),
        ("A", 1, {"context": {"x": 1}}, "takes no context"),
        (["A"] * 10_000, [0] * 7345 + [3] + [1] * 2654, {}, r'row 7345, arm "A"'),
    ],
)
def test_bad_input_leaves_the_agent_as_it_was(arm, outcome, options, message):
    agent, twin = (bb.Agent(BANDIT, seed=0) for _ in range(2))
    with pytest.raises(bb.DataError, match=message):
        agent.update(arm, outcome, **options)
    assert agent.history.empty
    assert agent.choose(20) == twin.choose(20)


def test_labelled_values_go_to_their_own_arms():
    agent = bb.Agent(BANDIT)
    agent.update(BANDIT.arms, pd.Series({"C": 8, "A": 0, "B": 1}), trials=pd.Series({"B": 2, "C": 8, "A": 3}))
    assert means(agent) == pytest.approx([1 / 5, 2 / 4, 9 / 10])
    agent.update(pd.Series(["B", "A"]), pd.Series({"A": 1, "B": 0}))
    agent.update(agent.allocation().idxmax(), 1)
    assert means(agent) == pytest.approx([2 / 6, 2 / 5, 10 / 11])
    truth = {"p": pd.Series({"C": 0.9, "B": 0.5, "A": 0.1})}
    assert bb.simulate(agent, 1, 1, policy="greedy", truth=truth, information=False).regret == 0


@pytest.mark.filterwarnings("error::bayesband.DataWarning")
@pytest.mark.parametrize("labels", ["abc", "XYZ"])
def test_other_labels_go_by_position(labels):
    agent = bb.Agent(BANDIT)
    agent.update(BANDIT.arms, pd.Series([1, 0, 0], list(labels)))
    assert means(agent) == pytest.approx([2 / 3, 1 / 3, 1 / 3])


def test_real_outcomes_must_be_finite():
    agent = bb.Agent(normal_arms([0, 0]))
    for value in (np.inf, 1e200):
        with pytest.raises(bb.DataError):
            agent.update(0, value)
    with pytest.raises(bb.DataError, match="not a finite number"):
        agent.update(0, np.inf, trials=2)
    assert agent.history.empty


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize(
    "labels", [[10, 0, 5], [("a", 1), ("a", 2), ("b", 1)], ["é", "日本", "NA"], [1, "1", 2.5]], ids=str
)
def test_any_labels(labels, tmp_path):
    agent = bb.Agent(beta_arms(3, labels=labels), seed=0)
    agent.update(labels[1], 1)
    agent.update(labels, [0, 1, 0])
    assert agent.history["arm"].tolist() == [labels[1], *labels]
    assert agent.summary().index.tolist() == agent.allocation().arm.values.tolist() == labels
    assert means(agent) == pytest.approx([1 / 3, 3 / 4, 1 / 3])
    assert agent.choose(among=[labels[2]]) == labels[2]
    assert set(agent.choose(200)) == set(labels)
    assert bb.estimate_information(agent.to_inference_data(), agent.bandit).prob_best.argmax("arm") == 1
    agent.save(tmp_path / "agent.nc")
    pd.testing.assert_frame_equal(bb.Agent.load(tmp_path / "agent.nc", agent.bandit).history, agent.history)
    bb.simulate(agent, 2, 2, information=False, seed=0).to_netcdf(tmp_path / "runs.nc")
    assert bb.check_bound(xr.load_dataset(tmp_path / "runs.nc")).gamma == 1.5


def test_a_missing_label_is_refused():
    with pytest.raises(bb.ModelError, match="label is missing"):
        beta_arms(2, labels=["A", np.nan])


def test_identical_arms_have_no_regret_under_any_allocation():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 3), shape=3)
    agent = bb.Agent(bb.Bandit(model), "uniform", seed=0)
    found = agent.information()
    assert found.prob_best.values == pytest.approx([1 / 3] * 3)
    assert (found.expected_regret, found.ratio) == (0, 0)


def test_the_model_and_the_bandit_do_not_touch():
    shapes = np.array([1.0, 3.0])
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", pm.Data("a", shapes), 1, initval=[0.5, 0.5]))
    bandit = bb.Bandit(model)
    pm.set_data({"a": [9.0, 9.0]}, model=model)
    shapes[:] = 7
    assert means(bb.Agent(bandit)) == pytest.approx([1 / 2, 3 / 4])
    assert list(model.named_vars) == ["a", "p", "y"]
    with pytest.raises(AttributeError):
        bandit.arms = ()


def test_nested_models():
    with pm.Model(coords={"arm": ["A", "B"]}) as outer, pm.Model("test") as inner:
        pm.Bernoulli("y", pm.Beta("p", [1, 3], 1, dims="arm"), dims="arm")
    for bandit in (bb.Bandit(outer), bb.Bandit(inner, "y"), bb.Bandit(outer, "test::y")):
        assert means(bb.Agent(bandit)) == pytest.approx([1 / 2, 3 / 4])


def test_arviz_and_pymc_take_the_inference_data():
    model, bandit = zoo.make("binomial_through_deterministics")
    agent = bb.Agent(bandit, seed=0)
    agent.update("C", [3] * 30 + [2] * 10)
    idata = agent.to_inference_data(300, 2, log_likelihood=True)
    assert {"p[A]", "q[C]"} <= set(az.summary(idata).index)
    np.testing.assert_array_equal(flat(idata, "q"), flat(idata, "p")[:, ::-1])
    assert az.plot_trace(idata, var_names=["p"]) is not None
    assert az.loo(idata) is not None
    predictive = pm.sample_posterior_predictive(
        idata, model, var_names=["y"], random_seed=0, progressbar=False
    )
    assert_mean(predictive["posterior_predictive"]["y"].to_numpy()[..., 2].ravel(), 3 * 111 / 124)


def test_a_count_is_one_binomial_observation():
    agent = bb.Agent(BANDIT, seed=0)
    agent.update("B", 3, trials=10), agent.update("A", 0)
    idata = agent.to_inference_data(5, 1, log_likelihood=True)
    p = flat(idata, "p")
    expected = scipy.stats.binom.logpmf([3, 0], [10, 1], p[:, [1, 0]])
    np.testing.assert_allclose(idata["log_likelihood"]["y"][0], expected)


def test_seeds_and_copies():
    choices = [bb.Agent(BANDIT, seed=seed).choose(30) for seed in (1, np.int64(1), np.random.default_rng(1))]
    assert (
        choices[0] == choices[1] != choices[2] == bb.Agent(BANDIT, seed=np.random.default_rng(1)).choose(30)
    )
    agent = bb.Agent(BANDIT, seed=0)
    agent.update("A", 1)
    copies = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    assert copies[0].choose(30) == copies[1].choose(30) == agent.choose(30)
    with pytest.raises(bb.BayesbandError, match="seed"):
        bb.Agent(BANDIT, seed="1")


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
def test_two_threads_lose_nothing(inference):
    agent = bb.Agent(BANDIT, inference=inference, seed=0)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda y: [agent.update(agent.choose(), y) for _ in range(1500)], [0, 1]))
    summary, history = agent.summary(), agent.history.groupby("arm")["y"]
    assert summary["pulls"].sum() == 3000
    error = 4 * (summary["upper"] - summary["lower"]) / 3.92 / np.sqrt(1000) if inference == "smc" else 1e-12
    assert (abs(summary["mean"] - (history.sum() + 1) / (history.size() + 2)) < error).all()


def test_full_and_semi_feedback():
    full = bb.Agent(beta_arms(3, labels=list("ABC"), feedback="full"))
    full.update("A", {"C": 1, "A": 0, "B": 1})
    full.update(["B", "C"], {"A": [0, 0], "B": [1, 1], "C": [0, 1]})
    assert means(full) == pytest.approx([1 / 5, 4 / 5, 3 / 5])
    assert full.history.query("chosen")["arm"].tolist() == list("ABC")
    with pytest.raises(bb.DataError, match="shows the arms"):
        full.update("A", {"A": 1})

    semi = bb.Agent(beta_arms(3, labels=list("ABC"), feedback="semi", actions=2), seed=0)
    semi.update(("A", "C"), {"C": 1, "A": 0})
    semi.update([("A", "B"), ("B", "C")], [{"A": 0, "B": 1}, [1, 1]])
    assert means(semi) == pytest.approx([1 / 4, 3 / 4, 3 / 4], abs=4 * 0.2 / np.sqrt(4000))
    assert semi.choose(among=["C", "A"]) == ("A", "C")
    found = semi.information()
    assert found.prob_best.sum() == pytest.approx(2)
    assert found.action.values.tolist() == [("A", "B"), ("A", "C"), ("B", "C")]
    with pytest.raises(bb.DataError, match="not one of the actions"):
        semi.update(("A",), {"A": 1})


@pytest.mark.parametrize(
    "policy", ["thompson", "uniform", "greedy", "ids", "variance_ids", "top_two", "bayes_ucb"]
)
def test_sets_too_many_to_list(policy):
    agent = bb.Agent(uniform_arms(50, feedback="semi", actions=5), policy, seed=0)
    chosen = agent.choose()
    agent.update(chosen, dict.fromkeys(chosen, 1))
    assert len(set(chosen)) == 5
    assert agent.allocation().sum() == pytest.approx(5)
    assert not agent.information().reliable


@pytest.mark.parametrize(
    "name", ["counts.csv", "counts-semicolon-bom.csv", "counts-title-thousands.csv", "counts-by-day.tsv"]
)
def test_logs_give_the_reference_case(name):
    agent = bb.Agent(beta_arms(4, labels=list("ABCD")))
    agent.update_from_log(LOGS / name)
    expected = CASES["Upworthy test 51436061220cb800020001e7"]["expected"]
    np.testing.assert_allclose(agent.information().prob_best, expected["prob_best"], rtol=1e-6)


def test_a_log_names_its_bad_line(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,y\n0,1\n\n1,0\n7,1\n")
    agent = bb.Agent(uniform_arms(3))
    with pytest.raises(bb.DataError, match=r'unknown arm "7" \(line 5\)'):
        agent.update_from_log(path)
    path.write_text("arm,y\n0,1\n2,0\n")
    agent.update_from_log(path)
    assert agent.history["arm"].tolist() == [0, 2]


def test_stopping():
    close, clear = bb.Agent(beta_arms([5e4, 5.001e4], 5e4)), bb.Agent(beta_arms([30, 50], [70, 50]), seed=0)
    assert not close.should_stop(bb.StoppingRule(prob_best=0.95)).stop
    decision = close.should_stop(bb.StoppingRule(prob_best=0.95, expected_loss=0.001))
    assert (decision.stop, decision.arm) == (True, 1)
    assert "expected loss" in decision.reason
    assert clear.should_stop(bb.StoppingRule(prob_best=0.99)).stop
    draws = np.random.default_rng(0).beta([3, 5], [7, 5], (200_000, 2))
    found = bb.Agent(beta_arms([3, 5], [7, 5]), seed=0).should_stop(bb.StoppingRule(value_remaining=0.01))
    below = ((draws.max(axis=1) - draws[:, 1]) / 0.5 <= found.value_remaining).mean()
    assert not found.stop
    assert below == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 18_000))
    with pytest.raises(bb.BayesbandError, match="below 1"):
        bb.StoppingRule(prob_best=95)


@pytest.mark.usefixtures("through_play")
@pytest.mark.slow
def test_an_arm_without_pulls_does_not_win_by_its_prior():
    agent, rule = bb.Agent(BANDIT, seed=0), bb.StoppingRule(prob_best=0.95)
    agent.update(["A", "B"], [10, 12], trials=1000)
    decision = agent.should_stop(rule)
    assert (decision.stop, decision.arm) == (False, "C") and decision.prob_best > 0.95
    for inference in ("conjugate", "smc"):
        runs = bb.simulate(
            agent.bandit, 1, 2, stop=bb.StoppingRule(prob_best=0.2), inference=inference, seed=0
        )
        assert (runs.stop_round == 0).all()
    agent.update("C", 1)
    decision = agent.should_stop(rule)
    assert decision.stop and decision.arm == "C"


@pytest.mark.ci
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
@pytest.mark.parametrize(("batch_size", "delay"), [(1, 0), (3, 2)])
@pytest.mark.usefixtures("through_play")
def test_a_run_stops_once_the_leaders_first_outcome_arrives(inference, batch_size, delay):
    agent = bb.Agent(BANDIT, policy="uniform", inference=inference, seed=0)
    agent.update(["A", "B"], [10, 12], trials=1000)
    timing = {"batch_size": batch_size, "delay": delay}
    runs = bb.simulate(
        agent, 30, 12, stop=bb.StoppingRule(prob_best=0.8), information=False, seed=0, **timing
    )
    first = (runs.action == 2).argmax("round") + 1
    assert first.max() > 3
    np.testing.assert_array_equal(runs.stop_round, np.ceil((first + delay) / batch_size) * batch_size)


def test_the_predictive_replicates_each_row():
    agent = bb.Agent(BANDIT, seed=0)
    agent.update(["C", "A"], [30, 1], trials=[40, 8])
    counts = agent.to_inference_data(posterior_predictive=True)["posterior_predictive"]["y"].values
    law = scipy.stats.betabinom([40, 8], [31, 2], [11, 8])
    assert_mean(counts.reshape(-1, 2), law.mean())
    assert_mean((counts.reshape(-1, 2) - law.mean()) ** 2, law.var())

    agent = bb.Agent(normal_arms([0, 5]), seed=0)
    agent.update([1, 0, 1], [5.0, 2.0, 5.0])
    values = agent.to_inference_data(posterior_predictive=True)["posterior_predictive"]["y"].values
    centred = values.reshape(-1, 3) - [5, 1, 5]
    assert_mean(centred, 0)
    # Two pulls of one arm share its mean, and not their noise.
    assert_mean(centred[:, :1] * centred, [4 / 3, 0, 1 / 3])
