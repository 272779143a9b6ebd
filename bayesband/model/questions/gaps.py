"""A table with a gap, such as a missing standard error, leaves a NaN among a distribution's numbers."""

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.graph.graphs import arguments, is_noisy, is_random, sources
from bayesband.model.problem import Problem


def missing_numbers(problem: Problem) -> str | None:
    """PyMC checks a parameter over all arms at once, so one arm's NaN can make every arm's outcomes impossible."""
    outcomes = problem.outcomes
    distributions = {f'prior of "{name}"': [prior] for name, prior in problem.parameters.priors.items()}
    for name, channel in outcomes.channels.items():
        distributions[f'distribution of outcome "{name}"'] = channel.parts
    for what, parts in distributions.items():
        given = [each for rv in filter(is_random, sources(parts)) for each in arguments(rv)]
        suspects = [each for each in given if not is_noisy(each) and any(map(_has_gap, sources([each])))]
        if suspects and _reaches(problem, suspects):
            return (
                f"the {what} is built on an array that holds NaN, so it has no density. Fill that entry in, or "
                "leave its arm out"
            )
    return None


def _has_gap(variable: Variable) -> bool:
    is_array = isinstance(variable, Constant) and isinstance(variable.data, np.ndarray)
    return is_array and variable.data.dtype.kind == "f" and bool(np.isnan(variable.data).any())


def _reaches(problem: Problem, graphs: list[Variable]) -> bool:
    """Whether the NaN is in these graphs' values. The model may fill it in, or never read it."""
    parameters = problem.parameters
    theta = np.full((1, parameters.size), 0.7)
    theta[:, parameters.positions(parameters.discrete)] = 1
    contexts = problem.contexts.every() if problem.contexts.data else None
    program = problem.program(graphs)
    values = program(
        np.clip(theta, *parameters.limits),
        problem.contexts.probes() if contexts is None else contexts,
        np.ones((1, problem.outcomes.layout.size)),
    )
    return any(np.isnan(each).any() for each in values)
