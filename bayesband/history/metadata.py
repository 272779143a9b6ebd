"""The `time`, `id`, `probability` and `stratum` that a user gives with events, and the update that they make."""

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.core.dates import read_times
from bayesband.core.events import Events
from bayesband.core.labels import is_sequence, plain, stratum_text
from bayesband.core.times import Times
from bayesband.errors import DataError
from bayesband.history import clock, parts, totals
from bayesband.history.history import History, Revision
from bayesband.history.versions import OnRetry, by_id, times_for_periods
from bayesband.model.observations.pairing import Pairing, require_one_order
from bayesband.model.observations.reader import Summed
from bayesband.model.observations.summing import Place
from bayesband.model.problem import Problem


class Metadata(NamedTuple):
    """Each is None, or has an entry for each round. One time, probability or stratum may serve for all."""

    times: Times | None = None
    ids: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    strata: np.ndarray | None = None

    @classmethod
    def read(cls, time: Any, id: Any, probability: Any, stratum: Any) -> "Metadata":
        return cls(
            times_of(time),
            None if id is None else ids_of(_as_many(id)),
            None if probability is None else _chances(_as_many(probability)),
            None if stratum is None else _labels(_as_many(stratum)),
        )

    def on(self, events: Events, place: Place = "row {}".format) -> Events:
        count = int(events.rounds[-1]) + 1 if events.size else 0

        def rows(name: str, given: np.ndarray, may_share: bool = True) -> np.ndarray:
            if len(given) == count:
                return events.rounds
            if len(given) == 1 and may_share:
                return np.zeros(events.size, int)
            raise DataError(
                f"the lengths differ: {name}= has {len(given)}, for {count} rounds; give one for each"
            )

        if self.times and self.times.known.any():
            events = events.at(self.times.take(rows("time", self.times.values)))
        if self.ids is not None and (self.ids != "").any():
            events = events._replace(ids=self.ids[rows("id", self.ids, may_share=False)])
        if self.probabilities is not None and not np.isnan(self.probabilities).all():
            if (bad := (self.probabilities <= 0) | (self.probabilities > 1 + 1e-9)).any():
                row = int(bad.argmax())
                raise DataError(
                    f"probability {self.probabilities[row]:g} ({place(row)}) is not the chance of a choice that was "
                    "made, which is above 0 and at most 1; for percentages, divide by 100"
                )
            chances = np.minimum(self.probabilities, 1.0)
            events = events._replace(probabilities=chances[rows("probability", chances)])
        if self.strata is not None and (self.strata != "").any():
            events = events._replace(strata=self.strata[rows("stratum", self.strata)])
        return events


def in_order_of(problem: Problem, arm: Any, outcome: Any, trials: Any, metadata: list) -> list:
    """Labelled metadata are paired with the rounds as labelled outcomes are."""
    if not any(isinstance(each, pd.Series | xr.DataArray) for each in metadata):
        return metadata
    if not problem.actions.is_one_pull:
        require_one_order(arm, outcome, *metadata)
        return metadata
    pairing = Pairing(arm, problem.arms, is_by_arm=trials is not None)
    paired = [pairing(each, 0) for each in metadata]
    if isinstance(outcome, pd.Series) and problem.outcomes.entry.size == 1:
        pairing(outcome, 0)
    require_one_order(arm, *pairing.by_position)
    return paired


def are_plain(id: Any, probability: Any) -> bool:
    """Whether they are one valid value each, or None, and so need no reading."""
    return (id is None or type(id) is int or (type(id) is str and id.isprintable())) and (
        probability is None or (isinstance(probability, float) and 0 < probability <= 1)
    )


def _as_many(given: Any) -> Any:
    given = given.to_numpy() if isinstance(given, xr.DataArray) else given
    if not is_sequence(given):
        return [given[()] if isinstance(given, np.ndarray) else given]
    if isinstance(given, Set) or getattr(given, "ndim", 1) > 1:
        raise DataError(
            "time=, id=, probability= and stratum= each take one value, or a flat sequence with one for each round"
        )
    return given if hasattr(given, "dtype") else list(given)


def times_of(time: Any) -> Times | None:
    if time is None:
        return None
    given = _as_many(time)
    return read_times(given, (" (row {})" if len(given) > 1 else "").format)


def one_time(time: Any) -> Times | None:
    times = times_of(time)
    if times and not (len(times.values) == 1 and times.known[0]):
        raise DataError("time= is the one time to decide for")
    return times


def ids_of(given: Any) -> np.ndarray:
    """Integers and text stay as they are, and a missing id is the empty text."""
    values = given.tolist() if hasattr(given, "tolist") else given
    if not (kinds := set(map(type, values))) <= {int, str}:
        values = list(map(_one_id, values))
    if kinds != {int}:
        _require_text("an id", values)
    return np.fromiter(values, object, len(values))


def _require_text(what: str, values: Any) -> None:
    """JSON can hold half of a character, which no table or file can."""
    try:
        "".join(map(str, values)).encode()
    except UnicodeEncodeError as error:
        raise DataError(
            f"{what} has {error.object[error.start]!a}, which is only half of a character"
        ) from None


def _one_id(value: Any) -> int | str:
    value = plain(value)
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53):
        raise DataError(
            f"id {value!r} is a float, which may have lost digits; give ids as integers or as text"
        )
    return int(value) if isinstance(value, int | float) else str(value)


def _labels(given: Any) -> np.ndarray:
    """As text. A missing one is the empty text."""
    codes, labels = pd.factorize(pd.Series(list(given), dtype=object))
    _require_text("a stratum", labels)
    return np.array([*map(stratum_text, labels), ""], object)[codes]


def _chances(given: Any) -> np.ndarray:
    try:
        return (
            pd.Series(given).to_numpy(float, na_value=np.nan)
            if hasattr(given, "dtype")
            else np.array(given, float)
        )
    except (TypeError, ValueError):
        raise DataError("probability= must be numbers, as choose(with_probability=True) gives them") from None


def read_update(
    problem: Problem,
    history: History,
    arm: Any,
    outcome: Any,
    summed: Summed,
    context: Any,
    metadata: Metadata,
    seen: OnRetry,
) -> Revision:
    """What the arguments of `Agent.update` change in a history."""
    problem.require_pull()
    if response := problem.outcomes.response:
        outcome = response.of(outcome, are_totals=summed.trials is not None)
    outcome, summed = totals.by_the_models_names(problem, outcome, summed)
    times = times_for_periods(problem, history, metadata.times, metadata.ids)
    events = problem.reader.read(arm, outcome, summed, problem.contexts.with_periods(context, times))
    events = parts.without_placeholders(problem, events)
    revision = by_id(history, clock.side_by_side(metadata.on(events)), seen)
    return revision._replace(findings=tuple(totals.of_amounts(problem, revision.added)))
