"""The posterior of independent arms, as a grid for each."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.model.density.independent import IndependentArms
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.observed_rows import ObservedRows
from bayesband.posteriors.quadrature import means
from bayesband.posteriors.quadrature.arm import Arm, misses_mass, prior_grids
from bayesband.posteriors.quadrature.grid import PRECISE, Grid, Weighed, draw_many
from bayesband.posteriors.quadrature.means import Cells

_MOST_REMEMBERED = 16  # Pulls of one arm whose scores are kept.
_AT_AN_END = 1e-5
_STORED = ("branch", "z", "log_prior", "log_likelihood", "mean")  # What files call the fields of `Grid`.


class Quadrature(Posterior):
    """Its grids hold the mean rewards at the model's first probe context.

    Its lists and arrays are replaced, and never changed in place. The exceptions only save work.
    """

    rule = PRECISE

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert isinstance(problem.independent, IndependentArms)
        self.problem = problem
        self.independent = problem.independent
        self._context = problem.traits.probe_contexts[:1]
        self._priors = prior_grids(problem, self.rule)
        self._grids = self._priors
        self._seen = [ObservedRows(problem.observed.emptied())] * len(self._grids)
        self._memos: dict[int, tuple[np.ndarray, dict]] = {}
        self._tabled: tuple[list[Weighed], Cells] | None = None
        for arm, prior in enumerate(self._priors):
            self._judge(arm, prior, misses_mass(problem, prior))
        self.condition(problem.observed, None)
        self._at_first = [seen.rows() for seen in self._seen]

    def _arm(self, arm: int) -> Arm:
        return Arm(self.problem, arm, self.rule, self._context)

    def _grid(self, arm: int) -> Weighed:
        return self._grids[arm]

    def rows_of(self, arm: int) -> Rows:
        return self._seen[arm].rows()

    def memo(self, arm: int, grid: Grid) -> dict:
        """For what depends on an arm's nodes alone."""
        nodes, memo = self._memos.get(arm, (None, {}))
        if nodes is not grid.z or len(memo) > _MOST_REMEMBERED:
            memo = {key: kept for key, kept in memo.items() if nodes is grid.z and not isinstance(key, bytes)}
            self._memos[arm] = grid.z, memo
        return memo

    def _scores(self, arm: int, grid: Grid, rows: Rows) -> np.ndarray:
        """The log likelihood at the nodes. That of a single row is kept, as the same pull may come again."""
        if rows.size > 1:
            return self._arm(arm).log_likelihood(grid.branch, grid.z, rows)
        memo = self.memo(arm, grid)
        if (key := rows.values.tobytes() + rows.contexts.tobytes() + rows.weights.tobytes()) not in memo:
            memo[key] = self._arm(arm).log_likelihood(grid.branch, grid.z, rows)
        return memo[key]

    def condition(self, rows: Rows, stream: Stream | None) -> None:
        changes = {}
        for arm, own in _by_arm(rows):
            grid = self._grid(arm).grid
            changes[arm] = grid.log_likelihood + self._scores(arm, grid, own), self._seen[arm].plus(own)
        self._replace(changes)

    def add_parts(self, earlier: Rows, rows: Rows, stream: Stream) -> None:
        self.retract(earlier, stream)
        self.condition(rows, stream)

    @np.errstate(invalid="ignore")
    def retract(self, rows: Rows, stream: Stream) -> bool:
        """A cell is scored afresh where the rows ruled it out, or so nearly that rounding is all that is left."""
        changes = {}
        for arm, own in _by_arm(rows):
            grid = self._grid(arm).grid
            left = self.rows_of(arm).without(own)
            scores = self._arm(arm).log_likelihood(grid.branch, grid.z, own)
            found = grid.log_likelihood - scores
            is_lost = ~(np.abs(scores) < 1e6 * (1 + np.abs(found))).all(axis=1)
            if is_lost.any():
                found[is_lost] = self._arm(arm).log_likelihood(grid.branch[is_lost], grid.z[is_lost], left)
            changes[arm] = found, ObservedRows(left)
        self._replace(changes)
        return True

    def forget(self, share: float, stream: Stream) -> None:
        """Each arm's log likelihood shrinks by the share."""
        share = max(share, 1e-300)
        changes = {}
        for arm, start in enumerate(self._at_first):
            if not (rows := self.rows_of(arm)).size:
                continue
            grid = self._grid(arm).grid
            log_likelihood = share * grid.log_likelihood
            kept = rows.scaled(share)
            if start.size:  # The model's own observations never fade.
                memo = self.memo(arm, grid)
                if "observed" not in memo:
                    memo["observed"] = self._arm(arm).log_likelihood(grid.branch, grid.z, start)
                log_likelihood += (1 - share) * np.maximum(memo["observed"], -1e300)
                kept = Rows.joined([kept, start.scaled(1 - share)]).distinct()
            changes[arm] = log_likelihood, ObservedRows(kept.take(kept.weights > self.negligible_weight))
        self._replace(changes)

    def _replace(self, changes: dict[int, tuple[np.ndarray, ObservedRows]]) -> None:
        """Give some arms new log likelihoods, and the rows behind them. After an error, nothing has changed."""
        grids, every_seen = self._grids.copy(), self._seen.copy()
        for arm, (log_likelihood, seen) in changes.items():
            grid = self._grid(arm).grid
            grid = Grid(grid.branch, grid.z, grid.log_prior, log_likelihood, grid.mean)
            grids[arm] = self._followed(arm, grid, seen)
            every_seen[arm] = seen
        vars(self).update(_grids=grids, _seen=every_seen)

    def _followed(self, arm: int, grid: Grid, seen: ObservedRows) -> Weighed:
        own = self._arm(arm)
        found = own.weighed(grid)
        if found.is_resolved and found.log_total > -np.inf:
            return found
        rows = seen.rows()
        found = own.refined(own.thinned(found, rows, self._priors[arm].grid), rows)
        if found.log_total == -np.inf:
            what = "these outcomes"
            if rows.size:
                what = "outcome " + ", ".join(f"{value:.15g}" for value in rows.values[-1])
            raise DataError(
                f"{what} of arm {shown(self.model.arms.values[arm])} is impossible given the model and the history; "
                "correct it, or widen the model"
            )
        self._judge(arm, found)
        return found

    def _judge(self, arm: int, found: Weighed, misses_mass: bool = False) -> None:
        is_an_end = (found.grid.z[:, 0] == found.grid.z[0, 0]) | (found.grid.z[:, 2] == found.grid.z[-1, 2])
        if misses_mass or not found.is_resolved or found.mass[is_an_end].sum() > _AT_AN_END:
            self.note(
                "grid",
                f"no grid holds all of the posterior of arm {shown(self.model.arms.values[arm])}, which is too "
                "rough, or reaches beyond the range of floating point; check that its prior is proper and suits the "
                "scale of the data",
            )

    def can_explain(self, parts: Iterable[Rows]) -> bool:
        for arm, own in _by_arm(Rows.joined(list(parts))):
            grid = self._grid(arm).grid
            scores = self._arm(arm).log_likelihood(grid.branch, grid.z, own)
            if (grid.log_prior + grid.log_likelihood + scores).max() == -np.inf:
                return False
        return True

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        return self.independent.theta(self._drawn_values(count, stream))

    def _drawn_values(self, count: int, stream: Stream) -> np.ndarray:
        """With the axes (draw, arm, parameter)."""
        values = np.empty((count, *self.independent.entries.shape))
        for arm, (grid, mass, below, *_) in enumerate(self._grids):
            cells, z = draw_many(mass, below, grid.z, stream.state, count)
            values[:, arm] = self.independent.values(arm, grid.branch[cells], z)
        return values

    def draw_means(self, context: np.ndarray, stream: Stream) -> np.ndarray:
        if not self.model.traits.has_contexts and (cells := self._cells()):
            found = np.empty(len(self._grids))
            means.draw_means(cells.mass, cells.below, cells.mean, cells.counts, stream.state, found)
            if np.isfinite(found.sum()):
                return found
        return super().draw_means(context, stream)

    def _cells(self) -> Cells | None:
        """The grids side by side, if every mean has settled. The next call overwrites them."""
        grids = self._grids
        before, cells = self._tabled or ([], None)
        self._tabled = None
        changed = [arm for arm, old in enumerate(before) if old is not grids[arm]]
        if cells is None or any(len(grids[arm].mass) > cells.mass.shape[1] for arm in changed):
            cells, changed = Cells.of(grids), []
        for arm in changed:
            cells.put(arm, grids[arm])
        self._tabled = grids, cells
        return cells if all(found.has_mean for found in grids) else None

    def grids(self, context: np.ndarray) -> list[Weighed] | None:
        """Each arm's, with its mean reward at this context. None if any of those may have no mean."""
        found = [self._grid(arm) for arm in range(len(self._grids))]
        if self.model.traits.has_contexts:
            found = [self._at_context(arm, each, context) for arm, each in enumerate(found)]
        return found if all(each.has_mean for each in found) else None

    def _at_context(self, arm: int, found: Weighed, context: np.ndarray) -> Weighed:
        memo = self.memo(arm, found.grid)
        source, key, kept = memo.get("context", (None, None, None))
        if source is not found or key != context.tobytes():
            own = self._arm(arm)._replace(context=context)
            kept = own.weighed(own.at_its_context(found.grid))
            kept = kept if kept.is_resolved else own.refined(kept, self.rows_of(arm))
            memo["context"] = found, context.tobytes(), kept
        return kept

    def roll_back(self, checkpoint: Any) -> None:
        vars(self).update(checkpoint, _tabled=None)

    def copy(self) -> Self:
        copied = copy.copy(self)
        copied._tabled = None
        return copied

    def state(self) -> dict[str, np.ndarray]:
        rows = Rows.joined([seen.rows() for seen in self._seen])
        return stored("grid", [found.grid for found in self._grids]) | rows.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        rows = Rows.restored(state)
        self._seen = [ObservedRows(rows.take(rows.arms == arm)) for arm in range(len(self._priors))]
        self._grids = [self._arm(arm).weighed(grid) for arm, grid in enumerate(restored("grid", state))]


def _by_arm(rows: Rows) -> Iterable[tuple[int, Rows]]:
    if rows.size == 1:
        return [(int(rows.arms[0]), rows)]
    rows = rows.distinct()
    return ((arm, rows.take(rows.arms == arm)) for arm in np.unique(rows.arms).tolist())


def stored(prefix: str, grids: list[Grid]) -> dict[str, np.ndarray]:
    arrays = zip(_STORED, map(np.concatenate, zip(*grids, strict=True)), strict=True)
    cells = np.array([len(grid.z) for grid in grids])
    return {f"{prefix}_{name}": array for name, array in arrays} | {f"{prefix}_cells": cells}


def restored(prefix: str, state: dict[str, np.ndarray]) -> list[Grid]:
    cuts = np.cumsum(state[f"{prefix}_cells"])[:-1]
    arrays = (np.split(np.array(state[f"{prefix}_{name}"], order="C"), cuts) for name in _STORED)
    return [Grid(*parts) for parts in zip(*arrays, strict=True)]
