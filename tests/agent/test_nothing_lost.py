"""An interrupt, a full disk or a damaged file loses nothing, and says what happened."""

import faulthandler
import gc
import itertools
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import interrupted
import numpy as np
import pytest
import xarray as xr
from support import beta_arms, each_once, in_ci, slow

import bayesband as bb
from bayesband.cli import main
from bayesband.core.labels import Labels
from bayesband.numerics import interrupts
from bayesband.simulation.compiled import player
from bayesband.simulation.request import Simulation

TESTS = Path(__file__).parents[1]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")
BANDIT = beta_arms(2)


def python(*arguments, **environment):
    paths = {"PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent)])}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | paths | environment)


@pytest.mark.ci
@posix
@pytest.mark.parametrize(
    ("name", "count"),
    [("floor", 8), *(slow(name, 50) for name in interrupted.AGENTS)],
)
def test_sigints_at_random_moments(name, count, tmp_path):
    done = python(TESTS / "agent" / "interrupted.py", name, count, tmp_path / "agent.nc")
    assert done.returncode == 0, done.stderr[-2000:]


ELSEWHERE = [("thompson", "SIGALRM", "here"), ("smc", "SIGINT", "fork")]


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("name", "number", "where"), ELSEWHERE)
def test_a_timeout_and_a_forked_child_in_memory(name, number, where, tmp_path):
    done = python(TESTS / "agent" / "interrupted.py", name, 60, tmp_path / "agent.nc", number, where)
    assert done.returncode == 0, done.stderr[-2000:]


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("name", "number", "where"), ELSEWHERE)
def test_a_timeout_and_a_forked_child_in_a_database(name, number, where, url, tmp_path):
    done = python(TESTS / "agent" / "interrupted.py", name, 60, tmp_path / "agent.nc", number, where, url)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    ("name", "pulls", "time"),
    each_once(["thompson", "smc"], [([1, 2], [1, 0]), (1, 1)], [None, "2026-03-02"]),
)
def test_an_update_that_is_interrupted_at_any_line_is_whole_or_absent(name, pulls, time):
    agent = interrupted.AGENTS[name]()
    for _ in range(2):
        agent.update(*pulls)
    for stop_at in itertools.count():
        agent.update(0, 0)
        lines, before = itertools.count(), len(agent.history)
        agent.update(0, 0)

        def trace(frame, event, _):
            package = Path(frame.f_code.co_filename).parent.name
            is_watched = package in ("agent", "history", "storage") or "observe" in frame.f_code.co_name
            if event == "line" and is_watched and next(lines) == stop_at:  # noqa: B023
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            agent.update(*pulls, time=time)
            break
        except KeyboardInterrupt:
            assert len(agent.history) - before - 1 in (0, np.size(pulls[0]))
            interrupted.require_whole(agent)
        finally:
            sys.settrace(None)
    assert stop_at > 15


@posix
def test_no_interrupt_is_lost_while_labels_are_read():
    """NumPy drops one that comes while it compares a dtype with text such as "category"."""
    labels = Labels("ABC", "arm")
    sent = []

    def interrupt(*_):
        sent.append(True)
        raise KeyboardInterrupt

    def read_until_interrupted(delay):
        sent.clear()
        signal.setitimer(signal.ITIMER_REAL, delay)
        while not sent:
            labels.locate(["B", "C"], str)

    usual = signal.signal(signal.SIGALRM, interrupt)
    gc.disable()  # Python itself drops one that lands in a finalizer.
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 5e-4, 1000):
            with pytest.raises(KeyboardInterrupt):
                read_until_interrupted(delay)
    finally:
        gc.enable()
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)


@posix
def test_a_held_interrupt_arrives_once_at_the_end_and_the_handler_is_put_back():
    heard, steps = [], []
    usual = signal.signal(signal.SIGINT, lambda *_: heard.append(len(steps)))
    try:
        with interrupts.held():
            with interrupts.held():
                signal.raise_signal(signal.SIGINT)
            steps.append("done")
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert heard == [1, 1]


