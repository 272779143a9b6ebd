"""Four estimates of a target's value, with their standard errors.

With the weights w = π(a | x) / p for the target π, the rewards r, and a model's mean rewards q:

| Estimator | Value | Source |
|---|---|---|
| `ips` | mean of w·r | Horvitz and Thompson, 1952 |
| `snips` | Σ w·r / Σ w | Swaminathan and Joachims, 2015 |
| `doubly_robust` | mean of Σ_a π(a | x)·q(x, a) + w·(r - q) | Dudík, Langford and Li, 2011 |
| `adaptive` | The same, with each round's residual weighted by h ≈ √p | Hadad, Hirshberg, Zhan, Wager and Athey, 2021 |

For the first three, the standard error is that of a mean of these terms, with the delta method for `snips`. q is the
posterior mean, fitted without the round's own fold, since a model that had seen a reward would make its term look less
noisy than it is.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesband.analysis.offpolicy import adaptive, targets
from bayesband.analysis.offpolicy.rounds import (
    Fit,
    Rounds,
    Target,
    effective_size,
    posterior_means,
    require_evaluable,
)
from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.errors import DataError
from bayesband.history.history import Revision

_FOLDS_IF_EXACT = 5
_FOLDS = 2
_LEAST_SIZE = 100
_LEAST_ADAPTIVE_SIZE = 30  # Its variance is also estimated from the unweighted pulls, so it needs fewer.
_LEAST_REWARDS = 10


def evaluate(fit: Fit, events: Events, target: Any) -> tuple[pd.DataFrame, list[Finding]]:
    """The table of `Agent.evaluate` for a history, and what is worth knowing of it."""
    problem = fit.problem
    require_evaluable(problem, events)
    target = targets.as_given(target)
    actions = targets.candidates(problem, target)
    rounds = Rounds.of(problem, events, actions)
    frame, reasons = _estimates(fit, actions, rounds, targets.read_target(problem, actions, rounds, target))
    return frame, [
        Finding("data", "off-policy", text, False) for text in reasons + targets.remarks(events, target)
    ]


def _estimates(fit: Fit, actions: Listed, rounds: Rounds, target: Target) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the reason for each figure that it leaves out."""
    weights = (
        np.where(rounds.actions >= 0, target.shares[target.of_round, rounds.actions], 0.0) / rounds.chances
    )
    pulls = rounds.pulls
    count = pulls.sum()
    if not (total := pulls @ weights):
        raise DataError(
            "the target would have made none of the choices in this history, so it says nothing of it"
        )
    cells = adaptive.Cells.of(rounds, target)
    chances = adaptive.predictable_chances(rounds, cells, weights, actions.count)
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

    modelled, on_average = _modelled(fit, actions, rounds, target)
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
    size = effective_size(rounds, weights)
    frame = pd.DataFrame(found.values(), pd.Index(list(found), name="estimator"), ["value", "se"])
    frame["ess"] = size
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
    value, error, size = adaptive.estimate(fit, actions, rounds, target, cells, stabilised)
    if reason := _too_few(rounds, cells.normalised(weights > 0, pulls), size, _LEAST_ADAPTIVE_SIZE):
        error = np.nan
        reasons.append(f"adaptive has no standard error, since {reason}")
    frame.loc["adaptive"] = value, error, size
    return frame, reasons


def _modelled(fit: Fit, actions: Listed, rounds: Rounds, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """For each round, q of the action that was played, and its mean under the target."""
    events = rounds.events
    folds = _FOLDS_IF_EXACT if fit.engine.is_exact else _FOLDS
    played = np.zeros(len(rounds.pulls))
    on_average = np.zeros(len(rounds.pulls))
    for fold in range(min(folds, len(played))):
        # A row of many pulls cannot be split, and is far too large to be overfitted.
        kept = (events.rounds % folds != fold) | (events.pulls > _LEAST_SIZE)
        others = fit.blank()
        others.apply(Revision.adding(events.take(kept).renumbered()))
        own = slice(fold, None, folds)
        needed, which = np.unique(rounds.context_of[own], return_inverse=True)
        values = actions.values(posterior_means(others, rounds.contexts[needed]))
        played[own] = values[which, rounds.actions[own]]
        pairs, pair_of = np.unique(which * len(target.shares) + target.of_round[own], return_inverse=True)
        at, under = np.divmod(pairs, len(target.shares))
        on_average[own] = (values[at] * target.shares[under]).sum(axis=1)[pair_of]
    return played, on_average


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
