"""Waste-free resampling and moving (Dau and Chopin, 2022), until the particles have mixed and settled.

A *pass* resamples a few starts, runs a short chain from each, and keeps every state as a particle. So N particles cost
about N moves.
"""

from typing import NamedTuple

import numpy as np

from bayesband.numerics.weights import systematic
from bayesband.posteriors.smc import mixing
from bayesband.posteriors.smc.centring import FITTED_ON, Centring, centring_for
from bayesband.posteriors.smc.frames import CrossFitted, Frame
from bayesband.posteriors.smc.moves import Chains, Generators, redraw_arms
from bayesband.posteriors.smc.target import Target, by_population, flat
from bayesband.posteriors.smc.tuning import TRAJECTORY, Tuning, always_needs_gradients, chain_length

WIDE = 64
"""With more entries than this, a frame leaves out the idle ones. Runs are then moved one at a time."""
_SIMPLE_ACCEPTANCE, _ACCEPTANCE = 0.3, 0.75
_CHAINS_AT_ONCE = 2048
_CELLS = 1 << 17  # Chains times rows, so that the arrays stay in the processor's cache.
_THOROUGH_PASSES = 3
_MOST_PASSES = 60
_DRIFT = 3.5  # Standard errors.


class Moved(NamedTuple):
    """Equally weighted particles, with the states of a chain side by side, and how each population fared.

    It is `drifting` if the last pass still moved it as a whole, and `stalled` if its chains remember their starts.
    """

    z: np.ndarray
    tuning: Tuning
    drifting: np.ndarray
    stalled: np.ndarray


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
    Those passes use gradients, which reach further into the tails. So does a `thorough` population, for a few passes.
    Unless it is `patient`, there is just one.
    """
    populations = z.shape[1]
    target = target.summed()
    calm_needed = np.where(thorough, _THOROUGH_PASSES, np.ones(populations, int))
    tuning = tuning._replace(moves=tuning.moves + 1).copy()
    found = Moved(np.empty((len(z), populations, count)), tuning, *np.zeros((2, populations), bool))
    is_always = always_needs_gradients(target.density, count)
    needs_gradients = is_always | (calm_needed > 1)
    left = np.arange(populations)
    for _ in range(_MOST_PASSES if patient else 1):
        used = tuning.with_gradients(needs_gradients).copy()
        for some in _groups(target, left, used, count):
            own = [generators[each] for each in some]
            moved = _pass(target.of(some), z[:, some], weights[some], count, used.of(some), most_moves, own)
            found.z[:, some] = moved.z
            found.drifting[some] = moved.drifting
            found.stalled[some] = moved.stalled
            tuning.put(some, moved.tuning)
        calm_needed[left] = np.where(
            found.drifting[left], np.maximum(calm_needed[left], 2), calm_needed[left] - 1
        )
        needs_gradients |= found.drifting
        will_do_more = (tuning.thinning > used.thinning) | (tuning.leaps() > used.leaps())
        left = left[((calm_needed > 0) | (found.stalled & will_do_more))[left]]
        if not len(left):
            break
        z, weights = found.z, np.full((populations, count), 1 / count)
    return found if is_always else found._replace(tuning=tuning.without_needless_gradients())


def _groups(target: Target, populations: np.ndarray, tuning: Tuning, count: int) -> list[np.ndarray]:
    """Populations that make the same moves, as many as are evaluated together."""
    efforts = (tuning.leaps() + 100 * tuning.thinning)[populations]
    chains = min(_CHAINS_AT_ONCE, _CELLS // max(target.rows.size, 1))
    most = max(chains * chain_length(target.density, count) // count, 1)
    alike = [populations[efforts == effort] for effort in np.unique(efforts)]
    return [some for each in alike for some in np.array_split(each, -(-len(each) // most))]


def _pass(
    target: Target,
    z: np.ndarray,
    weights: np.ndarray,
    count: int,
    tuning: Tuning,
    most_moves: int,
    generators: Generators,
) -> Moved:
    size, populations, _ = z.shape
    length = chain_length(target.density, count)
    pairs = zip(weights, generators, strict=True)
    starts = np.array([systematic(each, -(-count // length), rng) for each, rng in pairs])[None]
    centring = centring_for(
        target, np.take_along_axis(z, starts[:, :, :: -(-starts.shape[2] // FITTED_ON)], 2)
    )
    w = by_population(centring.standardise(flat(z)), populations)
    # A particle that has overflowed has no weight.
    w = np.where(target.density.idle(target.rows)[:, :, None] | ~np.isfinite(w), 0.0, w)
    smooth = target.smooth() if size > WIDE else np.flatnonzero(~target.density.discrete)
    fit = Frame.fitted if tuning.gradients[0] else CrossFitted
    frame = fit(np.ascontiguousarray(w[smooth].swapaxes(0, 1)), weights)
    chains = Chains(
        target, centring, frame, smooth, np.take_along_axis(w, starts, 2), bool(tuning.gradients[0])
    )

    before = np.vstack([chains.log_density[None], chains.w])
    states, tuning = _run(chains, length, tuning, generators)
    after = np.vstack([chains.log_density[None], chains.w])

    judged = _judged(target, centring, states) if chains.has_whole_entries else states
    earlier, later = (
        part.reshape(len(judged), populations, -1) for part in (judged[..., :-1], judged[..., 1:])
    )
    correlations = mixing.memory(earlier, later)
    if (
        not chains.has_whole_entries
    ):  # No local move crosses between the modes of an arm's prior. Redrawing does.
        correlations[target.density.own_mixtures] = 0.0
    typical = correlations.cumsum(axis=0)[-1] / np.maximum(np.count_nonzero(correlations, axis=0), 1)
    tuning, stalled = tuning.adapted(typical, correlations.max(axis=0), length, most_moves)

    drift = mixing.drift(before, after, 1 / (weights**2).sum(axis=1))
    # The largest of many entries' figures is larger by chance.
    drifting = (drift[0, 0] > _DRIFT) | (
        drift.max(axis=(0, 1)) > np.sqrt(_DRIFT**2 + 2 * np.log(2 * size + 2))
    )

    kept = states[..., 1:].reshape(size, populations, -1)[:, :, :count]
    z = redraw_arms(target, by_population(centring.restore(flat(kept)), populations), generators)
    return Moved(z, tuning, drifting, stalled)


def _run(chains: Chains, length: int, tuning: Tuning, generators: Generators) -> tuple[np.ndarray, Tuning]:
    """The chains' starts and their kept states, along a new last axis. The steps adapt to the share accepted."""
    states = [chains.w]
    step, leap, leaps = tuning.step, tuning.leap, int(tuning.leaps()[0])
    thinning = int(tuning.thinning[0])
    accepted = np.zeros(len(step))
    for move in range(1, length * thinning + 1):
        if chains.has_whole_entries:
            chains.discrete_metropolis(generators)
        if leaps:
            rate = chains.hamiltonian(np.minimum(leap, TRAJECTORY / leaps), leaps, generators)
            leap = np.clip(leap * np.exp(rate - _ACCEPTANCE), 1e-4, 1.5 * TRAJECTORY / leaps)
        else:
            rate = chains.crank_nicolson(step, generators)
            step = np.clip(step * np.exp(1.5 * (rate - _SIMPLE_ACCEPTANCE)), 1e-3, 1.0)
        accepted += rate / (length * thinning)
        if move % thinning == 0:
            states.append(chains.w)
    return np.stack(states, axis=3), tuning._replace(step=step, leap=leap, acceptance_rate=accepted)


def _judged(target: Target, centring: Centring, w: np.ndarray) -> np.ndarray:
    """Clusters keep their labels however well they mix, so with discrete entries the arms' means are the judge."""
    model = target.model
    if not model.traits.has_mean_formula:
        return w
    theta = model.density.constrain(centring.restore(flat(w)))
    means = np.hstack([model.expected_rewards(theta, each[None]) for each in model.traits.probe_contexts])
    return means.T.reshape(-1, *w.shape[1:])
