"""A model with a row for each observation: which of its arrays run over the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.type import TensorType

from bayesband.core.labels import plain, shown
from bayesband.graph.batching import GATHERS
from bayesband.graph.compat import index_tuple
from bayesband.graph.graphs import (
    arguments,
    depends,
    family,
    indexed_axis,
    is_noisy,
    op_name,
    shape_of,
    sources,
)
from bayesband.model.reading.parameters import Parameters

_MOST_SHOWN = 6


def name_of(data: Variable) -> str:
    """What a user calls a pm.Data."""
    return getattr(data.tag, "alias", data.name)


def values_of(array: Variable) -> np.ndarray:
    """Of a pm.Data or a constant."""
    return array.data if isinstance(array, Constant) else array.get_value()


def arrays_over_rows(model: Any, users: Sequence[Variable], count: int) -> list[Variable]:
    """The pm.Data and constants that these outcomes and rewards read, and that have an entry for each of so many rows.

    A prior's numbers are none, even if they are as many; nor are those in ``prices[idx]``. Nor are an observed
    Binomial's trials, which count pulls.
    """
    root = model.root
    read: list[Variable] = []
    for user in users:
        is_counted = user in root.observed_RVs and family(user) == "Binomial"
        read += arguments(user)[1:] if is_counted else user.owner.inputs if user in root.basic_RVs else [user]
    looked_up = [each.owner.inputs[0] for each in sources(read) if _is_looked_up(each)]
    found = sources(read, stop={*root.basic_RVs, *looked_up})
    leaves = (each for each in found if isinstance(each.type, TensorType) and each not in looked_up)
    arrays = (each for each in leaves if isinstance(each, Constant | SharedVariable))
    return [each for each in arrays if values_of(each).shape[:1] == (count,)]


def _is_looked_up(variable: Variable) -> bool:
    if op_name(variable) not in GATHERS:
        return False
    index = index_tuple(variable.owner.op, variable.owner.inputs[1:])
    return any(getattr(entry, "ndim", 0) for entry in index[:1])


def summaries_of_rows(
    users: Sequence[Variable], arrays: Sequence[Variable], parameters: Parameters
) -> dict[Variable, Variable]:
    """Such as the mean in ``x - x.mean()``, each with its value over the model's own rows, which new rows share."""
    count = len(values_of(arrays[0]))
    of_data = [
        each
        for each in sources(users)
        if isinstance(each.type, TensorType) and each.owner and depends(each, arrays) and not is_noisy(each)
    ]
    fitted = {each: parameters.as_written(each) for each in of_data}
    return {each: value for each, value in fitted.items() if count not in shape_of(value)}


def advice_for_rows(model: Any, outcomes: Sequence[Variable], count: int) -> str:
    """The arguments that would make a bandit of the model, if its outcomes have an entry for each row."""
    arrays = [each for each in arrays_over_rows(model, outcomes, count) if np.ptp(values_of(each) * 1.0)]
    arrays.sort(key=lambda array: len(np.unique(values_of(array), axis=0)))
    if not arrays:
        return (
            'keep each row\'s arm in idx = pm.Data("idx", ...), select its effect with effect[idx], and pass '
            'index="idx"'
        )
    if named := [each for each in arrays if each in model.root.data_vars]:
        calls = " or ".join(as_argument(name_of(each), each, outcomes) for each in named[:3])
        advice = f"name the pm.Data that the experimenter sets, and the values to choose among: pass {calls}"
        return advice + ", and wrap each other array over the rows in a pm.Data" * (len(named) < len(arrays))
    return (
        'wrap each array over the rows in a pm.Data, as in x = pm.Data("x", x). Then name the one that the '
        f"experimenter sets, and the values to choose among: pass {as_argument('x', arrays[0], outcomes)}"
    )


def as_argument(name: str, array: Variable, outcomes: Sequence[Variable]) -> str:
    """The argument of `Bandit` that chooses among some of the values that an array holds."""
    distinct = np.unique(values_of(array), axis=0)
    if array.ndim == 1 and indexed_axis(array, outcomes):
        return f"index={shown(name)}"
    some = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_SHOWN)).round().astype(int)]
    if len(distinct) > _MOST_SHOWN and some.dtype.kind == "f":
        some = np.vectorize(lambda value: float(f"{value:.4g}"))(some)
    values: list = list(dict.fromkeys(map(plain, some)))
    if array.ndim == 1:
        return f"action={{{shown(name)}: {values}}}"
    rows = ", ".join(f'"{label}": {list(row)}' for label, row in zip("ABC", values, strict=False))
    return f"action={{{shown(name)}: {{{rows}}}}}"
