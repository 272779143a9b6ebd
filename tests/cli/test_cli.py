"""The command line, run in this process unless a test needs a new one."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import bayesband as bb
from bayesband import sources
from bayesband.bounds import conditions, theorems
from bayesband.cli import app, options
from bayesband.logs import reader as log_files
from bayesband.numerics.estimate import Estimate

ROOT = Path(__file__).parents[2]
UPWORTHY, DEVICES = ROOT / "examples" / "upworthy.csv", ROOT / "examples" / "devices.csv"
LOGS = ROOT / "tests" / "logs" / "files"
SMALL = "--horizon", 20, "--runs", 10
OWN = """
import pymc as pm
import bayesband as bb

def bandit(arms):
    print("building")
    with pm.Model(coords={"arm": [3, 2, 1]}) as model:
        pm.Bernoulli("won", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    return bb.Bandit(model)
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(app, [str(each) for each in arguments])
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout, parse_constant=pytest.fail)


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


@pytest.mark.ci
@pytest.mark.parametrize("arguments", ["--help", "--version", "models", "run --help"])
def test_light_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bayesband", *arguments.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout and "typer" in imported and not imported & {"pymc", "numba", "matplotlib", "pandas"}


def test_a_printed_model_is_a_model_file():
    assert set(as_json("models")) == {line.split()[0] for line in run("models").stdout.splitlines()}
    own = written("mine.py", run("models", "bernoulli").stdout)
    assert as_json("check", own, *SMALL) == as_json("check", "bernoulli", *SMALL)


def test_the_main_job():
    result = run("check", "bernoulli", "--log", UPWORTHY, "--plot", "bound.png", "--runs", 50)
    assert "0.7295" in result.stdout and "holds" in result.stdout
    assert result.stderr in ("", "compiling: this takes some seconds, and only the first time\n")
    assert Path("bound.png").read_bytes().startswith(b"\x89PNG")


def test_check_agrees_with_the_library():
    found = as_json("check", "bernoulli", "--arms", 3, "--set", "beta=4", "--seed", 5, "--delay", 2, *SMALL)
    bandit = bb.gallery.bernoulli.bandit(["A", "B", "C"], beta=4)
    report = bb.check_bound(bb.simulate(bandit, 20, 10, delay=2, seed=5))
    assert [found[name] for name in ("regret", "bound", "applies")] == [report.regret, report.bound, False]


def test_a_violated_bound_is_status_1():
    found = as_json("check", "bernoulli", "--policy", "uniform", "--no-information", status=1)
    assert (found["verdict"], found["runs"], found["horizon"]) == ("violated", 250, 1000)
    assert found["measured_bound"] is None and len(found["arms"]) == 10


def test_the_main_job_could_fail():
    job = "check", "bernoulli", "--log", UPWORTHY, "--no-information"
    found = as_json(*job)
    assert found["informative"] and found["regret"] < found["tightest_bound"] < 4
    at_random = as_json(*job, "--policy", "uniform")
    assert (at_random["tightest_verdict"], at_random["verdict"]) == ("violated", "holds")


def test_any_violated_theorem_that_applies_is_status_1(monkeypatch):
    false = conditions.Statement("false", "that is false", ("thompson",), (), lambda facts: Estimate(0.01))
    monkeypatch.setattr(theorems, "THEOREMS", (*theorems.THEOREMS, false))
    found = as_json("check", "bernoulli", *SMALL, status=1)
    assert (found["verdict"], found["tightest"]) == ("holds", "false")


def test_the_main_job_is_short_and_plain():
    text = run("check", "bernoulli", "--log", UPWORTHY).stdout
    assert len(text.splitlines()) <= 15 and max(map(len, text.replace(str(ROOT), "").splitlines())) <= 110
    assert "1.56 clicks over 1,000 more impressions" in text and "√(1,000 × 2 × 0.7295) = 38.2" in text
    assert "passed its self-check" in text and "mean regret holds" in text
    assert not re.search(r"\b[A-H][1-7]\b|identity|calibrated|_t\b|A\*|σ|affine|conjugate", text)
    details = run("check", "bernoulli", "--log", UPWORTHY, "--details").stdout
    assert details.startswith(text) and "identity 1" in details and "B2, posterior tails" in details


