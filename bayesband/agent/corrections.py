"""Which earlier events some new ones restate: those with the same id, or counts with the same time, arm and context."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.agent.history import History, Revision
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError


def repeated_ids(events: Events, keep: str) -> np.ndarray:
    """A mask of the rows whose id another of these rounds has too, besides the "first" or the "last" of them."""
    assert events.ids is not None
    if events.rounds[-1] == events.rounds[0]:
        return np.zeros(events.size, bool)
    opens = events.opens_a_round
    ids = pd.Series(events.ids[opens]).astype("str")
    return (ids.duplicated(keep) & (ids != "")).to_numpy()[np.cumsum(opens) - 1]


def by_id(history: History, events: Events) -> Revision:
    """A known id's event takes the earlier one's place, and its time and probability if it brings none."""
    if events.ids is None or not events.size:
        return Revision.adding(events)
    events = events.take(~repeated_ids(events, "last"))
    assert events.ids is not None
    rounds = history.rounds_named(events.ids)
    is_known = rounds >= 0
    if not is_known.any():
        return Revision.adding(events.renumbered())
    retracted = history.of_rounds(rounds[is_known])
    corrected = events.take(is_known)._replace(rounds=rounds[is_known])
    earlier = retracted.take(np.searchsorted(retracted.rounds, corrected.rounds))
    for name in ("offsets", "times", "probabilities", "noted_times"):
        old, new = getattr(earlier, name), getattr(corrected, name)
        if old is not None:
            corrected = corrected._replace(
                **{name: old if new is None else np.where(np.isnan(new), old, new)}
            )
    return Revision(events.take(~is_known).renumbered(), retracted, corrected)


def cells_of(earlier: Events, log: Events, with_times: bool) -> list[np.ndarray]:
    """A number for each row of either, shared by rows of one arm and context, and perhaps one time."""
    both = Events.joined([earlier, log])
    moments = pd.factorize(both.times)[0] * 1.0 if with_times else np.zeros(both.size)
    return np.split(Rows.once(both.arms, moments[:, None], both.contexts).codes(), [earlier.size])


def by_time(earlier: Events, counts: Events) -> Revision:
    """All the counts for a time, arm and context take the place of all its earlier rows."""
    old, new = cells_of(earlier, counts, with_times=True)
    return Revision(counts, earlier.take(np.isin(old, new)), counts.take(slice(0)))


def by_running_totals(earlier: Events, counts: Events, place: Callable[[int], str]) -> Revision:
    """`counts` are differences of running totals, except that each series' first is all that came up to its time."""
    old, new = cells_of(earlier, counts, with_times=False)
    when = pd.Series(np.zeros(counts.size) if counts.times is None else counts.times).groupby(new)
    is_restated = np.isin(old, new)
    is_before = np.zeros(earlier.size, bool)
    if counts.when and earlier.times is not None:
        first, last = (ends.reindex(old).to_numpy() for ends in (when.min(), when.max()))
        is_before = is_restated & (earlier.times < first)
        is_restated &= ~is_before & ~(earlier.times > last)

    opening = when.idxmin()
    before = pd.DataFrame({"successes": earlier.values[:, 0], "trials": earlier.pulls})[is_before]
    before = before.groupby(old[is_before]).sum().reindex(opening.index, fill_value=0)
    successes, trials = counts.values.copy(), counts.trials.copy()
    successes[opening, 0] -= before["successes"].to_numpy()
    trials[opening] -= before["trials"].to_numpy()
    if (fallen := (successes[:, 0] < 0) | (successes[:, 0] > trials)).any():
        raise DataError(
            f"the running totals on {place(int(fallen.argmax()))} have fewer successes or failures than this agent had "
            "seen before that time; give totals from the first time that changed"
        )
    return Revision(
        counts._replace(values=successes, trials=trials), earlier.take(is_restated), counts.take(slice(0))
    )
