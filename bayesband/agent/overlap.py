"""A log that repeats what an agent has already seen, as a growing file does."""

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.model.observations import Observations
from bayesband.model.rows import Rows

_LEAST_PULLS = 20  # Fewer could repeat by chance.


def _codes(history: Observations, log: Observations) -> list[np.ndarray]:
    """A number for each row of either, shared by equal rows."""
    parts = [
        Rows.once(each.arms, np.column_stack([each.values, each.pulls]), each.contexts)
        for each in (history, log)
    ]
    return np.split(Rows.joined(parts).codes(), [len(history.arms)])


def _is_new(old: np.ndarray, given: np.ndarray) -> np.ndarray | None:
    """A mask of the given rows that are left once the old ones are taken out; None if some old one is missing."""
    held = np.bincount(old, minlength=given.max(initial=0) + 1)
    new = pd.Series(given).groupby(given).cumcount().to_numpy() >= held[given]
    return new if np.count_nonzero(~new) == len(old) else None


def _repeats(history: Observations, log: Observations) -> bool:
    old, given = _codes(history, log)
    half = (len(old) + 1) // 2
    if history.pulls.sum() >= _LEAST_PULLS and history.has_counts and _is_new(old, given) is not None:
        return True
    # Events repeat all the time, so only their order tells. The last rows may have been corrected since.
    begins_alike = (
        history.pulls[:half].sum() >= _LEAST_PULLS and half > 1 and np.array_equal(old[:half], given[:half])
    )
    return begins_alike or (log.pulls.sum() >= _LEAST_PULLS and np.array_equal(old[-len(given) :], given))


def unseen(history: Observations, log: Observations, seen: str) -> Observations:
    """The log's rows that are to be added, under the `seen` of `Agent.update_from_log`."""
    if seen not in ("error", "skip", "keep"):
        raise DataError(f"seen={seen!r} is not one of 'error', 'skip', 'keep'")
    if seen == "keep" or not len(history.arms):
        return log
    if seen == "error":
        if _repeats(history, log):
            raise DataError(
                "the log repeats rows that this agent has already seen, which would count twice. If it is the "
                'whole history, pass seen="skip"; if all its rows are new, seen="keep"'
            )
        return log
    if (new := _is_new(*_codes(history, log))) is None:
        raise DataError(
            'seen="skip" needs the whole history, but the log lacks rows that this agent has seen, or they '
            "have changed; make a new agent from the whole log"
        )
    return Observations(*(column[new] for column in log))._replace(rounds=np.arange(np.count_nonzero(new)))
