"""Models with a row for each observation."""

import ast
import pickle
import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.stats
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph.replace import clone_replace
from support import assert_mean, in_ci, long_nuts, totals
from usual_models import MODELS, design_matrix, dose, groups, negative_binomial, treatment

import bayesband as bb
from bayesband.cli import app

RNG = np.random.default_rng(0)
DOSES = RNG.uniform(0, 30, 40)
AGES = RNG.normal(size=40)
SEEN = RNG.normal(1 + 0.05 * DOSES + 0.5 * AGES)


def case(make):
    return make(np.random.default_rng(0))


def line(action=(0, 10, 25), rows=slice(None), has_age=True, **arguments):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * pm.Data("dose", DOSES[rows])
        if has_age:
            mean += pm.Normal("c", 0, 2) * pm.Data("age", AGES[rows])
        pm.Normal("y", mean, 1, observed=SEEN[rows])
    return bb.Bandit(model, action={"dose": action}, **arguments)


def regression(columns, seen, at):
    """The exact posterior of the means `at` some rows, under Normal(0, 2) priors and unit noise."""
    design, at = np.column_stack([np.ones(len(seen)), *columns]), np.array(at, float)
    covariance = np.linalg.inv(design.T @ design + np.eye(design.shape[1]) / 4)
    return at @ covariance @ design.T @ seen, np.sqrt(np.diag(at @ covariance @ at.T))


def assert_is_the_line(agent, doses=(0, 10, 25)):
    means, spreads = regression([DOSES, AGES], SEEN, [[1, each, 0.5] for each in doses])
    found = agent.summary(context={"age": 0.5})
    np.testing.assert_allclose(found["mean"], means, 1e-8)
    np.testing.assert_allclose(found["upper"], means + 1.959964 * spreads, 1e-5)


@pytest.mark.parametrize("make", MODELS)
def test_a_usual_model_has_pymc_s_own_means_at_the_candidates(make):
    model, arguments, data, context, mean = case(make)
    problem = bb.Bandit(model, **arguments)._problem
    theta = np.random.default_rng(1).uniform(0.4, 1.2, (1, problem.parameters.size))
    values = problem.parameters.layout.named(theta[0])
    replaced = {model[name]: np.array(each, model[name].dtype) for name, each in (values | data).items()}
    found = problem.expected_rewards(theta, problem.contexts.one(context))[0]
    np.testing.assert_allclose(found, at(model[mean], replaced), 2e-4)


def at(variable, values):
    inputs = {old: pt.as_tensor(new) for old, new in values.items()}
    return clone_replace(variable, inputs, rebuild_strict=False).eval(mode="FAST_COMPILE")


@pytest.mark.slow
@pytest.mark.parametrize("make", MODELS)
def test_a_usual_model_agrees_with_pm_sample(make, record_property):
    model, arguments, data, context, mean = case(make)
    bandit = bb.Bandit(model, **arguments)
    fit = long_nuts(model, target_accept=0.95)
    names = [rv.name for rv in model.free_RVs]
    theirs = xr.Dataset({name: fit["posterior"][name] for name in names})
    if data:
        coords = {dim: range(len(bandit.arms)) for dim in {"obs_id"} & set(model.coords)}
        pm.set_data(data | dict.fromkeys({"seen"} & set(model.named_vars), [0.0] * 3), model, coords=coords)
        at_the_arms = pm.compute_deterministics(theirs, var_names=[mean], model=model, progressbar=False)
        theirs["arms"] = ("chain", "draw", "candidate"), at_the_arms[mean].values
    else:
        theirs["arms"] = ("chain", "draw", "candidate"), theirs[mean].values
    centres = theirs.mean(("chain", "draw"))
    squares = (theirs - centres) ** 2

    found = []
    for seed in range(8):
        agent = bb.Agent(bandit, seed=seed)
        ours = agent.to_inference_data(1000, 1)["posterior"]
        ours = {name: ours[name].values[0] - centres[name].values for name in names}
        moments = [(each**power).mean(axis=0).ravel() for power in (1, 2) for each in ours.values()]
        found.append(np.concatenate([*moments, agent.summary(context=context)["mean"]]))
    wanted = [(theirs - centres)[names], squares[names], theirs[["arms"]]]
    expected, errors = (
        np.concatenate([each.values.ravel() for part in wanted for each in summary(part).values()])
        for summary in (lambda part: part.mean(("chain", "draw")), az.mcse)
    )
    scores = (np.mean(found, axis=0) - expected) / np.hypot(errors, scipy.stats.sem(found))
    record_property("largest score", float(abs(scores).max()))
    assert abs(scores).max() < 4.5


