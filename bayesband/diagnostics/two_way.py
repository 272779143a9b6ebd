"""The two-way model g(μ_cs) = α_c + τ_s + offset_cs, for cells c (an arm at a context) in strata s.

It is fitted by quasi-likelihood (McCullagh and Nelder, 1989, chapter 9): a pull has the variance φ_c·V(μ). With the
logit link, its contrasts of two arms are close to those of Mantel and Haenszel (1959).
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.posteriors.adjusted import IDENTITY, LOGIT, Link

_PRIOR_SCALE = 3.0  # Of τ. It is too wide to shrink anything but a stratum with no events.
_MOST_STEPS = 60


class Table(NamedTuple):
    """`pulls`, `totals` of the rewards and `offsets` have the axes (cell, stratum). `dispersion` is each cell's φ."""

    link: Link
    pulls: np.ndarray
    totals: np.ndarray
    offsets: np.ndarray
    dispersion: np.ndarray

    def with_half_an_event(self) -> "Table":
        """Spread over each cell's strata, so that a cell with no event has a finite α."""
        if self.link is IDENTITY:
            return self
        shares = self.pulls / self.pulls.sum(axis=1, keepdims=True) * self.dispersion[:, None]
        return self._replace(
            totals=self.totals + shares / 2, pulls=self.pulls + shares * (self.link is LOGIT)
        )


class Fit(NamedTuple):
    """α and τ; each entry's Fisher information; and the score and the information for τ, with α profiled out."""

    cells: np.ndarray
    strata: np.ndarray
    weights: np.ndarray
    score: np.ndarray
    information: np.ndarray


def fitted(table: Table, with_strata: bool) -> Fit:
    """By Newton's method. Without strata, τ is held at 0."""
    link, pulls, totals, offsets, dispersion = table
    sizes = pulls.sum(axis=1)
    cells = link.function(totals.sum(axis=1) / sizes) - (pulls * offsets).sum(axis=1) / sizes
    strata = np.zeros(pulls.shape[1])
    precision = with_strata / _prior_variance(table)
    for _ in range(_MOST_STEPS):
        means = link.inverse(cells[:, None] + strata + offsets)
        weights = pulls * link.variance(means) / dispersion[:, None]
        residuals = (totals - pulls * means) / dispersion[:, None]
        by_cell = weights.sum(axis=1)
        shares = weights / by_cell[:, None]
        score = residuals.sum(axis=0) - residuals.sum(axis=1) @ shares - precision * strata
        information = np.diag(weights.sum(axis=0) + precision) - weights.T @ shares
        strata_step = np.linalg.solve(information, score) if with_strata else 0 * strata
        cell_step = residuals.sum(axis=1) / by_cell - shares @ strata_step
        steps = cell_step[:, None] + strata_step
        if (weights * steps**2).sum() < 1e-8:
            break
        damping = 1.0 if link is IDENTITY else max(1.0, np.abs(steps).max())
        cells = cells + cell_step / damping
        strata = strata + strata_step / damping
    return Fit(cells, strata, weights, score, information)


def _prior_variance(table: Table) -> float:
    if table.link is not IDENTITY:
        return _PRIOR_SCALE**2
    means = table.totals.sum(axis=0) / table.pulls.sum(axis=0)
    return _PRIOR_SCALE**2 * float(table.dispersion.mean() + means.var())


class Pooled(NamedTuple):
    """What the fit with τ = 0 shows.

    Attributes
    ----------
    chance
        The smaller p value of two score tests that τ is the same in every stratum. One is against any τ. With many
        strata it is weak, so the other is against just those τ that would bias a comparison: the ones that follow the
        differences between the cells' shares (Hausman, 1978).
    factor
        The distance between two cells' rows is the standard error that estimating τ adds to their contrast.
    """

    fit: Fit
    chance: float
    factor: np.ndarray


def pooled(table: Table) -> Pooled:
    fit = fitted(table, with_strata=False)
    scales, directions = np.linalg.eigh(fit.information)
    is_identified = scales > 1e-9 * fit.weights.sum()
    whitening = directions[:, is_identified] / np.sqrt(scales[is_identified])
    shares = fit.weights / fit.weights.sum(axis=1, keepdims=True)
    factor = (shares - shares[0]) @ whitening
    if not is_identified.any():
        return Pooled(fit, 1.0, factor)
    score = fit.score @ whitening
    _, sizes, contrasts = np.linalg.svd(factor, full_matrices=False)
    biasing = contrasts[sizes > 1e-6 * fit.weights.sum() ** -0.5] @ score
    chances = (float(scipy.special.chdtrc(len(each), each @ each)) for each in (score, biasing) if len(each))
    return Pooled(fit, min(chances), factor)


def bias_of_pooling(table: Table, fit: Fit, traffic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's bias b, and a factor L of its covariance L·Lᵀ by the delta method.

    With u_cs the share of a cell's own pulls that are in a stratum, and w_cs the share of the `traffic`,

        b_c = g(Σ_s u_cs·μ_cs) - g(Σ_s w_cs·μ_cs).
    """
    link = table.link
    own = table.pulls / table.pulls.sum(axis=1, keepdims=True)
    levels = fit.cells + (own * table.offsets).sum(axis=1)
    means = link.inverse(levels[:, None] + fit.strata)
    bias = np.zeros(len(means))
    gradient = np.zeros(means.shape)
    for sign, shares in ((1, own), (-1, traffic / traffic.sum(axis=1, keepdims=True))):
        average = (shares * means).sum(axis=1)
        bias += sign * link.function(average)
        gradient += sign * shares * link.variance(means) / link.variance(average)[:, None]
    # Each α falls as τ rises, by its cell's share of the information in that stratum.
    gradient -= gradient.sum(axis=1, keepdims=True) * fit.weights / fit.weights.sum(axis=1, keepdims=True)
    factor = np.linalg.solve(np.linalg.cholesky(fit.information), gradient.T)
    return bias, np.linalg.qr(factor, mode="r").T
