"""A history and its replicates from the posterior predictive, as tables of one shape.

A row is one of the history's rows of sums, or all the single pulls of one arm, context and period. A count of
successes is replicated exactly. Other rows with many pulls are replicated with fewer. That only makes a replicate
noisier than the data, so a check loses power, and raises no more false alarms.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.labels import Labels
from bayesband.core.rows import Rows, earlier_equals
from bayesband.diagnostics import strata
from bayesband.model.problem import Problem
from bayesband.numerics.weights import ratio

_OUTCOMES = 16_000  # Rounds times arms, in one replicate.
_LEAST_ROUNDS = 200
_MOST_ROWS = 4000
_PULLS_IN_A_PERIOD = 50

Kind = Literal["trial", "outcome", "log", "conversion"]


class Tallies(NamedTuple):
    """One quantity of a pull, with the axes (data set, row). The real data come first.

    Attributes
    ----------
    kind
        The quantity: a trial; another outcome; its log, where it is not 0; or whether it is not 0.
    counts, means, variances
        Of each row's values. A count of 0, or a variance of NaN, says that the row does not show them.
    expected
        Each row's mean under the posterior predictive.
    arms, groups, periods
        For each row: its arm; its arm and context, or its arm if the contexts are many; and when it was played.
    """

    kind: Kind
    form: int
    are_whole: bool
    labels: Labels
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    expected: np.ndarray
    arms: np.ndarray
    groups: np.ndarray
    periods: np.ndarray


def totals_by(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row of `values`, the sums of its entries that have each number."""
    size = int(numbers.max()) + 1
    positions = numbers + size * np.arange(len(values))[:, None]
    return np.bincount(positions.ravel(), values.ravel(), size * len(values)).reshape(-1, size)


