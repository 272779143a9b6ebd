"""What a model answers, given its parameters θ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesband.core.density import Density, PlainDensity, possible
from bayesband.core.drift import Drift
from bayesband.core.labels import Labels
from bayesband.core.rows import Rows
from bayesband.errors import ModelError

_CELLS = 1 << 20  # Draws times rows in one table of log likelihoods.


@dataclass(frozen=True)
class Traits:
    """What is known of a model beyond its formulas. The defaults suit any model that has no context.

    Attributes
    ----------
    is_trial, has_whole_outcomes
        Whether a pull is one success or failure, and whether all its outcomes are whole numbers.
    has_simulated_means, has_mean_formula
        Whether an expected reward is an average over simulated pulls, and whether it is a quick formula.
    reward_is_outcome
        Whether a pull shows one number, which is its reward.
    shows_its_reward, has_unit_rewards
        Whether a pull's reward follows from its outcomes, and whether it is then from 0 to 1.
    can_draw
        Whether `Model.draw_outcomes` works.
    no_pull
        Why a single pull has no meaning, if it has none.
    least_counts
        Each arm's least outcome, if the history may stand as `rows.Totals`.
    has_contexts, probe_contexts
        Whether a round has a context; and a few contexts in general position, with the axes (context, entry).
    """

    is_trial: bool = False
    has_whole_outcomes: bool = False
    has_simulated_means: bool = False
    has_mean_formula: bool = False
    reward_is_outcome: bool = True
    shows_its_reward: bool = True
    has_unit_rewards: bool = False
    can_draw: bool = True
    no_pull: str = ""
    least_counts: np.ndarray | None = None
    has_contexts: bool = False
    probe_contexts: np.ndarray = field(default_factory=lambda: np.empty((1, 0)))


class OutcomeTables:
    """Each arm's outcome as a table of probabilities with the axes (draw, node), whose rows sum to 1.

    The information gain sums over such a table. This default has none, so outcomes are simulated. `sizes` is the
    number of each arm's outcomes, where they can be listed.
    """

    def __init__(self, arms: int) -> None:
        self.sizes = np.full(arms, np.inf)

    def listed(self, theta: np.ndarray, arms: np.ndarray, context: np.ndarray) -> np.ndarray:
        """Side by side, the tables of arms whose outcomes can be listed."""
        return np.empty((len(theta), 0))

    def scalar(self, theta: np.ndarray, arm: int, context: np.ndarray, tolerance: float) -> np.ndarray | None:
        """One arm's table, by a sum or by quadrature. None if its rows miss more mass than `tolerance`."""
        return None


class Model(ABC):
    """A prior over θ, and what each arm shows given θ. A model needs `arms` and the five abstract methods.

    θ has the axes (batch, parameter) and contexts (batch, entry); a batch of one serves for all.

    Attributes
    ----------
    arms
        The arms' labels.
    sign
        1 if more reward is better, and -1 if less is.
    observed
        The pulls that the model itself holds, which come before any history.
    drift
        How θ moves in time, if it does.
    """

    arms: Labels
    sign = 1.0
    observed = Rows.none(outcome_size=1, context_size=0)
    drift: Drift | None = None

    @abstractmethod
    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of θ."""

    @abstractmethod
    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        """log p(θ), up to a constant."""

    @abstractmethod
    def expected_rewards(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """μ_a(θ) = E[R_a | θ], with the axes (batch, arm). `rng` serves a mean that is simulated."""

    @abstractmethod
    def draw_outcomes(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator, size: int = 1
    ) -> np.ndarray:
        """What every arm would show, with the axes (batch, arm, entry). The batch is at least `size`."""

    @abstractmethod
    def log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        """Each row's log likelihood, without its weight, with the axes (batch, row)."""

    def means(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The expected rewards, signed so that more is better."""
        means = self.expected_rewards(theta, contexts, rng)
        if not np.isfinite(means).all():
            raise ModelError(
                f"an arm's expected reward is {means[~np.isfinite(means)][0]} at parameters that the model allows; "
                "use a tighter prior, or keep the reward's arguments in their valid range"
            )
        return means if self.sign > 0 else -means

    def total_log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        total = np.zeros(len(theta))
        for piece in rows.pieces(_CELLS // len(theta)):
            total += (self.log_likelihood(theta, piece) * piece.weights).sum(axis=1)
        return possible(total)  # A weight below 0 may have met -inf.

    def realised_rewards(self, rows: Rows) -> np.ndarray:
        """What each row's pull earned, which by default is its outcome. NaN if that needs θ, or an unseen outcome."""
        return rows.values[:, 0]

    def are_pulls(self, rows: Rows) -> np.ndarray:
        """A mask of the rows that are pulls of their arms, and not at a value of the action that is no arm."""
        return np.ones(rows.size, bool)

    def require_pull(self) -> None:
        if self.traits.no_pull:
            raise ModelError(self.traits.no_pull)

    @cached_property
    def traits(self) -> Traits:
        return Traits()

    @cached_property
    def density(self) -> Density:
        return PlainDensity(self.draw_prior, self.log_prior, self.total_log_likelihood)

    @cached_property
    def tables(self) -> OutcomeTables:
        return OutcomeTables(len(self.arms))
