"""A live agent's SMC: the `sampler` on a batch of one run, with a search for other `modes`."""

import dataclasses
import math
from typing import Any

import numpy as np

from bayesband.core import finding
from bayesband.core.model import Model
from bayesband.core.posterior import Points, Population
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, log_total, normalised, systematic
from bayesband.posteriors.particles import RENEW_BELOW, Particles
from bayesband.posteriors.smc import sampler
from bayesband.posteriors.smc.modes.review import review_modes
from bayesband.posteriors.smc.modes.schedule import SearchSchedule
from bayesband.posteriors.smc.moves import Generators
from bayesband.posteriors.smc.passes import Moved, settle
from bayesband.posteriors.smc.sampler import ByRun, Cloud, Factor
from bayesband.posteriors.smc.target import Target, flat
from bayesband.posteriors.smc.tuning import Tuning

PARTICLES = 1000
_MORE_EFFORT = 4
_JUMPS_PER_MOVE = 4  # Sweeps of jumps, for each local move that the settings allow.
_STUCK = 0.75  # A correlation between the start of a chain and its end.
_FAILURES = ("collapse", "drifting", "mixing")
_ADVICE = 'use more particles or moves, as in bb.SMC(particles=4000, moves=200), or inference="nuts"'
_STORED_TUNING = "step", "leap", "gradients", "thinning", "acceptance_rate", "correlation", "moves"


