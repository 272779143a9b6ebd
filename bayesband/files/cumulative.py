"""Logs of counts whose rows are running totals, as dashboards export them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.errors import DataError

_LEAST_ROWS = 3
_LEAST_GROWTH = 1.5


def series_of(arms: pd.Categorical, contexts: dict[str, pd.Categorical | np.ndarray]) -> np.ndarray:
    """A number for each row, shared by the rows of one arm at one context."""
    columns = [arms.codes]
    for values in contexts.values():
        columns += (
            [values.codes] if isinstance(values, pd.Categorical) else list(values.reshape(len(arms), -1).T)
        )
    return pd.DataFrame(dict(enumerate(columns))).groupby(list(range(len(columns)))).ngroup().to_numpy()


def refuse_running_totals(series: np.ndarray, tallies: pd.DataFrame) -> None:
    """`tallies` has the trials first. Traffic that grows every day looks the same, so the user must say."""
    named = any("cumul" in str(name).casefold() for name in tallies)
    if not len(series) or np.bincount(series).max() < (2 if named else _LEAST_ROWS):
        return
    trials = tallies.iloc[:, 0].groupby(series)
    steps = tallies.groupby(series).diff().dropna().to_numpy()
    one_way = (steps >= 0).all() or (steps <= 0).all()
    grows = (
        np.count_nonzero(steps[:, 0]) > len(steps) / 2
        and trials.max().sum() >= _LEAST_GROWTH * trials.min().sum()
    )
    if one_way and (named or grows):
        raise DataError(
            "each arm's counts only grow from row to row, so they may be running totals. If they are, pass "
            "cumulative=True (--cumulative); if each row holds new pulls, cumulative=False (--no-cumulative)"
        )


def increments(series: np.ndarray, tallies: pd.DataFrame, place: Callable[[int], str]) -> pd.DataFrame:
    """What each row adds to the one before it in its series, in whichever order the file lists them."""
    ordered = tallies.iloc[np.lexsort(tallies.to_numpy().T[::-1])]
    steps = ordered.groupby(series[ordered.index]).diff().fillna(ordered).sort_index()
    if (bad := (steps < 0).any(axis=1) | steps.gt(steps.iloc[:, 0], axis=0).any(axis=1)).any():
        raise DataError(
            f"these are not running totals: on {place(int(bad.argmax()))} the successes fall, or rise by more "
            "than the trials, from the same arm's next smaller row"
        )
    return steps
