"""Which plans the compiled loop can play, and the arrays that it needs."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesband.core.drift import GaussianStep
from bayesband.core.posterior import ConjugateArms
from bayesband.information.assess import MOST_EXACT_ARMS, draws_in_a_run
from bayesband.information.exact import independent
from bayesband.information.exact.grid import FAST
from bayesband.information.look import SUCCESS
from bayesband.limits import require_memory
from bayesband.model.bandit import problem_of
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import beta, families, linear, normal
from bayesband.simulation.compiled import loop, parts, recorders, tracking
from bayesband.simulation.compiled.actions import compiled_actions
from bayesband.simulation.compiled.model import MOST_CONTEXTS, CompiledModel
from bayesband.simulation.compiled.policies import CompiledPolicy, compiled_policy
from bayesband.simulation.drifting import entrywise_step, walk, walk_states
from bayesband.simulation.plan import Plan, Results, joined
from bayesband.simulation.streams import CONTEXTS, kernel_states

_MOST_SHARPNESS = 30.0
"""Past this ratio of a mean's spread to the noise, the trackers' fixed rules for the gain grow too slow."""
_SPAN_CELLS = 1 << 20
"""With contexts, a run is played in spans of rounds whose designs hold about this many numbers."""
_MOST_NODES = 2000
_ALWAYS_TRACKED = beta.NAME, normal.NAME, linear.NAME


class CompiledPlayer:
    def __init__(self, plan: Plan, model: CompiledModel, policy: CompiledPolicy, design_size: int) -> None:
        self._plan = plan
        self._policy = policy
        self._model = model
        self._problem = problem_of(plan.bandit)
        self._truth = problem_of(plan.truth)
        self._span = max(_SPAN_CELLS // design_size, 1)

    @classmethod
    def of(cls, plan: Plan, model: CompiledModel, contexts: np.ndarray) -> Self | None:
        policy = compiled_policy(plan.policy, problem_of(plan.bandit))
        if plan.recorders or not (
            policy and _has_kernels(plan, policy) and _follows_the_drift(plan, policy, model)
        ):
            return None
        designs = model.designs(contexts[:MOST_CONTEXTS])
        player = cls(plan, model, policy, designs[0].size)
        # `play` would allocate exactly, where a tracker for this family can only draw.
        is_second_best = (
            policy.needs_shares
            and not model.family.marginal
            and model.family.independent(model.state.table, designs[-1])
        )
        return player if player._can_play(designs) and not is_second_best else None

    def _can_play(self, designs: np.ndarray) -> bool:
        family = self._model.family
        table = self._model.state.table
        rows = designs.reshape(-1, designs.shape[2])
        if self._policy.needs_marginals and not family.marginal:
            return False
        if not _needs_a_tracker(self._plan, self._policy):
            return True
        if family.variances and (family.variances(table, rows) > (_MOST_SHARPNESS * rows[:, -1]) ** 2).any():
            return False
        if not family.marginal:
            return True
        if family.name not in _ALWAYS_TRACKED and not self._has_a_small_grid(designs[0]):
            return False
        distinct = {design.tobytes(): design for design in designs}.values()
        return designs.shape[1] <= MOST_EXACT_ARMS and all(
            family.independent(table, each) for each in distinct
        )

    def _has_a_small_grid(self, design: np.ndarray) -> bool:
        """Wide or sharp arms are left to `play`, which can turn to draws."""
        arms = ConjugateArms(self._model.state, design, self._model.sign)
        figures = independent.blank_figures(len(design))
        return independent.new_grid(arms, FAST, _MOST_NODES, figures).nodes.size > 0 and bool(
            np.isfinite(figures.mean).all()
        )

    def play_together(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results:
        """Whole runs with no context."""
        nothing = self._problem.contexts.nothing
        designs = self._model.designs(nothing)
        if step := entrywise_step(self._truth.drift):
            return self._play_walks(runs, thetas, step, designs, cancelled)
        arms = self._model.true_arms_of_runs(runs, thetas)[:, None]
        return self._play_whole(runs, designs, arms, cancelled)

    def _play_whole(
        self, runs: range, designs: np.ndarray, arms: np.ndarray, cancelled: np.ndarray
    ) -> Results:
        arrays = _Arrays(self._plan, self._model, runs, designs, varies=False)
        arrays.play(range(self._plan.horizon), designs, arms, cancelled)
        return arrays.results()

    def _play_walks(
        self, runs: range, thetas: np.ndarray, step: GaussianStep, designs: np.ndarray, cancelled: np.ndarray
    ) -> Results:
        """A few runs at a time, since each has true means for every round."""
        horizon = self._plan.horizon
        nothing = self._problem.contexts.nothing
        states = walk_states(self._plan.seed, runs)
        each = max(_SPAN_CELLS // (horizon * designs.shape[1]), 1)
        found = []
        for start in range(0, len(runs), each):
            some = slice(start, start + each)
            paths = (
                walk(np.array(theta), step, state, horizon)
                for theta, state in zip(thetas[some], states[some], strict=True)
            )
            arms = np.array([self._model.true_arms(path, nothing) for path in paths])
            found.append(self._play_whole(runs[some], designs, arms, cancelled))
        return joined(found)

    @property
    def runs_in_a_span(self) -> int:
        return max(self._span // self._plan.horizon, 1)

    def play_in_spans(self, runs: range, thetas: np.ndarray, cancelled: np.ndarray) -> Results | None:
        """At most `runs_in_a_span` runs with contexts. None if they meet one that the compiled loop cannot play."""
        plan = self._plan
        generators = [Stream(plan.seed, CONTEXTS, run).rng for run in runs]
        span = 1 if cancelled[0] else self._span
        for first in range(0, plan.horizon, span):
            rounds = range(first, min(first + span, plan.horizon))
            met = [
                self._next_rounds(theta, len(rounds), rng)
                for theta, rng in zip(thetas[:, None], generators, strict=True)
            ]
            if any(designs is None for _, designs in met):
                return None
            designs = np.concatenate([designs for _, designs in met if designs is not None])
            if not first:
                arrays = _Arrays(plan, self._model, runs, designs, varies=True)
            arrays.play(rounds, designs, np.array([arms for arms, _ in met]), cancelled)
            if cancelled[0]:
                break
        return arrays.results()

    def _next_rounds(
        self, theta: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The true arms of some rounds, and their designs if the compiled loop can play them all."""
        source = self._plan.contexts
        if source.table is not None and self._designs_of_the_table is not None:
            rows = source.rows(count, rng)
            if len(source.table) <= count:
                arms = self._model.true_arms(theta, source.table).take(rows, axis=0)
            else:
                arms = self._model.true_arms(theta, source.table[rows])
            return arms, self._designs_of_the_table.take(rows, axis=0)
        contexts = source.draw(self._problem.round_contexts, count, rng)
        designs = self._model.designs(contexts)
        return self._model.true_arms(theta, contexts), designs if self._can_play(designs) else None

    @cached_property
    def _designs_of_the_table(self) -> np.ndarray | None:
        """A small table's designs are worked out once."""
        table = self._plan.contexts.table
        if table is None or len(table) > self._span:
            return None
        designs = self._model.designs(table)
        return designs if self._can_play(designs) else None


