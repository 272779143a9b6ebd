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


def _warm(text: str, folder: Path) -> None:
    """Fills the caches of compiled code."""
    subprocess.run(_command(text, folder / "warm", 2), stdout=subprocess.DEVNULL, check=True)


class _Entrant:
    """Commands that run side by side, during their own turns only."""

    def __init__(self, turn: float, *commands: list) -> None:
        self.seconds, self.finished = 0.0, False
        self._turn, self._commands = turn, commands
        self._started: list[psutil.Popen] = []
        self._paused: list[psutil.Process] = []

    def take_turn(self) -> None:
        began = time.perf_counter()
        self._started = self._started or [
            psutil.Popen(command, stdout=subprocess.DEVNULL) for command in self._commands
        ]
        for process in self._paused:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
        while self._running() and time.perf_counter() < began + self._turn:
            time.sleep(0.05)
        running = self._running()
        self._paused = [each for process in running for each in [process, *process.children(True)]]
        for process in self._paused:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
        self.seconds += time.perf_counter() - began
        self.finished = not running

    def _running(self) -> list[psutil.Popen]:
        if any(process.poll() for process in self._started):
            raise RuntimeError("a study failed")
        return [process for process in self._started if process.returncode is None]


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


def two_workers(runs: int = 6000) -> list[tuple[str, float, float]]:
    """A shared machine's speed drifts from minute to minute, so the entrants take turns to have all of it.

    Two unrelated commands, with half the runs each, show what its second core is worth.
    """
    whole, half = (NOT_CONJUGATE.format(runs=each) for each in (runs, runs // 2))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _warm(NOT_CONJUGATE.format(runs=1), folder)
        entrants = {
            "One worker": _Entrant(20, _command(whole, folder / "one", 1)),
            "Two workers": _Entrant(11, _command(whole, folder / "two", 2)),
            "Two commands": _Entrant(11, *(_command(half, folder / out, 1) for out in ("left", "right"))),
        }
        while waiting := [each for each in entrants.values() if not each.finished]:
            for entrant in waiting:
                entrant.take_turn()
        xr.testing.assert_identical(*(xr.load_dataset(folder / out / "results.nc") for out in ("one", "two")))
    alone = entrants["One worker"].seconds
    return [(name, each.seconds, alone / each.seconds) for name, each in entrants.items()]


def long_horizon(horizon: int = 1_000_000) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        _warm(LONG.format(horizon=10), Path(name))
        return _seconds_and_peak(_command(LONG.format(horizon=horizon), Path(name, "long"), 2))


def main() -> None:
    table(["Long horizon (s)", "Peak (GB)"], [long_horizon()])
    table(["Played by", "Seconds", "Times faster"], two_workers())
