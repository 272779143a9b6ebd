"""Exact information for independent arms, as integrals over a grid.

With h = f / F and P = Π F, the chance that b is best is ∫ h_b P. Stein's identity gives the covariance of
arm a's mean with that event as -∫ τ_a h_a h_b P, and so the regrets. An outcome's gain compares the
present chances with those under each posterior that the outcome could lead to. All of it is quadratic in K.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesband.inference import families
from bayesband.inference.families.shapes import BETA, INVERSE_GAMMA, STUDENT, stein
from bayesband.information.grid import Grid, Rule, lay, tabulate
from bayesband.kernels import kernel


class View(NamedTuple):
    """What is known of each arm. ``covariance[a, b]`` is Cov(μ_a, 1{A* = b})."""

    shapes: np.ndarray
    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    covariance: np.ndarray


@kernel(entry=True)
def blank_view(arms: int) -> View:
    return View(np.zeros((arms, 4)), np.zeros(arms), np.zeros(arms), np.zeros(arms), np.zeros((arms, arms)))


@kernel(entry=True)
def new_grid(state: Any, design: np.ndarray, sign: float, rule: Rule, most_nodes: int, view: View) -> Grid:
    families.marginals(state, design, sign, view.shapes, view.mean)
    sharpness = np.empty(len(design))
    for arm in range(len(design)):
        sharpness[arm] = families.sharpness(state)(state.table, design[arm])
    return lay(view.shapes, sharpness, rule, most_nodes)


@kernel(allocates=False, inline=True, sums=True)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for node in range(len(right)):
        total += left[node] * right[node]
    return total


@kernel(allocates=False, sums=True, entry=True)
def survey(grid: Grid, rule: Rule, view: View) -> None:
    """Fill in the view's chances, covariances and regrets."""
    arms, live = grid.cdf.shape
    skipped, alpha, covariance = grid.nodes.shape[1] - live, view.prob_best, view.covariance
    product, weighted, weights = grid.work[1, :live], grid.work[2, :live], grid.nodes[1, skipped:]
    for node in range(live):
        product[node] = weights[node]
    for arm in range(arms):
        cdf = grid.cdf[arm]
        for node in range(live):
            value = product[node] * cdf[node]
            product[node] = value if value > 1e-200 else 0.0  # Subnormal numbers are slow.
    total = 0.0
    for arm in range(arms):
        chance = _dot(product, grid.hazard[arm])
        alpha[arm] = chance if chance >= rule.floor else 0.0
        total += alpha[arm]
    varies = view.shapes[0, 3] in (STUDENT, INVERSE_GAMMA)
    for a in range(arms):
        alpha[a] /= total
        hazard = grid.hazard[a]
        for node in range(live if alpha[a] else 0):
            weighted[node] = product[node] * hazard[node]
        for node in range(live if alpha[a] and varies else 0):
            weighted[node] *= stein(view.shapes[a], grid.nodes[0, skipped + node])
        # Where τ is constant, the integral is symmetric in the two arms.
        for b in range(0 if varies else a + 1, arms):
            covariance[a, b] = -_dot(weighted, grid.hazard[b]) if a != b and alpha[a] and alpha[b] else 0.0
            if not varies:
                covariance[b, a] = covariance[a, b]
    for a in range(arms):
        factor, covariance[a, a], others = 1.0 if varies else stein(view.shapes[a], 0.0), 0.0, 0.0
        for b in range(arms):
            covariance[a, b] *= factor
            others += covariance[a, b]
        covariance[a, a] = -others
    fill_regret(view)


@kernel(allocates=False, inline=True)
def fill_regret(view: View) -> None:
    """E max μ is Σ_b (α_b·Eμ_b + Cov(μ_b, 1{A* = b})). Measuring from the top mean keeps the digits."""
    top, excess = -math.inf, 0.0
    for mean in view.mean:
        top = max(top, mean)
    for b in range(len(view.mean)):
        excess += view.prob_best[b] * (view.mean[b] - top) + view.covariance[b, b]
    for a in range(len(view.mean)):
        view.regret[a] = max(excess, 0.0) + (top - view.mean[a])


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
def trial_gain(view: View, arm: int) -> float:
    """The gain of one Bernoulli trial, whose joint distribution with A* the covariances already give."""
    a, b = view.shapes[arm, 0], view.shapes[arm, 1]
    success, failure, gain = a / (a + b), b / (a + b), 0.0
    up, down = 1 / success, -1 / failure
    for best in range(len(view.mean)):
        alpha = view.prob_best[best]
        if alpha > 0:
            shift = view.covariance[arm, best] / alpha
            gain += alpha * (success * divergence(shift * up) + failure * divergence(shift * down))
    return gain


