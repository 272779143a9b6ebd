"""Each arm against a control: the difference of their mean rewards, and the lift, μ_arm / μ_control - 1."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesband.actions.arms import Arms
from bayesband.analysis.pairs import ConjugateMarginal, ExactPair, GridMarginal, Marginal, SampledPair
from bayesband.core.posterior import Population, Posterior
from bayesband.errors import BayesbandError
from bayesband.information.assess import assess
from bayesband.information.stopping import require_a_possible_difference
from bayesband.limits import is_number
from bayesband.model.expectation.simulation import SIMULATED
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.quadrature.posterior import Quadrature

_MOST_EXACT_ARMS = 200
_PROBES = 16
_NEAR_ZERO = 0.01  # Of the control's median. A ratio to a mean that is often below it has no usable mean.
COLUMNS = (
    "difference",
    "difference_lower",
    "difference_upper",
    "lift",
    "lift_lower",
    "lift_upper",
    "prob_better",
    "expected_loss",
)


class Pair(Protocol):
    """The joint posterior of an arm's mean and the control's, in the user's own sign."""

    def control_quantile(self, level: float) -> float: ...

    def difference(self, tail: float) -> tuple[float, float, float]:
        """Its mean, and the ends of the interval that leaves this chance on either side."""

    def lift(self, tail: float) -> tuple[float, float, float]: ...

    def chance_above(self, sign: float, least: float) -> float:
        """P(sign · difference > least)."""

    def shortfall(self, sign: float) -> float:
        """E max(0, -sign · difference)."""


class Known(Protocol):
    """A posterior; the `many_draws` that a report takes of it; and any `strata` that it compares the arms within."""

    @property
    def posterior(self) -> Posterior: ...

    @property
    def many_draws(self) -> Population: ...

    @property
    def strata(self) -> str: ...


class Question(NamedTuple):
    """What is compared: `judged` has it as its reward, and `sign` is 1 if more of it is better, or NaN if unknown."""

    judged: Problem
    sign: float
    control: int
    min_effect: float
    prob: float

    @classmethod
    def of(
        cls, problem: Problem, control: Hashable, outcome: Any, goal: Any, min_effect: Any, prob: float
    ) -> "Question":
        """From a user's arguments."""
        if goal not in (None, "max", "min"):
            raise BayesbandError(f'goal={goal!r} must be "max" or "min"')
        if not (is_number(min_effect) and np.isfinite(min_effect)):
            raise BayesbandError(f"min_effect={min_effect!r} must be a number, in the reward's units")
        if not isinstance(outcome, str | None):
            raise BayesbandError(
                f"outcome={outcome!r} must be the name of one outcome, or of a Deterministic"
            )
        judged = problem if outcome in (None, problem.metric.name) else problem.judged_by(outcome)
        if _has_the_same_means(judged, problem):
            judged = problem
        require_a_possible_difference("min_effect", min_effect, judged)
        sign = {"max": 1.0, "min": -1.0, None: problem.sign if judged is problem else np.nan}[goal]
        if outcome is None and sign != problem.sign:
            raise BayesbandError("goal= goes with outcome=; the reward's own goal is the bandit's")
        return cls(judged, sign, problem.arms.position(control, " as the control"), float(min_effect), prob)


