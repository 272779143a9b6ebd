"""Paths through a graph with no cycle. The best is found by dynamic programming, so none need be listed."""

import graphlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.actions.sets import MOST_LISTED, ListedSets, Sets
from bayesband.core.actions import Actions
from bayesband.core.labels import is_sequence, listed, plain, shown
from bayesband.errors import DataError, ModelError
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import uniform
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import least_tie


@dataclass(frozen=True, init=False)
class Paths:
    """The paths from `source` to `target`, as the ``actions`` of a semi-bandit.

    Parameters
    ----------
    edges
        A (from, to) pair for each item, in the items' order. Nodes may have any labels. There must be no cycle.
    source, target
        Where a path starts and ends.

    Examples
    --------
    >>> roads = {"high": ("home", "hill"), "down": ("hill", "work"), "direct": ("home", "work")}
    >>> with pm.Model(coords={"road": list(roads)}) as model:
    ...     minutes = pm.Normal("minutes", pm.Normal("usual", [5, 5, 30], 1, dims="road"), 2, dims="road")
    >>> paths = bb.Paths(roads.values(), "home", "work")
    >>> bb.Agent(bb.Bandit(model, goal="min", feedback="semi", actions=paths), seed=0).choose()
    ('high', 'down')
    """

    edges: tuple[tuple[Hashable, Hashable], ...]
    source: Hashable
    target: Hashable

    def __init__(self, edges: Iterable[Sequence[Hashable]], source: Hashable, target: Hashable) -> None:
        pairs: Any = tuple(map(plain, edges)) if is_sequence(edges) else (edges,)
        for position, pair in enumerate(pairs):
            if not (isinstance(pair, tuple) and len(pair) == 2):
                raise ModelError(f"edges must be (from, to) pairs, but entry {position} is {pair!r}")
        for name, value in (("edges", pairs), ("source", plain(source)), ("target", plain(target))):
            object.__setattr__(self, name, value)
        if not _useful_edges(self, range(len(pairs))):
            raise ModelError(
                f"no path leads from {shown(self.source)} to {shown(self.target)} along these edges"
            )


def _useful_edges(paths: Paths, among: Iterable[int]) -> list[int]:
    """The edges that lie on some path, each after all those that can come before it."""
    before = defaultdict(list)
    for edge in among:
        before[paths.edges[edge][1]].append(edge)
    try:
        parents = {node: [paths.edges[edge][0] for edge in edges] for node, edges in before.items()}
        nodes = list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise ModelError(
            f"the edges have a cycle, through {listed(error.args[1][:-1])}; paths need none"
        ) from None
    in_order = [edge for node in nodes for edge in before[node]]
    reached = {paths.source}
    for start, end in map(paths.edges.__getitem__, in_order):
        if start in reached:
            reached.add(end)
    leading = {paths.target}
    for start, end in map(paths.edges.__getitem__, reversed(in_order)):
        if end in leading:
            leading.add(start)
    return [edge for edge in in_order if paths.edges[edge][0] in reached and paths.edges[edge][1] in leading]


