"""A live agent's whole state, and the transaction that changes it."""

import contextlib
import copy
import dataclasses
import functools
import os
import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from bayesband.agent.learner import Learner
from bayesband.agent.updating import Filter, Forgetting, Updater
from bayesband.core.events import Event, Events
from bayesband.core.finding import distinct
from bayesband.core.posterior import Posterior
from bayesband.core.times import Moment
from bayesband.errors import BayesbandError, DataError
from bayesband.history.history import Change, History, Revision
from bayesband.information.constraints import limits_of
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.problem import Problem
from bayesband.numerics import forks, interrupts
from bayesband.numerics.stream import ACTING, DECIDING, Seed, Stream, root_seed
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.posteriors.adjusted import Adjustment
from bayesband.posteriors.engines import Engine, choose_engine, make_posterior
from bayesband.storage.journal import Journal, SharedJournal
from bayesband.storage.saved import Snapshot

_GROWTH = 0.1  # Of the pulls, after which choices allow for the strata afresh.
_GROWTH_BY_BATCHES = 0.01
_LEAST_PULLS = 100  # Single ones, between two refreshes.


class Refresh(NamedTuple):
    """The history that choices allow for strata by, as its rounds and pulls; and what it gives for each reward."""

    rounds: int = 0
    pulls: float = 0.0
    adjustments: tuple[tuple[Problem, Adjustment | None], ...] = ()


