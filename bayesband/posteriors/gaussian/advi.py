"""ADVI: the Normal q that maximises the evidence lower bound, E_q log π(z) + log det(root)."""

import numpy as np
import scipy.linalg

from bayesband.core.rows import Rows
from bayesband.posteriors.gaussian.approximation import Fit, Gaussian, minimise


class VariationalFit(Gaussian):
    """The ELBO is estimated with fixed draws and maximised by L-BFGS (Giordano, Ingram and Broderick, 2024)."""

    name = "ADVI"

    def improve(self, centre: np.ndarray, root: np.ndarray, rows: Rows) -> Fit:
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

        result = minimise(objective, 2 * size + len(below[0]))
        if result.fun >= 1e100:  # Some of the draws are impossible: start narrower.
            return Fit(centre, root / 10, settled=False)
        shift, factor = unpack(result.x)
        settled = np.abs(result.jac).max() < 0.05 and np.abs(result.x[size : 2 * size]).max() < 2
        return Fit(centre + root @ shift, root @ factor, settled)
