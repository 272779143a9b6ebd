"""What a run needs a view of the arms for: the policy's allocation, and the recorders of information and of stopping.

They are the steps of `simulation.recorders`, on a tracker in place of an assessment.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.core.ties import regret_of
from bayesband.information import stopping, tracking
from bayesband.information.independent import Figures
from bayesband.information.ratio import information_ratio, is_above_ceiling, ratio_ceiling
from bayesband.information.tracking import EVERY_ARM
from bayesband.kernels import kernel, method, methods
from bayesband.policies.base import Turn
from bayesband.posteriors.conjugate import families
from bayesband.simulation.compiled.parts import Delay, Rounds, World, starts_a_batch

_allocate = method("allocate")


class Information(NamedTuple):
    """The variables of `recorders.Information`, with the runs first. The ratio is still a sum."""

    expected_regret: np.ndarray
    gain: np.ndarray
    ratio: np.ndarray
    entropy: np.ndarray
    final_entropy: np.ndarray
    entropy_drop: np.ndarray


class Ceiling(NamedTuple):
    """The variables of `recorders.Ceiling`. The ceiling is still a sum."""

    ceiling: np.ndarray
    above_ceiling: np.ndarray
    first_above_ceiling: np.ndarray


class Stopping(NamedTuple):
    stop_round: np.ndarray
    stop_action: np.ndarray
    stop_correct: np.ndarray

    @classmethod
    def blank(cls, runs: int) -> "Stopping":
        return cls(np.full(runs, np.nan), np.full(runs, -1, np.int32), np.full(runs, np.nan))


class Rule(NamedTuple):
    """A stopping rule's thresholds, and what is found under it."""

    limits: stopping.Criteria
    found: Stopping


@kernel()
def _start(watching: "Watching", run: int, arms: ConjugateArms, random: np.ndarray) -> "Watch":
    """`random` holds the run's three streams."""
    settings = watching.settings
    acting = tracking.start(settings)(settings, arms, random[1])
    current = tracking.start(settings)(settings, arms, random[2])
    last_arm = np.empty(1, np.int64)
    last_arm[0] = EVERY_ARM
    return Watch(watching, run, acting, current, random[2], last_arm)


@methods(start=_start)
class Watching(NamedTuple):
    """What to watch for, in any run.

    Attributes
    ----------
    state
        A posterior that sees every outcome at once, for when the learner's does not.
    settings
        They say which kind of tracker to start.
    """

    state: Any
    settings: Any
    policy_needs_shares: bool
    plays_prob_best: bool
    records_information: bool
    information: Information
    has_ceiling: bool
    ceiling: Ceiling
    rule: Rule | None


@kernel(allocates=False, inline=True)
def _start_nothing(watching: "Unwatched", run: int, arms: ConjugateArms, random: np.ndarray) -> None:
    return None


@methods(start=_start_nothing)
class Unwatched(NamedTuple):
    state: Any


start: Any = method("start")
"""``start(watching)(watching, run, arms, random)`` gives a `Watch`, or None."""


class Watch(NamedTuple):
    """One run's trackers: of the learner's posterior, and of the one that sees every outcome."""

    watching: Watching
    run: int
    acting: Any
    current: Any
    measuring: np.ndarray
    last_arm: np.ndarray


@kernel(allocates=False, inline=True)
def allocate(watch: Watch, policy: Any, delay: Delay, rounds: Rounds, turn: Turn, t: int) -> None:
    """Bring the learner's tracker and `turn.shares` up to date, if they have changed and anything reads them."""
    watching = watch.watching
    is_wanted = (
        watching.policy_needs_shares or watching.records_information or awaits(watching.rule, watch.run)
    )
    if is_wanted and (rounds.varies or starts_a_batch(delay, rounds, t)):
        changed = EVERY_ARM if delay.is_stale or rounds.varies else watch.last_arm[0]
        tracking.look(watch.acting)(watch.acting, turn.arms, changed)
        _allocate(policy)(policy, watch.acting, turn)


@kernel(allocates=False, inline=True)
def awaits(rule: Rule | None, run: int) -> bool:
    if rule is None:
        return False
    return np.isnan(rule.found.stop_round[run])


