"""Independent conjugate arms, many at a time in NumPy: what each arm's posterior will be after n more pulls.

A law is four arrays with an entry for each arm, so runs can store it. μ is the arm's mean reward, signed so that more
is better. The bounds that rest on posterior width, and the lower bound, simulate these.
"""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import special

Array = np.ndarray
_LARGEST_COUNT = 1e15  # NumPy draws no Poisson count far above this.


class Law(Protocol):
    def __iter__(self) -> Any: ...

    def mean(self) -> Array: ...

    def variance(self) -> Array:
        """Of μ. It is infinite where `order` is at most 2."""

    def pulls(self) -> Array:
        """The number of pulls that it is worth."""

    def order(self) -> float:
        """μ, and a reward's standard deviation, have every moment below this order."""

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, Self]:
        """Draw μ and so many outcomes. Gives μ, and the posterior."""

    def above(self, level: Array) -> tuple[Array, Array]:
        """P(μ > level), and E(μ - level)₊."""


def _with_excess(chance: Array, covariance: Array, mean: Array, level: Array) -> tuple[Array, Array]:
    """E(μ - level)₊ = Cov(μ, 1{μ > level}) + (Eμ - level)·P(μ > level). Stein's identity gives the covariance."""
    return chance, np.maximum(covariance + (mean - level) * chance, 0.0)


class Rates(NamedTuple):
    """μ = sign·trials·p, with p ~ Beta(a, b). A pull is Binomial(trials, p)."""

    a: Array
    b: Array
    trials: Array
    sign: Array

    def mean(self) -> Array:
        return self.sign * self.trials * self.a / (self.a + self.b)

    def variance(self) -> Array:
        total = self.a + self.b
        return self.trials**2 * self.a * self.b / (total**2 * (total + 1))

    def pulls(self) -> Array:
        return (self.a + self.b) / self.trials

    def order(self) -> float:
        return np.inf

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, "Rates"]:
        p = rng.beta(self.a, self.b)
        trials = np.minimum(pulls * self.trials, _LARGEST_COUNT).astype(np.int64)
        successes = rng.binomial(trials, p)
        return self.sign * self.trials * p, self._replace(
            a=self.a + successes, b=self.b + (trials - successes)
        )

    def above(self, level: Array) -> tuple[Array, Array]:
        a, b = self.a, self.b
        p = np.clip(self.sign * level / self.trials, 0, 1)
        is_gain = self.sign > 0
        chance = special.betainc(
            np.where(is_gain, b, a), np.where(is_gain, a, b), np.where(is_gain, 1 - p, p)
        )
        density = np.exp(special.xlogy(a, p) + special.xlog1py(b, -p) - special.betaln(a, b))
        return _with_excess(chance, self.trials * density / (a + b), self.mean(), level)


class Measurements(NamedTuple):
    """μ = sign·m, with m ~ Normal(centre, 1/precision). A pull is Normal(m, noise²)."""

    centre: Array
    precision: Array
    noise: Array
    sign: Array

    def mean(self) -> Array:
        return self.sign * self.centre

    def variance(self) -> Array:
        return 1 / self.precision

    def pulls(self) -> Array:
        return self.precision * self.noise**2

    def order(self) -> float:
        return np.inf

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, "Measurements"]:
        added = pulls / self.noise**2
        precision = self.precision + added
        centre = rng.normal(self.centre, np.sqrt(added / (self.precision * precision)))
        return self.sign * rng.normal(centre, precision**-0.5), self._replace(
            centre=centre, precision=precision
        )

    def above(self, level: Array) -> tuple[Array, Array]:
        score = (level - self.mean()) * np.sqrt(self.precision)
        covariance = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi * self.precision)
        return _with_excess(special.ndtr(-score), covariance, self.mean(), level)


