"""Bounds that follow the dimension d of the means, however many actions there are: part E of `docs/theory/theorems.md`.

v is at least the prior variance of any action's mean, and s² is the noise's.
"""

import math

import numpy as np
import scipy.special

from bayesband.bounds.conditions import THOMPSON, no_contexts, outcomes_at_once, theorem
from bayesband.bounds.theorem import Facts
from bayesband.numerics.estimate import Estimate

_BLURS = np.geomspace(1e-14, 1e4, 1801)  # The values of τ to try.


def _linear_gaussian(facts: Facts) -> str:
    is_met = facts.noise_variance > 0 and facts.action_variance.value > 0
    return (
        "" if is_met else "it needs one arm or vector a round, under a linear-Gaussian model with one noise"
    )


@theorem(
    "E1(b), linear-Gaussian", "for a linear-Gaussian model", THOMPSON, outcomes_at_once, _linear_gaussian
)
def gaussian_tails(facts: Facts) -> Estimate:
    """s·√(d·T·Λ) + s·k·(ρ·Λ + T·Y·E(χ_d - ρ)₊) at the best ρ, where

    Y = log(1 + v/s²)        Λ = d·log(1 + T·v/(d·s²))        k = (√v/s - √Y)/Y
    """
    d = facts.dimension
    v = facts.action_variance.value
    first = math.log1p(v / facts.noise_variance)
    total = d * math.log1p(facts.horizon * v / (d * facts.noise_variance))
    s = math.sqrt(facts.noise_variance)
    k = (math.sqrt(v) / s - math.sqrt(first)) / first
    chance = min(1.0, total / (facts.horizon * first))
    rho = math.sqrt(scipy.special.chdtri(d, chance))
    mean = math.sqrt(2) * math.exp(math.lgamma((d + 1) / 2) - math.lgamma(d / 2))
    excess = mean * scipy.special.chdtrc(d + 1, rho**2) - rho * chance
    return Estimate(
        s * math.sqrt(d * facts.horizon * total) + s * k * (rho * total + facts.horizon * first * excess)
    )


def _sigma2(facts: Facts) -> float:
    return facts.sigma2 if math.isnan(facts.ball_sigma2) else facts.ball_sigma2


def _other_priors(facts: Facts) -> str:
    is_met = (
        math.isnan(facts.noise_variance) and facts.action_variance.value > 0 and math.isfinite(_sigma2(facts))
    )
    return (
        ""
        if is_met
        else "it needs means in fewer dimensions than there are actions, and sub-Gaussian rewards"
    )


@theorem(
    "E2, any prior on a linear mean",
    "for linear means under any prior",
    THOMPSON,
    outcomes_at_once,
    no_contexts,
    _other_priors,
)
def any_prior(facts: Facts) -> Estimate:
    """d·√(σ²·T·log(1 + 1/τ)) + T·√(v·d·τ/(1 + τ)), at the best τ. This is E2 where θ is scaled to unit covariance."""
    d = facts.dimension
    learning = d * np.sqrt(_sigma2(facts) * facts.horizon * np.log1p(1 / _BLURS))
    blurring = facts.horizon * np.sqrt(d * _BLURS / (1 + _BLURS))
    spread = facts.action_variance.root()
    best = int((learning + spread.value * blurring).argmin())
    return spread.times(float(blurring[best])).plus(Estimate(float(learning[best])))
