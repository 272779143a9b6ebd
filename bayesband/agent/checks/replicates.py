"""What the posterior predicts of single pulls, for judging sums that do not show theirs."""

from typing import NamedTuple

import numpy as np

from bayesband.core.posterior import Posterior
from bayesband.core.stream import Stream

DRAWS = 20
_CELLS = 400_000  # Pulls times arms, at one context.
_MOST_PULLS = 40_000


class Moments(NamedTuple):
    """Of `size` replicated values."""

    variance: float
    skewness: float
    kurtosis: float
    size: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments | None":
        """None unless the values vary."""
        if len(values) < 2 or not 0 < (variance := values.var()) < np.inf:
            return None
        standard = (values - values.mean()) / np.sqrt(variance)
        return cls(float(variance), float((standard**3).mean()), float((standard**4).mean()), len(values))

    @property
    def error(self) -> float:
        """The relative standard error of the variance."""
        return float(np.sqrt((self.kurtosis - 1) / self.size))


def predicted_pulls(posterior: Posterior, context: np.ndarray, stream: Stream) -> np.ndarray:
    """Draws from the posterior predictive at one context, with the axes (pull, arm, entry).

    The pulls come in `DRAWS` equal stretches, each under its own draw of θ.
    """
    model = posterior.model
    each = max(min(_CELLS // len(model.arms), _MOST_PULLS) // DRAWS, 10)
    points = posterior.draw(DRAWS, stream)[:, None]
    return np.concatenate([model.draw_outcomes(point, context, stream.rng, each) for point in points])
