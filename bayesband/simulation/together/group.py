"""The steps of `simulation.play`, for a group of runs that each have their own clock."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

import numpy as np

from bayesband.core.rows import Rows
from bayesband.information import stopping
from bayesband.information.belief import Belief
from bayesband.model import symmetry
from bayesband.model.bandit import problem_of
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import regret_of
from bayesband.policies.thompson import Thompson
from bayesband.simulation.compiled.recorders import Stopping
from bayesband.simulation.compiled.vectorised import RewardRecords
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.streams import AGENT, kernel_states
from bayesband.simulation.together.beliefs import SomeRuns
from bayesband.simulation.together.posteriors import ManyPosteriors, Pulls
from bayesband.simulation.together.records import InformationRecords
from bayesband.simulation.world import World

MakePosteriors = Callable[[Sequence[Stream], Sequence[Stream]], ManyPosteriors]
_WAITING_SHARE = 0.85  # Of the runs, that wait before they are renewed.


@kernel(entry=True)
def _by_shares(runs: np.ndarray, shares: np.ndarray, random: np.ndarray) -> np.ndarray:
    return np.array([pick(random[run], shares[run]) for run in runs])


class Group:
    """The runs with these `numbers`, in their `worlds`."""

    def __init__(self, plan: Plan, numbers: range, worlds: Sequence[World], make: MakePosteriors) -> None:
        self._plan = plan
        self._problem = problem = problem_of(plan.bandit)
        self._worlds = worlds
        count, arms = len(numbers), len(problem.arms)

        def streams(key: int) -> list[Stream]:
            return [Stream(plan.seed, AGENT, number, key) for number in numbers]

        self._acting, self._deciding = (
            np.ascontiguousarray(each) for each in kernel_states(plan.seed, numbers).swapaxes(0, 1)[:2]
        )
        self._learner = make(streams(0), streams(1))
        self._every = [self._learner]
        self._information = None
        if plan.information:
            self._every += [make(streams(3), streams(4))] if plan.is_stale else []
            self._information = InformationRecords(plan, self._every[-1])
        self._stops = Stopping.blank(count) if plan.stop else None
        self._measuring = streams(2) if plan.stop else []

        self._rounds = np.zeros(count, np.int64)
        self._shares = np.zeros((count, arms))
        self._records = np.tile([plan.start.seen * 1.0, plan.start.earned], (count, 1, 1))
        self._held = Pulls.blank(
            problem, count, min(plan.batch_size + plan.delay, plan.horizon) * plan.is_stale
        )
        self._delivered = {delay: np.zeros(count, np.int64) for delay in sorted(set(plan.delays))}
        self._action = np.zeros((count, len(plan.ends)), np.int32)
        self._regret = np.zeros((count, len(plan.ends)))
        self._draws_its_choice = isinstance(plan.policy, Thompson)

    @property
    def failed(self) -> np.ndarray:
        """A mask of the runs that must be played again."""
        return functools.reduce(np.logical_or, (each.failed for each in self._every))

    def play(self, cancelled: np.ndarray) -> Results:
        plan = self._plan
        for stretches in zip(*(world.stretches() for world in self._worlds), strict=True):
            self._first = stretches[0].first
            self._contexts, self._gaps, self._values = (
                np.array([each.contexts for each in stretches]),
                np.array([regret_of(each.means, each.best[:, None]) for each in stretches]),
                np.array([world.outcomes.values for world in self._worlds]),  # type: ignore[attr-defined]
            )
            self._play_until(self._first + stretches[0].length, cancelled)
        runs = np.flatnonzero(~self.failed)
        for posteriors in self._every:
            posteriors.review(runs, is_wary=not plan.truths_are_from_the_prior)
        found: Results = {
            "action": self._action,
            "regret": self._regret,
            "warning": np.full(len(self._worlds), "", object),
        }
        if self._stops:
            self._learner.assess(runs)
            self._look_at_the_rule(runs)
            found |= self._stops._asdict()
        if self._information:
            self._information.note_the_drop(runs)
            found |= self._information.results()
        return found

    def _play_until(self, last: int, cancelled: np.ndarray) -> None:
        while True:
            if cancelled[0]:
                raise CancelledError
            waiting = functools.reduce(np.logical_or, (each.waiting for each in self._every))
            is_playing = (self._rounds < last) & ~(waiting | self.failed)
            if self._stops and self._plan.ends_at_the_stop:
                is_playing &= np.isnan(self._stops.stop_round)
            runs = np.flatnonzero(is_playing)
            if len(runs) * _WAITING_SHARE > np.count_nonzero(waiting) * (1 - _WAITING_SHARE):
                self._play_a_round(runs)
            elif waiting.any():
                for posteriors in self._every:
                    posteriors.renew()
            else:
                return

    def _at(self, array: np.ndarray, runs: np.ndarray, rounds: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        """From an array with the axes (run, round), in which a single round may serve them all."""
        return array[runs, (rounds - self._first) % array.shape[1], *rest]

    def _play_a_round(self, runs: np.ndarray) -> None:
        plan = self._plan
        rounds = self._rounds[runs]
        contexts = self._at(self._contexts, runs, rounds)
        starting = runs[rounds % plan.batch_size == 0] if plan.batch_size > 1 else runs
        if self._problem.traits.has_contexts:
            if self._information:
                self._information.note_the_drop(runs[rounds > 0])
            for posteriors in self._every:
                posteriors.look_at(runs, contexts)

        # Choose.
        if self._information or self._stops or not self._draws_its_choice:
            self._allocate(runs if self._problem.traits.has_contexts else starting)
        if self._draws_its_choice:
            arms = self._learner.best_under_a_draw(runs, self._acting)
        else:
            arms = _by_shares(runs, self._shares, self._acting)

        # Respond, and record.
        pulls = Pulls(arms[:, None], self._at(self._values, runs, rounds, arms)[:, None], contexts[:, None])
        spans = plan.ends.searchsorted(rounds, side="right")
        self._action[runs, spans] = arms
        self._regret[runs, spans] += self._at(self._gaps, runs, rounds, arms)
        if self._stops:
            self._look_at_the_rule(starting)
        if self._information:
            if plan.is_stale:
                self._information.posteriors.assess(runs)
            self._information.record(runs, rounds, spans, self._shares[runs])

        # Learn.
        self._rounds[runs] += 1
        if not plan.is_stale:
            return self._learn(runs, pulls)
        if self._information:
            self._information.posteriors.learn(runs, pulls)
        for array, new in zip(self._held, pulls, strict=True):
            array[runs, rounds % array.shape[1]] = new[:, 0]
        self._deliver(runs[((rounds + 1) % plan.batch_size == 0) | (rounds + 1 == plan.horizon)])

    def _allocate(self, runs: np.ndarray) -> None:
        plan = self._plan
        self._learner.assess(runs)
        if self._draws_its_choice:
            self._shares[runs] = self._learner.figures.prob_best[runs]
            return
        rounds = self._rounds[runs] * plan.policy.reads_the_round
        for t in np.unique(rounds).tolist():
            some = runs[rounds == t]
            memory = RewardRecords(self._problem, self._records[some])
            belief = Belief(SomeRuns(self._learner, some, self._deciding), plan.start.played + t + 1, memory)
            self._shares[some] = plan.policy.allocations(belief)
        if plan.policy.plays_the_highest and not self._learner.is_exact:
            self._pool_untried_arms(runs)

    def _pool_untried_arms(self, runs: np.ndarray) -> None:
        """As in `Learner`: errors would favour one of several equal arms, so those share what any of them gets."""
        is_untried = self._records[runs, 0] == 0
        if not (is_untried & (self._shares[runs] > 0)).any():
            return
        kinds = symmetry.exchangeable_arms(self._problem)
        for kind in np.flatnonzero(np.bincount(kinds) > 1):
            are_equal = is_untried & (kinds == kind)
            total = self._shares[runs].sum(axis=1, where=are_equal, keepdims=True)
            each = total / np.maximum(are_equal.sum(axis=1, keepdims=True), 1)
            self._shares[runs] = np.where(are_equal, each, self._shares[runs])

    def _look_at_the_rule(self, runs: np.ndarray) -> None:
        stops = self._stops
        assert stops
        runs = runs[np.isnan(stops.stop_round[runs])]
        limits = stopping.thresholds(self._plan.stop)
        known = SomeRuns(self._learner, runs, self._deciding)
        for position, run in enumerate(runs.tolist()):
            stream = functools.partial(self._measuring.__getitem__, run)
            arm = stopping.action_to_stop_on(limits, known.of_run(position), self._records[run, 0], stream)
            if arm is not None:
                latest = min(self._rounds[run] - self._first, self._gaps.shape[1] - 1)
                stops.stop_round[run] = self._rounds[run]
                stops.stop_action[run] = arm
                stops.stop_correct[run] = self._gaps[run, latest, arm] == 0

    def _deliver(self, runs: np.ndarray) -> None:
        """At the start of a batch, the outcomes that are old enough arrive. A pull counts with its first."""
        delays = np.array(self._plan.delays)
        for delay, delivered in self._delivered.items():
            counts = self._rounds[runs] - delay - delivered[runs]
            learn = self._learn if delay == delays.min() else self._learner.learn
            for count in np.unique(counts[counts > 0]).tolist():
                some = runs[counts == count]
                positions = (delivered[some, None] + np.arange(count)) % self._held.arms.shape[1]
                pulls = Pulls(*(array[some[:, None], positions] for array in self._held))
                pulls.values[:, :, delays != delay] = np.nan
                learn(some, pulls)
                delivered[some] += count

    def _learn(self, runs: np.ndarray, pulls: Pulls) -> None:
        self._learner.learn(runs, pulls)
        if self._draws_its_choice and not self._stops:
            return
        np.add.at(self._records[:, 0], (runs[:, None], pulls.arms), 1.0)
        if self._plan.policy.uses_rewards:
            rows = Rows.once(*(array.reshape(pulls.arms.size, *array.shape[2:]) for array in pulls))
            rewards = self._problem.sign * self._problem.realised_rewards(rows).reshape(pulls.arms.shape)
            np.add.at(self._records[:, 1], (runs[:, None], pulls.arms), rewards)
