"""Whether a log may be pooled over its other labels, or over dates that could not be taken for the time."""

import numpy as np
import pandas as pd
import scipy.special

from bayesband.agent.state import State
from bayesband.core.labels import listed
from bayesband.core.times import DAY
from bayesband.diagnostics.confounding import Confounding, is_confounded_by
from bayesband.diagnostics.rewards import Rewards
from bayesband.diagnostics.strata import crossed, labels_of
from bayesband.history import periods
from bayesband.history.history import Revision
from bayesband.logs.events import observations
from bayesband.logs.guesses import keys
from bayesband.logs.log import Log
from bayesband.logs.questions import Question, if_
from bayesband.logs.values.times import times_if_any
from bayesband.numerics.stream import CHECKING

_LEVEL = 0.01


def require_no_confounding(state: State, log: Log) -> None:
    labels = [] if log.schema["strata"] else keys.open_labels(log)
    labels = [name for name in labels if name in log.schema["keys"] or not log.schema.has_trials]
    labels = [name for name in labels if _are_uneven(log, log.as_written(name).codes)]
    # A blank is a stratum too.
    if labels := [name for name in labels if _is_confounded(state, log, log.strata_in(name) + " ")]:
        raise Question(
            f"{Confounding(f'the labels in {listed(labels)}').cause}, so pooling may mislead (Simpson's paradox)",
            if_("a pull has its label whichever arm it gets", strata=labels if labels[1:] else labels[0]),
            if_("the label follows from the arm, so that the rows are just to be added up", strata=False),
        )
    for name in keys.dates(log):
        times = times_if_any(log.table[name], True, False)
        days = pd.factorize(times.local.astype("M8[D]"))[0] if times else None
        if days is None or not _are_uneven(log, days):
            continue
        # Running totals that cannot be split by time do not show the days' rewards.
        if log.options.cumulative or _is_confounded(state, log, days.astype(str).astype(object)):
            raise Question(
                f"{Confounding(f'the days in {listed([name])}').cause}, but no column is clearly the time",
                *(if_(f'"{each}" says when the arms were played', time=each) for each in keys.dates(log)),
                if_("the dates are just to be added up", time=False),
            )


def _are_uneven(log: Log, labels: np.ndarray) -> bool:
    """Pearson's test that arm and label are independent, within each day and labelled context. It needs no fit."""
    within = np.zeros(len(log), np.int8)
    if times := log.times:
        within = (
            periods.of_length(times.local, DAY) if times.are_dates else periods.at_most(times.values, 100)
        )
    for context in log.contexts.values():
        within = crossed(within, context.codes) if isinstance(context, pd.Categorical) else within
    by_arm, by_label = (keys.pulls_by(log, within, each) for each in (log.arms.codes, labels))
    expected = by_arm.T @ (by_label / by_label.sum(axis=1, keepdims=True).clip(1))
    squares = ((keys.pulls_by(log, log.arms.codes, labels) - expected) ** 2 / expected.clip(1e-9)).sum()
    freedom = (expected.any(axis=0).sum() - 1) * (expected.any(axis=1).sum() - 1)
    return bool(freedom > 0 and scipy.special.chdtrc(freedom, squares) < _LEVEL)


def _is_confounded(state: State, log: Log, strata: np.ndarray) -> bool:
    """By the `time` check, on the log alone."""
    events = observations(state.problem, log, state.history, strata).renumbered()._replace(ids=None)
    alone = state.blank()
    alone.learn(Revision.adding(events))
    rewards = Rewards(state.problem, alone.posterior, events, None, state.stream(CHECKING, 4))
    return is_confounded_by(rewards, labels_of(rewards.events))
