"""The gallery's models, and model files as sources of bandits."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import scipy.stats
from support import in_ci
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app
from bayesband.model.bandit import problem_of
from bayesband.model.fingerprint import changed_shapes, outline
from bayesband.sources import (
    default_arms,
    gallery_models,
    load_bandit,
    load_contexts,
    model_text,
    simulation_defaults,
)

ROOT = Path(__file__).parents[2]
METHODS = {
    **dict.fromkeys(["bernoulli", "gaussian", "linear", "gaussian_process", "counts"], "conjugate"),
    "measurements": "conjugate",
    **dict.fromkeys(["full_information", "semi_bandit", "contextual_linear", "segmented"], "conjugate"),
    **dict.fromkeys(["hierarchical_logit", "dose_response", "revenue"], "smc"),
    "heavy_tailed": "quadrature",
    **dict.fromkeys(["contextual_logistic", "periodic"], "smc"),
    **dict.fromkeys(["shortest_path", "cascade", "graph", "ball"], "conjugate"),
    "revealing_action": "enumeration",
}
OWN = """
import pymc as pm
import bayesband as bb

def logp(y, mu):
    return pm.logp(pm.Logistic.dist(mu, 1), y)

def bandit(arms, sigma=1):
    with pm.Model(coords={"arm": arms}) as model:
        mu = pm.Normal("mu", 0, sigma, dims="arm")
        pm.CustomDist("y", mu, logp=logp, random=lambda mu, rng, size: rng.logistic(mu, 1, size), dims="arm")
    return bb.Bandit(model)

def contexts(rows=1):
    return lambda rng: rows
