"""The steps of the classical proof, as the runs measure them.

    E[Regret] = E Σ Δ_t                     identity 1
              = E Σ √(Γ_t·I_t)
              ≤ √(E Σ Γ_t · E Σ I_t)        Cauchy-Schwarz
              ≤ √(E Σ Γ_t · H(A*))          identity 2: E Σ I_t is the entropy's mean fall

`self_check` tests the identities.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds.runs import has_parameter_gains, is_kept, totals
from bayesband.numerics.estimate import mean_and_error

_EXPECTED = "E Σ Δ_t (identity 1)"


class Measured(NamedTuple):
    """Each rung's value and standard error by its name, and curves over the rounds.

    `ends_at_the_bound`: whether √(T·Γ·H) is the next rung, as it is not after those about θ.
    """

    rungs: dict[str, tuple[float, float]]
    curves: dict[str, np.ndarray]
    bound: float
    notes: list[str]
    ends_at_the_bound: bool = True


def measured(runs: xr.Dataset) -> Measured:
    """The rungs after the realised regret. A gain about A* that draws could not resolve is never used."""
    if not is_kept(runs, "expected_regret"):
        return Measured({}, {}, math.nan, [])
    first = Measured(
        {_EXPECTED: mean_and_error(totals(runs, "expected_regret"))},
        {"expected_regret": _running_mean(runs["expected_regret"].to_numpy())},
        math.nan,
        [],
    )
    if is_kept(runs, "gain") and not runs["entropy_drop"].isnull().any():
        return _about_the_best(runs, first)
    unresolved = "Draws cannot resolve the best action, so the gain about it is left out."
    if has_parameter_gains(runs):
        return _about_the_parameters(
            runs, first._replace(notes=[f"{unresolved} The ladder has that about θ."])
        )
    return first._replace(notes=[unresolved])


def as_ladder(rungs: dict[str, tuple[float, float]], regrets_agree: bool | None) -> pd.DataFrame:
    """Each rung's name starts with how it stands to the one above in these runs, whatever the proof expects."""
    names = list(rungs)
    for position, ((above, above_error), (value, error)) in enumerate(itertools.pairwise(rungs.values()), 1):
        if names[position] == _EXPECTED:
            is_near = abs(value - above) <= 4 * math.hypot(error, above_error) + 1e-6 * abs(above)
            sign = "=" if regrets_agree and is_near else "≠" if regrets_agree is False else ""
        else:
            sign = "≤" if above <= value + 1e-9 * abs(value) else ">" if above > value else ""
        names[position] = f"{sign} {names[position]}".lstrip()
    return pd.DataFrame(rungs.values(), pd.Index(names, name="rung"), ["value", "se"])


def _running_mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0).cumsum() / len(values)


def _sums(runs: xr.Dataset, ratio: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """E Σ Γ_t and E Σ I_t, up to each round."""
    return _running_mean(ratio * _spans(runs["round"].to_numpy(), ratio)), _running_mean(gain)


def _about_the_best(runs: xr.Dataset, first: Measured) -> Measured:
    ratio = runs["ratio"].to_numpy()
    budget = runs["prior_entropy"].to_numpy().mean()
    ratio_sums, spent = _sums(runs, ratio, runs["gain"].to_numpy())
    with np.errstate(invalid="ignore"):
        bounds = np.sqrt(ratio_sums * budget)
        rungs = {
            "√(E Σ Γ_t · E Σ I_t)": (math.sqrt(ratio_sums[-1] * spent[-1]), math.nan),
            "√(E Σ Γ_t · H), measured": (float(bounds[-1]), math.nan),
        }
    curves = {
        "measured_bound": bounds,
        "entropy": np.nanmean(runs["entropy"].to_numpy(), axis=0),
        "entropy_spent": budget - np.append(0, spent[:-1]),
        "ratio": np.nanmean(ratio, axis=0),
        "ratio_max": np.nanmax(ratio, axis=0),
    }
    if is_kept(runs, "ceiling"):
        curves["ceiling"] = np.nanmean(runs["ceiling"].to_numpy(), axis=0)
    return first._replace(rungs=first.rungs | rungs, curves=first.curves | curves, bound=float(bounds[-1]))


def _about_the_parameters(runs: xr.Dataset, first: Measured) -> Measured:
    """The same steps, with I(θ) in place of I(A*), and for Gaussian parameters Λ/2 in place of H."""
    ratio = runs["parameter_ratio"].to_numpy()
    ratio_sums, spent = _sums(runs, ratio, runs["parameter_gain"].to_numpy())
    rungs = {"√(E Σ Γ_t · E Σ I_t), about θ": (math.sqrt(ratio_sums[-1] * spent[-1]), math.nan)}
    if not math.isnan(budget := runs["parameter_budget"].to_numpy().mean()):
        rungs["√(E Σ Γ_t · Λ/2), about θ, measured"] = math.sqrt(ratio_sums[-1] * budget), math.nan
    curves = {"parameter_ratio": np.nanmean(ratio, axis=0), "parameter_gain": spent}
    return first._replace(rungs=first.rungs | rungs, curves=first.curves | curves, ends_at_the_bound=False)


def above_the_ceiling(runs: xr.Dataset) -> tuple[int | None, list[str]]:
    """In how many rounds Γ_t was above C_t by over four of its errors, and a note on any. None if none was tested."""
    if "above_ceiling" not in runs or runs["above_ceiling"].isnull().all():
        return None, []
    firsts = runs["first_above_ceiling"].to_numpy()
    failed = np.flatnonzero(firsts <= runs["round"].to_numpy()[-1])
    if not len(failed):
        return 0, []
    count = int(runs["above_ceiling"].to_numpy()[failed].sum())
    places = ", ".join(f"round {firsts[run]:.0f} of run {runs['run'].to_numpy()[run]}" for run in failed[:3])
    return count, [
        f"The information ratio is above its proved ceiling in {count:,} rounds, such as {places}. "
        "This points to a fault in the gains, or to too few draws behind them."
    ]


def _spans(rounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rounds since each run's last kept one. After a join, a run need not have kept them all."""
    kept = np.where(np.isnan(values), 0, rounds) if np.isnan(values).any() else rounds[None]
    return np.diff(np.maximum.accumulate(kept, axis=1), prepend=0)
