"""An arm's mean beside the control's: from joint draws, or for independent arms by quadrature."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.special

from bayesband.core.posterior import Marginals
from bayesband.information.tails import are_unsettled
from bayesband.posteriors.conjugate.shapes import chances_below, quantiles
from bayesband.posteriors.quadrature import means
from bayesband.posteriors.quadrature.grid import Weighed

# E g(μ) = ∫ g(quantile(Φ(z)))·φ(z) dz, by the trapezoid rule.
_SCORES = np.linspace(-7.5, 7.5, 751)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_ROUNDING = 1e-12


class SampledPair:
    def __init__(self, arm: np.ndarray, control: np.ndarray, weights: np.ndarray, is_whole: bool) -> None:
        """`is_whole` says that the points are the posterior itself."""
        self._is_whole = is_whole
        self._control = control
        self._weights = weights
        # Means that tie must not differ by rounding.
        self._differences = np.where(np.abs(arm - control) > _ROUNDING * np.abs(control), arm - control, 0.0)

    def _quantiles(self, values: np.ndarray, levels: list[float]) -> list[float]:
        return np.quantile(values, levels, weights=self._weights, method="inverted_cdf").tolist()

    def _mean(self, values: np.ndarray) -> float:
        is_unsettled = not self._is_whole and are_unsettled(values[:, None], self._weights)[0]
        return np.nan if is_unsettled else float(self._weights @ values)

    def _described(self, values: np.ndarray, tail: float) -> tuple[float, float, float]:
        lower, upper = self._quantiles(values, [tail, 1 - tail])
        return self._mean(values), lower, upper

    def control_quantile(self, level: float) -> float:
        return self._quantiles(self._control, [level])[0]

    def difference(self, tail: float) -> tuple[float, float, float]:
        return self._described(self._differences, tail)

    def lift(self, tail: float) -> tuple[float, float, float]:
        return self._described(
            self._differences / np.maximum(self._control, self.control_quantile(1e-5)), tail
        )

    def chance_above(self, sign: float, least: float) -> float:
        return min(float(self._weights @ (sign * self._differences > least + _ROUNDING * abs(least))), 1.0)

    def shortfall(self, sign: float) -> float:
        loss = float(self._weights @ np.maximum(-sign * self._differences, 0))
        return np.nan if np.isnan(self._mean(self._differences)) else loss


class Marginal(ABC):
    """One arm's mean, in the user's own sign.

    Attributes
    ----------
    nodes, weights
        A quadrature rule for its distribution.
    atoms
        The chance of each value that has one.
    """

    mean: float
    nodes: np.ndarray
    weights: np.ndarray

    def __init__(self, sign: float) -> None:
        self._sign = sign
        self.atoms: dict[float, float] = {}

    @abstractmethod
    def _signed_quantile(self, level: float) -> float: ...

    @abstractmethod
    def _signed_below(self, values: np.ndarray) -> np.ndarray: ...

    def quantile(self, level: float) -> float:
        return self._sign * self._signed_quantile(level if self._sign > 0 else 1 - level)

    def below(self, values: np.ndarray) -> np.ndarray:
        """Half of an atom lies below its own value."""
        chances = self._signed_below(self._sign * values)
        return chances if self._sign > 0 else 1 - chances

    @cached_property
    def width(self) -> float:
        return self.quantile(0.9) - self.quantile(0.1)


class ConjugateMarginal(Marginal):
    weights = _WEIGHTS

    def __init__(self, marginals: Marginals, arm: int, sign: float) -> None:
        super().__init__(sign)
        self._signed = marginals.shapes[[arm]], marginals.means[[arm]]
        self.mean = float(sign * marginals.means[arm])

    def _signed_quantile(self, level: float) -> float:
        return float(quantiles(*self._signed, level)[0])

    def _signed_below(self, values: np.ndarray) -> np.ndarray:
        return chances_below(*self._signed, values)

    @cached_property
    def nodes(self) -> np.ndarray:  # type: ignore[override]
        return np.sort(self._sign * quantiles(*self._signed, scipy.special.ndtr(_SCORES))[:, 0])


class GridMarginal(Marginal):
    def __init__(self, found: Weighed, sign: float) -> None:
        super().__init__(sign)
        self._arrays = found.mass, found.grid.mean, found.excess
        mass, signed = found.mass[found.excess > 0], found.grid.mean[found.excess > 0]
        self.nodes = sign * signed.ravel()
        self.weights = mass.ravel() / mass.sum()
        self.mean = float(self.weights @ self.nodes)
        is_flat = np.ptp(signed, axis=1) == 0
        values, which = np.unique(sign * signed[is_flat, 0], return_inverse=True)
        self.atoms = dict(zip(values, np.bincount(which, mass[is_flat].sum(axis=1)), strict=True))

    def _signed_quantile(self, level: float) -> float:
        return means.quantile(*self._arrays, level)

    def _signed_below(self, values: np.ndarray) -> np.ndarray:
        points, which = np.unique(values, return_inverse=True)
        return means.chances_below(*self._arrays, points)[which]


class ExactPair:
    def __init__(self, arm: Marginal, control: Marginal, chance_higher: Callable[[], float]) -> None:
        """`chance_higher` is P(arm > control), with half of any tie. It tells apart means that round to 0."""
        self._chance_higher = chance_higher
        self._arm = arm
        self._control = control

    def _below(self, scale: float, shift: float) -> float:
        """P(arm ≤ scale·control + shift). The nodes are the narrower one's, so that what is summed is smooth."""
        if self._arm.width >= scale * self._control.width:
            return float(self._control.weights @ self._arm.below(scale * self._control.nodes + shift))
        return float(self._arm.weights @ (1 - self._control.below((self._arm.nodes - shift) / scale)))

    def control_quantile(self, level: float) -> float:
        return self._control.quantile(level)

    def _interval(
        self, below: Callable[[float], float], combine: Callable, tail: float
    ) -> tuple[float, float]:
        """Both ends lie between the values that `combine` gives far out in the two posteriors' tails."""
        levels = tail / 4, 1 - tail / 4
        corners = [combine(self._arm.quantile(a), self._control.quantile(c)) for a in levels for c in levels]
        low, high = min(corners), max(corners)
        while below(low) > tail or below(high) < 1 - tail:
            low, high = 2 * low - high, 2 * high - low
        lower, upper = (
            scipy.optimize.brentq(
                lambda x, level: below(x) - level, low, high, (level,), 1e-13 * (high - low)
            )
            for level in (tail, 1 - tail)
        )
        return lower, upper

    def difference(self, tail: float) -> tuple[float, float, float]:
        ends = self._interval(lambda shift: self._below(1.0, shift), np.subtract, tail)
        return self._arm.mean - self._control.mean, *ends

    def lift(self, tail: float) -> tuple[float, float, float]:
        """A Normal mean's inverse has no mean, so the chance of at most 1e-5 that it is near 0 is left out."""
        nodes = self._control.nodes
        kept = nodes >= (0 if nodes.min() >= 0 else self._control.quantile(1e-5))
        kept &= nodes > 0
        inverse = np.average(1 / nodes[kept], weights=self._control.weights[kept])
        lower, upper = self._interval(lambda scale: self._below(scale, 0.0), np.divide, tail)
        return float(self._arm.mean * inverse - 1), lower - 1, upper - 1

    def chance_above(self, sign: float, least: float) -> float:
        below = self._below(1.0, sign * least) if least else 1 - self._chance_higher()
        atoms = self._control.atoms.items()
        tie = sum(chance * self._arm.atoms.get(value + sign * least, 0.0) for value, chance in atoms)
        return float(np.clip((1 - below if sign > 0 else below) - tie / 2, 0, 1))

    def shortfall(self, sign: float) -> float:
        losses = np.maximum(sign * (self._control.nodes - self._arm.nodes[:, None]), 0)
        return float(self._arm.weights @ losses @ self._control.weights)
