"""The exact posterior of a conjugate model: a product of its blocks' families."""

import copy
import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesband.core.events import Event
from bayesband.core.posterior import ConjugateArms, Marginals, Posterior
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.limits import require_memory
from bayesband.model.conjugacy.blocks import Block
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families

_LARGEST = 1e150  # Its square still fits in a float.
_LEAST_LEFT = 1e-3


class Conjugate(Posterior):
    """A table for each block of parameters that one family updates.

    Attributes
    ----------
    states
        Each block's table, in its family's named tuple.
    family, term
        The first block's family; and its likelihood, if that is the only one and its outcome is the reward. The
        family's kernels then give the arms' means directly.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._problem = problem
        self._conjugacy = problem.conjugacy
        self._blocks = problem.conjugacy.blocks
        self._row_inputs = problem.rows
        self.states = [families.named(block.family).State(block.prior.copy()) for block in self._blocks]
        for block, state in zip(self._blocks, self.states, strict=True):
            for design, values in block.observed:
                families.update(state, design, values, np.ones(len(values)))
        first = self._blocks[0]
        self.family = families.named(first.family)
        is_direct = len(self._blocks) == 1 and problem.reward.is_outcome and first.outcomes
        self.term = first.outcomes[0][1] if is_direct and problem.has_design_of_means(first) else None
        self._fixed_design = None  # Kept at hand, as a live round is so short.
        if self.term is not None and not self.term.varies and problem.actions.has_arms:
            self._fixed_design = self.term.design(np.zeros((1, problem.contexts.size)))
        self._fixed_rows = None if self._fixed_design is None else list(self._fixed_design)
        self._observe = self.family.observe
        self._draw_means = families.draw_means_from_a_table(self.family.State)
        self._cells = np.empty(len(first.positions))
        self._means = np.empty(problem.actions.items)
        self.condition(problem.observed, None)

    def condition(self, rows: Rows, stream: Stream | None) -> None:
        if not rows.size:
            return
        if (np.abs(rows.values) > _LARGEST).any():
            raise DataError(
                f"an outcome is larger than {_LARGEST:g}, and would overflow; rescale the outcomes"
            )
        states = self._copied_states()
        for block, state in zip(self._blocks, states, strict=True):
            self._add(block, state, rows)
        self.states = states

    def _add(self, block: Block, state: Any, rows: Rows) -> None:
        for column, term in block.outcomes:
            for piece in rows.showing(column).pieces(1 << 16):
                design = term.row_design(piece, self._row_inputs)
                term.require_possible(design, piece.values[:, column])
                families.update(state, design, np.array(piece.values[:, column]), np.array(piece.weights))

    def add_parts(self, earlier: Rows, rows: Rows, stream: Stream) -> None:
        """Its outcomes are independent, so the new ones are all that it needs."""
        self.condition(rows._replace(values=np.where(np.isnan(earlier.values), rows.values, np.nan)), stream)

    def retract(self, rows: Rows, stream: Stream) -> bool:
        """It declines where nearly all of some entry goes, as with an outlier: rounding would be what is left."""
        try:
            states = [self._without(*each, rows) for each in zip(self._blocks, self.states, strict=True)]
        except (np.linalg.LinAlgError, MemoryError):
            return False
        for old, new in zip(self.states, states, strict=True):
            if not (np.isfinite(new.table) & (np.abs(new.table) >= _LEAST_LEFT * np.abs(old.table))).all():
                return False
        self.states = states
        return True

    def _without(self, block: Block, state: Any, rows: Rows) -> Any:
        kind = type(state)
        if divide := families.of_state(kind).divide:
            self._add(block, gone := kind(np.zeros_like(state.table)), rows)
            return kind(divide(state.table, gone.table))
        self._add(block, left := kind(state.table.copy()), rows.scaled(-1.0))
        return left

    def observe(self, event: Event, stream: Stream) -> None:
        term = self.term
        value = event.values[0][0]
        if term is None or term.is_capped or len(event.arms) > 1 or abs(value) > _LARGEST:
            return super().observe(event, stream)
        design = self._fixed_rows or term.design(event.row_context)
        self._observe(self.states[0].table, design[event.arms[0]], float(value), 1.0)

    def forget(self, share: float, stream: Stream) -> None:
        self.states = [
            type(state)(families.of_state(type(state)).forget(state.table, prior.table, share))
            for state, prior in zip(self.states, self._prior_states, strict=True)
        ]

    @cached_property
    def _prior_states(self) -> list:
        return Conjugate(self._problem).states

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        size = self._conjugacy.parameters.size
        require_memory(16 * count * size, f"{count:,} draws of {size:,} parameters", "use fewer arms")
        theta = np.zeros((count, size), order="F")
        for block, state in zip(self._blocks, self.states, strict=True):
            cells = np.empty((count, len(block.positions)))
            families.draw_many(state, stream.state, cells)
            theta[:, block.positions] = cells
        complete = self._conjugacy.complete
        return complete(theta, stream.rng) if complete else theta

    def draw_means(self, context: np.ndarray, stream: Stream) -> np.ndarray:
        if self.term is None:
            return super().draw_means(context, stream)
        if (design := self._fixed_design) is None:
            design = self._problem.design_of_means(self.term, context)
        self._draw_means(
            self.states[0].table, design, self.model.sign, stream.state, self._cells, self._means
        )
        return self._means

    def draw_many_means(self, count: int, contexts: np.ndarray, stream: Stream) -> np.ndarray:
        if self.term is None or len(contexts) > 1:
            return super().draw_many_means(count, contexts, stream)
        return families.drawn_means(self.conjugate_arms(contexts), stream.state, count)

    def conjugate_arms(self, context: np.ndarray) -> ConjugateArms | None:
        if self.term is None:
            return None
        return ConjugateArms(
            self.states[0], self._problem.design_of_means(self.term, context), self.model.sign
        )

    def independent_arms(self, context: np.ndarray) -> ConjugateArms | None:
        arms = self.conjugate_arms(context)
        found = arms and self.family.independent(arms.state.table, arms.design)
        return ConjugateArms(found[0], found[1], self.model.sign) if found else None

    def marginals(self, context: np.ndarray) -> Marginals | None:
        if (arms := self.conjugate_arms(context)) is None:
            return None
        if self.family.separately:
            state, design = self.family.separately(arms.state.table, arms.design)
            arms = ConjugateArms(state, design, arms.sign)
        found = Marginals(shapes=np.empty((len(arms.design), 4)), means=np.empty(len(arms.design)))
        families.marginals(arms, found.shapes, found.means)
        return found if np.isfinite(found.shapes).all() else None

    def require_finite_mean(self, context: np.ndarray) -> None:
        if arms := self.conjugate_arms(context):
            self.family.require_finite_mean(arms.state.table, arms.design)

    def entropy(self) -> float:
        entropies = (families.of_state(type(state)).entropy for state in self.states)
        return sum(
            each(state.table) if each else math.nan
            for each, state in zip(entropies, self.states, strict=True)
        )

    def checkpoint(self) -> Any:
        """`observe` changes the first table in place, and `condition` replaces them all."""
        return self.states, self.states[0].table.tobytes()

    def roll_back(self, checkpoint: Any) -> None:
        self.states, first_table = checkpoint
        self.states[0].table.flat = np.frombuffer(first_table)

    def _copied_states(self) -> list:
        return [type(state)(state.table.copy()) for state in self.states]

    def copy(self) -> Self:
        copied = copy.copy(self)
        copied.states = self._copied_states()
        copied._cells = self._cells.copy()
        copied._means = self._means.copy()
        return copied

    def state(self) -> dict[str, np.ndarray]:
        return {f"table_{number}": state.table.copy() for number, state in enumerate(self.states)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        tables = [np.array(state[f"table_{number}"], float, order="C") for number in range(len(state))]
        if [table.shape for table in tables] != [block.prior.shape for block in self._blocks]:
            raise DataError("the stored posterior does not fit the model's conjugate families")
        self.states = [type(old)(table) for old, table in zip(self.states, tables, strict=True)]
