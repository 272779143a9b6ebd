"""Many runs of independent conjugate arms at once: a policy in Python allocates, and kernels do the rest.

It plays a user's own policy, and any policy over long batches. A single round takes the random numbers that
`play` does.
"""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.model import Model
from bayesband.core.posterior import ConjugateArms
from bayesband.information import stopping
from bayesband.information.assess import MOST_EXACT_ARMS, assess
from bayesband.information.assessment import Assessment
from bayesband.information.belief import Belief
from bayesband.model.bandit import problem_of
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import multinomial, pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import regret_of
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.family import TrueArm
from bayesband.simulation.batches import Arrivals, batch_parts
from bayesband.simulation.compiled import many_runs
from bayesband.simulation.compiled.model import CompiledModel
from bayesband.simulation.compiled.recorders import Stopping
from bayesband.simulation.plan import Plan, Results, joined
from bayesband.simulation.streams import RunStreams, kernel_states, streams_of

_CELLS = 1 << 22  # Numbers that wait out a delay.


class Runs(NamedTuple):
    """Arrays with the runs first.

    Attributes
    ----------
    truth, gaps
        The arms as in `parts.World`, and each one's regret.
    tables, records
        After every outcome so far: the family's table, and a row of each arm's pulls over one of its signed totals.
    random, action, regret
        The acting stream, and the variables of `recorders.Regret`.
    """

    truth: np.ndarray
    gaps: np.ndarray
    tables: np.ndarray
    records: np.ndarray
    random: np.ndarray
    action: np.ndarray
    regret: np.ndarray


@functools.cache
def _player_of_rounds(kind: type) -> Any:
    """For one family's kind of state. It takes no named tuple, whose type takes longer to find than a round does."""

    @kernel(allocates=False, entry=True)
    def play_rounds(
        design: np.ndarray,
        sign: float,
        arrays: tuple,
        shares: np.ndarray,
        rounds: int,
        span: int,
        counts: np.ndarray,
    ) -> None:
        """The last round is played alone, since its action is kept. `arrays` are `Runs`, and `counts` is scratch."""
        runs = Runs(*arrays)
        for run in range(len(shares)):
            random = runs.random[run]
            table = runs.tables[run]
            state = kind(table)
            if rounds > 1:
                multinomial(random, rounds - 1.0, shares[run], counts)
                for arm in range(len(counts)):
                    if counts[arm]:
                        truth = TrueArm(sign * runs.truth[run, 0, arm], runs.truth[run, -1, arm])
                        total = families.observe_pulls(state)(table, truth, design[arm], counts[arm], random)
                        _record(runs, run, span, arm, counts[arm], sign * total)
            arm = runs.action[run, span] = pick(random, shares[run])
            truth = TrueArm(sign * runs.truth[run, 0, arm], runs.truth[run, -1, arm])
            value = families.pull(state)(truth, design[arm], random)
            families.observe(state)(table, design[arm], value, 1.0)
            _record(runs, run, span, arm, 1.0, sign * value)

    return play_rounds


@kernel(allocates=False, inline=True)
def _record(runs: Runs, run: int, span: int, arm: int, pulls: float, earned: float) -> None:
    runs.records[run, 0, arm] += pulls
    runs.records[run, 1, arm] += earned
    runs.regret[run, span] += pulls * runs.gaps[run, arm]


class RewardRecords(NamedTuple):
    """What the baselines read of some runs' `Memory`, or of one's."""

    model: Model
    records: np.ndarray

    def of_run(self, run: int) -> "RewardRecords":
        return RewardRecords(self.model, self.records[run])

    def record(self) -> np.ndarray:
        return self.records


