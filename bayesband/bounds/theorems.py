"""The proved bounds on the information ratio (Russo and Van Roy, 2016). A theorem is one entry in `THEOREMS`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Facts(NamedTuple):
    """What the theorems ask of a problem. `sigma2` is for one arm's reward."""

    feedback: str
    n_actions: float
    n_items: float
    set_size: float
    rank: float
    sigma2: float
    independent_items: bool

    @property
    def action_sigma2(self) -> float:
        """For the sum of a set's rewards, whatever their dependence."""
        return self.set_size**2 * self.sigma2


@dataclass(frozen=True)
class Theorem:
    """`obstacle` says why the theorem does not cover a problem, or gives "" if it does."""

    name: str
    gamma: Callable[[Facts], float]
    obstacle: Callable[[Facts], str]
    policies: tuple[str, ...]


def _semi_bandit_obstacle(facts: Facts) -> str:
    if facts.feedback != "semi":
        return "it needs semi-bandit feedback"
    return "" if facts.independent_items else "the items are not provably independent"


THEOREMS = (
    Theorem(
        "K actions, Γ = 2Kσ²",
        lambda f: 2 * f.n_actions * f.action_sigma2,
        lambda _: "",
        ("thompson", "ids", "variance_ids"),
    ),
    Theorem(
        "affine means, Γ = 2dσ² with d the rank",
        lambda f: 2 * f.rank * f.action_sigma2,
        lambda _: "",
        ("thompson", "ids", "variance_ids"),
    ),
    Theorem(
        "full information, Γ = 2σ²",
        lambda f: 2 * f.action_sigma2,
        lambda f: "" if f.feedback == "full" else "it needs every arm's outcome to be seen",
        ("thompson", "ids"),
    ),
    Theorem(
        "semi-bandit, Γ = 2dσ² with d independent items",
        lambda f: 2 * f.n_items * f.sigma2,
        _semi_bandit_obstacle,
        ("thompson", "ids"),
    ),
)


def smallest(facts: Facts) -> Theorem | None:
    """The covering theorem with the least Γ; on a tie, the first."""
    covering = [theorem for theorem in THEOREMS if not theorem.obstacle(facts)]
    return min(covering, key=lambda theorem: theorem.gamma(facts)) if math.isfinite(facts.sigma2) else None


def passed_over(facts: Facts, used: Theorem) -> list[str]:
    """Why no smaller constant applies."""
    notes = [
        f"Γ = {theorem.gamma(facts):.4g} ({theorem.name.split(',')[0]}) does not apply: {theorem.obstacle(facts)}."
        for theorem in THEOREMS
        if theorem.gamma(facts) < used.gamma(facts)
        and (facts.feedback == "semi" or "semi" not in theorem.name)
    ]
    if used is THEOREMS[0] and facts.n_actions > 1:
        notes.append(
            "The constant for affine means is no smaller: the means are not known to have a rank below K."
        )
    return notes
