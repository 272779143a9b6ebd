"""Log densities as graphs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.graph.batching import VIEWS
from bayesband.graph.graphs import Rebuilder, is_noisy, op_name, sources, written_out
from bayesband.graph.intervals import Intervals

_COMPARISONS = ("GE", "GT", "LE", "LT")


def log_density(distribution: Variable, value: Variable) -> Variable:
    """PyMC's pointwise log density. Raises NotImplementedError where it has none."""
    if op_name(distribution) == "CategoricalRV":
        # PyMC's own gathers across the arms, which would stop one arm from being scored alone.
        chances = distribution.owner.inputs[2]
        chosen = pt.eq(value[..., None], pt.arange(chances.shape[-1]))
        valid = pt.all(chances >= 0, axis=-1) & (abs(chances.sum(-1) - 1) < 1e-5)
        return pt.switch(valid, pt.log((chosen * chances).sum(-1)), -np.inf)
    value = value.astype(distribution.dtype)
    try:
        return pm.logp(distribution, value, warn_rvs=False)
    except NotImplementedError:
        if (recipe := written_out(distribution)) is None:
            raise
        return pm.logp(_BoundsAsClips()(recipe), value, warn_rvs=False)


class _BoundsAsClips(Rebuilder):
    """PyMC 5 scores a clipped variable, but not its maximum or minimum with a bound."""

    def node(self, node: Any) -> Sequence[Variable]:
        outputs = super().node(node)
        name = op_name(outputs[0]).removeprefix("Scalar")
        if name not in ("Maximum", "Minimum"):
            return outputs
        bound, drawn = sorted(outputs[0].owner.inputs, key=is_noisy)
        lower, upper = (bound, np.inf) if name == "Maximum" else (-np.inf, bound)
        if op_name(drawn) == "Clip":  # Nor does it score a clip of a clip.
            drawn, *ends = drawn.owner.inputs
            lower, upper = (pt.clip(end, lower, upper) for end in ends)
        return [pt.clip(drawn, lower, upper)]


class Guards(Rebuilder):
    """Turns PyMC's parameter checks into -inf, and drops the comparisons that `intervals` decides."""

    def __init__(self, intervals: Intervals) -> None:
        super().__init__()
        self._intervals = intervals

    def node(self, node: Any) -> Sequence[Variable]:
        if op_name(node.outputs[0]) != "CheckParameterValue":
            return super().node(node)
        density, *conditions = (self(each) for each in node.inputs)
        for condition in (part for whole in conditions for part in _parts(whole)):
            if op_name(condition) in _COMPARISONS and self._intervals(condition)[0].all():
                continue
            # An entry answers for its own parameters, so that one arm can be scored alone.
            aligned = condition.ndim == density.ndim and all(
                ours in (1, theirs) and ours is not None
                for ours, theirs in zip(condition.type.shape, density.type.shape, strict=True)
            )
            density = pt.switch(condition if aligned else pt.all(condition), density, -np.inf)
        return [density]


def open_conditions(density: Variable, intervals: Intervals) -> Iterator[Variable]:
    """PyMC's bounds on a density's parameters that may fail. A bound itself passes, since rounding can reach it."""
    for check in (each for each in sources([density]) if op_name(each) == "CheckParameterValue"):
        for condition in (part for whole in check.owner.inputs[1:] for part in _parts(Rebuilder()(whole))):
            if (name := op_name(condition)) in _COMPARISONS:
                closed = (pt.ge if name[0] == "G" else pt.le)(*condition.owner.inputs)
                if not intervals(closed)[0].all():
                    yield closed


def _parts(condition: Variable) -> Iterator[Variable]:
    name = op_name(condition)
    if name in ("All", "MakeVector", "AND", *VIEWS) or (
        name == "DimShuffle" and not condition.owner.inputs[0].ndim
    ):
        for each in condition.owner.inputs[: 1 if name in VIEWS else None]:
            yield from _parts(each)
    else:
        yield condition