class PathSets(Sets):
    def __init__(self, paths: Paths, arms: np.ndarray) -> None:
        self._paths = paths
        self.items = len(paths.edges)
        self.open = arms
        self._arms = np.array(_useful_edges(paths, arms.tolist()), np.int64)
        if not len(self._arms):
            raise DataError("among= leaves no path")
        self.order = np.append(self._arms, np.setdiff1d(np.arange(self.items), self._arms))
        numbers = {paths.source: 0}
        steps = [[numbers.setdefault(node, len(numbers)) for node in paths.edges[arm]] for arm in self._arms]
        self._starts, self._ends = np.array(steps, np.int64).T.copy()
        self._ways_to = [1] + [0] * (len(numbers) - 1)
        lengths = [0] * len(numbers)
        for start, end in steps:
            self._ways_to[end] += self._ways_to[start]
            lengths[end] = max(lengths[end], lengths[start] + 1)
        self.count = self._ways_to[self._ends[-1]]
        self.largest = lengths[self._ends[-1]]

    def edges(self) -> "Edges":
        nodes = len(self._ways_to)
        return Edges(
            self._arms, self._starts, self._ends, np.empty(nodes), np.empty(nodes), np.empty(nodes, np.int64)
        )

    def _best(self, means: np.ndarray, random: np.ndarray) -> np.ndarray:
        found = np.zeros(means.shape, bool)
        path = np.empty(self.largest, np.int64)
        _best_paths(self.edges(), np.array(means, float, order="C"), random, path, found)
        return found

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        return self._best(means[None], stream.state)[0]

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._best(means, rng.bit_generator.random_raw(4))

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """With means of 0, all the paths tie."""
        return self.best_of_each(np.zeros((count, self.items)), rng)

    def even_inclusion(self) -> np.ndarray:
        ways_from = [0] * len(self._ways_to)
        ways_from[self._ends[-1]] = 1
        found = np.zeros(self.items)
        for arm, start, end in zip(self._arms[::-1], self._starts[::-1], self._ends[::-1], strict=True):
            ways_from[start] += ways_from[end]
            found[arm] = self._ways_to[start] * ways_from[end] / self.count
        return found

    def playing(self, arms: Sequence[int]) -> np.ndarray | None:
        following = dict(map(self._paths.edges.__getitem__, arms))
        node = self._paths.source
        for _ in arms:
            node = following.pop(node, _NOWHERE)
        return self._mask(arms) if node == self._paths.target else None

    def every_path(self) -> np.ndarray:
        found = [np.zeros((int(node == 0), self.items), bool) for node in range(len(self._ways_to))]
        for arm, start, end in zip(self._arms, self._starts, self._ends, strict=True):
            found[end] = np.vstack([found[end], found[start] | self._mask([arm])])
        return found[self._ends[-1]]

    def among(self, arms: np.ndarray) -> Actions:
        return paths_over(self._paths, arms)

    def outline(self) -> list:
        return sorted(np.column_stack([self._arms, self._starts, self._ends]).tolist())


_NOWHERE = object()


def paths_over(paths: Paths, arms: np.ndarray) -> Actions:
    """The paths along the open `arms`, listed if they are few."""
    found = PathSets(paths, arms)
    return found if found.count > MOST_LISTED else ListedSets(found.every_path(), arms, order=found.order)


class Edges(NamedTuple):
    """Each useful edge's arm and nodes, in order, with the source as node 0. The rest is scratch."""

    arms: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray
    ways: np.ndarray
    entries: np.ndarray


@kernel(allocates=False)
def best_path(edges: Edges, means: np.ndarray, random: np.ndarray, path: np.ndarray) -> int:
    """Each node keeps its best way in. Tied ways are drawn in proportion to their paths, so each path is as likely.

    Returns its length, and puts its arms first in `path`.
    """
    values, ways, entries = edges.values, edges.ways, edges.entries
    for node in range(1, len(values)):
        values[node] = -np.inf
    values[0] = 0.0
    ways[0] = 1.0
    for edge in range(len(edges.arms)):
        start = edges.starts[edge]
        end = edges.stops[edge]
        value = values[start] + means[edges.arms[edge]]
        if least_tie(value) > values[end]:
            values[end] = value
            ways[end] = ways[start]
            entries[end] = edge
        elif value >= least_tie(values[end]):
            ways[end] += ways[start]
            if uniform(random) * ways[end] <= ways[start]:
                entries[end] = edge
    length = 0
    node = edges.stops[-1]
    while node:
        path[length] = edges.arms[entries[node]]
        node = edges.starts[entries[node]]
        length += 1
    return length


@kernel(allocates=False, entry=True)
def _best_paths(
    edges: Edges, means: np.ndarray, random: np.ndarray, path: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(means)):
        for arm in path[: best_path(edges, means[row], random, path)]:
            out[row, arm] = True
