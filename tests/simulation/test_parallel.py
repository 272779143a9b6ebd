"""Threads, processes and a real Dask cluster give one result, whatever is killed on the way."""

import concurrent.futures
import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import psutil
import pytest
import xarray as xr
from support import hierarchical_logit, in_ci

import bayesband as bb
from bayesband import sources
from bayesband.studies import report, schedule, tasks

MODEL = """
import os

import pymc as pm
import bayesband as bb

def bandit(arms, fatal_outside=0):
    with pm.Model(coords={"arm": arms}) as model:
        x = pm.Data("x", 0.0)
        pm.Bernoulli("y", logit_p=pm.Normal("w", dims="arm") * x, dims="arm")
    return bb.Bandit(model, context="x")

def contexts(fatal_outside=0):
    def draw(rng):
        if fatal_outside not in (0, os.getpid()):
            os._exit(1)
        return rng.choice([-1.0, 1.0])
    return draw
"""
STUDY = """
horizon = {horizon}
runs = {runs}
information = false
policies = ["thompson", "greedy"]
models = [{{model = "mine.py", arms = 3}}, {{model = "linear", arms = 7}}]
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "save_figures", lambda *arguments: [])


def write_study(folder, horizon=12, runs=8):
    (folder / "mine.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY.format(horizon=horizon, runs=runs))
    return folder / "study.toml"


def finished(study, out, **options):
    result = bb.run_study(study, out, **options)
    assert result.failures == {}
    return result.results


@pytest.mark.ci
def test_the_last_digits_do_not_depend_on_the_kernels_that_a_process_has_loaded():
    """Only this process works out the prior's facts, with kernels that the loop also calls."""
    bandit = sources.load_bandit("bernoulli", list("ABCDEFG"), {})
    here = bb.simulate(bandit, 12, 70, seed=3, workers=1)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        xr.testing.assert_identical(bb.simulate(bandit, 12, 70, seed=3, executor=fresh), here)


@pytest.mark.ci
@pytest.mark.parametrize("model", ["bernoulli", in_ci("linear"), in_ci("hierarchical_logit")])
def test_simulate_gives_one_result_in_threads_and_on_a_cluster(client, model):
    bandit = sources.load_bandit(model, list("ABCDEFG"), {})
    options = {"horizon": 12, "runs": 70 if model != "hierarchical_logit" else 5, "record": 5, "seed": 3}
    options["information"] = model == "bernoulli"
    alone = bb.simulate(bandit, workers=1, **options)
    xr.testing.assert_identical(bb.simulate(bandit, executor=client, **options), alone)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        xr.testing.assert_identical(bb.simulate(bandit, executor=pool, **options), alone)
    if model != "hierarchical_logit":
        xr.testing.assert_identical(bb.simulate(bandit, workers=2, **options), alone)


@pytest.mark.slow
def test_simulate_gives_one_result_in_processes():
    bandit = sources.load_bandit("hierarchical_logit", list("ABC"), {})
    xr.testing.assert_identical(*(bb.simulate(bandit, 12, 5, seed=3, workers=count) for count in (1, 2)))


@pytest.mark.ci
def test_recorded_runs_keep_the_sums_exact(client):
    bandit = sources.load_bandit("bernoulli", list("ABC"), {})
    whole = bb.check_bound(bb.simulate(bandit, 300, 8, seed=1))
    thin = bb.check_bound(bb.simulate(bandit, 300, 8, seed=1, record=10, executor=client))
    assert thin.curves.sizes["round"] == 10
    assert thin.ladder["value"].tolist() == pytest.approx(whole.ladder["value"].tolist(), rel=1e-12)


@pytest.mark.ci
def test_a_study_gives_one_result_on_a_cluster(client, tmp_path):
    study = write_study(tmp_path)
    alone = finished(study, tmp_path / "one", workers=1)
    xr.testing.assert_identical(finished(study, tmp_path / "dask", executor=client), alone)


@pytest.mark.ci
def test_a_study_of_trials_gives_one_result_on_a_cluster(client, tmp_path):
    study = {
        "horizon": 60,
        "runs": 40,
        "models": {"model": "bernoulli", "arms": 3},
        "scenarios": {"null": {"p": 0.3}},
        "rules": {"prob_best": 0.9, "drop": 0.1, "looks": [30, 60]},
    }
    alone = finished(study, tmp_path / "one", workers=1)
    xr.testing.assert_identical(finished(study, tmp_path / "dask", executor=client), alone)


@pytest.mark.slow
def test_a_study_gives_one_result_in_processes_and_threads(tmp_path):
    study = write_study(tmp_path)
    alone = finished(study, tmp_path / "one", workers=1)
    xr.testing.assert_identical(finished(study, tmp_path / "two", workers=2), alone)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        xr.testing.assert_identical(finished(study, tmp_path / "threads", executor=pool), alone)


