"""Spreading runs over threads, processes or a cluster. The split never changes a result."""

import concurrent.futures
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cloudpickle
import loky
import numpy as np

from bayesband.errors import BayesbandError
from bayesband.numerics.blas import one_blas_thread
from bayesband.simulation.compiled.model import MOST_CONTEXTS
from bayesband.simulation.lifetime import follow_parent
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.run import Player

_RUNS_AT_ONCE = 256


def cores() -> int:
    return loky.cpu_count()


@functools.lru_cache(maxsize=2)
def _unpacked(payload: bytes) -> Player:
    return Player(*cloudpickle.loads(payload))


def _play_remotely(payload: bytes, runs: range, thetas: np.ndarray) -> Results:
    with one_blas_thread():
        return _unpacked(payload).play(runs, thetas, np.zeros(1, np.uint8))


@contextlib.contextmanager
def remote_executor(workers: int | None, executor: Any) -> Iterator[concurrent.futures.Executor]:
    """The user's executor, a Dask client as one, or new processes that end with the block."""
    if executor is None:
        # Unlike multiprocessing, loky does not run the user's script again in each process.
        pool = loky.ProcessPoolExecutor(workers, initializer=follow_parent, initargs=(os.getpid(),))
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
    elif hasattr(executor, "get_executor"):
        yield executor.get_executor(pure=False)
    elif isinstance(executor, concurrent.futures.Executor):
        yield executor
    else:
        raise BayesbandError("executor= must be a concurrent.futures executor or a Dask Client")


def play_all(
    plan: Plan,
    contexts: np.ndarray,
    runs: range,
    thetas: np.ndarray,
    workers: int | None,
    executor: Any,
    advance: Callable[[int], Any],
) -> Results:
    """Compiled runs go to threads. Others stay in this one, unless there is an executor or more than one worker."""
    player = Player(plan, contexts)
    count = workers or (cores() if player.suits_threads or executor is not None else 1)
    is_remote = executor is not None or (count > 1 and len(runs) > 1 and not player.suits_threads)
    step = max(len(runs) // (16 * count), 1) if player.suits_threads or is_remote else 1
    if player.suits_threads and not plan.information:
        step = max(step, min(20_000 // plan.horizon, len(runs)))
    if player.vectorised and plan.policy.serves_many_runs:
        step = _RUNS_AT_ONCE  # A user's policy meets the same groups of runs under any workers.
    pieces = [slice(start, start + step) for start in range(0, len(runs), step)]
    cancelled = np.zeros(1, np.uint8)
    results: Results = {}

    def keep(piece: slice, found: Results) -> None:
        for name, values in found.items():
            if name not in results:
                results[name] = np.empty((len(runs), *values.shape[1:]), values.dtype)
            results[name][piece] = values
        advance(len(runs[piece]))

    if is_remote:
        payload = cloudpickle.dumps((plan, contexts[:MOST_CONTEXTS]))
        with remote_executor(count, executor) as pool:
            tasks = (pool.submit(_play_remotely, payload, runs[piece], thetas[piece]) for piece in pieces)
            _gather(zip(tasks, pieces, strict=True), keep, cancels=executor is not None)
    elif player.suits_threads:
        # Compile in this thread, where Ctrl-C is heard, by starting a run that is already cancelled.
        with contextlib.suppress(concurrent.futures.CancelledError):
            player.play(runs[:1], thetas[:1], np.ones(1, np.uint8))
        # Even one worker is a thread, which leaves this one free to hear Ctrl-C.
        with concurrent.futures.ThreadPoolExecutor(count) as pool:
            try:
                tasks = (pool.submit(player.play, runs[piece], thetas[piece], cancelled) for piece in pieces)
                _gather(zip(tasks, pieces, strict=True), keep, cancels=True)
            finally:
                cancelled[0] = 1
    else:
        for piece in pieces:
            keep(piece, player.play(runs[piece], thetas[piece], cancelled))
    return results


def _gather(tasks: Iterable[tuple[concurrent.futures.Future, slice]], keep: Callable, cancels: bool) -> None:
    """Keep each piece as it is done. A pool of processes that is about to be killed needs no cancelling."""
    pending = {}
    try:
        for future, piece in tasks:
            pending[future] = piece
        for future in concurrent.futures.as_completed(pending):
            keep(pending.pop(future), future.result())
    finally:
        for future in pending if cancels else ():
            future.cancel()
