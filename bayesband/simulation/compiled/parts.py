"""The parts of a run, as named tuples of arrays. A number that changes is an array of one."""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.numerics.kernels import kernel


class Rounds(NamedTuple):
    """The rounds from `first` up to `last`, of runs that follow those `played_before` and end at the `horizon`.

    If the design `varies`, `designs` has one for each of these rounds of each run; otherwise it has one for all.
    """

    played_before: int
    first: int
    last: int
    horizon: int
    designs: np.ndarray
    varies: bool
    cancelled: np.ndarray


class World(NamedTuple):
    """The true `arms`, and what the best action earns: for each round if they vary, and else once for all.

    The arms have two rows, of which the first holds their signed means and the last any unknown noise. `random` is the
    acting stream.
    """

    arms: np.ndarray
    best: np.ndarray
    random: np.ndarray


class Turn(NamedTuple):
    """What a policy's kernel chooses from. `cells` and `means` are scratch, and `shares` is the latest allocation.

    `actions` are the kernels of their kind. `seen` and `earned` are each arm's number of outcomes and its signed total.
    `round` is that of `Belief`.
    """

    arms: ConjugateArms
    random: np.ndarray
    cells: np.ndarray
    means: np.ndarray
    shares: np.ndarray
    actions: Any
    seen: np.ndarray
    earned: np.ndarray
    round: int


class Learner(NamedTuple):
    """A family's state, and scratch for a round's `values`. The rest is as in `Turn`.

    The policy's kernels are passed beside it, so that what does not call them is compiled once for all policies.
    """

    state: Any
    sign: float
    seen: np.ndarray
    cells: np.ndarray
    means: np.ndarray
    shares: np.ndarray
    actions: Any
    earned: np.ndarray
    values: np.ndarray


class Delay(NamedTuple):
    """`waiting` is a ring of (round, arm, outcome), with the observation's row of the design if that varies.

    An event waits at least `lag` rounds. Of the observations that were `held`, the first `delivered` have arrived.
    """

    is_stale: bool
    batch_size: int
    lag: int
    waiting: np.ndarray
    held: np.ndarray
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
def turn_at(learner: Learner, delay: Delay, rounds: Rounds, t: int, random: np.ndarray) -> Turn:
    allocated_at = t if rounds.varies or not delay.is_stale else t - t % delay.batch_size
    return Turn(
        ConjugateArms(learner.state, rounds.designs[row_of(rounds, t)], learner.sign),
        random,
        learner.cells,
        learner.means,
        learner.shares,
        learner.actions,
        learner.seen,
        learner.earned,
        rounds.played_before + allocated_at + 1,
    )


@kernel(allocates=False, inline=True)
def starts_a_batch(delay: Delay, rounds: Rounds, t: int) -> bool:
    return t % delay.batch_size == 0 or t == rounds.horizon
