"""A rule stops only where its verdict is right."""

import html
import itertools
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from experiments import GALLERY_MODELS, held_stops
from support import declared

import bayesband as bb
from bayesband.cli import main
from bayesband.diagnostics import fit
from bayesband.gallery import bernoulli, gaussian, measurements, revenue

pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning", "ignore::bayesband.DataWarning")
LOGS = Path(__file__).parents[1] / "logs" / "files"
RULE = bb.StoppingRule(prob_best=0.95)
AB = ["A", "B"]


def told(bandit, *arguments, seed=0, **options):
    agent = bb.Agent(bandit, seed=seed)
    agent.update(*arguments, **options)
    return agent


def noisy(bandit):
    """500 pulls each, with a standard deviation of 5 and a gap of 0.2."""
    scores = scipy.stats.norm.ppf((np.arange(500) + 0.5) / 500)
    return told(bandit, np.repeat(AB, 500), np.concatenate([5 * scores, 0.2 + 5 * scores]))


def test_a_model_that_does_not_fit_gives_no_verdict_and_names_one_that_does():
    agent = noisy(gaussian.bandit(AB))
    decision = agent.should_stop(RULE)
    assert (decision.stop, decision.held_by, decision.prob_best > 0.99) == (False, ("fit",), True)
    assert decision.reason.startswith("No verdict") and "measurements" in decision.reason
    assert "No verdict" in decision._repr_html_()
    right = agent.with_bandit(measurements.bandit(AB)).should_stop(RULE)
    assert right.prob_best == pytest.approx(scipy.stats.norm.cdf(0.2 / (5 * (2 / 500) ** 0.5)), abs=0.005)
    assert (right.stop, right.warnings) == (False, ())


def test_a_user_may_take_responsibility_for_a_check():
    agent = noisy(gaussian.bandit(AB))
    for ignore in (["fit"], "fit"):
        decision = agent.should_stop(RULE, ignore=ignore)
        assert decision.stop and not decision.held_by and "were ignored: fit" in decision.reason
    assert agent.should_stop(RULE, ignore=["data"]).held_by == ("fit",)
    with pytest.raises(bb.BayesbandError, match='cannot ignore "fitt"; the checks are inference, '):
        agent.should_stop(RULE, ignore=["fitt"])


@pytest.mark.ci
def test_the_command_its_json_and_the_page_all_say_no_verdict(capsys, tmp_path):
    def analyzed(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["analyze", "gaussian", str(LOGS / "gaussian-noise.csv"), *map(str, arguments)])
        assert not ended.value.code
        return capsys.readouterr().out

    page = tmp_path / "page.html"
    text = analyzed("--report", page, "--daily", 10)
    assert "No verdict" in text and "measurements" in text and "Stop on" not in text and "no forecast" in text
    written = html.unescape(page.read_text("utf-8"))
    assert '"headline">No verdict: the model does not fit the data.' in written and "measurements" in written
    decision = json.loads(analyzed("--json"))["decision"]
    assert (decision["stop"], decision["held_by"]) == (False, ["fit"])
    assert "Stop on B" in analyzed("--ignore", "fit", "--report", page)
    assert "Stop, and choose B" in page.read_text("utf-8")


def test_the_fit_is_checked_only_once_a_rule_is_met(monkeypatch):
    calls = []
    monkeypatch.setattr(fit, "posterior_predictive_check", lambda *_: calls.append(1))
    agent = told(bernoulli.bandit(AB), AB, [30, 33], trials=1000)
    assert not agent.should_stop(RULE).stop and not calls
    agent.update(AB, [300, 400], trials=10_000)
    assert agent.should_stop(RULE).stop and calls == [1]


def test_an_engine_in_trouble_gives_no_verdict_also_after_saving(tmp_path):
    agent = bb.Agent(gaussian.bandit(AB), inference=bb.SMC(particles=200, moves=0), seed=0)
    agent.update(AB * 20, np.random.default_rng(0).normal([0, 1] * 20))
    agent.save(tmp_path / "agent.nc")
    for each in (agent, bb.Agent.load(tmp_path / "agent.nc", agent.bandit)):
        assert "inference" in each.should_stop(RULE).held_by


