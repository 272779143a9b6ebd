"""The particles as Markov chains that run side by side: what a move sees, and changes."""

from functools import cached_property

import numpy as np

from bayesband.core.density import WithGradient
from bayesband.posteriors.smc.centring import Centring
from bayesband.posteriors.smc.frames import Frame
from bayesband.posteriors.smc.target import Target

_GRADIENTS_FROM = 30  # Entries; with fewer, gradients are used only once simpler moves have failed.
_MOST_HUBS = 12
_PARTICLES_PER_HUB = 20


@np.errstate(all="ignore")
def accept(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis-Hastings decision for each particle: accept with the chance min(1, ratio)."""
    return np.log(rng.random(len(log_ratio))) < log_ratio


class Chains:
    """A chain for each particle. Arrays have the particles along their first axis.

    Attributes
    ----------
    x
        The continuous entries, in coordinates in which the particles are roughly standard Normal.
    whole
        The discrete entries. Idle entries are in neither: they are integrated out, and left at 0.
    log_density
        The target's, at `x` and `whole`.
    tuning
        Numbers that moves adapt, and that last from one renewal to the next.
    """

    def __init__(
        self, target: Target, centring: Centring, z: np.ndarray, distinct: float, tuning: dict, thorough: bool
    ) -> None:
        self.target = target
        self.tuning = tuning
        self._centring = centring
        self._thorough = thorough
        self.moving = target.moving()
        self._smooth = target.smooth()
        self._discrete = np.flatnonzero(target.density.discrete)
        self._z = np.asfortranarray(np.where(self.moving, centring.standardise(z), 0.0))
        self._is_current = True
        self._frame = Frame(self._z[:, self._smooth], distinct, self._hubs(distinct))
        self._values = centring.log_density(target.log_density(len(z)), gradient=False)
        self.x = self._frame.whiten(self._z[:, self._smooth])
        self.log_density = self._log_density_at(self._z)

    def _hubs(self, distinct: float) -> np.ndarray:
        """The continuous entries on which the frame lets the others' scales depend."""
        none = np.zeros(0, int)
        if not self._centring.leaves_funnels:
            return none
        # A funnel needs entries besides its hubs, and enough particles to fit it.
        most = min(len(self._smooth) - 1, _MOST_HUBS, distinct / _PARTICLES_PER_HUB)
        choices = (np.flatnonzero(mask[self._smooth]) for mask in self.target.density.hubs)
        return next((each for each in choices if len(each) <= most), none)

    @property
    def wants_gradients(self) -> bool:
        """Whether moves without gradients would be too slow, or would not reach far enough into the tails."""
        return bool(
            self.x.size and (self._thorough or self.tuning["gradients"] or self.x.shape[1] >= _GRADIENTS_FROM)
        )

    @property
    def has_whole_entries(self) -> bool:
        return len(self._discrete) > 0

    @property
    def z(self) -> np.ndarray:
        """All the entries, in the coordinates of the centring."""
        if not self._is_current:
            self._z = self._with(self._smooth, self._frame.colour(self.x)[0])
            self._is_current = True
        return self._z

    @property
    def whole(self) -> np.ndarray:
        return self.z[:, self._discrete]

    def at(self, x: np.ndarray) -> np.ndarray:
        """The log density with other continuous entries."""
        return self._log_density_at(self._with(self._smooth, self._frame.colour(x)[0]))

    def with_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, and its gradient in x."""
        part, pull_back = self._frame.colour(x)
        value, gradient = self._gradients(self._with(self._smooth, part))
        return value + self._frame.log_jacobian(part), pull_back(gradient[:, self._smooth])

    def propose(
        self,
        x: np.ndarray,
        log_density: np.ndarray,
        log_correction: np.ndarray | float,
        rng: np.random.Generator,
    ) -> float:
        """Accept or reject a proposal for each particle, and return the share that was accepted.

        `log_correction` is log q(present | proposed) - log q(proposed | present), which is 0 for a symmetric one.
        """
        with np.errstate(invalid="ignore"):
            accepted = accept(log_density - self.log_density + log_correction, rng)
        self.x = np.where(accepted[:, None], x, self.x)
        self.log_density = np.where(accepted, log_density, self.log_density)
        self._is_current = False
        self.tuning["acceptance_rate"] = accepted.mean()
        return accepted.mean()

    def propose_whole(self, whole: np.ndarray, rng: np.random.Generator) -> None:
        """The same, for a symmetric proposal of the discrete entries."""
        present = self.whole
        log_density = self._log_density_at(self._with(self._discrete, whole))
        with np.errstate(invalid="ignore"):
            accepted = accept(log_density - self.log_density, rng)
        self._z = self._with(self._discrete, np.where(accepted[:, None], whole, present))
        self.log_density = np.where(accepted, log_density, self.log_density)

    def restored(self, z: np.ndarray) -> np.ndarray:
        """`z` on the model's own unconstrained scale."""
        return self._centring.restore(z)

    @cached_property
    def _gradients(self) -> WithGradient:
        in_z = self.target.log_density(len(self._z), gradient=True)
        return self._centring.log_density(in_z, gradient=True)

    def _with(self, entries: np.ndarray, values: np.ndarray) -> np.ndarray:
        if len(entries) == self._z.shape[1]:
            return values
        z = self._z.copy(order="F")
        z[:, entries] = values
        return z

    def _log_density_at(self, z: np.ndarray) -> np.ndarray:
        return self._values(z)[0] + self._frame.log_jacobian(z[:, self._smooth])
