"""What a log changes in a history, under the `seen` of `Agent.update_from_log`."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.errors import DataError
from bayesband.history import revisions, versions
from bayesband.history.history import History, Revision
from bayesband.history.ids import keys_of
from bayesband.logs.log import Log
from bayesband.logs.overlap import unseen
from bayesband.model.problem import Problem

_LEAST_KEPT = 0.8
_LATE_START = 3  # Times the usual step of a running total.
_REMEDIES = (
    'If the log restates it, pass seen="replace" (--seen replace); to leave such rows out, seen="skip"; to count both, '
    'seen="keep"'
)


class Reconciliation:
    """`events` are the rows of `log`. `findings` holds what `revision` found suspect."""

    def __init__(self, problem: Problem, history: History, log: Log, events: Events, seen: str) -> None:
        if events.when:
            events.when.require_like(history.latest)
        self._problem = problem
        self._history = history
        self._earlier = history.everything()
        self._log = log
        self._events = events
        self._seen = seen
        self.findings: list[Finding] = []

    def revision(self) -> Revision:
        events = self._events
        if events.ids is not None:
            return self._with_ids()
        if self._seen == "keep":
            return Revision.adding(events)
        if self._log.is_cumulative:
            return self._with_running_totals()
        if events.when and events.has_counts:
            return self._with_times()
        if self._seen == "replace" and events.size:
            raise DataError(
                'seen="replace" needs to know which earlier rows a row restates; name the column of ids with '
                "id= (--id), or for counts that of dates with time= (--time)"
            )
        added = unseen(
            self._problem, self._earlier, events, "skip" if self._seen == "skip" else "error", False
        )
        return Revision.adding(added)

    def _note(self, code: str, message: str, undermines: bool = True) -> None:
        self.findings.append(Finding("data", code, message, undermines))

    def _with_ids(self) -> Revision:
        events = self._events
        assert events.ids is not None
        rounds = self._history.rounds_named(events.ids)
        is_known = (rounds >= 0) | self._history.have_left(events.ids, rounds)
        is_repeat = is_known | versions.repeated_ids(events, "first")
        if self._seen == "keep":
            return Revision.adding(events._replace(ids=np.where(is_repeat, "", events.ids)))
        if self._seen == "error" and is_repeat.any():
            row = int(is_repeat.argmax())
            where = "this agent's history" if is_known[row] else "an earlier row"
            raise DataError(
                f"id {shown(events.ids[row])} ({self._log.place(row)}) is also in {where}. {_REMEDIES}"
            )
        is_outdated = versions.repeated_ids(events, "last")
        revision = versions.by_id(self._history, events.take(~is_outdated), "replace")
        if is_outdated.any():
            outdated, taken = events.take(is_outdated), set(keys_of(revision.new.ids))
            is_of_taken = np.array([id in taken for id in keys_of(outdated.ids)])
            revision = revision._replace(superseded=outdated.take(is_of_taken))
        if self._seen == "skip":
            self._note_changes(Revision(events.take(slice(0)), revision.retracted, revision.corrected))
            revision = Revision.adding(events.take(~is_repeat).renumbered())
        earlier = self._earlier
        unnamed = earlier if earlier.ids is None else earlier.take(earlier.ids == "")
        return self._beside(revision, unnamed, "ids")

    def _with_times(self) -> Revision:
        events = self._events
        earlier = self._earlier
        is_timed = earlier.when.known if earlier.when else np.zeros(earlier.size, bool)
        revision = revisions.by_time(earlier.take(is_timed), events)
        old, new = revisions.cells_of(revision.retracted, events)
        is_known = np.isin(new, old)
        if self._seen == "error" and is_known.any():
            row = int(is_known.argmax())
            assert events.when is not None
            arm = shown(self._problem.arms.values[events.arms[row]])
            raise DataError(
                f"this agent already has counts for arm {arm} at {events.when.shown(row)} "
                f"({self._log.place(row)}). {_REMEDIES}"
            )
        if self._seen == "skip":
            self._note_changes(revision._replace(added=events.take(is_known)))
            revision = Revision.adding(events.take(~is_known).renumbered())
        before, after = revision.retracted.pulls.sum(), events.pulls[is_known].sum()
        if after < _LEAST_KEPT * before:
            self._note(
                "fewer pulls",
                f"this log replaces {before:,.0f} pulls with only {after:,.0f}. If it holds just a part of those "
                'times, such as some hours of a day, add it to the earlier rows with seen="keep"',
            )
        return self._beside(revision, earlier.take(~is_timed), "times")

    def _with_running_totals(self) -> Revision:
        events = self._events
        is_growth = self._seen == "skip" and not (events.when and self._earlier.when)
        if self._seen == "error" or is_growth or self._problem.observed_data.rows.size:
            added = unseen(self._problem, self._earlier, events, "skip" if is_growth else "error", True)
            revision = Revision.adding(added)
        else:
            revision = revisions.by_running_totals(self._problem, self._earlier, events, self._log.place)
        if self._seen == "skip" and revision.retracted.size:
            old, new = revisions.cells_of(revision.retracted, revision.added)
            if revision._replace(added=revision.added.take(np.isin(new, old))).net_rows().weights.any():
                raise DataError(
                    'these running totals differ from those in the history; to take them, pass seen="replace"'
                )
        self._note_a_late_start(revision.added)
        return revision

    def _note_a_late_start(self, counts: Events) -> None:
        if not counts.when:
            return
        by_time = pd.Series(counts.pulls).groupby(counts.times).sum()
        if len(by_time) > 1 and by_time.iloc[0] > _LATE_START * by_time.iloc[1:].median():
            self._note(
                "late start",
                f"the running totals start at {by_time.iloc[0]:,.0f} pulls, which all count as played at that first "
                "time. If they came over earlier times too, give the totals from the start",
                undermines=False,
            )

    def _beside(self, revision: Revision, unmatched: Events, keys: str) -> Revision:
        """Earlier rows that have none of these `keys` can only be compared by what they show."""
        is_skipped = self._seen == "skip" and unmatched.size
        added = unseen(self._problem, unmatched, revision.added, "skip" if is_skipped else "error", False)
        could_restate = self._seen == "replace" or (self._seen == "error" and keys == "times")
        if could_restate and self._may_share_days(unmatched):
            self._note(
                "restated days",
                f"{unmatched.size:,} earlier rows have no {keys}, so this log cannot replace them, and any that it "
                f"restates now count twice. If there are some, read both logs into a new agent, naming their {keys}; "
                'if there are none, pass seen="keep"',
            )
        return revision._replace(added=added)

    def _may_share_days(self, earlier: Events) -> bool:
        """False only if the log's dates are known to lie outside those of these rows."""
        old, new = (each.when.local if each.when else None for each in (earlier, self._events))
        if not (earlier.size and self._events.size):
            return False
        if old is None or new is None or old.dtype != new.dtype or np.isnan(old).any():
            return True
        return bool(np.nanmin(new) <= old.max() and old.min() <= np.nanmax(new))

    def _note_changes(self, skipped: Revision) -> None:
        if skipped.net_rows().weights.any():
            self._note(
                "skipped changes",
                'some rows that seen="skip" left out differ from those in the history; '
                'seen="replace" takes the new figures',
                undermines=False,
            )
