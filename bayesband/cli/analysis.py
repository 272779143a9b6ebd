"""The report of ``bayesband analyze``: one part for each context, as text or JSON."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import typer
import xarray as xr

from bayesband.agent.agent import Agent, state_of
from bayesband.agent.state import State
from bayesband.cli.options import parsed
from bayesband.cli.output import print_json, tell
from bayesband.core.labels import listed
from bayesband.diagnostics.table import read_checks
from bayesband.errors import DataError, LimitError
from bayesband.formatting import counted, number, one_line, text_table
from bayesband.information.decision import Decision
from bayesband.information.stopping import StoppingRule
from bayesband.model.problem import Problem
from bayesband.reports.results import ExperimentResults, Request
from bayesband.reports.wording import within_strata
from bayesband.storage import netcdf

_MOST_CONTEXTS = 200
_MOST_UNSORTED = 20
_MOST_POINTWISE = 2000
_FIGURES = {
    "entropy": "H(A*), nats",
    "expected_regret": "expected regret of a pull",
    "gain": "information from a pull, nats",
    "ratio": "information ratio",
}


def read_request(
    problem: Problem,
    rule: StoppingRule,
    among: list[str] | None,
    control: str | None,
    min_effect: float,
    ignore: list[str] | None,
) -> Request:
    """With the model's own labels for the arms."""
    arms = problem.arms

    def positions(texts: list[str], flag: str) -> np.ndarray:
        return arms.locate(texts, lambda _: flag, as_text=True)

    known = set(map(str, arms.values))
    texts = [
        part
        for text in among or ()
        for part in ([text] if text in known else map(str.strip, text.split(",")))
    ]
    kept = list(arms.objects[np.unique(positions(texts, "--among"))]) if texts else None
    ignored = read_checks(name.strip() for text in ignore or () for name in text.split(","))
    return Request(
        rule, control and arms.values[positions([control], "--control")[0]], min_effect, ignored, kept
    )


class Analysis(NamedTuple):
    """The `ExperimentResults` at one context, with the information if any arm is open. A closed arm's is NaN."""

    context: dict[str, Any]
    information: xr.Dataset | None
    summary: pd.DataFrame
    decision: Decision
    comparison: pd.DataFrame | None
    checks: pd.DataFrame

    @classmethod
    def of(cls, agent: Agent, request: Request, context: dict[str, Any]) -> Self:
        request = request._replace(context=context or None)
        readout = ExperimentResults.of(agent, request)
        arms, closed = readout.summary.index, readout.decision.closed
        if not closed:
            return cls(context, agent.information(**request.at), *readout)
        if not readout.summary["allocation"].any():
            return cls(context, None, *readout)
        information = agent.information(**request.at | {"among": [arm for arm in arms if arm not in closed]})
        return cls(context, information.reindex(arm=arms), *readout)

    @property
    def title(self) -> str:
        return one_line(", ".join(f"{name} = {value}" for name, value in self.context.items()))

    def to_dict(self) -> dict[str, Any]:
        information = xr.Dataset() if self.information is None else self.information
        fields: dict[str, Any] = {str(name): values.to_numpy() for name, values in information.items()}
        if "action" in information.dims:
            fields["actions"] = information["action"].to_numpy()
            for name in ("regret", "regret_mcse", "gain", "gain_mcse"):
                fields[f"action_{name}"] = fields.pop(f"arm_{name}")
        fields |= {name: column.to_numpy() for name, column in self.summary.items()}
        where = {"context": self.context} if self.context else {}
        fields["decision"] = dataclasses.asdict(self.decision)
        fields["checks"] = self.checks.to_dict("index")
        fields["comparison"] = (
            None if self.comparison is None else self.comparison.reset_index().to_dict("records")
        )
        return where | fields

    def print(self) -> None:
        typer.echo(f"\n{self.title}\n" if self.context else "")
        pulls = "pulls, all contexts" if self.context else "pulls"
        header = ["arm", pulls, "mean", "95% interval", "prob_best", "arm_regret", "allocation"]
        information = self.information
        errors = np.zeros(len(self.summary)) if information is None else information["prob_best_mcse"].values
        rows = [
            [
                str(arm.Index),
                f"{arm.pulls:,}",
                number(arm.mean),
                f"{number(arm.lower)} to {number(arm.upper)}",
                *(
                    ["closed", ""]
                    if arm.Index in self.decision.closed
                    else [
                        f"{arm.prob_best:.4f}" + (f" ± {error:.4f}" if error else ""),
                        f"{arm.arm_regret:.3g}",
                    ]
                ),
                f"{arm.allocation:.1%}",
            ]
            for arm, error in zip(self.summary.itertuples(), errors, strict=True)
        ]
        if information is not None and "action" not in information.dims:  # A set's gain is no one item's.
            header.insert(-1, "arm_gain")
            for row, gain in zip(rows, information["arm_gain"].values, strict=True):
                row.insert(-1, f"{gain:.3g}" if row[4] != "closed" else "")
        if len(rows) > _MOST_UNSORTED:
            order = np.argsort(self.summary["arm_regret"].to_numpy(), kind="stable")
            rows = [rows[position] for position in order]
        typer.echo(text_table([header, *rows]))
        if self.comparison is not None:
            _print_comparison(self.comparison)
        for name, message in self.checks["message"][~self.checks["passed"]].items():
            if message not in self.decision.reason:
                typer.echo(f"\nWarning ({name} check): {one_line(message)}.")
        typer.echo(f"\n{one_line(self.decision.reason)}\n")
        if information is None:
            return
        figures = {
            label: number(float(information[name]), float(information[f"{name}_mcse"]))
            for name, label in _FIGURES.items()
        }
        typer.echo(text_table(figures.items(), text_columns=2))
        if not information["reliable"]:
            typer.echo(f"These four figures are unreliable: {information['reason'].item()}.")


