"""What is known of the actions at one context: exactly, or from draws."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesband.inference.stream import Stream
from bayesband.information.jackknife import corrected_positive
from bayesband.model.actions import Actions


class Assessment(ABC):
    """The figures that `Belief` describes, and their replicates as in `jackknife`."""

    sets: np.ndarray | None = None
    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    actions: Actions
    is_estimated: bool
    """Whether a figure that has been asked for so far came from draws."""

    def __len__(self) -> int:
        return self.actions.items if self.sets is None else len(self.sets)

    @cached_property
    def gain(self) -> np.ndarray:
        return corrected_positive(self.gains(np.ones(len(self), bool))[0])

    @property
    @abstractmethod
    def mean_variance(self) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray: ...

    @abstractmethod
    def draws(self, count: int) -> np.ndarray: ...

    @abstractmethod
    def gains(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The replicated gains of the wanted actions, and the variance that sampling outcomes adds."""

    @abstractmethod
    def replicated(self, name: str) -> np.ndarray:
        """The replicated "prob_best", "regret" or "entropy", or the items' "inclusion" in the best action."""

    @abstractmethod
    def entropy(self) -> float:
        """H(A*), with the bias of draws removed."""

    @abstractmethod
    def doubts(self) -> tuple[list[str], float]:
        """Why the figures may not be trusted, and how many draws would do."""

    @abstractmethod
    def resolution(self) -> float:
        """The smallest chance that can be told from 0."""

    def resolves_entropy(self) -> bool:
        return True

    def has_heavy_tail(self) -> bool:
        """Whether a mean is estimated from draws of which a few make up much of it."""
        return False

    def single_items(self) -> "Assessment":
        """The assessment of the items, as if each were an action."""
        return self

    @abstractmethod
    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        """Draws of an action's regret."""

    def by_item(self, allocation: np.ndarray) -> np.ndarray:
        return allocation if self.sets is None else allocation @ self.sets
