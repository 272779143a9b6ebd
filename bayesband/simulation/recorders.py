"""What is measured in a run: its regret, its information, and the ratio's ceiling."""

import bisect
from typing import Any, NamedTuple

import numpy as np

from bayesband.agent.learner import Learner
from bayesband.core.actions import Listed
from bayesband.core.events import Event
from bayesband.core.finding import as_text
from bayesband.core.posterior import Posterior
from bayesband.information import jackknife
from bayesband.information.assess import assess
from bayesband.information.assessment import Assessment
from bayesband.information.hellinger import hellinger_term
from bayesband.information.ratio import information_ratio, is_above_ceiling, ratio_ceiling
from bayesband.information.sampled import estimator
from bayesband.numerics.stream import Stream
from bayesband.posteriors.engines import make_posterior
from bayesband.simulation.delay import Tally
from bayesband.simulation.plan import Plan
from bayesband.simulation.world import World


class Run(NamedTuple):
    """What a recorder may look at, and the stream for whatever it draws."""

    plan: Plan
    world: World
    learner: Learner
    tally: Tally
    measuring: Stream

    def first_posterior(self) -> Posterior:
        """For a recorder to update by itself: the learner's, or the reference engine's."""
        if self.plan.is_its_own_reference:
            return self.learner.posterior.copy()
        reference = self.plan.measuring
        return make_posterior(
            self.learner.posterior.model, reference.engine, self.measuring, reference.start.state
        )


class Regret:
    """The last action of each span of rounds, and the sum of its regrets, μ_A* - μ_A_t."""

    def __init__(self, run: Run) -> None:
        self._world = run.world
        self._learner = run.learner
        self._ends = run.plan.ends.tolist()
        self._actions: list[Any] = [-1] * len(self._ends)
        self._regret = np.zeros(len(self._ends))

    def record(self, t: int, event: Event) -> None:
        span = bisect.bisect(self._ends, t)
        self._actions[span] = event.action
        self._regret[span] += self._world.regret(event.action)

    def results(self) -> dict[str, Any]:
        actions = np.array(self._actions)
        return {
            "action": actions.astype(np.int32) if actions.dtype.kind == "i" else actions,
            "regret": self._regret,
            "warning": as_text(self._learner.posterior.findings),
        }


class Information:
    """Δ_t, I_t, Γ_t and H_t, under the allocation that acts and given *every* earlier outcome.

    Over a span of rounds, Δ_t and I_t are summed, Γ_t is averaged, and H_t is the last one.

    With batches, delays or a reference engine, this keeps a posterior of its own. The entropy's drop is
    H_1 - H_T+1; with contexts it is the sum of each round's own drop, at that round's context.
    """

    def __init__(self, run: Run) -> None:
        self._learner = run.learner
        self._measuring = run.measuring
        self._has_contexts = run.learner.posterior.model.traits.has_contexts
        self._is_apart = run.plan.measures_apart
        self._posterior = run.first_posterior() if self._is_apart else run.learner.posterior
        self._ends = run.plan.ends.tolist()
        self._regret, self._gain, self._ratio, self._entropy = np.zeros((4, len(self._ends)))
        self._hellinger = np.zeros(len(self._ends)) if run.plan.has_hellinger_term else None
        self._drop = 0.0
        self._has_begun = False

    def record(self, t: int, event: Event) -> None:
        if self._has_begun:
            self._after_learning()
        self._has_begun = True
        assessment, shares = self._learner.allocate(self._learner.actions, event.context)
        replicated = shares[None]
        if self._is_apart:
            assessment = self._assess(event.context, assessment.candidates)
        elif self._learner.policy.plays_prob_best:
            replicated = assessment.replicated_prob_best()

        entropy = assessment.entropy()
        regret = shares @ assessment.regret
        gain = min(estimator.policy_gain(replicated, assessment.gains(shares > 0).replicated), entropy)

        span = bisect.bisect(self._ends, t)
        self._regret[span] += regret
        self._gain[span] += gain
        self._ratio[span] += information_ratio(regret, gain)
        self._entropy[span] = entropy
        if self._hellinger is not None:
            covariance = assessment.replicated_own_covariance()[0]
            self._hellinger[span] += hellinger_term(assessment.prob_best, shares, assessment.mean, covariance)
        if t == 0 and not assessment.resolves_entropy():
            self._drop = np.nan
        self._before_learning(t, event, entropy)

    def _after_learning(self) -> None:
        if self._has_contexts:
            self._note_the_drop()

    def _before_learning(self, t: int, event: Event, entropy: float) -> None:
        if t == 0 or self._has_contexts:
            self._context = event.context
            self._entropy_before = entropy
        if self._is_apart:
            self._posterior.observe(event, self._measuring)

    def results(self) -> dict[str, Any]:
        final_entropy = self._note_the_drop() if self._has_begun else np.nan
        return {
            "expected_regret": self._regret,
            "gain": self._gain,
            "ratio": self._ratio / np.diff(self._ends, prepend=0),
            "entropy": self._entropy,
            "final_entropy": final_entropy,
            "entropy_drop": self._drop,
            "warning": as_text(self._learner.posterior.findings + self._posterior.findings),
        } | ({} if self._hellinger is None else {"hellinger_term": self._hellinger})

    def _note_the_drop(self) -> float:
        after = self._assess(self._context).entropy()
        self._drop += self._entropy_before - after
        return after

    def _assess(self, context: np.ndarray, candidates: Listed | None = None) -> Assessment:
        actions = self._learner.actions
        return assess(
            self._posterior, actions, context, self._measuring, precise=False, candidates=candidates
        )


