"""Laplace's approximation: Normal(mode, H⁻¹), where H is minus the Hessian of the log posterior at its mode."""

import numpy as np

from bayesband.core.rows import Rows
from bayesband.posteriors.gaussian.approximation import Fit, Gaussian, minimise


class LaplaceFit(Gaussian):
    """The mode, with the curvature there."""

    name = "Laplace"
    widest_start = 1e6

    def improve(self, centre: np.ndarray, root: np.ndarray, rows: Rows) -> Fit:
        target = self.density.given(rows, 1, gradient=True)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = target((centre + root @ point)[None])
            return -value[0], -gradient[0] @ root

        result = minimise(objective, len(centre))
        mode = centre + root @ result.x
        step = 1e-3
        ahead, behind = np.split(
            self.density.with_gradient(mode + step * np.vstack([root.T, -root.T]), rows)[1], 2
        )
        curvature = (behind - ahead) @ root / (2 * step)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        settled = values[0] > 0.05 and values[-1] < 20 and np.abs(result.jac).max() < 0.05
        wide = root @ vectors / np.sqrt(np.where(values > 0, np.maximum(values, 1e-2), 1.0))
        lower = np.linalg.qr(wide.T, mode="r").T
        return Fit(mode, lower * np.sign(lower.diagonal()), settled)
