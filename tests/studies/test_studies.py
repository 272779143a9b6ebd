"""Studies in one process: their files, their results, resuming, and the report."""

import base64
import csv
import html
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import in_ci
from typer.testing import CliRunner

import bayesband as bb
from bayesband import sources
from bayesband.cli import app
from bayesband.simulation.request import Simulation
from bayesband.storage import netcdf
from bayesband.studies import grid, report, schedule, store
from bayesband.studies.results import RESULTS_FORMAT
from bayesband.studies.schema import read_study
from bayesband.studies.summary import write_csv

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).parents[1] / "stored"
COIN = {"model": "bernoulli", "arms": 3}
SMALL = {"horizon": 20, "runs": 6, "information": False, "models": [COIN]}
HEAD = "horizon = 20\nruns = 6\ninformation = false\n"
TABLE = '[[models]]\nmodel = "bernoulli"\narms = 3\n'
MODEL = """
import pymc as pm
import bayesband as bb

def bandit(arms, alpha=1):
    if alpha == 13:
        raise RuntimeError("unlucky")
    with pm.Model(coords={"arm": arms}) as model:
        pm.Bernoulli("y", pm.Beta("p", alpha, 1, dims="arm"), dims="arm")
    return bb.Bandit(model)
"""
NAMES = ["<b>x</b>", "$a_b", "=1+1"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a variation on a small study. The figures and results.nc take most of the time, so they are left out."""
    monkeypatch.setattr(report, "save_figures", lambda *arguments: [])
    monkeypatch.chdir(tmp_path)

    def run(out="out", with_results=False, **changes):
        with monkeypatch.context() as patch:
            if not with_results:
                patch.setattr("bayesband.studies.run.netcdf", SimpleNamespace(write=lambda *arguments: None))
            return bb.run_study(SMALL | changes, out)

    return run


@pytest.fixture
def played(monkeypatch):
    """The number of each run that is played."""
    seen, play = [], Simulation.play

    def spy(self, runs, *arguments):
        seen.extend(runs)
        return play(self, runs, *arguments)

    monkeypatch.setattr(Simulation, "play", spy)
    return seen


def coin(**arguments):
    return sources.load_bandit("bernoulli", ["A", "B", "C"], arguments)


def assert_holds(cell, runs):
    cell = cell.squeeze(drop=True).reset_coords(drop=True)
    xr.testing.assert_equal(cell[list(runs)].isel(position=slice(runs.sizes["position"])), runs)


@pytest.mark.ci
@pytest.mark.usefixtures("through_play")
def test_a_cell_of_the_file_is_what_simulate_gives(run):
    models = [{"model": "bernoulli", "grid": {"arms": [3, 5]}}]
    options = {"information": True, "record": 8, "seed": 7}
    result = run(
        with_results=True,
        models=models,
        policies=["thompson", "greedy"],
        batch_sizes=[1, 4],
        delays=2,
        **options,
    )
    stored = xr.load_dataset("out/results.nc")
    xr.testing.assert_equal(stored, result.results)
    cell = stored.sel(models="bernoulli, arms=3", policies="greedy", batch_sizes=4)
    runs = bb.simulate(coin(), 20, 6, policy="greedy", batch_size=4, delay=2, **options)
    assert_holds(cell, runs)
    found, expected = bb.check_bound(cell), bb.check_bound(runs)
    assert repr(found) == repr(expected)
    row = result.summary.iloc[3]
    assert (row["regret"], row["bound"], row["verdict"]) == (found.regret, found.bound, found.verdict)
    assert stored.attrs["seed"] == 7
    assert json.loads(stored.attrs["versions"])["numpy"] == np.__version__
    assert read_study(json.loads(stored.attrs["study"]))[0].delays == [2]


def test_policies_are_compared_run_by_run(run):
    summary = run(policies=["thompson", "uniform"], runs=100).summary
    totals = [
        bb.simulate(coin(), 20, 100, policy=name, information=False, seed=0)["regret"]
        .sum("round")
        .to_series()
        for name in ("thompson", "uniform")
    ]
    gaps = totals[1] - totals[0]
    assert summary.loc[1, ["difference", "difference_se"]].tolist() == pytest.approx(
        [gaps.mean(), gaps.sem()]
    )
    assert summary.loc[1, "difference_se"] < np.hypot(*summary["regret_se"])
    assert np.isnan(summary.loc[0, "difference"])
    assert pd.read_csv("out/summary.csv")["regret"].tolist() == pytest.approx(summary["regret"].tolist())


POLICY = """
import numpy as np

class Fixed:
    def __init__(self, arm=0):
        self.arm = arm

    def allocation(self, belief):
        return np.eye(len(belief))[self.arm]
"""


def test_a_policy_of_ones_own_comes_from_a_file(run, played):
    Path("mine.py").write_text(POLICY)
    policies = [{"file": "mine.py", "name": "Fixed", "arm": 2}]
    found = run(policies=policies, truths={"values": {"p": [0.5, 0.1, 0.4]}}).summary.iloc[0]
    assert (found["policies"], found["regret"], found["applies"]) == ("Fixed, arm=2", pytest.approx(2), False)
    run(policies=policies, truths={"values": {"p": [0.5, 0.1, 0.4]}})
    assert len(played) == 6
    Path("mine.py").write_text(POLICY.replace("[self.arm]", "[self.arm - 1]"))
    assert run(policies=policies, truths={"values": {"p": [0.5, 0.1, 0.4]}}).summary["regret"][
        0
    ] == pytest.approx(8)
    for change, message in [
        ({"name": "Fix"}, 'no class or function "Fix"'),
        ({"arms": 1}, "argument 'arms'"),
    ]:
        with pytest.raises(bb.DataError, match=message):
            run(policies=[policies[0] | change])


def test_a_stopping_rule_is_summarised(run):
    row = run(stop={"prob_best": 0.7}, runs=30).summary.iloc[0]
    runs = bb.simulate(coin(), 20, 30, stop=bb.StoppingRule(prob_best=0.7), information=False, seed=0)
    expected = runs.stop_round.notnull().mean(), runs.stop_round.fillna(99).median(), runs.stop_correct.mean()
    assert row[["stopped", "stop_round", "stop_correct"]].tolist() == [each.item() for each in expected]
    assert "Share stopped" in Path("out/report.html").read_text("utf-8")


def test_truths_come_from_the_prior_another_model_or_values(run):
    values = {"p": [0.1, 0.5, 0.9]}
    other = {"model": "bernoulli", "arguments": {"alpha": 5}}
    result = run(truths=["prior", other, {"values": values, "label": "spread"}, {"model": "bernoulli"}])
    truths = {"prior": None, "bernoulli, alpha=5": coin(alpha=5), "spread": values, "bernoulli": None}
    for label, truth in truths.items():
        runs = bb.simulate(coin(), 20, 6, truth=truth, information=False, seed=0)
        assert_holds(result.results.sel(truths=label), runs)
    assert result.summary["applies"].tolist() == [True, False, False, True]


def test_sets_and_single_arms_share_a_grid(run):
    semi = {"label": "pairs", "arguments": {"feedback": "semi", "actions": 2}}
    results = run(models=[COIN, {"model": "bernoulli", "arms": 4, **semi}]).results
    assert (results["action_set"].sel(models="pairs").sum("position") == 2).all()
    assert (results["action"].sel(models="pairs") == -1).all()
    assert results["arm_label"].sel(models="bernoulli", run=0).values.ravel().tolist() == ["A", "B", "C", ""]


def test_a_run_argument_redraws_the_model(run):
    result = run(models=[{"model": "linear", "arms": 4, "run_argument": "seed"}], runs=3)
    third = sources.load_bandit("linear", list("ABCD"), {"seed": 2})
    assert_holds(
        result.results.sel(run=2), bb.simulate(third, 20, 3, information=False, seed=0).sel(run=2, drop=True)
    )
    assert len(np.unique(result.results["sigma2"])) == 3


@pytest.mark.ci
@pytest.mark.parametrize(
    "text",
    ["segment\nmobile\ntablet\n\nmobile\n", "\ufeffid;Segment\r\n1;mobile\r\n2; tablet\r\n3;mobile\r\n"],
)
def test_contexts_come_from_a_table(run, text):
    Path("visitors.csv").write_bytes(text.encode())
    results = run(models=[{"model": "segmented", "arms": 2, "contexts": "visitors.csv"}]).results
    bandit, contexts = sources.load_bandit("segmented", ["A", "B"], {}), ["mobile", "tablet", "mobile"]
    assert_holds(results, bb.simulate(bandit, 20, 6, contexts=contexts, information=False, seed=0))


def test_contexts_come_from_the_model_file(run):
    arguments = {"segments": ["new", "old"]}
    results = run(models=[{"model": "segmented", "arms": 2, "arguments": arguments}]).results
    bandit = sources.load_bandit("segmented", ["A", "B"], arguments)
    assert_holds(results, bb.simulate(bandit, 20, 6, contexts=["new", "old"], information=False, seed=0))


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("segmented", "segment\nmobile\nmobil\n", r'"mobil" \(line 3\); did you mean "mobile"'),
        ("segmented", "segment\n", "has no rows"),
        ("contextual_linear", "x[0],x[1]\n1,2\n", r'needs just the columns "x\[0\]" to "x\[2\]"'),
        ("contextual_linear", "x[0],x[1],x[2]\n1,2,3\n1,,3\n", r"holds nan \(line 3"),
        ("bernoulli", "a,b\n1,2\n", "takes no context"),
    ],
)
def test_a_bad_table_of_contexts_is_named(run, model, text, message):
    Path("x.csv").write_text(text)
    with pytest.raises(bb.DataError, match=message):
        run(models=[{"model": model, "arms": 2, "contexts": "x.csv"}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "polices = ['ids']\n" + TABLE, r'unknown key "polices" \(did you mean "policies"'),
        (HEAD + "inference = 'smc'\n" + TABLE, 'did you mean "engines"'),
        (HEAD + TABLE + "argumants = {}", r'"argumants" in models\[0\] \(did you mean "arguments"'),
        (HEAD + TABLE + "seed = 1", "belongs at the top"),
        (HEAD + "arms = 3\n" + TABLE, r"belongs in a \[\[models\]\] table"),
        (HEAD + TABLE + "arguments = {alhpa = 2}", r'no argument "alhpa" \(did you mean "alpha"'),
        (HEAD + TABLE + "grid = {arms = [2]}", '"arms" is set twice'),
        (HEAD + TABLE + "grid = {alpha = []}", "at least 1 item"),
        (HEAD + TABLE + TABLE, 'models has "bernoulli" twice'),
        (HEAD + TABLE + "contexts = 'gone.csv'", "there is no file"),
        (HEAD + TABLE.replace("3", "['A', 'A']"), 'the arm "A" occurs twice'),
        (HEAD + TABLE.replace("3", "0"), "a count from 1 up"),
        (HEAD + TABLE.replace("bernoulli", "bernouli"), 'did you mean "bernoulli"'),
        (HEAD + TABLE.replace("bernoulli", "gone.py"), "no model file"),
        (HEAD + TABLE.replace("bernoulli", "C:\\models\\x.py"), "write paths with /"),
        (HEAD + "models = ['bernoulli']", "arms is missing"),
        (HEAD + "policies = ['thomson']\n" + TABLE, 'did you mean "thompson"'),
        (HEAD + "policies = [{name = 'top_two', bta = 1}]\n" + TABLE, 'takes "beta"'),
        (HEAD + "engines = [{name = 'smc', particle = 9}]\n" + TABLE, 'no setting "particle"'),
        (HEAD + "engines = [{name = 'auto', particles = 9}]\n" + TABLE, 'no setting "particles"'),
        (HEAD + "truths = ['bernoulli']\n" + TABLE, 'a truth is "prior"'),
        (HEAD + "truths = [{value = {p = 1}}]\n" + TABLE, 'did you mean "values"'),
        (HEAD + "stop = {prob_bets = 0.9}\n" + TABLE, 'did you mean "prob_best"'),
        (HEAD + "stop = {prob_best = 95}\n" + TABLE, "below 1"),
        (HEAD + "delays = [-1]\n" + TABLE, r"delays\[0\]: a delay is a whole number.*not -1"),
        (HEAD + f"delays = {list(range(10_001))}\n" + TABLE, "at most 10,000"),
        ("horizon = 1.000\nruns = 5\n" + TABLE, "horizon = 1.0: should be a valid integer"),
        ("horizon = 10_000_000_000\nruns = 1000\n" + TABLE, "record = 200"),
        ("horizon = 10\n" + TABLE, "runs is missing"),
        ("horizon = \n", "not valid TOML.*line 1"),
    ],
    ids=lambda value: re.sub(r"\W+", "_", value)[-24:],
)
def test_a_mistake_is_named_before_any_work(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(bb.BayesbandError, match=message):
        bb.run_study(tmp_path / "study.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.ci
def test_paths_start_from_the_study_and_a_byte_order_mark_is_read(run):
    Path("far").mkdir()
    Path("far/mine.py").write_text(MODEL)
    Path("far/study.toml").write_text(
        HEAD + TABLE.replace("bernoulli", "mine.py"), "utf-8-sig", newline="\r\n"
    )
    results = bb.run_study("far/study.toml", "out").results
    assert results["model_text"].sel(models="mine").item() == MODEL


def test_a_mapping_may_hold_paths_tuples_and_arrays(tmp_path):
    model = {"model": tmp_path / "a.py", "arguments": {"nu": np.inf}, "grid": {"arms": np.arange(2, 4)}}
    study = read_study(SMALL | {"models": (model,), "runs": np.int64(4), "delays": range(2)})[0]
    assert (study.runs, study.delays, study.models[0].grid) == (4, [0, 1], {"arms": [2, 3]})
    assert study.models[0].arguments == {"nu": np.inf}
    with pytest.raises(bb.BayesbandError, match="only names, numbers"):
        read_study(SMALL | {"policies": [object()]})


@pytest.mark.ci
def test_running_again_plays_only_what_is_missing(run, played):
    whole = run("whole", runs=10).results
    run()
    played.clear()
    run(models=[COIN | {"label": "renamed"}], title="Again")
    assert played == []
    xr.testing.assert_identical(run(runs=10).results, whole)
    xr.testing.assert_equal(run(runs=4).results, whole.isel(run=slice(4)))
    assert played == [6, 7, 8, 9]


@pytest.mark.ci
@pytest.mark.parametrize("model", [in_ci("linear"), "contextual_linear", "hierarchical_logit"])
def test_no_result_depends_on_the_chunks(run, monkeypatch, model):
    options = {"models": [{"model": model, "arms": 7}], "horizon": 6, "runs": 5}
    whole = run("whole", **options).results
    take = schedule.Backlog.take
    monkeypatch.setattr(schedule.Backlog, "take", lambda self, **_: take(self, 2 if self.left == 5 else 1))
    xr.testing.assert_identical(run(**options).results, whole)
    assert len(list(Path("out/chunks").iterdir())) == 4


def test_a_damaged_chunk_is_played_again(run, played):
    run(runs=3)
    whole = run().results
    first = min(Path("out/chunks").iterdir())
    first.write_bytes(first.read_bytes()[:-300])
    abandoned = Path("out/chunks/.x.0123abcd.partial.nc")
    abandoned.touch()
    played.clear()
    xr.testing.assert_identical(run().results, whole)
    assert played == [0, 1, 2]
    assert not abandoned.exists()


@pytest.mark.ci
def test_whatever_changes_a_result_changes_the_key(tmp_path, monkeypatch):
    def key(**changes):
        [cell] = grid.make_grid(*read_study(SMALL | changes)).cells
        assert cell.key
        return cell.key

    settings = {"horizon": 21, "seed": 1, "information": True, "record": 5, "batch_sizes": 2, "delays": 1}
    keys = [key(), *(key(**{name: value}) for name, value in settings.items())]
    keys += [key(policies={"name": "top_two", "beta": beta}) for beta in (0.5, 0.6)]
    keys += [key(engines={"name": "smc", "moves": moves}) for moves in (1, 2)]
    keys += [key(truths={"values": {"p": [0.1, 0.2, p]}}) for p in (0.3, 0.4)]
    keys += [key(truths={"model": "bernoulli", "arguments": {"beta": beta}}) for beta in (2, 3)]
    keys += [key(models=COIN | change) for change in ({"arms": 2}, {"arguments": {"goal": "min"}})]
    mine, prior, table = tmp_path / "mine.py", tmp_path / "prior.txt", tmp_path / "x.csv"
    reading = MODEL.replace("alpha, 1", f"alpha, float(pathlib.Path({str(prior)!r}).read_text())")
    for text, number in ((MODEL, "1"), (MODEL + "#", "1"), (reading, "1"), (reading, "2")):
        mine.write_text("import pathlib" + text)
        prior.write_text(number)
        keys.append(key(models={"model": mine, "arms": 3}))
    for segment in ("mobile", "tablet"):
        table.write_text(f"segment\n{segment}\n")
        keys.append(key(models={"model": "segmented", "arms": 2, "contexts": table}))
    assert key(runs=99, title="Other") == keys[0]
    monkeypatch.setattr(grid, "versions", lambda: {"pymc": "99"})
    keys.append(key())
    assert len(set(keys)) == len(keys)


@pytest.mark.ci
def test_a_cell_that_fails_leaves_the_others_to_finish(run):
    Path("mine.py").write_text(MODEL)
    models = [{"model": "mine.py", "arms": 2, "grid": {"alpha": [13, 2]}}]
    result = run(with_results=True, models=models, engines=["enumeration", "auto"])
    assert (result.summary["verdict"] == "failed").tolist() == [True, True, True, False]
    assert re.search("line 7.*RuntimeError: unlucky", result.failures["mine, alpha=13 · auto"])
    assert "discrete and bounded" in result.failures["mine, alpha=2 · enumeration"]
    assert "unlucky" in Path("out/report.html").read_text("utf-8")
    stored = xr.load_dataset("out/results.nc").sel(models="mine, alpha=2")
    assert bb.check_bound(stored.sel(engines="auto")).runs == 6
    with pytest.raises(bb.DataError, match="no result"):
        bb.check_bound(stored.sel(engines="enumeration"))


@pytest.mark.ci
def test_a_folder_in_use_is_refused_and_left_whole(run):
    before = run(with_results=True).results
    with store.locked("out"), pytest.raises(bb.BayesbandError, match="another study is running"):
        run(with_results=True, seed=1)
    xr.testing.assert_equal(xr.load_dataset("out/results.nc"), before)
    with pytest.raises(bb.DataError, match="cannot write in the folder"):
        run("out/results.nc")


def test_an_engines_warning_reaches_the_report(run, monkeypatch):
    play = Simulation.play

    def troubled(self, runs, *arguments):
        found = play(self, runs, *arguments)
        return found.assign(warning=found["warning"].where(found["run"] > 1, "the particles collapsed"))

    monkeypatch.setattr(Simulation, "play", troubled)
    assert run().summary["warned_runs"].tolist() == [2]
    assert "in 2 of 6 runs, the particles collapsed" in Path("out/report.html").read_text("utf-8")


def test_labels_stay_text_in_the_page_the_figures_and_the_csv(tmp_path):
    labels = [*NAMES, "_$x$"]
    models = [{"model": "bernoulli", "label": label, "arms": NAMES} for label in labels]
    (tmp_path / "figures").mkdir()
    for name in ("09-regret.png", "mine.png"):
        (tmp_path / "figures" / name).touch()
    bb.run_study(SMALL | {"title": "<i>$t$</i>", "models": models, "information": True}, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<b>|<i>|<script|<link|https?:", page)
    assert all(f"<td>{html.escape(text)}</td>" in page for text in (*labels, ", ".join(NAMES)))
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(images) == page.count("src=") == 4
    for image in images:
        assert {*labels, "<i>$t$</i>"} <= set(ElementTree.fromstring(base64.b64decode(image)).itertext())
    kinds = ("regret", "ladder", "ratio", "entropy")
    names = {f"01-{kind}.{suffix}" for kind in kinds for suffix in ("svg", "png")}
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {*names, "mine.png"}
    assert pd.read_csv(tmp_path / "summary.csv")["models"].tolist() == ["<b>x</b>", "$a_b", "'=1+1", "_$x$"]


@pytest.mark.ci
def test_a_numeric_grid_gets_a_figure_against_its_argument(tmp_path):
    bb.run_study(
        SMALL | {"horizon": 5000, "models": {"model": "bernoulli", "grid": {"arms": [2, 50]}}}, tmp_path
    )
    texts = set(ElementTree.parse(tmp_path / "figures/02-sweep.svg").getroot().itertext())
    assert {"arms", "2", "50", "thompson", "classical bound √(T·Γ·H)"} <= texts
    assert (tmp_path / "figures/01-regret.svg").stat().st_size < 200_000


def test_models_and_engines_that_share_their_truths_are_paired(run):
    models = [
        COIN | {"label": "wide", "arms": 4},
        COIN | {"label": "flat"},
        COIN | {"label": NAMES[0], "arguments": {"beta": 9}},
    ]
    engines = ["conjugate", "quadrature"]
    found = run(models=models, engines=engines, truths={"model": "bernoulli"}, runs=30)
    totals = found.results["regret"].sum("round").squeeze()
    rows = found.summary.set_index(["models", "engines"])
    row = rows.loc[NAMES[0], "quadrature"]
    for name, other in (("model", totals[1, 1]), ("engine", totals[2, 0])):
        gaps = (totals[2, 1] - other).to_series()
        assert [row[f"{name}_difference"], row[f"{name}_difference_se"]] == pytest.approx(
            [gaps.mean(), gaps.sem()]
        )
    assert row["model_baseline"] == "flat" and rows.loc[["wide", "flat"], "model_difference"].isna().all()
    page = Path("out/report.html").read_text("utf-8")
    assert page.index("Differences in regret") < page.index("Verdicts") and NAMES[0] not in page
    assert "model_difference" in repr(found) and "engine_difference" in repr(found)
    assert run(models=models).summary["model_difference"].isna().all()  # Each has its own truths.


def test_priors_that_differ_only_in_rare_truths_are_not_paired(run):
    Path("rare.py").write_text(
        MODEL.replace('pm.Beta("p", alpha, 1, dims="arm")', '0.5 * pm.Bernoulli("high", alpha, dims="arm")')
    )
    found = run(models={"model": "rare.py", "arms": 2, "grid": {"alpha": [1e-4, 3e-3]}}, runs=2000, horizon=1)
    first, second = found.results["truth_checksum"].squeeze().values
    assert (first == second).mean() > 0.98 and found.summary["model_difference"].isna().all()


@pytest.mark.ci
def test_a_study_prices_each_engine(run):
    found = run(engines=["conjugate", "laplace"], reference="auto", information=True).summary
    assert found["approximation_cost"][1] == pytest.approx(found["engine_difference"][1])
    assert found["hellinger_term"][0] == 0 < found["hellinger_term"][1]
    assert found["tightest"][1] == "H, any policy" and found["tightest_applies"].all()
    assert "The price of approximation" in Path("out/report.html").read_text("utf-8")
    with pytest.raises(bb.DataError, match="in reference: unknown inference"):
        run(reference="best")


def test_the_csv_holds_no_formula_and_keeps_its_numbers(tmp_path):
    texts = ["=1+1", "+1", "-x", "@a", " =1", "a;=1", "a=-1"]
    write_csv(pd.DataFrame({"label": texts, "value": -1.5}), tmp_path / "x.csv")
    rows = list(csv.reader((tmp_path / "x.csv").read_text("utf-8-sig").splitlines()))[1:]
    assert [row[0] for row in rows] == ["'=1+1", "'+1", "'-x", "'@a", "' =1", "a;'=1", "a=-1"]
    assert {row[1] for row in rows} == {"-1.5"}


@pytest.mark.ci
@pytest.mark.parametrize("version", [1, 2])
def test_the_files_of_each_version_are_read(version, tmp_path):
    results = netcdf.read(STORED / f"study-results-{version}.nc", *RESULTS_FORMAT)
    cell = results.sel(policies="thompson")
    assert bb.check_bound(cell).regret == pytest.approx(float(cell["regret"].sum()) / 4)
    assert bb.check_bound(cell).bound == pytest.approx(np.sqrt(10 * 1.5 * np.log(3)))
    assert read_study(json.loads(results.attrs["study"]))[0].horizon == 10
    key = cell["key"].item()
    (tmp_path / "chunks").mkdir()
    shutil.copy(STORED / f"study-chunk-{version}.nc", tmp_path / f"chunks/{key}-000000000-000000003.nc")
    chunks = store.Chunks(tmp_path, 9)
    assert chunks.resume(key) == [range(4, 9)]
    assert_holds(cell, chunks.of(key)[0])


@pytest.mark.ci
@pytest.mark.parametrize("path", sorted((ROOT / "studies").glob("*.toml")), ids=lambda path: path.stem)
def test_the_shipped_studies_are_valid(path):
    cells = grid.make_grid(*read_study(path)).cells
    assert len(cells) > 1
    assert [cell.failure for cell in cells if cell.failure] == []


def command(text, *options):
    Path("study.toml").write_text(text)
    return CliRunner().invoke(app, ["run", "study.toml", "--out", "out", *options])


@pytest.mark.ci
def test_the_command_prints_strict_json_and_says_that_a_cell_failed(run):
    done = command(HEAD + "engines = ['auto', 'enumeration']\n" + TABLE, "--json")
    found = json.loads(done.stdout, parse_constant=pytest.fail)
    assert done.exit_code == 3
    assert [cell["regret"] is None for cell in found["cells"]] == [False, True]
    assert list(found["failures"]) == ["enumeration"]
    assert Path(found["report"]).is_file()


@pytest.mark.ci
def test_only_a_violation_of_a_bound_that_applies_fails_the_command(run, monkeypatch):
    done = command(HEAD.replace("20", "2000").replace("6", "40") + "policies = 'uniform'\n" + TABLE)
    assert (done.exit_code, "violated" in done.stdout) == (0, True)
    monkeypatch.setattr("bayesband.bounds.judgement.verdict_on", lambda *excess: "violated")
    assert command(HEAD + TABLE).exit_code == 1


def test_a_study_and_a_check_take_the_rounds_in_a_step(run, tmp_path):
    drift = 'drift={"p": bb.Redraw(0.5)}, drift_every="1D"'
    (path := tmp_path / "daily.py").write_text(MODEL.replace("Bandit(model", f"Bandit(model, {drift}"))
    study = {"models": [COIN, {"model": "daily.py", "arms": 3}], "runs": 2}
    runs = run(**study, rounds_per_step=10).results.isel(models=1).squeeze()
    bandit = sources.load_bandit(path, ["A", "B", "C"], {})
    expected = bb.simulate(bandit, 20, 2, rounds_per_step=10, information=False, seed=0)
    np.testing.assert_array_equal(runs["regret"], expected["regret"])

    command = ["check", str(path), "--arms", "3", "--horizon", "20", "--runs", "2", "--no-information"]
    refused = CliRunner().invoke(app, command)
    assert refused.exit_code == 2 and "--rounds-per-step" in refused.output
    assert CliRunner().invoke(app, [*command, "--rounds-per-step", "10"]).exit_code == 0
