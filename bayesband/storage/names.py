"""The names and the order in which files and databases hold things. Names in the code may change; these may not.

A posterior names its own arrays, in `Posterior.state`, and `bounds.runs` those of simulated runs.
"""

import numpy as np

from bayesband.core.events import Events
from bayesband.core.finding import Finding

_COLUMNS = {  # The stored name, and the field of `Events`.
    "rounds": "rounds",
    "arms": "arms",
    "chosen": "chosen",
    "values": "values",
    "trials": "trials",
    "contexts": "contexts",
    "probabilities": "probabilities",
    "times": "times",
    "ids": "ids",
    "offsets": "offsets",
    "strata": "strata",
    "simultaneous": "simultaneous",
    "forms": "forms",
    "squares": "squares",
    "conversions": "conversions",
    "repeats": "repeats",
}
TEXT_COLUMNS = ("ids", "strata")
FLOAT_COLUMNS = _COLUMNS.keys() - {"rounds", "arms", "chosen", *TEXT_COLUMNS}


def stored_columns(events: Events) -> dict[str, np.ndarray]:
    """Those that are in use."""
    columns = {name: getattr(events, field) for name, field in _COLUMNS.items()}
    return {name: column for name, column in columns.items() if column is not None}


def events_from(columns: dict[str, np.ndarray]) -> Events:
    return Events(**{_COLUMNS[name]: column for name, column in columns.items()})


def stored_finding(finding: Finding) -> list:
    return [finding.check, finding.code, finding.message, finding.undermines]


def finding_from(stored: list) -> Finding:
    check, code, message, undermines = stored
    return Finding(check=check, code=code, message=message, undermines=undermines)
