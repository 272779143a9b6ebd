"""Whether a lead comes from a vague prior alone.

Under Beta(1, 1), 0 successes in 40 pulls beat 100 in 100,000 with a chance of 0.96: the prior expects a rate of a half,
and 40 pulls cannot undo that. So the winner is compared with each rival by the data alone, with a z score. A
lead that the data do not show is the prior's. That is a fault only if the prior is vague: it is worth few pulls, it
favours neither arm, and it ties the less known of the two to nothing that was seen.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.diagnostics.rewards import by_its_first_outcome, with_a_seen_reward
from bayesband.history.rewards import likely_rewards
from bayesband.information.assessment import Assessment
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import ratio
from bayesband.posteriors.adjusted import Adjustment
from bayesband.posteriors.averaged import Mixture

LEAST_SHARE = 0.05  # Of a context in which an arm's lack of pulls matters to its average.
_LEAD = 0.75  # The chance of being the better of two that counts as a lead.
_SHOWN = 0.25  # The share of the posterior's z score that the data must show.
_FEW_PULLS = 30
_FAVOURED = 0.6
_DRAWS = 2000
_LEAST_CORRELATION = 5 / _DRAWS**0.5  # Five standard errors.
_MOST_CONTEXTS = 32
_MOST_RIVALS = 20
_REMEDY = "Collect more pulls, or give the model a prior on the scale of the data"


def of_no_pulls(
    problem: Problem, seen: Rows, pulls: np.ndarray, arms: np.ndarray, at: Mixture
) -> list[Finding]:
    """Whether one of the winner's `arms` was never pulled, at all or at a context that its mean rests on."""
    if isinstance(action := problem.action, OpenAction):
        return _of_no_related_rows(problem, action, seen, arms, at)
    for arm in arms:
        label = shown(problem.arms.values[arm])
        if problem.actions.is_one_pull and not pulls[arm] and pulls.any():
            return [_finding(f"arm {label} has no pulls, so it leads by its prior alone")]
        own = seen.contexts[seen.arms == arm]
        for context in at.contexts[at.shares >= LEAST_SHARE] if at.contexts.size else ():
            if not ((own == context).all(axis=1).any() or _Prior(problem).ties_contexts(arm, context, own)):
                where = "this context" if len(at.shares) == 1 else "one of these contexts"
                return [
                    _finding(f"arm {label} has no pulls in {where}, so it leads there by its prior alone")
                ]
    return []


def _of_no_related_rows(
    problem: Problem, action: OpenAction, seen: Rows, arms: np.ndarray, at: Mixture
) -> list[Finding]:
    """A curve may well be highest at a value that was never tried, so any row that the prior ties it to will do."""
    rows = action.by_value(seen.arms, seen.contexts)
    for arm in arms if seen.size else ():
        own = seen.contexts[seen.arms == arm]
        for context in at.contexts[at.shares >= LEAST_SHARE]:
            if not ((own == context).all(axis=1).any() or _Prior(problem).ties_contexts(arm, context, rows)):
                label = shown(problem.arms.values[arm])
                return [_finding(f"no row tells of arm {label}, so it leads by its prior alone")]
    return []


class Data(NamedTuple):
    """Each arm's effective pulls, and its rewards' signed mean and variance; the rows, and their commonest context."""

    pulls: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    rows: Rows
    context: np.ndarray

    @classmethod
    def of(
        cls, problem: Problem, rows: Rows, at: Mixture, adjustment: Adjustment | None, posterior: Posterior
    ) -> "Data | None":
        """Averaged over the common contexts. None if there are none, or no `rows`."""
        is_common = at.shares >= LEAST_SHARE
        if not (rows.size and is_common.any()):
            return None
        shares = at.shares[is_common] / at.shares[is_common].sum()
        contexts = at.contexts[is_common]
        pulls, means, variances = np.stack(
            [_moments(problem, rows, each, posterior) for each in contexts], axis=1
        )
        if adjustment:
            means = adjustment.applied(means, contexts, np.zeros((1, adjustment.noise_size)))
        # Where an arm was not seen, its mean elsewhere stands in, as one pull.
        elsewhere = ratio((pulls * means).sum(axis=0), pulls.sum(axis=0))
        means = np.where(pulls > 0, means, elsewhere)
        effective = pulls.any(axis=0) / (shares**2 @ (1 / np.where(pulls > 0, pulls, 1)))
        return cls(
            effective, problem.sign * shares @ means, shares @ variances, rows, contexts[shares.argmax()]
        )

    def z_scores(self, arm: int) -> np.ndarray:
        """Welch's, of one arm against each. 0 if either was not seen.

        An arm whose rewards never varied, such as one with no success, has the variance of the two arms together.
        """
        pulls, means, variances = self[:3]
        both = (pulls + pulls[arm]).clip(1e-300)
        effective = pulls * pulls[arm] / both
        gaps = means[arm] - means
        pooled = (pulls * variances + pulls[arm] * variances[arm] + effective * gaps**2) / both
        squared_errors = sum(
            np.where(variance > 1e-9 * pooled, variance, pooled) / size.clip(1e-100)
            for variance, size in ((variances[arm], pulls[arm]), (variances, pulls))
        )
        return np.where(effective > 0, gaps / np.sqrt(squared_errors + 1e-200), 0.0)


