"""An assessment inside the compiled loop: arrays that kernels keep up to date as the posterior changes.

A *tracker* is `OnGrid` for independent arms, with the kernels of `independent`, and `FromDraws` otherwise, with those
of the `estimator`. Its `figures` hold the means, α and Δ. The names at the end give each kernel for either kind.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.errors import LimitError
from bayesband.information import jackknife
from bayesband.information.entropy import entropy as entropy_of
from bayesband.information.exact import independent
from bayesband.information.exact.grid import Grid, Rule, still_fits, tabulate
from bayesband.information.exact.independent import Figures
from bayesband.information.sampled import estimator
from bayesband.information.sampled.assessment import BLOCKS_IN_A_RUN
from bayesband.model.tables.normal import normal_tables
from bayesband.numerics.kernels import kernel, method, methods
from bayesband.numerics.samplers import pick_highest
from bayesband.numerics.ties import least_tie
from bayesband.posteriors.conjugate import families, linear
from bayesband.simulation.compiled.normal_gains import normal_gain

EVERY_ARM = np.int64(-1)
"""In place of the one arm whose posterior has changed."""


@kernel()
def _grid_look(tracker: "OnGrid", arms: ConjugateArms, changed: int) -> None:
    """One pull changes one arm, so the grid is laid again only when that arm has outgrown it."""
    grid = tracker.grid[0]
    figures = tracker.figures
    fits = False
    if changed != EVERY_ARM:
        shape = figures.shapes[changed]
        figures.mean[changed] = families.marginal(arms.state)(
            arms.state.table, arms.design[changed], arms.sign, shape
        )
        fits = still_fits(grid, changed, shape)
        if fits:
            tabulate(grid.nodes, shape, tracker.rule, grid.work[0], grid.cdf[changed], grid.hazard[changed])
    if not fits:
        grid = independent.new_grid(arms, tracker.rule, np.int64(1 << 20), figures)
        if grid.nodes.size == 0:
            raise LimitError(
                "the arms' posteriors need too fine a grid; use information=False, or a tighter prior"
            )
        tracker.grid[0] = grid
    if tracker.finds_regret:
        independent.integrate(grid, tracker.rule, figures)
    else:
        independent.fill_prob_best(grid, tracker.rule, figures.prob_best)
    for arm in range(len(tracker.gain)):
        tracker.gain[arm] = np.nan


@kernel(allocates=False)
def _trial_gain(arms: ConjugateArms, arm: int, grid: Grid, rule: Rule, figures: Figures) -> float:
    return independent.trial_gain(figures, arm)


@methods(gain=independent.arm_gain)
class AnyOutcomes(NamedTuple):
    """This and the next two say how one pull's gain is found. Only that way is compiled."""


@methods(gain=_trial_gain)
class Trials(NamedTuple):
    pass


@methods(gain=normal_gain)
class NormalOutcomes(NamedTuple):
    pass


_gain = method("gain")


@kernel()
def _grid_gains(tracker: "OnGrid", arms: ConjugateArms, wanted: np.ndarray) -> None:
    grid = tracker.grid[0]
    for arm in range(len(wanted)):
        if wanted[arm] > 0 and np.isnan(tracker.gain[arm]):
            tracker.gain[arm] = _gain(tracker.outcomes)(arms, arm, grid, tracker.rule, tracker.figures)


@kernel(allocates=False)
def _grid_policy_gain(
    tracker: "OnGrid", arms: ConjugateArms, shares: np.ndarray, are_prob_best: bool
) -> float:
    _grid_gains(tracker, arms, shares)
    total = 0.0
    for arm in range(len(shares)):
        if shares[arm] > 0:
            total += shares[arm] * tracker.gain[arm]
    return total


@kernel(allocates=False)
def _grid_mean_variance(tracker: "OnGrid", out: np.ndarray) -> None:
    independent.mean_variance(tracker.figures.covariance, tracker.figures.prob_best, out)


@kernel(allocates=False)
def _grid_entropy(tracker: "OnGrid") -> float:
    return entropy_of(tracker.figures.prob_best)


@kernel(allocates=False)
def _grid_lead_variance(tracker: "OnGrid", leader: int, out: np.ndarray) -> None:
    independent.lead_variance(tracker.figures, leader, out)


@methods(
    lead_variance=_grid_lead_variance,
    look=_grid_look,
    gains=_grid_gains,
    policy_gain=_grid_policy_gain,
    mean_variance=_grid_mean_variance,
    entropy=_grid_entropy,
)
class OnGrid(NamedTuple):
    """`gain` is NaN where it is not known yet. `grid` is a list of one, so that it can be replaced."""

    figures: Figures
    gain: np.ndarray
    grid: list
    rule: Rule
    finds_regret: bool
    outcomes: Any


@kernel()
def _group(means: np.ndarray, random: np.ndarray, best: np.ndarray) -> np.ndarray:
    """Fill in each draw's `best` arm, and return that arm's mean. Only a tie takes a random number."""
    highest = np.full(len(best), -np.inf)
    second = np.full(len(best), -np.inf)
    for arm in range(len(means)):
        own = means[arm]
        for draw in range(len(best)):
            is_higher = own[draw] > highest[draw]
            lower = highest[draw] if is_higher else own[draw]
            second[draw] = lower if lower > second[draw] else second[draw]
            best[draw] = arm if is_higher else best[draw]
            highest[draw] = own[draw] if is_higher else highest[draw]
    for draw in range(len(best)):
        if second[draw] >= least_tie(highest[draw]):
            best[draw] = pick_highest(random, means[:, draw])
    return highest


