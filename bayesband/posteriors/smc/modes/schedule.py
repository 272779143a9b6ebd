"""When to search for modes again: as the data grow, or when a mode that was found is gaining on the particles'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.posteriors.smc.modes.jumps import Jump
from bayesband.posteriors.smc.target import Target

_GROWTH = 8.0  # Of an arm's pulls, from one search to the next.
_GROWTH_IN_CONFLICT = 1.15
_LEAST_PULLS = 2
_LEAST_TRIALS = 16  # A success or a failure says far less than a measurement.
_DRAWS = 64
_STORED = ("watch_pulls_left", "watch_draws", "watch_log_likelihoods", "watch_allowances", "watch_is_split")
_NEGLIGIBLE = -8.0  # Log odds.
_GAIN = 1.0  # In the log odds of a mode that is not negligible, past which its particles are too few.


class SearchSchedule(NamedTuple):
    """What the last search left to keep an eye on. The arrays are replaced, and never changed in place.

    Attributes
    ----------
    pulls_left
        For each arm, until the next search.
    draws
        z with the axes (population, draw, entry). The first population is some of the particles, and each other
        one is a *rival*: those particles with a block of entries moved to another mode.
    log_likelihoods
        Of each draw, for the rows since the search.
    allowances
        How much each rival's log odds against the particles may grow before the next search.
    is_split
        Whether the particles are in more than one mode.
    """

    pulls_left: np.ndarray
    draws: np.ndarray
    log_likelihoods: np.ndarray
    allowances: np.ndarray
    is_split: bool

    @classmethod
    def without_rivals(cls, model: Model, rows: Rows, in_conflict: bool = False) -> "SearchSchedule":
        pulls = np.bincount(rows.arms, rows.weights, len(model.arms))
        growth = _GROWTH_IN_CONFLICT if in_conflict else _GROWTH
        least = _LEAST_TRIALS if model.traits.is_trial else _LEAST_PULLS
        return cls(
            pulls_left=np.maximum((growth - 1) * pulls, least),
            draws=np.empty((0, _DRAWS, model.density.size)),
            log_likelihoods=np.empty((0, _DRAWS)),
            allowances=np.empty(0),
            is_split=False,
        )

    def with_rivals(self, target: Target, z: np.ndarray, jumps: Sequence[Jump]) -> "SearchSchedule":
        """One that follows every mode that does not hold all of the particles `z`."""
        log_density = target.log_density(_DRAWS)
        home = z[np.linspace(0, len(z) - 1, _DRAWS).astype(int)]
        home_density = log_density(home)[0]
        populations = [home]
        allowances = []
        for jump in jumps:
            for mode, share in zip(jump.modes, jump.shares(z), strict=True):
                if share == 1:
                    continue
                rival = home.copy()
                rival[:, jump.entries] = mode.draws[:_DRAWS, jump.entries]
                # Within a mode, the ratio of the posterior to the proposal is about that mode's mass.
                log_odds = np.median(
                    log_density(rival)[0] - jump.log_proposal(rival) - home_density + jump.log_proposal(home)
                )
                populations.append(rival)
                allowances.append(max(_NEGLIGIBLE - log_odds, _GAIN))
        if not allowances:
            return self
        return self._replace(
            draws=np.array(populations),
            log_likelihoods=np.zeros((len(populations), _DRAWS)),
            allowances=np.array(allowances),
            is_split=any(jump.shares(z).max() < 1 for jump in jumps),
        )

    @property
    def has_rivals(self) -> bool:
        return len(self.allowances) > 0

    def after(self, model: Model, rows: Rows) -> "SearchSchedule":
        pulls_left = self.pulls_left - np.bincount(
            rows.arms, np.maximum(rows.weights, 0), len(self.pulls_left)
        )
        log_likelihoods = self.log_likelihoods
        if self.has_rivals:
            theta = model.density.constrain(self.draws.reshape(-1, self.draws.shape[-1]))
            log_likelihoods = log_likelihoods + model.total_log_likelihood(theta, rows).reshape(-1, _DRAWS)
        return SearchSchedule(pulls_left, self.draws, log_likelihoods, self.allowances, self.is_split)

    def is_due(self) -> bool:
        if self.pulls_left.min() <= 0:
            return True
        if not self.has_rivals:
            return False
        log_evidence = np.logaddexp.reduce(self.log_likelihoods, axis=1)
        return bool((log_evidence[1:] >= log_evidence[0] + self.allowances).any())

    def made_due(self) -> "SearchSchedule":
        return self._replace(pulls_left=np.zeros_like(self.pulls_left))

    def state(self) -> dict[str, np.ndarray]:
        """Nothing, if all that it knows is that a search is due."""
        if self.is_due() and not self.has_rivals:
            return {}
        return {name: np.array(value, float) for name, value in zip(_STORED, self, strict=True)}

    @classmethod
    def restored(cls, model: Model, state: dict[str, np.ndarray]) -> "SearchSchedule":
        """A state without a schedule, such as release 0.1 saved, is searched at the next pull."""
        if "watch_draws" not in state:
            return cls.without_rivals(model, model.observed.emptied()).made_due()
        pulls_left, draws, log_likelihoods, allowances, is_split = (state[name] for name in _STORED)
        return cls(pulls_left, draws, log_likelihoods, allowances, bool(is_split))