"""


def test_every_model_is_described():
    assert set(gallery_models()) == set(METHODS) == set(dir(bb.gallery))
    for name, line in gallery_models().items():
        assert line.endswith(".") and b"Use it" in model_text(name)


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.usefixtures("through_play")
def test_each_model_plays(name):
    bandit = getattr(bb.gallery, name).bandit(default_arms(4))
    runs = bb.simulate(bandit, 5, 2, contexts=load_contexts(name, {}), information=False, seed=0)
    assert bandit.arms == ("A", "B", "C", "D") or name in ("shortest_path", "ball")
    assert (runs["inference"] == METHODS[name]).all()
    assert (runs["regret"] >= 0).all() and runs["regret"].sum() > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_each_model_meets_its_bound(name):
    arguments = {"stages": 4} if name == "shortest_path" else simulation_defaults(name)
    bandit = load_bandit(name, default_arms(4), arguments)
    report = bb.check_bound(bb.simulate(bandit, 20, 80, contexts=load_contexts(name, {}), seed=0))
    unproved = ("counts", "measurements", "revenue", "shortest_path", "ball", "cascade")
    assert report.verdict == ("unproved" if name in unproved else "holds")
    assert report.calibrated and report.tightest_verdict != "violated"


def test_arguments_reach_the_prior():
    bandit = load_bandit("bernoulli", ["x", "y"], {"alpha": 2, "beta": 6, "goal": "min"})
    assert bandit.goal == "min"
    np.testing.assert_allclose(bb.Agent(bandit).summary()["mean"], 0.25)


@pytest.mark.filterwarnings("ignore:the outcomes have too much spread")
@pytest.mark.parametrize("spread", ["arm", in_ci("shared")])
def test_revenue_counts_each_arm_s_large_orders(spread):
    centres, deviations = np.array([3.15, 2.7]), np.array([0.5, 1.3])
    agent = bb.Agent(bb.gallery.revenue.bandit(["A", "B"], spread=spread), seed=0)
    squares = 1200 * (centres**2 + deviations**2)
    agent.update(
        ["A", "B"], {"log_revenue": 1200 * centres}, trials=40_000, conversions=1200, squares=squares
    )
    variances = deviations**2 if spread == "arm" else np.mean(deviations**2)
    np.testing.assert_allclose(agent.summary()["mean"], 0.03 * np.exp(centres + variances / 2), rtol=0.015)


def test_a_changed_spread_is_explained():
    def revenue(arms=("A", "B"), **options):
        return problem_of(bb.gallery.revenue.bandit(list(arms), **options))

    shared, own = revenue(spread="shared"), revenue()
    assert (
        'shape (), and now has (2,). To open it with the gallery\'s revenue model, pass spread="shared"'
        in changed_shapes(outline(shared), own)
    )
    assert 'spread="arm"' in changed_shapes(outline(own), shared)
    assert changed_shapes(outline(own), revenue("ABC")) == ""
    with pytest.raises(bb.ModelError, match='"arm" or "shared"'):
        revenue(spread="each")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-4, 0), (1e6, 0), (1, 1e6), (1e-4, -1)])
def test_measurements_agree_with_welch_s_test_in_any_units(unit, offset):
    scores = scipy.stats.zscore(np.random.default_rng(0).normal(size=500), ddof=1)
    for noise, goal in [(5, "max"), (1, "min")]:
        a, b = offset + unit * 5 * scores, offset + unit * (noise * scores + 0.2)
        expected = scipy.stats.ttest_ind(a, b, equal_var=False, alternative="greater").pvalue
        agent = bb.Agent(bb.gallery.measurements.bandit(["A", "B"], goal=goal), seed=0)
        agent.update(["A"] * 500 + ["B"] * 500, np.concatenate([a, b]))
        chances = agent.summary()["prob_best"]
        assert chances["B" if goal == "max" else "A"] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("unit", "offset"), [(1e-4, 0), (1, 1e6), (1e6, 0)])
def test_measurements_explore_after_one_or_two_pulls(unit, offset):
    agent = bb.Agent(bb.gallery.measurements.bandit(["A", "B"]), seed=0)
    assert not agent.inference.exact and "empirical Bayes" in agent.inference.reason
    agent.update("A", offset + unit)
    assert agent.allocation().values == pytest.approx(0.5, abs=0.03)
    agent.update("B", offset + 2 * unit)
    # Each mean is a Student-t with three degrees of freedom, whose scale is the outcomes' standard deviation.
    draws = np.random.default_rng(0).standard_t(3, (2, 10**6)) * np.std([1, 2], ddof=1)
    chance = np.mean(1 + draws[0] > 2 + draws[1])
    assert agent.summary()["prob_best"]["A"] == pytest.approx(chance, abs=0.003)
    assert np.mean(np.array(agent.choose(4000)) == "A") == pytest.approx(chance, abs=0.03)
    agent.update(["A", "B"], offset + unit * np.array([1, 4]))  # A's two values are equal.
    assert agent.summary()["prob_best"]["A"] > 0.03


def test_measurements_shrink_each_noise_with_the_weight_of_three_pulls():
    values = {"A": [1.0, 1.1, 1.3], "B": [0.0, 4, 9, 2, 7, 5, 1]}
    agent = bb.Agent(bb.gallery.measurements.bandit(list(values)), seed=0)
    for arm, seen in values.items():
        agent.update(arm, seen)
    pulls, means, variances = np.transpose([(len(v), np.mean(v), np.var(v, ddof=1)) for v in values.values()])
    typical = scipy.stats.gmean([*variances, means.var(ddof=1)], weights=[*(pulls - 1), 1])
    shrunk = np.exp(((pulls - 1) * np.log(variances) + 3 * np.log(typical)) / (pulls + 2))
    ends = scipy.stats.t(pulls + 2, means, np.sqrt(shrunk / pulls)).interval(0.95)
    np.testing.assert_allclose(agent.summary()[["lower", "upper"]].T, ends, rtol=1e-5)


def test_measurements_take_sums():
    agent = bb.Agent(bb.gallery.measurements.bandit(["A", "B"]), seed=0)
    means = np.array([120, 120.2])
    agent.update(["A", "B"], 500 * means, trials=500, squares=500 * means**2 + 499 * 25)
    assert agent.summary()["prob_best"]["B"] == pytest.approx(scipy.stats.norm.cdf(0.2 / 0.1**0.5), abs=0.002)


@pytest.mark.ci
def test_measurements_work_on_the_command_line():
    log = ROOT / "tests" / "logs" / "files" / "gaussian-noise.csv"
    analysis = CliRunner().invoke(app, ["analyze", "measurements", str(log)]).output
    assert "Go on: B leads, but its chance of being best is 0.5" in analysis and "Warning" not in analysis
    check = CliRunner().invoke(
        app, ["check", "measurements", "--horizon", "5", "--runs", "2", "--no-information"]
    )
    assert check.exit_code == 0 and "taking --set noise=1" in check.output


def test_numeric_labels_place_the_arms():
    agent = bb.Agent(load_bandit("gaussian_process", ["0", "100", "1"], {}), seed=0)
    agent.update("0", np.full(50, 2.0))
    np.testing.assert_allclose(agent.summary()["mean"], [1.96, 0, 1.96], atol=0.02)


def test_ids_pays_for_the_revealing_action():
    runs = bb.simulate(load_bandit("revealing_action", default_arms(11), {}), 3, 5, policy="ids", seed=0)
    assert (runs["action"].sel(round=1) == 0).all() and (runs["regret"].sel(round=[2, 3]) == 0).all()


def test_default_arms_never_repeat():
    arms = default_arms(1000)
    assert arms[24:28] == ["Y", "Z", "AA", "AB"] and len(set(arms)) == 1000


def test_a_file_shares_its_arguments_and_is_not_needed_later(tmp_path):
    (path := tmp_path / "own.py").write_text(OWN)
    arguments = {"sigma": 2, "rows": 7}
    sent = cloudpickle.dumps((load_bandit(path, ["a", "b"], arguments), load_contexts(str(path), arguments)))
    path.unlink()
    bandit, contexts = cloudpickle.loads(sent)
    assert bandit.arms == ("a", "b") and contexts(None) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "must define a function bandit"),
        ("def bandit(arms): return 3", "must return bb.Bandit.*not int"),
        ("def bandit(arms):\n    return 1 / 0", "line 2: ZeroDivisionError"),
        ("def bandit(arms:", "SyntaxError"),
        ("def bandit(arms, needed): pass", "needed"),
        ("raise SystemExit(0)", "line 1: SystemExit"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (path := tmp_path / "own.py").write_text(text)
    with pytest.raises(bb.ModelError, match=f"own.py.*{message}"):
        load_bandit(path, ["a"], {})


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("bernouli", {}, 'did you mean "bernoulli"'),
        ("absent.py", {}, "no model file"),
        ("bernoulli", {"gamma": 1}, 'no argument "gamma" .use alpha, beta'),
        ("linear", {"features": [[1, 2]]}, "a row for each of the 2 arms"),
    ],
)
def test_a_bad_request_is_explained(model, arguments, message):
    with pytest.raises(bb.ModelError, match=message):
        load_bandit(model, ["a", "b"], arguments)


@pytest.mark.slow
def test_a_wheel_carries_every_module_and_the_gallery(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("bayesband", "models"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    modules = [path.relative_to(ROOT) for path in (ROOT / "bayesband").rglob("*.py")]
    assert [path for path in modules if not (site / path).exists()] == []
    code = "import bayesband.gallery.counts as model; print(model.__file__)"
    found = subprocess.run([sys.executable, "-c", code], cwd=site, capture_output=True, text=True, check=True)
    assert Path(found.stdout.strip()) == site / "bayesband" / "gallery" / "counts.py"
