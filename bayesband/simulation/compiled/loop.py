"""The steps of `simulation.play`, as kernels.

Kernels cannot call methods, so ``_choose(policy)(turn)`` stands for ``policy.choose(turn)``: see `kernels.method`.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.kernels import kernel, method
from bayesband.posteriors.conjugate import families
from bayesband.simulation.compiled import watch as watches
from bayesband.simulation.compiled.parts import (
    Delay,
    Learner,
    Rounds,
    Spans,
    World,
    row_of,
    starts_a_batch,
    turn_at,
)
from bayesband.simulation.compiled.watch import Watch, Watching

_choose = method("choose")


class Regret(NamedTuple):
    """The variables of `recorders.Regret`."""

    action: np.ndarray
    regret: np.ndarray


@kernel(allocates=False)
def play(
    rounds: Rounds,
    world: World,
    policy: Any,
    learner: Learner,
    delay: Delay,
    spans: Spans,
    found: Regret,
    watch: Watch | None,
) -> None:
    """Some rounds of one run. With no `watch`, Numba leaves out all that it does."""
    for t in range(rounds.first, rounds.last):
        if rounds.cancelled[0]:
            return
        # Choose.
        row = row_of(rounds, t)
        turn = turn_at(learner, rounds.designs[row], world.random)
        if watch is not None:
            watches.allocate(watch, policy, delay, rounds, turn, t)
        arm = _choose(policy)(turn)

        # Respond.
        value = families.pull(learner.state)(
            learner.sign * world.means[row, arm], turn.arms.design[arm], world.random
        )

        # Record.
        span = spans.current[0]
        found.action[span] = arm
        found.regret[span] += world.best[row] - world.means[row, arm]
        if watch is not None:
            if watches.awaits_a_stop(watch) and starts_a_batch(delay, rounds, t):
                watches.check_the_rule(watch, world, learner, turn.arms, t)
            if watch.watching.records_information:
                watches.record_information(watch, delay, rounds, turn, t, span, arm, value)
            watch.last_arm[0] = arm
        if t + 1 == spans.ends[span]:
            spans.current[0] += 1

        # Learn.
        if delay.is_stale:
            _learn_later(learner, delay, rounds, t, arm, value)
        else:
            _learn(learner, arm, turn.arms.design[arm], value)

    if watch is not None:  # noqa: SIM102  Numba drops the branch only if this test stands alone.
        if not rounds.varies:
            _finish(rounds, world, policy, learner, delay, watch)


@kernel(allocates=False, inline=True)
def _learn(learner: Learner, arm: int, design_row: np.ndarray, value: float) -> None:
    families.observe(learner.state)(learner.state.table, design_row, value, 1.0)
    learner.seen[arm] += 1


@kernel(allocates=False)
def _learn_later(learner: Learner, delay: Delay, rounds: Rounds, t: int, arm: int, value: float) -> None:
    """Hold round t's event, and learn from those that arrive before the next round."""
    entry = delay.waiting[t % len(delay.waiting)]
    entry[0] = arm
    entry[1] = value
    for column in range(len(entry) - 2):
        entry[2 + column] = rounds.designs[row_of(rounds, t), arm, column]
    if not starts_a_batch(delay, rounds, t + 1):
        return
    while delay.delivered[0] < t + 1 - delay.lag:
        entry = delay.waiting[delay.delivered[0] % len(delay.waiting)]
        pulled = int(entry[0])
        _learn(learner, pulled, entry[2:] if rounds.varies else rounds.designs[0, pulled], entry[1])
        delay.delivered[0] += 1


@kernel(allocates=False)
def _finish(rounds: Rounds, world: World, policy: Any, learner: Learner, delay: Delay, watch: Watch) -> None:
    """The recorders' last look, at the horizon. With contexts they need none."""
    turn = turn_at(learner, rounds.designs[0], world.random)
    watches.allocate(watch, policy, delay, rounds, turn, rounds.horizon)
    if watches.awaits_a_stop(watch):
        watches.check_the_rule(watch, world, learner, turn.arms, rounds.horizon)
    if watch.watching.records_information:
        watches.record_the_last_entropy(watch, delay, rounds, turn)


class Start(NamedTuple):
    """The family's table, and how often each arm has been seen, before a run."""

    table: np.ndarray
    seen: np.ndarray


@kernel(allocates=False, inline=True)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """A loop compiles far sooner than assigning to a slice."""
    for position in range(source.size):
        target.flat[position] = source.flat[position]


@kernel(entry=True)
def play_runs(
    rounds: Rounds,
    worlds: World,
    start: Start,
    policy: Any,
    learner: Learner,
    delay: Delay,
    spans: Spans,
    found: Regret,
    watching: Watching | None,
) -> None:
    """`worlds` and `found` have the runs first, and a world's `random` holds its three streams.

    A run starts afresh at round 0. The last run leaves everything ready for the rounds that follow.
    """
    for run in range(len(worlds.means)):
        if rounds.first == 0:
            _copy(start.table, learner.state.table)
            _copy(start.seen, learner.seen)
            delay.delivered[0] = 0
            spans.current[0] = 0
        acting, deciding, measuring = worlds.random[run, 0], worlds.random[run, 1], worlds.random[run, 2]
        world = World(worlds.means[run], worlds.best[run], acting)
        own = Regret(found.action[run], found.regret[run])
        if watching is None:
            play(rounds, world, policy, learner, delay, spans, own, None)
        else:
            if rounds.first == 0:
                _copy(start.table, watching.state.table)
            arms = ConjugateArms(learner.state, rounds.designs[0], learner.sign)
            watch = watches.start(watching, run, arms, deciding, measuring)
            play(rounds, world, policy, learner, delay, spans, own, watch)
