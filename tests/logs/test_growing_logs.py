"""A file that grows each day, or that holds running totals, is never counted twice."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import uniform_arms

import bayesband as bb

rng = np.random.default_rng(0)
EVENTS = pd.DataFrame({"arm": rng.integers(0, 3, 300), "y": rng.integers(0, 2, 300)})
DAYS = pd.DataFrame(
    {"arm": [0, 1, 2] * 4, "clicks": rng.integers(0, 9, 12), "trials": rng.integers(80, 120, 12)}
)
RUNNING = DAYS.assign(**DAYS.groupby("arm").cumsum())


def fed(log, **options):
    agent = bb.Agent(uniform_arms(3))
    agent.update_from_log(log, **options)
    return agent


def same(agent, other):
    pd.testing.assert_frame_equal(agent.summary(), other.summary())


@pytest.mark.parametrize("log", [EVENTS, DAYS], ids=["events", "counts"])
def test_a_grown_log_is_refused_or_skipped(log):
    half = len(log) // 2
    agent = fed(log[:half])
    for again in (log, log[:half], log[half // 2 : half]):
        with pytest.raises(bb.DataError, match="count twice"):
            agent.update_from_log(again)
    same(agent, fed(log[:half]))
    agent.update_from_log(log[::-1], seen="skip")
    same(agent, fed(log))
    with pytest.raises(bb.DataError, match="lacks rows"):
        agent.update_from_log(log[1:], seen="skip")
    agent.update_from_log(log, seen="keep")
    assert agent.summary()["pulls"].sum() == 2 * fed(log).summary()["pulls"].sum()


@pytest.mark.parametrize("log", [EVENTS, DAYS], ids=["events", "counts"])
def test_each_days_own_rows_are_added(log):
    agent = bb.Agent(uniform_arms(3))
    for rows in np.array_split(np.arange(len(log)), 4):
        agent.update_from_log(log.iloc[rows])
    same(agent, fed(log))


@given(st.lists(st.integers(1, len(EVENTS)), max_size=4))
def test_skipping_does_not_depend_on_when_the_log_was_read(ends):
    agent = bb.Agent(uniform_arms(3))
    for end in [*sorted(ends), len(EVENTS)]:
        agent.update_from_log(EVENTS[:end], seen="skip")
    pd.testing.assert_frame_equal(agent.history, fed(EVENTS).history)


@pytest.mark.parametrize("log", [RUNNING, RUNNING[::-1]], ids=["oldest first", "newest first"])
def test_running_totals(log):
    with pytest.raises(bb.DataError, match="running totals"):
        fed(log)
    same(fed(log, cumulative=True), fed(DAYS))
    assert fed(log, cumulative=False).summary()["pulls"].sum() == RUNNING["trials"].sum()


def test_running_totals_that_grow():
    agent = fed(RUNNING[:6], cumulative=True)
    with pytest.raises(bb.DataError, match="count twice"):
        agent.update_from_log(RUNNING[6:9], cumulative=True)
    for log in (RUNNING[6:8], RUNNING, RUNNING[9:]):
        agent.update_from_log(log, cumulative=True, seen="skip")
    same(agent, fed(DAYS))
    with pytest.raises(bb.DataError, match="fewer successes or failures"):
        agent.update_from_log(RUNNING[:3], cumulative=True, seen="skip")


def test_conversions_that_arrive_late():
    log = pd.DataFrame({"arm": [0, 0, 0], "clicks": [1, 4, 6], "trials": [50, 90, 90]})
    same(fed(log, cumulative=True), fed(log[2:]))


def by_device(days, rng):
    cells = {"date": pd.date_range("2026-03-01", periods=days), "arm": range(3), "device": ["phone", "desk"]}
    log = pd.MultiIndex.from_product(cells.values(), names=list(cells)).to_frame(index=False)
    trials = rng.poisson(np.where(log["device"] == "phone", 900, 200))
    return log.assign(clicks=rng.binomial(trials, 0.03), trials=trials)


def running(log):
    return log.assign(**log.groupby(["arm", "device"])[["clicks", "trials"]].cumsum())


@pytest.mark.ci
@pytest.mark.parametrize("time", ["date", "Stand"])
def test_running_totals_in_parts(time, tmp_path):
    daily = by_device(30, np.random.default_rng(1))
    log = running(daily).rename(columns={"date": time})
    for part in (log, log[-42:], log.sort_values(["device", "arm"], kind="stable")):
        part.to_csv(tmp_path / "log.csv", index=False)
        with pytest.raises(bb.DataError, match="may be running totals"):
            fed(tmp_path / "log.csv")
        same(fed(tmp_path / "log.csv", cumulative=True), fed(daily))
    same(fed(log.drop(columns=time), cumulative=True), fed(daily))
    for part, message in (
        (log[:6].drop(columns=time).rename(columns={"device": "Teil"}), '"Teil" varies'),
        (log.drop(columns="device"), "tells them apart"),
        (log.drop(columns=[time, "device"]), "rise and fall"),
        (pd.concat([log[:6], log[-6:-1]]), "fewer rows"),
    ):
        with pytest.raises(bb.DataError, match=message):
            fed(part, cumulative=True)


def events(count, rate, rng):
    return pd.DataFrame({"arm": rng.integers(0, 3, count), "y": rng.binomial(1, rate, count)})


@pytest.mark.parametrize(
    "arrange", [lambda log: log, lambda log: log[::-1], lambda log: log.sort_values("arm", kind="stable")]
)
@pytest.mark.parametrize("start", [0, 1], ids=["grown", "rolling"])
@pytest.mark.parametrize("counts", [False, True])
def test_an_overlap_is_found_in_any_arrangement(arrange, start, counts):
    rng = np.random.default_rng(2)
    log, day = (by_device(8, rng), 6) if counts else (events(4000, 0.03, rng), 500)
    earlier = log[: 7 * day].copy()
    if counts:
        earlier.loc[6 * day :, ["clicks", "trials"]] //= 2  # Exported at noon.
    with pytest.raises(bb.DataError, match="count twice"):
        fed(arrange(earlier), time=False).update_from_log(arrange(log[start * day :]), time=False)


@pytest.mark.ci
@pytest.mark.parametrize(
    "day",
    [
        lambda rng: events(200, 0.3, rng),
        lambda rng: events(300, 0.002, rng).assign(arm=[0, 0, 0, 1, 1, 2] * 50),
        lambda rng: events(90, 0.2, rng).sort_values(["arm", "y"]),
        lambda rng: by_device(1, rng).drop(columns="date"),
        lambda rng: pd.DataFrame({"arm": range(3), "clicks": rng.binomial(500, 0.03, 3), "trials": 500}),
    ],
    ids=["random", "in turn and rare", "sorted", "counts", "planned counts"],
)
def test_new_days_are_seldom_taken_for_old_ones(day):
    agent, rng = bb.Agent(uniform_arms(3)), np.random.default_rng(3)
    logs = [day(rng) for _ in range(40)]
    for log in logs:
        agent.update_from_log(log)
    same(agent, fed(pd.concat(logs), cumulative=False))


@pytest.mark.parametrize("counts", [False, True])
def test_a_log_that_holds_the_models_own_data(counts):
    with pm.Model(coords={"arm": range(3)}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        if counts:
            pm.Binomial("y", DAYS["trials"][:3].to_numpy(), p, observed=DAYS["clicks"][:3].to_numpy())
        else:
            pm.Bernoulli("y", p[pm.Data("arm_index", EVENTS["arm"][:150])], observed=EVENTS["y"][:150])
    agent, log = bb.Agent(bb.Bandit(model, index=None if counts else "arm_index")), DAYS if counts else EVENTS
    for seen in ("error", "skip"):
        with pytest.raises(bb.DataError, match="observed="):
            agent.update_from_log(log, seen=seen)
    agent.update_from_log(log[3 if counts else 150 :])
    same(agent, fed(log))


@pytest.mark.parametrize(("log", "message"), [(DAYS, "not running totals"), (EVENTS, "column of trials")])
def test_what_is_not_cumulative(log, message):
    with pytest.raises(bb.DataError, match=message):
        fed(log, cumulative=True)


@pytest.mark.parametrize("in_model", ["Caf\u00e9", "Cafe\u0301"])
@pytest.mark.parametrize("as_file", [True, False])
def test_an_accent_encoded_in_two_ways_is_one_arm(tmp_path, in_model, as_file):
    arms = ["Cafe\u0301", "B", "Caf\u00e9", "B"]
    log = pd.DataFrame({"arm": arms, "trials": [10, 20, 30, 40], "clicks": [1, 2, 3, 4]})
    log.to_csv(tmp_path / "log.csv", index=False)
    agent = bb.Agent(bb.gallery.bernoulli.bandit([in_model, "B"]))
    agent.update_from_log(tmp_path / "log.csv" if as_file else log, cumulative=True)
    assert agent.summary()["pulls"].to_dict() == {in_model: 30, "B": 40}
    with pytest.raises(bb.BayesbandError, match="encodes its accents differently"):
        agent.update(next(arm for arm in arms[::2] if arm != in_model), 1)