@posix
def test_a_hold_leaves_a_handler_that_was_set_in_c(tmp_path):
    usual = signal.signal(signal.SIGUSR1, lambda *_: None)
    with open(tmp_path / "dump", "w") as dump:
        faulthandler.register(signal.SIGUSR1, dump)
        try:
            with interrupts.held():
                pass
            signal.raise_signal(signal.SIGUSR1)
        finally:
            faulthandler.unregister(signal.SIGUSR1)
            signal.signal(signal.SIGUSR1, usual)
    assert "most recent call first" in (tmp_path / "dump").read_text()


@posix
@pytest.mark.slow
@pytest.mark.parametrize("kernels", [1, 6, 14])
def test_ctrl_c_during_the_first_compilation(kernels, tmp_path):
    command = [sys.executable, "-m", "bayesband", "check", "bernoulli", "--runs", "9999"]
    with subprocess.Popen(
        command,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        cwd=TESTS.parent,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(list(tmp_path.rglob("*.nbi"))) < kernels and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        notice, *rest = process.stderr.read().strip().splitlines()
        assert notice.startswith("compiling")
        assert (rest, process.wait()) == (["interrupted"], 130)
    assert not list(tmp_path.rglob("*play_runs*"))


@pytest.fixture
def saved(tmp_path):
    agent = bb.Agent(BANDIT, seed=0)
    agent.update([0, 1], [3, 1], trials=5)
    agent.save(tmp_path / "agent.nc")
    return tmp_path / "agent.nc"


@pytest.mark.ci
@posix
def test_a_full_disk_leaves_the_old_file_and_the_agent(saved):
    code = f"""
import gc, resource, signal, bayesband as bb, support
agent = bb.Agent.load({str(saved)!r}, support.beta_arms(2))
agent.update(0, [1] * 999)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for size in (100, 5000, 30_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        agent.save({str(saved)!r})
    except bb.DataError as error:
        print(error)
    gc.collect()
print(len(agent.history))
"""
    before, done = saved.read_bytes(), python("-c", code)
    assert (done.returncode, done.stdout.count("File too large"), done.stdout.split()[-1]) == (0, 3, "1001")
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@posix
def test_a_killed_save_leaves_the_old_file_and_the_next_clears_up(saved):
    before = saved.read_bytes()
    code = "import os, bayesband as bb, support; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    done = python("-c", code + f"bb.Agent(support.beta_arms(2)).save({str(saved)!r})")
    assert (done.returncode, saved.read_bytes(), len(list(saved.parent.iterdir()))) == (-9, before, 2)
    bb.Agent(BANDIT).save(saved)
    assert list(saved.parent.iterdir()) == [saved]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_save_keeps_the_file_s_permissions(saved, mode):
    saved.chmod(mode)
    bb.Agent(BANDIT).save(saved)
    assert stat.S_IMODE(saved.stat().st_mode) == mode


@pytest.mark.parametrize("size", [512, 4096])
def test_damage_to_any_sector_is_refused_before_hdf5_sees_it(saved, size, monkeypatch):
    assert xr.load_dataset(saved)["history_trials"].values.tolist() == [5, 5]
    whole, tried = saved.read_bytes(), 0
    monkeypatch.setattr(xr, "load_dataset", lambda *_, **__: pytest.fail("HDF5 was given the file"))
    for start, filler in itertools.product(range(0, len(whole), size), (b"\0", b"\xff")):
        damaged = (whole[:start] + filler * size + whole[start + size :])[: len(whole)]
        if damaged != whole:
            saved.write_bytes(damaged)
            with pytest.raises(bb.DataError, match="checksum does not match"):
                bb.Agent.load(saved, BANDIT)
            tried += 1
    assert tried > len(whole) / size


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("lost", ["posterior_table_0", "probe_parameters", "fingerprint_prior"])
def test_a_file_that_lacks_a_part_is_refused(saved, lost):
    xr.load_dataset(saved).drop_vars(lost).to_netcdf(saved.with_name("other.nc"))
    with pytest.raises(bb.DataError):
        bb.Agent.load(saved.with_name("other.nc"), BANDIT)


def test_long_file_names(tmp_path):
    bb.Agent(BANDIT).save(tmp_path / ("x" * 240))
    assert bb.Agent.load(tmp_path / ("x" * 240), BANDIT).history.empty
    with pytest.raises(bb.DataError, match="too long"):
        bb.Agent(BANDIT).save(tmp_path / ("x" * 300))
    with pytest.raises(bb.DataError, match="no file"):
        bb.Agent.load(tmp_path / ("x" * 300), BANDIT)


@posix
@pytest.mark.ci
def test_a_home_that_cannot_be_written_to_works_or_is_named(tmp_path):
    (tmp_path / "file").touch()
    home = {"HOME": str(tmp_path / "file" / "home"), "XDG_CACHE_HOME": "", "PYTENSOR_FLAGS": ""}
    done = python("-m", "bayesband", "analyze", "bernoulli", TESTS / "logs" / "files" / "counts.csv", **home)
    assert done.returncode == 0 or (done.returncode == 2 and "set HOME" in done.stderr), done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("information = False", "in lower case"),
        ("title = “Mine”", "quotes are curly"),
        ("stop = {prob_best = .95}", "as in 0.95"),
        ("stop = {prob_best = 95%}", "as a fraction"),
        ("seed = 1,000", "separator for thousands"),
        ("policies = [thompson]", "put text in quotes"),
        ('seed = "7"', "with no quotes"),
        (
            'models = [{model = "bernoulli", arms = 2, arguments = {alpha = "1.5"}}]',
            "alpha is text, not a number",
        ),
    ],
)
def test_a_slip_in_a_study_file_is_named(line, cause, tmp_path, capsys):
    models = "" if line.startswith("models") else 'models = [{model = "bernoulli", arms = 2}]'
    (tmp_path / "study.toml").write_text(f"horizon = 2\nruns = 2\n{line}\n{models}\n", "utf-8")
    with pytest.raises(SystemExit) as ended:
        main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
    assert ended.value.code in (2, 3)
    assert cause in "".join(capsys.readouterr())


