"""``bayesband analyze``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesband import sources
from bayesband.cli import options
from bayesband.cli.output import keeping_stdout_clean

_STOPPING = "Stop when any of these is met"
_PARTICLES = 4000


def analyze(
    model: options.Model,
    log: Annotated[
        Path, Argument(help="The whole history, as events or counts: CSV, TSV, .xlsx or Parquet.")
    ],
    policy: options.Policy = "thompson",
    floor: Annotated[float | None, Option(help="The least share of the allocation for each arm.")] = None,
    inference: options.Inference = "auto",
    settings: options.Settings = None,
    context: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="The context to report on.", show_default="each label"),
    ] = None,
    average: Annotated[
        bool | None,
        Option(
            help="Judge each arm by its mean over the log's contexts.",
            show_default="if they are periods of --time",
        ),
    ] = None,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    idata: Annotated[
        Path | None, Option(metavar="FILE", help="Save the posterior for ArviZ, as netCDF.")
    ] = None,
    as_json: options.Json = False,
    prob_best: Annotated[
        float | None,
        Option(
            help="An arm is best with this probability.",
            show_default="0.95, if none is given",
            rich_help_panel=_STOPPING,
        ),
    ] = None,
    expected_loss: Annotated[
        float | None, Option(help="The leader's expected regret is this small.", rich_help_panel=_STOPPING)
    ] = None,
    value_remaining: Annotated[
        float | None,
        Option(help="The 95th percentile of its relative regret is this small.", rich_help_panel=_STOPPING),
    ] = None,
    arm: options.ArmColumn = None,
    outcome: options.OutcomeColumns = None,
    trials: options.TrialsColumn = None,
    no_trials: options.NoTrials = False,
    weight: options.WeightColumn = None,
    blank: options.Blank = "error",
    decimal: options.Decimal = None,
    totals: options.Totals = "error",
    cumulative: options.Cumulative = None,
    seen: options.Seen = "error",
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    time: options.TimeColumn = None,
    id: options.IdColumn = None,
    probability: options.ProbabilityColumn = None,
    dayfirst: options.DayFirst = None,
    half_life: options.HalfLife = None,
) -> None:
    """Read an experiment's log: where each arm stands, how to split the traffic next, and whether to stop."""
    reading = options.for_the_log(locals())
    arguments = options.model_arguments(settings)
    asked = options.pairs("--context", context)
    options.require_picture(plot)
    options.require_writable([plot, idata], [sources.model_path(model), log])
    if prob_best is None and expected_loss is None and value_remaining is None:
        prob_best = 0.95

    with keeping_stdout_clean():
        from bayesband import SMC, Agent, Floor, StoppingRule
        from bayesband.agent.agent import experiment_of
        from bayesband.agent.logs import add_log
        from bayesband.cli import analysis
        from bayesband.cli.experiment import described, how_read, read_experiment
        from bayesband.model.bandit import problem_of
        from bayesband.posteriors.engines import choose_engine

        rule = StoppingRule(expected_loss=expected_loss, prob_best=prob_best, value_remaining=value_remaining)
        bandit, rows = read_experiment(model, arguments, log, reading)
        is_averaged = analysis.is_averaged(problem_of(bandit), average, asked, rows)
        contexts = [{}] if is_averaged else analysis.contexts_to_report(problem_of(bandit), asked)
        method = choose_engine(problem_of(bandit), inference)[1].method
        # One fit serves the whole report, so it can afford more particles than a live agent has.
        engine = SMC(particles=_PARTICLES) if method == "smc" else inference
        agent = Agent(
            bandit, policy if floor is None else Floor(floor, policy), engine, seed, half_life=half_life
        )
        add_log(experiment_of(agent), rows, seen)
        analyses = [analysis.Analysis.of(agent, rule, each, is_averaged) for each in contexts]
        if idata:
            analysis.save_draws(agent, idata)
        if plot:
            from bayesband.cli.figures import save_analyses

            save_analyses(analyses, plot)

    facts = {
        "arms": bandit.arms,
        "rows": len(rows.arms),
        "skipped": rows.skipped + rows.totals,
        "read": how_read(rows),
        "goal": bandit.goal,
        "policy": policy,
        "floor": floor,
        "average": is_averaged,
        "half_life": half_life,
        "inference": method,
        "exact": agent.inference.exact,
        "warning": experiment_of(agent).posterior.warning or None,
    }
    if as_json:
        analysis.print_as_json(facts, analyses, each_label=set(asked) != set(contexts[0]))
    else:
        analysis.print_as_text(model, facts, described(rows), analyses)
