"""MCMC moves for many populations of chains at once. Each leaves its population's target unchanged.

Arrays of z have the axes (entry, population, chain). Each population draws from its own generator, so what becomes of
it does not depend on the others.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesband.core.density import WithGradient
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.smc.centring import Centring
from bayesband.posteriors.smc.frames import CrossFitted, Frame
from bayesband.posteriors.smc.target import Target, by_population, flat

Generators = Sequence[np.random.Generator]
_LEAST_FREEDOM = 8.0  # Of the Student-t proposal, whose tails must cover the target's.
_MOST_WHOLE_STEPS = 30
_SHORT_RANGE = 16


def uniforms(generators: Generators, rows: int, count: int) -> np.ndarray:
    """With the axes (row, population, chain)."""
    return np.array([rng.random((rows, count)) for rng in generators]).swapaxes(0, 1)


@np.errstate(all="ignore")
def accept(log_ratio: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The Metropolis-Hastings decision: accept with the chance min(1, ratio)."""
    return np.log(uniform) < log_ratio


@kernel(allocates=False, entry=True)
def _kick_and_turn(
    x: np.ndarray, momentum: np.ndarray, gradient: np.ndarray, kick: np.ndarray, turn: np.ndarray
) -> None:
    """In place. Each chain has its length of `kick`, and the cosine and sine of its `turn`."""
    for population in range(len(x)):
        length, cosine, sine = kick[population], turn[0, population], turn[1, population]
        for entry in range(x.shape[1]):
            at, speed, slope = x[population, entry], momentum[population, entry], gradient[population, entry]
            for chain in range(len(at)):
                kicked = speed[chain] + length[chain] * (slope[chain] + at[chain])
                speed[chain] = cosine[chain] * kicked - sine[chain] * at[chain]
                at[chain] = cosine[chain] * at[chain] + sine[chain] * kicked


def _squared_norms(x: np.ndarray) -> np.ndarray:
    return np.einsum("pec,pec->pc", x, x)


