"""Sequential Monte Carlo: reweight, and when the effective size falls, temper, resample and move."""

from collections.abc import Callable

import numpy as np

from bayesband.blas import one_blas_thread
from bayesband.errors import ModelError
from bayesband.inference import moves
from bayesband.inference.enumeration import whole_ranges
from bayesband.inference.particles import Particles
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import effective_size, normalised, systematic
from bayesband.model.rows import Rows

_LEAST_SHARE = 0.4  # Of the particles, that one tempering step leaves effective.
_MOST_STEPS = 2000
_GRADIENTS_FROM = 30  # Parameters; with fewer, gradients are used only once simpler moves have failed.
_SIMPLE_SWEEPS = 25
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
        continuous = np.count_nonzero(~self.density.discrete)
        self.tuning = {"step": 1.0, "leap": 0.4, "gradients": float(continuous >= _GRADIENTS_FROM)}
        self.tuning |= {"acceptance_rate": np.nan, "moves": 0.0, "correlation": np.nan}
        self.place(self.density.draw_base(self.settings.particles, stream.rng))
        if self.density.has_rest:
            rest = self.density.log_rest
            if rest(self.z).max() == -np.inf:
                raise ModelError(
                    "the model's Potentials or observed= values rule out every draw from its prior"
                )
            self._temper(rest(self.z), rest, lambda power: (self.problem.no_rows, power), stream)
        self.update(self.problem.evidence.rows, stream)

    def observe(self, arm: int, value: float, context: np.ndarray, stream: Stream) -> None:
        problem = self.problem
        if (
            not self._likelihoods
            and problem.outcomes.is_trial
            and not context.size
            and len(problem.arms) <= 32
        ):
            # Scoring every possible trial in one pass costs little more than scoring one.
            arms, values = np.arange(len(problem.arms)).repeat(2), np.tile([0.0, 1.0], len(problem.arms))
            rows = Rows.once(arms, values[:, None], context)
            table = np.ascontiguousarray(np.exp(problem.log_likelihood(self.points.theta, rows).T))
            for row, key in enumerate(zip(arms.tolist(), values.tolist(), strict=True)):
                self._likelihoods[*key, b""] = rows.take(slice(row, row + 1)), table[row]
        super().observe(arm, value, context, stream)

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
        for attempt in range(_MOST_STEPS, 0, -1):
            step = (
                tempering_step(log_weights, scores, 1 - done)
                if attempt > 1 and self.settings.moves
                else 1 - done
            )
            done = 1.0 if step == 1 - done else done + step
            rows, power = target(done)
            z = self._resample_move(z, normalised(log_weights + step * scores), len(z), rows, power, stream)
            if done == 1:
                break
            log_weights, scores = np.zeros(len(z)), rescore(z)
        self.place(z)

    def _resample_move(
        self, z: np.ndarray, weights: np.ndarray, count: int, rows: Rows, power: float, stream: Stream
    ) -> np.ndarray:
        distinct = effective_size(weights)
        z = z[systematic(weights, count, stream.rng)]
        if distinct < 30 or not self.settings.moves:
            cause = (
                f"only {distinct:.0f} of its particles carry weight" if distinct < 30 else "it makes no moves"
            )
            self.report(f"the SMC posterior may have collapsed, as {cause}; {_ADVICE}")
        return (
            self._move(np.asfortranarray(z), distinct, rows, power, stream.rng) if self.settings.moves else z
        )

    def _move(
        self, z: np.ndarray, distinct: float, rows: Rows, power: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Move the particles until they have forgotten where they were."""
        tuning, discrete, start = self.tuning, self.density.discrete, z
        mixed, smooth = discrete.any(), ~discrete
        frame = moves.Frame.of(z[:, smooth], distinct) if smooth.any() else None

        def with_part(which: np.ndarray, part: np.ndarray) -> np.ndarray:
            if not mixed:
                return part
            whole = z.copy(order="F")
            whole[:, which] = part
            return whole

        def target(x: np.ndarray) -> np.ndarray:
            assert frame is not None
            return self.density.log_posterior(with_part(smooth, frame.colour(x)), rows, power)

        def with_gradient(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            assert frame is not None
            value, gradient = self.density.with_gradient(with_part(smooth, frame.colour(x)), rows, power)
            return value, frame.pull_back(gradient[:, smooth])

        def discrete_target(values: np.ndarray) -> np.ndarray:
            return self.density.log_posterior(with_part(discrete, values), rows, power)

        density = self.density.log_posterior(z, rows, power)
        x = frame.whiten(z[:, smooth]) if frame else z
        noise, worst = 2 / np.sqrt(distinct), 1.0
        for sweep in range(1, self.settings.moves + 1):
            if frame and tuning["gradients"]:
                x, density, rate = moves.hamiltonian(x, with_gradient, tuning["leap"], rng)
                tuning["leap"] = float(np.clip(tuning["leap"] * np.exp(1.2 * (rate - 0.75)), 1e-4, 1.2))
            elif frame:
                x, density, rate = moves.crank_nicolson(x, density, target, tuning["step"], rng)
                tuning["step"] = float(np.clip(tuning["step"] * np.exp(1.5 * (rate - 0.3)), 1e-3, 1.0))
            if frame:
                z, tuning["acceptance_rate"] = with_part(smooth, frame.colour(x)), rate
            for _ in range(min(int(discrete.sum()), 30)):
                ranges = whole_ranges(self.problem)
                values, density = moves.discrete_step(z[:, discrete], density, discrete_target, ranges, rng)
                z = with_part(discrete, values)
            # Measuring costs a good part of a sweep, and fewer than three simple ones rarely do.
            if sweep >= min(2 if tuning["gradients"] else 3, self.settings.moves):
                correlation = moves.memory(start, z)
                worst = float(correlation.max())
                if correlation.mean() < 0.2 + noise / 2 and worst < 0.5 + noise:
                    break
                # A hyperparameter can take far longer than the rest, and the next move carries on with it.
                if tuning["gradients"] and sweep >= 4 and correlation.mean() < 0.3 and worst < 0.88:
                    break
            if sweep == _SIMPLE_SWEEPS and not mixed:
                tuning["gradients"] = 1.0
        if worst > 0.9:
            self.report(
                f"SMC's moves barely mix (correlation {worst:.2f}), so its posterior may be too narrow; {_ADVICE}"
            )
        tuning["correlation"], tuning["moves"] = worst, tuning["moves"] + 1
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
