"""The check of simulated runs against their bounds."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds import caveats, classical, rare
from bayesband.bounds.judgement import by_run, judge
from bayesband.bounds.ladder import above_the_ceiling, as_ladder, measured
from bayesband.bounds.lower import lower_bound
from bayesband.bounds.report import BoundReport
from bayesband.bounds.runs import Kind, checked, is_kept, kinds_of, totals
from bayesband.bounds.self_check import is_under_another_engine, self_check
from bayesband.bounds.tightest import informative_from, theorem_table
from bayesband.bounds.wording import Wording
from bayesband.formatting import counted, one_line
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
    regrets = totals(runs, "regret")
    regret = mean_and_error(regrets)
    horizons = np.minimum(runs["horizon"].to_numpy(), int(runs["round"][-1]))

    # The classical bound is given even where batches or delays keep it out of the table.
    prompt = [kind._replace(facts=dataclasses.replace(kind.facts, batch_size=1, delay=0)) for kind in kinds]
    least = judge(classical.LEAST_GAMMA, prompt, regrets)
    is_proved = least.verdict != "unproved"
    used = filter(None, (classical.least_gamma(kind.facts) for kind in kinds))
    obstacles = [each for kind in kinds for each in classical.obstacles(kind.facts)]
    gammas = by_run(classical.gamma, kinds)[0]
    theorems, nearest = theorem_table(kinds, regrets)
    lower = Estimate(*(each.mean() for each in by_run(lower_bound, kinds)))
    rates = by_run(lambda facts: Estimate(facts.uniform_regret_rate), kinds)[0]

    check = self_check(runs)
    steps = measured(runs)
    rungs = {"realised regret": regret, **steps.rungs}
    if steps.ends_at_the_bound and is_proved:
        rungs["√(T·Γ·H), not proved for these runs" if obstacles else "√(T·Γ·H), proved"] = (
            least.bound,
            least.bound_se,
        )
    rounds_above, above = above_the_ceiling(runs)
    faults = [*above, *caveats.of_violations(theorems), *caveats.of_the_lower_bound(regret, lower)]
    if texts := [text for text in runs["warning"].to_numpy() if isinstance(text, str) and text]:
        faults.append(f"In {counted(len(texts), 'run')}, {one_line(texts[0])}.")
    remarks = [
        each
        for kind in kinds
        for each in classical.notes(kind.facts, len(kinds) == 1) + kind.remarks + caveats.why_no_other(kind)
    ]
    failed = [check.sentence] * (check.passed is False)
    return BoundReport(
        regret=regret.value,
        regret_se=regret.error,
        entropy=_or_none(runs["prior_entropy"].to_numpy().mean()),
        budget=" or ".join(dict.fromkeys(runs["budget"].to_numpy())),
        gamma=_or_none(gammas.mean()) if is_proved else None,
        bound=_or_none(least.bound),
        theorem=" or ".join(dict.fromkeys(each.name for each in used)) if is_proved else None,
        verdict=least.verdict,
        applies=is_proved and not obstacles,
        measured_bound=_or_none(steps.bound),
        calibrated=check.passed,
        prior_free_bound=_prior_free_bound(kinds, theorems),
        horizon=int(horizons.max()),
        runs=len(regrets),
        notes=tuple(dict.fromkeys([*faults, *obstacles, *remarks, *steps.notes, *check.notes])),
        ladder=as_ladder(rungs, check.regrets_agree),
        curves=_curves(runs, kinds, horizons, gammas, rates, steps.curves),
        theorems=theorems,
        lower_bound=_or_none(lower.value),
        lower_bound_se=_or_none(lower.error),
        above_ceiling=rounds_above,
        caveats=(*failed, *caveats.of_the_cover(kinds, nearest), *faults),
        self_check=check.sentence,
        wording=Wording.of(runs),
        entropy_is_estimated=any(kind.remarks or kind.facts.prior_entropy.error > 0 for kind in kinds),
        wants_a_reference=caveats.would_gain_from_a_reference(kinds, theorems),
        **_tightest(kinds, nearest, float(rates @ horizons) / len(rates)),
        **_prices(runs, regrets),
    )


def _tightest(kinds: list[Kind], rows: pd.DataFrame, uniform: float) -> dict[str, Any]:
    """The report's fields on the tightest of these theorems, and on whether random play would break it."""
    fields: dict[str, Any] = {
        "uniform_regret": _or_none(uniform),
        "informative": None if math.isnan(uniform) else False,
    }
    if rows.empty:
        return fields
    bound = float(rows["bound"].iloc[0])
    if bound < uniform:
        fields["informative"] = True
    elif not math.isnan(uniform):
        fields["informative_from"] = informative_from(kinds, rows.index)
    return fields | {
        "tightest": rows.index[0],
        "tightest_bound": bound,
        "tightest_verdict": rows["verdict"].iloc[0],
    }


def _prior_free_bound(kinds: list[Kind], theorems: pd.DataFrame) -> float | None:
    """√(2KT) (Lattimore and Szepesvári, 2019). It follows from A6, which is always below it."""
    are_plain = all(
        facts.unit_rewards and facts.is_one_pull and not facts.has_contexts for facts, *_ in kinds
    )
    if not (are_plain and rare.bounded_rewards.name in theorems.index):
        return None
    return float(
        by_run(lambda facts: Estimate(math.sqrt(2 * facts.n_actions * facts.horizon)), kinds)[0].mean()
    )


def _prices(runs: xr.Dataset, regrets: np.ndarray) -> dict[str, Any]:
    """The report's fields for runs that have a reference."""
    found = {}
    if is_kept(runs, "reference_regret") and is_under_another_engine(runs):
        found["approximation_cost"] = mean_and_error(regrets - totals(runs, "reference_regret"))
    if is_kept(runs, "hellinger_term"):
        found["hellinger_term"] = mean_and_error(totals(runs, "hellinger_term"))
    return {
        field: _or_none(value)
        for name, estimate in found.items()
        for field, value in zip((name, f"{name}_se"), estimate, strict=True)
    }


def _curves(
    runs: xr.Dataset,
    kinds: list[Kind],
    horizons: np.ndarray,
    gammas: np.ndarray,
    rates: np.ndarray,
    more: dict,
) -> xr.Dataset:
    """`horizons`, `gammas` and the `rates` of random play's regret are by run."""
    rounds = runs["round"].to_numpy()
    curves = _regret_curves(runs["regret"].to_numpy())
    curves["bound"] = _mean_by_horizon(
        np.sqrt(gammas * runs["prior_entropy"].to_numpy()), horizons, rounds, 0.5
    )
    curves["uniform_regret"] = _mean_by_horizon(rates, horizons, rounds, 1.0)
    # The rate is a mean over rounds in which it varies.
    if any(kind.facts.drift != "none" for kind in kinds):
        curves["uniform_regret"][:-1] = np.nan
    return xr.Dataset({name: ("round", curve) for name, curve in (curves | more).items()}, {"round": rounds})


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
