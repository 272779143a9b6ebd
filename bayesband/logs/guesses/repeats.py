"""Rows that nothing tells apart: those of one id, and counts for one time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.core.times import Times
from bayesband.history.revisions import LARGEST_FALL
from bayesband.logs.guesses import keys
from bayesband.logs.log import Log
from bayesband.logs.questions import Question, if_
from bayesband.logs.values.cells import are_blank, matches
from bayesband.logs.values.labels import CUT_DIGITS, are_distinct, groups

# Two readings are materially the same if each arm's pulls agree to this share, and its mean to so many errors.
_MOST_PULLS = 0.05
_MOST_SHIFT = 1 / 3
_MOST_DESIGN_EFFECT = 1.1
_CORRECTS = if_("a later row corrects the earlier", seen="replace")


def without_repeats(log: Log) -> Log:
    if log.schema.has_trials and not (log.schema["id"] or log.options.seen == "keep"):
        return _of_counts(log)
    for name in log.ids if log.schema.rows == "events" else ():
        log = _of_an_id(log, name)
    return log


def _are_repeats(
    log: Log, numbers: np.ndarray, keep: str = "first", times: Times | None = None
) -> np.ndarray:
    """A mask of the rows whose number another has too, besides the "first" or the "last" in time."""
    times = times or log.times
    order = np.argsort(times.values, kind="stable") if times else np.arange(len(log))
    return pd.Series(numbers[order], order).duplicated(keep).sort_index().to_numpy()


def _of_counts(log: Log) -> Log:
    """Dated rows are parts of their day if most days have several, with other trials. Others must all be copies."""
    exports = keys.second_dates(log)
    times = [name for name in keys.all_times(log) if name not in exports]
    parts = [name for name in log.schema["keys"] if name not in (log.table.source, *exports)]
    cells = log.cells(*times, *log.ids, *parts)
    for name in times:  # A row with no time restates none.
        cells = groups([cells, np.where(are_blank(log.table[name]), range(len(log)), -1)])
    cells = cells if times else groups([cells, log.pulls, log.outcome])
    is_repeat, sizes = _are_repeats(log, cells), np.bincount(cells)
    firsts = np.unique(cells, return_index=True)[1][cells]
    are_alike = keys.are_the_same_users(log.pulls, log.pulls[firsts])[is_repeat].sum() > is_repeat.sum() / 2
    if times:
        are_few = np.mean(sizes > 1) < 0.5 and log.pulls[is_repeat].sum() > log.pulls.sum() / 100
        is_restated = are_alike or are_few or bool(exports)
    else:
        is_restated = are_alike and sizes.min() > 1 and log.outcome.sum() >= keys.LEAST_TRIALS
    if times and not is_restated:
        _require_files_apart(log, firsts)
    if is_restated and log.options.seen == "error":
        one, other = (log.table.place(row) for row in (is_repeat.argmax(), firsts[is_repeat.argmax()]))
        as_parts = if_("it holds other pulls", seen="keep")
        what = f'only "{exports[0]}"' if exports else "nothing"
        raise Question(f"{what} tells {one} from {other}", _CORRECTS, as_parts)
    keep = "last" if log.options.seen == "replace" else "first"
    is_outdated = _are_repeats(log, cells, keep, log.times_in(exports[0]) if exports else None)
    if is_restated and keep == "last":
        pulls, kept = pd.Series(log.pulls, cells), np.flatnonzero(~is_outdated)
        before = pulls[is_outdated].groupby(level=0).max()
        require_whole_days(log, before, pulls.iloc[kept], lambda row: log.table.place(kept[row]))
    return log.without(is_outdated & is_restated, "that another restates")


def _require_files_apart(log: Log, firsts: np.ndarray) -> None:
    """Files with other counts for one day may be two devices, or the exports of noon and of night."""
    if not log.table.source or log.options.strata is False:
        return
    files = log.as_written(log.table.source).codes
    if (is_shared := files != files[firsts]).any():
        one, other = (log.table.place(row) for row in (is_shared.argmax(), firsts[is_shared.argmax()]))
        cause = f"{one} and {other} have different counts for one arm and time"
        advice = 'If the later restates the earlier, read them one at a time with seen="replace"'
        raise Question(f"{cause}. {advice}", if_("they are parts that add up", strata=False))


def require_whole_days(log: Log, before: pd.Series, rows: pd.Series, place: Callable[[int], str]) -> None:
    """Counts that fall may be those of one segment, which must not replace the whole.

    The pulls `before`, and the `rows` of pulls that replace them, are indexed by a number for their arm and time.
    """
    before, after = before.align(rows.groupby(level=0).sum(), join="inner")
    lost = before - after
    if not (lost > 0).any():
        return
    # A small row loses a large share by a few bots, so small rows count only together.
    is_far_short = (lost > LARGEST_FALL * before) & (lost >= keys.LEAST_TRIALS)
    falls_far = is_far_short.any() or lost.sum() > LARGEST_FALL * before.sum()
    segments = keys.lone_segments(log)
    is_settled = log.options.strata is False and not (falls_far and segments)
    if is_settled or not (falls_far or segments):
        return
    worst = (lost[is_far_short] if is_far_short.any() else lost).idxmax()
    where = place(int((rows.index == worst).argmax()))
    cause = f"this log replaces {before[worst]:,.0f} pulls with only {after[worst]:,.0f} ({where})"
    cause += f', and its column "{segments[0]}" holds one label' if segments else ""
    raise Question(
        f"{cause}. If it restates only one segment, such as a device, read both into a new agent with strata=",
        if_("it holds all the pulls of those days", not log.schema["strata"], strata=False),
        if_("it holds further pulls of those days", seen="keep"),
    )


def _of_an_id(log: Log, name: str) -> Log:
    """Rows of one user are not independent pulls. `deduplication` later applies `seen` to the id that was named."""
    schema, options = log.schema, log.options
    if are_distinct(log.table[name]):
        if not schema["id"] and options.id is None:
            schema.suggested.setdefault("id", name)
        return log
    written = log.as_written(name)
    is_unknown = are_blank(log.table[name]) | matches(log.table[name], CUT_DIGITS)
    ids = np.where(is_unknown, len(log) + np.arange(len(log)), written.codes)
    counts = np.bincount(ids)
    if counts.max() == 1:
        return log
    pulls = groups([ids, log.arms.codes])
    if options.success is not None and options.id is not False and _logs_successes_apart(log, pulls):
        return _of_an_id(_as_one_pull(log, name, pulls), name)

    is_repeat = _are_repeats(log, ids)
    crossing = np.count_nonzero(pd.Series(pulls).groupby(ids).nunique() > 1)
    most, first = counts.argmax(), log.table.place((ids == counts.argmax()).argmax())
    cause = f'"{name}" repeats: {written.categories[most]} is there {counts[most]:,} times, first on {first}'
    cause += f", and {is_repeat.sum():,} of {len(log):,} rows repeat an earlier id"
    cause += f". Of the ids, {crossing:,} cross arms" if crossing else ""
    is_outdated = _are_repeats(log, ids, "last")
    matters = _differ(log, ids < 0, is_repeat) or _differ(log, ids < 0, is_outdated)
    moves_users = crossing and _differ(log, is_repeat, is_outdated)
    are_dependent = _are_dependent(log, ids)
    if name in schema["id"] and options.seen != "keep":
        named, as_pulls = {}, {"seen": "keep"}
        if not {"error": are_dependent or moves_users, "replace": moves_users}.get(options.seen):
            return log
    elif schema["id"] or options.id is False or options.seen == "keep" or not matters:
        cause += ". Each row counts as a pull" + ", though an id's rows go together" * are_dependent
        schema.findings.append(Finding("data", f"ids in {name}", cause, matters and are_dependent))
        return log
    else:
        named, as_pulls = {"id": name}, {"id": False}  # type: ignore[dict-item]
    readings = [
        if_("each id's first row counts", **named, seen="first"),
        if_("a later row corrects the earlier", not moves_users, **named, seen="replace"),
        if_("each row is an independent pull", not are_dependent, **as_pulls),
    ]
    for label in keys.spare_labels(log) if is_repeat.mean() > 0.4 else ():
        if not _are_repeats(log, groups([ids, log.as_written(label).codes])).any():
            readings += keys.one_of(log, label)
    raise Question(cause, *readings)


def _logs_successes_apart(log: Log, pulls: np.ndarray) -> bool:
    """Whether most clicks have a row of their own, beside that of their view."""
    return pd.Series(log.outcome).groupby(pulls).transform("min")[log.outcome == 1].mean() < 0.5


def _as_one_pull(log: Log, name: str, pulls: np.ndarray) -> Log:
    [outcome] = log.schema.outcomes
    best = pd.Series(log.outcome).groupby(pulls).transform("idxmax").to_numpy(int)
    log.schema.notes.append(f'The rows of one "{name}" are one pull, which is a success if any of them is.')
    merged = replace(log, table=log.table.with_column(outcome, log.table[outcome].array.take(best)))
    return merged.without(_are_repeats(log, pulls), "of a pull that has an earlier one")


def _differ(log: Log, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether leaving out one or the other of these sets of rows gives materially different pulls or means."""
    values = pd.DataFrame({name: log.numbers(name) for name in log.schema.outcomes})
    first, second = (values[~rows].groupby(log.arms[~rows], observed=False) for rows in (one, other))
    in_pulls = (first.count() - second.count()).abs() > _MOST_PULLS * first.count()
    in_means = (first.mean() - second.mean()).abs() > _MOST_SHIFT * np.fmax(first.sem(), second.sem())
    return bool((in_pulls | in_means).any(axis=None))


def _are_dependent(log: Log, ids: np.ndarray) -> bool:
    """Whether the rows of an id go together, so that the design effect 1 + C / Σr² is well above 1 (Kish, 1965).

    r is an outcome less its arm's mean, and C sums r_i·r_j over the pairs of one id. Were they independent, C would
    have the mean 0 and the variance 2·Σ r_i²·r_j².
    """
    residuals = log.outcome - pd.Series(log.outcome).groupby(log.arms.codes).transform("mean").to_numpy()
    residuals = np.nan_to_num(residuals)
    pairs, squares = ((np.bincount(ids, r) ** 2).sum() - r @ r for r in (residuals, residuals**2))
    return bool(pairs > max((_MOST_DESIGN_EFFECT - 1) * residuals @ residuals, 2 * (2 * abs(squares)) ** 0.5))
