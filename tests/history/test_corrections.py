"""Times, ids and probabilities in the history, and events that restate earlier ones."""

import copy
import datetime
import io
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import declared, flat, same_moments, slow, uniform_arms

import bayesband as bb
from bayesband.agent.agent import state_of

AB = bb.gallery.bernoulli.bandit(["A", "B"])
MONDAY = "day,arm,conversions,visitors\n2026-03-02,A,240,5013\n2026-03-02,B,251,4987\n"
TUESDAY = (
    "day,arm,conversions,visitors\n2026-03-02,A,243,5013\n2026-03-02,B,255,4987\n"
    "2026-03-03,A,238,5102\n2026-03-03,B,260,5066\n"
)


def table(text):
    return pd.read_csv(io.StringIO(text))


def having_read(*texts, bandit=AB, **options):
    agent = bb.Agent(bandit, seed=0)
    for text in texts:
        agent.update_from_log(table(text), **options)
    return agent


def test_each_becomes_a_column_once_used():
    agent = bb.Agent(AB)
    agent.update("A", 1)
    assert list(agent.history) == ["arm", "y"]
    agent.update(["A", "B"], [0, 1], time="2 March 2026", id=[7, "x"], probability=np.array([0.25, 0.75]))
    history = agent.history
    assert list(history) == ["arm", "time", "id", "probability", "y"]
    assert history["time"].tolist() == [pd.NaT, *[pd.Timestamp("2026-03-02")] * 2]
    assert history["id"].tolist() == [None, 7, "x"]
    np.testing.assert_array_equal(history["probability"], [np.nan, 0.25, 0.75])


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "time",
    [[1, 2.5], ["2026-03-02", "2026-03-03 10:30"], ["2026-03-28T10:00+01:00", "2026-03-29T10:00+02:00"]],
)
def test_they_survive_a_file_a_copy_and_a_log(time, tmp_path):
    agent = bb.Agent(AB, seed=0)
    agent.update(["A", "B"], [0, 1], time=time, id=["é 1", "007"], probability=[0.5, 0.125])
    agent.save(tmp_path / "agent.nc")
    agent.history.to_csv(tmp_path / "log.csv", index=False)
    from_log = bb.Agent(AB)
    from_log.update_from_log(tmp_path / "log.csv", time="time", id="id", probability="probability")
    for twin in (bb.Agent.load(tmp_path / "agent.nc", AB, seed="resume"), copy.copy(agent), from_log):
        pd.testing.assert_frame_equal(twin.history, agent.history)
        twin.update("B", 0, id="007")
        assert twin.history["y"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        ({"time": 3}, "numbers, but the history's are dates"),
        ({"time": "2026-03-03T10:00Z"}, "give every time a zone, or none"),
        ({"time": ["2026-03-03"] * 3}, "time= has 3, for 2 rounds"),
        ({"id": "one"}, "id= has 1, for 2 rounds"),
        ({"id": [1.5, 2.5]}, "is a float"),
        ({"probability": [0.5, 0]}, "probability 0 .row 1"),
        ({"probability": 50}, "divide by 100"),
        ({"probability": "half"}, "must be numbers"),
    ],
)
def test_a_bad_stamp_adds_nothing(stamps, message):
    agent = bb.Agent(AB)
    agent.update("A", 1, time="2026-03-02")
    with pytest.raises(bb.DataError, match=message):
        agent.update(["A", "B"], [1, 1], **stamps)
    assert agent.summary()["pulls"].tolist() == [1, 0]


def test_a_late_conversion_keeps_its_place_time_and_probability():
    agent = bb.Agent(AB, seed=0)
    agent.update(["A", "B"], [0, 0], time=["2026-03-02", "2026-03-03"], id=[17, 18], probability=0.5)
    before = agent.allocation()
    agent.update("A", 1, id="17")
    assert agent.history.drop(columns="id").iloc[0].tolist() == ["A", pd.Timestamp("2026-03-02"), 0.5, 1]
    np.testing.assert_allclose(agent.summary()["mean"], [2 / 3, 1 / 3])
    np.testing.assert_allclose([before[0], agent.allocation()[0]], [1 / 2, 5 / 6])


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=4),
        min_size=1,
        max_size=6,
    )
)
def test_the_last_event_of_each_id_is_what_counts(calls):
    agent, direct = bb.Agent(uniform_arms(3)), bb.Agent(uniform_arms(3))
    for call in calls:
        ids, arms, outcomes = map(list, zip(*call, strict=True))
        agent.update(arms, outcomes, id=ids, seen="replace")
    for arm, outcome in {id: rest for call in calls for id, *rest in call}.values():
        direct.update(arm, outcome)
    pd.testing.assert_frame_equal(agent.summary(), direct.summary())
    assert agent.history["id"].is_unique


