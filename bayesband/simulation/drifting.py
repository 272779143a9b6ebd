"""The path that a drifting truth takes. It depends on the seed and the run, and on nothing else."""

import numpy as np

from bayesband.core.drift import Drift, GaussianStep, steps_in
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import normal
from bayesband.numerics.stream import Stream
from bayesband.simulation.streams import BLOCK, DRIFT, by_block


@kernel(allocates=False, entry=True)
def _walk(theta: np.ndarray, step: GaussianStep, random: np.ndarray, path: np.ndarray) -> None:
    for t in range(len(path)):
        for entry in range(len(theta)):
            path[t, entry] = theta[entry]
            theta[entry] = (
                step.factor[entry] * theta[entry] + step.shift[entry] + step.spread[entry] * normal(random)
            )


def entrywise_step(drift: Drift | None) -> GaussianStep | None:
    """The step as kernels take it, if it is Gaussian and each entry moves on its own."""
    step = drift and drift.gaussian
    return GaussianStep(*(np.array(each, float) for each in step)) if step and step.is_entrywise else None


def walk_states(seed: int, runs: range) -> np.ndarray:
    return by_block(
        runs, lambda block: Stream(seed, DRIFT, block, 0).rng.bit_generator.random_raw((BLOCK, 4))
    )


def walk(theta: np.ndarray, step: GaussianStep, random: np.ndarray, count: int) -> np.ndarray:
    """θ in each of the next rounds. It moves `theta` on to the round after."""
    path = np.empty((count, len(theta)))
    _walk(theta, step, random, path)
    return path


class Path:
    """One run's θ, from its value in the first round."""

    def __init__(
        self, drift: Drift | None, rounds_per_step: float, theta: np.ndarray, seed: int, run: int
    ) -> None:
        self._drift = drift
        self._rounds_per_step = rounds_per_step
        self._played = 0
        self._theta = np.array(theta, order="C")
        if drift:
            self._step = entrywise_step(drift)
            self._random = walk_states(seed, range(run, run + 1))[0]
            self._rng = Stream(seed, DRIFT, run).rng

    def next(self, count: int) -> np.ndarray:
        """A row for each of the next rounds, or one for all if nothing drifts."""
        if self._drift is None:
            return self._theta
        path = np.empty((count, self._theta.shape[1]))
        for t, point in enumerate(path, self._played):
            point[:] = self._theta
            steps = steps_in(range(t, t + 1), self._rounds_per_step)
            if steps and self._step:
                walk(self._theta[0], self._step, self._random, steps)
            elif steps:
                self._theta = self._drift.advance(self._theta, steps, self._rng)
        self._played += count
        return path
