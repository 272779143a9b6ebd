"""A study's gain from a second worker, and its memory over a long horizon. It needs two idle cores."""

import contextlib
import subprocess
import sys
import tempfile
import time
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


def _seconds(command: list) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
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


def two_workers(runs: int = 800, pairs: int = 3) -> dict[str, float]:
    """The two alternate, since a shared machine's speed drifts from minute to minute."""
    seconds: dict[int, list[float]] = {1: [], 2: []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _seconds(
            _command(NOT_CONJUGATE.format(runs=1), folder / "warm", 1)
        )  # Fills the caches of compiled code.
        for pair in range(pairs):
            outs = {workers: folder / f"pair{pair}by{workers}" for workers in seconds}
            for workers, out in outs.items():
                seconds[workers].append(_seconds(_command(NOT_CONJUGATE.format(runs=runs), out, workers)))
            xr.testing.assert_identical(*(xr.load_dataset(out / "results.nc") for out in outs.values()))
    ratios = {f"speedup_in_pair_{n + 1}": seconds[1][n] / seconds[2][n] for n in range(pairs)}
    one, two = (sum(each) / pairs for each in seconds.values())
    return {"one_worker_seconds": one, "two_workers_seconds": two, "two_workers_speedup": one / two} | ratios


def long_horizon(horizon: int = 1_000_000) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        _seconds(_command(LONG.format(horizon=10), Path(name, "warm"), 2))
        seconds, peak = _seconds_and_peak(_command(LONG.format(horizon=horizon), Path(name, "long"), 2))
    return {"long_horizon_seconds": seconds, "long_horizon_peak_gb": peak}


def main() -> None:
    table(["Study", "Figure"], (two_workers() | long_horizon()).items())
