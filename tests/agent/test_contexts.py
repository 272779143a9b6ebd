import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.linalg
import zoo
from support import assert_mean, totals

import bayesband as bb

LINEAR, SEGMENTS = (zoo.make(name)[1] for name in ("per_arm_features", "segments"))
ZIPS = pd.DataFrame({"z": ["north", "north", "north", "south"]})


def one_regression(size):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", 0.5, 2, shape=(1, size)) @ pm.Data("x", np.zeros(size)), 0.5)
    return bb.Agent(bb.Bandit(model, context="x"))


def root_and_mean(agent):
    table = agent._state.posterior.states[0].table
    return table[:, :-1], scipy.linalg.solve_triangular(table[:, :-1], table[:, -1])


def test_the_linear_posterior_is_the_closed_form():
    rng, agent = np.random.default_rng(0), one_regression(4)
    x = rng.normal(size=(10_000, 4))
    y = x @ [1, -2, 0, 3] + rng.normal(0, 0.5, 10_000)
    for row, value in zip(x, y, strict=True):
        agent.update(0, value, context={"x": row})
    root, mean = root_and_mean(agent)
    precision = np.eye(4) / 4 + x.T @ x * 4
    np.testing.assert_allclose(root.T @ root, precision, rtol=1e-8)
    np.testing.assert_allclose(mean, np.linalg.solve(precision, 0.125 + x.T @ y * 4), rtol=1e-8)


def test_a_million_nearly_collinear_updates():
    rng, agent, count = np.random.default_rng(0), one_regression(5), 1_000_000
    x = (rng.normal(size=(count, 1)) + 1e-9 * rng.normal(size=(count, 5))) * np.geomspace(1, 1e6, 5)
    y = x @ rng.normal(size=5) + rng.normal(0, 0.5, count)
    agent.update(np.zeros(count, int), y, context={"x": x})
    batch = np.linalg.qr(np.vstack([np.c_[2 * x, 2 * y], np.c_[np.eye(5) / 2, np.full(5, 0.25)]]), mode="r")
    assert np.linalg.norm(batch[:5, :5] @ root_and_mean(agent)[1] - batch[:5, 5]) < 0.01


def test_one_round_or_many():
    agent = bb.Agent(SEGMENTS, seed=0)
    agent.update(["A", "C"], [90, 90], trials=100, context={"z": ["north", "south"]})
    agent.update("B", 0, context={"z": "south"})
    agent.update(["B", "C"], [0, 0], trials=99, context={"z": "north"})
    assert agent.choose(context=ZIPS)[:3] == ["A"] * 3
    assert agent.choose(2, context={"z": "north"}) == ["A"] * 2
    assert agent.summary(context={"z": "south"})["mean"].tolist() == pytest.approx([1 / 3, 1 / 4, 91 / 103])
    assert agent.allocation(context=ZIPS).argmax("arm").values.tolist() == [0, 0, 0, 2]
    assert agent.summary(context=ZIPS).loc[3, "prob_best"].idxmax() == "C"
    exact = agent.information(context=ZIPS)
    drawn = bb.estimate_information(agent.to_inference_data(), SEGMENTS, context=ZIPS)
    assert (abs(exact.prob_best - drawn.prob_best) < 4 * drawn.prob_best_mcse).all()
    assert agent.history["z"].tolist() == ["north", "south", "south", "north", "north"]


@pytest.mark.parametrize("bandit", [LINEAR, zoo.make("arm_features")[1], SEGMENTS])
def test_contexts_survive_logs_and_files(bandit, tmp_path):
    agent, rng = bb.Agent(bandit, seed=0), np.random.default_rng(0)
    [(name, shape)] = bandit._problem.contexts.layout.shapes.items()
    contexts = rng.normal(size=(6, *shape)) if shape else rng.choice(["north", "south"], 6)
    agent.update(list("ABCABC"), [1, 0, 1, 1, 0, 0], context={name: contexts})
    agent.history.to_csv(tmp_path / "log.csv", index=False)
    agent.save(tmp_path / "agent.nc")
    logged, loaded = bb.Agent(bandit, seed=0), bb.Agent.load(tmp_path / "agent.nc", bandit)
    logged.update_from_log(tmp_path / "log.csv")
    assert (
        logged.choose(context=agent.history)
        == loaded.choose(context={name: contexts})
        == agent.choose(context={name: contexts})
    )
    pd.testing.assert_frame_equal(logged.history, loaded.history)


def test_labelled_features_are_matched_by_name_and_means_are_exact():
    with pm.Model(coords={"feature": ["age", "visits"]}) as model:
        score = pm.Normal("w", [1, 10], 1) @ pm.Data("x", np.zeros(2), dims="feature")
        pm.Normal("y", score * np.array([1, 2]), 1)
    agent, frame = bb.Agent(bb.Bandit(model, context="x")), pd.DataFrame({"visits": [3.0], "age": [4.0]})
    for context in (frame, frame.iloc[0], {"x": frame}, {"x": frame.iloc[0]}):
        summary = agent.summary(context=context)
        np.testing.assert_allclose(summary["mean"], [34, 68])
        np.testing.assert_allclose(
            summary["upper"] - summary["mean"], 1.959964 * np.array([5, 10]), rtol=1e-6
        )


