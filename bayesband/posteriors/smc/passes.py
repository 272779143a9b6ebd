"""Waste-free resampling and moving (Dau and Chopin, 2022), until the particles have mixed and settled.

A *pass* resamples a few starts, runs a short chain from each, and keeps every state as a particle. So N particles cost
about N moves. Each population adapts its own step, and how many moves lie between the states that it keeps.
"""

from typing import NamedTuple

import numpy as np

from bayesband.numerics.weights import systematic
from bayesband.posteriors.smc import mixing
from bayesband.posteriors.smc.centring import FITTED_ON, Centring, centring_for
from bayesband.posteriors.smc.frames import Frame
from bayesband.posteriors.smc.moves import Chains, Generators, redraw_arms
from bayesband.posteriors.smc.target import Target, by_population, flat

WIDE = 64
"""With more entries than this, a frame leaves out the idle ones. Runs are then moved one at a time."""
_TRAJECTORY = 1.65  # About a quarter of a turn, which takes a Normal to an independent draw.
_LEAPS = np.array([2, 4, 8, 16, 32])  # Few choices, so that many populations share one.
_ACCEPTANCE = 0.8
_CHAINS_AT_ONCE = 2048
_CELLS = 1 << 17  # Chains times rows, so that the arrays stay in the processor's cache.
_THOROUGH_PASSES = 3
_MOST_PASSES = 60
_DRIFT = 3.0  # Standard errors.


class Tuning(NamedTuple):
    """What each population adapts, and the statistics of its last pass.

    Attributes
    ----------
    step, thinning
        The step of a trajectory, and the number of moves from one kept state to the next.
    acceptance_rate, correlation
        The latter is the most that any entry remembered of a chain's start, at its end.
    moves
        How often the particles have been renewed.
    """

    step: np.ndarray
    thinning: np.ndarray
    acceptance_rate: np.ndarray
    correlation: np.ndarray
    moves: np.ndarray

    @classmethod
    def first(cls, populations: int) -> "Tuning":
        return cls(*(np.full(populations, value) for value in (0.8, 1.0, np.nan, np.nan, 0.0)))

    def of(self, populations: np.ndarray) -> "Tuning":
        return Tuning(*(array[populations] for array in self))

    def put(self, populations: np.ndarray, other: "Tuning") -> None:
        for array, values in zip(self, other, strict=True):
            array[populations] = values


class Moved(NamedTuple):
    """Equally weighted particles, with the states of a chain side by side, and how each population fared.

    It is `drifting` if the last pass still moved it as a whole, and `stalled` if its chains remember their starts.
    """

    z: np.ndarray
    tuning: Tuning
    drifting: np.ndarray
    stalled: np.ndarray


def chain_length(particles: int) -> int:
    """Many starts lose less of what the weights know, and few make a cheaper call of the model."""
    return 8 if particles <= 512 else 4


