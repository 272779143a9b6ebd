"""Histories of every kind that 0.2.0 stored, in files and in a database."""

import json
import shutil
from pathlib import Path

import cases
import pytest

import bayesband as bb

RELEASE = Path(__file__).with_name("0.2.0")
RECORD = json.loads((RELEASE / "record.json").read_text("utf-8"))["histories"]


@pytest.fixture(params=["file", "database"])
def opened(request, tmp_path):
    def agent(name, bandit=None):
        make, options, _ = cases.HISTORIES[name]
        if request.param == "file":
            return bb.Agent.load(RELEASE / f"history-{name}.nc", bandit or make(), seed="resume")
        database = shutil.copy(RELEASE / "database.db", tmp_path)
        return bb.Agent.open(database, bandit or make(), name=name, seed=1, **options)

    return agent


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize("name", cases.HISTORIES)
def test_every_history_opens_whole(opened, name):
    stored = RECORD[name]["history"]
    assert cases.as_text(opened(name).history[stored.split()[0].split(",")]) == stored


@pytest.mark.parametrize(("name", "column"), [("dated", "time"), ("dated_forgetting", "stratum")])
def test_dates_that_were_not_named_are_kept(opened, name, column):
    days = opened(name).history[column][:4].astype(str).tolist()
    assert days == ["2026-03-06"] * 2 + ["2026-03-07"] * 2


def test_they_are_adjusted_for(opened):
    """The arms are equal on each day."""
    assert RECORD["dated"]["mean"][1] > 1.3 * RECORD["dated"]["mean"][0]
    assert opened("dated").compare("A", among=["B"])["prob_better"]["B"] == pytest.approx(0.5, abs=0.03)


def test_a_stored_posterior_is_as_it_was(opened):
    assert list(opened("forgetting").summary()["mean"]) == pytest.approx(RECORD["forgetting"]["mean"])


@pytest.mark.filterwarnings("ignore::bayesband.DataWarning")
def test_a_stored_warning_holds_a_verdict_back():
    agent = bb.Agent.load(
        RELEASE / "history-repeated_id.nc", cases.HISTORIES["repeated_id"][0](), seed="resume"
    )
    assert agent.should_stop(bb.StoppingRule(prob_best=0.95), among=["A", "B"]).held_by == ("data",)


def test_the_new_default_of_revenue_says_how_to_open_the_old(opened):
    with pytest.raises(bb.ModelError, match='spread="shared"'):
        opened("revenue", bb.gallery.revenue.bandit(cases.ARMS))