@kernel(allocates=False, inline=True)
def look_at(rule: Rule | None, watch: Watch, world: World, turn: Turn, t: int) -> None:
    """With no `rule`, Numba leaves this out."""
    if rule is None:
        return
    if awaits(rule, watch.run):
        arm = _arm_to_stop_on(rule.limits, watch.acting.figures, turn.arms, watch.measuring)
        if arm >= 0 and not stopping.is_untried(turn.seen, arm):
            rule.found.stop_round[watch.run] = t
            rule.found.stop_action[watch.run] = arm
            rule.found.stop_correct[watch.run] = regret_of(world.arms[0, 0, arm], world.best[0]) == 0


@kernel()
def _arm_to_stop_on(
    limits: stopping.Criteria, figures: Figures, arms: ConjugateArms, random: np.ndarray
) -> int:
    """-1 if no threshold is met."""
    remaining = np.inf
    if not np.isnan(limits.value_remaining):
        leader = figures.regret.argmin()
        losses = stopping.drawn_losses(arms, random, leader, np.int64(stopping.DRAWS_IN_A_RUN))
        remaining = stopping.value_remaining(losses, figures.mean[leader])
    which, arm = stopping.met(limits, figures.regret, figures.prob_best, remaining)
    return -1 if which == stopping.NONE_MET else arm


@kernel(allocates=False, inline=True)
def record_information(
    watch: Watch, delay: Delay, rounds: Rounds, turn: Turn, t: int, span: int, arm: int, value: float
) -> None:
    watching = watch.watching
    found = watching.information
    seen_at_once = ConjugateArms(watching.state, turn.arms.design, turn.arms.sign)
    _catch_up(watch, delay, rounds, seen_at_once)
    tracker = watch.current if delay.is_stale else watch.acting
    arms = seen_at_once if delay.is_stale else turn.arms

    entropy = tracking.entropy(tracker)(tracker)
    regret = 0.0
    for each in range(len(turn.shares)):
        regret += turn.shares[each] * tracker.figures.regret[each]
    are_prob_best = watching.plays_prob_best and not delay.is_stale
    gain = min(tracking.policy_gain(tracker)(tracker, arms, turn.shares, are_prob_best), entropy)

    found.expected_regret[watch.run, span] += regret
    found.gain[watch.run, span] += gain
    found.ratio[watch.run, span] += information_ratio(regret, gain)
    found.entropy[watch.run, span] = entropy
    if watching.has_ceiling:
        _record_ceiling(watching.ceiling, watch.run, t, span, tracker.figures, turn, regret, gain)
    if delay.is_stale or rounds.varies:
        families.observe(watching.state)(watching.state.table, turn.arms.design[arm], value, 1.0)
    if rounds.varies:
        tracking.look(watch.current)(watch.current, seen_at_once, EVERY_ARM)
        found.final_entropy[watch.run] = tracking.entropy(watch.current)(watch.current)
        found.entropy_drop[watch.run] += entropy - found.final_entropy[watch.run]


@kernel(allocates=False)
def _record_ceiling(
    found: Ceiling, run: int, t: int, span: int, figures: Figures, turn: Turn, regret: float, gain: float
) -> None:
    """Only Beta arms have a ceiling here, and their figures are exact."""
    for arm in range(len(turn.means)):
        turn.means[arm] = figures.covariance[arm, arm]
    ceiling = ratio_ceiling(figures.prob_best, figures.mean, turn.means, turn.arms.sign)
    found.ceiling[run, span] += ceiling
    if is_above_ceiling(regret, gain, ceiling, 0.0):
        found.above_ceiling[run] += 1
        if found.above_ceiling[run] == 1:
            found.first_above_ceiling[run] = t + 1


@kernel(allocates=False)
def record_the_last_entropy(watch: Watch, delay: Delay, rounds: Rounds, turn: Turn) -> None:
    """For a run with no contexts."""
    found = watch.watching.information
    seen_at_once = ConjugateArms(watch.watching.state, turn.arms.design, turn.arms.sign)
    _catch_up(watch, delay, rounds, seen_at_once)
    tracker = watch.current if delay.is_stale else watch.acting
    found.final_entropy[watch.run] = tracking.entropy(tracker)(tracker)
    found.entropy_drop[watch.run] = found.entropy[watch.run, 0] - found.final_entropy[watch.run]


@kernel(allocates=False, inline=True)
def _catch_up(watch: Watch, delay: Delay, rounds: Rounds, seen_at_once: ConjugateArms) -> None:
    """Where the learner lags, bring the tracker that sees every outcome up to date."""
    if delay.is_stale:
        changed = EVERY_ARM if rounds.varies else watch.last_arm[0]
        tracking.look(watch.current)(watch.current, seen_at_once, changed)
