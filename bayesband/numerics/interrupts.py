"""Holds signals back for the length of a step that must not be cut short.

Any handler that is written in Python may raise, as Ctrl-C's does, and as a server's does when a request times out.
"""

import ctypes
import os
import threading
from typing import Any

try:
    import _signal  # type: ignore[import-not-found]
except ImportError:  # The public wrapper takes ten times as long.
    import signal as _signal

_SIGNALS = tuple(_signal.valid_signals())
_sigaction: Any = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *_: None
_Action = ctypes.c_char * 256  # Room for a `struct sigaction`.


def _replace(number: int, handler: Any) -> None:
    """In Python's table alone. A server may have its own handler in C, as uWSGI has to stop its workers."""
    action = _Action()
    _sigaction(number, None, action)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)


class Hold:
    """Stands in for every such handler within a ``with`` block, and calls those whose signals came at the end."""

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._pending: dict[int, Any] = {}
        self._is_holding = False

    def __enter__(self) -> "Hold":
        if threading.current_thread() is threading.main_thread():  # No other runs handlers.
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
            # A handler may raise until its own turn comes, so nothing is held until all are replaced.
            try:
                for number in self._handlers:
                    _replace(number, self)
                self._is_holding = True
            except BaseException:
                self.__exit__()
                raise
        return self

    def __call__(self, number: int, frame: Any) -> None:
        if self._is_holding:
            self._pending[number] = frame
        else:
            self._handlers[number](number, frame)

    def __exit__(self, *_: object) -> None:
        try:
            self._restore()
        except BaseException:  # From a handler that is already back.
            self._is_holding = False
            self._restore()
            raise
        finally:
            self._is_holding = False
            self._pass_on()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            if _signal.getsignal(number) is self:  # A handler may have set another.
                _replace(number, handler)

    def deliver(self) -> None:
        """Call the program's own handlers now, past any outer holds, if their signals have come."""
        if threading.current_thread() is threading.main_thread():
            self._pass_on()
            for handler in set(filter(lambda each: isinstance(each, Hold), self._handlers.values())):
                handler.deliver()

    def _pass_on(self) -> None:
        if self._pending:
            number, frame = self._pending.popitem()
            try:
                self._handlers[number](number, frame)
            finally:
                self._pass_on()


def held() -> Hold:
    return Hold()
