import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
import zoo
from support import beta_arms, slow

import bayesband as bb
from bayesband.core.events import Events
from bayesband.storage import names

STORED = Path(__file__).parents[1] / "stored"
BANDIT = beta_arms([1, 2], labels=["A", "B"])


def in_new_process(code):
    paths = [str(folder) for folder in Path(__file__).parents[:3]]
    preamble = f"import sys; sys.path[:0] = {paths!r}\nimport bayesband as bb, test_storage as here, zoo\n"
    return subprocess.run([sys.executable, "-c", preamble + code], capture_output=True, text=True)


def next_choices(agent, count):
    rng, chosen = np.random.default_rng(5), []
    for _ in range(count):
        chosen.append(agent.choose())
        agent.update(chosen[-1], int(rng.random() < 0.4))
    return "".join(chosen)


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
@pytest.mark.parametrize(
    "engines",
    [["conjugate", "enumeration", "smc"], slow(["laplace", "advi", "nuts"])],
)
def test_a_new_process_makes_the_same_choices(engines, tmp_path):
    models, expected = {"conjugate": "bernoulli", "enumeration": "scenarios"}, []
    jobs = [(str(tmp_path / f"{engine}.nc"), models.get(engine, "hierarchical_logit")) for engine in engines]
    for engine, (path, name) in zip(engines, jobs, strict=True):
        agent = bb.Agent(zoo.make(name)[1], inference=engine, seed=0)
        next_choices(agent, 30)
        agent.save(path)
        expected.append(next_choices(agent, 200))
    done = in_new_process(
        f"for path, name in {jobs!r}: print(here.next_choices(bb.Agent.load(path, zoo.make(name)[1]), 200))"
    )
    assert done.stdout.split() == expected, done.stderr


def assert_holds_the_stored_posterior(state, stored):
    names = [name.removeprefix("posterior_") for name in stored if name.startswith("posterior_")]
    assert names
    for name in names:
        np.testing.assert_allclose(state[name], stored[f"posterior_{name}"], rtol=1e-12)


def stored_agent(name):
    """How the files in stored/ were made, on each of the two stacks."""
    engine = "auto" if name == "segments" else bb.SMC(particles=200)
    agent = bb.Agent(zoo.make(name)[1], bb.Floor(0.1, "top_two"), engine, seed=7)
    context = {"z": ["north", "south", "south"]} if name == "segments" else None
    agent.update(["A", "B", "C"], [3, 9, 0], trials=[10, 20, 1], context=context)
    return agent


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize(("version", "stack"), [(1, "pymc5"), (1, "pymc6"), (2, "pymc6")])
@pytest.mark.parametrize("name", ["segments", "hierarchical_logit"])
def test_each_version_from_either_stack(name, version, stack):
    path, made = STORED / f"agent-{version}-{name}-{stack}.nc", stored_agent(name)
    loaded, stored = bb.Agent.load(path, made.bandit), xr.load_dataset(path)
    pd.testing.assert_frame_equal(loaded.history, made.history)
    assert (stored.attrs["format_version"], repr(loaded)) == (version, repr(made))
    state = loaded._state.posterior.state()
    if version == 1:
        assert np.isnan(state.pop("log_evidence", np.nan))
    assert_holds_the_stored_posterior(state, stored)
    context = {"z": "south"} if name == "segments" else None
    ours, theirs = (agent.summary(context=context) for agent in (loaded, made))
    error = 4 * (ours["upper"] - ours["lower"]) / 3.92 * np.sqrt(2 / 500) if context is None else 1e-12
    assert (abs(ours["mean"] - theirs["mean"]) < error).all()


def switched():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        effect = pm.Bernoulli("differs", 0.5) * pm.Normal("effect") * np.array([0, 1])
        pm.Bernoulli("y", logit_p=pm.Normal("base") + effect, dims="arm")
    return bb.Bandit(model)


def walking():
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        pm.Bernoulli("y", logit_p=pm.Normal("logit", dims="arm"), dims="arm")
    return bb.Bandit(model, drift={"logit": lambda logit: pm.Normal.dist(logit, 0.1)})


CUSTOM_PRIORS = {
    "heavy_tailed": (lambda: bb.gallery.heavy_tailed.bandit(["A", "B"]), "auto"),
    "switched": (switched, bb.SMC(particles=400)),
    "walking": (walking, bb.SMC(particles=300)),
}


def with_a_custom_prior(name):
    """How these files in stored/ were made, by release 0.2.0."""
    make, engine = CUSTOM_PRIORS[name]
    agent = bb.Agent(make(), inference=engine, seed=7)
    for time in range(3):
        agent.update(["A", "B"], [6, 11], trials=20, time=time)
    return agent


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", CUSTOM_PRIORS)
def test_version_2_under_smc_opens_whole_and_carries_on(name):
    path, made = STORED / f"agent-2-{name}-pymc6.nc", with_a_custom_prior(name)
    loaded = bb.Agent.load(path, made.bandit)
    assert loaded.inference.method == "smc"
    pd.testing.assert_frame_equal(loaded.history, made.history)
    assert_holds_the_stored_posterior(loaded._state.posterior.state(), xr.load_dataset(path))
    for agent in (loaded, made):
        agent.update(["A", "B"], [40, 45], trials=100, time=3)
    ours, theirs = loaded.summary(), made.summary()
    assert (abs(ours["mean"] - theirs["mean"]) < (ours["upper"] - ours["lower"]) * np.sqrt(2 / 150)).all()
    assert bb.Agent.load(path, made.bandit, replay=True).inference.method == made.inference.method


