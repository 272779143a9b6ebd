"""How an experiment stood at each time, by playing its history again in order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesband.core.events import Events
from bayesband.core.times import Times
from bayesband.errors import DataError
from bayesband.history import periods
from bayesband.information.assessment import Assessment
from bayesband.information.summary import summary_frame
from bayesband.model.problem import Problem
from bayesband.posteriors.engines import Inference

MOST_TIMES = 200
MOST_APPROXIMATE_TIMES = 60
_FIELDS = ("pulls", "mean", "lower", "upper", "prob_best")


class Standing(NamedTuple):
    """What is known at one time, with each arm's `pulls`, and any `strata` that the arms are compared within."""

    assessment: Assessment
    pulls: np.ndarray
    strata: str


def timeline(
    problem: Problem, inference: Inference, events: Events, after: Callable[[Events], Standing], prob: float
) -> xr.Dataset:
    """`after` takes in each period's events in turn."""
    if not events.size:
        raise DataError("there is no timeline yet: the agent has seen no outcome")
    numbers = _periods(events, MOST_TIMES if inference.exact else MOST_APPROXIMATE_TIMES)
    when = events.when
    frames = []
    lasts = []
    strata = ""
    is_exact = inference.with_reward(problem).exact
    for rows in periods.in_turn(numbers):
        assessment, pulls, within = after(events.take(rows).renumbered())
        frames.append(summary_frame(problem, assessment, pulls, np.zeros(len(problem.arms)), prob))
        is_exact = is_exact and not assessment.is_estimated
        strata = within or strata
        lasts.append(rows[np.nanargmax(when.values[rows])] if when else rows[-1])

    times = Times(_on_one_clock(when)[lasts]).as_index() if when else events.rounds[lasts] + 1
    fields = {name: (("time", "arm"), np.array([frame[name] for frame in frames])) for name in _FIELDS}
    attrs = {
        "prob": prob,
        "exact": int(is_exact),
        "unit": "time" if when else "round",
    } | problem.metric.attrs()
    if strata:
        attrs["within"] = strata
    if when and when.offsets is not None:
        attrs["zone"] = "local" if _share_a_clock(when) else "UTC"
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
