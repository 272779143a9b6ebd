"""How an experiment stood at each time, by playing its history again in order."""

from typing import Any

import numpy as np
import xarray as xr

from bayesband.agent.experiment import Experiment
from bayesband.agent.occasion import Occasion
from bayesband.core.actions import Actions
from bayesband.core.events import Events
from bayesband.core.times import Times
from bayesband.errors import DataError
from bayesband.history import periods
from bayesband.information.summary import summary_frame

MOST_TIMES = 200
MOST_APPROXIMATE_TIMES = 60
_FIELDS = ("pulls", "mean", "lower", "upper", "prob_best")


def timeline(
    experiment: Experiment, events: Events, actions: Actions, context: Any, average: Any, prob: float
) -> xr.Dataset:
    """`events` are the experiment's history."""
    if not events.size:
        raise DataError("there is no timeline yet: the agent has seen no outcome")
    problem = experiment.problem
    if context is None and average is None:
        average = True
    numbers = _periods(events, MOST_TIMES if experiment.engine.is_exact else MOST_APPROXIMATE_TIMES)
    replay = experiment.blank()
    frames = []
    lasts = []
    strata = ""
    is_exact = experiment.inference.with_reward(problem).exact
    for rows in periods.in_turn(numbers):
        replay.add(events.take(rows).renumbered())
        occasion = Occasion.of(replay, context, None, average)
        # The draws that decisions rest on; a report's further draws would cost a refit at every time.
        assessment = occasion.outlook.allocate(actions, occasion.one_context()).assessment
        frames.append(
            summary_frame(problem, assessment, replay.history.pulls(), np.zeros(len(problem.arms)), prob)
        )
        is_exact = is_exact and not assessment.is_estimated
        strata = occasion.outlook.strata or strata
        lasts.append(
            rows[-1] if events.times is None or not events.when else rows[np.nanargmax(events.times[rows])]
        )

    times = Times(_on_one_clock(events.when)[lasts]).as_index() if events.when else events.rounds[lasts] + 1
    fields = {name: (("time", "arm"), np.array([frame[name] for frame in frames])) for name in _FIELDS}
    attrs = {
        "prob": prob,
        "exact": int(is_exact),
        "unit": "time" if events.when else "round",
    } | problem.metric.attrs()
    if strata:
        attrs["within"] = strata
    if events.when and events.offsets is not None:
        attrs["zone"] = "local" if _share_a_clock(events.when) else "UTC"
    return xr.Dataset(fields, {"time": np.asarray(times), "arm": frames[0].index}, attrs)


def _share_a_clock(times: Times) -> bool:
    """Offsets an hour apart are those of summer and winter."""
    return times.offsets is None or np.ptp(times.offsets[times.known]) <= 3600


def _on_one_clock(times: Times) -> np.ndarray:
    return times.local if _share_a_clock(times) else times.values


def _periods(events: Events, most: int) -> np.ndarray:
    """A number for each row. One with no time belongs to the first period."""
    when = events.when
    if when is None:
        return periods.at_most(events.rounds * 1.0, most)
    times = _on_one_clock(when)
    return periods.at_most(np.where(when.known, times, np.nanmin(times)), most)
