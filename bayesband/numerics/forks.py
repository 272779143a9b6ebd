"""Locks that a fork cannot leave held.

A fork copies only the thread that makes it. So it first waits for the other threads to let go, which also takes them
out of any library that they had called. If they do not, or the fork runs no hooks, the child has locks of its own.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

PATIENCE = 5.0
"""Seconds that a fork waits."""
FOREIGN: list[Any] = []
"""Other libraries' locks. A child cannot replace those, so a fork waits for them however long it takes."""

_LOCKS: "set[weakref.ref[Lock]]" = set()
_FORKING = threading.local()


class Lock:
    """Calling it gives this process's re-entrant lock. A fork that holds it first calls `before_fork`."""

    def __init__(self, before_fork: Callable[[], None] = lambda: None) -> None:
        self.before_fork = before_fork
        self._by_process: dict[int, Any] = {}
        # A WeakSet's callback is Python code, which would swallow a Ctrl-C that came while a lock was collected.
        _LOCKS.add(weakref.ref(self, _LOCKS.discard))

    def __call__(self) -> Any:
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(process, threading.RLock())


def _before_fork() -> None:
    """It waits for one lock at a time and holds no other meanwhile, since their holder may need those."""
    held: list = []
    _FORKING.held = held
    locks = [lock for reference in list(_LOCKS) if (lock := reference())]
    deadline = time.monotonic() + PATIENCE
    while True:
        busy = [lock for lock in locks if not _take(lock(), 0, held)]
        if not busy or time.monotonic() >= deadline:
            break
        _release()
        _take(busy[0](), max(deadline - time.monotonic(), 0), held)
    for lock in set(locks).difference(busy):
        lock.before_fork()
    for foreign in FOREIGN:
        foreign.acquire()
        held.append(foreign)


def _take(lock: Any, seconds: float, held: list) -> bool:
    if is_taken := lock.acquire(timeout=seconds):
        held.append(lock)
    return is_taken


def _release() -> None:
    while _FORKING.held:
        _FORKING.held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_release)
