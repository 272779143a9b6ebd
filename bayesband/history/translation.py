"""A history in the terms of another model."""

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.errors import DataError, ModelError
from bayesband.model import fingerprint
from bayesband.model.observations.reader import check_possible
from bayesband.model.problem import Problem


def translated(seen: Events, old: dict, problem: Problem) -> Events:
    """A history in another model's terms, with arms and context labels matched by name. `old` outlines its own."""
    new = fingerprint.outline(problem)
    single = (
        len(old["outcomes"]) == len(new["outcomes"]) == 1 and old["outcomes"][0][1] == new["outcomes"][0][1]
    )
    if (
        seen.when
        and not old["contexts"]
        and new["contexts"]
        and len(problem.contexts.periods) == len(new["contexts"])
    ):
        # The times give all of this model's contexts.
        contexts = problem.contexts.read(problem.contexts.with_periods(None, seen.when))[0]
        seen = seen._replace(contexts=contexts)
        old = old | {part: new[part] for part in ("contexts", "context labels")}
    for part in ("feedback", "contexts", *(() if single else ("outcomes",))):
        if old[part] != new[part]:
            raise ModelError(
                f"the history cannot be replayed: it has the {part} {old[part]}, not {new[part]}"
            )
    if old["context labels"].keys() != new["context labels"].keys():
        raise ModelError(
            "the history cannot be replayed: a context holds labels in one model and numbers in the other"
        )
    contexts = seen.contexts.copy()
    for name, labels in old["context labels"].items():
        span = problem.contexts.layout.spans[name]
        contexts[:, span] = _matched(contexts[:, span].astype(int), labels, new["context labels"][name], name)
    seen = seen._replace(arms=_matched(seen.arms, old["arms"], new["arms"], "arm"), contexts=contexts)
    is_sum = ~np.isnan(seen.trials)
    check_possible(problem.outcomes, seen.take(~is_sum).rows(), lambda _: "in the history")
    return _with_new_forms(seen, is_sum, problem) if is_sum.any() else seen._replace(forms=None)


def _with_new_forms(seen: Events, is_sum: np.ndarray, problem: Problem) -> Events:
    """Sums that were sufficient for one model need not be for another."""
    summing = problem.reader.summing
    if (seen.forms is None) != problem.outcomes.is_trial:
        held, kind = ("counts of successes", "is not") if seen.forms is None else ("totals", "is")
        raise ModelError(f"the history holds {held}, but this model's pull {kind} one trial")
    if seen.forms is None:
        return seen
    if summing.obstacle:
        raise ModelError(f"the history holds sums, but {summing.obstacle}")
    forms = summing.forms[seen.arms]
    if (sums.are_logs(forms) != sums.are_logs(seen.forms))[is_sum].any():
        raise ModelError("the history holds sums, and only one of the two models takes them as sums of logs")
    try:
        summing.checked(seen.take(is_sum), lambda _: "in the history")
    except DataError as error:
        raise ModelError(f"the history cannot be replayed: {error}") from error
    return seen._replace(forms=forms)


def _matched(positions: np.ndarray, old: list[str], new: list[str], noun: str) -> np.ndarray:
    where = {label: position for position, label in enumerate(new)}
    found = np.array([where.get(label, -1) for label in old])[positions]
    if (found < 0).any():
        raise ModelError(f"the history has {noun} {old[positions[found < 0][0]]}, which this model lacks")
    return found
