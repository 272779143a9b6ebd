"""All that a worker needs to play runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.drift import steps_in
from bayesband.core.posterior import Posterior
from bayesband.information.constraints import Constraint
from bayesband.information.stopping import StoppingRule
from bayesband.model.bandit import Bandit, problem_of
from bayesband.numerics.stream import Stream
from bayesband.policies.base import Strategy
from bayesband.posteriors.engines import Engine
from bayesband.simulation.contexts import ContextSource
from bayesband.simulation.pace import Pace
from bayesband.simulation.schedule import Schedule

Results = dict[str, np.ndarray]
"""What recorders found, by name, with the runs along the first axis."""


def joined(parts: Sequence[Results]) -> Results:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Start(NamedTuple):
    """Where every run begins.

    Attributes
    ----------
    state
        A stored posterior, or None where each run makes its own from the prior.
    played, seen, earned
        The rounds played so far, how often each arm has been seen, and the total of its signed rewards.
    """

    state: dict[str, np.ndarray] | None
    played: int
    seen: np.ndarray
    earned: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The arguments of `simulate`, checked.

    `ends` are the rounds that are kept, from 1: each ends a *span* of rounds. `recorders` make any further recorder
    from a `Run`. `pace` puts drift and forgetting in rounds. `measures_parameters` makes the information about θ,
    since draws cannot resolve A*. `delays` has one for each entry of a pull's outcomes.

    `control` is the position of the rule's. With `ends_at_the_stop`, a run gives no pulls after it. `keeps_estimates`
    adds a final analysis of each run, and `keeps_evidence` the figure that its threshold of success saw at each look.

    `reference` is the same plan under the engine that measures, for an agent that forgets nothing.
    """

    bandit: Bandit
    truth: Bandit
    engine: Engine
    start: Start
    policy: Strategy
    contexts: ContextSource
    ends: np.ndarray
    information: bool
    schedule: Schedule
    delays: tuple[int, ...]
    stop: StoppingRule | None
    constraints: tuple[Constraint, ...]
    control: int | None
    seed: int
    recorders: tuple[Callable[[Any], Any], ...] = ()
    pace: Pace
    measures_parameters: bool = False
    ends_at_the_stop: bool = False
    keeps_estimates: bool = False
    keeps_evidence: bool = False
    truths_are_from_the_prior: bool = False
    reference: "Plan | None" = None

    @property
    def horizon(self) -> int:
        return int(self.ends[-1])

    @cached_property
    def batch_size(self) -> int:
        """The longest."""
        return self.schedule.longest_batch

    @property
    def closes_arms(self) -> bool:
        return bool(self.constraints or (self.stop and self.stop.closes_arms))

    @property
    def has_a_protocol(self) -> bool:
        """Whether it needs more than a rule that only watches for the best action, before every batch."""
        is_plain = not (self.stop and (self.stop.needs_arms or self.stop.looks))
        return not is_plain or bool(self.constraints) or self.keeps_estimates or self.keeps_evidence

    @property
    def has_interim(self) -> bool:
        return bool(self.stop) or self.has_a_protocol

    @property
    def delay(self) -> int:
        """Until all of a pull's outcomes are seen."""
        return max(self.delays)

    @property
    def has_parts(self) -> bool:
        """Whether some of a pull's outcomes arrive before others."""
        return min(self.delays) < self.delay

    @property
    def is_stale(self) -> bool:
        """Whether the learner acts without some earlier outcomes."""
        return self.batch_size > 1 or self.delay > 0

    @property
    def measuring(self) -> "Plan":
        """The plan whose engine, start and pace the information is measured under."""
        return self.reference or self

    @property
    def is_its_own_reference(self) -> bool:
        return (self.engine, self.pace) == (self.measuring.engine, self.measuring.pace)

    @property
    def measures_apart(self) -> bool:
        """Whether the information needs a posterior of its own, beside the learner's."""
        return self.information and (self.is_stale or not self.is_its_own_reference)

    @cached_property
    def has_hellinger_term(self) -> bool:
        """Whether the runs measure what theorem H adds to the classical bound."""
        problem = problem_of(self.bandit)
        is_measured = bool(self.reference) and self.information and not self.measures_parameters
        return is_measured and problem.actions.are_the_arms and not problem.drift

    @property
    def needs_only_sums(self) -> bool:
        """Whether nothing looks at single rounds, or changes within a batch, and each round is one pull."""
        problem = problem_of(self.bandit)
        is_recorded = self.information or self.recorders or self.policy.observers()
        changes = self.posterior_ages or problem_of(self.truth).drift or problem.traits.has_contexts
        return problem.actions.is_one_pull and not (is_recorded or changes or self.has_parts)

    @property
    def rounds_drawn_at_once(self) -> float:
        """About how many rounds may be drawn as one, if it `needs_only_sums`."""
        batches = (len(self.schedule.looks) or self.horizon / self.batch_size) * (1 + bool(self.delay))
        return self.needs_only_sums * self.horizon / (batches + len(self.ends))

    @property
    def posterior_ages(self) -> bool:
        """Whether time alone changes the learner's posterior."""
        return bool(self.pace.half_life or problem_of(self.bandit).drift)

    def age(self, posterior: Posterior, rounds: range, stream: Stream) -> None:
        """Let the time of these rounds pass."""
        if steps := steps_in(rounds, self.pace.learner):
            posterior.advance(steps, stream)
        if self.pace.half_life:
            posterior.forget(0.5 ** (len(rounds) / self.pace.half_life), stream)

    @cached_property
    def has_ceiling(self) -> bool:
        """Whether the runs measure Γ_t, and `ratio_ceiling` is proved for them."""
        problem = problem_of(self.bandit)
        return (
            self.information
            and not self.measures_parameters
            and not (self.measures_apart or self.closes_arms)
            and self.policy.describe() in ("thompson", "ids")
            and problem.actions.are_the_arms
            and problem.traits.has_unit_rewards
        )
