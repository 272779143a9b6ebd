"""Which of a log's columns serves as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from bayesband.errors import DataError
from bayesband.io.columns import Columns, key
from bayesband.io.stamps import joined_time


@dataclass
class Roles:
    """The columns that have a role. Outcomes and contexts are keyed by the names that they were asked for under."""

    arm: pd.Series
    outcomes: dict[str, pd.Series]
    trials: pd.Series | None
    weight: pd.Series | None
    labels: dict[str, pd.Series]
    vectors: dict[str, list[pd.Series]]
    outcome_is_guessed: bool
    stamps: dict[str, pd.Series]

    def names(self) -> dict:
        """The columns' names, as plain data."""
        contexts = {name: [column] for name, column in self.labels.items()} | self.vectors
        return {
            "arm": self.arm.name,
            "outcome": [column.name for column in self.outcomes.values()],
            "trials": None if self.trials is None else self.trials.name,
            "weight": None if self.weight is None else self.weight.name,
            "context": {name: [column.name for column in columns] for name, columns in contexts.items()},
            **{role: column.name for role, column in self.stamps.items()},
        }


def assign_roles(
    pool: Columns,
    arm: str | None,
    outcomes: Sequence[str],
    trials: str | Literal[False] | None,
    weight: str | None,
    hint: str | None,
    labels: Sequence[str],
    sizes: Mapping[str, int],
    stamps: Mapping[str, Any],
) -> Roles:
    """Everything that the caller named is claimed before anything is inferred. The arguments are `read_log`'s."""
    named = [key(name) for name in (arm, *outcomes, trials, weight) if isinstance(name, str)]
    if weight is not None and named.count(key(weight)) > 1:
        raise DataError(f'column "{weight}" cannot be the weight and something else too')
    for role, name in stamps.items():
        if role == "time" and isinstance(name, list | tuple) and len(name) == 2:
            pool.stamps[role] = joined_time(*map(pool.named, name))
            continue
        if not isinstance(name, str):
            raise DataError(f"for a log, {role}= is the name of a column, not {name!r}")
        if [*named, *map(key, stamps.values())].count(key(name)) > 1:
            raise DataError(f'column "{name}" cannot be the {role} and something else too')
        pool.stamps[role] = pool.named(name)
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in sizes.items()}
    arm_column = None if arm is None else pool.named(arm)
    trials_column = None if trials is None or trials is False else pool.named(trials)
    weight_column = None if weight is None else pool.named(weight)
    if not outcomes and hint and any(key(column.name) == key(hint) for column in pool.free):
        outcomes = [hint]
    outcome_columns = {name: pool.named(name) for name in outcomes}

    if arm_column is None:
        arm_column = pool.well_known("arm")
    if trials is None and weight is None:
        trials_column = pool.well_known("trials")
    guess = None if outcomes else pool.well_known("outcome")
    if arm_column is None:
        arm_column = pool.last_left("arm")
    if not outcomes:
        guess = pool.last_left("outcome") if guess is None else guess
        outcome_columns = {str(guess.name): guess}
    return Roles(
        arm_column,
        outcome_columns,
        trials_column,
        weight_column,
        label_columns,
        vector_columns,
        not outcomes,
        pool.stamps,
    )
