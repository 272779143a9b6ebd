"""Many runs of one problem, as a dataset."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from bayesband import policies
from bayesband.agent import Agent, checks, learner_of, warn_of_findings
from bayesband.blas import one_blas_thread
from bayesband.errors import BayesbandError, InferenceWarning
from bayesband.inference.engines import Engine, choose_engine, make_posterior
from bayesband.inference.stream import Seed, Stream, entropy_of
from bayesband.information.stopping import StoppingRule
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit, problem_of
from bayesband.simulation.compiled import Compiled
from bayesband.simulation.facts import problem_facts
from bayesband.simulation.plan import CURVES, RATIO, TOTALS, Plan, Results
from bayesband.simulation.progress import progress
from bayesband.simulation.workers import play_all
from bayesband.simulation.world import AGENT, CONTEXTS, FACTS, ContextSource, Reference, Truths


def simulate(
    start: Bandit | Agent,
    horizon: int,
    runs: int,
    *,
    policy: str | policies.Policy | None = None,
    inference: str | Engine | None = None,
    truth: Bandit | dict[str, Any] | None = None,
    information: bool = True,
    contexts: Any = None,
    batch_size: int = 1,
    delay: int = 0,
    stop: StoppingRule | None = None,
    record: int | None = None,
    seed: Seed = None,
    workers: int | None = None,
    executor: Any = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Play independent runs, each against its own true parameters.

    One seed gives one result whatever the workers. Under one seed, all policies, engines and kinds of
    feedback face the same truths.

    Parameters
    ----------
    start
        A bandit, or an agent whose posterior serves as the prior. The agent is left as it was.
    horizon, runs
        The rounds in a run, and the number of runs.
    policy, inference
        As for `Agent`. They default to the agent's own.
    truth
        By default each run draws its parameters from the prior. Or another bandit to draw them from, or
        fixed values by name.
    information
        Also record Δ_t, I_t, Γ_t and H_t. This usually takes most of the time.
    contexts
        A table whose rows are drawn at random, or a function from a NumPy generator to one context.
    batch_size, delay
        The agent learns only at the start of each batch, and only of pulls at least `delay` rounds old.
    stop
        A rule to look at before each batch. A run goes on after it is met, so its regret stays comparable.
    record
        Keep at most this many rounds, spaced geometrically. The regrets and the gain are then sums since the
        last kept round, and the ratio is a mean, so totals stay exact.
    seed
        An integer or a NumPy generator.
    workers
        Threads for a compiled loop (by default, one for each core), or processes for the general loop (by
        default, none).
    executor
        A ``concurrent.futures`` executor or a Dask ``Client``, in place of `workers`.
    progressbar
        Show progress in a terminal or a notebook.

    Returns
    -------
    xarray.Dataset
        ``action`` and ``regret`` over ``(run, round)``; with `information`, also ``expected_regret``,
        ``gain``, ``ratio`` and ``entropy``. With `stop`: ``stop_round`` (NaN if the rule was never met),
        ``stop_action`` and ``stop_correct``. The other variables over ``run`` are for `check_bound`.
    """
    runs = whole_number("runs", runs, 1)
    workers = None if workers is None else whole_number("workers", workers, 1)
    options: dict[str, Any] = {
        "batch_size": batch_size,
        "delay": delay,
        "stop": stop,
        "record": record,
        "seed": seed,
    }
    simulation = Simulation(start, horizon, runs, policy, inference, truth, information, contexts, **options)
    simulation.warn_of_the_start(start)
    with progress("Simulating", runs, progressbar) as advance:
        dataset = simulation.play(range(runs), workers, executor, advance)
    if troubles := [text for text in dataset["warning"].values if text]:
        warnings.warn(f"in {len(troubles)} of {runs} runs, {troubles[0]}", InferenceWarning, stacklevel=2)
    return dataset


def recorded_rounds(horizon: int, record: int | None) -> np.ndarray:
    if record is None or record >= horizon:
        return np.arange(1, horizon + 1)
    # Each kept round is at least one past the last, so none of the early ones is wasted on a repeat.
    steps = np.arange(record)
    ends = np.maximum(np.rint(np.geomspace(1, horizon, record)).astype(np.int64), steps + 1)
    return np.unique(np.minimum(ends, horizon))


def _beginning(start: Bandit | Agent) -> tuple:
    """The policy, the engine, its state, the distinct history, the rounds played and each arm's pulls."""
    if not isinstance(start, Agent):
        problem = problem_of(start)
        return (
            "thompson",
            "auto",
            None,
            problem.no_rows,
            int(problem.evidence.pulls.sum()),
            problem.evidence.pulls,
        )
    learner = learner_of(start)
    with learner.lock:
        history, state = learner.history, learner.posterior.state()
        seen = history.everything().rows().distinct()
        return learner.policy, learner.engine, state, seen, history.played(), history.pulls()


