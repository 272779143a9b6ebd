"""The results of some runs, as the dataset that users get."""

from typing import Any

import numpy as np
import xarray as xr

from bayesband.model.bandit import problem_of
from bayesband.simulation.plan import Plan, Results

_BY_ARM = ("closed", "pulls", "error", "covered", "difference_covered")
_BY_LOOK = ("evidence", "is_false")


def as_dataset(plan: Plan, runs: range, results: Results, facts: dict[str, Any]) -> xr.Dataset:
    """A run that ends at its stop has no rounds to compare with another's, so only its total regret is kept."""
    labels = np.array([str(label) for label in plan.bandit.arms], object)
    coords = {"run": np.array(runs), "round": plan.ends, "position": np.arange(len(labels))}
    if plan.ends_at_the_stop:
        results = results | {"regret": results["regret"].sum(axis=1)}
        del results["action"], coords["round"]
    axes = dict.fromkeys(_BY_ARM, "position") | dict.fromkeys(_BY_LOOK, "look")
    last_axis = problem_of(plan.bandit).actions.axis
    variables: dict[str, Any] = {
        name: (("run", axes.get(name, "round"), last_axis)[: values.ndim], values)
        for name, values in sorted(results.items(), key=lambda item: item[1].ndim == 1)
    }
    variables["arm_label"] = ("run", "position"), np.broadcast_to(labels, (len(runs), len(labels)))
    for name, value in facts.items():
        if isinstance(value, np.ndarray):  # A view takes no memory for each run.
            variables[name] = ("run", "position"), np.broadcast_to(value, (len(runs), len(value)))
        else:
            variables[name] = "run", np.full(len(runs), value, object if isinstance(value, str) else None)
    return xr.Dataset(variables, coords)
