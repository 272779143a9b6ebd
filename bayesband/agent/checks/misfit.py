"""Whether a posterior could have produced each arm's own observations: a posterior predictive check.

If the model is right, a posterior draw of θ is distributed as the true θ is, given the data. So the data pass any
test against that draw, except with the test's own small chance. An arm is flagged only if it fails against every one
of several draws. The tests count outcomes on either side of a cut, with the Chernoff bound P(G ≥ g) ≤ 2·exp(-g) on
their log likelihood ratio G. It holds for rare events and heavy tails, where a z score raises false alarms.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.errors import ModelError

DRAWS = 4
_EVIDENCE = 12.0  # Nats, before allowing for the number of tests.
_SURPRISE = 25.0  # Nats by which one outcome may be less likely than any replicate.
_REPLICATES = 1000
_LEVELS = np.array([0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995])
_ARMS_AT_ONCE = 64


class Misfit(NamedTuple):
    """An arm, with what it showed and what the posterior predicts, in words."""

    arm: int
    seen: str
    predicted: str


def misfits(model: Model, rows: Rows, theta: np.ndarray, rng: np.random.Generator) -> list[Misfit]:
    """The arms whose `rows` none of the draws `theta` could have produced."""
    test = _of_trials if model.traits.is_trial else _of_values
    if model.traits.no_pull or not (model.traits.is_trial or model.traits.can_draw):
        return []
    found: list[Misfit] = []
    for point in theta[:, None]:
        if not rows.size:
            break
        try:
            found = test(model, rows, point, rng)
        except ModelError:  # This draw cannot be replicated, so nothing is known against it.
            return []
        rows = rows.take(np.isin(rows.arms, [each.arm for each in found]))
    return found


def _divergence(share: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """KL(Bernoulli(share) ‖ Bernoulli(chance))."""
    chance = np.clip(chance, 1e-300, 1 - 1e-16)
    return scipy.special.rel_entr(share, chance) + scipy.special.rel_entr(1 - share, 1 - chance)


def _of_trials(model: Model, rows: Rows, theta: np.ndarray, rng: np.random.Generator) -> list[Misfit]:
    """The successes of each arm, and of each arm at each context, against their exact chance."""
    as_successes = rows._replace(values=np.ones_like(rows.values))
    chances = np.exp(model.log_likelihood(theta, as_successes)[0])
    found = {}
    for cells in (as_successes.codes(), np.unique(rows.arms, return_inverse=True)[1]):
        trials = np.bincount(cells, rows.weights)
        shares = np.bincount(cells, rows.weights * rows.values[:, 0]) / trials
        expected = np.bincount(cells, rows.weights * chances) / trials
        for cell in np.flatnonzero(trials * _divergence(shares, expected) > _EVIDENCE + np.log(len(trials))):
            arm = int(rows.arms[(cells == cell).argmax()])
            found[arm] = Misfit(arm, f"a rate of {shares[cell]:.3g}", f"{expected[cell]:.3g}")
    return list(found.values())


def _of_values(model: Model, rows: Rows, theta: np.ndarray, rng: np.random.Generator) -> list[Misfit]:
    """Each arm's outcomes, and their log likelihoods, against replicates at the same contexts."""
    arms = np.unique(rows.arms)
    if model.traits.has_contexts:  # Each arm then needs a draw of all the arms.
        arms = arms[np.argsort(-np.bincount(rows.arms, rows.weights)[arms])[:_ARMS_AT_ONCE]]
    else:
        shared = model.draw_outcomes(theta, model.traits.probe_contexts[:1], rng, _REPLICATES)
    found = []
    for arm in arms:
        own = rows.take(rows.arms == arm)
        contexts = own.contexts[rng.choice(own.size, _REPLICATES, p=own.weights / own.weights.sum())]
        drawn = model.draw_outcomes(theta, contexts, rng) if model.traits.has_contexts else shared
        replicates = Rows.once(np.full(_REPLICATES, arm), drawn[:, arm], contexts)
        scores = np.split(model.log_likelihood(theta, Rows.joined([own, replicates]))[0], [own.size])
        columns = [*zip(own.values.T, replicates.values.T, strict=True), [each.round(9) for each in scores]]
        evidence = [_evidence(seen, own.weights, predicted) for seen, predicted in columns]
        if max(evidence) > _EVIDENCE + np.log(len(arms)) or _has_outlier(own, *scores):
            entry = int(np.argmax(evidence[:-1]))
            found.append(Misfit(int(arm), _described(own, entry), _described(replicates, entry)))
    return found


def _evidence(seen: np.ndarray, weights: np.ndarray, predicted: np.ndarray) -> float:
    """The largest log likelihood ratio against one distribution for both, over cuts at the replicates' quantiles."""
    cuts = np.sort(predicted)[(_LEVELS * len(predicted)).astype(int), None]
    count = weights.sum()
    ours = np.vstack([seen <= cuts, seen < cuts]) @ weights / count
    theirs = np.vstack([predicted <= cuts, predicted < cuts]).mean(axis=1)
    pooled = (count * ours + len(predicted) * theirs) / (count + len(predicted))
    ours = np.minimum(ours, 1.0)
    return float((count * _divergence(ours, pooled) + len(predicted) * _divergence(theirs, pooled)).max())


def _has_outlier(own: Rows, scores: np.ndarray, replicated_scores: np.ndarray) -> bool:
    """A rare outcome has a low density in large units, so its size and the number of pulls are allowed for."""
    allowed = _SURPRISE + np.log(own.weights.sum()) + np.log1p(np.abs(own.values)).sum(axis=1)
    return bool((scores + allowed < replicated_scores.min()).any())


def _described(rows: Rows, entry: int) -> str:
    low, high = np.quantile(rows.values[:, entry], [0.05, 0.95], weights=rows.weights, method="inverted_cdf")
    least = rows.values[:, entry].min()
    most = rows.values[:, entry].max()
    return f"{least:.4g} to {most:.4g}" + f" (mostly {low:.4g} to {high:.4g})" * (rows.size > 40)
