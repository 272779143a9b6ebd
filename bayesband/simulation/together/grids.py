"""Many runs' grids. Kernels take in the pulls and work out the figures, and the model is called only to split cells."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.posterior import Population
from bayesband.core.rows import Rows, Totals
from bayesband.information.entropy import entropy as entropy_of
from bayesband.information.exact import independent, tabulated
from bayesband.information.exact.tabulated import OUTCOMES, Integrands
from bayesband.information.means import DRAWS_AT_A_LOOK
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick_highest
from bayesband.numerics.stream import Stream
from bayesband.posteriors.quadrature import means
from bayesband.posteriors.quadrature.arm import Arm, prior_grids
from bayesband.posteriors.quadrature.grid import (
    FAST,
    UNDERFLOW,
    Grid,
    Weighed,
    draw_many,
    fill_excess,
    fill_mass,
)
from bayesband.simulation.together import outcomes
from bayesband.simulation.together.posteriors import ManyPosteriors, Pulls, Recent, add_score_of_a_count

_FLOOR = 1e-7
# The χ² divergence of an arm's posterior from the one that its cells and the bins were checked for.
_MOST_CHANGE = 0.6
_MOST_EXCESS = 1.6  # Splitting calls the model, so it waits a little.
_SPARE_CELLS = 160
_BETWEEN_CHECKS = 50.0  # The depth that masses are followed to.
_MOST_CELLS = 4000
_POINTS_AT_ONCE = 8192
_STEP, _DEPTH = FAST


class Arrays(NamedTuple):
    """The fields of `Grid` and `Weighed`, with the axes (run, arm) first. An arm has its first `counts` cells.

    Attributes
    ----------
    checked
        The masses of the cells' middles, when the cells were last checked.
    of_counts
        The log likelihoods of the `Totals`, if there are any, with a last axis for the two.
    table
        As in `tabulated`.
    """

    branch: np.ndarray
    z: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray
    mean: np.ndarray
    mass: np.ndarray
    below: np.ndarray
    excess: np.ndarray
    checked: np.ndarray
    of_counts: np.ndarray
    table: np.ndarray


class Bins(NamedTuple):
    """Each run's `points` as in `tabulated`, of which it has `nodes` + 1, or none if they must be laid again.

    `integrands` holds the arrays of `Integrands` one after another, and `is_tabulated` says whose are up to date.
    """

    points: np.ndarray
    nodes: np.ndarray
    integrands: np.ndarray
    expected: np.ndarray
    is_tabulated: np.ndarray


@kernel(entry=True)
def _add_scores_of_counts(
    runs: np.ndarray,
    arms: np.ndarray,
    above: np.ndarray,
    counts: np.ndarray,
    of_counts: np.ndarray,
    log_likelihood: np.ndarray,
) -> None:
    for position, run in enumerate(runs):
        for pull, arm in enumerate(arms[position]):
            own = log_likelihood[run, arm, : counts[run, arm]].reshape(-1)
            table = of_counts[run, arm].reshape(-1, 2)
            add_score_of_a_count(table[:, 0], table[:, 1], above[position, pull], own)


@kernel(entry=True)
def _reweigh(
    runs: np.ndarray, arms: np.ndarray, counts: np.ndarray, arrays: tuple, bins: tuple, rounding: float
) -> tuple[np.ndarray, np.ndarray]:
    """Bring these arms' masses up to date. Return masks of those that have changed much, and that need splitting."""
    cells, laid = Arrays(*arrays), Bins(*bins)
    has_changed = np.zeros(len(runs), np.bool_)
    needs_splitting = has_changed.copy()
    for position, run in enumerate(runs):
        arm = arms[position]
        own = run, arm, slice(counts[run, arm])
        z, mean, mass, excess = cells.z[own], cells.mean[own], cells.mass[own], cells.excess[own]
        logs = cells.log_prior[own], cells.log_likelihood[own]
        log_total = fill_mass(z, *logs, _BETWEEN_CHECKS, mass, cells.below[own])
        laid.is_tabulated[run, arm] = False
        checked = cells.checked[own]
        change = total = 0.0
        for cell in range(len(mass)):
            change += mass[cell, 1] ** 2 / (checked[cell] + 1e-300)
            total += mass[cell, 1]
        if not change < (1 + _MOST_CHANGE) * total or log_total == -math.inf:
            fill_mass(z, *logs, UNDERFLOW, mass, cells.below[own])
            has_mean, worst = fill_excess(
                cells.branch[own], z, *logs, mean, mass, _STEP, _DEPTH, rounding, excess
            )
            has_changed[position] = True
            needs_splitting[position] = worst > _MOST_EXCESS or not has_mean or log_total == -math.inf
            for cell in range(len(mass)):
                checked[cell] = mass[cell, 1]
                needs_splitting[position] |= excess[cell] > 0 and math.isnan(mean[cell, 1])
            laid.nodes[run] = 0
    return has_changed, needs_splitting