def test_a_linear_model_is_conjugate_and_its_other_data_are_contexts():
    agent = bb.Agent(pickle.loads(pickle.dumps(line())))
    assert agent.inference.method == "conjugate" and agent.bandit.arms == (0, 10, 25)
    assert_is_the_line(agent)
    assert agent.summary(average=True)["pulls"].sum() == 0
    np.testing.assert_allclose(
        agent.summary(average=True)["mean"], agent.summary(context={"age": AGES.mean()})["mean"], atol=0.02
    )


@pytest.mark.parametrize("labels", [(0, 10, 25), {"none": 0, "low": 10, "high": 25}, {1: 0, 2: 10, 3: 25}])
def test_updates_off_the_grid_survive_a_save_a_database_and_a_log(labels, new_agent, tmp_path):
    bandit = line(labels, slice(10))
    agent = new_agent(bandit)
    agent.update({"dose": DOSES[10]}, SEEN[10], context={"age": AGES[10]})
    rows = pd.DataFrame({"dose": DOSES, "age": AGES, "y": SEEN})
    agent.update(rows[11:20], SEEN[11:20], context=rows[11:20])
    rows[20:].to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    agent.update_from_log(tmp_path / "log.csv")
    agent.save(tmp_path / "agent.nc")
    again = bb.Agent(bandit)
    again.update_from_log(agent.history)
    for each in (
        agent,
        again,
        pickle.loads(pickle.dumps(agent)),
        bb.Agent.load(tmp_path / "agent.nc", bandit),
    ):
        assert_is_the_line(each)


def test_a_bare_number_is_a_value_unless_a_label_could_be_one():
    agent = bb.Agent(line({"none": 0, "low": 10, "high": 25}, has_age=False))
    agent.update(["low", 10.0, 12.5], [1, 2, 3])
    agent.update(7, 4)
    assert agent.history["arm"].tolist() == ["low", "low", 12.5, 7]
    assert agent.summary()["pulls"].tolist() == [0, 2, 0]
    with pytest.raises(bb.DataError, match='did you mean "low"'):
        agent.update("Low", 1)
    with pytest.raises(bb.DataError, match="nan"):
        agent.update(np.nan, 1)
    with pytest.raises(bb.DataError, match=r'unknown arm 10.*\{"dose": \.\.\.\}'):
        bb.Agent(line({1: 0, 2: 10}, has_age=False)).update(10, 1)


@given(
    st.lists(st.sampled_from([0.0, 10.0, 25.0]) | st.floats(-50, 50).map(lambda x: round(x, 3)), min_size=1)
)
def test_a_history_gives_its_values_back(values):
    agent = bb.Agent(PLAIN)
    agent.update(values, np.zeros(len(values)))
    assert agent.history["arm"].tolist() == values
    assert agent.summary()["pulls"].tolist() == [values.count(each) for each in (0, 10, 25)]


PLAIN = line(has_age=False)


def test_a_history_moves_to_other_candidates_and_to_fewer_contexts():
    agent = bb.Agent(line(DOSES[10:13], slice(10)))
    agent.update(DOSES[10:], SEEN[10:], context={"age": AGES[10:]})
    assert_is_the_line(agent.with_bandit(line([1, 2], slice(10))), [1, 2])
    means, _ = regression([DOSES], SEEN, [[1, 1], [1, 2]])
    np.testing.assert_allclose(agent.with_bandit(line([1, 2], slice(10), False)).summary()["mean"], means)
    with pytest.raises(bb.ModelError, match="has another value"):
        agent.with_bandit(line({DOSES[10]: 0.5, "other": 1}, slice(10)))
    with pytest.raises(bb.ModelError, match='lacks the context "age"'):
        bb.Agent(PLAIN).with_bandit(line())


def test_other_candidates_are_another_model(tmp_path):
    bb.Agent(line({"a": 0, "b": 1})).save(tmp_path / "agent.nc")
    with pytest.raises(bb.ModelError, match="action changed"):
        bb.Agent.load(tmp_path / "agent.nc", line({"a": 0, "b": 2}))


