"""What a run needs a view of the arms for: the policy's allocation, and the recorders of information and of stopping.

They are the steps of `simulation.recorders`, and of `information.look` for a plain rule, on a tracker in place of an
assessment.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.information import losses
from bayesband.information.exact.independent import Figures
from bayesband.information.hellinger import hellinger_term
from bayesband.information.ratio import information_ratio, is_above_ceiling, ratio_ceiling
from bayesband.information.stopping import StoppingRule
from bayesband.numerics.kernels import kernel, method, methods
from bayesband.numerics.ties import regret_of
from bayesband.posteriors.conjugate import families
from bayesband.simulation.compiled import policies, tracking
from bayesband.simulation.compiled.parts import Delay, Rounds, Turn, World, starts_a_batch
from bayesband.simulation.compiled.tracking import EVERY_ARM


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
    """A stopping rule's thresholds, with NaN for one that is not set; and what is found under it."""

    prob_best: float
    expected_loss: float
    value_remaining: float
    found: Stopping

    @classmethod
    def of(cls, rule: StoppingRule, runs: int) -> "Rule":
        limits = np.array([rule.prob_best, rule.expected_loss, rule.value_remaining], float).tolist()
        return cls(*limits, Stopping.blank(runs))  # type: ignore[call-arg]


@kernel()
def _start(recording: "Recording", run: int, arms: ConjugateArms, random: np.ndarray) -> "RecorderState":
    """`random` holds the run's three streams."""
    settings = recording.settings
    acting = tracking.start(settings)(settings, arms, random[1])
    current = tracking.start(settings)(settings, arms, random[2])
    last_arm = np.empty(1, np.int64)
    last_arm[0] = EVERY_ARM
    return RecorderState(recording, run, acting, current, random[2], last_arm)


@methods(start=_start)
class Recording(NamedTuple):
    """What to record, in any run.

    Attributes
    ----------
    state
        A posterior that sees every outcome at once, for when the learner's does not.
    settings
        They say which kind of tracker to start.
    hellinger_term
        It has no rounds unless it is wanted.
    """

    state: Any
    settings: Any
    policy_needs_shares: bool
    plays_prob_best: bool
    records_information: bool
    information: Information
    hellinger_term: np.ndarray
    has_ceiling: bool
    ceiling: Ceiling
    rule: Rule | None


@kernel(allocates=False, inline=True)
def _start_nothing(recording: "NotRecording", run: int, arms: ConjugateArms, random: np.ndarray) -> None:
    return None


@methods(start=_start_nothing)
class NotRecording(NamedTuple):
    state: Any


start: Any = method("start")
"""``start(recording)(recording, run, arms, random)`` gives a `RecorderState`, or None."""


class RecorderState(NamedTuple):
    """One run's trackers: of the learner's posterior, and of the one that sees every outcome."""

    recording: Recording
    run: int
    acting: Any
    current: Any
    measuring: np.ndarray
    last_arm: np.ndarray


@kernel(allocates=False, inline=True)
def allocate(recorder: RecorderState, policy: Any, delay: Delay, rounds: Rounds, turn: Turn, t: int) -> None:
    """Bring the learner's tracker and `turn.shares` up to date, if they have changed and anything reads them."""
    recording = recorder.recording
    is_wanted = (
        recording.policy_needs_shares or recording.records_information or awaits(recording.rule, recorder.run)
    )
    if is_wanted and (rounds.varies or starts_a_batch(delay, rounds, t)):
        changed = EVERY_ARM if delay.is_stale or rounds.varies else recorder.last_arm[0]
        tracking.look(recorder.acting)(recorder.acting, turn.arms, changed)
        policies.allocate(policy)(policy, recorder.acting, turn)


@kernel(allocates=False, inline=True)
def awaits(rule: Rule | None, run: int) -> bool:
    if rule is None:
        return False
    return np.isnan(rule.found.stop_round[run])


@kernel(allocates=False, inline=True)
def look_at(rule: Rule | None, recorder: RecorderState, world: World, turn: Turn, t: int) -> None:
    """With no `rule`, Numba leaves this out."""
    if rule is None:
        return
    if awaits(rule, recorder.run):
        arm, claims_a_lead = _winner(rule, recorder.acting.figures, turn, recorder.measuring)
        if arm >= 0:
            as_good = 0
            for mean in world.arms[0, 0]:
                as_good += regret_of(mean, world.best[0]) == 0
            is_best = regret_of(world.arms[0, 0, arm], world.best[0]) == 0
            rule.found.stop_round[recorder.run] = t
            rule.found.stop_action[recorder.run] = arm
            rule.found.stop_correct[recorder.run] = is_best and not (claims_a_lead and as_good > 1)


