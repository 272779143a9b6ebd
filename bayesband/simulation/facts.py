"""What `check_bound` needs to know of a problem. It derives Γ from these; none is stored."""

import math
from typing import Any

import numpy as np
import scipy.special

from bayesband.inference.conjugate import Conjugate
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.information.exact import REPORT_DRAWS, assess
from bayesband.information.sampled import Sampled
from bayesband.model import properties
from bayesband.simulation.world import FACTS, ContextSource, Reference

_MOST_CONTEXTS = 2000


def problem_facts(
    reference: Reference,
    source: ContextSource,
    contexts: np.ndarray,
    chances: np.ndarray,
    horizon: int,
    entropy: int,
) -> dict[str, Any]:
    problem, posterior = reference.problem, reference.posterior
    gaussian = _gaussian_spreads(posterior, contexts)
    sigma2, why = _sub_gaussian(reference, contexts, gaussian)
    ranks = np.minimum(properties.ranks(problem, contexts), float(problem.actions.count))
    # Weighted by σ², so that 2·rank·σ² is the mean of Γ(x).
    weights = chances * sigma2 if 0 < chances @ sigma2 < np.inf else chances
    entropies = _Entropies(reference, Stream(entropy, FACTS))
    if problem.contexts.size:
        budget, name = _budget(reference, source, contexts, chances, gaussian, horizon, entropies)
    else:
        budget, name = entropies(contexts), "H(A*)"
    return {
        "prior_entropy": budget,
        "budget": name,
        "entropy_source": entropies.source if name.endswith("H(A*)") or name.startswith("Σ") else "exact",
        "n_actions": float(problem.actions.count),
        "n_items": len(problem.arms),
        "set_size": problem.actions.largest,
        "rank": float(ranks[0] if (ranks == ranks[0]).all() else weights @ ranks / weights.sum()),
        "sigma2": float(chances @ sigma2),
        "sigma2_source": why,
        "unit_rewards": properties.rewards_in_unit_interval(problem),
        "independent_items": _independent(reference, contexts),
        "feedback": problem.feedback,
        "contexts": "none" if not problem.contexts.size else "function" if source.function else "table",
    }


def _gaussian_spreads(posterior: Any, contexts: np.ndarray) -> np.ndarray | None:
    """For a Gaussian model: each mean's variance and its noise variance, with the axes (which, context, arm)."""
    if not (isinstance(posterior, Conjugate) and posterior.term and hasattr(posterior.family, "variances")):
        return None
    designs = (posterior.term.design(context[None]) for context in contexts)
    found = [
        (posterior.family.variances(posterior.states[0].table, each), each[:, -1] ** 2) for each in designs
    ]
    return np.array(found).transpose(1, 0, 2)


def _sub_gaussian(
    reference: Reference, contexts: np.ndarray, gaussian: np.ndarray | None
) -> tuple[np.ndarray, str]:
    """σ² of one arm's reward under every posterior predictive, at each context, and how it is known."""
    problem = reference.problem
    if gaussian is not None:
        return gaussian.sum(axis=0).max(
            axis=1
        ), "the largest prior variance of a mean plus its noise variance"
    if not problem.reward.is_observable:
        return np.full(
            len(contexts), np.inf
        ), "the reward is a function of the parameters, not of what is seen"
    if np.isfinite(ranges := properties.reward_range(problem, contexts)).all():
        return ranges**2 / 4, f"rewards lie within a range of {ranges.max():.4g}"
    if np.isfinite(constants := properties.bounded_mean_constant(problem, contexts)).all():
        return constants, "bounded means with Gaussian noise"
    return np.full(len(contexts), np.inf), "the reward is unbounded, and not known to be sub-Gaussian"


def _independent(reference: Reference, contexts: np.ndarray) -> bool:
    problem = reference.problem
    if problem.feedback != "semi":
        return False
    # Independence now survives every update only if no context can tie the arms together.
    return properties.arms_are_independent(problem) or (
        not problem.contexts.size and reference.posterior.independent_arms(contexts) is not None
    )


class _Entropies:
    """H(A*) at a context. `source` records the weakest way in which one was found."""

    def __init__(self, reference: Reference, stream: Stream) -> None:
        self._reference, self._stream, self.source = reference, stream, "exact"
        self._population: Population | None = None

    def __call__(self, context: np.ndarray) -> float:
        reference, problem = self._reference, self._reference.problem
        exact = getattr(reference.posterior, "exact", False) or (
            problem.actions.single and reference.posterior.independent_arms(context)
        )
        if self._population is None and not exact:
            size = (
                REPORT_DRAWS
                if problem.reward.expected.formula is None or problem.contexts.size
                else 4 * REPORT_DRAWS
            )
            draws = reference.draw(size, self._stream) if reference.is_direct else None
            self._population = (
                reference.posterior.refined(REPORT_DRAWS, self._stream)
                if draws is None
                else Population.of(problem, draws)
            )
        assessment = assess(reference.posterior, context, self._stream, population=self._population)
        if not isinstance(assessment, Sampled) or not assessment.resolution() or problem.actions.count == 1:
            return assessment.entropy()
        if not assessment.resolves_entropy():
            self.source = "the log of the number of actions, since draws cannot resolve it"
            return math.log(problem.actions.count)
        self.source = "estimated from draws" if self.source == "exact" else self.source
        rivals = (1 - assessment.shares[0].max()) / assessment.resolution()
        if rivals >= 20:
            return assessment.entropy()
        # Too few draws have another winner, so allow for more: Fano's bound at a generous chance.
        chance = min((rivals + 3 * math.sqrt(max(rivals, 0)) + 3) * assessment.resolution(), 0.5)
        return float(scipy.special.entr([chance, 1 - chance]).sum()) + chance * math.log(
            problem.actions.count - 1
        )


def _budget(
    reference: Reference,
    source: ContextSource,
    contexts: np.ndarray,
    chances: np.ndarray,
    gaussian: np.ndarray | None,
    horizon: int,
    entropies: _Entropies,
) -> tuple[float, str]:
    """The smaller bound on the information that all the rounds together can gain."""
    problem, best, name = reference.problem, math.inf, "none"
    if gaussian is not None:
        size, seen = len(problem.conjugacy.blocks[0].positions), problem.actions.largest
        signal = np.sort(gaussian[0] / gaussian[1], axis=1)[
            :, 0 if problem.feedback == "full" else -seen :
        ].sum(axis=1)
        best, name = size / 2 * math.log1p(horizon * (chances @ signal) / size), "(p/2)·log(1 + T·v/(p·s²))"
    finite = problem.contexts.every() if source.function else contexts
    if finite is not None:
        total, summed = 0.0, "Σ_x H(A*(x))"
        if len(finite) > _MOST_CONTEXTS:
            total, summed = len(finite) * math.log(problem.actions.count), "(number of contexts)·log K"
        for context in finite if len(finite) <= _MOST_CONTEXTS else []:
            if (total := total + entropies(context[None])) >= best:
                break
        best, name = (total, summed) if total < best else (best, name)
    return best if best < math.inf else math.nan, name
