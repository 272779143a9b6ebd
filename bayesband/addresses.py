"""Telling a file's path from a database's URL, whose password must never reach a message or a file's name."""

import os
import re
from pathlib import Path

from bayesband.errors import DataError

_URL = re.compile(r"[\w+]{2,}:/")
_PASSWORD = re.compile(
    r"""(?<!^[a-z]):.*@ | ^[a-z]:[^\\/].*@  # user:secret@host, unless that is a drive of Windows
    | ://[^/]+:(?!\d+(/|$))  # The same with no host
    | (password|passwd|\bpwd)\s*=""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_QUOTES = "\"'`“”‘’ \t\r\n"
_SQLITE_HEADER = b"SQLite format 3\0"


def may_hold_a_password(path: str) -> bool:
    """The part of a path that exists is a file's or a folder's name, whatever it looks like."""
    there = path = os.path.expanduser(path)
    while not os.path.exists(there) and there != os.path.dirname(there):
        there = os.path.dirname(there)
    return bool(_PASSWORD.search(path[len(there) :]))


def path_of(given: str | os.PathLike) -> Path:
    """A user's path to a file or a folder."""
    if may_hold_a_password(os.fspath(given)):
        raise DataError(
            "a path is needed here, but this looks like a database's URL, and is not shown since it may hold a "
            "password. Agent.open and bayesband analyze read a database"
        )
    return Path(given).expanduser()


def url_in(text: str) -> str | None:
    """Without any quotes, which a file of settings may have left on it. A mistyped URL counts."""
    bare = text.strip(_QUOTES)
    return bare if _URL.match(bare) or may_hold_a_password(text) else None


def is_database(text: str) -> bool:
    if url_in(text):
        return True
    path = os.path.expanduser(text)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
