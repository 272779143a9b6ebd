"""A function that picks sets should pick the best, and it is easy to get its sign wrong."""

import numpy as np

from bayesband.core.finding import Finding, warn
from bayesband.model.problem import Problem

_DRAWS = 24


def poor_picks(problem: Problem) -> str | None:
    """It is tried on a few draws from the prior, half of them shuffled so that even a narrow prior varies the picks.

    For the best sets s and s' under the means m and m', (m - m')·(s - s') ≥ 0: picks move towards the items that rose.
    An approximate function mostly keeps to that, and one with the wrong sign does the opposite.
    """
    actions = problem.actions
    if actions.has_even_choice:
        return None
    rng = np.random.default_rng(0)
    theta = problem.draw_prior(_DRAWS, rng)
    means = problem.sign * problem.expected_rewards(theta, problem.contexts.probes()[:1], rng)
    means = means[np.isfinite(means).all(axis=1)]  # Some overflow under a vague prior.
    if not len(means):
        return None
    means[::2] = rng.permuted(means[::2], axis=1)
    earned = means @ actions.best_of_each(means, rng).T
    lead = earned.diagonal()[:, None] - earned
    rounding = 1e-9 * np.abs(means).sum(axis=1, keepdims=True)
    together = lead + lead.T
    against, towards = (np.count_nonzero(sign * together > rounding + rounding.T) for sign in (-1, 1))
    if against > towards / 2:
        return (
            "the function in actions= picks poor sets: it often drops an item when that item gets better. It gets "
            'means that are signed so that more is better, so under goal="min" they are minus the costs. Return the '
            'set with the highest sum of what it gets, and to minimise a cost, pass goal="min"'
        )
    if (lead < -rounding).any():
        message = (
            "the function in actions= is approximate: for some means, a set that it picks for others earns more. "
            "The agent plays what it picks, and prob_best, regret and every bound take that for the best set"
        )
        warn([Finding("model", "approximate picks", message, undermines=False)])
    return None
