"""Signs that the prior and the data disagree, which is when a posterior may have a mode that tempering misses.

Tempering follows the mass from the prior by small steps. A mode far out in the prior's tail gains mass without a
particle in it, and one that the particles have left can gain it back. So there are three signs: the data could be
fitted far better than the particles fit them; a hierarchy could fit its layer far better; or the particles are far
out in the prior's tail.
"""

from functools import cached_property

import numpy as np
import scipy.special

from bayesband.core.rows import Rows, Totals
from bayesband.posteriors.smc.modes.mean_field import MeanField, climb
from bayesband.posteriors.smc.target import Target

_LEVEL = 0.01  # The chance of a false sign, which costs only time.
_LAYER_LEVEL = 0.001
_OVERWEIGHT = 100.0
_STARTS = 2
_JUDGED_ON = 32  # Particles.


class Conflict:
    """The signs, for equally weighted particles `z` from the target."""

    def __init__(self, target: Target, z: np.ndarray, rng: np.random.Generator) -> None:
        self._target = target
        self._model = target.model
        self._z = z
        self._some = z[:: max(len(z) // _JUDGED_ON, 1)]
        self._rng = rng

    def in_prior_tail(self) -> bool:
        density = self._target.density
        return bool(np.median(density.log_base(self._some)) < np.quantile(density.typical_log_base, _LEVEL))

    @np.errstate(all="ignore")
    def layer_conflicts_with_its_prior(self) -> bool:
        """Whether a layer's entries cluster on one side of their prior, whose spread has grown to reach them.

        For n standardised entries with mean m and variance v, the likelihood-ratio statistic of a new location
        and a smaller scale is n·(m² + v - 1 - log v).
        """
        hierarchy = self._target.density.hierarchy
        if hierarchy is None:
            return False
        location, scale, *_ = hierarchy.coefficients(self._some)
        offsets = (self._some[:, hierarchy.entries] - location.T) / scale.T
        moving = self._target.moving()[hierarchy.entries, 0]
        for layer in np.unique(hierarchy.layer_of[moving]):
            members = offsets[:, moving & (hierarchy.layer_of == layer)]
            variance = np.minimum(members.var(axis=1, ddof=1), 1.0) if members.shape[1] > 1 else 1.0
            statistic = members.shape[1] * (members.mean(axis=1) ** 2 + variance - 1 - np.log(variance))
            if np.median(statistic) > scipy.special.chdtri(2, _LAYER_LEVEL):
                return True
        return False

    def data_fit_better_elsewhere(self) -> bool:
        """A likelihood-ratio test of the particles, for each arm and for all the data."""
        present = np.median(self._log_likelihoods(self._some), axis=0)
        # Where no fit at all could be much better, there is no need to look for one.
        if not self._is_significant(self._saturated() - present):
            return False
        centres = self.data_fits.centre
        return len(centres) > 0 and any(map(self._is_significant, self._log_likelihoods(centres) - present))

    @cached_property
    def data_fits(self) -> MeanField:
        """Where the data point: fits to a posterior in which they count many times over."""
        rows = self._target.rows
        # An arm with fewer outcomes than parameters of its own can have an unbounded likelihood.
        outcomes = np.bincount(rows.arms, minlength=len(self._model.arms))
        bounded = (outcomes >= self._owned.sum(axis=0)) | self._outcomes_are_whole
        weighted = rows.scaled(np.where(bounded, _OVERWEIGHT, 1.0)[rows.arms])
        power = _OVERWEIGHT if self._model.density.has_other_data else 1.0
        start = MeanField.at(self._rng.choice(self._z, _STARTS), 0.2 * spread(self._z))
        return climb(self._target._replace(rows=weighted, power=power), start, self._rng)

    def own_entries(self) -> list[np.ndarray]:
        """For each arm that has any, the positions of the continuous entries that no other arm reads."""
        return [np.flatnonzero(mask) for mask in self._owned.T if mask.any()]

    @property
    def _owned(self) -> np.ndarray:
        return self._reads & (self._reads.sum(axis=1, keepdims=True) == 1)

    @property
    def _outcomes_are_whole(self) -> bool:
        return self._model.traits.has_whole_outcomes

    @cached_property
    def _reads(self) -> np.ndarray:
        """Whether a pull's likelihood changes with an entry, with the axes (entry, arm)."""
        model = self._model
        rows = self._target.rows
        arms = len(model.arms)
        reads = np.zeros((model.density.size, arms), bool)
        if model.traits.no_pull:
            return reads
        # An arm without a row borrows an outcome of 1, which most families allow.
        values = np.ones((arms, rows.values.shape[1]))
        values[rows.arms] = np.nan_to_num(rows.values, nan=1.0)
        contexts = model.traits.probe_contexts[:1].repeat(arms, axis=0)
        contexts[rows.arms] = rows.contexts
        smooth = self._target.smooth()
        z = np.tile(self._some[0], (len(smooth) + 1, 1))
        z[np.arange(len(smooth)), smooth] += 0.5 * spread(self._some)[smooth]
        scores = model.log_likelihood(
            model.density.constrain(z), Rows.once(np.arange(arms), values, contexts)
        )
        reads[smooth] = ~np.isclose(scores[:-1], scores[-1], rtol=1e-12, atol=0.0)
        return reads

    def _log_likelihoods(self, z: np.ndarray) -> np.ndarray:
        """A column for each arm's rows, and a last one for all the data."""
        model = self._model
        rows = self._target.rows
        by_arm = np.zeros((len(z), len(model.arms)))
        for piece in rows.pieces(4096):
            scores = model.log_likelihood(model.density.constrain(z), piece) * piece.weights
            np.add.at(by_arm.T, piece.arms, scores.T)
        total = by_arm.sum(axis=1)
        if model.density.has_other_data:
            total += model.density.log_rest(z)
        return np.column_stack([by_arm, total])

    def _saturated(self) -> np.ndarray:
        """An upper bound on `_log_likelihoods`: no model beats the frequencies of whole outcomes themselves."""
        rows = self._target.rows
        arms = len(self._model.arms)
        is_summed = isinstance(rows, Totals) and not self._model.traits.is_trial
        if self._model.density.has_other_data or not self._outcomes_are_whole or is_summed:
            return np.full(arms + 1, np.inf)
        cells = rows.cells()
        frequencies = rows.weights / np.bincount(cells, rows.weights)[cells]
        by_arm = np.bincount(rows.arms, scipy.special.xlogy(rows.weights, frequencies), arms)
        return np.append(by_arm, by_arm.sum())

    def _is_significant(self, gains: np.ndarray) -> bool:
        """Twice the gain of the best fit over a posterior draw is about χ², with a degree for each entry."""
        level = _LEVEL / len(gains)
        if 2 * gains[-1] > scipy.special.chdtri(len(self._target.smooth()), level):
            return True
        # Counting each arm's entries takes time, and most gains would be too small even for one entry.
        if 2 * gains[:-1].max() <= scipy.special.chdtri(1, level):
            return False
        degrees = np.maximum(self._reads.sum(axis=0), 1)
        return bool((2 * gains[:-1] > scipy.special.chdtri(degrees, level)).any())


def spread(z: np.ndarray) -> np.ndarray:
    """Each entry's standard deviation, from the quantiles so that heavy tails do not inflate it."""
    low, high = np.quantile(z, [0.16, 0.84], axis=0)
    return np.maximum((high - low) / 2, 1e-8 * (1 + np.abs(low)))