CONTEXTUAL = bb.gallery.contextual_linear.bandit(["A", "B", "C"])
TABLE = bb.gallery.contextual_linear.contexts()


@pytest.mark.parametrize("contexts", [TABLE, lambda rng: rng.normal(size=3)], ids=["table", "function"])
@pytest.mark.parametrize(
    "options",
    [
        {"information": False, "batch_size": 7, "delay": 40, "record": 9},
        in_ci({"batch_size": 7, "delay": 3, "record": 9}),
    ],
)
def test_playing_a_run_in_spans_changes_nothing(contexts, options, monkeypatch):
    whole = bb.simulate(CONTEXTUAL, 90, 2, contexts=contexts, seed=0, **options)
    monkeypatch.setattr(player, "_SPAN_CELLS", 11 * 3 * 14)
    xr.testing.assert_allclose(bb.simulate(CONTEXTUAL, 90, 2, contexts=contexts, seed=0, **options), whole)


def test_a_long_contextual_run_is_compiled():
    assert Simulation(CONTEXTUAL, 10**7, 1, information=False, contexts=TABLE, record=100).is_compiled


@posix
@pytest.mark.ci
def test_models_too_large_for_a_cap_on_memory_are_refused(tmp_path):
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
import bayesband as bb, pytest
from bayesband.cli import main

for new in (bb.Agent, lambda bandit: bb.Agent.open({str(tmp_path / "agent.db")!r}, bandit)):
    with pytest.raises(bb.LimitError, match="GB are free"):
        new(bb.gallery.contextual_linear.bandit(["A", "B"], features=4900))
main(["check", "bernoulli", "--arms", "100000"])
"""
    done = python("-c", code)
    assert "GB are free" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert not list(tmp_path.iterdir())
