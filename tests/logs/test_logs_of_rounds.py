"""Logs with a row for each item that was seen."""

import io

import pandas as pd
import pytest
from kinds import make, played
from support import beta_arms

import bayesband as bb


def read(kind, text, **options):
    agent = bb.Agent(make(kind))
    agent.update_from_log(pd.read_csv(io.StringIO(text.replace(" ", "\n"))), **options)
    return agent


@pytest.mark.parametrize("kind", ["function", "paths", "cascade", "graph"])
def test_a_history_is_a_log_of_itself(kind, tmp_path):
    agent = played(bb.Agent(make(kind), seed=0), kind, 25)
    agent.history.to_csv(tmp_path / "log.csv", index=False)
    twin = bb.Agent(make(kind))
    twin.update_from_log(tmp_path / "log.csv")
    pd.testing.assert_frame_equal(twin.history, agent.history)


def test_the_rows_of_a_round_need_not_be_together():
    agent = bb.Agent(beta_arms(2, labels=["A", "B"], feedback="full"))
    agent.update_from_log(pd.DataFrame({"Session ID": list("xyyx"), "item": list("AABB"), "y": [1, 1, 0, 1]}))
    assert agent.summary()["mean"].tolist() == [3 / 4, 2 / 4]
    assert agent.history["round"].nunique() == 2


def test_what_lies_below_a_click_was_not_seen():
    agent = read("cascade", "query,position,item,y q,2,B,0 q,1,A,1 r,1,B,0 r,2,C,0")
    assert agent.summary()["pulls"].tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        ("cascade", "arm,y A,1", "column for the round"),
        ("cascade", "round,arm,y 1,A,1 1,B,0", "rows after its success"),
        ("cascade", "round,arm,y 1,A,1 1,B,1", "several successes"),
        ("cascade", "round,arm,y 1,A,0", "no list of 2"),
        ("cascade", "round,arm,y 1,A,0 1,A,0", "an arm twice"),
        ("cascade", "round,arm,y 1,A,1 ,B,1", "blank"),
        ("paths", "round,arm,y 1,A,1 1,E,0", "not one of the actions"),
        ("graph", "round,arm,y 1,A,1 1,C,0", "not what playing any one arm shows"),
        ("graph", "round,arm,chosen,y 1,A,1,1 1,B,0,0 1,C,0,0", "one arm that is chosen"),
    ],
)
def test_a_round_that_cannot_have_happened_is_named(kind, text, said):
    with pytest.raises(bb.DataError, match=said):
        read(kind, text)
