"""A continuum of actions: any vector a of at most some length, whose mean reward is affine in it.

That mean is b + gᵀa, so the *means* here are (b, g), and the best action is radius·g/‖g‖. The model has one arm, whose
likelihood takes the action as the first entries of its context.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from bayesband.core.actions import Actions, Listed, Sightings
from bayesband.core.labels import Labels
from bayesband.errors import BayesbandError, ModelError
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import normal
from bayesband.numerics.stream import Stream


@dataclass(frozen=True)
class Ball:
    """Every vector of at most some length, as the ``actions`` of a bandit.

    The outcome is a scalar whose mean is affine in the action. `Agent.choose` gives an array, and `Agent.update` takes
    one.

    Parameters
    ----------
    name
        The ``pm.Data`` that holds the action.
    radius
        The greatest Euclidean length.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Data("a", np.zeros(2)) @ pm.Normal("theta", shape=2), 0.001)
    >>> agent = bb.Agent(bb.Bandit(model, actions=bb.Ball("a", radius=1)), seed=0)
    >>> agent.update([[1, 0], [0, 1]], [3, 4])
    >>> agent.choose().round(2)
    array([0.6, 0.8])
    """

    name: str
    radius: float = 1

    def __post_init__(self) -> None:
        if not (is_number(self.radius) and 0 < self.radius < math.inf):
            raise ModelError(f"radius={self.radius!r} must be a number above 0")


class Vectors(Actions):
    """An action is an array of `size` floats. A linear design of the model has at most `columns`."""

    name = "ball"
    axis = "entry"
    count = math.inf
    largest = 1
    has_arms = False
    hides_unplayed = True
    is_linear = True

    def __init__(self, size: int, radius: float) -> None:
        self.items = size + 1
        self.open = np.arange(self.items)
        self.radius = radius
        self.columns = 0

    @property
    def bytes_in_an_action(self) -> int:
        return 8 * self.items

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return means[..., 0] + (means[..., 1:] * action).sum(axis=-1)

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        action = np.empty(self.items - 1)
        best_vector(np.array(means, float), self.radius, stream.state, action)
        return action

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        slopes = np.array(means[:, 1:], order="C")
        if (is_flat := ~slopes.any(axis=1)).any():
            slopes[is_flat] = rng.standard_normal(slopes[is_flat].shape)
        return self.radius * slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.best_of_each(np.zeros((count, self.items)), rng) * rng.random((count, 1)) ** (
            1 / (self.items - 1)
        )

    def even_inclusion(self) -> np.ndarray:
        """The weight of each mean in what an action at random earns."""
        return np.eye(self.items)[0]

    def played(self, action: Any) -> Sequence[int]:
        return (0,)

    def inputs(self, action: Any, context: np.ndarray) -> np.ndarray:
        return np.append(action, context)[None]

    def design_of(self, action: Any, design: np.ndarray) -> np.ndarray:
        """The features and the offset are affine in the action, and the noise is the same for all."""
        return np.append(self.reward(action, design[:, :-1].T), design[0, -1])[None]

    def recalled(self, arms: np.ndarray, contexts: np.ndarray, rewards: np.ndarray) -> tuple[Any, float]:
        return contexts[0, : self.items - 1].copy(), float(rewards.sum())

    def playing(self, arms: Sequence[int]) -> None:
        return None

    def among(self, arms: np.ndarray) -> NoReturn:
        raise BayesbandError("among= has no meaning on a continuum of actions")

    def listing(self, actions: np.ndarray) -> "ListedVectors":
        return ListedVectors(actions, self.radius)

    def labels(self, actions: np.ndarray, arms: Labels) -> list:
        return list(np.array(actions))

    def in_labels(self, given: Any, arms: Labels) -> tuple[list[Sequence[Hashable]], bool]:
        raise BayesbandError("an action of a continuum has no labels")

    def outline(self) -> float:
        return self.radius


class ListedVectors(Vectors, Listed):
    """Some actions, as candidates to weigh."""

    def __init__(self, vectors: np.ndarray, radius: float) -> None:
        super().__init__(vectors.shape[1], radius)
        self.every = vectors
        self.count = len(vectors)

    def values(self, means: np.ndarray) -> np.ndarray:
        return means[..., :1] + means[..., 1:] @ self.every.T

    def inclusion(self, shares: np.ndarray) -> np.ndarray:
        return shares @ np.column_stack([np.ones(len(self.every)), self.every])

    @cached_property
    def sightings(self) -> Sightings:
        count = len(self.every)
        return Sightings(np.zeros((count, 1), int), np.full(count, -1), np.arange(count))


@kernel(allocates=False, entry=True)
def best_vector(means: np.ndarray, radius: float, random: np.ndarray, action: np.ndarray) -> None:
    """With no slope every action ties, so any direction will do."""
    squares = 0.0
    for entry in range(len(action)):
        action[entry] = means[entry + 1]
        squares += action[entry] ** 2
    while not squares:
        for entry in range(len(action)):
            action[entry] = normal(random)
            squares += action[entry] ** 2
    for entry in range(len(action)):
        action[entry] *= radius / math.sqrt(squares)
