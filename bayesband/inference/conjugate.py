"""The exact posterior of a conjugate model: a product of its blocks' families."""

import copy
from typing import Any, Self

import numpy as np

from bayesband.errors import DataError
from bayesband.inference import families
from bayesband.inference.posterior import Posterior
from bayesband.inference.stream import Stream
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

_LARGEST = 1e150  # Its square still fits in a float.


class Conjugate(Posterior):
    """`term` is set where one family's outcome is itself the reward, and the kernels can do everything."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._blocks = problem.conjugacy.blocks
        self.states = [families.FAMILIES[block.family].State(block.prior.copy()) for block in self._blocks]
        for block, state in zip(self._blocks, self.states, strict=True):
            for design, values in block.observed:
                families.update(state, design, values, np.ones(len(values)))
        first = self._blocks[0]
        self.family = families.FAMILIES[first.family]
        plain = len(self._blocks) == 1 and problem.reward.is_outcome and first.outcomes
        self.term = first.outcomes[0][1] if plain else None
        self._scratch = np.empty(len(first.positions)), np.empty(len(problem.arms))
        if problem.evidence.rows.size:
            self.update(problem.evidence.rows, None)

    def update(self, rows: Rows, stream: Stream | None) -> None:
        if not rows.size:
            return
        if max(rows.values.max(), -rows.values.min()) > _LARGEST:
            raise DataError(
                f"an outcome is larger than {_LARGEST:g}, and would overflow; rescale the outcomes"
            )
        states = [type(state)(state.table.copy()) for state in self.states]
        for piece in rows.pieces(1 << 16):
            for block, state in zip(self._blocks, states, strict=True):
                for column, term in block.outcomes:
                    design = term.row_design(piece, self.problem.rows)
                    term.require_possible(design, piece.values[:, column])
                    families.update(state, design, np.array(piece.values[:, column]), np.array(piece.weights))
        self.states = states

    def observe(self, arm: int, value: float, context: np.ndarray, stream: Stream) -> None:
        if self.term is None or self.term.is_capped or abs(value) > _LARGEST:
            return super().observe(arm, value, context, stream)
        self.family.observe(self.states[0].table, self.term.design(context)[arm], value, 1.0)

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        theta = np.zeros((count, self.problem.parameters.size), order="F")
        for block, state in zip(self._blocks, self.states, strict=True):
            cells = np.empty((count, len(block.positions)))
            families.draw_many(state, stream.state, cells)
            theta[:, block.positions] = cells
        complete = self.problem.conjugacy.complete
        return complete(theta, stream.rng) if complete else theta

    def draw_means(self, count: int, contexts: np.ndarray, stream: Stream) -> np.ndarray:
        if self.term is None or len(contexts) > 1:
            return super().draw_means(count, contexts, stream)
        design = self.term.design(contexts)
        return families.draw_many_means(self.states[0], design, self.problem.sign, stream.state, count)

    def draw_best(self, context: np.ndarray, stream: Stream) -> int:
        if self.term is None:
            return super().draw_best(context, stream)
        design = self.term.design(context)
        return families.draw_means(self.states[0], design, self.problem.sign, stream.state, *self._scratch)

    def require_finite_mean(self, context: np.ndarray) -> None:
        if self.term is not None and hasattr(self.family, "require_finite_mean"):
            self.family.require_finite_mean(self.states[0].table, self.term.design(context))

    def independent_arms(self, context: np.ndarray) -> tuple[Any, np.ndarray] | None:
        if self.term is None:
            return None
        return self.family.independent(self.states[0].table, self.term.design(context))

    def marginals(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        if self.term is None:
            return None
        state, design = self.states[0], self.term.design(context)
        if hasattr(self.family, "separately"):
            state, design = self.family.separately(state.table, design)
        shapes, means = np.empty((len(design), 4)), np.empty(len(design))
        families.marginals(state, design, self.problem.sign, shapes, means)
        return (shapes, means) if np.isfinite(shapes).all() else None

    def checkpoint(self) -> Any:
        """`observe` changes the first table in place, and `update` replaces them all."""
        return self.states, self.states[0].table.copy()

    def roll_back(self, checkpoint: Any) -> None:
        self.states, first_table = checkpoint
        self.states[0].table[...] = first_table

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.states = [type(state)(state.table.copy()) for state in self.states]
        twin._scratch = self._scratch[0].copy(), self._scratch[1].copy()
        return twin

    def state(self) -> dict[str, np.ndarray]:
        return {f"table_{number}": state.table.copy() for number, state in enumerate(self.states)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        tables = [np.array(state[f"table_{number}"], float, order="C") for number in range(len(state))]
        if [table.shape for table in tables] != [block.prior.shape for block in self._blocks]:
            raise DataError("the stored posterior does not fit the model's conjugate families")
        self.states = [type(old)(table) for old, table in zip(self.states, tables, strict=True)]
