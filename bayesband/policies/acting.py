"""A policy at work on a posterior. The agent and the general loop both act through this."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesband import ties
from bayesband.inference.posterior import Posterior
from bayesband.inference.stream import Stream
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief
from bayesband.information.exact import assess
from bayesband.model.actions import Actions
from bayesband.model.problem import Problem
from bayesband.model.symmetry import exchangeable_arms
from bayesband.policies.bayes_ucb import BayesUCB
from bayesband.policies.floor import Floor
from bayesband.policies.ids import IDS, VarianceIDS
from bayesband.policies.protocol import checked_allocation
from bayesband.policies.simple import Greedy, Thompson, Uniform


def _random_actions(actions: Actions, count: int, stream: Stream) -> np.ndarray:
    if not actions.listed:
        return actions.best_sets(stream.rng.random((count, actions.items)), stream.rng)
    chosen = stream.rng.integers(actions.count, size=count)
    return chosen if actions.sets is None else actions.sets[chosen]


def needs_belief(policy: Any) -> bool:
    return type(policy) not in (Thompson, Uniform)


def play_directly(
    policy: Any,
    posterior: Posterior,
    contexts: np.ndarray,
    items: np.ndarray | None,
    count: int,
    stream: Stream,
) -> np.ndarray:
    """Actions of a policy that needs no belief: positions among `items`, or masks over them."""
    actions = posterior.problem.actions if items is None else posterior.problem.actions.among(items)
    if type(policy) is Uniform:
        return _random_actions(actions, count, stream)
    step, parts = max((1 << 20) // max(len(posterior.problem.arms), posterior.problem.parameters.size), 1), []
    for start in range(0, count, step):
        some = contexts[start : start + step] if len(contexts) > 1 else contexts
        means = posterior.draw_means(min(step, count - start), some, stream)
        means = means if items is None else means[:, items]
        parts.append(
            ties.highest(means, stream.rng) if actions.single else actions.best_sets(means, stream.rng)
        )
    return np.concatenate(parts) if parts else np.empty(0, int)


def consider(
    policy: Any,
    posterior: Posterior,
    context: np.ndarray,
    round_: int,
    stream: Stream,
    records: Callable[[], np.ndarray],
    **options: Any,
) -> tuple[Assessment, np.ndarray]:
    """An assessment, and the policy's allocation over its actions.

    `records` gives a number for each arm, equal for arms with the same data. `options` are those of `assess`.
    """
    actions, items = posterior.problem.actions, options.get("items")
    actions = actions if items is None else actions.among(items)
    if type(policy) is Uniform and not actions.listed:
        options["candidates"] = np.unique(_random_actions(actions, 16, stream), axis=0)
    assessment = assess(posterior, context, stream, **options)
    allocation = checked_allocation(policy, Belief(assessment, round_))
    if actions.single and _plays_the_highest(policy) and assessment.is_estimated:
        twins = _twins(posterior.problem, records())[slice(None) if items is None else items]
        allocation = np.bincount(twins, allocation)[twins] / np.bincount(twins)[twins]
    return assessment, allocation


def _plays_the_highest(policy: Any) -> bool:
    """Whether the policy would give the error of draws the whole of a tie."""
    inner = policy.policy if type(policy) is Floor else policy
    return type(inner) in (Greedy, BayesUCB, IDS, VarianceIDS)


def _twins(problem: Problem, records: np.ndarray) -> np.ndarray:
    """A number for each arm, shared by arms that the posterior provably cannot tell apart."""
    by_data = np.unique(records, return_inverse=True)[1]
    if by_data.max() == len(by_data) - 1:
        return by_data
    return np.unique(by_data * len(by_data) + exchangeable_arms(problem), return_inverse=True)[1]


def by_item(policy: Any, assessment: Assessment, allocation: np.ndarray) -> np.ndarray:
    """The chance that each item is played."""
    actions = assessment.actions
    if actions.listed or needs_belief(policy):
        return assessment.by_item(allocation)
    return (
        assessment.replicated("inclusion")[0]
        if type(policy) is Thompson
        else np.full(actions.items, actions.largest / actions.items)
    )
