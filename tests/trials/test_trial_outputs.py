"""A protocol in the command, the page and a study."""

import html
import json
import re
from pathlib import Path

import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from typer.testing import CliRunner

import bayesband as bb
from bayesband import sources
from bayesband.cli import app
from bayesband.simulation.remaining import days_to_stop

MODEL = """
import pymc as pm
import bayesband as bb

def bandit(arms):
    with pm.Model(coords={"arm": [0, 10, 50]}) as model:
        pm.Bernoulli("cured", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        pm.Bernoulli("toxic", pm.Beta("q", 1, 1, dims="arm"), dims="arm")
    return bb.Bandit(model, ["cured", "toxic"], reward="cured")
"""
STUDY = """
horizon = 60
runs = 8
policies = { name = "floor", share = 0.1, fixed = { 0 = 0.3 } }
delays = [{ cured = 5 }]
constraints = { name = "toxic", below = 0.3, prob = 0.1 }
models = { model = "doses.py", arms = 3 }

[scenarios]
"<b>null</b>" = { p = 0.3, q = 0.1 }
works = { p = [0.1, 0.9, 0.9], q = [0.1, 0.1, 0.6] }

[[rules]]
label = "fixed size"

[[rules]]
label = "two looks"
control = 0
prob_better = 0.95
futility = 0.2
looks = [30, 60]
"""
SAFE = "name=toxic,below=0.3,prob=0.2"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("doses.py").write_text(MODEL)
    log = {"arm": [0, 10, 50], "cured": [20, 40, 70], "toxic": [5, 12, 55], "trials": 100}
    pd.DataFrame(log).to_csv("log.csv", index=False)


def analyze(*flags, status=0):
    result = CliRunner().invoke(app, ["analyze", "doses.py", "log.csv", "--trials", "trials", *flags])
    assert result.exit_code == status, result.output
    return result


def words(path):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", Path(path).read_text("utf-8"))).split())


def test_the_command_takes_the_protocol():
    flags = "--control", "0", "--prob-better", "0.99", "--looks", "300,600", "--constraint", SAFE
    found = json.loads(analyze(*flags, "--fixed", "0=0.3", "--soften", "0.5", "--json").stdout)
    assert [found["decision"][name] for name in ("arm", "conclusion", "closed")] == [10, "success", [50]]
    assert found["allocation"] == pytest.approx([0.3, 0.7, 0])
    assert found["open"] == [True, True, False] and found["arm_gain"][2] is None


@pytest.mark.parametrize(
    ("flags", "headline", "closed"),
    [
        (
            ["--control", "0", "--prob-better", "0.99", "--constraint", SAFE],
            "choose 10: its chance of beating arm 0",
            [50],
        ),
        pytest.param(
            ["--control", "50", "--futility", "0.1"], "Stop for futility", [0, 10], marks=pytest.mark.ci
        ),
        pytest.param(
            ["--equivalence", "0.9", "--margin", "0.8"], "Stop for equivalence", [], marks=pytest.mark.ci
        ),
        pytest.param(
            ["--constraint", "name=toxic,above=0.9,prob=0.5"],
            "Stop: no arm is open",
            [0, 10, 50],
            marks=pytest.mark.ci,
        ),
    ],
)
def test_the_page_and_the_text_respect_it(flags, headline, closed):
    text = analyze(*flags, "--report", "page.html").stdout
    page = words("page.html")
    assert headline in page
    assert (
        re.findall(r"(\d+) \(closed\) 0\.0%", page)
        == re.findall(r"(?m)^(\d+) .* closed ", text)
        == list(map(str, closed))
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prob-better", "0.9"], "go with --control"),
        (["--looks", "1,000"], "no thousands separator"),
        (["--constraint", "toxic<0.3"], SAFE),
        (["--constraint", "name=toxic,below=30%,prob=0.2"], "such as 0.25"),
        (["--floor", "0.1", "--floor", "0=0.2"], "NAME=VALUE"),
    ],
)
def test_a_bad_flag_is_explained(flags, message):
    assert message in " ".join(analyze(*flags, status=2).stderr.split())


def test_the_page_counts_rows_off_the_grid():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("dose", [0.2, 0.5, 0.7]), 1, observed=[0, 0.2, 1])
    bb.Agent(bb.Bandit(model, action={"dose": [0, 1]})).report("page.html")
    text = words("page.html")
    assert "3 observations" in text and "Keep testing" in text and "no observations" not in text


def test_a_forecast_waits_for_the_next_look():
    agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), "uniform", seed=0)
    agent.update(["A", "B"], [10, 90], trials=100)
    assert days_to_stop(agent, bb.StoppingRule(prob_best=0.95, looks=[650, 10**6]), 100).median == 5
    assert days_to_stop(agent, bb.StoppingRule(prob_best=0.95, looks=[10**6]), 100).prob_stop == 0
    never = bb.StoppingRule(control="B", prob_better=0.99, looks=[300, 900])
    assert days_to_stop(agent, never, 100).upper == 7


@pytest.mark.ci
def test_a_study_has_scenarios_and_rules_as_axes():
    Path("study.toml").write_text(STUDY)
    study = bb.run_study("study.toml", "out")
    assert not study.failures and "false_success" in repr(study)
    found = bb.operating_characteristics(
        sources.load_bandit("doses.py", ["a"] * 3, {}),
        bb.StoppingRule(control=0, prob_better=0.95, futility=0.2, looks=[30, 60]),
        {"works": {"p": [0.1, 0.9, 0.9], "q": [0.1, 0.1, 0.6]}},
        60,
        8,
        policy=bb.Floor(0.1, fixed={0: 0.3}),
        delay={"cured": 5},
        constraints=[bb.Constraint("toxic", below=0.3, prob=0.1)],
        seed=0,
    ).squeeze()
    row = study.summary.set_index(["scenarios", "rules"]).loc["works", "two looks"]
    for name in ("success", "size", "size_se", "regret"):
        assert row[name] == found[name]
    assert row["bias.10"] == found["bias"].sel(arm=10)
    assert "Operating characteristics" in words("out/report.html") and "<b>null</b>" in words(
        "out/report.html"
    )
    assert "<b>" not in Path("out/report.html").read_text("utf-8")
    again = json.loads(xr.load_dataset("out/results.nc").attrs["study"])
    xr.testing.assert_identical(bb.run_study(again, "out").results, study.results)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rules": {"prob_bets": 0.9}}, 'did you mean "prob_best"'),
        ({"rules": {"prob_better": 0.9}}, r"rules\[0\]: prob_better= needs control="),
        ({"stop": {"drop": 0.1}}, "write rules in place of stop"),
        (
            {"rules": {"prob_best": 0.9}, "truths": {"values": {"p": 0.3}}},
            "write scenarios in place of truths",
        ),
        ({"delays": {"y": -1}}, "a delay is a whole number"),
        ({"delays": {"cure": 1}}, "delay= names .cure., but the outcomes are"),
        ({"rules": {"control": "Z", "prob_better": 0.9}}, "the rule's control"),
        ({"stop": {"control": "Z", "prob_better": 0.9}}, "the rule's control"),
        ({"rules": {"prob_best": 0.9, "looks": [5, 20]}}, "a horizon of 10 never reaches it"),
        ({"constraints": {"name": "toxic", "below": 0.3, "prob": 0.5}}, "toxic"),
    ],
)
def test_a_mistake_in_a_trial_s_study_is_named(changes, message):
    with pytest.raises(bb.DataError, match=message):
        bb.run_study({"horizon": 10, "runs": 4, "models": {"model": "bernoulli", "arms": 2}} | changes, "out")
    assert not Path("out").exists()