def test_corrections_in_a_long_history():
    agent = bb.Agent(AB)
    agent.update(np.tile(["A", "B"], 10_000), np.zeros(20_000), id=np.arange(20_000))
    agent.update(["A", "B", "A", "B"], [1, 1, 1, 1], id=[0, 4095, 4096, 19_999])
    assert np.flatnonzero(agent.history["y"]).tolist() == [0, 4095, 4096, 19_999]
    np.testing.assert_allclose(agent.summary()["mean"], 3 / 10_002)


def test_a_set_is_corrected_whole():
    agent = bb.Agent(uniform_arms(3, feedback="semi", actions=2))
    agent.update([(0, 1), (0, 2)], [[1, 1], [0, 0]], id=["a", "b"], time=[1, 2])
    agent.update((1, 2), [0, 1], id="a")
    assert agent.history[["round", "arm", "time", "y"]].to_numpy().tolist() == [
        [1, 1, 1, 0],
        [1, 2, 1, 1],
        [2, 0, 2, 0],
        [2, 2, 2, 0],
    ]


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize("inference", ["conjugate", "smc", "laplace", "advi", slow("nuts")])
def test_every_engine_follows_the_corrected_history(inference):
    """One at a time, which reweights the draws; and an outlier that leaves no trace, which needs a new fit."""
    agent = bb.Agent(AB, inference=inference, seed=0)
    agent.update(np.tile(["A", "B"], 300), np.arange(600) < 120, id=np.arange(600))
    for visitor in range(120, 240, 2):
        agent.update("A", 1, id=visitor)
    rng = np.random.default_rng(0)
    same_moments(draws_of(agent), rng.beta([121, 61], [181, 241], (50_000, 2)), 200)

    normal = bb.Agent(bb.gallery.gaussian.bandit(["A", "B"]), inference=inference, seed=0)
    normal.update(["A", "A", "B"], [30.0 if inference != "conjugate" else 1e18, 1.0, 2.0], id=[1, 2, 3])
    normal.update("A", 0.5, id=1)
    same_moments(draws_of(normal), rng.normal([0.5, 1], [3**-0.5, 2**-0.5], (50_000, 2)), 200)


def draws_of(agent):
    experiment = state_of(agent)
    return experiment.posterior.draw(20_000, experiment.stream(9))


def test_a_correction_brings_back_what_the_mistake_ruled_out():
    def declare():
        pm.Bernoulli("y", pm.DiscreteUniform("level", 0, 2, dims="arm") / 2, dims="arm")

    for inference in ("enumeration", "smc"):
        agent = bb.Agent(declared(declare, "AB"), inference=inference, seed=0)
        agent.update("A", 0, id=1)
        agent.update("A", 1, id=1)
        assert np.mean(flat(agent.to_inference_data(), "level")[:, 0] == 2) == pytest.approx(2 / 3, abs=0.06)


def test_a_failed_correction_changes_nothing():
    class Failing:
        def allocation(self, belief):
            return belief.prob_best

        def observe(self, event):
            if event.action == 1:
                raise KeyboardInterrupt

    agent = bb.Agent(AB, Failing())
    agent.update("A", 0, id=1)
    with pytest.raises(KeyboardInterrupt):
        agent.update(["A", "B"], [1, 1], id=[1, 2])
    agent.update("A", 0, id=2)
    assert agent.history.to_dict("list") == {"arm": ["A", "A"], "id": [1, 2], "y": [0, 0]}
    np.testing.assert_allclose(agent.summary()["mean"], [1 / 4, 1 / 2])


def test_a_daily_export_restates_earlier_days():
    agent = having_read(MONDAY, TUESDAY, time="day", seen="replace")
    alone = having_read(TUESDAY, time="day")
    assert agent.summary()["pulls"].sum() == 20_168
    np.testing.assert_allclose(agent.summary()["mean"], [482 / 10_117, 516 / 10_055])
    pd.testing.assert_frame_equal(agent.summary(), alone.summary())
    pd.testing.assert_frame_equal(agent.history, alone.history)