def _has_the_same_means(judged: Problem, problem: Problem) -> bool:
    """Whether a quantity is the reward's own mean, under another name."""
    if judged is problem or not (judged.traits.has_mean_formula and problem.traits.has_mean_formula):
        return judged is problem
    contexts = problem.traits.probe_contexts
    theta = problem.draw_prior(len(contexts) * _PROBES, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        ours, theirs = (
            each.expected_rewards(theta, contexts.repeat(_PROBES, axis=0)) for each in (judged, problem)
        )
    return np.allclose(ours, theirs, rtol=1e-9, atol=0, equal_nan=True)


def compare(known: Known, context: np.ndarray, arms: np.ndarray, question: Question) -> pd.DataFrame:
    """A row for each of `arms` but the control."""
    problem = question.judged
    others = arms[arms != question.control]
    if not len(others):
        raise BayesbandError("there is no arm besides the control to compare")
    pairs, notes = _pairs(known, context, others, question)
    tail = max((1 - question.prob) / 2, 1e-12)
    if obstacle := _obstacle_to_lift(pairs[0], tail):
        notes.insert(0, f"no lift, since the control's mean {obstacle}")
    has_direction = not np.isnan(question.sign)
    rows = [
        (
            *pair.difference(tail),
            *([np.nan] * 3 if obstacle else pair.lift(tail)),
            pair.chance_above(question.sign, question.min_effect) if has_direction else np.nan,
            pair.shortfall(question.sign) if has_direction else np.nan,
        )
        for pair in pairs
    ]
    frame = pd.DataFrame(rows, problem.arms.index("arm")[others], list(COLUMNS))
    if frame["difference"].isna().any() or (not obstacle and frame["lift"].isna().any()):
        notes.append("a mean that a few draws dominate is left out, since it may be infinite")
    if not has_direction:
        notes.append(
            'for prob_better and expected_loss, say which way is better with goal="max" or goal="min"'
        )
    if known.strata:
        notes.append(f"the arms are compared within {known.strata}")
    frame["note"] = "; ".join(notes)
    frame.attrs = question.judged.metric.attrs() | {
        "control": str(problem.arms.values[question.control]),
        "prob": question.prob,
    }
    return frame


def chances_of_beating(
    known: Known, context: np.ndarray, problem: Problem, control: int, min_effect: float
) -> np.ndarray:
    """``prob_better`` for every arm, which is NaN for the control."""
    others = np.delete(np.arange(len(problem.arms)), control)
    pairs, _ = _pairs(known, context, others, Question(problem, problem.sign, control, min_effect, 0.95))
    return np.insert(
        np.array([pair.chance_above(problem.sign, min_effect) for pair in pairs]), control, np.nan
    )


def _pairs(
    known: Known, context: np.ndarray, others: np.ndarray, question: Question
) -> tuple[list[Pair], list[str]]:
    """The pairs, and what is approximate in them."""
    posterior = known.posterior
    judged = question.judged
    posterior.require_finite_mean(context)
    if len(others) <= _MOST_EXACT_ARMS and (marginal := _exact_marginals(posterior, context, judged.sign)):
        control = marginal(question.control)

        def chance_higher(arm: int) -> float:
            both = Arms(len(judged.arms), np.array([arm, question.control]))
            return float(assess(posterior, both, context, Stream(0)).prob_best[int(judged.sign < 0)])

        return [
            ExactPair(marginal(arm), control, functools.partial(chance_higher, arm)) for arm in others
        ], []
    points, weights, is_whole, _ = known.many_draws
    means = judged.sign * points.means(context)
    notes = [] if is_whole else [f"estimated from {len(weights):,} draws"]
    if judged.reward.expected.is_approximate:
        notes.append(SIMULATED)
    kept = weights > 0
    return [
        SampledPair(means[kept, arm], means[kept, question.control], weights[kept], is_whole)
        for arm in others
    ], notes


def _exact_marginals(
    posterior: Posterior, context: np.ndarray, sign: float
) -> Callable[[int], Marginal] | None:
    """From an arm to its mean's distribution, if the arms are independent and that is known."""
    if isinstance(posterior, Quadrature) and (grids := posterior.grids(context)):
        return lambda arm: GridMarginal(grids[arm], sign)
    if posterior.independent_arms(context) and (marginals := posterior.marginals(context)):
        return lambda arm: ConjugateMarginal(marginals, arm, sign)
    return None


def _obstacle_to_lift(pair: Pair, tail: float) -> str:
    if pair.control_quantile(min(1e-5, tail / 4)) <= 0:
        return "may be zero or negative"
    if pair.control_quantile(1e-3) < _NEAR_ZERO * pair.control_quantile(0.5):
        return "may be all but zero"
    return ""
