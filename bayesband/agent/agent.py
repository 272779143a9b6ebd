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

from bayesband import policies
from bayesband.agent import checks, logs, storage
from bayesband.agent.export import Export
from bayesband.agent.learner import Learner
from bayesband.errors import BayesbandError, DataError
from bayesband.inference.engines import Engine
from bayesband.inference.posterior import Inference
from bayesband.inference.stream import Seed, entropy_of
from bayesband.information.dataset import as_dataset, by_round, set_labels
from bayesband.information.stopping import Decision, StoppingRule, decide
from bayesband.information.summary import summary_frame
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit
from bayesband.model.draws import log_prior_group
from bayesband.model.stacks import inference_data
from bayesband.policies.simple import Thompson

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
    """

    def __init__(
        self,
        bandit: Bandit,
        policy: str | policies.Policy = "thompson",
        inference: str | Engine = "auto",
        seed: Seed = None,
    ) -> None:
        self._adopt(Learner(bandit, policy, inference, entropy_of(seed), seeded=seed is not None), set())
        self._warn()

    def _adopt(self, learner: Learner, warned: set[str]) -> None:
        self._learner, self._problem, self._warned = learner, learner.problem, warned
        problem, self._lock = learner.problem, learner.lock
        # What the common case, one arm and one number, needs at hand.
        self._labels = problem.arms.values
        self._nothing = None if problem.contexts.data else problem.contexts.nothing
        self._draws_directly = type(learner.policy) is Thompson and problem.actions.single
        self._limits = {} if problem.evidence.no_pull else problem.reader.scalar_limits()

    @property
    def bandit(self) -> Bandit:
        """The problem."""
        return self._learner.bandit

    @property
    def policy(self) -> policies.Policy:
        """The policy, as an object that `Agent` and `simulate` take."""
        return self._learner.policy

    @property
    def inference(self) -> Inference:
        """How the posterior is computed: ``.method``, ``.exact`` and ``.reason``."""
        return self._learner.inference.with_reward(self._problem)

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round."""
        with self._lock:
            return self._learner.history.frame()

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
        """
        nothing = self._nothing if context is None else None
        contexts, several = self._problem.contexts.read(context) if nothing is None else (nothing, False)
        if self._draws_directly and n is None and among is None and not (several or with_probability):
            with self._lock:
                return self._labels[self._learner.posterior.draw_best(contexts, self._learner.stream)]
        count = whole_number("n", n, 0) if n is not None else len(contexts)
        if several and count != len(contexts):
            raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
        require_memory(40 * count, f"{count:,} choices", "ask for fewer at a time")
        items = self._items(among)
        with self._lock:
            chosen, chances = self._learner.choose(contexts, items, count, with_probability)
        labels = self._problem.arms.objects if items is None else self._problem.arms.objects[items]
        found = (
            [tuple(labels[mask]) for mask in chosen]
            if chosen.ndim > 1
            else labels[chosen.astype(int)].tolist()
        )
        if n is None and not several:
            return (found[0], float(chances[0])) if with_probability else found[0]
        return (found, chances) if with_probability else found

    def _items(self, among: Iterable | None) -> np.ndarray | None:
        if among is None:
            return None
        arms = self._problem.arms
        given = (
            [among]
            if arms.find(among) is not None or isinstance(among, str) or not np.iterable(among)
            else among
        )
        items = np.unique([arms.position(label, " in among=") for label in given])
        if not len(items):
            raise DataError("among= is empty; leave at least one arm open")
        return items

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
        """
        try:
            position, low, high, whole = self._limits[arm]
            plain = trials is None and isinstance(outcome, _NUMBERS) and low <= outcome <= high
            plain = plain and (outcome % 1 == 0 if whole else outcome - outcome == 0)
        except (KeyError, TypeError):
            plain = False
        if not plain:
            self._problem.require_pull()
            seen = self._problem.reader.read(arm, outcome, trials, context)
            with self._lock:
                self._learner.add(seen)
            return self._warn()
        flat = (
            self._nothing
            if context is None and self._nothing is not None
            else self._problem.contexts.one(context)
        )
        with self._lock:
            self._learner.add_pull(position, float(outcome), flat)
        if self._learner.posterior.trouble and "engine" not in self._warned:
            self._warn()

    def _warn(self, findings: Iterable[checks.Finding] = ()) -> None:
        """Raise one warning for each check that fails, the first time that it does."""
        for finding in (*findings, *checks.of_the_engine(self._learner.posterior.trouble)):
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
        """
        columns = {"arm": arm, "outcome": outcome, "trials": trials, "weight": weight}
        rows = {"blank": blank, "decimal": decimal, "totals": totals, "cumulative": cumulative}
        read = logs.read_for(self._problem, log, **columns, **rows, sheet=sheet, encoding=encoding)
        logs.add_log(self._learner, read, seen)
        self._warn()

    def allocation(self, *, among: Iterable | None = None, context: Any = None) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws.
        """
        (contexts, several), items = self._problem.contexts.read(context), self._items(among)
        shares = np.zeros((len(contexts), len(self._labels)))
        with self._lock:
            for row, flat in zip(shares, contexts, strict=True):
                row[slice(None) if items is None else items] = self._learner.shares(flat[None], items)
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation")
        return found if several else found.isel(round=0, drop=True)

    def information(self, *, context: Any = None) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done."""
        contexts, several = self._problem.contexts.read(context)
        learner, parts, findings = self._learner, [], []
        with self._lock:
            for flat in contexts[:, None]:
                allocation = None if type(learner.policy) is Thompson else learner.consider(flat, None)[1]
                assessment = learner.best_assessment(flat)
                parts.append(as_dataset(self._problem, assessment, allocation))
                findings += learner.findings(flat, assessment)
        self._warn(findings)
        return by_round(parts, several)

    def summary(self, *, context: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`.

        Under an approximate engine, ``allocation`` comes from the draws that the agent acts on, and the other
        columns from more draws, so Thompson sampling's differs from ``prob_best`` by Monte Carlo error.
        """
        if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
            raise BayesbandError(f"prob={prob!r} must be between 0 and 1")
        contexts, several = self._problem.contexts.read(context)
        learner, frames, findings = self._learner, [], []
        with self._lock:
            pulls = learner.history.pulls()
            for flat in contexts[:, None]:
                assessment = learner.best_assessment(flat)
                frames.append(summary_frame(self._problem, assessment, pulls, learner.shares(flat), prob))
                findings += learner.findings(flat, assessment)
        self._warn(findings)
        return pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]

    def should_stop(self, rule: StoppingRule, *, context: Any = None) -> Decision:
        """Whether `rule` says to end the experiment now, on which arm, and why.

        It never stops on an arm that has no pulls while others have some: that lead rests on the prior alone.
        Nor on one with no pulls in this context, unless the model shares what it learns across contexts.
        The decision's ``warnings`` list what else is in doubt.
        """
        if not isinstance(rule, StoppingRule):
            raise BayesbandError("should_stop takes a rule, such as bb.StoppingRule(prob_best=0.95)")
        learner, flat = self._learner, self._problem.contexts.one(context)
        with self._lock:
            assessment = learner.best_assessment(flat)
            sets = assessment.sets
            labels = list(self._labels) if sets is None else set_labels(self._problem, sets)
            pulls = learner.history.pulls() if self._problem.feedback == "bandit" else None
            objection = functools.partial(learner.objection, assessment=assessment, context=flat)
            decision = decide(rule, assessment, labels, pulls, objection, learner.reporting(1))
            findings = learner.findings(flat, assessment)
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
        """
        draws, chains = whole_number("draws", draws, 1), whole_number("chains", chains, 1)
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._lock:
            stream = self._learner.reporting(2)
            theta, statistics = self._learner.posterior.chains(chains, draws, stream)
            seen = self._learner.history.everything()
            findings = self._learner.findings(None)
        self._warn(findings)
        export = Export(self._problem, theta, seen)
        groups = export.usual_groups(statistics, self._learner.inference.method)
        if log_prior:
            groups["log_prior"] = log_prior_group(self._problem, theta)
        if log_likelihood:
            groups["log_likelihood"] = export.log_likelihood()
        if posterior_predictive:
            groups["posterior_predictive"] = export.replicates(stream.rng)
        return inference_data({name: group for name, group in groups.items() if group.data_vars})

    def save(self, path: str | os.PathLike) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data only, and not the model."""
        with self._lock:
            storage.save(self._learner, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        bandit: Bandit,
        *,
        policy: str | policies.Policy | None = None,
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
        """
        agent = cls.__new__(cls)
        learner = storage.load(path, bandit, policy, replay, seed)
        agent._adopt(learner, {"engine"} if learner.posterior.trouble and not replay else set())
        agent._warn()
        return agent

    def __getstate__(self) -> tuple[Learner, set[str]]:
        return self._learner, self._warned

    def __setstate__(self, state: tuple[Learner, set[str]]) -> None:
        self._adopt(*state)

    def __copy__(self) -> Self:
        """A copy that shared the posterior would change with the original."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        with self._lock:
            pulls = int(self._learner.history.pulls().sum())
        return (
            f"<Agent: {policies.describe(self._learner.policy)} policy; {self._learner.inference.method} inference; "
            f"{len(self._labels)} arms; {pulls:,} pulls>"
        )


def learner_of(agent: Agent) -> Learner:
    return agent._learner


def warn_of_findings(agent: Agent, context: np.ndarray) -> None:
    """Raise the warnings that a report at this context would."""
    with agent._lock:
        findings = agent._learner.findings(context)
    agent._warn(findings)
