"""Versioned netCDF files, written atomically."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from bayesband import __version__
from bayesband.errors import DataError


@contextlib.contextmanager
def atomic(path: str | os.PathLike) -> Iterator[Path]:
    """A path to write to, which replaces `path` only once it is complete."""
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise DataError(
            f'cannot write "{path}": {"it is a folder" if target.is_dir() else "its folder does not exist"}'
        )
    partial = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise DataError(f'cannot write "{path}": {error.strerror or error}') from error
    finally:
        partial.unlink(missing_ok=True)


def write(dataset: xr.Dataset, path: str | os.PathLike, kind: str, version: int) -> None:
    stamp = {"bayesband_format": kind, "format_version": version, "bayesband_version": __version__}
    # A checksum turns a damaged array into an error instead of a wrong number.
    numeric = [
        name
        for name, array in dataset.variables.items()
        if array.dtype.kind in "fiub" and array.ndim and array.size
    ]
    encoding = {name: {"fletcher32": True} for name in numeric}
    with atomic(path) as partial:
        dataset.assign_attrs(stamp).to_netcdf(partial, engine="h5netcdf", encoding=encoding)


def read(path: str | os.PathLike, kind: str, newest: int) -> xr.Dataset:
    if not Path(path).expanduser().is_file():
        raise DataError(f'there is no file "{path}"')
    try:
        dataset = xr.load_dataset(Path(path).expanduser(), engine="h5netcdf")
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise DataError(f'"{path}" is truncated, damaged, or not a netCDF file ({error})') from error
    if dataset.attrs.get("bayesband_format") != kind:
        raise DataError(f'"{path}" is not a bayesband {kind} file')
    if (version := dataset.attrs["format_version"]) > newest:
        raise DataError(
            f'"{path}" has format version {version}, and this release reads up to {newest}; upgrade bayesband'
        )
    return dataset
