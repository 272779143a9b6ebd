"""The arguments that several commands share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bayesband.errors import BayesbandError
from bayesband.storage import paths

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
    str, Option(help="auto, conjugate, enumeration, quadrature, smc, nuts, advi, fullrank_advi or laplace.")
]
Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save figures as PNG, SVG or PDF.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

HalfLife = Annotated[
    str | None,
    Option(
        metavar="LENGTH",
        help="Discount old events, as a heuristic: rounds, or with dates a length such as 14D.",
    ),
]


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
