"""A live agent's whole state, and its work on arguments that are already checked."""

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from bayesband.agent import streams
from bayesband.agent.learner import Learner
from bayesband.agent.tracks import Filtering, Forgetting, Track
from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding, distinct
from bayesband.core.posterior import Posterior
from bayesband.core.times import Duration, Times
from bayesband.errors import BayesbandError
from bayesband.history.history import History, Revision
from bayesband.history.revisions import by_id
from bayesband.model.bandit import Bandit, problem_of
from bayesband.numerics import interrupts
from bayesband.numerics.stream import Seed, Stream, root_seed
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.posteriors.adjusted import Adjustment
from bayesband.posteriors.engines import Engine, choose_engine, make_posterior

ACTING, DECIDING, REPORTING, REFINING, CHECKING, PREDICTING = range(6)
_GROWTH = 0.1  # Of the pulls, after which choices allow for the strata afresh.
_GROWTH_BY_BATCHES = 0.01
_LEAST_PULLS = 100  # Single ones, between two refreshes.


class Refresh(NamedTuple):
    """The history that choices allow for strata by, as its rounds and pulls; and what it gives, once worked out."""

    rounds: int = 0
    pulls: float = 0.0
    is_worked_out: bool = False
    adjustment: Adjustment | None = None


class Experiment:
    """A learner with its history. Hold `current` while using it. `state` is a stored posterior.

    Attributes
    ----------
    lock, current
        Both keep other threads out. On entering `current`, one that is shared also takes in what others have added.
    seed, seeded
        The root of all its streams, and whether the user gave one.
    engine_was_asked_for
        False if "auto" chose it.
    data_findings
        What was suspect in the data as they were read.
    pool, may_adjust
        Whether never to adjust for strata; and False where choices are known to need no adjustment.
    """

    def __init__(
        self,
        bandit: Bandit,
        policy: Any,
        inference: str | Engine,
        seed: int,
        state: dict | None = None,
        seeded: bool = True,
        half_life: Duration | None = None,
        pool: bool = False,
    ) -> None:
        if not isinstance(pool, bool):
            raise BayesbandError(f"pool={pool!r} must be True or False")
        self.pool = pool
        self.bandit = bandit
        self.problem = problem_of(bandit)
        self.policy = make_policy(policy)
        self.half_life = half_life
        self.engine, self.inference = choose_engine(self.problem, inference)
        self.engine_was_asked_for = inference != "auto"
        self.refreshed = Refresh()
        self.may_adjust = False
        self._adopt_seed(seed, seeded)
        stream = Stream(seed, ACTING)
        self.track = self._track(make_posterior(self.problem, self.engine, stream, state))
        self.history = History(self.problem)
        self.learner = self.learner_of(self.track.posterior, stream)
        self.lock = threading.RLock()
        self.current: AbstractContextManager = self.lock
        self.data_findings: tuple[Finding, ...] = ()

    def _track(self, posterior: Posterior) -> Track:
        fresh = functools.partial(make_posterior, self.problem, self.engine)
        if self.half_life is None:
            return (Filtering if self.problem.drift else Track)(posterior, fresh)
        if self.problem.drift:
            raise BayesbandError(
                "this bandit's drift= already says how old events fade, so leave half_life= out"
            )
        return Forgetting(posterior, fresh, self.half_life)

    def learner_of(self, posterior: Posterior, stream: Stream) -> Learner:
        deciding = functools.partial(self.stream, DECIDING)
        learner = Learner(
            posterior, self.problem.actions, strategy_of(self.policy), self.history, stream, deciding
        )
        learner.pools_exchangeable_arms = self.track.is_timeless
        return learner

    @property
    def posterior(self) -> Posterior:
        return self.track.posterior

    def _adopt_seed(self, seed: int, seeded: bool) -> None:
        self.seed = seed
        self.seeded = seeded
        streams.reseed_after_fork(self, not seeded)
        self._memo: tuple[int, dict] = -1, {}

    def reseed(self, seed: Seed) -> None:
        """Start another stream. With one seed it still differs as the history grows."""
        self._adopt_seed(root_seed(seed), seed is not None)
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

    def refresh_strata(self, refresh: Refresh | None = None) -> None:
        """Let choices allow for the strata of the history so far, or of an earlier one."""
        if not self.history.is_stratified:
            refresh = Refresh()
        self.refreshed = refresh or Refresh(self.history.rounds, float(self.history.pulls().sum()))
        self.may_adjust = not self.pool and self.history.is_stratified

    def _refresh_strata_if_due(self, revision: Revision, latest: Times | None) -> None:
        """That takes a pass over the history, so single pulls wait for a new day, or for the history to grow."""
        pulls = self.history.pulls().sum()
        growth = pulls - self.refreshed.pulls
        now = self.history.latest
        added, retracted, _ = revision
        is_due = growth >= _LEAST_PULLS and (growth >= _GROWTH * pulls or _day(now) != _day(latest))
        is_batch = added.size > 1 or added.has_counts
        is_restated = retracted.size and (retracted.size > len(self.problem.arms) or retracted.has_counts)
        if is_due or is_restated or (is_batch and growth >= _GROWTH_BY_BATCHES * pulls):
            self.refresh_strata()

    def add(self, events: Events) -> None:
        self.revise(Revision.adding(events))

    def change(self, make: Callable[[], Revision]) -> Revision:
        """Make a user's change. `make` works it out from the history, and is called again if that has moved on."""
        revision = make()
        self.revise(revision)
        return revision

    def refresh(self) -> None:
        """Take in what others have added, if any can."""

    def close(self) -> None:
        """Let go of any connection."""

    def note(self, findings: list[Finding]) -> None:
        """Keep what is suspect in data that it has just taken in."""
        self.data_findings = distinct([*findings, *self.data_findings])

    def findings(self) -> tuple[Finding, ...]:
        """About the history itself."""
        return self.data_findings

    def checkpoint(self) -> Any:
        return self.track.checkpoint(), self.history.checkpoint(), self.refreshed

    def roll_back(self, checkpoint: Any) -> None:
        with interrupts.held():
            self.track.roll_back(checkpoint[0])
            self.history.roll_back(checkpoint[1])
            self.refresh_strata(checkpoint[2])
            self.follow_the_track()

    def revise(self, revision: Revision) -> None:
        """Change the history and the posterior: both or, after any error or interrupt, neither."""
        added, retracted, corrected = revision
        for times in filter(None, (added.when, corrected.when)):
            times.require_like(self.history.latest)
        checkpoint = self.checkpoint()
        latest = self.history.latest
        try:
            self.history.revise(revision)
            if retracted.size:
                self.track.revise(revision, self.history, self.learner.stream)
            elif added.size:
                self.track.learn(added, self.history, self.learner.stream)
            self.follow_the_track()
            if self.history.is_stratified:
                self._refresh_strata_if_due(revision, latest)
            self.learner.tell_the_policy(added)
        except BaseException:
            self.roll_back(checkpoint)
            raise

    def follow_the_track(self) -> None:
        self.learner.posterior = self.track.posterior
        self.learner.use(self.learner.stream)
        self._memo = -1, {}

    def add_event(self, event: Event) -> None:
        """As `add`, for one round of a track that is timeless."""
        if event.id != "" and self.history.has_id(event.id):
            return self.revise(self._correction(event))
        learner = self.learner
        posterior = learner.posterior.checkpoint()
        history = self.history.checkpoint()
        try:
            learner.learn((event,))
        except BaseException:
            with interrupts.held():
                learner.posterior.roll_back(posterior)
                self.history.roll_back(history)
            raise
        if (
            self.refreshed.pulls
            and self.history.rounds - self.refreshed.rounds >= _GROWTH * self.refreshed.pulls
        ):
            self.refresh_strata()

    def _correction(self, event: Event) -> Revision:
        return by_id(self.history, Events.of([event], self.problem.actions))

    def resume(self, events: Events, refresh: Refresh | None = None) -> None:
        """Take on the history of the stored posterior that it was made with."""
        self.history.add(events)
        self.track.resume(events)
        self.refresh_strata(refresh)

    def blank(self, engine: Engine | None = None) -> "Experiment":
        """One like it that has seen nothing, and plays Thompson sampling."""
        return Experiment(
            self.bandit,
            "thompson",
            engine or self.engine,
            self.seed,
            half_life=self.half_life,
            pool=self.pool,
        )

    def __reduce__(self) -> tuple:
        with self.current:
            state = self.posterior.state()
            arguments = (
                self.bandit,
                self.policy,
                self.engine,
                self.seed,
                state,
                self.seeded,
                self.half_life,
                self.pool,
            )
            own = {
                "inference": self.inference,
                "engine_was_asked_for": self.engine_was_asked_for,
                "data_findings": self.data_findings,
            }
            return (
                Experiment,
                arguments,
                (
                    own,
                    self.learner.stream,
                    self.posterior.findings,
                    self.history.everything(),
                    self.refreshed[:2],
                ),
            )

    def __setstate__(self, state: tuple) -> None:
        own, stream, self.posterior.findings, events, refreshed = state
        vars(self).update(own)
        self.learner.use(stream)
        self.resume(events, Refresh(*refreshed))


def _day(time: Times | None) -> Any:
    return time.local[0].astype("M8[D]") if time and time.are_dates else None