def test_a_reference_on_the_command_line():
    plain = run("check", "bernoulli", "--arms", 3, "--policy", "greedy", *SMALL).stdout
    assert plain.startswith("No bound is proved for these runs") and "--reference auto" in plain
    found = as_json("check", "bernoulli", "--arms", 3, "--policy", "greedy", "--reference", "auto", *SMALL)
    assert found["tightest"] == "H, any policy" and found["hellinger_term"] > 0


@pytest.mark.ci
def test_a_slow_model_says_that_it_takes_fewer_runs():
    result = run("check", "revealing_action", "--horizon", 2, "--json")
    assert json.loads(result.stdout)["runs"] == 50 and "--runs 50" in result.stderr


@pytest.mark.ci
@pytest.mark.parametrize(
    ("model", "arms", "runs"),
    [("heavy_tailed", 3, 250), ("hierarchical_logit", 3, 250), ("hierarchical_logit", 20, 100)],
)
def test_a_custom_prior_gets_many_runs(model, arms, runs):
    assert json.loads(run("check", model, "--arms", arms, "--horizon", 2, "--json").stdout)["runs"] == runs


def test_contexts_come_from_a_file_or_the_log_or_the_model():
    def budget(*arguments):
        return as_json("check", "segmented", *SMALL, *arguments)["entropy"] / np.log(2)

    assert budget("--arms", 2) == pytest.approx(3, 1e-4)
    assert budget("--arms", 2, "--set", "segments=[NA,EU]") == pytest.approx(2, 1e-4)
    assert budget("--arms", 2, "--contexts", written("x.csv", "Segment\nmobile\nmobile\n")) == pytest.approx(
        1, 1e-4
    )
    log = written("log.csv", "page,segment,y\na,tablet,1\nb,tablet,1\na,mobile,0\nb,mobile,0\n")
    assert budget("--log", log) == pytest.approx(2, 1e-4)


def test_analyze_gives_the_posterior_and_the_advice():
    found = as_json("analyze", "bernoulli", UPWORTHY, "--floor", 0.1, "--idata", "p.nc", "--plot", "p.svg")
    assert found["arms"] == list("ABCD") and found["pulls"] == [2629, 2661, 2539, 2551]
    assert found["mean"] == pytest.approx([69 / 2631, 64 / 2663, 50 / 2541, 40 / 2553])
    assert found["entropy"] == pytest.approx(0.7295, abs=1e-4) and found["gain_mcse"] == 0
    assert found["allocation"][2:] == [0.1, 0.1] and found["reliable"] is True
    assert (found["decision"]["stop"], found["decision"]["arm"]) == (False, "A")
    draws = xr.load_dataset("p.nc", group="posterior", engine="h5netcdf")["p"]
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), found["mean"], atol=3e-4)
    for group in ("log_likelihood", "posterior_predictive"):
        assert xr.load_dataset("p.nc", group=group, engine="h5netcdf")["y"].shape == (4, 1000, 4)
    assert "<svg" in Path("p.svg").read_text(encoding="utf-8")
    assert "Stop on A" in run("analyze", "bernoulli", UPWORTHY, "--expected-loss", 0.001).stdout
    assert (
        "Stop on D" in run("analyze", "bernoulli", UPWORTHY, "--prob-best", 0.8, "--set", "goal=min").stdout
    )


@pytest.mark.ci
def test_analyze_gives_errors_and_doubts_for_draws():
    assert "±" in run("analyze", "hierarchical_logit", UPWORTHY).stdout
    decided = written("log.csv", "arm,trials,clicks\na,1000,900\nb,1000,100\n")
    assert "unreliable: " in run("analyze", "hierarchical_logit", decided).stdout


