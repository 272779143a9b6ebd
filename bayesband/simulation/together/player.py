"""Which plans can be played together, and in what groups."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.rows import Rows
from bayesband.information.means import DRAWS_AT_A_LOOK
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.policies.thompson import Thompson
from bayesband.posteriors.engines import SMC, make_posterior
from bayesband.posteriors.quadrature.posterior import Quadrature
from bayesband.posteriors.smc.posterior import SequentialMonteCarlo
from bayesband.posteriors.smc.sampler import FEW_DISTINCT
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.together import grids, outcomes
from bayesband.simulation.together.group import Group, MakePosteriors
from bayesband.simulation.together.particles import ManyParticles, particles_in_a_run
from bayesband.simulation.world import World, rounds_at_a_time

_MOST_RUNS = 256
_MOST_BYTES = 120e6  # For a group. More would only crowd the processor's cache.
_MOST_ARMS = 300
# A noisy chance crosses a threshold too often. So a protocol has about 25 particles beyond its strictest one.
_BEYOND_A_THRESHOLD = 25
_AT_A_LOOK = 1024, 8192


class Maker(NamedTuple):
    make: MakePosteriors
    bytes_in_a_run: float


class TogetherPlayer:
    """`most_runs` are played in one group."""

    def __init__(self, plan: Plan, acting: Maker, measuring: Maker) -> None:
        self._plan = plan
        self._makers = acting.make, measuring.make
        problem = problem_of(plan.bandit)
        pull = 2 + problem.observed.values.shape[1] + problem.contexts.size
        held = min(plan.batch_size + plan.delay, plan.horizon) + plan.horizon * (
            problem.traits.least_counts is None
        )
        prepared = min(rounds_at_a_time(problem.actions), plan.horizon) * len(problem.arms)
        each = (
            acting.bytes_in_a_run
            + measuring.bytes_in_a_run * plan.measures_apart
            + 16 * (pull * held + (pull - 1) * prepared)
        )
        self.most_runs = (
            int(np.clip(_MOST_BYTES // each, 1, _MOST_RUNS)) if plan.policy.serves_many_runs else 1
        )

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        """Each round must be one pull, with a mean that is not simulated; and nothing may age, or watch the rounds."""
        problem = problem_of(plan.bandit)
        is_watched = plan.recorders or plan.policy.observers() or plan.measures_parameters
        is_plain = (
            problem.actions.are_the_arms and problem.actions.is_one_pull and len(problem.arms) <= _MOST_ARMS
        )
        is_simulated = problem.reward.expected.is_simulated or (
            plan.has_interim and problem_of(plan.truth).traits.has_simulated_means
        )
        if plan.closes_arms and (plan.information or problem.traits.has_contexts):
            return None
        # The final analysis keeps no earlier truth.
        if plan.keeps_estimates and problem_of(plan.truth).drift:
            return None
        if is_watched or plan.posterior_ages or is_simulated or not is_plain:
            return None
        # Parts are taken in as rows of their own.
        if plan.has_parts and (plan.policy.uses_rewards or not problem.outcomes.are_independent):
            return None
        if not (problem.traits.can_draw or outcomes.are_listed(problem)):
            return None
        acting = _maker(plan)
        measuring = _maker(plan.measuring) if plan.information and not plan.is_its_own_reference else acting
        return cls(plan, acting, measuring) if acting and measuring else None

    def play(self, runs: range, worlds: Sequence[World], cancelled: np.ndarray) -> tuple[Results, np.ndarray]:
        """The results, and a mask of the runs that must be played again, alone."""
        group = Group(self._plan, runs, worlds, *self._makers)
        return group.play(cancelled), group.failed


def _maker(plan: Plan) -> Maker | None:
    if plan.engine.posterior is Quadrature:
        return _on_grids(plan)
    return _with_particles(plan, plan.engine) if isinstance(plan.engine, SMC) else None


def _on_grids(plan: Plan) -> Maker | None:
    problem = problem_of(plan.bandit)
    assert plan.start.state is not None
    rows = Rows.restored(plan.start.state)
    has_findings = make_posterior(problem, plan.engine, Stream(0), plan.start.state).findings
    lacks_a_formula = problem.traits.has_contexts and problem.reward.expected.formula is None
    if lacks_a_formula or has_findings or not (first := grids.first_grids(problem, rows)):
        return None
    has_gains = plan.information or not isinstance(plan.policy, Thompson)
    make = functools.partial(grids.ManyGrids, problem, first=first, rows=rows, has_gains=has_gains)
    drawn = 24 * DRAWS_AT_A_LOOK * len(problem.arms) * plan.has_interim
    return Maker(make, grids.bytes_in_a_run(problem, first) + drawn)


def _with_particles(plan: Plan, settings: SMC) -> Maker | None:
    """A posterior with other modes needs a live agent's search for them."""
    problem = problem_of(plan.bandit)
    of_a_run = settings
    if plan.has_a_protocol and settings.particles is None:
        needed = _BEYOND_A_THRESHOLD / plan.stop.least_chance if plan.stop else 0
        particles = max(particles_in_a_run(problem, None), 128 * round(np.clip(needed, *_AT_A_LOOK) / 128))
        of_a_run = dataclasses.replace(settings, particles=particles)
    count = particles_in_a_run(problem, of_a_run.particles)
    switches = problem.density.switches.count if problem.density.switches else 1
    if not settings.moves or count < 5 * FEW_DISTINCT:
        return None
    start: Any = None
    if plan.start.state is not None:
        start = make_posterior(problem, settings, Stream(0), plan.start.state)
        assert isinstance(start, SequentialMonteCarlo)
        has_every_switch = (
            start.switches == switches and (start.cloud().log_weights.max(axis=1) > -np.inf).all()
        )
        if start.schedule.has_rivals or not has_every_switch:
            return None
    elif problem.density.has_rest:
        return None
    make = functools.partial(ManyParticles, problem, settings=of_a_run, start=start)
    each = 6 * problem.parameters.size + len(problem.arms) * (
        3 + outcomes.count(problem) + len(plan.constraints)
    )
    return Maker(make, 8 * switches * (count * each + 2400 * problem.parameters.size * (start is not None)))
