"""Holds Ctrl-C back for the length of a step that must not be cut short."""

import threading
from collections.abc import Callable
from typing import Any

try:
    import _signal  # type: ignore[import-not-found]
except ImportError:  # The public wrapper takes ten times as long.
    import signal as _signal


class Hold:
    """Stands in for SIGINT's handler within a ``with`` block, and calls it at the end if the signal came."""

    def __init__(self) -> None:
        self._handler: Any = None
        self._pending: tuple | None = None
        self._is_open = False

    def __enter__(self) -> "Hold":
        # Only the main thread runs handlers, and only one that is written in Python can raise.
        if threading.current_thread() is threading.main_thread() and callable(
            _signal.getsignal(_signal.SIGINT)
        ):
            self._handler = _signal.signal(_signal.SIGINT, self)
        return self

    def __call__(self, number: int, frame: Any) -> None:
        self._pending = number, frame
        if self._is_open:
            self._is_open = False
            self._pass_on()

    def allow(self, step: Callable[[], Any]) -> None:
        """Let it through during one step that may be long, and that can undo itself."""
        self._is_open = True
        try:
            self._pass_on()
            step()
        finally:
            self._is_open = False

    def __exit__(self, *_: object) -> None:
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            self._pass_on()

    def deliver(self) -> None:
        """Call the program's own handler now, past any outer holds, if the signal has come."""
        if threading.current_thread() is threading.main_thread():
            self._pass_on()
            if isinstance(self._handler, Hold):
                self._handler.deliver()

    def _pass_on(self) -> None:
        pending = self._pending
        self._pending = None
        if pending is not None:
            self._handler(*pending)


def held() -> Hold:
    return Hold()
