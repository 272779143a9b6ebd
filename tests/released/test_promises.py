"""Programs written for a release keep working, and the files that it stored keep opening."""

import json
import shutil
from pathlib import Path

import cases
import pymc as pm
import pytest
import xarray as xr

import bayesband as bb

pytestmark = pytest.mark.parametrize(
    "release",
    [path.parent for path in Path(__file__).parent.glob("*/record.json")],
    ids=lambda path: path.name,
)


def record(release):
    return json.loads((release / "record.json").read_text("utf-8"))


def assert_whole(agent, history):
    assert cases.as_text(agent.history[history.split()[0].split(",")]) == history


def test_every_call_still_binds_as_it_did(release):
    today = cases.public_interface()
    for name, released in record(release)["interface"].items():
        if ".kernels_" in name:  # The compiled loop's hooks on the policies: see CHANGELOG.md.
            continue
        arguments = {each[0]: each for each in today[name]}
        for position, (argument, kind, default) in enumerate(released):
            now = arguments.pop(argument)
            is_changed = (name, argument) == ("SMC", "particles")  # It adapts by default: see CHANGELOG.md.
            assert default is None or now[2] == default or is_changed, (name, argument)
            if kind != "KEYWORD_ONLY":
                assert today[name][position][:2] == [argument, kind], (name, argument)
        assert all(default is not None for _, _, default in arguments.values()), name


def test_every_flag_keeps_its_default(release):
    today = cases.command_flags()
    for command, flags in record(release)["flags"].items():
        assert flags.items() <= today[command].items()


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize("name", cases.AGENTS)
def test_a_saved_agent_opens_whole_and_chooses_as_it_would_have(release, name):
    case, expected = cases.AGENTS[name], record(release)["agents"][name]
    agent = bb.Agent.load(release / f"agent-{name}.nc", case.bandit())
    assert_whole(agent, expected["history"])
    choices = cases.play(agent, case, range(12, 112))
    assert not case.same_choices or choices == expected["choices"]


def test_a_file_knows_its_model_s_observed_values(release):
    path = release / "observed.nc"
    assert bb.Agent.load(path, cases.regression(sd=2), replay=True).history["y"].tolist() == [1]
    with pytest.raises(bb.ModelError, match="has 9 observed= outcomes and this one has 7"):
        bb.Agent.load(path, cases.regression(range(7)), replay=True)
    with pytest.raises(bb.ModelError, match="other observed= values"):
        bb.Agent.load(path, cases.regression(range(1, 10)), replay=True)


def test_a_stored_trial_knows_its_looks(release, tmp_path):
    if "trial" not in record(release):
        pytest.skip("this release had no trials")
    bandit, rule, constraints = cases.trial()
    loaded = bb.Agent.load(release / "trial.nc", bandit)
    assert list(loaded.constraints) == constraints
    for agent in loaded, bb.Agent.open(shutil.copy(release / "database.db", tmp_path), bandit, name="trial"):
        assert_whole(agent, record(release)["trial"]["history"])
        decision = agent.should_stop(rule)
        assert (decision.look, decision.closed) == (None, ("B",))


@pytest.mark.ci
def test_every_stored_history_opens_whole(release, tmp_path):
    if release.name < "0.3.0":
        pytest.skip("test_histories.py has those that are migrated")
    database = shutil.copy(release / "database.db", tmp_path)
    for name, (bandit, options, _) in cases.HISTORIES.items():
        expected = record(release)["histories"][name]
        loaded = bb.Agent.load(release / f"history-{name}.nc", bandit())
        assert list(loaded.summary()["mean"]) == pytest.approx(expected["mean"], rel=0.05)
        for agent in loaded, bb.Agent.open(database, bandit(), name=name, **options):
            assert_whole(agent, expected["history"])


def test_a_reward_that_was_changed_and_not_corrected_is_refused(release):
    both = cases.declared(lambda: cases.either_of_two(pm.math.minimum))
    with pytest.raises(bb.ModelError, match="its reward changed"):
        bb.Agent.load(release / "agent-either_of_two.nc", both)


def test_stored_runs_give_the_same_report(release):
    report = bb.check_bound(xr.load_dataset(release / "runs.nc")).to_dict()
    for field in ("regret", "regret_se", "entropy", "gamma", "bound", "verdict", "measured_bound", "applies"):
        assert report[field] == pytest.approx(record(release)["runs"][field])


def test_a_study_s_results_give_the_same_report(release):
    report = bb.check_bound(xr.load_dataset(release / "study-results.nc").squeeze(drop=True))
    assert {"regret": report.regret, "bound": report.bound} == pytest.approx(record(release)["study"])


@pytest.mark.ci
def test_a_study_resumed_by_another_version_plays_its_runs_again(release, tmp_path):
    if release.name == bb.__version__:
        pytest.skip("it is this version")
    shutil.copytree(release / "chunks", tmp_path / "chunks")
    old = set((tmp_path / "chunks").iterdir())
    result = bb.run_study(cases.STUDY, tmp_path)
    assert not result.failures
    assert set((tmp_path / "chunks").iterdir()) > old
    assert all(xr.load_dataset(path)["regret"].size for path in old)
