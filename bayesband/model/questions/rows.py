"""A regression has an entry for each row of its data, and those are not arms."""

import re

import numpy as np

from bayesband.graph.graphs import sources
from bayesband.model.problem import Problem
from bayesband.model.reading.rows import advice_for_rows, arrays_over_rows, values_of

_ROW_NAMES = r"(.*_)?_*(obs|observations?|rows?|records?|events?)(_(id|idx|ind|index|dim))?_*"
_MANY = 12


def rows_as_arms(problem: Problem) -> str | None:
    outcomes = problem.outcomes
    name, [variable, *_] = next(iter(outcomes.variables.items()))
    is_declared = (
        problem.arms_are_named or outcomes.by_arm or problem.action is not None or outcomes.dim == "arm"
    )
    if is_declared or variable not in problem.pymc_model.observed_RVs or not _looks_like_rows(problem):
        return None
    count = len(problem.arms)
    is_numbered = problem.arms.values == tuple(range(count))
    labels = f"range({count})" if is_numbered else f'model.coords["{outcomes.dim}"]'
    return (
        f'the {count:,} entries of observed outcome "{name}" would be taken for arms, but they look like '
        f"rows of data. If they are rows, {advice_for_rows(problem.pymc_model, outcomes.as_written, count)}. If they "
        f"are arms, pass their labels, as in arms={labels}"
    )


def _looks_like_rows(problem: Problem) -> bool:
    if re.fullmatch(_ROW_NAMES, problem.outcomes.dim or "", re.IGNORECASE):
        return True
    count = len(problem.arms)
    read = set(sources(problem.outcomes.parts)).intersection(problem.parameters.symbols.values())
    has_own_parameters = any(count in symbol.type.shape for symbol in read)
    has_names = not all(isinstance(label, int) for label in problem.arms.values)
    one_pull_each = problem.observed_data.pulls.max() <= 1
    if has_own_parameters or has_names:
        return False
    if one_pull_each and (problem.outcomes.is_trial or _has_equal_rows(problem)):
        return True
    return count >= (_MANY if one_pull_each else 4 * _MANY)


def _has_equal_rows(problem: Problem) -> bool:
    """Whether two entries have the same predictors, so that they would be one arm twice."""
    count = len(problem.arms)
    arrays = arrays_over_rows(problem.pymc_model, problem.outcomes.as_written, count)
    columns = [values_of(each).reshape(count, -1) for each in arrays]
    return bool(columns) and len(np.unique(np.hstack(columns), axis=0)) < count
