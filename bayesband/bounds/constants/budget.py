"""How much there is to learn: H(A*), or with contexts a bound that takes its place."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.bounds.constants.classical import Spreads
from bayesband.bounds.constants.prior import Prior
from bayesband.bounds.constants.setting import Setting
from bayesband.information.assessment import Assessment
from bayesband.information.jackknife import corrected, standard_error
from bayesband.numerics.estimate import UNKNOWN, Estimate

_MOST_CONTEXTS = 2000
_ENOUGH_RIVALS = 20
_SOURCES = (
    "exact",
    "estimated from draws",
    "the log of the number of actions, since draws cannot resolve it",
    "at most the sum of the items' own entropies, which is used since draws cannot resolve it",
)
_EXACT, _ESTIMATED, _UNRESOLVED, _BY_ITEM = _SOURCES


class Budget(NamedTuple):
    """A bound on the information that all the rounds together can gain, its name, and how it was found.

    `parameters` is p, if it is a Gaussian model's capacity.
    """

    nats: Estimate
    name: str
    source: str = _EXACT
    parameters: int = 0


def fano_bound(chance: float, actions: float) -> float:
    """h(p) + p·log(K - 1): the most entropy that an action can have if a guess at it is wrong with chance p."""
    return float(scipy.special.entr([chance, 1 - chance]).sum()) + chance * math.log(max(actions - 1, 1))


def entropy_at(prior: Prior, context: np.ndarray) -> Budget:
    """H(A*) at one context."""
    if not prior.problem.actions.has_arms:
        return Budget(UNKNOWN, "H(A*)", "infinite on a continuum")
    assessment = prior.assessment(context)
    count = prior.problem.actions.count
    if not assessment.resolution() or count == 1:
        return Budget(Estimate(assessment.entropy()), "H(A*)")
    if not assessment.resolves_entropy():
        return _unresolved(assessment)
    error = float(standard_error(assessment.replicated_entropy()))
    rivals = (1 - assessment.leading_chance()) / assessment.resolution()
    if rivals >= _ENOUGH_RIVALS:
        return Budget(Estimate(assessment.entropy(), error), "H(A*)", _ESTIMATED)
    # Too few draws have another winner, so allow for more: Fano's bound at a generous chance.
    chance = min((rivals + 3 * math.sqrt(max(rivals, 0)) + 3) * assessment.resolution(), 0.5)
    fano = fano_bound(chance, count)
    return Budget(Estimate(fano, max(error, fano - assessment.entropy())), "H(A*)", _ESTIMATED)


def _unresolved(assessment: Assessment) -> Budget:
    """log K; or for sets whose number is not known, the sum of the entropies of each item's being in the best one."""
    most = Budget(Estimate(math.log(assessment.actions.count)), "H(A*)", _UNRESOLVED)
    if assessment.actions.has_even_choice:
        return most
    inclusion = assessment.replicated_inclusion().clip(0, 1)
    sums = (scipy.special.entr(inclusion) + scipy.special.entr(1 - inclusion)).sum(axis=1)
    return min(most, Budget(Estimate(float(corrected(sums)), float(standard_error(sums))), "H(A*)", _BY_ITEM))


def contextual_budget(
    prior: Prior, setting: Setting, contexts: np.ndarray, chances: np.ndarray, spreads: Spreads | None
) -> Budget:
    """The smaller of a Gaussian model's capacity, and the sum of the entropies at every context."""
    problem = prior.problem
    best = Budget(Estimate(math.inf), "none")
    actions = problem.actions
    if not actions.has_arms:
        return entropy_at(prior, contexts)
    if spreads is not None:
        size = len(problem.conjugacy.blocks[0].positions)
        signal = np.sort(spreads.mean / spreads.noise, axis=1)[:, -actions.most_shown :].sum(axis=1)
        total, error = setting.mean_over_contexts(signal, chances).times(setting.horizon / size)
        capacity = Estimate(math.log1p(total), error / (1 + total)).times(size / 2)
        best = Budget(capacity, "(p/2)·log(1 + T·v/(p·s²))", parameters=size)
    every = problem.round_contexts.every() if setting.has_context_function else contexts
    if every is not None and len(every) > _MOST_CONTEXTS:
        best = min(best, Budget(Estimate(len(every) * math.log(actions.count)), "(number of contexts)·log K"))
    elif every is not None:
        best = min(best, _sum_of_entropies(prior, every, best.nats.value))
    return best if best.nats.value < math.inf else best._replace(nats=UNKNOWN)


def _sum_of_entropies(prior: Prior, contexts: np.ndarray, most: float) -> Budget:
    """It gives up, with an infinite sum, on reaching `most`."""
    total = Estimate(0.0)
    source = _EXACT
    for context in contexts:
        found = entropy_at(prior, context[None])
        total = total.plus(found.nats)
        source = max(source, found.source, key=_SOURCES.index)
        if total.value >= most:
            return Budget(Estimate(math.inf), "none")
    return Budget(total, "Σ_x H(A*(x))", source)
