"""Effects that a period's arms share: the model, averages over contexts, the check, and the timeline."""

import json
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.special
import scipy.stats
import xarray as xr
from matplotlib.figure import Figure
from support import declared

import bayesband as bb
from bayesband.cli import main

AB = bb.gallery.bernoulli.bandit(["A", "B"])
PERIODIC = bb.gallery.periodic.bandit(["A", "B"])
RULE = bb.StoppingRule(prob_best=0.95)
DAYS = pd.date_range("2026-03-02", periods=14)


def weekend_log(lead=0.9):
    """Equal arms, of which B has most of the weekend's visitors, at their expected counts."""
    rows = []
    for day in DAYS:
        rate, share = (0.07, lead) if day.day_of_week > 4 else (0.04, 0.5)
        for arm, visitors in (("A", round(10_000 * (1 - share))), ("B", round(10_000 * share))):
            rows.append({"day": day, "arm": arm, "visitors": visitors, "conversions": round(visitors * rate)})
    return pd.DataFrame(rows)


def having_read(bandit, log, **options):
    agent = bb.Agent(bandit, seed=0)
    agent.update_from_log(log, **options)
    return agent


def is_adjusted(agent, **at):
    return "within" in agent.summary(**at).attrs


def segments(*pulls):
    agent = bb.Agent(bb.gallery.segmented.bandit(["A", "B"], ["new", "old"]), "ids", seed=0)
    for segment, successes, trials in pulls:
        agent.update(["A", "B"], successes, trials=trials, context={"segment": segment})
    return agent


def test_an_average_weighs_contexts_by_their_pulls():
    agent = segments(("new", [30, 40], 300), ("old", [50, 35], 100))
    rng = np.random.default_rng(0)
    new, old = rng.beta([31, 41], [271, 261], (10**6, 2)), rng.beta([51, 36], [51, 66], (10**6, 2))
    for average, share in (
        (True, 0.75),
        (["new", "old"], 0.5),
        (pd.DataFrame({"segment": ["old"] * 3 + ["new"]}), 0.25),
    ):
        means = share * new + (1 - share) * old
        found = agent.summary(average=average)
        np.testing.assert_allclose(
            found["mean"], means.mean(axis=0), atol=4 * means.std(axis=0).max() / 4000**0.5
        )
        assert found["prob_best"]["A"] == pytest.approx(
            np.mean(means.argmax(axis=1) == 0), abs=4 * 0.5 / 4000**0.5
        )


def test_thompson_sampling_on_the_average():
    agent = bb.Agent(segments().bandit, seed=0)
    agent.update(["A", "B"], [30, 40], trials=300, context={"segment": "new"})
    agent.update(["A", "B"], [50, 35], trials=100, context={"segment": "old"})
    share = float(agent.allocation(average=True)[0])
    chosen = [agent.choose(average=True) for _ in range(500)] + agent.choose(1500, average=True)
    assert chosen.count("A") / 2000 == pytest.approx(share, abs=4 * 0.5 * (1 / 2000 + 1 / 4000) ** 0.5)
    assert agent.choose(average=True, with_probability=True)[1] in (share, pytest.approx(1 - share))


def test_the_gain_about_the_average_s_best_arm():
    """Against a sum over the context and the outcome, from independent draws."""
    found = segments().information(average=True)
    p = np.random.default_rng(0).random((10**6, 2, 2))
    best = p.sum(axis=1).argmax(axis=1)
    given_best = p[best == 0, 0, 0].mean()
    gain = np.log(2) - scipy.special.entr([given_best, 1 - given_best]).sum()
    np.testing.assert_array_less(np.abs(found["arm_gain"] - gain), 4 * found["arm_gain_mcse"])


def test_an_average_does_not_stop_on_the_prior_of_an_unseen_context():
    agent = segments()
    agent.update(["A", "B"], [1, 90], trials=100, context={"segment": "new"})
    agent.update("A", 1, trials=100, context={"segment": "old"})
    assert "no pulls in one of these contexts" in agent.should_stop(RULE, average=True).reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average": True, "context": {"segment": "new"}}, "not both"),
        ({"average": "yes"}, "must be True"),
        ({"average": []}, "no rows"),
    ],
)
def test_a_bad_average_is_refused(options, message):
    with pytest.raises(bb.DataError, match=message):
        segments().summary(**options)


