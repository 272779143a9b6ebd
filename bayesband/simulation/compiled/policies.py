"""The built-in policies as kernels. Each makes the choices of its class in `bayesband.policies`, from the same numbers.

A policy is a named tuple with the kernels ``choose(policy, turn)``, which gives a choice, and
``allocate(policy, tracker, turn)``, which fills `turn.shares`.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel, method, methods
from bayesband.numerics.samplers import pick, pick_evenly, uniform
from bayesband.numerics.ties import least_tie
from bayesband.policies import top_two
from bayesband.policies.base import LEAST_CHANCE, share_the_highest
from bayesband.policies.baselines import indices
from bayesband.policies.floor import raise_to
from bayesband.policies.ids import least_ratio
from bayesband.posteriors.conjugate import families, shapes
from bayesband.simulation.compiled import actions, tracking
from bayesband.simulation.compiled.parts import Turn

_AHEAD = 1.1  # A waiting arm's ceiling is its quantile when this many times the rounds have been played.


choose = method("choose")
allocate = method("allocate")


class CompiledPolicy(NamedTuple):
    """A policy's named tuple, and what its kernels need.

    Attributes
    ----------
    needs_shares
        Whether `choose` reads what `allocate` finds.
    needs_regret, needs_marginals
        Whether they read more of a tracker than the means and α; and whether they need the family's `marginal`.
    """

    kernels: Any
    needs_shares: bool = False
    needs_regret: bool = False
    needs_marginals: bool = False


def compiled_policy(policy: Any, problem: Problem) -> CompiledPolicy | None:
    """None for a policy that has no kernels, or none for this problem's actions. Then `play` serves."""
    count = len(problem.arms)
    plays_arms = problem.actions.are_the_arms
    match policy.name:
        case "thompson":
            return CompiledPolicy(ThompsonKernels())
        case "greedy" if problem.actions.is_linear:
            return CompiledPolicy(GreedyKernels())
        case "ucb1" | "kl_ucb" | "epsilon_greedy" if plays_arms or not policy.explores:
            return CompiledPolicy(BaselineKernels(policy.index(problem), policy.explores))
        case "uniform" if plays_arms:
            return CompiledPolicy(UniformKernels())
        case "ids" if plays_arms:
            return CompiledPolicy(IDSKernels(), needs_shares=True, needs_regret=True)
        case "variance_ids" if plays_arms:
            return CompiledPolicy(VarianceIDSKernels(), needs_shares=True, needs_regret=True)
        case "top_two" if plays_arms:
            return CompiledPolicy(TopTwoKernels(policy.beta), needs_shares=True)
        case "bayes_ucb" if plays_arms:
            kernels = QuantileKernels(np.zeros((count, 4)), np.zeros(count), np.zeros(count), np.zeros(count))
            return CompiledPolicy(kernels, needs_marginals=True)
        case "floor" if plays_arms and (inner := compiled_policy(policy.inner, problem)):
            floors, is_fixed = policy.floors(problem.arms, problem.actions)
            return inner._replace(kernels=FloorKernels(floors, is_fixed, inner.kernels), needs_shares=True)
        case "soften" if plays_arms and (inner := compiled_policy(policy.inner, problem)):
            return inner._replace(kernels=SoftenKernels(policy.power, inner.kernels), needs_shares=True)
    return None


@kernel(allocates=False, inline=True)
def _by_shares(policy: Any, turn: Turn) -> int:
    return pick(turn.random, turn.shares)


@kernel(allocates=False, inline=True)
def _best_under_a_draw(policy: Any, turn: Turn) -> int:
    state, design, sign = turn.arms
    families.draw_means(state, design, sign, turn.random, turn.cells, turn.means)
    return actions.best(turn.actions)(turn.actions, turn.means, turn.random)


@kernel(allocates=False)
def _prob_best(policy: Any, tracker: Any, turn: Turn) -> None:
    for arm in range(len(turn.shares)):
        turn.shares[arm] = tracker.figures.prob_best[arm]


@methods(choose=_best_under_a_draw, allocate=_prob_best)
class ThompsonKernels(NamedTuple):
    pass


@kernel(allocates=False, inline=True)
def _best_on_average(policy: Any, turn: Turn) -> int:
    families.posterior_means(turn.arms, turn.cells, turn.means)
    return actions.best(turn.actions)(turn.actions, turn.means, turn.random)


@kernel(allocates=False)
def _highest_mean(policy: Any, tracker: Any, turn: Turn) -> None:
    share_the_highest(tracker.figures.mean, turn.shares)


@methods(choose=_best_on_average, allocate=_highest_mean)
class GreedyKernels(NamedTuple):
    pass


@kernel(allocates=False, inline=True)
def _any_arm(policy: Any, turn: Turn) -> int:
    return pick_evenly(turn.random, len(turn.means))


@kernel(allocates=False)
def _equal_shares(policy: Any, tracker: Any, turn: Turn) -> None:
    for arm in range(len(turn.shares)):
        turn.shares[arm] = 1 / len(turn.shares)


@methods(choose=_any_arm, allocate=_equal_shares)
class UniformKernels(NamedTuple):
    pass


