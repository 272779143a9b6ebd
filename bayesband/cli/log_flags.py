"""The flags for reading a log, which several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Option

from bayesband.cli.options import pairs
from bayesband.errors import BayesbandError
from bayesband.logs.options import Blank, LogOptions, Seen, Spellings, Totals

_flag = functools.partial(Option, rich_help_panel="Reading the log")


def _column(help: str) -> Any:
    return _flag(metavar="COLUMN", help=help)


def _log_options(
    arm: Annotated[str | None, _column("The arms' labels.")] = None,
    outcome: Annotated[
        list[str] | None, _column("The outcomes, or their totals. Repeat for several.")
    ] = None,
    trials: Annotated[str | None, _column("The trials, in a log of counts or sums.")] = None,
    failures: Annotated[str | None, _column("The failures, in place of the trials.")] = None,
    success: Annotated[
        list[str] | None, _flag(metavar="LABEL", help="The outcome that counts as a success, such as click.")
    ] = None,
    mean: Annotated[
        list[str] | None, _column("The mean over a row's trials, in place of their total.")
    ] = None,
    variance: Annotated[list[str] | None, _column("Beside a mean or a total, the sample variance.")] = None,
    sd: Annotated[
        list[str] | None, _column("Beside a mean or a total, the sample standard deviation.")
    ] = None,
    squares: Annotated[list[str] | None, _column("Beside a total, the sum of the squares.")] = None,
    conversions: Annotated[list[str] | None, _column("Beside a total, how many pulls were not 0.")] = None,
    no_trials: Annotated[
        bool, _flag("--no-trials", help="No column is the trials: each row is one pull.")
    ] = False,
    weight: Annotated[str | None, _column("How many pulls a row stands for.")] = None,
    where: Annotated[
        list[str] | None, _flag(metavar="COLUMN=VALUE", help="Read only these rows. Repeat for more.")
    ] = None,
    wide: Annotated[bool, _flag("--wide", help="The arms have columns of their own.")] = False,
    labels: Annotated[Spellings, _flag(help="For labels that look alike.")] = "error",
    blank: Annotated[
        Blank, _flag(help="For a blank cell: refuse it, skip its row, or read it as 0.")
    ] = "error",
    decimal: Annotated[
        Literal[".", ","] | None, _flag(help="The decimal mark, where it is ambiguous.")
    ] = None,
    totals: Annotated[Totals, _flag(help="For a row that totals others.")] = "error",
    cumulative: Annotated[
        bool | None, _flag("--cumulative/--no-cumulative", help="Whether counts are running totals.")
    ] = None,
    seen: Annotated[
        Seen,
        _flag(help="For an id or a day that repeats, or a log that may repeat the model's observed= pulls."),
    ] = "error",
    sheet: Annotated[str | None, _flag(metavar="NAME", help="The sheet of an .xlsx file, or all.")] = None,
    encoding: Annotated[
        str | None, _flag(metavar="NAME", help="For text that is not UTF-8, such as cp1252.")
    ] = None,
    round: Annotated[
        str | None,
        _flag("--round", metavar="COLUMN", help="Which rows are one round, if it shows several arms."),
    ] = None,
    chosen: Annotated[str | None, _column("Which arm of a round was played.")] = None,
    time: Annotated[
        list[str] | None, _column("When each row was played. Twice for a date and an hour.")
    ] = None,
    no_time: Annotated[bool, _flag("--no-time", help="No column of dates is the time.")] = False,
    strata: Annotated[
        list[str] | None,
        _column("Labels to compare the arms within, such as the device. Repeat for several."),
    ] = None,
    no_strata: Annotated[
        bool, _flag("--no-strata", help="The log's other labels are just to be added up.")
    ] = False,
    id: Annotated[str | None, _flag("--id", metavar="COLUMN", help="What names each event.")] = None,
    no_id: Annotated[
        bool, _flag("--no-id", help="Each row is a pull of its own, even if an id repeats.")
    ] = False,
    probability: Annotated[str | None, _column("The chance with which each arm was chosen.")] = None,
    dayfirst: Annotated[
        bool | None, _flag("--dayfirst/--monthfirst", help="How to read a date such as 03/04/2026.")
    ] = None,
) -> LogOptions:
    given = locals().copy()
    for name in ("trials", "time", "strata", "id"):
        if given[f"no_{name}"] and given[name]:
            raise BayesbandError(f"give --{name} or --no-{name}, not both")
        given[name] = False if given[f"no_{name}"] else given[name]
    values: dict[str, list[str]] = {}
    for each in where or ():
        [(name, value)] = pairs("--where", [each]).items()
        values.setdefault(name, []).append(value)
    given["where"] = values
    return LogOptions.among({name: None if value in ([], {}) else value for name, value in given.items()})


def with_log_flags(command: Callable) -> Callable:
    """Typer then sees the flags in place of the command's argument `reading`."""
    flags = inspect.signature(_log_options).parameters
    own = [each for name, each in inspect.signature(command).parameters.items() if name != "reading"]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        reading = _log_options(**{name: given.pop(name) for name in flags})
        command(**given, reading=reading)

    parameters = [*own, *flags.values()]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
