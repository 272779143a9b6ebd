"""One look at a stopping rule: which arms close, and whether the trial ends. Live and simulated trials both take it.

Arrays have the runs as their first axis. A live agent is one run.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.information.assessment import Assessment
from bayesband.information.losses import DRAWS_IN_A_RUN, value_remaining
from bayesband.information.means import Best, Means
from bayesband.information.stopping import CHANCES, StoppingRule, are_single_arms
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream

SUCCESS, FUTILITY, EQUIVALENCE, NO_ARM_OPEN = "success", "futility", "equivalence", "no arm open"
"""How a trial may end. The empty text is for one that goes on."""
_SAME_CHANCE = 1e-9


class Known(ABC):
    """What is known in some `runs`. A *candidate* is an arm; or, where the `actions` are not arms, one of those."""

    draws_of_a_loss = DRAWS_IN_A_RUN

    def __init__(self, actions: Actions, runs: int) -> None:
        self.actions = actions
        self.runs = runs

    @abstractmethod
    def means_of(self, judged: Problem | None) -> Means:
        """Of the reward; or of what the same model under another reward has."""

    @abstractmethod
    def assess(self, run: int, actions: Actions, judged: Problem | None = None) -> Assessment:
        """One run's, for what `Means` do not give."""

    @abstractmethod
    def measuring(self, run: int) -> Stream:
        """For draws that change no choice."""

    @cached_property
    def means(self) -> Means:
        return self.means_of(None)

    def among(self, is_open: np.ndarray) -> Actions:
        """The actions of one run's mask."""
        return self.actions if is_open.all() else self.actions.among(np.flatnonzero(is_open))

    def best(self, runs: np.ndarray, is_open: np.ndarray) -> Best:
        return (self.means if len(runs) == self.runs else self.means.take(runs)).best(is_open)

    def prob_better(self, control: int, min_effect: float) -> np.ndarray:
        return self.means.tails(min_effect, control).above

    def value_remaining(self, run: int, is_open: np.ndarray, candidate: int) -> float:
        assessment = self.assess(run, self.among(is_open))
        position = int(is_open[:candidate].sum())
        losses = assessment.losses(position, self.draws_of_a_loss, self.measuring(run))
        return value_remaining(losses, assessment.mean[position])


class OneRun(Known):
    """From functions that give one posterior's assessment and its means, and a `stream` for measuring."""

    def __init__(
        self,
        actions: Actions,
        assess: Callable[[Actions], Assessment],
        means_of: Callable[[Problem | None], Means],
        stream: Stream,
    ) -> None:
        super().__init__(actions, 1)
        self._assess = assess
        self._means_of = means_of
        self._stream = stream

    def means_of(self, judged: Problem | None) -> Means:
        return self._means_of(judged)

    def assess(self, run: int, actions: Actions, judged: Problem | None = None) -> Assessment:
        return self._assess(actions)

    def measuring(self, run: int) -> Stream:
        return self._stream

    def among(self, is_open: np.ndarray) -> Actions:
        return super().among(is_open) if are_single_arms(self.actions) else self.actions

    def best(self, runs: np.ndarray, is_open: np.ndarray) -> Best:
        """Where draws cannot settle a mean, the regrets are NaN."""
        assessment = self._assess(self.among(is_open[0]))
        found = Best(*np.zeros((2, *is_open.shape)), np.full(is_open.shape, np.inf))  # type: ignore[call-arg]
        found.mean[is_open] = assessment.mean
        found.prob_best[is_open] = assessment.chance_of_no_regret()
        found.regret[is_open] = np.nan if self.is_unsettled(assessment) else assessment.regret
        return found

    def is_unsettled(self, assessment: Assessment) -> bool:
        """A simulation runs no checks."""
        return False


class Criterion(NamedTuple):
    """A threshold of success: the candidate that is nearest to it, and that candidate's figure."""

    candidate: np.ndarray
    figure: np.ndarray


class Look(NamedTuple):
    """What the rule says.

    Attributes
    ----------
    is_open, best
        A mask of the candidates that stay open, and the figures among those.
    prob_better, prob_equivalent
        Each arm's chance of beating the control, and each run's of equivalence. NaN where the rule did not need them.
    leader, criteria
        The open candidate of least expected loss, and each threshold of success by name.
    may_win
        A mask of the candidates that could be named, whatever the thresholds.
    conclusion, threshold, winner
        How the run ends; and with a winner, by which threshold, and on which candidate. Otherwise "" and -1.
    """

    is_open: np.ndarray
    best: Best
    prob_better: np.ndarray
    prob_equivalent: np.ndarray
    leader: np.ndarray
    criteria: dict[str, Criterion]
    may_win: np.ndarray
    conclusion: np.ndarray
    threshold: np.ndarray
    winner: np.ndarray


