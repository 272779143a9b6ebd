"""The search for a posterior's modes. Each is held as draws that local moves have spread over it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.posteriors.smc.centring import Centring, centring_of_one
from bayesband.posteriors.smc.modes.conflict import spread
from bayesband.posteriors.smc.modes.mean_field import MeanField, climb
from bayesband.posteriors.smc.passes import settle
from bayesband.posteriors.smc.target import Target
from bayesband.posteriors.smc.tuning import Tuning

_DRAWS = 400
_MOVES = 96
_FROM_PARTICLES = 4
_FROM_PRIOR = 2
_LEAST_OVERLAP = 0.3
_REACH = 3.0  # Standard deviations, within which a point belongs to a mode.


class Mode(NamedTuple):
    """Draws from one mode, and the coordinates in which they are nearest to Normal."""

    draws: np.ndarray
    centring: Centring


def find_modes(
    target: Target,
    z: np.ndarray,
    leads: MeanField,
    blocks: Sequence[np.ndarray],
    suspect: bool,
    rng: np.random.Generator,
) -> list[Mode]:
    """The modes, or none if the only one is the one that the particles `z` are in.

    It climbs from `leads`, from the prior and from the particles. `blocks` part the continuous entries. Arms
    with two modes each make more combinations than can be listed, so a mode is kept only if it is new in a block.
    Unless other modes are `suspect`ed, the particles mix well, so one that lies among them is no other mode.
    """
    prior = target.density.draw_base(_DRAWS, rng)
    middle = np.quantile(prior, 0.5, axis=0, method="lower")
    if target.switches is not None:
        middle[target.density.switches.entries] = z[0, target.density.switches.entries]
    starts = MeanField.joined(
        leads,
        MeanField.at(np.tile(middle, (_FROM_PRIOR, 1)), 0.1 * spread(prior)),
        MeanField.at(rng.choice(z, _FROM_PARTICLES), 0.02 * spread(z)),
        MeanField.at(_hierarchy_leads(target, z, middle, rng), 0.02 * spread(z)),
    )
    fits = climb(target, starts, rng)
    smooth = target.smooth()
    if _all_within(z[:, smooth], fits.centre[:, smooth]) or (
        not suspect and _end_among(target, z, fits, rng)
    ):
        return []
    modes: list[np.ndarray] = []
    # The narrowest come first, since a wide mode's reach could hide one.
    for fit in np.argsort(np.log(fits.width[:, smooth]).sum(axis=1)):
        if _is_known(fits.centre[fit], modes, blocks):
            continue
        draws = _explore(target, fits.centre[fit], fits.width[fit], rng)
        is_a_tail = any(_runs_into(draws[:, smooth], known[:, smooth]) for known in modes)
        if not (is_a_tail or _is_known(np.median(draws, axis=0), modes, blocks)):
            modes.append(draws)
    if len(modes) == 1 and _are_alike(z[:, smooth], modes[0][:, smooth]):
        return []
    return [Mode(draws, centring_of_one(target, draws)) for draws in modes]


def _hierarchy_leads(
    target: Target, z: np.ndarray, middle: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A hierarchy reaches far data by its centre or by its spread, so each in turn is held at its prior's `middle`."""
    hierarchy = target.density.hierarchy
    if hierarchy is None:
        return z[:0]
    centring = centring_of_one(target, z)
    w = centring.standardise(z)
    leads = []
    for held in (hierarchy.spreads, hierarchy.centres):
        start = MeanField.at(np.where(held, middle, rng.choice(w, 1)), 0.2 * spread(w))
        leads.append(climb(target, start, rng, centring, np.flatnonzero(held)).centre)
    found = np.concatenate(leads)
    return centring.restore(found) if len(found) else found


def _end_among(target: Target, z: np.ndarray, fits: MeanField, rng: np.random.Generator) -> bool:
    """Whether every climb ends among the particles. It goes on in their coordinates, since a funnel stalls it."""
    centring = centring_of_one(target, z)
    start = MeanField(
        centring.standardise(fits.centre), fits.width / np.exp(centring.log_stretch(fits.centre))
    )
    ends = climb(target, start, rng, centring).centre
    low, high = np.quantile(centring.standardise(z), [0.005, 0.995], axis=0)
    return len(ends) == len(fits.centre) and bool(((low <= ends) & (ends <= high))[:, target.smooth()].all())


def reaches(draws: np.ndarray, point: np.ndarray) -> bool:
    """Whether a point belongs to the mode of these draws."""
    return bool((np.abs(point - np.median(draws, axis=0)) < _REACH * spread(draws)).all())


def _runs_into(draws: np.ndarray, known: np.ndarray) -> bool:
    """Whether many draws lie within a known mode in every entry, as those from far along its own tail do."""
    is_within = np.abs(draws - np.median(known, axis=0)) < _REACH * spread(known)
    return bool((is_within.mean(axis=0) > _LEAST_OVERLAP).all())


def _is_known(point: np.ndarray, modes: Sequence[np.ndarray], blocks: Sequence[np.ndarray]) -> bool:
    return all(any(reaches(draws[:, block], point[block]) for draws in modes) for block in blocks)


def _all_within(z: np.ndarray, centres: np.ndarray) -> bool:
    """Whether the climbs ended together, in the midst of the particles."""
    if not len(centres):
        return True
    return bool((np.ptp(centres, axis=0) < spread(z)).all()) and reaches(z, centres[0])


def _are_alike(z: np.ndarray, draws: np.ndarray) -> bool:
    """Whether the bulk of the particles is in the draws' mode, which may have a long tail."""
    ends = np.quantile(z, [0.1, 0.9], axis=0)
    is_near = np.abs(ends - np.median(draws, axis=0)) < _REACH * spread(draws)
    low, high = np.quantile(draws, [0.005, 0.995], axis=0)
    return bool((is_near | ((low < ends) & (ends < high))).all())


def _explore(target: Target, centre: np.ndarray, width: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    smooth = target.smooth()
    draws = np.tile(centre, (_DRAWS, 1))
    draws[:, smooth] += width[smooth] * rng.standard_normal((_DRAWS, len(smooth)))
    possible = target.log_density(_DRAWS)(draws)[0] > -np.inf
    draws[~possible] = centre
    even = np.full((1, _DRAWS), 1 / _DRAWS)
    return settle(target, draws.T[:, None], even, _DRAWS, Tuning.first(1), _MOVES, [rng]).z[:, 0].T