def test_the_other_choices_for_a_known_day():
    agent = having_read(MONDAY, time="day")
    with pytest.raises(bb.DataError, match=r'arm "A" at 2026-03-02 .row 1.*seen="replace"'):
        agent.update_from_log(table(TUESDAY), time="day")
    with pytest.warns(bb.DataWarning, match="differ from those in the history"):
        agent.update_from_log(table(TUESDAY), time="day", seen="skip")
    assert agent.history["y"].tolist() == [240, 251, 238, 260]
    assert having_read(MONDAY, TUESDAY, time="day", seen="keep").summary()["pulls"].sum() == 30_168


def test_equal_counts_on_another_day_are_new():
    assert (
        having_read(MONDAY, MONDAY.replace("03-02", "03-03"), time="day").summary()["pulls"].sum() == 20_000
    )


def test_a_day_s_parts_are_replaced_together():
    by_device = "day,device,arm,conversions,visitors\n2026-03-02,phone,A,3,100\n2026-03-02,desk,A,4,50\n"
    agent = having_read(by_device, by_device.replace(",3,", ",5,"), time="day", seen="replace")
    assert agent.history["y"].tolist() == [5, 4]


def test_dated_counts_may_restate_undated_ones():
    with pytest.raises(bb.DataError, match="has counts with no times"):
        having_read(MONDAY, time=False).update_from_log(table(TUESDAY), seen="replace")
    live = bb.Agent(AB)
    live.update("A", 1)
    with pytest.warns(bb.DataWarning, match="earlier rows have no times"):
        live.update_from_log(table(MONDAY))
    with warnings.catch_warnings(action="error"):
        having_read(MONDAY, TUESDAY.replace("03-02", "03-04"))
        having_read(MONDAY, TUESDAY, seen="keep")


@pytest.mark.parametrize(
    ("seen", "outcomes"), [("replace", [1, 0, 1]), ("skip", [0, 0, 0]), ("keep", [0, 0, 1, 0, 1])]
)
@pytest.mark.filterwarnings("ignore:some rows that seen")
def test_known_ids_in_a_log(seen, outcomes):
    agent = having_read("user,arm,y\n1,A,0\n2,B,0\n", id="user")
    later = table("user,arm,y\n1,A,1\n3,B,0\n3,B,1\n")
    with pytest.raises(bb.DataError, match=r"id 1 .row 1. is also in this agent's history"):
        agent.update_from_log(later, id="user")
    agent.update_from_log(later, id="user", seen=seen)
    assert agent.history["y"].tolist() == outcomes


def test_replacing_needs_a_key():
    with pytest.raises(bb.DataError, match="needs to know which earlier rows"):
        having_read(MONDAY, seen="replace", time=False)


def test_running_totals_are_split_by_time():
    head = "day,arm,conversions,visitors\n"
    first = head + "2026-03-03,A,25,200\n2026-03-02,A,10,100\n2026-03-02,B,5,100\n2026-03-03,B,9,210\n"
    options = {"time": "day", "cumulative": True, "seen": "replace"}
    agent = having_read(first, head + "2026-03-03,A,27,200\n2026-03-04,A,40,330\n", **options)
    found = agent.history.sort_values(["arm", "time"])
    assert found[["trials", "y"]].to_numpy().tolist() == [[100, 10], [100, 17], [130, 13], [100, 5], [110, 4]]
    with pytest.raises(bb.DataError, match="end before some that the agent has seen"):
        agent.update_from_log(table(first), **options)
    with pytest.raises(bb.DataError, match="differ from those in the history"):
        agent.update_from_log(table(head + "2026-03-04,A,41,330\n"), **options | {"seen": "skip"})


def test_a_day_s_counts_replace_its_live_events():
    agent = bb.Agent(AB)
    agent.update("A", np.zeros(100), time=pd.date_range("2026-03-02 09:00", periods=100, freq="min"))
    agent.update_from_log(
        table("day,arm,conversions,visitors\n2026-03-02,A,7,100\n"), time="day", seen="replace"
    )
    assert agent.history[["trials", "y"]].to_numpy().tolist() == [[100, 7]]


