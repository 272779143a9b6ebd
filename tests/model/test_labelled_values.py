"""Values that carry labels go by those labels, or are refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from support import beta_arms, declared

import bayesband as bb
from bayesband.model import fingerprint
from bayesband.model.observations.reader import Summed

ARMS = ["control", "new"]
BANDIT = beta_arms(2, labels=ARMS)


def series(**values):
    return pd.Series(values)


def array(**values):
    return xr.DataArray(list(values.values()), {"arm": list(values)})


def means(agent, **options):
    return agent.summary(**options)["mean"].tolist()


def two_outcomes():
    u, v = (pm.Normal(name, pm.Normal(f"mean_{name}", dims="arm"), dims="arm") for name in "uv")
    pm.Deterministic("both", u + v, dims="arm")
    return {"outcome": ["u", "v"], "reward": "both"}


@pytest.mark.parametrize("labelled", [series, array, lambda **values: series(**values).to_frame("y")])
def test_totals_and_trials_go_to_their_own_arms(labelled):
    agent = bb.Agent(BANDIT)
    agent.update(ARMS, labelled(new=60, control=30), trials=array(new=198, control=98))
    assert means(agent) == pytest.approx([0.31, 0.305])


def test_squares_and_conversions_go_to_their_own_arms():
    def spending():
        mu, sigma = pm.Normal("mu", dims="arm"), pm.Uniform("sigma", 0.1, 2)
        pm.HurdleLogNormal("y", pm.Beta("p", 1, 1, dims="arm"), mu, sigma, dims="arm", default_transform=None)

    reader = declared(spending, ARMS)._problem.reader
    sums = {"trials": 50, "squares": array(new=30, control=20), "conversions": series(new=9, control=7)}
    events = reader.read(ARMS, [7, 9], Summed(**sums), None)
    assert events.squares.ravel().tolist() == [20, 30] and events.conversions.ravel().tolist() == [7, 9]


DAYS = pd.MultiIndex.from_product([[1], ARMS[::-1]])
ROWS = pd.Series([1, 0], ["visitor 1", "visitor 2"])


@pytest.mark.parametrize(
    ("arms", "outcome", "options", "said"),
    [
        (ARMS, series(new=60, Control=30), {"trials": 1000}, 'labelled "new", "Control"'),
        (ARMS, [30, 60], {"trials": array(New=100, Control=1000)}, "labelled"),
        (ARMS, series(treatment=60, old=30), {"trials": 1000}, "labelled"),
        (ARMS, pd.Series([60, 30], DAYS), {"trials": 1000}, "labelled"),
        (["new", "new"], series(new=1, control=0), {}, "labelled"),
        ("new", series(new=1, control=0), {}, "labelled"),
        (["new", "new"], ROWS, {"trials": ROWS[::-1] + 1}, "different orders"),
    ],
)
def test_labels_that_say_otherwise_are_refused_and_arrays_go_by_position(arms, outcome, options, said):
    agent = bb.Agent(BANDIT)
    with pytest.raises(bb.DataError, match=f"{said}.*pass arrays"):
        agent.update(arms, outcome, **options)
    assert agent.history.empty
    agent.update(arms, np.array(outcome), **{name: np.array(each) for name, each in options.items()})
    assert agent.history["y"].tolist() == list(outcome)


def test_an_index_of_rows_goes_by_position():
    agent = bb.Agent(BANDIT)
    agent.update(ARMS, ROWS)
    agent.update("new", ROWS)
    agent.update(ARMS, series(Control=1, New=0), trials=1)
    assert means(agent) == pytest.approx([3 / 4, 2 / 6])


def test_an_index_of_numbers_must_say_that_it_is_the_arms():
    agent = bb.Agent(beta_arms(2))
    totals = pd.Series({1: 6, 0: 3})
    with pytest.raises(bb.DataError, match=r"could be the arms or the rows' numbers.*rename_axis"):
        agent.update([0, 1], totals, trials=8)
    agent.update([0, 1], totals.rename_axis("arm"), trials=8)
    assert means(agent) == pytest.approx([0.4, 0.7])


def test_contexts_and_outcomes_keep_their_rows():
    agent = bb.Agent(bb.gallery.segmented.bandit(ARMS))
    rows = pd.DataFrame({"segment": ["mobile", "tablet"], "y": [1, 0]})
    with pytest.raises(bb.DataError, match="different orders"):
        agent.update(["new", "new"], rows["y"], context=rows[::-1])


@pytest.mark.parametrize("feedback", ["bandit", "full"])
def test_several_outcomes_go_to_their_own_arms(feedback):
    bandit = declared(lambda: two_outcomes() | {"feedback": feedback}, ARMS)
    table = pd.DataFrame({"u": [1.0, 2], "v": [3.0, 4]}, ["new", "control"])
    for outcome in (table, {"u": table["u"], "v": table["v"][::-1]}):
        agent = bb.Agent(bandit)
        agent.update(ARMS if feedback == "bandit" else "new", outcome)
        assert agent.history[["arm", "u", "v"]].to_numpy().tolist() == [["control", 2, 4], ["new", 1, 3]]


def test_a_round_s_array_goes_by_its_labels():
    agent = bb.Agent(beta_arms(2, labels=ARMS, feedback="full"))
    agent.update("new", array(new=1, control=0))
    assert means(agent) == pytest.approx([1 / 3, 2 / 3])


def test_a_vector_outcome_goes_by_its_own_labels():
    def by_region():
        y = pm.Normal("y", pm.Normal("mu", dims=("arm", "region")), dims=("arm", "region"))
        pm.Deterministic("north", y[:, 0], dims="arm")
        return {"reward": "north"}

    agent = bb.Agent(declared(by_region, ARMS, region=["north", "south"]))
    agent.update("new", series(south=1.0, north=2.0))
    assert agent.history.iloc[0, 1:].tolist() == [2, 1]


def test_a_table_of_sets_goes_by_its_columns():
    sets = pd.DataFrame([[1, 1, 0]], columns=list("CBA"))
    assert bb.Agent(beta_arms(3, labels=list("ABC"), feedback="semi", actions=sets)).choose() == ("B", "C")


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize(
    ("name", "argument"),
    [
        *((name, "alpha") for name in ("bernoulli", "counts", "segmented", "cascade", "graph")),
        ("gaussian", "noise"),
        ("heavy_tailed", "mu"),
        ("periodic", "spread"),
    ],
)
def test_a_gallery_argument_goes_by_its_labels(name, argument):
    def at_fixed_points(value):
        return fingerprint.of(getattr(bb.gallery, name).bandit(ARMS, **{argument: value})._problem)[1]

    np.testing.assert_equal(
        at_fixed_points(series(new=5.0, control=2.0)), at_fixed_points(np.array([2.0, 5]))
    )
    for value in (series(new=5.0, Control=2.0), array(a=5.0, b=2.0), series(new=5.0)):
        with pytest.raises(bb.DataError, match='"control", "new" are needed'):
            at_fixed_points(value)


def test_a_table_of_features_goes_by_its_rows():
    agent = bb.Agent(bb.gallery.linear.bandit(ARMS, pd.DataFrame({"size": [2, 1]}, ARMS[::-1]), sigma=1))
    agent.update("control", 1.0)
    assert means(agent) == pytest.approx([0.5, 1])