def test_a_time_gives_the_period():
    agent = bb.Agent(PERIODIC, seed=0)
    agent.update(["A", "B", "A"], [0, 1, 1], time=["2026-03-02", "2026-03-08 23:59", "2026-03-09"])
    agent.update("B", 0, context={"period": "tue"})
    assert agent.history["period"].tolist() == ["Monday", "Sunday", "Monday", "Tuesday"]
    pd.testing.assert_frame_equal(
        agent.summary(time="2026-03-15"), agent.summary(context={"period": "Sunday"})
    )

    by_week = bb.Agent(bb.gallery.periodic.bandit(["A", "B"], ["2026-03-02", "2026-03-09"]))
    by_week.update(["A", "A"], [1, 0], time=["2026-03-08", "2026-03-15"])
    assert by_week.history["period"].tolist() == ["2026-03-02", "2026-03-09"]
    with pytest.raises(bb.DataError, match='2026-03-16 gives no value of context "period"'):
        by_week.update("A", 1, time="2026-03-16")


def test_the_periodic_model_is_not_fooled():
    with warnings.catch_warnings(action="error"):
        summary = having_read(PERIODIC, weekend_log(), time="day").summary(average=True)
    assert summary["prob_best"]["B"] == pytest.approx(0.5, abs=0.06) and "within" not in summary.attrs
    np.testing.assert_allclose(summary["mean"], (5 * 0.04 + 2 * 0.07) / 7, atol=3e-4)


def test_a_saved_history_can_be_given_its_periods(tmp_path):
    having_read(AB, weekend_log(), time="day").save(tmp_path / "agent.nc")
    agent = bb.Agent.load(tmp_path / "agent.nc", PERIODIC, replay=True)
    assert agent.history["period"].tolist() == weekend_log()["day"].dt.day_name().tolist()


def test_a_correction_stays_in_its_period():
    agent = bb.Agent(PERIODIC, seed=0)
    agent.update(["A", "B"], [0, 0], id=[1, 2], time=["2026-03-07", "2026-03-08"])
    agent.update("A", 1, id=1)
    agent.update_from_log(pd.DataFrame({"user": [2], "arm": "B", "y": 1}), id="user", seen="replace")
    assert agent.history[["period", "y"]].to_numpy().tolist() == [["Saturday", 1], ["Sunday", 1]]


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("seen", ["skip", "replace"])
def test_running_totals_run_on_through_the_periods(seen):
    log = weekend_log()[:16]
    totals = log.assign(**log.groupby("arm")[["visitors", "conversions"]].cumsum())
    agent = bb.Agent(PERIODIC, inference="laplace", seed=0)
    for _, day in totals.groupby("day"):
        agent.update_from_log(day, time="day", cumulative=True, seen=seen)
    labelled = totals.assign(period=log["day"].dt.day_name())
    for each in (agent, having_read(PERIODIC, labelled, time="day", cumulative=True)):
        np.testing.assert_array_equal(each.history[["trials", "y"]], log[["visitors", "conversions"]])
    with pytest.warns(bb.DataWarning, match="start at 60,000 pulls"):
        having_read(AB, totals[10:], time="day", cumulative=True)


