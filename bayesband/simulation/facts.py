"""What `check_bound` needs to know of a problem. It derives each bound from these, and none is stored."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from bayesband.core.posterior import Population, Posterior
from bayesband.core.stream import Stream
from bayesband.information.assess import REPORT_DRAWS, assess
from bayesband.model import properties
from bayesband.model.problem import Problem
from bayesband.posteriors.conjugate import families
from bayesband.simulation.plan import Plan
from bayesband.simulation.streams import FACTS
from bayesband.simulation.truths import Reference

_MOST_CONTEXTS = 2000
_ENOUGH_RIVALS = 20


class _Spreads(NamedTuple):
    """For a Gaussian model, with the axes (context, arm): the variance of each mean, and of its noise."""

    mean: np.ndarray
    noise: np.ndarray


class _Budget(NamedTuple):
    """A bound on the information that all the rounds together can gain, its name, and how it was found."""

    value: float
    name: str
    source: str = "exact"


def problem_facts(
    reference: Reference, plan: Plan, contexts: np.ndarray, chances: np.ndarray
) -> dict[str, Any]:
    """`contexts` are the distinct ones, with their `chances`."""
    problem = reference.problem
    actions = problem.actions
    spreads = _gaussian_spreads(reference.posterior, contexts)
    sigma2, sigma2_source = _sub_gaussian(problem, contexts, spreads)
    ranks = np.minimum(properties.ranks(problem, contexts), float(actions.count))
    # Weighted by σ², so that 2·rank·σ² is the mean of Γ(x).
    weights = chances * sigma2 if 0 < chances @ sigma2 < np.inf else chances
    entropies = _Entropies(reference, Stream(plan.seed, FACTS))
    if problem.contexts.size:
        budget = _contextual_budget(problem, plan, contexts, chances, spreads, entropies)
        kind_of_contexts = "function" if plan.contexts.function else "table"
    else:
        budget = _Budget(entropies(contexts), "H(A*)", entropies.source)
        kind_of_contexts = "none"
    return {
        "prior_entropy": budget.value,
        "budget": budget.name,
        "entropy_source": budget.source,
        "n_actions": float(actions.count),
        "n_items": len(problem.arms),
        "set_size": actions.largest,
        "rank": float(ranks[0] if (ranks == ranks[0]).all() else weights @ ranks / weights.sum()),
        "sigma2": float(chances @ sigma2),
        "sigma2_source": sigma2_source,
        "unit_rewards": properties.rewards_in_unit_interval(problem),
        "independent_items": actions.largest > 1 and _arms_stay_independent(reference, contexts),
        "feedback": actions.name,
        "contexts": kind_of_contexts,
    }


def _gaussian_spreads(posterior: Posterior, contexts: np.ndarray) -> _Spreads | None:
    means = []
    noises = []
    for context in contexts:
        arms = posterior.conjugate_arms(context[None])
        if arms is None or (variances := families.of_state(type(arms.state)).variances) is None:
            return None
        means.append(variances(arms.state.table, arms.design))
        noises.append(arms.design[:, -1] ** 2)
    return _Spreads(np.array(means), np.array(noises))


def _sub_gaussian(problem: Problem, contexts: np.ndarray, spreads: _Spreads | None) -> tuple[np.ndarray, str]:
    """σ² of one arm's reward under every posterior predictive, at each context, and how it is known."""
    unknown = np.full(len(contexts), np.inf)
    if not problem.actions.is_additive:
        return unknown, "an action's reward is not known to be the sum of arms that it shows"
    if spreads is not None:
        return (spreads.mean + spreads.noise).max(
            axis=1
        ), "the largest prior variance of a mean plus its noise variance"
    if not problem.reward.is_observable:
        return unknown, "the reward is a function of the parameters, not of what is seen"
    if np.isfinite(ranges := properties.reward_range(problem, contexts)).all():
        return ranges**2 / 4, f"rewards lie within a range of {ranges.max():.4g}"
    if np.isfinite(constants := properties.bounded_mean_constant(problem, contexts)).all():
        return constants, "bounded means with Gaussian noise"
    return unknown, "the reward is unbounded, and not known to be sub-Gaussian"


