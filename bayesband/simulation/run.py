"""Some of a plan's runs: in the compiled loop where it can play them, and otherwise through `play`."""

import copy
import functools
from collections.abc import Iterator
from concurrent.futures import CancelledError

import numpy as np

from bayesband.agent.learner import Learner
from bayesband.core.stream import Stream
from bayesband.model import symmetry
from bayesband.model.bandit import problem_of
from bayesband.posteriors.engines import make_posterior
from bayesband.simulation.ageing import AgeingLearner
from bayesband.simulation.compiled.model import CompiledModel
from bayesband.simulation.compiled.player import CompiledPlayer
from bayesband.simulation.delay import Delay, Tally
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.play import Recorder, play
from bayesband.simulation.recorders import AgeingInformation, Ceiling, Information, Regret, Run, Stopping
from bayesband.simulation.streams import CONTEXTS, DRIFT, OUTCOMES, streams_of
from bayesband.simulation.world import DrawnOutcomes, Outcomes, World


class Player:
    """`contexts` are some that the runs will meet. `compiled` is None if the compiled loop cannot play them."""

    def __init__(self, plan: Plan, contexts: np.ndarray) -> None:
        self._plan = plan
        self._model = CompiledModel.of(plan, contexts)
        self.compiled = self._model and CompiledPlayer.of(plan, self._model, contexts)

    def play(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        """`thetas` has each run's truth. Setting ``cancelled[0]`` ends the work early."""
        if self.compiled and not problem_of(self._plan.bandit).contexts.size:
            return self.compiled.play_together(runs, thetas, cancelled)
        found = []
        for run, theta in zip(runs, thetas[:, None], strict=True):
            compiled = self.compiled and self.compiled.play_in_spans(run, theta, cancelled)
            found.append(compiled or self._play_one(run, theta, cancelled))
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    def _play_one(self, number: int, theta: np.ndarray, cancelled: np.ndarray) -> Results:
        plan = self._plan
        problem = problem_of(plan.bandit)
        truth = problem_of(plan.truth)
        streams = streams_of(plan.seed, number)

        outcomes: Outcomes = DrawnOutcomes(truth, Stream(plan.seed, OUTCOMES, number).rng)
        if self._model:  # Then a policy meets the same outcomes in either loop.
            outcomes = self._model.outcomes(streams.acting)
        rng = Stream(plan.seed, CONTEXTS, number).rng
        contexts = functools.partial(plan.contexts.draw, problem.contexts, rng=rng)
        drifting = Stream(plan.seed, DRIFT, number).rng
        world = World(truth, theta, problem.sign, problem.actions, outcomes, contexts, plan.horizon, drifting)

        delay = Delay(plan.batch_size, plan.delay, plan.horizon)
        tally = Tally(plan.start.played, plan.start.seen, delay, functools.partial(symmetry.twins, problem))
        posterior = make_posterior(problem, plan.engine, streams.acting, plan.start.state)
        policy = copy.deepcopy(plan.policy) if plan.policy.observers() else plan.policy
        make_learner = functools.partial(AgeingLearner, plan.age) if plan.posterior_ages else Learner
        learner = make_learner(
            posterior, problem.actions, policy, tally, streams.acting, lambda: streams.deciding, precise=False
        )

        recorders = _recorders(Run(plan, world, learner, tally, streams.measuring))
        found = play(world, learner, delay, recorders, _rounds(plan.horizon, cancelled))
        return {
            name: np.array([value], object if isinstance(value, str) else None)
            for name, value in found.items()
        }


def _recorders(run: Run) -> list[Recorder]:
    recorders: list[Recorder] = [Regret(run)]
    if run.plan.stop:
        recorders.append(Stopping(run))
    if run.plan.information:
        recorders.append(AgeingInformation(run) if run.plan.posterior_ages else Information(run))
    if run.plan.has_ceiling:
        recorders.append(Ceiling(run))
    return recorders + [make(run) for make in run.plan.recorders]


def _rounds(horizon: int, cancelled: np.ndarray) -> Iterator[int]:
    for t in range(horizon):
        if cancelled[0]:
            raise CancelledError
        yield t
