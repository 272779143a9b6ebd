"""What a policy may ask of the posterior."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from bayesband.information.assessment import Assessment


class Belief:
    """The posterior as a policy sees it, in one round and at one context.

    Each array has an entry for each action that is open, and is the policy's own copy. Rewards are signed so
    that more is better under either goal. Figures are worked out on first use: exactly where that can be
    done, and otherwise from draws.

    A policy's ``allocations`` gets the belief of many runs in one round. Each array then has the runs as a first axis.

    Examples
    --------
    >>> class Optimist:
    ...     def allocation(self, belief):
    ...         return np.eye(len(belief))[belief.quantile(0.9).argmax()]
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), Optimist())
    >>> agent.update("A", 50, trials=100)
    >>> agent.choose()
    'B'
    """

    __slots__ = ("_assessment", "_memory", "_of_outcome", "_round")

    def __init__(self, assessment: Any, round_: int, memory: Any = None, of_outcome: Any = None) -> None:
        self._of_outcome = of_outcome
        self._memory = memory
        self._assessment = assessment
        self._round = round_

    def __len__(self) -> int:
        return len(self._assessment)

    @property
    def round(self) -> int:
        """One more than the number of rounds observed so far."""
        return self._round

    @property
    def arms(self) -> tuple[Hashable, ...]:
        """The labels of the arms that are open, in the order of the arrays."""
        return tuple(self._memory.model.arms.objects[self._assessment.candidates.open])

    @property
    def sets(self) -> np.ndarray | None:
        """For sets and lists, a boolean matrix with the axes (action, item); otherwise None."""
        return self._assessment.candidates.members()

    @property
    def is_complete(self) -> bool:
        """False where the sets are too many to list: the actions are then the best sets of some draws."""
        return self._assessment.is_complete

    @property
    def mean(self) -> np.ndarray:
        """Each action's posterior mean reward."""
        return self._assessment.mean.copy()

    @property
    def prob_best(self) -> np.ndarray:
        """The chance that each action is the best."""
        return self._assessment.prob_best.copy()

    @property
    def regret(self) -> np.ndarray:
        """Each action's expected regret, Δ_t(a)."""
        return self._assessment.regret.copy()

    @property
    def gain(self) -> np.ndarray:
        """Each action's information gain about the best action, g_t(a), in nats."""
        return self._assessment.gain.copy()

    @property
    def mean_variance(self) -> np.ndarray:
        """The variance over A* of each action's conditional mean reward."""
        return self._assessment.mean_variance()

    def quantile(self, level: float) -> np.ndarray:
        """A quantile of each action's mean reward."""
        return self._assessment.quantile(level)

    def draws(self, count: int) -> np.ndarray:
        """Posterior draws of the mean rewards, with the axes (draw, action)."""
        return self._assessment.draws(count)

    def outcome(self, name: str) -> "Belief":
        """The belief about another outcome or Deterministic of the model, such as a toxicity.

        Its figures have the model's own sign, so its ``prob_best`` is the chance of being the highest. They come from
        draws of their own, and are not adjusted for strata.
        """
        return Belief(self._of_outcome(name), self._round, self._memory, self._of_outcome)

    def __repr__(self) -> str:
        return f"<Belief: round {self.round:,}; {len(self):,} actions>"


def behind(belief: Belief) -> tuple[Assessment, Any]:
    """For built-in policies: the assessment, and the learner's memory."""
    return belief._assessment, belief._memory


def each_run(beliefs: Belief) -> list[Belief]:
    """The belief of each run, from that of many."""

    def of_run(run: int) -> Belief:
        def of_outcome(name: str) -> Any:
            return beliefs._of_outcome(name).of_run(run)

        return Belief(
            beliefs._assessment.of_run(run), beliefs._round, beliefs._memory.of_run(run), of_outcome
        )

    return [of_run(run) for run in range(beliefs._assessment.runs)]
