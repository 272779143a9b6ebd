"""Arms are compared within strata where pooling is confounded."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from advice import offered
from hypothesis import given, settings
from hypothesis import strategies as st
from support import declared

import bayesband as bb
from bayesband.cli import main
from bayesband.diagnostics import two_way
from bayesband.posteriors.adjusted import IDENTITY, LOG, LOGIT

pytestmark = pytest.mark.filterwarnings("error::bayesband.DataWarning", "error::bayesband.InferenceWarning")
WEEKENDS = Path(__file__).parents[2] / "examples" / "weekends.csv"
AB = bb.gallery.bernoulli.bandit(["A", "B"])
RULE = bb.StoppingRule(prob_best=0.95)
DAYS = pd.date_range("2026-03-02", periods=14)
# B wins on each device, but has more of the poorer one.
DEVICES = pd.DataFrame(
    {
        "device": ["desktop", "desktop", "mobile", "mobile"],
        "variant": ["A", "B", "A", "B"],
        "visitors": [8000, 2000, 2000, 8000],
        "conversions": [800, 240, 40, 200],
    }
)


def having_read(log, bandit=AB, pool=False, **options):
    agent = bb.Agent(bandit, seed=0, pool=pool)
    agent.update_from_log(log, **options)
    return agent


def quietly(agent, **options):
    with warnings.catch_warnings(action="ignore"):
        return agent.should_stop(RULE, **options)


def mantel_haenszel(log, by):
    """B's log risk ratio, and its standard error (Greenland and Robins, 1985)."""
    table = log.pivot(index=by, columns="variant")
    (a, b), (m, n) = (table[name].to_numpy(float).T for name in ("conversions", "visitors"))
    top, bottom = (b * m / (m + n)).sum(), (a * n / (m + n)).sum()
    variance = ((m * n * (a + b) - a * b * (m + n)) / (m + n) ** 2).sum() / (top * bottom)
    return np.log(top / bottom), variance**0.5


def assert_as_mantel_haenszel(comparison, log, by, within=0.1):
    """`within` is in standard errors: the two estimators weigh the strata a little differently."""
    estimate, error = mantel_haenszel(log, by)
    ends = np.log1p(comparison.loc["B", ["lift_lower", "lift_upper"]].to_numpy(float))
    np.testing.assert_allclose(ends, estimate + 1.96 * error * np.array([-1, 1]), atol=within * error)


def test_weekends_give_the_lift_by_day():
    agent = having_read(WEEKENDS)
    comparison = agent.compare("A")
    assert_as_mantel_haenszel(comparison, pd.read_csv(WEEKENDS), "day")
    assert comparison["lift"]["B"] == pytest.approx(0.018, abs=0.001)
    decision, summary, timeline = agent.should_stop(RULE), agent.summary(), agent.timeline()
    for chance in (decision.prob_best, summary["prob_best"]["B"], comparison["prob_better"]["B"]):
        assert chance == pytest.approx(0.745, abs=0.01)
    assert float(timeline["prob_best"][-1, 1]) == pytest.approx(0.745, abs=4 * 0.44 / 4000**0.5)
    assert (decision.stop, decision.held_by, decision.warnings) == (False, (), ())
    assert "within days" in decision.reason and "within days" in comparison["note"]["B"]
    assert (
        "within days" in str(summary) and timeline.attrs["within"] == "days" and not timeline.attrs["exact"]
    )
    assert agent.checks().loc["time", "passed"] and "within days" in agent.checks().loc["time", "message"]


