"""The cells' runs as one dataset over the grid."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayesband.studies.grid import Grid
from bayesband.studies.store import Chunks
from bayesband.studies.tasks import versions

RESULTS_FORMAT = "study results", 2
_BLANKS = {"f": np.nan, "i": -1, "b": False, "O": ""}
_ACTIONS = {"round": "action", "position": "action_set", "slot": "action_list", "entry": "action_vector"}


def assemble(grid: Grid, chunks: Chunks) -> xr.Dataset:
    """Failed cells, and the positions past a model's last arm, are left blank."""
    study = grid.study
    shape = tuple(map(len, grid.axes.values()))
    parts = [
        (index, chunk if study.is_a_trial else chunk.rename(action=_ACTIONS[str(chunk["action"].dims[-1])]))
        for index, cell in zip(np.ndindex(shape), grid.cells, strict=True)
        for chunk in ([] if cell.failure else chunks.of(cell.key))
    ]
    coords: dict[str, Any] = {
        axis: np.array(labels, object if isinstance(labels[0], str) else None)
        for axis, labels in grid.axes.items()
    }
    if parts:
        coords["run"] = np.arange(study.runs)
        if not study.is_a_trial:
            coords["round"] = parts[0][1]["round"].values
        for dim in ("position", "slot", "entry"):
            if size := max(chunk.sizes.get(dim, 0) for _, chunk in parts):
                coords[dim] = np.arange(size)
    variables: dict[Any, tuple[tuple, np.ndarray]] = {}
    for index, chunk in parts:
        first = int(chunk["run"][0])
        for name in chunk.data_vars:
            found = chunk.variables[name]
            if name not in variables:
                dtype = np.dtype(object) if found.dtype.kind in "OUT" else found.dtype
                sizes = (*shape, *(len(coords[str(dim)]) for dim in found.dims))
                variables[name] = (*grid.axes, *found.dims), np.full(sizes, _BLANKS[dtype.kind], dtype)
            block = slice(first, first + found.shape[0]), *map(slice, found.shape[1:])
            variables[name][1][(*index, *block)] = found.values
    variables["failure"] = (
        tuple(grid.axes),
        np.array([cell.failure for cell in grid.cells], object).reshape(shape),
    )
    variables["key"] = tuple(grid.axes), np.array([cell.key for cell in grid.cells], object).reshape(shape)
    texts = [
        variant.source.text.decode("utf-8-sig", "replace").replace("\0", "") for variant in grid.variants
    ]
    variables["model_text"] = ("models",), np.array(texts, object)
    attributes = {
        "title": study.title,
        "study": json.dumps(study.model_dump(exclude_none=True), ensure_ascii=False),
        "seed": study.seed,
        "versions": json.dumps(versions()),
    }
    return xr.Dataset(variables, coords, attributes)
