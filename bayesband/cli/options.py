"""The arguments that several commands share."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from bayesband.errors import BayesbandError
from bayesband.storage import paths

_LOG = "Reading the log"

Model = Annotated[str, Argument(help="A gallery name, or a Python file that defines bandit(arms, ...).")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="An argument of the model. Repeat for more.")
]
Policy = Annotated[
    str,
    Option(
        help="thompson, ids, variance_ids, top_two, bayes_ucb, greedy, uniform, ucb1, kl_ucb or epsilon_greedy."
    ),
]
Inference = Annotated[
    str, Option(help="auto, conjugate, enumeration, smc, nuts, advi, fullrank_advi or laplace.")
]
Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save figures as PNG, SVG or PDF.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

ArmColumn = Annotated[str | None, Option(metavar="COLUMN", help="The arms' labels.", rich_help_panel=_LOG)]
OutcomeColumns = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The outcomes, or their totals. Repeat for several.", rich_help_panel=_LOG),
]
TrialsColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The trials, in a log of counts or sums.", rich_help_panel=_LOG)
]
SquaresColumns = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Beside a total, the sum of the squares.", rich_help_panel=_LOG),
]
ConversionsColumns = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Beside a total, how many pulls were not 0.", rich_help_panel=_LOG),
]
NoTrials = Annotated[
    bool, Option("--no-trials", help="No column is the trials: each row is one pull.", rich_help_panel=_LOG)
]
WeightColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="How many pulls a row stands for.", rich_help_panel=_LOG)
]
Blank = Annotated[
    Literal["error", "skip", "zero"],
    Option(help="For a blank cell: refuse it, skip its row, or read it as 0.", rich_help_panel=_LOG),
]
Seen = Annotated[
    Literal["error", "keep", "replace", "skip"],
    Option(
        help="For an id that repeats, or a log that may repeat the model's observed= pulls.",
        rich_help_panel=_LOG,
    ),
]
RoundColumn = Annotated[
    str | None,
    Option(
        "--round",
        metavar="COLUMN",
        help="Which rows are one round, if it shows several arms.",
        rich_help_panel=_LOG,
    ),
]
ChosenColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="Which arm of a round was played.", rich_help_panel=_LOG)
]
TimeColumn = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="When each row was played. Twice for a date and an hour.", rich_help_panel=_LOG
    ),
]
NoTime = Annotated[bool, Option("--no-time", help="No column of dates is the time.", rich_help_panel=_LOG)]
StrataColumns = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="Labels to compare the arms within, such as the device. Repeat for several.",
        rich_help_panel=_LOG,
    ),
]
IdColumn = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="What names each event.", rich_help_panel=_LOG)
]
ProbabilityColumn = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The chance with which each arm was chosen.", rich_help_panel=_LOG),
]
DayFirst = Annotated[
    bool | None,
    Option("--dayfirst/--monthfirst", help="How to read a date such as 03/04/2026.", rich_help_panel=_LOG),
]
HalfLife = Annotated[
    str | None,
    Option(
        metavar="LENGTH",
        help="Discount old events, as a heuristic: rounds, or with dates a length such as 14D.",
    ),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The sheet of an .xlsx file.", rich_help_panel=_LOG)
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="For text that is not UTF-8, such as cp1252.", rich_help_panel=_LOG),
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where it is ambiguous.", rich_help_panel=_LOG)
]
Totals = Annotated[
    Literal["error", "skip", "keep"], Option(help="For a row that totals others.", rich_help_panel=_LOG)
]
Cumulative = Annotated[
    bool | None,
    Option("--cumulative/--no-cumulative", help="Whether counts are running totals.", rich_help_panel=_LOG),
]


def for_the_log(given: Mapping[str, Any]) -> dict[str, Any]:
    """Of a command's arguments, the options for reading its log, as `read_log` takes them."""
    if given["no_trials"] and given["trials"]:
        raise BayesbandError("give --trials or --no-trials, not both")
    if given.get("no_time") and given["time"]:
        raise BayesbandError("give --time or --no-time, not both")
    times = [False] if given.get("no_time") else given["time"] or [None]
    names = (
        "arm",
        "squares",
        "conversions",
        "weight",
        "blank",
        "decimal",
        "totals",
        "cumulative",
        "sheet",
        "encoding",
    )
    found = {name: given[name] for name in (*names, "id", "probability", "dayfirst", "round", "chosen")}
    return found | {
        "time": times[0] if len(times) == 1 else times,
        "strata": given.get("strata") or None,
        "outcome": given["outcome"] or None,
        "trials": False if given["no_trials"] else given["trials"],
    }


def pairs(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    """Repeated NAME=VALUE arguments, as text."""
    found = {}
    for each in given or ():
        name, equals, value = each.partition("=")
        if not (name.strip() and equals):
            raise BayesbandError(f'{flag} takes NAME=VALUE, not "{each}"')
        found[name.strip()] = value.strip()
    return found


def parsed(text: str) -> Any:
    """JSON, or else text. Shells eat quotes, so the words in a list need none."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
            return [parsed(part.strip().strip("'")) for part in text[1:-1].split(",")]
    # JSON has no .5, and 01 is more likely a label.
    return float(text) if text.removeprefix("-").startswith(".") and text.lstrip("-")[1:].isdigit() else text


def model_arguments(settings: Sequence[str] | None) -> dict[str, Any]:
    return {name: parsed(text) for name, text in pairs("--set", settings).items()}


def require_writable(outputs: Sequence[Path | None], inputs: Sequence[str | Path | None]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after the work is done."""
    read = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in filter(None, outputs):
        target = path.expanduser().resolve()
        if target in read:
            raise BayesbandError(f'cannot write "{path}": this command also uses it for something else')
        paths.require_writable(path)
        read.add(target)


def require_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise BayesbandError(f'--plot needs a name that ends in .png, .svg, .pdf or .jpg, not "{path}"')