@pytest.mark.ci
def test_the_command_and_the_page(capsys, tmp_path):
    def analyzed(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["analyze", "bernoulli", str(WEEKENDS), "--control", "A", *map(str, arguments)])
        assert not ended.value.code
        return capsys.readouterr().out

    page = tmp_path / "page.html"
    text = analyzed("--report", page, "--daily", 1000)
    assert '"day" as the time' in text and "compared within days" in text and "no forecast" in text
    assert "Keep testing: B leads" in page.read_text("utf-8") and "within days" in page.read_text("utf-8")
    found = json.loads(analyzed("--json"))
    assert (found["within"], found["exact"], found["decision"]["stop"]) == ("days", False, False)
    pooled = json.loads(analyzed("--json", "--pool"))
    assert pooled["comparison"][0]["lift"] == pytest.approx(0.2422, abs=1e-4)
    assert (pooled["decision"]["stop"], pooled["decision"]["held_by"]) == (False, ["time"])
    assert json.loads(analyzed("--json", "--pool", "--ignore", "time"))["decision"]["stop"]


def test_late_conversions_do_not_favour_the_earlier_arm():
    """At their expected counts: 5% convert, after an exponential wait with a mean of five days."""
    seen = 0.05 * scipy.stats.expon(scale=5).cdf(np.arange(14, 0, -1) - 0.5)
    agent = bb.Agent(AB, seed=0)
    for day, rate in zip(DAYS, seen, strict=True):
        visitors = np.array([1800, 200] if day < DAYS[10] else [200, 1800])
        agent.update(["A", "B"], np.rint(visitors * rate), trials=visitors, time=day)
    assert agent.summary()["prob_best"]["A"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("how", ["log", "update", "history", "running totals"])
def test_other_strata(how):
    agent = having_read(DEVICES, strata="device")
    if how == "update":
        agent = bb.Agent(AB, seed=0)
        for row in DEVICES.itertuples():
            agent.update(row.variant, row.conversions, trials=row.visitors, stratum=row.device)
    elif how == "history":
        agent = having_read(agent.history)
    elif how == "running totals":
        halves = DEVICES.assign(visitors=DEVICES["visitors"] // 2, conversions=DEVICES["conversions"] // 2)
        log = pd.concat([halves.assign(date="2026-03-02"), DEVICES.assign(date="2026-03-03")])
        agent = having_read(log, strata="device", cumulative=True)
    assert set(agent.history["stratum"]) == {"desktop", "mobile"}
    assert_as_mantel_haenszel(agent.compare("A"), DEVICES, "device", within=0.2)
    decision = agent.should_stop(RULE)
    assert (decision.stop, decision.arm) == (True, "B")


def test_rows_whose_strata_are_not_named_give_no_verdict():
    decision = quietly(having_read(DEVICES.drop(columns="device")))
    assert (decision.arm, decision.held_by) == ("A", ("time",)) and "--strata" in decision.reason
    even = DEVICES.assign(visitors=5000, conversions=[500, 600, 100, 125])
    assert having_read(even).should_stop(RULE).stop


def confounded_amounts(rng, gap=0.0, days=10):
    """Normal pulls whose level rises by the day, as B's share does."""
    day = np.arange(days).repeat(400)
    is_b = rng.random(len(day)) < (day + 0.5) / days
    return pd.DataFrame(
        {"day": DAYS[day], "arm": np.where(is_b, "B", "A"), "y": rng.normal(0.2 * day + gap * is_b)}
    )


def test_amounts_get_the_least_squares_fit_with_a_term_for_each_day():
    log = confounded_amounts(np.random.default_rng(0), gap=0.2)
    design = np.column_stack([log["arm"] == "B", pd.get_dummies(log["day"])]).astype(float)
    estimate = np.linalg.lstsq(design, log["y"])[0][0]
    error = np.linalg.inv(design.T @ design)[0, 0] ** 0.5
    agent = having_read(log, bb.gallery.gaussian.bandit(["A", "B"], sigma=10))
    found = agent.compare("A").loc["B", ["difference_lower", "difference_upper"]].to_numpy(float)
    np.testing.assert_allclose(found, estimate + 1.96 * error * np.array([-1, 1]), atol=0.1 * error)
    assert agent.should_stop(RULE).stop  # The days' own effect is no misfit.


def test_a_strong_prior_takes_up_only_its_share_of_the_bias():
    """Against the exact posterior of the model that has a flat term for each day."""
    log = confounded_amounts(np.random.default_rng(1))
    log["y"] -= log["y"].mean()
    agent = having_read(log, bb.gallery.gaussian.bandit(["A", "B"], sigma=0.03))
    pooled = having_read(log, agent.bandit, pool=True)
    with warnings.catch_warnings(action="ignore"):
        found, biased = (each.compare("A")["difference"]["B"] for each in (agent, pooled))
    design = np.column_stack([log["arm"] == "A", log["arm"] == "B", pd.get_dummies(log["day"])]).astype(float)
    covariance = np.linalg.inv(design.T @ design + np.diag([0.03**-2] * 2 + [1e-6] * 10))
    contrast = np.eye(12)[1] - np.eye(12)[0]
    error = (contrast @ covariance @ contrast) ** 0.5
    assert biased > 10 * error
    assert found == pytest.approx(contrast @ covariance @ design.T @ log["y"], abs=0.5 * error)


def priced():
    p = pm.Beta("p", 1, 1, dims="arm")
    pm.Bernoulli("y", p, dims="arm")
    pm.Deterministic("takings", 20 * p, dims="arm")
    return {"reward": "takings"}


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    "bandit",
    [
        lambda: bb.gallery.counts.bandit(["A", "B"], 1, 1),
        lambda: bb.gallery.hierarchical_logit.bandit(["A", "B"]),
        lambda: declared(priced, "AB"),
    ],
    ids=["counts", "hierarchical", "a reward that no pull shows"],
)
def test_any_model_is_adjusted(bandit):
    agent = having_read(WEEKENDS, bandit(), outcome="conversions", trials="visitors")
    assert_as_mantel_haenszel(agent.compare("A"), pd.read_csv(WEEKENDS), "day", within=0.5)


def test_each_segment_has_its_own_bias():
    """B has the weekends on one device and A on the other, so the arms' overall shares never change."""
    log = pd.read_csv(WEEKENDS)
    mirrored = log.assign(variant=log["variant"].map({"A": "B", "B": "A"}), segment="desktop")
    bandit = bb.gallery.segmented.bandit(["A", "B"], ["mobile", "desktop"], 1, 1)
    agent = having_read(pd.concat([log.assign(segment="mobile"), mirrored]), bandit)
    assert_as_mantel_haenszel(agent.compare("A", context={"segment": "mobile"}), log, "day", within=0.3)
    assert agent.summary(average=True)["prob_best"]["A"] == pytest.approx(0.5, abs=0.01)


def test_a_covariate_that_moves_with_the_days():
    rng = np.random.default_rng(0)
    log = confounded_amounts(rng)
    log["x"] = rng.normal(0.2 * (log["day"] - DAYS[5]).dt.days)
    log["y"] += 0.5 * log["x"]

    def declare():
        mean = pm.Normal("mu", 0, 10, dims="arm") + pm.Normal("slope", 0, 10) * pm.Data("x", 0.0)
        pm.Normal("y", mean, 1, dims="arm")
        return {"context": "x"}

    design = np.column_stack([log["arm"] == "B", log["x"], pd.get_dummies(log["day"])]).astype(float)
    error = np.linalg.inv(design.T @ design)[0, 0] ** 0.5
    found = having_read(log, declared(declare, "AB")).compare("A", context={"x": 0.0})["difference"]["B"]
    assert found == pytest.approx(np.linalg.lstsq(design, log["y"])[0][0], abs=0.5 * error)


def test_another_outcome_has_its_own_adjustment():
    def declare():
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        pm.Bernoulli("complaint", pm.Beta("q", 1, 1, dims="arm"), dims="arm")
        return {"outcome": ["y", "complaint"], "reward": "y"}

    log = pd.read_csv(WEEKENDS)
    agent = bb.Agent(declared(declare, "AB"), seed=0)
    outcomes = {"y": log["visitors"] // 10, "complaint": log["conversions"]}
    agent.update(log["variant"], outcomes, trials=log["visitors"], time=log["day"])
    assert "within" not in agent.summary().attrs
    assert_as_mantel_haenszel(agent.compare("A", outcome="complaint"), log, "day")


def test_arms_that_are_linked_only_through_a_third():
    agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
    agent.update(["A", "C"], [400, 400], trials=10_000, time=DAYS[0])
    agent.update(["B", "C"], [800, 800], trials=10_000, time=DAYS[1])
    row = agent.compare("A").loc["B"]
    error = (2 * 0.96 / 400 + 2 * 0.92 / 800) ** 0.5
    assert row["prob_better"] == pytest.approx(0.5, abs=0.03)
    assert np.log1p(row["lift_upper"]) == pytest.approx(1.96 * error, rel=0.06)


def test_arms_that_never_ran_together_give_no_verdict():
    agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
    agent.update(["A", "B", "C"], [40, 70, 130], trials=1000, time=DAYS[[0, 1, 1]])
    decision = quietly(agent)
    assert decision.held_by == ("time",) and "ran in different days" in decision.reason
    assert agent.should_stop(RULE, among=["B", "C"]).stop


def test_choices_follow_and_survive_saving(tmp_path):
    agent = having_read(WEEKENDS)
    error = 4 * 0.44 * (2 / 4000) ** 0.5
    assert float(agent.allocation()[1]) == pytest.approx(0.745, abs=error)
    chosen = [agent.choose() for _ in range(1000)] + agent.choose(3000)
    assert chosen.count("B") / 4000 == pytest.approx(0.745, abs=error)
    agent.update("A", 1, time="2026-03-15 12:00")
    agent.update("B", 0)
    agent.save(tmp_path / "agent.nc")
    copies = [bb.Agent.load(tmp_path / "agent.nc", AB), pickle.loads(pickle.dumps(agent))]
    copies[0].summary()  # A report changes no later choice.
    expected = agent.choose(200)
    assert [each.choose(200) for each in copies] == [expected] * 2
    assert float(having_read(WEEKENDS, pool=True).allocation()[1]) > 0.999


def test_single_pulls_refresh_the_choices_once_a_day(monkeypatch):
    agent = having_read(WEEKENDS)
    agent.choose()
    fits = []
    test = two_way.pooled
    monkeypatch.setattr(two_way, "pooled", lambda table: fits.append(1) or test(table))
    for day in ("2026-03-15", "2026-03-16"):
        for _ in range(120):
            agent.update(agent.choose(), 0, time=day)
    assert len(fits) == 1


def test_strata_and_pooling_are_stored(tmp_path):
    shared = bb.Agent.open(tmp_path / "agent.db", AB)
    shared.update_from_log(DEVICES, strata="device")
    shared.update("A", 0, id=1, stratum="mobile")
    shared.update("A", 1, id=1)
    pooled = bb.Agent.open(tmp_path / "agent.db", AB, pool=True)
    pooled.save(tmp_path / "agent.nc")
    loaded = bb.Agent.load(tmp_path / "agent.nc", AB)
    assert loaded.history["stratum"].tolist() == [*DEVICES["device"], "mobile"]
    assert (quietly(shared).arm, quietly(loaded).arm, quietly(loaded.with_bandit(AB)).arm) == ("B", "A", "A")


def test_draws_and_simulations_say_that_they_pool():
    agent = having_read(WEEKENDS)
    with pytest.warns(bb.DataWarning, match="these draws are of the declared model"):
        posterior = agent.to_inference_data(200, 1)["posterior"]
    assert posterior.attrs["pooled_over"] == "days"
    assert float(posterior["p"].mean(("chain", "draw"))[1]) == pytest.approx(0.05229, abs=3e-4)
    with pytest.warns(bb.DataWarning, match="this simulation is of the declared model"):
        bb.simulate(agent, 1, 1, information=False, seed=0)


def test_which_column_is_the_time():
    log = pd.read_csv(WEEKENDS)
    others = {"exported": "2026-04-01", "converted_at": np.where(log.index % 3, None, log["day"])}
    assert having_read(log.assign(**others)).summary().attrs["within"] == "days"
    assert "time" not in having_read(log, time=False).history
    launches = pd.DataFrame({"arm": ["A", "B"], "created": DAYS[:2], "visitors": 1000, "clicks": [30, 70]})
    assert having_read(launches).should_stop(RULE).stop
    hours = log.assign(day="2026-03-02", hour=np.arange(28) // 2)
    assert having_read(hours).summary().attrs["within"] == "hours"


@pytest.mark.parametrize("fault", ["day or month", "a blank", "two columns", "numbered times"])
def test_dates_that_cannot_be_the_time_are_asked_about_if_confounded(fault):
    log = pd.read_csv(WEEKENDS, parse_dates=["day"])[:22]
    agent = bb.Agent(AB, seed=0)
    if fault == "day or month":
        log["day"] = log["day"].dt.strftime("%d/%m/%Y")
    elif fault == "a blank":
        log.loc[0, "day"] = pd.NaT
    elif fault == "two columns":
        log["signup_date"] = log["day"] - pd.Timedelta(days=1)
    else:
        agent.update("A", 0, time=1)
    with pytest.raises(bb.DataError, match="no column is clearly the time") as asked:
        agent.update_from_log(log)
    *dated, added_up = offered(asked.value)
    assert added_up == {"time": False} and (fault == "numbered times") == (not dated)
    assert all(having_read(log, **each).summary().attrs["within"] == "days" for each in dated)
    assert not having_read(log[:10]).should_stop(RULE).warnings


def test_restated_days_are_known_by_their_dates():
    log = pd.read_csv(WEEKENDS)
    agent = having_read(log[:10])
    later = log[8:12].assign(conversions=log["conversions"] + 3)
    with pytest.raises(bb.DataError, match="already has counts"):
        agent.update_from_log(later)
    agent.update_from_log(later, seen="replace")
    assert agent.history["trials"].sum() == log["visitors"][:12].sum()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([IDENTITY, LOG, LOGIT]))
def test_equal_shares_have_no_bias_and_exact_rates_are_recovered(seed, link):
    rng = np.random.default_rng(seed)
    means = link.inverse(rng.normal(-1, 0.5, (3, 1)) + rng.normal(0, 0.5, 4))
    for pulls, is_even in (
        (np.outer([1, 2, 5], rng.uniform(1e5, 1e6, 4)), True),
        (rng.uniform(1e5, 1e6, (3, 4)), False),
    ):
        table = two_way.Table(link, pulls, pulls * means, np.zeros((3, 4)), np.ones(3))
        traffic = np.tile(pulls.sum(axis=0), (3, 1))
        bias, factor = two_way.bias_of_pooling(table, two_way.fitted(table, True), traffic)
        pooled, standard = (link.function(np.average(means, 1, each)) for each in (pulls, traffic))
        np.testing.assert_allclose(bias, pooled - standard, atol=1e-4)
        assert (np.abs(factor).max() < 1e-9) == is_even


@pytest.mark.slow
def test_adjusted_intervals_cover():
    rng = np.random.default_rng(0)
    visitors = np.where((DAYS.day_of_week > 4)[:, None], [200, 1800], [1200, 800])
    rates = np.where(DAYS.day_of_week > 4, 0.07, 0.04)[:, None] * [1, 1.1]
    covered = []
    for seed in range(300):
        agent = bb.Agent(AB, seed=seed)
        agent.update(
            ["A", "B"] * 14,
            rng.binomial(visitors, rates).ravel(),
            trials=visitors.ravel(),
            time=DAYS.repeat(2),
        )
        with warnings.catch_warnings(action="ignore"):
            row = agent.compare("A", prob=0.8).loc["B"]
        covered.append(row["lift_lower"] < 0.1 < row["lift_upper"])
    assert np.mean(covered) == pytest.approx(0.8, abs=3 * 0.4 / 300**0.5)


@pytest.mark.parametrize(
    ("visitors", "passes"), [([900, 100, 910, 1090], False), ([990, 990, 1000, 1000], True)]
)
def test_running_totals_that_late_conversions_keep_from_being_split(visitors, passes):
    log = pd.DataFrame(
        {"day": DAYS[:2].repeat(2), "arm": ["A", "B"] * 2, "visitors": visitors, "clicks": [40, 5, 90, 45]}
    )
    with warnings.catch_warnings(action="ignore"):
        agent = having_read(log, cumulative=True)
    assert agent.history.groupby("arm")["y"].sum().tolist() == [90, 45]
    assert agent.checks()["passed"]["time"] == passes


LATE = np.arange(10) >= 5


def daily_counts(rates, pulls, seed=0):
    """Both have the axes (day, arm)."""
    pulls = np.asarray(pulls)
    days, arms = pulls.nonzero()
    successes = np.random.default_rng(seed).binomial(pulls, rates)
    columns = {"visitors": pulls[days, arms], "conversions": successes[days, arms]}
    return pd.DataFrame({"day": DAYS[days], "variant": [chr(65 + arm) for arm in arms]} | columns)


def test_a_hierarchy_that_shrank_the_bias_away_is_not_corrected_twice():
    """Twenty equal arms, with their expected counts. A ran mostly on the poor days."""
    pulls = np.full((10, 20), 300)
    pulls[:, 0] = np.where(LATE, 100, 500)
    log = daily_counts(0, pulls)
    log["conversions"] = (pulls * np.where(LATE, 0.07, 0.03)[:, None]).round().astype(int).ravel()
    summary = having_read(log, bb.gallery.hierarchical_logit.bandit(list(log["variant"].unique()))).summary()
    error = (0.05 * 0.95 / 3000) ** 0.5
    np.testing.assert_allclose(summary["mean"], 0.05, atol=0.3 * error)
    assert summary["upper"]["B"] - summary["lower"]["B"] == pytest.approx(2 * 1.96 * error, rel=0.15)


@pytest.mark.parametrize("overlap", [1, 100])
def test_arms_that_hardly_met_are_compared_where_they_did(overlap):
    pulls = np.where(LATE[:, None], [0, 4000], [4000, 0])
    pulls[5, 0] = overlap
    agent = having_read(daily_counts(np.where(LATE, 0.07, 0.05)[:, None], pulls))
    assert not agent.should_stop(RULE).stop
    assert "ran mostly in different days" in agent.checks()["message"]["time"]
    row = agent.compare("A").loc["B"]
    assert row["lift_lower"] < 0 < row["lift_upper"]


def in_segments(mobile_pulls):
    """Equal arms. Only the rate on mobile rises."""
    desktop = daily_counts(0.05, np.where(LATE[:, None], [800, 3200], [3200, 800]), seed=1)
    mobile = daily_counts(np.where(LATE, 0.08, 0.05)[:, None], mobile_pulls)
    log = pd.concat([mobile.assign(segment="mobile"), desktop.assign(segment="desktop")])
    return having_read(log, bb.gallery.segmented.bandit(["A", "B"], ["mobile", "desktop"], 1, 1)), log


def test_each_segment_has_its_own_days():
    agent, log = in_segments(np.where(LATE[:, None], [800, 3200], [3200, 800]))
    for segment, rows in log.groupby("segment"):
        assert_as_mantel_haenszel(agent.compare("A", context={"segment": segment}), rows, "day", within=0.3)


def test_arms_that_ran_apart_in_one_segment_give_no_verdict_there():
    agent, _ = in_segments(np.where(LATE[:, None], [0, 4000], [4000, 0]))
    assert quietly(agent, context={"segment": "mobile"}).held_by == ("time",)
    assert quietly(agent, average=True).held_by == ("time",)
    assert agent.checks(context={"segment": "desktop"})["passed"]["time"]


@pytest.mark.parametrize("days", [2, 10, 30, 900])
def test_a_daily_cycle_is_found_in_a_history_of_any_length(days):
    rng = np.random.default_rng(0)
    times = rng.uniform(0, days, 20_000)
    is_evening = times % 1 > 0.5
    log = pd.DataFrame({"evening": is_evening, "visitors": 1})
    log["variant"] = np.where(rng.random(len(log)) < 0.3 + 0.4 * is_evening, "B", "A")
    log["conversions"] = 1 * (rng.random(len(log)) < 0.04 + 0.04 * is_evening)
    agent = bb.Agent(AB, seed=0)
    agent.update(log["variant"], log["conversions"], time=DAYS[0] + pd.to_timedelta(times, "D"))
    comparison = agent.compare("A")
    assert comparison.attrs["within"].startswith("hours")
    totals = log.groupby(["evening", "variant"], as_index=False).sum()
    assert_as_mantel_haenszel(comparison, totals, "evening", within=0.5)


def drifting(step):
    def declare():
        pm.Normal("y", pm.Normal("mu", dims="arm"), dims="arm")
        return {"drift": {"mu": lambda mu: pm.Normal.dist(mu, step)}, "drift_every": "1D"} if step else {}

    return declared(declare, "AB")


def test_a_shared_shift_that_a_slow_drift_cannot_follow_gives_no_verdict():
    """A is better by 0.1 every day."""
    pulls = np.where(LATE[:, None], [200, 1800], [1800, 200]).ravel()
    means = (0.5 * LATE[:, None] + [0.1, 0]).ravel()

    def decision(step, **options):
        agent = bb.Agent(drifting(step), seed=0, **options)
        agent.update(["A", "B"] * 10, pulls * means, trials=pulls, time=DAYS[:10].repeat(2))
        return quietly(agent)

    assert "time" in (held := decision(0.01)).held_by and "more than the model's drift allows" in held.reason
    assert not decision(0.5).held_by
    followed = decision(None, half_life="7D")
    assert (followed.stop, followed.arm) == (True, "A")


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.01, 0.1])
def test_the_right_drift_is_seldom_held_back(step):
    bandit, rng, held = drifting(step), np.random.default_rng(0), 0
    for seed in range(200):
        agent = bb.Agent(bandit, bb.Floor(0.05), seed=seed)
        for day, means in zip(DAYS, rng.normal(0, step, (len(DAYS), 2)).cumsum(axis=0), strict=True):
            pulls = rng.multinomial(2000, agent.allocation())
            agent.update(["A", "B"], rng.normal(pulls * means, pulls**0.5), trials=pulls, time=day)
        held += "time" in quietly(agent).held_by
    assert held <= scipy.stats.binom.ppf(0.99, 200, 0.01)


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("policy", [bb.EpsilonGreedy(0.0), bb.KLUCB()], ids=["greedy", "KL-UCB"])
def test_policies_that_read_only_the_totals_follow_too(policy, goal):
    agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"], goal=goal), policy, seed=0)
    agent.update_from_log(DEVICES, strata="device")
    assert agent.choose() == {"max": "B", "min": "A"}[goal]


def test_a_strong_effect_of_the_days_is_no_misfit():
    rng = np.random.default_rng(0)
    days, arms = rng.integers(10, size=8000), rng.choice(["A", "B"], 8000)
    means = 2 + 2 * LATE[days] + 0.3 * (arms == "A")
    for model, outcomes in [("counts", rng.poisson(means)), ("measurements", rng.normal(3 * means))]:
        agent = bb.Agent(getattr(bb.gallery, model).bandit(["A", "B"]), seed=0)
        agent.update(arms, outcomes, time=DAYS[days])
        decision = agent.should_stop(RULE)
        assert (decision.stop, decision.arm) == (True, "A")


def test_too_many_strata_are_refused_before_they_are_stored(tmp_path):
    agent = bb.Agent.open(tmp_path / "agent.db", AB)
    agent.update(["A", "B"] * 1000, np.zeros(2000), stratum=np.arange(2000))
    with pytest.raises(bb.LimitError, match="2,001 strata"):
        agent.update("A", 1, stratum="one more")
    agent.update("A", 1, stratum=7)
    assert len(bb.Agent.open(tmp_path / "agent.db", AB).history) == 2001
