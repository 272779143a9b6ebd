"""A bound for any policy, and so for approximate inference: part H of `docs/theory/theorems.md`.

    E[Regret] ≤ √(2Kσ²·T·H(A*)) + Σ_t E[r_t·‖√α_t - √π_t‖₂]

The sum is measured under the reference engine, by `information.hellinger`. It is 0 for exact Thompson sampling.
"""

import math

from bayesband.bounds import conditions
from bayesband.bounds.ratios import K_ACTIONS
from bayesband.bounds.theorem import Facts
from bayesband.bounds.wording import engine_name
from bayesband.numerics.estimate import Estimate

CONDITIONS = conditions.fixed_parameters, conditions.single_arms, conditions.sub_gaussian


def _is_measured(facts: Facts) -> str:
    return (
        "it needs runs with a reference, and with information"
        if math.isnan(facts.hellinger_term.value)
        else ""
    )


class _AnyPolicy:
    name = "H, any policy"
    title = "for any policy"

    def problem_obstacle(self, facts: Facts) -> str:
        return conditions.first_obstacle((*CONDITIONS, _is_measured), facts)

    def play_obstacles(self, facts: Facts) -> list[str]:
        engine = engine_name(facts.reference, facts.exact_reference)
        inexact = f"The proof needs the exact posterior to measure under; the reference is {engine}."
        return [inexact] * (not facts.exact_reference) + conditions.obstacles_in_the_world(facts)

    def bound(self, facts: Facts) -> Estimate:
        return K_ACTIONS.bound(facts).plus(facts.hellinger_term)


ANY_POLICY = _AnyPolicy()
