"""What every run starts from: a bandit's prior, or an agent's posterior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesband.agent.agent import Agent, state_of
from bayesband.core.events import Events
from bayesband.core.finding import as_text
from bayesband.core.rows import Rows
from bayesband.core.times import Duration
from bayesband.errors import BayesbandError
from bayesband.history.history import Revision
from bayesband.history.rewards import record_of
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import SMC, Engine, make_posterior
from bayesband.simulation.plan import Start


class Beginning(NamedTuple):
    """What a bandit or an agent brings: its `history` as distinct rows, and the `state` of its engine.

    Under drift or forgetting the rows are not enough, and `state_under` gives the state of any engine.
    """

    policy: Any
    engine: str | Engine
    state: dict[str, np.ndarray] | None
    history: Rows
    played: int
    half_life: Duration | None = None
    events: Events | None = None
    state_under: Callable[[Engine], dict] | None = None
    origin: dict[str, np.ndarray] | None = None

    @classmethod
    def of(cls, start: Bandit | Agent) -> "Beginning":
        if not isinstance(start, Agent):
            problem = problem_of(start)
            return cls(
                "thompson", "auto", None, problem.observed.emptied(), int(problem.observed_data.pulls.sum())
            )
        state = state_of(start)
        if state.origin_findings:
            raise BayesbandError(f"no truths can be drawn, since {as_text(state.origin_findings)}")
        with state.current():
            events = state.history.everything()
            posterior = state.posterior.state()
            played = state.history.played()

        def state_under(engine: Engine) -> dict:
            if engine == state.engine:
                return posterior
            replay = state.blank(engine)
            replay.apply(Revision.adding(events))
            return replay.posterior.state()

        in_order = state_under if events.size and not state.is_timeless else None
        rows = events.rows().distinct()
        origin = state.origin if isinstance(state.engine, SMC) else None
        return cls(
            state.policy, state.engine, posterior, rows, played, state.half_life, events, in_order, origin
        )


def start_of(
    problem: Problem, beginning: Beginning, engine: Engine, stream: Stream, counts_rewards: bool
) -> Start:
    """The runs share one first posterior, unless it would only be draws from the prior: then each makes its own."""
    history = beginning.history
    observed_data = problem.observed_data
    is_informed = history.size or observed_data.rows.size or observed_data.terms or observed_data.potentials
    state = beginning.state if is_informed and engine == beginning.engine else None
    if beginning.state_under:
        state = beginning.state_under(engine)
    if state is None and (is_informed or engine.is_exact):
        posterior = make_posterior(problem, engine, stream)
        posterior.condition(history, stream)
        state = posterior.state()
    if counts_rewards:
        return Start(state, beginning.played, *record_of(problem, Rows.joined([problem.observed, history])))
    pulls = np.bincount(history.arms, history.weights * problem.are_pulls(history), len(problem.arms))
    return Start(state, beginning.played, observed_data.pulls + pulls, np.zeros(len(pulls)))