def test_data_that_may_have_been_misread_give_no_verdict(tmp_path):
    agent = bb.Agent.open(tmp_path / "agent.db", bernoulli.bandit(AB))
    agent.update_from_log(LOGS / "one-user-repeats.csv", id=False)
    agent.save(tmp_path / "agent.nc")
    others = [
        bb.Agent.load(tmp_path / "agent.nc", agent.bandit),
        bb.Agent.open(tmp_path / "agent.db", agent.bandit),
    ]
    for each in (agent, agent.with_bandit(agent.bandit), *others):
        assert each.should_stop(RULE).held_by == ("data",)

    few = pd.DataFrame({"user_id": [0, *range(399)], "arm": AB * 200, "y": [0, 1, 0, 0] * 100})
    agent = bb.Agent(bernoulli.bandit(AB), seed=0)
    agent.update_from_log(few)
    assert agent.should_stop(RULE).stop and agent.should_stop(RULE).warnings


@pytest.mark.parametrize("goal", ["max", "min"])
def test_a_lead_from_a_vague_prior_alone_gives_no_verdict(goal):
    decision = told(bernoulli.bandit(AB, goal=goal), AB, [100, 0], trials=[100_000, 40]).should_stop(RULE)
    assert decision.prob_best == pytest.approx(0.959, abs=0.001)
    assert decision.held_by == ("sensitivity",) and "a mean of 0 in 40 pulls" in decision.reason


def test_a_prior_on_the_scale_of_the_data_goes_on():
    agent = told(bernoulli.bandit(AB, 1, 999), AB, [100, 0], trials=[100_000, 40])
    assert agent.summary()["prob_best"]["B"] == pytest.approx(0.36, abs=0.005)


def test_a_prior_of_almost_no_weight_does_not_make_a_few_failures_a_verdict():
    decision = told(bernoulli.bandit(AB, 0.001, 0.001), AB, [5, 0], trials=[1000, 10]).should_stop(RULE)
    assert decision.prob_best > 0.99 and decision.held_by == ("sensitivity",)


def test_a_lead_in_large_orders_is_the_data_s_own():
    rng = np.random.default_rng(0)
    orders = np.exp(4 + 1.9 * scipy.stats.norm.ppf(np.arange(0.5, 95) / 95))
    amounts = np.concatenate([rng.permutation(np.pad(orders, (0, 3405))), np.pad([19.0, 31.0], (0, 148))])
    decision = told(revenue.bandit(AB), np.repeat(AB, [3500, 150]), amounts).should_stop(RULE)
    assert (decision.stop, decision.arm) == (True, "A")


def test_the_same_lead_under_a_half_life_on_average_and_with_prices():
    faded = bb.Agent(bernoulli.bandit(AB), half_life="1D", seed=0)
    faded.update(
        ["B", "A", "A"],
        [1, 10, 100],
        trials=[1000, 10_000, 100_000],
        time=["2026-03-02"] * 2 + ["2026-03-09"],
    )
    assert "sensitivity" in faded.should_stop(RULE).held_by

    segments = {"segment": ["x", "x", "y", "y"]}
    bandit = bb.gallery.segmented.bandit(AB, ["x", "y"], 1, 1)
    agent = told(bandit, AB * 2, [100, 0] * 2, trials=[100_000, 40] * 2, context=segments)
    assert agent.should_stop(RULE, average=True).held_by == ("sensitivity",)

    def priced():
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Bernoulli("y", p, dims="arm")
        pm.Deterministic("takings", np.array([10, 30]) * p, dims="arm")
        return {"reward": "takings"}

    bandit = declared(priced, "AB")
    assert told(bandit, AB, [100, 0], trials=[100_000, 40]).should_stop(RULE).held_by == ("sensitivity",)
    assert told(bandit, AB, [200, 100], trials=10_000).should_stop(RULE).stop


