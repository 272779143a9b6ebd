"""The information gain from draws. Reports and the compiled loop both use this one estimator.

Group the weighted draws θ_s by their best action. With p(y | θ_s) from the model's own likelihood,

    α(b) = Σ_{s in b} w_s        P(y | A* = b) = Σ_{s in b} w_s·p(y | θ_s) / α(b)        P(y) = Σ_s w_s·p(y | θ_s)

    g(a) = Σ_y Σ_b α(b)·P(y | A* = b)·log(P(y | A* = b) / P(y))        I_t = Σ_a π(a)·g(a)

`gain_terms` gives the term of each outcome y, and `policy_gain` gives I_t. The groups' noise biases g upwards, so
every figure is *replicated*, as in `jackknife`, and corrected. What is reported is

    I_t = min(H_t, max(the corrected estimate, a quarter of the raw one))
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bayesband.information.entropy import entropy
from bayesband.information.jackknife import corrected, corrected_positive
from bayesband.numerics.kernels import kernel


class Groups(NamedTuple):
    """Draws with their `weights`, each in the group of its `best` action, out of `total` groups.

    `edges` are where the jackknife's blocks begin and end.
    """

    weights: np.ndarray
    best: np.ndarray
    total: int
    edges: np.ndarray


class Terms(NamedTuple):
    """For each column of a table, replicated: its mean over the draws, and how much the groups differ in it."""

    mean: np.ndarray
    spread: np.ndarray


@kernel(entry=True)
def best_shares(groups: Groups) -> np.ndarray:
    """α, replicated."""
    weights, best, count, edges = groups
    in_block = np.zeros((len(edges), count))
    whole = np.zeros(count)
    for draw in range(len(weights)):
        whole[best[draw]] += weights[draw]
    for block in range(1, len(edges)):
        for draw in range(edges[block - 1], edges[block]):
            in_block[block, best[draw]] += weights[draw]
    shares = np.empty((len(edges), count))
    for block in range(len(edges)):
        total = 0.0
        for group in range(count):
            shares[block, group] = max(whole[group] - in_block[block, group], 0.0)
            total += shares[block, group]
        for group in range(count):
            shares[block, group] /= total
    return shares


@kernel(entry=True)
def entropies(shares: np.ndarray) -> np.ndarray:
    """H(A*) = -Σ α·log α, replicated."""
    found = np.empty(len(shares))
    for block in range(len(shares)):
        found[block] = entropy(shares[block])
    return found


@register_jitable
def corrected_entropy(shares: np.ndarray, actions: float) -> float:
    return min(max(corrected(entropies(shares)), 0.0), math.log(actions))


@kernel(allocates=False, entry=True)
def clear_rounding(regret: np.ndarray, mean: np.ndarray, prob_best: np.ndarray) -> None:
    """A sure best action and its equals have no regret, and not a rounding error."""
    for action in range(len(regret)):
        if prob_best[action] == 1 or regret[action] <= 1e-13 * abs(mean[action]):
            regret[action] = 0.0


@register_jitable
def gain_terms(groups: Groups, table: np.ndarray) -> Terms:
    """P(y), and y's term of g, for a table of p(y | θ) with the axes (draw, outcome)."""
    return _between_groups(groups, table, False)


@register_jitable
def mean_variance(groups: Groups, centred: np.ndarray) -> np.ndarray:
    """Var_A*(E[μ_a | A*]), for centred means with the axes (draw, action)."""
    return corrected_positive(_between_groups(groups, centred, True).spread)


@kernel(entry=True)
def policy_gain(shares: np.ndarray, gains: np.ndarray) -> float:
    """I_t from replicated gains, and shares that are replicated too or have a single row.

    Thompson sampling's shares come from the same draws as the gains, so their product is corrected whole.
    """
    totals = np.zeros(max(len(shares), len(gains)))  # A single row serves for every block.
    for block in range(len(totals)):
        for action in range(gains.shape[1]):
            totals[block] += shares[block % len(shares), action] * gains[block % len(gains), action]
    return corrected_positive(totals)


@kernel(allocates=False, inline=True)
def _term(joint: float, weight: float, squared: bool) -> float:
    """α·m², or α·m·log m, for a group of weight α whose weighted sum is α·m."""
    if weight < 1e-300 or (joint <= 0 and not squared):
        return 0.0
    return joint * joint / weight if squared else joint * math.log(joint / weight)


@kernel(allocates=False, inline=True, sums=True)
def _add_draws(
    groups: Groups, table: np.ndarray, start: int, stop: int, joint: np.ndarray, sizes: np.ndarray
) -> None:
    """Add these draws' weighted rows, and their weights, to their groups' sums."""
    for draw in range(start, stop):
        weight = groups.weights[draw]
        sums = joint[groups.best[draw]]
        row = table[draw]
        sizes[groups.best[draw]] += weight
        for column in range(len(row)):
            sums[column] += weight * row[column]


@kernel(sums=True, entry=True)
def _between_groups(groups: Groups, table: np.ndarray, squared: bool) -> Terms:
    """With m_b a column's mean in group b: Σ α(b)·f(m_b) - f(mean), for f(m) = m² or m·log m."""
    columns = table.shape[1]
    replicates = len(groups.edges)
    joint = np.zeros((groups.total, columns))
    sizes = np.zeros(groups.total)
    _add_draws(groups, table, 0, len(table), joint, sizes)

    means = np.zeros((replicates, columns))
    spreads = np.zeros((replicates, columns))
    totals = np.zeros(replicates)
    terms = np.empty((groups.total, columns))
    for group in range(groups.total):
        totals[0] += sizes[group]
        for column in range(columns):
            terms[group, column] = _term(joint[group, column], sizes[group], squared)
            means[0, column] += joint[group, column]
            spreads[0, column] += terms[group, column]

    # Leaving out a block changes only the groups that it touches.
    block_joint = np.zeros((groups.total, columns))
    block_sizes = np.zeros(groups.total)
    for block in range(1, replicates):
        _add_draws(groups, table, groups.edges[block - 1], groups.edges[block], block_joint, block_sizes)
        totals[block] = totals[0]
        for column in range(columns):
            means[block, column] = means[0, column]
            spreads[block, column] = spreads[0, column]
        for group in range(groups.total):
            if block_sizes[group] == 0:
                continue
            left = sizes[group] - block_sizes[group]
            if left <= 1e-9 * sizes[group]:
                left = 0.0
            totals[block] -= block_sizes[group]
            for column in range(columns):
                rest = _term(joint[group, column] - block_joint[group, column], left, squared)
                spreads[block, column] += rest - terms[group, column]
                means[block, column] -= block_joint[group, column]
                block_joint[group, column] = 0.0
            block_sizes[group] = 0.0

    for block in range(replicates):
        total = max(totals[block], 1e-300)
        for column in range(columns):
            spreads[block, column] = (
                spreads[block, column] - _term(means[block, column], total, squared)
            ) / total
            means[block, column] /= total
    return Terms(means, spreads)
