"""Sources of random numbers. Each part of a job has its own, so that no part disturbs another."""

from typing import Any

import numpy as np

from bayesband.errors import BayesbandError

Seed = int | np.random.Generator | None
ACTING, DECIDING, REPORTING, REFINING, CHECKING, PREDICTING = range(6)
"""The first key of each of an agent's streams."""


def root_seed(seed: Any) -> int:
    """One integer from which all of a job's streams derive."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if seed is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise BayesbandError(f"seed={seed!r} must be an integer from 0 up, a numpy Generator, or None")
    return int(seed)


class Stream:
    """An independent source of randomness for each key. Python code uses `rng`, and kernels advance `state`."""

    def __init__(self, seed: int, *key: int) -> None:
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
        self.state = self.rng.bit_generator.random_raw(4)
