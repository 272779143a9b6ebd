"""Gaussian approximations on the unconstrained scale: Laplace's, and deterministic ADVI."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.optimize

from bayesband.errors import ModelError
from bayesband.inference.particles import Particles
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import effective_size, normalised
from bayesband.model.labels import shown
from bayesband.model.rows import Rows
from bayesband.model.stacks import pareto_k

_ADVICE = 'use inference="smc" or "nuts", and compare'
_CHECKED_DRAWS = 4000
_MOST_SHIFT = 0.35  # Posterior standard deviations.
_MOST_WIDENING = 1.5


def _minimise(objective: Callable, size: int) -> scipy.optimize.OptimizeResult:
    def finite(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(point)
        return (value, slope) if np.isfinite(value) else (1e100, np.zeros(size))

    options = {"gtol": 1e-3, "ftol": 1e-14, "maxiter": 200}
    with np.errstate(all="ignore"):
        return scipy.optimize.minimize(finite, np.zeros(size), jac=True, method="L-BFGS-B", options=options)


class Gaussian(Particles):
    """N(centre, root·rootᵀ). A fit starts from the last one, and works in its whitened coordinates."""

    name: str

    @abstractmethod
    def improve(
        self, centre: np.ndarray, root: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """A better centre and lower-triangular root, and whether they have settled."""

    def start(self, stream: Stream) -> None:
        z = self.density.draw_base(self.settings.draws, stream.rng)
        low, centre, high = np.quantile(z, [0.16, 0.5, 0.84], axis=0)
        scale = np.clip((high - low) / 2, 1e-6, 1e6 if self.name == "Laplace" else 1.0)
        if self.density.log_posterior(centre[None], self.problem.no_rows)[0] == -np.inf:
            centre = z[self.density.log_posterior(z, self.problem.no_rows).argmax()]
        self.tuning = {"centre": centre, "root": np.diag(scale), "checked_at": 0.0}
        self.place(z)
        if self.density.has_rest or self.problem.evidence.rows.size:
            self.renew(self.problem.evidence.rows.distinct(), np.empty(0), stream)
            self.record(self.problem.evidence.rows)

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        everything = Rows.joined([self.history(), rows]).distinct()
        self._fit(everything)
        self.place(self._sample(self.settings.draws, stream)[0])
        # The check costs more than the fit, so it waits until the data have doubled.
        if (count := everything.weights.sum()) >= 2 * self.tuning["checked_at"] and not self.trouble:
            self.tuning["checked_at"] = max(count, 1.0)
            self._diagnose(*self._sample(1000, stream), everything)

    def _fit(self, rows: Rows) -> None:
        centre, root = self.tuning["centre"], self.tuning["root"]
        for _ in range(8):
            centre, root, settled = self.improve(centre, root, rows)
            if not (np.isfinite(root).all() and self.density.log_posterior(centre[None], rows)[0] > -np.inf):
                raise ModelError(f"the {self.name} approximation found no finite fit; {_ADVICE}")
            if settled:
                break
        else:
            self.report(f"the {self.name} fit did not converge; {_ADVICE}")
        self.tuning["centre"], self.tuning["root"] = centre, root

    def _sample(self, count: int, stream: Stream) -> tuple[np.ndarray, np.ndarray]:
        """Draws of z, with their log density under the approximation."""
        root = self.tuning["root"]
        noise = stream.rng.standard_normal((count, len(root)))
        log_density = -0.5 * (noise**2 + np.log(2 * np.pi)).sum(axis=1) - np.log(root.diagonal()).sum()
        return self.tuning["centre"] + noise @ root.T, log_density

    def _diagnose(self, z: np.ndarray, log_density: np.ndarray, rows: Rows) -> dict[str, float]:
        """Weigh draws from the approximation by the posterior, and report what that shows."""
        log_ratio = self.density.log_posterior(z, rows) - log_density
        weights, possible = normalised(log_ratio), log_ratio[log_ratio > -np.inf]
        # Where the weights are all but equal, their tail's shape says nothing against them.
        even = effective_size(weights) > 0.9 * len(z)
        shape = 0.0 if even else pareto_k(possible) if len(possible) > 99 else np.inf
        if shape > 0.7:
            self.report(
                f"the {self.name} approximation is poor (Pareto k = {shape:.2f}, over 0.7); {_ADVICE}"
            )
        elif fault := self._too_wide(z, weights, rows):
            self.report(f"the {self.name} approximation is too wide or off centre: {fault}; {_ADVICE}")
        return {"elbo": log_ratio.mean(), "pareto_k": shape}

    def _too_wide(self, z: np.ndarray, weights: np.ndarray, rows: Rows) -> str:
        """Pareto k sees only an approximation that is too narrow. Where it is too wide the weights are sound,
        so the arms' means with and without them show the error."""
        theta, error = self.density.constrain(z), 3 / np.sqrt(effective_size(weights))
        contexts = rows.contexts if rows.size else self.problem.contexts.probes()
        for context in np.unique(contexts[[0, len(contexts) // 2, -1]], axis=0):
            means = self.problem.reward.expected(theta, context[None])
            with np.errstate(all="ignore"):
                right = weights @ means
                spread = np.sqrt(weights @ (means - right) ** 2) + 1e-9 * np.abs(right)
                is_shifted = np.abs(means.mean(axis=0) - right) > (_MOST_SHIFT + error) * spread
                is_wide = means.std(axis=0) > _MOST_WIDENING * (1 + error) * spread
            if (is_shifted | is_wide).any():
                arm = (is_shifted | is_wide).argmax()
                return (
                    f"it gives arm {shown(self.problem.arms.values[arm])} a mean of {means[:, arm].mean():.3g} ± "
                    f"{means[:, arm].std():.2g}, where the posterior has about {right[arm]:.3g} ± {spread[arm]:.2g}"
                )
        return ""

    def _current(self, count: int, stream: Stream) -> tuple[np.ndarray, dict[str, float]]:
        """Draws of θ from a new fit to the whole history, and that fit's diagnostics."""
        twin = self.copy()
        twin._fit(twin.history())
        z, log_density = twin._sample(max(count, _CHECKED_DRAWS), stream)
        found = twin._diagnose(z[:_CHECKED_DRAWS], log_density[:_CHECKED_DRAWS], twin.history())
        self.report(twin.trouble)
        return self.density.constrain(z[:count]), found

    def refined(self, size: int, stream: Stream) -> Population:
        return Population.of(self.problem, self._current(size, stream)[0])

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        theta, found = self._current(chains * draws, stream)
        found["effective_size"] = effective_size(self.weights)
        return theta.reshape(chains, draws, -1), {
            name: np.full(chains, value) for name, value in found.items()
        }


class LaplaceFit(Gaussian):
    """The mode, with the curvature there."""

    name = "Laplace"

    def improve(
        self, centre: np.ndarray, root: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        target = self.density.given(rows, 1, gradient=True)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = target((centre + root @ point)[None])
            return -value[0], -gradient[0] @ root

        result = _minimise(objective, len(centre))
        mode, step = centre + root @ result.x, 1e-3
        ahead, behind = np.split(
            self.density.with_gradient(mode + step * np.vstack([root.T, -root.T]), rows)[1], 2
        )
        curvature = (behind - ahead) @ root / (2 * step)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        settled = values[0] > 0.05 and values[-1] < 20 and np.abs(result.jac).max() < 0.05
        wide = root @ vectors / np.sqrt(np.where(values > 0, np.maximum(values, 1e-2), 1.0))
        lower = np.linalg.qr(wide.T, mode="r").T
        return mode, lower * np.sign(lower.diagonal()), settled


class VariationalFit(Gaussian):
    """The ELBO is estimated with fixed draws and maximised by L-BFGS (Giordano, Ingram and Broderick, 2024)."""

    name = "ADVI"

    def improve(
        self, centre: np.ndarray, root: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        size = len(centre)
        # Mirrored and whitened draws have the first three moments exactly, so a Gaussian target is met exactly.
        noise = np.random.default_rng(0).standard_normal((max(32, 2 * size), size))
        noise = scipy.linalg.solve_triangular(
            np.linalg.cholesky(noise.T @ noise / len(noise)), noise.T, lower=True
        ).T
        noise = np.vstack([noise, -noise])
        below = np.tril_indices(size if self.settings.full_rank else 0, -1)
        target = self.density.given(rows, len(noise), gradient=True)

        def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            factor = np.diag(np.exp(point[size : 2 * size]))
            factor[below] = point[2 * size :]
            return point[:size], factor

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            shift, factor = unpack(point)
            value, gradient = target(centre + (shift + noise @ factor.T) @ root.T)
            slope = gradient @ root
            by_factor = slope.T @ noise / len(noise)
            parts = [slope.mean(axis=0), by_factor.diagonal() * factor.diagonal() + 1, by_factor[below]]
            return -value.mean() - point[size : 2 * size].sum(), -np.concatenate(parts)

        result = _minimise(objective, 2 * size + len(below[0]))
        if result.fun >= 1e100:  # Some of the draws are impossible: start narrower.
            return centre, root / 10, False
        shift, factor = unpack(result.x)
        settled = np.abs(result.jac).max() < 0.05 and np.abs(result.x[size : 2 * size]).max() < 2
        return centre + root @ shift, root @ factor, settled
