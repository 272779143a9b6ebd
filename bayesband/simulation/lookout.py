"""How the compiled loop keeps its view of the arms up to date.

Its *memory* is a `Grid` for independent arms, and a `Cloud` of draws for a linear model. The functions at the
end give the kernel for either.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesband.errors import LimitError
from bayesband.inference import families
from bayesband.information import independent, jackknife
from bayesband.information.grid import Grid, Rule, still_fits, tabulate
from bayesband.information.independent import View
from bayesband.kernels import chosen_by_type, kernel
from bayesband.model.tables import normal_table

ANEW = np.int64(-1)
"""In place of the arm that changed: everything may have."""
_BLOCKS = 4


class Cloud(NamedTuple):
    """Equally weighted draws of the signed means, with each one's best arm."""

    means: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    edges: np.ndarray


def blank_cloud(draws: int, arms: int) -> Cloud:
    weights = np.full(draws, 1 / draws)
    return Cloud(
        np.zeros((draws, arms)), np.zeros(draws, np.int64), weights, jackknife.block_edges(weights, _BLOCKS)
    )


@kernel()
def _grid_look(
    grid: Grid,
    state: Any,
    design: np.ndarray,
    sign: float,
    rule: Rule,
    view: View,
    changed: int,
    random: np.ndarray,
) -> Grid:
    if changed != ANEW:
        shape = view.shapes[changed]
        view.mean[changed] = families.marginal(state)(state.table, design[changed], sign, shape)
        if still_fits(grid, changed, shape):
            tabulate(grid.nodes, shape, rule, grid.work[0], grid.cdf[changed], grid.hazard[changed])
            independent.survey(grid, rule, view)
            return grid
    fresh = independent.new_grid(state, design, sign, rule, np.int64(1 << 20), view)
    if fresh.nodes.size == 0:
        raise LimitError(
            "the arms' posteriors need too fine a grid; use information=False, or a tighter prior"
        )
    independent.survey(fresh, rule, view)
    return fresh


@kernel()
def _grid_gain(
    grid: Grid,
    state: Any,
    design: np.ndarray,
    sign: float,
    rule: Rule,
    view: View,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    trials = independent.is_single_trial(view.shapes[0])
    for arm in range(len(out)):
        if wanted[arm] == 0:
            out[arm] = 0.0
        elif trials:
            out[arm] = independent.trial_gain(view, arm)
        else:
            out[arm] = independent.arm_gain(state, design[arm], sign, grid, rule, view, arm)


@kernel()
def _grid_variance(grid: Grid, view: View, out: np.ndarray) -> None:
    independent.mean_variance(view.covariance, view.prob_best, out)


@kernel()
def _grid_entropy(grid: Grid, view: View) -> float:
    return independent.entropy(view.prob_best)


@kernel()
def _cloud_look(
    cloud: Cloud,
    state: Any,
    design: np.ndarray,
    sign: float,
    rule: Rule,
    view: View,
    changed: int,
    random: np.ndarray,
) -> Cloud:
    cells, alpha, regret, count = np.empty(len(state.table)), view.prob_best, view.regret, len(cloud.groups)
    alpha[:], regret[:] = 0.0, 0.0
    for draw in range(count):
        means = cloud.means[draw]
        best = families.draw_means(state, design, sign, random, cells, means)
        cloud.groups[draw], highest = best, means[best]
        alpha[best] += 1 / count
        for arm in range(len(means)):
            regret[arm] += (highest - means[arm]) * (1 / count)
    families.expected(state)(state.table, design, cells, view.mean)
    for arm in range(len(alpha)):
        view.mean[arm] *= sign
    return cloud


@kernel()
def _cloud_gain(
    cloud: Cloud,
    state: Any,
    design: np.ndarray,
    sign: float,
    rule: Rule,
    view: View,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    out[:] = 0.0
    shares = jackknife.group_shares(cloud.weights, cloud.groups, len(out), cloud.edges)
    for arm in range(len(out) if view.prob_best.max() < 1 else 0):
        if wanted[arm] > 0:
            table = normal_table(cloud.means[:, arm].copy(), design[arm, -1])
            parts = jackknife.grouped_sums(cloud.weights, cloud.groups, len(out), cloud.edges, table, False)[
                1
            ]
            replicated = np.empty(len(parts))
            for block in range(len(parts)):
                # Thompson sampling's share comes from the same draws, so the product is corrected whole.
                factor = shares[block, arm] / shares[0, arm] if wanted[arm] == view.prob_best[arm] else 1.0
                replicated[block] = factor * parts[block].sum()
            out[arm] = jackknife.corrected_positive(replicated)


@kernel()
def _cloud_variance(cloud: Cloud, view: View, out: np.ndarray) -> None:
    sums = jackknife.grouped_sums(
        cloud.weights, cloud.groups, len(out), cloud.edges, cloud.means - view.mean, True
    )
    for arm, variance in enumerate(jackknife.corrected_positive(sums[1])):
        out[arm] = variance


@kernel()
def _cloud_entropy(cloud: Cloud, view: View) -> float:
    shares = jackknife.group_shares(cloud.weights, cloud.groups, len(view.mean), cloud.edges)
    found = jackknife.corrected(np.array([independent.entropy(row) for row in shares]))
    return min(max(found, 0.0), math.log(len(view.mean)))


def _by_memory(for_grid: Any, for_cloud: Any) -> Any:
    return chosen_by_type(lambda memory: for_grid if memory.instance_class is Grid else for_cloud)


look = _by_memory(_grid_look, _cloud_look)
gains = _by_memory(_grid_gain, _cloud_gain)
variances = _by_memory(_grid_variance, _cloud_variance)
entropy = _by_memory(_grid_entropy, _cloud_entropy)
