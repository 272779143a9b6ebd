"""A posterior and its history as the object that ArviZ reads."""

from typing import Any

import numpy as np
import scipy
import xarray as xr

from bayesband import __version__
from bayesband.errors import ModelError
from bayesband.limits import require_memory
from bayesband.model import draws
from bayesband.model.observations import Observations
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows
from bayesband.model.stacks import inference_data


def export(
    problem: Problem,
    theta: np.ndarray,
    statistics: dict[str, np.ndarray],
    seen: Observations,
    method: str,
    log_likelihood: bool,
    log_prior: bool,
) -> Any:
    chains, count = theta.shape[:2]
    attrs = {"inference_library": "bayesband", "inference_library_version": __version__, "method": method}
    observed = draws.labelled(problem, problem.evidence.values)
    constants = draws.constant_group(problem)
    names = {name: f"{name}_history" if name in observed else name for name in problem.outcomes.channels}
    if len(seen.arms):
        arms = {
            "pull": np.arange(len(seen.arms)),
            "pull_arm": ("pull", problem.arms.index().to_numpy()[seen.arms]),
        }
        for name, values in problem.outcomes.entry.named(seen.values).items():
            whole = problem.outcomes.limits[2][:, problem.outcomes.entry.spans[name]].all()
            dims = ["pull", *(f"{name}_dim_{axis}" for axis in range(1, values.ndim))]
            observed[names[name]] = xr.DataArray(values.astype(np.int64) if whole else values, arms, dims)
        if seen.has_counts:
            constants["pull_trials"] = "pull", seen.pulls
        for name, values in problem.contexts.layout.named(seen.contexts).items():
            constants[f"pull_{name}"] = (
                ["pull", *(f"pull_{name}_dim_{i}" for i in range(1, values.ndim))],
                values,
            )
    stats = {
        name: (("chain", "draw"), np.broadcast_to(v.reshape(chains, -1), (chains, count)).copy())
        for name, v in statistics.items()
    }
    groups = {
        "posterior": draws.posterior_group(problem, theta).assign_attrs(attrs),
        "sample_stats": xr.Dataset(stats, {"chain": np.arange(chains), "draw": np.arange(count)}),
        "observed_data": observed,
        "constant_data": constants,
    }
    if log_prior:
        groups["log_prior"] = draws.log_prior_group(problem, theta)
    if log_likelihood:
        groups["log_likelihood"] = found = draws.observed_log_likelihood(problem, theta)
        if len(seen.arms):
            coords = {"chain": np.arange(chains), "draw": np.arange(count), **arms}
            found[next(iter(names.values()))] = xr.DataArray(
                _pointwise(problem, theta, seen), coords, list(coords)[:3]
            )
        if not found.data_vars:
            raise ModelError("there is no log likelihood yet: the agent has seen no outcome")
    return inference_data({name: group for name, group in groups.items() if group.data_vars})


def _pointwise(problem: Problem, theta: np.ndarray, seen: Observations) -> np.ndarray:
    """Each observation's log likelihood. A count of successes is one Binomial observation."""
    flat, counted = theta.reshape(-1, theta.shape[-1]), ~np.isnan(seen.trials)
    require_memory(24 * len(flat) * len(seen.arms), "the pointwise log likelihood", "ask for fewer draws")
    rows = Rows.once(seen.arms, np.where(counted[:, None], 1.0, seen.values), seen.contexts)
    found = problem.log_likelihood(flat, rows.distinct())[:, rows.codes()]
    chances = np.exp(found[:, counted])
    found[:, counted] = scipy.stats.binom.logpmf(seen.values[counted, 0], seen.trials[counted], chances)
    return found.reshape(*theta.shape[:2], -1)
