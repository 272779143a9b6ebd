"""The steps of the classical proof, as the runs measure them.

    E[Regret] = E Σ Δ_t                     identity 1
              = E Σ √(Γ_t·I_t)
              ≤ √(E Σ Γ_t · E Σ I_t)        Cauchy-Schwarz
              ≤ √(E Σ Γ_t · H(A*))          identity 2: E Σ I_t is the entropy's mean fall

The identities hold under any policy if the posterior is right, so they test it.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.special
import xarray as xr

from bayesband.numerics.estimate import mean_and_error


class Measured(NamedTuple):
    """Each rung's value and standard error by its name, curves over the rounds, and whether the identities hold.

    `ends_at_the_bound`: whether √(T·Γ·H) is the next rung, as it is not after those about θ.
    """

    rungs: dict[str, tuple[float, float]]
    curves: dict[str, np.ndarray]
    bound: float
    calibrated: bool | None
    notes: list[str]
    ends_at_the_bound: bool = True


def measured(runs: xr.Dataset, regrets: np.ndarray) -> Measured:
    """`regrets` has each run's total. A gain about A* that draws could not resolve is never used."""
    if not _is_kept(runs, "expected_regret"):
        return Measured({}, {}, math.nan, None, [])
    expected = runs["expected_regret"].to_numpy()
    first = Measured(
        {"= E Σ Δ_t (identity 1)": mean_and_error(np.nansum(expected, axis=1))},
        {"expected_regret": _running_mean(expected)},
        math.nan,
        *_identities(runs, regrets),
    )
    if _resolves_the_best(runs):
        return _about_the_best(runs, first)
    unresolved = "Draws cannot resolve the best action, so the gain about it is left out."
    if _has_parameter_gains(runs):
        return _about_the_parameters(
            runs, first._replace(notes=[f"{unresolved} The ladder has that about θ.", *first.notes])
        )
    return first._replace(notes=[unresolved, *first.notes])


def _is_kept(runs: xr.Dataset, name: str) -> bool:
    return name in runs and not np.isnan(runs[name].to_numpy()[:, 0]).any()


def _resolves_the_best(runs: xr.Dataset) -> bool:
    return _is_kept(runs, "gain") and not runs["entropy_drop"].isnull().any()


def _has_parameter_gains(runs: xr.Dataset) -> bool:
    """In every round that was kept."""
    return "parameter_gain" in runs and bool(
        (runs["parameter_gain"].isnull() == runs["regret"].isnull()).all()
    )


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
            "≤ √(E Σ Γ_t · E Σ I_t)": (math.sqrt(ratio_sums[-1] * spent[-1]), math.nan),
            "≤ √(E Σ Γ_t · H), measured": (float(bounds[-1]), math.nan),
        }
    curves = {
        "measured_bound": bounds,
        "entropy": np.nanmean(runs["entropy"].to_numpy(), axis=0),
        "entropy_spent": budget - np.append(0, spent[:-1]),
        "ratio": np.nanmean(ratio, axis=0),
        "ratio_max": np.nanmax(ratio, axis=0),
    }
    if _is_kept(runs, "ceiling"):
        curves["ceiling"] = np.nanmean(runs["ceiling"].to_numpy(), axis=0)
    return first._replace(rungs=first.rungs | rungs, curves=first.curves | curves, bound=float(bounds[-1]))


def _about_the_parameters(runs: xr.Dataset, first: Measured) -> Measured:
    """The same steps, with I(θ) in place of I(A*), and for Gaussian parameters Λ/2 in place of H."""
    ratio = runs["parameter_ratio"].to_numpy()
    ratio_sums, spent = _sums(runs, ratio, runs["parameter_gain"].to_numpy())
    rungs = {"≤ √(E Σ Γ_t · E Σ I_t), about θ": (math.sqrt(ratio_sums[-1] * spent[-1]), math.nan)}
    if not math.isnan(budget := runs["parameter_budget"].to_numpy().mean()):
        rungs["≤ √(E Σ Γ_t · Λ/2), about θ, measured"] = math.sqrt(ratio_sums[-1] * budget), math.nan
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
        f"Γ_t is above its proved ceiling C_t (A2) in {count:,} rounds, such as {places}. "
        "This points to a fault in the gains, or to too few draws behind them."
    ]


def _spans(rounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rounds since each run's last kept one. After a join, a run need not have kept them all."""
    kept = np.where(np.isnan(values), 0, rounds) if np.isnan(values).any() else rounds[None]
    return np.diff(np.maximum.accumulate(kept, axis=1), prepend=0)


def _identities(runs: xr.Dataset, regrets: np.ndarray) -> tuple[bool | None, list[str]]:
    """Whether both hold, and notes on any that fails or is not checked."""
    expected = np.nansum(runs["expected_regret"].to_numpy(), axis=1)
    failures = _failure(
        "Identity 1 fails: realised regret is {:.4g}, but E Σ Δ_t is {:.4g}", regrets, expected
    )
    notes = []
    about = "parameter_" if _has_parameter_gains(runs) else ""
    drops = runs[f"{about}entropy_drop"].to_numpy()
    if (runs["horizon"] > runs["round"][-1]).any():
        notes.append("Identity 2 is not checked: the runs are cut short.")
    elif np.isnan(drops).any():
        notes.append("Identity 2 is not checked: draws cannot resolve the entropy.")
    else:
        gains = np.nansum(runs[f"{about}gain"].to_numpy(), axis=1)
        failures += _failure(
            "Identity 2 fails: the entropy fell by {:.4g}, but E Σ I_t is {:.4g}", drops, gains
        )
    notes += failures
    forgets = "half_life" in runs and np.isfinite(runs["half_life"]).any()
    if failures and not forgets and (runs["exact"] == 1).all() and (runs["truth"] == "prior").all():
        notes.append(
            "Here both are right, so the likely cause is too few runs to meet the rare cases that carry the means."
        )
    return None if len(regrets) < 2 else not failures, notes


def _failure(sentence: str, left: np.ndarray, right: np.ndarray) -> list[str]:
    """The sentence, if the two means differ by more than four standard errors."""
    # With few runs the standard error is itself uncertain, so take Student's quantile at the same level.
    allowed = 4 if len(left) >= 30 else scipy.special.stdtrit(len(left) - 1, scipy.special.ndtr(4))
    difference, error = mean_and_error(left - right)
    if not abs(difference) > allowed * error + 1e-6 * abs(right.mean()) + 1e-12:
        return []
    figures = sentence.format(left.mean(), right.mean())
    return [f"{figures} (standard error {error:.2g}). This points to a wrong prior or poor inference."]