class AgeingInformation(Information):
    """Under drift or forgetting, time raises the entropy. So each round's drop is taken before time moves on."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._age = run.plan.measuring.age

    def _after_learning(self) -> None:
        """The drop is already noted."""

    def _before_learning(self, t: int, event: Event, entropy: float) -> None:
        if not self._is_apart:
            self._posterior = self._learner.posterior.copy()
        self._posterior.observe(event, self._measuring)
        self._entropy_after = self._assess(event.context).entropy()
        self._drop += entropy - self._entropy_after
        if self._is_apart:
            self._age(self._posterior, range(t, t + 1), self._measuring)

    def _note_the_drop(self) -> float:
        return self._entropy_after


class ParameterInformation:
    """As `Information`, with the gain about θ. The gain about A*, its ratio and its entropy are absent.

    The drop is that of θ's own entropy, where that has a formula.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._posterior = run.first_posterior()
        self._ends = run.plan.ends.tolist()
        self._regret, self._gain, self._ratio = np.zeros((3, len(self._ends)))
        self._first_entropy = self._posterior.entropy()

    def record(self, t: int, event: Event) -> None:
        plan, _, learner, _, measuring = self._run
        assessment, shares = learner.allocate(learner.actions, event.context)
        over_all_draws = None
        if plan.measures_apart:
            options: Any = {"candidates": assessment.candidates, "draws": learner.draws}
            assessment = assess(
                self._posterior, learner.actions, event.context, measuring, precise=False, **options
            )
        elif learner.policy.plays_prob_best:
            over_all_draws = assessment.replicated_thompson_regret()
        regret = shares @ assessment.regret if over_all_draws is None else over_all_draws[0]
        gain = assessment.parameter_gain(shares).value
        if plan.measures_apart:
            self._posterior.observe(event, measuring)
            plan.measuring.age(self._posterior, range(t, t + 1), measuring)

        span = bisect.bisect(self._ends, t)
        self._regret[span] += regret
        self._gain[span] += gain
        self._ratio[span] += np.nan if np.isnan(gain) else information_ratio(regret, gain)

    def results(self) -> dict[str, Any]:
        plan = self._run.plan
        last = self._posterior if plan.measures_apart else self._run.learner.posterior
        return {
            "expected_regret": self._regret,
            "parameter_gain": self._gain,
            "parameter_ratio": self._ratio / np.diff(self._ends, prepend=0),
            "parameter_entropy_drop": np.nan
            if plan.measuring.posterior_ages
            else self._first_entropy - last.entropy(),
            **{name: np.full(len(self._ends), np.nan) for name in ("gain", "ratio", "entropy")},
            "final_entropy": np.nan,
            "entropy_drop": np.nan,
        }


class Ceiling:
    """C_t, as a mean over each span; how many rounds had Γ_t above it by over four errors; and the first of those."""

    def __init__(self, run: Run) -> None:
        self._learner = run.learner
        self._ends = run.plan.ends.tolist()
        self._ceiling = np.zeros(len(self._ends))
        self._above: list[int] = []

    def record(self, t: int, event: Event) -> None:
        assessment, shares = self._learner.allocate(self._learner.actions, event.context)
        sign = self._learner.posterior.model.sign
        alphas = assessment.replicated_prob_best()
        covariances = assessment.replicated_own_covariance()
        ceiling = ratio_ceiling(alphas[0], assessment.mean, covariances[0], sign)
        self._ceiling[bisect.bisect(self._ends, t)] += ceiling

        regret = shares @ assessment.regret
        gains = assessment.gains(shares > 0)
        replicated = alphas if self._learner.policy.plays_prob_best else shares[None]
        gain = estimator.policy_gain(replicated, gains.replicated)
        if not is_above_ceiling(regret, gain, ceiling, 0.0):
            return
        ceilings = [
            ratio_ceiling(a, assessment.mean, c, sign) for a, c in zip(alphas, covariances, strict=True)
        ]
        regrets = (replicated * assessment.replicated_regret()).sum(axis=1)
        excess = regrets**2 - ceilings * (replicated * gains.replicated).sum(axis=1)
        error = np.hypot(jackknife.standard_error(excess), ceiling * np.sqrt(shares**2 @ gains.variance))
        if is_above_ceiling(regret, gain, ceiling, float(error)):
            self._above.append(t + 1)

    def results(self) -> dict[str, Any]:
        return {
            "ceiling": self._ceiling / np.diff(self._ends, prepend=0),
            "above_ceiling": float(len(self._above)),
            "first_above_ceiling": float(self._above[0]) if self._above else np.nan,
        }
