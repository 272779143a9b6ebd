"""The pm.Data that hold one round's context, and the values that users pass for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable

from bayesband.core.labels import Labels, aligned, listed
from bayesband.core.times import Times
from bayesband.errors import DataError, ModelError
from bayesband.graph.batching import GATHERS
from bayesband.graph.elementwise import wide
from bayesband.graph.graphs import depends, indexed_axis, op_name, shape_of, sources
from bayesband.graph.program import Layout
from bayesband.model.reading.calendar import Periods, labels_of_context
from bayesband.model.reading.parameters import Parameters, look_up
from bayesband.model.reading.rows import name_of


def find_data(model: Any, name: str, role: str) -> Variable:
    known = {name_of(variable): variable for variable in model.root.data_vars}
    found = look_up(model, known, name)
    if found is None:
        raise ModelError(
            f'{role} "{name}" is not a pm.Data of the model, which has {listed(known) or "none"}'
        )
    return found


def requested_contexts(context: Any) -> dict[str, str | None]:
    if context is None or isinstance(context, Mapping):
        return dict(context or {})
    if isinstance(context, str):
        return {context: None}
    return {name: coord for part in context for name, coord in requested_contexts(part).items()}


def _whole_operands(variable: Variable) -> list[Variable]:
    name = op_name(variable)
    if name == "Scan" or (name and isinstance(variable.owner.op, OpFromGraph)):
        # An inner graph has fixed its inputs' types.
        return [each for each in variable.owner.inputs if "int" in getattr(each, "dtype", "")]
    return (
        variable.owner.inputs[name in GATHERS :] if name in (*GATHERS, "Invert", "AND", "OR", "XOR") else []
    )


def _coords_along(model: Any, variable: Variable, axis: int, length: int) -> dict[str, Sequence]:
    """The coordinate of an axis. If its ``dims`` do not say, it may be any of that length."""
    dims = model.root.named_vars_to_dims.get(variable.name)
    names = [dims[axis]] if dims and dims[axis] else model.coords
    return {name: model.coords[name] for name in names if len(model.coords.get(name) or ()) == length}


class Contexts:
    """A round's context as one flat vector. A label is held as its position.

    The vector may end with columns for an action's value, which are 0 in a round: see `reading.action`.
    """

    def __init__(
        self,
        model: Any,
        context: Any,
        parameters: Parameters,
        users: Sequence[Variable],
        rows: int | None,
        first: str | None = None,
        last: Mapping[str, tuple[int, ...]] | None = None,
        noun: str = "context",
    ) -> None:
        """`rows` is their number, in a model with a row for each observation.

        `first` names one more pm.Data, which goes in front. `last` has the shapes of an action's columns.
        """
        self._noun = noun
        requested = ({first: None} if first else {}) | dict(sorted(requested_contexts(context).items()))
        self.data = {name: find_data(model, name, noun) for name in requested}
        self.labels: dict[str, Labels] = {}
        # In a model with a row for each event, a context's first axis is the rows.
        shapes = {name: data.get_value().shape[rows is not None :] for name, data in self.data.items()}
        self.coords_by_position: dict[str, Sequence] = {}
        """The coordinates that a context may follow without naming their labels: as an index, or along an axis."""
        for name, coord in requested.items():
            indexed = indexed_axis(self.data[name], users)
            length = indexed and shape_of(parameters.as_written(indexed[0]))[indexed[1]]
            if coord is not None:
                if coord not in model.coords or shapes[name]:
                    raise ModelError(
                        f'context "{name}" must be a single integer, and "{coord}" one of the model\'s coords '
                        f"({listed(model.coords) or 'it has none'})"
                    )
                values = model.coords[coord] or range(int(model.dim_lengths[coord].get_value()))
                if length and length != len(values):
                    raise ModelError(
                        f'context "{name}" indexes {length} entries, but "{coord}" has {len(values)}'
                    )
                self.labels[name] = labels_of_context(name, values)
            elif indexed and length:
                self.labels[name] = Labels(range(length), f'value of {noun} "{name}":')
                self.coords_by_position |= _coords_along(model, *indexed, length)
            for axis, size in enumerate(shapes[name], rows is not None):
                self.coords_by_position |= _coords_along(model, self.data[name], axis, size)
        # A placeholder of integers may well stand for real numbers, unless the graph needs whole ones.
        operands = [v for each in sources(users) for v in _whole_operands(each)]
        self.types = {
            name: np.dtype(wide(data.dtype)).name if any(depends(v, [data]) for v in operands) else "float64"
            for name, data in self.data.items()
        }
        for name, data in self.data.items():
            if rows is not None and data.get_value().shape[:1] != (rows,):
                raise ModelError(f'{noun} "{name}" needs a first axis with an entry for each row')
        self._axis_labels = {
            name: [model.coords.get(dim) for dim in dims[rows is not None :]]
            for name, data in self.data.items()
            if (dims := model.root.named_vars_to_dims.get(data.name))
        }
        self.layout = Layout({**shapes, **(last or {})})
        self.symbols = list(self.layout.symbols.values())
        self.size = self.layout.size
        self.own_size = sum(map(math.prod, shapes.values()))
        self.nothing = np.zeros((1, self.size - self.own_size))
        self.periods = {name: labels for name, labels in self.labels.items() if isinstance(labels, Periods)}

    def of_rounds(self, flat: np.ndarray) -> np.ndarray:
        """Rows' contexts as those of rounds, in which each arm has its own value of the action."""
        if not self.nothing.size:
            return flat
        return np.hstack([flat[:, : self.own_size], self.nothing.repeat(len(flat), axis=0)])

    def are_pulls(self, flat: np.ndarray) -> np.ndarray:
        """A mask of the rows that are pulls of their arms, and not at some other value of the action."""
        return ~flat[:, self.own_size : self.own_size + 1].any(axis=1)

    def symbol(self, name: str) -> Variable:
        """A context as the model's graphs take it."""
        return self.layout.symbols[name].astype(self.types[name])

    def with_periods(
        self, context: Any, times: Times | None, place: Callable[[int], str] = "row {}".format
    ) -> Any:
        """A user's context, with the period of one time, or of each, where it leaves that out."""
        if times is None or not self.periods:
            return context
        given = context.to_dict() if isinstance(context, pd.Series) else context
        given = self._columns(given) if isinstance(given, pd.DataFrame) else given
        if not isinstance(given, Mapping | None):
            return context
        found = {
            name: each.at(times, place) for name, each in self.periods.items() if name not in (given or ())
        }
        if not found:
            return context
        return {
            **(given or {}),
            **{name: each if len(each) != 1 else each[0] for name, each in found.items()},
        }

    def read(
        self, context: Any, place: Callable[[int], str] = "row {}".format, as_text: bool = False
    ) -> tuple[np.ndarray, bool]:
        """A matrix with a row for each round, and whether the user gave several rounds."""
        if not self.data:
            if context is not None and not (isinstance(context, Mapping) and not context):
                raise DataError("this bandit takes no context; name its pm.Data in Bandit(context=...)")
            return self.nothing, False
        if isinstance(context, pd.DataFrame):
            context = self._columns(context)
        elif isinstance(context, pd.Series):
            return self.read(context.to_frame().T)[0], False
        elif not isinstance(context, Mapping):
            example = ", ".join(f'"{name}": ...' for name in self.data)
            from_time = f", or time=, which gives {listed(self.periods)}" * bool(self.periods)
            raise DataError(f"this bandit is contextual; pass context={{{example}}}{from_time}")
        if context.keys() != self.data.keys():
            if missing := [name for name in self.data if name not in context]:
                raise DataError(f"{self._noun} {listed(missing)} is missing")
            extra = [name for name in context if name not in self.data]
            raise DataError(f"unknown {self._noun} {listed(extra)}; this bandit takes {listed(self.data)}")
        parts = [self._part(name, context[name], place, as_text) for name in self.data]
        if len(parts) == 1:
            return self.of_rounds(parts[0][0]), parts[0][1]
        lengths = {name: len(part) for name, (part, many) in zip(self.data, parts, strict=True) if many}
        if len(set(lengths.values())) > 1:
            raise DataError(f"the {self._noun}s have different numbers of rounds: {lengths}")
        rounds = next(iter(lengths.values()), 1)
        flat = np.hstack([np.broadcast_to(part, (rounds, part.shape[1])) for part, _ in parts])
        return self.of_rounds(flat), bool(lengths)

    def by_name(self, context: Any) -> Mapping[str, Any]:
        """A user's context as a mapping, once it is known to be valid."""
        self.read(context)
        if isinstance(context, pd.DataFrame):
            return self._columns(context)
        return {name: context[name] for name in self.data}

    def read_one_of(self, name: str, value: Any, place: Callable[[int], str]) -> np.ndarray:
        return self._part(name, value, place, False)[0]

    def one(self, context: Any) -> np.ndarray:
        """A single round's context."""
        flat, many = self.read(context)
        if many:
            raise DataError(f"this takes one round's context, but got {len(flat)}")
        return flat

    def table(self, given: Any) -> np.ndarray:
        """The rows of a table of contexts. With a single context, its bare values will do."""
        return self.read(self.named(given))[0]

    def named(self, given: Any) -> Any:
        if isinstance(given, list) and given and isinstance(given[0], Mapping):
            return {name: [row.get(name) for row in given] for name in given[0]}
        is_bare = not (given is None or isinstance(given, Mapping | pd.DataFrame))
        return {next(iter(self.data)): given} if is_bare and len(self.data) == 1 else given

    def _part(self, name: str, value: Any, place: Callable, as_text: bool) -> tuple[np.ndarray, bool]:
        shape = self.layout.shapes[name]
        labels = self.labels.get(name)
        if labels and not shape:
            if labels.find(value) is not None or isinstance(value, str | tuple) or not np.iterable(value):
                return np.array([[labels.position(value)]], float), False
            return labels.locate(value, place, as_text)[:, None].astype(float), True
        value = value.toarray() if scipy.sparse.issparse(value) else value
        is_column_of_arrays = (
            isinstance(value, pd.Series) and value.dtype == "O" and any(map(np.ndim, value[:1]))
        )
        if not is_column_of_arrays:
            value = aligned(value, *self._axis_labels.get(name, []))
        try:
            array = np.array(value.tolist() if getattr(value, "dtype", None) == "O" else value, float)
        except (TypeError, ValueError):
            labelled = '"<coord>"' if self._noun == "context" else "{label: value, ...}"
            raise DataError(
                f'{self._noun} "{name}" must be numbers of shape {shape}; for labels, '
                f'declare it as {self._noun}={{"{name}": {labelled}}}'
            ) from None
        many = array.shape != shape
        if many and (array.ndim != len(shape) + 1 or array.shape[1:] != shape):
            raise DataError(
                f'{self._noun} "{name}" has shape {array.shape}, but a round has shape {shape}, '
                "and several rounds add one axis in front"
            )
        flat = array.reshape(len(array) if many else 1, math.prod(shape))
        valid = np.isfinite(flat) if labels is None else np.isin(flat, labels.values)
        if self.types[name] != "float64":
            valid &= flat == flat.astype(self.types[name]) if valid.all() else valid
        if not valid.all():
            row = int(valid.all(axis=1).argmin())
            value = flat[~valid][0]
            where = f" ({place(row)})" * many
            rounded = labels is None and bool(np.isfinite(value))
            advice = "; its pm.Data holds integers, so for fractions give that a float placeholder" * rounded
            raise DataError(f'{self._noun} "{name}" holds {value}{where}{advice}')
        return flat, many

    def _columns(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The contexts in a table. Other columns are ignored."""
        found: dict[str, Any] = {}
        for name in self.data:
            shape = self.layout.shapes[name]
            names = self.layout.column_names(name)
            if name in frame.columns:
                found[name] = frame[name]
            elif set(names) <= set(frame.columns):
                found[name] = frame[names].to_numpy().reshape(-1, *shape)
            elif len(shape) == 1 and (features := self._axis_labels.get(name, [None])[0]):
                if set(features) <= set(frame.columns):
                    found[name] = frame[list(features)].to_numpy()
            elif len(self.data) == 1 and shape == (frame.shape[1],):
                found[name] = frame.to_numpy()
        return found

    def columns(self, flat: np.ndarray) -> dict[str, Any]:
        """Flat contexts as a table's columns, with labels in place of positions."""
        table: dict[str, Any] = {}
        for name in self.data:
            span = self.layout.spans[name]
            if name in self.labels and not self.layout.shapes[name]:
                table[name] = self.labels[name].index().to_numpy()[flat[:, span.start].astype(int)]
            else:
                table.update(zip(self.layout.column_names(name), flat[:, span].T, strict=True))
        return table

    @property
    def are_labels(self) -> bool:
        """Whether no context is a number."""
        return len(self.labels) == len(self.data)

    def every(self) -> np.ndarray | None:
        """All the contexts there can be, if they are labels and few enough to list."""
        shapes = self.layout.shapes
        sizes = [
            len(self.labels[name]) if name in self.labels and not shapes[name] else 0 for name in self.data
        ]
        if not 0 < np.prod(sizes) <= 1e4:
            return None
        return self.of_rounds(np.indices(sizes).reshape(len(sizes), -1).T * 1.0) if sizes else self.nothing

    def probes(self) -> np.ndarray:
        """A few fixed contexts in general position."""
        flat = 0.5 + np.cos(np.arange(3 * self.size).reshape(3, self.size) * 1.7) / 3
        for name, data in self.data.items():
            if hasattr(data.tag, "examples"):  # A formula may have no value at others.
                flat[:, self.layout.spans[name]] = data.tag.examples[:, None]
        for name, labels in self.labels.items():
            flat[:, self.layout.spans[name]] = np.array([[0], [len(labels) // 2], [len(labels) - 1]])
        return self.of_rounds(flat)
