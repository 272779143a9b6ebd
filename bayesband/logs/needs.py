"""What a model needs of a log."""

import copy
import math
from typing import Self

import numpy as np

from bayesband.core.sums import HURDLE
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.rows import name_of


class Needs:
    """It holds no more of the model than labels and flags, so that a first guess at the bandit serves as well.

    Attributes
    ----------
    labels, sizes
        The contexts: the labels of those that have them, and the number of entries of the others.
    periods
        The contexts that the time can give.
    is_trial, are_whole
        Whether a pull is a success or a failure; and for each outcome, whether it is a whole number.
    have_atoms, are_amounts
        For each outcome: whether 0 has a chance of its own; and whether it counts only beside a success.
    obstacle
        Why sums will not do, if they will not.
    squares, conversions, logged
        The positions of the outcomes whose totals must come with these, and of those that are summed as logs.
    action, takes_numbers
        The number of entries of each pm.Data that the action sets; and whether a number can stand in an arm's place.
    response, arm_column
        For a formula's model: how a table's columns give the outcome, and which of them is the arm.
    lone_arm
        The label of the only arm, if the log has no column for it.
    """

    def __init__(self, problem: Problem, contexts: Contexts | None = None) -> None:
        contexts, summing = contexts or problem.contexts, problem.reader.summing
        shapes = contexts.layout.shapes
        self.arms = problem.arms.values
        self.outcomes = list(problem.outcomes.channels)
        self.labels = {name: each.values for name, each in contexts.labels.items() if not shapes[name]}
        self.sizes = {name: int(np.prod(shapes[name])) for name in contexts.data if name not in self.labels}
        self.periods = list(contexts.periods)
        self.is_trial = problem.outcomes.is_trial
        self.are_whole = problem.outcomes.limits.whole.all(axis=0)
        self.have_atoms = problem.outcomes.have_atoms & (problem.outcomes.limits.low <= 0).any(axis=0)
        self.are_amounts = np.isin(
            range(len(self.are_whole)), [each for each, _ in problem.amounts_of_successes]
        )
        self.shows_several = problem.actions.shows_several
        self.lone_arm = "" if problem.actions.has_arms else str(problem.arms.values[0])
        action = problem.action if isinstance(problem.action, OpenAction) else None
        self.action = {name: math.prod(action.columns[name]) for name in action.data.data} if action else {}
        self.takes_numbers = bool(action and action.takes_numbers)
        self.response = problem.outcomes.response
        self.arm_column = name_of(problem.action.arrays[0]) if self.response and problem.action else None
        self.obstacle = summing.obstacle
        self.squares = np.flatnonzero(summing.needs_squares.any(axis=0)).tolist()
        self.conversions = np.flatnonzero((summing.forms >= HURDLE).any(axis=0)).tolist()
        self.logged = list(map(summing.names.index, summing.logged))

    def of_some(self, outcomes: list[str]) -> Self:
        """For a log that has only these of the outcomes."""
        kept = list(map(self.outcomes.index, outcomes))
        some = copy.copy(self)
        some.outcomes = outcomes
        some.are_whole, some.have_atoms, some.are_amounts = (
            each[kept] for each in (self.are_whole, self.have_atoms, self.are_amounts)
        )
        some.squares, some.conversions, some.logged = (
            [position for position, entry in enumerate(kept) if entry in each]
            for each in (self.squares, self.conversions, self.logged)
        )
        return some
