"""Whether a user's own draws are of this model's posterior, and whether their chains have converged.

Where the sampler recorded its log density, that must be the model's, up to a constant. Otherwise the draws must be in
balance. For a step δ, let a(z, δ) = min(1, π(z + δ)/π(z)). Then for any function w,

    E[w(z + δ/2)·a(z, δ)] = E[w(z - δ/2)·a(z, -δ)]

under π, since both are ∫ w(z + δ/2)·min(π(z), π(z + δ)) dz (detailed balance; Metropolis and others, 1953). With
w = 1 this tests the draws' centre along δ, and with w = z their spread.
"""

from typing import Any

import numpy as np
import scipy.special

from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.graph.compat import group, highest_rhat, least_ess
from bayesband.model.problem import Problem

_MOST_RHAT = 1.05
_LEAST_ESS = 100
_MOST_DIVERGENT = 0.01
_COMPARED = 20  # Draws, with their recorded log densities.
_TESTED = 2000  # Draws, for balance.
_DIRECTIONS = 3
_BLOCKS = 40
_FALSE_ALARMS = 1e-4
_ADVICE = "Fit this model to the data that it holds, or leave draws= out"


def check_draws(problem: Problem, idata: Any, z: np.ndarray) -> tuple[Finding, ...]:
    """Refuse draws of another posterior, and give any sign of no convergence. `z` has the axes (chain, draw, entry)."""
    _require_the_same_data(problem, idata)
    statistics = _group_or_none(idata, "sample_stats")
    flat = z.reshape(-1, z.shape[2])
    recorded = _recorded_density(problem, statistics, z.shape[:2])
    if recorded is not None:
        _require_the_same_density(problem, flat, recorded)
    if sign := _sign_of_trouble(z, statistics):
        message = (
            f"the draws that this agent started from have not converged: {sign}. Sample for longer, or "
            "reparametrise, and start a new agent"
        )
        return (Finding("inference", "draws", message),)
    if recorded is None:
        _require_balance(problem, flat[:: max(len(flat) // _TESTED, 1)])
    return ()


def _group_or_none(idata: Any, name: str) -> Any:
    try:
        return group(idata, name)
    except (KeyError, TypeError, IndexError):
        return None


def _require_the_same_data(problem: Problem, idata: Any) -> None:
    """The order of the rows does not matter."""
    theirs = _group_or_none(idata, "observed_data") or {}
    for name, ours in problem.observed_data.values.items():
        if name in theirs:
            given, own = (np.sort(each[~np.isnan(each)]) for each in (theirs[name].values * 1.0, ours * 1.0))
            if given.shape != own.shape or not np.allclose(given, own, 1e-6):
                raise DataError(
                    f'the draws were fitted to other data: their observed "{name}" differs. {_ADVICE}'
                )


def _recorded_density(problem: Problem, statistics: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """None where the sampler's is of something else: of one step among several, or of imputed values too."""
    imputes = any(np.isnan(values).any() for values in problem.observed_data.values.values())
    if statistics is None or imputes or problem.parameters.discrete:
        return None
    found = (statistics[name].values for name in ("lp", "logp") if name in statistics)
    return next((each.ravel() for each in found if each.shape == shape and each.dtype == np.float64), None)


def _require_the_same_density(problem: Problem, z: np.ndarray, recorded: np.ndarray) -> None:
    some = np.linspace(0, len(z) - 1, _COMPARED).astype(int)
    own = problem.density.log_posterior(z[some], problem.observed.distinct())
    # NumPyro records the potential energy, which is minus the log density.
    gap = min(np.ptp(own - sign * recorded[some]) for sign in (1, -1))
    if not gap < 1e-4 + 1e-8 * np.abs(recorded[some]).max():
        raise DataError(
            "the draws are of another prior or other data: the log density that their sampler recorded is not this "
            f"model's. {_ADVICE}. If they are of this posterior in another parametrisation, pass idata.posterior alone"
        )


def _sign_of_trouble(z: np.ndarray, statistics: Any) -> str:
    if z.shape[1] < 8:
        return f"a chain has only {z.shape[1]} draws"
    if statistics is not None and "diverging" in statistics:
        diverging = statistics["diverging"].values
        if diverging.mean() > _MOST_DIVERGENT:
            return f"{diverging.sum():.0f} of {diverging.size} diverged"
    if (rhat := highest_rhat(z)) > _MOST_RHAT:
        return f"R-hat is {rhat:.2f}, which is over {_MOST_RHAT}"
    if (size := least_ess(z)) < _LEAST_ESS:
        return f"their effective sample size is {size:.0f}, which is under {_LEAST_ESS}"
    return ""


def _require_balance(problem: Problem, z: np.ndarray) -> None:
    """Along the few entries that the gradient makes most suspect, and any that are discrete."""
    density, rows = problem.density, problem.observed.distinct()
    here, slopes = density.given(rows, len(z), gradient=True)(z)
    centred = z - z.mean(axis=0)
    standard = centred / z.std(axis=0).clip(1e-300)
    # A step of one standard deviation in an entry, which the others follow as they do in the draws.
    steps = standard.T @ centred / len(z) * ~density.discrete
    slopes_along = slopes @ steps.T
    # Stein's identity: under π, both have the mean 0.
    suspicion = np.maximum(_t_scores(slopes_along), _t_scores(slopes_along * standard + 1))
    suspects = np.argsort(-np.where(density.discrete, -1, suspicion))[:_DIRECTIONS]
    steps[density.discrete] = np.eye(density.size)[density.discrete]

    highest = scipy.special.stdtrit(_BLOCKS - 1, 1 - _FALSE_ALARMS / (4 * density.size))
    for entry in np.union1d(suspects, np.flatnonzero(density.discrete)[: 4 * _DIRECTIONS]):
        step = steps[entry]
        with np.errstate(invalid="ignore"):
            up, down = (
                np.exp(np.fmin(density.log_posterior(z + each, rows) - here, 0)) for each in (step, -step)
            )
        position, half = centred[:, entry], step[entry] / 2
        moments = ((position + half) * up - (position - half) * down) / max(step[entry], 1e-300)
        flows = np.column_stack([up - down, moments])
        if (_t_scores(flows) > highest).any() or not np.isfinite(here).all():
            name = next(name for name, span in density.layout.spans.items() if entry < span.stop)
            raise DataError(
                f'the draws of "{name}" do not follow this model\'s posterior, so they are of another prior or other '
                f"data, or only an approximation. {_ADVICE}"
            )


def _t_scores(values: np.ndarray) -> np.ndarray:
    """The size of each column's mean, in standard errors. Those come from blocks, as neighbouring draws are alike."""
    means = np.array([block.mean(axis=0) for block in np.array_split(values, _BLOCKS)])
    errors = means.std(axis=0, ddof=1) / _BLOCKS**0.5
    return np.abs(means.mean(axis=0)) / np.hypot(errors, 1 / len(values))
