"""The report of ``bayesband analyze``: one part for each context, as text or JSON."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import typer
import xarray as xr

from bayesband.agent.agent import Agent, experiment_of
from bayesband.cli.options import parsed
from bayesband.cli.output import counted, number, one_line, print_json, print_table, tell
from bayesband.core.labels import listed
from bayesband.errors import DataError, LimitError
from bayesband.information.stopping import Decision, StoppingRule
from bayesband.io import netcdf
from bayesband.io.log import Log
from bayesband.model.problem import Problem

_MOST_CONTEXTS = 200
_MOST_UNSORTED = 20
_MOST_POINTWISE = 2000
_FIGURES = {
    "entropy": "H(A*), nats",
    "expected_regret": "expected regret of a pull",
    "gain": "information from a pull, nats",
    "ratio": "information ratio",
}


class Analysis(NamedTuple):
    """What an agent reports at one context."""

    context: dict[str, Any]
    summary: pd.DataFrame
    information: xr.Dataset
    decision: Decision

    @classmethod
    def of(cls, agent: Agent, rule: StoppingRule, context: dict[str, Any], average: bool) -> Self:
        at: dict[str, Any] = {"context": context or None, "average": average}
        return cls(
            context,
            agent.summary(**at),
            agent.information(**at),
            agent.should_stop(rule, **at),
        )

    @property
    def title(self) -> str:
        return one_line(", ".join(f"{name} = {value}" for name, value in self.context.items()))

    def to_dict(self) -> dict[str, Any]:
        fields = {str(name): values.to_numpy() for name, values in self.information.items()}
        fields |= {name: column.to_numpy() for name, column in self.summary.items()}
        where = {"context": self.context} if self.context else {}
        return where | fields | {"decision": dataclasses.asdict(self.decision)}

    def print(self) -> None:
        typer.echo(f"\n{self.title}\n" if self.context else "")
        pulls = "pulls, all contexts" if self.context else "pulls"
        header = ["arm", pulls, "mean", "95% interval", "prob_best", "arm_regret", "arm_gain", "allocation"]
        gains, errors = (self.information[name].values for name in ("arm_gain", "prob_best_mcse"))
        rows = [
            [
                str(arm.Index),
                f"{arm.pulls:,}",
                number(arm.mean),
                f"{number(arm.lower)} to {number(arm.upper)}",
                f"{arm.prob_best:.4f}" + (f" ± {error:.4f}" if error else ""),
                f"{arm.arm_regret:.3g}",
                f"{gain:.3g}",
                f"{arm.allocation:.1%}",
            ]
            for arm, gain, error in zip(self.summary.itertuples(), gains, errors, strict=True)
        ]
        if len(rows) > _MOST_UNSORTED:
            order = np.argsort(self.summary["arm_regret"].to_numpy(), kind="stable")
            rows = [rows[position] for position in order]
        print_table([header, *rows])
        for warning in self.decision.warnings:
            typer.echo(f"\nWarning: {one_line(warning)}.")
        typer.echo(f"\n{one_line(self.decision.reason)}\n")
        figures = {
            label: number(float(self.information[name]), float(self.information[f"{name}_mcse"]))
            for name, label in _FIGURES.items()
        }
        print_table(figures.items(), text_columns=2)
        if not self.information["reliable"]:
            typer.echo(f"These four figures are unreliable: {self.information['reason'].item()}.")


def is_averaged(problem: Problem, average: bool | None, asked: Mapping[str, str], log: Log) -> bool:
    """Periods are there to be allowed for, and not to be listed, so they are averaged over unless the user says not."""
    contexts = problem.contexts
    if average and asked:
        raise DataError("give --context or --average, not both")
    if average is None:
        average = bool(log.times and not asked and len(contexts.periods) == len(contexts.data))
    return average and bool(contexts.data)


def save_draws(agent: Agent, path: Path) -> None:
    experiment = experiment_of(agent)
    size = experiment.history.rounds
    is_pointwise = 0 < size <= _MOST_POINTWISE and experiment.track.is_timeless
    if size and not is_pointwise:
        why = (
            f"the log has over {_MOST_POINTWISE:,} rows"
            if size > _MOST_POINTWISE
            else "the posterior is for the present"
        )
        tell(f"--idata has no log likelihood or replicates, as {why}")
    draws = agent.to_inference_data(
        log_likelihood=is_pointwise,
        log_prior=not experiment.problem.drift,
        posterior_predictive=is_pointwise and experiment.problem.outcomes.can_draw,
    )
    netcdf.write_groups(netcdf.as_tree(draws), path)


def contexts_to_report(problem: Problem, asked: Mapping[str, str]) -> list[dict[str, Any]]:
    """The context that was asked for, with every label of each label context that was not."""
    known = problem.contexts
    choices = {}
    if unknown := [name for name in asked if name not in known.data]:
        raise DataError(f"unknown context {listed(unknown)}; this model takes {listed(known.data) or 'none'}")
    for name, shape in known.layout.shapes.items():
        labels = None if shape else known.labels.get(name)
        if labels and name in asked:
            choices[name] = [next((each for each in labels.values if str(each) == asked[name]), asked[name])]
        elif labels:
            choices[name] = list(labels.values)
        elif name in asked:
            text = asked[name]
            choices[name] = [parsed(f"[{text}]" if shape and not text.startswith("[") else text)]
        else:
            example = (
                np.zeros(shape, int).tolist() if math.prod(shape) <= 10 else f"[{math.prod(shape)} numbers]"
            )
            raise DataError(f'give the context, as in --context "{name}={example}"')
    if (count := math.prod(map(len, choices.values()))) > _MOST_CONTEXTS:
        raise LimitError(f"there are {count:,} contexts, too many to list; choose among them with --context")
    contexts = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    known.one(contexts[0])  # A bad value is refused before the fit, which may be long.
    return contexts


def print_as_json(facts: dict[str, Any], analyses: Sequence[Analysis], each_label: bool) -> None:
    parts = [analysis.to_dict() for analysis in analyses]
    facts = facts | {
        "warnings": list(dict.fromkeys(text for each in analyses for text in each.decision.warnings))
    }
    print_json(facts | ({"contexts": parts} if each_label else parts[0]))


def print_as_text(model: str, facts: dict[str, Any], reading: str, analyses: Sequence[Analysis]) -> None:
    floor = f" with a floor of {facts['floor']:g}" if facts["floor"] else ""
    goal = "; lower is better" if facts["goal"] == "min" else ""
    methods = f"{facts['policy']} policy{floor}, {facts['inference']} inference"
    typer.echo(f"{model}: {counted(facts['rows'], 'row')}, {methods}{goal}\n{reading}")
    if facts["average"]:
        typer.echo("Each arm is judged by its mean over the log's contexts, weighted by their pulls.")
    if facts["half_life"]:
        typer.echo(
            f"Events are discounted with a half-life of {one_line(facts['half_life'])}, which is a heuristic."
        )
    for analysis in analyses:
        analysis.print()
