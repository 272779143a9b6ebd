"""``bayesband check``."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from bayesband import sources
from bayesband.cli import options
from bayesband.cli.failures import VIOLATED
from bayesband.cli.log_flags import with_log_flags
from bayesband.cli.output import announcing_compilation, keeping_stdout_clean, print_json, tell
from bayesband.errors import BayesbandError
from bayesband.formatting import counted
from bayesband.logs.options import LogOptions

_KEPT_ROUNDS = 2000


@with_log_flags
def check(
    model: options.Model,
    arms: Annotated[
        int | None, Option(min=1, max=10**7, help="The number of arms.", show_default="10")
    ] = None,
    log: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Forecast from this log's posterior. Repeat to join files."),
    ] = None,
    horizon: Annotated[
        int | None, Option(min=1, help="Rounds in a run.", show_default="1000, or fewer for slow models")
    ] = None,
    runs: Annotated[
        int | None, Option(min=1, help="Independent runs.", show_default="250, or fewer for slow models")
    ] = None,
    policy: options.Policy = "thompson",
    inference: options.Inference = "auto",
    reference: Annotated[
        str | None,
        Option(
            metavar="ENGINE",
            help="An engine to measure under, or auto. It prices an approximation.",
        ),
    ] = None,
    settings: options.Settings = None,
    contexts: Annotated[Path | None, Option(metavar="FILE", help="A table of contexts to draw from.")] = None,
    batch_size: Annotated[int, Option(min=1, help="Rounds between updates.")] = 1,
    delay: Annotated[int, Option(min=0, help="Rounds until an outcome is seen.")] = 0,
    rounds_per_step: Annotated[
        float | None, Option(help="Rounds in one step of drift.", show_default="the log's average")
    ] = None,
    information: Annotated[bool, Option(help="Measure the gains too, which takes most of the time.")] = True,
    seed: options.Seed = 0,
    workers: Annotated[int | None, Option(min=1, help="Threads, or processes for slow models.")] = None,
    progress: Annotated[bool, Option(help="Show a progress bar in a terminal.")] = True,
    details: Annotated[
        bool, Option("--details", help="Also print every theorem, the proof's steps and the notes.")
    ] = False,
    plot: options.Plot = None,
    as_json: options.Json = False,
    half_life: options.HalfLife = None,
    *,
    reading: LogOptions,
) -> None:
    """Simulate a model, and compare its regret with the proved bounds.

    It exits with 1 if the classical bound is violated, or any other that applies.
    """
    arguments = options.model_arguments(settings)
    options.require_picture(plot)
    options.require_writable([plot], [sources.model_path(model), *(log or ()), contexts])
    if log and arms:
        raise BayesbandError("the log names the arms, so leave --arms out")
    if not log and reading.columns():
        raise BayesbandError(
            "--arm, --outcome, --trials, --time and their like name the columns of --log; a number of arms is --arms"
        )
    if not log and set(reading.given()) - {"decimal", "encoding"}:  # Those two serve --contexts too.
        tell("warning: the options for reading a log do nothing without --log")

    with keeping_stdout_clean(), announcing_compilation():
        from bayesband import Agent, check_bound, simulate
        from bayesband.agent.agent import state_of
        from bayesband.bounds.display import as_text
        from bayesband.bounds.report import breaks_a_theorem
        from bayesband.cli import forecast
        from bayesband.cli.experiment import FromLog

        start: Any
        if log:
            source = FromLog(model, arguments, log, reading)
            bandit = source.bandit
            start = Agent(bandit, policy, inference, seed, half_life=half_life)
            source.add_to(state_of(start))
        else:
            for name, value in sources.simulation_defaults(model).items():
                if name not in arguments:
                    tell(f"to draw realistic arms: taking --set {name}={value}")
                    arguments[name] = value
            start = bandit = sources.load_bandit(model, sources.default_arms(arms or 10), arguments)
            if half_life is not None:
                start = Agent(bandit, policy, inference, seed, half_life=half_life)
        request: dict[str, Any] = {
            "policy": policy,
            "inference": inference,
            "reference": reference,
            "information": information,
            "contexts": forecast.contexts_for(start, model, arguments, contexts, reading),
            "batch_size": batch_size,
            "delay": delay,
            "rounds_per_step": rounds_per_step,
            "seed": seed,
        }
        if not (horizon and runs):
            usual = forecast.usual_size(start, request)
            horizon = horizon or usual[0]
            runs = runs or usual[1]
            if usual != forecast.FULL_SIZE:
                tell(f"this is slow to simulate: taking --runs {runs} --horizon {horizon}")
        played = simulate(
            start, horizon, runs, record=_KEPT_ROUNDS, workers=workers, progressbar=progress, **request
        )
        report = check_bound(played)
        if log:
            report = dataclasses.replace(report, wording=source.worded(report.wording))
        if plot:
            from bayesband.cli.figures import save_check

            save_check(report, plot)

    method = played["inference"].values[0]
    if as_json:
        facts = {
            "arms": bandit.arms,
            "policy": policy,
            "inference": method,
            "read": source.facts()["read"] if log else None,
        }
        print_json(report.to_dict() | facts)
    else:
        size = counted(len(bandit.arms), "arm")
        origin = [f"{model}: {size}"]
        if log:
            origin = [
                f"{model}: {size}. The prior for these runs is the posterior given {', '.join(map(str, log))}.",
                source.described(),
            ]
        typer.echo(as_text(report, origin, ("--details", "--reference auto")))
        if details:
            typer.echo(f"\n{report.details()}")
    if report.verdict == "violated" or breaks_a_theorem(report):
        raise typer.Exit(VIOLATED)
