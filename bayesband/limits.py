"""Refusals that come before any work."""

from typing import Any

import numpy as np
import psutil

from bayesband.errors import BayesbandError, LimitError

LARGEST_COUNT = 2**53
"""Past it, a float no longer holds every whole number."""
MOST_STRATA = 2000
"""Comparing within strata solves a dense system with a row for each."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


def whole_number(name: str, value: Any, least: int) -> int:
    real = is_number(value) and not isinstance(value, bool)
    if not (real and least <= value < np.inf and value % 1 == 0):
        raise BayesbandError(f"{name}={value!r} must be a whole number, at least {least}")
    if value > LARGEST_COUNT:
        raise LimitError(f"{name}={value!r} is past the largest count, 2^53")
    return int(value)


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse to hold `size` bytes if the machine, or this process's limit, has no room for them."""
    if size < 1 << 28:
        return
    room = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room = min(room, cap - process.memory_info().vms)
    if size > room:
        raise LimitError(
            f"{what} would take {size / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB are free; {advice}"
        )
