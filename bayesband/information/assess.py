"""The choice between an exact assessment and one from draws."""

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.posterior import Population, Posterior
from bayesband.core.stream import Stream
from bayesband.information import independent
from bayesband.information.assessment import Assessment
from bayesband.information.exact import Exact
from bayesband.information.grid import FAST, PRECISE
from bayesband.information.sampled import from_draws

REPORT_DRAWS = 4000
MOST_EXACT_ARMS = 3000
_MOST_CELLS = 3e7  # Arms times nodes.


def draws_in_a_run(arms: int, least: int = 1024) -> int:
    """The draws behind each round of a simulation."""
    return max(least, 1 << (16 * min(arms, 256)).bit_length())


def assess(
    posterior: Posterior,
    actions: Actions,
    context: np.ndarray,
    stream: Stream,
    *,
    precise: bool = True,
    population: Population | None = None,
    candidates: Listed | None = None,
) -> Assessment:
    """What the posterior says of these actions: exactly if they are independent conjugate arms, or else from draws.

    Parameters
    ----------
    precise
        False for the rounds of a simulation, which take fewer nodes and draws.
    population
        Takes the place of the usual draws.
    candidates
        The actions to weigh, if there are too many to list. By default, the best ones of some draws.
    """
    posterior.require_finite_mean(context)
    arms = len(actions.open)

    def sampled(stream: Stream) -> Assessment:
        size = max(REPORT_DRAWS, min(40 * arms, 20_000)) if precise else draws_in_a_run(arms)
        drawn = population or posterior.population(size, stream)
        return from_draws(drawn, actions, context, stream, precise, posterior.marginals(context), candidates)

    if not isinstance(actions, Listed) or actions.lone_arms is None or arms > MOST_EXACT_ARMS:
        return sampled(stream)
    if (conjugate := posterior.independent_arms(context)) is None:
        return sampled(stream)
    conjugate = conjugate._replace(design=conjugate.design[actions.lone_arms])
    rule = PRECISE if precise else FAST
    figures = independent.blank_figures(actions.count)
    grid = independent.new_grid(conjugate, rule, int(min(_MOST_CELLS / actions.count, 2e5)), figures)
    if not grid.nodes.size:
        return sampled(stream)
    seed = stream.rng.bit_generator.random_raw()  # So asking for a gain changes no later draw.
    return Exact(actions, conjugate, grid, rule, figures, stream, lambda: sampled(Stream(seed)))