def test_summer_time_moves_no_day():
    days = pd.date_range("2026-03-27", periods=5, tz="Europe/Berlin")
    agent = bb.Agent(AB)
    agent.update("A", np.ones(5), time=days)
    assert agent.timeline().indexes["time"].tolist() == days.tz_localize(None).tolist()
    assert (
        having_read(PERIODIC, agent.history, time="time").history["period"].tolist()
        == days.day_name().tolist()
    )


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
def test_the_check_needs_both_causes(options):
    flat_rate = weekend_log().assign(conversions=lambda log: log["visitors"] // 25)
    assert is_adjusted(having_read(AB, weekend_log(), **options))
    assert not is_adjusted(having_read(AB, weekend_log(lead=0.5), **options))
    assert not is_adjusted(having_read(AB, flat_rate, **options))


def test_the_check_sees_what_a_model_s_periods_leave_out():
    log = weekend_log()
    second = log["day"] >= DAYS[7]
    log["visitors"] = np.where(second & (log["arm"] == "B"), 9000, 3000)
    log["conversions"] = (log["visitors"] * np.where(second, 0.07, 0.04)).round()
    assert is_adjusted(having_read(PERIODIC, log, time="day"), average=True)
    by_date = bb.gallery.periodic.bandit(["A", "B"], DAYS)
    assert not is_adjusted(having_read(by_date, log, time="day"), average=True)


def test_the_check_reads_amounts_and_numbered_times():
    def declare():
        pm.Normal("y", pm.Normal("mu", dims="arm"), 1, dims="arm")

    rng = np.random.default_rng(0)
    times = np.arange(4000)
    arms = np.where(rng.random(4000) < times / 4000, "B", "A")
    for trend, confounded in ((0, False), (0.5, True)):
        agent = bb.Agent(declared(declare, "AB"), seed=0)
        agent.update(arms, rng.normal(trend * times / 4000), time=times)
        assert is_adjusted(agent) == confounded


def analyzed(capsys, tmp_path, *arguments):
    weekend_log().to_csv(tmp_path / "log.csv", index=False, date_format="%d.%m.%Y")
    with pytest.raises(SystemExit) as ended:
        main(["analyze", arguments[0], str(tmp_path / "log.csv"), *arguments[1:]])
    output = capsys.readouterr()
    return output.err if ended.value.code else output.out


@pytest.mark.ci
def test_the_command(capsys, tmp_path):
    plain = analyzed(capsys, tmp_path, "bernoulli")
    assert '"day" as the time' in plain and "within days" in plain
    assert "--time" in analyzed(capsys, tmp_path, "periodic", "--no-time")
    found = json.loads(analyzed(capsys, tmp_path, "periodic", "--json"))
    assert found["average"] and found["read"]["time"] == "day" and not found["warnings"]
    assert found["prob_best"][0] == pytest.approx(0.5, abs=0.06)
    one_day = analyzed(
        capsys, tmp_path, "periodic", "--time", "day", "--context", "period=2026-03-07", "--json"
    )
    np.testing.assert_allclose(json.loads(one_day)["mean"], 0.07, atol=0.002)
    assert "half-life of 2D, which is a heuristic" in analyzed(
        capsys, tmp_path, "bernoulli", "--time", "day", "--half-life", "2D"
    )


def test_the_timeline_is_how_things_stood():
    log = weekend_log(0.5)
    found = having_read(AB, log[::-1], time="day").timeline(prob=0.8)
    totals = log.pivot(index="day", columns="arm").cumsum()
    posterior = scipy.stats.beta(1 + totals["conversions"], 1 + totals["visitors"] - totals["conversions"])
    assert found.indexes["time"].tolist() == DAYS.tolist() and found.attrs["exact"]
    np.testing.assert_array_equal(found["pulls"], totals["visitors"])
    for name, expected in (
        ("mean", posterior.mean()),
        ("lower", posterior.ppf(0.1)),
        ("upper", posterior.ppf(0.9)),
    ):
        np.testing.assert_allclose(found[name], expected, rtol=1e-6)


def test_a_timeline_without_times_or_with_many(tmp_path):
    agent = bb.Agent(AB, seed=0)
    agent.update(["A", "B", "A"], [1, 0, 0])
    assert agent.timeline()["time"].values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(agent.timeline()["prob_best"].sel(arm="A"), [2 / 3, 5 / 6, 0.7])

    busy = bb.Agent(AB, seed=0)
    times = pd.date_range("2026-03-02", periods=3000, freq="10min", tz="Asia/Tokyo")
    busy.update(np.tile(["A", "B"], 1500), np.arange(3000) % 7 == 0, time=times)
    found = busy.timeline()
    assert found["pulls"].sum("arm").values.tolist() == [*range(144, 3000, 144), 3000]
    found.to_netcdf(tmp_path / "timeline.nc", engine="h5netcdf")
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "timeline.nc"), found)


def test_a_contextual_timeline_is_averaged_and_changes_no_choice():
    agent, twin = (having_read(PERIODIC, weekend_log()[:14], time="day") for _ in range(2))
    found = agent.timeline()
    assert not found.attrs["exact"]
    np.testing.assert_allclose(found["mean"].isel(time=[4, 6], arm=0), [0.04, 0.34 / 7], atol=5e-4)
    assert agent.choose(20, average=True) == twin.choose(20, average=True)


@pytest.mark.parametrize("show", ["mean", "prob_best", "pulls"])
def test_the_timeline_s_figure(show):
    agent = bb.Agent(bb.gallery.bernoulli.bandit(["$5 & up $", "_b"]))
    agent.update(list(agent.bandit.arms) * 2, [3, 4, 5, 9], trials=100, time=DAYS[:2].repeat(2))
    ax = bb.plots.plot_timeline(agent.timeline(), show=show, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$5 & up $", "_b"]
    np.testing.assert_array_equal(ax.get_lines()[1].get_ydata(), agent.timeline()[show].isel(arm=1))
