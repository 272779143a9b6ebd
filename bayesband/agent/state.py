"""A live agent's whole state, and the one way in which it changes."""

import copy
import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from bayesband.agent import streams
from bayesband.agent.learner import Learner
from bayesband.agent.updating import Filter, Forgetting, Updater
from bayesband.core.events import Event
from bayesband.core.finding import distinct
from bayesband.core.posterior import Posterior
from bayesband.core.times import Moment
from bayesband.errors import BayesbandError
from bayesband.history.history import Change, History, Revision
from bayesband.history.revisions import of_one_round
from bayesband.model.bandit import Bandit, problem_of
from bayesband.numerics import interrupts
from bayesband.numerics.stream import ACTING, DECIDING, Seed, Stream, root_seed
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.posteriors.adjusted import Adjustment
from bayesband.posteriors.engines import Engine, choose_engine, make_posterior
from bayesband.storage.journal import Journal
from bayesband.storage.saved import Snapshot

_GROWTH = 0.1  # Of the pulls, after which choices allow for the strata afresh.
_GROWTH_BY_BATCHES = 0.01
_LEAST_PULLS = 100  # Single ones, between two refreshes.


class Refresh(NamedTuple):
    """The history that choices allow for strata by, as its rounds and pulls; and what it gives, once worked out."""

    rounds: int = 0
    pulls: float = 0.0
    is_worked_out: bool = False
    adjustment: Adjustment | None = None


