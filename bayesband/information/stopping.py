"""When to end an experiment."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesband.errors import BayesbandError
from bayesband.inference import families
from bayesband.inference.stream import Stream
from bayesband.information.assessment import Assessment
from bayesband.kernels import kernel

_FEW_PULLS = 30


@dataclass(frozen=True)
class Decision:
    """Whether to stop, on which arm, and why.

    Attributes
    ----------
    stop
        Whether to stop.
    arm
        The arm to stop on, or the present leader.
    reason
        The figures behind it, in words.
    expected_loss, prob_best, value_remaining
        That arm's figures, as `StoppingRule` defines them.
    warnings
        What is in doubt about this decision, as sentences. Read them before you act on it.
    """

    stop: bool
    arm: Hashable
    reason: str
    expected_loss: float
    prob_best: float
    value_remaining: float
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StoppingRule:
    """Stop as soon as any threshold that is given is met. The *leader* is the arm of least expected loss.

    Parameters
    ----------
    expected_loss
        Stop when the leader's ``arm_regret``, in the reward's units, is at most this. Arms that are nearly
        equal stop on this threshold, and may never stop on `prob_best`.
    prob_best
        Stop when some arm is the best with at least this probability.
    value_remaining
        Stop when the 95th percentile of the leader's regret, over the size of its posterior mean, is at most
        this. It is estimated from draws.
    """

    expected_loss: float | None = None
    prob_best: float | None = None
    value_remaining: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if not given:
            raise BayesbandError("a StoppingRule needs expected_loss=, prob_best= or value_remaining=")
        for name, value in given.items():
            real = isinstance(value, int | float | np.integer | np.floating)
            if not (real and 0 < value < (1 if name == "prob_best" else np.inf)):
                raise BayesbandError(
                    f"{name}={value!r} must be a number above 0" + " and below 1" * (name == "prob_best")
                )


def thresholds(rule: StoppingRule) -> np.ndarray:
    """The rule as kernels take it, with NaN for a threshold that is not set."""
    return np.array([rule.expected_loss, rule.prob_best, rule.value_remaining], float)


@kernel(entry=True)
def drawn_losses(
    state: Any, design: np.ndarray, sign: float, random: np.ndarray, arm: int, count: int
) -> np.ndarray:
    """Draws of an arm's regret under a conjugate posterior."""
    cells, means, losses = np.empty(len(state.table)), np.empty(len(design)), np.empty(count)
    for draw in range(count):
        losses[draw] = means[families.draw_means(state, design, sign, random, cells, means)] - means[arm]
    return losses


@kernel(allocates=False, entry=True)
def value_remaining(losses: np.ndarray, mean: float) -> float:
    """The 95th percentile of the losses over |mean|. Bisection compiles far sooner than NumPy's sort."""
    low, high = 0.0, 0.0
    for loss in losses:
        high = max(high, loss)
    for _ in range(45):
        middle, above = (low + high) / 2, 0
        for draw in range(len(losses)):
            above += losses[draw] > middle
        low, high = (middle, high) if above > 0.05 * len(losses) else (low, middle)
    return low / abs(mean) if low > 1e-12 * abs(mean) else 0.0


@kernel(allocates=False, entry=True)
def met(limits: np.ndarray, regret: np.ndarray, prob_best: np.ndarray, remaining: float) -> tuple[int, int]:
    """The position of a threshold that is met, or -1, and the action that it points to."""
    leader, likeliest = 0, 0
    for action in range(len(regret)):
        leader = action if regret[action] < regret[leader] else leader
        likeliest = action if prob_best[action] > prob_best[likeliest] else likeliest
    if prob_best[likeliest] >= limits[1]:
        return 1, likeliest
    return 0 if regret[leader] <= limits[0] else 2 if remaining <= limits[2] else -1, leader


def remaining_of(assessment: Assessment, action: int, draws: int, stream: Stream) -> float:
    return value_remaining(assessment.losses(action, draws, stream), assessment.mean[action])


@kernel(allocates=False, entry=True)
def is_untried(pulls: np.ndarray, action: int) -> bool:
    """Whether an action has no pulls while others have some, so that a lead would rest on the prior alone."""
    return pulls[action] == 0 and pulls.sum() > 0


def decide(
    rule: StoppingRule,
    assessment: Assessment,
    labels: list,
    pulls: np.ndarray | None,
    objection: Callable[[int], str],
    stream: Stream,
) -> Decision:
    """`pulls` is None where a round shows more than the arm that was played.

    `objection` says why not to stop on an action though a threshold is met, or is empty.
    """
    limits, leader = thresholds(rule), int(assessment.regret.argmin())
    remaining = remaining_of(assessment, leader, 20_000, stream)
    which, action = met(limits, assessment.regret, assessment.prob_best, remaining)
    remaining = remaining if action == leader else remaining_of(assessment, action, 20_000, stream)
    label = labels[action]
    figures = float(assessment.regret[action]), float(assessment.prob_best[action]), remaining
    names = ("expected loss", "chance of being best", "value remaining")
    sides = ("at most", "at least", "at most") if which >= 0 else ("above", "below", "above")
    facts = " and ".join(
        f"its {names[i]} is {figures[i]:.4g}, {sides[i]} {limits[i]:g}"
        for i in ([which] if which >= 0 else np.flatnonzero(~np.isnan(limits)))
    )
    if which < 0:
        return Decision(False, label, f"Go on: {label} leads, but {facts}.", *figures)
    if pulls is not None and is_untried(pulls, action):
        reason = f"Go on: {label} has no pulls, so it leads by its prior alone ({facts}). Check that prior."
        return Decision(False, label, reason, *figures)
    if why := objection(action):
        return Decision(False, label, f"Go on: {label} {why} ({facts}).", *figures)
    reason = f"Stop on {label}: {facts}."
    if pulls is not None and pulls[action] < min(_FEW_PULLS, pulls.max() / 20):
        reason += f" It has few pulls ({pulls[action]:.0f}), so check that its lead is not the prior's."
    return Decision(True, label, reason, *figures)