class SequentialMonteCarlo(Particles):
    """The particles of the `switches`, its populations, take turns in `z`.

    `log_evidence` counts a row of counts as its single trials, in one order. It is NaN once the particles have jumped
    between modes, since the weights never saw the mass that a jump finds.
    """

    def __init__(self, model: Model, settings: Any) -> None:
        super().__init__(model, settings)
        self.switches = model.density.switches.count if model.density.switches else 1
        self.schedule = SearchSchedule.without_rivals(model, model.observed.emptied())
        self._asked: tuple[SearchSchedule, Rows, SearchSchedule] | None = None
        self._tuning = Tuning.first(self.switches)
        self._pulls = 0.0  # At the last renewal.
        self._may_retry = True

    def cloud(self) -> Cloud:
        return Cloud.of(ByRun(self.z.T[:, None], self.weights[None], self._boosts[None]), self._tuning)

    def _adopt(self, cloud: Cloud) -> None:
        z, [weights], [self._boosts] = cloud.by_run(self.switches)
        self._tuning = cloud.tuning
        self.place(flat(z), weights)
        heaviest = cloud.log_weights.max(axis=1).argmax()
        self.tuning = {name: values[heaviest] for name, values in cloud.tuning._asdict().items()}

    def _target(self, rows: Rows, power: np.ndarray | float = 1.0) -> Target:
        switches = np.arange(self.switches) if self.switches > 1 else None
        return Target(self.model, rows, power, switches)

    def start(self, stream: Stream) -> None:
        self.log_evidence = 0.0
        count = sampler.for_each_switch(self.settings.particles or PARTICLES, self.switches)
        self._adopt(sampler.from_the_prior(self.model, count, stream.rng))
        if not self.density.has_rest:
            return self.condition(self.model.observed, stream)
        # An improper prior is a distribution only with its data, so both come in together.
        rows = self.model.observed.distinct()

        def rescore(z: np.ndarray) -> np.ndarray:
            return self.density.log_rest(z) + self.model.total_log_likelihood(self.density.constrain(z), rows)

        def target(powers: np.ndarray) -> Target:
            return self._target(rows._replace(weights=np.outer(rows.weights, powers)), powers)

        if (scores := rescore(self.z))[self.weights > 0].max() == -np.inf:
            raise ModelError("the model's Potentials or observed= values rule out every draw from its prior")
        self._temper(scores, target, rescore, stream)
        self.record(rows)
        self.review(stream)

    def start_from(self, z: np.ndarray) -> None:
        """They are one population, whatever the switches."""
        self.switches, self._boosts, self._tuning = 1, np.zeros(1), Tuning.first(1)
        super().start_from(z)
        self._adopt(self.cloud())
        self._pulls = float(self.model.observed.weights.sum())

    def is_worn(self, weights: np.ndarray, size: float) -> bool:
        """Each switch's particles are judged on their own."""
        if self.switches == 1:
            return super().is_worn(weights, size)
        return not size or sampler.is_worn(weights, self._boosts, RENEW_BELOW)

    def is_due(self, observations: float) -> bool:
        since = self._since_renewal + observations
        is_stale = since > 100 and self.settings.moves and sampler.is_stale(since, self._pulls, len(self.z))
        return bool(is_stale) or super().is_due(observations)

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        table, new = self.history().beside(rows)

        def target(powers: np.ndarray) -> Target:
            return self._target(table._replace(weights=table.weights[:, None] + np.outer(new, powers)))

        self._temper(
            scores, target, lambda z: self.model.total_log_likelihood(self.density.constrain(z), rows), stream
        )
        self._pulls = float(table.weights.sum() + new.sum())

    def _generators(self, stream: Stream) -> Generators:
        return [stream.rng] * self.switches

    def _temper(self, scores: np.ndarray, target: Any, rescore: Any, stream: Stream) -> None:
        """`scores` and `rescore` give the log of a new factor, and `target` the distributions at its powers."""
        factor = Factor(sampler.in_populations(scores[None], self.switches), target, lambda _, z: rescore(z))
        share = 0.8 * RENEW_BELOW if self.settings.moves else 0.0
        cloud, report = sampler.temper(self.cloud(), factor, share, self._move, self._generators(stream))
        self.log_evidence += log_total(cloud.log_weights)
        self._adopt(cloud)
        self._note_a_collapse(report.distinct[self._matters(cloud)].min())
        # Data that surprise the particles so much may favour a mode that they are not in.
        if report.steps.max() > sampler.FEW_STEPS:
            self.schedule = self.schedule.made_due()

    def _matters(self, cloud: Cloud) -> np.ndarray:
        totals = cloud.log_weights.max(axis=1)
        return totals > totals.max() - 30

    def _note_a_collapse(self, distinct: float) -> None:
        if distinct < sampler.FEW_DISTINCT:
            cause = f"only {distinct:.0f} of its particles carry weight"
        elif not self.settings.moves:
            cause = "it makes no moves"
        else:
            return
        self.note("collapse", f"the SMC posterior may have collapsed, as {cause}; {_ADVICE}")

    def _move(
        self,
        target: Target,
        z: np.ndarray,
        weights: np.ndarray,
        tuning: Tuning,
        generators: Generators,
        thorough: np.ndarray | bool = False,
        count: int | None = None,
    ) -> Moved:
        """A `sampler.Move`, which jumps between modes where local moves stall."""
        count = count or z.shape[2]
        most = self.settings.moves
        if not most:
            kept = np.array([systematic(each, count, generators[0]) for each in weights])
            return Moved(np.take_along_axis(z, kept[None], 2), tuning, *np.zeros((2, len(kept)), bool))
        moved = settle(target, z, weights, count, tuning, most, generators, patient=False)
        if self.schedule.is_split:
            # Local moves cannot mix particles in several modes, so they only part the copies, and jumps follow.
            self.schedule = self.schedule.made_due()
            return moved._replace(tuning=tuning)
        even = np.full((len(weights), count), 1 / count)
        if moved.stalled.any() or moved.drifting.any() or np.any(thorough):
            tuning = moved.tuning._replace(moves=tuning.moves)
            moved = settle(target, moved.z, even, count, tuning, most, generators, thorough=thorough)
        if self.switches == 1 and moved.tuning.correlation[0] > _STUCK:
            # The particles may have strayed into several modes.
            jumped = self._jump(target, moved.z[:, 0].T, generators[0], suspect=True)
            self.schedule = self.schedule.made_due()
            if self.schedule.is_split and jumped is not None:
                return moved._replace(z=jumped.T[:, None], tuning=Tuning.first(1))
            if jumped is not None:
                moved = settle(
                    target,
                    jumped.T[:, None],
                    even,
                    count,
                    Tuning.first(1),
                    most,
                    generators,
                    thorough=True,
                )
        if moved.drifting.any():
            self.note(
                "drifting",
                f"SMC's particles never stopped drifting, so its posterior may be far off; {_ADVICE}",
            )
        if (worst := moved.tuning.correlation.max()) > 0.9:
            self.note(
                "mixing",
                f"SMC's moves barely mix (correlation {worst:.2f}), so its posterior may be too narrow; {_ADVICE}",
            )
        return moved

    def _jump(
        self, target: Target, z: np.ndarray, rng: np.random.Generator, suspect: bool
    ) -> np.ndarray | None:
        """One population after jumps between the target's modes, or None if it shows no mode but theirs."""
        rows = target.rows._replace(weights=target.rows.weights.reshape(-1))
        target = target._replace(rows=rows.take(rows.weights > 0), power=float(np.ravel(target.power)[0]))
        sweeps = _JUMPS_PER_MOVE * self.settings.moves
        found = review_modes(target, z, suspect, sweeps, rng)
        if not found.settled and self._may_retry:
            found = review_modes(target, z, True, _MORE_EFFORT * sweeps, rng)
            self._may_retry = found.settled
        self.schedule = found.schedule
        if found.z is not None:
            self.log_evidence = math.nan
        if not found.settled or (self.switches > 1 and found.z is not None):
            self.note(
                "modes",
                "SMC found several modes and could not settle their weights, so its posterior may be far off; "
                "check that the priors suit the scale of the data, or use more moves, as in bb.SMC(moves=200)",
            )
        return found.z

    def record(self, rows: Rows) -> None:
        super().record(rows)
        self.schedule = self._schedule_after(rows)

    def _schedule_after(self, rows: Rows) -> SearchSchedule:
        """Each event asks twice: before it is taken in, and after."""
        if not (self._asked and self._asked[0] is self.schedule and self._asked[1] is rows):
            self._asked = self.schedule, rows, self.schedule.after(self.model, rows)
        return self._asked[2]

    def needs_review(self, rows: Rows) -> bool:
        return self.settings.moves > 0 and self._schedule_after(rows).is_due()

    def review(self, stream: Stream) -> None:
        """Try again after a failure. Then, if a search is due, give each mode its share of the particles."""
        if self.switches == 1 and self.density.switches:  # As a user's draws, or release 0.2.0, gave it.
            return vars(self).update(vars(self._rerun(self.settings, stream)), refits=self.refits)
        if any(each.code in _FAILURES for each in self.findings):
            self._try_again(stream)
        if not (self.settings.moves and self.schedule.is_due()):
            return
        cloud = self.cloud()
        heaviest = cloud.log_weights.max(axis=1).argmax(keepdims=True)
        target = self._target(self.history()).of(heaviest)
        was_split = self.schedule.is_split
        kept = systematic(normalised(cloud.log_weights[heaviest[0]]), cloud.z.shape[2], stream.rng)
        z = cloud.z[:, heaviest[0], kept].T
        jumped = self._jump(target, z, stream.rng, self.schedule.has_rivals)
        if (jumped is None and not was_split) or self.switches > 1:
            return
        z = (z if jumped is None else jumped).T[:, None]
        even = np.full(z.shape[1:], 1 / z.shape[2])
        tuning = cloud.tuning
        if not self.schedule.is_split:
            # Particles that have come together in one mode are moved, and judged, like any others.
            z, tuning, *_ = self._move(target, z, even, tuning, [stream.rng], thorough=True)
        self._adopt(Cloud(z, np.log(even), tuning))

    def _try_again(self, stream: Stream) -> None:
        """Fit the whole history with more particles and moves. One failure of that is final."""
        count = len(self.z) // self.switches
        if not (self._may_retry and self.settings.moves and count > 3 * sampler.FEW_DISTINCT):
            return
        more = {"particles": _MORE_EFFORT * len(self.z), "moves": _MORE_EFFORT * self.settings.moves}
        other = self._rerun(dataclasses.replace(self.settings, **more), stream, may_retry=False)
        z, log_weights, tuning = other._evened(count, stream)
        self._adopt(Cloud(z, log_weights, tuning._replace(thinning=np.ones(self.switches))))
        self.findings = other.findings
        self.schedule = other.schedule
        self.log_evidence = other.log_evidence
        self._may_retry = not other.findings

    def _rerun(self, settings: Any, stream: Stream, may_retry: bool = True) -> "SequentialMonteCarlo":
        rerun = type(self)(self.model, settings)
        rerun._may_retry = may_retry
        rerun.start(stream)
        rerun.condition(self.history().without(self.model.observed), stream)
        return rerun

    @one_blas_thread()
    def _evened(self, count: int, stream: Stream) -> Cloud:
        """`count` particles for each switch, of equal weight. Copies that the moves fail to part stay side by side."""
        copied = self.copy()
        copied.findings = ()  # Only what goes wrong here calls for another try.
        cloud = self.cloud()
        totals = np.logaddexp.reduce(cloud.log_weights, axis=1)
        alive = np.flatnonzero(totals > -np.inf)
        weights = np.exp(cloud.log_weights[alive] - totals[alive, None])
        # Fewer particles than the engine's own would tune the moves badly, and raise false alarms.
        size = max(count, cloud.z.shape[2])
        target = self._target(self.history()).of(alive)
        moved = copied._move(
            target,
            cloud.z[:, alive],
            weights,
            cloud.tuning.of(alive),
            self._generators(stream)[: len(alive)],
            count=size,
        )
        copied._note_a_collapse(effective_size(weights[totals[alive].argmax()]))
        z = cloud.z[:, :, np.arange(size) % cloud.z.shape[2]]
        z[:, alive] = moved.z
        copied._adopt(Cloud(z, np.repeat(totals[:, None], size, axis=1), cloud.tuning))
        copied.schedule = copied.schedule.made_due()
        copied.review(stream)
        self.findings = finding.distinct(self.findings + copied.findings)
        z, log_weights, tuning = copied.cloud()
        kept = np.arange(count) * size // count
        return Cloud(z[:, :, kept], log_weights[:, kept], tuning)

    def _population(self, cloud: Cloud) -> Population:
        z, [weights], _ = cloud.by_run(self.switches)
        return Population(Points(self.model, self.density.constrain(flat(z))), weights)

    def refined(self, size: int, stream: Stream) -> Population:
        if not self.settings.moves or size <= len(self.z):
            return self.population(size, stream)
        return self._population(self._evened(sampler.for_each_switch(size, self.switches), stream))

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The first chain is this population. The others are independent reruns, so R-hat tests it."""
        runs = [self, *(self._rerun(self.settings, stream) for _ in range(1, chains))]
        statistics = {"effective_size": np.array([effective_size(run.weights) for run in runs])}
        for name in ("acceptance_rate", "moves", "correlation"):
            statistics[name] = np.array([run.tuning[name] for run in runs])
        theta = []
        for run in runs:
            points, weights, *_ = run._population(run._evened(draws, stream))
            # Each draw takes one switch's particle, by the switches' weights.
            switch = stream.rng.permutation(systematic(weights[: run.switches], draws, stream.rng))
            theta.append(points.theta[np.arange(draws) * run.switches + switch])
        self.findings = finding.distinct(each for run in runs for each in run.findings)
        return np.array(theta), statistics

    def state(self) -> dict[str, np.ndarray]:
        tuning = [getattr(self._tuning, name) for name in _STORED_TUNING]
        own = {"populations": np.array([*tuning, self._boosts]), "pulls": np.array(self._pulls)}
        return super().state() | self.schedule.state() | own | {"may_retry": np.array(1.0 * self._may_retry)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Release 0.2.0 kept one population, whatever the switches. It stays so until it is next renewed."""
        super().restore(state)
        self.schedule = SearchSchedule.restored(self.model, state)
        self._tuning, self._boosts = Tuning.first(1), np.zeros(1)
        if "populations" in state:
            *tuning, self._boosts = state["populations"]
            self._tuning = Tuning(**dict(zip(_STORED_TUNING, tuning, strict=True)))
        self.switches = len(self._boosts)
        self._pulls = float(state.get("pulls", 0.0))
        self._may_retry = bool(state.get("may_retry", True))