def timed_agent(name):
    """How the files with times in stored/ were made."""
    options = {"half_life": "7D"} if name == "forgetting" else {"inference": bb.SMC(particles=50)}
    drift = {
        "forgetting": {},
        "redraw": {"drift": {"p": bb.Redraw(0.1)}, "drift_every": "1D"},
        "beta_steps": {"drift": {"p": lambda p: pm.Beta.dist(1 + 9 * p, 10 - 9 * p)}, "drift_every": "1D"},
    }
    agent = bb.Agent(beta_arms([1, 2], labels=["A", "B"], **drift[name]), seed=7, **options)
    times = ["2026-03-02T09:00+01:00", "2026-03-05T09:00+01:00"]
    agent.update(["A", "B"], [1, 0], time=times, id=[17, "é"], probability=[0.25, np.nan])
    return agent


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("name", ["forgetting", "redraw", "beta_steps"])
def test_version_2_with_times(name):
    path, made = STORED / f"agent-2-{name}-pymc6.nc", timed_agent(name)
    loaded, stored = bb.Agent.load(path, made.bandit, seed="resume"), xr.load_dataset(path)
    pd.testing.assert_frame_equal(loaded.history, made.history)
    assert loaded.inference.reason == made.inference.reason
    assert_holds_the_stored_posterior(loaded._state.posterior.state(), stored)
    loaded.update("A", 0, id=17)
    assert loaded.history["y"].tolist() == [0, 0]


def test_version_2_learns_counts_of_one_date_again_as_equally_old():
    """Both arms had 40 of 100. The stored posterior took A's for the older."""
    path = STORED / "agent-2-dated_counts-pymc6.nc"
    assert np.ptp(xr.load_dataset(path)["posterior_table_0"].to_numpy()[:, 0]) > 10
    loaded = bb.Agent.load(path, bb.gallery.bernoulli.bandit(["A", "B"]))
    weight = np.mean(0.5 ** (np.arange(1, 201) / 100))
    np.testing.assert_allclose(loaded.summary()["mean"], (1 + 40 * weight) / (2 + 100 * weight))


def test_version_3_with_an_earlier_version_of_an_id():
    made = timed_agent("forgetting")
    made.update("A", 0, id=17, stratum="phone")
    loaded = bb.Agent.load(STORED / "agent-3-forgetting-pymc6.nc", made.bandit)
    pd.testing.assert_frame_equal(loaded.history, made.history)
    with pytest.raises(bb.DataError, match="restores an earlier version"):
        loaded.update("A", 1, id=17)


@pytest.fixture
def saved(tmp_path):
    agent = bb.Agent(BANDIT, seed=0)
    agent.update(["A", "B"], [3, 1], trials=5)
    agent.save(tmp_path / "agent.nc")
    return tmp_path / "agent.nc"


def test_damaged_and_newer_files(saved):
    other, dataset = saved.with_name("other.nc"), xr.load_dataset(saved)
    for write, message in [
        (lambda: None, "there is no file"),
        (lambda: other.write_bytes(saved.read_bytes()[:5000]), "truncated"),
        (lambda: other.write_text("arm,y"), "not a netCDF"),
        (lambda: dataset.assign_attrs(format_version=99).to_netcdf(other), "version 99.*upgrade"),
        (lambda: dataset.drop_attrs().to_netcdf(other), "not a bayesband agent"),
        (lambda: dataset.drop_vars("history_arms").to_netcdf(other), "damaged"),
    ]:
        write()
        with pytest.raises(bb.DataError, match=message):
            bb.Agent.load(other, BANDIT)
    with pytest.raises(bb.DataError, match="folder does not exist"):
        bb.Agent(BANDIT).save(saved.parent / "missing" / "agent.nc")


def test_the_same_meaning_loads_and_another_is_refused(saved):
    with pm.Model(coords={"arm": ["A", "B"]}) as rewritten:
        p = pm.Beta("p", pm.Data("shapes", [1.0, 2.0]), np.ones(2), dims="arm")
        pm.Bernoulli("y", pm.Deterministic("same", p), dims="arm")
    assert len(bb.Agent.load(saved, bb.Bandit(rewritten)).history) == 2
    for other, part in [
        (beta_arms([1, 2.01], labels=["A", "B"]), "prior"),
        (beta_arms([1, 2], labels=["B", "A"]), "arms"),
        (beta_arms([1, 2], labels=["A", "B"], goal="min"), "goal"),
    ]:
        with pytest.raises(bb.ModelError, match=f"its {part} changed.*replay=True"):
            bb.Agent.load(saved, other)


def test_a_new_arm_joins_by_replay(saved):
    wider = bb.Agent.load(saved, beta_arms(3, labels=["new", "B", "A"]), replay=True)
    assert wider.summary()["mean"].to_dict() == pytest.approx({"new": 1 / 2, "B": 2 / 7, "A": 4 / 7})
    assert bb.Agent.load(saved, zoo.make("hierarchical_logit")[1], replay=True).inference.method == "smc"
    with pytest.raises(bb.ModelError, match='arm "B", which this model lacks'):
        bb.Agent.load(saved, beta_arms(2, labels=["A", "C"]), replay=True)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_runs(version):
    report = bb.check_bound(xr.load_dataset(STORED / f"runs-{version}.nc"))
    assert report.tightest.startswith({1: "A3", 2: "B2"}[version])
    assert (report.runs, report.gamma, report.bound) == (4, 1, pytest.approx(np.sqrt(5 * 0.63651417)))


def test_every_column_of_the_events_has_a_stored_name():
    events = Events(*(np.array([position]) for position in range(len(Events._fields))))
    assert names.events_from(names.stored_columns(events)) == events
