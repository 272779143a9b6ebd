"""The figures of `information.sampled.estimator`, for few arms and few particles, from one pass over the particles.

Each particle falls in a *cell*, by its block of the jackknife and its best arm. Every figure, and each replicate of
it, is a function of sums over those cells.

Indexes are cast to np.uint64, so that Numba does not test them for a sign.
"""

from typing import NamedTuple

import numpy as np

from bayesband.information import jackknife
from bayesband.information.exact.divergences import weigh_divergences
from bayesband.information.ratio import is_above_ceiling, ratio_ceiling
from bayesband.information.sampled import estimator
from bayesband.information.sampled.assessment import BLOCKS_IN_A_RUN
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick_highest

_REPLICATES = BLOCKS_IN_A_RUN + 1


class Sums(NamedTuple):
    """With the runs as a first axis. A *group* is one of the arms that are best under some particle.

    Attributes
    ----------
    cells
        Each particle's: its block, counted from 1, times the number of groups, plus its group.
    groups, winners
        The number of groups, and the arm of each.
    shares, gains
        α and the latest gains, with the axes (replicate, arm).
    totals
        Each replicate's total weight.
    joint
        E[μ_a·1{A* = b}], with the axes (replicate and group, arm), at the start of a flat array.
    """

    cells: np.ndarray
    groups: np.ndarray
    winners: np.ndarray
    shares: np.ndarray
    gains: np.ndarray
    totals: np.ndarray
    joint: np.ndarray

    @classmethod
    def blank(cls, runs: int, particles: int, arms: int) -> "Sums":
        cells, groups, winners = (
            np.zeros(shape, np.int64) for shape in ((runs, particles), runs, (runs, arms))
        )
        shares, gains = np.zeros((2, runs, _REPLICATES, arms))
        joint = np.zeros((runs, _REPLICATES * arms * arms))
        return cls(cells, groups, winners, shares, gains, np.zeros((runs, _REPLICATES)), joint)


@kernel(allocates=False, entry=True)
def regroup(runs: np.ndarray, means: np.ndarray, random: np.ndarray, best: np.ndarray) -> None:
    for run in runs:
        for particle in range(means.shape[1]):
            best[run, particle] = pick_highest(random[run], means[run, particle])