@kernel(entry=True)
def _best_under_a_draw(
    runs: np.ndarray,
    mass: np.ndarray,
    below: np.ndarray,
    mean: np.ndarray,
    counts: np.ndarray,
    random: np.ndarray,
) -> np.ndarray:
    arms = np.empty(len(runs), np.int64)
    drawn = np.empty(counts.shape[1])
    for position, run in enumerate(runs):
        means.draw_means(mass[run], below[run], mean[run], counts[run], random[run], drawn)
        arms[position] = pick_highest(random[run], drawn)
    return arms


@kernel()
def _lay_bins(cells: Arrays, laid: Bins, counts: np.ndarray, run: int) -> None:
    """They are made wider until there is room for them. If there never is, the run is left with none."""
    for coarseness in 1.2 * 1.5 ** np.arange(8):
        points = tabulated.bin_points(
            cells.mass[run], cells.mean[run], cells.excess[run], counts[run], coarseness
        )
        if len(points) <= laid.points.shape[1]:
            laid.nodes[run] = len(points) - 1
            for point in range(len(points)):
                laid.points[run, point] = points[point]
            laid.is_tabulated[run] = False
            return


@kernel(entry=True)
def _assess(
    runs: np.ndarray,
    counts: np.ndarray,
    arrays: tuple,
    bins: tuple,
    figures: tuple,
    covariance: np.ndarray,
    gains: np.ndarray,
    failed: np.ndarray,
) -> None:
    """Fill in the `Figures`, the covariances of the means, and the arms' gains."""
    cells, laid = Arrays(*arrays), Bins(*bins)
    mean, prob_best, regret, own_covariance, entropy = figures
    _, arms, columns = laid.expected.shape
    no_shapes = np.empty((0, 4))
    for run in runs:
        if not laid.nodes[run]:
            _lay_bins(cells, laid, counts, run)
        nodes = laid.nodes[run]
        if nodes == 0:
            failed[run] = True
            continue
        stored = laid.integrands[run, : (2 + columns) * arms * nodes].reshape(-1, nodes)
        own = Integrands(
            stored[:arms],
            stored[arms : 2 * arms],
            stored[2 * arms :].reshape(arms, columns, nodes),
            laid.expected[run],
        )
        scratch = np.empty((2, nodes + 2, columns + 1))
        for arm in range(arms):
            if not laid.is_tabulated[run, arm]:
                some = run, arm, slice(counts[run, arm])
                tabulated.tabulate(
                    cells.mass[some],
                    cells.mean[some],
                    cells.excess[some],
                    cells.table[some],
                    laid.points[run, : nodes + 1],
                    own.cdf[arm],
                    own.hazard[arm],
                    own.ratio[arm],
                    own.expected[arm],
                    scratch,
                )
                laid.is_tabulated[run, arm] = True
        found = independent.Figures(no_shapes, mean[run], prob_best[run], regret[run], covariance[run])
        covariances = tabulated.integrate(own, _FLOOR, found, np.empty((arms, nodes)))
        tabulated.gains(covariances, own.expected, prob_best[run], gains[run])
        entropy[run] = entropy_of(prob_best[run])
        for arm in range(arms):
            own_covariance[run, arm] = covariance[run, arm, arm]


def first_grids(problem: Problem, rows: Rows) -> list[Weighed] | None:
    """Each arm's, after these rows. None if kernels cannot play from them."""
    found = []
    for number, prior in enumerate(prior_grids(problem, FAST)):
        arm, own = (
            Arm(problem, number, FAST, problem.traits.probe_contexts[:1]),
            rows.take(rows.arms == number),
        )
        grid = prior.grid._replace(log_likelihood=arm.log_likelihood(prior.grid.branch, prior.grid.z, own))
        found.append(arm.refined(arm.weighed(grid), own))
    return found if all(map(_can_be_played, found)) else None


