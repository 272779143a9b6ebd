"""Totals that a user may mean otherwise than the model reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.model.observations.reader import Summed
from bayesband.model.problem import Problem


def by_the_models_names(problem: Problem, outcome: Any, summed: Summed) -> tuple[Any, Summed]:
    """A mapping of totals holds "log_y" for a log-normal "y", and may hold the "conversions"."""
    if summed.trials is None:
        return outcome, summed
    summing = problem.reader.summing
    for name in summing.logged:
        if not isinstance(outcome, Mapping) or name in outcome:
            raise DataError(
                f'outcome "{name}" is log-normal, so sums of the amounts are not sufficient. If this total and its '
                f'squares are of their natural logs, say so with {{"log_{name}": total}}. If there are only sums of '
                "amounts, choose a Gamma outcome of known shape, as the gallery's revenue has with shape="
            )
    if not isinstance(outcome, Mapping):
        return outcome, summed
    aliases = {f"log_{name}": name for name in summing.logged}
    outcome = {aliases.get(key, key): value for key, value in outcome.items()}
    if isinstance(summed.squares, Mapping):
        summed = summed._replace(
            squares={aliases.get(key, key): value for key, value in summed.squares.items()}
        )
    if "conversions" in outcome and "conversions" not in summing.names and summed.conversions is None:
        summed = summed._replace(conversions=outcome.pop("conversions"))
    return outcome, summed


def of_amounts(problem: Problem, events: Events) -> list[Finding]:
    """An amount that counts only beside a success is summed over the successes by most exports."""
    if events.forms is None or np.isnan(events.values).any(axis=1).all():
        return []
    if not (pairs := problem.amounts_of_successes):
        return []
    amount, flag = (problem.reader.summing.names[each] for each in pairs[0])
    message = (
        f'this model shows "{amount}" at every pull, so its total was read as over all the trials. If only '
        f'pulls with "{flag}" have one, the result is wrong: write one outcome such as pm.HurdleGamma, '
        "and give its conversions"
    )
    return [Finding("data", "totals", message)]
