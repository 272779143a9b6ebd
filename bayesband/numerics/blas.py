"""One BLAS thread for the length of a job. More would compete with the workers, and change the rounding."""

import contextlib
import functools
from collections.abc import Iterator

import threadpoolctl

from bayesband.numerics import forks

_LOCK = forks.Lock()
_HOLDERS: list[None] = []
_RESTORE = contextlib.ExitStack()


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first job to begin sets it and the last to end lifts it."""
    with _LOCK():
        if not _HOLDERS:
            _RESTORE.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _HOLDERS.append(None)
    try:
        yield
    finally:
        with _LOCK():
            _HOLDERS.pop()
            if not _HOLDERS:
                _RESTORE.close()
