"""Rows that total others: of all the arms, or of an arm's days or segments, as a ROLLUP writes them."""

import numpy as np
import pandas as pd

from bayesband.logs.guesses import keys
from bayesband.logs.log import COUNTS, Log
from bayesband.logs.names import EVERYTHING, TOTAL, is_named
from bayesband.logs.questions import Question, Reading, if_
from bayesband.logs.values.cells import MISSING, matches
from bayesband.logs.values.labels import NO_LABEL, groups, spaced

_SLACK = 0.05  # A user may be in two segments, or in none.
_LARGEST, _BLANK, _NAMED = 1, 2, 3  # How a cell may mark its row as a total.
_SKIP = if_("such rows are totals, and the others hold every pull once", totals="skip")
_KEEP = if_("they are data like the others", totals="keep")


def without_totals(log: Log) -> Log:
    if log.options.totals == "keep" or len(log) < 2:
        return log
    found, readings = _among_sums(log) if log.schema[COUNTS] else (_among_events(log), [_SKIP, _KEEP])
    if found.any() and log.options.totals == "error":
        raise Question(_cause(log, found), *readings)
    return log.without(found, "of totals")


def _cause(log: Log, rows: np.ndarray) -> str:
    arm = log.table[log.schema["arm"][0]].iloc[rows.argmax()]
    return f'{log.table.place(rows.argmax())} (arm "{arm}") looks like a total of other rows'


def _among_events(log: Log) -> np.ndarray:
    """An arm that is pulled again is an arm, whatever its name. A few small events add up by chance."""
    arms = log.arms.codes
    found = np.zeros(len(log), bool)
    for name in log.schema["arm"] + keys.all_times(log):
        found |= matches(log.table[name], TOTAL)
    found[found] = ~pd.Series(arms[found]).duplicated(keep=False)
    if len(log) > 5 and not (arms[:-1] == arms[-1]).any():
        *others, last = np.nan_to_num(log.outcome)
        found[-1] |= np.count_nonzero(others) > 1 and np.isclose(last, sum(others), 1e-9, 0)
    return found


def _among_sums(log: Log) -> tuple[np.ndarray, list[Reading]]:
    """Rows are sorted by which of their keys are marked, and each sort is compared with the sums of the parts."""
    [arm] = log.schema["arm"]
    tallies = pd.DataFrame(np.nan_to_num(log.tallies[:, : 1 if log.schema["weight"] else 2]))
    times = keys.all_times(log)
    marks = pd.DataFrame({name: _marks(log, name, tallies[0], name in times) for name in _fewest_keys(log)})
    sorts = groups(list(marks.to_numpy().T))
    firsts = marks.drop_duplicates().reset_index(drop=True)
    finest, *others = np.lexsort([(firsts > 0).sum(axis=1), firsts.max(axis=1)])
    is_part = sorts == finest
    readings: list[Reading] = []
    for sort in others:
        is_here, own = sorts == sort, firsts.loc[sort]
        shared = own.index[(own == 0) & (firsts.loc[finest] == 0)]
        cells = groups([0 * sorts, *(log.labels(name, ()).codes for name in shared)])
        wholes = tallies.groupby(np.where(is_here & ~np.isnan(log.pulls), cells, np.nan)).sum()
        parts = tallies[is_part].groupby(cells[is_part]).sum().reindex(wholes.index, fill_value=0)
        # With one part, a total is its copy.
        slack = _SLACK * wholes.abs().sum() * (np.isin(cells[is_part], wholes.index).sum() > len(wholes))
        # With no name to go by, they must agree better than chance would make them.
        if own.max() == _LARGEST:
            slack = np.minimum(slack, 0.3 * np.sqrt(wholes.abs()).sum()) * (own[arm] == 0)
        adds_up = ((wholes - parts).abs().sum() <= slack + 1e-6).all()
        if not (adds_up or own.max() == _NAMED):
            is_part |= is_here
            continue
        named = [name for name in own.index[own == _NAMED] if name not in (arm, *times)]
        where = {name: spaced(log.table[name].iloc[is_here.argmax()]) for name in named}
        only = if_("only the totals count", where, where=where)
        if named and not (adds_up or own[arm]):
            whole, part = wholes[0].sum(), parts[0].sum()
            if log.options.totals == "error" or part > whole or not parts[0].all():
                cause = f"{_cause(log, is_here)}, but such rows have {whole:,.0f} pulls, and their parts {part:,.0f}"
                raise Question(cause, only, _KEEP if part > 2 * whole else None)
        readings = readings or [_SKIP, only, None if adds_up and own.max() == _NAMED else _KEEP]
    return ~is_part, readings


def _fewest_keys(log: Log) -> list[str]:
    """Columns that are enough to tell the rows apart. Times and usual segments are the last to go."""
    fixed = log.schema["arm", "time", "strata"] + [names[0] for names in log.schema.contexts.values()]
    names = sorted(keys.spare_labels(log), key=lambda name: is_named("segment", name)) + keys.spare_times(log)
    count = log.cells(*fixed, *names).max()
    for name in list(names):
        if log.cells(*fixed, *(other for other in names if other != name)).max() == count:
            names.remove(name)
    return fixed + names


def _marks(log: Log, name: str, pulls: pd.Series, is_time: bool) -> np.ndarray:
    is_arm = name in log.schema["arm"]
    marks = _BLANK * matches(log.table[name], MISSING if is_time else rf"{NO_LABEL}|-*|\*")
    marks[matches(log.table[name], TOTAL if is_arm else EVERYTHING) & ~(pulls == 1).all()] = _NAMED
    # A total under another name has half of all the pulls. One of all the arms comes last.
    codes = log.as_written(name).codes
    sizes = pulls[marks == 0].groupby(codes[marks == 0], sort=False).sum()
    if not is_time and (sizes > 0).sum() > 2 and abs(2 * sizes.max() / sizes.sum() - 1) < _SLACK:
        marks[(codes == sizes.idxmax()) & (not is_arm or sizes.argmax() == len(sizes) - 1)] = _LARGEST
    return marks * (marks.min() < marks.max())
