"""A study's cells: their labels, what each plays, and the key under which its runs are kept."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesband import sources
from bayesband.addresses import path_of
from bayesband.errors import BayesbandError, DataError, LimitError
from bayesband.history.rewards import outcomes_in
from bayesband.information.constraints import Constraint, limits_of
from bayesband.information.stopping import StoppingRule, read_rule
from bayesband.limits import require_memory
from bayesband.logs.events import read_contexts_for
from bayesband.model.bandit import problem_of
from bayesband.simulation.contexts import ContextSource
from bayesband.simulation.request import read_delays
from bayesband.simulation.schedule import Schedule
from bayesband.studies import schema
from bayesband.studies.methods import engine_of, policy_of
from bayesband.studies.models import Source, located
from bayesband.studies.tasks import Job, cause, versions

MOST_CELLS = 10_000


@dataclass(eq=False)
class Variant:
    """A [[models]] table at one point of its grid."""

    label: str
    family: str
    point: dict[str, Any]
    source: Source
    table: Path | None
    contexts: Any = None
    failure: str = ""

    @property
    def arms(self) -> list[str]:
        return self.source.arms if self.failure else [str(arm) for arm in self.source.bandit().arms]


@dataclass(eq=False)
class Cell:
    """`settings` are the arguments of `Simulation`, apart from the models and the contexts."""

    labels: tuple
    name: str
    variant: Variant
    truth: Source | dict[str, Any] | None
    settings: dict[str, Any] = field(repr=False)
    key: str = ""
    failure: str = ""

    @property
    def is_redrawn(self) -> bool:
        return bool(self.variant.source.run_argument or getattr(self.truth, "run_argument", None))

    def job(self, run: int) -> Job:
        truth = self.truth.bandit(run) if isinstance(self.truth, Source) else self.truth
        source = self.variant.source
        contexts = self.variant.contexts
        if source.run_argument and contexts is not None and not self.variant.table:
            contexts = sources.load_contexts(source.model, source.arguments_for(run))
        return Job(self.settings | {"start": source.bandit(run), "truth": truth, "contexts": contexts})


@dataclass(frozen=True)
class Grid:
    study: schema.Study
    axes: dict[str, list]
    variants: list[Variant]
    cells: list[Cell]


def make_grid(study: schema.Study, folder: Path) -> Grid:
    """Raises for a mistake in the study. A model that cannot be built only marks its cells as failed."""
    study.require_one_kind()
    _require_room(study)
    variants = [variant for entry in study.models for variant in _variants(entry, folder)]
    of_truths = "scenarios" if study.is_a_trial else "truths"
    truths = study.axes[of_truths]
    axes: dict[str, list] = {
        "models": [variant.label for variant in variants],
        "policies": [each.label or _label(each.name, each.settings) for each in study.policies],
        "engines": [each.label or _label(each.name, each.settings) for each in study.engines],
        of_truths: [
            each.label
            or _label(
                _stem(each.model or ("fixed" if each.values else "prior")), each.values or each.arguments
            )
            for each in truths
        ],
        "batch_sizes": study.batch_sizes,
        "delays": study.delays,
    }
    if any(isinstance(each, dict) for each in study.delays):
        axes["delays"] = [_label("", each) if isinstance(each, dict) else str(each) for each in study.delays]
    if study.is_a_trial:
        axes["rules"] = [
            each.label or _label("", each.settings) or "fixed size" for each in study.axes["rules"]
        ]
    for axis, along in axes.items():
        if (twice := pd.Index(along).duplicated()).any():
            advice = "remove one" + (
                ', or give each a label = "..."' if axis not in ("batch_sizes", "delays") else ""
            )
            raise DataError(f'{axis} has "{along[twice.argmax()]}" twice; {advice}')
    chosen = []
    engines = [engine_of(each) for each in study.engines]
    for entry, label in zip(study.policies, axes["policies"], strict=True):
        with _naming(f'the policy "{label}"'):
            chosen.append(policy_of(entry, folder))
    texts = {each.model: sources.model_text(located(each.model, folder)) for each in truths if each.model}
    for variant in variants:
        _prepare(variant)

    @functools.cache
    def truth_source(position: int, arms: tuple[str, ...]) -> Source:
        truth = truths[position]
        assert truth.model
        model = located(truth.model, folder)
        source = Source(model, texts[truth.model], list(arms), truth.arguments, truth.run_argument)
        with _naming(f"{of_truths}[{position}]"):
            sources.require_arguments(source.model, source.arguments_for(0))
        return source

    shared = study.model_dump(include={"horizon", "seed", "information", "record", "rounds_per_step"})
    if study.reference:
        with _naming("reference"):
            shared["reference"] = engine_of(study.reference)
    protocols = _protocols(study)
    choices = variants, chosen, engines, range(len(truths)), study.batch_sizes, study.delays, protocols
    cells = []
    for labels, (variant, policy, engine, position, batch_size, delay, protocol) in zip(
        itertools.product(*axes.values()), itertools.product(*choices), strict=True
    ):
        truth: Any = truths[position].values
        if truths[position].model:
            truth = truth_source(position, tuple(variant.source.arms))
            truth = None if truth.recipe == variant.source.recipe else truth
        settings = shared | protocol | {"inference": engine, "batch_size": batch_size, "delay": delay}
        settings["policy"] = policy.policy
        cell = Cell(labels, cell_name(axes, labels), variant, truth, settings, failure=variant.failure)
        if not cell.failure:
            with _naming(f'"{cell.name}"'):
                _require_a_protocol_that_fits(cell)
        try:
            cell.key = "" if cell.failure else _key(cell, policy.identity)
        except Exception as error:
            cell.failure = cause(error)
        cells.append(cell)
    return Grid(study, axes, variants, cells)


def _protocols(study: schema.Study) -> list[dict[str, Any]]:
    """For each rule, the arguments of `Simulation` that it sets."""
    if not study.is_a_trial:
        with _naming("stop"):
            return [{"stop": StoppingRule(**study.stop.settings)} if study.stop else {}]
    with _naming("constraints"):
        constraints = [Constraint(**each.model_dump()) for each in study.constraints or ()]
    trial = {"wanted": "estimates", "information": False, "record": 2, "constraints": constraints}
    protocols = []
    for position, entry in enumerate(study.axes["rules"]):
        with _naming(f"rules[{position}]"):
            protocols.append(trial | {"stop": StoppingRule(**entry.settings) if entry.settings else None})
    return protocols


def _require_a_protocol_that_fits(cell: Cell) -> None:
    """Its arms and outcomes must be the model's, and its looks within the horizon."""
    problem, settings = problem_of(cell.variant.source.bandit()), cell.settings
    limits_of(settings.get("constraints", ()), problem)
    read_delays(problem, settings["delay"], is_timeless=True)
    if rule := settings.get("stop"):
        read_rule(rule, problem, "a study")
        seen, _ = outcomes_in(problem, problem.observed.emptied(), int(problem.observed_data.pulls.sum()))
        Schedule.of(settings["horizon"], settings["batch_size"], rule.looks, seen, 0)


