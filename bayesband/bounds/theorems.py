"""The proved bounds. A theorem is one entry in `THEOREMS`; `docs/theory.md` has the proofs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from bayesband.core.theorem import Facts, Theorem


def usual_obstacles(facts: Facts, policies: tuple[str, ...]) -> list[str]:
    """For a theorem about these policies, with truths from the prior and each outcome seen at once."""
    obstacles = []
    if facts.policy not in policies:
        obstacles.append(f"The theorem covers {', '.join(policies)}; the policy is {facts.policy}.")
    if facts.truth != "prior":
        source = "are fixed" if facts.truth == "fixed" else "come from another bandit"
        obstacles.append(f"The theorem needs truths drawn from the agent's own prior; these {source}.")
    if facts.batch_size > 1:
        obstacles.append("The theorem needs an update after every round; these runs have batches.")
    if facts.delay > 0:
        obstacles.append("The theorem needs each outcome at once; these runs have a delay.")
    return obstacles


@dataclass(frozen=True)
class RatioTheorem:
    """Γ_t ≤ `gamma` in every round, so E[Regret] ≤ √(T·Γ·H(A*)) (Russo and Van Roy, 2016, Proposition 1).

    `setting` names the problems that it is for. `unmet` says why a problem is not one of them, or gives nothing.
    """

    setting: str
    formula: str
    gamma: Callable[[Facts], float]
    policies: tuple[str, ...]
    unmet: Callable[[Facts], str] = lambda facts: ""

    @property
    def name(self) -> str:
        return f"{self.setting}, {self.formula}"

    def gamma_obstacle(self, facts: Facts) -> str:
        return self.unmet(facts) if math.isfinite(facts.sigma2) else facts.sigma2_source

    def problem_obstacle(self, facts: Facts) -> str:
        if math.isnan(facts.prior_entropy):
            return "no bound is known on the information to be gained"
        return self.gamma_obstacle(facts)

    def play_obstacles(self, facts: Facts) -> list[str]:
        return usual_obstacles(facts, self.policies)

    def bound(self, facts: Facts) -> float:
        return math.sqrt(facts.horizon * self.gamma(facts) * facts.prior_entropy)


def _action_sigma2(facts: Facts) -> float:
    """σ² of the sum of a set's rewards, whatever their dependence."""
    return facts.set_size**2 * facts.sigma2


K_ACTIONS = RatioTheorem(
    setting="K actions",
    formula="Γ = 2Kσ²",
    gamma=lambda facts: 2 * facts.n_actions * _action_sigma2(facts),
    policies=("thompson", "ids", "variance_ids"),
)
AFFINE_MEANS = RatioTheorem(
    setting="affine means",
    formula="Γ = 2dσ² with d the rank",
    gamma=lambda facts: 2 * facts.rank * _action_sigma2(facts),
    policies=("thompson", "ids", "variance_ids"),
)
FULL_INFORMATION = RatioTheorem(
    setting="full information",
    formula="Γ = 2σ²",
    gamma=lambda facts: 2 * _action_sigma2(facts),
    policies=("thompson", "ids"),
    unmet=lambda facts: "" if facts.shows_every_arm else "it needs every arm's outcome to be seen",
)
SEMI_BANDIT = RatioTheorem(
    setting="semi-bandit",
    formula="Γ = 2dσ² with d independent items",
    gamma=lambda facts: 2 * facts.n_items * facts.sigma2,
    policies=("thompson", "ids"),
    unmet=lambda facts: "" if facts.independent_items else "the items are not provably independent",
)
CLASSICAL = (K_ACTIONS, AFFINE_MEANS, FULL_INFORMATION, SEMI_BANDIT)


class PriorFree:
    """E[Regret] ≤ √(2KT) for Thompson sampling on rewards in [0, 1] (Lattimore and Szepesvári, 2019)."""

    name = "any prior, √(2KT)"

    def problem_obstacle(self, facts: Facts) -> str:
        is_simple = facts.is_one_pull and facts.unit_rewards and not facts.has_contexts
        return "" if is_simple else "it needs bandit feedback, rewards from 0 to 1, and no contexts"

    def play_obstacles(self, facts: Facts) -> list[str]:
        return usual_obstacles(facts, ("thompson",))

    def bound(self, facts: Facts) -> float:
        return math.sqrt(2 * facts.n_actions * facts.horizon)


PRIOR_FREE = PriorFree()
THEOREMS: tuple[Theorem, ...] = (*CLASSICAL, PRIOR_FREE)