class VectorisedPlayer:
    def __init__(self, plan: Plan, model: CompiledModel) -> None:
        self._plan = plan
        self._model = model
        self._problem = problem_of(plan.bandit)
        waiting = (plan.delay // plan.batch_size + 2) * 2 * model.state.table.size
        self.most_runs = max(_CELLS // waiting, 1) if plan.policy.serves_many_runs else 1

    @classmethod
    def of(cls, plan: Plan, model: CompiledModel) -> Self | None:
        if not (plan.needs_only_sums and model.family.observe_pulls):
            return None
        arms = model.posterior.independent_arms(problem_of(plan.bandit).contexts.nothing)
        return cls(plan, model) if arms and len(arms.design) <= MOST_EXACT_ARMS else None

    def play(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        truth = self._model.true_arms_of_runs(runs, thetas)
        groups = (slice(start, start + self.most_runs) for start in range(0, len(runs), self.most_runs))
        return joined([self._play(runs[group], truth[group], cancelled) for group in groups])

    def _play(self, numbers: range, truth: np.ndarray, cancelled: np.ndarray) -> Results:
        plan = self._plan
        problem = self._problem
        arms = ConjugateArms(
            self._model.fresh_state(), self._model.design_at(problem.contexts.nothing), problem.sign
        )
        random = kernel_states(plan.seed, numbers)
        runs = self._start(truth, np.ascontiguousarray(random[:, 0]))

        @functools.cache
        def streams(run: int) -> RunStreams:
            own = streams_of(plan.seed, numbers[run])
            own.deciding.state = random[run, 1]
            return own

        shared = many_runs.Shared(
            problem.actions,  # type: ignore[arg-type]
            arms,
            random[:, 1],
            lambda run, table: self._assess(table, streams(run).deciding),
        )
        counts = np.empty(len(problem.arms))
        play_rounds = functools.partial(
            _player_of_rounds(arms.state.__class__), arms.design, arms.sign, tuple(runs)
        )
        stops = _Stops(plan, runs.gaps, lambda run: streams(run).measuring) if plan.stop else None
        arrivals = Arrivals(plan)
        tables, records = runs.tables.copy(), runs.records.copy()
        for first, last, span, starts_a_batch, closes in batch_parts(plan, cancelled):
            if starts_a_batch:
                tables, records = arrivals.by(first) or (tables, records)
                known = many_runs.ManyRuns(shared, tables)
                shares = plan.policy.allocations(
                    Belief(known, plan.start.played + first + 1, RewardRecords(problem, records))
                )
                if stops:
                    stops.check(first, known, records)
                    if plan.ends_at_the_stop and stops.are_all_met:
                        break
            play_rounds(shares, last - first, span, counts)
            if closes:
                arrivals.close(last, (runs.tables.copy(), runs.records.copy()))
        found = {"action": runs.action, "regret": runs.regret, "warning": np.full(len(numbers), "", object)}
        if not stops:
            return found
        tables, records = arrivals.by(plan.horizon) or (tables, records)
        stops.check(plan.horizon, many_runs.ManyRuns(shared, tables), records)
        return found | stops.found._asdict()

    def _start(self, truth: np.ndarray, random: np.ndarray) -> Runs:
        plan = self._plan
        best = truth[:, 0].max(axis=1, keepdims=True)
        spans = len(truth), len(plan.ends)
        return Runs(
            truth=np.ascontiguousarray(truth),
            gaps=np.ascontiguousarray(regret_of(truth[:, 0], best)),
            tables=np.tile(self._model.state.table, (len(truth), 1, 1)),
            records=np.tile([plan.start.seen, plan.start.earned], (len(truth), 1, 1)),
            random=random,
            action=np.zeros(spans, np.int32),
            regret=np.zeros(spans),
        )

    def _assess(self, table: np.ndarray, stream: Stream) -> Assessment:
        posterior = self._model.posterior.copy()
        posterior.restore({"table_0": table})
        return assess(posterior, self._problem.actions, self._problem.contexts.nothing, stream, precise=False)


class _Stops:
    """`recorders.Stopping`, for many runs. `measuring` gives a run's stream."""

    def __init__(self, plan: Plan, gaps: np.ndarray, measuring: Any) -> None:
        self._limits = stopping.thresholds(plan.stop)
        self._gaps = gaps
        self._measuring = measuring
        self.found = Stopping.blank(len(gaps))

    @property
    def are_all_met(self) -> bool:
        return not np.isnan(self.found.stop_round).any()

    def check(self, t: int, known: many_runs.ManyRuns, records: np.ndarray) -> None:
        for run in np.flatnonzero(np.isnan(self.found.stop_round)).tolist():
            stream = functools.partial(self._measuring, run)
            arm = stopping.action_to_stop_on(self._limits, known.of_run(run), records[run, 0], stream)
            if arm is not None:
                self.found.stop_round[run] = t
                self.found.stop_action[run] = arm
                self.found.stop_correct[run] = self._gaps[run, arm] == 0
