"""A simulation's random streams. Each has its own key, so no result depends on how the runs are shared out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesband.numerics.stream import Stream

REFERENCE, TRUTHS, CONTEXTS, OUTCOMES, AGENT, FACTS, DRIFT = range(10, 17)
LOOKING = 5
"""The key of a run's stream for the draws that a protocol looks at."""
BLOCK = 64
"""Some things are drawn for this many runs at a time, so that a run's do not depend on how many there are."""


class RunStreams(NamedTuple):
    """Measuring has a stream of its own, so that collecting information does not change the actions."""

    acting: Stream
    deciding: Stream
    measuring: Stream


def by_block(runs: range, make: Callable[[int], np.ndarray]) -> np.ndarray:
    """The runs' rows, from a function that makes one block's."""
    blocks = np.concatenate([make(block) for block in range(runs[0] // BLOCK, runs[-1] // BLOCK + 1)])
    return blocks[runs[0] % BLOCK :][: len(runs)]


def kernel_states(seed: int, runs: range) -> np.ndarray:
    """The `state` of each of the runs' streams, with the axes (run, stream, word)."""
    shape = BLOCK, len(RunStreams._fields), 4
    return by_block(runs, lambda block: Stream(seed, AGENT, block).rng.bit_generator.random_raw(shape))


def streams_of(seed: int, run: int) -> RunStreams:
    """Kernels get the same numbers from these as they would in the compiled loop."""
    streams = RunStreams(*(Stream(seed, AGENT, run, key) for key in range(len(RunStreams._fields))))
    for stream, state in zip(streams, kernel_states(seed, range(run, run + 1))[0], strict=True):
        stream.state = state
    return streams
