"""An assessment from draws, grouped by their best action. Its formulas are in `estimator`."""

import functools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.actions.arms import Arms
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding
from bayesband.core.posterior import ConjugateArms, Marginals, Population
from bayesband.information import jackknife
from bayesband.information.assessment import Assessment, Gains
from bayesband.information.parameters import parameter_gain
from bayesband.information.sampled import estimator
from bayesband.information.sampled.gains import GainsOfSeeing
from bayesband.information.sampled.grouping import Grouping, group
from bayesband.information.tails import are_unsettled
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, systematic
from bayesband.posteriors.conjugate.shapes import quantiles

BLOCKS = 20
BLOCKS_IN_A_RUN = 5
_RIVAL_DRAWS = 50
_LEAST_DRAWS = 200
_DRAWS_PER_ACTION = 10


class Known(NamedTuple):
    """What a conjugate posterior knows exactly, beside its draws."""

    marginals: Marginals | None = None
    arms: ConjugateArms | None = None


class Sampled(Assessment):
    """Exact marginals take the place of the draws' means and quantiles, so only the leader's regret is estimated.

    `shares` is α, replicated, for the actions that are the best in some draw.
    """

    _is_sample = False  # Whether the candidates are.

    def __init__(
        self,
        population: Population,
        actions: Actions,
        context: np.ndarray,
        stream: Stream,
        precise: bool,
        known: Known,
    ) -> None:
        self.actions = self.candidates = actions  # type: ignore[assignment]
        self.is_estimated = not population.exact
        self._undivided = population
        self._context = context
        self._grouping = self._grouped(population, context)
        self._population = self._grouping.divided(population)
        self._weights = self._population.weights
        self._means = self._grouping.means
        self._stream = stream
        # Drawn now, so that asking for a gain changes no later draw.
        self._outcome_seed = stream.rng.bit_generator.random_raw()
        self._precise = precise
        self._known = known
        self._marginals = known.marginals if actions.is_linear else None
        edges = np.zeros(1, int)
        if self.is_estimated:
            blocks = BLOCKS if precise else BLOCKS_IN_A_RUN
            edges = jackknife.block_edges(self._weights, min(blocks, len(self._weights)))
        self._groups = estimator.Groups(
            self._weights, self._grouping.groups, len(self._grouping.winners), edges
        )
        self.shares = estimator.best_shares(self._groups)

    def _grouped(self, population: Population, context: np.ndarray) -> Grouping:
        return group(population, self.actions, context)

    def _average_values(self, edges: np.ndarray) -> np.ndarray:
        """Each candidate's mean reward, replicated."""
        average = functools.partial(jackknife.replicated_mean, self._weights, edges=edges)
        return self.candidates.average_values(average, self._means)

    def _means_of(self, arms: np.ndarray) -> np.ndarray:
        """With the axes (draw, arm), for a few arms."""
        return self._means[:, arms]

    @cached_property
    def _arm_means(self) -> np.ndarray:
        return self._weights @ self._means if self._known.marginals is None else self._known.marginals.means

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        if self._marginals is not None:
            return np.array(self.candidates.values(self._marginals.means))
        return self._average_values(self._groups.edges[:1])[0]

    @cached_property
    def prob_best(self) -> np.ndarray:  # type: ignore[override]
        return self.replicated_prob_best()[0]

    def replicated_prob_best(self) -> np.ndarray:
        shares = np.zeros((len(self.shares), len(self)))
        shares[:, self._grouping.winners] = self.shares
        return shares

    @cached_property
    def regret(self) -> np.ndarray:  # type: ignore[override]
        regret = np.array(self._regrets(self._groups.edges[:1])[0])
        estimator.clear_rounding(regret, self.mean, self.prob_best * (not self._is_sample))
        return regret

    def replicated_regret(self) -> np.ndarray:
        return self._regrets(self._groups.edges)

    def _regrets(self, edges: np.ndarray) -> np.ndarray:
        highest = jackknife.replicated_mean(self._weights, self._grouping.highest, edges)
        regrets = highest[:, None] - self._average_values(edges)
        if self._marginals is None:
            return regrets
        return regrets[:, [self.mean.argmax()]] + (self.mean.max() - self.mean)

    def entropy(self) -> float:
        return float(estimator.corrected_entropy(self.shares, self.actions.size))

    def replicated_entropy(self) -> np.ndarray:
        return estimator.entropies(self.shares)

    def replicated_own_covariance(self) -> np.ndarray:
        best = self._grouping.winners[self._groups.best]
        terms = self._weights * (self._grouping.highest - self.mean[best])
        return jackknife.replicated_sums(self._weights, terms, best, len(self), self._groups.edges)

    def mean_variance(self) -> np.ndarray:
        centred = np.ascontiguousarray(self.candidates.values(self._means) - self.mean)
        return estimator.mean_variance(self._groups, centred)

    def quantile(self, level: float) -> np.ndarray:
        if self._marginals is not None and self.candidates.lone_arms is not None:
            return quantiles(*self._marginals, level)[self.candidates.lone_arms]
        values = self.candidates.values(self._means)
        return np.quantile(values, level, axis=0, weights=self._weights, method="inverted_cdf")

    def draws(self, count: int) -> np.ndarray:
        drawn = self._stream.rng.choice(len(self._weights), count, p=self._weights)
        return self.candidates.values(self._means[drawn])

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        drawn = systematic(self._weights, count, stream.rng)
        own = self.actions.reward(self.candidates.every[np.full(count, action)], self._means[drawn])
        return self._grouping.highest[drawn] - own

    def of_single_arms(self) -> Assessment:
        if self.candidates.lone_arms is not None:
            return self
        arms = Arms(self.actions.items, self.actions.open)
        return Sampled(self._undivided, arms, self._context, self._stream, True, self._known)

    def gains(self, wanted: np.ndarray) -> Gains:
        """Actions that reveal the same arms have one gain, which is worked out once."""
        self._population.points.model.require_pull()
        self.actions.require_arms("the gain about the best action")
        sightings = self.candidates.sightings
        replicated, variance = self._gains
        todo = np.zeros(len(variance), bool)
        todo[sightings.of_action[wanted]] = True
        todo &= ~self._is_known
        # With one best action in every draw, there is nothing to learn.
        if todo.any() and np.count_nonzero(self.shares[0]) > 1:
            self._work_out_gains(todo)
        return Gains(replicated[:, sightings.of_action], variance[sightings.of_action])

    def _work_out_gains(self, todo: np.ndarray) -> None:
        """`todo` is a mask of the sightings."""
        sightings = self.candidates.sightings
        replicated, variance = self._gains
        is_lone = sightings.lone_arm >= 0
        if (todo & is_lone).any():
            if self._seeing.is_cheap(sightings.lone_arm[is_lone]):
                todo |= is_lone
            lone = np.flatnonzero(todo & is_lone)
            replicated[:, lone], variance[lone] = self._seeing.of_each(sightings.lone_arm[lone])
        for sighting in np.flatnonzero(todo & ~is_lone).tolist():
            replicated[:, sighting], variance[sighting] = self._gain_of_seeing(sightings.arms[sighting])
        self._is_known[todo] = True

    def _gain_of_seeing(self, arms: np.ndarray) -> tuple[np.ndarray, float]:
        table = self.actions.outcome_chances(arms, self._means)
        return self._seeing.of_all(arms) if table is None else self._seeing.of_table(table)

    def parameter_gain(self, shares: np.ndarray) -> Estimate:
        return parameter_gain(
            self.candidates, shares, self._known.arms, self.parameter_gain_of, self._is_sample
        )

    def parameter_gain_of(self, candidate: int) -> Estimate:
        """From the draws."""
        action = self.candidates.every[candidate]
        arms = np.asarray(self.actions.revealed(action))
        seeing = self._seeing_at(self.actions.inputs(action, self._context))
        if (table := self.actions.outcome_chances(arms, self._means)) is not None:
            return seeing.about_parameters_in(table)
        return seeing.about_parameters(arms)

    def _seeing_at(self, inputs: np.ndarray) -> GainsOfSeeing:
        return GainsOfSeeing(self._population, self._groups, inputs, self._outcome_seed, self._precise)

    @cached_property
    def _seeing(self) -> GainsOfSeeing:
        return self._seeing_at(self._context)

    @cached_property
    def _gains(self) -> Gains:
        """By sighting, as far as `_is_known`."""
        count = len(self.candidates.sightings.lone_arm)
        return Gains(np.zeros((len(self._groups.edges), count)), np.zeros(count))

    @cached_property
    def _is_known(self) -> np.ndarray:
        return np.zeros(len(self._gains.variance), bool)

    @cached_property
    def _effective_draws(self) -> float:
        some = self._means_of(self._leading_arms(32))
        leads = (self._groups.best == self.shares[0].argmax())[:, None] * 1.0
        # The indicator alone is a noisy guide, so it counts only where it is clearly worse.
        return min(
            effective_size(self._undivided.weights),
            jackknife.effective_draws(self._weights, some),
            1.5 * jackknife.effective_draws(self._weights, leads),
        )

    def _leading_arms(self, count: int) -> np.ndarray:
        arms = self.actions.open
        return arms[np.argsort(-self._arm_means[arms])[:count]]

    def leading_chance(self) -> float:
        return float(self.shares[0].max())

    def resolution(self) -> float:
        return 0.0 if self._population.exact else 1 / self._effective_draws

    def unsettled_means(self) -> np.ndarray:
        return super().unsettled_means() if self._known.marginals is not None else self._unsettled_means

    @cached_property
    def _unsettled_means(self) -> np.ndarray:
        if self._population.exact or self._population.points.model.traits.has_unit_rewards:
            return super().unsettled_means()
        return are_unsettled(self._undivided_means()[:, self.actions.open], self._undivided.weights)

    def _undivided_means(self) -> np.ndarray:
        return self._undivided.points.means(self._context)

    def resolves_entropy(self) -> bool:
        """Whether the draws have met nearly all the best actions, and each several times."""
        return (
            self._population.exact
            or len(self._grouping.winners) <= max(len(self._weights) / _DRAWS_PER_ACTION, 1)
            or (self.actions.size <= len(self._weights) / 5)
        )

    def findings(self) -> list[Finding]:
        if self._population.exact or self.actions.count == 1:
            return []
        size = self._effective_draws
        rivals = self._effective_draws * max(1 - self.shares[0].max(), 0.0)
        plausible = np.exp(self.entropy())
        checks = [
            (_LEAST_DRAWS / size, f"the draws are worth only {size:.0f} independent ones"),
            (_RIVAL_DRAWS / max(rivals, 0.5), f"the leader is beaten in only {rivals:.0f} effective draws"),
            (
                _DRAWS_PER_ACTION * plausible / size,
                f"about {plausible:.0f} actions share {size:.0f} effective draws",
            ),
        ]
        pulls = self._weights * np.abs(self._grouping.highest - np.median(self._grouping.highest))
        if rivals >= _RIVAL_DRAWS and pulls.any():
            checks.append(
                (pulls.max() / pulls.sum() / 0.2, "one draw dominates the regret, which may be infinite")
            )
        if self._is_known.any():
            left = self._seeing.survivors * size * (self._weights @ self._weights)
            why = f"one outcome is so sharp that it leaves only {left:.0f} effective draws"
            checks.append((max(_DRAWS_PER_ACTION, 2 * plausible) / max(left, 0.5), why))
            raw = self._gains.replicated[:, self.candidates.sightings.of_action] @ self.prob_best
            bias = 1 - jackknife.corrected(raw) / raw[0] if raw[0] > 0 else 0.0
            checks.append((bias / 0.6, f"bias makes up {min(bias, 1):.0%} of the raw gain"))
        if not (causes := [why for shortfall, why in checks if shortfall > 1]):
            return []
        needed = float(f"{1.2 * len(self._weights) * max(shortfall for shortfall, _ in checks):.1e}")
        message = f"{'; '.join(causes)}; at least {needed:,.0f} such draws are needed"
        return [Finding("inference", "few draws", message, undermines=False)]