def look(
    rule: StoppingRule,
    control: int | None,
    known: Known,
    is_open: np.ndarray,
    pulls: np.ndarray | None = None,
) -> Look:
    """Each run must have an open candidate. With `pulls`, an arm that has none cannot win while others have some."""
    runs = np.arange(known.runs)
    is_control = np.arange(is_open.shape[1]) == control
    prob_better = np.full(is_open.shape, np.nan)
    if control is not None and rule.compares:
        prob_better = np.where(is_control, np.nan, known.prob_better(control, rule.min_effect))

    # Close arms. The control stands in where futility has closed them all.
    is_open = is_open & ~(prob_better < (rule.futility or 0))
    is_weighed = is_open | (is_control & ~is_open.any(axis=1, keepdims=True))
    best = known.best(runs, is_weighed)
    if rule.drop:
        drops = is_open & ~is_control & (best.prob_best < np.minimum(rule.drop, _highest(best.prob_best)))
        is_open, is_weighed = is_open & ~drops, is_weighed & ~drops
        if len(some := np.flatnonzero(drops.any(axis=1))):
            _, best.prob_best[some], best.regret[some] = known.best(some, is_weighed[some])

    conclusion, threshold = np.full((2, known.runs), "", object)
    winner = np.full(known.runs, -1)
    is_futile = ~(is_open & ~is_control).any(axis=1)
    conclusion[is_futile] = FUTILITY

    # Name a winner.
    may_win = is_open & ~is_futile[:, None]
    if pulls is not None:
        may_win &= (pulls > 0) | ~pulls.any(axis=1, keepdims=True)
    likeliest = best.prob_best.argmax(axis=1)
    leader = np.where(np.isnan(best.regret).any(axis=1), likeliest, best.regret.argmin(axis=1))
    limits = rule.of_success
    if rule.drop and control is None:  # The last arm left.
        limits = limits | {"drop": 1.0}
    criteria = {}
    for name, limit in limits.items():
        candidate, figure = criteria[name] = _criterion(name, known, is_open, best, prob_better, leader)
        is_met = figure >= limit if name in CHANCES else figure <= limit
        wins = is_met & may_win[runs, candidate] & (conclusion == "")
        conclusion[wins], threshold[wins], winner[wins] = SUCCESS, name, candidate[wins]

    prob_equivalent = np.full(known.runs, np.nan)
    undecided = np.flatnonzero((conclusion == "") & (is_open.sum(axis=1) > 1))
    if rule.equivalence and rule.margin and len(undecided):
        prob_equivalent[undecided] = known.means.take(undecided).within(is_open[undecided], rule.margin)
        conclusion[prob_equivalent >= rule.equivalence] = EQUIVALENCE
    return Look(
        is_open, best, prob_better, prob_equivalent, leader, criteria, may_win, conclusion, threshold, winner
    )


def _highest(values: np.ndarray) -> np.ndarray:
    """Less a little, so that values which differ by the error of an integral tie."""
    return values.max(axis=1, keepdims=True) - _SAME_CHANCE


def _criterion(
    name: str, known: Known, is_open: np.ndarray, best: Best, prob_better: np.ndarray, leader: np.ndarray
) -> Criterion:
    runs = np.arange(known.runs)
    if name == "prob_better":
        chances = np.where(is_open, np.nan_to_num(prob_better, nan=-1.0), -1.0)
        candidate = np.where(chances >= _highest(chances), best.mean, -np.inf).argmax(axis=1)
        return Criterion(candidate, chances[runs, candidate])
    if name == "prob_best":
        return Criterion(best.prob_best.argmax(axis=1), best.prob_best.max(axis=1))
    if name == "drop":
        return Criterion(leader, 1.0 * (is_open.sum(axis=1) == 1))
    losses = best.regret[runs, leader]
    if name == "value_remaining":
        for run in np.flatnonzero(np.isfinite(losses) & is_open.any(axis=1)).tolist():
            losses[run] = known.value_remaining(run, is_open[run], leader[run])
    return Criterion(leader, losses)
