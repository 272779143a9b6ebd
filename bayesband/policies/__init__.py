"""From a belief to an action. A policy is one file, and one entry in `POLICIES`."""

import dataclasses
from typing import Any

from bayesband.errors import BayesbandError
from bayesband.model.labels import listed
from bayesband.policies.bayes_ucb import BayesUCB
from bayesband.policies.floor import Floor
from bayesband.policies.ids import IDS, VarianceIDS
from bayesband.policies.protocol import Policy
from bayesband.policies.simple import Greedy, Thompson, Uniform
from bayesband.policies.top_two import TopTwo

__all__ = ["Floor", "Policy", "TopTwo"]

POLICIES: dict[str, Any] = {
    kind.name: kind for kind in (Thompson, IDS, VarianceIDS, TopTwo, BayesUCB, Greedy, Uniform, Floor)
}


def make_policy(policy: Any) -> Policy:
    """A policy from its name, from its `settings`, or as it is."""
    if isinstance(policy, str | dict):
        given = {"name": policy} if isinstance(policy, str) else dict(policy)
        name = given.pop("name", None)
        if name not in POLICIES:
            raise BayesbandError(f"unknown policy {name!r}; use {listed(list(POLICIES)[:-1])}, or an object")
        try:
            policy = POLICIES[name](**given)
        except TypeError:
            takes = [field.name for field in dataclasses.fields(POLICIES[name])]
            raise BayesbandError(f'policy "{name}" takes {listed(takes) or "no settings"}') from None
    if isinstance(policy, type) or not callable(getattr(policy, "allocation", None)):
        raise BayesbandError(
            f"a policy is a name, or an object with a method allocation(belief); not {policy!r}"
        )
    if type(policy) is Floor:
        return dataclasses.replace(policy, policy=make_policy(policy.policy))
    return policy


def is_built_in(policy: Any) -> bool:
    return type(policy) in POLICIES.values()


def settings(policy: Any) -> dict | None:
    """A built-in policy as plain data; None for a user's own."""
    if not is_built_in(policy):
        return None
    found = {"name": policy.name, **vars(policy)}
    if "policy" in found:
        found["policy"] = settings(found["policy"])
    return None if None in found.values() else found


def describe(policy: Any) -> str:
    """A policy's name in results. A user's own never takes a built-in name, on which the theorems rely."""
    if type(policy) is Floor:
        return f"{describe(policy.policy)} with a floor of {policy.share:g}"
    return policy.name if is_built_in(policy) else f"custom ({type(policy).__name__})"
