"""How a graph depends on the parameters, judged from its ops alone and never from trial values."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.graph.batching import GATHERS, SCATTERS, VIEWS
from bayesband.graph.compat import first_joined
from bayesband.graph.graphs import arguments, depends, family, op_name, value_of
from bayesband.model.reading.parameters import Parameters

_COPIES = {*VIEWS, *GATHERS, "Alloc", "DimShuffle", "Identity", "Reshape"}
_SUMS = {"Add", "Sub", "Neg", "Sum", "MakeVector", "Join"}


class NotConjugateError(Exception):
    """What stands in the way of an exact update."""


class Structure:
    """Questions about graphs over these parameters; or, where `symbols` are given, over those in their place."""

    def __init__(self, parameters: Parameters, symbols: Sequence[Variable] = ()) -> None:
        self.parameters = parameters
        self._symbols = set(symbols or parameters.symbols.values())

    def known(self, *graphs: Variable) -> bool:
        return not any(depends(graph, self._symbols) for graph in graphs)

    def _copied(self, graph: Variable) -> Sequence[Variable] | None:
        """The inputs whose entries an op merely rearranges."""
        name = op_name(graph)
        inputs = graph.owner.inputs
        if name in _COPIES and self.known(*inputs[1:]):
            return inputs[:1]
        if name == "Second":
            return inputs[1:]
        if name == "Cast" and inputs[0].dtype == graph.dtype:
            return inputs
        if name in ("MakeVector", "Join"):
            return inputs[first_joined(graph.owner) if name == "Join" else 0 :]
        return None

    def selects(self, graph: Variable) -> bool:
        """Whether each entry is one entry of a parameter."""
        if graph in self._symbols or graph.owner is None:
            return graph in self._symbols
        copied = self._copied(graph)
        return copied is not None and all(map(self.selects, copied))

    def power(self, graph: Variable) -> float | None:
        """e, if each entry is a known factor times one positive parameter entry to the power e."""
        if graph in self._symbols or self.known(graph):
            return float(graph in self._symbols)
        name = op_name(graph)
        inputs = graph.owner.inputs
        if (copied := self._copied(graph)) is not None:
            found = set(map(self.power, copied))
            return found.pop() if len(found) == 1 else None
        powers = [self.power(each) for each in inputs]
        if None in powers or sum(power != 0 for power in powers) > 1:
            return None
        first, *others = (float(power or 0) for power in powers)
        if name == "Pow" and isinstance(inputs[1], Constant) and len(np.unique(inputs[1].data)) == 1:
            return first * float(inputs[1].data.flat[0])
        factors = {"Sqrt": 0.5, "Sqr": 2, "Reciprocal": -1, "Abs": 1, "Sign": 0}
        if name in factors:
            return first * factors[name]
        return {"Mul": first + sum(others), "TrueDiv": first - sum(others)}.get(name)

    def linear_inputs(self, graph: Variable) -> Sequence[Variable] | None:
        """The inputs in which an op is affine, if they hold all of its dependence on the parameters."""
        if graph.owner is None:
            return None
        name = op_name(graph)
        inputs = graph.owner.inputs
        if (copied := self._copied(graph)) is not None:
            return copied
        unknown = [not self.known(each) for each in inputs]
        if (
            name in _SUMS
            or (name == "CumOp" and graph.owner.op.mode == "add")
            or (name in ("Mul", "Dot") and sum(unknown) == 1)
            or (name == "TrueDiv" and not unknown[1])
            or (name == "Switch" and not unknown[0])
            or (name in SCATTERS and not any(unknown[2:]))
        ):
            return inputs
        return None

    def affine_leaves(self, graph: Variable) -> list[Variable]:
        """The parameters, and the nonlinear functions of them, in which a graph is affine."""
        leaves = []
        waiting = [graph]
        seen = set()
        while waiting:
            variable = waiting.pop()
            if variable not in seen and not self.known(variable):
                seen.add(variable)
                if (inputs := self.linear_inputs(variable)) is None:
                    leaves.append(variable)
                waiting += inputs or []
        return leaves

    def affine(self, graph: Variable) -> bool:
        return self._symbols.issuperset(self.affine_leaves(graph))

    def prior(self, name: str, *families: str) -> tuple[str, list[np.ndarray]]:
        """A prior's family, which must be one of these, and its arguments, which must be fixed."""
        prior = self.parameters.priors[name]
        if family(prior) not in families:
            raise NotConjugateError(
                f'"{name}" has a {family(prior)} prior, not a {" or ".join(families)} one'
            )
        if parents := self.parameters.used_by(*arguments(prior)):
            raise NotConjugateError(f'the prior of "{name}" has the random hyperparameter "{parents[0]}"')
        return family(prior), [value_of(each).astype(float) for each in arguments(prior)]

    def entries(self, name: str, *values: np.ndarray | float) -> np.ndarray:
        """A row for each entry of a parameter, with these values as the columns."""
        shape = self.parameters.layout.shapes[name]
        return np.column_stack([np.broadcast_to(value, shape).ravel() for value in values])
