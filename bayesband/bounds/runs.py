"""A dataset of simulated runs, read as the facts that theorems ask for."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.core.theorem import Facts
from bayesband.errors import DataError

_STORED = (
    *("feedback", "n_actions", "n_items", "set_size", "rank", "sigma2", "independent_items"),
    *("prior_entropy", "budget", "entropy_source", "sigma2_source", "unit_rewards", "contexts"),
    *("horizon", "recorded", "policy", "inference", "exact", "truth", "batch_size", "delay", "warning"),
)


class Kind(NamedTuple):
    """Runs that have the same facts, at these `positions`; with `remarks` on what is only estimated."""

    facts: Facts
    positions: np.ndarray
    remarks: list[str]


def kinds_of(runs: xr.Dataset) -> list[Kind]:
    """Runs that are cut short count as ending at their last round."""
    table = pd.DataFrame({name: runs[name].to_numpy() for name in _STORED if name != "warning"})
    table["horizon"] = np.minimum(table["horizon"], int(runs["round"][-1]))
    groups = table.groupby(list(table), dropna=False, sort=False).indices.values()
    rows = table.iloc[[positions[0] for positions in groups]].to_dict("records")
    return [Kind(_facts(row), positions, _remarks(row)) for row, positions in zip(rows, groups, strict=True)]


def _facts(stored: dict) -> Facts:
    derived = {
        "is_one_pull": stored["feedback"] == "bandit",
        "shows_every_arm": stored["feedback"] == "full",
        "has_contexts": stored["contexts"] != "none",
    }
    return Facts(**{name: (stored | derived)[name] for name in Facts._fields})


def _remarks(stored: dict) -> list[str]:
    remarks = []
    if not stored["exact"]:
        remarks.append(
            f"The posterior is approximate ({stored['inference']}), and the theorem assumes an exact one."
        )
    if stored["entropy_source"] != "exact":
        remarks.append(f"{stored['budget']} is {stored['entropy_source']}.")
    if stored["contexts"] == "function":
        remarks.append("Means over the contexts are estimates from a sample of them, and so is the bound.")
    if math.isnan(stored["prior_entropy"]):
        remarks.append(
            "No budget is known: the contexts are not finitely many, and the model is not linear-Gaussian."
        )
    return remarks


def checked(runs: Any) -> xr.Dataset:
    if not isinstance(runs, xr.Dataset) or (missing := [n for n in ("regret", *_STORED) if n not in runs]):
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
