"""Copies of one agent share its random stream, and so all choose alike. This is where copies are noticed."""

import collections
import os
import threading
import weakref
from typing import Protocol

from bayesband.core.finding import Finding, warn

_REMEMBERED = 4096
_RESUMED: collections.OrderedDict[str, None] = collections.OrderedDict()
_LOCK = threading.Lock()


class Reseedable(Protocol):
    def reseed(self, seed: None) -> None: ...


_UNSEEDED: "set[weakref.ref[Reseedable]]" = set()


def reseed_after_fork(agent: Reseedable, wanted: bool) -> None:
    """Whether this agent gets a new stream in a forked process."""
    # A WeakSet's callback is Python code, which would swallow a Ctrl-C that came while an agent was collected.
    reference = weakref.ref(agent, _UNSEEDED.discard)
    if wanted:
        _UNSEEDED.add(reference)
    else:
        _UNSEEDED.discard(reference)


def _after_fork() -> None:
    for reference in list(_UNSEEDED):
        if agent := reference():
            agent.reseed(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)
    os.register_at_fork(after_in_child=_after_fork)


def note_resumed(stream: str, path: str | os.PathLike, is_meant: bool) -> None:
    """Remember a saved stream, and warn if this process has resumed it before and may not mean to again."""
    with _LOCK:
        is_repeat = stream in _RESUMED
        _RESUMED[stream] = None
        if len(_RESUMED) > _REMEMBERED:
            _RESUMED.popitem(last=False)
    if is_repeat and not is_meant:
        message = (
            f'this process has already resumed the random stream saved in "{path}", so both agents will make the '
            'same choices. Pass seed="fresh" for choices of its own, or seed="resume" if the repeat is meant'
        )
        warn([Finding("data", "resumed twice", message, undermines=False)], stacklevel=3)
