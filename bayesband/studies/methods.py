"""A study's policies and engines, from their entries."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from bayesband import sources
from bayesband.addresses import path_of
from bayesband.core.policy import Policy
from bayesband.errors import DataError
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import POLICIES, make_policy
from bayesband.posteriors.engines import Engine, make_engine
from bayesband.studies import schema


class Chosen(NamedTuple):
    """A policy, and plain data that changes whenever it does."""

    policy: Policy
    identity: Any


def policy_of(entry: schema.Policy, folder: Path) -> Chosen:
    if entry.file:
        path = folder / path_of(entry.file)
        policy = make_policy(sources.load_policy(path, entry.name, entry.settings))
        return Chosen(policy, [hashlib.sha256(path.read_bytes()).hexdigest(), entry.name, entry.settings])
    if entry.name not in POLICIES:
        advice = sources.suggestion(entry.name, [*POLICIES, 'or add file = "..." for your own'])
        raise DataError(f'unknown policy "{entry.name}" ({advice})')
    policy = make_policy({"name": entry.name, **entry.settings})
    return Chosen(policy, strategy_of(policy).settings())


def engine_of(entry: schema.Method) -> Engine | str:
    if entry.name != "auto":
        return make_engine(entry.name, entry.settings)
    if entry.settings:
        raise DataError(
            f'the engine "auto" has no setting "{next(iter(entry.settings))}"; name one, such as "smc"'
        )
    return "auto"
