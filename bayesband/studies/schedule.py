"""Cutting a study into chunks of runs, for the scheduler in `simulation.workers`. No result depends on the cuts."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing
from typing import Any

import xarray as xr

from bayesband.simulation.workers import as_completed, cores, remote_executor
from bayesband.studies import tasks
from bayesband.studies.grid import Cell

CHUNK_SECONDS = 5.0
"""Long enough to hide the cost of a file, and short enough that little is lost to a kill."""
_MOST_REDRAWN = 8


class Backlog:
    """The missing runs of a cell, cut into chunks by the pace of the last."""

    def __init__(self, cell: Cell, missing: list[range]) -> None:
        self.cell = cell
        self.missing = missing
        self._size = max(2000 // cell.settings["horizon"], 1)

    @property
    def left(self) -> int:
        return sum(map(len, self.missing))

    @functools.cached_property
    def job(self) -> tasks.Job:
        return self.cell.job(0)

    @functools.cached_property
    def is_compiled(self) -> bool:
        return not self.cell.is_redrawn and self.job.simulation.is_compiled

    def take(self, most: float = math.inf, threads: int = 1) -> range:
        if self.cell.is_redrawn:
            most = min(most, _MOST_REDRAWN)
        size = int(min(threads * math.ceil(self._size / threads), most))
        runs = self.missing[0][:size]
        rest = self.missing[0][size:]
        self.missing[:1] = [rest] if rest else []
        return runs

    def pieces(self, runs: range) -> list[tuple[tasks.Job, range]]:
        if self.cell.is_redrawn:
            return [(self.cell.job(run), range(run, run + 1)) for run in runs]
        return [(self.job, runs)]

    def note_pace(self, runs: int, seconds: float, slots: int = 1) -> None:
        # One process saves every chunk, so a large cluster needs longer ones.
        self._size = max(int(runs * max(CHUNK_SECONDS, slots / 2) / max(seconds, 1e-3)), 1)


class StudyPlayer:
    """Plays backlogs to the end. An error fails its own cell; one in `save` stops the study."""

    def __init__(self, save: Callable[[str, xr.Dataset], None], advance: Callable[[int], None]) -> None:
        self._save = save
        self._advance = advance

    def play(self, backlogs: list[Backlog], workers: int | None, executor: Any) -> None:
        if executor is not None:
            self._play_remotely(backlogs, workers, executor)
            return
        # Threads serve a compiled loop. All the rest is Python, which needs processes.
        slow = [each for each in backlogs if (workers or 1) > 1 and not self._is_compiled(each)]
        self._play_here([each for each in backlogs if each not in slow], workers)
        while any(each.missing for each in slow):
            # A process that dies takes its pool with it. Alone, a suspect fails only if it was the cause.
            for suspect in self._play_remotely(slow, workers):
                if self._play_remotely([suspect], workers):
                    self._fail(suspect, "a worker process died, perhaps for lack of memory")

    def _is_compiled(self, backlog: Backlog) -> bool:
        try:
            return backlog.is_compiled
        except Exception as error:
            self._fail(backlog, tasks.cause(error))
            return True

    def _play_here(self, backlogs: list[Backlog], workers: int | None) -> None:
        while backlog := _next(backlogs):
            try:
                runs = backlog.take(threads=(workers or cores()) if backlog.is_compiled else 1)
                started = time.perf_counter()
                parts = [
                    job.simulation.play(some, workers, None, self._advance)
                    for job, some in backlog.pieces(runs)
                ]
                chunk = tasks.joined(parts)
            except Exception as error:
                self._fail(backlog, tasks.cause(error))
                continue
            backlog.note_pace(len(runs), time.perf_counter() - started)
            self._save(backlog.cell.key, chunk)
            if not backlog.missing:
                vars(backlog).pop("job", None)  # Its posteriors may be large.

    def _play_remotely(
        self, backlogs: list[Backlog], workers: int | None, executor: Any = None
    ) -> list[Backlog]:
        """Returns the cells that were being played if the study's own processes broke."""
        lost: list[tuple[Backlog, range]] = []

        def slots() -> int:
            return workers or _slots(executor)

        def chunks() -> Iterator[tuple[tuple[Backlog, range], Callable]]:
            while not lost and (backlog := _next(backlogs)):
                # Chunks shrink towards the end, so that the workers finish together.
                runs = backlog.take(math.ceil(sum(each.left for each in backlogs) / (2 * slots())))
                try:
                    pieces = [(job.payload, some) for job, some in backlog.pieces(runs)]
                except Exception as error:
                    self._fail(backlog, tasks.cause(error), runs)
                    continue
                yield (backlog, runs), functools.partial(tasks.play_remotely, pieces, tasks.versions())

        with (
            remote_executor(workers, executor) as pool,
            closing(as_completed(pool, chunks(), slots, executor is not None)) as done,
        ):
            for (backlog, runs), future in done:
                error = CancelledError() if future.cancelled() else future.exception()
                if executor is None and isinstance(error, BrokenExecutor):
                    lost.append((backlog, runs))
                elif error:
                    self._fail(backlog, tasks.cause(error), runs)
                else:
                    chunk, seconds = future.result()
                    self._advance(len(runs))
                    backlog.note_pace(len(runs), seconds, slots())
                    self._save(backlog.cell.key, chunk)
        for backlog, runs in lost:
            backlog.missing += [] if backlog.cell.failure else [runs]
        return list(dict.fromkeys(backlog for backlog, _ in lost if backlog.missing))

    def _fail(self, backlog: Backlog, cause: str, taken: range = range(0)) -> None:
        self._advance(backlog.left + len(taken))
        backlog.cell.failure = backlog.cell.failure or cause
        backlog.missing = []


def _next(backlogs: list[Backlog]) -> Backlog | None:
    """One model at a time, so that a worker compiles it once; its cells in turn, so the time left is fair."""
    waiting = [each for each in backlogs if each.missing]
    same_model = (each for each in waiting if each.cell.variant is waiting[0].cell.variant)
    return max(same_model, key=lambda each: each.left, default=None)


def _slots(executor: Any) -> int:
    """How many chunks an executor can play at once."""
    if hasattr(executor, "nthreads"):
        return max(sum(executor.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or cores()
