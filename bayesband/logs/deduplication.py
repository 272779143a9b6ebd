"""What a log changes in a history, under the `seen` of `Agent.update_from_log`."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.errors import DataError
from bayesband.history import parts, revisions, versions
from bayesband.history.history import History, Revision
from bayesband.history.ids import keys_of
from bayesband.logs.guesses import keys
from bayesband.logs.guesses.repeats import require_whole_days
from bayesband.logs.log import Log
from bayesband.logs.overlap import ALL_NEW, require_apart, require_unobserved, unseen
from bayesband.logs.questions import Question, if_
from bayesband.logs.running_totals import READINGS
from bayesband.model.problem import Problem

_LATE_START = 3  # Times the usual step of a running total.
_REPLACE = if_("the log restates such rows", seen="replace")
_SKIP = if_("they are to be left out", seen="skip")


class Reconciliation:
    """`events` are what `observations` gives for the `log`. `findings` holds what `revision` found suspect."""

    def __init__(self, problem: Problem, history: History, log: Log, events: Events) -> None:
        if events.when:
            events.when.require_like(history.latest)
        self._problem = problem
        self._history = history
        self._earlier = history.everything()
        self._log = log
        self._place = lambda row: log.table.place(events.rounds[row] if events.has_counts else row)
        self._events = events.renumbered() if events.has_counts else events
        self._seen = log.options.seen
        self._skips = self._seen in ("skip", "first")
        self.findings: list[Finding] = []

    def revision(self) -> Revision:
        events, earlier, log = self._events, self._earlier, self._log
        if self._seen == "keep" and events.ids is None:
            return Revision.adding(events)
        has_times = events.when and events.has_counts
        is_whole = log.options.cumulative or (self._seen == "skip" and events.ids is None and not has_times)
        if self._seen != "keep":
            require_unobserved(self._problem, earlier, events, bool(is_whole))
        if events.ids is not None:
            return self._with_ids()
        if log.options.cumulative:
            return self._with_running_totals()
        if log.options.cumulative is None and self._seen == "error" and revisions.may_run_on(earlier, events):
            raise Question("each arm's counts may be running totals that go on from the history's", *READINGS)
        if has_times:
            return self._with_times()
        if log.table.source and log.schema.rows == "events":
            require_apart(events, log.as_written(log.table.source))
        if self._seen in ("replace", "first") and events.size and (earlier.size or not log.schema.skipped):
            readings = [if_(f'"{name}" names each event', id=name) for name in log.ids]
            readings += [if_(f'"{name}" says when', time=name) for name in keys.spare_times(log)]
            cause = f'seen="{self._seen}" needs to know which earlier rows a row restates, by an id or a time'
            readings.append(
                if_("each arm's counts are its totals so far", events.has_counts, cumulative=True)
            )
            if earlier.when and keys.spare_times(log):
                cause += ". The log's times are not of the agent's kind: give both a year, and both a zone or neither"
            raise Question(cause, *readings)
        if self._seen == "error" and events.has_counts and log.options.time is None and keys.spare_times(log):
            _require_no_counts(earlier)
        return Revision.adding(unseen(earlier, events, self._skips))

    def _note(self, code: str, message: str, undermines: bool = True) -> None:
        self.findings.append(Finding("data", code, message, undermines))

    def _with_ids(self) -> Revision:
        events, earlier = self._events, self._earlier
        assert events.ids is not None
        rounds = self._history.rounds_named(events.ids)
        is_known = (rounds >= 0) | self._history.have_left(events.ids, rounds)
        is_repeat = is_known | versions.repeated_ids(events, "first")
        if self._seen == "keep":
            return Revision.adding(events._replace(ids=np.where(is_repeat, "", events.ids)))
        if len(self._problem.outcomes.channels) > 1:
            # Every row counts, since an earlier one may hold a part.
            order = (
                np.arange(events.size) if events.times is None else np.argsort(events.times, kind="stable")
            )
            current, is_outdated = events.take(order).renumbered(), np.zeros(events.size, bool)
            present = self._history.of_rounds(rounds[rounds >= 0])
            is_repeat[order] &= ~parts.add_parts(Events.joined([present, current]))[present.size :]
        else:
            is_outdated = versions.repeated_ids(events, "last")
            current = events.take(~is_outdated)
        revision = versions.by_id(self._history, current, "replace")
        if is_outdated.any():
            outdated, taken = events.take(is_outdated), set(keys_of(revision.new.ids))
            is_of_taken = np.array([id in taken for id in keys_of(outdated.ids)])
            revision = revision._replace(superseded=outdated.take(is_of_taken))
            if not self._skips:
                self._log.schema.skipped["that another restates"] = outdated.size
        if self._seen == "error" and is_repeat.any():
            row = int(is_repeat.argmax())
            where = "this agent's history" if is_known[row] else "an earlier row"
            crosses = not np.array_equal(revision.retracted.arms, revision.corrected.arms)
            cause = f"id {shown(events.ids[row])} ({self._place(row)}) is also in {where}"
            skip = _SKIP if is_known.any() else if_("each id's first row counts", seen="first")
            as_others = if_("they are other pulls under the same ids", seen="keep")
            cause += ", and ids cross arms" if crosses else ""
            raise Question(cause, None if crosses else _REPLACE, skip, as_others)
        unnamed = earlier if earlier.ids is None else earlier.take(earlier.ids == "")
        if self._seen == "replace":
            self._note_unmatched(unnamed, "ids")
        return self._beside(revision, revision._replace(added=events.take(slice(0))), is_repeat, unnamed)

    def _with_times(self) -> Revision:
        events, earlier = self._events, self._earlier
        assert events.when is not None
        is_timed = earlier.when.known if earlier.when else np.zeros(earlier.size, bool)
        timed, undated = earlier.take(is_timed), earlier.take(~is_timed)
        old, new = self._matched(timed)
        is_known = np.isin(new, old)
        revision = Revision(events, timed.take(np.isin(old, new)), events.take(slice(0)))
        if (np.isnan(events.values).all(axis=0) & ~np.isnan(revision.retracted.values)).any():
            cause = "counts for these times hold an outcome that the log lacks, so it cannot restate them"
            raise Question(cause, if_("they are to be added", seen="keep"))
        if self._seen == "error" and is_known.any():
            row = int(is_known.argmax())
            arm = shown(self._problem.arms.values[events.arms[row]])
            cause = f"this agent already has counts for arm {arm} at {events.when.shown(row)} ({self._place(row)})"
            raise Question(cause, _REPLACE, _SKIP, ALL_NEW)
        # Undated rows were told apart from these days when the first of them came.
        if not (self._skips or (timed.when and events.when.local.min() >= timed.when.local.min())):
            _require_no_counts(undated)
            self._note_unmatched(undated, "times")
        if not self._skips:
            before, after = pd.Series(timed.pulls).groupby(old).sum(), pd.Series(events.pulls, new)
            require_whole_days(self._log, before, after, self._place)
        return self._beside(revision, revision._replace(added=events.take(is_known)), is_known, undated)

    def _matched(self, earlier: Events) -> list[np.ndarray]:
        """A number for each row of either, shared by those of one time, arm and context.

        A context may change, as a cohort's age does. So a day's rows also match if they have just the same trials.
        """
        events = self._events
        old, new = revisions.cells_of(earlier, events)
        bare = (
            each._replace(contexts=each.contexts[:, self._problem.contexts.own_size :], strata=None)
            for each in (earlier, events)
        )
        old_days, new_days = revisions.cells_of(*bare)
        is_left, is_fresh = ~np.isin(old, new), ~np.isin(new, old)
        gone = pd.Series(earlier.pulls[is_left]).groupby(old_days[is_left]).sum()
        come = pd.Series(events.pulls[is_fresh]).groupby(new_days[is_fresh]).sum()
        gone, come = gone.align(come, join="inner")
        if (gone == come).mean() >= 0.5 and not keys.are_planned(gone.to_numpy()):
            days = np.concatenate([old_days, new_days])
            return np.split(np.where(np.isin(days, gone.index), -1 - days, np.append(old, new)), [len(old)])
        if len(gone) and (self._log.needs.sizes or np.isclose(gone, come, rtol=0.05).mean() >= 0.5):
            place = self._place(np.isin(new_days, gone.index).argmax())
            cause = f"this agent has counts for the arm and time of {place} under another context"
            raise Question(f"{cause}. To restate them, make a new agent", ALL_NEW if is_fresh.all() else None)
        return [old, new]

    def _with_running_totals(self) -> Revision:
        events, earlier = self._events, self._earlier
        if len(np.unique(np.isnan(np.vstack([events.values, earlier.values])), axis=0)) > 1:
            raise DataError(
                "running totals need the same outcomes at every time, but some came in parts; read totals of all of "
                "them into a new agent"
            )
        if self._seen == "error" and np.isin(events.arms, earlier.arms).any():
            cause = "these running totals seem to hold pulls that this agent has already seen, which would count twice"
            raise Question(cause, if_("they go on from those", seen="skip"), _REPLACE)
        differs = False
        if self._skips and earlier.size and not (events.when and earlier.when):
            revision = Revision.adding(revisions.growth(self._problem, earlier, events))
            differs = bool(self._problem.reader.summing.are_impossible(revision.added).any())
        else:
            revision = revisions.by_running_totals(self._problem, earlier, events, self._place)
        if self._skips and revision.retracted.size:
            old, new = revisions.cells_of(revision.retracted, revision.added)
            restated = revision._replace(added=revision.added.take(np.isin(new, old)))
            differs = bool(restated.net_rows().weights.any())
        if differs:
            cause = "these totals differ from those in the history, or have fewer successes or failures"
            raise Question(cause, if_("they are the latest", seen="replace"))
        added = revision.added
        first, *later = pd.Series(added.pulls).groupby(added.times).sum() if added.when else [0]
        if later and first > _LATE_START * np.median(later):
            cause = f"the running totals start at {first:,.0f} pulls, which all count as played then"
            self._note("late start", f"{cause}. If they came earlier, give totals from the start", False)
        return revision

    def _beside(self, revision: Revision, changes: Revision, known: np.ndarray, others: Events) -> Revision:
        """With any `known` rows skipped. The `others`, with no id or time, can only be compared by what they show."""
        if self._seen == "skip" and changes.net_rows().weights.any():
            message = 'some rows that seen="skip" left out differ from those in the history; seen="replace" takes them'
            self._note("skipped changes", message, undermines=False)
        if self._skips and known.any():
            self._log.schema.skipped["known already"] = int(known.sum())
            revision = versions.by_id(self._history, self._events.take(~known).renumbered(), "replace")
        return revision._replace(added=unseen(others, revision.added, self._seen == "skip"))

    def _note_unmatched(self, earlier: Events, lacked: str) -> None:
        """Unless the log's dates are known to lie outside those of these rows."""
        old, new = (each.when.local if each.when else None for each in (earlier, self._events))
        are_apart = old is not None and new is not None and (new.min() > old.max() or old.min() > new.max())
        if earlier.size and self._events.size and not are_apart:
            cause = (
                f"{earlier.size:,} earlier rows have no {lacked}, so any that this log restates count twice"
            )
            advice = f'If so, read both into a new agent, naming their {lacked}; if not, pass seen="keep"'
            self._note("restated days", f"{cause}. {advice}")


def _require_no_counts(undated: Events) -> None:
    if (undated.trials > 1).any():
        cause = "this agent has counts with no times of the log's kind, which the log may restate"
        advice = "If it does, read both logs into a new agent, naming their times"
        raise Question(f"{cause}. {advice}", if_("it has them all, unchanged", seen="skip"), ALL_NEW)
