"""A review of SMC's particles for modes that they miss: look for conflict, find the modes, and weigh them."""

from typing import NamedTuple

import numpy as np

from bayesband.posteriors.smc.modes.conflict import Conflict
from bayesband.posteriors.smc.modes.jumps import jumps_among, weigh_modes
from bayesband.posteriors.smc.modes.schedule import SearchSchedule
from bayesband.posteriors.smc.modes.search import find_modes
from bayesband.posteriors.smc.moves import redraw_arms
from bayesband.posteriors.smc.target import Target

_SWEEPS_FOR_ONE = 30


class Review(NamedTuple):
    """`z` is the particles after their jumps, or None if they were right to stay where they are."""

    schedule: SearchSchedule
    z: np.ndarray | None = None
    settled: bool = True


def review_modes(target: Target, z: np.ndarray, suspect: bool, most: int, rng: np.random.Generator) -> Review:
    """Review equally weighted particles, with at most `most` sweeps of jumps.

    The search for modes is costly, so it needs a sign of conflict, unless other modes are `suspect`ed already.
    """
    smooth = target.smooth()
    has_data = target.rows.size or target.model.density.has_other_data
    if not (has_data and len(smooth)):
        return Review(SearchSchedule.without_rivals(target.model, target.rows))
    conflict = Conflict(target, z, rng)
    data_disagree = conflict.data_fit_better_elsewhere() or conflict.layer_conflicts_with_its_prior()
    schedule = SearchSchedule.without_rivals(target.model, target.rows, data_disagree)
    if not (data_disagree or suspect or conflict.in_prior_tail()):
        return Review(schedule)
    blocks = _with_the_shared(conflict.own_entries(), smooth)
    modes = find_modes(target, z, conflict.data_fits, blocks, suspect, rng)
    if not modes:
        return Review(schedule)
    jumps = jumps_among(modes, smooth, blocks)
    # One mode has no weight to settle. Its jumps only bring the particles to it, and local moves then judge them.
    is_alone = len(modes) == 1
    z, settled = weigh_modes(target, z, jumps, min(most, _SWEEPS_FOR_ONE) if is_alone else most, rng)
    z = redraw_arms(target, z.T[:, None], [rng])[:, 0].T
    return Review(schedule.with_rivals(target, z, jumps), z, settled or is_alone)


def _with_the_shared(blocks: list[np.ndarray], smooth: np.ndarray) -> list[np.ndarray]:
    """The arms' own blocks, and one of the entries that are left."""
    shared = np.setdiff1d(smooth, np.concatenate([smooth[:0], *blocks]))
    return [block for block in (*blocks, shared) if len(block)]
