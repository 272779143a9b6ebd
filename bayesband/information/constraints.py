"""Limits on other quantities than the reward, such as a toxicity or a guardrail. They say which arms are open."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.labels import as_json, is_sequence, plain
from bayesband.errors import BayesbandError, ModelError
from bayesband.information.means import DrawnMeans, Means
from bayesband.information.stopping import require_within
from bayesband.limits import is_number
from bayesband.model.problem import Problem


@dataclass(frozen=True)
class Constraint:
    """An arm is open while the mean of `name` is within a limit, with at least the chance `prob`.

    An arm that is closed gets no pulls, and cannot win. It opens again if other arms' data bring that chance back. So
    `prob` must be low enough that the prior leaves some arm open. The chance is estimated from draws.

    Parameters
    ----------
    name
        An outcome of the model, or a Deterministic with an entry for each arm.
    below, above
        The limit, in that quantity's own units. With both, the mean must lie between them.
    prob
        The least chance of being within the limit.
    control
        Put the limit on the difference from this arm, which the constraint then never closes.

    Examples
    --------
    >>> with pm.Model(coords={"arm": ["low", "high"]}) as model:
    ...     cured = pm.Bernoulli("cured", pm.Beta("p_cure", 1, 1, dims="arm"), dims="arm")
    ...     toxic = pm.Bernoulli("toxic", pm.Beta("p_toxic", 1, 4, dims="arm"), dims="arm")
    >>> bandit = bb.Bandit(model, ["cured", "toxic"], reward="cured")
    >>> agent = bb.Agent(bandit, constraints=[bb.Constraint("toxic", below=0.3, prob=0.2)], seed=0)
    >>> agent.update(["low", "high"], {"cured": [10, 25], "toxic": [3, 20]}, trials=30)
    >>> agent.choose()
    'low'
    """

    name: str
    _: KW_ONLY
    below: float | None = None
    above: float | None = None
    prob: float
    control: Hashable | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise BayesbandError(
                f"a Constraint takes the name of an outcome or a Deterministic, not {self.name!r}"
            )
        limits = {name: getattr(self, name) for name in ("below", "above") if getattr(self, name) is not None}
        if not limits:
            raise BayesbandError("a Constraint needs below= or above=")
        for name, value in limits.items():
            if not (is_number(value) and math.isfinite(value)):
                raise BayesbandError(f"{name}={value!r} must be a finite number")
            object.__setattr__(self, name, float(value))
        if len(limits) == 2 and limits["above"] >= limits["below"]:
            raise BayesbandError(f"no mean is both above {self.above} and below {self.below}")
        if not (is_number(self.prob) and 0 < self.prob < 1):
            raise BayesbandError(f"prob={self.prob!r} must be between 0 and 1")
        object.__setattr__(self, "prob", float(self.prob))
        object.__setattr__(self, "control", plain(self.control))

    def settings(self) -> dict[str, Any]:
        """As plain data."""
        return {name: as_json(value) for name, value in vars(self).items() if value is not None}

    def in_words(self) -> str:
        """What must be likely, such as "toxic <= 0.3"."""
        subject = self.name if self.control is None else f"{self.name} - {self.name}[{self.control}]"
        if self.below is None:
            return f"{subject} >= {self.above:g}"
        least = "" if self.above is None else f"{self.above:g} <= "
        return f"{least}{subject} <= {self.below:g}"


class Limit(NamedTuple):
    """A constraint in one problem's terms: `judged` has its quantity as the reward, and `control` is a position."""

    constraint: Constraint
    judged: Problem
    control: int | None

    def chances(self, means: Means) -> np.ndarray:
        """Of being within the limit, with the axes (run, arm)."""
        constraint = self.constraint
        chances = np.ones(1)
        if constraint.below is not None:
            chances = chances - means.tails(constraint.below, self.control).above
        if constraint.above is not None:
            chances = chances - means.tails(constraint.above, self.control).below
        if self.control is not None:
            chances[:, self.control] = 1.0
        return chances.clip(0, 1)


def read_constraints(constraints: Any) -> tuple[Constraint, ...]:
    """A user's ``constraints=``."""
    given = tuple(constraints) if is_sequence(constraints) else () if constraints is None else (constraints,)
    if not all(isinstance(each, Constraint) for each in given):
        raise BayesbandError(
            'constraints= takes a list such as [bb.Constraint("toxic", below=0.3, prob=0.2)]'
        )
    return given


def limits_of(constraints: Sequence[Constraint], problem: Problem, is_a_truth: bool = False) -> list[Limit]:
    """A truth's quantities may be fixed, so a limit need not lie within their range."""
    limits = []
    for constraint in constraints:
        problem.actions.require_arms("a constraint")
        try:
            judged = problem.judged_by(constraint.name)
        except ModelError as error:
            raise ModelError(f"in a Constraint: {error}") from error
        control = (
            None
            if constraint.control is None
            else problem.arms.named(constraint.control, "a Constraint's control")
        )
        low, high = judged.reward_range
        what = constraint.name if control is None else f"a difference in {constraint.name}"
        for name in ("below", "above"):
            if (value := getattr(constraint, name)) is not None and not is_a_truth:
                require_within(
                    name, value, *((low, high) if control is None else (low - high, high - low)), what
                )
        limits.append(Limit(constraint, judged, control))
    return limits


def within_limits(limits: Sequence[Limit], means_of: Callable[[Problem], Means]) -> np.ndarray:
    """A mask of the arms that are open, with the axes (run, arm). There must be a limit."""
    return np.all([each.chances(means_of(each.judged)) >= each.constraint.prob for each in limits], axis=0)


def truly_within_limits(limits: Sequence[Limit], theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """The same for rows of known parameters, or of contexts."""

    def means_of(judged: Problem) -> Means:
        means = judged.means(theta, contexts)
        return DrawnMeans(np.ascontiguousarray(means[:, None]), np.ones((len(means), 1)))

    return within_limits(limits, means_of)
