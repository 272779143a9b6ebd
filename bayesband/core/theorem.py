"""What a bound on regret is."""

from typing import NamedTuple, Protocol


class Facts(NamedTuple):
    """What a run records of its problem, and of how it was played. `docs/formats.md` describes each."""

    horizon: int
    n_actions: float
    n_items: int
    set_size: int
    rank: float
    prior_entropy: float
    sigma2: float
    sigma2_source: str
    unit_rewards: bool
    independent_items: bool
    is_one_pull: bool
    shows_every_arm: bool
    has_contexts: bool
    policy: str
    truth: str
    batch_size: int
    delay: int


class Theorem(Protocol):
    """An upper bound on the Bayesian regret, E Σ_t (μ_A* - μ_A_t), with its conditions."""

    @property
    def name(self) -> str: ...

    def problem_obstacle(self, facts: Facts) -> str:
        """Why it gives no bound for this problem, or nothing if it gives one."""

    def play_obstacles(self, facts: Facts) -> list[str]:
        """Why that bound is not proved for runs that were played in this way, as sentences."""

    def bound(self, facts: Facts) -> float:
        """The bound at the horizon, for a problem with no obstacle."""
