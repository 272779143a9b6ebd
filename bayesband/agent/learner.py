"""An agent's state, and its work on arguments that are already checked."""

import threading
from typing import Any

import numpy as np

from bayesband import interrupts, policies
from bayesband.agent import checks, streams
from bayesband.agent.history import History
from bayesband.errors import BayesbandError
from bayesband.inference.engines import Engine, choose_engine, make_posterior
from bayesband.inference.stream import Seed, Stream, entropy_of
from bayesband.information.assessment import Assessment
from bayesband.information.exact import REPORT_DRAWS, assess
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.observations import Observations
from bayesband.model.sharing import shares_across_contexts
from bayesband.policies import acting

_ACTING, _DECIDING, _REPORTING, _REFINING, _CHECKING = range(5)
_CHECKED_ROWS = 5000  # Of each arm.


class Learner:
    """A posterior, a policy and a history. Hold `lock` while using it. `state` is a stored posterior."""

    def __init__(
        self,
        bandit: Bandit,
        policy: Any,
        inference: str | Engine,
        entropy: int,
        state: dict | None = None,
        seeded: bool = True,
    ) -> None:
        self.bandit, self.problem, self.policy = bandit, problem_of(bandit), policies.make_policy(policy)
        self.engine, self.inference = choose_engine(self.problem, inference)
        self._use_stream(Stream(entropy, _ACTING), entropy, seeded)
        self.posterior = make_posterior(self.problem, self.engine, self.stream, state)
        self.history, self.lock = History(self.problem), threading.RLock()
        self.data_warnings: dict[str, str] = {}
        """What was suspect in the logs that were read: the latest of each kind."""

    def _use_stream(self, stream: Stream, entropy: int, seeded: bool) -> None:
        self.stream = stream
        self.entropy = entropy
        self.seeded = seeded
        (streams.UNSEEDED.discard if seeded else streams.UNSEEDED.add)(self)
        self._considered: tuple = (None,)
        self._refined: tuple = (None,)
        self._fit: tuple = (None,)

    def reseed(self, seed: Seed) -> None:
        """Start another stream. With one seed it still differs as the history grows."""
        entropy = entropy_of(seed)
        self._use_stream(Stream(entropy, _ACTING, self.history.rounds), entropy, seed is not None)

    def add(self, seen: Observations) -> None:
        """Update the posterior and the history: both or, after any error or interrupt, neither."""
        before = self.posterior.checkpoint(), self.history.checkpoint()
        try:
            self.posterior.update(seen.rows(), self.stream)
            self.history.add(seen)
        except BaseException:
            self._roll_back(*before)
            raise

    def add_pull(self, arm: int, value: float, context: np.ndarray) -> None:
        """As `add`, for one scalar outcome."""
        before = self.posterior.checkpoint(), self.history.checkpoint()
        try:
            self.posterior.observe(arm, value, context, self.stream)
            self.history.add_pull(arm, value, context)
        except BaseException:
            self._roll_back(*before)
            raise

    def _roll_back(self, posterior: Any, history: Any) -> None:
        with interrupts.held():
            self.posterior.roll_back(posterior)
            self.history.roll_back(history)

    def reporting(self, *key: int) -> Stream:
        """A stream for a report on this state, so that asking changes no later choice."""
        return Stream(self.entropy, _REPORTING, self.history.rounds, *key)

    def consider(self, context: np.ndarray, items: np.ndarray | None) -> tuple[Assessment, np.ndarray]:
        """The assessment of the open actions, and the policy's allocation over them."""
        key = self.history.rounds, context.tobytes(), None if items is None else items.tobytes()
        if self._considered[0] != key:
            stream, round_ = Stream(self.entropy, _DECIDING, key[0]), self.history.played() + 1
            found = acting.consider(
                self.policy, self.posterior, context, round_, stream, self.history.records, items=items
            )
            self._considered = key, *found
        return self._considered[1:]

    def choose(
        self, contexts: np.ndarray, items: np.ndarray | None, count: int, with_chances: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions among `items`, or masks over them, at one context or one for each; and their chances."""
        if not count or not (acting.needs_belief(self.policy) or with_chances):
            return acting.play_directly(
                self.policy, self.posterior, contexts, items, count, self.stream
            ), np.empty(0)
        chosen, chances = [], []
        for context in contexts:
            assessment, allocation = self.consider(context[None], items)
            if not (assessment.actions.listed or acting.needs_belief(self.policy)):
                raise BayesbandError(
                    "with this many sets the chance of one is unknown; allocation() gives each item's"
                )
            drawn = self.stream.rng.choice(len(allocation), count // len(contexts), p=allocation)
            chosen.append(drawn if assessment.sets is None else assessment.sets[drawn])
            chances.append(allocation[drawn])
        return np.concatenate(chosen), np.concatenate(chances)

    def shares(self, context: np.ndarray, items: np.ndarray | None = None) -> np.ndarray:
        """The chance that each open item is played."""
        return acting.by_item(self.policy, *self.consider(context, items))

    def best_assessment(self, context: np.ndarray) -> Assessment:
        """For a report, which can wait for more draws than a decision does."""
        if self.engine.is_exact or not self.problem.actions.listed:
            return self.consider(context, None)[0]
        if self._refined[0] != (rounds := self.history.rounds):
            twin = self.posterior.copy()
            twin.trouble = ""
            population = twin.refined(REPORT_DRAWS, Stream(self.entropy, _REFINING, rounds))
            self._refined = rounds, population, twin.trouble
        return assess(self.posterior, context, self.reporting(), population=self._refined[1])

    def findings(
        self, context: np.ndarray | None, assessment: Assessment | None = None
    ) -> list[checks.Finding]:
        """What is in doubt about the posterior; and, given a context, about the mean rewards there."""
        rounds = self.history.rounds
        if self._fit[0] != rounds:
            stream = Stream(self.entropy, _CHECKING, rounds)
            rows = self.history.sample(_CHECKED_ROWS, stream.rng)
            self._fit = rounds, rows, checks.of_the_fit(self.posterior, rows, self.engine.is_exact, stream)
        _, rows, of_the_fit = self._fit
        trouble = self._refined[2] if self._refined[0] == rounds else ""
        found = [*checks.of_the_model(self.problem), *checks.of_the_engine(trouble or self.posterior.trouble)]
        found += [checks.Finding(kind, text) for kind, text in self.data_warnings.items()]
        found += of_the_fit
        if context is not None:
            found += checks.of_the_mean(self.posterior, rows, context, assessment, self.reporting(3))
        return found

    def objection(self, action: int, assessment: Assessment, context: np.ndarray) -> str:
        """Why a rule that is met should still not stop on an action, or nothing."""
        if (
            self.problem.reward.expected.is_approximate
            and assessment.regret[action] > assessment.regret.min()
        ):
            return "is usually best, but rare simulated outcomes give another the higher mean"
        members = [action] if assessment.sets is None else np.flatnonzero(assessment.sets[action]).tolist()
        for arm in members if context.size else ():
            seen = self.history.contexts_of(arm)
            if not (
                (seen == context).all(axis=1).any()
                or shares_across_contexts(self.problem, arm, context, seen)
            ):
                return "has no pulls in this context, so it leads there by its prior alone"
        return ""

    def __reduce__(self) -> tuple:
        with self.lock:
            arguments = (
                self.bandit,
                self.policy,
                self.engine,
                self.entropy,
                self.posterior.state(),
                self.seeded,
            )
            own = (
                self.inference,
                self.stream,
                self.posterior.trouble,
                self.data_warnings,
                self.history.everything(),
            )
            return Learner, arguments, own

    def __setstate__(self, own: tuple) -> None:
        self.inference, self.stream, self.posterior.trouble, self.data_warnings, seen = own
        self.history.add(seen)
