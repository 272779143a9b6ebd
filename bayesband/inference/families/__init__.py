"""Conjugate families, as compiled kernels. The agent and the compiled loops call the same ones.

A family is a module with a `State`, a named tuple around the table of its pattern in `model.conjugacy`.
Numba tells named tuples apart by their class's name, so each family's must differ. The module also has:

- ``observe(table, row, value, weight)``, where `row` is a row of the design;
- ``draw(table, random, cells)``;
- ``mean(cells, row)``, the outcome's mean, if the outcome can be the reward.

For exact information it adds ``independent(table, design)``, ``marginal(table, row, sign, shape)``,
``sharpness(table, row)`` and ``predictive(table, row, precise)``. For the compiled loop it adds
``expected(table, design, scratch, out)`` and ``pull(true_mean, row, random)``.
"""

import sys
from typing import Any

import numpy as np

from bayesband.inference.families import beta, dirichlet, gamma, linear, normal, normal_variance
from bayesband.inference.stream import pick_highest
from bayesband.kernels import chosen_by_type, kernel
from bayesband.model import conjugacy

FAMILIES: dict[str, Any] = {
    conjugacy.beta.NAME: beta,
    conjugacy.normal.NAME: normal,
    conjugacy.linear.NAME: linear,
    conjugacy.gamma.NAME: gamma,
    conjugacy.dirichlet.NAME: dirichlet,
    conjugacy.normal_variance.NAME: normal_variance,
}


def _of_the_family(name: str) -> Any:
    """For kernels: ``f(state)`` is the function of this name in the state's family."""
    return chosen_by_type(lambda state: getattr(sys.modules[state.instance_class.__module__], name))


observe, draw, mean, expected, pull, marginal, sharpness, predictive = map(
    _of_the_family, ["observe", "draw", "mean", "expected", "pull", "marginal", "sharpness", "predictive"]
)


@kernel(allocates=False, entry=True)
def update(state: Any, design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(values)):
        observe(state)(state.table, design[row], values[row], weights[row])


@kernel(allocates=False, entry=True)
def draw_many(state: Any, random: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        draw(state)(state.table, random, out[row])


@kernel(allocates=False, inline=True, entry=True)
def draw_means(
    state: Any, design: np.ndarray, sign: float, random: np.ndarray, cells: np.ndarray, means: np.ndarray
) -> int:
    """Fill `means` with one draw of the signed means, and return the best arm. `cells` is scratch."""
    draw(state)(state.table, random, cells)
    for arm in range(len(design)):
        means[arm] = sign * mean(state)(cells, design[arm])
    return pick_highest(random, means)


@kernel(entry=True)
def draw_many_means(
    state: Any, design: np.ndarray, sign: float, random: np.ndarray, count: int
) -> np.ndarray:
    cells, means = np.empty(len(state.table)), np.empty((count, len(design)))
    for row in range(count):
        draw_means(state, design, sign, random, cells, means[row])
    return means


@kernel(allocates=False, entry=True)
def marginals(state: Any, design: np.ndarray, sign: float, shapes: np.ndarray, means: np.ndarray) -> None:
    for arm in range(len(design)):
        means[arm] = marginal(state)(state.table, design[arm], sign, shapes[arm])
