"""An assessment inside the compiled loop: arrays that kernels keep up to date as the posterior changes.

A *tracker* is `OnGrid` for independent arms, with the kernels of `independent`, and `FromDraws` otherwise, with those
of the `estimator`. Its `figures` hold the means, α and Δ. The names at the end give each kernel for either kind.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.core.posterior import ConjugateArms
from bayesband.core.samplers import pick_highest
from bayesband.errors import LimitError
from bayesband.information import estimator, independent, jackknife
from bayesband.information.grid import Rule, still_fits, tabulate
from bayesband.information.independent import Figures
from bayesband.information.sampled import BLOCKS_IN_A_RUN
from bayesband.kernels import kernel, method, methods
from bayesband.model.tables import normal_table
from bayesband.posteriors.conjugate import families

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
    independent.integrate(grid, tracker.rule, figures)
    tracker.gain[:] = np.nan


@kernel()
def _grid_gains(tracker: "OnGrid", arms: ConjugateArms, wanted: np.ndarray) -> None:
    grid = tracker.grid[0]
    are_trials = independent.is_single_trial(tracker.figures.shapes[0])
    for arm in range(len(wanted)):
        if wanted[arm] > 0 and np.isnan(tracker.gain[arm]):
            if are_trials:
                tracker.gain[arm] = independent.trial_gain(tracker.figures, arm)
            else:
                tracker.gain[arm] = independent.arm_gain(arms, arm, grid, tracker.rule, tracker.figures)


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
    return independent.entropy(tracker.figures.prob_best)


@methods(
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


@kernel()
def _draws_look(tracker: "FromDraws", arms: ConjugateArms, changed: int) -> None:
    figures = tracker.figures
    cells = np.empty(len(arms.state.table))
    families.posterior_means(arms, cells, figures.mean)
    families.draw_many_means(arms, tracker.random, cells, tracker.means)
    leader = figures.mean.argmax()
    leaders_regret = 0.0
    for draw in range(len(tracker.means)):
        means = tracker.means[draw]
        best = tracker.groups.best[draw] = pick_highest(tracker.random, means)
        leaders_regret += tracker.groups.weights[draw] * (means[best] - means[leader])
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
    is_open_question = tracker.figures.prob_best.max() < 1
    for arm in range(len(wanted)):
        if wanted[arm] > 0 and np.isnan(tracker.gain[arm]):
            if is_open_question:
                table = normal_table(tracker.means[:, arm].copy(), arms.design[arm, -1])
                terms = estimator.gain_terms(tracker.groups, table).spread
                for block in range(len(terms)):
                    replicated[block, arm] = terms[block].sum()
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
    for arm, variance in enumerate(
        estimator.mean_variance(tracker.groups, tracker.means - tracker.figures.mean)
    ):
        out[arm] = variance


@kernel()
def _draws_entropy(tracker: "FromDraws") -> float:
    return estimator.corrected_entropy(tracker.shares[0], float(len(tracker.gain)))


@methods(
    look=_draws_look,
    gains=_draws_gains,
    policy_gain=_draws_policy_gain,
    mean_variance=_draws_mean_variance,
    entropy=_draws_entropy,
)
class FromDraws(NamedTuple):
    """For Gaussian outcomes. `means` has the axes (draw, arm), and `shares` is a list of one: α, replicated."""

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
    return OnGrid(figures, np.empty(len(arms.design)), [empty], settings.rule)


@kernel()
def _start_from_draws(settings: "DrawSettings", arms: ConjugateArms, random: np.ndarray) -> FromDraws:
    count = len(arms.design)
    weights = np.full(settings.draws, 1 / settings.draws)
    edges = jackknife.block_edges(weights, np.int64(BLOCKS_IN_A_RUN))
    return FromDraws(
        independent.blank_figures(count),
        np.empty(count),
        np.zeros((len(edges), count)),
        np.empty((settings.draws, count)),
        estimator.Groups(weights, np.zeros(settings.draws, np.int64), count, edges),
        [np.zeros((len(edges), count))],
        random,
    )


@methods(start=_start_on_grid)
class GridSettings(NamedTuple):
    rule: Rule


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
entropy: Any = method("entropy")
"""``(tracker)`` gives H(A*)."""
