"""The check of simulated runs against the bound, step by step."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from bayesband.bounds.report import BoundReport
from bayesband.bounds.theorems import Facts, passed_over, smallest
from bayesband.errors import DataError

_FACTS = (
    *Facts._fields,
    *(
        "prior_entropy",
        "budget",
        "entropy_source",
        "sigma2_source",
        "unit_rewards",
        "contexts",
        "horizon",
        "recorded",
    ),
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
    gammas, theorem, obstacles, notes = _theory(facts)
    bounds = np.sqrt(horizons * gammas * budgets)
    totals = np.nansum(runs["regret"].to_numpy(), axis=1)
    proved = not np.isnan(bounds).any()
    curves = _regret_curves(runs["regret"].to_numpy())
    curves["bound"] = _mean_by_horizon(np.sqrt(gammas * budgets), horizons, rounds)
    ladder = {"realised regret": _mean_and_error(totals)}
    measured = calibrated = None
    if "gain" in runs and not np.isnan(runs["gain"].to_numpy()[:, 0]).any():
        whole = bool((horizons == facts["horizon"]).all())
        measured, calibrated = _identities(runs, totals, budgets, whole, ladder, curves, notes)
    ladder["≤ √(T·Γ·H), proved"] = (float(bounds.mean()), math.nan)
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
        measured_bound=measured,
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


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    finite = len(values) > 1 and np.isfinite(values).all()
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values))) if finite else math.nan


def _verdict(excess: np.ndarray) -> Any:
    mean, error = _mean_and_error(excess)
    if not excess.any():
        return "holds"
    if mean + scipy.special.stdtrit(len(excess) - 1, 0.975) * error <= 0:
        return "holds"
    return "violated" if mean - scipy.special.stdtrit(len(excess) - 1, 0.999) * error > 0 else "inconclusive"


def _theory(facts: pd.DataFrame) -> tuple[np.ndarray, str, list[str], list[str]]:
    """Each run's proved Γ, the theorems' names, why they do not cover the runs, and other remarks."""
    gammas, names, obstacles, notes = np.full(len(facts), np.nan), [], [], []
    kinds = facts.groupby([name for name in _FACTS if name != "warning"], dropna=False, sort=False)
    rows = facts.to_dict("records")
    for positions in kinds.indices.values():
        row = rows[positions[0]]
        problem = Facts(*(row[name] for name in Facts._fields))
        if (theorem := smallest(problem)) is None:
            notes.append(f"No constant is proved: {row['sigma2_source']}.")
        else:
            gammas[positions] = theorem.gamma(problem)
            names.append(theorem.name)
            if kinds.ngroups == 1:
                notes += [
                    f"σ² = {problem.sigma2:.4g}: {row['sigma2_source']}.",
                    *passed_over(problem, theorem),
                ]
            if row["policy"] not in theorem.policies:
                obstacles.append(
                    f"The theorem covers {', '.join(theorem.policies)}; the policy is {row['policy']}."
                )
        obstacles += _obstacles(row)
        notes += _remarks(row)
    if troubles := [text for text in facts["warning"] if isinstance(text, str) and text]:
        notes.append(f"In {len(troubles)} runs, {troubles[0]}.")
    return gammas, " or ".join(dict.fromkeys(names)), obstacles, notes


def _obstacles(row: dict) -> list[str]:
    source = "are fixed" if row["truth"] == "fixed" else "come from another bandit"
    failures = {
        f"The theorem needs truths drawn from the agent's own prior; these {source}.": row["truth"]
        != "prior",
        "The theorem needs an update after every round; these runs have batches.": row["batch_size"] > 1,
        "The theorem needs each outcome at once; these runs have a delay.": row["delay"] > 0,
    }
    return [text for text, fails in failures.items() if fails]


def _remarks(row: dict) -> list[str]:
    remarks = {
        f"The posterior is approximate ({row['inference']}), and the theorem assumes an exact one.": not row[
            "exact"
        ],
        f"{row['budget']} is {row['entropy_source']}.": row["entropy_source"] != "exact",
        "Means over the contexts are estimates from a sample of them, and so is the bound.": row["contexts"]
        == "function",
        "No budget is known: the contexts are not finitely many, and the model is not linear-Gaussian.": row[
            "budget"
        ]
        == "none",
    }
    return [text for text, holds in remarks.items() if holds]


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


def _identities(
    runs: xr.Dataset,
    totals: np.ndarray,
    budgets: np.ndarray,
    whole: bool,
    ladder: dict,
    curves: dict,
    notes: list[str],
) -> tuple[float | None, bool | None]:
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
        ladder["= E Σ Δ_t (identity 1)"] = _mean_and_error(regrets)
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
        difference, error = _mean_and_error(left - right)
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
    return _or_none(curves["measured_bound"][-1]), calibrated
