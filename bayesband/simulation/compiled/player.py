"""Which plans the compiled loop can play, and the arrays that it needs."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesband.core.stream import Stream
from bayesband.information import stopping, tracking
from bayesband.information.assess import MOST_EXACT_ARMS, draws_in_a_run
from bayesband.information.grid import FAST
from bayesband.limits import require_memory
from bayesband.model.bandit import problem_of
from bayesband.simulation.compiled import loop, parts, watch
from bayesband.simulation.compiled.model import MOST_CONTEXTS, CompiledModel
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.streams import BLOCK, CONTEXTS, kernel_states

_MOST_SHARPNESS = 30.0
"""Past this ratio of a mean's spread to the noise, the trackers' fixed rules for the gain grow too slow."""
_SPAN_CELLS = 1 << 20
"""With contexts, a run is played in spans of rounds whose designs hold about this many numbers."""


class CompiledPlayer:
    def __init__(self, plan: Plan, model: CompiledModel, design_size: int) -> None:
        self._plan = plan
        self._model = model
        self._problem = problem_of(plan.bandit)
        self._truth = problem_of(plan.truth)
        self._span = max(_SPAN_CELLS // design_size, 1)

    @classmethod
    def of(cls, plan: Plan, model: CompiledModel, contexts: np.ndarray) -> Self | None:
        if plan.policy.kernels is None or plan.recorders:
            return None
        designs = model.designs(contexts[:MOST_CONTEXTS])
        player = cls(plan, model, designs[0].size)
        # `play` would allocate exactly, where a tracker for this family can only draw.
        is_second_best = (
            plan.policy.kernels_need_shares
            and not model.family.marginal
            and model.family.independent(model.state.table, designs[-1])
        )
        return player if player._can_play(designs) and not is_second_best else None

    def _can_play(self, designs: np.ndarray) -> bool:
        family = self._model.family
        table = self._model.state.table
        rows = designs.reshape(-1, designs.shape[2])
        if not self._model.pulls_quickly(designs):
            return False
        if not _needs_a_watch(self._plan):
            return True
        if family.variances and (family.variances(table, rows) > (_MOST_SHARPNESS * rows[:, -1]) ** 2).any():
            return False
        if not family.marginal:
            return True
        distinct = {design.tobytes(): design for design in designs}.values()
        return designs.shape[1] <= MOST_EXACT_ARMS and all(
            family.independent(table, each) for each in distinct
        )

    def play_together(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        """Whole runs with no context."""
        nothing = self._problem.contexts.nothing
        # A matrix product's rounding depends on its shape, so each run keeps its place in a whole block.
        blocks = np.pad(thetas, ((runs[0] % BLOCK, -runs.stop % BLOCK), (0, 0)), "edge")
        means = np.concatenate(
            [self._means(each, nothing) for each in np.split(blocks, len(blocks) // BLOCK)]
        )
        designs = self._model.designs(nothing)
        arrays = _Arrays(self._plan, self._model, runs, designs, varies=False)
        arrays.play(
            range(self._plan.horizon), designs, means[runs[0] % BLOCK :][: len(runs), None], cancelled
        )
        return arrays.results()

    def play_in_spans(self, run: int, theta: np.ndarray, cancelled: np.ndarray) -> Results | None:
        """One run with contexts. None if it meets one that the compiled loop cannot play."""
        plan = self._plan
        rng = Stream(plan.seed, CONTEXTS, run).rng
        span = 1 if cancelled[0] else self._span
        for first in range(0, plan.horizon, span):
            rounds = range(first, min(first + span, plan.horizon))
            contexts, designs = self._next_contexts(len(rounds), rng)
            if designs is None:
                return None
            if not first:
                arrays = _Arrays(plan, self._model, range(run, run + 1), designs, varies=True)
            arrays.play(rounds, designs, self._means(theta, contexts)[None], cancelled)
            if cancelled[0]:
                break
        return arrays.results()

    def _means(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The true means, signed by the learner's goal."""
        return self._truth.means(theta, contexts) * (self._truth.sign * self._problem.sign)

    def _next_contexts(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The contexts of some rounds, and their designs if the compiled loop can play them all."""
        source = self._plan.contexts
        if source.table is not None and self._designs_of_the_table is not None:
            rows = source.rows(count, rng)
            return source.table[rows], self._designs_of_the_table[rows]
        contexts = source.draw(self._problem.contexts, count, rng)
        designs = self._model.designs(contexts)
        return contexts, designs if self._can_play(designs) else None

    @cached_property
    def _designs_of_the_table(self) -> np.ndarray | None:
        """A small table's designs are worked out once."""
        table = self._plan.contexts.table
        if table is None or len(table) > self._span:
            return None
        designs = self._model.designs(table)
        return designs if self._can_play(designs) else None


def _needs_a_watch(plan: Plan) -> bool:
    return plan.information or plan.stop is not None or plan.policy.kernels_need_shares


class _Arrays:
    """All that the compiled loop reads and changes, for some runs."""

    def __init__(
        self, plan: Plan, model: CompiledModel, runs: range, designs: np.ndarray, varies: bool
    ) -> None:
        self._plan = plan
        self._varies = varies
        self._random = np.ascontiguousarray(kernel_states(plan.seed, runs))
        _, arms, columns = designs.shape
        self._start = loop.Start(model.state.table, np.array(plan.start.seen, float))
        self._learner = parts.Learner(
            state=model.fresh_state(),
            sign=model.sign,
            seen=np.empty(arms),
            cells=np.empty(len(model.state.table)),
            means=np.empty(arms),
            shares=np.empty(arms),
        )
        ring = min(plan.batch_size + plan.delay, plan.horizon), 2 + columns * varies
        require_memory(8 * ring[0] * ring[1], "the outcomes that wait", "use a smaller batch_size or delay")
        self._delay = parts.Delay(
            plan.is_stale, plan.batch_size, plan.delay, np.empty(ring), np.zeros(1, np.int64)
        )
        self._spans = parts.Spans(plan.ends, np.zeros(1, np.int64))
        shape = len(runs), len(plan.ends)
        self._regret = loop.Regret(np.zeros(shape, np.int32), np.zeros(shape))
        self._watching = self._new_watching(model, len(runs), arms) if _needs_a_watch(plan) else None

    def _new_watching(self, model: CompiledModel, runs: int, arms: int) -> watch.Watching:
        plan = self._plan
        settings: Any = tracking.GridSettings(FAST)
        if not model.family.marginal:
            # Draws that only measure can be fewer than those that decide.
            only_measures = not (plan.policy.kernels_need_shares or plan.stop)
            settings = tracking.DrawSettings(draws_in_a_run(arms, 512 if only_measures else 1024))
        curves = np.zeros((4, runs, len(plan.ends) * plan.information))
        return watch.Watching(
            settings=settings,
            state=model.fresh_state(),
            policy_needs_shares=plan.policy.kernels_need_shares,
            plays_prob_best=plan.policy.plays_prob_best,
            records_information=plan.information,
            information=watch.Information(*curves, np.full(runs, np.nan), np.zeros(runs)),  # type: ignore[call-arg]
            has_ceiling=plan.has_ceiling,
            ceiling=watch.Ceiling(
                np.zeros((runs, len(plan.ends) * plan.has_ceiling)), np.zeros(runs), np.full(runs, np.nan)
            ),
            has_rule=plan.stop is not None,
            limits=stopping.thresholds(plan.stop),
            stopping=watch.Stopping(
                np.full(runs, np.nan), np.full(runs, -1, np.int32), np.full(runs, np.nan)
            ),
        )

    def play(self, rounds: range, designs: np.ndarray, means: np.ndarray, cancelled: np.ndarray) -> None:
        """`means` are the signed true means, with the axes (run, design, arm)."""
        designs = np.array(designs, order="C")
        means = np.array(means, order="C")
        loop.play_runs(
            parts.Rounds(rounds.start, rounds.stop, self._plan.horizon, designs, self._varies, cancelled),
            parts.World(means, means.max(axis=2), self._random),
            self._start,
            self._plan.policy.kernels,
            self._learner,
            self._delay,
            self._spans,
            self._regret,
            self._watching,
        )

    def results(self) -> Results:
        found = {**self._regret._asdict(), "warning": np.full(len(self._random), "", object)}
        if self._watching and self._plan.stop:
            found |= self._watching.stopping._asdict()
        if self._watching and self._plan.information:
            found |= self._watching.information._asdict()
            found["ratio"] /= np.diff(self._plan.ends, prepend=0)
        if self._watching and self._plan.has_ceiling:
            found |= self._watching.ceiling._asdict()
            found["ceiling"] /= np.diff(self._plan.ends, prepend=0)
        return found
