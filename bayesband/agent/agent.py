"""The agent, as users call it."""

import copy
import dataclasses
import datetime
import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent import checks, corrections, logs, storage
from bayesband.agent.experiment import REPORTING, Experiment
from bayesband.agent.export import Export
from bayesband.agent.outlook import Occasion, Outlook, outlook_of
from bayesband.agent.stamps import Stamps
from bayesband.agent.timeline import timeline
from bayesband.core.actions import Actions
from bayesband.core.events import Event
from bayesband.core.policy import Policy
from bayesband.core.stream import Seed, root_seed
from bayesband.core.times import duration_text, read_duration
from bayesband.errors import BayesbandError, DataError, DataWarning, ModelError
from bayesband.graph.stacks import inference_data
from bayesband.information.dataset import as_dataset, by_round
from bayesband.information.stopping import Decision, StoppingRule, decide
from bayesband.information.summary import summary_frame
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit
from bayesband.model.draws import log_prior_group
from bayesband.posteriors.engines import Engine, Inference

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Agent:
    """Chooses arms and learns from outcomes. Threads may share one.

    Parameters
    ----------
    bandit
        The problem.
    policy
        ``"thompson"``, ``"ids"``, ``"variance_ids"``, ``"top_two"``, ``"bayes_ucb"``, ``"greedy"``,
        ``"uniform"``, or a `Policy` such as `Floor`.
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
    ) -> None:
        length = None if half_life is None else read_duration("half_life", half_life)
        self._adopt(
            Experiment(bandit, policy, inference, root_seed(seed), None, seed is not None, length), set()
        )
        self._warn()

    def _adopt(self, experiment: Experiment, warned: set[str]) -> None:
        self._experiment = experiment
        self._learner = experiment.learner
        self._problem = problem = experiment.problem
        self._lock = experiment.lock
        self._warned = warned
        # What the common case, one arm and one number, needs at hand.
        self._no_context = None if problem.contexts.data else problem.contexts.nothing
        is_plain = experiment.track.is_timeless and not problem.evidence.no_pull
        self._limits = problem.reader.scalar_limits() if is_plain else {}

    @property
    def bandit(self) -> Bandit:
        """The problem."""
        return self._experiment.bandit

    @property
    def policy(self) -> Policy:
        """The policy, as an object that `Agent` and `simulate` take."""
        return self._experiment.policy

    @property
    def inference(self) -> Inference:
        """How the posterior is computed: ``.method``, ``.exact`` and ``.reason``."""
        found = self._experiment.inference.with_reward(self._problem)
        if (half_life := self._experiment.half_life) is None:
            return found
        forgetting = (
            f"events are discounted with a half-life of {duration_text(half_life)}, which is a heuristic"
        )
        return dataclasses.replace(found, reason=f"{found.reason}; {forgetting}")

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round.

        ``time``, ``id`` and ``probability`` are columns once they have been used.
        """
        with self._lock:
            return self._experiment.history.frame()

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
        """One label, or a list of `n`. Under semi-bandit feedback each is a tuple of labels.

        Parameters
        ----------
        n
            The number of independent choices. Several rounds' contexts give one choice for each.
        among
            The arms that are open; the others are paused.
        context
            ``{name: value}``, or a DataFrame with a row for each round.
        with_probability
            Also return the probability with which each choice was made.
        time
            The time to decide for: by default the latest in the history, or without times the next round. It matters
            under drift or forgetting, and it gives any context whose labels are weekdays or dates.
        average
            In place of `context`, judge each arm by its mean over contexts: ``True`` for those in the history, weighted
            by their pulls, or a table of them.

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
            with self._lock:
                choice = self._learner.choose(self._no_context)
            return problem.actions.label(choice.action, problem.arms)
        with self._lock:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            if is_plain and not several:
                return problem.actions.label(outlook.learner.choose(contexts).action, problem.arms)
            count = len(contexts) if n is None else whole_number("n", n, 0)
            if several and count != len(contexts):
                raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
            labels, chances = self._choose_many(
                outlook, self._open_actions(among), contexts, count, with_probability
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

    def _open_actions(self, among: Any) -> Actions:
        if among is None:
            return self._problem.actions
        arms = self._problem.arms
        is_one_label = arms.find(among) is not None or isinstance(among, str) or not np.iterable(among)
        positions = np.unique(
            [arms.position(label, " in among=") for label in ([among] if is_one_label else among)]
        )
        if not len(positions):
            raise DataError("among= is empty; leave at least one arm open")
        return self._problem.actions.among(positions)

    def update(
        self,
        arm: Any,
        outcome: Any,
        *,
        trials: Any = None,
        context: Any = None,
        time: Any = None,
        id: Any = None,
        probability: Any = None,
    ) -> None:
        """Add one observation or many, in any order and at any delay. An error or a Ctrl-C adds none.

        Parameters
        ----------
        arm
            A label, or a sequence of them. Under semi-bandit feedback, the tuple that `choose` gave.
        outcome
            A number, or a sequence with one for each round. Several outcomes are a mapping by name. Under
            full and semi-bandit feedback, a mapping by arm.
        trials
            Makes `outcome` a count of successes in this many pulls.
        context
            As in `choose`.
        time
            When the arm was played: a date, its text or a number; one for all the rounds, or one for each.
        id
            An integer or a text that names the round. An event with a known id replaces the earlier one, and keeps
            that one's time and probability unless it has its own.
        probability
            The chance with which the arm was chosen, as ``choose(with_probability=True)`` gives it.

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
            is_plain = trials is None and isinstance(outcome, _NUMBERS) and low <= outcome <= high
            is_plain = is_plain and (outcome % 1 == 0 if whole else outcome - outcome == 0)
        except (KeyError, TypeError):
            is_plain = False
        if not (is_plain and time is None and id is None and probability is None):
            doubt = self._update(arm, outcome, trials, context, Stamps.read(time, id, probability))
            return self._warn([checks.Finding("order", doubt, DataWarning)] if doubt else [])
        flat = self._no_context
        if context is not None or flat is None:
            flat = self._problem.contexts.one(context)
        with self._lock:
            self._experiment.add_event(Event(position, flat, (position,), ((float(outcome),),)))
        if self._learner.posterior.warning and "engine" not in self._warned:
            self._warn()

    def _update(self, arm: Any, outcome: Any, trials: Any, context: Any, stamps: Stamps) -> str:
        problem = self._problem
        problem.require_pull()
        with self._lock:
            times = corrections.times_for_periods(problem, self._experiment.history, stamps.times, stamps.ids)
            context = problem.contexts.with_periods(context, times)
            events = stamps.on(problem.reader.read(arm, outcome, trials, context))
            if events.when:
                events.when.require_like(self._experiment.history.latest)
            self._experiment.revise(corrections.by_id(self._experiment.history, events))
            return self._experiment.track.doubt(events)

    def _warn(self, findings: Iterable[checks.Finding] = ()) -> None:
        """Raise one warning for each check that fails, the first time that it does."""
        for finding in (*findings, *checks.of_the_engine(self._experiment.posterior.warning)):
            if finding.category and finding.check not in self._warned:
                self._warned.add(finding.check)
                warnings.warn(finding.message, finding.category, stacklevel=3)

    def update_from_log(
        self,
        log: str | os.PathLike | pd.DataFrame,
        *,
        arm: str | None = None,
        outcome: str | list[str] | None = None,
        trials: str | Literal[False] | None = None,
        weight: str | None = None,
        blank: Literal["error", "skip", "zero"] = "error",
        decimal: Literal[".", ","] | None = None,
        totals: Literal["error", "skip", "keep"] = "error",
        cumulative: bool | None = None,
        seen: Literal["error", "skip", "keep", "replace"] = "error",
        sheet: str | int | None = None,
        encoding: str | None = None,
        time: str | list[str] | None = None,
        id: str | None = None,
        probability: str | None = None,
        dayfirst: bool | None = None,
    ) -> None:
        """Add every row of a log of events or of counts.

        Parameters
        ----------
        log
            A DataFrame; a CSV or TSV file, which may be gzipped; an .xlsx file; or a Parquet file or folder.
        arm, outcome, trials
            The columns' names. One that is left out is inferred where that is unambiguous. A context's
            column has its name; a vector's are ``x[0]``, ``x[1]`` and so on. ``trials=False`` says that no
            column is the trials, so that each row is one pull.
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
            The columns that hold these, as in `update`. They are never inferred. A time may be two columns: the
            date, and the hour or the time of day.
        dayfirst
            Whether 03/04/2026 is 3 April, for a log whose dates do not show it.

        Warns
        -----
        DataWarning
            If an id repeats, labels look alike, there are no rows, or the log may restate earlier days.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update_from_log(pd.DataFrame({"variant": ["A", "B"], "visitors": [900, 950], "orders": [31, 47]}))
        >>> agent.history["trials"].tolist()
        [900, 950]
        """
        columns = {"arm": arm, "outcome": outcome, "trials": trials, "weight": weight}
        rows = {"blank": blank, "decimal": decimal, "totals": totals, "cumulative": cumulative}
        stamps = {"time": time, "id": id, "probability": probability, "dayfirst": dayfirst}
        read = logs.read_for(self._problem, log, **columns, **rows, **stamps, sheet=sheet, encoding=encoding)
        logs.add_log(self._experiment, read, seen)
        self._warn()

    def allocation(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws. The arguments are as in `choose`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.allocation().values.round(3)
        array([0.667, 0.333])
        """
        actions = self._open_actions(among)
        with self._lock:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            shares = np.zeros((len(contexts), len(self._problem.arms)))
            for row, flat in zip(shares, contexts, strict=True):
                row[:] = outlook.inclusion(actions, flat[None])
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation")
        return found if several else found.isel(round=0, drop=True)

    def information(self, *, context: Any = None, time: Any = None, average: Any = None) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done.

        With `average`, A* is the arm that is best on average, and a pull comes at a context drawn from the same table.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> found = agent.information()
        >>> print(f"Δ = {found.expected_regret:.4f}, I = {found.gain:.4f}, Γ = {found.ratio:.3f}")
        Δ = 0.1667, I = 0.0566, Γ = 0.490
        """
        parts = []
        findings = []
        with self._lock:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            for flat in contexts[:, None]:
                allocation = None
                if not outlook.learner.policy.plays_prob_best:
                    allocation = outlook.learner.allocate(self._problem.actions, flat).shares
                assessment = outlook.best_assessment(flat)
                parts.append(as_dataset(self._problem, assessment, allocation))
                findings += outlook.findings(flat, assessment)
        self._warn(findings)
        return by_round(parts, several)

    def summary(
        self, *, context: Any = None, prob: float = 0.95, time: Any = None, average: Any = None
    ) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`. The rest are as in `choose`.

        Under an approximate engine, ``allocation`` comes from the draws that the agent acts on, and the other
        columns from more draws, so Thompson sampling's differs from ``prob_best`` by Monte Carlo error.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()[["mean", "prob_best"]].round(3).to_dict("list")
        {'mean': [0.031, 0.046], 'prob_best': [0.039, 0.961]}
        """
        _require_chance(prob)
        frames = []
        findings = []
        with self._lock:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            pulls = self._experiment.history.pulls()
            for flat in contexts[:, None]:
                assessment = outlook.best_assessment(flat)
                shares = outlook.inclusion(self._problem.actions, flat)
                frames.append(summary_frame(self._problem, assessment, pulls, shares, prob))
                findings += outlook.findings(flat, assessment)
        self._warn(findings)
        return pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]

    def timeline(self, *, context: Any = None, average: Any = None, prob: float = 0.95) -> xr.Dataset:
        """How the arms stood at each time: ``pulls``, ``mean``, ``lower``, ``upper`` and ``prob_best``.

        Each ``time`` has the events up to it, as they are now corrected; without times, it counts the rounds. More
        than 200 times, or 60 on an approximate engine, are gathered by the minute, hour, day or week. A contextual
        bandit is averaged over its contexts so far, unless `context` or `average` says otherwise. The attribute
        ``exact`` is 0 if the figures come from draws.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [30, 35], trials=1000, time="2026-03-02")
        >>> agent.update(["A", "B"], [28, 47], trials=1000, time="2026-03-03")
        >>> agent.timeline()["prob_best"].sel(arm="B").values.round(2)
        array([0.73, 0.98])
        """
        _require_chance(prob)
        with self._lock:
            events = self._experiment.history.everything()
            findings = outlook_of(self._experiment).findings(None)
        self._warn(findings)
        return timeline(self._experiment, events, context, average, prob)

    def should_stop(
        self, rule: StoppingRule, *, context: Any = None, time: Any = None, average: Any = None
    ) -> Decision:
        """Whether `rule` says to end the experiment now, on which arm, and why.

        It never stops on an arm that has no pulls while others have some: that lead rests on the prior alone.
        Nor on one with no pulls in this context, unless the model shares what it learns across contexts.
        The decision's ``warnings`` list what else is in doubt.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.should_stop(bb.StoppingRule(prob_best=0.99)).stop
        False
        """
        if not isinstance(rule, StoppingRule):
            raise BayesbandError("should_stop takes a rule, such as bb.StoppingRule(prob_best=0.95)")
        experiment = self._experiment
        with self._lock:
            occasion = Occasion.of(experiment, context, time, average)
            outlook = occasion.outlook
            flat = occasion.one_context()
            assessment = outlook.best_assessment(flat)
            labels = assessment.actions.labels(assessment.candidates.every, self._problem.arms)
            pulls = experiment.history.pulls() if self._problem.actions.is_one_pull else None
            objection = functools.partial(outlook.objection, assessment=assessment, context=flat)
            decision = decide(rule, assessment, labels, pulls, objection, experiment.stream(REPORTING, 1))
            findings = outlook.findings(flat, assessment)
        self._warn(findings)
        return dataclasses.replace(decision, warnings=tuple(finding.message for finding in findings))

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
        and all come from the one filter.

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
        if (log_likelihood or posterior_predictive) and not self._experiment.track.is_timeless:
            raise ModelError(
                "under drift or forgetting the posterior is for the present, so it cannot score or replicate "
                "past events"
            )
        if log_prior and self._problem.drift:
            raise ModelError("under drift the model's prior is for the first time, and not for these draws")
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._lock:
            stream = self._experiment.stream(REPORTING, 2)
            theta, statistics = self._experiment.posterior.chains(chains, draws, stream)
            seen = self._experiment.history.everything()
            findings = outlook_of(self._experiment).findings(None)
        self._warn(findings)
        export = Export(self._problem, theta, seen)
        groups = export.usual_groups(statistics, self._experiment.inference.method)
        if log_prior:
            groups["log_prior"] = log_prior_group(self._problem, theta)
        if log_likelihood:
            groups["log_likelihood"] = export.log_likelihood()
        if posterior_predictive:
            groups["posterior_predictive"] = export.replicates(stream.rng)
        return inference_data({name: group for name, group in groups.items() if group.data_vars})

    def save(self, path: str | os.PathLike) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data only, and not the model.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.save("agent.nc")
        """
        with self._lock:
            storage.save(self._experiment, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        bandit: Bandit,
        *,
        policy: str | Policy | None = None,
        replay: bool = False,
        seed: Literal["resume", "fresh"] | Seed = None,
    ) -> Self:
        """Read a saved agent. By default it then makes the choices that the original would have made.

        Parameters
        ----------
        bandit
            The bandit that it was saved with.
        policy
            Replaces the saved policy. It is needed for a user's own, which a file cannot hold.
        replay
            Run the saved history under a different bandit, such as one with more arms or another prior.
        seed
            ``"fresh"``, or a number, starts another random stream: a service that loads one file more than once
            needs that, or every copy chooses alike. ``"resume"`` continues the saved stream. So does leaving
            it out, with a warning if this process has resumed that stream before.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update("A", 1)
        >>> agent.save("agent.nc")
        >>> bb.Agent.load("agent.nc", agent.bandit, seed="fresh").history.to_dict("list")
        {'arm': ['A'], 'y': [1.0]}
        """
        agent = cls.__new__(cls)
        experiment = storage.load(path, bandit, policy, replay, seed)
        agent._adopt(experiment, {"engine"} if experiment.posterior.warning and not replay else set())
        agent._warn()
        return agent

    def __getstate__(self) -> tuple[Experiment, set[str]]:
        return self._experiment, self._warned

    def __setstate__(self, state: tuple[Experiment, set[str]]) -> None:
        self._adopt(*state)

    def __copy__(self) -> Self:
        """A copy that shared the posterior would change with the original."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        with self._lock:
            pulls = int(self._experiment.history.pulls().sum())
        return (
            f"<Agent: {self._learner.policy.describe()} policy; {self._experiment.inference.method} inference; "
            f"{len(self._problem.arms)} arms; {pulls:,} pulls>"
        )


def _require_chance(prob: Any) -> None:
    if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
        raise BayesbandError(f"prob={prob!r} must be between 0 and 1")


def experiment_of(agent: Agent) -> Experiment:
    return agent._experiment


def warn_of_findings(agent: Agent, context: np.ndarray) -> None:
    """Raise the warnings that a report at this context would."""
    with agent._lock:
        findings = outlook_of(agent._experiment).findings(context)
    agent._warn(findings)
