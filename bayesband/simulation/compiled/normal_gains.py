"""The gain of one pull of a Normal arm among independent ones, with no new table for each outcome.

Let x = (μ_a - m)/σ be the arm's standardised mean, z the standardised outcome, and ρ their correlation. By Mehler's
(1866) formula, with the Hermite polynomials H_n scaled to unit variance, and the names of `independent`,

    P(A* = b | z) - α(b) = -Σ_{n ≥ 1} ρⁿ·H_n(z)·σ/√n·∫ H_{n-1}(x)·h_a·h_b·P    for b ≠ a

The series is short once the arm has had a few pulls.
"""

import math

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.information.exact.grid import Grid, Rule
from bayesband.information.exact.independent import Figures, arm_gain, divergence, dot
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.conjugate import normal

_MOST_CORRELATION = 0.75
_MOST_TERMS = 60
_NEGLIGIBLE = 1e-6  # Of the sum of the terms' squares.
_ROOTS = np.sqrt(np.arange(_MOST_TERMS + 2))


@kernel(sums=True)
def normal_gain(arms: ConjugateArms, arm: int, grid: Grid, rule: Rule, figures: Figures) -> float:
    """As `independent.arm_gain`."""
    alpha = figures.prob_best
    row = arms.design[arm]
    sharpness = normal.sharpness(arms.state.table, row)
    correlation = math.sqrt(1 - 1 / sharpness**2)
    if correlation > _MOST_CORRELATION or alpha[arm] == 0 or figures.covariance[arm, arm] == 0:
        return arm_gain(arms, arm, grid, rule, figures)
    terms = np.empty((_MOST_TERMS, len(alpha)))
    count = _fill_terms(arm, correlation, grid, figures, terms)

    scores, logs = normal.standard_outcomes(sharpness, rule.precise)
    changes = np.empty(len(alpha))
    gain = 0.0
    total = 0.0
    for outcome in range(len(scores)):
        _sum_the_series(terms[:count], scores[outcome], changes)
        chance = math.exp(logs[outcome])
        total += chance
        for best in range(len(alpha)):
            if alpha[best] > 0:
                gain += chance * alpha[best] * divergence(changes[best] / alpha[best])
    return gain / total


@kernel(allocates=False, inline=True, sums=True)
def _fill_terms(arm: int, correlation: float, grid: Grid, figures: Figures, terms: np.ndarray) -> int:
    """The coefficients of H_n(z), with the axes (n - 1, b). Returns how many there are."""
    alpha = figures.prob_best
    live = grid.cdf.shape[1]
    nodes = grid.nodes[0, grid.nodes.shape[1] - live :]
    centre = figures.shapes[arm, 0]
    inverse_spread = math.sqrt(figures.shapes[arm, 1])
    product = grid.work[1, :live]
    hazard = grid.hazard[arm]
    weighted = grid.work[3, :live]  # H_{n-1}(x)·h_a·P
    earlier = grid.work[4, :live]
    for node in range(live):
        weighted[node] = product[node] * hazard[node]
        earlier[node] = 0.0
    power = 1 / inverse_spread
    squares = 0.0
    previous = math.inf
    for n in range(1, _MOST_TERMS + 1):
        power *= correlation
        own = 0.0
        size = 0.0
        for best in range(len(alpha)):
            term = 0.0
            if best != arm and alpha[best] > 0:
                term = -power / _ROOTS[n] * dot(weighted, grid.hazard[best])
                size += term * term / alpha[best]
            terms[n - 1, best] = term
            own -= term
        terms[n - 1, arm] = own
        size += own * own / alpha[arm]
        squares += size
        if size + correlation**2 * previous < _NEGLIGIBLE * squares:  # One term may be small by chance.
            break
        previous = size
        rise = inverse_spread / _ROOTS[n]
        fall = _ROOTS[n - 1] / _ROOTS[n]
        for node in range(live):
            following = rise * (nodes[node] - centre) * weighted[node] - fall * earlier[node]
            earlier[node] = weighted[node]
            weighted[node] = following
    return n


@kernel(allocates=False, inline=True, sums=True)
def _sum_the_series(terms: np.ndarray, score: float, changes: np.ndarray) -> None:
    for best in range(len(changes)):
        changes[best] = 0.0
    earlier = 0.0
    hermite = 1.0
    for n in range(1, len(terms) + 1):
        earlier, hermite = hermite, (score * hermite - _ROOTS[n - 1] * earlier) / _ROOTS[n]
        for best in range(len(changes)):
            changes[best] += hermite * terms[n - 1, best]
