"""The information and the ceiling of `simulation.recorders`, for runs that are each at a round of their own."""

import numpy as np

from bayesband.information.hellinger import hellinger_term
from bayesband.information.ratio import information_ratio, is_above_ceiling, ratio_ceiling
from bayesband.numerics.kernels import kernel
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.together.posteriors import ManyPosteriors


@kernel(entry=True)
def _record(
    runs: np.ndarray,
    spans: np.ndarray,
    shares: np.ndarray,
    gains: np.ndarray,
    figures: tuple,
    sign: float,
    curves: np.ndarray,
    hellinger: np.ndarray,
) -> np.ndarray:
    """Add a round to the curves. Return a mask of the runs whose ratio seems to be above its ceiling, if it has one."""
    mean, prob_best, regrets, own_covariance, entropy = figures
    is_above = np.zeros(len(runs), np.bool_)
    for position, run in enumerate(runs):
        span = spans[position]
        regret = 0.0
        for arm in range(shares.shape[1]):
            regret += shares[position, arm] * regrets[run, arm]
        gain = min(gains[position], entropy[run])
        curves[0, run, span] += regret
        curves[1, run, span] += gain
        curves[2, run, span] += information_ratio(regret, gain)
        curves[3, run, span] = entropy[run]
        if hellinger.size:
            hellinger[run, span] += hellinger_term(
                prob_best[run], shares[position], mean[run], own_covariance[run]
            )
        if len(curves) > 4:
            ceiling = ratio_ceiling(prob_best[run], mean[run], own_covariance[run], sign)
            curves[4, run, span] += ceiling
            is_above[position] = is_above_ceiling(regret, gains[position], ceiling, 0.0)
    return is_above


class InformationRecords:
    """Of `posteriors` that see every outcome at once."""

    def __init__(self, plan: Plan, posteriors: ManyPosteriors) -> None:
        runs = len(posteriors.streams)
        self.posteriors = posteriors
        self._plan = plan
        self._are_prob_best = plan.policy.plays_prob_best and not plan.measures_apart
        self._curves = np.zeros((4 + plan.has_ceiling, runs, len(plan.ends)))
        self._hellinger = np.zeros((runs, len(plan.ends) * plan.has_hellinger_term))
        self._drop, self._last_entropy, self._above = np.zeros((3, runs))
        self._first_above = np.full(runs, np.nan)

    def record(self, runs: np.ndarray, rounds: np.ndarray, spans: np.ndarray, shares: np.ndarray) -> None:
        """For runs that have been assessed."""
        posteriors = self.posteriors
        gains = posteriors.gains(runs, shares, self._are_prob_best)[1]
        is_above = _record(
            runs,
            spans,
            shares,
            gains,
            tuple(posteriors.figures),
            posteriors.problem.sign,
            self._curves,
            self._hellinger,
        )
        for position in np.flatnonzero(is_above):
            run = runs[position]
            if posteriors.is_surely_above_the_ceiling(run, shares[position], self._are_prob_best):
                self._above[run] += 1
                self._first_above[run] = np.fmin(self._first_above[run], rounds[position] + 1)
        starting = runs if posteriors.problem.traits.has_contexts else runs[rounds == 0]
        self._drop[starting] += posteriors.figures.entropy[starting]

    def note_the_drop(self, runs: np.ndarray) -> None:
        """Once the runs have learned from a round: the last one, or any that has a context."""
        self.posteriors.assess(runs)
        self._last_entropy[runs] = self.posteriors.figures.entropy[runs]
        self._drop[runs] -= self._last_entropy[runs]

    def results(self) -> Results:
        lengths = np.diff(self._plan.ends, prepend=0)
        regret, gain, ratio, entropy, *ceiling = self._curves
        found = {"expected_regret": regret, "gain": gain, "ratio": ratio / lengths, "entropy": entropy}
        found |= {"final_entropy": self._last_entropy, "entropy_drop": self._drop}
        if self._plan.has_hellinger_term:
            found["hellinger_term"] = self._hellinger
        if ceiling:
            found |= {
                "ceiling": ceiling[0] / lengths,
                "above_ceiling": self._above,
                "first_above_ceiling": self._first_above,
            }
        return found
