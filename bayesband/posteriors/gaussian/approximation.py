"""What the Gaussian approximations share: fitting again as the data grow, and checking the fit."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from bayesband.core.labels import shown
from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.graph.compat import pareto_k
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, normalised
from bayesband.posteriors.particles import Particles

_ADVICE = 'use inference="smc" or "nuts", and compare'
_CHECKED_DRAWS = 4000
_MOST_SHIFT = 0.35  # Posterior standard deviations.
_MOST_WIDENING = 1.5


def minimise(objective: Callable, size: int) -> "scipy.optimize.OptimizeResult":  # It is slow to import.
    def finite(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(point)
        return (value, slope) if np.isfinite(value) else (1e100, np.zeros(size))

    options = {"gtol": 1e-3, "ftol": 1e-14, "maxiter": 200}
    with np.errstate(all="ignore"):
        return scipy.optimize.minimize(finite, np.zeros(size), jac=True, method="L-BFGS-B", options=options)


class Fit(NamedTuple):
    """Normal(centre, root·rootᵀ), with a lower-triangular root; and whether another step would change little."""

    centre: np.ndarray
    root: np.ndarray
    settled: bool


class Gaussian(Particles):
    """N(centre, root·rootᵀ). A fit starts from the last one, and works in its whitened coordinates."""

    name: str
    widest_start = 1.0
    """The first fit starts no wider than this."""

    @abstractmethod
    def improve(self, centre: np.ndarray, root: np.ndarray, rows: Rows) -> Fit:
        """One step towards the fit."""

    def start(self, stream: Stream) -> None:
        z = self.density.draw_base(self.settings.draws, stream.rng)
        low, centre, high = np.quantile(z, [0.16, 0.5, 0.84], axis=0)
        scale = np.clip((high - low) / 2, 1e-6, self.widest_start)
        if self.density.log_posterior(centre[None], self.model.observed.emptied())[0] == -np.inf:
            centre = z[self.density.log_posterior(z, self.model.observed.emptied()).argmax()]
        self.tuning = {"centre": centre, "root": np.diag(scale), "checked_at": 0.0}
        self.place(z)
        if self.density.has_rest or self.model.observed.size:
            self.renew(self.model.observed.distinct(), np.empty(0), stream)
            self.record(self.model.observed)

    def start_from(self, z: np.ndarray) -> None:
        super().start_from(z)
        self.tuning = {"centre": z.mean(axis=0), "root": np.diag(z.std(axis=0).clip(1e-6)), "checked_at": 0.0}

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        everything = Rows.joined([self.history(), rows]).distinct()
        self._fit(everything)
        self.place(self._sample(self.settings.draws, stream)[0])
        # The check costs more than the fit, so it waits until the data have doubled.
        if (count := everything.weights.sum()) >= 2 * self.tuning["checked_at"]:
            self.tuning["checked_at"] = max(count, 1.0)
            self._diagnose(*self._sample(1000, stream), everything)

    def _fit(self, rows: Rows) -> None:
        centre = self.tuning["centre"]
        root = self.tuning["root"]
        for _ in range(8):
            centre, root, settled = self.improve(centre, root, rows)
            if not (np.isfinite(root).all() and self.density.log_posterior(centre[None], rows)[0] > -np.inf):
                raise ModelError(f"the {self.name} approximation found no finite fit; {_ADVICE}")
            if settled:
                break
        else:
            self.note("convergence", f"the {self.name} fit did not converge; {_ADVICE}")
        self.tuning["centre"] = centre
        self.tuning["root"] = root

    def _sample(self, count: int, stream: Stream) -> tuple[np.ndarray, np.ndarray]:
        """Draws of z, with their log density under the approximation."""
        root = self.tuning["root"]
        noise = stream.rng.standard_normal((count, len(root)))
        log_density = -0.5 * (noise**2 + np.log(2 * np.pi)).sum(axis=1) - np.log(root.diagonal()).sum()
        return self.tuning["centre"] + noise @ root.T, log_density

    def _diagnose(self, z: np.ndarray, log_density: np.ndarray, rows: Rows) -> dict[str, float]:
        """Weigh draws from the approximation by the posterior, and report what that shows."""
        log_ratio = self.density.log_posterior(z, rows) - log_density
        weights = normalised(log_ratio)
        possible = log_ratio[log_ratio > -np.inf]
        # Where the weights are all but equal, their tail's shape says nothing against them.
        even = effective_size(weights) > 0.9 * len(z)
        shape = 0.0 if even else pareto_k(possible) if len(possible) > 99 else np.inf
        if shape > 0.7:
            self.note(
                "too narrow",
                f"the {self.name} approximation is poor (Pareto k = {shape:.2f}, over 0.7); {_ADVICE}",
            )
        elif fault := self._too_wide(z, weights, rows):
            self.note(
                "too wide", f"the {self.name} approximation is too wide or off centre: {fault}; {_ADVICE}"
            )
        return {"elbo": log_ratio.mean(), "pareto_k": shape}

    def _too_wide(self, z: np.ndarray, weights: np.ndarray, rows: Rows) -> str:
        """Pareto k sees only an approximation that is too narrow. Where it is too wide the weights are sound,
        so the arms' means with and without them show the error."""
        theta = self.density.constrain(z)
        error = 3 / np.sqrt(effective_size(weights))
        contexts = rows.contexts if rows.size else self.model.traits.probe_contexts
        for context in np.unique(contexts[[0, len(contexts) // 2, -1]], axis=0):
            means = self.model.expected_rewards(theta, context[None])
            with np.errstate(all="ignore"):
                right = weights @ means
                spread = np.sqrt(weights @ (means - right) ** 2) + 1e-9 * np.abs(right)
                is_shifted = np.abs(means.mean(axis=0) - right) > (_MOST_SHIFT + error) * spread
                is_wide = means.std(axis=0) > _MOST_WIDENING * (1 + error) * spread
            if (is_shifted | is_wide).any():
                arm = (is_shifted | is_wide).argmax()
                return (
                    f"it gives arm {shown(self.model.arms.values[arm])} a mean of {means[:, arm].mean():.3g} ± "
                    f"{means[:, arm].std():.2g}, where the posterior has about {right[arm]:.3g} ± {spread[arm]:.2g}"
                )
        return ""

    def _current(self, count: int, stream: Stream) -> tuple[np.ndarray, dict[str, float]]:
        """Draws of θ from a new fit to the whole history, and that fit's diagnostics."""
        copied = self.copy()
        copied.findings = ()  # They were about earlier fits.
        copied._fit(copied.history())
        z, log_density = copied._sample(max(count, _CHECKED_DRAWS), stream)
        found = copied._diagnose(z[:_CHECKED_DRAWS], log_density[:_CHECKED_DRAWS], copied.history())
        self.findings = copied.findings
        return self.density.constrain(z[:count]), found

    def refined(self, size: int, stream: Stream) -> Population:
        return Population.of(self.model, self._current(size, stream)[0])

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        theta, found = self._current(chains * draws, stream)
        found["effective_size"] = effective_size(self.weights)
        statistics = {name: np.full(chains, value) for name, value in found.items()}
        return theta.reshape(chains, draws, -1), statistics
