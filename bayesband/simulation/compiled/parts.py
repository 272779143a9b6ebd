"""The parts of a run, as named tuples of arrays. A number that changes is an array of one."""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.kernels import kernel
from bayesband.policies.base import Turn


class Rounds(NamedTuple):
    """The rounds from `first` up to `last`, of runs that end at the `horizon`.

    If the design `varies`, `designs` has one for each of these rounds; otherwise it has one for all.
    """

    first: int
    last: int
    horizon: int
    designs: np.ndarray
    varies: bool
    cancelled: np.ndarray


class World(NamedTuple):
    """For each design: the arms' signed true means, and the best of them. `random` is the acting stream."""

    means: np.ndarray
    best: np.ndarray
    random: np.ndarray


class Learner(NamedTuple):
    """A family's state, and how often each arm has been `seen`. The rest is as in `Turn`.

    The policy's kernels are passed beside it, so that what does not call them is compiled once for all policies.
    """

    state: Any
    sign: float
    seen: np.ndarray
    cells: np.ndarray
    means: np.ndarray
    shares: np.ndarray


class Delay(NamedTuple):
    """`waiting` is a ring of (arm, outcome), with the arm's row of the design if that varies.

    An event waits at least `lag` rounds. Those of the first `delivered` rounds have reached the learner.
    """

    is_stale: bool
    batch_size: int
    lag: int
    waiting: np.ndarray
    delivered: np.ndarray


class Spans(NamedTuple):
    """The rounds that end a span, and the position of the `current` one."""

    ends: np.ndarray
    current: np.ndarray


@kernel(allocates=False, inline=True)
def row_of(rounds: Rounds, t: int) -> int:
    """Round t's position among the designs. The horizon has the last round's."""
    return (min(t, rounds.last - 1) - rounds.first) * rounds.varies


@kernel(allocates=False, inline=True)
def turn_at(learner: Learner, design: np.ndarray, random: np.ndarray) -> Turn:
    return Turn(
        ConjugateArms(learner.state, design, learner.sign),
        random,
        learner.cells,
        learner.means,
        learner.shares,
    )


@kernel(allocates=False, inline=True)
def starts_a_batch(delay: Delay, rounds: Rounds, t: int) -> bool:
    return t % delay.batch_size == 0 or t == rounds.horizon
