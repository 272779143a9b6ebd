"""Log-normal outcomes with Gaussian log means, and a known spread s.

The update is the Gaussian family's, on log y. An arm whose log mean is m earns exp(m + s²/2).
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.model.conjugacy.log_normal import LINEAR_NAME, NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import normal as standard_normal
from bayesband.posteriors.conjugate import linear, normal, shapes
from bayesband.posteriors.conjugate.family import Family, TrueArm


class LogNormal(NamedTuple):
    table: np.ndarray


class LogLinear(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    normal.observe(table, row, math.log(value), weight)


@kernel(allocates=False, entry=True)
def observe_linear(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    linear.observe(table, row, math.log(value), weight)


@kernel(allocates=False, inline=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    return math.exp(normal.mean(cells, row) + row[-1] ** 2 / 2)


@kernel(allocates=False, inline=True)
def linear_mean(cells: np.ndarray, row: np.ndarray) -> float:
    return math.exp(linear.mean(cells, row) + row[-1] ** 2 / 2)


@kernel(allocates=False)
def expected(table: np.ndarray, design: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for arm in range(len(design)):
        cell = int(design[arm, 0])
        out[arm] = math.exp(table[cell, 0] + (1 / table[cell, 1] + design[arm, 1] ** 2) / 2)


@kernel(allocates=False, inline=True, entry=True)
def pull(truth: TrueArm, row: np.ndarray, random: np.ndarray) -> float:
    return truth.mean * math.exp(row[-1] * (standard_normal(random) - row[-1] / 2))


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    centre = table[int(row[0]), 0] + row[1] ** 2 / 2
    shape[0] = sign * centre
    shape[1] = table[int(row[0]), 1]
    shape[2] = sign
    shape[3] = shapes.LOG_NORMAL
    return sign * math.exp(centre + 0.5 / shape[1])


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    logs, log_weights = normal.predictive(table, row, precise)
    return np.exp(logs), log_weights


def _of_the_logs(found: tuple | None) -> tuple[LogNormal, np.ndarray] | None:
    return found and (LogNormal(found[0].table), found[1])


FAMILY = Family(
    NAME,
    LogNormal,
    observe,
    normal.draw,
    forget=normal.forget,
    predict=normal.predict,
    log_predictive=normal.log_predictive,
    mean=mean,
    marginal=marginal,
    sharpness=normal.sharpness,
    predictive=predictive,
    independent=lambda table, design: _of_the_logs(normal.independent(table, design)),
    expected=expected,
    pull=pull,
    information_of_each=normal.information_of_each,
    signal=normal.signal,
    information=normal.information,
    entropy=normal.entropy,
)
LINEAR_FAMILY = Family(
    LINEAR_NAME,
    LogLinear,
    observe_linear,
    linear.draw,
    forget=linear.forget,
    divide=linear.divide,
    predict=linear.predict,
    mean=linear_mean,
    independent=lambda table, design: _of_the_logs(linear.independent(table, design)),
    separately=lambda table, design: _of_the_logs(linear.separately(table, design)),
    pull=pull,
    information_of_each=linear.information_of_each,
    signal=linear.signal,
    information=linear.information,
    entropy=linear.entropy,
)