@pytest.mark.ci
@pytest.mark.parametrize(
    "name", ["counts-semicolon-bom.csv", "counts-title-thousands.csv", "counts-by-day.tsv"]
)
def test_untidy_logs_give_the_tidy_result(name):
    tidy, untidy = (as_json("analyze", "bernoulli", LOGS / each) for each in ("counts.csv", name))
    assert untidy["arms"] == tidy["arms"] and untidy["prob_best"] == pytest.approx(tidy["prob_best"])


def test_skipped_rows_are_reported():
    result = run("analyze", "bernoulli", LOGS / "counts-total-row.csv", "--totals", "skip", "--json")
    assert len(json.loads(result.stdout)["arms"]) == 4 and "skipped 1 row of totals" in result.stderr
    result = run("analyze", "bernoulli", LOGS / "events-blank.csv", "--blank", "skip")
    assert "skipped 1 row with a blank" in result.stderr


def test_the_log_is_parsed_once(monkeypatch):
    calls, read = [], log_files.read_table
    monkeypatch.setattr(log_files, "read_table", lambda *given: calls.append(given) or read(*given))
    log = written("log.csv", "segment,page,y\nmobile,a,1\ntablet,b,0\nmobile,c,0\n")
    assert as_json("analyze", "segmented", log)["arms"] == ["a", "b", "c"] and len(calls) == 1


def test_the_bandits_arms_rule_and_its_prints_stay_out_of_the_json():
    own = written("own.py", OWN)
    found = as_json("analyze", own, written("log.csv", "arm,age,won\n1,30,1\n1,41,1\n3,25,0\n"))
    assert found["arms"] == [3, 2, 1] and found["pulls"] == [1, 0, 2]
    assert as_json("analyze", own, written("log.csv", "arm,won\n"))["pulls"] == [0, 0, 0]


def test_labels_are_printed_whole_and_as_text():
    labels = ["[bold]a[/bold]", "[/x] :smile:", "日本語", "$x$ " + "long " * 30 + "end"]
    pd.DataFrame({"arm": labels, "y": [1, 0, 1, 0]}).to_csv("log.csv", index=False)
    printed = run("analyze", "bernoulli", "log.csv").stdout
    assert all(label in printed for label in labels)


@pytest.mark.ci
def test_analyze_reports_each_label_or_the_one_asked_for():
    parts = as_json("analyze", "segmented", DEVICES, "--plot", "p.png")["contexts"]
    assert [part["context"]["segment"] for part in parts] == ["desktop", "mobile", "tablet"]
    one = as_json("analyze", "segmented", DEVICES, "--context", "segment=tablet")
    assert one["mean"] == parts[2]["mean"] == pytest.approx([7 / 142, 10 / 162])


def test_analyze_at_a_vector_context():
    log = written("log.csv", "arm,x[0],x[1],y\na,1,0,3\nb,0,1,6\n")
    command = "analyze", "contextual_linear", log, "--set", "features=2"
    assert as_json(*command, "--context", "x=1,0")["mean"] == pytest.approx([2, 2])
    assert '--context "x=[0, 0]"' in run(*command, status=2).stderr


