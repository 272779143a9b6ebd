"""How what release 0.2.0 stored is read today: a file of format 2, or an update of schema 1.

It held a log's unnamed dates apart, as `noted_times` or `noted_dates`. They open as times; or as strata under drift or
a half-life, or beside times of another kind. Under a half-life in rounds, dated counts are learned again, since their
ages have changed. Schema 1 has no checksums, and its corrections name the rounds that go in `retracted`.
"""

from collections.abc import Iterator

import numpy as np

from bayesband.core.events import Events
from bayesband.core.times import Duration

_HARMLESS = ("another time", "no rows", "late start", "skipped changes")


def upgraded(settings: dict) -> dict:
    """The settings as version 3 has them. Version 2 kept warnings as text, by their kind."""
    warning = settings["warning"]
    return {
        **settings,
        "engine_findings": [["inference", "stored", warning, True]] if warning else [],
        "data_findings": [
            ["data", kind, text, kind not in _HARMLESS] for kind, text in settings["data_warnings"].items()
        ],
        "pool": False,
        "refreshed": None,
    }


def with_unnamed_dates(events: Events, dates: np.ndarray, as_times: bool) -> Events:
    """`dates` are the local times in a log's column that was not named, which release 0.2.0 kept apart.

    They become times where that changes nothing else. Under drift or a half-life, or beside times of another kind,
    their days become the rows' strata.
    """
    if as_times:
        times = dates if events.times is None else np.where(np.isnan(events.times), dates, events.times)
        return events._replace(times=times)
    return events._replace(
        strata=np.where(np.isnan(dates), "", dates.astype("M8[D]").astype(str)).astype(object)
    )


def with_corrections_by_id(updates: list[dict]) -> Iterator[dict]:
    """Schema 1 held corrected events apart, with the numbers of their rounds. Their ids name them as well."""
    for update in updates:
        corrected = update.pop("corrected", None)
        if corrected and corrected["arms"]:
            del update["retracted"], corrected["rounds"]
            yield corrected
        yield update


def has_other_ages(events: Events, half_life: Duration | None) -> bool:
    """Whether its posterior weighed these events otherwise than today's does, and so must be learned again.

    Under a half-life in rounds, release 0.2.0 took one date's counts in turn, and sorted events only if all had dates.
    """
    if not (isinstance(half_life, float) and events.when and events.when.are_dates):
        return False
    return events.has_counts or events.repeats is not None or not events.when.known.all()
