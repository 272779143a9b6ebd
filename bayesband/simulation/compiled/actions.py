"""The kinds of action as kernels. Each does what its class in `bayesband.actions` does.

A kind is a named tuple with these kernels, each of which takes that tuple first. A *choice* is an integer: an arm, or a
position in a list. A kind whose actions are not listed keeps the latest in its own arrays.

| Kernel | Gives |
|---|---|
| `best(means, random)` | The choice that is best under these means |
| `reward(choice, means)` | What it earns |
| `revealed(choice)` | The start and stop of the part of the kind's array `shown` that holds the arms that it shows |
| `observation(arm, design, means)` | A revealed arm's row of the design, and its mean |
| `ends(value)` | Whether no more is seen after this outcome |
| `keep(choice, out, span)` | Nothing: it writes the action into `out[span]` |
"""

from typing import Any, NamedTuple

import numpy as np

from bayesband.actions.arms import Arms, FullInformation
from bayesband.actions.ball import Vectors, best_vector
from bayesband.actions.cascade import Cascade
from bayesband.actions.graph import GraphFeedback
from bayesband.actions.paths import Edges, PathSets, best_path
from bayesband.actions.sets import AnySet, ListedSets
from bayesband.numerics.kernels import kernel, method, methods
from bayesband.numerics.samplers import pick_highest, pick_several

best = method("best")
reward = method("reward")
revealed = method("revealed")
observation = method("observation")
ends = method("ends")
keep = method("keep")


def compiled_actions(actions: Any) -> Any:
    """The kind's named tuple. None for one that has no kernels: then `play` serves."""
    kind = type(actions)
    every = np.arange(actions.items)
    if kind is Arms:
        return ArmKernels(every, every, every + 1)
    if kind is FullInformation:
        return ArmKernels(every, np.zeros_like(every), np.full_like(every, len(every)))
    if kind is GraphFeedback:
        shown, edges = _in_turn(actions.shows)
        return ArmKernels(shown, edges[:-1], edges[1:])
    if kind is ListedSets:
        return ListedSetKernels(*_in_turn(actions.every), np.empty(actions.count))
    if kind is Vectors:
        return BallKernels(
            actions.radius, np.zeros(1, np.int64), np.empty(len(every) - 1), np.empty(actions.columns)
        )
    shown = np.empty(actions.largest, np.int64)
    if kind is PathSets:
        return PathKernels(actions.edges(), shown)
    if kind is AnySet:
        return AnySetKernels(shown)
    return CascadeKernels(shown) if kind is Cascade else None


