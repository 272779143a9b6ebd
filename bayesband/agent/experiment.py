"""A live agent's whole state, and its work on arguments that are already checked."""

import threading
from typing import Any, NamedTuple

import numpy as np

from bayesband import interrupts
from bayesband.agent import checks, streams
from bayesband.agent.history import History
from bayesband.agent.learner import Learner
from bayesband.core.actions import Actions, Listed
from bayesband.core.events import Event, Events
from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.core.stream import Seed, Stream, root_seed
from bayesband.errors import BayesbandError
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.sharing import shares_across_contexts
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.posteriors.engines import Engine, choose_engine, make_posterior

_ACTING, _DECIDING, _REPORTING, _REFINING, _CHECKING = range(5)
_CHECKED_ROWS = 5000  # Of each arm.


class _Refined(NamedTuple):
    """The draws behind reports after this many rounds, and what the engine warned of in making them."""

    rounds: int
    population: Population
    warning: str


class _Fit(NamedTuple):
    """The rows that were checked against the posterior after this many rounds, and what that found."""

    rounds: int
    rows: Rows
    findings: list[checks.Finding]


class Experiment:
    """A learner with its history. Hold `lock` while using it. `state` is a stored posterior.

    Attributes
    ----------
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
    ) -> None:
        self.bandit = bandit
        self.problem = problem_of(bandit)
        self.policy = make_policy(policy)
        self.engine, self.inference = choose_engine(self.problem, inference)
        self.engine_was_asked_for = inference != "auto"
        self._adopt_seed(seed, seeded)
        stream = Stream(seed, _ACTING)
        self.posterior = make_posterior(self.problem, self.engine, stream, state)
        self.history = History(self.problem)
        self.learner = Learner(
            self.posterior,
            self.problem.actions,
            strategy_of(self.policy),
            self.history,
            stream,
            self._deciding,
        )
        self.lock = threading.RLock()
        self.data_warnings: dict[str, str] = {}

    def _adopt_seed(self, seed: int, seeded: bool) -> None:
        self.seed = seed
        self.seeded = seeded
        if seeded:
            streams.UNSEEDED.discard(self)
        else:
            streams.UNSEEDED.add(self)
        self._refined: _Refined | None = None
        self._fit: _Fit | None = None

    def reseed(self, seed: Seed) -> None:
        """Start another stream. With one seed it still differs as the history grows."""
        self._adopt_seed(root_seed(seed), seed is not None)
        self.learner.use(Stream(self.seed, _ACTING, self.history.rounds))

    def _deciding(self) -> Stream:
        """It is keyed by the round, so that asking for an allocation changes no later choice."""
        return Stream(self.seed, _DECIDING, self.history.rounds)

    def reporting(self, *key: int) -> Stream:
        """The same, for a report."""
        return Stream(self.seed, _REPORTING, self.history.rounds, *key)

    def add(self, events: Events) -> None:
        """Update the posterior and the history: both or, after any error or interrupt, neither."""
        posterior = self.posterior.checkpoint()
        history = self.history.checkpoint()
        try:
            self.learner.learn_table(events)
        except BaseException:
            self._roll_back(posterior, history)
            raise

    def add_event(self, event: Event) -> None:
        """As `add`, for one round."""
        posterior = self.posterior.checkpoint()
        history = self.history.checkpoint()
        try:
            self.learner.learn((event,))
        except BaseException:
            self._roll_back(posterior, history)
            raise

    def _roll_back(self, posterior: Any, history: Any) -> None:
        with interrupts.held():
            self.posterior.roll_back(posterior)
            self.history.roll_back(history)

    def choose_with_chances(
        self, actions: Actions, contexts: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A stack of actions, at one context or at one for each, drawn from the allocation that gives their chances."""
        learner = self.learner
        if not (isinstance(actions, Listed) or learner.policy.needs_belief):
            raise BayesbandError(
                "with this many sets the chance of one is unknown; allocation() gives each item's"
            )
        each = count // len(contexts)
        drawn = [
            learner.allocate(actions, context[None]).draw(each, learner.stream.rng) for context in contexts
        ]
        chosen, chances = map(np.concatenate, zip(*drawn, strict=True))
        return chosen, chances

    def inclusion(self, actions: Actions, context: np.ndarray) -> np.ndarray:
        """The chance that each arm is played."""
        return self.learner.policy.inclusion(self.learner.allocate(actions, context))

    def best_assessment(self, context: np.ndarray) -> Assessment:
        """For a report, which can wait for more draws than a decision does."""
        actions = self.problem.actions
        if self.engine.is_exact or not isinstance(actions, Listed):
            return self.learner.allocate(actions, context).assessment
        rounds = self.history.rounds
        if self._refined is None or self._refined.rounds != rounds:
            twin = self.posterior.copy()
            twin.warning = ""
            population = twin.refined(REPORT_DRAWS, Stream(self.seed, _REFINING, rounds))
            self._refined = _Refined(rounds, population, twin.warning)
        return assess(self.posterior, actions, context, self.reporting(), population=self._refined.population)

    def findings(
        self, context: np.ndarray | None, assessment: Assessment | None = None
    ) -> list[checks.Finding]:
        """What is in doubt about the posterior; and, given a context, about the mean rewards there."""
        rounds = self.history.rounds
        if self._fit is None or self._fit.rounds != rounds:
            stream = Stream(self.seed, _CHECKING, rounds)
            rows = self.history.sample(_CHECKED_ROWS, stream.rng)
            self._fit = _Fit(
                rounds, rows, checks.of_the_fit(self.posterior, rows, self.engine.is_exact, stream)
            )
        warning = self._refined.warning if self._refined and self._refined.rounds == rounds else ""
        found = checks.of_the_model(self.problem)
        found += checks.of_the_engine(warning or self.posterior.warning)
        found += [checks.Finding(kind, text) for kind, text in self.data_warnings.items()]
        found += self._fit.findings
        if context is not None:
            stream = self.reporting(3)
            found += checks.of_the_mean(
                self.problem, self.posterior, self._fit.rows, context, assessment, stream
            )
        return found

    def objection(self, action: int, assessment: Assessment, context: np.ndarray) -> str:
        """Why a rule that is met should still not stop on a candidate, or nothing."""
        is_approximate = self.problem.reward.expected.is_approximate
        if is_approximate and assessment.regret[action] > assessment.regret.min():
            return "is usually best, but rare simulated outcomes give another the higher mean"
        for arm in assessment.actions.played(assessment.candidates.every[action]) if context.size else ():
            seen = self.history.contexts_of(arm)
            if not (
                (seen == context).all(axis=1).any()
                or shares_across_contexts(self.problem, arm, context, seen)
            ):
                return "has no pulls in this context, so it leads there by its prior alone"
        return ""

    def __reduce__(self) -> tuple:
        with self.lock:
            arguments = self.bandit, self.policy, self.engine, self.seed, self.posterior.state(), self.seeded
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
        self.history.add(events)