def _arms_stay_independent(reference: Reference, contexts: np.ndarray) -> bool:
    """Independence now survives every update only if no context can tie the arms together."""
    if properties.arms_are_independent(reference.problem):
        return True
    return not contexts.size and reference.posterior.independent_arms(contexts) is not None


class _Entropies:
    """H(A*) at a context. `source` records the weakest way in which one was found."""

    def __init__(self, reference: Reference, stream: Stream) -> None:
        self._reference = reference
        self._actions = reference.problem.actions
        self._stream = stream
        self._population: Population | None = None
        self._is_estimated = False
        self._is_unresolved = False

    @property
    def source(self) -> str:
        if self._is_unresolved:
            return "the log of the number of actions, since draws cannot resolve it"
        return "estimated from draws" if self._is_estimated else "exact"

    def __call__(self, context: np.ndarray) -> float:
        posterior = self._reference.posterior
        is_exact = posterior.is_enumerated or (
            self._actions.largest == 1 and posterior.independent_arms(context)
        )
        if self._population is None and not is_exact:
            self._population = self._draws()
        assessment = assess(posterior, self._actions, context, self._stream, population=self._population)
        if not assessment.resolution() or self._actions.count == 1:
            return assessment.entropy()
        if not assessment.resolves_entropy():
            self._is_unresolved = True
            return math.log(self._actions.count)
        self._is_estimated = True
        rivals = (1 - assessment.leading_chance()) / assessment.resolution()
        if rivals >= _ENOUGH_RIVALS:
            return assessment.entropy()
        # Too few draws have another winner, so allow for more: Fano's bound at a generous chance.
        chance = min((rivals + 3 * math.sqrt(max(rivals, 0)) + 3) * assessment.resolution(), 0.5)
        return float(scipy.special.entr([chance, 1 - chance]).sum()) + chance * math.log(
            self._actions.count - 1
        )

    def _draws(self) -> Population:
        reference = self._reference
        if not reference.is_direct:
            return reference.posterior.refined(REPORT_DRAWS, self._stream)
        traits = reference.problem.traits
        size = 4 * REPORT_DRAWS if traits.has_mean_formula and not traits.has_contexts else REPORT_DRAWS
        return Population.of(reference.problem, reference.draw(size, self._stream))


def _contextual_budget(
    problem: Problem,
    plan: Plan,
    contexts: np.ndarray,
    chances: np.ndarray,
    spreads: _Spreads | None,
    entropies: _Entropies,
) -> _Budget:
    """The smaller of a Gaussian model's capacity, and the sum of the entropies at every context."""
    best = _Budget(math.inf, "none")
    actions = problem.actions
    if spreads is not None:
        size = len(problem.conjugacy.blocks[0].positions)
        most_seen = actions.largest if actions.hides_unplayed else actions.items
        signal = np.sort(spreads.mean / spreads.noise, axis=1)[:, -most_seen:].sum(axis=1)
        capacity = size / 2 * math.log1p(plan.horizon * (chances @ signal) / size)
        best = _Budget(capacity, "(p/2)·log(1 + T·v/(p·s²))")
    every = problem.contexts.every() if plan.contexts.function else contexts
    if every is not None and len(every) > _MOST_CONTEXTS:
        best = min(best, _Budget(len(every) * math.log(actions.count), "(number of contexts)·log K"))
    elif every is not None:
        total = 0.0
        for context in every:
            total += entropies(context[None])
            if total >= best.value:
                break
        else:
            best = _Budget(total, "Σ_x H(A*(x))", entropies.source)
    return best if best.value < math.inf else best._replace(value=math.nan)
