"""``bayesband analyze``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesband import sources
from bayesband.cli import options
from bayesband.cli.log_flags import with_log_flags
from bayesband.cli.output import announcing_compilation, keeping_stdout_clean
from bayesband.errors import BayesbandError
from bayesband.logs.options import LogOptions

_OF_A_FORECAST = (
    "daily",
    "days",
    "runs",
    "median",
    "lower",
    "upper",
    "prob_stop",
    "prob_correct",
    "prob_correct_se",
)
_STOPPING = "Stop when any of these is met"
_PARTICLES = 4000


@with_log_flags
def analyze(
    model: options.Model,
    log: Annotated[
        list[str],
        Argument(
            help="The whole history: files of CSV, TSV, .xlsx or Parquet; or a shared agent's SQLite file or URL."
        ),
    ],
    name: Annotated[str | None, Option(help="The agent in a database.", show_default="default")] = None,
    control: Annotated[
        str | None, Option(metavar="ARM", help="Compare the other arms with this one.")
    ] = None,
    min_effect: Annotated[
        float,
        Option(
            help="The margin in prob_better and --prob-better: a difference, such as 0.01, and not a lift."
        ),
    ] = 0.0,
    among: Annotated[
        list[str] | None,
        Option(metavar="ARM", help="Judge only these arms. Repeat it, or list them with commas."),
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write one HTML page for a reader.")] = None,
    daily: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Forecast the days until the rule stops, at N pulls a day."),
    ] = None,
    policy: options.Policy = "thompson",
    floor: Annotated[
        list[str] | None,
        Option(
            metavar="SHARE", help="The least share of the allocation for each arm; or repeat it as ARM=SHARE."
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="ARM=SHARE", help="An arm's exact share. Repeat for more.")
    ] = None,
    soften: Annotated[
        float | None, Option(metavar="POWER", help="Raise the policy's probabilities to this.")
    ] = None,
    constraint: Annotated[
        list[str] | None,
        Option(metavar="SETTINGS", help="Close arms beyond a limit, as in name=toxic,below=0.3,prob=0.2."),
    ] = None,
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
            show_default="if they are periods of time",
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
    prob_better: Annotated[
        float | None,
        Option(
            help="An arm beats --control by --min-effect with this probability.", rich_help_panel=_STOPPING
        ),
    ] = None,
    futility: Annotated[
        float | None,
        Option(help="Close an arm when that probability is below this.", rich_help_panel=_STOPPING),
    ] = None,
    drop: Annotated[
        float | None,
        Option(help="Close an arm whose chance of being best is below this.", rich_help_panel=_STOPPING),
    ] = None,
    equivalence: Annotated[
        float | None,
        Option(
            help="The open arms are within --margin of each other with this probability.",
            rich_help_panel=_STOPPING,
        ),
    ] = None,
    margin: Annotated[float | None, Option(help="In the reward's units.", rich_help_panel=_STOPPING)] = None,
    looks: Annotated[
        str | None,
        Option(
            metavar="N,N", help="The numbers of outcomes at which the rule looks.", rich_help_panel=_STOPPING
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        Option(
            metavar="CHECK", help="Give a verdict even if this check fails, such as fit. Repeat for more."
        ),
    ] = None,
    pool: Annotated[bool, Option("--pool", help="Never adjust for time or strata.")] = False,
    half_life: options.HalfLife = None,
    *,
    reading: LogOptions,
) -> None:
    """Read an experiment's log: where each arm stands, how to split the traffic next, and whether to stop."""
    arguments = options.model_arguments(settings)
    asked = options.pairs("--context", context)
    options.require_picture(plot)
    options.require_writable([plot, idata, report], [sources.model_path(model), *log])
    if min_effect and control is None:
        raise BayesbandError("--min-effect goes with --control")
    compares = prob_better is not None or futility is not None
    if compares and control is None:
        raise BayesbandError("--prob-better and --futility go with --control")
    if all(
        each is None
        for each in (prob_best, expected_loss, value_remaining, prob_better, futility, drop, equivalence)
    ):
        prob_best = 0.95

    with keeping_stdout_clean(), announcing_compilation():
        from bayesband import SMC, Agent, StoppingRule
        from bayesband.agent.agent import state_of
        from bayesband.cli import analysis, protocol
        from bayesband.cli.source import read_source
        from bayesband.core.finding import as_text
        from bayesband.model.bandit import problem_of
        from bayesband.posteriors.engines import choose_engine
        from bayesband.reports.wording import days_to_go

        rule = StoppingRule(
            expected_loss=expected_loss,
            prob_best=prob_best,
            value_remaining=value_remaining,
            control=control if compares or drop else None,
            prob_better=prob_better,
            min_effect=min_effect if compares else 0.0,
            futility=futility,
            drop=drop,
            equivalence=equivalence,
            margin=margin,
            looks=protocol.read_looks(looks),
        )
        floors = protocol.read_floor(floor)
        allocation = protocol.read_policy(policy, soften, floors, fixed)
        constraints = [protocol.read_constraint(text) for text in constraint or ()]
        source = read_source(model, arguments, log, name, reading)
        problem = problem_of(source.bandit)
        request = analysis.read_request(problem, rule, among, control, min_effect, ignore)
        how = choose_engine(problem, inference)[1]
        method = how.method
        # One fit serves the whole report, so it can afford more particles than a live agent has.
        engine = SMC(particles=_PARTICLES) if method == "smc" else inference
        agent = Agent(
            source.bandit,
            allocation,
            engine,
            seed,
            half_life=half_life,
            pool=pool,
            constraints=constraints,
        )
        state = state_of(agent)
        state.inference = how
        analysis.require_known(problem, average, asked)
        if daily:
            from bayesband.simulation.remaining import forecast, require_a_forecast

            require_a_forecast(problem, half_life is not None, request.among is not None)
        source.add_to(state, in_order=bool(report or idata))
        is_averaged = analysis.is_averaged(state, average, asked)
        contexts = [{}] if is_averaged else analysis.contexts_to_report(problem, asked)
        if report and asked and len(contexts) > 1:
            raise BayesbandError(
                "--report is for one context, or for their average; give every --context, or none"
            )
        analyses = [
            analysis.Analysis.of(agent, request._replace(average=is_averaged), each) for each in contexts
        ]
        within = analyses[0].summary.attrs.get("within")
        remaining = forecast(agent, rule, daily, analyses[0].decision) if daily else None
        if report:
            from bayesband.reports.experiment import write_report

            at = request._replace(context=contexts[0] if asked else None)
            write_report(agent, report, at, remaining=remaining, metric=source.metric)
        if idata:
            analysis.save_draws(agent, idata)
        if plot:
            from bayesband.cli.figures import save_analyses

            save_analyses(analyses, plot)

    facts = {
        "arms": request.among or source.bandit.arms,
        **source.facts(),
        "goal": source.bandit.goal,
        "control": request.control,
        "min_effect": min_effect,
        "policy": policy,
        "floor": floors,
        "fixed": getattr(allocation, "fixed", None),
        "soften": soften,
        "constraints": [each.settings() for each in constraints],
        "average": is_averaged,
        "half_life": half_life,
        "inference": method,
        "exact": agent.inference.exact and not within,
        "within": within,
        "warning": as_text(state.posterior.findings) or None,
        "forecast": None
        if isinstance(remaining, str | None)
        else {name: getattr(remaining, name) for name in _OF_A_FORECAST},
    }
    if as_json:
        analysis.print_as_json(facts, analyses, each_label=set(asked) != set(contexts[0]))
    else:
        analysis.print_as_text(
            model,
            facts,
            state.learner.policy.describe(),
            source.described(),
            analyses,
            days_to_go(remaining) if remaining else None,
        )
