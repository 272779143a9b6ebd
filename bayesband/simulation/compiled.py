"""Which plans the compiled loops can play, and the arrays that they need."""

from typing import Any

import numpy as np

from bayesband import policies
from bayesband.inference.conjugate import Conjugate
from bayesband.inference.engines import make_posterior
from bayesband.inference.stream import Stream
from bayesband.information import independent, stopping
from bayesband.information.exact import MOST_EXACT_ARMS
from bayesband.information.grid import FAST
from bayesband.model.bandit import problem_of
from bayesband.model.properties import same_noise
from bayesband.model.rows import Rows
from bayesband.simulation import lookout, loops
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.world import AGENT, BLOCK, CONTEXTS, by_block

_MOST_TRIALS = 100
_MOST_SHARPNESS = 30.0
"""Past this ratio of a mean's spread to the noise, the loops' fixed rules for the gain grow too slow."""
_MOST_DESIGN_CELLS = 1 << 26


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
        too_large = problem.contexts.size and designs[0].size * plan.horizon > _MOST_DESIGN_CELLS
        self.usable = not too_large and self._can_play(designs)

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
            self._play(self._designs(problem.contexts.nothing), means, seeds, out, cancelled)
            return []
        left = []
        for position, run in enumerate(runs):
            contexts = plan.contexts.draw(problem, plan.horizon, Stream(plan.entropy, CONTEXTS, run).rng)
            designs, one = self._designs(contexts), slice(position, position + 1)
            if self._can_play(designs):
                self._play(
                    designs,
                    truth.means(thetas[one], contexts)[None] * truth.sign,
                    seeds[one],
                    out.part(one),
                    cancelled,
                )
            else:
                left.append(position)
        return left

    def _play(
        self, designs: np.ndarray, means: np.ndarray, seeds: np.ndarray, out: Results, cancelled: np.ndarray
    ) -> None:
        plan, means = self._plan, np.array(means, order="C")
        setting = loops.Setting(
            np.array(designs, order="C"),
            self._problem.sign,
            self._policy,
            plan.ends,
            plan.batch_size,
            plan.delay,
            plan.pulls,
            cancelled,
        )
        if not self._watchful:
            loops.play_plainly(self._fresh_state(), setting, means, seeds, out.actions, out.curves[0])
            return
        limits = np.full(3, np.nan) if plan.stop is None else stopping.thresholds(plan.stop)
        memories = self._memory(setting), self._memory(setting)
        for run in range(len(means)):
            acting, curves = self._fresh_state(), np.zeros(out.curves[:, run].shape)
            states = acting, self._fresh_state() if plan.stale else acting
            loops.play_watchfully(
                states,
                memories,
                setting,
                FAST,
                limits,
                means[run],
                seeds[run],
                out.actions[run],
                curves,
                out.totals[run],
            )
            out.curves[:, run] = curves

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
