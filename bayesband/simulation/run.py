"""Some of a plan's runs: in the compiled loop or together where they can be, and otherwise through `play`."""

import copy
import functools
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from bayesband.agent.learner import Learner
from bayesband.core.posterior import Posterior
from bayesband.information.constraints import limits_of
from bayesband.model import symmetry
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import make_posterior
from bayesband.simulation.ageing import AgeingLearner
from bayesband.simulation.batches import play_in_batches
from bayesband.simulation.compiled.model import CompiledModel
from bayesband.simulation.compiled.player import CompiledPlayer
from bayesband.simulation.compiled.vectorised import VectorisedPlayer
from bayesband.simulation.delay import Delay, Tally
from bayesband.simulation.drifting import Path
from bayesband.simulation.plan import Plan, Results, joined
from bayesband.simulation.play import Recorder, learn, play
from bayesband.simulation.recorders import (
    AgeingInformation,
    Ceiling,
    Information,
    ParameterInformation,
    Regret,
    Run,
)
from bayesband.simulation.streams import AGENT, CONTEXTS, LOOKING, OUTCOMES, streams_of
from bayesband.simulation.together.player import TogetherPlayer
from bayesband.simulation.trial import Trial
from bayesband.simulation.world import DrawnOutcomes, Outcomes, SteeredOutcomes, World

_DRAWS_FOR_REGRET = 512  # Δ_t and the gain about θ need far fewer than a gain about A* does.

# The least rounds in a batch for which drawing them at once is quicker than another way to play.
_VECTORISED_FROM = 100  # For many runs at once, against the compiled loop.
_OVER_COMPILED_FROM = 10_000  # For one run at a time, against the compiled loop.
_OVER_TOGETHER_FROM = 100  # Against runs that are played together.
_OVER_PLAY_FROM = 20  # Against `play`.


