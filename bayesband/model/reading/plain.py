"""The same model in plain tensors, for one that uses `pymc.dims`, or whose ``observed=`` values hold NaN."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType

from bayesband.errors import ModelError
from bayesband.graph import named_axes
from bayesband.graph.graphs import (
    Rebuilder,
    arguments,
    depends,
    is_random,
    op_name,
    shape_of,
    unwrap,
    value_of,
)


def as_plain(model: Any, outcome: Any) -> tuple[Any, Callable[[Callable], Callable]]:
    """The plain model, which may be the model itself; and what turns a step of drift into one on its variables."""
    root = model.root
    gapped = _gapped_outcomes(root, outcome)
    if not gapped and not any(map(named_axes.has_named_axes, ancestors(root.named_vars.values()))):
        return model, lambda step: step
    copy = _Copy(root)
    halves = {f"{name}_{half}" for name in gapped for half in ("observed", "unobserved")}
    for name, variable in root.named_vars.items():
        if name in gapped:
            copy.add_with_gaps(name)
        elif name not in halves:
            copy.add(variable)
    return copy.model, copy.step


def _gapped_outcomes(root: Any, outcome: Any) -> list[str]:
    """PyMC splits a variable with NaN in two, to impute the gaps. That suits a predictor, but a gap is no pull."""
    names = [
        name for name in root.named_vars if {f"{name}_observed", f"{name}_unobserved"} <= {*root.named_vars}
    ]
    given = list(outcome.values()) if isinstance(outcome, Mapping) else outcome
    asked = {root.name_for(str(each)) for each in (given if isinstance(given, list | tuple) else [given])}

    def feeds_another(name: str) -> bool:
        return any(depends(rv, [root[name]]) for rv in root.basic_RVs)

    return [name for name in names if name in asked or not feeds_another(name)]


class _Copy:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._made: dict[Variable, Variable] = {}
        self.model = pm.Model(root.name, model=None)
        for dim, values in root.coords.items():
            self.model.add_coord(dim, values, length=int(value_of(Rebuilder()(root.dim_lengths[dim]))))

    def add(self, variable: Variable) -> None:
        root = self._root
        name = variable.name
        dims = root.named_vars_to_dims.get(name)
        if variable in root.data_vars:
            made = self._data(name, variable.get_value(), dims).astype(variable.dtype)
        elif variable in root.basic_RVs:
            made = self._random(variable, dims)
        else:
            register = pm.Potential if variable in root.potentials else pm.Deterministic
            made = register(name, self._plain(variable), dims=dims, model=self.model)
        self._made[variable] = made

    def step(self, step: Callable) -> Callable:
        """A step closes over the user's own variables. Left in its graph, they would be taken for fresh noise."""

        def on_the_copy(variable: Variable) -> Any:
            original = self._root[variable.name]
            try:
                graph = step(variable)
            except TypeError:
                if not named_axes.has_named_axes(original):
                    raise
                graph = step(original)  # It is written with pymc.dims, which takes no plain array.
            if not isinstance(graph, Variable):
                return graph
            if named_axes.has_named_axes(graph) and named_axes.has_named_axes(original):
                graph = graph.transpose(..., *original.type.dims, missing_dims="ignore")
            copies = {each: each for each in self.model.named_vars.values()}
            plain = named_axes.lowered(graph, copies | self._made)
            return named_axes.as_distribution(plain) if named_axes.has_named_axes(graph) else plain

        return on_the_copy

    def _data(self, name: str, value: np.ndarray, dims: Any) -> Variable:
        """PyMC narrows integers to 32 bits, which large ones would not survive."""
        is_large = np.abs(value * 1.0).max(initial=0) > np.iinfo(np.int32).max
        return pm.Data(name, value * 1.0 if is_large else value, dims=dims, model=self.model)

    def _plain(self, variable: Variable) -> Variable:
        return self._made[variable] if variable in self._made else named_axes.lowered(variable, self._made)

    def _random(self, variable: Variable, dims: Any) -> Variable:
        root = self._root
        name = variable.name
        made = self._plain(variable)
        transform = root.rvs_to_transforms[variable]
        is_plain = isinstance(variable.type, TensorType)
        if not is_plain:
            made = named_axes.as_distribution(made)
        if not is_random(made):
            raise ModelError(f'"{name}" cannot be read from pymc.dims; write this one with pm, and dims=')
        if variable in root.observed_RVs:
            values = self._plain(root.rvs_to_values[variable])
            while op_name(values := unwrap(values)) == "Cast":
                values = values.owner.inputs[0]  # A cast to integers would hide a NaN or a fraction.
            return self._observed(made, name, value_of(Rebuilder()(values)), dims)
        if is_plain:
            return self.model.register_rv(made, name, dims=dims, default_transform=None, transform=transform)
        made = self.model.register_rv(made, name, dims=dims)
        if transform is not None and transform.name != getattr(
            self.model.rvs_to_transforms[made], "name", ""
        ):
            raise ModelError(
                f'the transform of "{name}" cannot be read from pymc.dims; write this one with pm'
            )
        return made

    def _observed(self, distribution: Variable, name: str, values: np.ndarray, dims: Any) -> Variable:
        """PyMC would split it again at a NaN, and cut off a fraction, so such values go in afterwards."""
        made = self.model.register_rv(distribution, name, observed=np.nan_to_num(values), dims=dims)
        if (values != np.nan_to_num(values).astype(made.dtype)).any():
            self.model.rvs_to_values[made] = pt.constant(values, name=name, dtype="float64")
        return made

    def add_with_gaps(self, name: str) -> None:
        root = self._root
        joined = root[name]
        seen = root[f"{name}_observed"]
        values = np.full(shape_of(Rebuilder()(joined)), np.nan)
        is_seen = value_of(Rebuilder()(unwrap(joined).owner.inputs[-1]))
        values[is_seen] = value_of(Rebuilder()(root.rvs_to_values[seen]))
        whole = _whole(seen, root[f"{name}_unobserved"], values.shape)
        whole = graph_replace(whole, self._made, strict=False)
        self._made[joined] = self._observed(whole, name, values, root.named_vars_to_dims.get(name))


def _whole(seen: Variable, unseen: Variable, shape: tuple[int, ...]) -> Variable:
    """The distribution that was split. Each half's arguments are a selection from its own."""
    if op_name(seen) == "PartialObservedRV":
        original = seen.owner.inputs[0]
        return original.owner.clone().outputs[original.index]
    given = []
    for first, second in zip(arguments(seen), arguments(unseen), strict=True):
        while first is not second:
            first = first.owner.inputs[0]
            second = second.owner.inputs[0]
        given.append(first)
    op = seen.owner.op
    return op.make_node(
        seen.owner.inputs[0], pt.constant(shape[: len(shape) - op.ndim_supp]), *given
    ).outputs[1]
