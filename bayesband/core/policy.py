"""What a policy is, to a user who writes one."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike


class Policy(Protocol):
    """Any object with this method is a policy, for `Agent` and `simulate` alike.

    It leaves the random choice to its caller: the information gain is computed from the probabilities.

    To be simulated quickly, add a method ``allocations(beliefs)`` that does the same for many runs at once: each array
    of `beliefs`, and the result, then has the runs as its first axis.

    To keep a state of its own, add a method ``observe(event)``. It is called for each round as the agent learns of it,
    and each simulated run then gets its own copy of the policy. `Agent.load` tells it the saved history.

    | Field of `event` | Meaning |
    |---|---|
    | ``action`` | The arm's position, or under semi-bandit feedback a mask over the arms |
    | ``reward`` | What it earned, signed so that more is better; NaN if the reward is not seen |
    | ``trials`` | The pulls that ``reward`` sums up: 1, unless it came as a count or a total |
    | ``probability`` | The chance with which it was chosen, or NaN if that is not known |
    | ``outcomes`` | The outcomes of each arm that was seen, as an array under the arm's position |

    Examples
    --------
    >>> class WinStay:
    ...     arm = 0
    ...     def allocation(self, belief):
    ...         return np.eye(len(belief))[self.arm % len(belief)]
    ...     def observe(self, event):
    ...         self.arm = event.action + (event.reward == 0)
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), WinStay())
    >>> agent.update("A", 0)
    >>> agent.choose()
    'B'
    """

    def allocation(self, belief: Any) -> ArrayLike:
        """The probability of playing each of the ``len(belief)`` actions, given a `Belief`."""


@dataclass(slots=True)
class Choice:
    """An action, and the chance with which it was chosen; NaN where that would take work to find."""

    action: Any
    probability: float = np.nan


class Feedback(NamedTuple):
    """A round as a policy's ``observe`` gets it."""

    action: Any
    reward: float
    trials: int
    probability: float
    outcomes: dict[int, np.ndarray]
