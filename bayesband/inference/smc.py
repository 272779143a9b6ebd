"""Sequential Monte Carlo: reweight, and when the effective size falls, temper, resample and move.

Local moves stay in the mode where they are, so now and then a review looks for others: see `review`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import ModelError
from bayesband.inference.particles import Particles
from bayesband.inference.posterior import Population
from bayesband.inference.review import review_modes
from bayesband.inference.stream import Stream
from bayesband.inference.sweeps import first_tuning, settle
from bayesband.inference.target import Target
from bayesband.inference.watch import Watch
from bayesband.inference.weighted import effective_size, normalised, systematic
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

_LEAST_SHARE = 0.4  # Of the particles, that one tempering step leaves effective.
_FEW_STEPS = 2  # More than these wear the population's tails thin.
_MOST_STEPS = 2000
_SPLIT_SWEEPS = 3
_JUMPS_PER_MOVE = 4  # Sweeps of jumps, for each sweep of local moves that the settings allow.
_ADVICE = 'use more particles or moves, as in bb.SMC(particles=4000, moves=200), or inference="nuts"'


def tempering_step(log_weights: np.ndarray, scores: np.ndarray, remaining: float) -> float:
    """The largest power of the new likelihood, up to `remaining`, that keeps enough particles."""
    possible = scores > -np.inf
    log_weights, scores = log_weights[possible], scores[possible]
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
    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__(problem, settings)
        self._watch = Watch.without_rivals(problem, problem.no_rows)

    def start(self, stream: Stream) -> None:
        self.tuning = first_tuning(self.density)
        self.place(self.density.draw_base(self.settings.particles, stream.rng))
        if not self.density.has_rest:
            return self.update(self.problem.evidence.rows, stream)
        # An improper prior is a distribution only with its data, so both come in together.
        rows = self.problem.evidence.rows.distinct()

        def rescore(z: np.ndarray) -> np.ndarray:
            return self.density.log_rest(z) + self.problem.total_log_likelihood(
                self.density.constrain(z), rows
            )

        if (scores := rescore(self.z)).max() == -np.inf:
            raise ModelError("the model's Potentials or observed= values rule out every draw from its prior")
        self._temper(scores, rescore, lambda power: (rows.scaled(power), power), stream)
        self.record(rows)
        self.review(stream)

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        history = self.history()

        def rescore(z: np.ndarray) -> np.ndarray:
            return self.problem.total_log_likelihood(self.density.constrain(z), rows)

        self._temper(
            scores,
            rescore,
            lambda power: (Rows.joined([history, rows.scaled(power)]).distinct(), 1.0),
            stream,
        )

    def _temper(self, scores: np.ndarray, rescore: Callable, target: Callable, stream: Stream) -> None:
        """Raise the power of a new factor from 0 to 1. `target` gives the rows and the rest's power there."""
        z, log_weights, done = self.z, self.log_weights(), 0.0
        for steps in range(1, _MOST_STEPS + 1):
            step = (
                tempering_step(log_weights, scores, 1 - done)
                if steps < _MOST_STEPS and self.settings.moves
                else 1 - done
            )
            done = 1.0 if step == 1 - done else done + step
            z, distinct = self._resample(z, normalised(log_weights + step * scores), len(z), stream)
            thorough = done == 1 and steps > _FEW_STEPS
            z = self._move(Target(self.problem, *target(done)), z, distinct, stream, thorough)
            if done == 1:
                break
            log_weights, scores = np.zeros(len(z)), rescore(z)
        self.place(z)
        # Data that surprise the particles so much may favour a mode that they are not in.
        if steps > _FEW_STEPS:
            self._watch = self._watch.made_due()

    def _resample(
        self, z: np.ndarray, weights: np.ndarray, count: int, stream: Stream
    ) -> tuple[np.ndarray, float]:
        """`count` equally weighted particles, and the effective number of distinct ones."""
        distinct = effective_size(weights)
        if distinct < 30 or not self.settings.moves:
            cause = (
                f"only {distinct:.0f} of its particles carry weight" if distinct < 30 else "it makes no moves"
            )
            self.report(f"the SMC posterior may have collapsed, as {cause}; {_ADVICE}")
        return z[systematic(weights, count, stream.rng)], distinct

    def _move(
        self, target: Target, z: np.ndarray, distinct: float, stream: Stream, thorough: bool = False
    ) -> np.ndarray:
        """The particles after local moves."""
        most = self.settings.moves
        if not most:
            return z
        if self._watch.is_split:
            # Local moves cannot mix particles in several modes, so they only part the copies, and jumps follow.
            self._watch = self._watch.made_due()
            return settle(target, z, distinct, _SPLIT_SWEEPS, dict(self.tuning), stream.rng, patient=False).z
        moved = settle(target, z, distinct, most, self.tuning, stream.rng, thorough=thorough, patient=False)
        if moved.stalled:
            # The particles may have strayed into several modes.
            jumped = self._jump(target, moved.z, stream, suspect=True)
            self._watch = self._watch.made_due()
            z = moved.z if jumped is None else jumped
            if self._watch.is_split:
                return z
            if jumped is not None or moved.drifting:
                moved = settle(target, z, distinct, most, self.tuning, stream.rng, thorough=thorough)
        if moved.drifting:
            self.report(f"SMC's particles never stopped drifting, so its posterior may be far off; {_ADVICE}")
        if (worst := self.tuning["correlation"]) > 0.9:
            self.report(
                f"SMC's moves barely mix (correlation {worst:.2f}), so its posterior may be too narrow; {_ADVICE}"
            )
        return moved.z

    def _jump(self, target: Target, z: np.ndarray, stream: Stream, suspect: bool) -> np.ndarray | None:
        """The particles after jumps between the target's modes, or None if it shows no mode but theirs."""
        found = review_modes(target, z, suspect, _JUMPS_PER_MOVE * self.settings.moves, stream.rng)
        self._watch = found.watch
        if not found.settled:
            self.report(
                "SMC found several modes and could not settle their weights, so its posterior may be far off; "
                "check that the priors suit the scale of the data, or use more moves, as in bb.SMC(moves=200)"
            )
        return found.z

    def record(self, rows: Rows) -> None:
        super().record(rows)
        self._watch = self._watch.after(self.problem, rows)

    def needs_review(self, rows: Rows) -> bool:
        return self.settings.moves > 0 and self._watch.after(self.problem, rows).is_due()

    def review(self, stream: Stream) -> None:
        """If a search is due, give each mode of the posterior its share of the particles."""
        if not (self.settings.moves and self._watch.is_due()):
            return
        target = Target(self.problem, self.history())
        was_split = self._watch.is_split
        z = self.z[systematic(self.weights, len(self.z), stream.rng)]
        jumped = self._jump(target, z, stream, suspect=self._watch.has_rivals)
        if jumped is None and not was_split:
            return
        if jumped is not None:
            z = jumped
        if not self._watch.is_split:
            # Particles that have come together in one mode are moved, and judged, like any others.
            z = self._move(target, z, len(z), stream, thorough=True)
        self.place(z)

    @one_blas_thread()
    def _evened(self, count: int, stream: Stream) -> np.ndarray:
        """`count` equally weighted particles, as θ. Copies that the moves fail to part stay side by side."""
        twin = self.copy()
        # Fewer particles than the engine's own would tune the moves badly, and raise false alarms.
        z, distinct = twin._resample(self.z, self.weights, max(count, len(self.z)), stream)
        twin.place(twin._move(Target(self.problem, twin.history()), z, distinct, stream))
        twin._watch = twin._watch.made_due()
        twin.review(stream)
        self.report(twin.trouble)
        return self.density.constrain(twin.z[np.arange(count) * len(z) // count])

    def refined(self, size: int, stream: Stream) -> Population:
        if not self.settings.moves or size <= len(self.z):
            return self.population(size, stream)
        return Population.of(self.problem, self._evened(size, stream))

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The first chain is this population. The others are independent reruns, so R-hat tests it."""
        runs = [self]
        for _ in range(1, chains):
            rerun = type(self)(self.problem, self.settings)
            rerun.start(stream)
            seen = Rows.joined([self.history(), self.problem.evidence.rows.scaled(-1.0)]).distinct()
            rerun.update(seen.take(seen.weights > 0), stream)
            runs.append(rerun)
        statistics = {"effective_size": np.array([effective_size(run.weights) for run in runs])}
        for name in ("acceptance_rate", "moves", "correlation"):
            statistics[name] = np.array([run.tuning[name] for run in runs])
        theta = np.array([run._evened(draws, stream) for run in runs])
        for run in runs:
            self.report(run.trouble)
        return theta, statistics

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self._watch.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self._watch = Watch.restored(self.problem, state)
