"""Exact information for independent arms, as integrals over a `grid`.

Let f_a and F_a be the density and the distribution function of arm a's mean, h_a = f_a / F_a, and P = Π_a F_a. Then

    α(b) = ∫ h_b·P                Cov(μ_a, 1{A* = b}) = -∫ τ_a·h_a·h_b·P    for a ≠ b

where τ is the kernel of Stein's identity, `shapes.stein`. The covariances give the regrets. An outcome's gain compares
α with the chances under each posterior that the outcome could lead to. All of it is quadratic in the arms.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.information.exact.grid import Grid, Rule, lay, tabulate
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.shapes import BETA, INVERSE_GAMMA, LOG_NORMAL, STUDENT, stein, variance


class Figures(NamedTuple):
    """What is known of each arm. ``covariance[a, b]`` is Cov(μ_a, 1{A* = b})."""

    shapes: np.ndarray
    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    covariance: np.ndarray


@kernel(entry=True)
def blank_figures(arms: int) -> Figures:
    return Figures(
        np.zeros((arms, 4)), np.zeros(arms), np.zeros(arms), np.zeros(arms), np.zeros((arms, arms))
    )


@kernel(entry=True)
def new_grid(arms: ConjugateArms, rule: Rule, most_nodes: int, figures: Figures) -> Grid:
    """A grid for these arms, whose shapes and means it puts in `figures`."""
    families.marginals(arms, figures.shapes, figures.mean)
    sharpness = np.empty(len(arms.design))
    for arm in range(len(arms.design)):
        sharpness[arm] = families.sharpness(arms.state)(arms.state.table, arms.design[arm])
    return lay(figures.shapes, sharpness, rule, most_nodes)


@kernel(allocates=False, inline=True, sums=True)
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for node in range(len(right)):
        total += left[node] * right[node]
    return total


@kernel(allocates=False, sums=True, entry=True)
def integrate(grid: Grid, rule: Rule, figures: Figures) -> None:
    """Fill in the chances, the covariances and the regrets. P, with the weights, stays in ``grid.work[1]``."""
    fill_prob_best(grid, rule, figures.prob_best)
    _fill_covariance(grid, figures)
    fill_regret(figures)


@kernel(allocates=False, inline=True, sums=True)
def fill_prob_best(grid: Grid, rule: Rule, alpha: np.ndarray) -> None:
    arms, live = grid.cdf.shape
    product = grid.work[1, :live]
    weights = grid.nodes[1, grid.nodes.shape[1] - live :]
    for node in range(live):
        product[node] = weights[node]
    for arm in range(arms):
        cdf = grid.cdf[arm]
        for node in range(live):
            value = product[node] * cdf[node]
            product[node] = value if value > 1e-200 else 0.0  # Subnormal numbers are slow.
    total = 0.0
    for arm in range(arms):
        chance = dot(product, grid.hazard[arm])
        alpha[arm] = chance if chance >= rule.floor else 0.0
        total += alpha[arm]
    for arm in range(arms):
        alpha[arm] /= total


@kernel(allocates=False, inline=True, sums=True)
def _fill_covariance(grid: Grid, figures: Figures) -> None:
    arms, live = grid.cdf.shape
    skipped = grid.nodes.shape[1] - live
    alpha = figures.prob_best
    covariance = figures.covariance
    product = grid.work[1, :live]
    weighted = grid.work[2, :live]
    tau_varies = figures.shapes[0, 3] in (STUDENT, INVERSE_GAMMA, LOG_NORMAL)
    for a in range(arms):
        hazard = grid.hazard[a]
        if alpha[a]:
            for node in range(live):
                weighted[node] = product[node] * hazard[node]
        if alpha[a] and tau_varies:
            for node in range(live):
                weighted[node] *= stein(figures.shapes[a], grid.nodes[0, skipped + node])
        # Where τ is constant, the integral is symmetric in the two arms.
        for b in range(0 if tau_varies else a + 1, arms):
            covariance[a, b] = -dot(weighted, grid.hazard[b]) if a != b and alpha[a] and alpha[b] else 0.0
            if not tau_varies:
                covariance[b, a] = covariance[a, b]
    for a in range(arms):
        tau = 1.0 if tau_varies else stein(figures.shapes[a], 0.0)
        covariance[a, a] = 0.0
        others = 0.0
        for b in range(arms):
            covariance[a, b] *= tau
            others += covariance[a, b]
        covariance[a, a] = -others  # The events A* = b make up certainty, with which nothing covaries.


@kernel(allocates=False, inline=True)
def fill_regret(figures: Figures) -> None:
    """E max μ is Σ_b (α_b·Eμ_b + Cov(μ_b, 1{A* = b})). Measuring from the top mean keeps the digits."""
    top = -math.inf
    excess = 0.0
    for mean in figures.mean:
        top = max(top, mean)
    for b in range(len(figures.mean)):
        excess += figures.prob_best[b] * (figures.mean[b] - top) + figures.covariance[b, b]
    for a in range(len(figures.mean)):
        figures.regret[a] = max(excess, 0.0) + (top - figures.mean[a])


@kernel(allocates=False, inline=True, sums=True)
def divergence(change: float) -> float:
    """(1 + u)·log(1 + u) - u, a term of a KL divergence in which a probability changes by the share u."""
    u = change
    if abs(u) < 0.12:
        tail = 1 / 20 - u * (1 / 30 - u * (1 / 42 - u * (1 / 56 - u * (1 / 72 - u * (1 / 90)))))
        return u * u * (1 / 2 - u * (1 / 6 - u * (1 / 12 - u * tail)))
    return (1 + u) * math.log(1 + u) - u if u > -1 else 1.0


@kernel(allocates=False, inline=True, entry=True)
def is_single_trial(shape: np.ndarray) -> bool:
    return shape[3] == BETA and shape[2] == 1


@kernel(allocates=False)
def trial_gain(figures: Figures, arm: int) -> float:
    """The gain of one Bernoulli trial, whose joint distribution with A* the covariances already give."""
    a, b = figures.shapes[arm, 0], figures.shapes[arm, 1]
    success = a / (a + b)
    failure = b / (a + b)
    gain = 0.0
    up = 1 / success
    down = -1 / failure
    for best in range(len(figures.mean)):
        alpha = figures.prob_best[best]
        if alpha > 0:
            shift = figures.covariance[arm, best] / alpha
            gain += alpha * (success * divergence(shift * up) + failure * divergence(shift * down))
    return gain


@kernel(entry=True)
def futures(arms: ConjugateArms, arm: int, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """The shapes that one more pull could give an arm, and their probabilities."""
    state = arms.state
    row = arms.design[arm]
    values, logs = families.predictive(state)(state.table, row, rule.precise)
    shapes = np.empty((len(values), 4))
    table = np.empty(state.table.shape)
    highest = -math.inf
    total = 0.0
    for log in logs:
        highest = max(highest, log)
    for future in range(len(values)):
        for cell in range(len(table)):
            for column in range(table.shape[1]):
                table[cell, column] = state.table[cell, column]
        families.observe(state)(table, row, values[future], 1.0)
        families.marginal(state)(table, row, arms.sign, shapes[future])
        logs[future] = math.exp(logs[future] - highest)
        total += logs[future]
    for future in range(len(values)):
        logs[future] /= total
    return shapes, logs


@kernel(sums=True, entry=True)
def arm_gain(arms: ConjugateArms, arm: int, grid: Grid, rule: Rule, figures: Figures) -> float:
    """I(A*; Y) for one pull of an arm, after `integrate`."""
    alpha = figures.prob_best
    live = grid.cdf.shape[1]
    if alpha[arm] == 0 or figures.covariance[arm, arm] == 0:  # Never best, or with no rival.
        return 0.0
    if is_single_trial(figures.shapes[arm]):
        return trial_gain(figures, arm)
    shapes, chances = futures(arms, arm, rule)
    product = grid.work[1, :live]
    cdf = grid.work[3, :live]
    unused = grid.work[4, :live]
    now = grid.cdf[arm]
    gain = 0.0
    for future in range(len(chances)):
        if chances[future] < 1e-4 * rule.floor:
            continue
        tabulate(grid.nodes, shapes[future], rule, grid.work[0], cdf, unused)
        for node in range(live):
            cdf[node] = product[node] * (cdf[node] / now[node] - 1)
        own = 0.0
        total = 0.0
        for best in range(len(alpha)):
            if best != arm and alpha[best] > 0:
                change = dot(cdf, grid.hazard[best])
                own -= change
                total += alpha[best] * divergence(change / alpha[best])
        gain += chances[future] * (total + alpha[arm] * divergence(own / alpha[arm]))
    return gain


@kernel(allocates=False, entry=True)
def mean_variance(covariance: np.ndarray, prob_best: np.ndarray, out: np.ndarray) -> None:
    """The variance over A* of each arm's conditional mean."""
    for a in range(len(out)):
        out[a] = 0.0
        for b in range(len(prob_best)):
            if prob_best[b] > 0:
                out[a] += covariance[a, b] ** 2 / prob_best[b]


