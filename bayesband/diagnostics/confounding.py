"""The `time` check: whether pooling over strata confounds a comparison of arms, and by how much.

Strata are periods, the user's own labels, or both. Pooling is confounded, as in Simpson's paradox, if both hold:

- The rewards differ between strata beyond what the model explains, by score tests in the model of `two_way`.
- The arms' shares of the traffic differ enough for that to matter: the bias in the difference of two arms, or that
  bias's standard error, is over a quarter of the difference's own standard error.

The tests cannot see a difference between strata in which the arms hardly met, as before and after a switch. So pooling
also counts as confounded where comparing within strata would more than double a difference's standard error.
"""

from collections.abc import Iterable, Mapping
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
from bayesband.diagnostics.gain import Bias, Gain
from bayesband.errors import ModelError
from bayesband.limits import MOST_STRATA
from bayesband.model.problem import Problem
from bayesband.posteriors.adjusted import IDENTITY, LOG, LOGIT, Adjustment, Link

_LEVEL = 0.004
_MATERIAL = 0.25
_MOST_ADDED_ERROR = 3**0.5  # Over the pooled one. Together they are then twice that.
_LEAST_PULLS = 20  # In a period, or for an arm to count as having run.
_LEAST_EVENTS = 10  # In a period.
_MOST_CONTEXTS = 32  # That have a bias of their own.
_MOST_JOINT_CELLS = 400  # With more, the gain leaves out what the arms share.
_PRIOR_DRAWS = 4000
_POSTERIOR_DRAWS = 1000
_SIMULATED_DRAWS = 200
_LEAST_PRECISION = 5  # About so many events make a mean's link Normal.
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
        For all the data, under no bytes, and for each context that has a bias of its own: a number for each arm, shared
        by arms that ran side by side, or that other arms link. -1 for too few pulls.
    hardly_met
        Whether that is why pooling is not trusted.
    """

    strata: str = ""
    is_confounded: bool = False
    adjustment: Adjustment | None = None
    linked: Mapping[bytes, np.ndarray] = {}
    hardly_met: bool = False

    @property
    def cause(self) -> str:
        if self.hardly_met:
            return f"some arms ran mostly in different {self.strata}"
        return f"the arms' shares of the traffic differ between {self.strata}, and so do the rewards"

    def findings(
        self, problem: Problem, arms: np.ndarray, contexts: Iterable[np.ndarray], is_pooled: bool
    ) -> list[Finding]:
        """What stays confounded in a comparison of these arms at these contexts."""
        found = []
        for key in [b"", *(each.tobytes() for each in contexts)]:
            if (linked := self.linked.get(key)) is None:
                continue
            ran = arms[linked[arms] >= 0]
            if len(others := ran[linked[ran] != linked[ran[:1]]]):
                first, second = (shown(problem.arms.values[arm]) for arm in (ran[0], others[0]))
                message = (
                    f"{'in one context, ' * bool(key)}arms {first} and {second} ran in different {self.strata}, with "
                    "no other arm to link them, so their comparison is confounded. Run them side by side, or leave "
                    "one out with among= (--among)"
                )
                found.append(Finding("time", "apart", message))
                break
        if self.is_confounded and (is_pooled or not self.adjustment):
            remedy = (
                f"Leave out pool=True (--pool), to compare the arms within {self.strata}"
                if self.adjustment
                else "This reward cannot be adjusted, since no pull shows it. Write it as a function of the outcomes, "
                "or give the model a term for the strata, as the gallery's periodic has"
            )
            found.append(Finding("time", "pooled", f"{self.cause}, so pooling is confounded. {remedy}"))
        return found


class _Division(NamedTuple):
    """A history in strata. `numbers` are its rows' own, and `shared` are those with the contexts left together."""

    name: str
    numbers: np.ndarray
    shared: np.ndarray
    table: two_way.Table
    pooled: two_way.Pooled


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
        """It adjusts for the strata that show the most bias, or for finer ones that show about as much."""
        if not self._can_be_judged:
            return Confounding()
        divisions = [self._division(*each) for each in strata.calendar(self._events).items()]
        finest, coarsest = divisions[0], divisions[-1]
        if self._hardly_met(coarsest):
            return self._adjusted(finest)._replace(linked=self._linked(finest), hardly_met=True)
        sizes = np.array([self._size_of_the_bias(each) for each in divisions])
        is_material = sizes > max(_MATERIAL, sizes.max() - _MATERIAL)
        found = (
            self._adjusted(divisions[is_material.argmax()])
            if is_material.any()
            else Confounding(coarsest.name)
        )
        return found._replace(linked=self._linked(coarsest))

    def are_confounded_by(self, numbers: np.ndarray) -> bool:
        """`numbers` are the strata of `events`, from 0."""
        if not (self._can_be_judged and numbers.max() < 2 * MOST_STRATA):
            return False
        table = self._table(numbers)
        return (
            self._size_of_the_bias(_Division("", numbers, numbers, table, two_way.pooled(table))) > _MATERIAL
        )

    def _division(self, unit: str, periods: np.ndarray) -> _Division:
        """Short periods are merged, and crossed with the user's labels, and with the contexts if those are few."""
        labels = strata.labels_of(self._events)
        count = int(labels.max()) + 1
        most = max(min(2 * strata.MOST_PERIODS, MOST_STRATA // count), 1)
        least = max(self._least_pulls * count, self._pulls.sum() / most)
        numbers = shared = strata.crossed(strata.merged(periods, self._pulls, least), labels)
        if 1 < len(self._contexts) < MOST_STRATA / count:
            contexts = self._places.codes()
            merged = np.zeros_like(periods)
            for is_here in contexts == np.arange(len(self._contexts))[:, None]:
                merged[is_here] = strata.merged(periods[is_here], self._pulls[is_here], least)
            numbers = strata.crossed(strata.crossed(merged, contexts), labels)
        table = self._table(numbers)
        name = " and ".join(filter(None, [unit, "strata" * (count > 1)]))
        return _Division(name, numbers, shared, table, two_way.pooled(table))

    def _hardly_met(self, division: _Division) -> bool:
        fit, _, factor = division.pooled
        added = np.linalg.norm(factor - factor[self._best_known(fit)], axis=1)
        has_run = division.table.pulls.sum(axis=1) >= _LEAST_PULLS
        return bool((added > _MOST_ADDED_ERROR * self._errors(fit))[has_run].any())

    def _size_of_the_bias(self, division: _Division) -> float:
        """The largest bias of a contrast, or error of that, in the contrast's errors. 0 if the strata seem alike."""
        if not division.pooled.chance < _LEVEL:
            return 0.0
        fit, bias = division.pooled.fit, self._bias(division)
        best = self._best_known(fit)
        sizes = np.maximum(
            np.abs(bias.mean - bias.mean[best]), np.linalg.norm(bias.factor - bias.factor[best], axis=1)
        )
        return float((sizes / self._errors(fit)).max())

    def _adjusted(self, division: _Division) -> Confounding:
        return Confounding(division.name, True, self._adjustment(division))

    def _bias(self, division: _Division) -> Bias:
        table = division.table
        fit = two_way.fitted(table, with_strata=True)
        return Bias(*two_way.bias_of_pooling(table, fit, self._traffic(table)))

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
        return self._problem.contexts.are_labels and self._distinct_places.size <= _MOST_CONTEXTS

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

    def _linked(self, division: _Division) -> dict[bytes, np.ndarray]:
        arms = len(self._problem.arms)
        size = int(division.shared.max()) + 1
        pulls = np.bincount(self._events.arms * size + division.shared, self._pulls, arms * size)
        found = {b"": _linked_rows(pulls.reshape(arms, size))}
        if len(self._contexts) > 1:
            cells = np.full((len(self._contexts), arms), -1)
            cells.flat[self._cells[0]] = _linked_rows(division.table.pulls)
            found |= {context.tobytes(): each for context, each in zip(self._contexts, cells, strict=True)}
        return found

    def _traffic(self, table: two_way.Table) -> np.ndarray:
        """For each cell, the pulls in each stratum of all the linked arms at its context."""
        contexts = self._cells[0] // len(self._problem.arms)
        by_context = np.zeros((len(self._contexts), table.pulls.shape[1]))
        np.add.at(by_context, contexts, table.pulls)
        of_cells, of_strata = _components(table.pulls)
        return by_context[contexts] * (of_cells[:, None] == of_strata)

    def _best_known(self, fit: two_way.Fit) -> np.ndarray:
        """Each cell is compared with the best known one at its context."""
        contexts = self._cells[0] // len(self._problem.arms)
        is_at = contexts == np.arange(len(self._contexts))[:, None]
        return (is_at * fit.weights.sum(axis=1)).argmax(axis=1)[contexts]

    def _errors(self, fit: two_way.Fit) -> np.ndarray:
        """The standard errors of those contrasts, when pooled."""
        variances = 1 / fit.weights.sum(axis=1)
        return np.sqrt(variances + variances[self._best_known(fit)])

    def _means(self, problem: Problem, theta: np.ndarray) -> np.ndarray:
        """With the axes (draw, context · arms + arm)."""
        return np.hstack(
            [problem.expected_rewards(theta, each[None], self._stream.rng) for each in self._contexts]
        )

    def _on_the_link(self, theta: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self._link.function(self._means(self._problem, theta))).clip(-1e100, 1e100)

    def _in_the_posterior(self, division: _Division, bias: Bias) -> Bias:
        """For every cell, from the `bias` in the data of those that have pulls."""
        problem = self._problem
        used = self._cells[0]
        precisions = division.pooled.fit.weights.sum(axis=1)
        is_cheap = problem.traits.has_mean_formula
        is_joint = is_cheap and len(self._contexts) * len(problem.arms) <= _MOST_JOINT_CELLS
        theta = problem.draw_prior(_PRIOR_DRAWS if is_joint else _SIMULATED_DRAWS, self._stream.rng)
        gain = Gain(self._on_the_link(theta), used, precisions, is_joint)
        found = gain.taken_up(bias)
        # A conjugate prior's gain is fixed. Under drift, a posterior is narrower for having seen earlier steps.
        if problem.drift or problem.conjugacy.blocks:
            return found
        theta = self._posterior.draw(_POSTERIOR_DRAWS if is_cheap else _SIMULATED_DRAWS, self._stream)
        means = self._on_the_link(theta)
        observed = division.pooled.fit.cells + (0 if self._has_own_biases else means[:, used].mean(axis=0))
        is_well_known = division.table.pulls.sum(axis=1) >= _LEAST_PULLS
        if self._link is not IDENTITY:
            is_well_known &= precisions >= _LEAST_PRECISION
        pooling = gain.of_learned_pooling(means, observed, is_well_known)
        return found.plus(pooling) if pooling else found

    def _adjustment(self, division: _Division) -> Adjustment | None:
        bias, factor = self._in_the_posterior(division, self._bias(division))
        link = self._link
        if self._judged is not self._problem:
            if (carried := self._slopes()) is None:
                return None
            link, slopes = carried
            bias, factor = bias * slopes, factor * slopes[:, None]
        shape = len(self._contexts), len(self._problem.arms)
        contexts = self._contexts if self._has_own_biases else self._contexts[:, :0]
        return Adjustment(division.name, link, contexts, bias.reshape(shape), factor.reshape(*shape, -1))

    def _slopes(self) -> tuple[Link, np.ndarray] | None:
        """For a reward that no pull shows: how it moves with its outcome's mean, if it all but follows that."""
        theta = self._posterior.draw(_POSTERIOR_DRAWS, self._stream)
        rewards = self._means(self._judged, theta)
        link = LOG if (rewards > 0).all() else IDENTITY
        x, y = (
            each - each.mean(axis=0)
            for each in (self._link.function(self._means(self._problem, theta)), link.function(rewards))
        )
        xx, xy, yy = (x * x).sum(axis=0), (x * y).sum(axis=0), (y * y).sum(axis=0)
        follows = (np.abs(xy) >= _LEAST_CORRELATION * np.sqrt(xx * yy))[self._cells[0]].all()
        return (link, xy / xx.clip(1e-300)) if follows else None


def _components(pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the graph that joins each row of a table to the strata that it has pulls in: the rows', and the strata's."""
    rows, columns = pulls.nonzero()
    size = sum(pulls.shape)
    graph = scipy.sparse.coo_array((np.ones(len(rows)), (rows, len(pulls) + columns)), (size, size))
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return components[: len(pulls)], components[len(pulls) :]


def _linked_rows(pulls: np.ndarray) -> np.ndarray:
    return np.where(pulls.sum(axis=1) >= _LEAST_PULLS, _components(pulls)[0], -1)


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
    if turns.max() < 2 or not rewards.are_confounded_by(strata.crossed(turns, 0 * turns)):
        return []
    message = (
        "an arm has several rows of counts, and both the arms' shares of the traffic and the rewards differ from row "
        "to row, so pooling them is confounded. Say which rows ran side by side: with time= (--time), or with "
        "stratum= (in a log, strata= or --strata)"
    )
    return [Finding("time", "unnamed strata", message)]
