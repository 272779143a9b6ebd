"""Outcomes that come in parts: an event keeps those of its id's earlier version that it does not give itself."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.labels import shown
from bayesband.errors import DataError
from bayesband.history.ids import keys_of, numbered
from bayesband.model.problem import Problem


def without_placeholders(problem: Problem, events: Events) -> Events:
    """An amount that counts only beside a success, and that cannot be just 0, was not seen where both are 0."""
    for amount, trial in problem.amounts_of_successes:
        is_placeholder = (events.values[:, [amount, trial]] == 0).all(axis=1) & np.isnan(events.trials)
        if is_placeholder.any() and not problem.outcomes.have_atoms[amount]:
            values = events.values.copy()
            values[is_placeholder, amount] = np.nan
            events = events._replace(values=values)
    return events


def _pulls_of(events: Events, by_arm: bool) -> np.ndarray:
    """A number for each row, shared by the versions of one pull."""
    assert events.ids is not None
    ids = np.where(events.ids == "", -1 - np.arange(events.size), numbered(keys_of(events.ids)))
    return pd.factorize(ids * (events.arms.max(initial=0) + 1) + events.arms * by_arm)[0]


def with_earlier_parts(problem: Problem, events: Events, is_kept: np.ndarray) -> Events:
    """The versions of an id stand in their order. Only those that are kept hand their outcomes on.

    A success that is corrected to a failure takes its amount with it.
    """
    pulls = _pulls_of(events, problem.actions.shows_several)
    rows = np.arange(events.size)[:, None]
    is_given = ~np.isnan(events.values)
    for amount, trial in problem.amounts_of_successes:
        trials = pd.Series(np.where(is_kept, events.values[:, trial], np.nan))
        is_given[:, amount] |= (trials.groupby(pulls).ffill().groupby(pulls).diff() < 0) & (trials == 0)
    latest = (
        pd.DataFrame(np.where(is_kept[:, None] & is_given, rows, np.nan)).groupby(pulls).ffill().to_numpy()
    )
    sources = np.where(is_given | np.isnan(latest), rows, latest).astype(np.int64)
    if (differs := (events.pulls[sources] != events.pulls[:, None]).any(axis=1) & is_kept).any():
        raise DataError(
            f"the parts of id {shown(keys_of(events.ids)[differs.argmax()])} have different trials; give each its own "
            "id, or give all the outcomes again"
        )
    columns = {name: getattr(events, name) for name in ("values", "squares", "conversions")}
    filled = {
        name: np.take_along_axis(each, sources, 0) for name, each in columns.items() if each is not None
    }
    return without_placeholders(problem, events._replace(**filled))


def restore_a_part(given: Events, merged: Events, is_kept: np.ndarray, by_arm: bool) -> np.ndarray:
    """A mask of the rows that give only some outcomes, and take one back to a value that it had before the present.

    `merged` is what `with_earlier_parts` makes of the rows that were `given`.
    """
    found = np.zeros(given.size, bool)
    pulls = _pulls_of(given, by_arm)
    for values in merged.values.T:
        versions = pd.DataFrame({"pull": pulls, "value": values})[is_kept]
        changes = versions["value"].notna() & (versions.groupby("pull")["value"].diff() != 0)
        found[versions.index[changes & versions.duplicated()]] = True
    return found & np.isnan(given.values).any(axis=1)


def add_parts(events: Events) -> np.ndarray:
    """A mask of the rows that give a pull some outcome which its earlier versions lack, and change none of theirs."""
    given = pd.DataFrame(events.values)
    pulls = _pulls_of(events, by_arm=True)
    before = given.groupby(pulls).ffill().groupby(pulls).shift().to_numpy()
    is_given, was_given = ~np.isnan(events.values), ~np.isnan(before)
    changes = (is_given & was_given & (events.values != before)).any(axis=1)
    return was_given.any(axis=1) & (is_given & ~was_given).any(axis=1) & ~changes & (events.ids != "")