@kernel(allocates=False, entry=True)
def lead_variance(figures: Figures, leader: int, out: np.ndarray) -> None:
    """Var(μ_leader - μ_a), for each other arm."""
    leaders = variance(figures.shapes[leader], figures.mean[leader])
    for arm in range(len(out)):
        out[arm] = leaders + variance(figures.shapes[arm], figures.mean[arm])


@kernel()
def _halves(tables: np.ndarray) -> np.ndarray:
    """For each joint outcome of some arms: Π F, and then each arm's f·Π F over the others.

    `tables` holds F and f / F with the axes (arm, outcome, which, node).
    """
    arms = len(tables)
    nodes = tables.shape[3]
    out = np.ones((arms + 1, 1 << arms, nodes))
    for joint in range(1 << arms):
        for arm in range(arms):
            for node in range(nodes):
                out[0, joint, node] *= tables[arm, joint >> arm & 1, 0, node]
        for node in range(nodes):
            out[0, joint, node] *= out[0, joint, node] > 1e-100
        for arm in range(arms):
            for node in range(nodes):
                out[arm + 1, joint, node] = out[0, joint, node] * tables[arm, joint >> arm & 1, 1, node]
    return out


@kernel(sums=True, entry=True)
def all_trials_gain(conjugate: ConjugateArms, grid: Grid, rule: Rule, figures: Figures) -> float:
    """I(A*; Y) when a Bernoulli trial of every arm is seen: a sum over their joint outcomes."""
    arms = np.flatnonzero(figures.prob_best)
    live = grid.cdf.shape[1]
    if len(arms) < 2:
        return 0.0
    tables = np.empty((len(arms), 2, 2, live))
    chances = np.empty((len(arms), 2))
    split = len(arms) // 2
    for i, arm in enumerate(arms):
        shapes, found = futures(conjugate, arm, rule)
        for y in range(2):
            chances[i, y] = found[y]
            tabulate(grid.nodes, shapes[y], rule, grid.work[0], tables[i, y, 0], tables[i, y, 1])
    low, high = _halves(tables[:split]), _halves(tables[split:])
    weights = grid.nodes[1, -live:]
    joint_chance = np.ones(1 << len(arms))
    for joint in range(len(joint_chance)):
        for i in range(len(arms)):
            joint_chance[joint] *= chances[i, joint >> i & 1]
    gain = 0.0
    for i in range(len(arms)):
        first, second = (high[0], low[i + 1]) if i < split else (high[i - split + 1], low[0])
        after = ((first * weights) @ second.T).ravel()
        before = dot(after, joint_chance)
        for joint in range(len(after)):
            gain += before * joint_chance[joint] * divergence(after[joint] / before - 1)
    return gain
