"""A saved agent: the file format, and the check that a model is the one that it was saved with."""

import dataclasses
import hashlib
import json
import os
from typing import Any

import numpy as np
import xarray as xr

from bayesband.agent import streams
from bayesband.agent.experiment import Experiment, Refresh
from bayesband.agent.replay import translated
from bayesband.core.events import Events
from bayesband.core.times import duration_text, read_duration
from bayesband.errors import BayesbandError, DataError, ModelError
from bayesband.model import fingerprint
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.problem import Problem
from bayesband.policies.base import strategy_of
from bayesband.posteriors.engines import Engine, make_engine
from bayesband.storage import names, netcdf, version_1, version_2

FORMAT_VERSION = 3
_SECTIONS = ("history", "posterior", "probe", "fingerprint")


@dataclasses.dataclass
class Saved:
    """A file's contents. `settings` is JSON; the rest are arrays by name."""

    version: int
    settings: dict
    history: Events
    posterior: dict[str, np.ndarray]
    probe: dict[str, np.ndarray]
    fingerprint: dict[str, np.ndarray]

    def digest(self) -> str:
        """Equal for files whose agents would make the same choices."""
        parts = [json.dumps(self.settings).encode(), *(array.tobytes() for array in self.posterior.values())]
        return hashlib.sha256(b"".join(parts)).hexdigest()


def save(experiment: Experiment, path: str | os.PathLike) -> None:
    problem = experiment.problem
    seen = experiment.history.everything()
    state = experiment.posterior.state()
    generator: Any = experiment.learner.stream.rng.bit_generator
    settings = {
        "policy": strategy_of(experiment.policy).settings(),
        "inference": {"method": experiment.engine.method, **dataclasses.asdict(experiment.engine)},
        "reason": experiment.inference.reason,
        "engine_was_asked_for": experiment.engine_was_asked_for,
        "engine_findings": list(map(names.stored_finding, experiment.posterior.findings)),
        "data_findings": list(map(names.stored_finding, experiment.data_findings)),
        "pool": experiment.pool,
        "refreshed": [experiment.refreshed.rounds, experiment.refreshed.pulls],
        "half_life": None if experiment.half_life is None else duration_text(experiment.half_life),
        "seed": experiment.seed,
        "seeded": experiment.seeded,
        "generator": generator.state,
        "spawned": generator.seed_seq.n_children_spawned,
        "stream": experiment.learner.stream.state.tolist(),
    }
    variables = {}
    for section, arrays in zip(_SECTIONS, (_as_stored(seen), state, *fingerprint.of(problem)), strict=True):
        for name, array in arrays.items():
            dims = [f"{section}_{name}_dim_{axis}" for axis in range(array.ndim)]
            variables[f"{section}_{name}"] = (
                (
                    ["observation", *dims[1:]]
                    if section == "history" and name not in names.TEXT_COLUMNS
                    else dims
                ),
                array,
            )
    text = json.dumps({**settings, "model": fingerprint.outline(problem)})
    netcdf.write(xr.Dataset(variables, attrs={"settings": text}), path, "agent", FORMAT_VERSION)


def _as_stored(events: Events) -> dict[str, np.ndarray]:
    """Dates become nanoseconds since 1970, and the ids and the strata each one JSON list in bytes."""
    columns = {
        name: each.view(np.int64) if each.dtype.kind == "M" else each
        for name, each in names.stored_columns(events).items()
    }
    for name in columns.keys() & names.TEXT_COLUMNS:
        columns[name] = np.frombuffer(json.dumps(columns[name].tolist()).encode(), np.uint8)
    return columns


def _from_stored(columns: dict[str, np.ndarray], is_timeless: bool) -> Events:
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


def load(path: str | os.PathLike, bandit: Bandit, policy: Any, replay: bool, seed: Any) -> Experiment:
    resumes = seed is None or (isinstance(seed, str) and seed == "resume")
    if isinstance(seed, str) and seed not in ("resume", "fresh"):
        raise BayesbandError(f'seed={seed!r} must be "resume", "fresh", an integer or a numpy Generator')
    try:
        saved = _read(path, problem_of(bandit))
        experiment = _restored(saved, bandit, policy, replay, path)
    except KeyError as error:
        raise DataError(f'"{path}" is damaged: it lacks a part of a saved agent ({error})') from error
    if resumes:
        streams.note_resumed(saved.digest(), path, seed is not None)
    else:
        experiment.reseed(None if isinstance(seed, str) else seed)
    return experiment


def _restored(saved: Saved, bandit: Bandit, policy: Any, replay: bool, path: str | os.PathLike) -> Experiment:
    problem = problem_of(bandit)
    settings = saved.settings
    if policy is None and settings["policy"] is None:
        raise DataError(f'"{path}" was saved with a policy of your own; pass it again as policy=')
    policy = settings["policy"] if policy is None else policy
    engine = dict(settings["inference"])
    request: str | Engine = make_engine(engine.pop("method"), engine)
    half_life = settings.get("half_life") and read_duration("half_life", settings["half_life"])
    own = settings["seeded"], None if replay and problem.drift else half_life, settings["pool"]
    if replay:
        seen = translated(saved.history, settings["model"], problem)
        asked = settings["engine_was_asked_for"] and engine
        experiment = Experiment(bandit, policy, request if asked else "auto", settings["seed"], None, *own)
    else:
        _require_same_model(saved, problem)
        experiment = Experiment(bandit, policy, request, settings["seed"], saved.posterior, *own)
        experiment.inference = dataclasses.replace(experiment.inference, reason=settings["reason"])
        experiment.posterior.findings = tuple(map(names.finding_from, settings["engine_findings"]))
        experiment.engine_was_asked_for = settings["engine_was_asked_for"]
        experiment.resume(saved.history, settings["refreshed"] and Refresh(*settings["refreshed"]))
        experiment.learner.tell_the_policy(saved.history)
    experiment.data_findings = tuple(map(names.finding_from, settings["data_findings"]))
    experiment.learner.stream.rng.spawn(settings["spawned"])
    experiment.learner.stream.rng.bit_generator.state = settings["generator"]
    experiment.learner.stream.state[:] = settings["stream"]
    if replay and len(seen.arms):
        problem.require_pull()
        experiment.add(seen)
    return experiment


def _read(path: str | os.PathLike, problem: Problem) -> Saved:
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
        history = _from_stored(sections.pop("history"), not (problem.drift or settings.get("half_life")))
        return Saved(version, settings, history, **sections)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f'"{path}" is damaged: it lacks a part of a saved agent ({error})') from None


def _require_same_model(saved: Saved, problem: Problem) -> None:
    difference = version_1.difference if saved.version == 1 else fingerprint.difference
    if part := difference(problem, saved.settings["model"], saved.probe, saved.fingerprint):
        shapes = fingerprint.changed_shapes(saved.settings["model"], problem)
        raise ModelError(
            f"the agent was saved with a different model: its {part} changed.{shapes} To run the saved history "
            "under this model, pass replay=True"
        )
