"""The arguments of `simulate`, checked and made into a `Plan`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import xarray as xr

from bayesband.agent.agent import Agent, warn_of_findings
from bayesband.bounds.constants.gather import problem_facts
from bayesband.bounds.constants.prior import Prior
from bayesband.bounds.constants.setting import Setting
from bayesband.core.finding import Finding, warn
from bayesband.core.labels import listed
from bayesband.diagnostics.start import of_the_means, of_the_observed
from bayesband.errors import BayesbandError, LimitError
from bayesband.history.rewards import observed_outcomes, outcomes_in
from bayesband.information.assess import assess, draws_in_a_run
from bayesband.information.constraints import limits_of, read_constraints
from bayesband.information.means import DRAWS_AT_A_LOOK
from bayesband.information.stopping import StoppingRule, read_rule
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.problem import Problem
from bayesband.numerics.blas import one_blas_thread
from bayesband.numerics.stream import Seed, Stream, root_seed
from bayesband.policies.base import strategy_of
from bayesband.policies.catalogue import make_policy
from bayesband.policies.ids import IDS, VarianceIDS
from bayesband.posteriors.engines import SMC, Engine, choose_engine
from bayesband.posteriors.reference import Reference, best_engine
from bayesband.simulation import protocol
from bayesband.simulation.contexts import GENERATED, ContextSource
from bayesband.simulation.dataset import as_dataset
from bayesband.simulation.pace import pace_of
from bayesband.simulation.plan import Plan, Results
from bayesband.simulation.progress import progress
from bayesband.simulation.run import Player
from bayesband.simulation.schedule import Schedule
from bayesband.simulation.start import Beginning, start_of
from bayesband.simulation.streams import AGENT, CONTEXTS, FACTS, REFERENCE
from bayesband.simulation.together import outcomes
from bayesband.simulation.truths import Truths
from bayesband.simulation.workers import play_all

_MOST_ARMS_FOR_A_GAIN = 64
_CONTEXTS_TRIED = 64


class Simulation:
    """A checked request. Any range of its runs can be played, and gives what it would in the whole.

    `recorders` each make a `Recorder` from a `Run`. What they find joins the dataset. With `wanted`, a run ends at its
    stop, and gives only that: the "stop", or with it the "estimates" or the "evidence" that `Plan` describes.
    """

    def __init__(
        self,
        start: Bandit | Agent,
        horizon: int,
        most_runs: int,
        *,
        policy: Any = None,
        inference: Any = None,
        reference: Any = None,
        truth: Any = None,
        information: bool = True,
        contexts: Any = None,
        batch_size: int = 1,
        delay: int | Mapping[str, int] = 0,
        rounds_per_step: float | None = None,
        stop: StoppingRule | None = None,
        constraints: Any = None,
        record: int | None = None,
        seed: Seed = None,
        recorders: Sequence[Callable] = (),
        wanted: Literal["stop", "estimates", "evidence"] | None = None,
    ) -> None:
        bandit = start.bandit if isinstance(start, Agent) else start
        problem = problem_of(bandit)
        horizon = whole_number("horizon", horizon, 1)
        record = None if record is None else whole_number("record", record, 2)
        _require_room(problem, most_runs, min(record or horizon, horizon), information, reference is not None)
        problem.require_pull()
        control = None if stop is None else read_rule(stop, problem, "rule" if wanted else "stop=")
        constraints = read_constraints(
            getattr(start, "constraints", ()) if constraints is None else constraints
        )
        limits = limits_of(constraints, problem)
        protocol.require_fit(problem, stop, limits, wanted)
        beginning = Beginning.of(start)
        engine, self._inference = choose_engine(problem, beginning.engine if inference is None else inference)
        measuring = _reference_engine(
            problem, engine, reference, bool(constraints or (stop and stop.closes_arms))
        )
        seed = root_seed(seed)
        batch_size = whole_number("batch_size", batch_size, 1)
        delays = read_delays(problem, delay, is_timeless=not (problem.drift or beginning.half_life))
        seen, pending = outcomes_in(problem, beginning.history, beginning.played)
        self.outcomes_at_the_start = seen + pending
        protocol.require_none_pending(stop, pending)
        schedule = Schedule.of(horizon, batch_size, stop.looks if stop else None, seen, max(delays))
        if wanted and schedule.looks:
            horizon = min(horizon, schedule.looks[-1])
            schedule = schedule._replace(horizon=horizon)
        if wanted == "evidence":
            require_memory(
                50 * most_runs * schedule.number_of_looks,
                "the figures of every look",
                "use looks= or batch_size=",
            )
        self._reference = Reference(
            problem, beginning.history, Stream(seed, REFERENCE), beginning.state_under, beginning.origin
        )
        self._truths = Truths(truth, bandit, self._reference, seed, [each.name for each in constraints])
        limits_of(constraints, problem_of(self._truths.bandit), is_a_truth=True)
        drifts = problem.drift, problem_of(self._truths.bandit).drift
        pace = pace_of(rounds_per_step, *drifts, beginning.half_life, beginning.events)
        source = ContextSource(problem.round_contexts, contexts)
        self._contexts, self._chances = source.distribution(
            problem.round_contexts, Stream(seed, CONTEXTS).rng
        )
        strategy = strategy_of(make_policy(beginning.policy if policy is None else policy))
        strategy.require_fit(problem, problem.actions)
        with one_blas_thread():
            first = start_of(problem, beginning, engine, Stream(seed, AGENT), strategy.uses_rewards)
            self._reference.posterior.require_finite_mean(self._contexts[:1])
            if limits and not problem.traits.has_contexts:
                theta = self._reference.draw(DRAWS_AT_A_LOOK, Stream(seed, FACTS, 3))
                protocol.require_open_arms(
                    limits, theta, self._contexts[:1], bool(stop and not (stop.looks or seen))
                )
            measures_parameters = bool(information) and not self._resolves_the_best_action(
                Stream(seed, FACTS, 2)
            )
        if information and not measures_parameters:
            _require_enough_particles(problem, measuring or engine)
        self.plan = Plan(
            bandit=bandit,
            truth=self._truths.bandit,
            engine=engine,
            start=first,
            policy=strategy,
            contexts=source,
            ends=recorded_rounds(horizon, record),
            information=bool(information),
            schedule=schedule,
            delays=delays,
            stop=stop,
            constraints=constraints,
            control=control,
            seed=seed,
            recorders=tuple(recorders),
            pace=pace,
            measures_parameters=measures_parameters,
            ends_at_the_stop=bool(wanted),
            keeps_estimates=wanted == "estimates",
            keeps_evidence=wanted == "evidence",
            truths_are_from_the_prior=self._truths.source == "prior",
        )
        if measuring:
            with one_blas_thread():
                first = start_of(problem, beginning, measuring, Stream(seed, AGENT), strategy.uses_rewards)
            other = dataclasses.replace(
                self.plan, engine=measuring, start=first, pace=pace._replace(half_life=None)
            )
            self.plan = dataclasses.replace(self.plan, reference=other)

    def _resolves_the_best_action(self, stream: Stream) -> bool:
        """Whether the draws of a round can, at the start."""
        actions = self._reference.problem.actions
        if actions.size <= draws_in_a_run(len(actions.open)) / 5:
            return True
        return assess(
            self._reference.posterior, actions, self._contexts[:1], stream, precise=False
        ).resolves_entropy()

    def warn_of_the_start(self, start: Bandit | Agent) -> None:
        """A forecast is no better than the posterior that it starts from."""
        problem = self._reference.problem
        posterior = self._reference.posterior
        stream = Stream(self.plan.seed, FACTS, 1)
        warn(of_the_means(problem, posterior, self._contexts[:1], stream))
        if isinstance(start, Agent):
            warn_of_findings(start)
        else:
            warn(of_the_observed(problem, posterior, stream))

    @property
    def is_compiled(self) -> bool:
        return Player(self.plan, self._contexts).suits_threads

    @property
    def plays_together(self) -> bool:
        """Whether many runs share each call of a model that is not conjugate."""
        together = Player(self.plan, self._contexts).together
        return together is not None and together.most_runs > 1

    def play(
        self, runs: range, workers: int | None = 1, executor: Any = None, advance: Any = id
    ) -> xr.Dataset:
        plan = self.plan
        with one_blas_thread():
            facts = {"inference": self._inference.method} if plan.ends_at_the_stop else self._facts
            thetas = self._truths.of(runs)
            plans = [plan] if plan.is_its_own_reference else [plan, _for_regret_alone(plan.measuring)]
            results, *paired = (
                play_all(
                    each,
                    self._contexts,
                    runs,
                    thetas,
                    workers,
                    executor,
                    lambda done: advance(done / len(plans)),
                )
                for each in plans
            )
            if not plan.ends_at_the_stop:
                results["truth_checksum"] = self._truths.checksums(thetas, self._contexts)
        if plan.reference:
            results |= _of_the_reference(results, paired[0] if paired else results)
        exact = self._inference.with_reward(problem_of(plan.bandit)).exact
        return as_dataset(plan, runs, results, facts | {"exact": exact})

    def play_and_warn(
        self, runs: int, workers: int | None, executor: Any, progressbar: bool, whose: str = ""
    ) -> xr.Dataset:
        """From the arguments of `simulate`. `whose` follows the word "runs" in a warning."""
        workers = None if workers is None else whole_number("workers", workers, 1)
        with progress("Simulating", runs, progressbar) as advance:
            dataset = self.play(range(runs), workers, executor, advance)
        if texts := [text for text in dataset["warning"].values if text]:
            warn([Finding("inference", "runs", f"in {len(texts)} of {runs} runs{whose}, {texts[0]}")])
        return dataset

    @cached_property
    def _facts(self) -> dict[str, Any]:
        plan = self.plan
        setting = Setting(
            horizon=plan.horizon,
            sampled_contexts=GENERATED if plan.contexts.function else 0,
            is_stale=plan.is_stale,
            posterior_ages=plan.measuring.posterior_ages,
            measures_parameters=plan.measures_parameters,
            rounds_per_step=plan.pace.learner,
            rounds_per_true_step=plan.pace.truth,
            truths=self._truths,
        )
        prior = Prior(self._reference, self._contexts, Stream(plan.seed, FACTS))
        problem = problem_of(plan.bandit)
        facts = problem_facts(prior, setting, self._contexts, self._chances)
        if plan.reference:
            inference = choose_engine(problem, plan.reference.engine)[1].with_reward(problem)
            facts |= {"reference": inference.method, "exact_reference": inference.exact}
            facts["is_own_reference"] = plan.is_its_own_reference
        return (
            facts
            | problem.metric.attrs()
            | {
                "exact_gains": self._has_exact_gains(),
                "horizon": plan.horizon,
                "recorded": len(plan.ends),
                "policy": plan.policy.describe() + ", changed only at looks" * bool(plan.schedule.looks),
                "inference": self._inference.method,
                "truth": self._truths.source,
                "starts_from_data": bool(self._reference.history.size or observed_outcomes(problem)),
                "batch_size": plan.batch_size,
                "delay": plan.delay,
                "half_life": plan.pace.half_life or np.inf,
            }
        )

    def _has_exact_gains(self) -> bool:
        """Whether the policy is a kind of IDS that needs no draws for what it weighs. With draws it only nears IDS."""
        plan = self.plan
        problem = problem_of(plan.bandit)
        if not (
            isinstance(plan.policy, IDS | VarianceIDS) and plan.engine.is_exact and problem.actions.has_arms
        ):
            return False
        # If every action shows the same, then they all have one gain, and its value changes no choice.
        weighs_gains = isinstance(plan.policy, IDS) and problem.actions.name != "full"
        if weighs_gains and plan.engine.method == "quadrature" and not outcomes.are_listed(problem):
            return False
        stream = Stream(plan.seed, FACTS, 4)
        for context in self._contexts[:_CONTEXTS_TRIED, None]:
            found = assess(self._reference.posterior, problem.actions, context, stream, precise=False)
            if found.is_estimated or not found.is_complete:
                return False
            if weighs_gains and (found.gains(np.ones(len(found), bool)).variance.any() or found.is_estimated):
                return False
        return True


def _reference_engine(problem: Problem, acting: Engine, request: Any, closes_arms: bool) -> Engine | None:
    if request is None:
        return None
    if closes_arms:
        raise BayesbandError("reference= serves a bound, and no bound covers runs in which arms close")
    if not isinstance(request, str | Engine):
        raise BayesbandError(
            f'reference= takes "auto", the name of an engine or its settings; not a {type(request).__name__}'
        )
    try:
        engine = best_engine(problem) if request == "auto" else choose_engine(problem, request)[0]
    except BayesbandError as error:
        raise type(error)(f"in reference=, {error}") from None
    if acting.is_exact and not engine.is_exact:
        raise BayesbandError(
            f'the policy acts on an exact posterior, so "{engine.method}" is no reference for it. To price that '
            f'approximation, pass inference="{engine.method}" and reference="auto"'
        )
    return engine


def _of_the_reference(results: Results, paired: Results) -> Results:
    """What the runs that acted on the reference add."""
    warnings = [
        own or (other and f"under the reference, {other}")
        for own, other in zip(results["warning"], paired["warning"], strict=True)
    ]
    return {"reference_regret": paired["regret"].copy(), "warning": np.array(warnings, object)}


def _for_regret_alone(plan: Plan) -> Plan:
    return dataclasses.replace(plan, information=False, measures_parameters=False, recorders=())


def _require_room(problem: Problem, runs: int, kept: int, information: bool, has_reference: bool) -> None:
    each_round = (48 if information else 8) + 28 * has_reference + max(problem.actions.bytes_in_an_action, 4)
    each_run = each_round * kept + 8 * problem.parameters.size + 600
    require_memory(runs * each_run, "the result", "use fewer runs, or keep fewer rounds with record=1000")
    tables = sum(block.prior.nbytes for block in problem.conjugacy.blocks)
    require_memory(11 * tables, "the posteriors of a simulation", "use fewer parameters")


def _require_enough_particles(problem: Problem, engine: Engine) -> None:
    """With 120 independent arms, the usual particles make the gain a tenth too high."""
    count = min(len(problem.arms), problem.parameters.size)
    if isinstance(engine, SMC) and engine.particles is None and count > _MOST_ARMS_FOR_A_GAIN:
        raise LimitError(
            f"with {len(problem.arms):,} arms, SMC's usual number of particles would make the gain too high. Pass "
            f"information=False (--no-information) for the regret alone, or inference=bb.SMC(particles={count**2}), "
            "which is slow"
        )


def read_delays(problem: Problem, delay: Any, is_timeless: bool) -> tuple[int, ...]:
    """For each entry of a pull's outcomes."""
    spans = problem.outcomes.entry.spans
    by_name = delay if isinstance(delay, Mapping) else dict.fromkeys(spans, delay)
    if unknown := [name for name in by_name if name not in spans]:
        raise BayesbandError(f"delay= names {listed(unknown)}, but the outcomes are {listed(spans)}")
    rounds = [whole_number("delay", by_name.get(name, 0), 0) for name in spans]
    if len(set(rounds)) > 1 and not is_timeless:
        raise BayesbandError("under drift or a half-life, a simulation takes one delay for all the outcomes")
    return tuple(np.repeat(rounds, [span.stop - span.start for span in spans.values()]).tolist())


def recorded_rounds(horizon: int, record: int | None) -> np.ndarray:
    if record is None or record >= horizon:
        return np.arange(1, horizon + 1)
    # Each kept round is at least one past the last, so none of the early ones is wasted on a repeat.
    steps = np.arange(record)
    ends = np.maximum(np.rint(np.geomspace(1, horizon, record)).astype(np.int64), steps + 1)
    return np.unique(np.minimum(ends, horizon))
