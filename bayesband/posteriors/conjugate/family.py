"""What a conjugate family provides. The live agent and the compiled loop call the same kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class TrueArm(NamedTuple):
    """An outcome's true mean; and its standard deviation, if the design does not give that."""

    mean: float
    noise: float


def _never(table: np.ndarray, design: np.ndarray) -> None:
    return None


def _linearly(table: np.ndarray, prior: np.ndarray, share: float) -> np.ndarray:
    return prior + share * (table - prior)


@dataclass(frozen=True)
class Family:
    """A family's posterior is a `table` with a row for each *cell*, which is one entry of its parameters.

    A *design* has a row for each arm or observation, with all that the update needs besides the outcome. The family's
    pattern in `model.conjugacy` lays out both. Only the first four attributes are needed; each group after them lets
    the family do more.

    Attributes
    ----------
    name, State
        Its pattern's name, and a named tuple around the table. Numba tells those apart by the class's name.
    observe, draw
        Kernels. ``observe(table, row, value, weight)`` is Bayes' rule for an outcome seen `weight` times, and
        ``draw(table, random, cells)`` fills `cells` from the posterior.
    forget
        ``(table, prior, share)`` gives the table of the density table^share · prior^(1 - share). The default suits a
        table of natural parameters.
    divide
        If `observe` cannot take a weight below 0: ``(table, other)`` gives the table without some outcomes. `other` is
        a table of zeros that has observed those.
    predict
        For a Gaussian family: ``(table, step)`` gives the table after a `GaussianStep`.
    log_predictive
        If the cells are independent, with two numbers each, and a design row begins with its cell: ``(before, after)``
        gives the log probability of the outcomes that took each row from one table to the other, up to one constant.
    mean
        If the outcome can be the reward: the kernel ``mean(cells, row)``.
    require_finite_mean
        ``(table, design)`` raises if an arm's posterior mean is infinite.
    marginal, sharpness, predictive
        Kernels for exact information. ``marginal(table, row, sign, shape)`` fills in one arm's shape and returns its
        signed mean. ``sharpness(table, row)`` is how many times narrower one pull makes it.
        ``predictive(table, row, precise)`` gives outcomes to sum over, and their log weights.
    independent, separately
        ``(table, design)`` gives a state and a design with a `marginal`. The first does so only if the arms' means are
        independent. The second is for a family with no `marginal` of its own, and drops the correlations.
    expected, pull, observe_pulls
        Kernels for simulations. ``expected(table, design, scratch, out)`` gives the posterior means, and
        ``pull(truth, row, random)`` an outcome of a `TrueArm`. ``observe_pulls(table, truth, row, count, random)``
        draws the sufficient statistics of so many pulls, updates the table, and gives the outcomes' total.
    has_unknown_noise
        Whether those need the true noise.
    variances, factor
        For a Gaussian family, whose design ends with the noise. ``(table, design)`` gives each mean's variance, and a
        matrix F with a column for each mean, such that FᵀF is their covariance.
    information, entropy
        ``(table, design)`` gives I(θ; Y) for the rows' outcomes together, or None where it has no formula; and
        ``(table)`` gives θ's entropy, up to a constant.
    information_of_each
        ``(table, design)`` gives I(θ; Y) for each row's outcome alone, or None.
    signal
        For Gaussian parameters: ``(table, design)`` gives each row's variance over its noise's.
    law
        For independent arms: ``(table, design, sign)`` gives them as one of `laws`.
    """

    name: str
    State: Any
    observe: Callable
    draw: Callable
    forget: Callable = _linearly
    divide: Callable | None = None
    predict: Callable | None = None
    log_predictive: Callable | None = None
    mean: Callable | None = None
    require_finite_mean: Callable = _never
    marginal: Callable | None = None
    sharpness: Callable | None = None
    predictive: Callable | None = None
    independent: Callable = _never
    separately: Callable | None = None
    expected: Callable | None = None
    pull: Callable | None = None
    observe_pulls: Callable | None = None
    has_unknown_noise: bool = False
    variances: Callable | None = None
    factor: Callable | None = None
    information: Callable = _never
    entropy: Callable | None = None
    information_of_each: Callable = _never
    signal: Callable | None = None
    law: Callable | None = None
