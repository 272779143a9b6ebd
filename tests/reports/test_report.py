"""An experiment's page, and the flags of `analyze` that go with it."""

import base64
import html
import json
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from support import beta_arms, normal_arms
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app
from bayesband.gallery import bernoulli

EXAMPLES = Path(__file__).parents[2] / "examples"


def read(path):
    """The page's words, and those in its figures."""
    page = path.read_text("utf-8")
    figures = [base64.b64decode(each).decode() for each in re.findall(r'base64,([^"]+)', page)]
    words = [" ".join(html.unescape(re.sub("<[^>]+>", " ", each)).split()) for each in (page, *figures)]
    return words[0], words[1:]


def test_the_page_has_the_decision_and_the_figures_of_compare(tmp_path):
    agent = bb.Agent(bernoulli.bandit(["gate_30", "gate_40"]), seed=0)
    agent.update(
        ["gate_30", "gate_40"] * 2,
        [4000, 4000, 4502, 4279],
        trials=[22_000, 22_000, 22_700, 23_489],
        time=["2026-03-02"] * 2 + ["2026-03-03"] * 2,
    )
    agent.report(tmp_path / "report.html", control="gate_30")
    text, figures = read(tmp_path / "report.html")
    assert "Stop, and choose gate_30: its chance of being the best is over 99.9%." in text
    assert "gate_40 changes the rate of y by −4.3% (95% interval: −6.9% to −1.7%)" in text
    for part in (
        "90,189 observations · 2026-03-02 to 2026-03-03",
        "19.02%",
        "tomorrow's split",
        "p ~ Beta(1, 1)",
    ):
        assert part in text
    assert len(figures) == 4 and all("%" in figure and "Each arm's" in figure for figure in figures)


@pytest.mark.quick_one_in(2)
def test_a_control_character_in_a_label_leaves_the_figures_valid(new_agent, tmp_path):
    labels = ["\x1b[1mA", "B\x00\x0b", "C\ufffe"]
    agent = new_agent(bernoulli.bandit(labels), seed=0)
    agent.update(labels * 2, range(6), trials=100, time=[1] * 3 + [2] * 3)
    agent.report(tmp_path / "report.html", title="\x1b")
    figures = re.findall(r'base64,([^"]+)', (tmp_path / "report.html").read_text("utf-8"))
    assert [ET.fromstring(base64.b64decode(each)).tag[-3:] for each in figures] == ["svg"] * 4


def test_labels_stay_text(tmp_path):
    labels = ["<b>x</b>", "$5 & up $", "{{ 7 * 7 }}", '"><script>']
    agent = bb.Agent(bernoulli.bandit(labels), seed=0)
    agent.update(labels * 2, range(8), trials=100, time=[1] * 4 + [2] * 4)
    agent.report(tmp_path / "report.html", control=labels[3], title="<i>t</i>")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<b>|<i>|<script|https?:", page)
    text, figures = read(tmp_path / "report.html")
    assert all(label in words for label in labels for words in (text, *figures))


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
def test_failed_checks_come_first_and_a_missing_lift_is_explained(tmp_path):
    agent = bb.Agent(normal_arms([0, 0, 0], goal="min"), seed=0)
    agent.update([0, 1, 2] * 100, np.random.default_rng(0).normal(-1, 3, 300))
    agent.report(tmp_path / "report.html", among=[0, 1], min_effect=0.1)
    text = read(tmp_path / "report.html")[0]
    assert text.index("Failed: fit to the data") < text.index("Expected loss")
    for part in ("no lift, since", "a lower mean y is better", "Left out: 2", "too much spread"):
        assert part in text


@pytest.mark.ci
def test_sets_and_a_single_arm_have_a_page_and_no_data_has_none(tmp_path):
    agent = bb.Agent(beta_arms(4, feedback="semi", actions=2), seed=0)
    with pytest.raises(bb.DataError, match="nothing to report"):
        agent.report(tmp_path / "report.html")
    agent.update([(0, 1), (2, 3)] * 20, [(0, 1), (1, 0)] * 20)
    agent.report(tmp_path / "report.html")
    assert "choose (1, 2):" in read(tmp_path / "report.html")[0]
    alone = bb.Agent(beta_arms(2), seed=0)
    alone.update(0, 1)
    alone.report(tmp_path / "report.html", among=0)
    assert "Against" not in read(tmp_path / "report.html")[0]


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)])


def test_analyze_compares_among_some_arms():
    options = "--control", "D", "--among", "A, D", "--among", "B", "--min-effect", 0.005
    found = json.loads(analyze("bernoulli", EXAMPLES / "upworthy.csv", *options, "--json").stdout)
    agent = bb.Agent(bernoulli.bandit(list("ABD")))
    agent.update(list("ABD"), [68, 63, 39], trials=[2629, 2661, 2551])
    assert found["arms"] == list("ABD") and found["prob_best"] == pytest.approx(
        agent.summary()["prob_best"].tolist()
    )
    assert found["comparison"] == agent.compare("D", min_effect=0.005).reset_index().to_dict("records")
    assert found["checks"]["prior"]["passed"]
    assert "against D" in analyze("bernoulli", EXAMPLES / "upworthy.csv", *options).stdout
    assert "--control" in analyze("bernoulli", EXAMPLES / "upworthy.csv", "--control", "E").output


def test_analyze_prints_only_the_checks_that_fail():
    assert "check)" not in analyze("bernoulli", EXAMPLES / "upworthy.csv").stdout
    wrong = analyze("bernoulli", EXAMPLES / "upworthy.csv", "--set", "alpha=50", "--set", "beta=50")
    assert "Warning (prior check): the prior conflicts with the data" in wrong.stdout


@pytest.mark.ci
@pytest.mark.parametrize(
    ("options", "scope"),
    [((), "averaged over segment"), (("--context", "segment=mobile"), "for segment = mobile")],
)
def test_analyze_writes_the_page_under_the_log_s_name_for_the_metric(tmp_path, options, scope):
    assert not analyze(
        "segmented", EXAMPLES / "devices.csv", "--report", tmp_path / "report.html", *options
    ).exit_code
    text, figures = read(tmp_path / "report.html")
    metric = json.loads(analyze("segmented", EXAMPLES / "devices.csv", "--json").stdout)["read"]["outcome"][0]
    assert scope in text and all(f"rate of {metric}" in words for words in (text, *figures))


def test_an_arm_with_no_data_is_given_no_lift_in_the_headline(tmp_path):
    agent = bb.Agent(bernoulli.bandit(["A", "B", "C"]), seed=0)
    agent.update(["A", "B"], [50, 90], trials=1000)
    agent.report(tmp_path / "report.html")
    text = read(tmp_path / "report.html")[0]
    assert "C has no observations, so it leads by its prior alone" in text and "changes the" not in text