@pytest.mark.ci
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "bernouli"], "did you mean"),
        (["check", "bernoulli", "--runs", 0], "Invalid value"),
        (["check", "bernoulli", "--policy", "best"], "unknown policy"),
        (["check", "bernoulli", "--inference", "magic"], "unknown inference"),
        (["check", "bernoulli", "--set", "alpha"], "NAME=VALUE"),
        (["check", "bernoulli", "--set", "alpha=1,5"], "alpha='1,5'"),
        (["check", "bernoulli", "--set", "alpha=-1"], "error: "),
        (["check", "bernoulli", "--arm", 3], "--arms"),
        (["check", "bernoulli", "--arms", 3, "--log", UPWORTHY], "leave --arms out"),
        (["check", "bernoulli", "--plot", "absent/p.png"], "folder does not exist"),
        (["check", "bernoulli", "--plot", "p.doc"], ".png"),
        (["check", "bernoulli", "--contexts", DEVICES], "takes no context"),
        (["check", "bernoulli", "--runs", 10**10], "fewer runs"),
        (["run", "absent.toml", "--out", "results"], "absent.toml"),
        (["analyze", "bernoulli", "absent.csv"], "cannot read"),
        (["analyze", "bernoulli", "empty.csv"], "has no rows"),
        (["analyze", "bernoulli", "empty.csv", "--idata", "empty.csv"], "cannot write"),
        (["analyze", "bernoulli", "numbers.csv"], "which column is the arm"),
        (["analyze", "bernoulli", LOGS / "counts-swapped.csv"], "more successes than trials"),
        (["analyze", "bernoulli", LOGS / "counts-total-row.csv"], "--totals"),
        (["analyze", "bernoulli", LOGS / "events-blank.csv"], "--blank skip"),
        (["analyze", "bernoulli", UPWORTHY, "--outcome", "sales"], 'named "sales"'),
        (["analyze", "bernoulli", UPWORTHY, "--floor", 0.5], "does not fit"),
        (["analyze", "bernoulli", UPWORTHY, "--prob-best", 95], "below 1"),
        (["analyze", "bernoulli", UPWORTHY, "--context", "x=1"], "unknown context"),
        (["analyze", "segmented", DEVICES, "--context", "segment=phone"], '"phone"'),
        (["analyze", "revenue", UPWORTHY, "--outcome", "clicks"], "are not sufficient"),
        (["analyze", "semi_bandit", UPWORTHY], "a column for the round"),
    ],
)
def test_bad_input_is_status_2_with_its_cause(arguments, message):
    written("empty.csv", "arm,y\n")
    written("numbers.csv", "dose,y\n1,0\n2,1\n")
    result = run(*arguments, status=2)
    assert message in result.stderr and "Traceback" not in result.stderr and result.stdout == ""


@pytest.mark.parametrize("flags", ["", "--sheet x", "--blank skip", "--no-cumulative", "--dayfirst"])
def test_options_for_a_log_are_not_ignored_in_silence(flags):
    result = run("check", "bernoulli", *SMALL, *flags.split())
    assert ("do nothing without --log" in result.stderr) == bool(flags)


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (RuntimeError, 70)])
def test_an_interruption_or_a_fault_is_not_a_violation(monkeypatch, error, status):
    def fail():
        raise error

    monkeypatch.setattr(sources, "gallery_models", fail)
    assert ("Traceback" in run("models", status=status).stderr) == (status == 70)


def test_settings_are_json_or_text():
    texts = ["2", "1e-3", "-.5", "False", "min", "01", "[a, 'b c']", "[[1,2],[3,4]]", '"7"', "1,5"]
    expected = [2, 0.001, -0.5, False, "min", "01", ["a", "b c"], [[1, 2], [3, 4]], "7", "1,5"]
    assert [options.parsed(text) for text in texts] == expected


@pytest.mark.ci
@pytest.mark.parametrize("items", [3, 4])
def test_the_gains_of_lists_are_not_given_as_their_items(items):
    rows = [f"{each},i{each % items},0\n{each},i{(each + 1) % items},1" for each in range(8)]
    log = written("lists.csv", "\n".join(["round,item,y", *rows]))
    assert "arm_gain" not in run("analyze", "cascade", log, "--plot", "lists.png").stdout
    found = as_json("analyze", "cascade", log)
    assert len(found["arm_regret"]) == items
    assert len(found["action_gain"]) == len(found["actions"]) == items * (items - 1)


def test_the_order_of_a_log_s_rows_does_not_change_a_graph():
    names = ["a1", "a2", "a9", "a10", "a11"]
    rows = [f"{t},{names[(t + step) % 5]},{t % 2}" for t in (0, 3, 1) for step in (1, -1, 0)]
    found = [
        as_json("analyze", "graph", written("ring.csv", "\n".join(["round,arm,y", *order])))
        for order in (rows, rows[::-1])
    ]
    assert found[0]["arms"] == found[1]["arms"] == names
    assert found[0]["mean"] == found[1]["mean"]
