"""An update as a database holds it: JSON, with a list for each column of its events that is in use."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding
from bayesband.history.history import Change, History, Revision
from bayesband.storage import version_2
from bayesband.storage.names import (
    FLOAT_COLUMNS,
    TEXT_COLUMNS,
    events_from,
    finding_from,
    stored_columns,
    stored_finding,
)

_COMPACT = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_FINDINGS = '{"findings"'


class Entry(NamedTuple):
    """A `Revision` that names the rounds which it retracts, since every reader has their rows."""

    added: Events
    retracted: list[int]
    corrected: Events

    def of(self, history: History) -> Revision:
        retracted = (
            history.of_rounds(np.array(self.retracted, int)) if self.retracted else self.added.take(slice(0))
        )
        return Revision(self.added, retracted, self.corrected)


def _text_of_pull(event: Event) -> str:
    columns: dict[str, Any] = {"arms": [int(event.arms[0])], "values": event.values}
    if event.context.size:
        columns["contexts"] = event.context.tolist()
    if not math.isnan(event.probability):
        columns["probabilities"] = [event.probability]
    if event.time:
        columns["dates" if isinstance(event.time.value, int) else "times"] = [event.time.value]
    if event.id != "":
        columns["ids"] = [event.id]
    if event.time and event.time.offset is not None:
        columns["offsets"] = [event.time.offset]
    return _COMPACT.encode(columns)


def findings_in(texts: Iterable[str]) -> list[Finding]:
    return [
        finding_from(each)
        for text in texts
        if text.startswith(_FINDINGS)
        for each in json.loads(text)["findings"]
    ]


def text_of(change: Change) -> str:
    if isinstance(change, Event):
        return _text_of_pull(change)
    if isinstance(change, list):
        return _COMPACT.encode({"findings": list(map(stored_finding, change))})
    added, retracted, corrected = change
    found: dict = _columns(added)
    if retracted.size:
        found["retracted"] = np.unique(retracted.rounds).tolist()
        found["corrected"] = _columns(corrected) | {"rounds": corrected.rounds.tolist()}
    return _COMPACT.encode(found)


def _columns(events: Events) -> dict[str, list]:
    """What is usual is left out: a round for each row, which was chosen, and is one pull with no context."""
    columns = stored_columns(events) | {"opens": events.opens_a_round}
    unused = {"rounds": True, "trials": not events.has_counts, "contexts": not events.contexts.size}
    unused |= {name: bool(columns[name].all()) for name in ("opens", "chosen")}
    return dict(_as_list(name, column) for name, column in columns.items() if not unused.get(name))


def _as_list(name: str, column: np.ndarray) -> tuple[str, list]:
    """Dates become nanoseconds since 1970, and NaN becomes null."""
    if column.dtype.kind == "M":
        return "dates", column.view(np.int64).tolist()
    if column.dtype.kind == "f" and math.isnan(column.sum()):
        return name, np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return name, column.tolist()


def _events(columns: dict[str, list], like: Events, as_times: bool) -> Events:
    if not (size := len(columns["arms"])):
        return like
    found = {name: np.array(columns[name], float) for name in columns if name in FLOAT_COLUMNS}
    found |= {name: np.array(columns[name], object) for name in TEXT_COLUMNS if name in columns}
    if "dates" in columns:
        found["times"] = _dates(columns["dates"])
    rounds = (
        np.array(columns["rounds"])
        if "rounds" in columns
        else np.cumsum(columns.get("opens", np.ones(size, int))) - 1
    )
    usual = {"trials": np.full(size, np.nan), "contexts": np.empty((size, 0))}
    chosen = np.array(columns.get("chosen", np.ones(size)), bool)
    arms = np.array(columns["arms"], np.int64)
    events = events_from({"rounds": rounds, "arms": arms, "chosen": chosen} | usual | found)
    if "noted_dates" in columns:
        return version_2.with_unnamed_dates(events, _dates(columns["noted_dates"]), as_times)
    return events


def _dates(nanoseconds: list[int]) -> np.ndarray:
    return np.array(nanoseconds, np.int64).view("M8[ns]")


def read(texts: Iterable[str], history: History, is_timeless: bool) -> Iterator[Entry]:
    """Updates that only add are joined, so that a posterior takes them in at once."""
    like = history.nothing()
    stored = [json.loads(text) for text in texts if not text.startswith(_FINDINGS)]
    latest = history.latest
    as_times = (
        is_timeless
        and not (latest and (latest.offsets is not None or not latest.are_dates))
        and not any("times" in update or "offsets" in update for update in stored)
    )
    for corrects, updates in itertools.groupby(stored, lambda update: "retracted" in update):
        if corrects:
            for update in updates:
                yield Entry(
                    _events(update, like, as_times),
                    update["retracted"],
                    _events(update["corrected"], like, as_times),
                )
            continue
        parts = []
        for names, alike in itertools.groupby(updates, tuple):
            columns: dict[str, list] = {name: [] for name in names}
            for update in alike:
                for name, values in update.items():
                    columns[name] += values
            parts.append(_events(columns, like, as_times))
        starts = itertools.accumulate((part.rounds[-1] + 1 if part.size else 0 for part in parts), initial=0)
        joined = Events.joined(
            [part._replace(rounds=part.rounds + start) for part, start in zip(parts, starts, strict=False)]
        )
        yield Entry(joined, [], like)
