"""The compiled loops. They call the same kernels as the agent, and are tested against the general loop."""

from typing import Any, NamedTuple

import numpy as np

from bayesband.inference import families
from bayesband.inference.stream import pick, pick_highest, uniform
from bayesband.information import stopping
from bayesband.information.grid import Rule
from bayesband.information.independent import View, blank_view, information_ratio
from bayesband.kernels import kernel
from bayesband.policies.ids import least_ratio
from bayesband.simulation import lookout
from bayesband.simulation.lookout import ANEW
from bayesband.simulation.plan import (
    ENTROPY,
    ENTROPY_DROP,
    EXPECTED_REGRET,
    FINAL_ENTROPY,
    GAIN,
    RATIO,
    REGRET,
    STOP_ACTION,
    STOP_CORRECT,
    STOP_ROUND,
    VALUE_DRAWS,
)
from bayesband.ties import least_tie

POLICIES = ("thompson", "greedy", "uniform", "ids", "variance_ids")
THOMPSON, GREEDY, UNIFORM, IDS, VARIANCE_IDS = range(5)


class Setting(NamedTuple):
    """The rounds from `first` up to `last`, of runs that end at ``ends[-1]``.

    If the design `varies`, `designs` has one for each of these rounds; otherwise it has one for all. At `first`, the
    results are in `slot`, and the outcomes of `delivered` rounds have reached the agent.
    """

    designs: np.ndarray
    varies: bool
    first: int
    last: int
    slot: int
    delivered: int
    sign: float
    policy: int
    ends: np.ndarray
    batch_size: int
    delay: int
    pulls: np.ndarray
    cancelled: np.ndarray


@kernel(allocates=False, inline=True)
def _highest(values: np.ndarray, sign: float) -> int:
    best = 0
    for arm in range(1, len(values)):
        best = arm if sign * values[arm] > sign * values[best] else best
    return best


@kernel(allocates=False, inline=True)
def _choose_directly(
    state: Any, design: np.ndarray, setting: Setting, random: np.ndarray, cells: np.ndarray, means: np.ndarray
) -> int:
    if setting.policy == THOMPSON:
        return families.draw_means(state, design, setting.sign, random, cells, means)
    if setting.policy == UNIFORM:
        return int(np.ceil(uniform(random) * len(design))) - 1
    families.expected(state)(state.table, design, cells, means)
    for arm in range(len(means)):
        means[arm] *= setting.sign
    return pick_highest(random, means)


@kernel(allocates=False, inline=True)
def _hold(setting: Setting, waiting: np.ndarray, t: int, arm: int, value: float, row: np.ndarray) -> None:
    """`waiting` is a ring of (arm, outcome); if the design varies, the arm's row of it follows."""
    entry = waiting[t % len(waiting)]
    entry[0], entry[1] = arm, value
    for column in range(len(entry) - 2):
        entry[2 + column] = row[column]


@kernel(allocates=False)
def _deliver(state: Any, setting: Setting, waiting: np.ndarray, delivered: int, t: int) -> int:
    """Pass on the outcomes that are at least `delay` rounds old."""
    for s in range(delivered, t - setting.delay):
        entry = waiting[s % len(waiting)]
        row = entry[2:] if setting.varies else setting.designs[0, int(entry[0])]
        families.observe(state)(state.table, row, entry[1], 1.0)
    return max(delivered, t - setting.delay)


@kernel(allocates=False)
def _play_plainly(
    state: Any,
    setting: Setting,
    truth: np.ndarray,
    random: np.ndarray,
    scratch: tuple,
    actions: np.ndarray,
    regrets: np.ndarray,
) -> None:
    cells, means, waiting = scratch
    stale, varies, sign = setting.batch_size > 1 or setting.delay > 0, setting.varies, setting.sign
    t, delivered, best = setting.first, setting.delivered, truth[0, _highest(truth[0], sign)]
    slot = setting.slot
    while t < setting.last and not setting.cancelled[0]:
        regret, arm, end = regrets[slot], 0, min(setting.ends[slot], setting.last)
        while t < end and not setting.cancelled[0]:
            design, true_means = (
                setting.designs[(t - setting.first) * varies],
                truth[(t - setting.first) * varies],
            )
            if varies:
                best = true_means[_highest(true_means, sign)]
            if stale and t % setting.batch_size == 0:
                delivered = _deliver(state, setting, waiting, delivered, t)
            arm = _choose_directly(state, design, setting, random, cells, means)
            regret += sign * (best - true_means[arm])
            value = families.pull(state)(true_means[arm], design[arm], random)
            if stale:
                _hold(setting, waiting, t, arm, value, design[arm])
            else:
                families.observe(state)(state.table, design[arm], value, 1.0)
            t += 1
        actions[slot], regrets[slot] = arm, regret
        slot += 1


@kernel(allocates=False, inline=True)
def _reset(state: Any, prior: np.ndarray) -> None:
    for row in range(len(prior)):
        for column in range(prior.shape[1]):
            state.table[row, column] = prior[row, column]


@kernel(entry=True)
def play_plainly(
    state: Any,
    setting: Setting,
    truths: np.ndarray,
    seeds: np.ndarray,
    scratch: tuple,
    actions: np.ndarray,
    regrets: np.ndarray,
) -> None:
    """Runs that need no view of the arms. `truths` holds their means, with the axes (run, design, arm).

    Each run starts from `state`. The last leaves it, its seed and `scratch` ready for the rounds that follow.
    """
    start = state.table.copy()
    for run in range(len(truths)):
        _reset(state, start)
        _play_plainly(state, setting, truths[run], seeds[run, 0], scratch, actions[run], regrets[run])


