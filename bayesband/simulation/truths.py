"""The true parameters that the runs face. They do not depend on the policy, the engine or the feedback."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.labels import listed
from bayesband.errors import BayesbandError, ModelError
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.problem import Problem
from bayesband.model.scenario import read_scenario
from bayesband.numerics.stream import Stream
from bayesband.posteriors.reference import Reference
from bayesband.simulation.streams import BLOCK, REFERENCE, TRUTHS, by_block

_PROBES = 16


class Scenario(NamedTuple):
    """Values by name, as the model of this `bandit` reads them. Another model may then face the very same truth."""

    bandit: Bandit
    values: Mapping[str, Any]


class Truths:
    """Each run's true θ, in the terms of `bandit`. It must also give the means of these `others`."""

    def __init__(
        self, truth: Any, bandit: Bandit, prior: Reference, seed: int, others: Sequence[str]
    ) -> None:
        self._seed = seed
        self._fixed = None
        self._reference = prior
        self.bandit = bandit
        self.source = "prior"
        own = problem_of(bandit)
        self._sign = own.sign
        self._of_the_model: float | None = None
        if isinstance(truth, Mapping):
            truth = Scenario(bandit, truth)
        if isinstance(truth, Scenario):
            self.bandit, self._fixed = read_scenario(*truth, others)
            if truth.bandit is not bandit:
                _require_alike(own, problem_of(truth.bandit))
            self.source = "fixed"
        elif isinstance(truth, Bandit):
            other = problem_of(truth)
            _require_alike(own, other)
            self.bandit = truth
            self._reference = Reference(other, other.observed.emptied(), Stream(seed, REFERENCE))
            self.source = "prior" if truth is bandit and not prior.history.size else "another bandit"
        elif truth is not None:
            raise BayesbandError("truth= must be a Bandit to draw the truths from, or values by name")

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        if self._fixed is not None:
            return np.tile(self._fixed, (count, 1))
        return self._reference.draw(count, stream)

    def of(self, runs: range) -> np.ndarray:
        return by_block(runs, lambda block: self.draw(BLOCK, Stream(self._seed, TRUTHS, block)))

    def checksums(self, thetas: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """A number for each of these truths. Two simulations share them all if their arms have the same true means.

        It sums one part for the truth's θ, and one for the means that the model makes of some θ.
        """
        rng = np.random.default_rng(0)
        # Single precision hides the rounding of two ways to write one value.
        own = (np.ascontiguousarray(thetas, np.float32) * rng.random(thetas.shape[1])).sum(axis=1)
        if self._of_the_model is None:
            self._of_the_model = self._checksum_of_means(contexts)
        return self._of_the_model + (own if self._fixed is None else np.zeros(len(own)))

    def _checksum_of_means(self, contexts: np.ndarray) -> float:
        rng = np.random.default_rng(0)
        truth = problem_of(self.bandit)
        thetas = self.of(range(_PROBES))
        if truth.drift:
            steps = 1000 if truth.drift.draws_over(1000) == 1 else 10
            thetas = np.vstack([thetas, truth.drift.advance(thetas, steps, rng)])
        if truth.traits.has_contexts:
            contexts = contexts[rng.integers(len(contexts), size=len(thetas))]
        # Adding 0 turns -0 into 0.
        signed = truth.means(thetas, contexts, rng) * truth.sign * self._sign + 0.0
        return zlib.crc32(signed.astype(np.float32).tobytes()) / 2**32


def _require_alike(own: Problem, other: Problem) -> None:
    other.require_pull()
    if own.actions.has_arms != other.actions.has_arms:
        raise ModelError("truth= and the bandit must both have arms, or both have a Ball")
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
        raise ModelError(
            "truth= must take the same contexts as the bandit. For a model that ignores one, keep its pm.Data and give "
            "its effect a very narrow prior"
        )
    (low, high, whole), (true_low, true_high, true_whole) = own.outcomes.limits, other.outcomes.limits
    if (true_low < low).any() or (true_high > high).any() or (whole & ~true_whole).any():
        raise ModelError("truth= can show outcomes that the bandit's own likelihood rules out")
