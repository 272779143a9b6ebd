"""A live agent's whole state, and its work on arguments that are already checked."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from bayesband import interrupts
from bayesband.agent import streams
from bayesband.agent.checks.confounding import confounding
from bayesband.agent.checks.findings import Finding, of_the_fit
from bayesband.agent.checks.spread_of_sums import of_sums
from bayesband.agent.corrections import by_id
from bayesband.agent.history import History, Revision
from bayesband.agent.learner import Learner
from bayesband.agent.tracks import Filtering, Forgetting, Track
from bayesband.core.events import Event, Events
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Seed, Stream, root_seed
from bayesband.core.times import Duration
from bayesband.errors import BayesbandError, DataWarning, InferenceWarning
from bayesband.model.bandit import Bandit, problem_of
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.posteriors.engines import Engine, choose_engine, make_posterior

ACTING, DECIDING, REPORTING, REFINING, CHECKING, PREDICTING = range(6)
CHECKED_ROWS = 5000  # Of each arm.
RECENT = 0.5
"""The least weight of an event that a check of spread takes as a sample from the present θ."""


class Fit(NamedTuple):
    """The rows that were checked against the posterior, and what the checks of the history found."""

    rows: Rows
    findings: list[Finding]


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
    data_warnings
        What was suspect in the logs that were read: the latest of each kind.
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
    ) -> None:
        self.bandit = bandit
        self.problem = problem_of(bandit)
        self.policy = make_policy(policy)
        self.half_life = half_life
        self.engine, self.inference = choose_engine(self.problem, inference)
        self.engine_was_asked_for = inference != "auto"
        self._adopt_seed(seed, seeded)
        stream = Stream(seed, ACTING)
        self.track = self._track(make_posterior(self.problem, self.engine, stream, state))
        self.history = History(self.problem)
        self.learner = self.learner_of(self.track.posterior, stream)
        self.lock = threading.RLock()
        self.current: AbstractContextManager = self.lock
        self.data_warnings: dict[str, str] = {}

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
        learner.pools_twins = self.track.is_timeless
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
        return Stream(self.seed, purpose, self.history.rounds, *key)

    def memo(self) -> dict:
        """For what holds until the history next changes."""
        if self._memo[0] != self.history.rounds:
            self._memo = self.history.rounds, {}
        return self._memo[1]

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

    def doubts(self) -> list[Finding]:
        """About the history itself."""
        return [Finding(kind, text) for kind, text in self.data_warnings.items()]

    def checkpoint(self) -> Any:
        return self.track.checkpoint(), self.history.checkpoint()

    def roll_back(self, checkpoint: Any) -> None:
        with interrupts.held():
            self.track.roll_back(checkpoint[0])
            self.history.roll_back(checkpoint[1])
            self.follow_the_track()

    def revise(self, revision: Revision) -> None:
        """Change the history and the posterior: both or, after any error or interrupt, neither."""
        added, retracted, corrected = revision
        for times in filter(None, (added.when, corrected.when)):
            times.require_like(self.history.latest)
        checkpoint = self.checkpoint()
        try:
            self.history.revise(revision)
            if retracted.size:
                self.track.revise(revision, self.history, self.learner.stream)
            elif added.size:
                self.track.learn(added, self.history, self.learner.stream)
            self.follow_the_track()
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

    def _correction(self, event: Event) -> Revision:
        return by_id(self.history, Events.of([event], self.problem.actions))

    def resume(self, events: Events) -> None:
        """Take on the history of the stored posterior that it was made with."""
        self.history.add(events)
        self.track.resume(events)

    def blank(self, engine: Engine | None = None) -> "Experiment":
        """One like it that has seen nothing, and plays Thompson sampling."""
        return Experiment(self.bandit, "thompson", engine or self.engine, self.seed, half_life=self.half_life)

    def fit(self) -> Fit:
        """The checks of the history against the posterior."""
        memo = self.memo()
        if "fit" not in memo:
            memo["fit"] = self._new_fit(self.stream(CHECKING))
        return memo["fit"]

    def _new_fit(self, stream: Stream) -> Fit:
        is_plain = self.track.is_timeless and not (self.history.has_dates or self.history.hides_pulls)
        events = self.history.nothing() if is_plain else self.history.everything()
        weights = self.track.weights(events)
        if weights is None:
            checked = self.history.sample(CHECKED_ROWS, stream.rng)
            own = self.problem.observed
            shares = np.ones(checked.size)
        else:
            heaviest = np.argsort(-weights, kind="stable")[
                : min(CHECKED_ROWS, np.count_nonzero(weights > 1e-3))
            ]
            checked = events.take(heaviest)
            own = self.problem.observed.emptied()
            shares = weights[heaviest]
        rows = Rows.joined([own, checked.rows(shares)]).distinct()
        is_sum = checked.hides_its_pulls
        pulls = (
            Rows.joined([own, checked.take(~is_sum).rows(shares[~is_sum])]).distinct()
            if is_sum.any()
            else rows
        )
        findings = of_the_fit(self.posterior, pulls, self.engine.is_exact, stream)
        if (is_recent := is_sum & (shares >= RECENT)).any():
            texts = of_sums(self.posterior, checked.take(is_recent), stream) or ()
            findings += [Finding("fit", text, InferenceWarning) for text in texts]
        if text := confounding(self.posterior, events, weights, stream):
            findings.append(Finding("time", text, DataWarning))
        return Fit(rows, findings)

    def __reduce__(self) -> tuple:
        with self.current:
            state = self.posterior.state()
            arguments = self.bandit, self.policy, self.engine, self.seed, state, self.seeded, self.half_life
            own = {
                "inference": self.inference,
                "engine_was_asked_for": self.engine_was_asked_for,
                "data_warnings": self.data_warnings,
            }
            return (
                Experiment,
                arguments,
                (own, self.learner.stream, self.posterior.warning, self.history.everything()),
            )

    def __setstate__(self, state: tuple) -> None:
        own, stream, self.posterior.warning, events = state
        vars(self).update(own)
        self.learner.use(stream)
        self.resume(events)
