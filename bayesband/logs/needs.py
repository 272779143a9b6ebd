"""What a model needs of a log."""

import numpy as np

from bayesband.core.sums import HURDLE
from bayesband.model.problem import Problem
from bayesband.model.reading.contexts import Contexts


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
    obstacle
        Why sums will not do, if they will not.
    squares, conversions, logged
        The positions of the outcomes whose totals must come with these, and of those that are summed as logs.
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
        self.shows_several = problem.actions.shows_several
        self.lone_arm = "" if problem.actions.has_arms else str(problem.arms.values[0])
        self.obstacle = summing.obstacle
        self.squares = np.flatnonzero(summing.needs_squares.any(axis=0)).tolist()
        self.conversions = np.flatnonzero((summing.forms >= HURDLE).any(axis=0)).tolist()
        self.logged = list(map(summing.names.index, summing.logged))