@kernel(allocates=False, inline=True, sums=True)
def _fill_replicated(
    weights: np.ndarray, table: np.ndarray, cells: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    """Each group's weighted sums of a table, replicated. `out` has the axes (replicate and group, column)."""
    groups, columns = len(out) // _REPLICATES, table.shape[1]
    by_block = out.reshape(_REPLICATES, groups * columns)
    by_block.fill(0.0)
    for particle in range(len(weights)):
        cell, weight = np.uint64(cells[particle]), weights[particle]
        for column in range(columns):
            out[cell, column] += weight * table[particle, column]
    for block in range(1, _REPLICATES):
        for term in range(groups * columns):
            by_block[0, term] += by_block[block, term]
    for block in range(1, _REPLICATES):
        scale = 1 / totals[block]
        for term in range(groups * columns):
            by_block[block, term] = (by_block[0, term] - by_block[block, term]) * scale


@kernel(allocates=False, inline=True)
def _fill_cells(weights: np.ndarray, best: np.ndarray, sums: Sums, run: int, group_of: np.ndarray) -> None:
    """The cells, the groups and the shares. `group_of` is scratch."""
    cells, shares, totals = sums.cells[run], sums.shares[run], sums.totals[run]
    arms = shares.shape[1]
    for replicate in range(_REPLICATES):
        for arm in range(arms):
            shares[replicate, arm] = 0.0
    running, block = 0.0, 1
    for particle in range(len(weights)):
        while block < BLOCKS_IN_A_RUN and running >= block * (1 / BLOCKS_IN_A_RUN) - 1e-9:
            block += 1
        running += weights[particle]
        cells[particle] = block
        shares[block, np.uint64(best[particle])] += weights[particle]
    groups = 0
    for arm in range(arms):
        for block in range(1, _REPLICATES):
            shares[0, arm] += shares[block, arm]
        group_of[arm] = groups * (shares[0, arm] > 0)
        sums.winners[run, groups] = arm
        groups += shares[0, arm] > 0
    sums.groups[run] = groups
    for particle in range(len(weights)):
        cells[particle] = cells[particle] * groups + group_of[np.uint64(best[particle])]
    for replicate in range(_REPLICATES - 1, -1, -1):
        totals[replicate] = 1e-300
        for arm in range(arms):
            left = shares[0, arm] - shares[replicate, arm] * (replicate > 0)
            shares[replicate, arm] = left if left > 1e-9 * shares[0, arm] else 0.0
            totals[replicate] += shares[replicate, arm]
        for arm in range(arms):
            shares[replicate, arm] /= totals[replicate]


@kernel(sums=True, entry=True)
def assess(
    runs: np.ndarray, weights: np.ndarray, means: np.ndarray, best: np.ndarray, arrays: tuple, figures: tuple
) -> None:
    """Fill in the `Sums` and the `Figures`. `means` has the axes (run, particle, arm)."""
    sums = Sums(*arrays)
    mean, prob_best, regret, own_covariance, entropy = figures
    arms = means.shape[2]
    group_of = np.empty(arms, np.int64)
    for run in runs:
        _fill_cells(weights[run], best[run], sums, run, group_of)
        groups = sums.groups[run]
        joint = sums.joint[run, : _REPLICATES * groups * arms].reshape(-1, arms)
        _fill_replicated(weights[run], means[run], sums.cells[run], sums.totals[run], joint)
        _fill_figures(
            joint[:groups],
            sums.winners[run],
            sums.shares[run, 0],
            mean[run],
            regret[run],
            own_covariance[run],
        )
        for arm in range(arms):
            prob_best[run, arm] = sums.shares[run, 0, arm]
        estimator.clear_rounding(regret[run], mean[run], prob_best[run])
        entropy[run] = estimator.corrected_entropy(sums.shares[run], float(arms))


@kernel(allocates=False, entry=True)
def _fill_figures(
    joint: np.ndarray,
    winners: np.ndarray,
    alpha: np.ndarray,
    mean: np.ndarray,
    regret: np.ndarray,
    own_covariance: np.ndarray,
) -> None:
    """For one replicate."""
    highest = 0.0
    for arm in range(len(mean)):
        mean[arm] = own_covariance[arm] = 0.0
        for group in range(len(joint)):
            mean[arm] += joint[group, arm]
    for group in range(len(joint)):
        arm = winners[group]
        highest += joint[group, arm]
        own_covariance[arm] = joint[group, arm] - alpha[arm] * mean[arm]
    for arm in range(len(mean)):
        regret[arm] = highest - mean[arm]


@kernel(allocates=False, inline=True, sums=True)
def _fill_terms(
    joint: np.ndarray,
    alpha: np.ndarray,
    chances: np.ndarray,
    inverses: np.ndarray,
    weights: np.ndarray,
    changes: np.ndarray,
) -> None:
    """From P(A* = b, y), replicated: P(y), and α(b)·P(y) with the share by which P(A* = b, y) differs from it."""
    groups, columns = len(joint) // _REPLICATES, joint.shape[1]
    for replicate in range(_REPLICATES):
        first = replicate * groups
        for column in range(columns):
            chances[replicate, column] = 0.0
        for cell in range(first, first + groups):
            for column in range(columns):
                chances[replicate, column] += joint[cell, column]
        for column in range(columns):
            inverses[column] = 1 / chances[replicate, column] if chances[replicate, column] > 1e-100 else 0.0
        for cell in range(first, first + groups):
            scale = 1 / alpha[cell] if alpha[cell] > 1e-100 else 0.0
            for column in range(columns):
                weights[cell, column] = alpha[cell] * chances[replicate, column]
                changes[cell, column] = joint[cell, column] * scale * inverses[column] - 1


@kernel(sums=True, entry=True)
def gains(
    runs: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray,
    arrays: tuple,
    shares: np.ndarray,
    are_prob_best: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """After `assess`: the gains of the arms that have a share, and I_t.

    `tables` holds p(y | θ), with the axes (run, arm, particle, outcome). With no outcomes, a pull is a success or a
    failure, and the mean reward is plus or minus its chance.
    """
    sums = Sums(*arrays)
    _, arms, _, outcomes = tables.shape
    each, whole = np.zeros(shares.shape), np.zeros(len(runs))
    for position, run in enumerate(runs):
        groups = sums.groups[run]
        replicated = sums.gains[run]
        replicated[:] = 0.0
        if groups == 1:
            continue
        cells = _REPLICATES * groups
        alpha = np.empty(cells)
        for replicate in range(_REPLICATES):
            for group in range(groups):
                alpha[replicate * groups + group] = sums.shares[run, replicate, sums.winners[run, group]]
        wanted = np.flatnonzero(shares[position])
        width = outcomes or 2
        joint = np.empty((cells, len(wanted) * width))
        terms, changes = np.empty_like(joint), np.empty_like(joint)
        of_one = np.empty((cells, outcomes))
        for place, arm in enumerate(wanted):
            if outcomes:
                _fill_replicated(weights[run], tables[run, arm], sums.cells[run], sums.totals[run], of_one)
                for cell in range(cells):
                    for outcome in range(outcomes):
                        joint[cell, place * width + outcome] = of_one[cell, outcome]
            else:
                of_means = sums.joint[run, arm::arms]
                for cell in range(cells):
                    joint[cell, 2 * place] = success = abs(of_means[cell])
                    joint[cell, 2 * place + 1] = alpha[cell] - success
        chances = np.empty((_REPLICATES + 1, joint.shape[1]))
        _fill_terms(joint, alpha, chances, chances[-1], terms, changes)
        weigh_divergences(terms.ravel(), changes.ravel())
        for replicate in range(_REPLICATES):
            first = replicate * groups
            for cell in range(first + 1, first + groups):
                for column in range(terms.shape[1]):
                    terms[first, column] += terms[cell, column]
            for place, arm in enumerate(wanted):
                gain, total = 0.0, 1e-300
                for column in range(place * width, (place + 1) * width):
                    gain += terms[first, column]
                    total += chances[replicate, column]
                replicated[replicate, arm] = gain / total
        if are_prob_best:
            whole[position] = estimator.policy_gain(sums.shares[run], replicated)
        else:
            whole[position] = estimator.policy_gain(shares[position : position + 1], replicated)
            for action, gain in enumerate(jackknife.corrected_positive(replicated)):
                each[position, action] = gain
    return each, whole


def is_surely_above_the_ceiling(
    sums: Sums, run: int, shares: np.ndarray, are_prob_best: bool, sign: float
) -> bool:
    """After `gains`. It is the test of `recorders.Ceiling`."""
    alphas = sums.shares[run]
    groups, arms = sums.groups[run], alphas.shape[1]
    joints = sums.joint[run, : _REPLICATES * groups * arms].reshape(_REPLICATES, groups, arms)
    means, regrets, covariances = np.empty((3, *alphas.shape))
    for joint, *figures in zip(joints, alphas, means, regrets, covariances, strict=True):
        _fill_figures(joint, sums.winners[run], *figures)
    ceilings = np.array([ratio_ceiling(*each, sign) for each in zip(alphas, means, covariances, strict=True)])
    replicated = alphas if are_prob_best else shares[None]
    regret = (replicated * regrets).sum(axis=1)
    error = jackknife.standard_error(regret**2 - ceilings * (replicated * sums.gains[run]).sum(axis=1))
    gain = estimator.policy_gain(replicated, sums.gains[run])
    return is_above_ceiling(regret[0], gain, ceilings[0], float(error))