class Player:
    """The quickest way to play a plan. `contexts` are some that the runs will meet.

    Attributes
    ----------
    compiled, vectorised, together
        The one of these that plays it, if any does. Otherwise runs are played one at a time.
    suits_threads
        Whether kernels do the work, and call no code of the user's.
    """

    def __init__(self, plan: Plan, contexts: np.ndarray) -> None:
        self._plan = plan
        self._model = CompiledModel.of(plan)
        self._true_limits = limits_of(plan.constraints, problem_of(plan.truth), is_a_truth=True)
        part = plan.rounds_drawn_at_once
        vectorised = self._model and VectorisedPlayer.of(plan, self._model)
        skips_rounds = part >= (_VECTORISED_FROM if vectorised else _OVER_COMPILED_FROM)
        # The compiled loop takes a step of drift after every round.
        may_compile = not (skips_rounds or plan.has_a_protocol) and plan.pace.learner == plan.pace.truth == 1
        self.compiled = (
            CompiledPlayer.of(plan, self._model, contexts) if may_compile and self._model else None
        )
        self.vectorised = None if self.compiled else vectorised
        self.together = TogetherPlayer.of(plan) if part < _OVER_TOGETHER_FROM else None
        self.suits_threads = bool(self.compiled or (self.vectorised and plan.policy.settings()))

    def play(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        """`thetas` has each run's truth. Setting ``cancelled[0]`` ends the work early."""
        if self.compiled and not problem_of(self._plan.bandit).traits.has_contexts:
            return self.compiled.play_together(runs, thetas, cancelled)
        if self.vectorised:
            return self.vectorised.play(runs, thetas, cancelled)
        step = (
            self.compiled.runs_in_a_span if self.compiled else self.together.most_runs if self.together else 1
        )
        groups = (slice(start, start + step) for start in range(0, len(runs), step))
        return joined([self._play_group(runs[group], thetas[group], cancelled) for group in groups])

    def _play_group(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        """Only a run that kernels cannot finish goes through `play`, whatever its group."""
        if self.together:
            worlds = [self._world(run, theta) for run, theta in zip(runs, thetas[:, None], strict=True)]
            together, failed = self.together.play(runs, worlds, cancelled)
            for position in np.flatnonzero(failed).tolist():
                for name, values in self._play_one(runs[position], thetas[position, None], cancelled).items():
                    together[name][position] = values[0]
            return together
        if found := self.compiled and self.compiled.play_in_spans(runs, thetas, cancelled):
            return found
        if len(runs) == 1:
            return self._play_one(runs[0], thetas, cancelled)
        return joined(
            [self._play_group(runs[i : i + 1], thetas[i : i + 1], cancelled) for i in range(len(runs))]
        )

    def _world(self, number: int, theta: np.ndarray, acting: Stream | None = None) -> World:
        plan = self._plan
        problem = problem_of(plan.bandit)
        truth = problem_of(plan.truth)
        rng = Stream(plan.seed, OUTCOMES, number).rng
        outcomes: Outcomes = (
            DrawnOutcomes(truth, rng)
            if problem.actions.has_arms
            else SteeredOutcomes(truth, problem.actions, rng)
        )
        if self._model and acting:  # Then a policy meets the same outcomes in either loop.
            outcomes = self._model.outcomes(acting)
        rng = Stream(plan.seed, CONTEXTS, number).rng
        contexts = functools.partial(plan.contexts.draw, problem.round_contexts, rng=rng)
        path = Path(truth.drift, plan.pace.truth, theta, plan.seed, number)
        return World(
            truth, path, problem.sign, problem.actions, outcomes, contexts, plan.horizon, self._true_limits
        )

    def _play_one(
        self, number: int, theta: np.ndarray, cancelled: np.ndarray, fresh: Posterior | None = None
    ) -> Results:
        """A filter that fails from the prior plays the run again, from a `fresh` one that works harder."""
        plan = self._plan
        problem = problem_of(plan.bandit)
        streams = streams_of(plan.seed, number)
        world = self._world(number, theta, streams.acting)
        delay = Delay(plan.schedule, plan.delays)
        tally = Tally(
            problem,
            plan.start,
            delay,
            functools.partial(symmetry.exchangeable, problem),
            plan.policy.uses_rewards,
        )
        posterior = fresh or make_posterior(problem, plan.engine, streams.acting, plan.start.state)
        policy = copy.deepcopy(plan.policy) if plan.policy.observers() else plan.policy
        make_learner = functools.partial(AgeingLearner, plan.age) if plan.posterior_ages else Learner
        learner = make_learner(
            posterior, problem.actions, policy, tally, streams.acting, lambda: streams.deciding, precise=False
        )
        if plan.measures_parameters and not (plan.policy.needs_belief or plan.stop):
            learner.draws = _DRAWS_FOR_REGRET

        run = Run(plan, world, learner, tally, streams.measuring)
        trial = Trial(run, Stream(plan.seed, AGENT, number, LOOKING)) if plan.has_interim else None
        if plan.rounds_drawn_at_once >= _OVER_PLAY_FROM:
            found = play_in_batches(run, trial, theta, Stream(plan.seed, OUTCOMES, number, 1).rng, cancelled)
        else:
            found = _play_in_rounds(run, trial, delay, cancelled)
        if plan.start.state is None and (
            fresh := learner.posterior.with_more_effort(plan.horizon, streams.acting)
        ):
            return self._play_one(number, theta, cancelled, fresh)
        return {
            name: np.array([value], object if isinstance(value, str) else None)
            for name, value in found.items()
        }


def _play_in_rounds(run: Run, trial: Trial | None, delay: Delay, cancelled: np.ndarray) -> dict[str, Any]:
    plan, world, learner, *_ = run
    recorders = _recorders(run, trial)
    play(world, learner, delay, recorders, _rounds(plan.horizon, cancelled), trial)
    for time in plan.schedule.after_the_last_pull:
        if trial and not trial.interim.has_ended[0]:
            if time > plan.horizon:
                learn(learner, delay.by(time))
            trial.goes_on(time)
    if plan.keeps_estimates and plan.is_stale:
        learn(learner, delay.the_rest())
    return {name: value for recorder in recorders for name, value in recorder.results().items()}


def _recorders(run: Run, trial: Trial | None) -> list[Recorder]:
    recorders: list[Recorder] = [Regret(run)]
    if trial:
        recorders.append(trial)
    if run.plan.measures_parameters:
        recorders.append(ParameterInformation(run))
    elif run.plan.information:
        recorders.append(AgeingInformation(run) if run.plan.measuring.posterior_ages else Information(run))
    if run.plan.has_ceiling:
        recorders.append(Ceiling(run))
    return recorders + [make(run) for make in run.plan.recorders]


def _rounds(horizon: int, cancelled: np.ndarray) -> Iterator[int]:
    for t in range(horizon):
        if cancelled[0]:
            raise CancelledError
        yield t
