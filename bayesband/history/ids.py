"""Which ids are the same. The id 7 is the id "7", and the empty text is no id."""

import re

import numpy as np

Key = int | str
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}").fullmatch


def key_of(id: int | str) -> Key:
    """Integers are quicker to look up than their text."""
    return int(id) if isinstance(id, str) and _INTEGER(id) else id


def keys_of(ids: np.ndarray | None) -> list[Key]:
    values = [] if ids is None else ids.tolist()
    return list(map(key_of, values)) if str in set(map(type, values)) else values


def numbered(keys: list[Key]) -> np.ndarray:
    """For each, the position of the last that equals it."""
    last = dict(zip(keys, range(len(keys)), strict=True))
    return np.fromiter(map(last.__getitem__, keys), int, len(keys))
