"""The check of simulated runs against their bounds."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds import classical, rare
from bayesband.bounds.judgement import by_run, judge
from bayesband.bounds.ladder import above_the_ceiling, measured
from bayesband.bounds.lower import lower_bound
from bayesband.bounds.report import BoundReport
from bayesband.bounds.runs import Kind, checked, kinds_of
from bayesband.bounds.tightest import informative_from, theorem_table
from bayesband.numerics.estimate import Estimate, mean_and_error


def check_bound(runs: xr.Dataset) -> BoundReport:
    """Compare the runs' mean regret with every bound that is proved for them, and with that of random play.

    It also measures each step in the proof of the classical one, sqrt(T·Γ·H(A*)).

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
    >>> report.tightest_verdict, report.informative, round(report.uniform_regret, 2)
    ('holds', True, 16.67)
    """
    runs = checked(runs)
    kinds = kinds_of(runs)
    rounds = runs["round"].to_numpy()
    regrets = np.nansum(runs["regret"].to_numpy(), axis=1)
    horizons = np.minimum(runs["horizon"].to_numpy(), rounds[-1])
    budgets = runs["prior_entropy"].to_numpy()

    # These two are given even where batches or delays keep them out of the table.
    prompt = [kind._replace(facts=dataclasses.replace(kind.facts, batch_size=1, delay=0)) for kind in kinds]
    least, prior_free = (judge(each, prompt, regrets) for each in (classical.LEAST_GAMMA, rare.prior_free))
    is_proved = least.verdict != "unproved"
    gammas = by_run(classical.gamma, kinds)[0]
    used = filter(None, (classical.least_gamma(kind.facts) for kind in kinds))
    obstacles = [each for kind in kinds for each in classical.obstacles(kind.facts)]
    notes = [each for kind in kinds for each in classical.notes(kind.facts, len(kinds) == 1) + kind.remarks]
    steps = measured(runs, regrets)
    rates = by_run(lambda facts: Estimate(facts.uniform_regret_rate), kinds)[0]
    sharper, leading_notes = _sharper(kinds, regrets, float(rates @ horizons) / len(rates))
    rounds_above, ceiling_notes = above_the_ceiling(runs)

    if texts := [text for text in runs["warning"].to_numpy() if isinstance(text, str) and text]:
        notes.append(f"In {len(texts)} runs, {texts[0]}.")
    last_rung = "√(T·Γ·H), not proved for these runs" if obstacles else "≤ √(T·Γ·H), proved"
    ladder = {"realised regret": mean_and_error(regrets), **steps.rungs}
    if steps.ends_at_the_bound:
        ladder[last_rung] = least.bound, math.nan
    curves = _regret_curves(runs["regret"].to_numpy())
    curves["bound"] = _mean_by_horizon(np.sqrt(gammas * budgets), horizons, rounds, 0.5)
    curves["uniform_regret"] = _mean_by_horizon(rates, horizons, rounds, 1.0)
    # The rate is a mean over rounds in which it varies.
    if any(kind.facts.drift != "none" for kind in kinds):
        curves["uniform_regret"][:-1] = np.nan
    curves |= steps.curves
    return BoundReport(
        *ladder["realised regret"],
        entropy=_or_none(budgets.mean()),
        budget=" or ".join(dict.fromkeys(runs["budget"].to_numpy())),
        gamma=_or_none(gammas.mean()) if is_proved else None,
        bound=_or_none(least.bound),
        theorem=" or ".join(dict.fromkeys(each.name for each in used)) if is_proved else None,
        verdict=least.verdict,
        applies=is_proved and not obstacles,
        measured_bound=_or_none(steps.bound),
        calibrated=steps.calibrated,
        prior_free_bound=_or_none(prior_free.bound),
        horizon=int(horizons.max()),
        runs=len(regrets),
        notes=tuple(dict.fromkeys([*ceiling_notes, *leading_notes, *obstacles, *notes, *steps.notes])),
        ladder=pd.DataFrame(ladder.values(), pd.Index(list(ladder), name="rung"), ["value", "se"]),
        curves=xr.Dataset({name: ("round", curve) for name, curve in curves.items()}, {"round": rounds}),
        above_ceiling=rounds_above,
        **sharper,
    )


def _sharper(kinds: list[Kind], regrets: np.ndarray, uniform: float) -> tuple[dict[str, Any], list[str]]:
    """The report's fields on every theorem, the lower bound and random play; and notes on them."""
    theorems = theorem_table(kinds, regrets)
    lower, lower_error = (each.mean() for each in by_run(lower_bound, kinds))
    fields: dict[str, Any] = {
        "theorems": theorems,
        "lower_bound": _or_none(lower),
        "lower_bound_se": _or_none(lower_error),
        "uniform_regret": _or_none(uniform),
        "informative": None if math.isnan(uniform) else False,
    }
    notes = [
        f"The regret is above the bound of {row['bound']:.4g} that is proved for these runs ({name})."
        for name, row in theorems[theorems["applies"] & (theorems["verdict"] == "violated")].iterrows()
    ]
    if len(theorems):
        best = theorems.iloc[0]
        fields |= {
            "tightest": best.name,
            "tightest_bound": float(best["bound"]),
            "tightest_verdict": best["verdict"],
        }
        if not best["applies"]:
            notes.append(f"The tightest bound is not proved for these runs. {best['obstacles']}")
        if not math.isnan(uniform):
            fields["informative"] = bool(best["bound"] < uniform)
        if fields["informative"] is False:
            fields["informative_from"] = informative_from(kinds)
    if not len(theorems) and any(kind.facts.is_stale and kind.facts.drift == "none" for kind in kinds):
        notes.append(
            "With batches or delays, a bound needs sub-Gaussian rewards or provably independent arms."
        )
    notes += [
        f"A1 gives no bound: {kind.facts.moment_obstacle}." for kind in kinds if kind.facts.moment_obstacle
    ]
    regret, error = mean_and_error(regrets)
    if regret < lower - 4 * math.hypot(error, lower_error):
        notes.append(
            "The regret is below what any policy can reach. Either these runs missed the rare cases that carry it, as "
            "few runs of a nearly decided experiment do, or the policy knows more than its outcomes."
        )
    return fields, notes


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


def _mean_by_horizon(
    factors: np.ndarray, horizons: np.ndarray, rounds: np.ndarray, power: float
) -> np.ndarray:
    """The runs' mean of factor·t^power, where each run stops at its own horizon."""
    parts = (
        factors[horizons == each].sum() * np.minimum(rounds, each) ** power for each in np.unique(horizons)
    )
    return np.sum(list(parts), axis=0) / len(factors)