def _moments(
    problem: Problem, rows: Rows, context: np.ndarray, posterior: Posterior
) -> tuple[np.ndarray, ...]:
    """Each arm's pulls at a context, and the mean and variance of their rewards."""
    seen = with_a_seen_reward(problem)
    rows = rows.take((problem.contexts.of_rounds(rows.contexts) == context).all(axis=1))
    rewards = likely_rewards(seen, rows)
    if seen.traits.shows_its_reward:
        rows, rewards = rows.take(~np.isnan(rewards)), rewards[~np.isnan(rewards)]
    arms = len(problem.arms)
    pulls = np.bincount(rows.arms, rows.weights, arms)
    means = ratio(np.bincount(rows.arms, rows.weights * rewards, arms), pulls)
    variances = ratio(np.bincount(rows.arms, rows.weights * (rewards - means[rows.arms]) ** 2, arms), pulls)
    if seen is problem:
        return pulls, means, variances
    # A reward that no pull shows is read off its regression on the outcome's mean, over the posterior.
    theta = posterior.draw(500, Stream(0))
    x, y = (each.expected_rewards(theta, context[None]) for each in (seen, problem))
    slopes = ratio(((x - x.mean(axis=0)) * y).mean(axis=0), x.var(axis=0))
    return pulls, y.mean(axis=0) + slopes * (means - x.mean(axis=0)), slopes**2 * variances


def of_a_vague_prior(problem: Problem, data: Data, assessment: Assessment, arms: np.ndarray) -> list[Finding]:
    """Whether the data fail to show the lead of one of the winner's `arms`."""
    pulls = data.pulls
    open_arms = assessment.actions.open
    is_rival = ~np.isin(open_arms, arms)
    draws = assessment.of_single_arms().draws(_DRAWS if len(open_arms) <= 500 else 200)
    prior = _Prior(problem)
    for arm in arms:
        chances = (draws[:, open_arms == arm] > draws).mean(axis=0)
        claimed = scipy.special.ndtri(chances.clip(0.5, 0.999))
        is_unshown = data.z_scores(arm)[open_arms] < _SHOWN * claimed
        suspects = open_arms[is_rival & is_unshown & (chances > _LEAD)]
        if len(arms) > 1:  # A set may win whatever the order of its own and other items.
            suspects = suspects[pulls[suspects] > pulls[arm]]
        for rival in suspects[np.argsort(-pulls[suspects])][:_MOST_RIVALS]:
            unknown = arm if pulls[arm] < pulls[rival] else rival
            if prior.is_vague(
                arm, rival, unknown, data.context, data.rows.contexts[data.rows.arms == unknown]
            ):
                winner, loser = (_described(problem, each, data) for each in (arm, rival))
                return [_finding(f"{winner} leads {loser} by a vague prior alone")]
    return []


def _finding(cause: str) -> Finding:
    return Finding("sensitivity", "lead", f"{cause}. {_REMEDY}")


def _described(problem: Problem, arm: int, data: Data) -> str:
    seen = f"a mean of {problem.sign * data.means[arm] + 0:.3g} in {data.pulls[arm]:,.0f} pulls"
    return f"arm {shown(problem.arms.values[arm])} ({seen if data.pulls[arm] else 'never seen'})"


class _Prior:
    """Draws of the arms' means under the prior. They are made only for a lead that is already suspect."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._rng = np.random.default_rng(0)

    @cached_property
    def theta(self) -> np.ndarray:
        return self._problem.draw_prior(_DRAWS, self._rng)

    def _means(self, context: np.ndarray, judged: Problem | None = None) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                (judged or self._problem).expected_rewards(self.theta, context[None], self._rng)
            )

    def ties_contexts(self, arm: int, context: np.ndarray, others: np.ndarray) -> bool:
        """Whether an arm's mean at `context` is known, or clearly correlated with its mean at any of the `others`."""
        here = _ranks(self._means(context)[:, arm])
        others = np.unique(others[(others != context).any(axis=1)], axis=0) if others.size else others[:0]
        there = (
            _ranks(self._means(other)[:, arm]) for other in self._rng.permutation(others)[:_MOST_CONTEXTS]
        )
        return not here.any() or any(abs(here @ each) / _DRAWS > _LEAST_CORRELATION for each in there)

    def is_vague(
        self, winner: int, rival: int, unknown: int, context: np.ndarray, others: np.ndarray
    ) -> bool:
        """`unknown` is the less known of the two, and was seen at the contexts `others`."""
        problem = self._problem
        means = self._means(context)
        is_favoured = np.mean(problem.sign * (means[:, winner] - means[:, rival]) > 0) > _FAVOURED
        if is_favoured:  # A known price favours an arm too, but says nothing of its outcomes.
            outcomes = self._means(context, by_its_first_outcome(problem))
            chance = np.mean(outcomes[:, winner] > outcomes[:, rival])
            is_favoured = max(chance, 1 - chance) > _FAVOURED
        if is_favoured or self.ties_contexts(unknown, context, others):
            return False
        ranks = _ranks(means)
        if (np.abs(np.delete(ranks[:, unknown] @ ranks, unknown)) / _DRAWS > _LEAST_CORRELATION).any():
            return False
        seen = with_a_seen_reward(problem)
        if seen.reward_variance.formula is None:
            return True
        with np.errstate(all="ignore"):
            noise = np.median(seen.reward_variance(self.theta, context[None])[:, unknown])
            low, high = np.quantile(self._means(context, seen)[:, unknown], [0.16, 0.84])
        return not noise > _FEW_PULLS * ((high - low) / 2) ** 2


def _ranks(values: np.ndarray) -> np.ndarray:
    """Standardised, along the first axis. They are 0 for a constant."""
    ranks = scipy.stats.rankdata(values, axis=0)
    return (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1.0)
