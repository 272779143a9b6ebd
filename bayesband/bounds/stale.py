"""Bounds with batches and delays: part D of `docs/theory/theorems.md`. L is `Facts.lag`."""

from collections.abc import Callable

from bayesband.bounds import conditions, ratios, width
from bayesband.bounds.conditions import THOMPSON, Condition, Statement
from bayesband.bounds.theorem import Facts, Theorem
from bayesband.numerics.estimate import Estimate


def _plus_the_lag(name: str, title: str, prompt: Callable[[Facts], Estimate], *needs: Condition) -> Statement:
    """D1: the bound with no lag, plus L·S. It is proved for A3 and B1 alone."""

    def formula(facts: Facts) -> Estimate:
        return prompt(facts).plus(facts.staleness_cost.times(facts.lag))

    return Statement(
        f"D1, {name}",
        f"{title}, plus a cost for the lag",
        THOMPSON,
        (conditions.no_contexts, *needs),
        formula,
    )


def _in_chains(prompt: ratios.RatioTheorem) -> Statement:
    """D2: √((L + 1)·T·Γ·H(A*)), for any proved Γ."""

    def formula(facts: Facts) -> Estimate:
        return prompt.bound(facts).times((facts.lag + 1) ** 0.5)

    return Statement(
        f"D2, with {prompt.name}",
        f"{prompt.title}, scaled for the lag",
        prompt.policies,
        (prompt.gamma_obstacle,),
        formula,
    )


STALE: tuple[Theorem, ...] = (
    _plus_the_lag(
        "with A3", ratios.RIVALS.title, ratios.RIVALS.bound, conditions.single_arms, conditions.sub_gaussian
    ),
    _plus_the_lag(
        "with B1",
        "from the posterior's variances",
        width.posterior_variances,
        conditions.only_its_own_arm,
        width.light_conjugate_arms,
    ),
    _plus_the_lag(
        "with B1's closed form",
        width.prior_variances.title,
        width.prior_variances.bound,
        conditions.only_its_own_arm,
        width.independent_arms,
    ),
    *map(_in_chains, (*ratios.CLASSICAL, ratios.RIVALS)),
)
