"""Adding a log to an agent."""

from collections.abc import Callable
from dataclasses import replace

from bayesband.agent.state import State
from bayesband.agent.strata_in_logs import require_no_confounding
from bayesband.core.finding import Finding, distinct, warn
from bayesband.history import totals
from bayesband.history.history import Revision
from bayesband.logs.deduplication import Reconciliation
from bayesband.logs.events import observations
from bayesband.logs.log import Log
from bayesband.logs.options import LogOptions
from bayesband.logs.questions import offering
from bayesband.logs.schema import Schema


def read_and_add(state: State, read: Callable[[LogOptions], Log], options: LogOptions) -> Schema:
    with offering(lambda other: try_log(state, read(other)), options):
        return add_log(state, read(options))


def add_log(state: State, log: Log) -> Schema:
    """Add the rows that are new, and say how the log was read. The warnings about its rows come before any change."""
    warned: list[Finding] = []
    taken = log

    def reconciled() -> Revision:
        nonlocal taken
        taken = _as_taken(state, log)
        revision, found = _revision(state, taken)
        warn(each for each in found if each not in warned)
        warned.extend(found)
        has_new = revision.added.size or revision.corrected.size
        return revision._replace(findings=tuple(found) if has_new else ())

    with state.current():
        require_no_confounding(state, _as_taken(state, log))
        state.journal.append(reconciled, state)
        state.refresh_strata()
    return taken.schema


def try_log(state: State, log: Log) -> None:
    """Raise what `add_log` would, and add nothing."""
    with state.current():
        log = _as_taken(state, log)
        require_no_confounding(state, log)
        _revision(state, log)


def _revision(state: State, log: Log) -> tuple[Revision, list[Finding]]:
    rows = observations(state.problem, log, state.history)
    reconciliation = Reconciliation(state.problem, state.history, log, rows)
    revision = state.require_fit(reconciliation.revision())
    found = [*log.schema.findings, *reconciliation.findings, *totals.of_amounts(state.problem, rows)]
    return revision, list(distinct(found))


def _as_taken(state: State, log: Log) -> Log:
    """Dates that nobody named must not clash with the times that an agent has, or with how it counts them."""
    times, latest, schema = log.times, state.history.latest, log.schema
    if not times or log.options.time:
        return log
    if (not latest or latest.kind == times.kind) and state.updater.can_place(times):
        return log
    roles = schema.roles | {"time": [], "keys": schema["time", "keys"]}
    return replace(log, schema=replace(schema, roles=roles))
