"""The one way in which this package compiles with Numba."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def _digest_of_kernel_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"@kernel" in text)).hexdigest()[:12]


_DIGEST = _digest_of_kernel_sources()


def kernel(*, allocates: bool = True, inline: bool = False, sums: bool = False) -> Callable[[Any], Any]:
    """Compile a function on first use, without the GIL, and cache it on disk.

    Parameters
    ----------
    allocates
        False for a function that makes no array: it then skips reference counting.
    inline
        Copy the body into its callers.
    sums
        Allow sums to be reordered, so that they vectorise.
    """

    def decorate(function: Any) -> Any:
        # Numba's cache misses edits to a callee in another file, so the entry's name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        compiled = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            forceinline=inline,
            fastmath={"reassoc", "contract", "nsz"} if sums else False,
            _nrt=allocates,
        )
        with contextlib.suppress(RuntimeError):  # No folder is writable: each process compiles.
            compiled.enable_caching()
        return compiled

    return decorate
