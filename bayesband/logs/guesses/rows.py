"""What a row is: one pull, a total over some trials, or a group of equal pulls.

A column of whole numbers beside the outcome may be the trials, the failures, the group's size, or none of these.
Where two readings are plausible, the user must choose.
"""

import contextlib
from dataclasses import replace

import numpy as np
import scipy.special

from bayesband.errors import DataError
from bayesband.logs.guesses import keys
from bayesband.logs.guesses.roles import of_kind
from bayesband.logs.log import COUNTS, Log
from bayesband.logs.names import TOTAL, is_mean, is_named, is_spread, mentions, subject
from bayesband.logs.questions import Question, Reading, if_
from bayesband.logs.schema import EXTRAS, SPREADS
from bayesband.logs.values.cells import matches
from bayesband.logs.values.labels import groups

_SAMPLE = 100_000
_LARGE_GROUP = 20
_UNLIKELY = 1e-3
AS_EVENTS = if_("each row is one pull", trials=False)


def infer_rows(log: Log) -> None:
    """Settle the schema's `rows`, from the first of them that are complete."""
    schema, options, needs = log.schema, log.options, log.needs
    log = replace(log, table=log.table.take(slice(_SAMPLE)))
    log = log.without(matches(log.table[schema["arm"][0]], TOTAL))
    log = log.without(log.arms.isna() | np.isnan(log.pulls + log.outcome))
    is_told = options.trials is not None or options.columns(*COUNTS, "conversions") or options.cumulative
    shows_sums = schema["mean", *SPREADS] or (needs.logged and mentions("log", schema.outcomes[0]))
    if len(log) and not (is_told or shows_sums or needs.shows_several):
        if schema["failures"] and not _are_all_the_failures(log):
            schema.roles["failures"] = []
        if not schema.has_trials:
            _require_events(log)
        elif not _are_trials(log):
            schema.roles |= {"trials": [], "conversions": [None] * len(needs.outcomes)}
    if not (needs.are_whole.any() or options.columns("outcome", "mean") or schema[EXTRAS]):
        _require_amount(log)
    if (options.cumulative or schema["mean", *EXTRAS]) and not schema.has_trials:
        cause = "running totals, means, squares and conversions need a column of trials"
        raise Question(f"{cause}. {log.table.listing}", *map(as_trials, _spare_numbers(log)))
    if schema[EXTRAS] if needs.is_trial else schema["failures"] or options.success is not None:
        raise DataError("only trials have failures= or success=, and only sums have squares or conversions")
    if schema.has_trials:
        _require_totals(log)
        schema.rows = "running totals" if options.cumulative else "counts" if needs.is_trial else "sums"
    elif schema["weight"]:
        schema.rows = "grouped events"


def as_trials(name: str) -> Reading:
    return if_(f'a row sums up "{name}" pulls', trials=name)


def _as_groups(log: Log, name: str) -> Reading:
    """Plausible if the rows are what grouping by the outcome would leave."""
    cells = _cells(log)
    rows = groups([cells, log.as_written(log.schema.outcomes[0]).codes])
    is_grouped = cells.max() < rows.max() == len(log) - 1 and not log.ids
    return if_(f'a row stands for "{name}" pulls with its outcome', is_grouped, weight=name)


def _as_means(name: str) -> Reading:
    return if_(f'"{name}" is the mean of all a row\'s pulls', not mentions("sum", name), mean=name)


def _cells(log: Log) -> np.ndarray:
    """A number for each row, shared by those of one arm, labelled context, time and any other label that recurs."""
    names = keys.all_times(log) + of_kind(log.schema, log.table, "text")
    recurring = [name for name in names if 2 * len(log.as_written(name).categories) <= len(log) + 1]
    return log.cells(*recurring, ignored=log.needs.sizes)


def _has_a_row_for_each_cell(log: Log) -> bool:
    return not log.ids and _cells(log).max() == len(log) - 1


def _has_a_row_for_each_arm(log: Log) -> bool:
    return len(log) == len(log.arms.categories)


def _spare_numbers(log: Log) -> dict[str, np.ndarray]:
    """The numeric columns that have no role. One that cannot be read is NaN."""
    found = dict.fromkeys(of_kind(log.schema, log.table, "numbers"), np.full(len(log), np.nan))
    for name in found:
        with contextlib.suppress(DataError):
            found[name] = log.numbers(name)
    return found