def test_a_summary_of_the_rows_keeps_its_fitted_value():
    with pm.Model() as model:
        dose, age = pm.Data("dose", DOSES), pm.Data("age", AGES)
        b = pm.Normal("b", 0, 2, shape=3)
        pm.Normal(
            "y", b[0] + b[1] * (dose - dose.mean()) / dose.std() + b[2] * age / age.max(), 1, observed=SEEN
        )
    rows = [[1, (each - DOSES.mean()) / DOSES.std(), 2 / AGES.max()] for each in (0, 10)]
    means, _ = regression([scipy.stats.zscore(DOSES), AGES / AGES.max()], SEEN, rows)
    found = bb.Agent(bb.Bandit(model, action={"dose": [0, 10]})).summary(context={"age": 2})
    np.testing.assert_allclose(found["mean"], means)


@pytest.mark.parametrize("wrap", [np.asarray, lambda idx: pm.Data("idx", idx)])
def test_a_lone_index_needs_no_argument(wrap):
    with pm.Model(coords={"group": list("ABC")}) as model:
        p = pm.Beta("p", 1, 1, dims="group")
        pm.Binomial("y", [10, 20, 30, 8], p[wrap(np.array([1, 0, 1, 0]))], observed=[1, 2, 3, 4])
    agent = bb.Agent(bb.Bandit(model))
    assert agent.inference.method == "conjugate"
    assert agent.summary()["mean"].to_dict() == pytest.approx({"A": 7 / 30, "B": 5 / 42, "C": 0.5})


def test_an_index_may_be_labelled_reordered_or_cut_down():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=3)
        pm.Bernoulli("y", p[pm.Data("idx", [0, 0, 1, 2])], observed=[1, 1, 0, 1])
    for action in ({"c": 2, "a": 0, "b": 1}, {"c": 2, "a": 0}):
        means = bb.Agent(bb.Bandit(model, action={"idx": action})).summary()["mean"]
        assert means.tolist() == pytest.approx([2 / 3, 3 / 4, 1 / 3][: len(action)])
    with pytest.raises(bb.ModelError, match="unknown value of action"):
        bb.Bandit(model, action={"idx": [0, 3]})


@pytest.mark.parametrize("make", [design_matrix, in_ci(negative_binomial)])
def test_several_values_have_columns_in_the_history(make):
    model, arguments, data, *_ = case(make)
    agent = bb.Agent(bb.Bandit(model, **arguments), seed=0)
    first = agent.bandit.arms[0]
    agent.update(first, 3)
    agent.update({name: np.array(values[0]) + 0.25 for name, values in data.items()}, 2)
    history = agent.history
    assert history["arm"][0] == first and pd.isna(history["arm"][1])
    again = bb.Agent(agent.bandit, seed=0)
    again.update_from_log(history)
    pd.testing.assert_frame_equal(again.history, history)
    exported = agent.to_inference_data(10, 1)["constant_data"]
    assert all((exported[f"pull_{name}"][-1] == np.add(data[name][0], 0.25)).all() for name in data)


@pytest.mark.parametrize("make", [treatment, dose, design_matrix])
def test_the_refusal_of_rows_gives_a_call_that_works(make):
    model = case(make).model
    with pytest.raises(bb.ModelError, match="look like") as refusal:
        bb.Bandit(model)
    written = re.search(r"action=(\{.*?\]\}+)", str(refusal.value))[1]
    assert len(bb.Bandit(model, action=ast.literal_eval(written)).arms) > 1


def test_an_index_that_selects_nothing_points_to_action():
    with pytest.raises(bb.ModelError, match=r'pass action=\{"treat": \[0, 1\]\}'):
        bb.Bandit(case(treatment).model, index="treat")


def test_few_rows_that_repeat_a_value_are_no_arms():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * np.array([0, 0, 1, 1]), observed=[1, 2, 3, 4])
    with pytest.raises(bb.ModelError, match=r'pm.Data\("x", x\).*action=\{"x": \[0, 1\]\}'):
        bb.Bandit(model)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"action": "treat"}, "names a pm.Data and the values"),
        ({"action": {"treat": 1}}, "list the values"),
        ({"action": {"treat": {0, 1}}}, "in order"),
        ({"action": {"treat": []}}, "list the values"),
        ({"action": {"treat": [0, 0.0]}}, "twice"),
        ({"action": {"treat": ["no", "yes"]}}, "label: value"),
        ({"action": {"treat": [0, np.nan]}}, "holds nan"),
        ({"action": {"Treat": [0, 1]}}, 'which has "treat"'),
        ({"action": {"treat": [0, 1], "other": [0, 1]}}, "DataFrame"),
        ({"action": {"treat": [0, 1]}, "index": "treat"}, "not both"),
        ({"action": {"treat": [0, 1]}, "context": "treat"}, "cannot be a context too"),
    ],
    ids=str,
)
def test_a_wrong_action_is_named(arguments, said):
    with pytest.raises(bb.ModelError, match=said):
        bb.Bandit(case(treatment).model, **arguments)


