"""Adding a log to an agent."""

from dataclasses import replace

from bayesband.agent.state import State
from bayesband.core.finding import Finding, warn
from bayesband.diagnostics.confounding import Confounding, is_confounded_by
from bayesband.diagnostics.rewards import Rewards
from bayesband.diagnostics.strata import labels_of
from bayesband.history import totals
from bayesband.history.history import Revision
from bayesband.logs.deduplication import Reconciliation
from bayesband.logs.events import observations
from bayesband.logs.log import Log
from bayesband.numerics.stream import CHECKING


def add_log(state: State, log: Log, seen: str) -> Log:
    """Add the rows that are new, under the `seen` of `Agent.update_from_log`. Gives the log as it was taken.

    The warnings about its rows come before any change.
    """
    problem = state.problem
    found: list[Finding] = []
    given = log

    def reconciled() -> Revision:
        nonlocal log
        log = (
            given.without_times() if given.time_is_inferred and not _takes_the_times(state, given) else given
        )
        rows = observations(problem, log, state.history)
        reconciliation = Reconciliation(problem, state.history, log, rows, seen)
        revision = state.require_fit(reconciliation.revision())
        new = [*log.findings, *reconciliation.findings, *totals.of_amounts(problem, rows)]
        warn(each for each in new if each not in found)
        found.extend(new)
        return revision._replace(findings=tuple(new) if revision.new.size else ())

    with state.current():
        revision = state.journal.append(reconciled, state)
        state.refresh_strata()
        if revision.new.size and (unused := _of_unused_dates(state, log)):
            state.journal.append(
                Revision.adding(state.history.nothing())._replace(findings=tuple(unused)), state
            )
            warn(unused)
    return log


def _takes_the_times(state: State, log: Log) -> bool:
    """Dates that nobody named must not clash with the times that an agent has, or with how it counts them."""
    latest = state.history.latest
    assert log.times is not None
    return (latest is None or latest.kind == log.times.kind) and state.updater.can_place(log.times)


def _of_unused_dates(state: State, log: Log) -> list[Finding]:
    """Dates that could not be taken for the time matter only if pooling over them is confounded."""
    for name, days in log.unused_dates.items():
        events = observations(state.problem, replace(log, strata=days), state.history)
        rewards = Rewards(state.problem, state.posterior, events, None, state.stream(CHECKING, 4))
        if events.size and is_confounded_by(rewards, labels_of(rewards.events)):
            cause = Confounding(f'the days in "{name}"').cause
            message = (
                f"{cause}, so pooling is confounded, but that column could not be taken for the time. Read the "
                f'log into a new agent with time="{name}" (--time), or if it is not when the arms were played, '
                "with time=False (--no-time)"
            )
            return [Finding("time", "unused dates", message)]
    return []
