"""Bounds that follow the size of the rewards, and not only their range: part A of `docs/theory/theorems.md`.

Their moments are measured in `bounds.constants.moments`. With a table of contexts, a factor is already the sum over
them that A7 gives.
"""

import math

from bayesband.bounds.conditions import (
    THOMPSON,
    every_arm_is_seen,
    no_contexts,
    only_its_own_arm,
    outcomes_at_once,
    single_arms,
    theorem,
)
from bayesband.bounds.ratios import RIVALS
from bayesband.bounds.theorem import Facts
from bayesband.numerics.estimate import Estimate


def _has_moments(facts: Facts) -> str:
    return facts.moment_obstacle


def _bounded_rewards(facts: Facts) -> str:
    is_bounded = facts.unit_rewards or math.isfinite(facts.greatest_reward - facts.least_reward)
    return "" if is_bounded else "it needs bounded rewards"


def _played_by_exact_ids(facts: Facts) -> str:
    """Thompson sampling can exceed A4, so other policies are not even judged against it."""
    return "" if facts.policy == "ids" and facts.exact_gains else "it needs IDS with exact gains"


def _has_contexts(facts: Facts) -> str:
    return "" if facts.has_contexts else "it is A3 where there are no contexts"


@theorem(
    "A1, second moments",
    "from the rewards' second moments",
    THOMPSON,
    outcomes_at_once,
    single_arms,
    _has_moments,
)
def second_moments(facts: Facts) -> Estimate:
    """√(2·T·G·B), where G sums the rewards' second moments and B = (Σ α^q - 1)/(q·(1 - q))."""
    return facts.moment_factor.times(math.sqrt(facts.horizon))


@theorem(
    "A4, exact IDS",
    "for exact information-directed sampling",
    ("ids",),
    outcomes_at_once,
    only_its_own_arm,
    no_contexts,
    _bounded_rewards,
    _played_by_exact_ids,
)
def exact_ids(facts: Facts) -> Estimate:
    """√(T·H(A*)·(2/3)·r·(4K·E μ_A* - Σ_a E μ_a)), for rewards that are measured from their least, within a range r."""
    best = facts.best_mean - facts.least_reward
    average = facts.average_mean - facts.least_reward
    gamma = 2 / 3 * (facts.greatest_reward - facts.least_reward) * facts.n_actions * (4 * best - average)
    return facts.prior_entropy.times(facts.horizon * max(gamma, 0.0)).root()


@theorem(
    "A5, full information",
    "from the size of the best reward, with every arm seen",
    ("thompson", "ids"),
    outcomes_at_once,
    every_arm_is_seen,
    no_contexts,
)
def full_information(facts: Facts) -> Estimate:
    """√(2·T·E[(R_A* - c)²]·H(A*)), for rewards that are at least c."""
    return facts.best_second_moment.times(facts.prior_entropy).times(2 * facts.horizon).root()


@theorem(
    "A6, bounded rewards",
    "from the rewards' range",
    THOMPSON,
    outcomes_at_once,
    single_arms,
    _bounded_rewards,
)
def bounded_rewards(facts: Facts) -> Estimate:
    """r·√(2·T·√K·(Σ √α - 1)), for rewards within a range r. Where α is not known, Σ √α ≤ √K."""
    if math.isnan(facts.range_factor.value) and facts.unit_rewards and not facts.has_contexts:
        return Estimate(math.sqrt(2 * facts.horizon * (facts.n_actions - math.sqrt(facts.n_actions))))
    return facts.range_factor.times(math.sqrt(facts.horizon))


@theorem(
    "A7, A3 at each context",
    "from the number of rivals at each context",
    RIVALS.policies,
    outcomes_at_once,
    single_arms,
    _has_contexts,
)
def rivals_by_context(facts: Facts) -> Estimate:
    """Σ_x √(2(K - 1)·σ²(x)·T·p_x·H(A*(x)))."""
    return facts.context_factor.times(math.sqrt(facts.horizon))
