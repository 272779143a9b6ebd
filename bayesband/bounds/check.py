"""The check of simulated runs against the bound, step by step."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds.classical import classical
from bayesband.bounds.judgement import judge, mean_and_error, verdict_on
from bayesband.bounds.ladder import measured
from bayesband.bounds.report import BoundReport
from bayesband.bounds.runs import checked, kinds_of
from bayesband.bounds.theorems import PRIOR_FREE


def check_bound(runs: xr.Dataset) -> BoundReport:
    """Compare the runs' mean regret with sqrt(T·Γ·H(A*)), and measure each step of the proof.

    Parameters
    ----------
    runs
        A result of `simulate`, perhaps read back from netCDF, or several joined along ``run``. For different
        problems the bound is the mean of the runs' bounds.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=200, seed=0)
    >>> report = bb.check_bound(runs)
    >>> report.verdict, report.gamma, round(report.bound, 2)
    ('holds', 1.0, 8.33)
    """
    runs = checked(runs)
    kinds = kinds_of(runs)
    rounds = runs["round"].to_numpy()
    regrets = np.nansum(runs["regret"].to_numpy(), axis=1)
    horizons = np.minimum(runs["horizon"].to_numpy(), rounds[-1])
    budgets = runs["prior_entropy"].to_numpy()

    gammas, theorem, obstacles, notes = classical(kinds, len(regrets))
    bounds = np.sqrt(horizons * gammas * budgets)
    is_proved = not np.isnan(bounds).any()
    steps = measured(runs, regrets)

    if texts := [text for text in runs["warning"].to_numpy() if isinstance(text, str) and text]:
        notes.append(f"In {len(texts)} runs, {texts[0]}.")
    last_rung = "√(T·Γ·H), not proved for these runs" if obstacles else "≤ √(T·Γ·H), proved"
    ladder = {
        "realised regret": mean_and_error(regrets),
        **steps.rungs,
        last_rung: (float(bounds.mean()), math.nan),
    }
    curves = _regret_curves(runs["regret"].to_numpy())
    curves["bound"] = _mean_by_horizon(np.sqrt(gammas * budgets), horizons, rounds)
    curves |= steps.curves
    return BoundReport(
        *ladder["realised regret"],
        entropy=_or_none(budgets.mean()),
        budget=" or ".join(dict.fromkeys(runs["budget"].to_numpy())),
        gamma=_or_none(gammas.mean()) if is_proved else None,
        bound=_or_none(bounds.mean()),
        theorem=theorem if is_proved else None,
        verdict=verdict_on(regrets - bounds) if is_proved else "unproved",
        applies=is_proved and not obstacles,
        measured_bound=_or_none(steps.bound),
        calibrated=steps.calibrated,
        prior_free_bound=_or_none(judge(PRIOR_FREE, kinds, regrets).bound),
        horizon=int(horizons.max()),
        runs=len(regrets),
        notes=tuple(dict.fromkeys([*obstacles, *notes, *steps.notes])),
        ladder=pd.DataFrame(ladder.values(), pd.Index(list(ladder), name="rung"), ["value", "se"]),
        curves=xr.Dataset({name: ("round", curve) for name, curve in curves.items()}, {"round": rounds}),
    )


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _regret_curves(regret: np.ndarray) -> dict[str, np.ndarray]:
    total = np.zeros(regret.shape[1])
    squares = np.zeros(regret.shape[1])
    count = len(regret)
    for start in range(0, count, 64):
        paths = np.nancumsum(regret[start : start + 64], axis=1)
        total = total + paths.sum(axis=0)
        squares = squares + (paths**2).sum(axis=0)
    variance = np.maximum(squares - total**2 / count, 0) / (count - 1) if count > 1 else total * np.nan
    return {"regret": total / count, "regret_se": np.sqrt(variance / count)}


def _mean_by_horizon(factors: np.ndarray, horizons: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """The runs' mean of factor·√t, where each run stops at its own horizon."""
    parts = (
        factors[horizons == each].sum() * np.sqrt(np.minimum(rounds, each)) for each in np.unique(horizons)
    )
    return np.sum(list(parts), axis=0) / len(factors)
