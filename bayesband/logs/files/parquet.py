"""A Parquet file, or a folder of them."""

import urllib.parse
from pathlib import Path

import pandas as pd

from bayesband.errors import DataError

_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def read_parquet(path: Path) -> pd.DataFrame:
    """Each file is read with its own types, and a folder such as ``arm=01`` gives a column of text."""
    if not path.is_dir():
        return _read(path, ())
    for pattern, kind in _VERSIONED.items():
        if any(path.glob(pattern)):
            cause = f'"{path}" is a {kind} table, whose files also hold rows that were changed or deleted'
            raise DataError(f"{cause}; read it with that format's own library, and pass the DataFrame")
    paths = [each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file()]
    paths = [each for each in paths if not any(part.startswith(("_", ".")) for part in each.parts)]
    if not any(each.suffix in (".parquet", ".pq") for each in paths):
        raise DataError(f'"{path}" is a directory with no Parquet file in it; name the log\'s own file')
    return pd.concat([_read(path / each, each.parts[:-1]) for each in paths])


def _read(path: Path, folders: tuple[str, ...]) -> pd.DataFrame:
    with path.open("rb") as file:
        # Without nullable types, one missing id would turn the others into floats.
        frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    for name in frame.columns[frame.dtypes == "object"]:  # Such as a UUID.
        frame[name] = frame[name].map(lambda cell: cell.hex() if isinstance(cell, bytes) else cell)
    for name, is_partition, value in (folder.partition("=") for folder in folders):
        if is_partition:
            frame[name] = urllib.parse.unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
    return frame
