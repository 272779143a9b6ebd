"""A study's gain from a second worker, and its memory over a long horizon. It needs two idle cores."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import xarray as xr
from timing import table

NOT_CONJUGATE = """
horizon = 1000
runs = {runs}
models = [{{model = "hierarchical_logit", arms = 10}}]
"""
LONG = """
horizon = {horizon}
runs = 1000
information = false
record = 1000
models = [{{model = "bernoulli", arms = 2}}]
"""


def _command(text: str, out: Path, workers: int) -> list:
    study = out.with_suffix(".toml")
    study.write_text(text)
    program = [sys.executable, "-c", "from bayesband.cli import main; main()"]
    return [*program, "run", study, "--out", out, "--workers", str(workers)]


def _seconds(*commands: list) -> float:
    """The commands run side by side."""
    started = time.perf_counter()
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any(statuses := [process.wait() for process in processes]):
        raise RuntimeError(f"the studies ended with statuses {statuses}")
    return time.perf_counter() - started


def _seconds_and_peak(command: list) -> tuple[float, float]:
    """The peak is of all the command's processes' resident memory, in GB."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            time.sleep(0.2)
        if process.returncode:
            raise RuntimeError(f"the study ended with status {process.returncode}")
    return time.perf_counter() - started, peak / 1e9


def two_workers(runs: int = 1200, repeats: int = 2) -> Iterator[tuple[float, ...]]:
    """Two unrelated commands with half the runs each show what the machine's second core is worth."""
    whole, half = (NOT_CONJUGATE.format(runs=each) for each in (runs, runs // 2))
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            _seconds(_command(NOT_CONJUGATE.format(runs=1), folder / "warm", 1))
            one = _seconds(_command(whole, folder / "one", 1))
            two = _seconds(_command(whole, folder / "two", 2))
            apart = _seconds(_command(half, folder / "left", 1), _command(half, folder / "right", 1))
            xr.testing.assert_identical(
                *(xr.load_dataset(folder / out / "results.nc") for out in ("one", "two"))
            )
        yield one, two, one / two, apart, one / apart


def long_horizon(horizon: int = 1_000_000) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        _seconds(_command(LONG.format(horizon=10), Path(name, "warm"), 2))
        return _seconds_and_peak(_command(LONG.format(horizon=horizon), Path(name, "long"), 2))


def main() -> None:
    table(["Long horizon (s)", "Peak (GB)"], [long_horizon()])
    table(["One worker (s)", "Two (s)", "Times faster", "Two commands (s)", "Times faster"], two_workers())
