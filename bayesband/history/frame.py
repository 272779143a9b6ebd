"""A history as the table that users see, which is also a log of itself."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction

OWN_COLUMNS = "bayesband_roles"
"""The attribute by which a history's table says which options its columns are for, if it is read as a log."""
_NAMED_ROLES = ("trials", "weight", "time", "stratum", "id", "probability", "round", "chosen")


def as_frame(problem: Problem, seen: Events) -> pd.DataFrame:
    if seen.forms is not None and seen.has_counts:
        seen = problem.reader.summing.as_sums(seen)
    columns = {"round": seen.rounds + 1} if problem.actions.shows_several else {}
    if problem.actions.has_arms:
        columns["arm"] = problem.arms.index().to_numpy()[seen.arms]
    if isinstance(action := problem.action, OpenAction):
        columns |= _action_columns(action, seen, columns["arm"], problem.contexts.are_pulls(seen.contexts))
    if not problem.actions.hides_unplayed:
        columns["chosen"] = seen.chosen
    if seen.has_counts:
        columns["trials"] = seen.pulls.astype(np.int64)
    elif seen.repeats is not None:
        columns["weight"] = seen.pulls.astype(np.int64)
    if seen.when:
        columns["time"] = seen.when.as_index()
    if seen.strata is not None:
        columns["stratum"] = np.where(seen.strata == "", None, seen.strata)  # type: ignore[call-overload]
    if seen.ids is not None:
        ids = pd.Series(np.where(seen.ids == "", None, seen.ids), dtype=object)  # type: ignore[call-overload]
        # Beside a missing one, pandas would turn integers into floats, which lose digits.
        columns["id"] = ids if ids.hasnans else ids.infer_objects()
    if seen.probabilities is not None:
        columns["probability"] = seen.probabilities
    roles = list(columns)
    for name, values in {
        **_outcome_columns(problem, seen),
        **problem.contexts.columns(seen.contexts),
    }.items():
        columns[f"{name}_" if name in columns else name] = values
    frame = pd.DataFrame(columns)
    frame.attrs[OWN_COLUMNS] = [name for name in _NAMED_ROLES if name in roles]
    return frame


def _action_columns(
    action: OpenAction, seen: Events, labels: np.ndarray, are_pulls: np.ndarray
) -> dict[str, np.ndarray]:
    """A value that is no candidate stands in the arm's place if it is one number. Otherwise values have columns."""
    values = action.values(seen.arms, seen.contexts)
    if action.takes_numbers:
        return {"arm": labels if are_pulls.all() else np.where(are_pulls, labels, values[:, 0])}
    return {"arm": np.where(are_pulls, labels, None), **action.data.columns(values)}  # type: ignore[call-overload]


def _outcome_columns(problem: Problem, seen: Events) -> dict[str, np.ndarray]:
    entry = problem.outcomes.entry
    names = [column for name in entry.shapes for column in entry.column_names(name)]
    if not seen.hides_its_pulls.any():
        return dict(zip(names, seen.values.T, strict=True))
    names = [f"log_{name}" if name in problem.reader.summing.logged else name for name in names]
    columns = dict(zip(names, seen.values.T, strict=True))
    for role, table in (("squares", seen.squares), ("conversions", seen.conversions)):
        for name, values in zip(names, () if table is None else table.T, strict=False):
            if not np.isnan(values).any():
                columns[f"{name}_{role}"] = values
    return columns
