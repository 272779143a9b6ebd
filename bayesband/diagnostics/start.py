"""The checks of a bandit that a simulation starts from, with no agent."""

import numpy as np

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.posterior import Posterior
from bayesband.diagnostics import fit
from bayesband.information.tails import are_unsettled
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream

_DRAWS = 4000
_CELLS = 2_000_000  # Draws times arms.


def of_the_means(
    problem: Problem, posterior: Posterior, context: np.ndarray, stream: Stream
) -> list[Finding]:
    """A simulation's regret is an average over truths drawn from here, so it settles no better than their means do."""
    traits = problem.traits
    if traits.has_unit_rewards or not traits.has_mean_formula or posterior.marginals(context) is not None:
        return []
    points, weights, is_whole, _ = posterior.population(min(_DRAWS, _CELLS // len(problem.arms) + 1), stream)
    if is_whole or not are_unsettled(points.means(context), weights).any():
        return []
    message = (
        "a few of the truths make up much of an arm's mean, which may be infinite, so each run is right but their "
        "average regret varies with the seed. Bound the priors on scales and on logs, or give them shorter tails"
    )
    return [Finding("model", "truths", message, undermines=False)]


def of_the_observed(problem: Problem, posterior: Posterior, stream: Stream) -> tuple[Finding, ...]:
    """The fit to the model's own ``observed=`` pulls."""
    events = Events.of_rows(problem.observed)
    return fit.posterior_predictive_check(problem, posterior, events, fit.STATISTICS, stream) or ()
