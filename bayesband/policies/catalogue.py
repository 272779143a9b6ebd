"""The built-in policies by name."""

import dataclasses
from typing import Any

from bayesband.core.labels import listed
from bayesband.core.policy import Policy
from bayesband.errors import BayesbandError
from bayesband.policies.base import Wrapper
from bayesband.policies.baselines import KLUCB, UCB1, EpsilonGreedy
from bayesband.policies.bayes_ucb import BayesUCB
from bayesband.policies.floor import Floor
from bayesband.policies.greedy import Greedy
from bayesband.policies.ids import IDS, VarianceIDS
from bayesband.policies.soften import Soften
from bayesband.policies.thompson import Thompson
from bayesband.policies.top_two import TopTwo
from bayesband.policies.uniform import Uniform

POLICIES: dict[str, Any] = {
    kind.name: kind
    for kind in (
        Thompson,
        IDS,
        VarianceIDS,
        TopTwo,
        BayesUCB,
        Greedy,
        Uniform,
        UCB1,
        KLUCB,
        EpsilonGreedy,
        Floor,
        Soften,
    )
}


def make_policy(policy: Any) -> Policy:
    """A policy from its name, from its settings, or as it is."""
    if isinstance(policy, str):
        policy = _from_settings({"name": policy})
    elif isinstance(policy, dict):
        policy = _from_settings(policy)
    if isinstance(policy, type) or not callable(getattr(policy, "allocation", None)):
        raise BayesbandError(
            f"a policy is a name, or an object with a method allocation(belief); not {policy!r}"
        )
    if type(policy) in (Floor, Soften):
        return dataclasses.replace(policy, policy=make_policy(policy.policy))
    return policy


def _from_settings(settings: dict) -> Policy:
    given = dict(settings)
    name = given.pop("name", None)
    if name is None:
        raise BayesbandError(
            f"a policy's settings need its name. For fixed shares, use bb.Floor(fixed={settings})"
        )
    if name not in POLICIES:
        names = [
            each for each, kind in POLICIES.items() if not issubclass(kind, Wrapper)
        ]  # Those need settings.
        raise BayesbandError(f"unknown policy {name!r}; use {listed(names, len(names))}, or an object")
    try:
        return POLICIES[name](**given)
    except TypeError:
        takes = [field.name for field in dataclasses.fields(POLICIES[name])]
        raise BayesbandError(f'policy "{name}" takes {listed(takes) or "no settings"}') from None
