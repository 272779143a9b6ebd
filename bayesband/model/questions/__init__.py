"""Questions to a model that is valid, but probably means something else than it says.

A question is a function from a problem to None if all is well. Otherwise it gives the cause, and the argument or the
rewrite for each reading.
"""

from collections.abc import Callable

from bayesband.errors import ModelError
from bayesband.model.problem import Problem
from bayesband.model.questions.deterministics import unnamed_rewards
from bayesband.model.questions.exposure import unequal_exposures
from bayesband.model.questions.gaps import missing_numbers
from bayesband.model.questions.picking import poor_picks
from bayesband.model.questions.priors import point_masses, uninformed_rewards
from bayesband.model.questions.rows import rows_as_arms

QUESTIONS: list[Callable[[Problem], str | None]] = [
    missing_numbers,
    point_masses,
    rows_as_arms,
    unnamed_rewards,
    unequal_exposures,
    uninformed_rewards,
    poor_picks,
]


def ask(problem: Problem) -> None:
    """Refuse an ambiguous model. Every finding is named, since one argument may settle two of them."""
    findings = []
    for question in QUESTIONS:
        try:
            findings.append(question(problem))
        except ModelError:
            if not any(findings):  # Otherwise the first finding is the likely cause.
                raise
    if any(findings):
        raise ModelError(". Also, ".join(filter(None, findings)))
