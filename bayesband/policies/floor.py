"""A least share for each arm, or an exact one."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.labels import Labels, as_json, plain
from bayesband.core.model import Model
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief, behind
from bayesband.information.stopping import are_single_arms
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel
from bayesband.policies.base import LEAST_CHANCE, Wrapper

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Floor(Wrapper):
    """Another policy, with every open action played with probability at least `share`.

    Actions below their floor are raised to it, and the others are scaled down in proportion. An arm that is closed gets
    nothing, and no floor grows when one closes.

    Parameters
    ----------
    share
        The least probability; or a mapping from arms to theirs.
    policy
        A policy's name, or a policy.
    fixed
        A mapping from arms to their exact shares, as for a control. The other arms split the rest by the policy's
        probabilities, of which any below 1e-8 counts as 1e-8. If only fixed arms are open, their shares are scaled up.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), bb.Floor(0.1, fixed={"A": 0.25}))
    >>> agent.update(["A", "B", "C"], [50, 90, 10], trials=100)
    >>> agent.allocation().values
    array([0.25, 0.65, 0.1 ])
    """

    name = "floor"
    share: Any = None
    policy: Any = "thompson"
    fixed: Mapping[Hashable, float] | None = None

    def __post_init__(self) -> None:
        if self.share is None and self.fixed is None:
            raise BayesbandError(
                'a Floor takes "share", "policy" and "fixed", and needs a share or fixed ones'
            )
        given = 0.0 if self.share is None else self.share
        share = _share("share", given) if is_number(given) else _shares("share", given)
        object.__setattr__(self, "share", share)
        object.__setattr__(self, "fixed", None if self.fixed is None else _shares("fixed", self.fixed))

    def reshaped(self, shares: np.ndarray, belief: Belief) -> np.ndarray:
        if not belief.is_complete:
            raise BayesbandError(
                "a floor needs sets that are few enough to list; pass actions= as a 0/1 matrix"
            )
        assessment, memory = behind(belief)
        _raise_each(*self.floors(memory.model.arms, assessment.candidates), shares)
        return shares

    def floors(self, arms: Labels, actions: Listed) -> tuple[np.ndarray, np.ndarray]:
        """Each open action's least share, and a mask of those whose share is just that."""
        floors = np.full(actions.count, 0.0 if isinstance(self.share, Mapping) else self.share)
        is_fixed = np.zeros(actions.count, bool)
        for label, share in self._by_arm.items():
            is_own = actions.open == arms.named(label, "in a Floor")
            floors[is_own] = share
            is_fixed[is_own] = label in (self.fixed or ())
        if floors.sum() > 1 + _ROUNDING:
            advice = "their sum must be at most 1" if self._by_arm else f"use 1/{actions.count} at most"
            raise BayesbandError(f"{self._in_words} does not fit {actions.count:,} actions; {advice}")
        return floors, is_fixed

    @property
    def _by_arm(self) -> dict[Hashable, float]:
        return {**(self.share if isinstance(self.share, Mapping) else {}), **(self.fixed or {})}

    @property
    def plays_the_highest(self) -> bool:
        """Arms that have shares of their own must not pool them."""
        return self.inner.plays_the_highest and not self._by_arm

    def require_fit(self, model: Model, actions: Actions) -> None:
        self.inner.require_fit(model, actions)
        if not self._by_arm:
            return
        if not are_single_arms(actions):
            raise BayesbandError("shares by arm need actions that are single arms; pass one number")
        assert isinstance(actions, Listed)
        floors, is_fixed = self.floors(model.arms, actions)
        if is_fixed.all() and floors.sum() < 1 - _ROUNDING:
            raise BayesbandError(f"every arm's share is fixed, so they must sum to 1, not {floors.sum():g}")

    def settings(self) -> dict | None:
        """A mapping is stored as pairs, since JSON would make its labels text."""
        found = super().settings()
        return found and {
            name: [[as_json(label), share] for label, share in value.items()]
            if name != "policy" and isinstance(value, Mapping)
            else value
            for name, value in found.items()
            if value is not None
        }

    @property
    def _in_words(self) -> str:
        def by_arm(shares: Mapping) -> str:
            return ", ".join(f"{share:g} for {label}" for label, share in shares.items())

        floor = by_arm(self.share) if isinstance(self.share, Mapping) else f"{self.share:g}"
        parts = [f"a floor of {floor}"] * bool(self.share or not self.fixed)
        return " and ".join(parts + [f"a fixed share of {by_arm(self.fixed or {})}"] * bool(self.fixed))

    def describe(self) -> str:
        return f"{self.inner.describe()} with {self._in_words}"


def _share(name: str, value: Any) -> float:
    if not (is_number(value) and 0 <= value <= 1):
        raise BayesbandError(f"{name}={value!r} must be from 0 to 1")
    return float(value)


def _shares(name: str, given: Any) -> dict[Hashable, float]:
    try:
        shares = dict(given)
    except (TypeError, ValueError):
        wanted = "must be from 0 to 1, or" if name == "share" else "must be"
        raise BayesbandError(f'{name}={given!r} {wanted} shares by arm, as in {{"control": 0.25}}') from None
    return {plain(label): _share(f"{name}[{label!r}]", share) for label, share in shares.items()}


@kernel(allocates=False)
def raise_to(floors: np.ndarray, is_fixed: np.ndarray, shares: np.ndarray) -> None:
    """Make each share that is not fixed max(floor, c·share), with the c at which they all sum to 1.

    Raising some shares lowers c, which may put more of them under their floors.
    """
    free = of_the_free = of_the_fixed = 0.0
    for action in range(len(shares)):
        free += not is_fixed[action]
        of_the_free += max(shares[action], LEAST_CHANCE) * (not is_fixed[action])
        of_the_fixed += floors[action] * is_fixed[action]
    for action in range(len(shares)):
        if not free:
            shares[action] = floors[action] / of_the_fixed if of_the_fixed else 1 / len(shares)
        elif is_fixed[action]:
            shares[action] = 0.0
        elif free < len(shares):  # The fixed arms may have had it all.
            shares[action] = max(shares[action], LEAST_CHANCE) / of_the_free
    scale = 1.0
    raised = -1
    while free:
        count = 0
        taken = rest = 0.0
        for action in range(len(shares)):
            if scale * shares[action] < floors[action]:
                count += 1
                taken += floors[action]
            else:
                rest += shares[action]
        if count <= raised or rest == 0:
            break
        raised = count
        scale = (1 - taken) / rest
    for action in range(len(shares)):
        shares[action] = max(scale * shares[action], floors[action])


@kernel(allocates=False, entry=True)
def _raise_each(floors: np.ndarray, is_fixed: np.ndarray, shares: np.ndarray) -> None:
    for run in range(len(shares)):
        raise_to(floors, is_fixed, shares[run])
