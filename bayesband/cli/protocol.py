"""A trial's protocol from the flags of ``bayesband analyze``: its allocation and its constraints."""

import re
from collections.abc import Sequence
from typing import Any

from bayesband.cli.options import pairs
from bayesband.errors import BayesbandError
from bayesband.information.constraints import Constraint
from bayesband.policies.floor import Floor
from bayesband.policies.soften import Soften

_CONSTRAINT = "name=toxic,below=0.3,prob=0.2"


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BayesbandError(
            f'{flag} takes a number with a decimal point, such as 0.25, not "{text}"'
        ) from None


def _shares(flag: str, given: Sequence[str] | None) -> dict[Any, float]:
    return {arm: _number(flag, text) for arm, text in pairs(flag, given).items()}


def read_floor(given: Sequence[str] | None) -> float | dict[Any, float] | None:
    if given and not any("=" in each for each in given):
        return _number("--floor", given[-1])
    return _shares("--floor", given) or None


def read_policy(name: str, soften: float | None, floor: Any, fixed: Sequence[str] | None) -> Any:
    policy: Any = name if soften is None else Soften(soften, name)
    return policy if floor is None and not fixed else Floor(floor, policy, _shares("--fixed", fixed) or None)


def read_looks(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\s*[1-9]\d*(\s*,\s*[1-9]\d*)*\s*", text):
        raise BayesbandError(
            f'--looks takes whole numbers with no thousands separator, as in 500,1000; not "{text}"'
        )
    return [int(each) for each in text.split(",")]


def read_constraint(text: str) -> Constraint:
    parts = text.split(",")
    given: dict[str, Any] = pairs("--constraint", parts) if all("=" in each for each in parts) else {}
    if not {"name", "prob"} <= set(given) <= {"name", "prob", "below", "above", "control"}:
        raise BayesbandError(
            f'--constraint takes name, prob, below or above, and perhaps control, as in {_CONSTRAINT}; not "{text}"'
        )
    given |= {
        name: _number("--constraint", given[name]) for name in given.keys() & {"prob", "below", "above"}
    }
    return Constraint(**given)
