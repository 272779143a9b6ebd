"""Importance weights, and resampling by them."""

import numpy as np


def normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def log_total(log_weights: np.ndarray) -> float:
    """log Σ exp(log weight)."""
    highest = log_weights.max()
    return float(highest + np.log(np.exp(log_weights - highest).sum()))


def effective_size(weights: np.ndarray) -> float:
    """(Σ w)² / Σ w²: how many equally weighted draws these are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where the bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Resampled positions. They are in order, so the copies of a point stay together."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + 1 - rng.random()) * (edges[-1] / count) * (1 - 1e-15))