@kernel(entry=True)
def futures(state: Any, row: np.ndarray, sign: float, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """The shapes that one more pull could give an arm, and their probabilities."""
    values, logs = families.predictive(state)(state.table, row, rule.precise)
    shapes, table, highest, total = np.empty((len(values), 4)), np.empty(state.table.shape), -math.inf, 0.0
    for log in logs:
        highest = max(highest, log)
    for future in range(len(values)):
        for cell in range(len(table)):
            for column in range(table.shape[1]):
                table[cell, column] = state.table[cell, column]
        families.observe(state)(table, row, values[future], 1.0)
        families.marginal(state)(table, row, sign, shapes[future])
        logs[future] = math.exp(logs[future] - highest)
        total += logs[future]
    for future in range(len(values)):
        logs[future] /= total
    return shapes, logs


@kernel(sums=True, entry=True)
def arm_gain(state: Any, row: np.ndarray, sign: float, grid: Grid, rule: Rule, view: View, arm: int) -> float:
    """I(A*; Y) for one pull of an arm, after `survey`."""
    alpha, live = view.prob_best, grid.cdf.shape[1]
    if alpha[arm] == 0 or view.covariance[arm, arm] == 0:  # Never best, or with no rival.
        return 0.0
    if is_single_trial(view.shapes[arm]):
        return trial_gain(view, arm)
    shapes, chances = futures(state, row, sign, rule)
    product, cdf, unused, now = grid.work[1, :live], grid.work[3, :live], grid.work[4, :live], grid.cdf[arm]
    gain = 0.0
    for future in range(len(chances)):
        if chances[future] < 1e-4 * rule.floor:
            continue
        tabulate(grid.nodes, shapes[future], rule, grid.work[0], cdf, unused)
        for node in range(live):
            cdf[node] = product[node] * (cdf[node] / now[node] - 1)
        own, total = 0.0, 0.0
        for best in range(len(alpha)):
            if best != arm and alpha[best] > 0:
                change = _dot(cdf, grid.hazard[best])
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
def entropy(prob_best: np.ndarray) -> float:
    leader, total, others = 0, 0.0, 0.0
    for action in range(len(prob_best)):
        leader = action if prob_best[action] > prob_best[leader] else leader
    for action in range(len(prob_best)):
        if action != leader and prob_best[action] > 0:
            total -= prob_best[action] * math.log(prob_best[action])
            others += prob_best[action]
    # The leader's chance may have rounded to 1, so it is taken from the others'.
    return total - (1 - others) * math.log1p(-others)


@kernel(allocates=False, inline=True, entry=True)
def information_ratio(regret: float, gain: float) -> float:
    return regret * regret / gain if gain > 0 else math.inf if regret > 0 else regret + gain


@kernel()
def _halves(tables: np.ndarray) -> np.ndarray:
    """For each joint outcome of some arms: Π F, and then each arm's f·Π F over the others.

    `tables` holds F and f / F with the axes (arm, outcome, which, node).
    """
    arms, nodes = len(tables), tables.shape[3]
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
def all_trials_gain(state: Any, design: np.ndarray, sign: float, grid: Grid, rule: Rule, view: View) -> float:
    """I(A*; Y) when a Bernoulli trial of every arm is seen: a sum over their joint outcomes."""
    arms, live = np.flatnonzero(view.prob_best), grid.cdf.shape[1]
    if len(arms) < 2:
        return 0.0
    tables, chances, split = np.empty((len(arms), 2, 2, live)), np.empty((len(arms), 2)), len(arms) // 2
    for i, arm in enumerate(arms):
        shapes, found = futures(state, design[arm], sign, rule)
        for y in range(2):
            chances[i, y] = found[y]
            tabulate(grid.nodes, shapes[y], rule, grid.work[0], tables[i, y, 0], tables[i, y, 1])
    low, high = _halves(tables[:split]), _halves(tables[split:])
    weights, joint_chance = grid.nodes[1, -live:], np.ones(1 << len(arms))
    for joint in range(len(joint_chance)):
        for i in range(len(arms)):
            joint_chance[joint] *= chances[i, joint >> i & 1]
    gain = 0.0
    for i in range(len(arms)):
        first, second = (high[0], low[i + 1]) if i < split else (high[i - split + 1], low[0])
        after = ((first * weights) @ second.T).ravel()
        before = _dot(after, joint_chance)
        for joint in range(len(after)):
            gain += before * joint_chance[joint] * divergence(after[joint] / before - 1)
    return gain
