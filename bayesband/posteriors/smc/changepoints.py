"""A particle filter for conjugate parameters under `Redraw` (after Fearnhead and Liu, 2007).

Given when a cell was last redrawn, its posterior is conjugate. So a particle is such a time, held as the table of the
events since, and the posterior is the mixture of the particles' tables. A step gives that chance of the
weight to the prior, and an event multiplies each weight by its predictive probability.

That is exact until the particles run out. Then the two lightest become one of them, drawn by weight, which is unbiased.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.model.conjugacy.blocks import Block
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import normalised
from bayesband.posteriors.conjugate import families

_PARTICLES = 1000
_PRIOR = 0  # The particle that was redrawn since the cell's last event.
_CELLS = 1 << 18  # Rows times particles, at one time.


class _Mixture(NamedTuple):
    """One cell's particles: a row of `tables` and a weight for each."""

    tables: np.ndarray
    weights: np.ndarray


class ChangepointFilter(Posterior):
    """Its arrays are replaced, and never changed in place."""

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem)
        assert problem.drift and problem.drift.redraw_chances is not None
        self._blocks = problem.fixed_conjugacy.blocks
        self._row_inputs = problem.rows
        self._chances = problem.drift.redraw_chances
        self._size = settings.particles or _PARTICLES
        self._cells: dict[int, _Mixture] = {}  # By the entry of θ.

    @staticmethod
    def suits(problem: Problem) -> bool:
        if problem.drift is None or problem.drift.redraw_chances is None:
            return False
        conjugacy = problem.fixed_conjugacy
        are_cellwise = all(families.named(block.family).log_predictive for block in conjugacy.blocks)
        return bool(conjugacy.blocks) and are_cellwise and conjugacy.complete is None

    def start(self, stream: Stream) -> None:
        for block in self._blocks:
            for entry, prior in zip(block.positions.tolist(), block.prior, strict=True):
                self._cells[entry] = _Mixture(prior[None], np.ones(1))
            for design, values in block.observed:
                self._cells |= self._updated(block, design, values, np.ones(len(values)), stream)
        self.condition(self.model.observed, stream)

    def advance(self, steps: int, stream: Stream) -> None:
        staying = (1 - self._chances) ** steps
        cells = {}
        for entry, (tables, weights) in self._cells.items():
            weights = staying[entry] * weights
            weights[_PRIOR] += 1 - staying[entry]
            cells[entry] = _Mixture(tables, weights)
        self._cells = cells

    def condition(self, rows: Rows, stream: Stream) -> None:
        copied = self.copy()
        rows = rows.distinct()
        for block in self._blocks:
            for column, term in block.outcomes:
                for piece in rows.showing(column).pieces(_CELLS // self._size):
                    design = term.row_design(piece, self._row_inputs)
                    term.require_possible(design, piece.values[:, column])
                    copied._cells = copied._cells | copied._updated(
                        block, design, piece.values[:, column], piece.weights, stream
                    )
        self._cells = copied._cells

    def _updated(
        self, block: Block, design: np.ndarray, values: np.ndarray, repeats: np.ndarray, stream: Stream
    ) -> dict[int, _Mixture]:
        family = families.named(block.family)
        assert family.log_predictive is not None
        found = {}
        for cell in np.unique(design[:, 0]).astype(int).tolist():
            entry = int(block.positions[cell])
            before, weights = self._cells[entry]
            own = np.flatnonzero(design[:, 0] == cell).repeat(len(before))
            by_particle = design[own]
            by_particle[:, 0] = np.arange(len(own)) % len(before)
            after = before.copy()
            families.update(family.State(after), by_particle, values[own], repeats[own])
            with np.errstate(divide="ignore"):
                weights = normalised(np.log(weights) + family.log_predictive(before, after))
            kept = self._thinned(weights, stream)
            found[entry] = _Mixture(
                np.vstack([before[_PRIOR], after[kept > 0]]), np.append(0.0, kept[kept > 0])
            )
        return found

    def _thinned(self, weights: np.ndarray, stream: Stream) -> np.ndarray:
        """The weights, with a particle to spare."""
        if np.count_nonzero(weights) >= self._size:
            pair = np.argpartition(weights, 1)[:2]
            total = weights[pair].sum()
            weights[pair] = (total, 0.0) if stream.rng.random() * total < weights[pair[0]] else (0.0, total)
        return weights

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        theta = np.empty((count, len(self._cells)), order="F")
        for block in self._blocks:
            drawn = []
            for entry in block.positions.tolist():
                tables, weights = self._cells[entry]
                edges = np.cumsum(weights)
                drawn.append(tables[np.searchsorted(edges, edges[-1] * (1 - stream.rng.random(count)))])
            values = np.empty((1, count * len(drawn)))
            families.draw_many(families.named(block.family).State(np.vstack(drawn)), stream.state, values)
            theta[:, block.positions] = values.reshape(-1, count).T
        return theta

    def copy(self) -> Self:
        return copy.copy(self)

    def state(self) -> dict[str, np.ndarray]:
        cells = [self._cells[entry] for entry in range(len(self._cells))]
        tables, weights = map(np.concatenate, zip(*cells, strict=True))
        return {
            "tables": tables,
            "weights": weights,
            "sizes": np.array([len(cell.weights) for cell in cells]),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        cuts = np.cumsum(state["sizes"])[:-1]
        self._cells = dict(
            enumerate(map(_Mixture, np.split(state["tables"], cuts), np.split(state["weights"], cuts)))
        )