def test_a_mean_that_leaves_its_range_is_an_error():
    with pm.Model() as model:
        rate = pm.Normal("a", 10, 1) + pm.Normal("b", -1, 0.1) * pm.Data("price", [1.0, 2, 3])
        pm.Poisson("y", rate, observed=[9, 8, 7])
    with pytest.raises(bb.ModelError, match="negative mean"):
        bb.Agent(bb.Bandit(model, action={"price": [1, 30]}), seed=0).summary()


def test_a_policy_that_counts_rewards_leaves_other_values_out():
    agent = bb.Agent(PLAIN, policy="epsilon_greedy", seed=0)
    agent.update([0, 10, 25, 24], [0, 1, 0.5, 1000])
    assert agent.allocation().idxmax() == 10


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["conjugate", "smc"])
def test_a_simulation_is_that_of_the_same_model_over_its_arms(inference):
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1, shape=2)
        pm.Normal("y", b[0] + b[1] * pm.Data("x", [0.3, 3.0]), 1, observed=[0.5, 0.2])
    design = np.array([[1, 0.3], [1, 3.0]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    with pm.Model() as over_arms:
        b = pm.MvNormal("b", covariance @ design.T @ [0.5, 0.2], covariance)
        pm.Normal("y", b[0] + b[1] * np.array([-1.0, 0, 1]), 1)
    rule = bb.StoppingRule(prob_best=0.9)
    runs = bb.simulate(
        bb.Bandit(model, action={"x": [-1, 0, 1]}), 30, 600, inference=inference, stop=rule, seed=0
    )
    same = bb.simulate(bb.Bandit(over_arms), 30, 600, seed=1)
    for name in ("regret", "gain"):
        assert_mean(totals(runs, name) - totals(same, name), 0)
    assert (runs["contexts"] == "none").all() and bb.check_bound(runs).verdict == "holds"


@pytest.mark.ci
def test_a_demand_curve_learns_from_any_prices(tmp_path):
    rng = np.random.default_rng(0)
    prices, candidates = rng.uniform(2, 30, 3000), np.arange(1, 51) / 2 + 2
    with pm.Model() as model:
        price = pm.Data("price", prices)
        sold = rng.poisson(np.exp(7 - prices / 10))
        y = pm.Poisson(
            "sold", pm.math.exp(pm.Normal("a", 5, 2) - pm.HalfNormal("b", 0.5) * price), observed=sold
        )
        pm.Deterministic("revenue", price * y)
    agent = bb.Agent(bb.Bandit(model, action={"price": candidates}, reward="revenue"), seed=0)
    assert set(agent.choose(20)) == {10.0}  # Revenue peaks at 1/b.
    agent.update(10.37, 390)
    pd.DataFrame({"price": prices + 0.01, "sold": rng.poisson(np.exp(6.999 - prices / 10))}).to_csv(
        tmp_path / "log.csv", index=False
    )
    agent.update_from_log(tmp_path / "log.csv")
    assert agent.history["arm"][0] == 10.37 and len(agent.history) == 3001
    assert agent.summary()["mean"][10.0] == pytest.approx(10 * np.exp(6), rel=0.004)
    decision = agent.should_stop(bb.StoppingRule(prob_best=0.95))
    assert decision.stop and decision.arm == 10.0


def test_groups_need_no_argument():
    assert bb.Bandit(case(groups).model).arms == ("A", "B", "C")


def test_values_by_arm_are_no_context_even_if_they_are_as_many_as_the_rows():
    with pm.Model() as model:
        idx = pm.Data("idx", [1, 1])
        pm.Normal("y", pm.Normal("mu", shape=2)[idx], pm.Data("noise", [1.0, 2.0])[idx], observed=[3, 3])
    assert bb.Agent(bb.Bandit(model, index="idx")).summary()["mean"].tolist() == pytest.approx([0, 1])


def test_labelled_rows_of_a_matrix_go_by_their_labels_in_a_named_model():
    with pm.Model("trial", coords={"term": ["one", "x"]}) as model:
        X = pm.Data("X", [[1.0, 0], [1, 1], [1, 2]], dims=("row", "term"))
        mean = X @ pm.Normal("b", 0, 1e4, dims="term") + pm.Data("shift", np.zeros(3))
        pm.Normal("y", mean, 1, observed=[0, 2, 4])
    rows = {"low": pd.Series({"x": 0, "one": 1}), "high": pd.Series({"one": 1, "x": 3})}
    summary = bb.Agent(bb.Bandit(model, action={"X": rows})).summary(context={"shift": 1})
    assert summary["mean"].tolist() == pytest.approx([1, 7])


def test_a_day_s_counts_at_another_value_restate_nothing():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * pm.Data("price", [1.0]))
    agent = bb.Agent(bb.Bandit(model, action={"price": [8, 10]}), inference="laplace", seed=0)
    for price in (8, 8.75):
        agent.update_from_log(pd.DataFrame({"day": ["2026-03-02"], "price": price, "visitors": 100, "y": 50}))
    assert agent.history["arm"].tolist() == [8, 8.75]


@pytest.mark.ci
def test_the_command_takes_such_a_model(tmp_path, capsys):
    (tmp_path / "line.py").write_text(
        "import pymc as pm, bayesband as bb\n"
        "with pm.Model() as model:\n"
        "    pm.Normal('y', pm.Normal('b') * pm.Data('dose', [1.0]), 1, observed=[0.0])\n"
        "bandit = lambda arms: bb.Bandit(model, action={'dose': [0, 1]})\n"
    )
    (tmp_path / "log.csv").write_text("Dose;y\n0,5;2\n0,5;2\n1;1,5\n")
    with pytest.raises(SystemExit) as ended:
        app(["analyze", str(tmp_path / "line.py"), str(tmp_path / "log.csv")])
    assert not ended.value.code and re.search(r"1 +2 +1(\.0+)? ", capsys.readouterr().out)


def test_a_reward_s_values_by_arm_are_no_context_with_a_row_for_each_arm():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)
        pm.Binomial("y", [98, 98], p[pm.Data("idx", [1, 0])], observed=[19, 9])
        pm.Deterministic("profit", p * pm.Data("margin", [1.0, 2.0]))
    summary = bb.Agent(bb.Bandit(model, index="idx", reward="profit"), seed=0).summary()
    assert summary["mean"].tolist() == pytest.approx([0.1, 0.4], rel=0.02)


