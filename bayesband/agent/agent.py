"""The agent, as users call it. It checks their arguments, asks its `state`, and labels the answers."""

import copy
import dataclasses
import datetime
import functools
import math
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent import checks
from bayesband.agent.logs import read_and_add
from bayesband.agent.open_arms import OpenArms
from bayesband.agent.posterior_at import PosteriorAt
from bayesband.agent.query import Query, of_the_declared_model, open_actions, open_arms, posterior_at
from bayesband.agent.start import new_start
from bayesband.agent.state import State
from bayesband.agent.verdict import verdict
from bayesband.analysis import comparison
from bayesband.analysis.export import Export
from bayesband.analysis.offpolicy import targets
from bayesband.analysis.offpolicy.estimates import evaluate
from bayesband.analysis.timeline import Standing, timeline
from bayesband.core.actions import Actions
from bayesband.core.dates import read_moment
from bayesband.core.events import Event, Events
from bayesband.core.finding import Finding, warn
from bayesband.core.policy import Policy
from bayesband.core.times import duration_text
from bayesband.diagnostics.table import read_checks
from bayesband.errors import BayesbandError, DataError, ModelError
from bayesband.formatting import html_table
from bayesband.graph.compat import inference_data
from bayesband.history.frame import as_frame
from bayesband.history.history import Revision
from bayesband.history.metadata import Metadata, are_plain, in_order_of, read_update
from bayesband.history.versions import OnRetry, of_one_round
from bayesband.information.constraints import Constraint, read_constraints
from bayesband.information.dataset import as_dataset, by_round
from bayesband.information.decision import Decision
from bayesband.information.stopping import StoppingRule, are_single_arms, read_rule
from bayesband.information.summary import summary_frame
from bayesband.limits import require_memory, whole_number
from bayesband.logs.events import reader_for
from bayesband.logs.options import LogOptions
from bayesband.logs.schema import Schema
from bayesband.model import fingerprint
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.description import understood
from bayesband.model.draws import log_prior_group
from bayesband.model.observations.reader import Summed
from bayesband.numerics.stream import REPORTING, Seed
from bayesband.policies.uniform import Uniform
from bayesband.posteriors.engines import Engine, Inference
from bayesband.storage import saved
from bayesband.storage.journal import SharedJournal

