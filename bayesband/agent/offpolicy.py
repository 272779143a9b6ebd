"""What another policy would have earned on a log, from the chances with which its actions were chosen.

With the weights w = π(a | x) / p for the target π, the rewards r, and a model's mean rewards q:

| Estimator | Value | Source |
|---|---|---|
| `ips` | mean of w·r | Horvitz and Thompson, 1952 |
| `snips` | Σ w·r / Σ w | Swaminathan and Joachims, 2015 |
| `doubly_robust` | mean of Σ_a π(a | x)·q(x, a) + w·(r - q) | Dudík, Langford and Li, 2011 |
| `adaptive` | The same, with each round's residual weighted by h ≈ √p | Hadad, Hirshberg, Zhan, Wager and Athey, 2021 |

For the first three, the standard error is that of a mean of these terms, with the delta method for `snips`. q is the
posterior mean, fitted without the round's own fold, since a model that had seen a reward would make its term look less
noisy than it is. Where p decays, as under Thompson sampling with no floor, a few late rounds make up most of the
variance, and those means are far from Normal. The weights h give every round the same variance again.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from bayesband.agent.experiment import REPORTING, Experiment
from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError, ModelError

_FOLDS_IF_EXACT = 5
_FOLDS = 2
_DRAWS = 2000
_LEAST_DRAWS = 32
_LEAST_SIZE = 100
_LEAST_ADAPTIVE_SIZE = 30  # Its variance is also estimated from the unweighted pulls, so it needs fewer.
_LEAST_REWARDS = 10
_MOST_STRATA = 32
_REFITS = (
    1 / 8,
    1 / 2,
)  # The shares of the rounds after which the adaptive estimate's model is fitted again.
_DECAY = 4  # A probability has decayed once it has fallen by this factor.
_LEAST_SCATTER = 0.1  # In the log of a probability.


class Rounds(NamedTuple):
    """A history with an entry for each round, or row of counts.

    Attributes
    ----------
    actions, chances
        The position of what was played among the listed actions, and its probability.
    pulls, rewards, variances, commonest
        How many pulls the round stands for; and the mean, the variance and the commonest of their rewards.
    contexts, context_of
        The distinct contexts, and each round's position among them.
    events
        The history itself.
    """

    actions: np.ndarray
    chances: np.ndarray
    pulls: np.ndarray
    rewards: np.ndarray
    variances: np.ndarray
    commonest: np.ndarray
    contexts: np.ndarray
    context_of: np.ndarray
    events: Events

    @classmethod
    def of(cls, experiment: Experiment, events: Events, actions: Listed) -> "Rounds":
        problem = experiment.problem
        first = events.take(events.opens_a_round)
        played = events.take(events.chosen)
        is_count = ~np.isnan(played.trials)
        rows = Rows.once(played.arms, played.values, played.contexts)

        def earned(values: np.ndarray) -> np.ndarray:
            pieces = rows._replace(values=values).pieces(1 << 14)
            return np.bincount(
                played.rounds, np.concatenate([problem.realised_rewards(each) for each in pieces])
            )

        rewards = earned(np.where(is_count[:, None], 1.0, played.values))
        variances = np.zeros(first.size)
        commonest = rewards
        if is_count.any():
            rate = np.where(is_count, played.values[:, 0] / np.maximum(played.trials, 1), 1.0)
            failures = earned(np.zeros_like(played.values))
            variances = rate * (1 - rate) * (rewards - failures) ** 2
            commonest = np.where(rate > 0.5, rewards, failures)
            rewards = rate * rewards + (1 - rate) * failures
        places = Rows.once(np.zeros(first.size, int), first.values[:, :0], first.contexts)
        assert first.probabilities is not None
        return cls(
            _positions(played, actions),
            first.probabilities,
            first.pulls,
            rewards,
            variances,
            commonest,
            places.distinct().contexts,
            places.codes(),
            events,
        )

    def in_order(self) -> np.ndarray:
        """The rounds that have pulls, in the order of their times if all have one."""
        times = self.events.take(self.events.opens_a_round).when
        order = (
            np.argsort(times.values, kind="stable")
            if times and times.known.all()
            else np.arange(len(self.pulls))
        )
        return order[self.pulls[order] > 0]


def require_evaluable(experiment: Experiment, events: Events) -> None:
    actions = experiment.problem.actions
    actions.require_arms("evaluate")
    if actions.is_ordered:
        raise ModelError(
            "a cascade's history holds only the top of each list, so it cannot say what was played"
        )
    if not np.bincount(events.rounds, events.chosen)[events.rounds].all():
        raise DataError(
            "some rounds of this history do not say which arm was played; name the log's column with chosen="
        )
    if not events.pulls.sum() > 1:
        raise DataError("there is too little history to evaluate on")
    missing = np.ones(events.size, bool) if events.probabilities is None else np.isnan(events.probabilities)
    if missing.any():
        raise DataError(
            f"{missing.sum():,} of {events.size:,} events have no probability. Keep what choose(with_probability=True) "
            "gives, and pass it to update as probability=; for a log, name its column"
        )
    if not experiment.problem.reward.is_observable:
        raise ModelError("this bandit's reward depends on its parameters, so the history does not show it")
    if events.hides_its_pulls.any():
        raise DataError("evaluate needs each pull's reward, but this history has sums")


def _positions(played: Events, actions: Listed) -> np.ndarray:
    """Of each round's action; -1 for one that is not listed."""
    if actions.lone_arms is not None:
        return played.arms
    masks = np.zeros((played.rounds[-1] + 1, actions.items), bool)
    masks[played.rounds, played.arms] = True
    known = {mask.tobytes(): position for position, mask in enumerate(actions.every)}
    return np.array([known.get(mask.tobytes(), -1) for mask in masks])


