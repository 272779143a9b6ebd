"""Sequential Monte Carlo: reweight, and when the effective size falls, temper, resample and move."""

from collections.abc import Callable

import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import ModelError
from bayesband.inference.particles import Particles
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.inference.sweeps import first_tuning, settle
from bayesband.inference.target import Target
from bayesband.inference.weighted import effective_size, normalised, systematic
from bayesband.model.rows import Rows

_LEAST_SHARE = 0.4  # Of the particles, that one tempering step leaves effective.
_FEW_STEPS = 2  # More than these wear the population's tails thin.
_MOST_STEPS = 2000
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
            rows, power = target(done)
            weights, thorough = normalised(log_weights + step * scores), done == 1 and steps > _FEW_STEPS
            z = self._resample_move(z, weights, len(z), rows, power, stream, thorough)
            if done == 1:
                break
            log_weights, scores = np.zeros(len(z)), rescore(z)
        self.place(z)

    def _resample_move(
        self,
        z: np.ndarray,
        weights: np.ndarray,
        count: int,
        rows: Rows,
        power: float,
        stream: Stream,
        thorough: bool = False,
    ) -> np.ndarray:
        distinct = effective_size(weights)
        z = z[systematic(weights, count, stream.rng)]
        if distinct < 30 or not self.settings.moves:
            cause = (
                f"only {distinct:.0f} of its particles carry weight" if distinct < 30 else "it makes no moves"
            )
            self.report(f"the SMC posterior may have collapsed, as {cause}; {_ADVICE}")
        if not self.settings.moves:
            return z
        target = Target(self.problem, rows, power)
        z, settled = settle(target, z, distinct, self.settings.moves, thorough, self.tuning, stream.rng)
        if not settled:
            self.report(f"SMC's particles never stopped drifting, so its posterior may be far off; {_ADVICE}")
        if (worst := self.tuning["correlation"]) > 0.9:
            self.report(
                f"SMC's moves barely mix (correlation {worst:.2f}), so its posterior may be too narrow; {_ADVICE}"
            )
        return z

    @one_blas_thread()
    def _evened(self, count: int, stream: Stream) -> np.ndarray:
        """`count` equally weighted particles, as θ. Copies that the moves fail to part stay side by side."""
        twin = self.copy()
        return self.density.constrain(
            twin._resample_move(self.z, self.weights, count, twin.history(), 1.0, stream)
        )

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
        return np.array([run._evened(max(draws, 8), stream)[:draws] for run in runs]), statistics
