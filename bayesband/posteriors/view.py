"""A posterior whose arms are judged by other means than its own model's."""

from typing import Any, NoReturn

import numpy as np

from bayesband.core.model import Model
from bayesband.core.posterior import Points, Population, Posterior
from bayesband.numerics.stream import Stream


class View(Posterior):
    """The draws of `posterior`, with the means of `model`. It serves decisions and reports, and cannot learn."""

    def __init__(self, posterior: Posterior, model: Model) -> None:
        super().__init__(model)
        self.posterior = posterior
        self.is_enumerated = posterior.is_enumerated

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        return self.posterior.draw(count, stream)

    def population(self, size: int, stream: Stream) -> Population:
        return self.seen_from_here(self.posterior.population(size, stream), size, stream)

    def seen_from_here(self, population: Population, size: int, stream: Stream) -> Population:
        """A population of the posterior underneath, as one of this view."""
        return population._replace(points=Points(self.model, population.points.theta))

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a view of a posterior cannot learn")

    condition = copy = state = restore = _refuse
