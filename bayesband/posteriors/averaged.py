"""A posterior that judges each arm by its mean over contexts: μ̄_a(θ) = Σ_x w_x·μ_a(θ, x).

That is a problem with no context, whose pull shows a context drawn from w together with the outcome there.
"""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.core.model import Model, Traits
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.numerics.weights import systematic
from bayesband.posteriors.view import View

MOST_CONTEXTS = 5000


class Mixture(NamedTuple):
    """Distinct contexts, with the axes (context, entry), and their shares. They may be a sample of the real ones."""

    contexts: np.ndarray
    shares: np.ndarray
    is_sample: bool = False

    @classmethod
    def of(cls, contexts: np.ndarray, weights: np.ndarray) -> "Mixture":
        rows = Rows(np.zeros(len(contexts), int), contexts[:, :0], contexts, weights).distinct()
        if rows.size <= MOST_CONTEXTS:
            return cls(rows.contexts, rows.weights / rows.weights.sum())
        rng = np.random.default_rng(0)
        rows = rows.take(rng.permutation(rows.size))
        kept, counts = np.unique(systematic(rows.weights, MOST_CONTEXTS, rng), return_counts=True)
        return cls(rows.contexts[kept], counts / MOST_CONTEXTS, is_sample=True)


class AveragedModel(Model):
    def __init__(self, model: Model, mixture: Mixture, by_context: bool = False) -> None:
        self._by_context = by_context
        self._model = model
        self._mixture = mixture
        self.arms = model.arms
        self.sign = model.sign

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._model.draw_prior(count, rng)

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        return self._model.log_prior(theta)

    def expected_rewards(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        every, shares, _ = self._mixture
        at = self._model.expected_rewards
        if self._by_context:
            means = np.array([at(theta, context[None], rng) for context in every])
            return np.hstack([np.tensordot(shares, means, 1), *means])
        if len(theta) < len(every):
            return np.array([shares @ at(point[None], every, rng) for point in theta])
        theta = np.asfortranarray(theta)
        total = np.zeros((len(theta), len(self.arms)))
        for context, share in zip(every, shares, strict=True):
            total += share * at(theta, context[None], rng)
        return total

    def draw_outcomes(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator, size: int = 1
    ) -> np.ndarray:
        """The first entry is the context's position."""
        drawn = rng.choice(len(self._mixture.shares), max(size, len(theta)), p=self._mixture.shares)
        values = self._model.draw_outcomes(theta, self._mixture.contexts[drawn], rng)
        return np.concatenate([np.broadcast_to(drawn[:, None, None], (*values.shape[:2], 1)), values], axis=2)

    def log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        contexts = self._mixture.contexts[rows.values[:, 0].astype(int)]
        return self._model.log_likelihood(theta, rows._replace(values=rows.values[:, 1:], contexts=contexts))

    @cached_property
    def traits(self) -> Traits:
        return dataclasses.replace(
            self._model.traits, is_trial=False, has_contexts=False, probe_contexts=np.empty((1, 0))
        )


class Averaged(View):
    """With `by_context`, the averages are followed by the means at each context in turn."""

    def __init__(self, posterior: Posterior, mixture: Mixture, by_context: bool) -> None:
        super().__init__(posterior, AveragedModel(posterior.model, mixture, by_context))
        self._mixture = mixture

    def require_finite_mean(self, context: np.ndarray) -> None:
        for each in self._mixture.contexts[:64]:
            self.posterior.require_finite_mean(each[None])
