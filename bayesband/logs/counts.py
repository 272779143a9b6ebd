"""Logs whose rows each sum up some trials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.logs.checks import check_counts, check_whole
from bayesband.logs.columns import Columns
from bayesband.logs.cumulative import Snapshots
from bayesband.logs.log import Log
from bayesband.logs.roles import Roles
from bayesband.logs.sums import Pull, amounts_beside, require_natural_logs, require_totals

_STEADY = 0.02  # By how much an arm's share of the running totals may move.


def as_counts(
    log: Log,
    roles: Roles,
    pool: Columns,
    kept: np.ndarray,
    cumulative: bool | None,
    pull: Pull,
    periods: Sequence[str],
) -> Log:
    """The log, checked; and of running totals, the latest, or what each time added."""
    assert roles.trials is not None and log.trials is not None
    if pull.is_trial:
        check_counts(log.arms, log.outcomes, log.trials, str(roles.trials.name), log.place)
    else:
        require_totals(list(roles.outcomes.values()), roles.trials, pull)
        check_whole(roles.trials.name, log.trials, log.place)
    for position, (name, column) in enumerate(roles.outcomes.items()):
        if position in pull.logged and (amounts := amounts_beside(pool, column)) is not None:
            total = pd.to_numeric(amounts[kept].astype(object), errors="coerce").sum(skipna=False)
            count = log.extras.get(("conversions", position), log.trials).sum()
            require_natural_logs(amounts, total, log.outcomes[name].sum(), count)
    sums = np.column_stack([log.trials, *log.outcomes.values(), *log.extras.values()])
    log = replace(log, is_cumulative=bool(cumulative))
    if cumulative is False or len(log.arms) == len(log.arms.categories):
        return log
    columns = [roles.trials, *roles.outcomes.values(), *roles.extras.values()]
    tallies = pd.DataFrame(sums, columns=[column.name for column in columns])
    rises = np.ones(len(columns), bool)
    rises[1 : 1 + len(log.outcomes)] = not (pull.may_be_negative or pull.logged)
    # A running total runs on from one period to the next.
    contexts = {name: values for name, values in log.contexts.items() if not (log.times and name in periods)}
    if log.strata is not None:
        contexts["(strata)"] = pd.Categorical(log.strata)
    snapshots = Snapshots(log.arms, contexts, tallies, rises, pool, kept)
    if cumulative and log.times:
        try:
            firsts, gains = snapshots.growth(log.times.values, log.place, pull.is_trial)
        except DataError:
            if not log.time_is_inferred:
                raise
            latest = log.take(snapshots.latest(log.place)).without_times()
            return replace(latest, unused_dates={}, findings=log.findings + _of_a_moving_split(log))
        trials, *others = gains.to_numpy().T
        outcomes = dict(zip(log.outcomes, others, strict=False))
        extras = dict(zip(log.extras, others[len(outcomes) :], strict=True))
        return replace(log.take(firsts), trials=trials, outcomes=outcomes, extras=extras)
    if cumulative:
        return replace(log.take(snapshots.latest(log.place)), unused_dates={})
    snapshots.refuse_running_totals()
    return log


def _of_a_moving_split(log: Log) -> tuple[Finding, ...]:
    """Running totals that cannot be split by time are pooled, which is right only if the arms' shares were steady."""
    assert log.times is not None
    trials = (
        pd.crosstab(log.times.values, log.arms.codes, log.trials, aggfunc="sum").ffill().fillna(0).to_numpy()
    )
    expected = trials.sum(axis=1, keepdims=True) * trials[-1] / trials[-1].sum()
    if (np.abs(trials - expected) <= _STEADY * trials[-1].sum()).all():
        return ()
    message = (
        "the arms' shares of the traffic changed over time, but these running totals cannot be split by time, so "
        "pooling them may be confounded. Export each day's own visitors, with the conversions that they have had so "
        "far; or if the rates were steady, pass time=False (--no-time)"
    )
    return (Finding("time", "moving split", message),)
