"""An agent's state, and its work on arguments that are already checked."""

import threading
from typing import Any

import numpy as np

from bayesband import policies
from bayesband.agent.history import History
from bayesband.errors import BayesbandError
from bayesband.inference.engines import Engine, choose_engine, make_posterior
from bayesband.inference.stream import Stream
from bayesband.information.assessment import Assessment
from bayesband.information.exact import REPORT_DRAWS, assess
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.observations import Observations
from bayesband.policies import acting

_ACTING, _DECIDING, _REPORTING, _REFINING = range(4)


class Learner:
    """A posterior, a policy and a history. Hold `lock` while using it. `state` is a stored posterior."""

    def __init__(
        self, bandit: Bandit, policy: Any, inference: str | Engine, entropy: int, state: dict | None = None
    ) -> None:
        self.bandit, self.problem, self.policy = bandit, problem_of(bandit), policies.make_policy(policy)
        self.engine, self.inference = choose_engine(self.problem, inference)
        self.entropy, self.stream = entropy, Stream(entropy, _ACTING)
        self.posterior = make_posterior(self.problem, self.engine, self.stream, state)
        self.history, self.lock = History(self.problem), threading.RLock()
        self._considered: tuple = (None,)
        self._refined: tuple = (None,)

    def add(self, seen: Observations) -> None:
        self.posterior.update(seen.rows(), self.stream)
        self.history.add(seen)

    def reporting(self, *key: int) -> Stream:
        """A stream for a report on this state, so that asking changes no later choice."""
        return Stream(self.entropy, _REPORTING, self.history.rounds, *key)

    def consider(self, context: np.ndarray, items: np.ndarray | None) -> tuple[Assessment, np.ndarray]:
        """The assessment of the open actions, and the policy's allocation over them."""
        key = self.history.rounds, context.tobytes(), None if items is None else items.tobytes()
        if self._considered[0] != key:
            stream, round_ = Stream(self.entropy, _DECIDING, key[0]), self.history.played() + 1
            found = acting.consider(self.policy, self.posterior, context, round_, stream, items=items)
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
        if self.inference.exact or not self.problem.actions.listed:
            return self.consider(context, None)[0]
        if self._refined[0] != (rounds := self.history.rounds):
            stream = Stream(self.entropy, _REFINING, rounds)
            self._refined = rounds, self.posterior.refined(REPORT_DRAWS, stream)
        return assess(self.posterior, context, self.reporting(), population=self._refined[1])

    def __reduce__(self) -> tuple:
        with self.lock:
            arguments = self.bandit, self.policy, self.engine, self.entropy, self.posterior.state()
            own = self.inference, self.stream, self.posterior.trouble, self.history.everything()
            return Learner, arguments, own

    def __setstate__(self, own: tuple) -> None:
        self.inference, self.stream, self.posterior.trouble, seen = own
        self.history.add(seen)
