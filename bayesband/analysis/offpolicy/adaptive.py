"""The adaptively weighted estimate of Hadad, Hirshberg, Zhan, Wager and Athey (2021).

Where the logged probability p decays, as under Thompson sampling with no floor, a few late rounds make up most of the
variance of an inverse-probability mean, which is then far from Normal. Weights h ≈ √p give every round the same
variance again.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayesband.analysis.offpolicy.rounds import Fit, Rounds, Target, effective_size, posterior_means
from bayesband.core.actions import Listed
from bayesband.history.history import Revision
from bayesband.numerics.weights import ratio

_LEAST_SIZE = 100  # Pulls, to judge the trend of a probability by.
_LEAST_PULLS_IN_A_CELL = 10
_MOST_STRATA = 32
_REFITS = (1 / 8, 1 / 2)  # The shares of the rounds after which the model is fitted again.
_DECAY = 4  # A probability has decayed once it has fallen by this factor.
_LEAST_SCATTER = 0.1  # In the log of a probability.


class Cells(NamedTuple):
    """Rounds that estimate the same mean reward: those of one action, and of one context if there are few.

    Attributes
    ----------
    of_round, shares
        Each round's cell, and the share of all pulls that the target gives to each cell.
    hold_the_context
        Whether a cell's rounds all have the same context. Its mean then needs no model.
    """

    of_round: np.ndarray
    shares: np.ndarray
    hold_the_context: bool

    @classmethod
    def of(cls, rounds: Rounds, target: Target) -> "Cells":
        width = target.shares.shape[1] + 1  # The last stands for the actions that are not listed.

        def within(strata: np.ndarray, hold_the_context: bool) -> "Cells":
            count = strata.max() + 1
            pulls = scipy.sparse.coo_array(
                (rounds.pulls, (strata, target.of_round)), (count, len(target.shares))
            )
            shares = np.column_stack([pulls @ target.shares, np.zeros(count)]) / rounds.pulls.sum()
            return cls(strata * width + rounds.actions % width, shares.ravel(), hold_the_context)

        if len(rounds.contexts) <= _MOST_STRATA:
            cells = within(rounds.context_of, True)
            if (
                len(rounds.contexts) == 1
                or cells.total(rounds.pulls)[cells.shares > 0].min() >= _LEAST_PULLS_IN_A_CELL
            ):
                return cells
        return within(np.zeros_like(rounds.context_of), False)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_round, values, len(self.shares))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each cell; 0 for one with no weight."""
        return ratio(self.total(weights * values), self.total(weights))

    def normalised(self, weights: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """The weight of one pull in each round, scaled so that a cell's pulls add up to its share."""
        return weights * ratio(self.shares, self.total(pulls * weights))[self.of_round]


class Chances(NamedTuple):
    """For each round, a probability of its action that was known before the round.

    Attributes
    ----------
    have_decayed
        Whether they fell by the factor `_DECAY` in one of the target's cells, and did not settle at a floor.
    follow_time
        Whether the logged probabilities change, and with time alone.
    """

    values: np.ndarray
    have_decayed: bool
    follow_time: bool


def predictable_chances(rounds: Rounds, cells: Cells, weights: np.ndarray, actions: int) -> Chances:
    """A round's own probability where that depends on time alone, and otherwise an average over earlier rounds.

    A weight that depended on the round's context would tilt the mix of contexts. The average is Σ w / Σ (w / p) over
    the later half of the cell's earlier rounds, which estimates the variance proxy of Zhan, Hadad, Hirshberg and Athey
    (2021) without the probabilities of the actions that were not played. A cell's first round takes the chance
    of a uniform choice among the `actions`.
    """
    values = np.ones(len(weights))
    have_decayed = have_changed = False
    are_own = cells.hold_the_context
    order = rounds.in_order()
    order = order[np.argsort(cells.of_round[order], kind="stable")]
    for cell in np.split(order, np.flatnonzero(np.diff(cells.of_round[order])) + 1):
        have_changed |= bool(np.ptp(np.log(rounds.chances[cell])) > 1e-3)
        if not len(rows := cell[weights[cell] > 0]):
            continue
        chances = rounds.chances[rows]
        mass = rounds.pulls[rows] * weights[rows]
        if cells.hold_the_context and not _jump_about(chances):
            values[rows] = chances
        else:
            are_own = False
            rank = np.arange(len(rows))
            sums = np.cumsum(np.pad([mass, mass / chances], ((0, 0), (1, 0))), axis=1)
            values[rows] = ratio(*(sums[:, rank] - sums[:, rank // 2]))
            values[rows[0]] = 1 / actions
            # At first, the average is too noisy to judge by.
            rows, mass = rows[_LEAST_SIZE:], mass[_LEAST_SIZE:]
        have_decayed |= _decay(values[rows], rounds.pulls[rows], mass)
    return Chances(values, have_decayed, have_changed and are_own)


def _jump_about(chances: np.ndarray) -> bool:
    """Whether they seem to depend on a context that is not in the history, and not just on time.

    Scatter of variance v about a trend or a random walk gives successive differences the covariance -v. It counts if
    it is clear of chance, and more than the error of a probability that was estimated from draws.
    """
    changes = np.diff(np.log(chances))
    products = changes[1:] * changes[:-1]
    return bool(-products.sum() > max(3 * np.linalg.norm(products), _LEAST_SCATTER**2 * len(products)))


def _decay(chances: np.ndarray, pulls: np.ndarray, mass: np.ndarray) -> bool:
    """`mass` is how many of the log's pulls each round stands for. A floor holds for half of them."""
    if not (np.maximum.accumulate(chances) > _DECAY * chances).any():
        return False
    is_lowest = chances < 1.25 * chances.min()
    return not (mass @ is_lowest > mass.sum() / 2 and pulls @ is_lowest >= _LEAST_SIZE)


def estimate(
    fit: Fit,
    actions: Listed,
    rounds: Rounds,
    target: Target,
    cells: Cells,
    weights: np.ndarray,
) -> tuple[float, float, float]:
    """The value, its standard error and its effective size, for the `weights` h·w.

    A cell's mean is Q = Σ h·w·s / Σ h·w over its rounds, and the value is the target's mix of these. The score s is the
    reward, less the model's prediction at the round's context, plus its mean prediction for the cell. Hadad and others
    divide by Σ h over all rounds, which needs the probabilities of unplayed actions; Σ h·w has the same expectation.
    """
    pulls = rounds.pulls
    count = pulls.sum()
    each = cells.normalised(weights, pulls)
    if cells.hold_the_context:
        scores, predicted = rounds.rewards, np.zeros(len(pulls))
    else:
        scores, predicted = _scores(fit, actions, rounds, target, cells, each)
    means = cells.mean(scores, pulls * weights)
    value = cells.shares @ means

    # With rare rewards, the few pulls of great weight usually show none, and so hide their variance. So a cell's is at
    # least what its unweighted pulls show, counted with one pull of the whole log's variance.
    def squares_about(centres: np.ndarray) -> np.ndarray:
        return pulls * ((scores - centres) ** 2 + rounds.variances)

    plain = cells.mean(scores, pulls)[cells.of_round]
    overall = squares_about(pulls @ scores / count).sum() / count
    unweighted = ratio(cells.total(squares_about(plain)) + overall, cells.total(pulls))
    of_rewards = np.maximum(
        cells.total(each**2 * squares_about(means[cells.of_round])), cells.total(pulls * each**2) * unweighted
    )

    # The log's contexts, and the target's shares at them, are a sample too.
    by_action = means.reshape(-1, actions.count + 1)[:, :-1]
    strata = cells.of_round // (actions.count + 1)
    earned = (target.shares @ by_action.T)[target.of_round, strata] + predicted
    of_contexts = pulls @ (earned - value) ** 2 / count**2
    return value, np.sqrt(of_rewards.sum() + of_contexts), effective_size(rounds, each)


def _scores(
    fit: Fit,
    actions: Listed,
    rounds: Rounds,
    target: Target,
    cells: Cells,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each round's score, from a model of earlier rounds; and the target's prediction there, less its mean."""
    order = rounds.in_order()
    shares = target.shares[target.of_round]
    scores = rounds.rewards.copy()
    predicted = np.zeros(len(scores))
    earlier = fit.blank()
    # The first block has no model, and keeps its rewards as they are.
    blocks = np.split(order, [math.ceil(share * len(order)) for share in _REFITS])
    for seen, block in itertools.pairwise(filter(len, blocks)):
        earlier.apply(Revision.adding(rounds.events.take(np.isin(rounds.events.rounds, seen)).renumbered()))
        values = actions.values(posterior_means(earlier, rounds.contexts))[rounds.context_of]
        values -= ratio(rounds.pulls @ (shares * values), rounds.pulls @ shares)
        scores[block] -= values[block, rounds.actions[block]]
        in_block = np.bincount(cells.of_round[block], (rounds.pulls * weights)[block], len(cells.shares))
        predicted += (shares * values) @ ratio(in_block, cells.shares)[:-1]
    return scores, predicted
