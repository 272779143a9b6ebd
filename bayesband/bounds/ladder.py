"""The steps of the proof that the runs measure, and the two identities that test a posterior."""

import math

import numpy as np
import scipy.special
import xarray as xr


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    finite = len(values) > 1 and np.isfinite(values).all()
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values))) if finite else math.nan


def identities(
    runs: xr.Dataset,
    totals: np.ndarray,
    budgets: np.ndarray,
    whole: bool,
    ladder: dict,
    curves: dict,
    notes: list[str],
) -> tuple[float, bool | None]:
    """Add the measured rungs and curves. Returns the measured bound, and whether the identities hold."""
    regret, gain, ratio, entropy = (
        runs[name].to_numpy() for name in ("expected_regret", "gain", "ratio", "entropy")
    )
    # A run's spans are between the rounds that it recorded, which after a join need not be all of them.
    rounds = (
        np.where(np.isnan(ratio), 0, runs["round"].to_numpy())
        if np.isnan(ratio).any()
        else runs["round"].to_numpy()[None]
    )
    spans = np.diff(np.maximum.accumulate(rounds, axis=1), prepend=0)
    ratio_sums = np.nansum(ratio * spans, axis=0).cumsum() / len(totals)
    regrets, gains, budget = np.nansum(regret, axis=1), np.nansum(gain, axis=1), budgets.mean()
    with np.errstate(invalid="ignore"):
        curves["measured_bound"] = np.sqrt(ratio_sums * budget)
        ladder["= E Σ Δ_t (identity 1)"] = mean_and_error(regrets)
        ladder["≤ √(E Σ Γ_t · E Σ I_t)"] = (math.sqrt(ratio_sums[-1] * gains.mean()), math.nan)
        ladder["≤ √(E Σ Γ_t · H), measured"] = (float(curves["measured_bound"][-1]), math.nan)
    spent = np.nansum(gain, axis=0).cumsum() / len(totals)
    curves |= {
        "expected_regret": np.nansum(regret, axis=0).cumsum() / len(totals),
        "entropy": np.nanmean(entropy, axis=0),
        "entropy_spent": budget - np.append(0, spent[:-1]),
        "ratio": np.nanmean(ratio, axis=0),
        "ratio_max": np.nanmax(ratio, axis=0),
    }
    pairs = {"Identity 1 fails: realised regret is {:.4g}, but E Σ Δ_t is {:.4g}": (totals, regrets)}
    drops = runs["entropy_drop"].to_numpy()
    if whole and not np.isnan(drops).any():
        pairs["Identity 2 fails: the entropy fell by {:.4g}, but E Σ I_t is {:.4g}"] = (drops, gains)
    else:
        notes.append(
            "Identity 2 is not checked: "
            + ("draws cannot resolve the entropy." if whole else "the runs are cut short.")
        )
    calibrated = None if len(totals) < 2 else True
    # With few runs the standard error is itself uncertain, so take Student's quantile at the same level.
    allowed = 4 if len(totals) >= 30 else scipy.special.stdtrit(len(totals) - 1, scipy.special.ndtr(4))
    for text, (left, right) in pairs.items():
        difference, error = mean_and_error(left - right)
        if abs(difference) > allowed * error + 1e-6 * abs(right.mean()) + 1e-12:
            calibrated = False
            notes.append(
                f"{text.format(left.mean(), right.mean())} (standard error {error:.2g}). "
                "This points to a wrong prior or poor inference."
            )
    if calibrated is False and (runs["exact"] == 1).all() and (runs["truth"] == "prior").all():
        notes.append(
            "Here both are right, so the likely cause is too few runs to meet the rare cases that carry the means."
        )
    return float(curves["measured_bound"][-1]), calibrated
