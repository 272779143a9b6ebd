"""Versioned netCDF files, with a checksum.

HDF5 can crash on a full disk and hang on a damaged file, so it only ever sees bytes in memory, and checked ones.
The checksum follows HDF5's own last byte, where its readers do not look. It is there twice, a page apart, so that
damage to one copy does not make the file pass for an older one that has none.
"""

import hashlib
import io
import os
from typing import Any

import xarray as xr

from bayesband import __version__
from bayesband.addresses import path_of
from bayesband.errors import DataError
from bayesband.numerics import interrupts
from bayesband.storage.paths import atomic

_MARK = b"bayesband sha256"
_GAP = bytes(4096)
_PACKED_FROM = 1000  # Numbers in an array.


def _seal(contents: bytes | memoryview) -> bytes:
    checksum = _MARK + hashlib.sha256(contents).digest()
    return checksum + _GAP + checksum


_SEAL_SIZE = len(_seal(b""))


def write(dataset: xr.Dataset, path: str | os.PathLike, kind: str, version: int) -> None:
    stamp = {"bayesband_format": kind, "format_version": version, "bayesband_version": __version__}
    numeric = [
        name
        for name, array in dataset.variables.items()
        if array.dtype.kind in "fiub" and array.ndim and array.size
    ]
    write_groups(dataset.assign_attrs(stamp), path, {name: _encoding(dataset[name].size) for name in numeric})


def _encoding(size: int) -> dict[str, Any]:
    """HDF5's own checksum serves those who open the file with xarray."""
    packing = {"zlib": True, "complevel": 1, "shuffle": True} if size >= _PACKED_FROM else {}
    return {"fletcher32": True, **packing}


def as_tree(draws: Any) -> xr.DataTree:
    """ArviZ 0 has an InferenceData where ArviZ 1 has a DataTree."""
    return draws if isinstance(draws, xr.DataTree) else xr.DataTree.from_dict(dict(draws))


def write_groups(
    data: xr.Dataset | xr.DataTree, path: str | os.PathLike, encoding: dict | None = None
) -> None:
    memory = io.BytesIO()
    with interrupts.held():
        data.to_netcdf(memory, engine="h5netcdf", encoding=encoding)
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(memory.getbuffer())
        file.write(_seal(memory.getbuffer()))


def read(path: str | os.PathLike, kind: str, newest: int) -> xr.Dataset:
    contents = _verified(path)
    try:
        with interrupts.held():
            dataset = xr.load_dataset(io.BytesIO(contents), engine="h5netcdf")
    except MemoryError:
        raise
    except Exception as error:  # HDF5 and the layers over it report damage in many ways.
        raise DataError(f'"{path}" is truncated, damaged, or not a netCDF file ({error})') from error
    if dataset.attrs.get("bayesband_format") != kind or "format_version" not in dataset.attrs:
        raise DataError(f'"{path}" is not a bayesband {kind} file')
    if (version := dataset.attrs["format_version"]) > newest:
        raise DataError(
            f'"{path}" has format version {version}, and this release reads up to {newest}; upgrade bayesband'
        )
    return dataset


def _verified(path: str | os.PathLike) -> bytes:
    if not os.path.isfile(file := path_of(path)):
        raise DataError(f'there is no file "{path}"')
    try:
        contents = file.read_bytes()
    except OSError as error:
        raise DataError(f'cannot read "{path}": {error.strerror}') from error
    seal = contents[-_SEAL_SIZE:]
    if _MARK in seal and seal != _seal(memoryview(contents)[:-_SEAL_SIZE]):
        raise DataError(
            f'"{path}" is truncated or damaged: its checksum does not match; restore it from a backup'
        )
    return contents