def _in_turn(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arms of one row after another, and where each row starts and the last stops."""
    return np.ascontiguousarray(masks.nonzero()[1]), np.append(0, masks.sum(axis=1).cumsum())


@kernel(allocates=False, inline=True)
def _of_the_arm(kind: Any, arm: int, design: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    return design[arm], means[arm]


@kernel(allocates=False, inline=True)
def _never(kind: Any, value: float) -> bool:
    return False


@kernel(allocates=False, inline=True)
def _all_shown(kind: Any, choice: int) -> tuple[int, int]:
    return 0, len(kind.shown)


_USUAL = {"observation": _of_the_arm, "ends": _never}


@kernel(allocates=False, inline=True)
def _best_arm(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    return pick_highest(random, means)


@kernel(allocates=False, inline=True)
def _mean_of_the_arm(kind: Any, arm: int, means: np.ndarray) -> float:
    return means[arm]


@kernel(allocates=False, inline=True)
def _shown_by_the_arm(kind: Any, arm: int) -> tuple[int, int]:
    return kind.starts[arm], kind.stops[arm]


@kernel(allocates=False, inline=True)
def _keep_the_arm(kind: Any, arm: int, out: np.ndarray, span: int) -> None:
    out[span] = arm


@methods(best=_best_arm, reward=_mean_of_the_arm, revealed=_shown_by_the_arm, keep=_keep_the_arm, **_USUAL)
class ArmKernels(NamedTuple):
    """Playing an arm shows the part of `shown` from its start to its stop."""

    shown: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@kernel(allocates=False, inline=True)
def _sum_of_members(kind: Any, choice: int, means: np.ndarray) -> float:
    start, stop = revealed(kind)(kind, choice)
    total = 0.0
    for position in range(start, stop):
        total += means[kind.shown[position]]
    return total


@kernel(allocates=False, inline=True)
def _keep_as_a_mask(kind: Any, choice: int, out: np.ndarray, span: int) -> None:
    for arm in range(out.shape[1]):
        out[span, arm] = False
    start, stop = revealed(kind)(kind, choice)
    for position in range(start, stop):
        out[span, kind.shown[position]] = True


_OF_SETS = {"reward": _sum_of_members, "keep": _keep_as_a_mask, **_USUAL}


@kernel(allocates=False, inline=True)
def _listed_members(kind: Any, choice: int) -> tuple[int, int]:
    return kind.edges[choice], kind.edges[choice + 1]


@kernel(allocates=False)
def _best_listed(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    for choice in range(len(kind.values)):
        kind.values[choice] = _sum_of_members(kind, choice, means)
    return pick_highest(random, kind.values)


@methods(best=_best_listed, revealed=_listed_members, **_OF_SETS)
class ListedSetKernels(NamedTuple):
    """The sets' members, one set after another between the `edges`. `values` is scratch."""

    shown: np.ndarray
    edges: np.ndarray
    values: np.ndarray


@kernel(allocates=False)
def _best_few(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    pick_several(random, means, kind.shown)
    _sort_few(kind.shown)
    return 0


@kernel(allocates=False, inline=True)
def _sort_few(arms: np.ndarray) -> None:
    """Outcomes are drawn in the order of the arms, as in `play`."""
    for later in range(1, len(arms)):
        arm = arms[later]
        slot = later
        while slot and arms[slot - 1] > arm:
            arms[slot] = arms[slot - 1]
            slot -= 1
        arms[slot] = arm


@methods(best=_best_few, revealed=_all_shown, **_OF_SETS)
class AnySetKernels(NamedTuple):
    shown: np.ndarray


@kernel(allocates=False)
def _best_path(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    """The choice is the path's length."""
    length = best_path(kind.edges, means, random, kind.shown)
    _sort_few(kind.shown[:length])
    return length


@kernel(allocates=False, inline=True)
def _members(kind: Any, length: int) -> tuple[int, int]:
    return 0, length


@methods(best=_best_path, revealed=_members, **_OF_SETS)
class PathKernels(NamedTuple):
    edges: Edges
    shown: np.ndarray


@kernel(allocates=False, inline=True)
def _best_list(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    pick_several(random, means, kind.shown)
    return 0


@kernel(allocates=False, inline=True)
def _chance_of_any(kind: Any, choice: int, means: np.ndarray) -> float:
    none = 1.0
    for arm in kind.shown:
        none *= 1 - means[arm]
    return 1 - none


@kernel(allocates=False, inline=True)
def _is_a_success(kind: Any, value: float) -> bool:
    return value > 0


@kernel(allocates=False, inline=True)
def _keep_the_list(kind: Any, choice: int, out: np.ndarray, span: int) -> None:
    for slot in range(len(kind.shown)):
        out[span, slot] = kind.shown[slot]


@methods(
    **_USUAL | {"ends": _is_a_success},
    best=_best_list,
    reward=_chance_of_any,
    revealed=_all_shown,
    keep=_keep_the_list,
)
class CascadeKernels(NamedTuple):
    shown: np.ndarray


@kernel(allocates=False, inline=True)
def _best_vector(kind: Any, means: np.ndarray, random: np.ndarray) -> int:
    best_vector(means, kind.radius, random, kind.action)
    return 0


@kernel(allocates=False, inline=True)
def _affine_mean(kind: Any, choice: int, means: np.ndarray) -> float:
    total = means[0]
    for entry in range(len(kind.action)):
        total += kind.action[entry] * means[entry + 1]
    return total


@kernel(allocates=False, inline=True)
def _of_the_vector(kind: Any, arm: int, design: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    """As `Vectors.design_of`."""
    row = kind.row[: design.shape[1]]
    for column in range(len(row) - 1):
        row[column] = _affine_mean(kind, 0, design[:, column])
    row[-1] = design[0, -1]
    return row, _affine_mean(kind, 0, means)


@kernel(allocates=False, inline=True)
def _keep_the_vector(kind: Any, choice: int, out: np.ndarray, span: int) -> None:
    for entry in range(len(kind.action)):
        out[span, entry] = kind.action[entry]


@methods(
    **_USUAL | {"observation": _of_the_vector},
    best=_best_vector,
    reward=_affine_mean,
    revealed=_all_shown,
    keep=_keep_the_vector,
)
class BallKernels(NamedTuple):
    """`shown` holds the one arm. The latest `action`, and its `row` of the design, are scratch."""

    radius: float
    shown: np.ndarray
    action: np.ndarray
    row: np.ndarray
