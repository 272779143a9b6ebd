"""The agent, as users call it. Its other methods are in the classes that it extends."""

import datetime
import math
import os
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesband.agent import logs
from bayesband.agent.experiment import Experiment
from bayesband.agent.occasion import Occasion, of_the_declared_model, open_actions
from bayesband.agent.outlook import Outlook
from bayesband.agent.persistence import Persistence
from bayesband.agent.readout import Readout
from bayesband.agent.scrutiny import Scrutiny
from bayesband.core.actions import Actions
from bayesband.core.events import Event
from bayesband.core.finding import Finding
from bayesband.core.policy import Policy
from bayesband.core.times import read_duration
from bayesband.errors import DataError
from bayesband.formatting import html_table
from bayesband.history import clock, revisions, totals
from bayesband.history.history import Revision
from bayesband.history.metadata import Metadata, are_plain, in_order_of
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit
from bayesband.model.description import understood
from bayesband.model.observations.reader import Summed
from bayesband.numerics.stream import Seed, root_seed
from bayesband.posteriors.engines import Engine

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Agent(Readout, Scrutiny, Persistence):
    """Chooses arms and learns from outcomes. Threads may share one.

    Parameters
    ----------
    bandit
        The problem.
    policy
        ``"thompson"``, ``"ids"``, ``"variance_ids"``, ``"top_two"``, ``"bayes_ucb"``, ``"greedy"``,
        ``"uniform"``, ``"ucb1"``, ``"kl_ucb"``, ``"epsilon_greedy"``, or a `Policy` such as `Floor`.
    inference
        ``"auto"`` takes an exact method where there is one, and SMC otherwise. Or ``"conjugate"``,
        ``"enumeration"``, ``"smc"``, ``"nuts"``, ``"advi"``, ``"fullrank_advi"``, ``"laplace"``, or an
        engine's settings: `SMC`, `NUTS`, `ADVI` or `Laplace`.
    seed
        An integer or a NumPy generator. Only `choose` and `update` affect later choices. An agent with
        no seed gets a new stream in a forked process.
    half_life
        Forget: an event's weight in the likelihood halves with each half-life of its age. It is a length of time such
        as ``"14D"``, or a number of rounds (of units, if the times are numbers). This is a heuristic for rewards that
        change. The result is the posterior of no model, and no regret bound covers it.
    pool
        Never adjust for time or strata: give the declared model's posterior as it is. By default, where the arms'
        shares of the traffic and the rewards both differ between strata, the arms are compared within them.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
    >>> for _ in range(100):
    ...     arm = agent.choose()
    ...     agent.update(arm, arm == "B")
    >>> agent.summary()["prob_best"].idxmax()
    'B'
    """

    def __init__(
        self,
        bandit: Bandit,
        policy: str | Policy = "thompson",
        inference: str | Engine = "auto",
        seed: Seed = None,
        *,
        half_life: float | str | datetime.timedelta | None = None,
        pool: bool = False,
    ) -> None:
        length = None if half_life is None else read_duration("half_life", half_life)
        self._adopt(
            Experiment(bandit, policy, inference, root_seed(seed), None, seed is not None, length, pool),
            set(),
        )
        self._warn()

    def choose(
        self,
        n: int | None = None,
        *,
        among: Iterable | None = None,
        context: Any = None,
        with_probability: bool = False,
        time: Any = None,
        average: Any = None,
    ) -> Any:
        """One label, or a list of `n`. A set, a path or a list is a tuple of labels, and a `Ball` gives an array.

        Parameters
        ----------
        n
            The number of independent choices. Several rounds' contexts give one choice for each.
        among
            The arms that are open; the others are paused.
        context
            ``{name: value}``, or a DataFrame with a row for each round.
        with_probability
            Also return the probability with which each choice was made, for `evaluate`.
        time
            The time to decide for: by default the latest in the history, or without times the next round. It matters
            under drift or forgetting, and it gives any context whose labels are weekdays or dates.
        average
            In place of `context`, judge each arm by its mean over contexts: ``True`` for those in the history, weighted
            by their rounds, or a table of them.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
        >>> agent.update(["A", "B", "C"], [10, 90, 50], trials=100)
        >>> agent.choose(), agent.choose(2, among=["A", "C"])
        ('B', ['C', 'C'])
        """
        problem = self._problem
        is_plain = n is None and among is None and not with_probability
        if is_plain and context is None and time is None and average is None and self._no_context is not None:
            with self._current:
                if not self._experiment.may_adjust:
                    return problem.actions.label(self._learner.choose(self._no_context).action, problem.arms)
        with self._current:
            outlook, contexts, several = Occasion.of(
                self._experiment, context, time, average, is_for_choices=True
            )
            if is_plain and not several:
                return problem.actions.label(outlook.choose_one(contexts), problem.arms)
            count = len(contexts) if n is None else whole_number("n", n, 0)
            if several and count != len(contexts):
                raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
            labels, chances = self._choose_many(
                outlook, open_actions(self._problem, among), contexts, count, with_probability
            )
        if n is None and not several:
            return (labels[0], float(chances[0])) if with_probability else labels[0]
        return (labels, chances) if with_probability else labels

    def _choose_many(
        self, outlook: Outlook, actions: Actions, contexts: np.ndarray, count: int, with_chances: bool
    ) -> tuple[list, np.ndarray]:
        require_memory(40 * count, f"{count:,} choices", "ask for fewer at a time")
        chances = np.empty(0)
        if not count:
            return [], chances
        if with_chances:
            chosen, chances = outlook.choose_with_chances(actions, contexts, count)
        else:
            chosen = outlook.choose_many(actions, contexts, count)
        return actions.labels(chosen, self._problem.arms), chances

    def update(
        self,
        arm: Any,
        outcome: Any,
        *,
        trials: Any = None,
        squares: Any = None,
        conversions: Any = None,
        context: Any = None,
        time: Any = None,
        id: Any = None,
        probability: Any = None,
        stratum: Any = None,
    ) -> None:
        """Add one observation or many, in any order and at any delay. An error or a Ctrl-C adds none.

        Parameters
        ----------
        arm
            A label, or a sequence of them. For sets, paths, lists and a `Ball`, what `choose` gave.
        outcome
            A number, or a sequence with one for each round. Several outcomes are a mapping by name. Where
            a round shows several arms, a mapping by arm, of those that were seen.
        trials
            Makes `outcome` the total of this many pulls, such as a count of successes. The model must be one for
            which sums are sufficient. A log-normal outcome ``y`` is summed as natural logs, and given as
            ``{"log_y": total}``. Under drift or a half-life, one call's totals count as played side by side.
        squares, conversions
            Beside a total: the sum of the pulls' squares, which an unknown noise needs; and how many of them were not
            0, which a hurdle needs. With several outcomes they are mappings by name.
        context
            As in `choose`.
        time
            When the arm was played: a date, its text or a number; one for all the rounds, or one for each.
        id
            An integer or a text that names the round. An event with a known id replaces the earlier one, and keeps
            that one's time and probability unless it has its own.
        probability
            The chance with which the arm was chosen, as ``choose(with_probability=True)`` gives it.
        stratum
            A label for what else the rewards may turn on, such as the device; one for all the rounds, or one for each.
            The arms are compared within strata where pooling over them is confounded, as they are within periods.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()["pulls"].tolist()
        [1001, 1000]
        >>> agent.update("B", 0, id="visitor 7", time="2026-03-02")
        >>> agent.update("B", 1, id="visitor 7")
        >>> agent.history["y"].tolist()
        [1.0, 30.0, 45.0, 1.0]
        """
        try:
            position, low, high, whole = self._limits[arm]
            value = float(outcome) if isinstance(outcome, _NUMBERS) else math.nan
            is_plain = low <= value <= high and (value.is_integer() if whole else math.isfinite(value))
        except (KeyError, TypeError, OverflowError):
            is_plain = False
        if id is not None or probability is not None:
            is_plain = is_plain and are_plain(id, probability) and not self._problem.contexts.periods
        if not (is_plain and time is trials is squares is conversions is stratum is None):
            summed = Summed(trials, squares, conversions)
            metadata = in_order_of(self._problem, arm, outcome, trials, [time, id, probability, stratum])
            found = self._update(arm, outcome, summed, context, Metadata.read(*metadata))
            return self._warn([*found, *self._experiment.posterior.findings])
        flat = self._no_context
        if context is not None or flat is None:
            flat = self._problem.contexts.one(context)
        event = Event(position, flat, (position,), ((value,),))
        if id is not None:
            event.id = id
        if probability is not None:
            event.probability = float(probability)
        with self._current:
            self._experiment.add_event(event)
        if self._learner.posterior.findings:
            self._warn()

    def _update(
        self, arm: Any, outcome: Any, summed: Summed, context: Any, metadata: Metadata
    ) -> list[Finding]:
        problem = self._problem
        experiment = self._experiment
        problem.require_pull()
        outcome, summed = totals.by_the_models_names(problem, outcome, summed)

        def read() -> Revision:
            times = revisions.times_for_periods(problem, experiment.history, metadata.times, metadata.ids)
            events = metadata.on(
                problem.reader.read(arm, outcome, summed, problem.contexts.with_periods(context, times))
            )
            if when := events.when:
                when.require_like(experiment.history.latest)
            revision = revisions.by_id(experiment.history, clock.side_by_side(events))
            experiment.track.require_times(revision.added)
            experiment.history.require_room(revision)
            return revision

        with self._current:
            revision = experiment.change(read)
            if found := totals.of_amounts(problem, revision.added):
                experiment.note(found)
        return found

    def update_from_log(
        self,
        log: str | os.PathLike | pd.DataFrame,
        *,
        arm: str | None = None,
        outcome: str | list[str] | None = None,
        trials: str | Literal[False] | None = None,
        squares: str | list[str] | None = None,
        conversions: str | list[str] | None = None,
        weight: str | None = None,
        blank: Literal["error", "skip", "zero"] = "error",
        decimal: Literal[".", ","] | None = None,
        totals: Literal["error", "skip", "keep"] = "error",
        cumulative: bool | None = None,
        seen: Literal["error", "skip", "keep", "replace"] = "error",
        sheet: str | int | None = None,
        encoding: str | None = None,
        time: str | list[str] | Literal[False] | None = None,
        id: str | None = None,
        probability: str | None = None,
        dayfirst: bool | None = None,
        round: str | None = None,
        chosen: str | None = None,
        strata: str | list[str] | None = None,
    ) -> None:
        """Add every row of a log of events, of counts or of sums.

        Parameters
        ----------
        log
            A DataFrame; a CSV or TSV file, which may be gzipped; an .xlsx file; or a Parquet file or folder.
        arm, outcome, trials
            The columns' names. One that is left out is inferred where that is unambiguous. A context's
            column has its name; a vector's are ``x[0]``, ``x[1]`` and so on. ``trials=False`` says that no
            column is the trials, so that each row is one pull.
        squares, conversions
            The columns that hold these beside a total, as in `update`.
        weight
            The column that says how many pulls a row stands for, all with that row's outcome.
        blank
            For a blank cell, or a missing number such as N/A: refuse it, skip its whole row, or read it as 0.
        totals
            What to do with a row that is the total of others.
        decimal
            The decimal mark, for a file that does not show it.
        cumulative
            Whether an arm's counts are running totals. By default, counts that look so are refused.
        seen
            For a row with a known id, or counts for a known time, arm and context: refuse the log, ``"replace"`` the
            earlier rows, ``"skip"`` the new ones, or ``"keep"`` both. With no id or time, a log that seems to repeat
            the history is refused, and ``"skip"`` takes it as the whole history and adds only what the agent lacks.
        sheet
            The sheet of a workbook that has several.
        encoding
            That of a text file which is not UTF-8, such as ``"cp1252"``.
        time, id, probability
            The columns that hold these, as in `update`. A time may be two columns: the date, and the hour or the time
            of day. A log's one clear column of dates is its time without being named, unless ``time=False``.
        strata
            The column or columns whose labels are the rows' ``stratum``, as in `update`.
        dayfirst
            Whether 03/04/2026 is 3 April, for a log whose dates do not show it.
        round, chosen
            Where a round shows several arms, the log has a row for each that was seen. These columns say which rows are
            one round, and under full or graph feedback which arm was played.

        Warns
        -----
        DataWarning
            If ids repeat, labels look alike, there are no rows, or the log may restate earlier days. `should_stop`
            gives no verdict on data that may have been misread.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update_from_log(pd.DataFrame({"variant": ["A", "B"], "visitors": [900, 950], "orders": [31, 47]}))
        >>> agent.history["trials"].tolist()
        [900, 950]
        """
        columns = {"arm": arm, "outcome": outcome, "trials": trials, "weight": weight}
        columns |= {"squares": squares, "conversions": conversions}
        columns |= {"round": round, "chosen": chosen}
        rows = {"blank": blank, "decimal": decimal, "totals": totals, "cumulative": cumulative}
        metadata = {
            "time": time,
            "id": id,
            "probability": probability,
            "dayfirst": dayfirst,
            "strata": strata,
        }
        read = logs.read_for(
            self._problem, log, **columns, **rows, **metadata, sheet=sheet, encoding=encoding
        )
        logs.add_log(self._experiment, read, seen)
        self._warned |= {finding.kind for finding in self._experiment.data_findings}
        self._warn()

    def __repr__(self) -> str:
        with self._current:
            pulls = int(self._experiment.history.pulls().sum())
        return (
            f"<Agent: {self._learner.policy.describe()} policy; {self._experiment.inference.method} inference; "
            f"{len(self._problem.arms)} arms; {pulls:,} pulls>"
        )

    def _repr_html_(self) -> str:
        with self._current:
            pulls = int(self._experiment.history.pulls().sum())
        inference = self.inference
        accuracy = "exact" if inference.exact else "approximate"
        facts = [
            ("Policy", self._learner.policy.describe()),
            ("Inference", f"{inference.method}, which is {accuracy}; {inference.reason}"),
            ("Pulls", f"{pulls:,}"),
        ]
        facts += [("In doubt", finding.message) for finding in self._experiment.posterior.findings]
        return html_table("Agent", [*understood(self._problem), *facts])


def experiment_of(agent: Agent) -> Experiment:
    return agent._experiment


def warn_of_findings(agent: Agent) -> None:
    """Raise the warnings for a simulation that starts from this agent."""
    with agent._current:
        findings = of_the_declared_model(agent._experiment, "this simulation is")
    agent._warn(findings, depth=5)
