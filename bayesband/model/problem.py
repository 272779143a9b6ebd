"""A PyMC model, read as a bandit problem. Every layer above works from this."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.model.actions import read_actions
from bayesband.model.conjugacy import Conjugacy, read_conjugacy
from bayesband.model.contexts import Contexts, find_data
from bayesband.model.density import CELLS, Density
from bayesband.model.evidence import Evidence
from bayesband.model.forms import outcome_variables
from bayesband.model.graphs import constant, depends
from bayesband.model.intervals import Intervals
from bayesband.model.labels import listed
from bayesband.model.observations import Reader, check_possible
from bayesband.model.outcomes import Outcomes
from bayesband.model.parameters import Parameters
from bayesband.model.program import Program
from bayesband.model.rewards import Reward
from bayesband.model.rows import Rows
from bayesband.model.rowwise import RowInputs
from bayesband.model.scoring import Guards, log_density
from bayesband.model.unsupported import require_supported, require_unscaled


class Problem:
    """θ is a (batch, size) matrix of parameters, and contexts a (batch, size) matrix; either batch may be 1."""

    questions: tuple[str, ...] = ()
    """Where the model probably means something else than it says."""

    def __init__(
        self,
        model: Any,
        outcome: Any,
        reward: Any,
        goal: str,
        feedback: str,
        actions: Any,
        index: Any,
        context: Any,
        arms: Any = None,
    ) -> None:
        if goal not in ("max", "min"):
            raise ModelError(f'goal={goal!r} must be "max" or "min"')
        if feedback not in ("bandit", "full", "semi"):
            raise ModelError(f'feedback={feedback!r} must be "bandit", "full" or "semi"')
        self.model, self.feedback, self.sign = model.root, feedback, 1.0 if goal == "max" else -1.0
        require_supported(self.model)
        variables = outcome_variables(model, outcome, reward is not None)
        seen = [rv for group in variables.values() for rv in group]
        require_unscaled(seen)
        free = [rv for rv in self.model.free_RVs if rv not in seen]
        self._refuse_dependence(free, seen, "is drawn once for a run, but depends on an outcome")
        self.index: Any = None if index is None else find_data(model, index, "index")
        self.parameters = Parameters(self.model, free)
        if not self.parameters.size:
            raise ModelError(
                "the model has no parameters, so there is nothing to learn; give the arms a prior"
            )
        self.contexts = Contexts(
            model, context, self.parameters, seen + self.model.deterministics, self.index
        )
        self._refuse_dependence(free, list(self.contexts.data.values()), "cannot depend on a round's context")
        by_arm = list(outcome) if isinstance(outcome, Mapping) else None
        self.outcomes = Outcomes(model, variables, by_arm, self.index, self.parameters, self.contexts, arms)
        self.arms_are_named = arms is not None
        self.arms = self.outcomes.arms
        self.actions = read_actions(feedback, actions, len(self.arms))
        self.evidence = Evidence(self.model, self.index, self.parameters, self.contexts, self.outcomes)
        check_possible(self.outcomes, self.evidence.rows, "entry {} of observed=".format, ModelError)
        self.reward = Reward(model, reward, self.parameters, self.contexts, self.outcomes)
        self.rows = RowInputs(self.outcomes.layout, self.contexts.layout)
        self.reader = Reader(self.outcomes, self.contexts, self.actions, feedback)
        self.no_rows = Rows.none(self.outcomes.entry.size, self.contexts.size)
        if self.index is not None and self.evidence.rows.size:
            self._require_faithful_rows()

    def _refuse_dependence(self, free: list[Variable], on: list[Variable], why: str) -> None:
        others = [
            rv for rv in self.model.observed_RVs if rv not in on and not depends(rv, self.model.data_vars)
        ]
        unobserved = [each for each in on if each not in self.model.observed_RVs]
        tied = [rv.name for rv in free if depends(rv, on)]
        tied += [each.name for each in self.model.potentials + others if depends(each, unobserved)]
        if tied:
            raise ModelError(
                f"{listed(tied)} {why}; if it is new at each pull, make it an outcome, as in outcome=[...]"
            )

    def _require_faithful_rows(self) -> None:
        """Taken one by one, the rows must have the likelihood that the model gives them together."""
        density, rng, rows = self.density, np.random.default_rng(0), self.evidence.rows.distinct()
        theta = density.constrain(
            np.where(density.discrete, density.draw_base(4, rng), rng.normal(0, 0.5, (4, density.size)))
        )
        copy, values, guards = self.parameters.as_written, self.evidence.values, Guards(Intervals({}))
        seen = [rv for group in self.outcomes.variables.values() for rv in group]
        together = sum(
            guards(log_density(copy.distribution(rv), constant(values[rv.name]))).sum() for rv in seen
        )
        program = Program(
            [self.parameters.layout, *self.rows.symbols],
            [self.rows.graph(self.outcomes.log_likelihood), together],
        )
        one_by_one, whole = program(theta, *rows.columns())
        one_by_one = one_by_one @ rows.weights
        usable = np.isfinite(whole) & np.isfinite(one_by_one)
        # Counts differ from their single trials by a constant.
        if usable.any() and np.ptp(whole[usable] - one_by_one[usable]) > 1e-6 * (
            1 + np.abs(whole[usable]).max()
        ):
            raise ModelError(
                f'a row\'s likelihood depends on more than its own "{self.index.name}" and context. Name each '
                "pm.Data that has a value for each row in context=, and centre or scale it beforehand"
            )

    def means(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Each arm's expected reward, signed so that more is better. `rng` serves one that is simulated."""
        means = self.reward.expected(theta, contexts, rng)
        if not np.isfinite(means).all():
            bad = means[~np.isfinite(means)][0]
            raise ModelError(
                f"an arm's expected reward is {bad} at parameters that the model allows; "
                "use a tighter prior, or keep the reward's arguments in their valid range"
            )
        return means if self.sign > 0 else -means

    def require_pull(self) -> None:
        if self.evidence.no_pull:
            raise ModelError(self.evidence.no_pull)

    @cached_property
    def conjugacy(self) -> Conjugacy:
        return read_conjugacy(self.parameters, self.contexts, self.outcomes, self.evidence)

    @cached_property
    def density(self) -> Density:
        return Density(self.parameters, self.outcomes, self.evidence, self.rows)

    @cached_property
    def _likelihoods(self) -> list[Program]:
        """One program for many rows, and one for rows that touch few of the arms."""
        graph, layout = self.outcomes.stable_log_likelihood, self.parameters.layout
        graphs = [self.rows.graph(graph), self.rows.graph(graph, layout.symbols.values())]
        return [Program([layout, *self.rows.symbols], [each]) for each in graphs]

    def log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        """Each row's log likelihood, without its weight, with the axes (batch, row)."""
        theta, found = np.asfortranarray(theta), np.empty((rows.size, len(theta)))
        step = max(CELLS // len(theta), 32)
        program = self._likelihoods[min(rows.size, step) < len(self.arms)]
        for start, piece in zip(range(0, rows.size, step), rows.pieces(step), strict=True):
            found[start : start + step] = program(theta, *piece.columns())[0].T
        found[~(found < np.inf)] = -np.inf
        return found.T

    def total_log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        total = np.zeros(len(theta))
        for piece in rows.pieces(16 * CELLS // len(theta)):
            total += (self.log_likelihood(theta, piece) * piece.weights).sum(axis=1)
        return total
