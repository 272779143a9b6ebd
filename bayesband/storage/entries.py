"""An update as a database holds it: JSON, with a list for each column of its events that is in use.

It never names a round by its number. An event with a known id corrects that one, and `replaced` names rows by their
arm, context, time and stratum.
"""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.times import Moment
from bayesband.history import revisions
from bayesband.history.history import Change, History, Revision
from bayesband.history.versions import by_id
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
_OF_A_PULL = {"arms", "values", "contexts", "probabilities", "dates", "times", "ids", "offsets"}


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


def single_pull(text: str) -> Event | None:
    """The reverse of `_text_of_pull`, or None for an update that holds more."""
    columns = json.loads(text)
    if len(columns["arms"]) != 1 or not columns.keys() <= _OF_A_PULL:
        return None
    first = {name: column[0] for name, column in columns.items()}
    time = first.get("dates", first.get("times"))
    return Event(
        action=first["arms"],
        context=np.array([first.get("contexts", [])], float),
        arms=columns["arms"],
        values=columns["values"],
        probability=first.get("probabilities") or math.nan,
        id=first.get("ids", ""),
        time=None if time is None else Moment(time, first.get("offsets")),
    )


def text_of(change: Change) -> str:
    """It is empty if nothing changes."""
    if isinstance(change, Event):
        return _text_of_pull(change)
    found: dict = _columns(change.new)
    if not change.only_corrects:
        found["replaced"] = _columns(revisions.one_of_each_key(change.retracted))
    if change.superseded and change.superseded.size:
        found["superseded"] = _columns(change.superseded)
    if change.findings:
        found["findings"] = list(map(stored_finding, change.findings))
    if change.looks:
        found["looks"] = change.looks
    changes = found["arms"] or change.retracted.size or change.findings or change.looks
    return _COMPACT.encode(found) if changes else ""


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


def _events(columns: dict[str, list], history: History, as_times: bool) -> Events:
    size = len(columns["arms"])
    found = {name: np.array(columns[name], float) for name in columns if name in FLOAT_COLUMNS}
    found |= {name: np.array(columns[name], object) for name in TEXT_COLUMNS if name in columns}
    if "dates" in columns:
        found["times"] = _dates(columns["dates"])
    rounds = np.cumsum(columns["opens"]) - 1 if "opens" in columns else np.arange(size)
    usual = {"trials": np.full(size, np.nan), "contexts": np.empty((size, 0))}
    chosen = np.array(columns.get("chosen", np.ones(size)), bool)
    arms = np.array(columns["arms"], np.int64)
    if not 0 <= arms.min() <= arms.max() < history.actions.items:  # Kernels would not check.
        raise ValueError("it names an arm that the model lacks")
    events = events_from({"rounds": rounds, "arms": arms, "chosen": chosen} | usual | found)
    if "noted_dates" in columns:
        return version_2.with_unnamed_dates(events, _dates(columns["noted_dates"]), as_times)
    return events


def _dates(nanoseconds: list[int]) -> np.ndarray:
    return np.array(nanoseconds, np.int64).view("M8[ns]")


def read(texts: list[str], history: History, is_timeless: bool) -> Iterator[Revision]:
    """Each is for the history as the one before leaves it. Updates are joined, so that they are learned at once."""
    stored = list(version_2.with_corrections_by_id(json.loads(f"[{','.join(texts)}]")))
    latest = history.latest
    as_times = (
        is_timeless
        and not (latest and (latest.offsets is not None or not latest.are_dates))
        and not any("times" in update or "offsets" in update for update in stored)
    )

    def joined(updates: Iterable[dict]) -> Events:
        parts = [history.nothing()]
        for names, alike in itertools.groupby(filter(lambda update: update["arms"], updates), tuple):
            group = list(alike)
            columns = {name: [value for update in group for value in update[name]] for name in names}
            parts.append(_events(columns, history, as_times))
        return Events.in_turn(parts)

    for takes_rows_away, group in itertools.groupby(
        stored, lambda each: "replaced" in each or "retracted" in each
    ):
        for updates in ([each] for each in group) if takes_rows_away else [list(group)]:
            revision = by_id(history, joined(updates), "replace", is_stored=True)
            if "replaced" in updates[0]:
                keys = joined([updates[0]["replaced"]])
                revision = revision._replace(retracted=revisions.with_these_keys(history.everything(), keys))
            if "retracted" in updates[0]:  # Schema 1 named their rounds.
                revision = revision._replace(
                    retracted=history.of_rounds(np.array(updates[0]["retracted"], int))
                )
            superseded = joined(update["superseded"] for update in updates if "superseded" in update)
            yield revision._replace(
                superseded=Events.in_turn([superseded, revision.superseded or history.nothing()]),
                findings=tuple(
                    finding_from(each) for one in updates[::-1] for each in one.get("findings", ())
                ),
                looks=tuple(each for update in updates for each in update.get("looks", ())),
            )
