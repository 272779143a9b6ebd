"""A regression has an entry for each row of its data, and those are not arms."""

import re

from bayesband.graph.graphs import sources
from bayesband.model.problem import Problem

_ROW_NAMES = r"(.*_)?_*(obs|observations?|rows?|records?|events?)(_(id|idx|ind|index|dim))?_*"
_MANY = 12


def rows_as_arms(problem: Problem) -> str | None:
    outcomes = problem.outcomes
    name, [variable, *_] = next(iter(outcomes.variables.items()))
    is_declared = (
        problem.arms_are_named or outcomes.by_arm or problem.index is not None or outcomes.dim == "arm"
    )
    if is_declared or variable not in problem.pymc_model.observed_RVs or not _looks_like_rows(problem):
        return None
    count = len(problem.arms)
    is_numbered = problem.arms.values == tuple(range(count))
    labels = f"range({count})" if is_numbered else f'model.coords["{outcomes.dim}"]'
    return (
        f'the {count:,} entries of observed outcome "{name}" would be taken for arms, but they look like '
        'rows of data. If they are rows, keep each one\'s arm in idx = pm.Data("idx", ...), select its effect with '
        'effect[idx], keep each covariate in a pm.Data too, and pass index="idx" and context=[...]. If they are '
        f"arms, pass their labels, as in arms={labels}"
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
    if one_pull_each and problem.outcomes.is_trial:
        return True
    return count >= (_MANY if one_pull_each else 4 * _MANY)
