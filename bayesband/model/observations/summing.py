"""Sums of pulls under one model: whether they will do, and whether they are possible."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.labels import shown
from bayesband.core.rows import Rows, sums_by_arm
from bayesband.errors import DataError, LimitError
from bayesband.graph.graphs import depends
from bayesband.limits import LARGEST_COUNT
from bayesband.model.observations.sufficiency import NotSufficientError, Sufficient, sufficient
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters

Place = Callable[[int], str]
_ROUNDING = 1e-6  # Of the squares, by which they may fall short of their least.
_ROUNDING_OF_ONE = 0.02


class Summing:
    """The arrays have the axes (arm, entry).

    Attributes
    ----------
    obstacle
        Why sums are not known to be sufficient, if they are not.
    forms, needs_squares
        As in `Sufficient`.
    """

    def __init__(self, outcomes: Outcomes, parameters: Parameters) -> None:
        self._outcomes = outcomes
        self._parameters = list(parameters.symbols.values())
        self.names = list(outcomes.channels)
        self.obstacle = ""
        self.forms = np.zeros((len(outcomes.arms), len(self.names)))
        self.needs_squares = np.zeros(self.forms.shape, bool)
        for entry, name in enumerate(() if outcomes.is_trial else self.names):
            try:
                self.forms[:, entry], self.needs_squares[:, entry] = np.array(self._sufficient(name)).T
            except NotSufficientError as error:
                self.obstacle = f'outcome "{name}" {error}, for which sums are not known to be sufficient'

    def _sufficient(self, name: str) -> list[Sufficient]:
        channel = self._outcomes.channels[name]
        if channel.value.ndim > 1:
            raise NotSufficientError("is a vector")
        if any(depends(part, self._outcomes.symbols) for part in channel.parts):
            raise NotSufficientError("depends on another outcome")
        return [
            sufficient(part, lambda graph: not depends(graph, self._parameters)) for part in channel.parts
        ]

    @cached_property
    def logged(self) -> list[str]:
        """The outcomes that are summed as logs."""
        return [
            name for name, forms in zip(self.names, self.forms.T, strict=True) if sums.are_logs(forms).any()
        ]

    def require_sufficient(self) -> None:
        if self.obstacle:
            raise DataError(f"trials= sums up pulls, but {self.obstacle}; give each pull's outcome")

    def checked(self, events: Events, place: Place) -> Events:
        """Rows of sums, with their forms."""
        self.require_sufficient()
        if (events.trials > LARGEST_COUNT).any():
            raise LimitError(f"trials={events.trials.max():g} is past the largest count, 2^53")
        with np.errstate(invalid="ignore"):
            if self._outcomes.is_trial:
                self._check_successes(events, place)
                return events._replace(forms=None, squares=None, conversions=None)
            events = events._replace(forms=self.forms[events.arms])
            for is_bad, why in _faults(events, self._outcomes, self.needs_squares[events.arms]):
                if is_bad.any():
                    row, entry = np.argwhere(is_bad)[0]
                    raise DataError(
                        f'cannot take a total of {events.values[row, entry]:.15g} for "{self.names[entry]}" over '
                        f"{events.trials[row]:.15g} trials ({_where(self._outcomes, events, row, place)}): {why}"
                    )
        return events

    def are_impossible(self, events: Events) -> np.ndarray:
        """A mask of the rows of sums that no pulls could make up."""
        with np.errstate(invalid="ignore"):
            if self._outcomes.is_trial:
                successes = events.values[:, 0]
                return ~(_is_count(successes) & _is_count(events.trials) & (successes <= events.trials))
            events = events._replace(forms=self.forms[events.arms])
            faults = _faults(events, self._outcomes, self.needs_squares[events.arms])
            return np.any([is_bad.any(axis=1) for is_bad, _ in faults], axis=0)

    def _check_successes(self, events: Events, place: Place) -> None:
        successes = events.values[:, 0]
        if (is_impossible := self.are_impossible(events)).any():
            row = int(is_impossible.argmax())
            raise DataError(
                f"{successes[row]:.15g} successes in {events.trials[row]:.15g} trials is impossible "
                f"({_where(self._outcomes, events, row, place)}); both are whole numbers, and the outcome is at "
                "most trials="
            )

    def as_sums(self, events: Events) -> Events:
        """With each single pull, and each group of equal ones, as a row of sums too."""
        is_pull = np.isnan(events.trials)[:, None]
        forms = self.forms[events.arms]
        converts = events.values != 0
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.where(sums.are_logs(forms) & converts, np.log(events.values), events.values)
        own = np.column_stack([np.ones(events.size), values, values**2, converts]) * events.pulls[:, None]
        found = events.with_tallies(np.where(is_pull, own, events.tallies()))._replace(repeats=None)
        if self._outcomes.is_trial:
            return found._replace(squares=None, conversions=None)
        return found._replace(forms=forms)

    def condensed(self, rows: Rows) -> Rows:
        """A few stand-ins for each arm, with the likelihood of these pulls; or the pulls, if sums will not do."""
        if self.obstacle or self._outcomes.is_trial or rows.contexts.size or np.isnan(rows.values).any():
            return rows
        events = self.as_sums(Events.of_rows(rows))
        arms, first = np.unique(events.arms, return_index=True)
        tallies = sums_by_arm(events.arms[:, None], events.tallies(), len(self.forms))
        return events.take(first).with_tallies(tallies[arms]).rows()


def _is_count(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values % 1 == 0)


def _where(outcomes: Outcomes, events: Events, row: int, place: Place) -> str:
    return ", ".join(filter(None, [place(row), f"arm {shown(outcomes.arms.values[events.arms[row]])}"]))


def _faults(
    events: Events, outcomes: Outcomes, needs_squares: np.ndarray
) -> Iterator[tuple[np.ndarray, str]]:
    """Masks of the sums that lack a part, or that no pulls could have; each with the reason."""
    is_seen = ~outcomes.unseen(events.values)
    return ((is_bad & is_seen, why) for is_bad, why in _faults_if_seen(events, outcomes, needs_squares))


def _faults_if_seen(
    events: Events, outcomes: Outcomes, needs_squares: np.ndarray
) -> Iterator[tuple[np.ndarray, str]]:
    assert events.forms is not None
    totals, squares, conversions = np.hsplit(events.tallies()[:, 1:], 3)
    trials = np.broadcast_to(events.trials[:, None], totals.shape)
    counts = sums.addends(events.forms, events.trials, events.conversions)
    has_hurdle = events.forms >= sums.HURDLE

    yield (~_is_count(trials), "the trials are a whole number from 0 up")

    # The conversions.
    is_given = ~np.isnan(conversions)
    yield (
        has_hurdle & ~is_given,
        "the outcome is often 0, so the model also needs conversions= (--conversions), how many pulls were not 0",
    )
    is_valid = _is_count(conversions) & (conversions <= trials)
    yield (is_given & ~is_valid, "the conversions are a whole number, and at most the trials")

    # The totals.
    low, high, whole = (each[events.arms] for each in outcomes.limits)
    yield (~np.isfinite(totals), "it is not a finite number")
    yield ((counts == 0) & (totals != 0), "with no pulls that convert, the total is 0")
    yield (whole & (totals % 1 != 0), "a total of counts is whole; multiply a mean by its trials")
    mean = totals / np.maximum(counts, 1)
    are_logs = sums.are_logs(events.forms)
    yield (are_logs & (np.abs(mean) > 300), "a log-normal outcome is summed as logs, and this cannot be one")
    is_too_low = (mean < low) | (has_hurdle & ((mean <= 0) | (whole & (mean < 1))))
    is_outside = (counts > 0) & ~are_logs & (is_too_low | (mean > high))
    yield (is_outside, "no pulls that the model allows add up to that")

    # The squares.
    yield (
        needs_squares & np.isnan(squares) & (counts > 1),
        "its spread is unknown, so the model also needs squares= (--squares), the sum of the squares",
    )
    least = totals**2 / np.maximum(counts, 1)
    is_one = counts <= 1
    slack = np.where(is_one, _ROUNDING_OF_ONE * (least + 1), _ROUNDING * least)
    is_wrong = (squares < least - slack) | (is_one & (squares > least + slack))
    yield (
        is_wrong | np.isinf(squares),
        "no such pulls have these squares. They are the sum of each pull's square, which is "
        "total²/trials + (trials - 1)·variance",
    )