def cell_name(axes: dict[str, list], labels: tuple, without: str = "") -> str:
    """A cell by the labels that tell it from the others."""
    forms = {"truths": "truth: {}", "batch_sizes": "batches of {}", "delays": "delay {}"}
    parts = [
        forms.get(axis, "{}").format(label)
        for (axis, all_labels), label in zip(axes.items(), labels, strict=True)
        if len(all_labels) > 1 and axis != without
    ]
    return " · ".join(parts) or labels[without == "models"]


def _require_room(study: schema.Study) -> None:
    models = sum(math.prod(map(len, entry.grid.values())) for entry in study.models)
    cells = models * math.prod(len(along) for axis, along in study.axes.items() if axis != "models")
    if cells > MOST_CELLS:
        raise LimitError(f"the grid has {cells:,} cells, and a study holds at most {MOST_CELLS:,}; split it")
    arms = [each for entry in study.models for each in entry.grid.get("arms", [entry.arms])]
    widest = max(each if isinstance(each, int) else len(each) for each in arms)
    rounds = 0 if study.is_a_trial else min(study.record or study.horizon, study.horizon)
    each_run = rounds * (44 if study.information else 12) + 80 * widest + 1000
    # Twice, for the chunks and the dataset that joins them.
    require_memory(
        2 * cells * study.runs * each_run,
        "the results",
        "use fewer runs, or keep fewer rounds with record = 200",
    )


def _stem(model: str) -> str:
    return model if model.isidentifier() else Path(model).stem


def _label(name: str, settings: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return ", ".join(filter(None, [name, *(f"{key}={shown(value)}" for key, value in settings.items())]))


def _variants(entry: schema.Model, folder: Path) -> Iterator[Variant]:
    model = located(entry.model, folder)
    text = sources.model_text(model)
    family = entry.label or _label(_stem(entry.model), entry.arguments)
    table = folder / path_of(entry.contexts) if entry.contexts else None
    if table and not table.is_file():
        raise DataError(f'there is no file "{table}"; paths start from the study\'s folder')
    for values in itertools.product(*entry.grid.values()):
        point = dict(zip(entry.grid, values, strict=True))
        arguments = entry.arguments | point
        arms = arguments.pop("arms", entry.arms)
        labels = sources.default_arms(arms) if isinstance(arms, int) else arms
        source = Source(model, text, labels, arguments, entry.run_argument)
        yield Variant(_label(family, point), family, point, source, table)


@contextlib.contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except BayesbandError as error:
        raise DataError(f"in {place}: {error}") from None


def _prepare(variant: Variant) -> None:
    source = variant.source
    sources.require_arguments(source.model, source.arguments_for(0))
    with _naming(f'the model "{variant.label}"'):
        try:
            problem = problem_of(source.bandit())
            if problem.round_contexts.data and not variant.table:
                variant.contexts = sources.load_contexts(source.model, source.arguments_for(0))
        except Exception as error:
            variant.failure = cause(error)
            return
        if variant.table:
            with _naming(f'"{variant.table.name}"'):
                variant.contexts = read_contexts_for(problem, variant.table)
        elif problem.round_contexts.data and variant.contexts is None:
            raise DataError('it is contextual; set contexts = "table.csv", or define contexts in its file')


def _key(cell: Cell, policy: Any) -> str:
    """A digest of everything that a run depends on. The labels and the number of runs are not in it."""
    truth = cell.truth.identity if isinstance(cell.truth, Source) else cell.truth
    settings = cell.settings | {"policy": policy}
    parts = [cell.variant.source.identity, truth, settings, _contexts_key(cell.variant), versions()]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:24]


@functools.lru_cache(maxsize=1)
def _contexts_key(variant: Variant) -> str:
    """A table's rows, or a sample from a function."""
    problem = problem_of(variant.source.bandit())
    source = ContextSource(problem.round_contexts, variant.contexts)
    rows = (
        source.draw(problem.round_contexts, 100, np.random.default_rng(0))
        if source.table is None
        else source.table
    )
    return hashlib.sha256(rows.tobytes()).hexdigest()
