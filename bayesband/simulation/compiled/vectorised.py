"""Many runs of independent conjugate arms at once: a policy in Python allocates, and kernels do the rest.

It plays a user's own policy, and any policy over long batches or under a protocol. A single round takes the random
numbers that `play` does.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.posterior import ConjugateArms
from bayesband.information.assess import MOST_EXACT_ARMS, assess
from bayesband.information.assessment import Assessment
from bayesband.information.look import Known
from bayesband.information.means import Means
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import multinomial, pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import regret_of
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.family import TrueArm
from bayesband.posteriors.view import View
from bayesband.simulation.batches import Arrivals, batch_parts
from bayesband.simulation.beliefs import RewardRecords, belief_of
from bayesband.simulation.compiled import many_runs
from bayesband.simulation.compiled.model import CompiledModel
from bayesband.simulation.interim import Interim, Truth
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
        playing: np.ndarray,
        shares: np.ndarray,
        rounds: int,
        span: int,
        counts: np.ndarray,
    ) -> None:
        """The last round is played alone, since its action is kept. `arrays` are `Runs`, and `counts` is scratch."""
        runs = Runs(*arrays)
        for position, run in enumerate(playing):
            random = runs.random[run]
            table = runs.tables[run]
            state = kind(table)
            if rounds > 1:
                multinomial(random, rounds - 1.0, shares[position], counts)
                for arm in range(len(counts)):
                    if counts[arm]:
                        truth = TrueArm(sign * runs.truth[run, 0, arm], runs.truth[run, -1, arm])
                        total = families.observe_pulls(state)(table, truth, design[arm], counts[arm], random)
                        _record(runs, run, span, arm, counts[arm], sign * total)
            arm = runs.action[run, span] = pick(random, shares[position])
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


class _Known(Known):
    """Of the runs that have these `tables`. `streams` gives those of a run, by its position here."""

    def __init__(
        self,
        model: CompiledModel,
        arms: ConjugateArms,
        tables: np.ndarray,
        streams: Callable[[int], RunStreams],
    ) -> None:
        super().__init__(model.problem.actions, len(tables))
        self._model = model
        self._arms = arms
        self._tables = tables
        self._streams = streams

    def means_of(self, judged: Problem | None) -> Means:
        assert judged is None
        return many_runs.marginals(self._arms, self._tables)

    def assess(self, run: int, actions: Actions, judged: Problem | None = None) -> Assessment:
        posterior = self._model.posterior.copy()
        posterior.restore({"table_0": self._tables[run]})
        viewed = posterior if judged is None else View(posterior, judged)
        return assess(
            viewed, actions, self._model.problem.contexts.nothing, self._streams(run).deciding, precise=False
        )

    def measuring(self, run: int) -> Stream:
        return self._streams(run).measuring


class VectorisedPlayer:
    def __init__(self, plan: Plan, model: CompiledModel) -> None:
        self._plan = plan
        self._model = model
        self._problem = problem_of(plan.bandit)
        waiting = (len(plan.schedule.looks) or plan.delay // plan.batch_size + 2) * 2 * model.state.table.size
        self.most_runs = max(_CELLS // waiting, 1) if plan.policy.serves_many_runs else 1

    @classmethod
    def of(cls, plan: Plan, model: CompiledModel) -> Self | None:
        if plan.constraints or not (plan.needs_only_sums and model.family.observe_pulls):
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

        def known_of(some: np.ndarray) -> Known:
            return _Known(self._model, arms, tables[some], lambda run: streams(int(some[run])))

        def look(time: int) -> None:
            if interim:
                interim.look(playing, time, known_of, true_arms, records[:, 0])

        counts = np.empty(len(problem.arms))
        play_rounds = functools.partial(
            _player_of_rounds(arms.state.__class__), arms.design, arms.sign, tuple(runs)
        )
        interim = Interim(plan, len(numbers)) if plan.has_interim else None
        true_arms = Truth(truth[:, 0], np.ones(runs.gaps.shape, bool))
        arrivals = Arrivals(plan)
        tables, records = runs.tables.copy(), runs.records.copy()
        every = playing = np.arange(len(numbers))
        for first, last, span, starts_a_batch, closes in batch_parts(plan, cancelled):
            if starts_a_batch:
                tables, records = arrivals.by(first) or (tables, records)
                look(first)
                if interim and not len(playing := np.flatnonzero(~interim.has_ended)):
                    break
                if interim and (plan.has_a_protocol or plan.ends_at_the_stop):
                    shares = interim.allocations(playing, first, known_of, records)
                else:
                    known = _Known(self._model, arms, tables, streams)
                    many = many_runs.ManyRuns(known, arms, tables, random[:, 1])
                    round_ = plan.start.played + first + 1
                    shares = plan.policy.allocations(
                        belief_of(many, known, round_, RewardRecords(problem, records))
                    )
            play_rounds(playing, shares, last - first, span, counts)
            if closes:
                arrivals.close(last, (runs.tables.copy(), runs.records.copy()))
        found = {"action": runs.action, "regret": runs.regret, "warning": np.full(len(numbers), "", object)}
        if not interim:
            return found
        for time in plan.schedule.after_the_last_pull:
            tables, records = arrivals.by(time) or (tables, records)
            look(time)
        interim.pulls = runs.records[:, 0] - plan.start.seen
        if plan.keeps_estimates:
            interim.estimate(every, many_runs.marginals(arms, runs.tables), true_arms)
        return found | interim.results()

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
            action=np.full(spans, -1, np.int32),
            regret=np.zeros(spans),
        )
