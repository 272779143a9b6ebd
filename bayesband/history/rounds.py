"""Rows, gathered into rounds that the bandit's feedback could have given."""

import functools
import itertools

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.errors import DataError
from bayesband.model.observations.summing import Place
from bayesband.model.problem import Problem


def in_rounds(
    problem: Problem, rows: Events, places: np.ndarray | None, marked: np.ndarray | None, place: Place
) -> Events:
    """The rounds of `rows` may be in any order. Each row may have its place in a list, and be `marked` as played."""
    actions = problem.actions
    has_places = places is not None
    order = np.lexsort([np.arange(rows.size) if places is None else places, rows.rounds])
    events = rows.take(order)
    _require_shared(events, lambda row: place(int(order[row])))
    if marked is not None and not np.isin(marked, (0, 1)).all():
        raise DataError(
            "the column that says which arm was chosen must be 1 or 0, or true or false, in every row"
        )
    marked = None if marked is None or actions.hides_unplayed else marked[order] == 1
    chosen = np.zeros(events.size, bool)
    kept = np.ones(events.size, bool)
    check = functools.cache(functools.partial(_played, actions))
    for start, stop in itertools.pairwise([*np.flatnonzero(events.opens_a_round).tolist(), events.size]):
        arms = tuple(events.arms[start:stop].tolist())
        try:
            if len(set(arms)) < len(arms):
                raise DataError("has an arm twice")
            if actions.is_ordered:
                kept[start + _seen_of_a_list(actions, events.values[start:stop], has_places) : stop] = False
                chosen[start:stop] = True
            else:
                own = None if marked is None else tuple(marked[start:stop].tolist())
                chosen[start:stop] = check(arms, own)
        except DataError as error:
            labels = listed(problem.arms.values[arm] for arm in arms)
            raise DataError(f"the round of {place(int(order[start]))}, with {labels}, {error}") from None
    return events._replace(chosen=chosen).take(kept)


def _require_shared(events: Events, place: Place) -> None:
    follows = ~events.opens_a_round[1:]
    columns = events.contexts, events.times, events.ids, events.strata, events.probabilities
    for name, column in zip(("context", "time", "id", "stratum", "probability"), columns, strict=True):
        if column is None or not column.size:
            continue
        differs = (column[1:] != column[:-1]) & ((column[1:] == column[1:]) | (column[:-1] == column[:-1]))
        if (bad := follows & differs.reshape(len(follows), column[0:1].size).any(axis=1)).any():
            raise DataError(f"a round has one {name}, but {place(int(bad.argmax()) + 1)} has another")


def _played(actions: Actions, arms: tuple[int, ...], marked: tuple[bool, ...] | None) -> np.ndarray:
    """A mask of the arms that were played. It is empty where the log does not say, and the rows do not show it."""
    if actions.hides_unplayed:
        if actions.playing(arms) is None:
            raise DataError("is not one of the actions")
        return np.ones(len(arms), bool)
    assert isinstance(actions, Listed)
    could_be = np.array([set(actions.revealed(arm)) == set(arms) for arm in arms])
    if not could_be.any():
        raise DataError("is not what playing any one arm shows; give a row for each arm that was seen")
    if marked is None or not any(marked):
        return could_be & (could_be.sum() == 1)
    if sum(marked) > 1 or not could_be[marked.index(True)]:
        raise DataError("must have one arm that is chosen, and that shows just these")
    return np.array(marked)


def _seen_of_a_list(actions: Actions, values: np.ndarray, has_places: bool) -> int:
    """With their places known, the failures below a success were not seen, and are left out."""
    seen = actions.seen(values)
    if values[seen:].any():
        raise DataError("has several successes, but a cascade ends at its first")
    if seen < len(values) and not has_places:
        raise DataError('has rows after its success; leave out what was not seen, or add a column "position"')
    if len(values) > actions.largest or (len(values) < actions.largest and not values.any()):
        raise DataError(
            f"is no list of {actions.largest}, seen up to its first success; check the column of rounds on its rows"
        )
    return seen