@kernel(allocates=False)
def _allocate_by_gain(policy: Any, tracker: Any, turn: Turn) -> None:
    for arm in range(len(turn.shares)):
        turn.shares[arm] = 1.0
    tracking.gains(tracker)(tracker, turn.arms, turn.shares)
    least_ratio(tracker.figures.regret, tracker.gain, turn.shares)


@kernel(allocates=False)
def _allocate_by_variance(policy: Any, tracker: Any, turn: Turn) -> None:
    tracking.mean_variance(tracker)(tracker, turn.means)
    least_ratio(tracker.figures.regret, turn.means, turn.shares)


@methods(choose=_by_shares, allocate=_allocate_by_gain)
class IDSKernels(NamedTuple):
    pass


@methods(choose=_by_shares, allocate=_allocate_by_variance)
class VarianceIDSKernels(NamedTuple):
    pass


@kernel(allocates=False)
def _top_two(policy: Any, tracker: Any, turn: Turn) -> None:
    leader = top_two.sure_leader(tracker.figures.prob_best)
    if leader < 0:
        top_two.by_chances(policy.beta, tracker.figures.prob_best, turn.shares)
    else:
        tracking.lead_variance(tracker)(tracker, leader, turn.means)
        top_two.by_distances(policy.beta, leader, tracker.figures.mean, turn.means, turn.shares)


@methods(choose=_by_shares, allocate=_top_two)
class TopTwoKernels(NamedTuple):
    beta: float


@kernel(allocates=False)
def _share_the_highest_quantile(policy: Any, tracker: Any, turn: Turn) -> None:
    """Quantiles are costly, and rise with the round. So an arm's is found only if its ceiling could be the highest."""
    state, design, sign = turn.arms
    level = 1 - 1 / turn.round
    highest = -np.inf
    for arm in range(len(design)):
        shape = policy.shapes[arm]
        before = shape[0], shape[1], shape[2]
        policy.means[arm] = families.marginal(state)(state.table, design[arm], sign, shape)
        has_changed = before != (shape[0], shape[1], shape[2])
        if has_changed or not turn.round <= policy.until[arm] <= _AHEAD * turn.round:
            policy.until[arm] = turn.round if has_changed else _AHEAD * turn.round
            policy.ceilings[arm] = shapes.quantile(shape, policy.means[arm], 1 - 1 / policy.until[arm])
        turn.means[arm] = policy.ceilings[arm]
        if policy.until[arm] == turn.round:
            highest = max(highest, turn.means[arm])
    for arm in range(len(design)):
        if policy.until[arm] > turn.round and turn.means[arm] >= least_tie(highest):
            turn.means[arm] = shapes.quantile(policy.shapes[arm], policy.means[arm], level)
            highest = max(highest, turn.means[arm])
    share_the_highest(turn.means, turn.shares)


@kernel(allocates=False, inline=True)
def _best_by_quantile(policy: Any, turn: Turn) -> int:
    _share_the_highest_quantile(policy, None, turn)
    return _by_shares(policy, turn)


@methods(choose=_best_by_quantile, allocate=_share_the_highest_quantile)
class QuantileKernels(NamedTuple):
    """For each arm: its latest shape and mean, and a ceiling on its quantile that holds `until` some round."""

    shapes: np.ndarray
    means: np.ndarray
    ceilings: np.ndarray
    until: np.ndarray


@kernel(allocates=False, inline=True)
def _best_by_index(policy: Any, turn: Turn) -> int:
    if policy.epsilon and uniform(turn.random) <= policy.epsilon:
        return _any_arm(policy, turn)
    indices(policy.index, turn.seen, turn.earned, turn.means)
    return actions.best(turn.actions)(turn.actions, turn.means, turn.random)


@kernel(allocates=False)
def _highest_index(policy: Any, tracker: Any, turn: Turn) -> None:
    indices(policy.index, turn.seen, turn.earned, turn.means)
    share_the_highest(turn.means, turn.shares)
    for arm in range(len(turn.shares)):
        turn.shares[arm] += policy.epsilon * (1 / len(turn.shares) - turn.shares[arm])


@methods(choose=_best_by_index, allocate=_highest_index)
class BaselineKernels(NamedTuple):
    index: Any
    epsilon: float


@kernel(allocates=False)
def _floored(policy: Any, tracker: Any, turn: Turn) -> None:
    allocate(policy.inner)(policy.inner, tracker, turn)
    raise_to(policy.floors, policy.is_fixed, turn.shares)


@methods(choose=_by_shares, allocate=_floored)
class FloorKernels(NamedTuple):
    floors: np.ndarray
    is_fixed: np.ndarray
    inner: Any


@kernel(allocates=False)
def _softened(policy: Any, tracker: Any, turn: Turn) -> None:
    allocate(policy.inner)(policy.inner, tracker, turn)
    highest = total = 0.0
    for share in turn.shares:
        highest = max(highest, share)
    for arm in range(len(turn.shares)):
        turn.shares[arm] = (max(turn.shares[arm], LEAST_CHANCE) / highest) ** policy.power
        total += turn.shares[arm]
    for arm in range(len(turn.shares)):
        turn.shares[arm] /= total


@methods(choose=_by_shares, allocate=_softened)
class SoftenKernels(NamedTuple):
    power: float
    inner: Any
