"""The agent, as users call it."""

import copy
import dataclasses
import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent import checks, logs, storage
from bayesband.agent.experiment import Experiment
from bayesband.agent.export import Export
from bayesband.core.actions import Actions
from bayesband.core.events import Event
from bayesband.core.policy import Policy
from bayesband.core.stream import Seed, root_seed
from bayesband.errors import BayesbandError, DataError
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
    ) -> None:
        self._adopt(Experiment(bandit, policy, inference, root_seed(seed), seeded=seed is not None), set())
        self._warn()

    def _adopt(self, experiment: Experiment, warned: set[str]) -> None:
        self._experiment = experiment
        self._learner = experiment.learner
        self._problem = problem = experiment.problem
        self._lock = experiment.lock
        self._warned = warned
        # What the common case, one arm and one number, needs at hand.
        self._no_context = None if problem.contexts.data else problem.contexts.nothing
        self._limits = {} if problem.evidence.no_pull else problem.reader.scalar_limits()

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
        return self._experiment.inference.with_reward(self._problem)

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round."""
        with self._lock:
            return self._experiment.history.frame()

    def choose(
        self,
        n: int | None = None,
        *,
        among: Iterable | None = None,
        context: Any = None,
        with_probability: bool = False,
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

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
        >>> agent.update(["A", "B", "C"], [10, 90, 50], trials=100)
        >>> agent.choose(), agent.choose(2, among=["A", "C"])
        ('B', ['C', 'C'])
        """
        problem = self._problem
        contexts = self._no_context
        several = False
        if context is not None or contexts is None:
            contexts, several = problem.contexts.read(context)
        if n is None and among is None and not (several or with_probability):
            with self._lock:
                choice = self._learner.choose(contexts)
            return problem.actions.label(choice.action, problem.arms)
        count = len(contexts) if n is None else whole_number("n", n, 0)
        if several and count != len(contexts):
            raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
        labels, chances = self._choose_many(self._open_actions(among), contexts, count, with_probability)
        if n is None and not several:
            return (labels[0], float(chances[0])) if with_probability else labels[0]
        return (labels, chances) if with_probability else labels

    def _choose_many(
        self, actions: Actions, contexts: np.ndarray, count: int, with_chances: bool
    ) -> tuple[list, np.ndarray]:
        require_memory(40 * count, f"{count:,} choices", "ask for fewer at a time")
        chances = np.empty(0)
        if not count:
            return [], chances
        with self._lock:
            if with_chances:
                chosen, chances = self._experiment.choose_with_chances(actions, contexts, count)
            else:
                chosen = self._learner.policy.choose_many(self._learner, actions, contexts, count)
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

    def update(self, arm: Any, outcome: Any, *, trials: Any = None, context: Any = None) -> None:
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

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()["pulls"].tolist()
        [1001, 1000]
        """
        try:
            position, low, high, whole = self._limits[arm]
            is_plain = trials is None and isinstance(outcome, _NUMBERS) and low <= outcome <= high
            is_plain = is_plain and (outcome % 1 == 0 if whole else outcome - outcome == 0)
        except (KeyError, TypeError):
            is_plain = False
        if not is_plain:
            self._problem.require_pull()
            events = self._problem.reader.read(arm, outcome, trials, context)
            with self._lock:
                self._experiment.add(events)
            return self._warn()
        flat = self._no_context
        if context is not None or flat is None:
            flat = self._problem.contexts.one(context)
        with self._lock:
            self._experiment.add_event(Event(position, flat, (position,), ((float(outcome),),)))
        if self._learner.posterior.warning and "engine" not in self._warned:
            self._warn()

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
        seen: Literal["error", "skip", "keep"] = "error",
        sheet: str | int | None = None,
        encoding: str | None = None,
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
            ``"skip"`` takes the log as the whole history, and adds only what the agent lacks.
            ``"keep"`` adds every row. By default, a log that seems to repeat the history is refused.
        sheet
            The sheet of a workbook that has several.
        encoding
            That of a text file which is not UTF-8, such as ``"cp1252"``.

        Warns
        -----
        DataWarning
            If an id repeats, labels look alike, or there are no rows.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update_from_log(pd.DataFrame({"variant": ["A", "B"], "visitors": [900, 950], "orders": [31, 47]}))
        >>> agent.history["trials"].tolist()
        [900, 950]
        """
        columns = {"arm": arm, "outcome": outcome, "trials": trials, "weight": weight}
        rows = {"blank": blank, "decimal": decimal, "totals": totals, "cumulative": cumulative}
        read = logs.read_for(self._problem, log, **columns, **rows, sheet=sheet, encoding=encoding)
        logs.add_log(self._experiment, read, seen)
        self._warn()

    def allocation(self, *, among: Iterable | None = None, context: Any = None) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.allocation().values.round(3)
        array([0.667, 0.333])
        """
        contexts, several = self._problem.contexts.read(context)
        actions = self._open_actions(among)
        shares = np.zeros((len(contexts), len(self._problem.arms)))
        with self._lock:
            for row, flat in zip(shares, contexts, strict=True):
                row[:] = self._experiment.inclusion(actions, flat[None])
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation")
        return found if several else found.isel(round=0, drop=True)

    def information(self, *, context: Any = None) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> found = agent.information()
        >>> print(f"Δ = {found.expected_regret:.4f}, I = {found.gain:.4f}, Γ = {found.ratio:.3f}")
        Δ = 0.1667, I = 0.0566, Γ = 0.490
        """
        contexts, several = self._problem.contexts.read(context)
        experiment = self._experiment
        parts = []
        findings = []
        with self._lock:
            for flat in contexts[:, None]:
                allocation = None
                if not self._learner.policy.plays_prob_best:
                    allocation = self._learner.allocate(self._problem.actions, flat).shares
                assessment = experiment.best_assessment(flat)
                parts.append(as_dataset(self._problem, assessment, allocation))
                findings += experiment.findings(flat, assessment)
        self._warn(findings)
        return by_round(parts, several)

    def summary(self, *, context: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`.

        Under an approximate engine, ``allocation`` comes from the draws that the agent acts on, and the other
        columns from more draws, so Thompson sampling's differs from ``prob_best`` by Monte Carlo error.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()[["mean", "prob_best"]].round(3).to_dict("list")
        {'mean': [0.031, 0.046], 'prob_best': [0.039, 0.961]}
        """
        if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
            raise BayesbandError(f"prob={prob!r} must be between 0 and 1")
        contexts, several = self._problem.contexts.read(context)
        experiment = self._experiment
        frames = []
        findings = []
        with self._lock:
            pulls = experiment.history.pulls()
            for flat in contexts[:, None]:
                assessment = experiment.best_assessment(flat)
                frames.append(
                    summary_frame(
                        self._problem,
                        assessment,
                        pulls,
                        experiment.inclusion(self._problem.actions, flat),
                        prob,
                    )
                )
                findings += experiment.findings(flat, assessment)
        self._warn(findings)
        return pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]

    def should_stop(self, rule: StoppingRule, *, context: Any = None) -> Decision:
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
        flat = self._problem.contexts.one(context)
        with self._lock:
            assessment = experiment.best_assessment(flat)
            labels = assessment.actions.labels(assessment.candidates.every, self._problem.arms)
            pulls = experiment.history.pulls() if self._problem.actions.is_one_pull else None
            objection = functools.partial(experiment.objection, assessment=assessment, context=flat)
            decision = decide(rule, assessment, labels, pulls, objection, experiment.reporting(1))
            findings = experiment.findings(flat, assessment)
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
        that R-hat and the effective sample size expose a collapse.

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
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._lock:
            stream = self._experiment.reporting(2)
            theta, statistics = self._experiment.posterior.chains(chains, draws, stream)
            seen = self._experiment.history.everything()
            findings = self._experiment.findings(None)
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


def experiment_of(agent: Agent) -> Experiment:
    return agent._experiment


def warn_of_findings(agent: Agent, context: np.ndarray) -> None:
    """Raise the warnings that a report at this context would."""
    with agent._lock:
        findings = agent._experiment.findings(context)
    agent._warn(findings)
