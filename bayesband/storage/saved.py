"""An agent as plain data, and as a netCDF file."""

import contextlib
import dataclasses
import json
import os
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.times import Duration, duration_text, read_duration
from bayesband.errors import BayesbandError, DataError, ModelError
from bayesband.history.translation import require_the_same_observed, translated
from bayesband.information.constraints import Constraint
from bayesband.model import fingerprint
from bayesband.model.problem import Problem
from bayesband.numerics.stream import ACTING, Stream
from bayesband.policies.base import strategy_of
from bayesband.posteriors.engines import make_engine
from bayesband.storage import names, netcdf, version_1, version_2

FORMAT_VERSION = 3
_SECTIONS = ("history", "superseded", "posterior", "origin", "probe", "fingerprint")


class Snapshot(NamedTuple):
    """All of an agent but its bandit. With the defaults, it is one that has seen nothing.

    Attributes
    ----------
    seed, seeded
        The root of all its streams, and whether the user gave one.
    engine_was_asked_for, reason
        False if "auto" chose the engine; and why it did.
    superseded
        The versions that the ids among the `events` no longer have.
    posterior, kept
        The `Posterior.state` after the `events`; with None, they are learned afresh. And a filter's earlier ones, by
        their positions, which only save it work.
    origin
        The `Posterior.state` before the `events`, if it is of a user's own draws. A new fit begins there.
    refreshed
        The rounds and the pulls of the history that choices allow for strata by. With None, that is all of it.
    stream
        The one that it acts by.
    """

    policy: Any
    engine: Any
    seed: int
    seeded: bool
    half_life: Duration | None
    pool: bool
    constraints: tuple[Constraint, ...] = ()
    engine_was_asked_for: bool = True
    reason: str | None = None
    events: Events | None = None
    superseded: Events | None = None
    posterior: dict[str, np.ndarray] | None = None
    kept: tuple[tuple[float, dict[str, np.ndarray]], ...] = ()
    origin: dict[str, np.ndarray] | None = None
    engine_findings: tuple[Finding, ...] = ()
    data_findings: tuple[Finding, ...] = ()
    looks_taken: tuple[dict, ...] = ()
    refreshed: tuple[int, float] | None = None
    stream: Stream | None = None

    def under(self, problem: Problem, outline: dict, observed: np.ndarray) -> "Snapshot":
        """With the same history and settings, for another model than the one with this `outline`.

        `observed` are that one's `fingerprint.observed_sums`.
        """
        events = self.events and translated(self.events, outline, problem)
        require_the_same_observed(observed, problem, bool(self.events and self.events.size))
        has_settings = self.engine_was_asked_for and dataclasses.fields(self.engine)
        superseded = None
        with contextlib.suppress(BayesbandError):  # A mistake that was corrected must not stand in the way.
            superseded = self.superseded and translated(self.superseded, outline, problem)
        return self._replace(
            engine=self.engine if has_settings else "auto",
            half_life=None if problem.drift else self.half_life,
            reason=None,
            events=events,
            superseded=superseded,
            posterior=None,
            origin=None,
            engine_findings=(),
            looks_taken=(),
            refreshed=None,
        )


def write(snapshot: Snapshot, problem: Problem, path: str | os.PathLike) -> None:
    assert snapshot.events and snapshot.stream and snapshot.posterior is not None
    generator: Any = snapshot.stream.rng.bit_generator
    settings = {
        "policy": strategy_of(snapshot.policy).settings(),
        "inference": {"method": snapshot.engine.method, **dataclasses.asdict(snapshot.engine)},
        "reason": snapshot.reason,
        "engine_was_asked_for": snapshot.engine_was_asked_for,
        "engine_findings": list(map(names.stored_finding, snapshot.engine_findings)),
        "data_findings": list(map(names.stored_finding, snapshot.data_findings)),
        "looks_taken": snapshot.looks_taken,
        "pool": snapshot.pool,
        "constraints": [each.settings() for each in snapshot.constraints],
        "refreshed": snapshot.refreshed,
        "half_life": snapshot.half_life and duration_text(snapshot.half_life),
        "seed": snapshot.seed,
        "seeded": snapshot.seeded,
        "generator": generator.state,
        "spawned": generator.seed_seq.n_children_spawned,
        "stream": snapshot.stream.state.tolist(),
        "model": fingerprint.outline(problem),
    }
    sections = (
        as_stored(snapshot.events),
        as_stored(snapshot.superseded),
        snapshot.posterior,
        snapshot.origin or {},
        *fingerprint.of(problem),
    )
    variables = {}
    for section, arrays in zip(_SECTIONS, sections, strict=True):
        for name, array in arrays.items():
            dims = [f"{section}_{name}_dim_{axis}" for axis in range(array.ndim)]
            if section == "history" and name not in names.TEXT_COLUMNS:
                dims[0] = "observation"
            variables[f"{section}_{name}"] = dims, array
    netcdf.write(
        xr.Dataset(variables, attrs={"settings": json.dumps(settings)}), path, "agent", FORMAT_VERSION
    )


