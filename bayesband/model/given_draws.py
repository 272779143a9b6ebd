"""From anyone's labelled draws to θ."""

import math
from typing import Any

import numpy as np
import xarray as xr

from bayesband.core.labels import Labels, listed
from bayesband.errors import DataError
from bayesband.graph.compat import group
from bayesband.graph.graphs import shape_of
from bayesband.graph.program import Program
from bayesband.model.problem import Problem


def read_draws(problem: Problem, idata: Any) -> np.ndarray:
    """With a row for each draw, and the chains one after another. Parameters that no pull or reward reads may be 0."""
    needed = problem.parameters.used_by(problem.reward.graph, *problem.outcomes.parts)
    return _Draws(problem, idata).theta(needed)


def read_chains(problem: Problem, idata: Any) -> np.ndarray:
    """Every parameter, with the axes (chain, draw, entry)."""
    draws = _Draws(problem, idata)
    return draws.theta(list(problem.parameters.symbols)).reshape(draws.chains, -1, problem.parameters.size)


class _Draws:
    def __init__(self, problem: Problem, idata: Any) -> None:
        try:
            posterior = idata if isinstance(idata, xr.Dataset) else group(idata, "posterior")
        except (KeyError, TypeError, IndexError):
            if not (isinstance(idata, xr.DataTree) and idata.data_vars):
                raise DataError("expected draws with a posterior group, as pm.sample returns them") from None
            posterior = idata.to_dataset()
        self._problem = problem
        self._posterior = posterior
        self._lead = [dim for dim in ("chain", "draw", "sample") if dim in posterior.dims]
        self.chains = posterior.sizes.get("chain", 1)
        count = math.prod(posterior.sizes[dim] for dim in self._lead)
        if count < 2:
            raise DataError('the posterior needs a "draw" dimension, with more than one draw')
        self._theta = np.zeros((count, problem.parameters.size), order="F")

    def theta(self, names: list[str]) -> np.ndarray:
        for name in names:
            if name in self._posterior:
                self._read(name)
        if missing := [name for name in names if not (name in self._posterior or self._recover(name))]:
            raise DataError(
                f"the draws lack {listed(missing)}; they have {listed(self._posterior.data_vars)}"
            )
        return self._theta

    def _values(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        found = _aligned(self._problem, name, shape, self._posterior[name], self._lead)
        return found.reshape(len(self._theta), -1)

    def _read(self, name: str) -> None:
        parameters = self._problem.parameters
        values = self._values(name, parameters.layout.shapes[name])
        low, high = (end.ravel() for end in parameters.supports[parameters.symbols[name]])
        least = values.min(axis=0)
        most = values.max(axis=0)
        if not (np.isfinite(least) & np.isfinite(most) & (least >= low - 1e-9) & (most <= high + 1e-9)).all():
            raise DataError(f'the draws of "{name}" hold NaN, or values that its prior rules out')
        self._theta[:, parameters.layout.spans[name]] = values

    def _recover(self, name: str) -> bool:
        """Solve for a parameter in a Deterministic that shifts and scales it.

        Bambi reports its intercept only after a shift, and leaves out the offsets of its groups' effects.
        """
        parameters = self._problem.parameters
        span, shape = parameters.layout.spans[name], parameters.layout.shapes[name]
        for variable in self._problem.pymc_model.deterministics:
            graph = parameters.as_written(variable)
            read = parameters.used_by(graph)
            if name not in read or shape_of(graph) != shape:
                continue
            others = [each for each in read if each != name]
            if not all(each in self._posterior for each in (variable.name, *others)):
                continue
            self.theta(others)
            program = Program([parameters.layout], [graph])
            wanted = self._values(variable.name, shape)
            probe = np.random.default_rng(0).normal(0, 3, wanted.shape)
            at_0, at_1, at_probe = (self._evaluated(program, span, value) for value in (0.0, 1.0, probe))
            slope = at_1 - at_0
            if slope.all() and np.allclose(at_probe, at_0 + slope * probe, 1e-9, 1e-9 * wanted.std()):
                self._theta[:, span] = (wanted - at_0) / slope
                return True
        return False

    def _evaluated(self, program: Program, span: slice, values: np.ndarray | float) -> np.ndarray:
        """With these values in a span of θ."""
        self._theta[:, span] = values
        return np.array(program(self._theta)[0]).reshape(len(self._theta), -1)


def _aligned(
    problem: Problem, name: str, shape: tuple[int, ...], draws: xr.DataArray, lead: list[str]
) -> np.ndarray:
    """A variable's draws with the model's order of axes and of labels."""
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
