"""The list of conjugate families, and the kernels that work on any of them."""

import functools
from typing import Any

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.numerics.kernels import chosen_by_type, kernel
from bayesband.posteriors.conjugate import beta, dirichlet, gamma, linear, log_normal, normal, normal_variance
from bayesband.posteriors.conjugate.family import Family

FAMILIES = [
    beta.FAMILY,
    normal.FAMILY,
    linear.FAMILY,
    gamma.FAMILY,
    dirichlet.FAMILY,
    normal_variance.FAMILY,
    log_normal.FAMILY,
    log_normal.LINEAR_FAMILY,
]


def named(name: str) -> Family:
    return next(family for family in FAMILIES if family.name == name)


def of_state(state_class: type) -> Family:
    return next(family for family in FAMILIES if family.State is state_class)


def _kernel_of_the_family(name: str) -> Any:
    """In a kernel, ``f(state)`` is then this kernel of the state's own family."""
    return chosen_by_type(lambda state_class: getattr(of_state(state_class), name))


observe = _kernel_of_the_family("observe")
draw = _kernel_of_the_family("draw")
mean = _kernel_of_the_family("mean")
expected = _kernel_of_the_family("expected")
pull = _kernel_of_the_family("pull")
observe_pulls = _kernel_of_the_family("observe_pulls")
marginal = _kernel_of_the_family("marginal")
sharpness = _kernel_of_the_family("sharpness")
predictive = _kernel_of_the_family("predictive")


@kernel(allocates=False, entry=True)
def update(state: Any, design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(values)):
        observe(state)(state.table, design[row], values[row], weights[row])


@kernel(allocates=False, entry=True)
def draw_many(state: Any, random: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        draw(state)(state.table, random, out[row])


@kernel(allocates=False, inline=True)
def draw_means(
    state: Any, design: np.ndarray, sign: float, random: np.ndarray, cells: np.ndarray, means: np.ndarray
) -> None:
    """Draw the parameters into `cells`, and fill `means` with each arm's signed mean under them."""
    draw(state)(state.table, random, cells)
    for arm in range(len(design)):
        means[arm] = sign * mean(state)(cells, design[arm])


@functools.cache
def draw_means_from_a_table(state: type) -> Any:
    """`draw_means` for one family. Numba takes longer to work out a named tuple's type than to draw."""

    @kernel(allocates=False, entry=True)
    def from_a_table(
        table: np.ndarray,
        design: np.ndarray,
        sign: float,
        random: np.ndarray,
        cells: np.ndarray,
        means: np.ndarray,
    ) -> None:
        draw_means(state(table), design, sign, random, cells, means)

    return from_a_table


@kernel(allocates=False)
def draw_many_means(arms: ConjugateArms, random: np.ndarray, cells: np.ndarray, means: np.ndarray) -> None:
    """Fill `means`, which has the axes (draw, arm). `cells` is scratch."""
    for row in range(len(means)):
        draw_means(arms.state, arms.design, arms.sign, random, cells, means[row])


@kernel(entry=True)
def drawn_means(arms: ConjugateArms, random: np.ndarray, count: int) -> np.ndarray:
    means = np.empty((count, len(arms.design)))
    draw_many_means(arms, random, np.empty(len(arms.state.table)), means)
    return means


@kernel(allocates=False, inline=True)
def posterior_means(arms: ConjugateArms, cells: np.ndarray, means: np.ndarray) -> None:
    """Fill `means` with each arm's signed posterior mean. `cells` is scratch."""
    expected(arms.state)(arms.state.table, arms.design, cells, means)
    for arm in range(len(means)):
        means[arm] *= arms.sign


@kernel(allocates=False, entry=True)
def marginals(arms: ConjugateArms, shapes: np.ndarray, means: np.ndarray) -> None:
    for arm in range(len(arms.design)):
        means[arm] = marginal(arms.state)(arms.state.table, arms.design[arm], arms.sign, shapes[arm])