@kernel()
def _allocate(
    memory: Any,
    state: Any,
    design: np.ndarray,
    setting: Setting,
    rule: Rule,
    view: View,
    gains: np.ndarray,
    shares: np.ndarray,
) -> None:
    for arm in range(len(shares)):
        shares[arm] = view.prob_best[arm] if setting.policy == THOMPSON else 1 / len(shares)
    if setting.policy == GREEDY:
        least, tied = least_tie(view.mean[_highest(view.mean, 1.0)]), 0
        for mean in view.mean:
            tied += mean >= least
        for arm in range(len(shares)):
            shares[arm] = (view.mean[arm] >= least) / tied
    elif setting.policy >= IDS:
        if setting.policy == IDS:
            lookout.gains(memory)(memory, state, design, setting.sign, rule, view, shares, gains)
        else:
            lookout.variances(memory)(memory, view, gains)
        least_ratio(view.regret, gains, shares)


@kernel()
def _look_to_stop(
    state: Any,
    setting: Setting,
    view: View,
    limits: np.ndarray,
    pulls: np.ndarray,
    truth: np.ndarray,
    random: np.ndarray,
    t: int,
    totals: np.ndarray,
) -> None:
    remaining = np.inf
    if limits[2] > 0:
        leader = _highest(view.regret, -1.0)
        losses = stopping.drawn_losses(state, setting.designs[0], setting.sign, random, leader, VALUE_DRAWS)
        remaining = stopping.value_remaining(losses, view.mean[leader])
    which, arm = stopping.met(limits, view.regret, view.prob_best, remaining)
    if which >= 0 and not stopping.is_untried(pulls, arm):
        totals[STOP_ROUND], totals[STOP_ACTION] = t, arm
        totals[STOP_CORRECT] = truth[arm] == truth[_highest(truth, setting.sign)]


@kernel(entry=True)
def play_watchfully(
    states: tuple,
    memories: tuple,
    setting: Setting,
    rule: Rule,
    limits: np.ndarray,
    truth: np.ndarray,
    seeds: np.ndarray,
    scratch: tuple,
    actions: np.ndarray,
    curves: np.ndarray,
    totals: np.ndarray,
) -> None:
    """One run that keeps a view of the arms: for information, for IDS, or for a stopping rule.

    The first state and memory act. With batches or delays, the second have seen every outcome.
    """
    (acting, current), (memory, latest) = states, memories
    stale, varies, sign = setting.batch_size > 1 or setting.delay > 0, setting.varies, setting.sign
    informed, stops, horizon, arms = (
        len(curves) > 1,
        not np.isnan(limits).all(),
        setting.ends[-1],
        truth.shape[1],
    )
    cells, means, waiting = scratch
    random, deciding, measuring = seeds[0], seeds[1], seeds[2]
    view, shares, gains = blank_view(arms), np.empty(arms), np.empty(arms)
    now = blank_view(arms) if stale else view
    arm, slot, delivered, entropy = ANEW, setting.slot, setting.delivered, 0.0
    pulls, counted = setting.pulls.copy(), 0
    for t in range(setting.first, setting.last + (setting.last == horizon)):
        position = (min(t, horizon - 1) - setting.first) * varies
        design, true_means = setting.designs[position], truth[position]
        fresh, stopping_still = (
            t % setting.batch_size == 0 or t == horizon,
            stops and np.isnan(totals[STOP_ROUND]),
        )
        if stale and fresh:
            delivered = _deliver(acting, setting, waiting, delivered, t)
        if (fresh or varies) and (informed or stopping_still or setting.policy >= IDS):
            memory = lookout.look(memory)(
                memory, acting, design, sign, rule, view, ANEW if stale or varies else arm, deciding
            )
            _allocate(memory, acting, design, setting, rule, view, gains, shares)
            if stopping_still:
                while counted < (delivered if stale else t):
                    pulls[int(waiting[counted % len(waiting), 0])] += 1
                    counted += 1
                _look_to_stop(acting, setting, view, limits, pulls, true_means, measuring, t, totals)
        if informed and stale:
            latest = lookout.look(latest)(
                latest, current, design, sign, rule, now, ANEW if varies else arm, measuring
            )
        if informed:
            entropy = lookout.entropy(latest)(latest, now) if stale else lookout.entropy(memory)(memory, now)
        if t == horizon or setting.cancelled[0]:
            break
        arm = (
            pick(random, shares)
            if setting.policy >= IDS
            else _choose_directly(acting, design, setting, random, cells, means)
        )
        actions[slot] = arm
        curves[REGRET, slot] += sign * (true_means[_highest(true_means, sign)] - true_means[arm])
        if informed:
            if stale:
                lookout.gains(latest)(latest, current, design, sign, rule, now, shares, gains)
            elif setting.policy != IDS:
                lookout.gains(memory)(memory, acting, design, sign, rule, now, shares, gains)
            regret, gain = 0.0, 0.0
            for each in range(arms):
                regret += shares[each] * now.regret[each]
                gain += shares[each] * min(gains[each], entropy)
            curves[EXPECTED_REGRET, slot] += regret
            curves[GAIN, slot] += gain
            curves[RATIO, slot] += information_ratio(regret, gain)
            curves[ENTROPY, slot] = entropy
        value = families.pull(acting)(true_means[arm], design[arm], random)
        families.observe(current)(current.table, design[arm], value, 1.0)
        _hold(setting, waiting, t, arm, value, design[arm])
        if informed and varies:
            latest = lookout.look(latest)(latest, current, design, sign, rule, now, ANEW, measuring)
            totals[ENTROPY_DROP] += entropy - lookout.entropy(latest)(latest, now)
        slot += t + 1 == setting.ends[slot]
    if informed:
        totals[FINAL_ENTROPY] = entropy
        if not varies:
            totals[ENTROPY_DROP] = curves[ENTROPY, 0] - entropy
