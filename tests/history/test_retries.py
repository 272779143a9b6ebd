"""Retries, reversals and wrong dates, in memory and in a database."""

import io
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from databases import stored_updates
from hypothesis import given, settings
from hypothesis import strategies as st
from support import declared, normal_arms, random_walk, uniform_arms

import bayesband as bb

AB = bb.gallery.bernoulli.bandit(["A", "B"])


def test_a_late_retry_does_not_undo_a_conversion(new_agent):
    agent = new_agent(AB)
    agent.update("A", 0, id=7)
    agent.update("A", 1, id=7)
    with pytest.raises(bb.DataError, match=r'id 7 restores an earlier version.*seen="skip"'):
        agent.update(["B", "A"], [1, 0], id=[8, 7])
    agent.update("A", 0, id=7, seen="skip")
    assert agent.history["y"].tolist() == [1]
    agent.update("A", 0, id=7, seen="replace")
    assert agent.history["y"].tolist() == [0]
    with pytest.raises(bb.BayesbandError, match='"skip", "replace" or None'):
        agent.update("A", 0, id=7, seen="keep")


def test_a_version_that_is_dated_before_the_present_one(new_agent):
    agent = new_agent(AB)
    agent.update("A", 1, id=7, time="2026-03-05")
    with pytest.raises(bb.DataError, match="dated before the present version"):
        agent.update("A", 0, id=7, time="2026-03-02")
    agent.update("A", 0, id=7, time="2026-03-02", seen="skip")
    assert agent.history["y"].tolist() == [1]


def test_an_identical_retry_stores_nothing(url):
    one, other = (bb.Agent.open(url, AB, refresh_every=1e9) for _ in range(2))
    one.update("A", 0, id=7, time="2026-03-02", probability=0.5)
    for agent in (one, other):
        agent.update("A", 0, id=7, time="2026-03-02", probability=0.5)
        agent.update(["A", "A"], [0, 0], id=["7", 7])
    assert stored_updates(url) == 1


def test_earlier_versions_are_known_to_a_file_and_a_copy(new_agent, tmp_path):
    agent = new_agent(AB)
    agent.update(["A", "A"], [0, 1], id=[7, 7])
    agent.save(tmp_path / "agent.nc")
    for twin in (bb.Agent.load(tmp_path / "agent.nc", AB), agent.with_bandit(AB)):
        with pytest.raises(bb.DataError, match="restores an earlier version"):
            twin.update("A", 0, id=7)


def test_a_set_is_the_same_in_any_order(url):
    agent = bb.Agent.open(url, uniform_arms(3, feedback="semi", actions=2))
    agent.update((0, 2), [0, 0], id=1)
    agent.update((0, 2), [1, 0], id=1)
    agent.update((2, 0), [0, 1], id=1)
    with pytest.raises(bb.DataError, match="restores an earlier version"):
        agent.update((2, 0), [0, 0], id=1)
    assert agent.history[["arm", "y"]].to_numpy().tolist() == [[0, 1], [2, 0]]
    agent.update([(1, 2), (2, 0)], [[0, 0], [0, 1]], id=[1, 1], seen="replace")
    assert bb.Agent.open(url, agent.bandit).history.equals(agent.history)


def test_a_log_s_earlier_version_of_an_id_is_known(new_agent):
    agent = new_agent(AB)
    agent.update_from_log(pd.DataFrame({"arm": "A", "y": [0, 1], "id": 1}), id="id", seen="replace")
    with pytest.raises(bb.DataError, match="restores an earlier version"):
        agent.update("A", 0, id=1)


def test_a_retry_of_an_event_that_counts_have_replaced(new_agent):
    agent = new_agent(AB)
    agent.update("A", 1, id=1, time="2026-03-02 10:00")
    counts = pd.DataFrame({"day": ["2026-03-02"], "arm": "A", "y": 1, "trials": 5})
    agent.update_from_log(counts, time="day", seen="replace")
    with pytest.raises(bb.DataError, match="id 1 has since been replaced by counts"):
        agent.update("A", 1, id=1, time="2026-03-02 10:00")
    with pytest.raises(bb.DataError, match="also in this agent's history"):
        agent.update_from_log(pd.DataFrame({"arm": ["A"], "y": 1, "id": 1}), id="id")
    agent.update(["A", "B"], [1, 0], id=[1, 2], seen="skip")
    assert agent.summary()["pulls"].tolist() == [5, 1]


