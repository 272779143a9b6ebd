"""The columns of a log whose rows sum up an outcome that is not a success or a failure."""

from bayesband.core.labels import listed
from bayesband.errors import DataError
from bayesband.logs.log import Log
from bayesband.logs.names import is_mean, is_spread, mentions, subject
from bayesband.logs.schema import EXTRAS, SPREADS


def claim_totals(log: Log, has_trials: bool) -> None:
    """The outcomes that the user or the model names, and what comes with them."""
    schema, table, needs = log.schema, log.table, log.needs
    is_summed = has_trials and not (needs.is_trial or needs.obstacle)
    given = log.options.columns("outcome") or needs.outcomes * (len(needs.outcomes) > 1)
    if not schema["mean"]:
        names = given or needs.outcomes
        names = [_total_of(log, *each, bool(given)) for each in enumerate(names)] if is_summed else names
        names = [name for name in names if given or set(table.find(name)) & set(schema.unused)]
        schema.roles["outcome"] = list(map(table.named, names))
    for role in EXTRAS:
        # They are for the outcomes that need them, in order; or else for the first ones.
        names = list(map(table.named, log.options.columns(role)))
        if len(names) > len(needs.outcomes):
            raise DataError(f"name at most one column of {role} for each of {listed(needs.outcomes)}")
        needed = needs.squares if role in SPREADS else needs.conversions
        by_position = dict(enumerate(names) if len(names) > len(needed) else zip(needed, names, strict=False))
        schema.roles[role] = list(map(by_position.get, range(len(needs.outcomes))))
    found = [name for name in _sums(log) if mentions("conversions", name)]
    found = [name for name in found if subject(name) == {"conversions"}] or found
    if is_summed and not schema["conversions"] and len(needs.conversions) == len(found) == 1:
        schema.roles["conversions"][needs.conversions[0]] = found[0]


def _sums(log: Log) -> list[str]:
    return [name for name in log.schema.unused if not (is_spread(name) or is_mean(name))]


def _total_of(log: Log, position: int, name: str, is_given: bool) -> str:
    """The one column that sums an outcome, such as "total_y" for "y", or that sums its logs; or else its name."""
    is_logged = position in log.needs.logged
    if is_given and log.table.find(name) and mentions("log", name) >= is_logged:
        return name
    for as_logs in (is_logged, False):
        sums = [each for each in _sums(log) if mentions("log", each) == as_logs]
        if len(own := [each for each in sums if subject(each) == subject(name)] or sums * as_logs) == 1:
            return own[0]
    return name


def infer_mean(log: Log) -> None:
    """A mean beside its variance is that of all a row's pulls, unless some pulls have no amount."""
    schema, needs = log.schema, log.needs
    means = [name for name in schema.unused if is_mean(name) and not is_spread(name)]
    spreads = [subject(name) for name in schema.columns if mentions("variance", name) or mentions("sd", name)]
    is_open = not (schema.outcomes or needs.is_trial or needs.conversions or log.options.trials is False)
    if is_open and len(means) == 1 and subject(means[0]) in spreads:
        schema.roles["mean"] = means
    if schema["mean"] and not schema["trials"]:
        schema.roles["trials"] = schema.usual("size")[:1]


def infer_spreads(log: Log) -> None:
    """Squares, or else a variance, that name an outcome or no other. They may only serve a check."""
    schema, needs = log.schema, log.needs
    is_summed = schema["trials"] and not needs.is_trial and len(schema.outcomes) == len(needs.outcomes)
    for position, outcome in enumerate(schema.outcomes if is_summed else ()):
        # Beside a hurdle, a variance could be over all the pulls or over those that convert.
        for role in SPREADS if schema["mean"] or position not in needs.conversions else ["squares"]:
            found = [name for name in schema.unused if mentions(role, name)]
            found = [name for name in found if mentions("log", name) == (position in needs.logged)]
            own = [name for name in found if subject(name) == subject(outcome)]
            own = own or [name for name in found if len(schema.outcomes) == 1 and not subject(name)]
            if len(own) == 1 and not any(schema.roles[each][position] for each in SPREADS):
                schema.roles[role][position] = own[0]
