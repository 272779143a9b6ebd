"""The loop that serves every model, engine, policy and kind of feedback."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesband.inference.engines import make_posterior
from bayesband.inference.posterior import Posterior
from bayesband.inference.stream import Stream, pick
from bayesband.information import stopping
from bayesband.information.assessment import Assessment
from bayesband.information.exact import assess
from bayesband.information.independent import information_ratio
from bayesband.information.jackknife import corrected_positive
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows
from bayesband.policies import acting
from bayesband.policies.simple import Thompson
from bayesband.simulation import plan as slots
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.world import AGENT, CONTEXTS, OUTCOMES

_TRUTH_REPEATS = 100


def _true_means(truth: Problem, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """A simulated mean that serves a whole run is worth more pulls, since its error would count as regret."""
    if truth.reward.expected.is_simulated and not contexts.size:
        return truth.means(theta.repeat(_TRUTH_REPEATS, axis=0), contexts).mean(axis=0, keepdims=True)
    return truth.means(theta, contexts)


def _rounds(
    plan: Plan, theta: np.ndarray, run: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float, np.ndarray]]:
    """Each round's context, signed true means, best reward, and what every arm would show."""
    problem, truth = problem_of(plan.bandit), problem_of(plan.truth)
    for_contexts = Stream(plan.entropy, CONTEXTS, run).rng
    rng, step = Stream(plan.entropy, OUTCOMES, run).rng, max(min(1024, (1 << 17) // len(problem.arms)), 1)
    for start in range(0, plan.horizon, step):
        count = min(step, plan.horizon - start)
        some = plan.contexts.draw(problem, count, for_contexts)
        if some.size or not start:
            means = _true_means(truth, theta, some) * (truth.sign * problem.sign)
            best = problem.actions.best_value(means)
        for row, outcomes in enumerate(truth.outcomes.draw(theta, some, rng, count)):
            at = row if some.size else 0
            yield some[at : at + 1], means[at], best[at], outcomes


class Run:
    """One run. `acting` has seen what has reached the agent; `current` has seen everything."""

    def __init__(self, plan: Plan, run: int, out: Results) -> None:
        self.plan, self.run, self.out, self.problem = plan, run, out, problem_of(plan.bandit)
        # Measuring has its own stream, so that collecting information does not change the actions.
        self.stream, self.deciding, self.measuring = (
            Stream(plan.entropy, AGENT, run, key) for key in range(3)
        )
        self.acting = make_posterior(self.problem, plan.engine, self.stream, plan.start)
        self.current = self.acting.copy() if plan.stale and plan.information else self.acting
        self.waiting: deque = deque()
        self.totals, self.pulls = out.totals[0], plan.pulls.copy()
        self._considered: tuple[Assessment, np.ndarray] | None = None

    def play(self, theta: np.ndarray, cancelled: np.ndarray) -> None:
        plan, slot, ends = self.plan, 0, self.plan.ends.tolist()
        curves, actions = self.out.curves[:, 0], self.out.actions[0]
        for t, (context, means, best, outcomes) in enumerate(_rounds(plan, theta, self.run)):
            if cancelled[0]:
                return
            if t % plan.batch_size == 0:
                self._deliver(t)
                self._look(t, means, best)
            action = actions[slot] = self._choose(context, t)
            curves[slots.REGRET, slot] += self._loss(action, means, best)
            if plan.information:
                regret, gain, entropy = self._measure(context, t)
                curves[slots.EXPECTED_REGRET : slots.ENTROPY, slot] += (
                    regret,
                    gain,
                    information_ratio(regret, gain),
                )
                curves[slots.ENTROPY, slot] = entropy
            self._learn(t, action, context, outcomes)
            if plan.information and (context.size or t == plan.horizon - 1):
                after = self.totals[slots.FINAL_ENTROPY] = self._assess(self.current, context).entropy()
                self.totals[slots.ENTROPY_DROP] += (
                    entropy if context.size else curves[slots.ENTROPY, 0]
                ) - after
            slot += t + 1 == ends[slot]
        self._deliver(plan.horizon)
        self._look(plan.horizon, means, best)
        self.out.troubles[0] = self.acting.trouble or self.current.trouble

    @staticmethod
    def _loss(action: np.ndarray | int, means: np.ndarray, best: float) -> float:
        loss = best - means[action].sum()
        return loss if loss > 1e-14 * abs(best) else 0.0  # A set's sum may round either way.

    def _assess(
        self, posterior: Posterior, context: np.ndarray, candidates: np.ndarray | None = None
    ) -> Assessment:
        return assess(posterior, context, self.measuring, precise=False, candidates=candidates)

    def _consider(self, context: np.ndarray, t: int) -> tuple[Assessment, np.ndarray]:
        if self._considered is None:
            round_ = self.plan.played + t + 1
            self._considered = acting.consider(
                self.plan.policy, self.acting, context, round_, self.deciding, self._records, precise=False
            )
        return self._considered

    def _records(self) -> np.ndarray:
        """A run keeps no history, so only the arms with no pulls are known to have the same data."""
        untried = (self.pulls == 0) & (
            self.problem.feedback == "bandit" or not (self.plan.played or self.pulls.any())
        )
        return np.where(untried, -1, np.arange(len(self.pulls)))

    def _choose(self, context: np.ndarray, t: int) -> np.ndarray | int:
        policy = self.plan.policy
        if context.size:
            self._considered = None
        if type(policy) is Thompson and self.problem.actions.single:
            return self.acting.draw_best(context, self.stream)
        if not acting.needs_belief(policy):
            return acting.play_directly(policy, self.acting, context, None, 1, self.stream)[0]
        assessment, allocation = self._consider(context, t)
        chosen = pick(self.stream.state, allocation)
        return chosen if assessment.sets is None else assessment.sets[chosen]

    def _measure(self, context: np.ndarray, t: int) -> tuple[float, float, float]:
        """Δ_t, I_t and H_t given every earlier outcome, under the allocation that acts."""
        assessment, allocation = self._consider(context, t)
        if self.current is not self.acting:
            assessment = self._assess(
                self.current, context, None if self.problem.actions.listed else assessment.sets
            )
        entropy = assessment.entropy()
        own = type(self.plan.policy) is Thompson and self.current is self.acting
        shares = assessment.replicated("prob_best") if own else allocation
        gain = min(corrected_positive((shares * assessment.gains(allocation > 0)[0]).sum(axis=1)), entropy)
        if t == 0 and not assessment.resolves_entropy():
            self.totals[slots.UNRESOLVED] = 1
        return allocation @ assessment.regret, gain, entropy

    def _learn(self, t: int, action: np.ndarray | int, context: np.ndarray, outcomes: np.ndarray) -> None:
        feedback = self.problem.feedback
        seen: Any = (
            np.arange(len(outcomes))
            if feedback == "full"
            else np.flatnonzero(action)
            if feedback == "semi"
            else [action]
        )
        simple = feedback == "bandit" and outcomes.shape[1] == 1
        if self.plan.stale or not simple:
            rows = Rows.once(np.asarray(seen, np.int64), outcomes[seen], context)
        if self.plan.stale:
            self.waiting.append((t, rows))
            if self.current is self.acting:
                return
        else:
            self.pulls[seen] += 1
        stream = self.measuring if self.plan.stale else self.stream
        if simple:
            self.current.observe(int(action), float(outcomes[action, 0]), context, stream)
        else:
            self.current.update(rows, stream)

    def _deliver(self, t: int) -> None:
        """At the start of a batch, the outcomes that are at least `delay` rounds old reach the agent."""
        arrived = []
        while self.waiting and self.waiting[0][0] < t - self.plan.delay:
            arrived.append(self.waiting.popleft()[1])
            self.pulls[arrived[-1].arms] += 1
        if arrived:
            self.acting.update(Rows.joined(arrived), self.stream)
        self._considered = None

    def _look(self, t: int, means: np.ndarray, best: float) -> None:
        """Apply the stopping rule, until it is first met."""
        rule = self.plan.stop
        if rule is None or not np.isnan(self.totals[slots.STOP_ROUND]):
            return
        assessment, remaining = self._consider(self.problem.contexts.nothing, t)[0], np.inf
        if rule.value_remaining is not None:
            remaining = stopping.remaining_of(
                assessment, int(assessment.regret.argmin()), slots.VALUE_DRAWS, self.measuring
            )
        which, action = stopping.met(
            stopping.thresholds(rule), assessment.regret, assessment.prob_best, remaining
        )
        if which >= 0 and not (self.problem.feedback == "bandit" and stopping.is_untried(self.pulls, action)):
            loss = self._loss(action if assessment.sets is None else assessment.sets[action], means, best)
            self.totals[slots.STOP_ROUND : slots.UNRESOLVED] = t, action, loss == 0
