"""What a bound on regret is, and the facts that it may rest on."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from bayesband.numerics.estimate import UNKNOWN, Estimate


class ArmPriors(NamedTuple):
    """Arms that are independent under the prior. Each tuple has an entry for each arm.

    Attributes
    ----------
    variances, relative_error
        The prior variance of the arm's mean, and the standard error of those as a share.
    pulls
        n₀ = E Var(R | θ) / Var(μ): the number of pulls that the prior is worth.
    law, parameters
        For conjugate arms, what `posteriors.conjugate.laws` needs to simulate their posteriors.
    """

    variances: tuple[float, ...]
    relative_error: float
    pulls: tuple[float, ...]
    law: str
    parameters: tuple[tuple[float, ...], ...]


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a run records of its problem, and of how it was played. `bounds.runs` describes each.

    Rewards are signed so that more is better. A fact that a run lacks is NaN. `effort` scales the number of draws
    that a theorem takes, if it takes any.
    """

    horizon: int
    n_actions: float
    n_items: int
    set_size: int
    rank: float
    prior_entropy: Estimate
    budget_parameters: float
    sigma2: float
    sigma2_se: float = 0.0
    sigma2_source: str
    unit_rewards: bool
    independent_items: bool
    is_one_pull: bool
    shows_every_arm: bool
    is_graph: bool = False
    is_cascade: bool = False
    acyclic_number: float = math.nan
    dimension: float = math.nan
    action_variance: Estimate = UNKNOWN
    noise_variance: float = math.nan
    ball_sigma2: float = math.nan
    has_contexts: bool
    samples_contexts: bool = False
    policy: str
    inference: str
    exact: bool
    reference: str = ""
    exact_reference: bool = False
    hellinger_term: Estimate = UNKNOWN
    truth: str
    batch_size: int
    delay: int
    exact_gains: bool
    least_reward: float
    greatest_reward: float
    best_mean: float
    average_mean: float
    moment_factor: Estimate
    moment_obstacle: str
    best_second_moment: Estimate
    range_factor: Estimate
    context_factor: Estimate
    staleness_cost: Estimate
    least_regret_rate: Estimate
    uniform_regret_rate: float
    arms: ArmPriors | None
    drift: str = "none"
    half_life: float = math.inf
    walk_start: float = math.nan
    walk_step: float = math.nan
    walk_noise: float = math.nan
    effort: float = 1.0

    @property
    def is_stale(self) -> bool:
        return self.batch_size > 1 or self.delay > 0

    @property
    def lag(self) -> int:
        """L: in round t, every outcome from before round t - L has been seen."""
        return min(self.batch_size - 1 + self.delay, self.horizon - 1)

    def at(self, horizon: int, effort: float) -> "Facts":
        """For a longer horizon. A budget of the form (p/2)·log(1 + T·x) grows with it."""
        budget = self.prior_entropy
        if (size := self.budget_parameters) > 0:
            signal = math.expm1(2 * budget.value / size) * horizon / self.horizon
            budget = Estimate(size / 2 * math.log1p(signal))
        return dataclasses.replace(
            self,
            horizon=horizon,
            prior_entropy=budget,
            least_regret_rate=UNKNOWN,
            hellinger_term=UNKNOWN,
            effort=effort,
        )


class Theorem(Protocol):
    """An upper bound on the Bayesian regret, E Σ_t (μ_A* - μ_A_t), with its conditions."""

    @property
    def name(self) -> str:
        """Its key in a report's table."""

    @property
    def title(self) -> str:
        """What follows "bound" in plain words, such as "from the rewards' range"."""

    def problem_obstacle(self, facts: Facts) -> str:
        """Why it gives no bound for this problem, with these batches and delays; or nothing if it gives one."""

    def play_obstacles(self, facts: Facts) -> list[str]:
        """Why that bound is not proved for this policy, or for these truths, as sentences."""

    def bound(self, facts: Facts) -> Estimate:
        """The bound at the horizon, for a problem with no obstacle. NaN if the facts do not settle it."""
