"""Findings as the rows of `Agent.checks`, and those rows' names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import pandas as pd

from bayesband.core.finding import Check, Finding, as_text
from bayesband.core.labels import listed
from bayesband.errors import BayesbandError

CHECKS: tuple[Check, ...] = get_args(Check)
NOT_CHECKED = "not checked"


def as_table(findings: Sequence[Finding], otherwise: Mapping[str, str]) -> pd.DataFrame:
    """A row for each check. `otherwise` has the message of one that passes."""
    failures = {check: as_text(each for each in findings if each.check == check) for check in CHECKS}
    columns = {
        "passed": [not failures[check] for check in CHECKS],
        "message": [failures[check] or otherwise[check] for check in CHECKS],
    }
    return pd.DataFrame(columns, pd.Index(CHECKS, name="check"))


def not_checked(why: str) -> str:
    return f"{NOT_CHECKED}: {why}"


def read_checks(ignore: Any) -> tuple[str, ...]:
    """The names in a user's ``ignore=``."""
    names = tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)
    if unknown := [name for name in names if name not in CHECKS]:
        raise BayesbandError(f"cannot ignore {listed(unknown)}; the checks are {', '.join(CHECKS)}")
    return names