class State:
    """A learner with its history. Read it within ``current()``, and write with ``journal.append`` within ``lock()``.

    Attributes
    ----------
    is_timeless
        Whether the order and the times of the events leave the posterior as it is.
    origin
        As in `Snapshot`.
    data_findings
        What was suspect in the data as they were read.
    may_adjust
        False where choices are known to need no adjustment for strata.
    looks_taken
        The interim analyses, as `agent.looks` stores them.
    """

    def __init__(self, bandit: Bandit, start: Snapshot, resumes: bool = False) -> None:
        """One with no seed gets a new stream unless it `resumes`, since copies would otherwise all choose alike."""
        if not (start.seeded or resumes):
            start = start._replace(seed=root_seed(None), stream=None)
        if not isinstance(start.pool, bool):
            raise BayesbandError(f"pool={start.pool!r} must be True or False")
        self.bandit = bandit
        self.problem = problem_of(bandit)
        self.policy = make_policy(start.policy)
        self.constraints = start.constraints
        self.limits = limits_of(self.constraints, self.problem)
        self.looks_taken = start.looks_taken
        self.half_life = start.half_life
        self.pool = start.pool
        self.engine, self.inference = choose_engine(self.problem, start.engine)
        if start.reason:
            self.inference = dataclasses.replace(self.inference, reason=start.reason)
        self._engine_was_asked_for = start.engine_was_asked_for and start.engine != "auto"
        self.data_findings = start.data_findings
        self.seed = start.seed
        self.seeded = start.seeded
        self._memo: tuple[int, dict] = -1, {}

        stream = Stream(start.seed, ACTING)
        self.origin = start.origin
        self.origin_findings = tuple(each for each in start.engine_findings if each.code == "draws")
        if start.posterior is None:
            self.updater = self._updater(self._fresh(stream))
        else:
            self.updater = self._updater(make_posterior(self.problem, self.engine, stream, start.posterior))
        self.is_timeless = self.updater.is_timeless
        self.history = History(self.problem)
        self.learner = self.learner_of(self.posterior, start.stream or stream)
        self._take_on(start)

        self.journal = Journal()
        self._reopens_from: Snapshot | None = None
        self._unfinished: tuple | None = None
        self._lock_by_process = forks.Lock()
        self._lock = self._lock_by_process()
        self._process = os.getpid()

    @classmethod
    def opened(cls, bandit: Bandit, start: Snapshot, journal: SharedJournal, told: int = 0) -> "State":
        """One that follows a database. Its policy already knows the first `told` rounds."""
        problem = problem_of(bandit)
        if cached := journal.cached(problem, choose_engine(problem, start.engine)[0], start):
            # It is only a cache. Another PyMC, for one, may hold the parameters otherwise.
            with contextlib.suppress(DataError, KeyError):
                return cls(bandit, cached[0])._following(journal, cached[1], start, told)
        return cls(bandit, start)._following(journal, None, start, told)

    def _following(self, journal: SharedJournal, head: Any, start: Snapshot, told: int) -> "State":
        self.journal = journal
        self._reopens_from = start
        self.reseed(Stream(self.seed, journal.open(self, head)).rng)
        self.seeded = start.seeded
        self.tell_the_policy_its_history(told)
        return self

    def lock(self) -> Any:
        """For a ``with`` block that keeps other threads out."""
        if self._process != os.getpid() or self._unfinished:
            self._recover()
        return self._lock

    def current(self) -> Any:
        """The same, once it has what others have added. Only the outermost looks, so that a call sees one history."""
        lock = self.lock()
        if time.monotonic() >= self.journal.due and not lock._is_owned():
            with lock:
                self.journal.refresh_or_warn(self)
        return lock

    def _recover(self) -> None:
        """Undo a change whose thread a fork left behind, or whose own roll-back was cut short; and settle in a child.

        Some servers fork without running Python's hooks, so only the process's id shows it.
        """
        lock = self._lock_by_process()
        if lock._is_owned():
            return
        with lock:
            self.roll_back()
            if self._process != os.getpid():
                if self._reopens_from or not self.seeded:
                    self.reseed(None)
                self._lock = lock
                self._process = os.getpid()

    def _fresh(self, stream: Stream) -> Posterior:
        """The posterior of no events."""
        posterior = make_posterior(self.problem, self.engine, stream, self.origin)
        posterior.findings += self.origin_findings
        return posterior

    def _updater(self, posterior: Posterior) -> Updater:
        if self.half_life is None:
            return (Filter if self.problem.drift else Updater)(posterior, self._fresh)
        if self.problem.drift:
            raise BayesbandError(
                "this bandit's drift= already says how old events fade, so leave half_life= out"
            )
        return Forgetting(posterior, self._fresh, self.half_life)

    def _take_on(self, start: Snapshot) -> None:
        """The history that it starts with. The policy is not told, since a copy of one already knows."""
        events = start.events or self.history.nothing()
        self.history.add(events)
        self.history.remember(start.superseded)
        if start.posterior is not None:
            self.posterior.findings = start.engine_findings
            self.updater.resume(events)
            self.updater.kept = tuple(
                (position, make_posterior(self.problem, self.engine, self.learner.stream, state))
                for position, state in start.kept
            )
        elif events.size:
            self.problem.require_pull()
            self.updater.learn(events, self.history, self.learner.stream)
            self._follow_the_updater()
        self.refresh_strata(start.refreshed and Refresh(*start.refreshed))

    def apply(self, change: Change) -> None:
        """Change the history and the posterior: both or, after any error or interrupt, neither."""
        try:
            self.begin()
            self.learn(change)
            if self.learner.observers:
                self.tell_the_policy(change)
            self.finish()
        except BaseException:
            self.roll_back()
            raise

    def begin(self) -> None:
        """Until `finish`, all that is learned can be undone by `roll_back`."""
        if self._unfinished:
            self.roll_back()
        updater = self.updater
        posterior = updater.posterior
        self._unfinished = (
            posterior,
            posterior.checkpoint(),
            None if self.is_timeless else vars(updater).copy(),
            self.history.checkpoint(),
            self.refreshed,
            self.data_findings,
            self.looks_taken,
            self.journal.head,
        )

    def finish(self) -> None:
        self._unfinished = None

    def roll_back(self) -> None:
        if not self._unfinished:
            return
        with interrupts.held():
            posterior, of_the_posterior, attributes, history, refreshed, findings, looks, head = (
                self._unfinished
            )
            if attributes:
                vars(self.updater).clear()
            vars(self.updater).update(attributes or {}, posterior=posterior)
            posterior.roll_back(of_the_posterior)
            self.history.roll_back(history)
            self.refresh_strata(refreshed)
            self.data_findings = findings
            self.looks_taken = looks
            self.journal.head = head
            self._follow_the_updater()
            self.finish()

    def learn(self, change: Change) -> None:
        """A single `Event` is for a state that `is_timeless`. It takes a short cut, which makes no table."""
        history = self.history
        last = history.last
        if isinstance(change, Event):
            self.updater.posterior.observe(change, self.learner.stream)
            history.add_event(change)
            if history.last or self.refreshed.pulls:
                self._refresh_strata_if_due(last)
            return
        added, retracted = change.added, change.retracted
        for times in filter(None, (added.when, change.corrected.when)):
            times.require_like(history.latest)
        self.data_findings = distinct([*change.findings, *self.data_findings])
        self.looks_taken += change.looks
        if not (added.size or retracted.size):
            return
        history.revise(change)
        if retracted.size:
            self.updater.revise(change, history, self.learner.stream)
        else:
            self.updater.learn(added, history, self.learner.stream)
        self._follow_the_updater()
        if retracted.size > len(self.problem.arms) or retracted.has_counts:
            self.refresh_strata()
        elif history.is_stratified:
            self._refresh_strata_if_due(last, is_batch=added.size > 1 or added.has_counts)

    def tell_the_policy(self, change: Change) -> None:
        """One that keeps a state of its own is told of new rounds. That cannot be undone, so it comes last."""
        if self.learner.observers:
            if isinstance(change, Event):
                change = Revision.adding(Events.of([change], self.problem.actions))
            self.learner.tell_the_policy(change.corrected, change.retracted)
            self.learner.tell_the_policy(change.added)

    def tell_the_policy_its_history(self, start: int = 0) -> None:
        if self.learner.observers:
            events = self.history.everything()
            self.learner.tell_the_policy(events.take(events.rounds >= start))

    def require_fit(self, revision: Revision) -> Revision:
        """Refuse a user's change whose times will not do, or that has too many strata."""
        self.updater.require_times(revision, self.history)
        self.history.require_room(revision)
        return revision

    def _follow_the_updater(self) -> None:
        """It may have replaced the posterior, and what was worked out from that no longer holds."""
        self.learner.posterior = self.posterior
        self.learner.use(self.learner.stream)
        self._memo = -1, {}

    def refresh_strata(self, refresh: Refresh | None = None) -> None:
        """Let choices allow for the strata of the history so far, or of an earlier one."""
        if not self.history.is_stratified:
            refresh = Refresh()
        self.refreshed = refresh or Refresh(self.history.rounds, self.history.total_pulls())
        self.may_adjust = not self.pool and self.history.is_stratified

    def _refresh_strata_if_due(self, before: Moment | None, is_batch: bool = False) -> None:
        """That takes a pass over the history, so single pulls wait for a new day, or for the history to grow."""
        pulls = self.history.total_pulls()
        growth = pulls - self.refreshed.pulls
        now = self.history.last
        is_due = growth >= _LEAST_PULLS and (
            growth >= _GROWTH * pulls or (now and now.day) != (before and before.day)
        )
        if is_due or (is_batch and growth >= _GROWTH_BY_BATCHES * pulls):
            self.refresh_strata()

    @property
    def posterior(self) -> Posterior:
        return self.updater.posterior

    def learner_of(self, posterior: Posterior, stream: Stream) -> Learner:
        deciding = functools.partial(self.stream, DECIDING)
        learner = Learner(
            posterior, self.problem.actions, strategy_of(self.policy), self.history, stream, deciding
        )
        learner.pools_exchangeable_arms = self.is_timeless
        return learner

    def reseed(self, seed: Seed) -> None:
        """Start another stream. With one seed it still differs as the history grows."""
        self.seed = root_seed(seed)
        self.seeded = seed is not None
        self._memo = -1, {}
        self.learner.use(self.stream(ACTING))

    def stream(self, purpose: int, *key: int) -> Stream:
        """It is keyed by the round, so that asking for an allocation or a report changes no later choice."""
        return self.stream_at(self.history.rounds, purpose, *key)

    def stream_at(self, rounds: int, purpose: int, *key: int) -> Stream:
        return Stream(self.seed, purpose, rounds, *key)

    def remembered(self, kind: Hashable, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` gives. The latest of each kind is kept until its `key` or the history changes."""
        if self._memo[0] != self.history.rounds:
            self._memo = self.history.rounds, {}
        memo = self._memo[1]
        if kind not in memo or memo[kind][0] != key:
            memo[kind] = key, make()
        return memo[kind][1]

    def blank(self, engine: Engine | None = None) -> "State":
        """One like it that has seen nothing, and plays Thompson sampling."""
        start = Snapshot("thompson", engine or self.engine, self.seed, True, self.half_life, self.pool)
        return State(self.bandit, start._replace(origin=self.origin if start.engine == self.engine else None))

    def snapshot(self, with_kept: bool = False) -> Snapshot:
        """It shares the policy and the stream, so keep other threads out for as long as those are read."""
        superseded = self.history.superseded()
        return Snapshot(
            policy=self.policy,
            engine=self.engine,
            seed=self.seed,
            seeded=self.seeded,
            half_life=self.half_life,
            pool=self.pool,
            constraints=self.constraints,
            engine_was_asked_for=self._engine_was_asked_for,
            reason=self.inference.reason,
            events=self.history.everything(),
            superseded=superseded if superseded.size else None,
            posterior=self.posterior.state(),
            origin=self.origin,
            kept=tuple((position, each.state()) for position, each in self.updater.kept if with_kept),
            engine_findings=self.posterior.findings,
            data_findings=self.data_findings,
            looks_taken=self.looks_taken,
            refreshed=(self.refreshed.rounds, self.refreshed.pulls),
            stream=self.learner.stream,
        )

    def __reduce__(self) -> tuple:
        with self.lock():
            if self._reopens_from:
                return State.opened, (self.bandit, self._reopens_from, self.journal, self.history.rounds)
            return State, (self.bandit, self.snapshot())

    def __deepcopy__(self, memo: dict) -> "State":
        """A copy is for trying things out, so it lives in memory."""
        with self.current():
            return State(*copy.deepcopy((self.bandit, self.snapshot()), memo))
