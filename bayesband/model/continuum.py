"""A model whose action is a vector in one of its pm.Data. See `actions.ball` for what its arm and its means are."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.actions.arms import Arms
from bayesband.actions.ball import Ball, Vectors
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError, ModelError
from bayesband.graph.graphs import arguments, depends
from bayesband.model.conjugacy import linear
from bayesband.model.conjugacy.blocks import Block, Term
from bayesband.model.conjugacy.structure import Structure
from bayesband.model.observations.reader import Reader, Summed
from bayesband.model.observations.summing import Place
from bayesband.model.problem import Problem
from bayesband.model.reading.contexts import Contexts, find_data
from bayesband.model.reading.forms import outcome_variables

_ROUNDING = 0.01  # By which a logged action may be too long.


class BallProblem(Problem):
    """The arguments are those of `Problem`, with a `Ball` as the actions."""

    actions: Vectors

    def __init__(
        self,
        model: Any,
        outcome: Any,
        reward: Any,
        goal: str,
        feedback: Any,
        ball: Ball,
        index: Any,
        context: Any,
        arms: Any,
        drift: Any,
        drift_every: Any,
        action: Any = None,
    ) -> None:
        if not (isinstance(feedback, str) and feedback == "bandit") or not (action is index is arms is None):
            raise ModelError(
                "a Ball has one outcome and no arms, so leave out feedback=, action=, index= and arms="
            )
        shape = find_data(model, ball.name, "the Ball's action").get_value().shape
        if len(shape) != 1 or not shape[0]:
            raise ModelError(f'the Ball\'s action "{ball.name}" must be a vector, but has the shape {shape}')
        self._action_data = ball.name
        actions = Vectors(shape[0], float(ball.radius))
        rewards = None if reward is None else {ball.name: reward}
        super().__init__(
            model, outcome, rewards, goal, feedback, actions, None, context, None, drift, drift_every
        )
        self.round_contexts = Contexts(model, context, self.parameters, self.pymc_model.basic_RVs, None)
        if ball.name in self.round_contexts.data:
            raise ModelError(f'"{ball.name}" is the action, so it cannot be a context too')
        self._require_affine(ball.name)
        actions.columns = self.parameters.size + 2
        self.reader = _VectorReader(self, ball)
        self._latest_design: tuple[Any, np.ndarray] = None, np.empty(0)

    def _outcome_variables(
        self, model: Any, outcome: Any, has_reward: bool
    ) -> tuple[dict[str, list[Variable]], list]:
        variables = outcome_variables(model, outcome, has_reward)
        [rv, *others] = [each for group in variables.values() for each in group]
        if others or rv.ndim or rv in model.root.observed_RVs:
            raise ModelError(
                "with a Ball the outcome is one scalar with no observed=; give earlier pulls to update()"
            )
        return variables, [self._action_data]

    def _require_affine(self, name: str) -> None:
        action = self.contexts.layout.symbols[name]
        mean = self.reward.expected.formula
        if mean is None or not Structure(self.parameters, [action]).affine(mean):
            raise ModelError(
                f'the expected reward is not known to be affine in "{name}", as {name} @ theta is, so the best '
                "action of "
                "a Ball cannot be found; list some actions as arms instead"
            )
        if not depends(mean, [action]):
            raise ModelError(f'the expected reward does not depend on the action "{name}"')

    def at_rest(self, contexts: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros((len(contexts), self.actions.items - 1)), contexts])

    def at_each_axis(self, contexts: np.ndarray) -> list[np.ndarray]:
        """The contexts with the action at 0, and then at the radius along each axis."""
        rest = self.at_rest(contexts)
        return [rest + step for step in self.actions.radius * np.eye(self.actions.items, rest.shape[1], -1)]

    def means(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        means = np.hstack([Problem.means(self, theta, each, rng) for each in self.at_each_axis(contexts)])
        means[:, 1:] = (means[:, 1:] - means[:, :1]) / self.actions.radius
        return means

    def has_design_of_means(self, block: Block) -> bool:
        if block.family != linear.NAME:
            return False
        [channel] = self.outcomes.channels.values()
        return not depends(arguments(channel.distribution)[1], self.contexts.symbols[:1])

    def design_of_means(self, term: Term, context: np.ndarray) -> np.ndarray:
        key, design = self._latest_design
        if key != (term, context.tobytes()):
            count = self.actions.items
            rows = Rows.once(
                np.zeros(count, int), np.zeros((count, 1)), np.vstack(self.at_each_axis(context))
            )
            design = np.ascontiguousarray(term.row_design(rows, self.rows))
            design[1:, :-1] = (design[1:, :-1] - design[0, :-1]) / self.actions.radius
            self._latest_design = (term, context.tobytes()), design
        return design


class _VectorReader(Reader):
    """Reads the action as a context of the one arm."""

    def __init__(self, problem: BallProblem, ball: Ball) -> None:
        super().__init__(problem.outcomes, problem.contexts, Arms(1), None, problem.parameters)
        self._round_contexts = problem.round_contexts
        self._ball = ball

    def scalar_limits(self) -> dict:
        return {}

    def read(
        self,
        arm: Any,
        outcome: Any,
        summed: Summed,
        context: Any,
        place: Place = "row {}".format,
        as_text: bool = False,
    ) -> Events:
        name = self._ball.name
        given = self._round_contexts.by_name(context)
        if np.ndim(outcome) == 1 and np.ndim(arm) == 1:
            arm = np.tile(arm, (len(outcome), 1))
        try:
            self._contexts.read_one_of(name, arm, place)
        except DataError as error:
            raise DataError(str(error).replace("context", "action", 1)) from None
        return self.read_rows(name, outcome, summed, {**given, name: arm}, place, as_text)

    def read_rows(
        self, arm: Any, outcome: Any, summed: Summed, context: Any, place: Place, as_text: bool
    ) -> Events:
        events = super().read(arm, outcome, summed, context, place, as_text)
        lengths = np.linalg.norm(events.contexts[:, self._contexts.layout.spans[self._ball.name]], axis=1)
        if (is_long := lengths > self._ball.radius * (1 + _ROUNDING)).any():
            row = int(is_long.argmax())
            raise DataError(
                f"the action ({place(row)}) has the length {lengths[row]:.4g}, but the Ball's radius is "
                f"{self._ball.radius:g}"
            )
        return events
