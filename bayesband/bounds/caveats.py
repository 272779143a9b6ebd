"""What a reader must know before any figure of a bound check."""

import math

import pandas as pd

from bayesband.bounds import any_policy, classical
from bayesband.bounds.conditions import first_obstacle
from bayesband.bounds.runs import Kind
from bayesband.bounds.tightest import violated
from bayesband.formatting import number
from bayesband.numerics.estimate import Estimate


def of_the_cover(kinds: list[Kind], theorems: pd.DataFrame) -> list[str]:
    """Why the classical theorem, or every theorem, does not cover the runs. `theorems` have the fewest obstacles."""
    if theorems.empty:
        reasons = [each for kind in kinds for each in classical.why_no_gamma(kind.facts) + why_no_other(kind)]
        return [" ".join(["No bound is proved for this problem.", *dict.fromkeys(reasons)])]
    if not theorems["applies"].any():
        obstacles = theorems["obstacles"].iloc[0]
        return [f"No bound is proved for these runs, so those below are only for comparison. {obstacles}"]
    if any(classical.least_gamma(kind.facts) is None for kind in kinds):
        reasons = [each for kind in kinds for each in classical.why_no_gamma(kind.facts)]
    else:
        reasons = [each for kind in kinds for each in classical.obstacles(kind.facts)]
    lead = "The classical bound does not cover these runs, but the tightest bound below does."
    return [" ".join([lead, *dict.fromkeys(reasons)])] if reasons else []


def why_no_other(kind: Kind) -> list[str]:
    """What keeps the problem from the theorems that need no Γ."""
    facts = kind.facts
    found = list(kind.gaps)
    if facts.moment_obstacle:
        found.append(f"The rewards' second moments give no bound: {facts.moment_obstacle}.")
    return found


def of_violations(theorems: pd.DataFrame) -> list[str]:
    return [
        f"The regret is ABOVE the {row['name']}, {number(row['bound'], digits=3)}, which is proved for these runs."
        for _, row in violated(theorems).iterrows()
    ]


def of_the_lower_bound(regret: Estimate, lower: Estimate) -> list[str]:
    if not regret.value < lower.value - 4 * math.hypot(regret.error, lower.error):
        return []
    return [
        "The regret is below what any policy can reach. Either these runs missed the rare cases that carry it, as "
        "few runs of a nearly decided experiment do, or the policy knows more than its outcomes."
    ]


def would_gain_from_a_reference(kinds: list[Kind], theorems: pd.DataFrame) -> bool:
    """Whether no theorem covers the runs as they are, and that for any policy could bound them."""
    return not theorems["applies"].any() and all(
        facts.truth == "prior"
        and not (facts.reference or facts.samples_contexts or first_obstacle(any_policy.CONDITIONS, facts))
        and math.isfinite(facts.prior_entropy.value)
        for facts, *_ in kinds
    )
