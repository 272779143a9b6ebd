"""When to end an experiment."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.errors import BayesbandError
from bayesband.information.assessment import Assessment
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick_highest
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families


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

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [50, 51], trials=100)
    >>> agent.should_stop(bb.StoppingRule(prob_best=0.95, expected_loss=0.03)).reason
    'Stop on B: its expected loss is 0.0232, at most 0.03.'
    """

    expected_loss: float | None = None
    prob_best: float | None = None
    value_remaining: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if not given:
            raise BayesbandError("a StoppingRule needs expected_loss=, prob_best= or value_remaining=")
        for name, value in given.items():
            if not (is_number(value) and 0 < value < (1 if name == "prob_best" else np.inf)):
                raise BayesbandError(
                    f"{name}={value!r} must be a number above 0" + " and below 1" * (name == "prob_best")
                )


class Criteria(NamedTuple):
    """The three figures that a rule looks at; or its thresholds, with NaN for one that is not set."""

    expected_loss: float
    prob_best: float
    value_remaining: float


EXPECTED_LOSS, PROB_BEST, VALUE_REMAINING = range(3)
NONE_MET = -1
DRAWS_IN_A_RUN = 2000
"""The draws behind value remaining, at each look within a simulated run."""


def thresholds(rule: StoppingRule | None) -> Criteria:
    given = [None] * 3 if rule is None else [rule.expected_loss, rule.prob_best, rule.value_remaining]
    return Criteria(*np.array(given, float).tolist())


@kernel(entry=True)
def drawn_losses(arms: ConjugateArms, random: np.ndarray, arm: int, count: int) -> np.ndarray:
    """Draws of an arm's regret under a conjugate posterior."""
    cells = np.empty(len(arms.state.table))
    means = np.empty(len(arms.design))
    losses = np.empty(count)
    for draw in range(count):
        families.draw_means(arms.state, arms.design, arms.sign, random, cells, means)
        losses[draw] = means[pick_highest(random, means)] - means[arm]
    return losses


@kernel(allocates=False, entry=True)
def value_remaining(losses: np.ndarray, mean: float) -> float:
    """The 95th percentile of the losses over |mean|. Bisection compiles far sooner than NumPy's sort."""
    low, high = 0.0, 0.0
    for loss in losses:
        high = max(high, loss)
    for _ in range(45):
        middle = (low + high) / 2
        above = 0
        for draw in range(len(losses)):
            above += losses[draw] > middle
        low, high = (middle, high) if above > 0.05 * len(losses) else (low, middle)
    return low / abs(mean) if low > 1e-12 * abs(mean) else 0.0


@kernel(allocates=False, entry=True)
def met(limits: Criteria, regret: np.ndarray, prob_best: np.ndarray, remaining: float) -> tuple[int, int]:
    """Which threshold is met, and the action that it points to."""
    leader = 0
    likeliest = 0
    for action in range(len(regret)):
        if regret[action] < regret[leader]:
            leader = action
        if prob_best[action] > prob_best[likeliest]:
            likeliest = action
    if prob_best[likeliest] >= limits.prob_best:
        return PROB_BEST, likeliest
    if regret[leader] <= limits.expected_loss:
        return EXPECTED_LOSS, leader
    if remaining <= limits.value_remaining:
        return VALUE_REMAINING, leader
    return NONE_MET, leader


def remaining_of(assessment: Assessment, action: int, draws: int, stream: Stream) -> float:
    return value_remaining(assessment.losses(action, draws, stream), assessment.mean[action])


@kernel(allocates=False, entry=True)
def is_untried(pulls: np.ndarray, action: int) -> bool:
    """Whether an action has no pulls while others have some, so that a lead would rest on the prior alone."""
    return pulls[action] == 0 and pulls.sum() > 0


def action_to_stop_on(
    limits: Criteria, assessment: Any, pulls: np.ndarray | None, stream: Callable[[], Stream]
) -> int | None:
    """A look at the rule within a simulated run. `pulls` is None where a round shows several arms."""
    regret = assessment.regret
    remaining = np.inf
    if not math.isnan(limits.value_remaining):
        remaining = remaining_of(assessment, int(regret.argmin()), DRAWS_IN_A_RUN, stream())
    which, action = met(limits, regret, assessment.prob_best, remaining)
    return None if which == NONE_MET or (pulls is not None and is_untried(pulls, action)) else action
