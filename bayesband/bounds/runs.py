"""A dataset of simulated runs, read as the facts that theorems ask for.

The names here are those that runs are stored under, and may not change. A field of `Facts` that is called otherwise is
derived in `_facts`. Γ is derived from them, and never stored. Every release's runs have these:

- `arm_label`: The arms' labels as text, over `(run, position)`; `action` is a position. A set is a mask over
  `position`, a list runs over `slot`, and a vector over `entry`.
- `prior_entropy`, `budget`, `entropy_source`: H(A*) or the budget in its place, its name, and how it was found
- `final_entropy`, `entropy_drop`: H after the last round, and the right side of identity 2
- `n_actions`, `n_items`, `set_size`, `rank`, `independent_items`: The problem's sizes and structure
- `sigma2`, `sigma2_source`, `unit_rewards`: σ² of one arm's reward (infinite if none is proved), and why
- `feedback`, `contexts`, `policy`, `inference`, `exact`, `truth`, `batch_size`, `delay`: How the runs were played.
  `delay` is the longest.
- `horizon`, `recorded`, `warning`: The rounds played and kept, and any engine's warning

Later runs have those of these that suit their problem. Rewards are signed so that more is better, and `NAME_se` is the
standard error of `NAME`.

- `least_reward`, `greatest_reward`, `best_mean`, `average_mean`: A reward's limits, E μ_A*, and the mean of the E μ_a
- `uniform_regret_rate`, `least_regret_rate`: The regret of random play, and the lower bound, for each round
- `moment_factor`, `range_factor`, `context_factor`: The bounds A1, A6 and A7, over √T
- `moment_obstacle`: Why A1 gives no bound
- `exact_gains`: Whether IDS, of either kind, weighs every action without draws
- `best_second_moment`, `staleness_cost`: What A5 and D1 need
- `reference`, `exact_reference`, `is_own_reference`: The reference's engine, whether it is exact, and whether the
  policy acted on it
- `metric`, `is_rate`: The reward's name, and whether it is 0 or 1
- `truth_checksum`: A checksum of the run's truth. A study pairs two models' cells if they share it in every run.
- `arm_variance`, `arm_variance_error`, `arm_prior_pulls`: For independent arms: each Var(μ_a), their relative error,
  and each n₀
- `arm_law`, `arm_law_0` to `arm_law_3`: For conjugate arms: their family and its parameters
- `half_life`, `drift`, `drift_horizon`: The agent's half-life; `none`, `modelled` or `ignored`; and the horizon that
  the facts under drift are for
- `rounds_per_step`: Under drift, the rounds in one step. `walk_step` is a step's variance divided by that.
- `walk_start`, `walk_step`, `walk_noise`: F2's v₀, q and s²
- `acyclic_number`: C1's β, or a number above it
- `dimension`, `action_variance`, `noise_variance`, `ball_sigma2`: Part E's d, v and s², and σ² on a ball
- `parameter_budget`, `parameter_entropy_drop`: Λ/2, and the fall in θ's entropy, where the gains are about θ
- `budget_parameters`: p, where the budget is that of a linear-Gaussian model
- `ceiling`, `above_ceiling`, `first_above_ceiling`: C_t, over `(run, round)`; the number of rounds with Γ_t above it,
  and the first
- `starts_from_data`: Whether the prior of the runs is a posterior
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.bounds.theorem import ArmPriors, Facts
from bayesband.errors import DataError
from bayesband.numerics.estimate import UNKNOWN, Estimate, mean_and_error

_STORED = (
    *("feedback", "n_actions", "n_items", "set_size", "rank", "sigma2", "independent_items"),
    *("prior_entropy", "budget", "entropy_source", "sigma2_source", "unit_rewards", "contexts"),
    *("horizon", "recorded", "policy", "inference", "exact", "truth", "batch_size", "delay", "warning"),
)
_ESTIMATES = (
    "prior_entropy",
    "action_variance",
    "moment_factor",
    "best_second_moment",
    "range_factor",
    "context_factor",
    "staleness_cost",
    "least_regret_rate",
)
# Runs of release 0.1.0 lack these, and other runs lack those that their problem has no use for.
_OPTIONAL = {
    **dict.fromkeys(["budget_parameters", "least_reward", "greatest_reward", "best_mean"], math.nan),
    **dict.fromkeys(["average_mean", "uniform_regret_rate", "arm_variance_error"], math.nan),
    **dict.fromkeys([*_ESTIMATES, *(f"{name}_se" for name in _ESTIMATES)], math.nan),
    **dict.fromkeys(["moment_obstacle", "arm_law"], ""),
    **dict.fromkeys(["drift_horizon", "walk_start", "walk_step", "walk_noise"], math.nan),
    **dict.fromkeys(["acyclic_number", "dimension", "noise_variance", "ball_sigma2"], math.nan),
    "exact_gains": False,
    "sigma2_se": 0.0,
    "reference": "",
    "exact_reference": False,
    "drift": "none",
    "half_life": math.inf,
}
_BY_ARM = ("arm_variance", "arm_prior_pulls", "arm_law_0", "arm_law_1", "arm_law_2", "arm_law_3")


class Kind(NamedTuple):
    """Runs that have the same facts, at these `positions`; with `remarks` on what is only estimated.

    `gaps` say why theorems that might be expected give no bound.
    """

    facts: Facts
    positions: np.ndarray
    remarks: list[str]
    gaps: list[str]


def kinds_of(runs: xr.Dataset) -> list[Kind]:
    """Runs that are cut short count as ending at their last round."""
    names = [name for name in {*_STORED, *_OPTIONAL} - {"warning"} if name in runs]
    table = pd.DataFrame({name: runs[name].to_numpy() for name in names})
    table["horizon"] = np.minimum(table["horizon"], int(runs["round"][-1]))
    by_arm = {name: runs[name].to_numpy() for name in _BY_ARM if name in runs}
    for name, values in by_arm.items():
        table[name] = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    codes, distinct = pd.factorize(pd.util.hash_pandas_object(table, index=False))
    hellinger = totals(runs, "hellinger_term") if is_kept(runs, "hellinger_term") else None
    kinds = []
    for code in range(len(distinct)):
        positions = np.flatnonzero(codes == code)
        stored = _OPTIONAL | table.iloc[positions[0]].dropna().to_dict()
        arms = _arm_priors(stored, {name: values[positions[0]] for name, values in by_arm.items()})
        # The errors of many problems' bounds average out, so each needs fewer draws.
        effort = max(len(positions) / len(codes), 1 / 16) if len(distinct) > 4 else 1.0
        stored["hellinger_term"] = UNKNOWN if hellinger is None else _mean_of(hellinger[positions])
        kinds.append(Kind(_facts(stored, arms, effort), positions, _remarks(stored), _gaps(stored)))
    return kinds


def _mean_of(terms: np.ndarray) -> Estimate:
    """One run of exact Thompson sampling has no error either."""
    return mean_and_error(terms) if terms.any() else Estimate(0.0)


def _arm_priors(stored: dict, by_arm: dict[str, np.ndarray]) -> ArmPriors | None:
    if math.isnan(stored["arm_variance_error"]):
        return None
    variances, pulls, *parameters = (
        tuple(each[: int(stored["n_items"])].tolist()) for each in by_arm.values()
    )
    law = stored["arm_law"]
    return ArmPriors(variances, stored["arm_variance_error"], pulls, law, tuple(parameters) if law else ())


def _facts(stored: dict, arms: ArmPriors | None, effort: float) -> Facts:
    derived: dict[str, Any] = {name: Estimate(stored[name], stored[f"{name}_se"]) for name in _ESTIMATES} | {
        "is_one_pull": stored["feedback"] == "bandit",
        "shows_every_arm": stored["feedback"] == "full",
        "is_graph": stored["feedback"] == "graph",
        "is_cascade": stored["feedback"] == "cascade",
        "has_contexts": stored["contexts"] != "none",
        "samples_contexts": stored["contexts"] == "function",
        "exact": bool(stored["exact"]),
        "exact_reference": bool(stored["exact_reference"]),
        "arms": arms,
        "effort": effort,
    }
    if stored["entropy_source"] == "exact" and not stored["prior_entropy_se"] > 0:
        derived["prior_entropy"] = Estimate(stored["prior_entropy"])
    # They are means over all rounds.
    if stored["drift"] != "none" and stored["drift_horizon"] != stored["horizon"]:
        derived |= {"prior_entropy": UNKNOWN, "uniform_regret_rate": math.nan}
    return Facts(**{field.name: (stored | derived)[field.name] for field in dataclasses.fields(Facts)})


def _remarks(stored: dict) -> list[str]:
    return (
        [] if stored["entropy_source"] == "exact" else [f"{stored['budget']} is {stored['entropy_source']}."]
    )


def _gaps(stored: dict) -> list[str]:
    is_stale = stored["batch_size"] + stored["delay"] > 1
    if stored["drift"] == "ignored":
        return ["The truth drifts, and the agent takes it as fixed. No bound covers that."]
    if stored["drift"] != "none" and (stored["contexts"] != "none" or is_stale):
        return ["Under drift, no bound is proved with contexts, batches or delays."]
    if math.isnan(stored["prior_entropy"]) and stored["feedback"] != "ball":
        return [
            "No limit is known on what can be learned: the contexts are not finitely many, and the model is not "
            "linear-Gaussian."
        ]
    if is_stale and math.isinf(stored["sigma2"]) and math.isnan(stored["arm_variance_error"]):
        return ["With batches or delays, a bound needs sub-Gaussian rewards or provably independent arms."]
    return []


def is_kept(runs: xr.Dataset, name: str) -> bool:
    """Whether every run has this variable over its rounds."""
    return name in runs and not np.isnan(runs[name].to_numpy()[:, 0]).any()


def totals(runs: xr.Dataset, name: str) -> np.ndarray:
    """Each run's sum over its rounds."""
    return np.nansum(runs[name].to_numpy(), axis=1)


def has_parameter_gains(runs: xr.Dataset) -> bool:
    """In every round that was kept."""
    return "parameter_gain" in runs and bool(
        (runs["parameter_gain"].isnull() == runs["regret"].isnull()).all()
    )


def checked(runs: Any) -> xr.Dataset:
    if not isinstance(runs, xr.Dataset) or (missing := [n for n in ("regret", *_STORED) if n not in runs]):
        lacks = f"; this one lacks {', '.join(missing[:5])}" if isinstance(runs, xr.Dataset) else ""
        raise DataError(f"check_bound takes a dataset from simulate{lacks}")
    if "closed" in runs:
        raise DataError(
            "no bound covers runs in which arms close, since their best arm changes on the way. For a trial's regret "
            "and error rates, use operating_characteristics"
        )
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
