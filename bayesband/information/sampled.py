"""An assessment from draws, grouped by their best action."""

from functools import cached_property

import numpy as np
import scipy.special

from bayesband.inference.families.shapes import quantiles
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import effective_size, systematic
from bayesband.information import jackknife
from bayesband.information.assessment import Assessment
from bayesband.information.gains import Gains
from bayesband.information.grouping import group
from bayesband.model.actions import Actions

_CANDIDATES = {
    True: 32,
    False: 12,
}  # Draws whose best sets stand for all sets, in reports and in simulations.
_RIVAL_DRAWS = 50
_LEAST_DRAWS = 200
_DRAWS_PER_ACTION = 10


class Sampled(Assessment):
    """`items` are the positions of the open arms, or None for all. `candidates` are sets to weigh equally.

    Exact `marginals` replace the draws' means and quantiles, so that only the leader's regret is estimated.
    """

    def __init__(
        self,
        population: Population,
        context: np.ndarray,
        items: np.ndarray | None,
        actions: Actions,
        stream: Stream,
        precise: bool,
        candidates: np.ndarray | None = None,
        marginals: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        grouping = group(population, context, items, actions)
        self._undivided = population
        population = self._population = grouping.divided(population)
        self._context, self._items, self.actions = context, items, actions
        self._stream, self._precise, self._weights = stream, precise, population.weights
        self._problem = population.points.problem
        self._marginals, self._open = marginals, slice(None) if items is None else items
        self._item_means, self._highest = grouping.means, grouping.highest
        self._winners, self._groups = grouping.winners, grouping.groups
        self.is_estimated = not population.exact
        blocks = min(20 if precise else 5, len(self._weights))
        self._edges = np.zeros(1, int) if population.exact else jackknife.block_edges(self._weights, blocks)
        self.shares = jackknife.group_shares(self._weights, self._groups, len(self._winners), self._edges)
        self._known_gains: np.ndarray | None = None
        self.sets = actions.sets
        if not actions.listed:
            self._list_candidates(candidates)

    def _list_candidates(self, candidates: np.ndarray | None) -> None:
        if candidates is None:
            candidates = self._winners[
                systematic(self.shares[0], _CANDIDATES[self._precise], self._stream.rng)
            ]
            greedy = self.actions.best_sets((self._weights @ self._item_means)[None], self._stream.rng)
            self.sets, counts = np.unique(np.vstack([candidates, greedy]), axis=0, return_counts=True)
            counts = counts - (self.sets == greedy).all(axis=1)
        else:
            self.sets, counts = candidates, np.ones(len(candidates), int)
        self._candidate_shares = counts / counts.sum()

    def _of_actions(self, by_item: np.ndarray) -> np.ndarray:
        return by_item if self.sets is None else by_item @ self.sets.T

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        exact = self._marginals
        return self._of_actions(self._weights @ self._item_means if exact is None else exact[1][self._open])

    @cached_property
    def prob_best(self) -> np.ndarray:  # type: ignore[override]
        return self.replicated("prob_best")[0]

    @cached_property
    def regret(self) -> np.ndarray:  # type: ignore[override]
        regret = np.maximum(self._regrets(self._edges[:1])[0], 0.0)
        # A sure best action and its equals have no regret, not a rounding error.
        regret[(self.prob_best == 1) | (regret <= 1e-13 * np.abs(self.mean))] = 0.0
        return regret

    def _regrets(self, edges: np.ndarray) -> np.ndarray:
        means = self._of_actions(jackknife.replicated_mean(self._weights, self._item_means, edges))
        regrets = jackknife.replicated_mean(self._weights, self._highest, edges)[:, None] - means
        if self._marginals is None:
            return regrets
        return regrets[:, [self.mean.argmax()]] + (self.mean.max() - self.mean)

    @cached_property
    def mean_variance(self) -> np.ndarray:  # type: ignore[override]
        centred = np.ascontiguousarray(self._of_actions(self._item_means) - self.mean)
        sums = jackknife.grouped_sums(
            self._weights, self._groups, len(self._winners), self._edges, centred, True
        )
        return jackknife.corrected_positive(sums[1])

    def quantile(self, level: float) -> np.ndarray:
        if self._marginals is not None and self.sets is None:
            return quantiles(*self._marginals, level)[self._open]
        values = self._of_actions(self._item_means)
        return np.quantile(values, level, axis=0, weights=self._weights, method="inverted_cdf")

    def draws(self, count: int) -> np.ndarray:
        return self._of_actions(
            self._item_means[self._stream.rng.choice(len(self._weights), count, p=self._weights)]
        )

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        drawn = systematic(self._weights, count, stream.rng)
        own = (
            self._item_means[drawn, action]
            if self.sets is None
            else self._item_means[drawn] @ self.sets[action]
        )
        return self._highest[drawn] - own

    def single_items(self) -> Assessment:
        if self.sets is None:
            return self
        where = self._undivided, self._context, self._items
        return Sampled(*where, Actions(self.actions.items), self._stream, True, None, self._marginals)

    def replicated(self, name: str) -> np.ndarray:
        if name == "entropy":
            return scipy.special.entr(self.shares).sum(axis=1)
        if name == "regret":
            return self._regrets(self._edges)
        if not self.actions.listed:
            return self.shares @ self._winners if name == "inclusion" else self._candidate_shares[None]
        shares = np.zeros((len(self.shares), len(self)))
        shares[:, self._winners] = self.shares
        return self.by_item(shares) if name == "inclusion" else shares

    def entropy(self) -> float:
        return float(
            np.clip(jackknife.corrected(self.replicated("entropy")), 0, np.log(float(self.actions.count)))
        )

    @cached_property
    def _estimator(self) -> Gains:
        self._problem.require_pull()
        return Gains(self._population, self._context, self._groups, self._edges, self._stream, self._precise)

    def gains(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        estimator, count = self._estimator, len(self)
        if self._known_gains is None:
            self._variances = np.zeros(count)
            # With one best action in every draw, they show nothing to learn.
            self._pending = np.full(count, np.count_nonzero(self.shares[0]) > 1)
            self._known_gains = np.zeros((len(self._edges), count))
        gains, todo = self._known_gains, np.flatnonzero(wanted & self._pending)
        items = np.arange(self.actions.items) if self._items is None else self._items
        if len(todo) and self._problem.feedback == "full":
            found, self._variances[:] = estimator.of_set(np.arange(len(self._problem.arms)))
            gains[:], todo = found[:, None], np.arange(count)
        elif len(todo) and self.sets is None:
            if estimator.is_cheap(items):
                todo = np.arange(count)
            gains[:, todo], self._variances[todo] = estimator.of_arms(items[todo])
        elif self.sets is not None:
            for action in todo:
                gains[:, action], self._variances[action] = estimator.of_set(items[self.sets[action]])
        self._pending[todo] = False
        return gains, self._variances

    @cached_property
    def _effective_draws(self) -> float:
        some = self._item_means[:, np.argsort(-(self._weights @ self._item_means))[:32]]
        leads = (self._groups == self.shares[0].argmax())[:, None] * 1.0
        # The indicator alone is a noisy guide, so it counts only where it is clearly worse.
        return min(
            effective_size(self._undivided.weights),
            jackknife.effective_draws(self._weights, some),
            1.5 * jackknife.effective_draws(self._weights, leads),
        )

    def resolution(self) -> float:
        return 0.0 if self._population.exact else 1 / self._effective_draws

    def has_heavy_tail(self) -> bool:
        """By Hill's estimate of the Pareto shape from the largest 2.5%. From a shape of 1 the mean is infinite."""
        sizes = np.sort(np.abs(self._undivided.points.means(self._context)), axis=0)
        tail = sizes[-max(len(sizes) // 40, 2) :]
        with np.errstate(all="ignore"):
            shapes = np.log(tail[1:] / tail[0]).mean(axis=0)
        is_heavy = np.isfinite(shapes) & (shapes > 0.8) & (sizes[-1] > 0.05 * sizes.sum(axis=0))
        return bool(is_heavy.any()) and not self._population.exact

    def resolves_entropy(self) -> bool:
        """Whether the draws have met nearly all the best actions, and each several times."""
        return (
            self._population.exact
            or len(self._winners) <= max(len(self._weights) / _DRAWS_PER_ACTION, 1)
            or (self.actions.count <= len(self._weights) / 5)
        )

    def doubts(self) -> tuple[list[str], float]:
        if self._population.exact or self.actions.count == 1:
            return [], 1.0
        size, rivals = self._effective_draws, self._effective_draws * max(1 - self.shares[0].max(), 0.0)
        plausible = np.exp(self.entropy())
        checks = [
            (_LEAST_DRAWS / size, f"the draws are worth only {size:.0f} independent ones"),
            (_RIVAL_DRAWS / max(rivals, 0.5), f"the leader is beaten in only {rivals:.0f} effective draws"),
            (
                _DRAWS_PER_ACTION * plausible / size,
                f"about {plausible:.0f} actions share {size:.0f} effective draws",
            ),
        ]
        pulls = self._weights * np.abs(self._highest - np.median(self._highest))
        if rivals >= _RIVAL_DRAWS and pulls.any():
            checks.append(
                (pulls.max() / pulls.sum() / 0.2, "one draw dominates the regret, which may be infinite")
            )
        if self._known_gains is not None and not self._pending.all():
            left = self._estimator.survivors * size * (self._weights @ self._weights)
            why = f"one outcome is so sharp that it leaves only {left:.0f} effective draws"
            checks.append((max(_DRAWS_PER_ACTION, 2 * plausible) / max(left, 0.5), why))
            raw = self._known_gains @ self.prob_best
            bias = 1 - jackknife.corrected(raw) / raw[0] if raw[0] > 0 else 0.0
            checks.append((bias / 0.6, f"bias makes up {min(bias, 1):.0%} of the raw gain"))
        needed = len(self._weights) * max(shortfall for shortfall, _ in checks)
        return [why for shortfall, why in checks if shortfall > 1], needed
