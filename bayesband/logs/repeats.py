"""A guess at whether two logs share pulls: they do if they agree more than chance explains."""

import numpy as np
import pandas as pd
import scipy.special

from bayesband.core.events import Events
from bayesband.core.rows import Rows

_CHANCE = 1e-3
_CHANCE_AT_AN_END = 0.05  # A file read twice, or grown, is the common mistake, so less evidence will do.
_LEAST_PULLS = 20
_PROBES = 16


def codes_of(history: Events, log: Events) -> list[np.ndarray]:
    """A number for each row of either, shared by equal rows."""
    parts = [
        Rows.once(each.arms, np.column_stack([each.values, each.pulls]), each.contexts)
        for each in (history, log)
    ]
    rows = Rows.joined(parts)
    if all(each.when and each.when.known.all() for each in (history, log)):
        moments = pd.factorize(Events.joined([history, log]).times)[0]
        rows = rows._replace(contexts=np.column_stack([rows.contexts, moments]))
    return np.split(rows.codes(), [history.size])


def _occurrences(values: np.ndarray) -> np.ndarray:
    codes = pd.factorize(values)[0]
    return np.bincount(codes)[codes]


def _counts_repeat(history: Events, log: Events) -> bool:
    old, given = codes_of(history, log)
    holds_all = history.pulls.sum() >= _LEAST_PULLS and np.isin(old, given).all()
    if holds_all or (log.pulls.sum() >= _LEAST_PULLS and np.array_equal(old[-len(given) :], given)):
        return True
    trials = log.pulls
    successes = log.values[:, 0]
    # Two independent counts of variance v are equal with a chance near 1 / sqrt(4πv). Planned sizes recur.
    same_trials = np.maximum((1 + 4 * np.pi * trials) ** -0.5, _occurrences(trials) > 1)
    is_plain = log.forms is None and log.repeats is None
    variances = successes * (1 - successes / np.maximum(trials, 1)) if is_plain else np.abs(successes)
    same_successes = (1 + 4 * np.pi * variances * (log.repeats is None)) ** -0.5
    rivals = np.bincount(history.arms, minlength=log.arms.max(initial=0) + 1)[log.arms]
    chance = np.minimum(rivals * same_trials * same_successes, 1)
    telling = chance < 0.5
    matches = np.count_nonzero(np.isin(given[telling], old))
    return bool(
        matches > 1 and scipy.special.bdtrc(matches - 1, telling.sum(), chance[telling].mean()) < _CHANCE
    )


def _surprisal(codes: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """Of each row given the one before, so that sorted rows are no surprise. Nor are arms that follow a rota."""
    has_rota = arms[: len(arms) // 2].tobytes() in arms[1:].tobytes()
    share = _occurrences(codes) / (_occurrences(arms) if has_rota else len(codes))
    before = np.roll(codes, 1)
    follows = (_occurrences(before * (codes.max() + 1) + codes) - 1 + share) / _occurrences(before)
    return -np.log(np.maximum(share, follows))


def _events_repeat(history: Events, log: Events) -> bool:
    """Equal events are common, so this looks for an unlikely stretch of the shorter log in the longer."""
    short, long = sorted(codes_of(history, log), key=len)
    if len(short) < _LEAST_PULLS:
        return False
    told = np.cumsum(_surprisal(short, min(history.arms, log.arms, key=len)))
    if told[-1] < -np.log(_CHANCE_AT_AN_END):
        return False
    if np.array_equal(short, long[: len(short)]) or np.array_equal(short, long[-len(short) :]):
        return True
    needed = np.log(_PROBES * len(long) / _CHANCE)
    # Rows sorted by outcome are only a few counts, some of which will agree.
    is_sorted = np.count_nonzero(np.diff(short)) < len(pd.unique(short)) < len(short) / 2
    if told[-1] < needed or is_sorted:
        return False
    starts = np.linspace(0, told[-1] - needed, _PROBES)
    text = (long + 1).tobytes()
    spans = zip(np.searchsorted(told, starts), np.searchsorted(told, starts + needed) + 1, strict=True)
    return any((short[start:stop] + 1).tobytes() in text for start, stop in spans)


def repeats(history: Events, log: Events) -> bool:
    if not history.size:
        return False
    return (
        _counts_repeat(history, log)
        if log.has_counts or log.repeats is not None
        else _events_repeat(history, log)
    )