class Target(NamedTuple):
    """Its distinct allocations over the listed actions, and the one that it has in each round."""

    shares: np.ndarray
    of_round: np.ndarray


def estimates(
    experiment: Experiment, events: Events, actions: Listed, rounds: Rounds, target: Target
) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Agent.evaluate`, and the reason for each figure that it leaves out."""
    weights = (
        np.where(rounds.actions >= 0, target.shares[target.of_round, rounds.actions], 0.0) / rounds.chances
    )
    pulls = rounds.pulls
    count = pulls.sum()
    if not (total := pulls @ weights):
        raise DataError(
            "the target would have made none of the choices in this history, so it says nothing of it"
        )
    cells = _Cells.of(rounds, target)
    chances = _predictable_chances(rounds, cells, weights, actions.count)
    mean_weight = total / count
    # Weights are skewed, so four errors is not rare enough.
    allowance = max(5 * np.sqrt(pulls @ (weights - mean_weight) ** 2) / count, 0.02)
    is_short = mean_weight < 1 - allowance
    # An action whose probability falls to nothing leaves the log, and shows only as weight that is missing.
    decays = chances.have_decayed or (is_short and chances.follow_time)
    if mean_weight > 1 + allowance or (is_short and not decays):
        raise DataError(
            f"the weights average {mean_weight:.3g}, and should average 1. If the probabilities are not those with "
            "which the arms were chosen, log those that choose(with_probability=True) gives. If the log's policy could "
            "never play some of the target's choices, give those a share of 0. If rows were left out, put them back"
        )

    modelled, on_average = _modelled(experiment, events, actions, rounds, target)
    within = pulls @ (weights**2 * rounds.variances)

    def mean_of(terms: np.ndarray) -> tuple[float, float]:
        mean = pulls @ terms / count
        return mean, np.sqrt((pulls @ (terms - mean) ** 2 + within) / (count - 1) / count)

    normalised = pulls @ (weights * rounds.rewards) / total
    found = {
        "ips": mean_of(weights * rounds.rewards),
        "snips": (normalised, mean_of(weights * (rounds.rewards - normalised))[1] * count / total),
        "doubly_robust": mean_of(on_average + weights * (rounds.rewards - modelled)),
    }
    size = _effective_size(rounds, weights)
    frame = pd.DataFrame(found.values(), pd.Index(list(found), name="estimator"), ["value", "se"]).assign(
        ess=size
    )
    reasons = []
    if decays:
        frame["se"] = np.nan
        reasons.append(
            "the logged probabilities decay, so ips, snips and doubly_robust have no standard error; "
            "use the row adaptive"
        )
    elif reason := _too_few(rounds, weights, size, _LEAST_SIZE):
        frame["se"] = np.nan
        reasons.append(f"ips, snips and doubly_robust have no standard error, since {reason}")
    if is_short:
        frame.loc["ips", "value"] = np.nan
        reasons.append(
            f"ips has no value, since the target's choices have left the log: the weights average {mean_weight:.3g}"
        )

    stabilised = weights * np.sqrt(chances.values) if decays else weights
    value, error, size = _adaptive(experiment, actions, rounds, target, cells, stabilised)
    if reason := _too_few(rounds, cells.normalised(weights > 0, pulls), size, _LEAST_ADAPTIVE_SIZE):
        error = np.nan
        reasons.append(f"adaptive has no standard error, since {reason}")
    frame.loc["adaptive"] = value, error, size
    return frame, reasons


class _Cells(NamedTuple):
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
    def of(cls, rounds: Rounds, target: Target) -> "_Cells":
        width = target.shares.shape[1] + 1  # The last stands for the actions that are not listed.

        def within(strata: np.ndarray, hold_the_context: bool) -> "_Cells":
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
                or cells.total(rounds.pulls)[cells.shares > 0].min() >= _LEAST_REWARDS
            ):
                return cells
        return within(np.zeros_like(rounds.context_of), False)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_round, values, len(self.shares))

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each cell; 0 for one with no weight."""
        return _quotient(self.total(weights * values), self.total(weights))

    def normalised(self, weights: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """The weight of one pull in each round, scaled so that a cell's pulls add up to its share."""
        return weights * _quotient(self.shares, self.total(pulls * weights))[self.of_round]


def _quotient(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)


class _Chances(NamedTuple):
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


def _predictable_chances(rounds: Rounds, cells: _Cells, weights: np.ndarray, actions: int) -> _Chances:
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
            values[rows] = _quotient(*(sums[:, rank] - sums[:, rank // 2]))
            values[rows[0]] = 1 / actions
            rows, mass = (
                rows[_LEAST_SIZE:],
                mass[_LEAST_SIZE:],
            )  # Before that, the average is too noisy to judge by.
        have_decayed |= _decay(values[rows], rounds.pulls[rows], mass)
    return _Chances(values, have_decayed, have_changed and are_own)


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


def _adaptive(
    experiment: Experiment,
    actions: Listed,
    rounds: Rounds,
    target: Target,
    cells: _Cells,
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
        scores, predicted = _scores(experiment, actions, rounds, target, cells, each)
    means = cells.mean(scores, pulls * weights)
    value = cells.shares @ means

    # With rare rewards, the few pulls of great weight usually show none, and so hide their variance. So a cell's is at
    # least what its unweighted pulls show, counted with one pull of the whole log's variance.
    def squares_about(centres: np.ndarray) -> np.ndarray:
        return pulls * ((scores - centres) ** 2 + rounds.variances)

    plain = cells.mean(scores, pulls)[cells.of_round]
    overall = squares_about(pulls @ scores / count).sum() / count
    unweighted = _quotient(cells.total(squares_about(plain)) + overall, cells.total(pulls))
    of_rewards = np.maximum(
        cells.total(each**2 * squares_about(means[cells.of_round])), cells.total(pulls * each**2) * unweighted
    )

    # The log's contexts, and the target's shares at them, are a sample too.
    by_action = means.reshape(-1, actions.count + 1)[:, :-1]
    strata = cells.of_round // (actions.count + 1)
    earned = (target.shares @ by_action.T)[target.of_round, strata] + predicted
    of_contexts = pulls @ (earned - value) ** 2 / count**2
    return value, np.sqrt(of_rewards.sum() + of_contexts), _effective_size(rounds, each)


def _scores(
    experiment: Experiment,
    actions: Listed,
    rounds: Rounds,
    target: Target,
    cells: _Cells,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each round's score, from a model of earlier rounds; and the target's prediction there, less its mean."""
    order = rounds.in_order()
    shares = target.shares[target.of_round]
    scores = rounds.rewards.copy()
    predicted = np.zeros(len(scores))
    earlier = experiment.blank()
    # The first block has no model, and keeps its rewards as they are.
    blocks = np.split(order, [math.ceil(share * len(order)) for share in _REFITS])
    for seen, block in itertools.pairwise(filter(len, blocks)):
        earlier.add(rounds.events.take(np.isin(rounds.events.rounds, seen)).renumbered())
        values = actions.values(_posterior_means(earlier, rounds.contexts))[rounds.context_of]
        values -= _quotient(rounds.pulls @ (shares * values), rounds.pulls @ shares)
        scores[block] -= values[block, rounds.actions[block]]
        in_block = np.bincount(cells.of_round[block], (rounds.pulls * weights)[block], len(cells.shares))
        predicted += (shares * values) @ _quotient(in_block, cells.shares)[:-1]
    return scores, predicted


def _modelled(
    experiment: Experiment, events: Events, actions: Listed, rounds: Rounds, target: Target
) -> tuple[np.ndarray, np.ndarray]:
    """For each round, q of the action that was played, and its mean under the target."""
    folds = _FOLDS_IF_EXACT if experiment.engine.is_exact else _FOLDS
    played = np.zeros(len(rounds.pulls))
    on_average = np.zeros(len(rounds.pulls))
    for fold in range(min(folds, len(played))):
        # A row of many pulls cannot be split, and is far too large to be overfitted.
        kept = (events.rounds % folds != fold) | (events.pulls > _LEAST_SIZE)
        others = experiment.blank()
        others.add(events.take(kept).renumbered())
        own = slice(fold, None, folds)
        needed, which = np.unique(rounds.context_of[own], return_inverse=True)
        values = actions.values(_posterior_means(others, rounds.contexts[needed]))
        played[own] = values[which, rounds.actions[own]]
        pairs, pair_of = np.unique(
            np.column_stack([which, target.of_round[own]]), axis=0, return_inverse=True
        )
        on_average[own] = (values[pairs[:, 0]] * target.shares[pairs[:, 1]]).sum(axis=1)[pair_of.ravel()]
    return played, on_average


def _posterior_means(experiment: Experiment, contexts: np.ndarray) -> np.ndarray:
    """In the user's sign, with the axes (context, arm). Any q is unbiased, so few draws will do."""
    problem = experiment.problem
    posterior = experiment.posterior
    stream = experiment.stream(REPORTING, 4)
    if len(contexts) <= _LEAST_DRAWS:
        exact = [posterior.marginals(context[None]) for context in contexts]
        if all(each is not None and np.isfinite(each.means).all() for each in exact):
            return problem.sign * np.array([each.means for each in exact if each is not None])
        theta = posterior.draw(_DRAWS, stream)
        return np.array(
            [problem.expected_rewards(theta, each[None], stream.rng).mean(axis=0) for each in contexts]
        )
    points = posterior.draw(_LEAST_DRAWS, stream)[:, None]
    total = np.zeros((len(contexts), len(problem.arms)))
    for point in points:
        total += problem.expected_rewards(point, contexts, stream.rng)
    return total / len(points)


def _effective_size(rounds: Rounds, weights: np.ndarray) -> float:
    return (rounds.pulls @ weights) ** 2 / (rounds.pulls @ weights**2)


def _too_few(rounds: Rounds, weights: np.ndarray, size: float, least_size: int) -> str:
    """Why a Normal approximation would not hold, or nothing."""
    pulls = rounds.pulls
    if size < least_size:
        return (
            f"the effective sample is small: {size:.0f} of {pulls.sum():,.0f} pulls. Log more rounds under a policy "
            "that is nearer the target, or that has a floor"
        )
    # With rare rewards, what counts is how many of those the target would have had.
    usual = np.quantile(rounds.commonest, 0.5, weights=pulls, method="inverted_cdf")
    distances = np.abs(rounds.rewards - usual)
    squares = pulls @ (weights**2 * (distances**2 + rounds.variances))
    unusual = (pulls @ (weights * distances)) ** 2 / squares if squares else 0.0
    if unusual < _LEAST_REWARDS:
        return (
            f"the effective sample of rewards is small: about {unusual:.0f} differ from the usual one. "
            "Log more rounds"
        )
    return ""
