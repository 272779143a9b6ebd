"""The arms that are open in a call: those in the user's ``among=`` that meet the agent's constraints."""

import contextlib
import copy
from typing import Any

import numpy as np

from bayesband.agent.query import Query, open_actions
from bayesband.agent.state import State
from bayesband.core.actions import Actions
from bayesband.core.labels import listed
from bayesband.errors import BayesbandError, DataError
from bayesband.information.means import means_of

_MOST_TOLD = 8
_ALL_BUT_SURE = 0.999


class OpenArms:
    """At one `context`, of those that the user's arguments give.

    Attributes
    ----------
    among
        The actions that the user leaves open.
    chances
        Of being within each constraint's limit, with the axes (constraint, arm).
    closed
        The positions of the user's arms that a constraint closes.
    actions
        Those that are left, or None.
    """

    def __init__(self, state: State, among: Actions, queries: list[Query], context: np.ndarray) -> None:
        self._state = state
        self.among = among
        self.actions: Actions | None = among
        self.chances = np.ones((len(queries), among.items))
        self.closed = among.open[:0]
        if not queries:
            return
        for chances, limit, (at, *_) in zip(self.chances, state.limits, queries, strict=True):
            chances[:] = limit.chances(means_of(at.posterior, context, at.draws_for_a_limit, precise=True))
        self._fails = self.chances < [[each.prob] for each in state.constraints]
        self.closed = among.open[self._fails.any(axis=0)[among.open]]
        self._close(self.closed)

    def _close(self, arms: np.ndarray) -> None:
        if len(arms):
            self.actions = None
        if len(arms) and len(left := np.setdiff1d(self.among.open, arms)):
            with contextlib.suppress(BayesbandError):  # Too few items may be left for a set.
                self.actions = self.among.among(left)

    def without(self, labels: list) -> "OpenArms":
        """With these closed too, as a stopping rule's earlier looks close them."""
        dropped = np.array([self._state.problem.arms.position(label) for label in labels], int)
        other = copy.copy(self)
        other.closed = np.setdiff1d(self.closed, dropped)
        other._close(np.union1d(self.closed, dropped) if labels else dropped)
        return other

    @classmethod
    def at_each(
        cls, state: State, among: Any, contexts: np.ndarray, context: Any, time: Any, average: Any
    ) -> list["OpenArms"]:
        """For the `contexts` of a `Query` with the same arguments."""
        actions = open_actions(state.problem, among)
        queries = [
            Query.of(state, context, time, average, judged=limit.judged, is_for_choices=True)
            for limit in state.limits
        ]
        distinct: dict[bytes, OpenArms] = {}
        for flat in contexts[:, None]:
            if flat.tobytes() not in distinct:
                distinct[flat.tobytes()] = cls(state, actions, queries, flat)
        return [distinct[flat.tobytes()] for flat in contexts]

    @property
    def labels_of_the_closed(self) -> tuple:
        return tuple(self._state.problem.arms.objects[self.closed])

    def required(self) -> Actions:
        if self.actions is None:
            raise DataError(self.none_is_open())
        return self.actions

    def none_is_open(self) -> str:
        return f"no arm is open, so none can be chosen. {self.in_words()}".removesuffix(".")

    @property
    def is_open(self) -> np.ndarray:
        """A mask over the user's arms."""
        return ~np.isin(self.among.open, self.closed)

    def columns(self) -> dict[str, np.ndarray]:
        """What a summary of the user's arms says of the constraints, if there are any."""
        pairs = zip(self._state.constraints, self.chances, strict=True)
        chances = {f"P({constraint.in_words()})": each[self.among.open] for constraint, each in pairs}
        return {"open": self.is_open, **chances} if chances else {}

    def of_the_winner(self, arm: int) -> str:
        """An arm that is open may still be likely to break a limit."""
        return " ".join(
            f"The winner's chance that {constraint.in_words()} is about {chances[arm]:.3f}."
            for constraint, chances in zip(self._state.constraints, self.chances, strict=True)
            if chances[arm] < _ALL_BUT_SURE
        )

    def in_words(self) -> str:
        """Why each closed arm is closed, as sentences."""
        labels = self._state.problem.arms.values
        told = []
        for arm in self.closed[:_MOST_TOLD]:
            failed = self._fails[:, arm].argmax()
            constraint = self._state.constraints[failed]
            told.append(
                f"{labels[arm]} is closed: the chance that {constraint.in_words()} is about "
                f"{self.chances[failed, arm]:.3f}, below {constraint.prob:g}."
            )
        if others := self.labels_of_the_closed[_MOST_TOLD:]:
            told.append(f"So are {listed(others)}.")
        return " ".join(told)