class Design:
    """The rows of a history, and how many pulls replicate each. All the rows show the outcomes in `entries`."""

    def __init__(
        self, problem: Problem, events: Events, entries: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._entries = entries
        self._problem = problem
        self._events = events
        self._row_of_event, periods = _rows_of(events)
        first = np.unique(self._row_of_event, return_index=True)[1]
        pulls = np.bincount(self._row_of_event, events.pulls)
        sizes = self._sizes(events.arms[first], pulls, rng)
        self._kept = np.flatnonzero(sizes)
        if len(self._kept) > _MOST_ROWS:
            self._kept = np.sort(rng.choice(self._kept, _MOST_ROWS, replace=False))
        first = first[self._kept]
        self._pulls = sizes[self._kept]
        self._rows = Rows.once(events.arms[first], np.ones_like(events.values[first]), events.contexts[first])
        self._cells = pd.factorize(self._rows.cells())[0]
        self._contexts = self._rows._replace(arms=np.zeros_like(self._rows.arms)).cells()
        # As in the time check, each of a few labelled contexts has periods of its own.
        are_few_labels = problem.contexts.are_labels and self._contexts.max() < strata.MOST_CONTEXTS
        self._periods = strata.crossed(periods[first], self._contexts * are_few_labels)

    def _sizes(self, arms: np.ndarray, pulls: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._problem.traits.is_trial:
            return pulls.astype(np.int64)
        rounds = max(_OUTCOMES // len(self._problem.arms), _LEAST_ROUNDS)
        # With no context, one drawn round serves a pull of every arm.
        sharing = pulls.sum() if self._events.contexts.any() else np.bincount(arms, pulls)[arms]
        return np.floor(pulls * np.minimum(rounds / sharing, 1) + rng.random(len(pulls))).astype(np.int64)

    def replicated(self, theta: np.ndarray, rng: np.random.Generator) -> Iterator[Tallies]:
        """Each quantity, with a replicate for each draw of θ."""
        if self._problem.traits.is_trial:
            chances = np.exp(self._problem.log_likelihood(theta, self._rows)).clip(0, 1)
            successes = rng.binomial(self._pulls, chances)
            drawn = np.array([np.broadcast_to(self._pulls, chances.shape), successes, successes], float)
            yield self._tallies("trial", sums.WHOLE, True, self._seen("trial", 0), drawn)
            return
        outcomes, rows = self._drawn(theta, rng)
        summing = self._problem.reader.summing
        for entry in self._entries.tolist():
            values = outcomes[:, :, entry]
            if not np.isfinite(values).all():
                continue
            form = sums.MEAN if summing.obstacle else int(summing.forms[0, entry])
            are_whole = not (values % 1).any()
            kinds: list[Kind] = ["outcome", "conversion"]
            for kind in [*kinds, "log"] if form % sums.HURDLE == sums.LOGS else kinds:
                drawn = np.array([totals_by(rows, each) for each in _addends(kind, values)])
                yield self._tallies(kind, form, are_whole, self._seen(kind, entry), drawn)

    def _drawn(self, theta: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Outcomes with the axes (draw, pull, entry), and each pull's row."""
        rows = np.arange(len(self._pulls)).repeat(self._pulls)
        turns = earlier_equals(self._cells[rows])
        _, first, rounds = np.unique(
            self._contexts[rows] * len(rows) + turns, return_index=True, return_inverse=True
        )
        contexts = self._rows.contexts[rows[first]] if self._rows.contexts.size else self._rows.contexts[:1]
        drawn = (self._problem.draw_outcomes(point[None], contexts, rng, len(first)) for point in theta)
        return np.array([each[rounds, self._rows.arms[rows]] for each in drawn]), rows

    def _seen(self, kind: Kind, entry: int) -> np.ndarray:
        """The real rows' counts, totals and squares."""
        events = self._events
        found = np.array(_addends(kind, events.values[:, entry])) * events.pulls
        if (is_sum := ~np.isnan(events.trials)).any():
            found[:, is_sum] = _of_sums(kind, events.take(is_sum), entry)
        return totals_by(self._row_of_event, found)[:, self._kept]

    def _tallies(
        self, kind: Kind, form: int, are_whole: bool, seen: np.ndarray, drawn: np.ndarray
    ) -> Tallies:
        counts, totals, squares = np.concatenate([seen[:, None], drawn], axis=1)
        means = ratio(totals, counts)
        variances = np.where(counts > 1, ratio(squares - totals * means, counts - 1).clip(0), np.nan)
        # A difference of two large sums has no digits left for a spread that is tiny beside the mean.
        variances[:, (variances[1:] < 1e-12 * means[1:] ** 2).all(axis=0)] = np.nan
        variances[:, (counts[0] > 1) & np.isnan(variances[0])] = np.nan
        counts[:, counts[0] == 0] = 0
        weights = np.minimum(counts, self._pulls)
        cells = self._cells
        expected = ratio(*(np.bincount(cells, each.sum(axis=0)) for each in (weights * means, weights)))
        has_few_contexts = self._contexts.max() < strata.MOST_CONTEXTS
        return Tallies(
            kind,
            form,
            are_whole,
            self._problem.arms,
            # Across contexts, a row is known no better than the replicates predict it.
            counts if has_few_contexts else weights,
            means,
            variances,
            expected[cells],
            self._rows.arms,
            cells if has_few_contexts else pd.factorize(self._rows.arms)[0],
            self._periods,
        )


def designs(problem: Problem, events: Events, rng: np.random.Generator) -> list[Design]:
    """One for the outcomes that every row shows, and one for each other over the rows that show it.

    Where outcomes read one another, those rows may have been picked by another's value. Replicates cannot follow that.
    """
    is_seen = ~np.isnan(events.values)
    always = is_seen.all(axis=0)
    found = [Design(problem, events, np.flatnonzero(always), rng)] if always.any() else []
    for entry in np.flatnonzero(~always & is_seen.any(axis=0) & problem.outcomes.are_independent):
        found.append(Design(problem, events.take(is_seen[:, entry]), entry[None], rng))
    return found


def _rows_of(events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Each event's row and period. Rows of sums that no time or label tells apart are paired in their order."""
    most = int(np.clip(events.pulls.sum() // _PULLS_IN_A_PERIOD, 1, strata.MOST_PERIODS))
    periods = strata.crossed(strata.periods_of(events, most), strata.labels_of(events))
    periods = strata.crossed(periods, strata.turns(events, periods))
    return strata.crossed(events.cells(), periods), periods


def _addends(kind: Kind, values: np.ndarray) -> list[np.ndarray]:
    """What each pull adds to the count, the total and the squares."""
    counts = np.ones(values.shape)
    if kind == "conversion":
        values = (values != 0).astype(float)
    elif kind == "log":
        counts = (values > 0).astype(float)
        values = np.log(np.where(values > 0, values, 1.0))
    return [counts, values, values**2]


def _of_sums(kind: Kind, events: Events, entry: int) -> np.ndarray:
    """The same, for rows of sums."""
    trials = events.trials
    total, squares, conversions = (each[:, entry] for each in np.hsplit(events.tallies()[:, 1:], 3))
    if events.forms is None:
        return np.array([trials, total, total])
    if kind == "conversion":
        return np.nan_to_num([trials, conversions, conversions]) * ~np.isnan(conversions)
    counts = sums.addends(events.forms, trials, events.conversions)[:, entry] if kind == "log" else trials
    return np.array([counts, total, squares]) * (sums.are_logs(events.forms[:, entry]) == (kind == "log"))
