"""Spreading runs over threads, processes or a cluster. The split never changes a result."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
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
def remote_executor(workers: int | None, executor: Any) -> Iterator[Executor]:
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
    elif isinstance(executor, Executor):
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
        if (
            plan.has_a_protocol and player.suits_threads
        ):  # Each look costs some Python, however many runs it serves.
            step = max(step, min(math.ceil(len(runs) / count), 8 * _RUNS_AT_ONCE))
    if player.together:
        groups = count * math.ceil(len(runs) / (count * player.together.most_runs))
        step = math.ceil(len(runs) / groups)
    pieces = [slice(start, start + step) for start in range(0, len(runs), step)]
    cancelled = np.zeros(1, np.uint8)
    results: Results = {}

    def keep(piece: slice, found: Results) -> None:
        for name, values in found.items():
            if name not in results:
                results[name] = np.empty((len(runs), *values.shape[1:]), values.dtype)
            results[name][piece] = values
        advance(len(runs[piece]))

    def share_out(pool: Executor, play: Callable, cancels: bool) -> None:
        slots = count if executor is None else len(pieces)  # A user's executor keeps its own queue.
        tasks = ((piece, functools.partial(play, runs[piece], thetas[piece])) for piece in pieces)
        with contextlib.closing(as_completed(pool, tasks, lambda: slots, cancels)) as done:
            for piece, future in done:
                keep(piece, future.result())

    if is_remote:
        payload = cloudpickle.dumps((plan, contexts[:MOST_CONTEXTS]))
        with remote_executor(count, executor) as pool:
            share_out(pool, functools.partial(_play_remotely, payload), cancels=executor is not None)
    elif player.suits_threads:
        # Compile in this thread, where Ctrl-C is heard, by starting a run that is already cancelled.
        with contextlib.suppress(CancelledError):
            player.play(runs[:1], thetas[:1], np.ones(1, np.uint8))
        # Even one worker is a thread, which leaves this one free to hear Ctrl-C.
        with ThreadPoolExecutor(count) as pool:
            try:
                share_out(pool, functools.partial(player.play, cancelled=cancelled), cancels=True)
            finally:
                cancelled[0] = 1
    else:
        for piece in pieces:
            keep(piece, player.play(runs[piece], thetas[piece], cancelled))
    return results


def as_completed(
    pool: Executor, tasks: Iterator[tuple[Any, Callable]], slots: Callable[[], int], cancels: bool
) -> Generator[tuple[Any, Future], None, None]:
    """The one scheduler. Each task is a tag and a call, and each is yielded with its future once that is done.

    It takes the next task only when one of the `slots` will soon be free, so a task may be sized by the earlier ones.
    A pool of processes that is about to be killed needs no cancelling.
    """
    flying: dict[Future, Any] = {}
    try:
        while True:
            for tag, call in itertools.islice(tasks, max(3 * slots() // 2 + 1 - len(flying), 0)):
                flying[_submitted(pool, call)] = tag
            if not flying:
                return
            # The timeout lets Windows hear Ctrl-C, and notices a cluster that has grown.
            for future in wait(flying, 1, FIRST_COMPLETED).done:
                yield flying.pop(future), future
    finally:
        for future in flying if cancels else ():
            future.cancel()


def _submitted(pool: Executor, call: Callable) -> Future:
    try:
        return pool.submit(call)
    except Exception as error:  # As a pool that has broken raises.
        failed: Future = Future()
        failed.set_exception(error)
        return failed