def _print_comparison(comparison: pd.DataFrame) -> None:
    def lift(value: float) -> str:
        return f"{value:+.2%}"

    def with_interval(row: dict, name: str, shown: Callable[[float], str]) -> list[str]:
        if math.isnan(row[name]):
            return ["none", ""]
        return [shown(row[name]), f"{shown(row[f'{name}_lower'])} to {shown(row[f'{name}_upper'])}"]

    header = ["difference", "95% interval", "lift", "95% interval", "prob_better", "expected_loss"]
    rows = [
        [
            str(arm),
            *with_interval(row, "difference", number),
            *with_interval(row, "lift", lift),
            f"{row['prob_better']:.4f}",
            f"{row['expected_loss']:.3g}",
        ]
        for arm, row in zip(comparison.index, comparison.to_dict("records"), strict=True)
    ]
    typer.echo("")
    typer.echo(text_table([[f"against {comparison.attrs['control']}", *header], *rows]))
    if note := comparison["note"].iloc[0]:
        typer.echo(f"Note: {note}.")


def require_known(problem: Problem, average: bool | None, asked: Mapping[str, str]) -> None:
    """A bad context is refused before the fit, which may be long."""
    if average and asked:
        raise DataError("give --context or --average, not both")
    if not average and (asked or not problem.round_contexts.periods):
        contexts_to_report(problem, asked)


def is_averaged(state: State, average: bool | None, asked: Mapping[str, str]) -> bool:
    """Periods are there to be allowed for, and not to be listed, so they are averaged over unless the user says not."""
    contexts = state.problem.round_contexts
    if average is None:
        average = bool(state.history.latest and not asked and len(contexts.periods) == len(contexts.data))
    return average and bool(contexts.data)


def save_draws(agent: Agent, path: Path) -> None:
    state = state_of(agent)
    size = state.history.rounds
    events = state.history.everything()
    obstacles = {
        f"the log has over {_MOST_POINTWISE:,} rows": (size if events.repeats is None else events.pulls.sum())
        > _MOST_POINTWISE,
        "the posterior is for the present": not state.is_timeless,
        "sums do not show their pulls": events.hides_its_pulls.any(),
    }
    why = next((why for why, holds in obstacles.items() if holds), "")
    is_pointwise = bool(size) and not why
    if size and why:
        tell(f"--idata has no log likelihood or replicates, as {why}")
    draws = agent.to_inference_data(
        log_likelihood=is_pointwise,
        log_prior=not state.problem.drift,
        posterior_predictive=is_pointwise and state.problem.outcomes.can_draw,
    )
    netcdf.write_groups(netcdf.as_tree(draws), path)


def contexts_to_report(problem: Problem, asked: Mapping[str, str]) -> list[dict[str, Any]]:
    """The context that was asked for, with every label of each label context that was not."""
    known = problem.round_contexts
    choices = {}
    if unknown := [name for name in asked if name not in known.data]:
        raise DataError(f"unknown context {listed(unknown)}; this model takes {listed(known.data) or 'none'}")
    for name in known.data:
        shape = known.layout.shapes[name]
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
    known.one(contexts[0])
    return contexts


def print_as_json(facts: dict[str, Any], analyses: Sequence[Analysis], each_label: bool) -> None:
    parts = [analysis.to_dict() for analysis in analyses]
    facts = facts | {
        "warnings": list(dict.fromkeys(text for each in analyses for text in each.decision.warnings))
    }
    print_json(facts | ({"contexts": parts} if each_label else parts[0]))


def print_as_text(
    model: str,
    facts: dict[str, Any],
    policy: str,
    reading: str,
    analyses: Sequence[Analysis],
    forecast: str | None,
) -> None:
    goal = "; lower is better" if facts["goal"] == "min" else ""
    settings = one_line(policy.removeprefix(facts["policy"]))
    methods = f"{facts['policy']} policy{settings}, {facts['inference']} inference"
    typer.echo(f"{model}: {counted(facts['rows'], 'row')}, {methods}{goal}\n{reading}")
    if facts["average"]:
        typer.echo("Each arm is judged by its mean over the log's contexts, weighted by their rounds.")
    if facts["within"]:
        typer.echo(within_strata(facts["within"]))
    if facts["min_effect"]:
        typer.echo(f"prob_better is the chance of beating the control by more than {facts['min_effect']:g}.")
    if facts["half_life"]:
        typer.echo(
            f"Events are discounted with a half-life of {one_line(facts['half_life'])}, which is a heuristic."
        )
    for analysis in analyses:
        analysis.print()
    if forecast:
        typer.echo(f"\n{forecast}")
