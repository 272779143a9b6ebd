"""The check of simulated runs against the bound, step by step."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from bayesband.bounds.conditions import theory
from bayesband.bounds.ladder import identities, mean_and_error
from bayesband.bounds.report import BoundReport
from bayesband.bounds.theorems import Facts
from bayesband.errors import DataError

_FACTS = (
    *Facts._fields,
    *("prior_entropy", "budget", "entropy_source", "sigma2_source", "unit_rewards", "contexts"),
    *("horizon", "recorded"),
    *("policy", "inference", "exact", "truth", "batch_size", "delay", "warning"),
)


def check_bound(runs: xr.Dataset) -> BoundReport:
    """Compare the runs' mean regret with sqrt(T·Γ·H(A*)), and measure each step of the proof.

    Parameters
    ----------
    runs
        A result of `simulate`, perhaps read back from netCDF, or several joined along ``run``. For different
        problems the bound is the mean of the runs' bounds.
    """
    runs = _checked(runs)
    facts = pd.DataFrame({name: runs[name].to_numpy() for name in _FACTS})
    rounds, count = runs["round"].to_numpy(), len(facts)
    horizons, budgets = np.minimum(facts["horizon"].to_numpy(), rounds[-1]), facts["prior_entropy"].to_numpy()
    gammas, theorem, obstacles, notes = theory(facts)
    bounds = np.sqrt(horizons * gammas * budgets)
    totals = np.nansum(runs["regret"].to_numpy(), axis=1)
    proved = not np.isnan(bounds).any()
    curves = _regret_curves(runs["regret"].to_numpy())
    curves["bound"] = _mean_by_horizon(np.sqrt(gammas * budgets), horizons, rounds)
    ladder = {"realised regret": mean_and_error(totals)}
    measured, calibrated = math.nan, None
    if "gain" in runs and not np.isnan(runs["gain"].to_numpy()[:, 0]).any():
        whole = bool((horizons == facts["horizon"]).all())
        measured, calibrated = identities(runs, totals, budgets, whole, ladder, curves, notes)
    last_rung = "√(T·Γ·H), not proved for these runs" if obstacles else "≤ √(T·Γ·H), proved"
    ladder[last_rung] = (float(bounds.mean()), math.nan)
    simple = (
        (facts["feedback"] == "bandit") & (facts["contexts"] == "none") & (facts["unit_rewards"] == 1)
    ).all()
    return BoundReport(
        *ladder["realised regret"],
        entropy=_or_none(budgets.mean()),
        budget=" or ".join(facts["budget"].unique()),
        gamma=_or_none(gammas.mean()) if proved else None,
        bound=_or_none(bounds.mean()),
        theorem=theorem if proved else None,
        verdict=_verdict(totals - bounds) if proved else "unproved",
        applies=proved and not obstacles,
        measured_bound=_or_none(measured),
        calibrated=calibrated,
        prior_free_bound=float(np.sqrt(2 * facts["n_actions"] * horizons).mean()) if simple else None,
        horizon=int(horizons.max()),
        runs=count,
        notes=tuple(dict.fromkeys([*obstacles, *notes])),
        ladder=pd.DataFrame(ladder.values(), pd.Index(list(ladder), name="rung"), ["value", "se"]),
        curves=xr.Dataset({name: ("round", curve) for name, curve in curves.items()}, {"round": rounds}),
    )


def _checked(runs: Any) -> xr.Dataset:
    if not isinstance(runs, xr.Dataset) or (missing := [n for n in ("regret", *_FACTS) if n not in runs]):
        lacks = f"; this one lacks {', '.join(missing[:5])}" if isinstance(runs, xr.Dataset) else ""
        raise DataError(f"check_bound takes a dataset from simulate{lacks}")
    # A study's axes that have a single label need no selecting.
    runs = runs.squeeze(
        [dim for dim, size in runs["regret"].sizes.items() if size == 1 and dim not in ("run", "round")]
    )
    runs = runs if "run" in runs.dims else runs.expand_dims("run")
    if set(runs["regret"].dims) != {"run", "round"}:
        raise DataError(
            f"regret must run over (run, round), not {runs['regret'].dims}; select one cell with .sel"
        )
    rounds = runs["round"].to_numpy()
    if not runs["regret"].size or rounds[0] != 1 or (np.diff(rounds) <= 0).any():
        raise DataError("check_bound needs at least one run, with its rounds in order from the first")
    if np.isnan(runs["regret"].to_numpy()[:, 0]).any():
        raise DataError("some of these runs hold no result; drop them first")
    last = rounds[np.minimum(np.searchsorted(rounds, runs["horizon"].to_numpy()), len(rounds) - 1)]
    kept = (~np.isnan(runs["regret"].transpose("run", "round").to_numpy())).sum(axis=1)
    if ((last >= runs["horizon"].to_numpy()) & (kept != runs["recorded"].to_numpy())).any():
        raise DataError(
            "some rounds of these runs are missing, so their sums are wrong; to keep fewer, use record="
        )
    return runs.transpose("run", "round", ...)


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _verdict(excess: np.ndarray) -> Any:
    mean, error = mean_and_error(excess)
    if not excess.any():
        return "holds"
    if mean + scipy.special.stdtrit(len(excess) - 1, 0.975) * error <= 0:
        return "holds"
    return "violated" if mean - scipy.special.stdtrit(len(excess) - 1, 0.999) * error > 0 else "inconclusive"


def _regret_curves(regret: np.ndarray) -> dict[str, np.ndarray]:
    total, squares, count = np.zeros(regret.shape[1]), np.zeros(regret.shape[1]), len(regret)
    for start in range(0, count, 64):
        paths = np.nancumsum(regret[start : start + 64], axis=1)
        total, squares = total + paths.sum(axis=0), squares + (paths**2).sum(axis=0)
    variance = np.maximum(squares - total**2 / count, 0) / (count - 1) if count > 1 else total * np.nan
    return {"regret": total / count, "regret_se": np.sqrt(variance / count)}


def _mean_by_horizon(factors: np.ndarray, horizons: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """The runs' mean of factor·√t, where each run stops at its own horizon."""
    parts = (
        factors[horizons == each].sum() * np.sqrt(np.minimum(rounds, each)) for each in np.unique(horizons)
    )
    return np.sum(list(parts), axis=0) / len(factors)
