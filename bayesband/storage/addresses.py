"""Where a database is. This needs no SQLAlchemy, so a command can tell a database from a log without it."""

import os
import re

_URL = re.compile(r"[\w+]{2,}:/|.*\bpassword\s*=", re.IGNORECASE)
_SQLITE_HEADER = b"SQLite format 3\0"


def is_url(text: str) -> bool:
    """Or a mistyped one, which may hold a password all the same."""
    return bool(_URL.match(text.strip()))


def is_database(text: str) -> bool:
    if is_url(text):
        return True
    path = os.path.expanduser(text)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
