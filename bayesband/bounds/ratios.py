"""Each proved Γ. If Γ_t ≤ Γ in every round, then E[Regret] ≤ √(T·Γ·H(A*)) (Russo and Van Roy, 2016, Proposition 1).

σ² is a sub-Gaussian constant of one arm's reward, from `bounds.constants.classical`. An action that sums m arms has
m²·σ² in its place.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesband.bounds import conditions
from bayesband.bounds.conditions import Condition, first_obstacle, usual_obstacles
from bayesband.bounds.theorem import Facts
from bayesband.numerics.estimate import Estimate


@dataclass(frozen=True)
class RatioTheorem:
    """`setting` names the problems that it is for, which are those that meet its `needs`."""

    setting: str
    formula: str
    title: str
    gamma: Callable[[Facts], float]
    policies: tuple[str, ...]
    needs: tuple[Condition, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.setting}, {self.formula}"

    def gamma_obstacle(self, facts: Facts) -> str:
        return first_obstacle((conditions.sub_gaussian, *self.needs), facts)

    def problem_obstacle(self, facts: Facts) -> str:
        return first_obstacle(
            (conditions.fixed_parameters, self.gamma_obstacle, conditions.outcomes_at_once), facts
        )

    def play_obstacles(self, facts: Facts) -> list[str]:
        return usual_obstacles(facts, self.policies)

    def bound(self, facts: Facts) -> Estimate:
        gamma = self.gamma(facts)
        error = gamma * facts.sigma2_se / facts.sigma2 if facts.sigma2 else 0.0
        return facts.prior_entropy.times(Estimate(gamma, error)).times(facts.horizon).root()


def _action_sigma2(facts: Facts) -> float:
    """σ² of the sum of a set's rewards, whatever their dependence."""
    return facts.set_size**2 * facts.sigma2


def _independent_items(facts: Facts) -> str:
    return "" if facts.independent_items else "the items are not provably independent"


K_ACTIONS = RatioTheorem(
    setting="K actions",
    formula="Γ = 2Kσ²",
    title="from the number of actions",
    gamma=lambda facts: 2 * facts.n_actions * _action_sigma2(facts),
    policies=("thompson", "ids", "variance_ids"),
)
AFFINE_MEANS = RatioTheorem(
    setting="affine means",
    formula="Γ = 2dσ² with d the rank",
    title="from the dimension of the means",
    gamma=lambda facts: 2 * facts.rank * _action_sigma2(facts),
    policies=("thompson", "ids", "variance_ids"),
)
FULL_INFORMATION = RatioTheorem(
    setting="full information",
    formula="Γ = 2σ²",
    title="from seeing every arm",
    gamma=lambda facts: 2 * _action_sigma2(facts),
    policies=("thompson", "ids"),
    needs=(conditions.every_arm_is_seen,),
)
SEMI_BANDIT = RatioTheorem(
    setting="semi-bandit",
    formula="Γ = 2dσ² with d independent items",
    title="from the number of independent items",
    gamma=lambda facts: 2 * facts.n_items * facts.sigma2,
    policies=("thompson", "ids"),
    needs=(_independent_items,),
)
GRAPH = RatioTheorem(
    setting="C1, graph feedback",
    formula="Γ = 2σ²·min(β, K−1)",
    title="from the feedback graph",
    gamma=lambda facts: 2 * facts.sigma2 * float(np.minimum(facts.acyclic_number, facts.n_actions - 1)),
    policies=("thompson", "ids"),
    needs=(lambda facts: "" if facts.is_graph else "it needs graph feedback",),
)
CLASSICAL = (K_ACTIONS, AFFINE_MEANS, FULL_INFORMATION, SEMI_BANDIT, GRAPH)

RIVALS = RatioTheorem(
    setting="A3",
    formula="Γ = 2(K−1)σ²",
    title="from the number of rivals to the best",
    gamma=lambda facts: 2 * (facts.n_actions - 1) * _action_sigma2(facts),
    policies=("thompson", "ids", "variance_ids"),
)
