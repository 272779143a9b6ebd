"""The pm.Data that the experimenter sets, in a model with a row for each observation. Each candidate value is an arm.

A row may hold a value that is no candidate, such as a price off the grid. That goes at the end of the row's context,
behind a flag, and every arm's graph then reads it in place of its own. Otherwise those columns are 0. Such a row is
filed under the nearest arm, but is no pull of it.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import scipy.spatial
from pytensor.graph.basic import Variable

from bayesband.core.labels import Labels, is_numbered, is_sequence, listed, plain
from bayesband.errors import DataError, ModelError
from bayesband.graph.graphs import constant, depends, indexed_axis
from bayesband.graph.program import Layout
from bayesband.model.reading.contexts import Contexts, find_data, requested_contexts
from bayesband.model.reading.forms import arms_by_index, lone_index
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rows import arrays_over_rows, as_argument, name_of, values_of

_FLAG = "(off the grid)"
_ROUNDING = 1e-9  # Of the candidates' range, within which a value is one of them.
_EXAMPLE = 'action={"dose": [0, 10, 25]}'


class Action:
    """An index whose every value is an arm, so that a row can hold no other.

    Attributes
    ----------
    arrays
        The model's arrays over the rows that it sets.
    arms, dim, positions
        The candidates' labels, the model's coordinate for them if it has one, and the index's value for each.
    columns
        The shapes of what it adds to a row's context, by name.
    """

    columns: Mapping[str, tuple[int, ...]] = {}

    def __init__(self, arrays: list[Variable], arms: Labels, dim: str | None, positions: np.ndarray) -> None:
        self.arrays = arrays
        self.arms = arms
        self.dim = dim
        self._positions = positions

    @property
    def rows(self) -> int:
        return len(values_of(self.arrays[0]))

    @property
    def name(self) -> str:
        return listed(filter(None, map(name_of, self.arrays))) or "the index"

    def contexts_beside(self, model: Any, context: Any, users: Sequence[Variable]) -> dict[str, str | None]:
        """Those that ``context=`` names, and every other pm.Data over the rows that the `users` read."""
        named = requested_contexts(context)
        declared = [find_data(model, name, "context") for name in named]
        if both := [name_of(each) for each in declared if each in self.arrays]:
            raise ModelError(f"{listed(both)} is the action, so it cannot be a context too")
        data = set(model.root.data_vars) - {*self.arrays, *declared}
        others = (name_of(each) for each in arrays_over_rows(model, users, self.rows) if each in data)
        return named | dict.fromkeys(name.removeprefix(model.name_for("")) for name in others)

    def over_arms(self, context: Layout) -> dict[Variable, Variable]:
        """Each of the `arrays`, with a row for each arm."""
        return dict.fromkeys(self.arrays, constant(self._positions))

    def of_the_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The arms of the model's own rows, and their `columns`."""
        index = np.asarray(values_of(self.arrays[0]), np.int64)
        if (index < 0).any() or (index >= len(self.arms)).any():
            raise ModelError(f"the index must give each row an arm from 0 to {len(self.arms) - 1}")
        return np.argsort(self._positions)[index], np.empty((len(index), 0))


