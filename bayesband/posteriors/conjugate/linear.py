"""Linear-Gaussian posteriors.

With θ ~ Normal(m, Σ) and y = xᵀθ + offset + Normal(0, s²), the posterior is Normal(m', Σ'):

    Σ'⁻¹ = Σ⁻¹ + x·xᵀ/s²        Σ'⁻¹·m' = Σ⁻¹·m + x·(y - offset)/s²

The table is [R | R·m], where R is upper triangular and RᵀR = Σ⁻¹. A design row is (x..., offset, s).
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from bayesband.core.drift import GaussianStep
from bayesband.model.conjugacy.linear import NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import normal
from bayesband.posteriors.conjugate import normal as independent_normal
from bayesband.posteriors.conjugate.family import Family

pull = independent_normal.pull


class Linear(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, sums=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    """The update above, as a square-root information filter (Bierman, 1977).

    Put the row [xᵀ | y - offset]/s under the table, and rotate it into each of the table's rows in turn until its x is
    0. Givens rotations leave RᵀR + x·xᵀ/s² and Rᵀ(R·m) + x·(y - offset)/s² as they are, so what is left is
    [R' | R'·m']. An outcome seen `weight` times has that row times √weight.
    The precision is never formed, and cannot lose definiteness.
    """
    size = len(table)
    scale = math.sqrt(weight) / row[-1]
    # The first column is zero below the diagonal, and is never read there: it holds the rest of x meanwhile.
    lead = row[0] * scale
    for j in range(1, size):
        table[j, 0] = row[j] * scale
    target = (value - row[size]) * scale
    for i in range(size):
        if i:
            lead = table[i, 0]
            table[i, 0] = 0.0
        if lead == 0:
            continue
        length = math.sqrt(table[i, i] ** 2 + lead**2)
        cosine = table[i, i] / length
        sine = lead / length
        table[i, i] = length
        for j in range(i + 1, size):
            old = table[i, j]
            new = table[j, 0]
            table[i, j] = cosine * old + sine * new
            table[j, 0] = cosine * new - sine * old
        old = table[i, size]
        table[i, size] = cosine * old + sine * target
        target = cosine * target - sine * old


@kernel(allocates=False, inline=True, sums=True)
def _solve(table: np.ndarray, cells: np.ndarray) -> None:
    """Replace `cells` by R⁻¹(Rm + cells)."""
    size = len(table)
    for i in range(size - 1, -1, -1):
        total = cells[i] + table[i, size]
        for j in range(np.uint64(i + 1), np.uint64(size)):
            total -= table[i, j] * cells[j]
        cells[i] = total / table[i, i]


@kernel(allocates=False, inline=True)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    """θ = m + R⁻¹·z, for a standard Normal z."""
    for cell in range(len(table)):
        cells[cell] = normal(random)
    _solve(table, cells)


@kernel(sums=True)
def draw_side_by_side(
    table: np.ndarray, design: np.ndarray, sign: float, random: np.ndarray, means: np.ndarray
) -> None:
    """Fill `means`, which has the axes (arm, draw). The draws are the inner loop, so that it vectorises."""
    size = len(table)
    draws = means.shape[1]
    theta = np.empty((size, draws))
    for each in range(draws):  # In the order of `draw`, so that one seed gives both the same draws.
        for i in range(size):
            theta[i, each] = normal(random)
    for i in range(size - 1, -1, -1):
        own = theta[i]
        spread = 1 / table[i, i]
        for each in range(draws):
            own[each] = (own[each] + table[i, size]) * spread
        for j in range(i + 1, size):
            _add(own, -table[i, j] * spread, theta[j])
    for arm in range(len(design)):
        own = means[arm]
        for each in range(draws):
            own[each] = sign * design[arm, size]
        for i in range(size):
            _add(own, sign * design[arm, i], theta[i])


@kernel(allocates=False, inline=True, sums=True)
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for position in range(len(total) if factor else 0):
        total[position] += factor * values[position]


@kernel(allocates=False, inline=True, sums=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    total = row[len(cells)]
    for cell in range(len(cells)):
        total += row[cell] * cells[cell]
    return total


@kernel(allocates=False, entry=True)
def expected(table: np.ndarray, design: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(cells)):
        cells[cell] = 0.0
    _solve(table, cells)
    for arm in range(len(design)):
        out[arm] = mean(cells, design[arm])


def forget(table: np.ndarray, prior: np.ndarray, share: float) -> np.ndarray:
    """Σ⁻¹ and Σ⁻¹·m mix in these shares. So the two tables are stacked, and rotated back into one triangle."""
    stacked = np.vstack([math.sqrt(share) * table, math.sqrt(1 - share) * prior])
    return _with_positive_diagonal(np.linalg.qr(stacked, mode="r")[: len(table)])


def divide(table: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Take the rows [G | g] out of [R | z]: R'ᵀR' = RᵀR - GᵀG, and R'ᵀz' = Rᵀz - Gᵀg.

    With V = G·R⁻¹ and UᵀU = I - VᵀV, that is R' = U·R and z' = U⁻ᵀ(z - Vᵀg). So the precision is never formed.
    """
    root, scaled_mean = table[:, :-1], table[:, -1]
    share = scipy.linalg.solve_triangular(root, other[:, :-1].T, trans="T")  # Vᵀ
    left = scipy.linalg.cholesky(np.eye(len(table)) - share @ share.T)
    scaled_mean = scipy.linalg.solve_triangular(left, scaled_mean - share @ other[:, -1], trans="T")
    return np.ascontiguousarray(np.column_stack([left @ root, scaled_mean]))


def predict(table: np.ndarray, step: GaussianStep) -> np.ndarray:
    """Kalman's (1960) prediction, for θ' = F·θ + c + S·z: m' = F·m + c, and Σ' = F·Σ·Fᵀ + S·Sᵀ.

    Σ' is A·Aᵀ for A = [F·R⁻¹ | S], and the triangle of A's RQ decomposition is the new R⁻¹.
    """
    moved, shift, spread = step.as_matrices()
    identity = np.eye(len(table))
    root = scipy.linalg.solve_triangular(table[:, :-1], identity, check_finite=False)
    centre = moved @ (root @ table[:, -1]) + shift
    wide = np.hstack([moved @ root, spread])
    root = scipy.linalg.rq(wide, mode="r", check_finite=False)[:, -len(table) :]
    found = scipy.linalg.solve_triangular(root, np.column_stack([identity, centre]), check_finite=False)
    return _with_positive_diagonal(found)


def _with_positive_diagonal(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(table * np.sign(table.diagonal())[:, None])


def factor(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """A column for each row of the design; their inner products are the covariances of the rows' means."""
    return scipy.linalg.solve_triangular(table[:, :-1], design[:, :-2].T, trans="T", check_finite=False)


def variances(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The posterior variance of each row's mean."""
    return (factor(table, design) ** 2).sum(axis=0)


def signal(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    return variances(table, design) / design[:, -1] ** 2


def information_of_each(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """½·log(1 + xᵀΣx/s²)."""
    return np.log1p(signal(table, design)) / 2


def information(table: np.ndarray, design: np.ndarray) -> float:
    """½·log det(I + X·Σ·Xᵀ/s²)."""
    return float(
        np.log1p(np.linalg.svd(factor(table, design) / design[:, -1], compute_uv=False) ** 2).sum() / 2
    )


def entropy(table: np.ndarray) -> float:
    """½·log det Σ."""
    return float(-np.log(table.diagonal()).sum())


def separately(table: np.ndarray, design: np.ndarray) -> tuple[independent_normal.Normal, np.ndarray]:
    """Each arm's mean as a Normal of its own, without their correlations."""
    means = np.empty(len(design))
    expected(table, design, np.empty(len(table)), means)
    precisions = 1 / np.maximum(variances(table, design), 1e-300)
    state = independent_normal.Normal(np.column_stack([means, precisions]))
    return state, np.column_stack([np.arange(len(design)), design[:, -1]])


def independent(table: np.ndarray, design: np.ndarray) -> tuple[independent_normal.Normal, np.ndarray] | None:
    """Uncorrelated means are independent, as with separate weights for each arm."""
    if len(design) > len(table):
        return None
    whitened = factor(table, design)
    covariance = whitened.T @ whitened
    diagonal = np.count_nonzero(covariance) == len(design) and covariance.diagonal().all()
    return separately(table, design) if diagonal else None


FAMILY = Family(
    NAME,
    Linear,
    observe,
    draw,
    forget=forget,
    divide=divide,
    predict=predict,
    mean=mean,
    independent=independent,
    separately=separately,
    expected=expected,
    pull=pull,
    variances=variances,
    factor=factor,
    information=information,
    entropy=entropy,
    information_of_each=information_of_each,
    signal=signal,
)