def settle(
    target: Target,
    z: np.ndarray,
    weights: np.ndarray,
    count: int,
    tuning: Tuning,
    most_moves: int,
    generators: Generators,
    *,
    thorough: np.ndarray | bool = False,
    patient: bool = True,
) -> Moved:
    """`count` particles for each population, by passes whose chains make at most about `most_moves` moves.

    Where the target's mass lies beyond every particle, as when the noise proves far smaller than its prior, the weights
    cannot show it. But the chains drift towards it as a whole, so passes repeat, each in a new frame, until that stops.
    A `thorough` population takes a few more. Unless it is `patient`, there is just one pass.
    """
    populations = z.shape[1]
    target = target.summed()
    tuning = Tuning(*(array.copy() for array in tuning._replace(moves=tuning.moves + 1)))
    found = Moved(np.empty((len(z), populations, count)), tuning, *np.zeros((2, populations), bool))
    most_thinning = max(most_moves // chain_length(count), 1)
    calm_needed = np.where(thorough, _THOROUGH_PASSES, np.ones(populations, int))
    left = np.arange(populations)
    for _ in range(_MOST_PASSES if patient else 1):
        could_do_more = tuning.thinning[left] < most_thinning
        for some in _groups(target, left, tuning, count):
            own = [generators[each] for each in some]
            moved = _pass(
                target.of(some), z[:, some], weights[some], count, tuning.of(some), most_thinning, own
            )
            found.z[:, some] = moved.z
            found.drifting[some] = moved.drifting
            found.stalled[some] = moved.stalled
            tuning.put(some, moved.tuning)
        calm_needed[left] = np.where(
            found.drifting[left], np.maximum(calm_needed[left], 2), calm_needed[left] - 1
        )
        left = left[(calm_needed[left] > 0) | (found.stalled[left] & could_do_more)]
        if not len(left):
            break
        z, weights = found.z, np.full((populations, count), 1 / count)
    return found


def _leaps(step: np.ndarray) -> np.ndarray:
    return _LEAPS[np.searchsorted(_LEAPS, 0.7 * _TRAJECTORY / step).clip(max=len(_LEAPS) - 1)]


def _groups(target: Target, populations: np.ndarray, tuning: Tuning, count: int) -> list[np.ndarray]:
    """Populations that make the same moves, as many as are evaluated together."""
    efforts = _leaps(tuning.step[populations]) + 100 * tuning.thinning[populations]
    chains = min(_CHAINS_AT_ONCE, _CELLS // max(target.rows.size, 1))
    most = max(chains * chain_length(count) // count, 1)
    alike = [populations[efforts == effort] for effort in np.unique(efforts)]
    return [some for each in alike for some in np.array_split(each, -(-len(each) // most))]


def _pass(
    target: Target,
    z: np.ndarray,
    weights: np.ndarray,
    count: int,
    tuning: Tuning,
    most_thinning: int,
    generators: Generators,
) -> Moved:
    size, populations, _ = z.shape
    length = chain_length(count)
    starts = np.array(
        [systematic(each, -(-count // length), rng) for each, rng in zip(weights, generators, strict=True)]
    )
    centring = centring_for(
        target, np.take_along_axis(z, starts[None, :, :: -(-starts.shape[1] // FITTED_ON)], 2)
    )
    is_idle = target.density.idle(target.rows)[:, :, None]
    w = np.where(is_idle, 0.0, by_population(centring.standardise(flat(z)), populations))
    w = np.where(np.isfinite(w), w, 0.0)  # Such a particle has no weight.
    smooth = target.smooth() if size > WIDE else np.flatnonzero(~target.density.discrete)
    frame = Frame.fitted(np.ascontiguousarray(w[smooth].swapaxes(0, 1)), weights)
    chains = Chains(target, centring, frame, smooth, np.take_along_axis(w, starts[None], 2))

    states = [chains.w]
    first_density = chains.log_density
    step = tuning.step
    leaps = int(_leaps(step)[0])
    rates = []
    for _ in range(length):
        for _ in range(int(tuning.thinning[0])):
            if chains.has_whole_entries:
                chains.discrete_metropolis(generators)
            rates.append(chains.hamiltonian(np.minimum(step, _TRAJECTORY / leaps), leaps, generators))
            step = np.clip(step * np.exp(rates[-1] - _ACCEPTANCE), 1e-4, 1.5 * _TRAJECTORY / leaps)
        states.append(chains.w)
    every = np.stack(states, axis=3)

    is_judged = target.moving()
    seen = (
        _judged(target, centring, every) if chains.has_whole_entries else every * is_judged[:, :, None, None]
    )
    lagged = mixing.memory(
        *(part.reshape(len(seen), populations, -1) for part in (seen[..., :-1], seen[..., 1:]))
    )
    typical = lagged.sum(axis=0) / np.maximum(np.count_nonzero(lagged, axis=0), 1)
    worst = lagged.max(axis=0).clip(0).astype(float) ** length
    remembered = typical.clip(0).astype(float) ** length
    stalled = (remembered > 0.13) | (worst > 0.5)
    thinning = tuning.thinning * np.select(
        [stalled | (remembered > 0.02), (remembered < 1e-4) & (worst < 0.1)], [2, 0.5], 1
    )

    before, after = (
        np.vstack([first_density[None], states[0]]),
        np.vstack([chains.log_density[None], states[-1]]),
    )
    drift = mixing.drift(before, after, 1 / (weights**2).sum(axis=1))
    # The largest of many entries' figures is larger by chance.
    drifting = (drift[0, 0] > _DRIFT + 0.5) | (
        drift.max(axis=(0, 1)) > np.sqrt(_DRIFT**2 + 3 * np.log(2 * size + 2))
    )

    kept = every[..., 1:].reshape(size, populations, -1)[:, :, :count]
    moved = redraw_arms(target, by_population(centring.restore(flat(kept)), populations), generators)
    rate = np.array(rates).T.copy().mean(axis=1)
    return Moved(
        moved,
        Tuning(step, np.ceil(thinning).clip(1, most_thinning), rate, worst, tuning.moves),
        drifting,
        stalled,
    )


def _judged(target: Target, centring: Centring, w: np.ndarray) -> np.ndarray:
    """Clusters keep their labels however well they mix, so with discrete entries the arms' means are the judge."""
    model = target.model
    if not model.traits.has_mean_formula:
        return w * target.moving()[:, :, None, None]
    theta = model.density.constrain(centring.restore(flat(w)))
    means = np.hstack([model.expected_rewards(theta, each[None]) for each in model.traits.probe_contexts])
    return means.T.reshape(-1, *w.shape[1:])
