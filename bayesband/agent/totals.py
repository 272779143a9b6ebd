"""Totals that a user may mean otherwise than the model reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.model.observations import Summed
from bayesband.model.problem import Problem

_DRAWS = 2000
_FAR = 5.0  # Standard deviations of the prior predictive.


def by_the_models_names(problem: Problem, outcome: Any, summed: Summed) -> tuple[Any, Summed, set[str]]:
    """A mapping of totals may hold "log_y" for "y", and the "conversions". Also gives the outcomes so named as logs."""
    if summed.trials is None or not isinstance(outcome, Mapping):
        return outcome, summed, set()
    summing = problem.reader.summing
    aliases = {f"log_{name}": name for name in summing.logged if name not in outcome}
    named = {aliases[key] for key in outcome if key in aliases}
    outcome = {aliases.get(key, key): value for key, value in outcome.items()}
    if isinstance(summed.squares, Mapping):
        summed = summed._replace(
            squares={aliases.get(key, key): value for key, value in summed.squares.items()}
        )
    if "conversions" in outcome and "conversions" not in summing.names and summed.conversions is None:
        summed = summed._replace(conversions=outcome.pop("conversions"))
    return outcome, summed, named


def doubt(problem: Problem, events: Events, named_as_logs: set[str]) -> str:
    """Of rows that were just read. Totals that cannot be of logs, as they must be, are refused."""
    if events.forms is None or not events.size:
        return ""
    summing = problem.reader.summing
    unnamed = [name for name in summing.logged if name not in named_as_logs]
    return next(filter(None, (_of_logs(problem, events, name) for name in unnamed)), "") or _of_amounts(
        problem, events
    )


def _of_logs(problem: Problem, events: Events, name: str) -> str:
    assert events.forms is not None
    entry = problem.reader.summing.names.index(name)
    count = sums.addends(events.forms, events.trials, events.conversions)[:, entry].sum()
    if not (count and (mean := events.values[:, entry].sum() / count) > 0):
        return ""
    rng = np.random.default_rng(0)
    drawn = problem.draw_outcomes(problem.draw_prior(_DRAWS, rng), events.contexts[:1], rng)[
        :, events.arms[0], entry
    ]
    logs = np.log(drawn[(drawn > 0) & np.isfinite(drawn)])
    as_logs, as_amounts = (
        np.abs(np.array([mean, np.log(mean)]) - logs.mean()) / logs.std() if len(logs) > 9 else (0, 0)
    )
    rule = (
        f'outcome "{name}" is log-normal, so its total and its squares are of the natural logs of the amounts'
    )
    remedy = f'If they are, say so with {{"log_{name}": total}}'
    if as_logs > max(_FAR, as_amounts):
        raise DataError(
            f"{rule}, but a mean of {mean:.4g} looks like the amounts themselves, whose sums are not sufficient. "
            f"{remedy}; if there are only sums of amounts, choose a Gamma outcome of known shape"
        )
    return f"{rule}, and were read so; sums of the amounts would give a wrong result. {remedy}" * bool(
        as_amounts < _FAR
    )


def _of_amounts(problem: Problem, events: Events) -> str:
    """An amount that counts only beside a success is summed over the successes by most exports."""
    low, high, whole = (each[0] for each in problem.outcomes.limits)
    is_flag = whole & (low == 0) & (high == 1)
    if is_flag.all() or not is_flag.any() or not problem.reward.is_observable:
        return ""
    # A failure and a success, each with a small amount and a larger one.
    values = np.where(is_flag, np.array([[0.0], [0], [1], [1]]), np.array([[1.0], [2], [1], [2]]))
    rewards = problem.realised_rewards(Rows.once(events.arms[:1].repeat(4), values, events.contexts[:1]))
    if rewards[0] != rewards[1] or rewards[2] == rewards[3]:
        return ""
    names = np.array(problem.reader.summing.names)
    return (
        f'this model shows "{names[~is_flag][0]}" at every pull, so its total was read as over all the trials. If only '
        f'pulls with "{names[is_flag][0]}" have one, the result is wrong: write one outcome such as pm.HurdleGamma, '
        "and "
        "give its conversions"
    )