class Chains:
    """Markov chains from the points `w`, which are in the coordinates of the `centring`.

    The `frame` is that of the `smooth` entries. Idle entries are integrated out, and left at 0. With
    `has_gradients` the moves must be Hamiltonian, and without it Crank-Nicolson.

    Attributes
    ----------
    w, log_density
        Where the chains are, and the target's log density there.
    """

    def __init__(
        self,
        target: Target,
        centring: Centring,
        frame: Frame | CrossFitted,
        smooth: np.ndarray,
        w: np.ndarray,
        has_gradients: bool,
    ) -> None:
        self.w = w
        self._target = target
        self._centring = centring
        self._frame = frame
        self._smooth = smooth
        self._populations, self._count = w.shape[1:]
        moving = target.moving()
        self._is_moving = np.broadcast_to(moving[smooth].T[:, :, None], (self._populations, len(smooth), 1))
        self._whole = np.flatnonzero(moving[:, 0] & target.density.discrete)
        self._x = frame.whiten(w[smooth].swapaxes(0, 1)) * self._is_moving
        self._has_gradients = has_gradients
        if has_gradients:
            self._gradient_alone = self._function(gradient=True, value=False)
            self._with_gradient = self._function(gradient=True)
            self.log_density, self._gradient = self._evaluate(self._with_gradient, w)
        else:
            self.log_density = self._log_density_at(w)

    def _function(self, gradient: bool, value: bool = True) -> WithGradient:
        in_z = self._target.log_density(self._count, gradient, value)
        return self._centring.log_density(in_z, gradient, value)

    def _evaluate(self, function: WithGradient, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, and its gradient in the frame's coordinates."""
        value, slopes = function(flat(w))
        slopes = by_population(slopes, self._populations)
        if len(self._smooth) < len(w):
            slopes = slopes[self._smooth]
        assert isinstance(self._frame, Frame)  # Moves with gradients need no cross-fitting.
        return value.reshape(self._populations, -1), self._frame.pull_back(slopes.swapaxes(0, 1))

    @cached_property
    def _value_alone(self) -> WithGradient:
        return self._function(gradient=False)

    def _log_density_at(self, w: np.ndarray) -> np.ndarray:
        return self._value_alone(flat(w))[0].reshape(self._populations, -1)

    def _at(self, x: np.ndarray) -> np.ndarray:
        w = self.w.copy()
        w[self._smooth] = self._frame.colour(x).swapaxes(0, 1)
        return w

    def _normals(self, generators: Generators) -> np.ndarray:
        found = np.empty(self._x.shape)
        for own, rng in zip(found, generators, strict=True):
            rng.standard_normal(out=own)
        return found * self._is_moving

    def _take(self, accepted: np.ndarray, x: np.ndarray, w: np.ndarray, log_density: np.ndarray) -> None:
        self._x = np.where(accepted[:, None], x, self._x)
        self.w = np.where(accepted, w, self.w)
        self.log_density = np.where(accepted, log_density, self.log_density)

    @np.errstate(all="ignore")
    def crank_nicolson(self, step: np.ndarray, generators: Generators) -> np.ndarray:
        """The t-preconditioned Crank-Nicolson move (Grumitt, Karamanis and Seljak, 2024).

            x' = √(1 - s²)·x + s·√v·Normal(0, I),        v ~ InverseGamma((d + ν)/2, (ν + |x|²)/2)

        The proposal leaves a standard Student-t unchanged. With a step s of 1 it is nearly an independent draw. It
        returns the share of each population that was accepted.
        """
        size = self._is_moving.sum(axis=1)
        freedom = np.maximum(_LEAST_FREEDOM, 2 * size)  # A Normal's |x| varies less as d grows.
        shapes = (size + freedom) / 2
        pairs = zip(shapes[:, 0].tolist(), generators, strict=True)
        gammas = np.array([rng.standard_gamma(shape, self._count) for shape, rng in pairs])
        before = freedom + _squared_norms(self._x)
        spread = step[:, None] * np.sqrt(before / (2 * gammas))
        x = spread[:, None] * self._normals(generators) + np.sqrt(1 - step**2)[:, None, None] * self._x
        w = self._at(x)
        log_density = self._log_density_at(w)
        log_ratio = log_density - self.log_density + shapes * np.log((freedom + _squared_norms(x)) / before)
        accepted = accept(log_ratio, uniforms(generators, 1, self._count)[0])
        self._take(accepted, x, w, log_density)
        return accepted.mean(axis=1)

    @np.errstate(all="ignore")
    def hamiltonian(self, step: np.ndarray, leaps: int, generators: Generators) -> np.ndarray:
        """One trajectory of split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014).

        The frame's own Normal is a rotation of position and momentum, which is done exactly. Only the rest of the
        density gives kicks, so a target that is nearly Normal takes long steps in any dimension. The chains' steps
        differ, which helps in a funnel. It returns the share of each population that was accepted.
        """
        x, gradient = self._x.copy(), self._gradient
        momentum = self._normals(generators)
        jitter, uniform = uniforms(generators, 2, self._count)
        angle = step[:, None] * np.exp(0.3 - 0.8 * jitter)
        turn = np.array([np.cos(angle), np.sin(angle)])
        energy = 0.5 * _squared_norms(momentum) - self.log_density
        for leap in range(1, leaps + 1):
            _kick_and_turn(x, momentum, gradient, angle / 2 if leap == 1 else angle, turn)
            w = self._at(x)
            log_density, gradient = self._evaluate(
                self._with_gradient if leap == leaps else self._gradient_alone, w
            )
        momentum += angle[:, None] / 2 * (gradient + x)
        accepted = accept(energy + log_density - 0.5 * _squared_norms(momentum), uniform)
        self._take(accepted, x, w, log_density)
        self._gradient = np.where(accepted[:, None], gradient, self._gradient)
        return accepted.mean(axis=1)

    @property
    def has_whole_entries(self) -> bool:
        return len(self._whole) > 0

    @np.errstate(all="ignore")
    def discrete_metropolis(self, generators: Generators) -> None:
        """Each chain proposes a new value for one of its discrete entries, about once for each entry."""
        density = self._target.density
        lows, highs = np.zeros((2, density.size))
        lows[density.discrete], highs[density.discrete] = density.whole_ranges
        populations, chains = np.indices(self.w.shape[1:])
        reaches = np.ceil(2 * self.w.std(axis=2)) + 1
        for _ in range(min(len(self._whole), _MOST_WHOLE_STEPS)):
            which, distance, direction, uniform = uniforms(generators, 4, self._count)
            entry = self._whole[(which * len(self._whole)).astype(int)]
            low, high, old = lows[entry], highs[entry], self.w[entry, populations, chains]
            is_short = high - low < _SHORT_RANGE
            reach = np.where(is_short, high - low, reaches[entry, populations])
            new = old + np.ceil(distance * reach) * np.where(direction < 0.5, -1, 1)
            # A short range wraps around, so every other value is as likely.
            new = np.where(is_short, low + (new - low) % (high - low + 1), new)
            w = self.w.copy()
            w[entry, populations, chains] = np.where((low <= new) & (new <= high), new, old)
            log_density = self._log_density_at(w)
            self._take(accept(log_density - self.log_density, uniform), self._x, w, log_density)
        if self._has_gradients:
            self._gradient = self._evaluate(self._gradient_alone, self.w)[1]


@np.errstate(invalid="ignore")
def redraw_arms(target: Target, z: np.ndarray, generators: Generators) -> np.ndarray:
    """Propose each arm's own entries from their prior given the others, and accept arm by arm.

    The prior cancels, so the chance is the ratio of that arm's likelihoods. This reaches the far modes and the tails
    of a rough prior, which local moves seldom visit. Under any prior it is how idle arms are drawn.
    """
    density = target.density
    is_redrawn = (density.owners >= 0)[:, None] if density.has_rough_priors else density.idle(target.rows)
    _, populations, count = z.shape
    is_redrawn = np.broadcast_to(is_redrawn, z.shape[:2])
    proposal = z.copy()
    for population in np.flatnonzero(is_redrawn.any(axis=0)).tolist():
        own = is_redrawn[:, population]
        proposal[own, population] = density.draw_own(z[:, population].T, generators[population]).T[own]
    if not density.has_rough_priors:
        return proposal
    by_arm = density.log_likelihood_by_arm(target.rows, count)
    log_ratio = (by_arm(flat(proposal)) - by_arm(flat(z))).reshape(-1, populations, count)
    accepted = accept(log_ratio, uniforms(generators, len(log_ratio), count))
    return np.where(accepted[density.owners], proposal, z)
