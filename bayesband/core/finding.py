"""What a check found wrong. Whatever is suspect in a model, its data or its posterior travels as one of these.

This is the one place where they become text and warnings.
"""

import os
import sys
import traceback
import warnings
from collections.abc import Iterable
from typing import Literal, NamedTuple

from bayesband.errors import DataWarning, InferenceWarning, ModelWarning

Check = Literal["inference", "model", "data", "prior", "sensitivity", "fit", "time", "sample_ratio"]
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_CATEGORIES = {
    "inference": InferenceWarning,
    "model": ModelWarning,
    "data": DataWarning,
    "prior": InferenceWarning,
    "sensitivity": InferenceWarning,
    "fit": InferenceWarning,
    "time": DataWarning,
    "sample_ratio": DataWarning,
}


class Finding(NamedTuple):
    """A failed check.

    Attributes
    ----------
    check
        Its row in `Agent.checks`, which is also its name in ``ignore=``.
    code
        Which of that check's faults it is. An agent warns once for each.
    message
        The cause and the way on, as a sentence with no full stop.
    undermines
        Whether a verdict could be wrong for this reason, so that no rule may stop while it holds.
    """

    check: Check
    code: str
    message: str
    undermines: bool = True

    @property
    def kind(self) -> tuple[str, str]:
        return self.check, self.code


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The first finding of each kind."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first.setdefault(finding.kind, finding)
    return tuple(first.values())


def warn(findings: Iterable[Finding]) -> None:
    """Each warning points at the line that called this package."""
    for finding in findings:
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        outermost = max(level for level, file in enumerate(files, 1) if file.startswith(_PACKAGE))
        warnings.warn(finding.message, _CATEGORIES[finding.check], stacklevel=outermost + 1)


def as_text(findings: Iterable[Finding]) -> str:
    return ". Also, ".join(finding.message for finding in distinct(findings))
