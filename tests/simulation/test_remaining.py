"""The days until a rule stops."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from support import hierarchical_logit, normal_arms
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app
from bayesband.simulation.remaining import days_to_stop

EXAMPLES = Path(__file__).parents[2] / "examples"
RULE = bb.StoppingRule(prob_best=0.95)


def test_it_agrees_with_a_random_walk():
    """Two Normal arms under an even split: the posterior of their difference is a Gaussian walk."""
    agent = bb.Agent(normal_arms([0, 0], 0.05), "uniform", seed=0)
    found = days_to_stop(agent, RULE, 400)

    rng = np.random.default_rng(1)
    gap = rng.normal(0, 0.05 * 2**0.5, (20_000, 1))
    precision = 1 / 0.005 + 100 * np.arange(1, 181)
    scores = 100 * rng.normal(gap, 0.1, (20_000, 180)).cumsum(axis=1) / np.sqrt(precision)
    is_met = np.abs(scores) >= scipy.stats.norm.ppf(0.95)
    stops = is_met.any(axis=1)
    waits = np.where(stops, is_met.argmax(axis=1) + 1, np.inf)
    correct = (scores[np.arange(20_000), is_met.argmax(axis=1)] * gap[:, 0] > 0)[stops]

    for level, days in ((0.1, found.lower), (0.5, found.median), (0.9, found.upper)):
        error = 4 * np.sqrt(level * (1 - level) / 1000)
        assert (waits < days).mean() - error < level < (waits <= days).mean() + error
    assert found.prob_stop == pytest.approx(stops.mean(), abs=4 * stops.std() / 1000**0.5)
    assert found.prob_correct == pytest.approx(correct.mean(), abs=4 * found.prob_correct_se)


@pytest.mark.slow
def test_any_prior_can_be_forecast():
    agent = bb.Agent(hierarchical_logit(2), seed=0)
    agent.update([0, 1], [40, 50], trials=100)
    found = days_to_stop(agent, bb.StoppingRule(expected_loss=0.001), 5000)
    assert (found.runs, found.median, found.prob_stop) == (50, 1, 1)


@pytest.mark.ci
def test_the_command_and_the_page_show_it(tmp_path):
    command = ["analyze", "bernoulli", str(EXAMPLES / "upworthy.csv"), "--daily", "5000"]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["forecast"]
    assert 1 <= found["lower"] < found["median"] < 60
    said = f"At 5,000 a day, the median wait for the rule to stop is {found['median']:.0f} more days"
    assert said in CliRunner().invoke(app, [*command, "--report", str(tmp_path / "page.html")]).stdout
    assert said in (tmp_path / "page.html").read_text("utf-8")


def test_what_cannot_be_forecast_is_named(tmp_path):
    refused = CliRunner().invoke(app, ["analyze", "segmented", str(EXAMPLES / "devices.csv"), "--daily", "9"])
    assert refused.exit_code == 2 and "cannot be forecast with contexts" in refused.output
    agent = bb.Agent(normal_arms([0, 0]), half_life=10)
    agent.update(0, 1.0)
    with pytest.raises(bb.BayesbandError, match="a half-life"):
        agent.report(tmp_path / "page.html", daily=100)