_AMONG_THE_OPEN = ["prob_best", "arm_regret"]
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Agent:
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
        ``"enumeration"``, ``"quadrature"``, ``"smc"``, ``"nuts"``, ``"advi"``, ``"fullrank_advi"``,
        ``"laplace"``, or an engine's settings: `SMC`, `NUTS`, `ADVI` or `Laplace`.
    seed
        An integer or a NumPy generator. Only `choose` and `update` affect later choices. An agent with
        no seed gets a new stream wherever it is loaded, unpickled, copied or forked.
    draws
        Draws of the model's posterior, as ``pm.sample``, nutpie or Bambi's ``fit`` returns them. The agent chooses from
        them at once, and moves them on at later updates. Draws of another model or other data are refused. If they
        have not converged, `should_stop` gives no verdict. An exact engine takes their place.
    half_life
        Forget: an event's weight in the likelihood halves with each half-life of its age. It is a length of time such
        as ``"14D"``, or a number of rounds (of units, if the times are numbers). This is a heuristic for rewards that
        change. The result is the posterior of no model, and no regret bound covers it.
    pool
        Never adjust for time or strata: give the declared model's posterior as it is. By default, where the arms'
        shares of the traffic and the rewards both differ between strata, the arms are compared within them.
    constraints
        A list of `Constraint`. Only the arms that meet them all are chosen, or can win.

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
        draws: Any = None,
        half_life: float | str | datetime.timedelta | None = None,
        pool: bool = False,
        constraints: Iterable[Constraint] = (),
    ) -> None:
        start = new_start(bandit, policy, inference, seed, draws, half_life, pool, constraints)
        self._adopt(State(bandit, start), set())
        self._warn()

    def _adopt(self, state: State, warned: set[tuple[str, str]]) -> None:
        self._state = state
        self._learner = state.learner
        self._problem = problem = state.problem
        self._current = state.current
        self._lock = state.lock
        self._append = state.journal.append
        self._warned = warned
        # What the common case, one arm and one number, needs at hand.
        self._no_context = None if problem.round_contexts.data else problem.round_contexts.nothing
        is_plain = state.is_timeless and not problem.observed_data.no_pull
        self._limits = problem.reader.scalar_limits() if is_plain else {}

    @classmethod
    def _of(cls, state: State, warned: set[tuple[str, str]]) -> Self:
        agent = cls.__new__(cls)
        agent._adopt(state, warned)
        agent._warn()
        return agent

    @property
    def bandit(self) -> Bandit:
        """The problem."""
        return self._state.bandit

    @property
    def policy(self) -> Policy:
        """The policy, as an object that `Agent` and `simulate` take."""
        return self._state.policy

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """What an arm must meet to be open."""
        return self._state.constraints

    @property
    def inference(self) -> Inference:
        """How the posterior is computed: ``.method``, ``.exact`` and ``.reason``."""
        found = self._state.inference.with_reward(self._problem)
        if (half_life := self._state.half_life) is None:
            return found
        unit = "" if isinstance(half_life, np.timedelta64) else " rounds or units of time"
        forgetting = f"events are discounted with a half-life of {duration_text(half_life)}{unit}, which is a heuristic"
        return dataclasses.replace(found, reason=f"{found.reason}; {forgetting}")

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round.

        ``time``, ``stratum``, ``id`` and ``probability`` are columns once they have been used.
        """
        with self._current():
            return as_frame(self._problem, self._state.history.everything())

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
            The arms that are open; the others are paused. A constraint may close more.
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

        Raises
        ------
        DataError
            If the constraints leave no arm open.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
        >>> agent.update(["A", "B", "C"], [10, 90, 50], trials=100)
        >>> agent.choose(), agent.choose(2, among=["A", "C"])
        ('B', ['C', 'C'])
        """
        problem = self._problem
        is_plain = n is None and among is None and not (with_probability or self._state.limits)
        if is_plain and context is None and time is None and average is None and self._no_context is not None:
            with self._current():
                if not self._state.may_adjust:
                    return problem.actions.label(self._learner.choose(self._no_context).action, problem.arms)
        with self._current():
            at, contexts, several = Query.of(self._state, context, time, average, is_for_choices=True)
            if is_plain and not several:
                return problem.actions.label(at.choose_one(contexts), problem.arms)
            count = len(contexts) if n is None else whole_number("n", n, 0)
            if several and count != len(contexts):
                raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
            if self._state.limits:  # Each context has its own open arms.
                open_at = OpenArms.at_each(self._state, among, contexts, context, time, average)
                groups = [(each.required(), flat[None]) for each, flat in zip(open_at, contexts, strict=True)]
            else:
                groups = [(open_actions(self._problem, among), contexts)]
            chosen = [
                self._choose_many(at, *group, count // len(groups), with_probability) for group in groups
            ]
        labels = [label for some, _ in chosen for label in some]
        chances = np.concatenate([np.empty(0), *(some for _, some in chosen)])
        if n is None and not several:
            return (labels[0], float(chances[0])) if with_probability else labels[0]
        return (labels, chances) if with_probability else labels

    def _choose_many(
        self, at: PosteriorAt, actions: Actions, contexts: np.ndarray, count: int, with_chances: bool
    ) -> tuple[list, np.ndarray]:
        require_memory(40 * count, f"{count:,} choices", "ask for fewer at a time")
        chances = np.empty(0)
        if not count:
            return [], chances
        if with_chances:
            chosen, chances = at.choose_with_chances(actions, contexts, count)
        else:
            chosen = at.choose_many(actions, contexts, count)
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
        seen: OnRetry = None,
    ) -> None:
        """Add one observation or many, in any order and at any delay. An error or a Ctrl-C adds none.

        Parameters
        ----------
        arm
            A label, or a sequence of them. For sets, paths, lists and a `Ball`, what `choose` gave. Under ``action=``,
            any value will do: a number, or ``{name: value}``, or a DataFrame with a row for each pull.
        outcome
            A number, or a sequence with one for each round. Several outcomes are a mapping by name. One that is left
            out or NaN is not yet seen, and a later event with the same `id` adds it. Where a round shows several
            arms, a mapping by arm, of those that were seen.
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
            An integer or a text that names the round. An event that equals its id's present one is a retry, and
            changes nothing. A new value replaces that one, and keeps its other outcomes, time, probability and stratum
            unless it has its own.
        probability
            The chance with which the arm was chosen, as ``choose(with_probability=True)`` gives it.
        stratum
            A label for what else the rewards may turn on, such as the device; one for all the rounds, or one for each.
            The arms are compared within strata where pooling over them is confounded, as they are within periods.
        seen
            For an event that restores an earlier version of its id, or is dated before the present one. That could be
            a late retry or a reversal, so it is an error until this says ``"skip"`` or ``"replace"``.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()["pulls"].tolist()
        [1001, 1000]
        >>> agent.update("B", 0, id="visitor 7", time="2026-03-02")
        >>> agent.update("B", 1, id="visitor 7")
        >>> agent.update("B", 0, id="visitor 7", seen="skip")
        >>> agent.history["y"].tolist()
        [1.0, 30.0, 45.0, 1.0]
        """
        if seen is not None and not (isinstance(seen, str) and seen in ("skip", "replace")):
            raise BayesbandError(f'seen={seen!r} must be "skip", "replace" or None')
        try:
            position, low, high, whole = self._limits[arm]
            value = float(outcome) if isinstance(outcome, _NUMBERS) else math.nan
            is_plain = low <= value <= high and (value.is_integer() if whole else math.isfinite(value))
        except (KeyError, TypeError, OverflowError):
            is_plain = False
        if has_metadata := not (id is probability is time is None):
            moment = None if time is None else read_moment(time)
            is_read = are_plain(id, probability) and (time is None or moment is not None)
            is_plain = is_plain and is_read and not self._problem.contexts.periods
        is_plain = is_plain and trials is squares is conversions is stratum is None
        flat: Any = self._no_context
        if is_plain and (context is not None or flat is None):
            flat, is_a_table = self._problem.contexts.read(context)
            is_plain = not is_a_table
        if not is_plain:
            metadata = in_order_of(self._problem, arm, outcome, trials, [time, id, probability, stratum])
            return self._update(
                arm, outcome, Summed(trials, squares, conversions), context, Metadata.read(*metadata), seen
            )
        change: Any = Event(position, flat, (position,), ((value,),))
        if has_metadata:
            change.id = "" if id is None else id
            change.probability = math.nan if probability is None else float(probability)
            change.time = moment
            change = functools.partial(of_one_round, self._state.history, change, seen)
        with self._lock():
            self._append(change, self._state)
        if self._learner.posterior.findings:
            self._warn()

    def _update(self, *arguments: Any) -> None:
        """Anything but one plain pull. The `arguments` are those of `read_update`."""
        state = self._state
        with self._lock():
            revision = self._append(
                lambda: state.require_fit(read_update(self._problem, state.history, *arguments)), state
            )
        self._warn([*revision.findings, *state.posterior.findings])

    def update_from_log(
        self,
        log: str | os.PathLike | pd.DataFrame | list,
        *,
        arm: str | None = None,
        outcome: str | list[str] | None = None,
        trials: str | Literal[False] | None = None,
        failures: str | None = None,
        success: Any = None,
        mean: str | list[str] | None = None,
        squares: str | list[str] | None = None,
        variance: str | list[str] | None = None,
        sd: str | list[str] | None = None,
        conversions: str | list[str] | None = None,
        weight: str | None = None,
        where: Mapping[str, Any] | None = None,
        wide: bool = False,
        blank: Literal["error", "skip", "zero"] = "error",
        labels: Literal["error", "merge", "keep"] = "error",
        decimal: Literal[".", ","] | None = None,
        totals: Literal["error", "skip", "keep"] = "error",
        cumulative: bool | None = None,
        seen: Literal["error", "skip", "keep", "replace", "first"] = "error",
        sheet: str | int | None = None,
        encoding: str | None = None,
        time: str | list[str] | Literal[False] | None = None,
        id: str | Literal[False] | None = None,
        probability: str | None = None,
        dayfirst: bool | None = None,
        round: str | None = None,
        chosen: str | None = None,
        strata: str | list[str] | Literal[False] | None = None,
    ) -> Schema:
        """Add every row of a log of events, of counts or of sums.

        Start with no options. Where a log has readings that differ materially, the error gives the options for each.

        Parameters
        ----------
        log
            A DataFrame; a CSV or TSV file, which may be gzipped; an .xlsx file; a Parquet file or folder; or a list of
            files, which are joined. With no column of arms, each file's name is its arm.
        arm, outcome, trials
            The columns' names. One that is left out is inferred where that is unambiguous. A context's
            column has its name; a vector's are ``x[0]``, ``x[1]`` and so on. ``trials=False`` says that no
            column is the trials, so that each row is one pull.
        failures
            A column of failures, in place of the trials.
        success
            The label that counts as a success, such as ``"click"``, or a list of them.
        mean
            A column of means over each row's trials, in place of their total.
        squares, variance, sd, conversions
            The columns that hold these beside a total, as in `update`. A sample variance or standard deviation stands
            for the squares.
        weight
            The column that says how many pulls a row stands for, all with that row's outcome.
        where
            Only the rows with these values, as in ``{"metric": "Purchase"}``. A list allows several.
        wide
            Whether the arms have columns of their own, such as ``A`` and ``B``, or ``A_visitors`` and ``A_orders``.
        blank
            For a blank cell, or a missing value such as N/A: refuse it, skip its whole row, or read it as 0. One of
            several outcomes that is blank is not yet seen, and its row stays.
        labels
            For labels that look alike: refuse them, ``"merge"`` them, or ``"keep"`` every label as it is written.
        totals
            What to do with a row that is the total of others.
        decimal
            The decimal mark, for a file that does not show it.
        cumulative
            Whether an arm's counts are running totals. By default, counts that look so are refused.
        seen
            For a row with a known id, or counts for a known time, arm and context: refuse the log, ``"replace"`` the
            earlier rows, ``"skip"`` the new ones, or ``"keep"`` both. ``"first"`` counts only each id's first row. With
            no id or time, a log that seems to repeat the history is refused, and ``"skip"`` takes it as the whole
            history and adds only what the agent lacks.
        sheet
            The sheet of a workbook that has several. ``"all"`` joins them, like a list of files.
        encoding
            That of a text file which is not UTF-8, such as ``"cp1252"``.
        time, id, probability
            The columns that hold these, as in `update`. A time may be two columns: the date, and the hour or the time
            of day. A log's one clear column of dates is its time without being named, unless ``time=False``.
            ``id=False`` says that each row is a pull of its own, even if a user's id repeats.
        strata
            The column or columns whose labels are the rows' ``stratum``, as in `update`. ``False`` adds the rows up
            over their other labels.
        dayfirst
            Whether 03/04/2026 is 3 April, for a log whose dates do not show it.
        round, chosen
            Where a round shows several arms, the log has a row for each that was seen. These columns say which rows are
            one round, and under full or graph feedback which arm was played.

        Returns
        -------
        Schema
            How the log was read. Print it to see what a row was taken for, and what became of each column.

        Warns
        -----
        DataWarning
            If ids repeat, there are no rows, or the log may restate earlier events. `should_stop` gives no verdict on
            data that may have been misread.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update_from_log(pd.DataFrame({"variant": ["A", "B"], "visitors": [900, 950], "orders": [31, 47]}))
        Read as counts, with "variant" as the arm, "orders" as the successes, "visitors" as the trials.
        """
        options = LogOptions.among(locals())
        schema = read_and_add(self._state, reader_for(self._problem, log, options), options)
        self._warned |= {finding.kind for finding in self._state.data_findings}
        self._warn()
        return schema

    def allocation(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws. The arguments are as in `choose`.
        If the constraints leave no arm open, it is 0 for every arm, and a warning says why.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.allocation().values.round(3)
        array([0.667, 0.333])
        """
        self._problem.actions.require_arms("an allocation")
        with self._current():
            at, contexts, several = Query.of(self._state, context, time, average, is_for_choices=True)
            shares = np.zeros((len(contexts), len(self._problem.arms)))
            open_at = OpenArms.at_each(self._state, among, contexts, context, time, average)
            for row, flat, arms in zip(shares, contexts, open_at, strict=True):
                row[:] = at.inclusion(arms.actions, flat[None]) if arms.actions else 0.0
        warn([Finding("data", "closed", each.none_is_open()) for each in open_at if not each.actions][:1])
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation", attrs=_within(at))
        return found if several else found.isel(round=0, drop=True)

    def information(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done.

        With `average`, A* is the arm that is best on average, and a pull comes at a context drawn from the same table.
        With `among` or constraints, it is the best of the open arms.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> found = agent.information()
        >>> print(f"Δ = {found.expected_regret:.4f}, I = {found.gain:.4f}, Γ = {found.ratio:.3f}")
        Δ = 0.1667, I = 0.0566, Γ = 0.490
        """
        parts = []
        findings = []
        with self._current():
            at, contexts, several = Query.of(self._state, context, time, average)
            open_at = OpenArms.at_each(self._state, among, contexts, context, time, average)
            for flat, arms in zip(contexts[:, None], open_at, strict=True):
                actions = arms.required()
                allocation = None
                if not at.learner.policy.plays_prob_best:
                    allocation = at.allocate(actions, flat).shares
                assessment = at.best_assessment(actions, flat)
                parts.append(as_dataset(self._problem, assessment, allocation))
                findings += checks.findings(at, actions.open, flat, assessment)
        self._warn(findings)
        return by_round(parts, several).assign_attrs(_within(at))

    def summary(
        self,
        *,
        among: Iterable | None = None,
        context: Any = None,
        prob: float = 0.95,
        time: Any = None,
        average: Any = None,
    ) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`. The rest are as in `choose`.

        `among` leaves out retired arms. Their data still count, where the model shares what it learns.

        Under constraints, ``open`` says which arms meet them, and a column for each gives its chance. ``prob_best`` and
        ``arm_regret`` are then among the open arms; a closed arm has 0 and NaN.

        Under an approximate engine, ``allocation`` comes from the draws that the agent acts on, and the other
        columns from more draws, so Thompson sampling's differs from ``prob_best`` by Monte Carlo error.

        Where pooling over time or strata is confounded, the arms are compared within them: the table's corner and its
        attribute ``within`` then say so. A mean that draws cannot settle is NaN, and a warning says why.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()[["mean", "prob_best"]].round(3).to_dict("list")
        {'mean': [0.031, 0.046], 'prob_best': [0.039, 0.961]}
        """
        _require_chance(prob)
        actions = open_actions(self._problem, among)
        actions.require_arms("a summary")
        frames = []
        findings = []
        with self._current():
            at, contexts, several = Query.of(self._state, context, time, average)
            acting = Query.of(self._state, context, time, average, is_for_choices=True).at
            pulls = self._state.history.pulls()
            open_at = OpenArms.at_each(self._state, among, contexts, context, time, average)
            for flat, arms in zip(contexts[:, None], open_at, strict=True):
                assessment = at.best_assessment(actions, flat)
                shares = acting.inclusion(arms.actions, flat) if arms.actions else np.zeros(actions.items)
                frame = summary_frame(self._problem, assessment, pulls, shares, prob)
                if len(arms.closed):
                    frame = frame.assign(prob_best=0.0, arm_regret=np.nan)
                if len(arms.closed) and arms.actions:
                    of_the_open = at.best_assessment(arms.actions, flat)
                    among_them = summary_frame(self._problem, of_the_open, pulls, shares, prob)
                    frame.loc[arms.is_open, _AMONG_THE_OPEN] = among_them[_AMONG_THE_OPEN].to_numpy()
                frames.append(frame.assign(**arms.columns()))
                frames[-1].attrs = self._problem.metric.attrs() | {"prob": prob}
                findings += checks.findings(at, actions.open, flat, assessment)
        self._warn(findings)
        return _by_round(frames, several, at)

    def timeline(
        self, *, among: Iterable | None = None, context: Any = None, average: Any = None, prob: float = 0.95
    ) -> xr.Dataset:
        """How the arms stood at each time: ``pulls``, ``mean``, ``lower``, ``upper`` and ``prob_best``.

        Each ``time`` has the events up to it, as they are now corrected; without times, it counts the rounds. More
        than 200 times, or 60 on an approximate engine, are gathered by the minute, hour, day or week. A contextual
        bandit is averaged over its contexts so far, unless `context` or `average` says otherwise. The attribute
        ``exact`` is 0 if the figures come from draws, and ``within`` names any strata that they are adjusted for.
        Arms that a constraint now closes are left out, unless it closes them all.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [30, 35], trials=1000, time="2026-03-02")
        >>> agent.update(["A", "B"], [28, 47], trials=1000, time="2026-03-03")
        >>> agent.timeline()["prob_best"].sel(arm="B").values.round(2)
        array([0.73, 0.98])
        """
        _require_chance(prob)
        self._problem.actions.require_arms("a timeline")
        actions = open_actions(self._problem, among)
        average = True if context is None and average is None else average
        with self._current():
            if self._state.limits:
                actions = self._at_one_context(among, context, None, average)[2].actions or actions
            events = self._state.history.everything()
            findings = checks.findings(posterior_at(self._state), actions.open)
        self._warn(findings)
        replayed = self._state.blank()

        def after(more: Events) -> Standing:
            replayed.apply(Revision.adding(more))
            query = Query.of(replayed, context, None, average)
            # The draws that decisions rest on; a report's further draws would cost a refit at every time.
            assessment = query.at.allocate(actions, query.one_context()).assessment
            return Standing(assessment, replayed.history.pulls(), query.at.strata)

        return timeline(self._problem, self._state.inference, events, after, prob)

    def should_stop(
        self,
        rule: StoppingRule,
        *,
        among: Iterable | None = None,
        context: Any = None,
        time: Any = None,
        average: Any = None,
        ignore: str | Iterable[str] = (),
    ) -> Decision:
        """Whether `rule` says to end the experiment now, on which arm, and why.

        Once the rule is met, the experiment is checked. There is no verdict while the engine is in trouble, the model
        does not fit, the data may have been misread, the comparison is confounded, or the lead is a vague prior's
        alone. The decision's ``held_by`` then names those `checks`, and its ``reason`` gives the way on.

        A rule with ``looks`` takes each look once, at the first call that has reached it, and says to go on between
        them. The last look always stops. The looks are stored with the agent, so an arm that one closed stays closed,
        and outcomes that arrive after a stop do not change it.

        Parameters
        ----------
        ignore
            Checks that you take responsibility for, such as ``["fit"]``. They hold nothing back.
        among, context, time, average
            As in `summary`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.should_stop(bb.StoppingRule(prob_best=0.99)).stop
        False
        """
        return self._decide(rule, among, context, time, average, ignore, takes_the_look=True)

    def _decide(
        self,
        rule: StoppingRule,
        among: Any,
        context: Any,
        time: Any,
        average: Any,
        ignore: Any,
        takes_the_look: bool,
    ) -> Decision:
        control = read_rule(rule, self._problem, "should_stop")
        ignored = read_checks(ignore)
        if rule.expected_loss is None and rule.value_remaining is None:
            self._problem.actions.require_arms("a rule on prob_best alone")
        with self._current():
            at, flat, arms = self._at_one_context(among, context, time, average)
            decision, findings = verdict(at, flat, arms, rule, control, ignored, takes_the_look)
        self._warn(each for each in findings if each.check not in ignored)
        return decision

    def _at_one_context(
        self, among: Any, context: Any, time: Any, average: Any
    ) -> tuple[PosteriorAt, np.ndarray, OpenArms]:
        query = Query.of(self._state, context, time, average)
        [arms] = OpenArms.at_each(self._state, among, query.one_context(), context, time, average)
        return query.at, query.contexts, arms

    def compare(
        self,
        control: Hashable,
        *,
        outcome: str | None = None,
        goal: Literal["max", "min"] | None = None,
        min_effect: float = 0,
        prob: float = 0.95,
        among: Iterable | None = None,
        context: Any = None,
        time: Any = None,
        average: Any = None,
    ) -> pd.DataFrame:
        """How much better each other arm is than `control`, and how sure that is.

        | Column | Meaning |
        |---|---|
        | ``difference`` | The posterior mean of μ_arm - μ_control, in the user's own sign |
        | ``lift`` | That of μ_arm / μ_control - 1. It is NaN where the control's mean may be zero or negative. |
        | ``difference_lower``, ``lift_upper`` and so on | The central intervals with probability `prob` |
        | ``prob_better`` | The chance that the arm is better by more than `min_effect`. Better follows the goal. |
        | ``expected_loss`` | What taking the arm in place of the control is expected to cost a pull, if it is worse |
        | ``note`` | Why a figure is NaN, and whether they come from draws or are within strata. Otherwise empty. |

        Parameters
        ----------
        outcome
            Another outcome or Deterministic of the model to compare on, such as a guardrail.
        goal
            Whether more or less of that is better. Without it, ``prob_better`` and ``expected_loss`` are NaN, unless
            the outcome is the reward or its mean.
        min_effect
            In the reward's units. Below 0, it asks whether an arm is no worse than that.
        among, context, time, average
            As in `summary`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [300, 360], trials=10_000)
        >>> agent.compare("A")[["lift", "lift_lower", "lift_upper", "prob_better"]].round(3).values
        array([[0.203, 0.032, 0.395, 0.991]])
        """
        _require_chance(prob)
        problem = self._problem
        question = comparison.Question.of(problem, control, outcome, goal, min_effect, prob)
        arms = open_arms(problem, among)
        with self._current():
            at, contexts, several = Query.of(self._state, context, time, average, judged=question.judged)
            frames = [comparison.compare(at, flat, arms, question) for flat in contexts[:, None]]
            findings = checks.findings(at, np.union1d(arms, question.control), contexts)
        self._warn(findings)
        return _by_round(frames, several, at)

    def checks(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> pd.DataFrame:
        """A row for each check of the experiment, with ``passed`` and a ``message`` that says what to try.

        | Check | Fails if |
        |---|---|
        | ``inference`` | An approximate engine shows signs of trouble |
        | ``model`` | Draws cannot settle an arm's mean |
        | ``data`` | A log may have been misread |
        | ``prior`` | The prior conflicts with the data |
        | ``sensitivity`` | The decision turns on the prior. With few data that is simply true. |
        | ``fit`` | The model cannot have produced the data, in their means, their spread or their zeros |
        | ``time`` | Time or strata confound the comparison, and it is not adjusted for them |
        | ``sample_ratio`` | The arms' pulls do not match their logged probabilities |

        One that cannot be made passes, and its message begins "not checked". The arguments say which decision is meant,
        as in `summary`; a contextual bandit is averaged over its contexts by default.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"], alpha=2, beta=50), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> bool(agent.checks()["passed"].all())
        True
        """
        if average is None:
            average = context is None and self._problem.actions.has_arms
        with self._current():
            at, flat, arms = self._at_one_context(among, context, time, average)
            return checks.table(at, arms.actions or arms.among, flat)

    def evaluate(self, target: Any) -> pd.DataFrame:
        """What another policy would have earned a round on this history, which needs its ``probability``.

        The rows are the estimators ``ips``, ``snips``, ``doubly_robust`` and ``adaptive``. The columns are the
        ``value``, its standard error ``se``, and ``ess``, the number of rounds under the target that the history is
        worth. Where the logged probabilities decay, only ``adaptive`` has an ``se``.

        Parameters
        ----------
        target
            An agent, as it now stands; a mapping from arm to share; or a table of shares, with a column for each arm
            and a row for each event. Under semi-bandit feedback, sets take the place of arms, and rounds of events.
            A table whose index holds the events' ids is aligned by them.

        Warns
        -----
        DataWarning
            With the reason for each figure that is NaN.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [80, 30], trials=[800, 200], probability=[0.8, 0.2])
        >>> agent.evaluate({"B": 1}).loc["snips"].round(3).to_dict()
        {'value': 0.15, 'se': 0.025, 'ess': 200.0}
        """
        with self._current():
            events = self._state.history.everything()
        frame, findings = evaluate(
            self._state, events, target._as_target() if isinstance(target, Agent) else target
        )
        warn(findings)
        return frame

    def _as_target(self) -> targets.TargetAgent:
        actions = self._problem.actions

        def shares(contexts: pd.DataFrame | None) -> np.ndarray:
            with self._current():
                at, flat, _ = Query.of(self._state, contexts)
                if self._state.limits:
                    return self.allocation(context=contexts).to_numpy().reshape(len(flat), -1)
                return np.array([at.allocate(actions, context[None]).shares for context in flat])

        if self._state.limits and not are_single_arms(actions):
            raise BayesbandError(
                "a target with constraints needs actions that are single arms; pass its shares"
            )
        ignores_its_history = isinstance(self.policy, Uniform) and not self._state.limits
        with self._current():
            learned = None if ignores_its_history else self._state.history.everything()
        return targets.TargetAgent(self._problem, learned, shares)

    def report(
        self,
        path: str | os.PathLike,
        *,
        control: Hashable | None = None,
        rule: StoppingRule | None = None,
        min_effect: float = 0,
        among: Iterable | None = None,
        context: Any = None,
        average: Any = None,
        title: str | None = None,
        daily: int | None = None,
        ignore: str | Iterable[str] = (),
    ) -> None:
        """Write one HTML page for a reader who has to decide. It needs no other file and no network.

        It has the decision, each arm against the control on every outcome, the timeline, the next split, the checks
        and the model. It shows what a look of the rule would say, but only `should_stop` takes that look.

        Parameters
        ----------
        control
            By default, the rule's; or else the arm that is named "control" or "baseline", or the first.
        rule
            By default, ``StoppingRule(prob_best=0.95)``.
        min_effect, among, context, average
            As in `compare`. A contextual bandit is averaged over its contexts by default.
        daily
            The pulls in a day. The page then forecasts the days until the rule stops.
        ignore
            As in `should_stop`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [300, 360], trials=10_000)
        >>> agent.report("report.html", control="A")
        """
        # It draws and simulates, so it lies above this layer.
        from bayesband.reports.experiment import Request, write_report

        rule = rule or StoppingRule(prob_best=0.95)
        request = Request(rule, control, min_effect, read_checks(ignore), among, context, average)
        write_report(self, path, request, title, daily)

    def to_inference_data(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        log_likelihood: bool = False,
        log_prior: bool = False,
        posterior_predictive: bool = False,
    ) -> Any:
        """The posterior as ``pm.sample`` would return it, with the history and the engine's statistics.

        Under SMC the first chain is the agent's own particles and the others are independent reruns, so
        that R-hat and the effective sample size expose a collapse. Under drift the draws are of the present parameters,
        and all come from the one filter. They are always of the declared model: where `summary` compares the arms
        within strata, a warning and the attribute ``pooled_over`` say that these do not.

        Parameters
        ----------
        log_likelihood, log_prior
            Add these groups, for ``az.loo``, ``az.compare`` and prior-sensitivity checks.
        posterior_predictive
            Add replicates of every observation, each with its own arm, trials and context.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.to_inference_data(draws=500, chains=2)["posterior"]["p"].shape
        (2, 500, 2)
        """
        draws = whole_number("draws", draws, 1)
        chains = whole_number("chains", chains, 1)
        if (log_likelihood or posterior_predictive) and not self._state.is_timeless:
            raise ModelError(
                "under drift or forgetting the posterior is for the present, so it cannot score or replicate "
                "past events"
            )
        if log_prior and self._problem.drift:
            raise ModelError("under drift the model's prior is for the first time, and not for these draws")
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._current():
            stream = self._state.stream(REPORTING, 2)
            theta, statistics = self._state.posterior.chains(chains, draws, stream)
            seen = self._state.history.everything()
            findings = of_the_declared_model(self._state, "these draws are")
            strata = posterior_at(self._state).strata
        self._warn(findings)
        export = Export(self._problem, theta, seen, log_likelihood or posterior_predictive)
        groups = export.usual_groups(statistics, self._state.inference.method)
        if strata:
            groups["posterior"].attrs["pooled_over"] = strata
        if log_prior:
            groups["log_prior"] = log_prior_group(self._problem, theta)
        if log_likelihood:
            groups["log_likelihood"] = export.log_likelihood()
        if posterior_predictive:
            groups["posterior_predictive"] = export.replicates(stream.rng)
        return inference_data({name: group for name, group in groups.items() if group.data_vars})

    def with_bandit(self, bandit: Bandit) -> Self:
        """A new agent with this history under another model, such as one with more arms or another prior.

        Arms and contexts are matched by their labels. It has this agent's policy and settings, and lives in memory.
        ``observed=`` values belong to the model and not to the history, so the new model must have them too.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [3, 5], trials=100)
        >>> other = agent.with_bandit(bb.gallery.bernoulli.bandit(["A", "B", "C"], alpha=4, beta=96))
        >>> other.summary()["mean"].round(3).tolist()
        [0.035, 0.045, 0.04]
        """
        with self._current():
            outline = fingerprint.outline(self._problem)
            observed = fingerprint.observed_sums(self._problem)
            start = self._state.snapshot().under(problem_of(bandit), outline, observed)
            start = start._replace(policy=copy.deepcopy(start.policy), stream=None)
        return self._of(State(bandit, start), set())

    @classmethod
    def open(
        cls,
        url: str | os.PathLike,
        bandit: Bandit,
        *,
        name: str = "default",
        policy: str | Policy = "thompson",
        inference: str | Engine = "auto",
        seed: Seed = None,
        draws: Any = None,
        half_life: float | str | datetime.timedelta | None = None,
        refresh_every: float = 1.0,
        pool: bool = False,
        constraints: Iterable[Constraint] = (),
    ) -> Self:
        """An agent whose events live in a database, and are shared by every process that opens it.

        Each update is one transaction, and is stored by the time it returns. This needs the extra ``database``, or
        ``postgres``.

        Parameters
        ----------
        url
            The path of a SQLite file, or a SQLAlchemy URL for SQLite or PostgreSQL.
        bandit, half_life
            Those that the agent was first opened with.
        name
            A database may hold many agents.
        policy, inference, draws, pool, constraints
            This process's own, as for `Agent`. They are not stored.
        seed
            Each opening has its own random stream, even with one seed.
        refresh_every
            A call first takes in what others have added, if that was last done this many seconds ago.

        Raises
        ------
        DatabaseError
            Here, and from `update` and `refresh`, if the database cannot be reached, is damaged, or no longer has what
            the agent has read from it. Other calls warn, and go on from what the agent knows.

        Examples
        --------
        >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
        >>> one, another = bb.Agent.open("agent.db", bandit), bb.Agent.open("agent.db", bandit)
        >>> one.update("A", 1, id="visitor 7")
        >>> another.update("A", 1, id="visitor 7")
        >>> another.summary()["pulls"].tolist()
        [1, 0]
        """
        start = new_start(bandit, policy, inference, seed, draws, half_life, pool, constraints)
        return cls._of(State.opened(bandit, start, SharedJournal(url, name, refresh_every)), set())

    def refresh(self) -> None:
        """Take in now what other processes have added. An agent in memory has nothing to take in.

        Examples
        --------
        >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
        >>> one, another = bb.Agent.open("agent.db", bandit), bb.Agent.open("agent.db", bandit)
        >>> one.update("A", 1)
        >>> another.refresh()
        >>> len(another.history)
        1
        """
        with self._state.lock():
            self._state.journal.refresh(self._state)
        self._warn()

    def close(self) -> None:
        """Close the connection of an agent from `open`. A later call opens it again.

        Examples
        --------
        >>> agent = bb.Agent.open("agent.db", bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.close()
        """
        with self._state.lock():
            self._state.journal.close()

    def save(self, path: str | os.PathLike) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data only, and not the model.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.save("agent.nc")
        """
        with self._current():
            saved.write(self._state.snapshot(), self._problem, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        bandit: Bandit,
        *,
        policy: str | Policy | None = None,
        replay: bool = False,
        seed: Literal["resume", "fresh"] | Seed = None,
        constraints: Iterable[Constraint] | None = None,
    ) -> Self:
        """Read a saved agent. If it had a seed, it then makes the choices that the original would have made.

        Parameters
        ----------
        bandit
            The bandit that it was saved with.
        policy
            Replaces the saved policy. It is needed for a user's own, which a file cannot hold.
        replay
            Run the saved history under a different bandit, such as one with more arms or another prior.
        seed
            By default an agent that had a seed continues its random stream, and one that had none starts another.
            ``"resume"`` continues it in either case. ``"fresh"``, or a number, starts another.
        constraints
            They replace the saved ones.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update("A", 1)
        >>> agent.save("agent.nc")
        >>> bb.Agent.load("agent.nc", agent.bandit, seed="fresh").history.to_dict("list")
        {'arm': ['A'], 'y': [1.0]}
        """
        if isinstance(seed, str) and seed not in ("resume", "fresh"):
            raise BayesbandError(f'seed={seed!r} must be "resume", "fresh", an integer or a numpy Generator')
        try:
            start = saved.read(path, problem_of(bandit), policy, replay)
            if constraints is not None:
                start = start._replace(constraints=read_constraints(constraints))
            state = State(bandit, start, resumes=seed == "resume")
        except KeyError as error:
            raise saved.damaged(path, error) from error
        state.tell_the_policy_its_history()
        if seed not in (None, "resume"):
            state.reseed(None if isinstance(seed, str) else seed)
        return cls._of(state, set() if replay else {each.kind for each in state.posterior.findings})

    def __getstate__(self) -> tuple[State, set[tuple[str, str]]]:
        return self._state, self._warned

    def __setstate__(self, state: tuple[State, set[tuple[str, str]]]) -> None:
        self._adopt(*state)

    def __copy__(self) -> Self:
        """A copy that shared the posterior would change with the original."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        with self._current():
            pulls = int(self._state.history.total_pulls())
        return (
            f"<Agent: {self._learner.policy.describe()} policy; {self._state.inference.method} inference; "
            f"{len(self._problem.arms)} arms; {pulls:,} pulls>"
        )

    def _repr_html_(self) -> str:
        with self._current():
            pulls = int(self._state.history.total_pulls())
        inference = self.inference
        accuracy = "exact" if inference.exact else "approximate"
        facts = [
            ("Policy", self._learner.policy.describe()),
            ("Inference", f"{inference.method}, which is {accuracy}; {inference.reason}"),
            ("Pulls", f"{pulls:,}"),
            *(
                ("Constraint", f"{each.in_words()}, with a chance of {each.prob:g}")
                for each in self.constraints
            ),
        ]
        facts += [("In doubt", finding.message) for finding in self._state.posterior.findings]
        return html_table("Agent", [*understood(self._problem), *facts])

    def _warn(self, findings: Iterable[Finding] | None = None) -> None:
        """Warn of each kind of finding the first time that it holds. By default, of the engine's."""
        for finding in self._state.posterior.findings if findings is None else findings:
            if finding.kind not in self._warned:
                self._warned.add(finding.kind)
                warn([finding])


def standing_of(
    agent: Agent, rule: StoppingRule, ignore: Any, among: Any, context: Any, average: Any
) -> Decision:
    """What `Agent.should_stop` would say. It does not count as one of the rule's looks."""
    return agent._decide(rule, among, context, None, average, ignore, takes_the_look=False)


def state_of(agent: Agent) -> State:
    """For the packages above this one, which simulate from an agent or report on it."""
    return agent._state


def warn_of_findings(agent: Agent) -> None:
    """Raise the warnings for a simulation that starts from this agent."""
    with agent._current():
        findings = of_the_declared_model(agent._state, "this simulation is")
    agent._warn(findings)


def _require_chance(prob: Any) -> None:
    if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
        raise BayesbandError(f"prob={prob!r} must be between 0 and 1")


def _within(at: PosteriorAt) -> dict[str, str]:
    return {"within": at.strata} if at.strata else {}


def _by_round(frames: list[pd.DataFrame], several: bool, at: PosteriorAt) -> pd.DataFrame:
    if not frames:
        raise DataError("the context has no rounds")
    frame = pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]
    frame.attrs = frames[0].attrs | _within(at)
    if at.strata:
        frame.columns.name = f"within {at.strata}"
    return frame
