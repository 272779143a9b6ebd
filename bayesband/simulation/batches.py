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
from bayesband.simulation.recorders import Run, Stopping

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
    size, delay, horizon = plan.batch_size, plan.delay, plan.horizon
    first = 0
    for span, end in enumerate(plan.ends.tolist()):
        while first < end:
            if cancelled[0]:
                raise CancelledError
            close = min(first + size - (first + delay) % size, horizon - delay)
            last = min(end, first + size - first % size, close if close > first else end)
            yield BatchPart(first, last, span, first % size == 0, last == close)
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


def play_in_batches(
    run: Run, theta: np.ndarray, rng: np.random.Generator, cancelled: np.ndarray
) -> dict[str, Any]:
    """One run of any model, under any engine. `rng` draws the outcomes."""
    plan, world, learner, tally, _ = run
    truth = problem_of(plan.truth)
    context = world.next_context()
    gaps = np.array([world.regret(arm) for arm in range(len(truth.arms))])
    actions = np.zeros(len(plan.ends), np.int32)
    regret = np.zeros(len(plan.ends))
    stopping = Stopping(run) if plan.stop else None
    arrivals = Arrivals(plan)
    pulled: list[Rows] = []

    def begin_batch(played: int) -> None:
        rows = arrivals.by(played)
        if rows is not None:
            learner.posterior.condition(rows, learner.stream)
        tally.skip_to(played, rows)
        if stopping:
            stopping.check(played)

    for part in batch_parts(plan, cancelled):
        if part.starts_a_batch:
            begin_batch(part.first)
            if plan.ends_at_the_stop and stopping and stopping.is_met:
                break
        shares = learner.allocate(learner.actions, context).shares
        counts = learner.stream.rng.multinomial(part.last - part.first, shares / shares.sum())
        actions[part.span] = learner.stream.rng.choice(len(counts), p=counts / counts.sum())
        regret[part.span] += counts @ gaps
        pulled.append(_pull(truth, theta, context, counts, rng))
        if part.closes:
            arrivals.close(part.last, Rows.joined(pulled).distinct())
            pulled = []
    else:
        begin_batch(plan.horizon)
    found = {"action": actions, "regret": regret, "warning": as_text(learner.posterior.findings)}
    return found | (stopping.results() if stopping else {})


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