def _are_all_the_failures(log: Log) -> bool:
    """Not if they are a flag beside an event, or if another column could be more trials than they make up."""
    beyond = [each - log.pulls for each in _spare_numbers(log).values()]
    has_more = any(each.min() >= 0 and each.any() for each in beyond)
    return not has_more and (log.pulls.max() > 2 or (log.pulls == 1).all())


def _are_trials(log: Log) -> bool:
    """Whether a column with a usual name for trials or failures is that. Raises where it may or may not be."""
    needs, outcome = log.needs, log.schema.outcomes[0]
    [name] = log.schema[COUNTS]
    if (log.pulls == 1).all():
        return needs.is_trial
    if needs.is_trial and _may_be_single_pulls(log, outcome, name):
        role = "failures" if log.schema["failures"] else "trials"
        as_counts = if_(f'"{name}" counts a row\'s {role}', log.options.success is None, **{role: name})
        cause = f'"{outcome}" is only ever 0 or 1, so "{name}" may not be its {role}'
        raise Question(cause, as_counts, _as_groups(log, name), AS_EVENTS)
    if needs.is_trial:
        return True
    is_activity = mentions("activity", name) and np.median(log.pulls) < _LARGE_GROUP
    if log.ids or (is_activity and not _has_a_row_for_each_arm(log)):
        return False
    is_total = mentions("total", outcome) and not is_mean(outcome)
    if is_total and not needs.obstacle and _has_a_row_for_each_cell(log):
        return True
    raise _about_totals(log, outcome, name)


def _about_totals(log: Log, outcome: str, name: str) -> Question:
    cause = f'"{outcome}" may be a total or a mean over "{name}" pulls'
    cause += f", but {log.needs.obstacle}" if log.needs.obstacle else ""
    as_totals = if_(f'"{outcome}" is their total', not is_mean(outcome), trials=name)
    return Question(cause, as_totals, _as_means(outcome), _as_groups(log, name), AS_EVENTS)


def _may_be_single_pulls(log: Log, outcome: str, name: str) -> bool:
    """Counts of rare events are only ever 0 or 1 too, so there must be a further sign."""
    if log.options.success is not None:
        return True
    if log.outcome.max() > 1 or _has_a_row_for_each_arm(log) or _has_a_row_for_each_cell(log):
        return False
    # The chance that counts at each arm's own rate never show two successes in a row of the log.
    arms, trials = log.arms.codes, np.maximum(log.pulls, 1)
    rates = np.clip(np.bincount(arms, log.outcome) / np.bincount(arms, trials), 0, 1)
    chance = scipy.special.bdtr(1, trials.astype(np.int64), rates[arms]).prod()
    if (log.ids and mentions("activity", name)) or chance < _UNLIKELY:
        return True
    is_flag = is_named("flag", outcome) or matches(log.table[outcome].head(100), "true|false|yes|no").any()
    return bool(is_flag or log.ids or _as_groups(log, name)) and not mentions("successes", outcome)


def _require_events(log: Log) -> None:
    """Refuse what may be grouped pulls, or counts whose trials are missing or under an unknown header."""
    outcome, values, needs = log.schema.outcomes[0], log.outcome, log.needs
    spare = _spare_numbers(log).items()
    whole = {name: each for name, each in spare if not ((each % 1 > 0).any() or (each <= 1).all())}
    has_few_values = values.max() <= 1 or 2 * len(np.unique(values)) <= len(log)
    readings = []
    for name, each in whole.items():
        is_size = is_named("size", name)
        is_total = mentions("total", outcome) and each.min() >= _LARGE_GROUP and not needs.is_trial
        if (is_total or (is_size and (values % 1).any())) and _has_a_row_for_each_cell(log):
            raise _about_totals(log, outcome, name)
        if is_size or (has_few_values and each.max() >= 100):
            readings.append(_as_groups(log, name))
    are_counts = len(needs.outcomes) == 1 and not ((values < 0) | (values % 1 > 0)).any()
    sizes = [name for name, each in whole.items() if are_counts and not (each < values).any()]
    is_a_count = are_counts and mentions("successes", outcome)
    if not (_has_a_row_for_each_arm(log) or (values.max() > 1 and not log.options.outcome)):
        is_rare = sizes and is_a_count and needs.is_trial and _has_a_row_for_each_cell(log)
        sizes = [name for name in sizes if is_rare and (whole[name] >= _LARGE_GROUP).all()]
    readings += [as_trials(name) for name in sizes if not is_named("failures", name)]
    for name in whole if needs.is_trial and (sizes or values.max() > 1) else ():
        is_plausible = not (mentions("all pulls", name) or log.ids)
        readings.append(if_(f'"{name}" counts the failures', is_plausible, failures=name))
    is_told = log.options.outcome or log.table.find(needs.outcomes[0])
    if any(readings) or (is_a_count and values.max() > 1 and _has_a_row_for_each_arm(log) and not is_told):
        raise Question("a row may stand for many pulls, but no column gives the trials", *readings, AS_EVENTS)