def test_times_may_change_their_kind_once_all_are_replaced(url, tmp_path):
    agent = bb.Agent.open(url, AB)
    agent.update(["A", "A"], [0, 1], id=[1, 1], time="2026-03-02")
    agent.update_from_log(pd.DataFrame({"arm": ["A"], "y": 1, "trials": 10}), cumulative=True, seen="replace")
    agent.update(["A", "A"], [0, 1], id=[2, 2], time=5)
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.open(url, AB).history.equals(bb.Agent.load(tmp_path / "agent.nc", AB).history)


@pytest.mark.parametrize("name", ["id", "stratum"])
def test_half_a_character_is_refused(name):
    agent = bb.Agent(AB)
    with pytest.raises(bb.DataError, match="half of a character"):
        agent.update("A", 1, **{name: "a\ud800"})
    assert agent.history.empty


@given(st.lists(st.tuples(st.integers(0, 1), st.none() | st.integers(1, 4)), min_size=1, max_size=8))
def test_a_half_life_in_rounds_orders_the_dated_ones_however_they_come(rounds):
    outcomes, days = map(list, zip(*rounds, strict=True))
    times = [day and f"2026-03-0{day}" for day in days]
    single, batch = (bb.Agent(AB, half_life=1, pool=True) for _ in range(2))
    for y, time in zip(outcomes, times, strict=True):
        single.update("A", y, time=time)
    batch.update("A", outcomes, time=times)
    dated = iter(sorted((each for each in rounds if each[1]), key=lambda each: each[1]))
    weights = 0.5 ** np.arange(len(rounds), 0, -1)
    mean = (1 + weights @ [next(dated)[0] if day else y for y, day in rounds]) / (2 + weights.sum())
    assert [each.summary()["mean"]["A"] for each in (single, batch)] == pytest.approx([mean, mean])


def test_what_an_event_ruled_out_stays_so_however_it_fades(url):
    def declare():
        pm.Bernoulli("y", pm.math.stack([pm.Bernoulli("works", 0.5), 0.5]), dims="arm")

    bandit = declared(declare, "AB")
    agent = bb.Agent.open(url, bandit, half_life="1h", pool=True)
    agent.update("A", 1, time="2026-03-01")
    agent.update("B", 1, time="2026-09-01")
    for each in (agent, bb.Agent.open(url, bandit, half_life="1h", pool=True)):
        assert each.summary()["mean"]["A"] == 1


def test_a_writer_that_is_behind_reads_a_log_as_the_others_would(url):
    one, other = (bb.Agent.open(url, AB, refresh_every=1e9) for _ in range(2))
    one.update("A", 1, time=3)
    other.update_from_log(
        pd.DataFrame({"date": ["2026-03-01", "2026-03-02"], "arm": ["A", "B"], "y": [0, 1]})
    )
    assert len(other.history) == 3


EVENTS = st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 1), st.integers(1, 3), st.booleans())


@settings(max_examples=60)
@given(st.lists(EVENTS, min_size=1, max_size=9), st.sampled_from([None, "skip", "replace"]), st.booleans())
def test_the_result_does_not_depend_on_the_batches(events, seen, is_dated):
    table = pd.DataFrame(events, columns=["id", "arm", "y", "time", "ends_a_batch"])

    def result(batches):
        agent = bb.Agent(uniform_arms(2), half_life=2 if is_dated else None, seed=0)
        try:
            for _, rows in table.groupby(batches):
                agent.update(rows.arm, rows.y, id=rows.id, time=rows.time if is_dated else None, seen=seen)
        except bb.DataError as error:
            return str(error)
        return agent.history.to_dict("list"), agent.summary()["mean"].round(9).tolist()

    assert result(table.index) == result(table.ends_a_batch.cumsum()) == result(0 * table.id)
    with mock.patch("bayesband.history.versions._FEW", 0):  # As a long batch is read.
        as_if_long = result(0 * table.id)
    assert as_if_long == result(0 * table.id)


FADING = {
    "half-life": lambda new: new(normal_arms([0, 0]), half_life="14D"),
    "drift": lambda new: new(random_walk(2, drift_every="1D")),
}


