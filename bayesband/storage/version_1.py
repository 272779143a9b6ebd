"""How an agent that was saved in format version 1 is read today.

Its fingerprint holds expected rewards as release 0.1.0 found them, and two of that release's methods were wrong. So a
file opens if those are today's, or what that release's simulation gave; or if the outcome is a mixture or a
`CustomDist`, whose rewards it could get wrong by any amount.
"""

import numpy as np

from bayesband.graph.graphs import family, sources
from bayesband.model import fingerprint
from bayesband.model.problem import Problem

_SIMULATED_PULLS = 2000
_QUADRATURE_TOLERANCE = 1e-3


def upgraded(settings: dict) -> dict:
    """The settings as version 2 has them. Version 1 said some things only in its "reason", whose wording is frozen."""
    reason = settings["reason"].partition("; expected rewards are approximate")[0]
    return {
        **settings,
        "reason": reason,
        "engine_was_asked_for": reason.startswith('"'),
        "warning": settings["trouble"],
        "data_warnings": {},
        # The file does not say whether a seed was given, but one that was drawn has 63 bits.
        "seeded": settings["seed"] < 2**40,
    }


def difference(problem: Problem, outline: dict, points: dict, values: dict) -> str | None:
    """As `fingerprint.difference`. A reward that has only been corrected is no difference."""
    if problem.reward.expected.is_linear:
        return fingerprint.difference(problem, outline, points, values)
    if part := fingerprint.difference(problem, outline, points, values, ignored="reward"):
        return part
    return (
        None
        if _same_reward(problem, points["parameters"], points["contexts"], values["reward"])
        else "reward"
    )


def _same_reward(problem: Problem, theta: np.ndarray, contexts: np.ndarray, stored: np.ndarray) -> bool:
    if fingerprint.agree(problem.reward.expected(theta, contexts).ravel(), stored, _QUADRATURE_TOLERANCE):
        return True
    if problem.outcomes.can_draw and fingerprint.agree(_as_simulated(problem, theta, contexts), stored):
        return True
    # Quadrature could miss a component, and what it then stored says nothing of the reward.
    variables = sources(problem.outcomes.parts)
    return any(family(each) in ("Mixture", "Hurdle", "CustomDist") for each in variables)


def _as_simulated(problem: Problem, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """The means that 0.1.0 simulated, from the same pulls at every θ."""
    means = []
    for point, context in zip(theta[:, None], contexts[:, None], strict=True):
        pulls = problem.outcomes.draw(point, context, np.random.default_rng(0), _SIMULATED_PULLS)
        means.append(problem.reward.realised(point, context, pulls).mean(axis=0))
    return np.ravel(means)
