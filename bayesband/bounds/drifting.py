"""Bounds under drift: part F of `docs/theory/theorems.md`. Regret is against each round's best action."""

import functools
import math

import numpy as np
import scipy.special

from bayesband.bounds import conditions, ratios
from bayesband.bounds.conditions import THOMPSON, Statement
from bayesband.bounds.theorem import Facts, Theorem
from bayesband.numerics.estimate import Estimate


def _over_the_path(ratio: ratios.RatioTheorem) -> Statement:
    """F1 (Min and Russo, 2023): √(Σ_t Γ_t · H(A*_1, …, A*_T)). The facts hold that entropy, and the mean of σ_t²."""
    needs = conditions.outcomes_at_once, conditions.no_contexts, ratio.gamma_obstacle
    return Statement(
        f"F1, with {ratio.name}",
        f"{ratio.title}, under drift",
        ratio.policies,
        needs,
        ratio.bound,
        conditions.modelled_drift,
    )


def _are_random_walks(facts: Facts) -> str:
    return "it needs independent Gaussian random walks" if math.isnan(facts.walk_step) else ""


@functools.cache
def squared_maximum(arms: int) -> float:
    """κ = E max(0, Z_1, …, Z_K)² = ∫ 2z·(1 - Φ(z)^K) dz over z > 0."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    z = 6 * (nodes + 1)
    return float(6 * weights @ (2 * z * -np.expm1(arms * scipy.special.log_ndtr(z))))


def random_walks(facts: Facts) -> Estimate:
    """F2: T·√(κ·(y + √(y² + 4·y·s²))/2), with y = K·(v₀/T + q/n). `walk_step` is q/n, for n rounds in a step."""
    y = facts.n_items * (facts.walk_start / facts.horizon + facts.walk_step)
    variance = (y + math.sqrt(y**2 + 4 * y * facts.walk_noise)) / 2
    return Estimate(facts.horizon * math.sqrt(squared_maximum(int(facts.n_items)) * variance))


DRIFTING: tuple[Theorem, ...] = (
    *map(_over_the_path, (ratios.K_ACTIONS, ratios.AFFINE_MEANS, ratios.FULL_INFORMATION)),
    Statement(
        "F2, Gaussian random walks",
        "for Gaussian random walks",
        THOMPSON,
        (conditions.outcomes_at_once, conditions.only_its_own_arm, _are_random_walks),
        random_walks,
        conditions.modelled_drift,
    ),
)
