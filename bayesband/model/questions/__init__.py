"""Questions to a model that is valid, but probably means something else than it says.

A question is a function from a problem to a sentence that shows the rewrite, or to None if all is well.
"""

from collections.abc import Callable

from bayesband.model.problem import Problem
from bayesband.model.questions.exposure import unequal_exposures
from bayesband.model.questions.gaps import missing_numbers
from bayesband.model.questions.picking import poor_picks
from bayesband.model.questions.priors import point_masses, uninformed_rewards
from bayesband.model.questions.rows import rows_as_arms

QUESTIONS: list[Callable[[Problem], str | None]] = [
    rows_as_arms,
    unequal_exposures,
    uninformed_rewards,
    point_masses,
    poor_picks,
    missing_numbers,
]


def ask(problem: Problem) -> tuple[str, ...]:
    return tuple(filter(None, (question(problem) for question in QUESTIONS)))
