"""The joint posterior of the arms' signed mean rewards, for many runs at once: exactly, or from weighted draws.

Every array has the runs as its first axis, and the arms as its last. A live agent is one run.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from bayesband.core.posterior import Population, Posterior
from bayesband.information.exact import differences
from bayesband.information.exact.grid import FAST, PRECISE, Rule
from bayesband.numerics.kernels import kernel
from bayesband.numerics.ties import least_tie
from bayesband.posteriors.conjugate.shapes import chances_below, quantiles

DRAWS_AT_A_LOOK = 4000
_ROUNDING = 1e-12
_SPARE_DRAWS = 20_000


class Best(NamedTuple):
    """Among each run's open arms. A closed arm has no chance of being best, and an infinite regret."""

    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray


class Tails(NamedTuple):
    """The chances of being strictly below a value, and strictly above it."""

    below: np.ndarray
    above: np.ndarray


class Means(Protocol):
    @property
    def mean(self) -> np.ndarray: ...

    def take(self, runs: np.ndarray) -> Self: ...

    def best(self, is_open: np.ndarray) -> Best:
        """Each run must have an open arm."""

    def tails(self, value: float | np.ndarray, control: int | None = None) -> Tails:
        """Of each arm's mean, or of its difference from the control's. The control's own entry means nothing."""

    def within(self, is_open: np.ndarray, margin: float) -> np.ndarray:
        """The chance that a run's open arms are all within `margin` of each other."""


def means_of(
    posterior: Posterior, context: np.ndarray, draws: Callable[[], Population], precise: bool
) -> Means:
    """For one run. `draws` serve unless the arms are independent and conjugate."""
    if posterior.independent_arms(context) and (marginals := posterior.marginals(context)):
        return IndependentMeans(marginals.shapes[None], marginals.means[None], PRECISE if precise else FAST)
    points, weights, *_ = draws()
    return DrawnMeans(np.ascontiguousarray(points.means(context))[None], weights[None])


class DrawnMeans(NamedTuple):
    """`values` has the axes (run, draw, arm), and each run's `weights` sum to 1."""

    values: np.ndarray
    weights: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return np.einsum("rd,rda->ra", self.weights, self.values)

    def take(self, runs: np.ndarray) -> Self:
        return type(self)(self.values[runs], self.weights[runs])

    def best(self, is_open: np.ndarray) -> Best:
        mean = self.mean
        prob_best, highest = _highest(self.values, self.weights, is_open)
        return Best(mean, prob_best, np.where(is_open, np.maximum(highest[:, None] - mean, 0), np.inf))

    def tails(self, value: float | np.ndarray, control: int | None = None) -> Tails:
        levels = np.full((len(self.values), self.values.shape[2]), value, float)
        return Tails(*_tails(self.values, self.weights, levels, -1 if control is None else control))

    def within(self, is_open: np.ndarray, margin: float) -> np.ndarray:
        return _within(self.values, self.weights, is_open, margin * (1 + _ROUNDING))


@kernel(entry=True)
def _highest(values: np.ndarray, weights: np.ndarray, is_open: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each open arm's chance of being the highest, with ties shared; and the mean of the highest."""
    chances, highest = np.zeros(is_open.shape), np.zeros(len(values))
    for run in range(len(values)):
        arms = np.flatnonzero(is_open[run])
        for draw in range(values.shape[1]):
            top = -np.inf
            for arm in arms:
                top = max(top, values[run, draw, arm])
            least = least_tie(top)
            tied = 0
            for arm in arms:
                tied += values[run, draw, arm] >= least
            for arm in arms:
                chances[run, arm] += weights[run, draw] / tied * (values[run, draw, arm] >= least)
            highest[run] += weights[run, draw] * top
    return chances, highest


@kernel(entry=True)
def _tails(values: np.ndarray, weights: np.ndarray, levels: np.ndarray, control: int) -> np.ndarray:
    found = np.zeros((2, *levels.shape))
    for run in range(len(values)):
        for draw in range(values.shape[1]):
            base = values[run, draw, control] if control >= 0 else 0.0
            for arm in range(values.shape[2]):
                excess = values[run, draw, arm] - base - levels[run, arm]
                rounding = _ROUNDING * (abs(base) + abs(levels[run, arm]))
                found[0, run, arm] += weights[run, draw] * (excess < -rounding)
                found[1, run, arm] += weights[run, draw] * (excess > rounding)
    return found


@kernel(entry=True)
def _within(values: np.ndarray, weights: np.ndarray, is_open: np.ndarray, margin: float) -> np.ndarray:
    chances = np.zeros(len(values))
    for run in range(len(values)):
        arms = np.flatnonzero(is_open[run])
        for draw in range(values.shape[1]):
            low, high = np.inf, -np.inf
            for arm in arms:
                low = min(low, values[run, draw, arm])
                high = max(high, values[run, draw, arm])
            chances[run] += weights[run, draw] * (high - low <= margin)
    return chances


class IndependentMeans(NamedTuple):
    """Conjugate arms, by the `shapes` of `posteriors.conjugate.shapes`. Draws serve a run that no grid can hold."""

    shapes: np.ndarray
    mean: np.ndarray
    rule: Rule

    def take(self, runs: np.ndarray) -> Self:
        return type(self)(self.shapes[runs], self.mean[runs], self.rule)

    def best(self, is_open: np.ndarray) -> Best:
        found = Best(self.mean, np.where(is_open, np.nan, 0.0), np.full(is_open.shape, np.inf))
        differences.fill_best(self.shapes, self.mean, is_open, tuple(self.rule), *found[1:])
        for run in np.flatnonzero(np.isnan(found.prob_best).any(axis=1)).tolist():
            _, found.prob_best[run], found.regret[run] = self._drawn(run).best(is_open[run, None])
        return found

    def tails(self, value: float | np.ndarray, control: int | None = None) -> Tails:
        levels = np.full(self.mean.shape, value, float)
        if control is None:
            below = chances_below(self.shapes.reshape(-1, 4), self.mean.ravel(), levels.ravel())
            return Tails(below.reshape(levels.shape), 1 - below.reshape(levels.shape))
        above = np.full(levels.shape, np.nan)
        above[:, control] = 0.0
        differences.fill_above(self.shapes, control, levels, tuple(self.rule), above)
        for run in np.flatnonzero(np.isnan(above).any(axis=1)).tolist():
            above[run] = self._drawn(run).tails(levels[run], control).above
        return Tails(1 - above, above)

    def within(self, is_open: np.ndarray, margin: float) -> np.ndarray:
        chances = np.full(len(is_open), np.nan)
        differences.fill_within(self.shapes, is_open, margin, tuple(self.rule), chances)
        for run in np.flatnonzero(np.isnan(chances)).tolist():
            [chances[run]] = self._drawn(run).within(is_open[run, None], margin)
        return chances

    def _drawn(self, run: int) -> DrawnMeans:
        """A Latin hypercube sample."""
        levels = (np.arange(_SPARE_DRAWS) + 0.5) / _SPARE_DRAWS
        values = np.random.default_rng(0).permuted(
            quantiles(self.shapes[run], self.mean[run], levels), axis=0
        )
        return DrawnMeans(values[None], np.full((1, _SPARE_DRAWS), 1 / _SPARE_DRAWS))
