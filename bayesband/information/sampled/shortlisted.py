"""An assessment of actions that are too many to list."""

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.posterior import Population
from bayesband.information import jackknife
from bayesband.information.sampled.assessment import Known, Sampled
from bayesband.numerics import ties
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import systematic

_CANDIDATES = 32
_CANDIDATES_IN_A_RUN = 12
_MOST_WINNERS = 100
_MOST_WINNERS_IN_A_RUN = 24


class Shortlisted(Sampled):
    """The candidates are the best actions of the draws, or of some draws if those are many; and the greedy action.

    `prob_best` is each candidate's share of those draws. Candidates that are given get equal shares.
    """

    def __init__(
        self,
        population: Population,
        actions: Actions,
        context: np.ndarray,
        stream: Stream,
        precise: bool,
        known: Known,
        candidates: Listed | None,
    ) -> None:
        super().__init__(population, actions, context, stream, precise, known)
        winners = self._grouping.winners
        self._is_sample = candidates is not None or len(winners) > (
            _MOST_WINNERS if precise else _MOST_WINNERS_IN_A_RUN
        )
        if candidates is not None:
            self.candidates = candidates
            self._candidate_shares = np.full((1, candidates.count), 1 / candidates.count)
            return
        shares = self.shares
        if self._is_sample:
            size = _CANDIDATES if precise else _CANDIDATES_IN_A_RUN
            # Winners are sorted, and a systematic sample in that order could favour some items.
            order = stream.rng.permutation(len(winners))
            winners = winners[order[systematic(shares[0, order], size, stream.rng)]]
            shares = np.full((1, size), 1 / size)
        greedy = actions.best_of_each(self._arm_means[None], stream.rng)
        distinct, which = np.unique(np.concatenate([winners, greedy]), axis=0, return_inverse=True)
        self.candidates = actions.listing(distinct)
        self._candidate_shares = np.array(
            [np.bincount(which.ravel()[:-1], each, len(distinct)) for each in shares]
        )

    def replicated_prob_best(self) -> np.ndarray:
        return self._candidate_shares

    def replicated_inclusion(self) -> np.ndarray:
        return self.actions.listing(self._grouping.winners).inclusion(self.shares)

    def replicated_thompson_regret(self) -> np.ndarray | None:
        """E[μ_A*(θ) - the posterior mean reward of A*(θ)], over all the draws."""
        if not (self._is_sample and self.actions.is_linear):
            return None
        believed = self.actions.listing(self._grouping.winners).values(self._arm_means)[self._groups.best]
        return jackknife.replicated_mean(self._weights, self._grouping.highest - believed, self._groups.edges)

    def chance_of_no_regret(self) -> np.ndarray:
        """Lists of the same items in another order are as good as each other."""
        least = ties.least_tie(self._grouping.highest) - 1e-13 * np.abs(self._means).max(axis=1)
        return np.minimum(self._weights @ (self.candidates.values(self._means) >= least[:, None]), 1.0)

    def has_gains(self) -> np.ndarray:
        return np.full(len(self), self.resolves_entropy())

    def resolves_entropy(self) -> bool:
        return self.actions.has_arms and super().resolves_entropy()

    def sampling_variance(self, shares: np.ndarray, values: np.ndarray) -> float:
        return self._is_sample * (shares @ shares) * (shares @ (values - shares @ values) ** 2)
