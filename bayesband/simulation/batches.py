"""Runs that are played a batch at a time.

Within a batch the allocation π stands still. So n rounds pull the arms Multinomial(n, π) times, and only the sums of
their outcomes matter. This has just the distribution of `play`.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.finding import as_text
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.simulation.plan import Plan
from bayesband.simulation.recorders import Run
from bayesband.simulation.trial import Trial

_CELLS = 1 << 18  # Pulls times arms that are drawn at a time.


class BatchPart(NamedTuple):
    """The rounds from `first` up to `last`, within one `span`. At its end some batch may `close` its data."""

    first: int
    last: int
    span: int
    starts_a_batch: bool
    closes: bool


def batch_parts(plan: Plan, cancelled: np.ndarray) -> Iterator[BatchPart]:
    """A part of a batch ends at the next kept round, the next batch, or the last round that some batch will know of."""
    schedule, delay = plan.schedule, plan.delay
    first = start = 0
    for span, end in enumerate(plan.ends.tolist()):
        while first < end:
            if cancelled[0]:
                raise CancelledError
            starts_a_batch = first == start
            start = schedule.next_start(first)
            close = schedule.next_start(first + delay) - delay
            last = min(end, start, close)
            yield BatchPart(first, last, span, starts_a_batch, last == close)
            first = last


class Arrivals:
    """What is known as each batch begins: all that `closed` at least `delay` rounds before."""

    def __init__(self, plan: Plan) -> None:
        self._delay = plan.delay
        self._waiting: deque[tuple[int, Any]] = deque()

    def close(self, played: int, data: Any) -> None:
        self._waiting.append((played, data))

    def by(self, played: int) -> Any:
        """The data that arrive once so many rounds have been played, or None."""
        is_due = self._waiting and self._waiting[0][0] <= played - self._delay
        return self._waiting.popleft()[1] if is_due else None

    def the_rest(self) -> list:
        return [self._waiting.popleft()[1] for _ in range(len(self._waiting))]


def play_in_batches(
    run: Run, trial: Trial | None, theta: np.ndarray, rng: np.random.Generator, cancelled: np.ndarray
) -> dict[str, Any]:
    """One run of any model, under any engine. `rng` draws the outcomes."""
    plan, world, learner, tally, _ = run
    truth = problem_of(plan.truth)
    context = world.next_context()
    gaps = np.array([world.regret(arm) for arm in range(len(truth.arms))])
    actions = np.full(len(plan.ends), -1, np.int32)
    regret = np.zeros(len(plan.ends))
    arrivals = Arrivals(plan)
    pulled: list[Rows] = []

    def condition(rows: Rows) -> None:
        """An approximate engine scores every row at every move, so it gets as few as will do."""
        summing = problem_of(plan.bandit).reader.summing
        learner.posterior.condition(rows if plan.engine.is_exact else summing.condensed(rows), learner.stream)

    def goes_on(time: int) -> bool:
        """Begin a batch."""
        rows = arrivals.by(time)
        if rows is not None:
            condition(rows)
        tally.skip_to(time, rows)
        return not trial or trial.goes_on(time)

    for part in batch_parts(plan, cancelled):
        if part.starts_a_batch and not goes_on(part.first):
            break
        assessment, shares = learner.allocate(learner.actions, context)
        shares = assessment.candidates.inclusion(shares) if plan.closes_arms else shares
        counts = learner.stream.rng.multinomial(part.last - part.first, shares / shares.sum())
        actions[part.span] = learner.stream.rng.choice(len(counts), p=counts / counts.sum())
        regret[part.span] += counts @ gaps
        pulled.append(_pull(truth, theta, context, counts, rng))
        if trial:
            trial.interim.pulls += counts
        if part.closes:
            arrivals.close(part.last, Rows.joined(pulled).distinct())
            pulled = []
    else:
        all(map(goes_on, plan.schedule.after_the_last_pull))
    if plan.keeps_estimates and (late := arrivals.the_rest() + pulled):
        condition(Rows.joined(late).distinct())
    found = {"action": actions, "regret": regret, "warning": as_text(learner.posterior.findings)}
    return found | (trial.results() if trial else {})


def _pull(
    truth: Model, theta: np.ndarray, context: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> Rows:
    """The outcomes of so many pulls of each arm. Successes are counted, and other outcomes drawn side by side."""
    arms = np.arange(len(counts))
    if truth.traits.is_trial:
        ones = Rows.once(arms, np.ones((len(arms), 1)), context)
        chances = np.exp(truth.log_likelihood(theta, ones)[0]).clip(max=1)
        return ones._replace(values=1.0 * rng.binomial(counts, chances)[:, None]).as_trials(counts)
    pieces = []
    step = max(_CELLS // len(arms), 1)
    for start in range(0, counts.max(), step):
        values = truth.draw_outcomes(theta, context, rng, min(step, counts.max() - start))
        pulls, whose = np.nonzero(start + np.arange(len(values))[:, None] < counts)
        pieces.append(Rows.once(whose, values[pulls, whose], context).distinct())
    return Rows.joined(pieces)
