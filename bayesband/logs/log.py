"""An experiment's log as checked columns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.core.times import Times
from bayesband.logs.cells import in_order
from bayesband.logs.metadata import days_of
from bayesband.logs.rounds import RoundsOf
from bayesband.logs.sums import Extra
from bayesband.logs.table import Table


@dataclass(frozen=True)
class Log:
    """A log of events (a row per pull) or of sums (rows of trials and totals, such as successes).

    Attributes
    ----------
    arms
        A label per row, with categories in order of first appearance.
    outcomes, contexts
        Columns, keyed by their names as requested; an inferred outcome by its column's name.
    trials
        Whole numbers as float64 for a log of counts; otherwise None.
    extras, are_successes
        The other sums in such a log, and whether its totals count successes.
    rounds
        Where a round has several rows.
    weights
        How many pulls each row stands for, if a column says.
    times, ids, probabilities, strata
        From the columns that were named for them.
    time_is_inferred, unused_dates
        Whether the times are the log's one clear column of dates; and the days, as text, in any unclear ones.
    likely
        The unused column that looks right for the time, the id or the probability.
    lines, separator
        As in a `Table`.
    skipped, totals
        The numbers of rows dropped under ``blank="skip"``, and under ``totals="skip"``.
    columns, is_cumulative
        The name of the column in each role, and whether the rows were running totals.
    findings
        What is suspect.
    """

    arms: pd.Categorical
    outcomes: dict[str, np.ndarray]
    trials: np.ndarray | None
    weights: np.ndarray | None
    contexts: dict[str, pd.Categorical | np.ndarray]
    lines: np.ndarray
    separator: str | None
    extras: dict[Extra, np.ndarray] = field(default_factory=dict)
    are_successes: bool = True
    rounds: RoundsOf | None = None
    times: Times | None = None
    ids: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    likely: dict[str, str] = field(default_factory=dict)
    strata: np.ndarray | None = None
    time_is_inferred: bool = False
    unused_dates: dict[str, np.ndarray] = field(default_factory=dict)
    skipped: int = 0
    totals: int = 0
    columns: dict[str, Any] = field(default_factory=dict)
    is_cumulative: bool = False
    findings: tuple[Finding, ...] = ()

    @property
    def kind(self) -> str:
        """What a row is."""
        if self.rounds:
            return "arms seen in rounds"
        if self.trials is not None:
            if self.is_cumulative:
                return "running totals"
            return "counts" if self.are_successes else "sums"
        return "events" if self.weights is None else "grouped events"

    def place(self, row: int) -> str:
        return Table([], self.lines, self.separator).place(row)

    def without_times(self) -> "Log":
        """With its inferred times as unused dates."""
        assert self.times is not None
        columns = dict(self.columns)
        unused = {columns.pop("time"): days_of(self.times)}
        return replace(self, times=None, time_is_inferred=False, unused_dates=unused, columns=columns)

    def take(self, mask: np.ndarray) -> "Log":
        if mask.all():
            return self

        def kept(values: Any) -> Any:
            if isinstance(values, pd.Categorical):
                return in_order(values.codes[mask], values.categories)
            return None if values is None else values[mask]

        return replace(
            self,
            arms=kept(self.arms),
            outcomes={name: kept(values) for name, values in self.outcomes.items()},
            trials=kept(self.trials),
            extras={name: kept(values) for name, values in self.extras.items()},
            weights=kept(self.weights),
            contexts={name: kept(values) for name, values in self.contexts.items()},
            lines=kept(self.lines),
            times=self.times and self.times.take(mask),
            ids=kept(self.ids),
            probabilities=kept(self.probabilities),
            strata=kept(self.strata),
            unused_dates={name: kept(days) for name, days in self.unused_dates.items()},
        )
