"""Differences in regret between cells that face the same truths, taken run by run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesband.numerics.estimate import Estimate, mean_and_error
from bayesband.studies.grid import Cell, Grid

COLUMNS = {"models": "model_difference", "policies": "difference", "engines": "engine_difference"}
"""The summary's column for each axis that is paired."""


class Pair(NamedTuple):
    """A cell's regret less that of the `baseline`: the first label on that axis whose cell shares its truths."""

    cell: Cell
    axis: str
    baseline: str
    difference: Estimate


def pairs_of(grid: Grid, results: xr.Dataset) -> Iterator[Pair]:
    """A first policy or engine that failed leaves the others with no baseline."""
    if "regret" not in results:
        return
    totals = results["regret"].to_numpy().sum(axis=-1)
    checksums = results["truth_checksum"].to_numpy()
    for position, (axis, labels) in enumerate(grid.axes.items()):
        if axis not in COLUMNS:
            continue
        baselines: dict[tuple, tuple] = {}
        for cell, index in zip(grid.cells, np.ndindex(totals.shape[:-1]), strict=True):
            truths = checksums[index].tobytes() if axis == "models" else b""
            first = baselines.setdefault((index[:position], index[position + 1 :], truths), index)
            if first != index and not np.isnan(gaps := totals[index] - totals[first]).any():
                yield Pair(cell, axis, labels[first[position]], mean_and_error(gaps))