@pytest.mark.parametrize(
    ("alpha", "beta", "successes", "trials"),
    [([1, 8], [8, 1], [3, 0], [20, 1]), (40, 960, [250, 0], [10_000, 5])],
    ids=["one that favours the arm", "one that is worth many pulls"],
)
def test_an_informative_prior_is_no_reason_to_hold_back(alpha, beta, successes, trials):
    decision = told(bernoulli.bandit(AB, alpha, beta), AB, successes, trials=trials).should_stop(RULE)
    assert (decision.stop, decision.arm) == (True, "B")


def test_an_arm_that_was_never_seen_does_not_win():
    def declare():
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        return {"feedback": np.eye(3, k=1)}

    outcomes = {"A": 1 * (np.arange(300) < 6), "B": 1 * (np.arange(300) % 40 == 0)}
    decision = told(declared(declare), ["A"] * 300, pd.DataFrame(outcomes).to_dict("records")).should_stop(
        RULE
    )
    assert (decision.arm, decision.held_by) == ("C", ("sensitivity",)) and "never seen" in decision.reason

    rounds = [{"A": int(t < 2), "B": int(t == 5)} for t in range(300)]
    sets = told(bb.gallery.semi_bandit.bandit(list("ABCD")), [("A", "B")] * 300, rounds).should_stop(RULE)
    assert (sets.arm, sets.held_by) == (("C", "D"), ("sensitivity",))


def by_segment(**options):
    def declare():
        p = pm.Beta("p", 1, 1, dims=("segments", "arm"))
        pm.Bernoulli("y", p[pm.Data("segment", np.int32(0))], dims="arm")
        return {"context": {"segment": "segments"}, **options}

    return declared(declare, segments=["x", "y"])


def test_a_cascade_is_averaged_by_the_list_s_reward():
    chances = {"x": [0.9, 0.85, 0.01], "y": [0.01, 0.01, 0.5]}
    agent = bb.Agent(by_segment(feedback="cascade", actions=2), seed=0)
    rng = np.random.default_rng(0)
    for segment, arms in itertools.product(chances, itertools.permutations("ABC", 2)):
        clicks = rng.random((1500, 2)) < [chances[segment]["ABC".index(arm)] for arm in arms]
        seen = [dict(zip(arms, [1] if first else [0, int(second)], strict=False)) for first, second in clicks]
        agent.update([arms] * 1500, seen, context={"segment": segment})
    decision = agent.should_stop(RULE, average=True)
    assert (decision.stop, decision.arm) == (True, ("A", "C"))
    regrets = agent.information(average=True)["arm_regret"].to_numpy()
    assert regrets[0] == pytest.approx(0.703 - 0.5025, abs=4 * 0.5 * 0.5 / 3000**0.5)
    assert agent.choose(average=True) == agent.choose(3, average=True)[0] == ("A", "C")
    np.testing.assert_allclose(agent.summary(average=True)["mean"], [0.455, 0.43, 0.255], atol=0.02)
    assert agent.checks()["passed"].all()


def test_contexts_are_weighted_by_their_rounds():
    """A shows every arm, and is played in one segment only."""
    agent = bb.Agent(by_segment(feedback=[[1, 1, 1], [0, 1, 0], [0, 0, 1]]), seed=0)
    rates = {"x": (6, 4, 1), "y": (2, 6, 1)}
    for segment, count in (("x", 5000), ("y", 500)):
        seen = [dict(zip("ABC", 1 * (t % 10 < np.array(rates[segment])), strict=True)) for t in range(count)]
        agent.update(["A"] * count, seen, context={"segment": segment})
    agent.update(["B"] * 4500, [{"B": int(t % 10 < 6)} for t in range(4500)], context={"segment": "y"})
    np.testing.assert_allclose(agent.summary(average=True)["mean"], [0.4, 0.5, 0.1], atol=0.002)