def test_a_context_limits_its_own_outcome():
    with pm.Model() as model:
        pm.Binomial("y", pm.Data("n", 5), pm.Beta("p", 1, 1, shape=(3, 2))[pm.Data("day", np.int32(1)) - 1])
    agent = bb.Agent(bb.Bandit(model, context=["n", "day"]))
    for n, day, message in [
        (3, 1, "at most 3"),
        (4.5, 1, "whole number"),
        (9, 1.5, "holds 1.5"),
        (9, 4, "past the end"),
    ]:
        with pytest.raises(bb.DataError, match=message):
            agent.update(0, 4, context={"n": n, "day": day})
    agent.update(0, 4, context={"n": 4, "day": 3})
    assert agent.summary(context={"n": 6, "day": 3})["mean"].tolist() == pytest.approx([5, 3])


def test_covariates_of_an_event_model():
    x, y = np.array([1.0, 2, -1]), np.array([1.0, 3, 0])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("w", shape=2)[pm.Data("idx", [0, 0, 1])] * pm.Data("x", x), 1, observed=y)
    summary = bb.Agent(bb.Bandit(model, index="idx", context="x")).summary(context={"x": 2})
    assert summary["mean"].tolist() == pytest.approx([2 * 7 / 6, 0])


@pytest.mark.parametrize(
    ("bandit", "context", "message"),
    [
        (LINEAR, None, 'pass context={"x"'),
        (LINEAR, {"w": [1, 2]}, '"x" is missing'),
        (LINEAR, {"x": [1, np.nan]}, '"x" holds nan'),
        (LINEAR, {"x": [1, 2, 3]}, r'"x" has shape \(3,\)'),
        (LINEAR, {"x": [[1, 2]] * 2}, "2"),
        (SEGMENTS, {"z": "west"}, 'context "z": "west"'),
        (SEGMENTS, {"z": 0}, 'context "z": 0'),
    ],
)
def test_bad_contexts(bandit, context, message):
    agent = bb.Agent(bandit)
    with pytest.raises(bb.DataError, match=message):
        agent.update("A", 1, context=context)
    assert agent.history.empty


@pytest.mark.ci
def test_the_segmented_budget_and_bound():
    report = bb.check_bound(bb.simulate(SEGMENTS, 100, 200, contexts=ZIPS, seed=0))
    assert (report.verdict, report.applies, report.calibrated, report.gamma) == ("holds", True, True, 1.5)
    assert (report.budget, report.entropy) == ("Σ_x H(A*(x))", pytest.approx(2 * np.log(3)))
    uniform = bb.simulate(SEGMENTS, 5000, 50, contexts=ZIPS, policy="uniform", information=False, seed=0)
    assert bb.check_bound(uniform).verdict == "violated"


@pytest.mark.ci
@pytest.mark.parametrize("information", [False, True])
def test_the_linear_budget_and_bound(information):
    table = np.random.default_rng(0).normal(size=(500, 2))
    runs = bb.simulate(LINEAR, 40, 100, contexts={"x": table}, information=information, seed=0)
    report, squares = bb.check_bound(runs), (table**2).sum(axis=1).mean()
    assert (report.verdict, report.applies, report.calibrated) == ("holds", True, information or None)
    assert report.entropy == pytest.approx(3 * np.log(1 + 40 * squares / 6))
    assert report.gamma == pytest.approx(2 * 3 * (squares + 1))
    uniform = bb.simulate(LINEAR, 3000, 30, contexts=table, policy="uniform", information=False, seed=0)
    assert bb.check_bound(uniform).verdict == "violated"
    general = bb.simulate(LINEAR, 40, 40, contexts=table, policy=bb.Floor(0), information=False, seed=0)
    assert_mean(totals(general) - totals(runs)[:40], 0)


def test_a_placeholder_of_zeros_does_not_lower_the_rank():
    runs = bb.simulate(
        zoo.make("arm_features")[1],
        2,
        2,
        contexts=lambda rng: rng.normal(size=(3, 2)),
        information=False,
        seed=0,
    )
    assert runs["rank"][0] == 2
    assert any("estimates" in note for note in bb.check_bound(runs).notes)


@pytest.mark.ci
def test_no_budget_means_unproved():
    runs = bb.simulate(zoo.make("logistic")[1], 10, 3, contexts=lambda rng: {"x": rng.normal(size=2)}, seed=0)
    report = bb.check_bound(runs)
    assert (report.verdict, report.bound, report.measured_bound) == ("unproved", None, None)
    with pytest.raises(bb.DataError, match="contexts="):
        bb.simulate(LINEAR, 1, 1)


@pytest.mark.parametrize("time", [None, 1.0])
def test_one_pull_may_have_its_context_as_a_table_of_one_row(time):
    agent = bb.Agent(bb.gallery.segmented.bandit(["A", "B"]))
    agent.update("A", 1, context=pd.DataFrame({"segment": ["desktop"]}), time=time)
    assert agent.history["segment"].tolist() == ["desktop"]
