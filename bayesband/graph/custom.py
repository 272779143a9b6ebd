"""PyMC keeps a CustomDist's functions in tables of the process, which a pickled model leaves behind."""

from typing import Any

from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.graph.traversal import ancestors

_TABLES = (_logprob, _logcdf, _change_dist_size)


def custom_rules(model: Any) -> list[tuple]:
    """The entries for a model's own CustomDists, to be pickled with it."""
    ops = [each.owner.op for each in ancestors(model.root.basic_RVs) if each.owner]
    kinds = dict.fromkeys(type(getattr(op, "base_rv_op", op)) for op in ops)
    return [
        (position, kind, table.registry[kind])
        for kind in kinds
        for position, table in enumerate(_TABLES)
        if kind in table.registry and kind.__bases__[0].__name__.startswith("Custom")
    ]


def restore_rules(rules: list[tuple]) -> None:
    for position, kind, function in rules:
        if kind not in _TABLES[position].registry:
            _TABLES[position].register(kind, function)
