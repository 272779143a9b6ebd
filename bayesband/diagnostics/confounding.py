"""The `time` check: whether pooling over strata confounds a comparison of arms, and by how much.

Strata are periods, the user's own labels, or both. Pooling is confounded, as in Simpson's paradox, if both hold:

- The rewards differ between strata beyond what the model explains, by score tests in the model of `two_way`.
- The arms' shares of the traffic differ enough for that to matter: the bias in the difference of two arms, or that
  bias's standard error, is over a quarter of the difference's own standard error.

The bias b is in the data. The posterior takes up only K·b of it, where K = Σ·D·(Σ·D + I)⁻¹ is the linear Bayes gain
(Hartigan, 1969) for the prior covariance Σ of the means and the data's precision D. So a strong prior is respected.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse.csgraph

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Stream
from bayesband.diagnostics import strata, two_way
from bayesband.errors import LimitError, ModelError
from bayesband.model.problem import Problem
from bayesband.posteriors.adjusted import IDENTITY, LOG, LOGIT, Adjustment, Link

MOST_STRATA = 2000
_LEVEL = 0.004
_MATERIAL = 0.25
_LEAST_PULLS = 20  # In a period, or for an arm to count as having run.
_LEAST_EVENTS = 10  # In a period.
_MOST_CONTEXTS = 32  # That have a bias of their own.
_MOST_JOINT_CELLS = 400  # With more, the gain leaves out what the arms share.
_PRIOR_DRAWS = 4000
_DRAWS = 16
_OUTCOMES = 48_000  # Pulls times arms, behind the dispersion.
_LEAST_CORRELATION = 0.97


class Confounding(NamedTuple):
    """What the check found.

    Attributes
    ----------
    strata
        What the strata are, if pooling over them is confounded or some arms ran apart.
    adjustment
        The bias, if pooling is confounded and the reward can be adjusted for it.
    linked
        A number for each arm, shared by arms that ran side by side, or that other arms link. -1 for too few pulls.
    """

    strata: str = ""
    is_confounded: bool = False
    adjustment: Adjustment | None = None
    linked: np.ndarray | None = None

    @property
    def cause(self) -> str:
        return f"the arms' shares of the traffic differ between {self.strata}, and so do the rewards"

    def findings(self, problem: Problem, arms: np.ndarray, is_pooled: bool) -> list[Finding]:
        """What stays confounded in a comparison of these arms."""
        found = []
        ran = arms[:0] if self.linked is None else arms[self.linked[arms] >= 0]
        if self.linked is not None and len(others := ran[self.linked[ran] != self.linked[ran[:1]]]):
            first, second = (shown(problem.arms.values[arm]) for arm in (ran[0], others[0]))
            message = (
                f"arms {first} and {second} ran in different {self.strata}, with no other arm to link them, so their "
                "comparison is confounded. Run them side by side, or leave one out with among= (--among)"
            )
            found.append(Finding("time", "apart", message))
        if self.is_confounded and (is_pooled or not self.adjustment):
            remedy = (
                f"Leave out pool=True (--pool), to compare the arms within {self.strata}"
                if self.adjustment
                else "This reward cannot be adjusted, since no pull shows it. Write it as a function of the outcomes, "
                "or give the model a term for the strata, as the gallery's periodic has"
            )
            found.append(Finding("time", "pooled", f"{self.cause}, so pooling is confounded. {remedy}"))
        return found


class Rewards:
    """A history's rewards, ready to be tabulated by any strata. `weights` discount its rows."""

    def __init__(
        self,
        problem: Problem,
        posterior: Posterior,
        events: Events,
        weights: np.ndarray | None,
        stream: Stream,
    ) -> None:
        self._judged = problem
        self._problem = with_a_seen_reward(problem)
        self._posterior = posterior
        self._stream = stream
        self._pulls = events.pulls if weights is None else events.pulls * weights
        is_used = self._pulls > 1e-6
        self._events = events if is_used.all() else events.take(is_used)
        self._weights = None if weights is None else weights[is_used]
        self._pulls = self._pulls[is_used]

    @property
    def events(self) -> Events:
        return self._events

    def by_known_strata(self) -> Confounding:
        """The finest strata that confound the comparison are those to adjust for."""
        if not self._can_be_judged:
            return Confounding()
        labels = strata.labels_of(self._events)
        if (count := int(labels.max()) + 1) > MOST_STRATA:
            raise LimitError(f"there are {count:,} strata, and at most {MOST_STRATA:,} are taken; merge some")
        periods = max(min(strata.MOST_PERIODS, MOST_STRATA // count), 1)
        least = max(self._least_pulls * count, self._pulls.sum() / periods / (2 if count == 1 else 1))
        groupings = {
            " and ".join(filter(None, [unit, "strata" * (count > 1)])): strata.crossed(
                strata.merged(numbers, self._pulls, least), labels
            )
            for unit, numbers in strata.calendar(self._events).items()
        }
        coarsest = list(groupings)[-1]
        linked = self._linked(groupings[coarsest])
        for name, numbers in groupings.items():
            if (found := self.by(name, numbers)).is_confounded:
                return found._replace(linked=linked)
        return Confounding(coarsest, linked=linked)

    def by(self, name: str, numbers: np.ndarray) -> Confounding:
        """`numbers` are the strata of `events`, from 0."""
        if not (self._can_be_judged and 0 < numbers.max() < 2 * MOST_STRATA):
            return Confounding()
        table = self._table(numbers)
        if not two_way.chance_of_equal_strata(table) < _LEVEL:
            return Confounding()
        fit = two_way.fitted(table, with_strata=True)
        bias, factor = two_way.bias_of_pooling(table, fit, self._traffic(table, numbers))
        precisions = fit.weights.sum(axis=1)
        if not self._matters(bias, factor, precisions):
            return Confounding()
        gain = self._gain(precisions)
        return Confounding(name, True, self._adjustment(name, gain @ bias, gain @ factor))

    @cached_property
    def _can_be_judged(self) -> bool:
        traits = self._problem.traits
        return (
            self._pulls.sum() >= 2 * _LEAST_PULLS
            and self._events.arms.min() < self._events.arms.max()
            and traits.shows_its_reward
            and not traits.no_pull
            and bool(np.isfinite(self._dispersion).all() and self._dispersion.all())
        )

    @cached_property
    def _link(self) -> Link:
        if self._problem.traits.has_unit_rewards:
            return LOGIT
        low, _ = self._problem.outcomes.intervals(self._problem.reward.graph)
        return LOG if (low >= 0).all() else IDENTITY

    @cached_property
    def _totals(self) -> np.ndarray:
        """Of each row's rewards."""
        events = self._events
        numbered = events._replace(contexts=np.column_stack([np.arange(events.size), events.contexts]))
        rows = numbered.rows(self._weights)
        pulls = rows._replace(contexts=rows.contexts[:, 1:])
        rewards = np.concatenate([self._problem.realised_rewards(piece) for piece in pulls.pieces(1 << 14)])
        return np.bincount(rows.contexts[:, 0].astype(np.int64), rewards * rows.weights, events.size)

    @cached_property
    def _places(self) -> Rows:
        """The rows' contexts, with their pulls."""
        events = self._events
        return Rows(np.zeros(events.size, np.int64), events.values[:, :0], events.contexts, self._pulls)

    @cached_property
    def _distinct_places(self) -> Rows:
        return self._places.distinct()

    @cached_property
    def _has_own_biases(self) -> bool:
        """A few labels each get their own. Under other contexts, the model's means are offsets."""
        contexts = self._problem.contexts
        return len(contexts.labels) == len(contexts.data) and self._distinct_places.size <= _MOST_CONTEXTS

    @cached_property
    def _contexts(self) -> np.ndarray:
        """Those at which the arms' means are taken."""
        places = self._distinct_places
        return places.contexts if self._has_own_biases else places.contexts[[places.weights.argmax()]]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells that have pulls, as context · arms + arm; and each row's position among them."""
        contexts = self._places.codes() if self._has_own_biases else 0
        cells = contexts * len(self._problem.arms) + self._events.arms
        used = np.flatnonzero(np.bincount(cells))
        return used, np.searchsorted(used, cells)

    @cached_property
    def _dispersion(self) -> np.ndarray:
        """Each arm's φ, from pulls that the posterior predicts, since sums need not show their spread."""
        problem = self._problem
        arms = len(problem.arms)
        if problem.traits.is_trial and problem.reward.is_outcome:
            return np.ones(arms)
        if not problem.traits.can_draw:
            return self._dispersion_of_the_data()
        context = self._contexts[:1]
        size = max(_OUTCOMES // arms // _DRAWS, 20)
        squares, scales = np.zeros((2, arms))
        for point in self._posterior.draw(_DRAWS, self._stream)[:, None]:
            outcomes = problem.draw_outcomes(point, context, self._stream.rng, size)
            is_outcome = problem.reward.is_outcome
            rewards = outcomes[:, :, 0] if is_outcome else problem.reward.realised(point, context, outcomes)
            squares += rewards.var(axis=0)
            scales += self._link.variance(rewards.mean(axis=0))
        return self._floored(squares, scales)

    def _dispersion_of_the_data(self) -> np.ndarray:
        arms = self._events.arms
        count = len(self._problem.arms)
        means = np.bincount(arms, self._totals, count) / np.bincount(arms, self._pulls, count).clip(1e-9)
        squares = np.bincount(arms, self._pulls * (self._totals / self._pulls - means[arms]) ** 2, count)
        return self._floored(squares, np.bincount(arms, minlength=count) * self._link.variance(means))

    def _floored(self, squares: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """An arm that showed no event borrows from the others."""
        own = squares / scales.clip(1e-300)
        pulls = np.bincount(self._events.arms, self._pulls, len(own))
        return np.maximum(own, 0.1 * np.average(own, weights=pulls))

    @cached_property
    def _least_pulls(self) -> float:
        if self._link is IDENTITY:
            return _LEAST_PULLS
        mean = np.array(self._totals.sum() / self._pulls.sum())
        events = self._link.variance(mean) / np.average(
            self._dispersion[self._events.arms], weights=self._pulls
        )
        return max(_LEAST_PULLS, _LEAST_EVENTS / max(float(events), 1e-300))

    @cached_property
    def _expected(self) -> np.ndarray:
        """Each row's posterior mean reward."""
        contexts = self._distinct_places.contexts
        total = np.zeros((len(contexts), len(self._problem.arms)))
        for point in self._posterior.draw(_DRAWS, self._stream)[:, None]:
            for start in range(0, len(contexts), 4096):
                some = slice(start, start + 4096)
                total[some] += self._problem.expected_rewards(point, contexts[some], self._stream.rng)
        return total[self._places.codes(), self._events.arms] / _DRAWS

    def _table(self, numbers: np.ndarray) -> two_way.Table:
        used, cells = self._cells
        shape = len(used), int(numbers.max()) + 1

        def tabulated(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells * shape[1] + numbers, values, shape[0] * shape[1]).reshape(shape)

        pulls = tabulated(self._pulls)
        offsets = np.zeros(shape)
        if not self._has_own_biases:
            expected = tabulated(self._pulls * self._expected)
            offsets[pulls > 0] = self._link.function(expected[pulls > 0] / pulls[pulls > 0])
        dispersion = self._dispersion[used % len(self._problem.arms)]
        return two_way.Table(
            self._link, pulls, tabulated(self._totals), offsets, dispersion
        ).with_half_an_event()

    def _components(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the graph that joins each arm to the strata that it ran in: the arms', and the strata's."""
        arms = len(self._problem.arms)
        size = arms + int(numbers.max()) + 1
        edges = np.divmod(np.flatnonzero(np.bincount(self._events.arms * size + arms + numbers)), size)
        graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), (size, size))
        components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        return components[:arms], components[arms:]

    def _linked(self, numbers: np.ndarray) -> np.ndarray:
        pulls = np.bincount(self._events.arms, self._pulls, len(self._problem.arms))
        return np.where(pulls >= _LEAST_PULLS, self._components(numbers)[0], -1)

    def _traffic(self, table: two_way.Table, numbers: np.ndarray) -> np.ndarray:
        """For each cell, the pulls in each stratum of all the linked arms at its context."""
        contexts, arms = np.divmod(self._cells[0], len(self._problem.arms))
        by_context = np.zeros((len(self._contexts), table.pulls.shape[1]))
        np.add.at(by_context, contexts, table.pulls)
        of_arms, of_strata = self._components(numbers)
        return by_context[contexts] * (of_arms[arms, None] == of_strata)

    def _matters(self, bias: np.ndarray, factor: np.ndarray, precisions: np.ndarray) -> bool:
        """Each cell is compared with the best known one at its context."""
        contexts = self._cells[0] // len(self._problem.arms)
        best = np.array(
            [np.where(contexts == each, precisions, 0).argmax() for each in range(len(self._contexts))]
        )
        other = best[contexts]
        sizes = np.maximum(np.abs(bias - bias[other]), np.linalg.norm(factor - factor[other], axis=1))
        return bool((sizes > _MATERIAL * np.sqrt(1 / precisions + 1 / precisions[other])).any())

    def _means(self, problem: Problem, theta: np.ndarray) -> np.ndarray:
        """With the axes (draw, context · arms + arm)."""
        return np.hstack(
            [problem.expected_rewards(theta, each[None], self._stream.rng) for each in self._contexts]
        )

    def _gain(self, precisions: np.ndarray) -> np.ndarray:
        """K, with a row for every cell and a column for each that has pulls."""
        used = self._cells[0]
        cells = len(self._contexts) * len(self._problem.arms)
        is_joint = cells <= _MOST_JOINT_CELLS and self._problem.traits.has_mean_formula
        theta = self._problem.draw_prior(_PRIOR_DRAWS if is_joint else 200, self._stream.rng)
        with np.errstate(all="ignore"):
            means = np.nan_to_num(self._link.function(self._means(self._problem, theta))).clip(-1e100, 1e100)
        # In these units the data's precision is 1. A prior that is far wider is as good as flat.
        spreads = means.std(axis=0) + 1e-300
        scales = np.ones(cells)
        scales[used] = precisions**0.5
        narrowed = (means - means.mean(axis=0)) * np.minimum(scales, 1e5 / spreads)
        if is_joint:
            covariance = narrowed.T @ narrowed[:, used] / len(theta)
            gain = np.linalg.solve(covariance[used] + np.eye(len(used)), covariance.T).T
        else:
            variances = narrowed[:, used].var(axis=0)
            gain = np.zeros((cells, len(used)))
            gain[used, np.arange(len(used))] = variances / (variances + 1)
        return gain / scales[:, None] * scales[used]

    def _adjustment(self, name: str, bias: np.ndarray, factor: np.ndarray) -> Adjustment | None:
        link = self._link
        if self._judged is not self._problem:
            if (carried := self._slopes()) is None:
                return None
            link, slopes = carried
            bias, factor = bias * slopes, factor * slopes[:, None]
        shape = len(self._contexts), len(self._problem.arms)
        contexts = self._contexts if self._has_own_biases else self._contexts[:, :0]
        return Adjustment(name, link, contexts, bias.reshape(shape), factor.reshape(*shape, -1))

    def _slopes(self) -> tuple[Link, np.ndarray] | None:
        """For a reward that no pull shows: how it moves with its outcome's mean, if it all but follows that."""
        theta = self._posterior.draw(1000, self._stream)
        rewards = self._means(self._judged, theta)
        link = LOG if (rewards > 0).all() else IDENTITY
        x, y = (
            each - each.mean(axis=0)
            for each in (self._link.function(self._means(self._problem, theta)), link.function(rewards))
        )
        xx, xy, yy = (x * x).sum(axis=0), (x * y).sum(axis=0), (y * y).sum(axis=0)
        follows = (np.abs(xy) >= _LEAST_CORRELATION * np.sqrt(xx * yy))[self._cells[0]].all()
        return (link, xy / xx.clip(1e-300)) if follows else None


def with_a_seen_reward(problem: Problem) -> Problem:
    """The problem, or if no pull shows its reward, the one that is judged by its first outcome."""
    return problem if problem.reward.is_observable else by_its_first_outcome(problem)


def by_its_first_outcome(problem: Problem) -> Problem:
    """The problem itself, if that outcome has no one mean."""
    if problem.reward.is_outcome:
        return problem
    try:
        return problem.judged_by(next(iter(problem.outcomes.channels)))
    except ModelError:
        return problem


def of_unnamed_strata(rewards: Rewards) -> list[Finding]:
    """Rows of counts that no time or label tells apart. Their order is only a guess at their strata."""
    events = rewards.events
    if not events.has_counts:
        return []
    known = strata.crossed(next(iter(strata.calendar(events).values())), strata.labels_of(events))
    turns = strata.turns(events, known)
    if turns.max() < 2 or not rewards.by("rows", strata.crossed(turns, 0 * turns)).is_confounded:
        return []
    message = (
        "an arm has several rows of counts, and both the arms' shares of the traffic and the rewards differ from row "
        "to row, so pooling them is confounded. Say which rows ran side by side: with time= (--time), or with "
        "stratum= (in a log, strata= or --strata)"
    )
    return [Finding("time", "unnamed strata", message)]
