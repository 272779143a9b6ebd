"""The checks of a simulation's stopping rule and constraints, which come before any run."""

from collections.abc import Sequence

import numpy as np

from bayesband.core.actions import Listed
from bayesband.errors import BayesbandError
from bayesband.information.constraints import Limit, within_limits
from bayesband.information.means import DrawnMeans
from bayesband.information.stopping import StoppingRule, are_single_arms
from bayesband.model.problem import Problem


def require_fit(
    problem: Problem, rule: StoppingRule | None, limits: Sequence[Limit], wanted: str | None
) -> None:
    """`wanted` is as in `Simulation`."""
    if (rule or wanted) and (problem.traits.has_contexts or not isinstance(problem.actions, Listed)):
        asker = "a trial" if wanted else "stop="
        raise BayesbandError(
            f"{asker} needs one best action to find: no contexts, and actions few enough to list"
        )
    if (limits or wanted == "estimates") and not are_single_arms(problem.actions):
        raise BayesbandError("a simulated trial or constraint needs actions that are single arms")


def require_none_pending(rule: StoppingRule | None, pending: int) -> None:
    if rule and rule.looks and pending:
        raise BayesbandError(
            f"{pending:,} earlier pulls still await an outcome, which no simulation would bring, so it cannot tell "
            "when the looks come. Start from before them, or leave looks= out"
        )


def require_open_arms(
    limits: Sequence[Limit], theta: np.ndarray, context: np.ndarray, looks_at_once: bool
) -> None:
    """At the start, of which `theta` are draws."""
    weights = np.full((1, len(theta)), 1 / len(theta))

    def means_of(judged: Problem) -> DrawnMeans:
        return DrawnMeans(np.ascontiguousarray(judged.means(theta, context))[None], weights)

    count = within_limits(limits, means_of).sum()
    if count == 1 and looks_at_once:
        raise BayesbandError(
            "only one arm is open at the start, so the rule would stop every run before its first pull. Give the "
            "rule looks=, so that others have time to open"
        )
    if not count:
        highest = [each.chances(means_of(each.judged)).max() for each in limits]
        told = (
            f"the chance that {each.in_words()} is at most {chance:.2f}, and it asks for {each.prob:g}"
            for (each, *_), chance in zip(limits, highest, strict=True)
        )
        raise BayesbandError(
            f"no arm is open at the start, so no run could begin: {'; '.join(told)}. Lower prob=, or give a prior "
            "that knows more"
        )
