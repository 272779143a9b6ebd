"""Estimates from weighted draws, with the replicates that leave out each block of them in turn.

A *replicated* array has the estimate from all draws first, and then one row for each block left out.
Blocks are contiguous, so the errors allow for autocorrelation.
"""

import itertools
import math

import numpy as np
from numba.extending import register_jitable

from bayesband.numerics.kernels import kernel


@kernel(entry=True)
def block_edges(weights: np.ndarray, blocks: int) -> np.ndarray:
    """Where contiguous blocks of about equal weight begin and end."""
    edges = np.full(blocks + 1, len(weights))
    running = 0.0
    edges[0] = 0
    block = 1
    for draw in range(len(weights)):
        while block < blocks and running >= block / blocks - 1e-9:
            edges[block] = draw
            block = block + 1
        running += weights[draw]
    return edges


@register_jitable
def corrected(replicated: np.ndarray) -> np.ndarray:
    """The estimate with its first-order bias removed: B·(all) - (B - 1)·(the replicates' mean) (Quenouille, 1956)."""
    blocks = max(len(replicated) - 1, 1)
    return replicated[0] + (blocks - 1) * (replicated[0] - replicated[1:].sum(axis=0) / blocks)


@register_jitable
def corrected_positive(replicated: np.ndarray) -> np.ndarray:
    """For a gain or a variance.

    It is never less than a quarter of the raw estimate, so noise cannot make it 0.
    """
    return np.maximum(corrected(replicated), np.maximum(replicated[0], 0.0) / 4)


def standard_error(replicated: np.ndarray) -> np.ndarray:
    blocks = len(replicated) - 1
    with np.errstate(invalid="ignore"):
        return (
            replicated[1:].std(axis=0) * math.sqrt(blocks - 1) if blocks else np.zeros(replicated.shape[1:])
        )


def replicated_mean(weights: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    whole = weights @ values
    parts = [(weights[a:b] @ values[a:b], weights[a:b].sum()) for a, b in itertools.pairwise(edges)]
    return np.array([whole, *((whole - part) / max(1 - share, 1e-300) for part, share in parts)])


@kernel(entry=True)
def replicated_sums(
    weights: np.ndarray, terms: np.ndarray, groups: np.ndarray, count: int, edges: np.ndarray
) -> np.ndarray:
    """The sum in each of `count` groups, of terms that already include their weights."""
    sums = np.zeros((len(edges), count))
    for draw in range(len(terms)):
        sums[0, groups[draw]] += terms[draw]
    for block in range(1, len(edges)):
        share = 0.0
        for draw in range(edges[block - 1], edges[block]):
            sums[block, groups[draw]] += terms[draw]
            share += weights[draw]
        for group in range(count):
            sums[block, group] = (sums[0, group] - sums[block, group]) / max(1 - share, 1e-300)
    return sums


def effective_draws(weights: np.ndarray, series: np.ndarray) -> float:
    """How many independent draws the columns of `series` are worth on average, by batch means."""
    independent = 1 / (weights @ weights)
    centred = series - weights @ series
    variance = weights @ centred**2
    starts = np.unique(np.linspace(0, len(weights), 100, endpoint=False).astype(int))
    of_mean = (np.add.reduceat(weights[:, None] * centred, starts) ** 2).sum(axis=0)
    varied = variance > 1e-24 * (weights @ series**2)
    if not varied.any():
        return independent
    return float(min(independent, 1 / max((of_mean[varied] / variance[varied]).mean(), 1e-300)))