def _needs_a_tracker(plan: Plan, policy: CompiledPolicy) -> bool:
    return plan.information or plan.stop is not None or policy.needs_shares


def _has_kernels(plan: Plan, policy: CompiledPolicy) -> bool:
    """For the actions, and for whatever is recorded."""
    problem = problem_of(plan.bandit)
    actions = problem.actions
    family = families.named(problem.conjugacy.blocks[0].family)
    if compiled_actions(actions) is None or plan.measures_parameters:
        return False
    if (plan.information and not plan.is_its_own_reference) or (
        plan.has_hellinger_term and not family.marginal
    ):
        return False
    if _needs_a_tracker(plan, policy):
        is_tracked = family.name in _ALWAYS_TRACKED or (family.marginal and not problem.traits.has_contexts)
        return actions.is_one_pull and bool(is_tracked)
    return bool(family.expected or not plan.policy.needs_belief)


def _follows_the_drift(plan: Plan, policy: CompiledPolicy, model: CompiledModel) -> bool:
    """Kernels take Gaussian steps of single entries, in runs that are plain otherwise."""
    problem = problem_of(plan.bandit)
    drifts = [each.drift for each in (problem, problem_of(plan.truth)) if each.drift]
    if not drifts:
        return True
    is_plain = not (_needs_a_tracker(plan, policy) or plan.is_stale or problem.traits.has_contexts)
    fits = (
        plan.horizon * max(problem.actions.items, problem_of(plan.truth).parameters.size) <= 16 * _SPAN_CELLS
    )
    return (
        is_plain
        and fits
        and all(map(entrywise_step, drifts))
        and (not problem.drift or model.family.predict is normal.predict)
    )


