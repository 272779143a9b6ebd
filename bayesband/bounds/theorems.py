"""Every upper bound. A theorem is one entry here, and one section of `docs/theory/theorems.md`."""

from bayesband.bounds import linear, rare, ratios, width
from bayesband.bounds.any_policy import ANY_POLICY
from bayesband.bounds.drifting import DRIFTING
from bayesband.bounds.stale import STALE
from bayesband.bounds.theorem import Facts, Theorem

THEOREMS: tuple[Theorem, ...] = (
    *ratios.CLASSICAL,
    rare.second_moments,
    ratios.RIVALS,
    rare.exact_ids,
    rare.full_information,
    rare.bounded_rewards,
    rare.rivals_by_context,
    width.prior_variances,
    width.posterior_tails,
    width.cascades,
    linear.gaussian_tails,
    linear.any_prior,
    ANY_POLICY,
)


def theorems_for(problems: list[Facts]) -> tuple[Theorem, ...]:
    """With no lag, the theorems for batches and delays would only repeat the others."""
    if any(facts.drift != "none" for facts in problems):
        return DRIFTING
    return (*STALE, ANY_POLICY) if any(facts.is_stale for facts in problems) else THEOREMS
