"""A posterior and its history as the groups that ArviZ reads."""

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayesband import __version__
from bayesband.errors import ModelError
from bayesband.limits import require_memory
from bayesband.model import draws
from bayesband.model.observations import Observations
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

_SAMPLE = ("chain", "draw")


def posterior_groups(
    problem: Problem, theta: np.ndarray, statistics: dict[str, np.ndarray], seen: Observations, method: str
) -> dict[str, xr.Dataset]:
    """The groups that every export has. θ has the axes (chain, draw, parameter)."""
    chains, count = theta.shape[:2]
    attrs = {"inference_library": "bayesband", "inference_library_version": __version__, "method": method}
    observed, constants = draws.labelled(problem, problem.evidence.values), draws.constant_group(problem)
    if len(seen.arms):
        observed = observed.assign(_outcomes(problem, seen, seen.values))
        if seen.has_counts:
            constants["pull_trials"] = "pull", seen.pulls
        for name, values in problem.contexts.layout.named(seen.contexts).items():
            constants[f"pull_{name}"] = _by_pull(problem, seen, f"pull_{name}", values)
    stats = {
        name: (_SAMPLE, np.broadcast_to(values.reshape(chains, -1), (chains, count)).copy())
        for name, values in statistics.items()
    }
    return {
        "posterior": draws.posterior_group(problem, theta).assign_attrs(attrs),
        "sample_stats": xr.Dataset(stats, {"chain": np.arange(chains), "draw": np.arange(count)}),
        "observed_data": observed,
        "constant_data": constants,
    }


def log_likelihood_group(problem: Problem, theta: np.ndarray, seen: Observations) -> xr.Dataset:
    """Each observation's log likelihood. A count of successes is one Binomial observation."""
    found = draws.observed_log_likelihood(problem, theta)
    if len(seen.arms):
        flat, counted = _flat(theta, seen, "the pointwise log likelihood"), ~np.isnan(seen.trials)
        scores = _scores(problem, flat, seen._replace(values=np.where(counted[:, None], 1.0, seen.values)))
        chances = np.exp(scores[:, counted])
        scores[:, counted] = scipy.stats.binom.logpmf(seen.values[counted, 0], seen.trials[counted], chances)
        name = _history_name(problem, next(iter(problem.outcomes.channels)))
        found[name] = _by_pull(problem, seen, name, scores.reshape(*theta.shape[:2], -1), _SAMPLE)
    if not found.data_vars:
        raise ModelError("there is no log likelihood yet: the agent has seen no outcome")
    return found


def predictive_group(
    problem: Problem, theta: np.ndarray, seen: Observations, rng: np.random.Generator
) -> xr.Dataset:
    """The history as it might have been under each draw."""
    if not len(seen.arms):
        raise ModelError(
            "there is no history to replicate; for the model's own observed= values, use "
            "pm.sample_posterior_predictive"
        )
    flat = _flat(theta, seen, "the posterior predictive")
    values: np.ndarray
    if problem.outcomes.is_trial:
        chances = np.exp(_scores(problem, flat, seen._replace(values=np.ones_like(seen.values))))
        values = rng.binomial(seen.pulls.astype(np.int64), np.minimum(chances, 1.0))[..., None]
    else:
        values = np.empty((len(flat), *seen.values.shape))
        # One draw shows every arm once at one context, so it serves the rows that differ only in their arm.
        contexts = Rows.once(np.zeros_like(seen.arms), seen.values[:, :0], seen.contexts).codes()
        repeats = pd.Series(seen.arms).groupby([contexts, seen.arms]).cumcount()
        for rows in repeats.groupby([contexts, repeats]).indices.values():
            values[:, rows] = problem.outcomes.draw(flat, seen.contexts[rows[:1]], rng)[:, seen.arms[rows]]
    return xr.Dataset(_outcomes(problem, seen, values.reshape(*theta.shape[:2], *seen.values.shape), _SAMPLE))


def _flat(theta: np.ndarray, seen: Observations, what: str) -> np.ndarray:
    flat = theta.reshape(-1, theta.shape[-1])
    require_memory(24 * len(flat) * seen.values.size, what, "ask for fewer draws")
    return flat


def _scores(problem: Problem, theta: np.ndarray, seen: Observations) -> np.ndarray:
    rows = Rows.once(seen.arms, seen.values, seen.contexts)
    return problem.log_likelihood(theta, rows.distinct())[:, rows.codes()]


def _history_name(problem: Problem, name: str) -> str:
    return f"{name}_history" if name in problem.evidence.values else name


def _outcomes(
    problem: Problem, seen: Observations, values: np.ndarray, lead: tuple[str, ...] = ()
) -> dict[str, xr.DataArray]:
    found, entry = {}, problem.outcomes.entry
    for name, array in entry.named(values).items():
        whole = problem.outcomes.limits[2][:, entry.spans[name]].all()
        array = array.astype(np.int64) if whole else array
        found[_history_name(problem, name)] = _by_pull(problem, seen, name, array, lead)
    return found


def _by_pull(
    problem: Problem, seen: Observations, name: str, values: np.ndarray, lead: tuple[str, ...] = ()
) -> xr.DataArray:
    dims = [*lead, "pull", *(f"{name}_dim_{axis}" for axis in range(1, values.ndim - len(lead)))]
    coords = {dim: np.arange(size) for dim, size in zip([*lead, "pull"], values.shape, strict=False)}
    arms = problem.arms.index().to_numpy()[seen.arms]
    return xr.DataArray(values, {**coords, "pull_arm": ("pull", arms)}, dims)
