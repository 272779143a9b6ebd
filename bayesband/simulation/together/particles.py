"""Many runs' particles. Between renewals, kernels that know no model play from tables of each particle's values."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesband.core.posterior import Points, Population
from bayesband.core.rows import Rows
from bayesband.information import jackknife
from bayesband.information.means import DrawnMeans
from bayesband.information.sampled import estimator
from bayesband.information.sampled.assessment import BLOCKS_IN_A_RUN
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick, pick_highest, uniform
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import systematic
from bayesband.posteriors.smc import sampler
from bayesband.posteriors.smc.modes.review import review_modes
from bayesband.posteriors.smc.passes import Moved, settle
from bayesband.posteriors.smc.posterior import SequentialMonteCarlo
from bayesband.posteriors.smc.sampler import ByRun, Cloud, Factor
from bayesband.posteriors.smc.target import Target, flat
from bayesband.posteriors.smc.tuning import Tuning
from bayesband.simulation.together import estimates, outcomes
from bayesband.simulation.together.histories import CountHistories, RowHistories
from bayesband.simulation.together.posteriors import ManyPosteriors, Pulls, add_score_of_a_count

_RENEW_BELOW = 0.3
_LEAST_SHARE = 0.18  # Of the particles, that a step of tempering leaves effective.
_POINTS_AT_ONCE = 4096


def particles_in_a_run(problem: Problem, asked: int | None) -> int:
    """For each value of the switches. A gain's bias grows as the arms squared, and a frame's with the entries."""
    switches = problem.density.switches.count if problem.density.switches else 1
    blocks = max(len(problem.arms) ** 2 / 80, problem.density.size / 12)
    usual = 128 * int(np.clip(math.ceil(blocks), 2, 32))
    return sampler.for_each_switch(asked or usual, switches)


@kernel(sums=True, entry=True)
def _reweight(
    runs: np.ndarray, likelihood: np.ndarray, weights: np.ndarray, boosts: np.ndarray, waits: np.ndarray
) -> None:
    """Multiply each run's weights by its likelihood. If its effective sample size falls too low, it `waits` instead."""
    new = np.empty(weights.shape[1])
    for position, run in enumerate(runs):
        total = 0.0
        for particle in range(len(new)):
            new[particle] = weights[run, particle] * likelihood[position, particle]
            total += new[particle]
        for particle in range(len(new)):
            new[particle] *= 1 / total
        waits[position] |= not total > 1e-100 or sampler.is_worn(new, boosts[run], _RENEW_BELOW)
        for particle in range(0 if waits[position] else len(new)):
            weights[run, particle] = new[particle]


def least_counts(problem: Problem) -> np.ndarray | None:
    """With the axes (arm, outcome), if the log likelihood is a sum over the outcomes, and affine in each."""
    if problem.traits.least_counts is not None:
        return problem.traits.least_counts[:, None]
    outcomes = problem.outcomes
    low, high, whole = outcomes.limits
    are_trials = whole.all() and (high - low == 1).all() and low.shape[1] == len(outcomes.channels) > 1
    return low * 1.0 if are_trials and outcomes.are_independent and not problem.contexts.size else None


def _rows_of_counts(least: np.ndarray) -> Rows:
    """Each outcome alone, at its least count and at the next, for each arm."""
    arms, count = least.shape
    values = np.full((count, 2, arms, count), np.nan)
    for outcome in range(count):
        values[outcome, :, :, outcome] = least[:, outcome] + [[0], [1]]
    return Rows.once(np.tile(np.arange(arms), 2 * count), values.reshape(-1, count), np.empty((1, 0)))


