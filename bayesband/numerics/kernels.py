"""The one way in which this package compiles with Numba."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import intrinsic

from bayesband.errors import BayesbandError

if numba.config.DISABLE_JIT:
    raise BayesbandError(
        "NUMBA_DISABLE_JIT is set, and this package's kernels run only when compiled; unset it"
    )

try:
    from bayesband.numerics import numba_internals
except ImportError:  # Kernels then take longer, and are not cached, since Numba's own cache is not safe.
    numba_internals = None  # type: ignore[assignment]

_Class = TypeVar("_Class")
_COMPILES = re.compile(r"@kernel|@register_jitable|numba\.njit")
_PACKAGE = Path(__file__).parents[1]
# A string in one pair of quotes is matched, and kept, so that a # in it starts no comment.
_PROSE = re.compile(r'''(?s:""".*?""")|#.*|("(?:\\.|[^"\\\n])*")''')


def digest_of_code(sources: Iterable[str]) -> str:
    """Of the files that hold kernels or compile them. It ignores docstrings, comments and blank lines."""
    code = (_PROSE.sub(r"\1", text) for text in sources if _COMPILES.search(text))
    lines = (line.rstrip() for text in code for line in text.splitlines() if line.strip())
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


_DIGEST = digest_of_code(path.read_text("utf-8", "replace") for path in sorted(_PACKAGE.rglob("*.py")))


class _Once(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = functools.cache(call)

    def on_start(self, _: Any) -> None:
        self._call()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(call: Callable[[], None]) -> contextlib.AbstractContextManager:
    """Within this block, `call` runs once if a kernel is not in the cache."""
    return event.install_listener("numba:compile", _Once(call))


def chosen_by_type(choose: Callable[[type], Any]) -> Any:
    """For kernels: ``f(value)`` is the kernel that `choose` picks, at compile time, from a named tuple's class."""

    def typed(typing_context: Any, value: Any) -> Any:
        signature = numba.types.Dispatcher(choose(value.instance_class))(value)
        return signature, lambda context, *_: context.get_dummy_value()

    return intrinsic(typed)


def methods(**kernels: Any) -> Callable[[_Class], _Class]:
    """Give a named tuple these kernels, for `method` to find."""

    def decorate(kind: _Class) -> _Class:
        for name, each in kernels.items():
            setattr(kind, name, staticmethod(each))
        return kind

    return decorate


def method(name: str) -> Any:
    """Kernels cannot call methods. With ``f = method("f")``, write ``f(value)(...)`` for ``type(value).f(...)``."""
    return chosen_by_type(lambda kind: getattr(kind, name))


def kernel(
    *, allocates: bool = True, inline: bool = False, sums: bool = False, entry: bool = False
) -> Callable[[Any], Any]:
    """Compile a function on first use, without the GIL, and cache it on disk.

    Parameters
    ----------
    allocates
        False for a function that makes no array: it then skips reference counting.
    inline
        Copy the body into its callers.
    sums
        Allow sums to be reordered, so that they vectorise.
    entry
        Python code calls it. Without this only other kernels can, and it compiles much sooner.
    """

    def decorate(function: Any) -> Any:
        # Numba's cache misses edits to a callee in another file, so the entry's name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        fastmath = {"reassoc", "contract", "nsz"} if sums else False
        options = {"nogil": True, "error_model": "numpy", "forceinline": inline, "fastmath": fastmath}
        if numba_internals:
            return numba_internals.njit(function, allocates, entry, **options)
        return numba.njit(function, **options)

    return decorate
