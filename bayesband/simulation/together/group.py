"""The steps of `simulation.play`, for a group of runs that each have their own clock."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

import numpy as np

from bayesband.core.rows import Rows
from bayesband.information.look import Known
from bayesband.model import symmetry
from bayesband.model.bandit import problem_of
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import pick
from bayesband.numerics.stream import Stream
from bayesband.numerics.ties import regret_of
from bayesband.policies.thompson import Thompson
from bayesband.simulation.beliefs import RewardRecords, belief_of
from bayesband.simulation.interim import Interim, Truth
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.streams import AGENT, LOOKING, kernel_states
from bayesband.simulation.together.beliefs import KnownTogether, SomeRuns
from bayesband.simulation.together.posteriors import ManyPosteriors, Pulls
from bayesband.simulation.together.records import InformationRecords
from bayesband.simulation.world import World

MakePosteriors = Callable[[Sequence[Stream], Sequence[Stream]], ManyPosteriors]
_WAITING_SHARE = 0.85  # Of the runs, that wait before they are renewed.


@kernel(entry=True)
def _by_shares(runs: np.ndarray, shares: np.ndarray, random: np.ndarray) -> np.ndarray:
    return np.array([pick(random[run], shares[run]) for run in runs])


class Group:
    """The runs with these `numbers`, in their `worlds`. `make_measuring` makes the posteriors that measure apart."""

    def __init__(
        self,
        plan: Plan,
        numbers: range,
        worlds: Sequence[World],
        make: MakePosteriors,
        make_measuring: MakePosteriors,
    ) -> None:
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
            self._every += [make_measuring(streams(3), streams(4))] if plan.measures_apart else []
            self._information = InformationRecords(plan, self._every[-1])
        self._interim = Interim(plan, count) if plan.has_interim else None
        self._numbers = numbers

        # The rounds played, and the latest batch's start.
        self._rounds, self._times = np.zeros((2, count), np.int64)
        self._shares = np.zeros((count, arms))
        self._records = np.tile([plan.start.seen * 1.0, plan.start.earned], (count, 1, 1))
        self._held = Pulls.blank(
            problem, count, min(plan.batch_size + plan.delay, plan.horizon) * plan.is_stale
        )
        self._delivered = {delay: np.zeros(count, np.int64) for delay in sorted(set(plan.delays))}
        self._action = np.full((count, len(plan.ends)), -1, np.int32)
        self._regret = np.zeros((count, len(plan.ends)))
        self._draws_its_choice = isinstance(plan.policy, Thompson) and not plan.closes_arms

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
            self._true_means = np.array([each.means for each in stretches])
            self._admissible = np.array([each.admissible for each in stretches])
            self._play_until(self._first + stretches[0].length, cancelled)
        if self._interim:
            self._end_the_trials(self._interim)
        runs = np.flatnonzero(~self.failed)
        for posteriors in self._every:
            posteriors.review(runs, is_wary=not plan.truths_are_from_the_prior)
        found: Results = {
            "action": self._action,
            "regret": self._regret,
            "warning": np.full(len(self._worlds), "", object),
        }
        if self._interim:
            found |= self._interim.results()
        if self._information:
            self._information.note_the_drop(runs)
            found |= self._information.results()
        return found

    def _end_the_trials(self, interim: Interim) -> None:
        """The looks that come after the last pull, and the final analysis."""
        plan = self._plan
        for time in plan.schedule.after_the_last_pull:
            self._look(interim, self._wait_until(time, ~interim.has_ended))
        if plan.keeps_estimates and len(runs := self._wait_until(plan.horizon + plan.delay, True)):
            interim.estimate(runs, self._known_of(runs).means, self._truth())

    def _wait_until(self, time: int, which: np.ndarray | bool) -> np.ndarray:
        """Let the outcomes arrive in a mask of the runs. Return those that have not failed."""
        runs = np.flatnonzero(which & ~self.failed)
        self._times[runs] = time
        if self._plan.is_stale:
            self._deliver(runs)
        if self._learner.waiting.any():
            self._learner.renew()
        return runs[~self.failed[runs]]

    def _play_until(self, last: int, cancelled: np.ndarray) -> None:
        while True:
            if cancelled[0]:
                raise CancelledError
            waiting = functools.reduce(np.logical_or, (each.waiting for each in self._every))
            is_playing = (self._rounds < last) & ~(waiting | self.failed)
            if self._interim:
                is_playing &= ~self._interim.has_ended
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
        starting = runs[self._rounds[runs] == self._times[runs]] if plan.is_stale else runs
        if self._interim and len(starting):
            self._times[starting] = self._rounds[starting]
            self._look(self._interim, starting)
            runs, starting = (each[~self._interim.has_ended[each]] for each in (runs, starting))
            if not len(runs):
                return
        rounds = self._rounds[runs]
        contexts = self._at(self._contexts, runs, rounds)
        if self._problem.traits.has_contexts:
            if self._information:
                self._information.note_the_drop(runs[rounds > 0])
            for posteriors in self._every:
                posteriors.look_at(runs, contexts)

        # Choose.
        if self._information or not self._draws_its_choice:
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
        if self._interim:
            self._interim.pulls[runs, arms] += 1
        if self._information:
            if plan.measures_apart:
                self._information.posteriors.assess(runs)
            self._information.record(runs, rounds, spans, self._shares[runs])

        # Learn.
        self._rounds[runs] += 1
        if self._information and plan.measures_apart:
            self._information.posteriors.learn(runs, pulls)
        if not plan.is_stale:
            self._learner.learn(runs, pulls)
            return self._count(runs, pulls)
        for array, new in zip(self._held, pulls, strict=True):
            array[runs, rounds % array.shape[1]] = new[:, 0]
        if len(runs := runs[plan.schedule.starts(rounds + 1)]):
            self._times[runs] = self._rounds[runs]
            self._deliver(runs)

    def _allocate(self, runs: np.ndarray) -> None:
        plan = self._plan
        if not len(runs):
            return
        if not plan.closes_arms:
            self._learner.assess(runs)
        if self._draws_its_choice:
            self._shares[runs] = self._learner.figures.prob_best[runs]
            return
        rounds = self._rounds[runs] * plan.policy.reads_the_round
        for t in np.unique(rounds).tolist():
            some = runs[rounds == t]
            if self._interim and plan.closes_arms:
                self._shares[some] = self._interim.allocations(some, t, self._known_of, self._records)
                continue
            memory = RewardRecords(self._problem, self._records[some])
            assessments = SomeRuns(self._learner, some, self._deciding)
            belief = belief_of(assessments, self._known_of(some), plan.start.played + t + 1, memory)
            self._shares[some] = plan.policy.allocations(belief)
        if plan.policy.plays_the_highest and not self._learner.is_exact:
            self._pool_untried_arms(runs)

    def _pool_untried_arms(self, runs: np.ndarray) -> None:
        """As in `Learner`: errors would favour one of several equal arms, so those share what any of them gets."""
        is_untried = (self._records[runs, 0] == 0) & (self._interim.is_open[runs] if self._interim else True)
        if not (is_untried & (self._shares[runs] > 0)).any():
            return
        kinds = symmetry.exchangeable_arms(self._problem)
        for kind in np.flatnonzero(np.bincount(kinds) > 1):
            are_equal = is_untried & (kinds == kind)
            total = self._shares[runs].sum(axis=1, where=are_equal, keepdims=True)
            each = total / np.maximum(are_equal.sum(axis=1, keepdims=True), 1)
            self._shares[runs] = np.where(are_equal, each, self._shares[runs])

    def _look(self, interim: Interim, runs: np.ndarray) -> None:
        interim.look(runs, self._times[runs], self._known_of, self._truth(), self._records[:, 0])

    def _known_of(self, runs: np.ndarray) -> Known:
        def stream(run: int) -> Stream:
            time = int(max(self._times[run], self._rounds[run]))
            return Stream(self._plan.seed, AGENT, self._numbers[run], LOOKING, time)

        return KnownTogether(self._learner, runs, stream)

    def _truth(self) -> Truth:
        """Each run's, in its latest round."""
        runs = np.arange(len(self._worlds))
        latest = np.clip(self._rounds - self._first, 0, self._true_means.shape[1] - 1)
        means = self._true_means[runs, latest]
        return Truth(means, np.broadcast_to(self._admissible[runs, latest], means.shape))

    def _deliver(self, runs: np.ndarray) -> None:
        """At the start of a batch, the outcomes that are old enough arrive. Each part of a pull is a row of its own."""
        delays = np.array(self._plan.delays)
        due = np.array(
            [np.minimum(self._times[runs] - delay, self._rounds[runs]) for delay in self._delivered]
        )
        counts = np.maximum(due - [delivered[runs] for delivered in self._delivered.values()], 0)
        for of_each_part in {tuple(each) for each in counts.T.tolist() if any(each)}:
            some = runs[(of_each_part == counts.T).all(axis=1)]
            parts = []
            for (delay, delivered), count in zip(self._delivered.items(), of_each_part, strict=True):
                positions = (delivered[some, None] + np.arange(count)) % self._held.arms.shape[1]
                parts.append(Pulls(*(array[some[:, None], positions] for array in self._held)))
                parts[-1].values[:, :, delays != delay] = np.nan
                delivered[some] += count
            self._learner.learn(
                some, Pulls(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))
            )
            self._count(some, parts[0])  # A pull counts with its first part.

    def _count(self, runs: np.ndarray, pulls: Pulls) -> None:
        if self._draws_its_choice and not self._interim:
            return
        np.add.at(self._records[:, 0], (runs[:, None], pulls.arms), 1.0)
        if self._plan.policy.uses_rewards:
            rows = Rows.once(*(array.reshape(pulls.arms.size, *array.shape[2:]) for array in pulls))
            rewards = self._problem.sign * self._problem.realised_rewards(rows).reshape(pulls.arms.shape)
            np.add.at(self._records[:, 1], (runs[:, None], pulls.arms), rewards)