class UnknownNoise(NamedTuple):
    """μ is the signed mean. A pull is Normal(μ, v), with v ~ InverseGamma(a, b) and μ ~ Normal(centre, v/weight)."""

    centre: Array
    weight: Array
    a: Array
    b: Array

    def mean(self) -> Array:
        return self.centre

    def variance(self) -> Array:
        return _ratio(self.b / self.weight, self.a - 1)

    def pulls(self) -> Array:
        return self.weight

    def order(self) -> float:
        return 2 * self.a.min()

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, "UnknownNoise"]:
        """Given v, the rise in b is v·χ²(pulls)/2, of which one degree of freedom also moves the centre."""
        noise = self.b / rng.gamma(self.a)
        weight = self.weight + pulls
        surprise = rng.standard_normal(noise.shape) * (pulls > 0)
        centre = self.centre + surprise * np.sqrt(noise * pulls / (self.weight * weight))
        rise = noise * (surprise**2 / 2 + rng.gamma(np.maximum(pulls - 1, 0) / 2, size=noise.shape))
        mean = rng.normal(centre, np.sqrt(noise / weight))
        return mean, UnknownNoise(centre, weight, self.a + pulls / 2, self.b + rise)

    def above(self, level: Array) -> tuple[Array, Array]:
        scale = np.sqrt(2 * self.b / self.weight)
        score = (level - self.centre) / scale
        density = np.exp((0.5 - self.a) * np.log1p(score**2) - special.betaln(self.a, 0.5))
        chance = special.stdtr(2 * self.a, -score * np.sqrt(2 * self.a))
        return _with_excess(chance, scale * density / (2 * self.a - 1), self.centre, level)


class Counts(NamedTuple):
    """μ = sign·exposure·λ, with λ ~ Gamma(a, rate b). A pull is Poisson(exposure·λ)."""

    a: Array
    b: Array
    exposure: Array
    sign: Array

    def mean(self) -> Array:
        return self.sign * self.exposure * self.a / self.b

    def variance(self) -> Array:
        return self.a * (self.exposure / self.b) ** 2

    def pulls(self) -> Array:
        return self.b / self.exposure

    def order(self) -> float:
        return np.inf

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, "Counts"]:
        mean = self.exposure * rng.gamma(self.a) / self.b
        pulls = np.minimum(pulls, _LARGEST_COUNT / (mean + 1e-3))
        return self.sign * mean, self._replace(
            a=self.a + rng.poisson(pulls * mean), b=self.b + pulls * self.exposure
        )

    def above(self, level: Array) -> tuple[Array, Array]:
        x = np.maximum(self.sign * level * self.b / self.exposure, 0)
        chance = _gamma_tail(self.a, x, is_upper=self.sign > 0)
        density = np.exp(special.xlogy(self.a, x) - x - special.gammaln(self.a))
        return _with_excess(chance, self.exposure * density / self.b, self.mean(), level)


class Waits(NamedTuple):
    """μ = sign·shape/λ, with λ ~ Gamma(a, rate b). A pull is Gamma(shape, rate λ)."""

    a: Array
    b: Array
    shape: Array
    sign: Array

    def mean(self) -> Array:
        return self.sign * self.shape * self.b / (self.a - 1)

    def variance(self) -> Array:
        return _ratio(self.mean() ** 2, self.a - 2)

    def pulls(self) -> Array:
        return (self.a - 1) / self.shape

    def order(self) -> float:
        return self.a.min()

    def after(self, pulls: Array, rng: np.random.Generator) -> tuple[Array, "Waits"]:
        rate = rng.gamma(self.a) / self.b
        waited = rng.gamma(pulls * self.shape) / rate
        return self.sign * self.shape / rate, self._replace(a=self.a + pulls * self.shape, b=self.b + waited)

    def above(self, level: Array) -> tuple[Array, Array]:
        x = np.minimum(_ratio(self.shape * self.b, self.sign * level), 1e300)
        chance = _gamma_tail(self.a, x, is_upper=self.sign < 0)
        density = np.exp(special.xlogy(self.a - 1, x) - x - special.gammaln(self.a))
        return _with_excess(chance, np.abs(self.mean()) * density, self.mean(), level)


def _ratio(top: Array, bottom: Array) -> Array:
    """Infinite unless `bottom` is positive."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.inf), where=bottom > 0)


def _gamma_tail(shape: Array, x: Array, is_upper: Array) -> Array:
    """Every arm has the same goal."""
    return special.gammaincc(shape, x) if is_upper.all() else special.gammainc(shape, x)


LAWS: dict[str, Any] = {
    "Rates": Rates,
    "Measurements": Measurements,
    "UnknownNoise": UnknownNoise,
    "Counts": Counts,
    "Waits": Waits,
}
"""By the names that runs store."""


def selected(law: Law, positions: Array) -> Any:
    """The law of these entries."""
    return type(law)(*(values[positions] for values in law))
