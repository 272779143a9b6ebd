"""What is known of the actions at one context: exactly, or from draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.finding import Finding
from bayesband.information.jackknife import corrected_positive
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.stream import Stream


class Gains(NamedTuple):
    """Each candidate's replicated gain, and the variance that simulated outcomes add to it."""

    replicated: np.ndarray
    variance: np.ndarray


class Assessment(ABC):
    """The figures that `Belief` describes, with an entry for each candidate. Replicates are as in `jackknife`.

    Attributes
    ----------
    actions, candidates
        The open actions, and those that are weighed: all of them, or a sample where they are too many to list.
    is_estimated
        Whether a figure that has been asked for so far came from draws.
    ties_exactly
        Whether, until then, arms with the same posterior get the very same figures.
    """

    actions: Actions
    candidates: Listed
    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    is_estimated: bool
    ties_exactly = True

    def __len__(self) -> int:
        return self.candidates.count

    @property
    def is_complete(self) -> bool:
        """Whether every open action is a candidate."""
        return self.candidates is self.actions

    @cached_property
    def gain(self) -> np.ndarray:
        return corrected_positive(self.gains(np.ones(len(self), bool)).replicated)

    @abstractmethod
    def gains(self, wanted: np.ndarray) -> Gains:
        """The gains of the candidates in a mask. The others' may be left at 0."""

    @abstractmethod
    def parameter_gain(self, shares: np.ndarray) -> Estimate:
        """I(θ; (A, Y)) for an action with these chances. It is NaN where the draws are too few to measure it."""

    def has_gains(self) -> np.ndarray:
        """A mask of the candidates whose gain a report gives."""
        return np.ones(len(self), bool)

    def replicated_thompson_regret(self) -> np.ndarray | None:
        """Thompson sampling's Δ, where there is a better estimate than that from the candidates."""
        return None

    def chance_of_no_regret(self) -> np.ndarray:
        """For each candidate, the chance that no action is better."""
        return self.prob_best

    @abstractmethod
    def mean_variance(self) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray: ...

    @abstractmethod
    def draws(self, count: int) -> np.ndarray: ...

    def lead_variance(self, leader: int) -> np.ndarray:
        """Var(μ_leader - μ_a), for each other candidate."""
        return lead_variance_from(self.draws, leader)

    @abstractmethod
    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        """Draws of a candidate's regret."""

    @abstractmethod
    def entropy(self) -> float:
        """H(A*), with the bias of draws removed."""

    def replicated_prob_best(self) -> np.ndarray:
        return self.prob_best[None]

    def replicated_regret(self) -> np.ndarray:
        return self.regret[None]

    @abstractmethod
    def replicated_own_covariance(self) -> np.ndarray:
        """Cov(μ_a, 1{A* = a}) for each action, if they are listed."""

    def replicated_entropy(self) -> np.ndarray:
        return np.array([self.entropy()])

    def replicated_inclusion(self) -> np.ndarray:
        """For each arm, the chance that the best action plays it."""
        return self.candidates.inclusion(self.replicated_prob_best())

    def sampling_variance(self, shares: np.ndarray, values: np.ndarray) -> float:
        """What weighing only a sample of the actions adds to the variance of Σ share·value."""
        return 0.0

    def findings(self) -> list[Finding]:
        """Why the figures of information may not be trusted, and how many draws would do."""
        return []

    def resolution(self) -> float:
        """The smallest chance that can be told from 0."""
        return 0.0

    def leading_chance(self) -> float:
        """The largest chance of being best, of any action."""
        return float(self.prob_best.max())

    def resolves_entropy(self) -> bool:
        return True

    def unsettled_means(self) -> np.ndarray:
        """A mask of the open arms whose mean the draws cannot settle."""
        return np.zeros(len(self.actions.open), bool)

    def of_single_arms(self) -> "Assessment":
        """The assessment of the arms, as if each were an action."""
        return self


def lead_variance_from(draws: Callable[[int], np.ndarray], leader: int) -> np.ndarray:
    """`Assessment.lead_variance`, from a function that draws the candidates' means."""
    means = draws(200)
    return (means - means[:, [leader]]).var(axis=0)