@kernel()
def _draws_look(tracker: "FromDraws", arms: ConjugateArms, changed: int) -> None:
    figures = tracker.figures
    cells = np.empty(len(arms.state.table))
    families.posterior_means(arms, cells, figures.mean)
    linear.draw_side_by_side(arms.state.table, arms.design, arms.sign, tracker.random, tracker.means)
    highest = _group(tracker.means, tracker.random, tracker.groups.best)
    leader = figures.mean.argmax()
    leaders_regret = 0.0
    for draw in range(len(highest)):
        leaders_regret += tracker.groups.weights[draw] * (highest[draw] - tracker.means[leader, draw])
    tracker.shares[0] = estimator.best_shares(tracker.groups)
    for arm in range(len(figures.mean)):
        figures.prob_best[arm] = tracker.shares[0][0, arm]
        figures.regret[arm] = leaders_regret + (figures.mean[leader] - figures.mean[arm])
    estimator.clear_rounding(figures.regret, figures.mean, figures.prob_best)
    tracker.gain[:] = np.nan
    tracker.replicated_gain[:] = 0.0


@kernel()
def _draws_gains(tracker: "FromDraws", arms: ConjugateArms, wanted: np.ndarray) -> None:
    replicated = tracker.replicated_gain
    todo = np.flatnonzero((wanted > 0) & np.isnan(tracker.gain))
    if len(todo) and tracker.figures.prob_best.max() < 1:
        table, edges = normal_tables(tracker.means, todo, arms.design[:, -1])
        terms = estimator.gain_terms(tracker.groups, table).spread
        for position, arm in enumerate(todo):
            for block in range(len(terms)):
                replicated[block, arm] = terms[block, edges[position] : edges[position + 1]].sum()
    for arm in todo:
        tracker.gain[arm] = jackknife.corrected_positive(replicated[:, arm].copy())


@kernel()
def _draws_policy_gain(
    tracker: "FromDraws", arms: ConjugateArms, shares: np.ndarray, are_prob_best: bool
) -> float:
    _draws_gains(tracker, arms, shares)
    replicated = tracker.shares[0] if are_prob_best else shares.reshape(1, -1)
    return estimator.policy_gain(replicated, tracker.replicated_gain)


@kernel()
def _draws_mean_variance(tracker: "FromDraws", out: np.ndarray) -> None:
    centred = np.ascontiguousarray(tracker.means.T - tracker.figures.mean)
    for arm, variance in enumerate(estimator.mean_variance(tracker.groups, centred)):
        out[arm] = variance


@kernel()
def _draws_entropy(tracker: "FromDraws") -> float:
    return estimator.corrected_entropy(tracker.shares[0], float(len(tracker.gain)))


@kernel(allocates=False)
def _draws_lead_variance(tracker: "FromDraws", leader: int, out: np.ndarray) -> None:
    mean = tracker.figures.mean
    for arm in range(len(out)):
        out[arm] = 0.0
        draws = tracker.means.shape[1]
        for draw in range(draws):
            lead = tracker.means[leader, draw] - tracker.means[arm, draw]
            out[arm] += (lead - (mean[leader] - mean[arm])) ** 2 / draws


@methods(
    lead_variance=_draws_lead_variance,
    look=_draws_look,
    gains=_draws_gains,
    policy_gain=_draws_policy_gain,
    mean_variance=_draws_mean_variance,
    entropy=_draws_entropy,
)
class FromDraws(NamedTuple):
    """For a linear-Gaussian model. `means` has the axes (arm, draw), and `shares` is a list of one: α, replicated."""

    figures: Figures
    gain: np.ndarray
    replicated_gain: np.ndarray
    means: np.ndarray
    groups: estimator.Groups
    shares: list
    random: np.ndarray


@kernel()
def _start_on_grid(settings: "GridSettings", arms: ConjugateArms, random: np.ndarray) -> OnGrid:
    figures = independent.blank_figures(len(arms.design))
    empty = independent.new_grid(arms, settings.rule, np.int64(0), figures)
    return OnGrid(
        figures, np.empty(len(arms.design)), [empty], settings.rule, settings.finds_regret, settings.outcomes
    )


@kernel()
def _start_from_draws(settings: "DrawSettings", arms: ConjugateArms, random: np.ndarray) -> FromDraws:
    count = len(arms.design)
    weights = np.full(settings.draws, 1 / settings.draws)
    edges = jackknife.block_edges(weights, np.int64(BLOCKS_IN_A_RUN))
    return FromDraws(
        independent.blank_figures(count),
        np.empty(count),
        np.zeros((len(edges), count)),
        np.empty((count, settings.draws)),
        estimator.Groups(weights, np.zeros(settings.draws, np.int64), count, edges),
        [np.zeros((len(edges), count))],
        random,
    )


@methods(start=_start_on_grid)
class GridSettings(NamedTuple):
    """Unless it `finds_regret`, a tracker has only the means and α."""

    rule: Rule
    finds_regret: bool
    outcomes: Any


@methods(start=_start_from_draws)
class DrawSettings(NamedTuple):
    draws: int


start: Any = method("start")
"""``start(settings)(settings, arms, random)`` makes a tracker."""
look: Any = method("look")
"""``(tracker, arms, changed)`` brings its figures up to date."""
gains: Any = method("gains")
"""``(tracker, arms, wanted)`` fills in its `gain` wherever `wanted` is positive."""
policy_gain: Any = method("policy_gain")
"""``(tracker, arms, shares, are_prob_best)`` gives I_t."""
mean_variance: Any = method("mean_variance")
"""``(tracker, out)`` fills in Var_A*(E[μ_a | A*])."""
lead_variance: Any = method("lead_variance")
"""``(tracker, leader, out)`` fills in Var(μ_leader - μ_a)."""
entropy: Any = method("entropy")
"""``(tracker)`` gives H(A*)."""
