"""What a policy may ask of the posterior."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesband.inference.stream import Stream
from bayesband.information.jackknife import corrected_positive
from bayesband.model.actions import Actions


class Belief(ABC):
    """The posterior as a policy sees it, in one round and at one context.

    Each array has an entry for each action that is open. Rewards are signed so that more is better under
    either goal. Figures are worked out on first use: exactly where that can be done, and otherwise from draws.

    Attributes
    ----------
    round
        One more than the number of rounds observed so far.
    sets
        Under semi-bandit feedback, a boolean matrix with a row for each action and a column for each item;
        otherwise None. Where there are too many sets to list, these are the best sets of a sample of draws.
    mean
        Each action's posterior mean reward.
    prob_best
        The chance that each action is the best.
    regret
        Each action's expected regret, Δ_t(a).
    """

    round: int = 1
    sets: np.ndarray | None = None
    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    _actions: Actions

    def __len__(self) -> int:
        return self._actions.items if self.sets is None else len(self.sets)

    @cached_property
    def gain(self) -> np.ndarray:
        """Each action's information gain about the best action, g_t(a), in nats."""
        return corrected_positive(self._gains(np.ones(len(self), bool))[0])

    @property
    @abstractmethod
    def mean_variance(self) -> np.ndarray:
        """The variance over A* of each action's conditional mean reward."""

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray:
        """A quantile of each action's mean reward."""

    @abstractmethod
    def draws(self, count: int) -> np.ndarray:
        """Posterior draws of the mean rewards, with the axes (draw, action)."""

    @abstractmethod
    def _gains(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The replicated gains of the wanted actions, and the variance that sampling outcomes adds."""

    @abstractmethod
    def _replicated(self, name: str) -> np.ndarray:
        """The replicated "prob_best", "regret" or "entropy", or the items' "inclusion" in the best action."""

    @abstractmethod
    def _entropy(self) -> float:
        """H(A*), with the bias of draws removed."""

    @abstractmethod
    def _doubts(self) -> tuple[list[str], float]:
        """Why the figures may not be trusted, and how many draws would do."""

    @abstractmethod
    def _resolution(self) -> float:
        """The smallest chance that can be told from 0."""

    def _resolves_entropy(self) -> bool:
        return True

    def _single_items(self) -> "Belief":
        """The belief about the items, as if each were an action."""
        return self

    @abstractmethod
    def _losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        """Draws of an action's regret."""

    def _by_item(self, allocation: np.ndarray) -> np.ndarray:
        return allocation if self.sets is None else allocation @ self.sets