class State:
    """A learner with its history. Hold `current` while using it, and write to it with ``journal.append``.

    Attributes
    ----------
    lock, current
        Both keep other threads out. On entering `current`, one that is shared also takes in what others have added.
    is_timeless
        Whether the order and the times of the events leave the posterior as it is.
    data_findings
        What was suspect in the data as they were read.
    may_adjust
        False where choices are known to need no adjustment for strata.
    """

    def __init__(self, bandit: Bandit, start: Snapshot, journal: Journal | None = None) -> None:
        if not isinstance(start.pool, bool):
            raise BayesbandError(f"pool={start.pool!r} must be True or False")
        self.bandit = bandit
        self.problem = problem_of(bandit)
        self.policy = make_policy(start.policy)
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
        self.updater = self._updater(make_posterior(self.problem, self.engine, stream, start.posterior))
        self.is_timeless = self.updater.is_timeless
        self.history = History(self.problem)
        self.learner = self.learner_of(self.posterior, start.stream or stream)
        self._take_on(start)

        self.lock = threading.RLock()
        self.journal = journal or Journal()
        self.current = self.journal.current(self)
        self._reopens_from = None
        if opening := self.journal.enrol(self.problem, self.half_life):
            self._reopens_from = start
            self.reseed(Stream(self.seed, opening).rng)
            self.seeded = start.seeded
            self.journal.refresh(self)
        # Last, since a fork needs the state whole.
        streams.reseed_after_fork(self, bool(opening) or not self.seeded)

    def _updater(self, posterior: Posterior) -> Updater:
        fresh = functools.partial(make_posterior, self.problem, self.engine)
        if self.half_life is None:
            return (Filter if self.problem.drift else Updater)(posterior, fresh)
        if self.problem.drift:
            raise BayesbandError(
                "this bandit's drift= already says how old events fade, so leave half_life= out"
            )
        return Forgetting(posterior, fresh, self.half_life)

    def _take_on(self, start: Snapshot) -> None:
        """The history that it starts with. The policy is not told, since a copy of one already knows."""
        events = start.events or self.history.nothing()
        self.history.add(events)
        if start.posterior is not None:
            self.posterior.findings = start.engine_findings
            self.updater.resume(events)
        elif events.size:
            self.problem.require_pull()
            self.updater.learn(events, self.history, self.learner.stream)
            self._follow_the_updater()
        self.refresh_strata(start.refreshed and Refresh(*start.refreshed))

    def apply(self, change: Change) -> None:
        """Change the history and the posterior: both or, after any error or interrupt, neither.

        A single `Event` is for a state that `is_timeless`. It takes a short cut, which makes no table, unless it
        corrects another.
        """
        history = self.history
        last = history.last
        checkpoint = self.checkpoint()
        try:
            if isinstance(change, Event):
                if (change.id != "" or change.time) and not history.is_followed_by(change):
                    return self._revise(of_one_round(history, change))
                self.learner.learn((change,))
                if history.last or self.refreshed.pulls:
                    self._refresh_strata_if_due(last)
            elif isinstance(change, Revision):
                self._revise(change)
            else:
                self.data_findings = distinct([*change, *self.data_findings])
        except BaseException:
            self.roll_back(checkpoint)
            raise

    def _revise(self, revision: Revision) -> None:
        added, retracted, corrected = revision
        history = self.history
        for times in filter(None, (added.when, corrected.when)):
            times.require_like(history.latest)
        last = history.last
        history.revise(revision)
        if retracted.size:
            self.updater.revise(revision, history, self.learner.stream)
        elif added.size:
            self.updater.learn(added, history, self.learner.stream)
        self._follow_the_updater()
        if retracted.size > len(self.problem.arms) or retracted.has_counts:
            self.refresh_strata()
        elif history.is_stratified:
            self._refresh_strata_if_due(last, is_batch=added.size > 1 or added.has_counts)
        self.learner.tell_the_policy(added)

    def require_fit(self, revision: Revision) -> Revision:
        """Refuse a user's change that lacks times which are needed, or that has too many strata."""
        self.updater.require_times(revision.added)
        self.history.require_room(revision)
        return revision

    def checkpoint(self) -> tuple:
        """What `roll_back` needs, cheaply."""
        updater = self.updater
        posterior = updater.posterior
        attributes = None if self.is_timeless else vars(updater).copy()
        return (
            posterior,
            posterior.checkpoint(),
            attributes,
            self.history.checkpoint(),
            self.refreshed,
            self.data_findings,
        )

    def roll_back(self, checkpoint: tuple) -> None:
        with interrupts.held():
            posterior, of_the_posterior, attributes, history, refreshed, self.data_findings = checkpoint
            vars(self.updater).update(attributes or {}, posterior=posterior)
            posterior.roll_back(of_the_posterior)
            self.history.roll_back(history)
            self.refresh_strata(refreshed)
            self._follow_the_updater()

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
        streams.reseed_after_fork(self, not self.seeded)
        self._memo = -1, {}
        self.learner.use(self.stream(ACTING))
        self.journal.due = 0.0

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
        return State(
            self.bandit,
            Snapshot("thompson", engine or self.engine, self.seed, True, self.half_life, self.pool),
        )

    def snapshot(self) -> Snapshot:
        """It shares the policy and the stream, so keep other threads out for as long as those are read."""
        with self.current:
            return Snapshot(
                policy=self.policy,
                engine=self.engine,
                seed=self.seed,
                seeded=self.seeded,
                half_life=self.half_life,
                pool=self.pool,
                engine_was_asked_for=self._engine_was_asked_for,
                reason=self.inference.reason,
                events=self.history.everything(),
                posterior=self.posterior.state(),
                engine_findings=self.posterior.findings,
                data_findings=self.data_findings,
                refreshed=(self.refreshed.rounds, self.refreshed.pulls),
                stream=self.learner.stream,
            )

    def __reduce__(self) -> tuple:
        if start := self._reopens_from:
            return State, (
                self.bandit,
                start if start.seeded else start._replace(seed=root_seed(None)),
                self.journal,
            )
        return State, (self.bandit, self.snapshot())

    def __deepcopy__(self, memo: dict) -> "State":
        """A copy is for trying things out, so it lives in memory."""
        return State(*copy.deepcopy((self.bandit, self.snapshot()), memo))