class Simulation:
    """A checked request. Any range of its runs can be played, and gives what it would in the whole."""

    def __init__(
        self,
        start: Bandit | Agent,
        horizon: int,
        most_runs: int,
        policy: Any = None,
        inference: Any = None,
        truth: Any = None,
        information: bool = True,
        contexts: Any = None,
        *,
        batch_size: int = 1,
        delay: int = 0,
        stop: StoppingRule | None = None,
        record: int | None = None,
        seed: Seed = None,
    ) -> None:
        bandit = start.bandit if isinstance(start, Agent) else start
        problem, horizon = problem_of(bandit), whole_number("horizon", horizon, 1)
        record = None if record is None else whole_number("record", record, 2)
        each_round = (8 * len(CURVES) if information else 8) + (
            4 if problem.actions.single else len(problem.arms)
        )
        each_run = each_round * min(record or horizon, horizon) + 8 * problem.parameters.size + 400
        require_memory(
            most_runs * each_run, "the result", "use fewer runs, or keep fewer rounds with record=1000"
        )
        problem.require_pull()
        if stop is not None and not isinstance(stop, StoppingRule):
            raise BayesbandError("stop= takes a rule, such as bb.StoppingRule(prob_best=0.95)")
        if stop is not None and (problem.contexts.size or not problem.actions.listed):
            raise BayesbandError(
                "stop= needs one best action to find: no contexts, and actions few enough to list"
            )

        own_policy, own_engine, state, history, played, pulls = _beginning(start)
        engine, self._inference = choose_engine(problem, own_engine if inference is None else inference)
        entropy = entropy_of(seed)
        batch_size, delay = whole_number("batch_size", batch_size, 1), whole_number("delay", delay, 0)
        self._reference = Reference(problem, history, entropy)
        self._truths = Truths(truth, bandit, self._reference, entropy)
        source = ContextSource(problem, contexts)
        self._contexts, self._chances = source.distribution(problem, Stream(entropy, CONTEXTS).rng)
        policy = policies.make_policy(own_policy if policy is None else policy)
        informed = (
            history.size
            or problem.evidence.rows.size
            or problem.evidence.terms
            or problem.evidence.potentials
        )
        if engine != own_engine or not informed:
            state = None
        with one_blas_thread():
            if state is None and (informed or self._inference.exact):
                stream = Stream(entropy, AGENT)
                posterior = make_posterior(problem, engine, stream)
                posterior.update(history, stream)
                state = posterior.state()
            self._reference.posterior.require_finite_mean(self._contexts[:1])
        ends = recorded_rounds(horizon, record)
        self.plan = Plan(
            bandit,
            self._truths.bandit,
            engine,
            state,
            played,
            policy,
            source,
            ends,
            bool(information),
            batch_size,
            delay,
            stop,
            pulls,
            entropy,
        )

    def warn_of_the_start(self, start: Bandit | Agent) -> None:
        """A forecast is no better than the posterior that it starts from."""
        if isinstance(start, Agent):
            return warn_of_findings(start, self._contexts[:1])
        posterior, stream = self._reference.posterior, Stream(self.plan.entropy, FACTS, 1)
        rows = posterior.problem.evidence.rows.distinct()
        findings = checks.of_the_fit(posterior, rows, self._inference.exact, stream)
        for finding in findings + checks.of_the_mean(posterior, rows, self._contexts[:1], None, stream):
            warnings.warn(finding.message, finding.category, stacklevel=3)

    @property
    def is_compiled(self) -> bool:
        return Compiled(self.plan, self._contexts).usable

    def play(
        self, runs: range, workers: int | None = 1, executor: Any = None, advance: Any = id
    ) -> xr.Dataset:
        plan = self.plan
        with one_blas_thread():
            facts = problem_facts(
                self._reference, plan.contexts, self._contexts, self._chances, plan.horizon, plan.entropy
            )
            results = play_all(plan, self._contexts, runs, self._truths.of(runs), workers, executor, advance)
        facts |= {
            "horizon": plan.horizon,
            "recorded": len(plan.ends),
            "policy": policies.describe(plan.policy),
            "inference": self._inference.method,
            "exact": self._inference.with_reward(problem_of(plan.bandit)).exact,
            "truth": self._truths.source,
            "batch_size": plan.batch_size,
            "delay": plan.delay,
        }
        return _as_dataset(plan, runs, results, facts)


def _as_dataset(plan: Plan, runs: range, results: Results, facts: dict[str, Any]) -> xr.Dataset:
    labels = np.array([str(label) for label in problem_of(plan.bandit).arms.values], object)
    totals = dict(zip(TOTALS, results.totals.T, strict=True))
    variables: dict[str, Any] = {
        "action": (("run", "round", "position")[: results.actions.ndim], results.actions)
    }
    if plan.information:
        results.curves[RATIO] /= np.diff(plan.ends, prepend=0)
    variables |= {
        name: (("run", "round"), curve) for name, curve in zip(CURVES, results.curves, strict=False)
    }
    variables["arm_label"] = ("run", "position"), np.tile(labels, (len(runs), 1))
    if plan.information:
        variables["final_entropy"] = "run", totals["final_entropy"]
        variables["entropy_drop"] = "run", np.where(totals["unresolved"] > 0, np.nan, totals["entropy_drop"])
    if plan.stop:
        variables["stop_round"] = "run", totals["stop_round"]
        variables["stop_action"] = "run", totals["stop_action"].astype(np.int32)
        variables["stop_correct"] = (
            "run",
            np.where(np.isnan(totals["stop_round"]), np.nan, totals["stop_correct"]),
        )
    variables["warning"] = "run", results.troubles
    for name, value in facts.items():
        variables[name] = "run", np.full(len(runs), value, object if isinstance(value, str) else None)
    return xr.Dataset(
        variables, {"run": np.array(runs), "round": plan.ends, "position": np.arange(len(labels))}
    )
