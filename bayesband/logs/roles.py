"""Which of a log's columns serves as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bayesband.errors import DataError
from bayesband.logs import sums
from bayesband.logs.columns import Columns, is_known, key
from bayesband.logs.metadata import joined_time, strata_of
from bayesband.logs.options import LogOptions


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
    metadata: dict[str, pd.Series]
    extras: dict[sums.Extra, pd.Series]

    def names(self) -> dict:
        """The columns' names, as plain data."""
        contexts = {name: [column] for name, column in self.labels.items()} | self.vectors
        return {
            "arm": self.arm.name,
            "outcome": [column.name for column in self.outcomes.values()],
            "trials": None if self.trials is None else self.trials.name,
            "weight": None if self.weight is None else self.weight.name,
            "context": {name: [column.name for column in columns] for name, columns in contexts.items()},
            **{role: column.name for role, column in self.metadata.items()},
        } | {
            role: [each.name for (own, _), each in self.extras.items() if own == role]
            for role, _ in self.extras
        }


def assign_roles(
    pool: Columns,
    options: LogOptions,
    hint: str | None,
    labels: Sequence[str],
    sizes: Mapping[str, int],
    pull: sums.Pull,
) -> Roles:
    """Everything that the caller named is claimed before anything is inferred. The arguments are `read_log`'s."""
    arm, trials, weight, metadata = options.arm, options.trials, options.weight, options.metadata
    outcomes: Sequence[str] = options.outcomes
    named = [key(name) for name in (arm, *outcomes, trials, weight) if isinstance(name, str)]
    if weight is not None and named.count(key(weight)) > 1:
        raise DataError(f'column "{weight}" cannot be the weight and something else too')
    for role, name in metadata.items():
        is_list = isinstance(name, list | tuple)
        if role == "time" and is_list and len(name) == 2:
            pool.metadata[role] = joined_time(*map(pool.named, name))
            continue
        if role == "strata" and is_list and name and all(isinstance(n, str) for n in name):
            if both := [each for each in name if key(each) in named]:
                raise DataError(f'column "{both[0]}" cannot be the strata and something else too')
            pool.metadata[role] = strata_of(list(map(pool.named, name)))
            continue
        if not isinstance(name, str):
            raise DataError(f"for a log, {role}= is the name of a column, not {name!r}")
        if [*named, *map(key, metadata.values())].count(key(name)) > 1:
            raise DataError(f'column "{name}" cannot be the {role} and something else too')
        pool.metadata[role] = pool.named(name)
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in sizes.items()}
    arm_column = None if arm is None else pool.named(arm)
    trials_column = None if trials is None or trials is False else pool.named(trials)
    weight_column = None if weight is None else pool.named(weight)
    extra_columns: dict[sums.Extra, pd.Series] = {}
    for role, given in (("squares", options.squares), ("conversions", options.conversions)):
        extra_columns |= sums.named_extras(pool, role, given, pull)
    infers_trials = trials is None and weight is None
    finds_trials = infers_trials and any(is_known("trials", column.name) for column in pool.free)
    may_be_sums = not (pull.is_trial or pull.obstacle) and (trials_column is not None or finds_trials)
    if may_be_sums:
        outcomes = _totals(pool, outcomes, hint, pull.logged)
    if not outcomes and hint and any(key(column.name) == key(hint) for column in pool.free):
        outcomes = [hint]
    outcome_columns = {name: pool.named(name) for name in outcomes}
    squares = [pool.claim(column) for column in pool.free if may_be_sums and sums.is_squares(column.name)]
    if may_be_sums:
        extra_columns |= sums.inferred_conversions(pool, pull, list(extra_columns))

    if arm_column is None:
        arm_column = pool.well_known("arm")
    if infers_trials:
        trials_column = pool.well_known("trials")
    guess = None if outcomes else pool.well_known("outcome")
    if arm_column is None:
        arm_column = pool.last_left("arm")
    if not outcomes:
        guess = pool.last_left("outcome") if guess is None else guess
        outcome_columns = {str(guess.name): guess}
    extra_columns |= sums.inferred_squares(squares, list(outcome_columns.values()), pull, list(extra_columns))
    return Roles(
        arm_column,
        outcome_columns,
        trials_column,
        weight_column,
        label_columns,
        vector_columns,
        not outcomes,
        pool.metadata,
        extra_columns,
    )


def _totals(pool: Columns, outcomes: Sequence[str], hint: str | None, logged: Sequence[int]) -> Sequence[str]:
    """The outcomes' columns in a log of sums, as far as their headers show them."""
    if not outcomes:
        found = sums.total_of(pool, hint, as_logs=True) if logged else None
        return [found] if (found := found or sums.total_of(pool, hint, as_logs=False)) else []
    return [
        name
        if pool.find(name) and (position not in logged or sums.is_log(name))
        else sums.total_of(pool, name, position in logged) or name
        for position, name in enumerate(outcomes)
    ]
