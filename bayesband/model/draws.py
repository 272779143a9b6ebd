"""From θ to ArviZ's labelled draws."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from pytensor.graph.basic import Variable

from bayesband.core.labels import Labels
from bayesband.graph.graphs import Rebuilder, constant, depends, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.problem import Problem
from bayesband.model.reading.parameters import can_draw, draw


def labelled(problem: Problem, arrays: Mapping[str, np.ndarray], lead: tuple[str, ...] = ()) -> xr.Dataset:
    """Arrays named after the model's variables, under its dims and coords."""
    model = problem.pymc_model
    variables = {}
    coords = {}
    for name, array in arrays.items():
        own = model.named_vars_to_dims.get(name) or ()
        count = array.ndim - len(lead)
        dims = [*lead, *(own[i] if i < len(own) and own[i] else f"{name}_dim_{i}" for i in range(count))]
        variables[name] = (dims, array)
        for dim, length in zip(dims, array.shape, strict=True):
            values = model.coords.get(dim)
            distinct = values is not None and len(set(values)) == len(values) == length
            coords[dim] = Labels(values, dim).storable() if distinct else np.array(values or range(length))
    return xr.Dataset(variables, {dim: (dim, np.asarray(values)) for dim, values in coords.items()})


def _evaluated(
    problem: Problem,
    graphs: Mapping[str, Variable],
    theta: np.ndarray,
    rng: np.random.Generator | None = None,
) -> xr.Dataset:
    """Graphs at θ, which has the axes (chain, draw, parameter). `rng` serves graphs that are random."""
    program = Program([problem.parameters.layout], list(graphs.values()))
    flat = theta.reshape(-1, theta.shape[-1])
    values = program(flat) if rng is None else draw(program, flat, rng=rng)
    arrays = {name: v.reshape(theta.shape[:2] + v.shape[1:]) for name, v in zip(graphs, values, strict=True)}
    return labelled(problem, arrays, ("chain", "draw"))


def posterior_group(problem: Problem, theta: np.ndarray) -> xr.Dataset:
    """The parameters, and the Deterministics that need neither a pull nor a context."""
    model = problem.pymc_model
    copy = problem.parameters.as_written
    free = [rv for rv in model.free_RVs if rv.name in problem.parameters.symbols]
    unknown = [*(rv for rv in model.free_RVs if rv not in free), *problem.contexts.data.values()]
    wanted = free + [each for each in model.deterministics if not depends(each, unknown)]
    graphs = {each.name: Rebuilder(copy.made)(each) for each in wanted}
    return _evaluated(problem, graphs, theta)


def constant_group(problem: Problem) -> xr.Dataset:
    observed = [problem.pymc_model.rvs_to_values[rv] for rv in problem.pymc_model.observed_RVs]
    data = [each for each in problem.pymc_model.data_vars if each not in observed]
    return labelled(problem, {each.name: np.array(each.get_value()) for each in data})


def _densities(problem: Problem, graphs: Mapping[str, Variable], theta: np.ndarray) -> xr.Dataset:
    guards = Guards(Intervals(problem.parameters.supports))
    stable = simplified(*map(guards, graphs.values())) if graphs else []
    return _evaluated(problem, dict(zip(graphs, stable, strict=True)), theta)


def log_prior_group(problem: Problem, theta: np.ndarray) -> xr.Dataset:
    return _densities(problem, problem.prior_graphs, theta)


def observed_log_likelihood(problem: Problem, theta: np.ndarray) -> xr.Dataset:
    """The pointwise log likelihood of the model's own `observed=` values."""
    copy = problem.parameters.as_written
    values = problem.observed_data.values
    graphs = {
        rv.name: log_density(copy.distribution(rv), constant(values[rv.name]))
        for rv in problem.pymc_model.observed_RVs
    }
    return _densities(problem, graphs, theta)


def observed_replicates(
    problem: Problem, theta: np.ndarray, names: list[str], rng: np.random.Generator
) -> xr.Dataset:
    """The model's own observed variables of these names, as they might have been under each draw."""
    copy = problem.parameters.as_written
    graphs = {name: copy.distribution(problem.pymc_model[name]) for name in names}
    graphs = {name: graph for name, graph in graphs.items() if can_draw(graph)}
    return _evaluated(problem, graphs, theta, rng)