@kernel()
def _winner(rule: Rule, figures: Figures, turn: Turn, random: np.ndarray) -> tuple[int, bool]:
    """-1 if no threshold is met; and whether it is that on `prob_best`."""
    leader = likeliest = 0
    pulls = 0.0
    for arm in range(len(figures.regret)):
        leader = arm if figures.regret[arm] < figures.regret[leader] else leader
        likeliest = arm if figures.prob_best[arm] > figures.prob_best[likeliest] else likeliest
        pulls += turn.seen[arm]
    remaining = np.inf
    if not np.isnan(rule.value_remaining):
        drawn = losses.drawn_losses(turn.arms, random, leader, np.int64(losses.DRAWS_IN_A_RUN))
        remaining = losses.value_remaining(drawn, figures.mean[leader])
    if figures.prob_best[likeliest] >= rule.prob_best and (turn.seen[likeliest] or not pulls):
        return likeliest, True
    is_met = figures.regret[leader] <= rule.expected_loss or remaining <= rule.value_remaining
    return leader if is_met and (turn.seen[leader] or not pulls) else -1, False


@kernel(allocates=False, inline=True)
def record_information(
    recorder: RecorderState,
    delay: Delay,
    rounds: Rounds,
    turn: Turn,
    t: int,
    span: int,
    arm: int,
    value: float,
) -> None:
    recording = recorder.recording
    found = recording.information
    seen_at_once = ConjugateArms(recording.state, turn.arms.design, turn.arms.sign)
    _catch_up(recorder, delay, rounds, seen_at_once)
    tracker = recorder.current if delay.is_stale else recorder.acting
    arms = seen_at_once if delay.is_stale else turn.arms

    entropy = tracking.entropy(tracker)(tracker)
    regret = 0.0
    for each in range(len(turn.shares)):
        regret += turn.shares[each] * tracker.figures.regret[each]
    are_prob_best = recording.plays_prob_best and not delay.is_stale
    gain = min(tracking.policy_gain(tracker)(tracker, arms, turn.shares, are_prob_best), entropy)

    found.expected_regret[recorder.run, span] += regret
    found.gain[recorder.run, span] += gain
    found.ratio[recorder.run, span] += information_ratio(regret, gain)
    found.entropy[recorder.run, span] = entropy
    figures = tracker.figures
    if recording.hellinger_term.size or recording.has_ceiling:
        for each in range(len(turn.means)):  # Now they serve as scratch.
            turn.means[each] = figures.covariance[each, each]
    if recording.hellinger_term.size:
        term = hellinger_term(figures.prob_best, turn.shares, figures.mean, turn.means)
        recording.hellinger_term[recorder.run, span] += term
    if recording.has_ceiling:
        _record_ceiling(recording.ceiling, recorder.run, t, span, figures, turn, regret, gain)
    if delay.is_stale or rounds.varies:
        families.observe(recording.state)(recording.state.table, turn.arms.design[arm], value, 1.0)
    if rounds.varies:
        tracking.look(recorder.current)(recorder.current, seen_at_once, EVERY_ARM)
        found.final_entropy[recorder.run] = tracking.entropy(recorder.current)(recorder.current)
        found.entropy_drop[recorder.run] += entropy - found.final_entropy[recorder.run]


@kernel(allocates=False)
def _record_ceiling(
    found: Ceiling, run: int, t: int, span: int, figures: Figures, turn: Turn, regret: float, gain: float
) -> None:
    """Only Beta arms have a ceiling here, and their figures are exact. `turn.means` holds Cov(μ_a, 1{A* = a})."""
    ceiling = ratio_ceiling(figures.prob_best, figures.mean, turn.means, turn.arms.sign)
    found.ceiling[run, span] += ceiling
    if is_above_ceiling(regret, gain, ceiling, 0.0):
        found.above_ceiling[run] += 1
        if found.above_ceiling[run] == 1:
            found.first_above_ceiling[run] = t + 1


@kernel(allocates=False)
def record_the_last_entropy(recorder: RecorderState, delay: Delay, rounds: Rounds, turn: Turn) -> None:
    """For a run with no contexts."""
    found = recorder.recording.information
    seen_at_once = ConjugateArms(recorder.recording.state, turn.arms.design, turn.arms.sign)
    _catch_up(recorder, delay, rounds, seen_at_once)
    tracker = recorder.current if delay.is_stale else recorder.acting
    found.final_entropy[recorder.run] = tracking.entropy(tracker)(tracker)
    found.entropy_drop[recorder.run] = found.entropy[recorder.run, 0] - found.final_entropy[recorder.run]


@kernel(allocates=False, inline=True)
def _catch_up(recorder: RecorderState, delay: Delay, rounds: Rounds, seen_at_once: ConjugateArms) -> None:
    """Where the learner lags, bring the tracker that sees every outcome up to date."""
    if delay.is_stale:
        changed = EVERY_ARM if rounds.varies else recorder.last_arm[0]
        tracking.look(recorder.current)(recorder.current, seen_at_once, changed)
