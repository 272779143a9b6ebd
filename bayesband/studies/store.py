"""A study's folder: its lock, and the chunks of runs that are finished."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np
import xarray as xr

from bayesband.addresses import path_of
from bayesband.errors import BayesbandError, DataError
from bayesband.information.assess import MOST_EXACT_ARMS
from bayesband.storage import netcdf

CHUNK_FORMAT = "study chunk", 2


@contextlib.contextmanager
def locked(out: str | os.PathLike) -> Iterator[Path]:
    """The folder, for this run alone. The system frees the lock when its process dies."""
    folder = path_of(out).absolute()
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        for name in ("chunks", "figures"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise BayesbandError(
            f'another study is running in "{out}"; wait for it, or use another folder'
        ) from None
    except OSError as error:
        raise DataError(f'cannot write in the folder "{out}": {error.strerror}') from None
    try:
        for place in ("", "chunks/", "figures/"):
            for abandoned in folder.glob(f"{place}.*.partial.*"):
                abandoned.unlink()
        yield folder
    finally:
        lock.release()


def write_chunk(chunk: xr.Dataset, path: Path) -> None:
    """The many small variables go as one, in JSON, since each variable costs HDF5 about 10 ms."""
    small = {name: each for name, each in chunk.data_vars.items() if "round" not in each.dims}
    facts = {name: [each.dims, each.dtype.name, each.values.tolist()] for name, each in small.items()}
    packed = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    netcdf.write(chunk.drop_vars(small).assign(facts=("byte", packed)), path, *CHUNK_FORMAT)


def read_chunk(path: Path) -> xr.Dataset:
    stored = netcdf.read(path, *CHUNK_FORMAT)
    facts = json.loads(stored["facts"].values.tobytes())
    small = {name: (dims, np.array(values, dtype)) for name, (dims, dtype, values) in facts.items()}
    return stored.drop_vars("facts").assign(small)


class Chunks:
    """Files named KEY-FIRST-LAST.nc, each with some consecutive runs of the cells that have that key."""

    def __init__(self, folder: Path, runs: int) -> None:
        self._folder = folder / "chunks"
        self._runs = runs
        self._held: dict[str, list[xr.Dataset]] = defaultdict(list)

    def resume(self, key: str) -> list[range]:
        """Load a cell's finished runs. Returns the ranges that are missing."""
        missing = []
        reached = 0
        for path in sorted(self._folder.glob(f"{key}-{'[0-9]' * 9}-{'[0-9]' * 9}.nc")):
            first, last = map(int, path.stem.split("-")[1:])
            if last < reached or max(first, reached) >= self._runs:
                continue
            try:
                chunk = read_chunk(path)
            except (DataError, KeyError):
                continue  # A damaged chunk is played again.
            if chunk.attrs.get("key") != key or chunk["run"].values.tolist() != list(range(first, last + 1)):
                continue
            missing.append(range(reached, first))
            self._held[key].append(chunk.sel(run=slice(reached, self._runs - 1)))
            reached = last + 1
        return [runs for runs in (*missing, range(reached, self._runs)) if runs]

    def save(self, key: str, chunk: xr.Dataset) -> None:
        if chunk.sizes["position"] > MOST_EXACT_ARMS:  # Each run would repeat all their labels.
            chunk = chunk.drop_vars(["arm_label", "position"])
        first, last = chunk["run"].values[[0, -1]]
        write_chunk(chunk.assign_attrs(key=key), self._folder / f"{key}-{first:09}-{last:09}.nc")
        self._held[key].append(chunk)

    def of(self, key: str) -> list[xr.Dataset]:
        return self._held[key]
