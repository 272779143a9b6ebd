"""A protocol at work in simulated runs: the interim looks, the arms that they leave open, and how each run ends.

Every loop but the compiled one calls this as a batch starts. A method takes the positions of the `runs` to serve.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesband.information.constraints import limits_of, within_limits
from bayesband.information.look import NO_ARM_OPEN, SUCCESS, Known, Look, look
from bayesband.information.means import Best, Means
from bayesband.information.stopping import CHANCES
from bayesband.model.bandit import problem_of
from bayesband.simulation.beliefs import Assessments, RewardRecords, belief_of
from bayesband.simulation.plan import Plan, Results

KnownOf = Callable[[np.ndarray], Known]
INTERVAL = 0.95
"""The probability of the central intervals whose coverage is measured."""
_ROUNDING = 1e-12


def most_evidence(threshold: str) -> float:
    """The strictest value of a threshold of success. Evidence is signed so that more is stronger."""
    return 1 - 1e-7 if threshold in CHANCES else -1e-300


class Truth(NamedTuple):
    """With the axes (run, candidate): the true signed means, and a mask of those that truly meet the constraints.

    Means that are simulated cannot be told apart within the `tolerance`.
    """

    means: np.ndarray
    admissible: np.ndarray
    tolerance: float = 0.0

    def take(self, runs: np.ndarray) -> "Truth":
        return Truth(self.means[runs], self.admissible[runs], self.tolerance)


class Interim:
    """For so many `runs`.

    Attributes
    ----------
    is_open
        A mask of each run's open candidates, as of its latest look.
    has_ended
        A mask of the runs that give no more pulls.
    pulls
        How many each run has given to each candidate. The loop counts them.
    """

    def __init__(self, plan: Plan, runs: int) -> None:
        self._plan = plan
        self._rule = plan.stop
        if plan.stop and plan.keeps_evidence:  # Only a run that would stop under any threshold does.
            strictest: Any = {name: abs(most_evidence(name)) for name in plan.stop.of_success}
            self._rule = dataclasses.replace(plan.stop, **strictest)
        self._problem = problem_of(plan.bandit)
        self._limits = limits_of(plan.constraints, self._problem)
        shape = runs, self._problem.actions.count
        self.is_open = np.ones(shape, bool)
        self.has_ended = np.zeros(runs, bool)
        self.pulls = np.zeros(shape)
        # A constraint may open an arm again, and the rule never.
        self._is_kept = np.ones(shape, bool)
        self._best = Best(*np.zeros((3, *shape)))
        self._has_best = np.zeros(runs, bool)
        self._found: Results = {
            "stop_round": np.full(runs, np.nan),
            "stop_action": np.full(runs, -1, np.int32),
            "stop_correct": np.full(runs, np.nan),
            "conclusion": np.full(runs, "", object),
        }
        if plan.keeps_estimates:
            self._found |= {name: np.zeros(runs, bool) for name in ("false_success", "violation")}
            self._found |= {name: np.zeros(shape) for name in ("error", "covered", "difference_covered")}
        if plan.keeps_evidence:
            self._found["evidence"] = np.full((runs, plan.schedule.number_of_looks), -np.inf)
            self._found["is_false"] = np.zeros((runs, plan.schedule.number_of_looks), bool)

    def awaits_a_look(self, runs: np.ndarray) -> np.ndarray:
        """A mask of the runs for which `look` has anything to do."""
        is_undecided = (self._found["conclusion"][runs] == "") & bool(self._plan.stop)
        return ~self.has_ended[runs] & (is_undecided | bool(self._plan.constraints))

    def look(
        self,
        runs: np.ndarray,
        times: np.ndarray | int,
        known_of: KnownOf,
        truth: Truth,
        seen: np.ndarray | None,
    ) -> None:
        """`truth` and `seen`, each arm's outcomes so far, have a row for every run."""
        plan = self._plan
        self._has_best[runs] = False
        is_due = self.awaits_a_look(runs)
        runs, times = runs[is_due], np.broadcast_to(times, runs.shape)[is_due]
        if not len(runs):
            return
        known = known_of(runs)
        is_undecided = self._found["conclusion"][runs] == ""
        if plan.constraints:
            self.is_open[runs] = self._is_kept[runs] & within_limits(self._limits, known.means_of)
            has_none = ~self.is_open[runs].any(axis=1)
            self._conclude(runs[has_none & is_undecided], times[has_none & is_undecided], NO_ARM_OPEN)
            self.has_ended[runs[has_none]] = True
            is_undecided &= ~has_none
        is_due = is_undecided & plan.schedule.is_look(times)
        if not (self._rule and is_due.any()):
            return
        if not is_due.all():
            runs, times, known = runs[is_due], times[is_due], known_of(runs[is_due])

        found = look(
            self._rule, plan.control, known, self.is_open[runs], None if seen is None else seen[runs]
        )
        self._is_kept[runs] &= found.is_open | ~self.is_open[runs]
        self.is_open[runs] = found.is_open
        self.has_ended[runs] = ~found.is_open.any(axis=1)
        self._keep_the_best(runs, found.best)
        self._has_best[runs] = True
        ends = found.conclusion != ""
        self._conclude(runs[ends], times[ends], found.conclusion[ends])
        self._judge_the_winners(runs, found, truth.take(runs))
        if plan.keeps_evidence:
            self._keep_the_evidence(runs, times, found, truth.take(runs))

    def _keep_the_best(self, runs: np.ndarray, best: Best) -> None:
        for kept, new in zip(self._best, best, strict=True):
            kept[runs] = new

    def _conclude(self, runs: np.ndarray, times: np.ndarray, conclusions: np.ndarray | str) -> None:
        self._found["stop_round"][runs] = np.minimum(times, self._plan.horizon)
        self._found["conclusion"][runs] = conclusions
        self.has_ended[runs] |= self._plan.ends_at_the_stop

    def _judge_the_winners(self, runs: np.ndarray, found: Look, truth: Truth) -> None:
        """A tie is as good as the best for a threshold on the loss. The others claim that the winner is better."""
        for name in set(found.threshold[found.conclusion == SUCCESS]):
            wins = np.flatnonzero(found.threshold == name)
            winners = found.winner[wins]
            leads = self._true_leads(name, winners, truth.take(wins))
            self._found["stop_action"][runs[wins]] = winners
            self._found["stop_correct"][runs[wins]] = leads > 0 if name in CHANCES else leads >= 0
            if self._plan.keeps_estimates:
                self._found["false_success"][runs[wins]] = leads <= 0
                self._found["violation"][runs[wins]] = ~truth.admissible[wins, winners]

    def _true_leads(self, threshold: str, winners: np.ndarray, truth: Truth) -> np.ndarray:
        """Over the control and the least effect; or else over every other arm that truly meets the constraints.

        A winner that truly breaks one is wrong whatever its mean.
        """
        plan = self._plan
        cells = np.arange(len(winners)), winners
        own = truth.means[cells]
        if plan.stop and threshold == "prob_better":
            rival = truth.means[:, plan.control] + plan.stop.min_effect
        else:
            is_rival = truth.admissible & (np.arange(truth.means.shape[1]) != winners[:, None])
            rival = truth.means.max(axis=1, where=is_rival, initial=-np.inf)
        is_tied = np.abs(own - rival) <= _ROUNDING * np.abs(own) + truth.tolerance
        return np.where(truth.admissible[cells], np.where(is_tied, 0.0, own - rival), -np.inf)

    def _keep_the_evidence(self, runs: np.ndarray, times: np.ndarray, found: Look, truth: Truth) -> None:
        """For the rule's one threshold of success: its figure, signed so that more is nearer to it."""
        name, (candidates, figures) = next(iter(found.criteria.items()))
        may_win = found.may_win[np.arange(len(runs)), candidates] & ~np.isnan(figures)
        cells = runs, self._plan.schedule.number(times)
        self._found["evidence"][cells] = np.where(may_win, figures if name in CHANCES else -figures, -np.inf)
        self._found["is_false"][cells] = self._true_leads(name, candidates, truth) <= 0

    def allocations(self, runs: np.ndarray, t: int, known_of: KnownOf, records: np.ndarray) -> np.ndarray:
        """The policy's shares among the open arms, after `look`. `records` are every run's."""
        plan = self._plan
        if len(lacking := runs[~self._has_best[runs]]):
            self._keep_the_best(
                lacking, known_of(lacking).best(np.arange(len(lacking)), self.is_open[lacking])
            )
        is_open = self.is_open[runs]
        shares = np.zeros(is_open.shape)
        left = np.arange(len(runs))
        while len(left):
            arms = is_open[left[0]]
            are_alike = (is_open[left] == arms).all(axis=1)
            some, left = left[are_alike], left[~are_alike]
            known = known_of(runs[some])
            best = Best(*(figure[runs[some]][:, arms] for figure in self._best))
            memory = RewardRecords(self._problem, records[runs[some]])
            belief = belief_of(
                Assessments(known, known.among(arms), best), known, plan.start.played + t + 1, memory
            )
            shares[np.ix_(some, arms)] = plan.policy.allocations(belief)
        return shares

    def estimate(self, runs: np.ndarray, means: Means, truth: Truth) -> None:
        """The final analysis, once every pull's outcomes are in."""
        true = truth.means[runs]
        control = self._plan.control or 0
        least = (1 - INTERVAL) / 2
        self._found["error"][runs] = self._problem.sign * (means.mean - true)
        self._found["covered"][runs] = np.maximum(*means.tails(true)) <= 1 - least
        differences = means.tails(true - true[:, [control]], control)
        self._found["difference_covered"][runs] = np.maximum(*differences) <= 1 - least

    def results(self) -> Results:
        closed = {"closed": ~self.is_open} if self._plan.closes_arms or self._plan.keeps_estimates else {}
        return self._found | closed | ({"pulls": self.pulls} if self._plan.keeps_estimates else {})
