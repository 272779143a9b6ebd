"""Writing a file so that it is whole or untouched, whatever happens on the way."""

import contextlib
import os
import platform
import secrets
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from bayesband.addresses import path_of
from bayesband.errors import DataError

_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def require_writable(path: str | os.PathLike) -> Path:
    """The file that a path stands for, if one can be made there."""
    target = Path(os.path.realpath(path_of(path)))
    if os.path.isdir(target):
        raise DataError(f'cannot write "{path}": it is a folder')
    if not os.path.isdir(target.parent):
        raise DataError(f'cannot write "{path}": its folder does not exist')
    if len(os.fsencode(target.name)) > 255:
        raise DataError(f'cannot write "{path}": its name is too long')
    return target


@contextlib.contextmanager
def atomic(path: str | os.PathLike) -> Iterator[Path]:
    """A path to write to, which replaces `path` only once it is complete, and takes over its permissions."""
    target = require_writable(path)
    _remove_abandoned(target.parent)
    partial = target.with_name(f".{_MACHINE}.{os.getpid()}.{secrets.token_hex(4)}.partial{target.suffix[:9]}")
    try:
        old = target.stat() if target.exists() else None
        partial.touch(0o600 if old else 0o666, exist_ok=False)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if old:
            with contextlib.suppress(AttributeError, PermissionError):  # Windows has no owners to set.
                os.chown(partial, -1, old.st_gid)
            partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(target)
    except OSError as error:
        raise DataError(f'cannot write "{path}": {error.strerror or error}') from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _remove_abandoned(folder: Path) -> None:
    """Remove what killed processes of this machine left half written."""
    for partial in folder.glob(f".{_MACHINE}.*.partial*"):
        with contextlib.suppress(OSError, ValueError):
            if not psutil.pid_exists(int(partial.name.split(".")[2])):
                partial.unlink()
