"""Value remaining (Scott, 2015): a high quantile of an arm's regret, as a share of its mean."""

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick_highest
from bayesband.posteriors.conjugate import families

DRAWS_IN_A_RUN = 2000
"""The draws behind it, at each look within a simulated run."""


@kernel(entry=True)
def drawn_losses(arms: ConjugateArms, random: np.ndarray, arm: int, count: int) -> np.ndarray:
    """Draws of an arm's regret under a conjugate posterior."""
    cells = np.empty(len(arms.state.table))
    means = np.empty(len(arms.design))
    losses = np.empty(count)
    for draw in range(count):
        families.draw_means(arms.state, arms.design, arms.sign, random, cells, means)
        losses[draw] = means[pick_highest(random, means)] - means[arm]
    return losses


@kernel(allocates=False, entry=True)
def value_remaining(losses: np.ndarray, mean: float) -> float:
    """The 95th percentile of the losses over |mean|. Bisection compiles far sooner than NumPy's sort."""
    low, high = 0.0, 0.0
    for loss in losses:
        high = max(high, loss)
    for _ in range(45):
        middle = (low + high) / 2
        above = 0
        for draw in range(len(losses)):
            above += losses[draw] > middle
        low, high = (middle, high) if above > 0.05 * len(losses) else (low, middle)
    return low / abs(mean) if low > 1e-12 * abs(mean) else 0.0
