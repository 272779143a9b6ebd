"""The choice between an exact assessment and one from draws."""

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.posterior import Population, Posterior
from bayesband.information.assessment import Assessment
from bayesband.information.exact import independent
from bayesband.information.exact.assessment import OfConjugateArms
from bayesband.information.exact.grid import FAST, PRECISE
from bayesband.information.exact.on_grids import OnGrids
from bayesband.information.sampled.assessment import Known, Sampled
from bayesband.information.sampled.shortlisted import Shortlisted
from bayesband.information.sampled.wide import MOST_IN_A_TABLE, Wide
from bayesband.numerics.stream import Stream
from bayesband.posteriors.quadrature.posterior import Quadrature

REPORT_DRAWS = 4000
MOST_EXACT_ARMS = 3000
_MOST_MEANS = 25_000_000  # Draws times arms.
_MOST_CELLS = 3e7  # Arms times nodes.


def draws_in_a_report(actions: Actions) -> int:
    """More for more arms, until their cost would grow too fast. A continuum has few means, so it can afford many."""
    if not actions.has_arms:
        return 10 * REPORT_DRAWS
    return max(REPORT_DRAWS, min(40 * len(actions.open), 20_000, _MOST_MEANS // actions.items))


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
    draws: int | None = None,
) -> Assessment:
    """What the posterior says of these actions: exactly for independent arms if it can, or else from draws.

    Parameters
    ----------
    precise
        False for the rounds of a simulation, which take fewer nodes and draws.
    population, draws
        They take the place of the usual draws, and of their number.
    candidates
        The actions to weigh, if there are too many to list. By default, the best ones of some draws.
    """
    posterior.require_finite_mean(context)
    arms = len(actions.open)

    def sampled(stream: Stream) -> Sampled:
        size = draws or (draws_in_a_report(actions) if precise else draws_in_a_run(arms))
        drawn = population or posterior.population(size, stream)
        known = Known(posterior.marginals(context), posterior.conjugate_arms(context))
        return from_draws(drawn, actions, context, stream, precise, known, candidates)

    if not isinstance(actions, Listed) or actions.lone_arms is None or arms > MOST_EXACT_ARMS:
        return sampled(stream)
    if isinstance(posterior, Quadrature) and (grids := posterior.grids(context)):
        seed = stream.rng.bit_generator.random_raw()  # So asking for a gain changes no later draw.
        of_candidates = [grids[arm] for arm in actions.lone_arms]
        posterior = posterior.copy()  # Its gains may be asked for once it has moved on.
        return OnGrids(
            actions, posterior, of_candidates, context, precise, stream, lambda: sampled(Stream(seed))
        )
    if (conjugate := posterior.independent_arms(context)) is None:
        return sampled(stream)
    rule = PRECISE if precise else FAST
    figures = independent.blank_figures(actions.count)
    open_arms = conjugate._replace(design=conjugate.design[actions.lone_arms])
    grid = independent.new_grid(open_arms, rule, int(min(_MOST_CELLS / actions.count, 2e5)), figures)
    if not grid.nodes.size:
        return sampled(stream)
    seed = stream.rng.bit_generator.random_raw()
    return OfConjugateArms(actions, conjugate, grid, rule, figures, stream, lambda: sampled(Stream(seed)))


def from_draws(
    population: Population,
    actions: Actions,
    context: np.ndarray,
    stream: Stream,
    precise: bool = True,
    known: Known = Known(),  # noqa: B008
    candidates: Listed | None = None,
) -> Sampled:
    if not isinstance(actions, Listed):
        return Shortlisted(population, actions, context, stream, precise, known, candidates)
    kind = Wide if actions.lone_arms is not None and actions.items > MOST_IN_A_TABLE else Sampled
    return kind(population, actions, context, stream, precise, known)
