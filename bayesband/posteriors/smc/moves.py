"""MCMC moves for all the particles at once. A sweep makes each of `MOVES` that suits them."""

from typing import Protocol

import numpy as np

from bayesband.posteriors.smc.chains import Chains

_FREEDOM = 8.0  # Of the Student-t proposal, whose tails must cover the target's.
_MOST_WHOLE_STEPS = 30
_SHORT_RANGE = 16


class Move(Protocol):
    """A Markov kernel that leaves the target unchanged."""

    def suits(self, chains: Chains) -> bool: ...

    def step(self, chains: Chains, rng: np.random.Generator) -> None:
        """Propose to every chain. It may adapt a number in ``chains.tuning``."""


class CrankNicolson:
    """The t-preconditioned Crank-Nicolson move (Grumitt, Karamanis and Seljak, 2024).

        x' = √(1 - s²)·x + s·√v·Normal(0, I),        v ~ InverseGamma((d + ν)/2, (ν + |x|²)/2)

    The proposal leaves a standard Student-t unchanged. With a step s of 1 it is nearly an independent draw.
    """

    def suits(self, chains: Chains) -> bool:
        return chains.x.size > 0 and not chains.wants_gradients

    def step(self, chains: Chains, rng: np.random.Generator) -> None:
        x = chains.x
        step = chains.tuning["step"]
        count, size = x.shape
        shape = (size + _FREEDOM) / 2
        before = _FREEDOM + np.einsum("ij,ij->i", x, x)
        spread = step * np.sqrt(before / (2 * rng.standard_gamma(shape, count)))
        proposal = rng.standard_normal((size, count)).T
        proposal *= spread[:, None]
        proposal += np.sqrt(1 - step**2) * x
        after = _FREEDOM + np.einsum("ij,ij->i", proposal, proposal)
        rate = chains.propose(proposal, chains.at(proposal), shape * np.log(after / before), rng)
        chains.tuning["step"] = float(np.clip(step * np.exp(1.5 * (rate - 0.3)), 1e-3, 1.0))


class Hamiltonian:
    """One leapfrog trajectory of about a quarter period (Neal, 2011). The particles' steps differ, which helps in a
    funnel."""

    def suits(self, chains: Chains) -> bool:
        return chains.wants_gradients

    @np.errstate(all="ignore")
    def step(self, chains: Chains, rng: np.random.Generator) -> None:
        leap = chains.tuning["leap"]
        proposal = chains.x
        chains.log_density, gradient = chains.with_gradient(proposal)
        momentum = rng.standard_normal(proposal.shape[::-1]).T
        kinetic_before = 0.5 * (momentum**2).sum(axis=1)
        steps = leap * np.exp(rng.uniform(-0.7, 0.3, (len(proposal), 1)))
        for _ in range(int(np.clip(np.ceil(2.0 / leap), 2, 48))):
            momentum = momentum + steps / 2 * gradient
            proposal = proposal + steps * momentum
            log_density, gradient = chains.with_gradient(proposal)
            momentum = momentum + steps / 2 * gradient
        rate = chains.propose(proposal, log_density, kinetic_before - 0.5 * (momentum**2).sum(axis=1), rng)
        chains.tuning["leap"] = float(np.clip(leap * np.exp(1.2 * (rate - 0.75)), 1e-4, 1.2))


class DiscreteMetropolis:
    """Each particle proposes a new value for one of its discrete entries, about once for each entry."""

    def suits(self, chains: Chains) -> bool:
        return chains.has_whole_entries

    def step(self, chains: Chains, rng: np.random.Generator) -> None:
        lows, highs = chains.target.density.whole_ranges
        for _ in range(min(len(lows), _MOST_WHOLE_STEPS)):
            values = chains.whole
            particles = np.arange(len(values))
            entry = rng.integers(len(lows), size=len(values))
            low, high = lows[entry], highs[entry]
            old = values[particles, entry]
            is_short = high - low < _SHORT_RANGE
            reach = np.where(is_short, high - low, np.ceil(2 * values.std(axis=0))[entry] + 1)
            new = old + np.ceil(rng.random(len(values)) * reach) * rng.choice([-1, 1], len(values))
            # A short range wraps around, so every other value is as likely.
            with np.errstate(invalid="ignore"):
                new = np.where(is_short, low + (new - low) % (high - low + 1), new)
            values[particles, entry] = np.where((low <= new) & (new <= high), new, old)
            chains.propose_whole(values, rng)


MOVES: tuple[Move, ...] = (CrankNicolson(), Hamiltonian(), DiscreteMetropolis())
