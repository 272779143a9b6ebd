"""A file that grows each day, or that holds running totals, is never counted twice."""

import numpy as np
import pandas as pd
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
    for again in (log, log[:half]):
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
    agent.update_from_log(RUNNING, cumulative=True, seen="skip")
    same(agent, fed(DAYS))


@pytest.mark.parametrize(("log", "message"), [(DAYS, "not running totals"), (EVENTS, "column of trials")])
def test_what_is_not_cumulative(log, message):
    with pytest.raises(bb.DataError, match=message):
        fed(log, cumulative=True)
