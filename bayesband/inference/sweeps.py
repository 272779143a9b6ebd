"""Sweeps of MCMC moves over resampled particles, until they have forgotten where they were and settled."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.inference import moves
from bayesband.inference.centring import Centring, centring_for
from bayesband.inference.enumeration import whole_ranges
from bayesband.inference.frames import Frame
from bayesband.inference.target import Target
from bayesband.model.density import Density

_GRADIENTS_FROM = 30  # Entries; with fewer, gradients are used only once simpler moves have failed.
_SIMPLE_SWEEPS = 25
_LABELLED_SWEEPS = 8
_MOST_HUBS = 12
_PARTICLES_PER_HUB = 20
_SIMPLE_PASSES = 4
_THOROUGH_PASSES = 3
_MOST_PASSES = 60
_DRIFT = 3.0  # Standard errors.


def first_tuning(density: Density) -> dict[str, float]:
    return {
        "step": 1.0,
        "leap": 0.4,
        # Simpler moves decorrelate a centred hierarchy without ever going down its neck.
        "gradients": float(density.is_hierarchy and not density.discrete.any()),
        "acceptance_rate": np.nan,
        "moves": 0.0,
        "correlation": np.nan,
    }


class Moved(NamedTuple):
    """Particles after their moves.

    They are `drifting` if the last pass still moved them as a whole, and `stalled` if it used all its sweeps and
    they still remember where they began.
    """

    z: np.ndarray
    drifting: bool
    stalled: bool


def settle(
    target: Target,
    z: np.ndarray,
    distinct: float,
    most: int,
    tuning: dict,
    rng: np.random.Generator,
    *,
    thorough: bool = False,
    patient: bool = True,
) -> Moved:
    """Passes of at most `most` sweeps. It adapts `tuning`, and leaves the statistics there.

    Where the target's mass lies beyond every particle, as when the noise proves far smaller than its prior,
    the weights cannot show it, and the particles decorrelate among themselves. But they drift towards it as
    a whole, so passes of sweeps repeat, each in a new frame, until that stops. `thorough` passes use
    gradients, which reach further into the tails. Unless it is `patient`, it ends at a pass that stalls.
    """
    density = target.density
    calm_needed = _THOROUGH_PASSES if thorough else 1
    tuning["moves"] += 1
    for passes in range(1, _MOST_PASSES + 1):
        centring = centring_for(target, z)
        moved = _Pass(target, centring, centring.standardise(z), distinct).run(most, thorough, tuning, rng)
        z = centring.restore(moved.z)
        calm_needed = max(calm_needed, 2) if moved.drifting else calm_needed - 1
        if not calm_needed or (moved.stalled and not patient):
            break
        if moved.drifting and passes >= _SIMPLE_PASSES and not density.discrete.any():
            tuning["gradients"] = 1.0
    return Moved(density.draw_idle(z, target.rows, rng), drifting=calm_needed > 0, stalled=moved.stalled)


class _Pass:
    """Continuous entries move in a frame's coordinates x. Idle ones are integrated out, and left at 0.

    Here z is in the coordinates of `centring`.
    """

    def __init__(self, target: Target, centring: Centring, z: np.ndarray, distinct: float) -> None:
        self._target = target
        self._centring = centring
        self._distinct = distinct
        density = self._density = target.density
        self._moving = target.moving()
        self._z = np.asfortranarray(np.where(self._moving, z, 0.0))
        self._smooth = np.flatnonzero(self._moving & ~density.discrete)
        self._discrete = np.flatnonzero(density.discrete)
        self._frame = Frame(self._z[:, self._smooth], distinct, self._hubs())
        self._values = centring.log_density(target.log_density(len(z)), gradient=False)

    def _hubs(self) -> np.ndarray:
        """The continuous entries on which the frame lets the others' scales depend."""
        none = np.zeros(0, int)
        if not self._centring.leaves_funnels:
            return none
        # A funnel needs entries besides its hubs, and enough particles to fit it.
        most = min(len(self._smooth) - 1, _MOST_HUBS, self._distinct / _PARTICLES_PER_HUB)
        choices = (np.flatnonzero(mask[self._smooth]) for mask in self._density.hubs)
        return next((each for each in choices if len(each) <= most), none)

    @cached_property
    def _gradients(self) -> moves.WithGradient:
        return self._centring.log_density(
            self._target.log_density(len(self._z), gradient=True), gradient=True
        )

    def _with(self, entries: np.ndarray, values: np.ndarray) -> np.ndarray:
        if len(entries) == self._density.size:
            return values
        z = self._z.copy(order="F")
        z[:, entries] = values
        return z

    def _log_density(self, z: np.ndarray) -> np.ndarray:
        return self._values(z)[0] + self._frame.log_jacobian(z[:, self._smooth])

    def _at(self, x: np.ndarray) -> np.ndarray:
        return self._with(self._smooth, self._frame.colour(x)[0])

    def _with_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        part, pull_back = self._frame.colour(x)
        value, gradient = self._gradients(self._with(self._smooth, part))
        return value + self._frame.log_jacobian(part), pull_back(gradient[:, self._smooth])

    def run(self, most: int, thorough: bool, tuning: dict, rng: np.random.Generator) -> Moved:
        """The particles drift if their log density or an entry does."""
        start, worst, noise = self._z[:, self._moving], 0.0, 2 / np.sqrt(self._distinct)
        x, density = self._frame.whiten(self._z[:, self._smooth]), self._log_density(self._z)
        before = np.column_stack([density, start])
        first = self._z
        sweep = 0
        for sweep in range(1, most + 1 if start.size else 0):
            gradients = x.size and (thorough or tuning["gradients"] or len(self._smooth) >= _GRADIENTS_FROM)
            if gradients:
                x, density, rate = moves.hamiltonian(x, self._with_gradient, tuning["leap"], rng)
                tuning["leap"] = float(np.clip(tuning["leap"] * np.exp(1.2 * (rate - 0.75)), 1e-4, 1.2))
            elif x.size:
                x, density, rate = moves.crank_nicolson(
                    x, density, lambda x: self._log_density(self._at(x)), tuning["step"], rng
                )
                tuning["step"] = float(np.clip(tuning["step"] * np.exp(1.5 * (rate - 0.3)), 1e-3, 1.0))
            # Measuring costs a good part of a sweep, and fewer than three simple ones rarely do.
            measures = sweep >= min(2 if gradients else 3, most)
            if x.size and (measures or len(self._discrete)):
                self._z, tuning["acceptance_rate"] = self._at(x), rate
            density = self._move_discrete(density, rng)
            if measures:
                correlation = moves.memory(start, self._z[:, self._moving])
                if sweep >= _LABELLED_SWEEPS and self._may_swap_labels:
                    correlation = moves.memory(self._means(first), self._means(self._z))
                worst = float(correlation.max())
                if correlation.mean() < 0.2 + noise / 2 and worst < 0.5 + noise:
                    break
                # A hyperparameter can take far longer than the rest, and the next move carries on with it.
                if gradients and sweep >= 4 and correlation.mean() < 0.3 and worst < 0.88:
                    break
            if sweep == _SIMPLE_SWEEPS and not len(self._discrete):
                tuning["gradients"] = 1.0
        tuning["correlation"] = worst
        drift = moves.drift(before, np.column_stack([density, self._z[:, self._moving]]), self._distinct)
        # The largest of many entries' figures is larger by chance.
        drifting = drift[0] > _DRIFT or drift.max() > np.sqrt(_DRIFT**2 + 2 * np.log(len(drift)))
        return Moved(self._z, drifting, stalled=sweep == most and worst > 0.5 + noise)

    @property
    def _may_swap_labels(self) -> bool:
        """Clusters keep their labels however well they mix, so after some sweeps the arms' means are the judge."""
        return len(self._discrete) > 0 and self._target.problem.reward.expected.formula is not None

    def _means(self, z: np.ndarray) -> np.ndarray:
        problem = self._target.problem
        theta = self._density.constrain(self._centring.restore(z))
        return np.hstack([problem.reward.expected(theta, each[None]) for each in problem.contexts.probes()])

    def _move_discrete(self, density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def target(values: np.ndarray) -> np.ndarray:
            return self._log_density(self._with(self._discrete, values))

        for _ in range(min(len(self._discrete), 30)):
            ranges = whole_ranges(self._target.problem)
            values, density = moves.discrete_step(self._z[:, self._discrete], density, target, ranges, rng)
            self._z = self._with(self._discrete, values)
        return density