@pytest.mark.ci
def test_workers_need_no_model_file_and_read_a_model_once(client, tmp_path, monkeypatch):
    def bandits_read():
        from bayesband.model.bandit import _from_source

        return _from_source.cache_info().misses

    play = schedule.StudyPlayer.play

    def without_the_file(self, *arguments):
        (tmp_path / "mine.py").unlink()
        play(self, *arguments)

    monkeypatch.setattr(schedule.StudyPlayer, "play", without_the_file)
    (tmp_path / "mine.py").write_text(MODEL)
    models = {"model": tmp_path / "mine.py", "arms": 2}
    study = {"horizon": 5, "runs": 6, "information": False, "models": models, "delays": [0, 1]}
    before = client.run(bandits_read)
    finished(study, tmp_path, executor=client)
    assert len(list((tmp_path / "chunks").iterdir())) > 3
    assert max(count - before[worker] for worker, count in client.run(bandits_read).items()) == 1


@pytest.mark.ci
def test_a_worker_with_other_releases_fails_the_cell(client, tmp_path, monkeypatch):
    changed = tasks.versions() | {"numpy": "0.1"}
    monkeypatch.setattr(tasks, "versions", lambda: changed)
    study = {"horizon": 5, "runs": 2, "models": {"model": "bernoulli", "arms": 2}}
    assert "a worker has numpy" in bb.run_study(study, tmp_path, executor=client).failures["bernoulli"]


@pytest.mark.slow
def test_a_cell_that_kills_its_process_fails_alone(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    models = {"model": tmp_path / "mine.py", "arms": 2, "grid": {"fatal_outside": [os.getpid(), 0]}}
    result = bb.run_study(
        {"horizon": 5, "runs": 2, "information": False, "models": models}, tmp_path, workers=2
    )
    assert (result.summary["verdict"] == "failed").tolist() == [True, False]
    assert "a worker process died" in result.summary["failure"][0]


def start(study, out, *options):
    # Tests that run as a background job would pass on its deafness to Ctrl-C.
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = f"{listening}; from bayesband.cli import main; main()"
    command = [sys.executable, "-c", program, "run", study, "--out", out]
    return subprocess.Popen(
        [*command, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def await_chunks(out, count, running):
    while len(chunks := list(Path(out).glob("chunks/[!.]*.nc"))) < count:
        assert running(), "the study ended too early"
        time.sleep(0.02)
    return {path: path.stat().st_mtime_ns for path in chunks}


@pytest.fixture(scope="module")
def long_study(tmp_path_factory):
    """A study of many chunks, and its results when nothing stops it."""
    study = write_study(tmp_path_factory.mktemp("long"), horizon=200, runs=24)
    return study, finished(study, study.parent / "whole")


@posix
@pytest.mark.slow
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_stopped_study_resumes_to_the_same_results(long_study, tmp_path, stop):
    study, whole = long_study
    process, children = start(study, tmp_path, "--workers", "2"), []
    try:
        kept = await_chunks(tmp_path, 6, lambda: process.poll() is None)
        children = psutil.Process(process.pid).children(recursive=True)
        with pytest.raises(bb.BayesbandError, match="another study is running"):
            bb.run_study({"horizon": 2, "runs": 2, "models": {"model": "bernoulli", "arms": 2}}, tmp_path)
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if stop == "SIGINT" else os.kill)(process.pid, getattr(signal, stop))
        # The pipes close only once no worker is left.
        errors = process.communicate(timeout=120)[1]
    finally:
        for each in (process, *children):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    assert process.returncode == (130 if stop == "SIGINT" else -signal.SIGKILL)
    assert "Traceback" not in errors
    assert not (tmp_path / "results.nc").exists()
    xr.testing.assert_identical(finished(study, tmp_path), whole)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept


@posix
@pytest.mark.slow
def test_a_killed_dask_worker_changes_no_result(long_study, client, tmp_path):
    study, whole = long_study
    workers = client.run(os.getpid)
    process = start(study, tmp_path, "--scheduler", client.scheduler.address, "--json")
    try:
        await_chunks(tmp_path, 2, lambda: process.poll() is None)
        while not (busy := [address for address, keys in client.processing().items() if keys]):
            assert process.poll() is None
        os.kill(workers[busy[0]], signal.SIGKILL)
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert (process.returncode, json.loads(output)["failures"]) == (0, {})
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "results.nc"), whole)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != set(workers.values())


@pytest.mark.ci
def test_a_user_s_executor_is_sent_every_task_at_once():
    class Waiting(concurrent.futures.Executor):
        """It says nothing of its size, and starts only once it has all twenty tasks."""

        def __init__(self):
            self.calls = []

        def submit(self, call):
            self.calls.append((concurrent.futures.Future(), call))
            for future, each in self.calls if len(self.calls) == 20 else ():
                future.set_result(each())
            return self.calls[-1][0]

    executor = Waiting()
    timer = threading.Timer(
        30,
        lambda: [future.cancel() and future.set_running_or_notify_cancel() for future, _ in executor.calls],
    )
    timer.start()
    runs = bb.simulate(hierarchical_logit(2), 1, 20, information=False, workers=20, executor=executor)
    timer.cancel()
    assert runs.sizes["run"] == len(executor.calls) == 20