def read(path: str | os.PathLike, problem: Problem, policy: Any, replay: bool) -> Snapshot:
    """The arguments are as in `Agent.load`."""
    dataset = netcdf.read(path, "agent", FORMAT_VERSION)
    sections: dict[str, dict] = {section: {} for section in _SECTIONS}
    try:
        for name, variable in dataset.variables.items():
            section, _, field = str(name).partition("_")
            sections[section][field] = variable.to_numpy()
        version = int(dataset.attrs["format_version"])
        settings = json.loads(dataset.attrs["settings"])
        for upgraded in (version_1.upgraded, version_2.upgraded)[version - 1 :]:
            settings = upgraded(settings)
        events = from_stored(sections["history"], not (problem.drift or settings.get("half_life")))
        superseded = from_stored(sections["superseded"]) if sections["superseded"] else None
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    if policy is None and settings["policy"] is None:
        raise DataError(f'"{path}" was saved with a policy of your own; pass it again as policy=')
    snapshot = _snapshot(settings, policy, events, sections["posterior"])
    snapshot = snapshot._replace(superseded=superseded, origin=sections["origin"] or None)
    if version < 3 and version_2.has_other_ages(events, snapshot.half_life):
        snapshot = snapshot._replace(posterior=None)
    if replay:
        observed = fingerprint.stored_observed_sums(settings["model"], sections["fingerprint"])
        return snapshot.under(problem, settings["model"], observed)
    difference = version_1.difference if version == 1 else fingerprint.difference
    if part := difference(problem, settings["model"], sections["probe"], sections["fingerprint"]):
        shapes = fingerprint.changed_shapes(settings["model"], problem)
        raise ModelError(
            f"the agent was saved with a different model: its {part} changed.{shapes} To run the saved history "
            "under this model, pass replay=True"
        )
    return snapshot


def damaged(path: str | os.PathLike, error: Exception) -> DataError:
    return DataError(f'"{path}" is damaged: it lacks a part of a saved agent ({error})')


def _snapshot(settings: dict, policy: Any, events: Events, posterior: dict) -> Snapshot:
    stream = Stream(settings["seed"], ACTING)
    stream.rng.spawn(settings["spawned"])
    stream.rng.bit_generator.state = settings["generator"]
    stream.state[:] = settings["stream"]
    engine = dict(settings["inference"])
    return Snapshot(
        policy=settings["policy"] if policy is None else policy,
        engine=make_engine(engine.pop("method"), engine),
        seed=settings["seed"],
        seeded=settings["seeded"],
        half_life=settings.get("half_life") and read_duration("half_life", settings["half_life"]),
        pool=settings["pool"],
        constraints=tuple(Constraint(**each) for each in settings.get("constraints", ())),
        engine_was_asked_for=settings["engine_was_asked_for"],
        reason=settings["reason"],
        events=events,
        posterior=posterior,
        engine_findings=tuple(map(names.finding_from, settings["engine_findings"])),
        data_findings=tuple(map(names.finding_from, settings["data_findings"])),
        looks_taken=tuple(settings.get("looks_taken", ())),
        refreshed=settings["refreshed"],
        stream=stream,
    )


def as_stored(events: Events | None) -> dict[str, np.ndarray]:
    """Dates become nanoseconds since 1970, and the ids and the strata each one JSON list in bytes."""
    if events is None:
        return {}
    columns = {
        name: each.view(np.int64) if each.dtype.kind == "M" else each
        for name, each in names.stored_columns(events).items()
    }
    for name in columns.keys() & names.TEXT_COLUMNS:
        columns[name] = np.frombuffer(json.dumps(columns[name].tolist()).encode(), np.uint8)
    return columns


def from_stored(columns: dict[str, np.ndarray], is_timeless: bool = True) -> Events:
    found = dict(columns)
    unnamed = found.pop("noted_times", None)
    if "times" in found and found["times"].dtype.kind == "i":
        found["times"] = found["times"].view("M8[ns]")
    for name in found.keys() & names.TEXT_COLUMNS:
        found[name] = np.array(json.loads(found[name].tobytes()), object)
    events = names.events_from(found)
    if unnamed is None:
        return events
    are_alike = events.offsets is None and (events.times is None or events.times.dtype.kind == "M")
    return version_2.with_unnamed_dates(events, unnamed.view("M8[ns]"), is_timeless and are_alike)
