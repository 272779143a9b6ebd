"""What differs between PyMC 5 (PyTensor 2, ArviZ 0) and PyMC 6 (PyTensor 3, ArviZ 1)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.basic import Apply


def index_tuple(op: Any, operands: Sequence[Any]) -> tuple:
    """The index that a (set-, inc-) subtensor op applies, given the operands that it is made from."""
    template = getattr(op, "idx_list", None)
    if template is None:
        return tuple(operands)
    in_order = iter(operands)

    def fill(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(fill(entry.start), fill(entry.stop), fill(entry.step))
        if entry is None:
            return None
        # PyTensor 3 gives an operand's position, and PyTensor 2 its type.
        return operands[entry] if isinstance(entry, int) else next(in_order)

    return tuple(fill(entry) for entry in template)


def first_joined(node: Apply) -> int:
    """The position of a Join's first array: PyTensor 2 passes the axis before it."""
    return 0 if hasattr(node.op, "axis") else 1


def inference_data(groups: Mapping[str, xr.Dataset]) -> Any:
    """The kind of object that ``pm.sample`` returns."""
    import arviz  # It takes seconds to import, and most commands never need it.

    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def pareto_k(log_weights: np.ndarray) -> float:
    """The Pareto shape of the importance weights' tail. Above 0.7 they cannot be trusted."""
    import arviz

    if arviz.__version__.startswith("0."):
        return float(arviz.psislw(log_weights.copy())[1])
    from arviz_stats.base import array_stats

    shape = float(array_stats.psislw(-log_weights)[1])  # It takes log likelihoods, whose negatives weigh.
    return np.inf if np.isnan(shape) else shape  # It gives NaN for the most uneven weights.


def highest_rhat(draws: np.ndarray) -> float:
    """The largest split R-hat of draws with the axes (chain, draw, entry). One chain is judged by its halves."""
    import arviz

    if len(draws) == 1:
        draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    return float(
        arviz.rhat(xr.Dataset({"z": (("chain", "draw", "entry"), draws)}), method="split")["z"].max()
    )


def least_ess(draws: np.ndarray) -> float:
    """The smallest bulk effective sample size, likewise."""
    import arviz

    return float(arviz.ess(xr.Dataset({"z": (("chain", "draw", "entry"), draws)}))["z"].min())


def group(idata: Any, name: str) -> xr.Dataset:
    """One group of an InferenceData or a DataTree."""
    found = idata[name]
    return found.to_dataset() if isinstance(found, xr.DataTree) else found
