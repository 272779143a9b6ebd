"""A Monte Carlo estimate, with its standard error."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special


class Estimate(NamedTuple):
    """A value and its standard error, which is 0 if the value is exact. Errors add as if they moved together."""

    value: float
    error: float = 0.0

    def plus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.error + other.error)

    def times(self, other: "Estimate | float") -> "Estimate":
        value, error = other if isinstance(other, Estimate) else (other, 0.0)
        return Estimate(self.value * value, abs(self.value) * error + self.error * abs(value))

    def root(self) -> "Estimate":
        root = math.sqrt(self.value)
        return Estimate(root, self.error / (2 * root) if root else math.sqrt(self.error))


UNKNOWN = Estimate(math.nan, math.nan)


def mean_and_error(values: np.ndarray) -> Estimate:
    """The mean of n independent values, with the standard error s/√n."""
    if len(values) < 2 or not np.isfinite(values).all():
        return Estimate(float(values.mean()), math.nan)
    return Estimate(float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values))))


def is_clearly_not_zero(mean: float, error: float | None, count: int) -> bool:
    """Whether Student's 95% interval for a mean of `count` values leaves out 0."""
    return error is not None and bool(abs(mean) > scipy.special.stdtrit(count - 1, 0.975) * error)
