"""Which plans the compiled loops can play, and the arrays that they need."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesband import policies
from bayesband.inference.conjugate import Conjugate
from bayesband.inference.engines import make_posterior
from bayesband.inference.stream import Stream
from bayesband.information import independent, stopping
from bayesband.information.exact import MOST_EXACT_ARMS
from bayesband.information.grid import FAST
from bayesband.limits import require_memory
from bayesband.model.bandit import problem_of
from bayesband.model.properties import same_noise
from bayesband.model.rows import Rows
from bayesband.simulation import lookout, loops
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.world import AGENT, BLOCK, CONTEXTS, by_block

_MOST_TRIALS = 100
_MOST_SHARPNESS = 30.0
"""Past this ratio of a mean's spread to the noise, the loops' fixed rules for the gain grow too slow."""
_SPAN_CELLS = 1 << 20
"""With contexts, a run is played in spans of rounds whose designs hold about this many numbers."""


class Compiled:
    """A plan in the compiled loops. `usable` says whether they can play it."""

    def __init__(self, plan: Plan, contexts: np.ndarray) -> None:
        self._plan, self._problem, self.usable = plan, problem_of(plan.bandit), False
        problem, name = self._problem, policies.describe(plan.policy)
        if plan.engine.method != "conjugate" or problem.feedback != "bandit" or name not in loops.POLICIES:
            return
        posterior = make_posterior(problem, plan.engine, Stream(0), plan.start)
        assert isinstance(posterior, Conjugate)
        self._term, self._family, self._state = posterior.term, posterior.family, posterior.states[0]
        if (
            self._term is None
            or not hasattr(self._family, "pull")
            or not same_noise(problem, problem_of(plan.truth))
        ):
            return
        self._policy = loops.POLICIES.index(name)
        self._watchful = plan.information or plan.stop is not None or self._policy >= loops.IDS
        designs = self._designs(contexts[:2000])
        self._span = max(_SPAN_CELLS // designs[0].size, 1)
        self.usable = self._can_play(designs)

    def _designs(self, contexts: np.ndarray) -> np.ndarray:
        count, assured = len(self._problem.arms), self._term
        assert assured is not None
        if not contexts.size:
            return assured.design(contexts)[None]
        rows = Rows.once(
            np.tile(np.arange(count), len(contexts)),
            np.zeros((count * len(contexts), 1)),
            contexts.repeat(count, axis=0),
        )
        return assured.row_design(rows, self._problem.rows).reshape(len(contexts), count, -1)

    def _can_play(self, designs: np.ndarray) -> bool:
        table, flat = self._state.table, designs.reshape(-1, designs.shape[2])
        if hasattr(self._family, "variances"):
            if (
                self._watchful
                and (self._family.variances(table, flat) > (_MOST_SHARPNESS * flat[:, -1]) ** 2).any()
            ):
                return False
        elif flat[:, 1].max() > _MOST_TRIALS:
            return False
        if not (self._watchful and hasattr(self._family, "marginal")):
            return True
        distinct = {design.tobytes(): design for design in designs}.values()
        return designs.shape[1] <= MOST_EXACT_ARMS and all(
            self._family.independent(table, each) for each in distinct
        )

    def compile(self, theta: np.ndarray) -> None:
        """Compile in this thread, where Ctrl-C is heard, by starting a run that is already cancelled."""
        self.play(range(1), theta, self._plan.blank(1), np.ones(1, np.uint8))

    def play(self, runs: range, thetas: np.ndarray, out: Results, cancelled: np.ndarray) -> list[int]:
        """Fill in `out`. Returns the positions of the runs whose contexts need the general loop after all."""
        plan, problem, truth = self._plan, self._problem, problem_of(self._plan.truth)
        seeds = by_block(
            runs, lambda b: Stream(plan.entropy, AGENT, b).rng.bit_generator.random_raw((BLOCK, 3, 4))
        )
        if not problem.contexts.size:
            # A matrix product's rounding depends on its shape, so each run keeps its place in a whole block.
            blocks = np.pad(thetas, ((runs[0] % BLOCK, -runs.stop % BLOCK), (0, 0)), "edge")
            found = [
                truth.means(each, problem.contexts.nothing) for each in np.split(blocks, len(blocks) // BLOCK)
            ]
            means = np.concatenate(found)[runs[0] % BLOCK :][: len(runs), None] * truth.sign
            setting = self._setting(self._designs(problem.contexts.nothing), range(plan.horizon), cancelled)
            self._play_together(setting, np.array(means, order="C"), seeds, out)
            return []
        left = []
        for position, run in enumerate(runs):
            one = slice(position, position + 1)
            if not self._play_in_spans(run, thetas[one], seeds[one], out.part(one), cancelled):
                left.append(position)
                for target, blank in zip(out.part(one), plan.blank(1), strict=True):
                    target[...] = blank
        return left

    def _play_together(
        self, setting: loops.Setting, means: np.ndarray, seeds: np.ndarray, out: Results
    ) -> None:
        """Whole runs with no context."""
        scratch = self._scratch(setting)
        if not self._watchful:
            loops.play_plainly(
                self._fresh_state(), setting, means, seeds, scratch, out.actions, out.curves[0]
            )
            return
        memories = self._memory(setting), self._memory(setting)
        for run in range(len(means)):
            curves = np.zeros(out.curves[:, run].shape)
            given = means[run], seeds[run], scratch, out.actions[run], curves, out.totals[run]
            loops.play_watchfully(self._fresh_states(), memories, setting, FAST, self._limits, *given)
            out.curves[:, run] = curves

    def _play_in_spans(
        self, run: int, theta: np.ndarray, seeds: np.ndarray, out: Results, cancelled: np.ndarray
    ) -> bool:
        """One run with contexts. False if it meets one that the compiled loops cannot play."""
        plan, truth = self._plan, problem_of(self._plan.truth)
        rng = Stream(plan.entropy, CONTEXTS, run).rng
        states = self._fresh_states()
        curves = np.zeros(out.curves[:, 0].shape)
        span = 1 if cancelled[0] else self._span
        for first in range(0, plan.horizon, span):
            rounds = range(first, min(first + span, plan.horizon))
            contexts, designs = self._next_contexts(len(rounds), rng)
            if designs is None:
                return False
            setting = self._setting(designs, rounds, cancelled)
            means = np.array(truth.means(theta, contexts) * truth.sign, order="C")
            if not first:
                scratch = self._scratch(setting)
            if self._watchful:
                memories = self._memory(setting), self._memory(setting)
                given = means, seeds[0], scratch, out.actions[0], curves, out.totals[0]
                loops.play_watchfully(states, memories, setting, FAST, self._limits, *given)
            else:
                loops.play_plainly(states[0], setting, means[None], seeds, scratch, out.actions, curves)
            if cancelled[0]:
                break
        out.curves[:, 0] = curves
        return True

    def _next_contexts(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The contexts of some rounds, and their designs if the compiled loops can play them all."""
        source = self._plan.contexts
        if source.table is not None and self._designs_of_the_table is not None:
            rows = source.rows(count, rng)
            return source.table[rows], self._designs_of_the_table[rows]
        contexts = source.draw(self._problem, count, rng)
        designs = self._designs(contexts)
        return contexts, designs if self._can_play(designs) else None

    @cached_property
    def _designs_of_the_table(self) -> np.ndarray | None:
        """A small table's designs are worked out once."""
        table = self._plan.contexts.table
        if table is None or len(table) > self._span:
            return None
        designs = self._designs(table)
        return designs if self._can_play(designs) else None

    def _setting(self, designs: np.ndarray, rounds: range, cancelled: np.ndarray) -> loops.Setting:
        plan = self._plan
        last_batch = max(rounds.start - 1, 0) // plan.batch_size * plan.batch_size
        return loops.Setting(
            designs=np.array(designs, order="C"),
            varies=self._problem.contexts.size > 0,
            first=rounds.start,
            last=rounds.stop,
            slot=int(np.searchsorted(plan.ends, rounds.start, "right")),
            delivered=max(last_batch - plan.delay, 0),
            sign=self._problem.sign,
            policy=self._policy,
            ends=plan.ends,
            batch_size=plan.batch_size,
            delay=plan.delay,
            pulls=plan.pulls,
            cancelled=cancelled,
        )

    def _scratch(self, setting: loops.Setting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Room for a draw, for its means, and for the outcomes that wait to be delivered."""
        _, arms, columns = setting.designs.shape
        ring = min(setting.batch_size + setting.delay, self._plan.horizon), 2 + columns * setting.varies
        require_memory(8 * ring[0] * ring[1], "the outcomes that wait", "use a smaller batch_size or delay")
        return np.empty(len(self._state.table)), np.empty(arms), np.empty(ring)

    @property
    def _limits(self) -> np.ndarray:
        return np.full(3, np.nan) if self._plan.stop is None else stopping.thresholds(self._plan.stop)

    def _fresh_states(self) -> tuple[Any, Any]:
        """The posterior that acts, and the one that has seen every outcome."""
        acting = self._fresh_state()
        return acting, self._fresh_state() if self._plan.stale else acting

    def _fresh_state(self) -> Any:
        return type(self._state)(self._state.table.copy())

    def _memory(self, setting: loops.Setting) -> Any:
        arms = setting.designs.shape[1]
        if hasattr(self._family, "marginal"):
            return independent.new_grid(
                self._state, setting.designs[0], setting.sign, FAST, 0, independent.blank_view(arms)
            )
        draws = 1024 if setting.policy >= loops.IDS or self._plan.stop else 512
        return lookout.blank_cloud(max(draws, 1 << (16 * min(arms, 256)).bit_length()), arms)
