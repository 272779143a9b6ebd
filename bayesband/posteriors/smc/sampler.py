"""Sequential Monte Carlo for a fixed θ (Chopin, 2002; Del Moral, Doucet and Jasra, 2006).

Each event multiplies the particles' weights by its likelihood L. When half the effective size is lost, L comes in by
powers L^φ that rise from 0 to 1 instead, and after each step the particles are resampled and moved by MCMC. The mean
weight of each step is a factor of the evidence, p(events).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesband.core import finding
from bayesband.core.model import Model
from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, log_total, normalised, systematic
from bayesband.posteriors.particles import Particles
from bayesband.posteriors.smc.review import review_modes
from bayesband.posteriors.smc.schedule import SearchSchedule
from bayesband.posteriors.smc.sweeps import first_tuning, settle
from bayesband.posteriors.smc.target import Target

_LEAST_SHARE = 0.4  # Of the particles, that one tempering step leaves effective.
_FEW_STEPS = 2  # More than these wear the population's tails thin.
_MOST_STEPS = 2000
_SPLIT_SWEEPS = 3
_JUMPS_PER_MOVE = 4  # Sweeps of jumps, for each sweep of local moves that the settings allow.
_ADVICE = 'use more particles or moves, as in bb.SMC(particles=4000, moves=200), or inference="nuts"'


def tempering_step(log_weights: np.ndarray, scores: np.ndarray, remaining: float) -> float:
    """The largest power of the new likelihood, up to `remaining`, that keeps enough particles."""
    possible = scores > -np.inf
    log_weights = log_weights[possible]
    scores = scores[possible]
    wanted = min(_LEAST_SHARE * len(possible), 0.8 * effective_size(normalised(log_weights)))
    low, high = np.log(remaining) - 400, np.log(remaining)
    if effective_size(normalised(log_weights + remaining * scores)) >= wanted:
        return remaining
    for _ in range(14):
        middle = (low + high) / 2
        enough = effective_size(normalised(log_weights + np.exp(middle) * scores)) >= wanted
        low, high = (middle, high) if enough else (low, middle)
    return float(np.exp(low))


class SequentialMonteCarlo(Particles):
    """`log_evidence` counts a row of counts as its single trials, in one order. It is NaN once the particles have
    jumped between modes, since the weights never saw the mass that a jump finds."""

    def __init__(self, model: Model, settings: Any) -> None:
        super().__init__(model, settings)
        self._schedule = SearchSchedule.without_rivals(model, model.observed.emptied())
        self._asked: tuple[SearchSchedule, Rows, SearchSchedule] | None = None

    def start(self, stream: Stream) -> None:
        self.tuning = first_tuning(self.density)
        self.log_evidence = 0.0
        self.place(self.density.draw_base(self.settings.particles, stream.rng))
        if not self.density.has_rest:
            return self.condition(self.model.observed, stream)
        # An improper prior is a distribution only with its data, so both come in together.
        rows = self.model.observed.distinct()

        def rescore(z: np.ndarray) -> np.ndarray:
            return self.density.log_rest(z) + self.model.total_log_likelihood(self.density.constrain(z), rows)

        if (scores := rescore(self.z)).max() == -np.inf:
            raise ModelError("the model's Potentials or observed= values rule out every draw from its prior")
        self._temper(scores, rescore, lambda power: self._target(rows.scaled(power), power), stream)
        self.record(rows)
        self.review(stream)

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        history = self.history()

        def rescore(z: np.ndarray) -> np.ndarray:
            return self.model.total_log_likelihood(self.density.constrain(z), rows)

        self._temper(
            scores,
            rescore,
            lambda power: self._target(Rows.joined([history, rows.scaled(power)]).distinct()),
            stream,
        )

    def _target(self, rows: Rows, power: float = 1.0) -> Target:
        return Target(self.model, rows, power, self.settings._sweep)

    def _temper(self, scores: np.ndarray, rescore: Callable, target: Callable, stream: Stream) -> None:
        """Raise the power of a new factor from 0 to 1. `scores` is its log at the particles, `rescore` at any
        others, and `target` gives the distribution at each power."""
        z = self.z
        log_weights = self.log_weights()
        done = 0.0
        for steps in range(1, _MOST_STEPS + 1):
            step = 1 - done
            if steps < _MOST_STEPS and self.settings.moves:
                step = tempering_step(log_weights, scores, 1 - done)
            done = 1.0 if step == 1 - done else done + step
            log_weights = log_weights + step * scores
            self.log_evidence += log_total(log_weights)
            z, distinct = self._resample(z, normalised(log_weights), len(z), stream)
            thorough = done == 1 and steps > _FEW_STEPS
            z = self._move(target(done), z, distinct, stream, thorough)
            if done == 1:
                break
            log_weights = np.full(len(z), -np.log(len(z)))
            scores = rescore(z)
        self.place(z)
        # Data that surprise the particles so much may favour a mode that they are not in.
        if steps > _FEW_STEPS:
            self._schedule = self._schedule.made_due()

    def _resample(
        self, z: np.ndarray, weights: np.ndarray, count: int, stream: Stream
    ) -> tuple[np.ndarray, float]:
        """`count` equally weighted particles, and the effective number of distinct ones."""
        distinct = effective_size(weights)
        if distinct < 30 or not self.settings.moves:
            cause = (
                f"only {distinct:.0f} of its particles carry weight" if distinct < 30 else "it makes no moves"
            )
            self.note("collapse", f"the SMC posterior may have collapsed, as {cause}; {_ADVICE}")
        return z[systematic(weights, count, stream.rng)], distinct

    def _move(
        self, target: Target, z: np.ndarray, distinct: float, stream: Stream, thorough: bool = False
    ) -> np.ndarray:
        """The particles after local moves."""
        most = self.settings.moves
        if not most:
            return z
        if self._schedule.is_split:
            # Local moves cannot mix particles in several modes, so they only part the copies, and jumps follow.
            self._schedule = self._schedule.made_due()
            return settle(target, z, distinct, _SPLIT_SWEEPS, dict(self.tuning), stream.rng, patient=False).z
        moved = settle(target, z, distinct, most, self.tuning, stream.rng, thorough=thorough, patient=False)
        if moved.stalled:
            # The particles may have strayed into several modes.
            jumped = self._jump(target, moved.z, stream, suspect=True)
            self._schedule = self._schedule.made_due()
            z = moved.z if jumped is None else jumped
            if self._schedule.is_split:
                return z
            if jumped is not None or moved.drifting:
                moved = settle(target, z, distinct, most, self.tuning, stream.rng, thorough=thorough)
        if moved.drifting:
            self.note(
                "drifting",
                f"SMC's particles never stopped drifting, so its posterior may be far off; {_ADVICE}",
            )
        if (worst := self.tuning["correlation"]) > 0.9:
            self.note(
                "mixing",
                f"SMC's moves barely mix (correlation {worst:.2f}), so its posterior may be too narrow; {_ADVICE}",
            )
        return moved.z

    def _jump(self, target: Target, z: np.ndarray, stream: Stream, suspect: bool) -> np.ndarray | None:
        """The particles after jumps between the target's modes, or None if it shows no mode but theirs."""
        found = review_modes(target, z, suspect, _JUMPS_PER_MOVE * self.settings.moves, stream.rng)
        self._schedule = found.schedule
        if found.z is not None:
            self.log_evidence = math.nan
        if not found.settled:
            self.note(
                "modes",
                "SMC found several modes and could not settle their weights, so its posterior may be far off; "
                "check that the priors suit the scale of the data, or use more moves, as in bb.SMC(moves=200)",
            )
        return found.z

    def record(self, rows: Rows) -> None:
        super().record(rows)
        self._schedule = self._schedule_after(rows)

    def _schedule_after(self, rows: Rows) -> SearchSchedule:
        """Each event asks twice: before it is taken in, and after."""
        if not (self._asked and self._asked[0] is self._schedule and self._asked[1] is rows):
            self._asked = self._schedule, rows, self._schedule.after(self.model, rows)
        return self._asked[2]

    def needs_review(self, rows: Rows) -> bool:
        return self.settings.moves > 0 and self._schedule_after(rows).is_due()

    def review(self, stream: Stream) -> None:
        """If a search is due, give each mode of the posterior its share of the particles."""
        if not (self.settings.moves and self._schedule.is_due()):
            return
        target = self._target(self.history())
        was_split = self._schedule.is_split
        z = self.z[systematic(self.weights, len(self.z), stream.rng)]
        jumped = self._jump(target, z, stream, suspect=self._schedule.has_rivals)
        if jumped is None and not was_split:
            return
        if jumped is not None:
            z = jumped
        if not self._schedule.is_split:
            # Particles that have come together in one mode are moved, and judged, like any others.
            z = self._move(target, z, len(z), stream, thorough=True)
        self.place(z)

    @one_blas_thread()
    def _evened(self, count: int, stream: Stream) -> np.ndarray:
        """`count` equally weighted particles, as θ. Copies that the moves fail to part stay side by side."""
        copied = self.copy()
        # Fewer particles than the engine's own would tune the moves badly, and raise false alarms.
        z, distinct = copied._resample(self.z, self.weights, max(count, len(self.z)), stream)
        copied.place(copied._move(self._target(copied.history()), z, distinct, stream))
        copied._schedule = copied._schedule.made_due()
        copied.review(stream)
        self.findings = copied.findings
        return self.density.constrain(copied.z[np.arange(count) * len(z) // count])

    def refined(self, size: int, stream: Stream) -> Population:
        if not self.settings.moves or size <= len(self.z):
            return self.population(size, stream)
        return Population.of(self.model, self._evened(size, stream))

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The first chain is this population. The others are independent reruns, so R-hat tests it."""
        runs = [self]
        for _ in range(1, chains):
            rerun = type(self)(self.model, self.settings)
            rerun.start(stream)
            rerun.condition(self.history().without(self.model.observed), stream)
            runs.append(rerun)
        statistics = {"effective_size": np.array([effective_size(run.weights) for run in runs])}
        for name in ("acceptance_rate", "moves", "correlation"):
            statistics[name] = np.array([run.tuning[name] for run in runs])
        theta = np.array([run._evened(draws, stream) for run in runs])
        self.findings = finding.distinct(each for run in runs for each in run.findings)
        return theta, statistics

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self._schedule.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self._schedule = SearchSchedule.restored(self.model, state)
