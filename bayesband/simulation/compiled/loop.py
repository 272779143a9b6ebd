"""The steps of `simulation.play`, as kernels.

Kernels cannot call methods, so ``policies.choose(policy)(policy, turn)`` stands for ``policy.choose(turn)``: see
`kernels.method`.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.drift import GaussianStep
from bayesband.core.posterior import ConjugateArms
from bayesband.numerics.kernels import kernel
from bayesband.numerics.ties import regret_of
from bayesband.posteriors.conjugate import families, normal
from bayesband.posteriors.conjugate.family import TrueArm
from bayesband.simulation.compiled import actions, policies, recorders
from bayesband.simulation.compiled.parts import (
    Delay,
    Learner,
    Rounds,
    Spans,
    World,
    starts_a_batch,
    turn_at,
)
from bayesband.simulation.compiled.recorders import NotRecording, RecorderState, Recording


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
    recorder: RecorderState | None,
    drift: GaussianStep | None,
) -> None:
    """Some rounds of one run. With no `recorder`, or no `drift`, Numba leaves out all that it does."""
    kind = learner.actions
    for t in range(rounds.first, rounds.last):
        if rounds.cancelled[0]:
            return
        # Choose.
        turn = turn_at(learner, delay, rounds, t, world.random)
        if recorder is not None:
            recorders.allocate(recorder, policy, delay, rounds, turn, t)
        choice = policies.choose(policy)(policy, turn)

        # Respond.
        row = (t - rounds.first) * (len(world.arms) > 1)
        means = world.arms[row, 0]
        start, stop = actions.revealed(kind)(kind, choice)
        arms = kind.shown[start:stop]
        for position in range(len(arms)):
            design, mean = actions.observation(kind)(kind, arms[position], turn.arms.design, means)
            truth = TrueArm(learner.sign * mean, world.arms[row, -1, arms[position]])
            learner.values[position] = families.pull(learner.state)(truth, design, world.random)

        # Record.
        span = spans.current[0]
        actions.keep(kind)(kind, choice, found.action, span)
        reward = actions.reward(kind)(kind, choice, means)
        found.regret[span] += regret_of(reward, world.best[row])
        if recorder is not None:
            if starts_a_batch(delay, rounds, t):
                recorders.look_at(recorder.recording.rule, recorder, world, turn, t)
            if recorder.recording.records_information:
                recorders.record_information(
                    recorder, delay, rounds, turn, t, span, choice, learner.values[0]
                )
            recorder.last_arm[0] = choice
        if t + 1 == spans.ends[span]:
            spans.current[0] += 1

        # Learn.
        for position in range(len(arms)):
            arm = arms[position]
            value = learner.values[position]
            design = actions.observation(kind)(kind, arm, turn.arms.design, means)[0]
            if delay.is_stale:
                _hold(delay, t, arm, design, value)
            else:
                _learn(learner, arm, design, value)
            if actions.ends(kind)(kind, value):
                break
        if delay.is_stale and starts_a_batch(delay, rounds, t + 1):
            _deliver(learner, delay, rounds, t + 1 - delay.lag)
        if drift is not None:
            normal.predict_in_place(learner.state.table, drift)

    if recorder is not None:  # noqa: SIM102  Numba drops the branch only if this test stands alone.
        if not rounds.varies:
            _finish(rounds, world, policy, learner, delay, recorder)


@kernel(allocates=False, inline=True)
def _learn(learner: Learner, arm: int, design_row: np.ndarray, value: float) -> None:
    families.observe(learner.state)(learner.state.table, design_row, value, 1.0)
    learner.seen[arm] += 1
    learner.earned[arm] += learner.sign * value


@kernel(allocates=False)
def _hold(delay: Delay, t: int, arm: int, design_row: np.ndarray, value: float) -> None:
    entry = delay.waiting[delay.held[0] % len(delay.waiting)]
    delay.held[0] += 1
    entry[0] = t
    entry[1] = arm
    entry[2] = value
    for column in range(len(entry) - 3):
        entry[3 + column] = design_row[column]


@kernel(allocates=False)
def _deliver(learner: Learner, delay: Delay, rounds: Rounds, before: int) -> None:
    """Learn from the observations of the rounds `before` this one."""
    while delay.delivered[0] < delay.held[0]:
        entry = delay.waiting[delay.delivered[0] % len(delay.waiting)]
        if entry[0] >= before:
            return
        arm = int(entry[1])
        _learn(learner, arm, entry[3:] if len(entry) > 3 else rounds.designs[0, arm], entry[2])
        delay.delivered[0] += 1


@kernel(allocates=False)
def _finish(
    rounds: Rounds, world: World, policy: Any, learner: Learner, delay: Delay, recorder: RecorderState
) -> None:
    """The recorders' last look, at the horizon. With contexts they need none."""
    turn = turn_at(learner, delay, rounds, rounds.horizon, world.random)
    recorders.allocate(recorder, policy, delay, rounds, turn, rounds.horizon)
    recorders.look_at(recorder.recording.rule, recorder, world, turn, rounds.horizon)
    if recorder.recording.records_information:
        recorders.record_the_last_entropy(recorder, delay, rounds, turn)


class Start(NamedTuple):
    """The family's table, how often each arm has been seen, and what it has earned, before a run."""

    table: np.ndarray
    seen: np.ndarray
    earned: np.ndarray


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
    recording: Recording | NotRecording,
    drift: GaussianStep | None,
) -> None:
    """`worlds` and `found` have the runs first, and a world's `random` holds its three streams.

    A run starts afresh at round 0. The last run leaves everything ready for the rounds that follow.
    """
    for run in range(len(worlds.arms)):
        if rounds.first == 0:
            _copy(start.table, learner.state.table)
            _copy(start.table, recording.state.table)
            _copy(start.seen, learner.seen)
            _copy(start.earned, learner.earned)
            delay.held[0] = 0
            delay.delivered[0] = 0
            spans.current[0] = 0
        world = World(worlds.arms[run], worlds.best[run], worlds.random[run, 0])
        own = Regret(found.action[run], found.regret[run])
        designs = rounds.designs[run * (rounds.last - rounds.first) * rounds.varies :]
        its_rounds = Rounds(
            rounds.played_before,
            rounds.first,
            rounds.last,
            rounds.horizon,
            designs,
            rounds.varies,
            rounds.cancelled,
        )
        arms = ConjugateArms(learner.state, designs[0], learner.sign)
        recorder = recorders.start(recording)(recording, run, arms, worlds.random[run])
        play(its_rounds, world, policy, learner, delay, spans, own, recorder, drift)
