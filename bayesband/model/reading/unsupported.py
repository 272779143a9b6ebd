"""Features of PyMC that a bandit cannot use, each refused by its name."""

from collections.abc import Sequence
from typing import Any

import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from bayesband.errors import ModelError
from bayesband.graph.graphs import op_name


def require_supported(model: Any) -> None:
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    for variable in ancestors([*model.basic_RVs, *model.potentials, *observed]):
        kinds = {kind.__name__ for kind in type(variable.owner.op).__mro__} if variable.owner else set()
        if kinds & {"MinibatchOp", "MinibatchIndexRV"}:
            raise ModelError(
                "pm.Minibatch is not supported; give observed= the whole data, or leave it out and pass the data to "
                "Agent.update"
            )
        if "SimulatorRV" in kinds:
            raise ModelError(
                "pm.Simulator is not supported, since it has no likelihood; use a pm.CustomDist with dist= or logp="
            )
        if _is_sparse(variable):
            raise ModelError("a sparse matrix in a model is not supported; make it dense with .toarray()")


def _is_sparse(variable: Variable) -> bool:
    value = (
        variable.get_value(borrow=True) if hasattr(variable, "get_value") else getattr(variable, "data", None)
    )
    return scipy.sparse.issparse(value)


def require_unscaled(outcomes: Sequence[Variable]) -> None:
    for outcome in outcomes:
        if op_name(outcome) == "MinibatchRandomVariable":
            raise ModelError(
                f'total_size= is not supported on an outcome, as it scales each pull; drop it from "{outcome.name}"'
            )