def _can_be_played(found: Weighed) -> bool:
    return (
        found.has_mean and found.is_resolved and found.log_total > -np.inf and len(found.mass) < _MOST_CELLS
    )


def bytes_in_a_run(problem: Problem, first: list[Weighed]) -> int:
    cells = max(len(found.mass) for found in first) + _SPARE_CELLS
    return 8 * len(first) * (3 * cells + _most_nodes(problem)) * (outcomes.count(problem) + 10)


def _most_nodes(problem: Problem) -> int:
    return 256 + 8 * len(problem.arms)


class ManyGrids(ManyPosteriors):
    """They start from the grids `first`, which have seen the `rows`. The gains need `has_gains`."""

    is_exact = True

    def __init__(
        self,
        problem: Problem,
        streams: Sequence[Stream],
        outcome_streams: Sequence[Stream],
        first: list[Weighed],
        rows: Rows,
        has_gains: bool,
    ) -> None:
        super().__init__(problem, streams, outcome_streams)
        runs, arms = len(streams), len(first)
        self._arms = [Arm(problem, number, FAST, problem.traits.probe_contexts[:1]) for number in range(arms)]
        self._independent = self._arms[0].independent
        self._least = problem.traits.least_counts
        self._outcomes = outcomes.count(problem) * has_gains
        self._are_sampled = self._outcomes > 0 and not outcomes.are_listed(problem)
        self._rows = [rows] * runs
        self._recent = Recent(problem, runs)
        self._totals = (
            np.tile(Totals.of(rows, self._least).weights, (runs, 1)) if self._least is not None else None
        )

        cells = max(len(found.mass) for found in first) + _SPARE_CELLS
        self._arrays = self._blank(1, cells)
        self._counts = np.zeros((1, arms), np.int64)
        for arm, found in enumerate(first):
            self._put(0, arm, found)
        self._widen(runs, cells)
        self._counts = self._counts.repeat(runs, axis=0)
        self._lacks_outcomes = np.full((runs, arms), self._are_sampled)

        nodes, columns = _most_nodes(problem), 1 + self._outcomes
        self._bins = Bins(
            points=np.zeros((runs, nodes + 1)),
            nodes=np.zeros(runs, np.int64),
            integrands=np.zeros((runs, (2 + columns) * arms * nodes)),
            expected=np.zeros((runs, arms, columns)),
            is_tabulated=np.zeros((runs, arms), bool),
        )
        self._covariance = np.zeros((runs, arms, arms))
        self._gains = np.zeros((runs, arms))

    def _blank(self, runs: int, cells: int) -> Arrays:
        shape = runs, len(self._arms), cells
        by_node = {
            name: np.zeros((*shape, 3)) for name in ("z", "log_prior", "log_likelihood", "mean", "mass")
        }
        return Arrays(
            **by_node,
            **{name: np.zeros(shape) for name in ("below", "excess", "checked")},
            branch=np.zeros(shape, np.int64),
            of_counts=np.zeros((*shape, 3, 2 * (self._least is not None))),
            table=np.zeros((*shape, 3, OUTCOMES + self._outcomes)),
        )

    def _widen(self, runs: int, cells: int) -> None:
        """Make room for so many runs and cells. Only the cells in use are copied, and the others cost no memory."""
        wider = self._blank(runs, cells)
        used = min(self._counts.max(), self._arrays.z.shape[2])
        for new, old in zip(wider, self._arrays, strict=True):
            new[:, :, :used] = old[:, :, :used]
        self._arrays = wider

    def _put(self, run: int, arm: int, found: Weighed) -> None:
        count = self._counts[run, arm] = len(found.mass)
        if count > self._arrays.z.shape[2]:
            self._widen(len(self._counts), 2 * count)
        *arrays, of_counts, table = (array[run, arm, :count] for array in self._arrays)
        for array, values in zip(
            arrays, (*found.grid, found.mass, found.below, found.excess, found.mass[:, 1]), strict=True
        ):
            array[...] = values
        table[:, :, 0] = 1.0
        table[:, :, 1] = found.grid.mean
        values = self._arms[arm].values(found.grid.branch, found.grid.z)
        if self._least is not None:
            counts = self._least[arm] + np.array([[0.0], [1.0]])
            of_counts[...] = self._scores(arm, values, counts, self.contexts[:1]).reshape(of_counts.shape)
        self._list_outcomes(arm, values, self.contexts[run, None], table)

    def _list_outcomes(self, arm: int, values: np.ndarray, contexts: np.ndarray, table: np.ndarray) -> None:
        if self._outcomes and not self._are_sampled:
            scores = self._scores(arm, values, self.problem.tables.outcomes_of(arm), contexts)
            table[..., OUTCOMES:] = np.exp(scores).reshape(*table.shape[:-1], -1)

    def _scores(self, arm: int, values: np.ndarray, seen: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """With the axes (point, outcome), at one context or at one for each point."""
        columns = np.full((len(seen), 1), arm), seen[..., None], contexts.T[None].repeat(len(seen), axis=0)
        return self._independent.log_likelihood(values, columns)

    def look_at(self, runs: np.ndarray, contexts: np.ndarray) -> None:
        self.contexts[runs] = contexts
        arrays = self._arrays
        for arm in range(len(self._arms)):
            for piece, own, values in self._in_pieces(runs, np.full(len(runs), arm)):
                table = arrays.table[own]
                each = contexts[piece].repeat(3 * table.shape[1], axis=0)
                mean = self._independent.expected_reward(arm, values, each).reshape(table.shape[:3])
                arrays.mean[own] = table[..., 1] = np.where(
                    np.isfinite(mean), self.problem.sign * mean, np.inf
                )
                self._list_outcomes(arm, values, each, table)
                arrays.table[own] = table
        arrays.checked[runs] = 0.0
        self._follow(runs.repeat(len(self._arms)), np.tile(np.arange(len(self._arms)), len(runs)))

    def _in_pieces(self, runs: np.ndarray, arms: np.ndarray) -> Iterator[tuple[slice, tuple, np.ndarray]]:
        """For one arm of each run: a few of the runs, an index of their grids, and the parameters at those nodes."""
        cells = self._counts[runs, arms].max()
        step = max(_POINTS_AT_ONCE // (3 * cells), 1)
        for piece in (slice(start, start + step) for start in range(0, len(runs), step)):
            own = runs[piece], arms[piece], slice(cells)
            values = self._independent.values_of_many(
                arms[piece], self._arrays.branch[own], self._arrays.z[own]
            )
            yield piece, own, values

    def _grid(self, run: int, arm: int) -> Grid:
        return Grid(
            *(array[run, arm, : self._counts[run, arm]].copy() for array in self._arrays[: len(Grid._fields)])
        )

    def learn(self, runs: np.ndarray, pulls: Pulls) -> None:
        if self._least is None:
            self._recent.add(runs, pulls)
            for one in pulls.pieces(1):
                self._add_scores(runs, one)
        else:
            assert self._totals is not None
            above = pulls.values[:, :, 0] - self._least[pulls.arms]
            np.add.at(self._totals, (runs[:, None], pulls.arms), 1 - above)
            np.add.at(self._totals, (runs[:, None], pulls.arms + len(self._arms)), above)
            arms = np.ascontiguousarray(pulls.arms)
            _add_scores_of_counts(
                runs, arms, above, self._counts, self._arrays.of_counts, self._arrays.log_likelihood
            )
        arms = pulls.arms[:, 0].copy()
        if pulls.arms.shape[1] > 1:
            runs, arms = np.divmod(np.unique(runs[:, None] * len(self._arms) + pulls.arms), len(self._arms))
        self._follow(runs, arms)

    def _follow(self, runs: np.ndarray, arms: np.ndarray) -> None:
        has_changed, needs_splitting = _reweigh(
            runs, arms, self._counts, tuple(self._arrays), tuple(self._bins), self._arms[0].rounding
        )
        self._lacks_outcomes[runs[has_changed], arms[has_changed]] = self._are_sampled
        for run, arm in zip(runs[needs_splitting].tolist(), arms[needs_splitting].tolist(), strict=True):
            self._split(run, arm)

    def _add_scores(self, runs: np.ndarray, one: Pulls) -> None:
        """For one pull of each run."""
        for piece, own, values in self._in_pieces(runs, one.arms[:, 0]):
            pulls = Pulls(*(array[piece] for array in one))
            scores = self._independent.log_likelihood(values, pulls.columns(len(values) // len(pulls.arms)))
            self._arrays.log_likelihood[own] += scores.reshape(len(pulls.arms), -1, 3)

    def _split(self, run: int, arm: int) -> None:
        own = self._arms[arm]._replace(context=self.contexts[run, None])
        if self._totals is None:
            rows = self._rows[run] = Rows.joined([self._rows[run], self._recent.take(run)])
        else:
            rows = Totals.with_weights(self._least, self._totals[run])  # type: ignore[arg-type]
        rows = rows.take((rows.arms == arm) & (rows.weights != 0))
        grid = self._grid(run, arm)
        found = own.refined(own.weighed(grid), rows)
        if _can_be_played(found):
            self._put(run, arm, found)
        else:
            self.failed[run] = True

    def best_under_a_draw(self, runs: np.ndarray, random: np.ndarray) -> np.ndarray:
        return _best_under_a_draw(
            runs, self._arrays.mass, self._arrays.below, self._arrays.mean, self._counts, random
        )

    def assess(self, runs: np.ndarray) -> None:
        if self._are_sampled:
            for position, arm in np.argwhere(self._lacks_outcomes[runs]).tolist():
                self._sample_outcomes(runs[position], arm)
        arrays = tuple(self._arrays), tuple(self._bins), tuple(self.figures)
        _assess(runs, self._counts, *arrays, self._covariance, self._gains, self.failed)

    def gains(
        self, runs: np.ndarray, shares: np.ndarray, are_prob_best: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._gains[runs], (self._gains[runs] * shares).sum(axis=1)

    def _sample_outcomes(self, run: int, arm: int) -> None:
        stream = self.outcome_streams[run]
        own = run, arm, slice(self._counts[run, arm])
        branch, z, mass = self._arrays.branch[own], self._arrays.z[own], self._arrays.mass[own]
        cells = np.flatnonzero(self._arrays.excess[own])
        values = self._arms[arm].values(branch[cells], z[cells])

        def draw(count: int) -> np.ndarray:
            chosen, drawn = draw_many(mass, self._arrays.below[own], z, stream.state, count)
            return self._independent.theta(self._independent.values(arm, branch[chosen], drawn)[:, None])

        def score(rows: Rows) -> np.ndarray:
            return self._independent.log_likelihood(values, rows.columns())

        weights, signed = mass[cells].ravel(), self._arrays.mean[own][cells].ravel()
        predictive = outcomes.Predictive(
            self.problem, self.contexts[run, None], weights, draw, score, stream.rng
        )
        chances = outcomes.by_the_trapezoid_rule(predictive, arm, signed)
        if chances is None:
            chances = outcomes.by_a_sample(predictive, np.array([arm]), signed[None])
        if chances is None:
            self.failed[run] = True
        else:
            self._arrays.table[run, arm, cells, :, OUTCOMES:] = chances.reshape(len(cells), 3, -1)
        self._lacks_outcomes[run, arm] = False
        self._bins.is_tabulated[run, arm] = False

    def _of_arms(self, run: int, *arrays: np.ndarray) -> list[list[np.ndarray]]:
        return [[array[run, arm, :count] for array in arrays] for arm, count in enumerate(self._counts[run])]

    def mean_variance(self, run: int) -> np.ndarray:
        found = np.empty(len(self._arms))
        independent.mean_variance(self._covariance[run], self.figures.prob_best[run], found)
        return found

    def quantile(self, run: int, level: float) -> np.ndarray:
        arms = self._of_arms(run, self._arrays.mass, self._arrays.mean, self._arrays.excess)
        return np.array([means.quantile(*arm, level) for arm in arms])

    def population(self, run: int, stream: Callable[[int], Stream]) -> Population:
        arrays, random = self._arrays, stream(run).state
        values = []
        for arm, (branch, z, mass, below) in enumerate(
            self._of_arms(run, arrays.branch, arrays.z, arrays.mass, arrays.below)
        ):
            cells, drawn = draw_many(mass, below, z, random, DRAWS_AT_A_LOOK)
            values.append(self._independent.values(arm, branch[cells], drawn))
        return Population.of(self.problem, self._independent.theta(np.stack(values, axis=1)))

    def draws(self, run: int, count: int, random: np.ndarray) -> np.ndarray:
        arms = self._of_arms(run, self._arrays.mass, self._arrays.below, self._arrays.mean)
        return np.array([draw_many(mass, below, mean, random, count)[1] for mass, below, mean in arms]).T
