"""Sweeps of MCMC moves over resampled particles, until they have forgotten where they were and settled."""

from typing import NamedTuple

import numpy as np

from bayesband.core.density import Density
from bayesband.posteriors.smc import mixing
from bayesband.posteriors.smc.centring import centring_for
from bayesband.posteriors.smc.chains import Chains
from bayesband.posteriors.smc.target import Target

_SIMPLE_SWEEPS = 25
_LABELLED_SWEEPS = 8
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
        moved = _pass(
            Chains(target, centring_for(target, z), z, distinct, tuning, thorough), distinct, most, rng
        )
        z = moved.z
        calm_needed = max(calm_needed, 2) if moved.drifting else calm_needed - 1
        if not calm_needed or (moved.stalled and not patient):
            break
        if moved.drifting and passes >= _SIMPLE_PASSES and not density.discrete.any():
            tuning["gradients"] = 1.0
    return Moved(density.draw_idle(z, target.rows, rng), drifting=calm_needed > 0, stalled=moved.stalled)


def _pass(chains: Chains, distinct: float, most: int, rng: np.random.Generator) -> Moved:
    """Sweeps until the particles have decorrelated. They drift if their log density or an entry does."""
    first = chains.z
    before = np.column_stack([chains.log_density, first[:, chains.moving]])
    noise = 2 / np.sqrt(distinct)
    worst = 0.0
    sweep = 0
    for sweep in range(1, most + 1 if chains.moving.any() else 0):
        has_gradients = chains.wants_gradients
        for move in chains.target.moves:
            if move.suits(chains):
                move.step(chains, rng)
        # Measuring costs a good part of a sweep, and fewer than three simple ones rarely do.
        if sweep >= min(2 if has_gradients else 3, most):
            correlation = _memory(chains, first, sweep)
            worst = float(correlation.max())
            if correlation.mean() < 0.2 + noise / 2 and worst < 0.5 + noise:
                break
            # A hyperparameter can take far longer than the rest, and the next move carries on with it.
            if has_gradients and sweep >= 4 and correlation.mean() < 0.3 and worst < 0.88:
                break
        if sweep == _SIMPLE_SWEEPS and not chains.has_whole_entries:
            chains.tuning["gradients"] = 1.0
    chains.tuning["correlation"] = worst
    drift = mixing.drift(before, np.column_stack([chains.log_density, chains.z[:, chains.moving]]), distinct)
    # The largest of many entries' figures is larger by chance.
    drifting = drift[0] > _DRIFT or drift.max() > np.sqrt(_DRIFT**2 + 2 * np.log(len(drift)))
    return Moved(chains.restored(chains.z), drifting, stalled=sweep == most and worst > 0.5 + noise)


def _memory(chains: Chains, first: np.ndarray, sweep: int) -> np.ndarray:
    """Each entry's correlation with where it was at `first`.

    Clusters keep their labels however well they mix, so after some sweeps the arms' means are the judge.
    """
    model = chains.target.model
    if not (sweep >= _LABELLED_SWEEPS and chains.has_whole_entries and model.traits.has_mean_formula):
        return mixing.memory(first[:, chains.moving], chains.z[:, chains.moving])

    def means(z: np.ndarray) -> np.ndarray:
        theta = model.density.constrain(chains.restored(z))
        return np.hstack([model.expected_rewards(theta, each[None]) for each in model.traits.probe_contexts])

    return mixing.memory(means(first), means(chains.z))
