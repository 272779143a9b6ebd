"""When to end an experiment, or an arm of it. `look` applies the rule."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from bayesband.core.actions import Listed
from bayesband.core.labels import is_sequence, plain
from bayesband.errors import BayesbandError
from bayesband.limits import is_number, whole_number
from bayesband.model.problem import Problem

OF_SUCCESS = ("prob_better", "prob_best", "expected_loss", "value_remaining")
"""The thresholds that name a winner. Where several are met, the first names it."""
CHANCES = ("prob_better", "prob_best", "futility", "drop", "equivalence")
_NEEDS = {"prob_better": "control", "futility": "control", "equivalence": "margin", "margin": "equivalence"}


@dataclass(frozen=True, kw_only=True, repr=False)
class StoppingRule:
    """Stop as soon as any threshold that is given is met. The *leader* is the arm of least expected loss.

    At each look, arms are closed first. Then the trial stops for futility, with a winner, or for equivalence, in that
    order. `operating_characteristics` gives a rule's error rates.

    Parameters
    ----------
    expected_loss
        Stop when the leader's ``arm_regret``, in the reward's units, is at most this. Arms that are nearly
        equal stop on this threshold, and may never stop on `prob_best`.
    prob_best
        Stop when some arm is the best of the open ones with at least this probability.
    value_remaining
        Stop when the 95th percentile of the leader's regret, over the size of its posterior mean, is at most
        this. It is estimated from draws.
    control
        The arm that the others must beat. The rule never closes it. With no arm left beside it, the trial stops for
        futility.
    prob_better, min_effect
        Stop when some arm beats the control by more than `min_effect`, with at least this probability. The winner is
        the arm most likely to; or of several that are as likely, the one with the best mean.
    futility
        Close an arm when that probability is below this.
    drop
        Close an arm when its chance of being the best open arm is below this. With no control, the last arm left wins.
    equivalence, margin
        Stop when all the open arms are within `margin` of each other, with at least this probability.
    looks
        The numbers of outcomes at which the rule looks, and at which a simulation changes its allocation. A pull
        counts once all its outcomes are in. Earlier data count too, but for ``observed=`` values of a single arm, which
        are historical controls. By default the rule looks whenever it is asked, or before every batch.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]))
    >>> agent.update(["A", "B", "C"], [50, 51, 30], trials=100)
    >>> agent.should_stop(bb.StoppingRule(prob_best=0.95, expected_loss=0.03)).reason
    'Stop on B: its expected loss is 0.0232, at most 0.03.'
    >>> agent.should_stop(bb.StoppingRule(control="A", prob_better=0.975, futility=0.1)).closed
    ('C',)
    """

    expected_loss: float | None = None
    prob_best: float | None = None
    value_remaining: float | None = None
    control: Hashable | None = None
    prob_better: float | None = None
    min_effect: float = 0.0
    futility: float | None = None
    drop: float | None = None
    equivalence: float | None = None
    margin: float | None = None
    looks: Sequence[int] | None = None

    def __post_init__(self) -> None:
        for name in (*CHANCES, "expected_loss", "value_remaining", "margin"):
            value, most = getattr(self, name), 1 if name in CHANCES else math.inf
            if value is not None and not (is_number(value) and 0 < value < most):
                raise BayesbandError(
                    f"{name}={value!r} must be a number above 0" + " and below 1" * (most == 1)
                )
        if not (is_number(self.min_effect) and math.isfinite(self.min_effect)):
            raise BayesbandError(f"min_effect={self.min_effect!r} must be a number, in the reward's units")
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and getattr(self, needed) is None:
                raise BayesbandError(f"{name}= needs {needed}=")
        if not (self.of_success or self.closes_arms or self.equivalence):
            raise BayesbandError(
                "a StoppingRule needs a threshold, such as prob_best=, prob_better=, expected_loss= or value_remaining="
            )
        if self.min_effect and not self.compares:
            raise BayesbandError("min_effect= needs prob_better= or futility=")
        if self.futility and self.prob_better and self.futility >= self.prob_better:
            raise BayesbandError(
                f"futility={self.futility} must be below prob_better={self.prob_better}: an arm closes when its chance "
                "of beating the control is under it"
            )
        if self.drop and self.drop >= 0.5:
            raise BayesbandError(
                f"drop={self.drop} must be below 0.5: an arm closes when its chance of being best is under it"
            )
        object.__setattr__(self, "control", plain(self.control))
        object.__setattr__(self, "looks", None if self.looks is None else _read_looks(self.looks))

    def __repr__(self) -> str:
        given = (f"{name}={plain(value)!r}" for name, value in self.settings().items())
        return f"StoppingRule({', '.join(given)})"

    def settings(self) -> dict[str, Any]:
        """The arguments that were given."""
        fields = dataclasses.fields(self)
        return {
            each.name: getattr(self, each.name) for each in fields if getattr(self, each.name) != each.default
        }

    @property
    def of_success(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in OF_SUCCESS if getattr(self, name) is not None}

    @property
    def least_chance(self) -> float:
        """How near to 0 or 1 a chance must be known."""
        chances = filter(None, (getattr(self, name) for name in CHANCES))
        return min((min(each, 1 - each) for each in chances), default=0.5)

    @property
    def compares(self) -> bool:
        """Whether it needs each arm's chance of beating the control."""
        return bool(self.prob_better or self.futility)

    @property
    def closes_arms(self) -> bool:
        return bool(self.futility or self.drop)

    @property
    def needs_arms(self) -> bool:
        """Whether it has a meaning only where each action is one arm."""
        return self.control is not None or bool(self.drop or self.equivalence)


def _read_looks(looks: Any) -> tuple[int, ...]:
    counts = tuple(whole_number("a look", plain(each), 1) for each in looks) if is_sequence(looks) else ()
    if not counts or any(earlier >= later for earlier, later in itertools.pairwise(counts)):
        raise BayesbandError(f"looks={looks!r} must be rising numbers of outcomes, such as [100, 200, 300]")
    return counts


def read_rule(rule: Any, problem: Problem, place: str) -> int | None:
    """Check a user's rule against a problem, and give its control's position."""
    if not isinstance(rule, StoppingRule):
        raise BayesbandError(f"{place} takes a rule, such as bb.StoppingRule(prob_best=0.95)")
    if rule.needs_arms and not are_single_arms(problem.actions):
        raise BayesbandError("control=, drop= and equivalence= need actions that are single arms")
    require_a_possible_difference("min_effect", rule.min_effect, problem)
    require_a_possible_difference("margin", rule.margin, problem)
    return None if rule.control is None else problem.arms.named(rule.control, "the rule's control")


def require_a_possible_difference(name: str, value: float | None, problem: Problem) -> None:
    if value:
        low, high = problem.reward_range
        require_within(name, value, low - high, high - low, f"a difference in {problem.metric.name}")


def require_within(name: str, value: float, low: float, high: float, what: str) -> None:
    """A limit beyond what is possible, such as 30 for 30%, would decide every trial alike."""
    if not low < value < high:
        advice = "; write a percentage as a fraction" * (high <= 1 <= abs(value))
        raise BayesbandError(
            f"{name}={value:g} is out of range, since {what} lies from {low:g} to {high:g}{advice}"
        )


def are_single_arms(actions: Any) -> bool:
    return isinstance(actions, Listed) and actions.dimension == "arm"
