"""A posterior and a policy. A live agent and a simulated run both choose and learn through this."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.events import Event, Events
from bayesband.core.model import Model
from bayesband.core.policy import Choice, Feedback
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.history.rewards import shows_rewards, waiting_rounds
from bayesband.information.assess import assess
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief
from bayesband.numerics.stream import Stream
from bayesband.policies.base import Allocation, Strategy
from bayesband.posteriors.view import View


class Memory(Protocol):
    """What a learner keeps of its events: a live agent keeps them all, and a simulated run a tally."""

    model: Any

    @property
    def rounds(self) -> int:
        """It rises whenever the learner has had a chance to learn."""

    def played(self) -> int:
        """The number of rounds played so far, with each trial of a count as one."""

    def exchangeable(self) -> np.ndarray:
        """A number for each arm, shared by arms that the posterior provably cannot tell apart."""

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        """How often each arm has been seen, and the total of its signed rewards."""

    def add_event(self, event: Event) -> None: ...

    def add(self, events: Events) -> None: ...


class Learner:
    """`stream` serves choices and updates. `deciding` gives the stream for the draws behind an allocation.

    `pools_exchangeable_arms` is False where arms with the same outcomes may still differ, as by their order.
    """

    pools_exchangeable_arms = True
    draws: int | None = None  # Behind an allocation, if not the usual number.

    def __init__(
        self,
        posterior: Posterior,
        actions: Actions,
        policy: Strategy,
        memory: Memory,
        stream: Stream,
        deciding: Callable[[], Stream],
        precise: bool = True,
    ) -> None:
        policy.require_fit(memory.model, actions)
        self.posterior = posterior
        self.actions = actions
        self.policy = policy
        self.memory = memory
        self._deciding = deciding
        self._precise = precise
        self.observers = policy.observers()
        self.use(stream)

    def use(self, stream: Stream) -> None:
        """Carry on with this stream, and forget the allocation that was worked out."""
        self.stream = stream
        self._allocated_for: tuple | None = None

    def choose(self, context: np.ndarray) -> Choice:
        return self.policy.choose(self, self.actions, context)

    def learn(self, events: Sequence[Event]) -> None:
        """Take in the rounds that have arrived."""
        if len(events) == 1 and not self.observers:
            self.posterior.observe(events[0], self.stream)
            self.memory.add_event(events[0])
        elif events:
            table = Events.of(events, self.actions)
            self.posterior.update(table, self.stream)
            self.memory.add(table)
            self.tell_the_policy(table)

    def add_parts(self, earlier: Sequence[Event], events: Sequence[Event]) -> None:
        """Take in more of the outcomes of rounds that it has seen as `earlier`."""
        old, new = (Events.of(each, self.actions) for each in (earlier, events))
        self.posterior.add_parts(old.rows(), new.rows(), self.stream)
        self.memory.add(Events.of_rows(Rows.joined([new.rows(), old.rows().scaled(-1.0)])))
        self.tell_the_policy(new, old)

    def tell_the_policy(self, events: Events, earlier: Events | None = None) -> None:
        """Of each round, once its reward is known. These rounds may have been seen in part, as `earlier`."""
        if not self.observers:
            return
        model = self.posterior.model
        is_due = ~waiting_rounds(model, events)
        if earlier is not None:
            is_due &= np.isin(events.rounds, earlier.rounds[waiting_rounds(model, earlier)])
        for one_round in events.take(is_due).by_round():
            if not one_round.chosen.any():
                continue
            feedback = self._as_feedback(one_round)
            for observe in self.observers:
                observe(feedback)

    def _as_feedback(self, events: Events) -> Feedback:
        model = self.posterior.model
        rows = events.take(events.chosen).rows()
        rewards = rows.weights * model.sign * model.realised_rewards(rows)
        if events.hides_its_pulls.any() and not shows_rewards(model, events):
            rewards *= np.nan
        arms = events.arms[events.chosen]
        earned = np.bincount(rows.arms, rewards, len(model.arms))[arms]
        action, reward = self.actions.recalled(arms, events.contexts, earned)
        return Feedback(
            action=action,
            reward=reward,
            trials=int(events.pulls[0]),
            probability=np.nan if events.probabilities is None else float(events.probabilities[0]),
            outcomes=dict(zip(events.arms.tolist(), events.values.copy(), strict=True)),
        )

    def allocate(self, actions: Actions, context: np.ndarray) -> Allocation:
        """The policy's allocation over these actions. It stands until the learner learns, or the context changes."""
        key = self.memory.rounds, context.tobytes(), actions.open.tobytes()
        if self._allocated_for != key:
            self._allocated_for = None
            self._allocation = self._new_allocation(actions, context)
            self._allocated_for = key
        return self._allocation

    def posterior_of(self, judged: Model) -> Posterior:
        """Its posterior, with the means of the same model under another reward."""
        return View(self.posterior, judged)

    def _new_allocation(self, actions: Actions, context: np.ndarray) -> Allocation:
        stream = self._deciding()
        plays = self.policy.plays(self, actions, context, stream)
        assessment = assess(
            self.posterior,
            actions,
            context,
            stream,
            precise=self._precise,
            candidates=plays.candidates if plays else None,
            draws=self.draws,
        )
        if plays:
            return Allocation(assessment, plays.shares)

        def of_outcome(name: str) -> Assessment:
            posterior = self.posterior_of(self.memory.model.judged_by(name))
            return assess(posterior, assessment.candidates, context, stream, precise=self._precise)

        shares = self.policy.allocation(Belief(assessment, self.memory.played() + 1, self.memory, of_outcome))
        arms = assessment.candidates.lone_arms
        if (
            arms is not None
            and (assessment.is_estimated or not assessment.ties_exactly)
            and self.policy.plays_the_highest
            and self.pools_exchangeable_arms
        ):
            # Errors would favour one of several equal arms, so those share what any of them gets.
            exchangeable = self.memory.exchangeable()[arms]
            total = np.bincount(exchangeable, shares)[exchangeable]
            count = np.bincount(exchangeable)[exchangeable]
            shares = total / count
        return Allocation(assessment, shares)