class _Arrays:
    """All that the compiled loop reads and changes, for some runs."""

    def __init__(
        self, plan: Plan, model: CompiledModel, runs: range, designs: np.ndarray, varies: bool
    ) -> None:
        self._plan = plan
        self._varies = varies
        self._random = np.ascontiguousarray(kernel_states(plan.seed, runs))
        problem = problem_of(plan.bandit)
        self._actions = actions = problem.actions
        policy = compiled_policy(plan.policy, problem)  # Each thread has its own, as some keep scratch.
        assert policy
        self._policy = policy.kernels
        step = entrywise_step(problem.drift)
        self._drift = step and step.of(model.positions)
        _, arms, columns = designs.shape
        shown = actions.most_shown
        self._start = loop.Start(model.state.table, np.array(plan.start.seen, float), plan.start.earned)
        self._learner = parts.Learner(
            state=model.fresh_state(),
            sign=model.sign,
            seen=np.empty(len(problem.arms)),
            cells=np.empty(len(model.state.table)),
            means=np.empty(arms),
            shares=np.empty(arms),
            actions=compiled_actions(actions),
            earned=np.empty(len(problem.arms)),
            values=np.empty(shown),
        )
        ring = (
            shown * min(plan.batch_size + plan.delay, plan.horizon),
            3 + columns * (varies or not actions.has_arms),
        )
        require_memory(8 * ring[0] * ring[1], "the outcomes that wait", "use a smaller batch_size or delay")
        self._delay = parts.Delay(
            plan.is_stale,
            plan.batch_size,
            plan.delay,
            np.empty(ring),
            np.zeros(1, np.int64),
            np.zeros(1, np.int64),
        )
        self._spans = parts.Spans(plan.ends, np.zeros(1, np.int64))
        shape = len(runs), len(plan.ends)
        one = actions.best_of_each(np.arange(arms, dtype=float)[None], np.random.default_rng(0))[0]
        kept = np.zeros((*shape, *one.shape), np.int32 if one.dtype.kind == "i" else one.dtype)
        self._regret = loop.Regret(kept, np.zeros(shape))
        self._recording: Any = recorders.NotRecording(model.fresh_state())
        if _needs_a_tracker(plan, policy):
            self._recording = self._new_recording(model, policy, len(runs), arms)

    def _new_recording(
        self, model: CompiledModel, policy: CompiledPolicy, runs: int, arms: int
    ) -> recorders.Recording:
        plan = self._plan
        outcomes: Any = tracking.NormalOutcomes() if model.family is normal.FAMILY else tracking.AnyOutcomes()
        if problem_of(plan.bandit).traits.is_trial:
            outcomes = tracking.Trials()
        finds_regret = plan.information or plan.stop is not None or policy.needs_regret
        settings: Any = tracking.GridSettings(FAST, finds_regret, outcomes)
        if not model.family.marginal:
            # Draws that only measure can be fewer than those that decide.
            only_measures = not (policy.needs_shares or plan.stop)
            settings = tracking.DrawSettings(draws_in_a_run(arms, 512 if only_measures else 1024))
        curves = np.zeros((4, runs, len(plan.ends) * plan.information))
        return recorders.Recording(
            settings=settings,
            state=model.fresh_state(),
            policy_needs_shares=policy.needs_shares,
            plays_prob_best=plan.policy.plays_prob_best,
            records_information=plan.information,
            information=recorders.Information(*curves, np.full(runs, np.nan), np.zeros(runs)),  # type: ignore[call-arg]
            hellinger_term=np.zeros((runs, len(plan.ends) * plan.has_hellinger_term)),
            has_ceiling=plan.has_ceiling,
            ceiling=recorders.Ceiling(
                np.zeros((runs, len(plan.ends) * plan.has_ceiling)), np.zeros(runs), np.full(runs, np.nan)
            ),
            rule=recorders.Rule.of(plan.stop, runs) if plan.stop else None,
        )

    def play(self, rounds: range, designs: np.ndarray, arms: np.ndarray, cancelled: np.ndarray) -> None:
        """The true `arms` have the axes (run, round or one for all, which, arm)."""
        designs = np.require(designs, requirements=["C", "W"])
        arms = np.require(arms, requirements=["C", "W"])
        best = self._actions.best_rewards(arms[:, :, 0].reshape(-1, arms.shape[3])).reshape(arms.shape[:2])
        loop.play_runs(
            parts.Rounds(
                self._plan.start.played,
                rounds.start,
                rounds.stop,
                self._plan.horizon,
                designs,
                self._varies,
                cancelled,
            ),
            parts.World(arms, best, self._random),
            self._start,
            self._policy,
            self._learner,
            self._delay,
            self._spans,
            self._regret,
            self._recording,
            self._drift,
        )

    def results(self) -> Results:
        found = {**self._regret._asdict(), "warning": np.full(len(self._random), "", object)}
        if self._plan.stop:
            found |= self._recording.rule.found._asdict()
            found["conclusion"] = np.where(found["stop_action"] < 0, "", SUCCESS).astype(object)
        if self._plan.information:
            found |= self._recording.information._asdict()
            found["ratio"] /= np.diff(self._plan.ends, prepend=0)
        if self._plan.has_hellinger_term:
            found["hellinger_term"] = self._recording.hellinger_term
        if self._plan.has_ceiling:
            found |= self._recording.ceiling._asdict()
            found["ceiling"] /= np.diff(self._plan.ends, prepend=0)
        return found