def test_a_date_and_an_hour_in_two_columns():
    head = "date,hour,arm,conversions,visitors\n"
    logs = head + "2026-03-02,9,A,30,900\n2026-03-02,10,A,41,1000\n", head + "2026-03-02,14,A,9,300\n"
    agent = having_read(*logs, time=["date", "hour"])
    assert agent.history["time"].dt.hour.tolist() == [9, 10, 14]
    with (
        pytest.warns(bb.DataWarning, match="name both"),
        pytest.raises(bb.DataError, match="1,900 pulls with only 300"),
    ):
        having_read(*logs, time="date", seen="replace")


def test_ids_as_files_hold_them(tmp_path):
    path = tmp_path / "log.csv"
    agent = bb.Agent(AB)
    agent.update("A", 0, id=101)
    path.write_text("user,day,arm,y\n101.0,2026-03-05,A,1\n101.0,2026-03-02,A,0\n")
    agent.update_from_log(path, id="user", time="day", seen="replace")
    assert agent.history["y"].tolist() == [1]
    path.write_text("user,arm,y\n1.23457E+15,A,1\n1.23457E+15,B,0\n")
    with pytest.raises(bb.DataError, match="has lost digits"):
        agent.update_from_log(path, id="user", seen="replace")


@pytest.mark.parametrize(
    "cells",
    [
        [None, "2026-03-02", "soon", None],
        [None, "2026-03-02", "2026-03-03", None],
        [None] * 4,
        [np.nan, 1.5, np.inf, 2],
        pd.array([20260302, None, 20260303, 20260304], "Int64"),
        [[1], [2], {}, None],
        pd.to_datetime([None] * 4),
        pd.to_timedelta([1, 2, None, 4], "D"),
        pd.Categorical(["13/03/2026", None, "03/13/2026", "x"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_an_unnamed_column_never_stops_a_log(cells):
    agent = bb.Agent(AB)
    agent.update_from_log(pd.DataFrame({"variant": list("ABAB"), "converted": [0, 1, 1, 0], "date": cells}))
    assert agent.summary()["pulls"].tolist() == [2, 2]


def test_a_workbook_s_dates(tmp_path):
    pytest.importorskip("openpyxl")
    log = table(TUESDAY).assign(day=pd.to_datetime(["2026-03-02", None, "2026-03-03", "2026-03-03"]))
    log.to_excel(tmp_path / "log.xlsx", index=False)
    agent = bb.Agent(AB)
    agent.update_from_log(tmp_path / "log.xlsx", time="day", blank="skip")
    assert agent.history["time"].dt.day.tolist() == [2, 3, 3]


@pytest.mark.parametrize("cell", ["46083", "46083.0", "20260302", "1772409600", "1772409600000"])
def test_dates_that_are_numbers(cell, tmp_path):
    (tmp_path / "log.csv").write_text(f"date,arm,y\n{cell},A,1\n")
    agent = bb.Agent(AB)
    agent.update_from_log(tmp_path / "log.csv", time="date")
    assert str(agent.history["time"][0]).startswith("2026-03-02 00:00:00")


TIMES = {
    "dates": lambda t: datetime.datetime(2026, 3, 2) + datetime.timedelta(hours=t),
    "text with a zone": lambda t: f"2026-03-{2 + t // 24:02}T{t % 24:02}:30:00.5000-05:00",
    "numbers": lambda t: t / 4,
    "compact dates": lambda t: 20260301 + t // 24,
}


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize("time", TIMES.values(), ids=TIMES)
@given(
    rounds=st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 70), st.integers(0, 5)), min_size=1, max_size=8
    )
)
def test_a_single_dated_pull_changes_what_a_table_of_one_does(time, rounds):
    """The first takes the short cut. Equal ids correct one another."""
    single, table = (bb.Agent(uniform_arms(2), seed=0) for _ in range(2))
    for y, t, id in rounds:
        single.update(t % 2, y, time=time(t), id=id, probability=0.5, seen="replace")
        table.update([t % 2], [y], time=pd.Series([time(t)]), id=[id], probability=[0.5], seen="replace")
    assert state_of(single).history.last == state_of(table).history.last
    pd.testing.assert_frame_equal(single.history, table.history)
    assert single.choose(5) == table.choose(5)
    with pytest.raises(bb.DataError, match="but the history's are"):
        single.update(0, 1, time="2026-03-02" if isinstance(time(0), float) else 3)
    assert len(single.history) == len(table.history)
