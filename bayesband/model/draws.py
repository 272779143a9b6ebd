"""Between θ and ArviZ's labelled draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.basic import Variable

from bayesband.core.labels import Labels, listed
from bayesband.errors import DataError
from bayesband.graph.graphs import Rebuilder, constant, depends, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program
from bayesband.graph.scoring import Guards, log_density
from bayesband.graph.stacks import group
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


def read_draws(problem: Problem, idata: Any) -> np.ndarray:
    """θ from anyone's draws, with a row for each and the chains one after another."""
    try:
        posterior = idata if isinstance(idata, xr.Dataset) else group(idata, "posterior")
    except (KeyError, TypeError, IndexError):
        if not (isinstance(idata, xr.DataTree) and idata.data_vars):
            raise DataError("expected draws with a posterior group, as pm.sample returns them") from None
        posterior = idata.to_dataset()
    lead = [dim for dim in ("chain", "draw", "sample") if dim in posterior.dims]
    count = int(np.prod([posterior.sizes[dim] for dim in lead]))
    if not lead or count < 2:
        raise DataError('the posterior needs a "draw" dimension, with more than one draw')
    parameters = problem.parameters
    needed = parameters.used_by(problem.reward.graph, *problem.outcomes.parts)
    if missing := [name for name in needed if name not in posterior]:
        raise DataError(f"the draws lack {listed(missing)}; they have {listed(posterior.data_vars)}")
    theta = np.zeros((count, parameters.size), order="F")
    for name in needed:
        values = _aligned(problem, name, posterior[name], lead).reshape(count, -1)
        low, high = (end.ravel() for end in parameters.supports[parameters.symbols[name]])
        least = values.min(axis=0)
        most = values.max(axis=0)
        if not (np.isfinite(least) & np.isfinite(most) & (least >= low - 1e-9) & (most <= high + 1e-9)).all():
            raise DataError(f'the draws of "{name}" hold NaN, or values that its prior rules out')
        theta[:, parameters.layout.spans[name]] = values
    return theta


def _aligned(problem: Problem, name: str, draws: xr.DataArray, lead: list[str]) -> np.ndarray:
    """A variable's draws with the model's order of axes and of labels."""
    shape = problem.parameters.layout.shapes[name]
    dims = problem.pymc_model.named_vars_to_dims.get(name) or ()
    rest = [dim for dim in draws.dims if dim not in lead]
    if not set(lead) <= set(draws.dims):
        raise DataError(f'the draws of "{name}" lack the dimensions {listed(lead)}')
    draws = draws.transpose(*lead, *(dims if set(dims) == set(rest) else rest))
    if draws.shape[len(lead) :] != shape:
        raise DataError(
            f'the draws of "{name}" have shape {draws.shape[len(lead) :]}, but the model has {shape}'
        )
    for axis, dim in enumerate(draws.dims[len(lead) :]):
        wanted = problem.pymc_model.coords.get(dims[axis]) if axis < len(dims) else None
        if wanted is None or dim not in draws.coords or len(set(wanted)) < len(wanted):
            continue
        given = Labels(draws[dim].values, str(dim))
        labels = Labels(wanted, str(dim))
        if set(given.values) != set(labels.values):
            labels = Labels(labels.storable(), str(dim))
        if set(given.values) == set(labels.values):
            if given.values != labels.values:
                draws = draws.isel({dim: [given.positions[label] for label in labels.values]})
        elif given.values != tuple(range(len(labels))):
            raise DataError(
                f'the draws of "{name}" are labelled {listed(given.values)}, not {listed(labels.values)}'
            )
    return draws.to_numpy()
