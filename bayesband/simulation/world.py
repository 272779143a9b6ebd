"""What the runs face: true parameters and contexts. Neither depends on the policy, engine or feedback."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesband.errors import BayesbandError, DataError, ModelError
from bayesband.inference.engines import SMC, choose_engine, make_posterior
from bayesband.inference.particles import Particles
from bayesband.inference.posterior import Posterior
from bayesband.inference.stream import Stream
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.labels import listed
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

REFERENCE, TRUTHS, CONTEXTS, OUTCOMES, AGENT, FACTS = range(10, 16)
BLOCK = 64
"""Truths are drawn for this many runs at a time, so a run's truth does not depend on how many there are."""
_GENERATED = 1000


class Reference:
    """A problem's distribution of θ after some history, by the best engine whatever the agent uses."""

    def __init__(self, problem: Problem, history: Rows, entropy: int) -> None:
        self.problem, self.history, self._entropy = problem, history, entropy
        engine = choose_engine(problem, "auto")[0]
        self._engine = SMC(particles=4000) if isinstance(engine, SMC) else engine

    @cached_property
    def posterior(self) -> Posterior:
        stream = Stream(self._entropy, REFERENCE)
        posterior = make_posterior(self.problem, self._engine, stream)
        posterior.update(self.history, stream)
        return posterior

    @property
    def is_direct(self) -> bool:
        """Whether `draw` gives exact, independent draws."""
        posterior = self.posterior
        return not isinstance(posterior, Particles) or not (
            posterior.history().size or posterior.density.has_rest
        )

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        if isinstance(self.posterior, Particles) and self.is_direct:
            return self.problem.density.constrain(self.problem.density.draw_base(count, stream.rng))
        return self.posterior.draw(count, stream)


class Truths:
    """Each run's true θ, in the terms of `bandit`."""

    def __init__(self, truth: Any, bandit: Bandit, prior: Reference, entropy: int) -> None:
        self._entropy, self._fixed, self._reference = entropy, None, prior
        self.bandit, self.source, own = bandit, "prior", problem_of(bandit)
        if isinstance(truth, Mapping):
            self._fixed, self.source = own.parameters.flat(truth, "truth="), "fixed"
            parts = [part for channel in own.outcomes.channels.values() for part in channel.parts]
            if missing := [
                name for name in own.parameters.used_by(own.reward.graph, *parts) if name not in truth
            ]:
                raise DataError(f"truth= lacks {listed(missing)}")
            self._fixed = np.nan_to_num(self._fixed)
        elif isinstance(truth, Bandit):
            other = problem_of(truth)
            _require_alike(own, other)
            self.bandit, self._reference = truth, Reference(other, other.no_rows, entropy)
            self.source = "prior" if truth is bandit and not prior.history.size else "another bandit"
        elif truth is not None:
            raise BayesbandError(
                "truth= must be a Bandit to draw the truths from, or values by parameter name"
            )

    def of(self, runs: range) -> np.ndarray:
        if self._fixed is not None:
            return np.tile(self._fixed, (len(runs), 1))
        return by_block(runs, lambda block: self._reference.draw(BLOCK, Stream(self._entropy, TRUTHS, block)))


def by_block(runs: range, make: Any) -> np.ndarray:
    """The runs' rows, from a function that makes one block's."""
    blocks = np.concatenate([make(block) for block in range(runs[0] // BLOCK, runs[-1] // BLOCK + 1)])
    return blocks[runs[0] % BLOCK :][: len(runs)]


def _require_alike(own: Problem, other: Problem) -> None:
    other.require_pull()
    numbered = tuple(range(len(own.arms)))
    same_arms = own.arms.values == other.arms.values or numbered in (own.arms.values, other.arms.values)
    if len(own.arms) != len(other.arms) or not same_arms:
        raise ModelError(
            f"truth= has the arms {listed(other.arms.values)}, not {listed(own.arms.values)} in that order"
        )
    names = [list(each.outcomes.channels) for each in (own, other)]
    if own.outcomes.entry.size != other.outcomes.entry.size or (len(names[0]) > 1 and names[0] != names[1]):
        raise ModelError(f"truth= has the outcomes {listed(names[1])}, which do not match {listed(names[0])}")
    labels = [{name: each.values for name, each in p.contexts.labels.items()} for p in (own, other)]
    if own.contexts.layout.shapes != other.contexts.layout.shapes or labels[0] != labels[1]:
        raise ModelError("truth= must take the same contexts as the bandit")
    (low, high, whole), (true_low, true_high, true_whole) = own.outcomes.limits, other.outcomes.limits
    if (true_low < low).any() or (true_high > high).any() or (whole & ~true_whole).any():
        raise ModelError("truth= can show outcomes that the bandit's own likelihood rules out")


class ContextSource:
    """A table of contexts, or a function that makes one."""

    def __init__(self, problem: Problem, contexts: Any) -> None:
        if (contexts is None) != (not problem.contexts.data):
            raise DataError(
                "this bandit takes no context, so leave contexts= out"
                if contexts is not None
                else "this bandit is contextual; pass contexts=, a table or a function from a generator to one context"
            )
        self.function = contexts if callable(contexts) else None
        self.table = None if self.function else problem.contexts.read(_named(problem, contexts))[0]
        if self.table is not None and not len(self.table):
            raise DataError("contexts= has no rows")

    def draw(self, problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
        """A context for each of the next rounds, or a single empty one if there are none."""
        if self.function:
            return np.vstack(
                [problem.contexts.one(_named(problem, self.function(rng))) for _ in range(count)]
            )
        assert self.table is not None
        return self.table[self.rows(count, rng)] if self.table.size else self.table

    def rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The positions in the table that `draw` takes."""
        assert self.table is not None
        return rng.integers(len(self.table), size=count)

    def distribution(self, problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The distinct contexts and their probabilities: exact for a table, and a sample's for a function."""
        table = self.draw(problem, _GENERATED, rng) if self.table is None else self.table
        rows = Rows.once(np.zeros(len(table), int), table[:, :0], table).distinct()
        return rows.contexts, rows.weights / len(table)


def _named(problem: Problem, contexts: Any) -> Any:
    """With a single context, its bare values will do."""
    if isinstance(contexts, list) and contexts and isinstance(contexts[0], Mapping):
        return {name: [row.get(name) for row in contexts] for name in contexts[0]}
    bare = not (contexts is None or isinstance(contexts, Mapping | pd.DataFrame))
    return (
        {next(iter(problem.contexts.data)): contexts}
        if bare and len(problem.contexts.data) == 1
        else contexts
    )