def log_normal():
    pm.LogNormal("y", pm.Normal("mu", 0, 2, dims="arm"), pm.HalfNormal("sigma", 2, dims="arm"), dims="arm")


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("seed", range(3))
def test_means_that_draws_cannot_settle_are_left_out(seed):
    agent = told(declared(log_normal, "AB"), AB * 4, [1.0, 3, 5, 0.4, 0.3, 12, 2, 2], seed=seed)
    with pytest.warns(bb.ModelWarning, match="may be infinite"):
        summary = agent.summary()
    assert summary[["mean", "arm_regret"]].isna().all(axis=None)
    assert summary[["lower", "upper", "prob_best"]].notna().all(axis=None)
    row = agent.compare("A").loc["B"]
    assert row[["difference", "lift", "expected_loss"]].isna().all() and "may be infinite" in row["note"]
    assert row["prob_better"] == pytest.approx(summary["prob_best"]["B"])
    decision = agent.should_stop(bb.StoppingRule(expected_loss=1e9))
    assert not decision.stop and np.isnan(decision.expected_loss) and "cannot settle" in decision.reason
    assert np.isnan(agent.information()["expected_regret"])


def test_thousands_of_pulls_settle_them():
    logs = np.random.default_rng(0).normal([0, 0.3], 1, (3000, 2))
    agent = told(
        declared(log_normal, "AB"), AB, {"log_y": logs.sum(0)}, trials=3000, squares=(logs**2).sum(0)
    )
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(
            agent.summary()["mean"], np.exp(logs.mean(0) + logs.var(0) / 2), rtol=0.005
        )
        assert agent.compare("A").notna().all(axis=None) and agent.should_stop(RULE).stop


def test_totals_for_a_log_normal_outcome_must_be_named_as_logs():
    agent = bb.Agent(declared(lambda: pm.LogNormal("y", pm.Normal("mu", dims="arm"), 0.5, dims="arm"), "AB"))
    for total in (150.0, {"y": 150.0}):
        with pytest.raises(bb.DataError, match=r'say so with ."log_y": total'):
            agent.update("A", total, trials=100)
    agent.update("A", {"log_y": 100 * np.log(1.5) - 12.5}, trials=100)
    assert agent.summary()["mean"]["A"] == pytest.approx(1.5, rel=0.005)


@pytest.mark.parametrize("how", ["one call", "a log", "one time", "two calls at one time", "corrected"])
def test_counts_that_ran_side_by_side_are_as_old_as_each_other(how, tmp_path):
    agent = bb.Agent.open(tmp_path / "agent.db", bernoulli.bandit(AB), half_life=2000)
    if how == "a log":
        agent.update_from_log(pd.DataFrame({"arm": AB, "visitors": 10_000, "clicks": [300, 500]}))
    elif how == "two calls at one time":
        agent.update("A", 300, trials=10_000, time="2026-03-02")
        agent.update("B", 500, trials=10_000, time="2026-03-02")
    else:
        options = {"one time": {"time": "2026-03-02"}, "corrected": {"id": [1, 2]}}.get(how, {})
        agent.update(AB, [300, 400 if how == "corrected" else 500], trials=10_000, **options)
    if how == "corrected":
        agent.update("B", 500, trials=10_000, id=2)
    weight = np.mean(0.5 ** (np.arange(1, 20_001) / 2000))
    for each in (agent, bb.Agent.open(tmp_path / "agent.db", agent.bandit, half_life=2000)):
        summary = each.summary()
        np.testing.assert_allclose(
            summary["mean"], (1 + weight * np.array([300, 500])) / (2 + weight * 10_000)
        )
        assert summary["prob_best"]["B"] == pytest.approx(0.997, abs=5e-4)