def _require_amount(log: Log) -> None:
    """Refuse a column of successes that was guessed to be a model's amount, beside one that is more like it."""
    outcome, values = log.schema.outcomes[0], log.outcome
    is_guessed = mentions("success", outcome) and not log.table.find(log.needs.outcomes[0])
    if not is_guessed or not len(log) or (values % 1).any():
        return
    for name, amounts in _spare_numbers(log).items():
        follows_it = values.any() > values.all() and np.array_equal(np.nan_to_num(amounts) != 0, values != 0)
        if mentions("amount", name) or (follows_it and (amounts != values).any()):
            cause = f'the model\'s outcome is an amount, which could be "{name}" or "{outcome}"'
            raise Question(cause, *(if_(f'it is "{each}"', outcome=each) for each in (name, outcome)))


def _require_totals(log: Log) -> None:
    """Refuse sums that the model cannot take, or that their headers or sizes show to be something else."""
    schema, needs = log.schema, log.needs
    if needs.obstacle:
        raise Question(f'"{schema["trials"][0]}" cannot be the trials, since {needs.obstacle}', AS_EVENTS)
    for position, name in enumerate(schema.outcomes):
        if not needs.is_trial and (mentions("quantile", name) or is_spread(name)):
            raise DataError(f'a row holds the total of its pulls, which "{name}" cannot give')
        if is_mean(name) and mentions("mean order", name) and position in needs.conversions:
            raise DataError(f'"{name}" looks like a mean over the conversions; export their total')
        if log.is_percentage(name) and 0 < log.outcome.max(initial=0) <= (0.01 if schema["mean"] else 1):
            raise DataError(
                f'"{name}" is never over 1, so it may hold percentages, or fractions that a spreadsheet showed as '
                'percentages. Export the successes; or make it a fraction under a header such as "rate"'
            )
        is_told = needs.is_trial and log.options.outcome and not log.is_percentage(name)
        is_share = needs.is_trial and 0 < log.outcome.max(initial=0) < 1
        if not schema["mean"] and (is_share or (is_mean(name) and not is_told)):
            raise Question(f'"{name}" looks like a mean, and not a total', _as_means(name))
        if schema["mean"] and needs.are_whole[position] and _is_rounded_too_far(log.numbers(name), log.pulls):
            raise DataError(f'"{name}" has too few digits to give the totals; export them, or more digits')
        if position in needs.logged:
            _require_natural_logs(log, name, position)


def _is_rounded_too_far(means: np.ndarray, trials: np.ndarray) -> bool:
    """Whether means of counts show that they were rounded, by what may be a third of a total's standard error."""
    totals = means * trials
    unit = next((0.1**digits for digits in range(16) if np.array_equal(means.round(digits), means)), 0)
    is_rounded = not np.allclose(totals, totals.round(), 0, 1e-6)
    return is_rounded and (unit * trials / 2 > 1 + np.sqrt(totals) / 3).any()


def _require_natural_logs(log: Log, name: str, position: int) -> None:
    """The amounts' mean is near the exponential of their mean log, and near 10 to that power if they are to base 10."""
    if not mentions("log", name):
        raise DataError(
            f'the model\'s amounts are log-normal, so the sums in "{name}" are not sufficient. Export the sum of their '
            'natural logs (LN, not base 10), and of those squared, under headers with "ln" in them; or choose a Gamma '
            "outcome of known shape, as the model revenue has with --set shape=1"
        )
    logs, _, conversions = log.tallies[:, 1:].sum(axis=0).reshape(3, -1)[:, position]
    count = np.fmin(conversions, log.pulls.sum())
    for other, amounts in _spare_numbers(log).items():
        is_total = subject(other) == subject(name) and not (is_spread(other) or is_mean(other))
        if is_total and min(amounts.sum(), count, logs) > 0:
            log_mean = np.log(amounts.sum() / count)
            if log_mean - logs / count > 1 and abs(log_mean - np.log(10) * logs / count) < 1:
                advice = "export natural logs (LN), or if they are natural, drop that column"
                raise DataError(f'beside "{other}", the logs look to be to base 10; {advice}')