@pytest.mark.parametrize("kind", FADING)
def test_a_date_far_ahead_is_refused_and_a_wrong_one_can_be_corrected(new_agent, kind):
    today = pd.Timestamp.now().normalize()
    year = pd.Timedelta(days=365)
    agent, right = FADING[kind](new_agent), FADING[kind](bb.Agent)
    for each in (agent, right):
        each.update([0, 1] * 20, [0.5, -0.5] * 20, time=today - 3 * year)

    far = today + 10 * year
    for call in (
        lambda: agent.update(0, 1.0, time=far),
        lambda: agent.update([0, 1], [1.0, 1.0], time=[today - 3 * year, far]),
        lambda: agent.update_from_log(pd.DataFrame({"arm": [0], "y": [1.5], "time": [far]}), time="time"),
    ):
        with pytest.raises(bb.DataError, match="over a day ahead of this machine's clock"):
            call()

    agent.update(0, 1.0, id=1, time=today - year)
    agent.update(0, 1.0, id=1, time=today - 3 * year, seen="replace")
    right.update(0, 1.0, id=1, time=today - 3 * year)
    assert agent.history.equals(right.history)
    np.testing.assert_allclose(agent.summary().iloc[:, :4], right.summary().iloc[:, :4])
    agent.update(0, 1.0, time=today + pd.Timedelta(hours=20))
    assert len(agent.history) == 42


def test_a_date_far_ahead_that_came_first_or_is_already_stored(monkeypatch):
    agent, today = bb.Agent(AB, half_life="14D", seed=0), pd.Timestamp.now()
    agent.update("A", 1, id=1, time=today + pd.Timedelta(days=3650))
    with pytest.raises(bb.DataError, match="an event in the history is dated"):
        agent.update(["A", "B"], [30, 60], trials=100, time=today)
    with monkeypatch.context() as patch:
        patch.setattr("bayesband.history.clock.far_ahead", lambda *_: None)
        agent.update(["A", "B"], [30, 60], trials=100, time=today)
    assert "ahead of this machine's clock" in agent.checks()["message"]["time"]
    agent.update("A", 1, id=1, time=today, seen="replace")
    assert agent.checks()["passed"]["time"]
    np.testing.assert_allclose(agent.summary()["mean"], [32 / 103, 61 / 102])


def test_long_ids_stay_whole_beside_an_event_with_none(new_agent, tmp_path):
    ids = list(range(10**18, 10**18 + 1000))
    agent = new_agent(AB)
    agent.update("A", 1)
    agent.update("A", np.zeros(1000), id=ids)
    agent.save(tmp_path / "agent.nc")
    twins = [bb.Agent.load(tmp_path / "agent.nc", AB), new_agent(AB)]
    twins[1].update_from_log(agent.history)
    for each in [agent, *twins]:
        assert each.history["id"].tolist() == [None, *ids]
    assert pd.read_csv(io.StringIO(agent.history.to_csv()), dtype=str)["id"][1:].tolist() == list(
        map(str, ids)
    )


@pytest.mark.parametrize("options", [{}, {"half_life": "14D"}, {"half_life": 50}], ids=str)
def test_one_correction_makes_no_pass_over_the_history(new_agent, options, monkeypatch):
    """Its result is checked against an agent that was never wrong."""
    rng = np.random.default_rng(0)
    arms, outcomes = rng.integers(2, size=100), rng.integers(2, size=100)
    given = {"id": np.arange(100), "time": pd.date_range("2026-03-02", periods=100, freq="7h")}
    agent, right = (
        new_agent(uniform_arms(2), pool=True, **options),
        bb.Agent(uniform_arms(2), pool=True, **options),
    )
    agent.update(arms, outcomes, **given)
    with monkeypatch.context() as patch:
        patch.delattr("bayesband.history.history.History.everything")
        patch.delattr("bayesband.history.history.History.rows")
        for id in (3, 50, 99):
            outcomes[id] = 1 - outcomes[id]
            agent.update(arms[id], outcomes[id], id=id)
    right.update(arms, outcomes, **given)
    np.testing.assert_allclose(agent.summary().iloc[:, :4], right.summary().iloc[:, :4])