@kernel(entry=True)
def _scores_of_counts(runs: np.ndarray, arms: np.ndarray, above: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`table` has the log likelihoods of `_rows_of_counts`, with the axes (run, outcome, which, arm, particle)."""
    scores = np.zeros((len(runs), table.shape[4]))
    for position, run in enumerate(runs):
        for pull, arm in enumerate(arms[position]):
            for outcome, count in enumerate(above[position, pull]):
                if not np.isnan(count):
                    own = table[run, outcome]
                    add_score_of_a_count(own[0, arm], own[1, arm], count, scores[position])
    return scores


@kernel(entry=True)
def _best_under_a_draw(
    runs: np.ndarray, weights: np.ndarray, means: np.ndarray, random: np.ndarray
) -> np.ndarray:
    return np.array([pick_highest(random[run], means[run, pick(random[run], weights[run])]) for run in runs])


@kernel(entry=True)
def _drawn(weights: np.ndarray, count: int, random: np.ndarray) -> np.ndarray:
    below = np.cumsum(weights)
    return np.array([np.searchsorted(below, uniform(random) * below[-1]) for _ in range(count)])


class ManyParticles(ManyPosteriors):
    """`start` is a live posterior that each run takes its own particles from. With none, they come from the prior."""

    is_exact = False

    def __init__(
        self,
        problem: Problem,
        streams: Sequence[Stream],
        outcome_streams: Sequence[Stream],
        settings: Any,
        start: SequentialMonteCarlo | None,
    ) -> None:
        super().__init__(problem, streams, outcome_streams)
        runs, arms = len(streams), len(problem.arms)
        self._settings = settings
        self._switches = problem.density.switches.count if problem.density.switches else 1
        self._count = particles_in_a_run(problem, settings.particles)
        self._generators = [rng for each in streams for rng in each.rng.spawn(self._switches)]
        self._random = np.array([each.state for each in streams])
        rows = start.history() if start else problem.observed.emptied()
        kind = RowHistories if problem.traits.least_counts is None else CountHistories
        self._histories = kind(problem, rows, runs)
        self._rounds = np.full(runs, rows.weights.sum())
        self._since_renewal = np.zeros(runs)
        self._was_surprised = np.zeros(runs, bool)

        cloud = self._first_cloud(start)
        self._tuning = cloud.tuning
        self._z, self._weights, self._boosts = map(np.ascontiguousarray, cloud.by_run(self._switches))
        size = self._weights.shape[1]
        self._scores = np.zeros((runs, size))  # Of the pulls that wait.
        self._theta = np.empty((problem.parameters.size, runs, size))
        self._means = np.empty((runs, size, arms))
        self._best = np.empty((runs, size), np.int64)
        self._least = least_counts(problem)
        self._of_counts = np.empty((runs, 0 if self._least is None else self._least.shape[1], 2, arms, size))
        self._judged: dict[
            Problem, tuple[np.ndarray, np.ndarray]
        ] = {}  # Other means, and whose are up to date.
        self._sums = estimates.Sums.blank(runs, size, arms)
        self._tables = np.zeros((runs, arms, size, outcomes.count(problem)))
        self._has_table = np.zeros((runs, arms), bool)
        self._adopt(np.arange(runs))

    def _first_cloud(self, start: SequentialMonteCarlo | None) -> Cloud:
        runs = len(self.streams)
        if start is None:
            clouds = [sampler.from_the_prior(self.problem, self._count, each.rng) for each in self.streams]
            z = np.concatenate([cloud.z for cloud in clouds], axis=1)
            return Cloud(
                z,
                np.vstack([cloud.log_weights for cloud in clouds]),
                Tuning.first(z.shape[1]),
            )
        z, log_weights, tuning = start.cloud()
        totals = np.logaddexp.reduce(log_weights, axis=1, keepdims=True)
        weights = np.exp(log_weights - totals)
        which = np.tile(np.arange(self._switches), runs)
        target = self._target(start.history(), np.arange(runs))
        moved = self._move(target, z[:, which], weights[which], tuning.of(which), self._generators, False)
        return Cloud(moved.z, totals[which].repeat(self._count, axis=1), moved.tuning)

    def _target(self, rows: Rows, runs: np.ndarray) -> Target:
        switches = np.tile(np.arange(self._switches), len(runs)) if self._switches > 1 else None
        return Target(self.problem, rows, 1.0, switches)

    def _move(
        self,
        target: Target,
        z: np.ndarray,
        weights: np.ndarray,
        tuning: Tuning,
        generators: Any,
        thorough: Any,
    ) -> Moved:
        return settle(
            target, z, weights, self._count, tuning, self._settings.moves, generators, thorough=thorough
        )

    def _in_pieces(self, runs: np.ndarray) -> list[slice]:
        step = max(_POINTS_AT_ONCE // self._weights.shape[1], 1)
        return [slice(start, start + step) for start in range(0, len(runs), step)]

    def _adopt(self, runs: np.ndarray) -> None:
        """Fill in what depends on the runs' new particles."""
        for some in (runs[piece] for piece in self._in_pieces(runs)):
            theta = self.problem.density.constrain(flat(self._z[:, some]))
            self._theta[:, some] = theta.T.reshape(len(self._theta), len(some), -1)
            if self._least is not None:
                scores = self.problem.log_likelihood(theta, _rows_of_counts(self._least))
                by_run = scores.T.reshape(*self._of_counts.shape[1:4], len(some), -1)
                self._of_counts[some] = np.moveaxis(by_run, 3, 0)
        self.look_at(runs, self.contexts[runs])

    def look_at(self, runs: np.ndarray, contexts: np.ndarray) -> None:
        self.contexts[runs] = contexts
        self._fill_means(self.problem, runs, self._means)
        estimates.regroup(runs, self._means, self._random, self._best)
        self._has_table[runs] = False
        for _, is_current in self._judged.values():
            is_current[runs] = False

    def _fill_means(self, judged: Problem, runs: np.ndarray, means: np.ndarray) -> None:
        size = self._weights.shape[1]
        for some in (runs[piece] for piece in self._in_pieces(runs)):
            own = self.contexts[some].repeat(size, axis=0) if self.contexts.size else self.contexts[:1]
            means[some] = judged.means(flat(self._theta[:, some]), own).reshape(len(some), size, -1)

    def _log_likelihood(self, runs: np.ndarray, pulls: Pulls) -> np.ndarray:
        """With the axes (run, particle)."""
        if self._least is not None:
            above = np.ascontiguousarray(pulls.values - self._least[pulls.arms])
            return _scores_of_counts(runs, np.ascontiguousarray(pulls.arms), above, self._of_counts)
        size = self._weights.shape[1]
        scores = np.zeros((len(runs), size))
        if self.problem.traits.has_whole_outcomes and size * pulls.arms.shape[1] > _POINTS_AT_ONCE:
            for position, run in enumerate(runs):  # Many pulls are then alike.
                rows = Rows.once(*(array[position] for array in pulls)).distinct()
                scores[position] = self.problem.total_log_likelihood(self._theta[:, run].T, rows)
            return scores
        for piece in self._in_pieces(runs):
            theta = flat(self._theta[:, runs[piece]])
            for some in Pulls(*(array[piece] for array in pulls)).pieces(16):
                scores[piece] += (
                    self.problem.log_likelihood_of_columns(theta, some.columns(size))
                    .sum(axis=1)
                    .reshape(-1, size)
                )
        return scores

    def learn(self, runs: np.ndarray, pulls: Pulls) -> None:
        count = pulls.arms.shape[1]
        self._rounds[runs] += count
        self._since_renewal[runs] += count
        since = self._since_renewal[runs]
        waits = sampler.is_stale(since, self._rounds[runs], self._count) | (
            since >= (self._settings.refit_every or np.inf)
        )
        scores = self._log_likelihood(runs, pulls)
        likelihood = scores - scores.max(axis=1, keepdims=True, initial=-1e300)
        _reweight(runs, np.exp(likelihood, out=likelihood), self._weights, self._boosts, waits)
        self._histories.add(runs, pulls, waits)
        self._scores[runs[waits]] = scores[waits]
        self.waiting[runs[waits]] = True

    def renew(self) -> None:
        with np.errstate(divide="ignore"):
            waiting = np.flatnonzero(self.waiting)
            is_lost = (np.log(self._weights[waiting]) + self._scores[waiting]).max(axis=1) == -np.inf
        self.failed[waiting[is_lost]] = True
        self.waiting[:] = False
        for runs, rows, new in self._histories.settle(waiting[~is_lost]):
            self._temper(runs, rows, new)
        self._since_renewal[waiting] = 0
        self._adopt(waiting[~is_lost])

    def _temper(self, runs: np.ndarray, rows: Rows, new: np.ndarray) -> None:
        """`rows` have the runs as a last axis, with the weights that the particles know; `new` are those that wait."""
        of_run = np.arange(len(runs)).repeat(self._switches)
        populations = (runs[:, None] * self._switches + np.arange(self._switches)).ravel()
        rows, new = rows.of_populations(of_run), new[:, of_run]

        def target(powers: np.ndarray) -> Target:
            return self._target(rows._replace(weights=rows.weights + new * powers), runs)

        def rescore(which: np.ndarray, z: np.ndarray) -> np.ndarray:
            own = rows._replace(weights=new).of_populations(which)
            return self.problem.density.log_likelihood_by_arm(own, self._count)(z).sum(axis=0)

        cloud = Cloud.of(
            ByRun(self._z[:, runs], self._weights[runs], self._boosts[runs]), self._tuning.of(populations)
        )
        factor = Factor(sampler.in_populations(self._scores[runs], self._switches), target, rescore)
        generators = [self._generators[each] for each in populations.tolist()]
        cloud, report = sampler.temper(cloud, factor, _LEAST_SHARE, self._move, generators)
        self._tuning.put(populations, cloud.tuning)
        self._z[:, runs], self._weights[runs], self._boosts[runs] = cloud.by_run(self._switches)
        self.failed[runs] |= report.has_failed.reshape(len(runs), -1).any(axis=1)
        self._was_surprised[runs] |= (report.steps > sampler.FEW_STEPS).reshape(len(runs), -1).any(axis=1)

    def review(self, runs: np.ndarray, is_wary: bool) -> None:
        """A run whose posterior has other modes fails. Alone, it is watched for them from the start."""
        for run in runs[self._was_surprised[runs] | is_wary].tolist():
            rng = self.streams[run].rng
            weights = sampler.in_populations(self._weights[run, None], self._switches)
            heaviest = weights.sum(axis=1).argmax(keepdims=True)
            z = sampler.in_populations(self._z[:, run, None], self._switches)[:, heaviest[0]]
            target = self._target(self._histories.of_run(run), np.array([run])).of(heaviest)
            found = review_modes(
                target, z.T[systematic(weights[heaviest[0]], self._count, rng)], False, 0, rng
            )
            self.failed[run] = found.z is not None

    def best_under_a_draw(self, runs: np.ndarray, random: np.ndarray) -> np.ndarray:
        return _best_under_a_draw(runs, self._weights, self._means, random)

    def assess(self, runs: np.ndarray) -> None:
        estimates.assess(runs, self._weights, self._means, self._best, tuple(self._sums), tuple(self.figures))

    def gains(
        self, runs: np.ndarray, shares: np.ndarray, are_prob_best: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._tables.size:
            is_missing = (shares > 0) & ~self._has_table[runs]
            is_missing &= self.figures.prob_best[runs].max(axis=1, keepdims=True) < 1
            todo = np.flatnonzero(is_missing.any(axis=1))
            if outcomes.are_listed(self.problem):
                self._list_outcomes(runs[todo], self._tables)
            else:
                for position in todo:
                    self._sample_outcomes(runs[position], np.flatnonzero(is_missing[position]), self._tables)
        sums = tuple(self._sums)
        return estimates.gains(runs, self._weights, self._tables, sums, shares, are_prob_best)

    def _list_outcomes(self, runs: np.ndarray, tables: np.ndarray) -> None:
        _, size, arms = self._means.shape
        for some in (runs[piece] for piece in self._in_pieces(runs)):
            contexts = (
                self.contexts[some].repeat(size, axis=0)
                if self.problem.traits.has_contexts
                else self.contexts[:1]
            )
            table = self.problem.tables.listed(flat(self._theta[:, some]), np.arange(arms), contexts)
            tables[some] = table.T.reshape(arms, -1, len(some), size).transpose(2, 0, 3, 1)
        self._has_table[runs] = True

    def _sample_outcomes(self, run: int, arms: np.ndarray, tables: np.ndarray) -> None:
        rng = self.outcome_streams[run].rng
        theta, weights, context = self._theta[:, run].T, self._weights[run], self.contexts[run, None]

        def draw(count: int) -> np.ndarray:
            return theta[systematic(weights, count, rng)]

        score = functools.partial(self.problem.log_likelihood, theta)
        predictive = outcomes.Predictive(self.problem, context, weights, draw, score, rng)
        if (found := outcomes.by_a_sample(predictive, arms, self._means[run].T[arms])) is None:
            self.failed[run] = True
        else:
            tables[run, arms] = found
        self._has_table[run, arms] = True

    def mean_variance(self, run: int) -> np.ndarray:
        weights = self._weights[run]
        edges = jackknife.block_edges(weights, BLOCKS_IN_A_RUN)
        groups = estimator.Groups(weights, self._best[run], self._means.shape[2], edges)
        return estimator.mean_variance(groups, self._means[run] - self.figures.mean[run])

    def quantile(self, run: int, level: float) -> np.ndarray:
        order = self._means[run].T.argsort(axis=1)
        below = self._weights[run][order].cumsum(axis=1)
        arms = np.arange(len(order))
        ranks = (below < max(level, 1e-300) * below[:, -1:]).sum(axis=1)
        return self._means[run, order[arms, ranks], arms]

    def draws(self, run: int, count: int, random: np.ndarray) -> np.ndarray:
        return self._means[run, _drawn(self._weights[run], count, random)]

    def population(self, run: int, stream: Callable[[int], Stream]) -> Population:
        return Population(Points(self.problem, self._theta[:, run].T), self._weights[run])

    def drawn_means(
        self, runs: np.ndarray, judged: Problem | None, drawn: Callable[[int], Population]
    ) -> DrawnMeans:
        if judged is None:
            return DrawnMeans(self._means[runs], self._weights[runs])
        if judged not in self._judged:
            self._judged[judged] = np.empty_like(self._means), np.zeros(len(self._means), bool)
        means, is_current = self._judged[judged]
        self._fill_means(judged, runs[~is_current[runs]], means)
        is_current[runs] = True
        return DrawnMeans(means[runs], self._weights[runs])

    def is_surely_above_the_ceiling(self, run: int, shares: np.ndarray, are_prob_best: bool) -> bool:
        return estimates.is_surely_above_the_ceiling(
            self._sums, run, shares, are_prob_best, self.problem.sign
        )
