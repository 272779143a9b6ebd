"""A history in the terms of another model."""

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.errors import DataError, ModelError
from bayesband.graph.program import Layout
from bayesband.model import fingerprint
from bayesband.model.observations.reader import check_possible
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction, values_in


def translated(seen: Events, old: dict, problem: Problem) -> Events:
    """With arms and contexts matched by their labels, and any other context dropped. `old` outlines its own model."""
    new = fingerprint.outline(problem)
    single = (
        len(old["outcomes"]) == len(new["outcomes"]) == 1 and old["outcomes"][0][1] == new["outcomes"][0][1]
    )
    for part in ("feedback", *(() if single else ("outcomes",))):
        if old[part] != new[part]:
            raise ModelError(
                f"the history cannot be replayed: it has the {part} {old[part]}, not {new[part]}"
            )
    if seen.size and (coord := fingerprint.reordered(old, problem)):
        raise ModelError(
            f'the history cannot be replayed: a context goes by position, and "{coord}" has another order in this '
            "model. Keep the old order, with any new labels at the end"
        )
    if single:
        _require_the_same_response(old["outcomes"][0][0], problem)
    flat = seen.contexts.copy()
    if "action" in old:  # It may be a context of the new model.
        values = values_in(flat, seen.arms, np.array(old["action"]["candidates"]))
        flat[:, -values.shape[1] :] = values
    given = Layout({name: tuple(shape) for name, shape in old["contexts"]}).named(flat)
    contexts = np.zeros((seen.size, problem.contexts.size))
    for name in problem.contexts.data:
        span = problem.contexts.layout.spans[name]
        contexts[:, span] = _context(name, seen, given, old, problem).reshape(
            seen.size, span.stop - span.start
        )
    if "action" in old:
        seen = _with_the_action(seen, values, contexts, old, problem)
    else:
        seen = seen._replace(arms=_matched(seen.arms, old["arms"], new["arms"], "arm"), contexts=contexts)
    is_sum = ~np.isnan(seen.trials)
    check_possible(problem.outcomes, seen.take(~is_sum).rows(), lambda _: "in the history")
    return _with_new_forms(seen, is_sum, problem) if is_sum.any() else seen._replace(forms=None)


def require_the_same_observed(old_sums: np.ndarray, problem: Problem, has_updates: bool) -> None:
    """``observed=`` values belong to a model, so they do not come along. `old_sums` are the old `observed_sums`."""
    # The arms and the contexts may differ, so only the outcomes' totals are compared.
    kept = 1 + 2 * problem.outcomes.entry.size
    old, new = (each.sum(axis=1)[:kept] for each in (old_sums, fingerprint.observed_sums(problem)))
    before, now = old[0], new[0]
    only_the_updates = "give a new agent update_from_log(old.history)"
    if now < before:
        raise ModelError(
            f"the old model has {before:,.0f} observed= outcomes and this one has {now:,.0f}, so the rest would be "
            f"lost. Give this model the same observed= values; or, to leave them out, {only_the_updates}"
        )
    if has_updates and now > before:
        raise ModelError(
            f"this model has {now:,.0f} observed= outcomes and the old one had {before:,.0f}. If the new ones are the "
            f"agent's updates, they would count twice: make a new agent from this model alone. If not, "
            f"{only_the_updates}"
        )
    if 0 < now == before and not fingerprint.agree(new, old):
        raise ModelError(
            "this model has other observed= values than the old one, so those would be lost, and any of the agent's "
            f"updates among them would count twice. Give it the same ones; or, if that is meant, {only_the_updates}"
        )


def _require_the_same_response(old: str, problem: Problem) -> None:
    """A lone outcome may change its name, unless a formula's name says that it is another quantity."""
    response = problem.outcomes.response
    if not response or response.name == old:
        return
    if "(" in old or " == " in old or (response.columns and not response.takes_numbers):
        raise ModelError(
            f"the history holds {old}, but this model's outcome is {response.name}; make a new agent, and give "
            "update_from_log the original columns"
        )


def _context(name: str, seen: Events, given: dict, old: dict, problem: Problem) -> np.ndarray:
    """One of the new model's contexts, for each row. The times give one that is a period."""
    contexts = problem.contexts
    if name not in given and name in contexts.periods and seen.when:
        return contexts.labels[name].locate(
            contexts.periods[name].at(seen.when, "row {}".format), "row {}".format
        )
    if name not in given or given[name].shape[1:] != contexts.layout.shapes[name]:
        raise ModelError(
            f'the history cannot be replayed: it lacks the context "{name}" of shape {contexts.layout.shapes[name]}'
        )
    if (name in old["context labels"]) != (name in contexts.labels):
        raise ModelError(
            "the history cannot be replayed: a context holds labels in one model and numbers in the other"
        )
    if name not in contexts.labels:
        return given[name]
    labels = list(map(fingerprint.label_key, contexts.labels[name].values))
    return _matched(given[name].astype(int), old["context labels"][name], labels, name)


def _with_the_action(
    seen: Events, values: np.ndarray, contexts: np.ndarray, old: dict, problem: Problem
) -> Events:
    """A row goes by its arm's label. If it has none that the new model knows, it goes by its value of the action."""
    candidates = np.array(old["action"]["candidates"])
    positions = {fingerprint.label_key(label): arm for arm, label in enumerate(problem.arms.values)}
    matches = np.array([positions.get(label, -1) for label in old["arms"]])
    arms = matches[seen.arms]
    by_value = (values != candidates[seen.arms]).any(axis=1) | (arms < 0)
    action = problem.action
    if not (isinstance(action, OpenAction) and list(action.data.data) == old["action"]["names"]):
        action = None
    if (
        action
        and seen.size
        and not np.array_equal(action.candidates[matches[matches >= 0]], candidates[matches >= 0])
    ):
        raise ModelError(
            "an arm keeps its label in this model, but has another value. If that is a new candidate, give it a new "
            "label. If it is the same on another scale, make a new agent, and give it the history by update_from_log"
        )
    if by_value.any():
        if not action:
            raise ModelError(
                f"the history has values of {listed(old['action']['names'])} that are no arms of this model, so that "
                "must be its action too"
            )
        arms[by_value], contexts[by_value, problem.contexts.own_size :] = action.located(values[by_value])
    chosen = np.where(by_value, problem.contexts.are_pulls(contexts), seen.chosen)
    return seen._replace(arms=arms, chosen=chosen, contexts=contexts)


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
