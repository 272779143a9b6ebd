"""Bounds from how fast the posteriors of independent arms narrow: part B of `docs/theory/theorems.md`.

An arm's *state* is its posterior after n pulls, whose law is the same under every policy. A run uses each pair of an
arm and an n < T at most once, and T pairs in all. So it can meet no more than the *top sum*: the sum of a quantity over
the T largest of those K·T states, on average.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.bounds.conditions import THOMPSON, no_contexts, only_its_own_arm, outcomes_at_once, theorem
from bayesband.bounds.constants.least_regret import spread_pulls
from bayesband.bounds.theorem import ArmPriors, Facts
from bayesband.numerics.estimate import UNKNOWN, Estimate, mean_and_error
from bayesband.posteriors.conjugate.laws import LAWS, Law, selected

_STATES = 8192
_LEAST_STATES = 16  # For each arm.
_BATCHES = 8
_SHARES_OF_THE_WIDTH = (1.0, 0.67, 0.45, 0.3)  # The values of ε to try, in units of √top(v)/K.
_NEWTON_STEPS = 100


def independent_arms(facts: Facts) -> str:
    return "" if facts.arms else "it needs arms that are provably independent, with means of finite variance"


def light_conjugate_arms(facts: Facts) -> str:
    """Draws would fall short of a heavy tail's variances."""
    is_met = facts.arms and facts.arms.law and law_of(facts.arms).order() > 4
    return "" if is_met else "it needs independent conjugate arms, whose means have four finite moments"


def law_of(arms: ArmPriors) -> Law:
    return LAWS[arms.law](*map(np.array, arms.parameters))


def total_variance(arms: ArmPriors, horizon: int) -> Estimate:
    """Σ_a Σ_{n<T} Var(μ_a)·n₀/(n₀ + n), which is at least the sum of E v over all the states.

    Each term is the error of the best linear estimate after n pulls (Bühlmann, 1967), and is E v for a conjugate arm.
    """
    worth = np.array(arms.pulls)
    exact = scipy.special.digamma(worth + horizon) - scipy.special.digamma(worth + 1)
    # The difference loses its digits where n₀ is large, and the integral that bounds it is then as good.
    later = np.where(worth < 1e6, exact, np.log1p((horizon - 1) / np.maximum(worth, 1)))
    total = float(np.array(arms.variances) @ (1 + worth * later))
    return Estimate(total, total * arms.relative_error) if math.isfinite(total) else UNKNOWN


class _States(NamedTuple):
    """Simulated states in independent batches, with the axes (batch, state). The `weights` sum to about K·T."""

    posteriors: Law
    weights: np.ndarray
    horizon: int

    def top_sum(self, values: np.ndarray) -> Estimate:
        """The least of λ·T + Σ weight·(value - λ)₊. Any λ gives a bound."""
        order = np.argsort(-values, axis=None)
        last = int(np.searchsorted(self.weights.flat[order].cumsum(), self.horizon))
        level = values.flat[order[min(last, len(order) - 1)]]
        sums = level * self.horizon + _BATCHES * (self.weights * np.maximum(values - level, 0)).sum(axis=1)
        return mean_and_error(sums)


@functools.lru_cache(maxsize=8)
def _states(arms: ArmPriors, horizon: int, effort: float) -> _States | None:
    """None if they fall short of the variance that is known exactly, as when a rare reward carries it."""
    rng = np.random.default_rng(0)
    law = law_of(arms)
    count = len(arms.pulls)
    each = math.ceil(max(_STATES * effort / count, _LEAST_STATES) / _BATCHES)
    strata = [spread_pulls(horizon, np.full(each, worth), rng) for worth in arms.pulls * _BATCHES]
    pulls, weights = np.array(strata).transpose(1, 0, 2).reshape(2, _BATCHES, -1)
    weights /= each * _BATCHES
    _, posteriors = selected(law, np.tile(np.arange(count).repeat(each), (_BATCHES, 1))).after(pulls, rng)
    is_resolved = (weights * posteriors.variance()).sum() >= 0.85 * total_variance(arms, horizon).value
    return _States(posteriors, weights, horizon) if is_resolved else None


def top_variance(facts: Facts) -> Estimate:
    """W: the top sum of v, the posterior variance of an arm's mean."""
    assert facts.arms is not None
    states = _states(facts.arms, facts.horizon, facts.effort)
    return states.top_sum(states.posteriors.variance()) if states else UNKNOWN


def margins(posteriors: Law, excess: float, start: np.ndarray) -> np.ndarray:
    """For each posterior, a c with E(μ - Eμ - c)₊ ≤ `excess`; infinite where none was found.

    The left side is convex and falling, so Newton's steps from a `start` that is too low stay too low. They aim a
    little past the answer, and each stops once the inequality holds.
    """
    flat = selected(posteriors, np.ones(start.shape, bool))
    found = start.flatten()
    unmet = np.arange(len(found))
    for _ in range(_NEWTON_STEPS):
        some = selected(flat, unmet)
        chance, present = some.above(some.mean() + found[unmet])
        is_unmet = ~(present <= excess)
        unmet = unmet[is_unmet]
        if not len(unmet):
            break
        found[unmet] += (present[is_unmet] - 0.995 * excess) / np.maximum(chance[is_unmet], 1e-300)
    found[unmet] = np.inf
    return found.reshape(start.shape)


@functools.lru_cache(maxsize=256)
def _least_over_excesses(arms: ArmPriors, horizon: int, effort: float) -> Estimate:
    if (states := _states(arms, horizon, effort)) is None:
        return UNKNOWN
    count = len(arms.pulls)
    unit = math.sqrt(states.top_sum(states.posteriors.variance()).value / horizon) / count
    found = np.full(states.weights.shape, -unit)
    bounds = []
    for share in _SHARES_OF_THE_WIDTH:
        found = margins(states.posteriors, share * unit, found)
        if not np.isfinite(found).all():
            break
        bounds.append(states.top_sum(found).plus(Estimate(horizon * count * share * unit)))
    return min(bounds, default=UNKNOWN)


_USUAL = outcomes_at_once, only_its_own_arm, no_contexts


def posterior_variances(facts: Facts) -> Estimate:
    """B1: √((K - 1)·T·W). It serves only under a lag, since B2 is tighter without one."""
    return top_variance(facts).times((facts.n_actions - 1) * facts.horizon).root()


@theorem("B1, closed form", "from the prior's variances", THOMPSON, *_USUAL, independent_arms)
def prior_variances(facts: Facts) -> Estimate:
    """The same, with the sum over all the states in place of W."""
    assert facts.arms is not None
    return total_variance(facts.arms, facts.horizon).times((facts.n_actions - 1) * facts.horizon).root()


@theorem("B2, posterior tails", "from the posterior's tails", THOMPSON, *_USUAL, light_conjugate_arms)
def posterior_tails(facts: Facts) -> Estimate:
    """T·K·ε plus the top sum of the `margins` c, for the best of a few ε."""
    return _least_over_excesses(facts.arms, facts.horizon, facts.effort)


def _cascade_of_beta_items(facts: Facts) -> str:
    return "" if facts.is_cascade and facts.arms else "it needs a cascade of independent Beta items"


@theorem("C2, cascades", "for cascades", THOMPSON, outcomes_at_once, no_contexts, _cascade_of_beta_items)
def cascades(facts: Facts) -> Estimate:
    """√(N·T·W) for N items, with W in its closed form."""
    assert facts.arms is not None
    return total_variance(facts.arms, facts.horizon).times(facts.n_items * facts.horizon).root()
