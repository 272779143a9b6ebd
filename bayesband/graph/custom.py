"""PyMC keeps a CustomDist's functions in tables of the process, which a pickled model leaves behind."""

from typing import Any

from pytensor.graph.traversal import ancestors

from bayesband.extras import private_name

_TABLES = (
    ("pymc.logprob.abstract", "_logprob"),
    ("pymc.logprob.abstract", "_logcdf"),
    ("pymc.distributions.shape_utils", "_change_dist_size"),
)


def custom_rules(model: Any) -> list[tuple]:
    """The entries for a model's own CustomDists, to be pickled with it."""
    ops = [each.owner.op for each in ancestors(model.root.basic_RVs) if each.owner]
    kinds = dict.fromkeys(type(getattr(op, "base_rv_op", op)) for op in ops)
    return [
        (table, kind, function)
        for kind in kinds
        for table in _TABLES
        if kind.__bases__[0].__name__.startswith("Custom")
        and (function := private_name(*table).registry.get(kind))
    ]


def restore_rules(rules: list[tuple]) -> None:
    for table, kind, function in rules:
        if kind not in private_name(*table).registry:
            private_name(*table).register(kind, function)
