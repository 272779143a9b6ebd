"""A table with a gap, such as a missing standard error, leaves a NaN among an outcome's numbers."""

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.graph.graphs import op_name, sources
from bayesband.model.problem import Problem


def missing_numbers(problem: Problem) -> str | None:
    """PyMC checks a parameter over all arms at once, so one arm's NaN can make every arm's outcomes impossible."""
    priors = [rv for rv in problem.pymc_model.free_RVs if rv not in problem.outcomes.as_written]
    for name, variables in problem.outcomes.variables.items():
        graph = list(sources(variables, priors))
        is_handled = any(op_name(each) in ("IsNan", "Switch") for each in graph)
        if not is_handled and any(map(_has_gap, graph)):
            return (
                f'the distribution of outcome "{name}" is built on an array that holds NaN, so it has no likelihood. '
                "Fill that entry in, or leave its arm out"
            )
    return None


def _has_gap(variable: Variable) -> bool:
    is_array = isinstance(variable, Constant) and isinstance(variable.data, np.ndarray)
    return is_array and variable.data.dtype.kind == "f" and bool(np.isnan(variable.data).any())