def test_a_log_s_batches_keep_their_order():
    log = pd.DataFrame({"arm": AB * 2, "visitors": 10_000, "clicks": [500, 300, 300, 500]})
    read, called = (bb.Agent(bernoulli.bandit(AB), half_life=2000) for _ in range(2))
    read.update_from_log(log)
    for clicks in ([500, 300], [300, 500]):
        called.update(AB, clicks, trials=10_000)
    pd.testing.assert_frame_equal(read.summary(), called.summary())


@pytest.mark.slow
def test_revenue_with_one_spread_for_arms_that_have_two_gives_no_verdict():
    mean, spread = np.array([3.15, 2.7]), np.array([0.5, 1.3])
    sums = {"trials": 40_000, "conversions": 1200, "squares": 1200 * (mean**2 + spread**2)}
    agent = told(revenue.bandit(AB, spread="shared"), AB, {"log_revenue": 1200 * mean}, **sums)
    assert agent.should_stop(RULE).held_by == ("fit",)
    decision = agent.with_bandit(revenue.bandit(AB)).should_stop(RULE)
    assert (decision.stop, decision.arm) == (True, "B")


def with_complaints(**options):
    def declare():
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Bernoulli("y", p, dims="arm")
        pm.Bernoulli("complaint", pm.Beta("q", 1, 1, dims="arm"), dims="arm")
        return {"outcome": ["y", "complaint"], "reward": "y", **options}

    return declared(declare, "AB")


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(("complaints", "is_clear"), [(300, True), (104, False)])
def test_the_page_compares_every_outcome(complaints, is_clear, tmp_path):
    agent = told(with_complaints(), AB, {"y": [500, 620], "complaint": [100, complaints]}, trials=10_000)
    agent.report(tmp_path / "page.html", control="A")
    page = (tmp_path / "page.html").read_text("utf-8")
    headline = page.split('"headline">')[1].split("</p>")[0]
    assert headline.startswith("Stop, and choose B") and "<h2>complaint, against A</h2>" in page
    assert ("B clearly raises complaint by 20" in headline) == is_clear == ("complaint" in headline)


def test_an_outcome_has_a_direction_only_if_it_is_the_reward_s_mean_or_has_a_goal():
    agent = told(with_complaints(goal="min"), AB, {"y": [45, 30], "complaint": [10, 30]}, trials=1000)
    own, mean, other = (agent.compare("A", outcome=name).loc["B"] for name in ("y", "p", "q"))
    assert own["prob_better"] == mean["prob_better"] == pytest.approx(0.96, abs=0.005)
    assert other[["prob_better", "expected_loss"]].isna().all() and "goal=" in other["note"]
    assert other["difference"] == pytest.approx(20 / 1002, abs=1e-4)
    assert agent.compare("A", outcome="q", goal="min")["prob_better"]["B"] < 0.002


def test_labelled_times_are_paired_as_outcomes_are():
    days = pd.Series({"B": "2026-03-03", "A": "2026-03-02"})
    agent = told(bernoulli.bandit(AB), AB, [1, 2], trials=10, time=days)
    assert agent.history["time"].dt.day.tolist() == [2, 3]
    rows = pd.DataFrame({"arm": AB, "y": [0, 1], "day": days.to_numpy()}, index=[7, 8])
    with pytest.raises(bb.DataError, match="different orders"):
        agent.update(rows["arm"], rows["y"], time=rows["day"][::-1])


def test_draws_are_no_engine():
    bandit = bernoulli.bandit(AB)
    draws = bb.Agent(bandit).to_inference_data(10, 1)
    for inference in (draws, None, 3):
        with pytest.raises(bb.BayesbandError, match="inference= takes the name of an engine"):
            bb.Agent(bandit, inference=inference)


@pytest.mark.slow
@pytest.mark.parametrize("name", GALLERY_MODELS)
def test_the_right_model_is_seldom_held_back(name):
    """At a rate of 3%, 30 stops have 1 ± 1 held back. `benchmarks/checks.py` holds 200 experiments to that rate."""
    assert sum(map(bool, held_stops(name, 30))) <= 3
