"""Estimates from weighted draws, with the replicates that leave out each block of them in turn.

A *replicated* array has the estimate from all draws first, and then one row for each block left out.
Blocks are contiguous, so the errors allow for autocorrelation.
"""

import itertools
import math

import numpy as np
from numba.extending import register_jitable

from bayesband.kernels import kernel


@kernel(entry=True)
def block_edges(weights: np.ndarray, blocks: int) -> np.ndarray:
    """Where contiguous blocks of about equal weight begin and end."""
    edges, running = np.full(blocks + 1, len(weights)), 0.0
    edges[0], block = 0, 1
    for draw in range(len(weights)):
        while block < blocks and running >= block / blocks - 1e-9:
            edges[block], block = draw, block + 1
        running += weights[draw]
    return edges


@register_jitable
def corrected(replicated: np.ndarray) -> np.ndarray:
    """The estimate with its first-order bias removed."""
    blocks = max(len(replicated) - 1, 1)
    return replicated[0] + (blocks - 1) * (replicated[0] - replicated[1:].sum(axis=0) / blocks)


@register_jitable
def corrected_positive(replicated: np.ndarray) -> np.ndarray:
    """For a gain or a variance. A correction past three quarters is noise, and must not make it 0."""
    return np.maximum(corrected(replicated), np.maximum(replicated[0], 0.0) / 4)


def standard_error(replicated: np.ndarray) -> np.ndarray:
    blocks = len(replicated) - 1
    with np.errstate(invalid="ignore"):
        return (
            replicated[1:].std(axis=0) * math.sqrt(blocks - 1) if blocks else np.zeros(replicated.shape[1:])
        )


@kernel(entry=True)
def group_shares(weights: np.ndarray, groups: np.ndarray, count: int, edges: np.ndarray) -> np.ndarray:
    """The replicated weight of each group."""
    sums = np.zeros((len(edges), count))
    for block in range(len(edges) - 1):
        for draw in range(edges[block], edges[block + 1]):
            sums[block + 1, groups[draw]] += weights[draw]
    if len(edges) == 1:
        for draw in range(len(weights)):
            sums[0, groups[draw]] += weights[draw]
    for block in range(1, len(edges)):
        for group in range(count):
            sums[0, group] += sums[block, group]
    for block in range(len(edges) - 1, -1, -1):
        for group in range(count if block else 0):
            sums[block, group] = max(sums[0, group] - sums[block, group], 0.0)
        total = sums[block].sum()
        for group in range(count):
            sums[block, group] /= total
    return sums


def replicated_mean(weights: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    whole = weights @ values
    parts = [(weights[a:b] @ values[a:b], weights[a:b].sum()) for a, b in itertools.pairwise(edges)]
    return np.array([whole, *((whole - part) / max(1 - share, 1e-300) for part, share in parts)])


@kernel(allocates=False, inline=True)
def _term(joint: float, weight: float, squared: bool) -> float:
    if weight < 1e-300 or (joint <= 0 and not squared):
        return 0.0
    return joint * joint / weight if squared else joint * math.log(joint / weight)


@kernel(sums=True, entry=True)
def grouped_sums(
    weights: np.ndarray, groups: np.ndarray, count: int, edges: np.ndarray, table: np.ndarray, squared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Two replicated figures for each column of `table`, which has a row for each draw.

    The first is the column's mean. With m_b its mean in group b, of weight α_b, the second is the variance
    of m_b if `squared`, and otherwise Σ α_b m_b log(m_b / mean): the column's part of a mutual information.
    """
    columns, blocks = table.shape[1], len(edges) - 1
    joint, sizes = np.zeros((count, columns)), np.zeros(count)
    for draw in range(len(weights)):
        weight, target, row = weights[draw], joint[groups[draw]], table[draw]
        sizes[groups[draw]] += weight
        for column in range(columns):
            target[column] += weight * row[column]
    means, spreads, totals = (
        np.zeros((blocks + 1, columns)),
        np.zeros((blocks + 1, columns)),
        np.zeros(blocks + 1),
    )
    terms = np.empty((count, columns))
    for group in range(count):
        totals[0] += sizes[group]
        for column in range(columns):
            terms[group, column] = _term(joint[group, column], sizes[group], squared)
            means[0, column] += joint[group, column]
            spreads[0, column] += terms[group, column]
    part, part_sizes = np.zeros((count, columns)), np.zeros(count)
    for block in range(1, blocks + 1):
        for draw in range(edges[block - 1], edges[block]):
            weight, target, row = weights[draw], part[groups[draw]], table[draw]
            part_sizes[groups[draw]] += weight
            for column in range(columns):
                target[column] += weight * row[column]
        totals[block] = totals[0]
        for column in range(columns):
            means[block, column], spreads[block, column] = means[0, column], spreads[0, column]
        for group in range(count):
            if part_sizes[group] > 0:  # Only the groups that the block touches change.
                left = sizes[group] - part_sizes[group]
                left = left if left > 1e-9 * sizes[group] else 0.0
                totals[block] -= part_sizes[group]
                for column in range(columns):
                    rest = _term(joint[group, column] - part[group, column], left, squared)
                    spreads[block, column] += rest - terms[group, column]
                    means[block, column] -= part[group, column]
                    part[group, column] = 0.0
                part_sizes[group] = 0.0
    for block in range(blocks + 1):
        total = max(totals[block], 1e-300)
        for column in range(columns):
            spreads[block, column] = (
                spreads[block, column] - _term(means[block, column], total, squared)
            ) / total
            means[block, column] /= total
    return means, spreads


def effective_draws(weights: np.ndarray, series: np.ndarray) -> float:
    """How many independent draws the columns of `series` are worth on average, by batch means."""
    independent = 1 / (weights @ weights)
    centred = series - weights @ series
    variance = weights @ centred**2
    starts = np.unique(np.linspace(0, len(weights), 100, endpoint=False).astype(int))
    of_mean = (np.add.reduceat(weights[:, None] * centred, starts) ** 2).sum(axis=0)
    varied = variance > 1e-24 * (weights @ series**2)
    return (
        float(min(independent, 1 / max((of_mean[varied] / variance[varied]).mean(), 1e-300)))
        if varied.any()
        else independent
    )
