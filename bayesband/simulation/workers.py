"""Spreading runs over threads, processes or a cluster. The split never changes a result."""

import concurrent.futures
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import loky
import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import BayesbandError
from bayesband.simulation.compiled import Compiled
from bayesband.simulation.general import Run
from bayesband.simulation.lifetime import follow_parent
from bayesband.simulation.plan import Plan, Results


def cores() -> int:
    return loky.cpu_count()


def play(
    plan: Plan, compiled: Compiled, runs: range, thetas: np.ndarray, out: Results, cancelled: np.ndarray
) -> None:
    for position in compiled.play(runs, thetas, out, cancelled) if compiled.usable else range(len(runs)):
        one = slice(position, position + 1)
        Run(plan, runs[position], out.part(one)).play(thetas[one], cancelled)


@functools.lru_cache(maxsize=2)
def _unpacked(payload: bytes) -> tuple[Plan, Compiled]:
    plan, contexts = cloudpickle.loads(payload)
    return plan, Compiled(plan, contexts)


def _play_remotely(payload: bytes, runs: range, thetas: np.ndarray) -> Results:
    plan, compiled = _unpacked(payload)
    out = plan.blank(len(runs))
    with one_blas_thread():
        play(plan, compiled, runs, thetas, out, np.zeros(1, np.uint8))
    return out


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
    advance: Callable,
) -> Results:
    out, compiled, cancelled = plan.blank(len(runs)), Compiled(plan, contexts), np.zeros(1, np.uint8)
    count = workers or (cores() if compiled.usable or executor is not None else 1)
    remote = executor is not None or (count > 1 and len(runs) > 1 and not compiled.usable)
    step = max(len(runs) // (16 * count), 1) if compiled.usable or remote else 1
    if compiled.usable and not plan.information:
        step = max(step, min(20_000 // plan.horizon, len(runs)))
    pieces = [slice(start, start + step) for start in range(0, len(runs), step)]
    if not (remote or compiled.usable):
        for piece in pieces:
            play(plan, compiled, runs[piece], thetas[piece], out.part(piece), cancelled)
            advance(1)
        return out
    if not remote:
        compiled.compile(thetas[:1])
    payload = cloudpickle.dumps((plan, contexts[:2000])) if remote else b""
    # Even one compiled worker is a thread, which leaves this one free to hear Ctrl-C.
    with remote_executor(count, executor) if remote else concurrent.futures.ThreadPoolExecutor(count) as pool:
        futures = {}
        try:
            for piece in pieces:
                task = (_play_remotely, payload) if remote else (play, plan, compiled)
                local = () if remote else (out.part(piece), cancelled)
                futures[pool.submit(*task, runs[piece], thetas[piece], *local)] = piece
            for future in concurrent.futures.as_completed(futures):
                found, piece = future.result(), futures.pop(future)
                for target, values in zip(out.part(piece), found or (), strict=False):
                    target[...] = values
                advance(len(runs[piece]))
        finally:
            cancelled[0] = 1
            for future in futures if executor is not None or not remote else ():
                future.cancel()
    return out