def test_an_action_may_become_a_context():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        mean = pm.Normal("b", dims="arm")[pm.Data("idx", [0, 1] * 20)] * pm.Data("dose", [1.0, 2.0] * 20)
        pm.Normal("y", mean, 1, observed=SEEN)
    agent = bb.Agent(line({"A": 5, "B": 10}, has_age=False))
    agent.update(["A", "B"], [1, 2])
    assert agent.with_bandit(bb.Bandit(model, index="idx")).history["dose"].tolist() == [5, 10]


def test_a_log_may_mix_labels_values_blanks_and_a_total(tmp_path):
    agent = bb.Agent(line({"no": 0, "yes": 10}, has_age=False))
    rows = "Dose;visitors;total_y\n2,5;10;1\nyes;10;2\n10,0;10;3\n7;10;4\n"
    (tmp_path / "log.csv").write_text(rows + "Total;40;10\n")
    agent.update_from_log(tmp_path / "log.csv", totals="skip", trials="visitors")
    assert agent.history["arm"].tolist() == [2.5, "yes", "yes", 7]
    (tmp_path / "log.csv").write_text(rows + ";5;1\n")
    with pytest.raises(bb.DataError, match="blank"):
        bb.Agent(agent.bandit).update_from_log(tmp_path / "log.csv", blank="zero", trials="visitors")


def test_a_value_with_a_unit_is_refused_unless_it_is_a_label():
    agent = bb.Agent(line({"none": 0, "10 mg": 10}, has_age=False))
    agent.update_from_log(pd.DataFrame({"dose": ["10 mg", "7"], "y": [1, 2]}))
    assert agent.history["arm"].tolist() == ["10 mg", 7]
    with pytest.raises(bb.DataError, match='has the unit "g"'):
        agent.update_from_log(pd.DataFrame({"dose": ["10 mg", "7 g"], "y": [1, 2]}))