class OpenAction(Action):
    """Any pm.Data over the rows. Rows may hold other values than the `candidates`, which have the axes (arm, entry).

    `data` reads a user's values. `takes_numbers` says that a bare number can only be a value, and not another's label.
    """

    def __init__(self, data: Contexts, arms: Labels, candidates: np.ndarray) -> None:
        self.arrays = list(data.data.values())
        self.arms = arms
        self.dim = None
        self.data = data
        self.candidates = candidates
        self.columns = {_FLAG: (), **data.layout.shapes}
        self.takes_numbers = list(data.layout.shapes.values()) == [()] and all(
            label == value or np.isnan(pd.to_numeric(str(label), errors="coerce"))
            for label, value in zip(arms.values, candidates[:, 0], strict=True)
        )
        spans = np.ptp(candidates, axis=0)
        self._scales = np.where(spans > 0, spans, np.maximum(np.abs(candidates[0]), 1.0))
        self._nearest = scipy.spatial.KDTree(candidates / self._scales)

    def over_arms(self, context: Layout) -> dict[Variable, Variable]:
        own = self.data.layout.named(self.candidates)
        is_other = context.symbols[_FLAG] > 0
        return {
            array: pt.switch(is_other, context.symbols[name], constant(own[name])).astype(
                self.data.types[name]
            )
            for name, array in self.data.data.items()
        }

    def of_the_rows(self) -> tuple[np.ndarray, np.ndarray]:
        values = np.hstack([values_of(array).reshape(self.rows, -1) for array in self.arrays], dtype=float)
        if not np.isfinite(values).all():
            raise ModelError(f"the action {self.name} holds NaN or infinity; drop those rows from the model")
        return self.located(values)

    def located(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arms and the `columns` of rows that hold these values."""
        distances, arms = self._nearest.query(values / self._scales)
        is_other = distances[:, None] > _ROUNDING
        return arms.astype(np.int64), np.where(is_other, np.column_stack([is_other, values]), 0.0)

    def values(self, arms: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The reverse, from rows' whole contexts."""
        return values_in(contexts, arms, self.candidates)

    def by_value(self, arms: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Rows' contexts, at which every arm takes that row's value."""
        own = contexts[:, : -1 - self.data.size]
        return np.column_stack([own, np.ones(len(arms)), self.values(arms, contexts)])

    def read(self, given: Any, place: Callable[[int], str], as_text: bool) -> tuple[np.ndarray, bool]:
        """The values that `update` takes in place of arms, and whether they are of several pulls."""
        if isinstance(given, Mapping | pd.DataFrame):
            return self.data.read(given, place, as_text)
        several = self.arms.are_several(given)
        if several and self.takes_numbers and np.asarray(given).dtype.kind in "iuf":
            return self.data.read(self.data.named(np.asarray(given)), place)
        labels = map(plain, given if several else [given])
        values = [self._value(label, place(row) * several, as_text) for row, label in enumerate(labels)]
        by_name = self.data.layout.named(np.reshape(values, (-1, self.data.size)))
        return self.data.read(by_name, place)[0], several

    def _value(self, label: Any, place: str, as_text: bool) -> np.ndarray:
        if (arm := self.arms.find(label)) is not None:
            return self.candidates[arm]
        try:
            return self.candidates[self.arms.locate([label], lambda _: place or "in update", as_text)[0]]
        except DataError as error:
            if self.takes_numbers and (as_text or not isinstance(label, str)):
                with contextlib.suppress(TypeError, ValueError):
                    return np.array([float(label)])
            if as_text:
                raise
            example = ", ".join(f'"{name}": ...' for name in self.data.data)
            raise DataError(
                f"{error}. For a value that is no candidate, give {{{example}}} as the arm"
            ) from None


def values_in(contexts: np.ndarray, arms: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Each row's value of an action with these candidates."""
    flag, values = np.hsplit(contexts[:, -1 - candidates.shape[1] :], [1])
    return np.where(flag > 0, values, candidates[arms])


def read_action(
    model: Any, action: Any, index: str | None, outcomes: Sequence[Variable], parameters: Parameters
) -> Action:
    """From ``action=`` or ``index=``."""
    if index is None:
        return _named(model, action, outcomes, parameters)
    if action is not None:
        raise ModelError("pass either action= or index=, not both")
    array = find_data(model, index, "index")
    if array.ndim != 1 or not indexed_axis(array, outcomes):
        advice = as_argument(index, array, outcomes) if array.ndim else "a pm.Data with an entry for each row"
        raise ModelError(
            f'index= is for a vector that selects each row\'s effect, as in p[{index}], which "{index}" does not; '
            f"pass {advice}"
        )
    return _by_index(model, [array], outcomes, parameters)


def implied_action(model: Any, outcomes: Sequence[Variable], parameters: Parameters) -> Action | None:
    """The index in ``theta[idx]``, if it is the only array over the rows."""
    arrays = lone_index(model, outcomes, parameters)
    return _by_index(model, arrays, outcomes, parameters) if arrays else None


def _by_index(
    model: Any, arrays: list[Variable], outcomes: Sequence[Variable], parameters: Parameters
) -> Action:
    arms, dim = arms_by_index(model, arrays[0], outcomes, parameters)
    return Action(arrays, arms, dim, np.arange(len(arms)))


def _named(model: Any, action: Any, outcomes: Sequence[Variable], parameters: Parameters) -> Action:
    given, labels = _as_table(action)
    arrays = [find_data(model, name, "action") for name in given]
    for name, array in zip(given, arrays, strict=True):
        if not any(depends(outcome, [array]) for outcome in outcomes):
            raise ModelError(f'no outcome depends on the action "{name}"')
        if not array.ndim:
            raise ModelError(
                f'the action "{name}" needs an entry for each row; with no rows yet, give it one'
            )
    data = Contexts(model, list(given), parameters, outcomes, len(values_of(arrays[0])), noun="action")
    try:
        candidates, several = data.read(
            action if isinstance(action, pd.DataFrame) else given, "arm {}".format
        )
    except DataError as error:
        raise ModelError(str(error)) from None
    if not (several and len(candidates)):
        raise ModelError(f"action= must list the values to choose among, as in {_EXAMPLE}")
    if len(np.unique(candidates, axis=0)) < len(candidates):
        raise ModelError("action= has one value twice; list each once")
    if labels is None:
        columns = [list(each) for each in given.values()]
        labels = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    arms = Labels(labels, "arm")
    positions = data.labels.get(next(iter(given)))
    if data.size == 1 and positions and len(positions) == len(arms):
        return Action(arrays, arms, None, candidates[:, 0].astype(np.int64))
    return OpenAction(data, arms, candidates)


def _as_table(action: Any) -> tuple[dict[str, Any], Any]:
    """The candidates' values by the name of their pm.Data; and their labels, unless the values serve as those."""
    if isinstance(action, pd.DataFrame):
        names = [str(column).partition("[")[0] for column in action.columns]
        given = {name: action.loc[:, np.equal(names, name)].squeeze(axis=1).to_numpy() for name in names}
        return given, None if is_numbered(action.index) else action.index
    if not (isinstance(action, Mapping) and action):
        raise ModelError(f"action= names a pm.Data and the values to choose among, as in {_EXAMPLE}")
    if len(action) > 1:
        raise ModelError(
            "to set several pm.Data, give action= a DataFrame with a column for each, and a row for each arm"
        )
    [(name, values)] = action.items()
    if isinstance(values, Mapping):
        rows = list(values.values())
        are_labelled = rows and all(isinstance(row, pd.Series) for row in rows)
        return {name: pd.DataFrame(rows) if are_labelled else rows}, list(values)
    if isinstance(values, Set) or not is_sequence(values):
        raise ModelError(f"action= must list the values to choose among in order, as in {_EXAMPLE}")
    if isinstance(values, pd.DataFrame):
        return {name: values}, list(map(plain, values.to_numpy())) if is_numbered(
            values.index
        ) else values.index
    has_labels = isinstance(values, pd.Series) and values.index.dtype.kind not in "iu"
    return {name: list(values)}, values.index if has_labels else None
