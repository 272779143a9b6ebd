"""A function that picks sets should pick the best, and it is easy to get its sign wrong."""

import numpy as np

from bayesband.model.problem import Problem

_DRAWS = 12


def poor_picks(problem: Problem) -> str | None:
    """It is tried on a few draws from the prior. No pick should beat another on that one's own means."""
    actions = problem.actions
    if actions.has_even_choice or problem.parameters.irregular:
        return None
    rng = np.random.default_rng(0)
    means = problem.means(problem.draw_prior(_DRAWS, rng), problem.contexts.probes()[:1], rng)
    earned = means @ actions.best_of_each(means, rng).T
    if (earned.max(axis=1) <= earned.diagonal() + 1e-9 * np.abs(means).sum(axis=1)).all():
        return None
    return (
        "the function in actions= does not always pick the best set: for some means, a set that it picks for others "
        'earns more. It gets means that are signed so that more is better, so under goal="min" they are minus the '
        "costs. "
        "If it is only approximate, then so are regret and every bound"
    )
