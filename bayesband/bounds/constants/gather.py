"""A problem's facts, under the names that its runs store them by."""

import math
from typing import Any

import numpy as np

from bayesband.bounds.constants import classical, linear, moments
from bayesband.bounds.constants.budget import contextual_budget, entropy_at
from bayesband.bounds.constants.drifting import drift_facts
from bayesband.bounds.constants.least_regret import least_regret_rate
from bayesband.bounds.constants.prior import Draws, Prior, heavy_mean
from bayesband.bounds.constants.setting import Setting, Truths
from bayesband.core.posterior import Population
from bayesband.information.assess import REPORT_DRAWS
from bayesband.model import properties
from bayesband.model.bandit import problem_of
from bayesband.numerics.estimate import UNKNOWN, Estimate
from bayesband.posteriors.conjugate.laws import LAWS

_MOST_CONTEXTS = 64
"""For the bounds that are summed over contexts."""
_CELLS = 12_000_000  # Draws times arms.


def problem_facts(
    prior: Prior, setting: Setting, contexts: np.ndarray, chances: np.ndarray
) -> dict[str, Any]:
    """Each fact is a scalar, or an array over the arms. `contexts` are the distinct ones, with their `chances`."""
    problem = prior.problem
    truths = setting.truths
    actions = problem.actions
    spreads = classical.gaussian_spreads(prior.posterior, contexts)
    sigma2, sigma2_source = classical.sub_gaussian(problem, contexts, spreads)
    if problem.traits.has_contexts:
        budget = contextual_budget(prior, setting, contexts, chances, spreads)
        kind_of_contexts = "function" if setting.has_context_function else "table"
    else:
        budget = entropy_at(prior, contexts)
        kind_of_contexts = "none"
    facts: dict[str, Any] = {
        "prior_entropy": budget.nats,
        "budget": budget.name,
        "entropy_source": budget.source,
        "budget_parameters": budget.parameters,
        "n_actions": actions.size,
        "n_items": len(problem.arms),
        "set_size": actions.largest,
        "rank": classical.mean_rank(problem, contexts, chances, sigma2),
        "sigma2": setting.mean_over_contexts(sigma2, chances),
        "sigma2_source": sigma2_source,
        "unit_rewards": problem.traits.has_unit_rewards,
        "least_reward": prior.least,
        "greatest_reward": prior.greatest,
        "independent_items": actions.is_additive
        and actions.largest > 1
        and classical.arms_stay_independent(problem, prior.posterior, contexts),
        "feedback": actions.name,
        "contexts": kind_of_contexts,
        "drift": "none",
        **actions.facts(),
    }
    of_the_means = {}
    if not (setting.has_context_function or problem.drift) and actions.are_the_arms:
        of_the_means = linear.of_arms(prior, contexts, spreads, facts["rank"], sigma2[0])
    elif not (setting.has_context_function or problem.drift or actions.has_arms):
        of_the_means = linear.of_a_ball(prior, contexts)
    facts |= of_the_means
    if setting.measures_parameters:
        facts["parameter_budget"] = linear.parameter_budget(prior, setting, contexts, of_the_means)
    if problem.drift or problem_of(truths.bandit).drift:
        facts |= drift_facts(prior, setting, contexts, chances, budget)
    else:
        facts["uniform_regret_rate"] = _uniform_regret_rate(prior, truths, contexts, chances)
        if actions.are_the_arms and not prior.is_wide:
            facts |= _factors(prior, setting, contexts, chances, sigma2)
        if not problem.traits.has_contexts and actions.has_arms:
            facts |= _without_contexts(prior, setting, contexts, math.isfinite(sigma2[0]))
    errors = {f"{name}_se": fact.error for name, fact in facts.items() if isinstance(fact, Estimate)}
    return {name: fact.value if isinstance(fact, Estimate) else fact for name, fact in facts.items()} | errors


def _factors(
    prior: Prior, setting: Setting, contexts: np.ndarray, chances: np.ndarray, sigma2: np.ndarray
) -> dict[str, Any]:
    """Bounds over √T. A context x has T·p_x of the rounds on average, so its own factor counts √p_x times."""
    if setting.has_context_function or len(contexts) > _MOST_CONTEXTS:
        return {
            "moment_obstacle": f"with contexts it needs a table of at most {_MOST_CONTEXTS} distinct ones"
        }
    obstacle = moments.moment_obstacle(prior)
    totals = dict.fromkeys(("moment_factor", "range_factor", "context_factor"), Estimate(0.0))
    for context, chance, own_sigma2 in zip(contexts[:, None], chances, sigma2, strict=True):
        gamma = 2 * (len(prior.problem.arms) - 1) * own_sigma2 if math.isfinite(own_sigma2) else math.nan
        moment_factor = UNKNOWN if obstacle else moments.moment_factor(prior, context, prior.draws(context))
        own = {
            "moment_factor": moment_factor,
            "range_factor": moments.range_factor(prior, context),
            "context_factor": entropy_at(prior, context).nats.times(gamma).root(),
        }
        totals = {name: total.plus(own[name].times(math.sqrt(chance))) for name, total in totals.items()}
    if not obstacle and math.isnan(totals["moment_factor"].value):
        obstacle = "a few draws from the prior carry the rewards' second moments, so those cannot be measured"
    return totals | {"moment_obstacle": obstacle}


def _without_contexts(
    prior: Prior, setting: Setting, context: np.ndarray, is_sub_gaussian: bool
) -> dict[str, Any]:
    actions = prior.problem.actions
    if prior.is_wide:
        return {"least_regret_rate": least_regret_rate(prior, context, None, setting.horizon)}
    if actions.is_ordered:
        return _arm_priors(prior, context, prior.draws(context)) if prior.law(context) else {}
    draws = prior.draws(context)
    facts: dict[str, Any] = {}
    # From a stored law, `check_bound` finds it for any horizon.
    if not (actions.are_the_arms and prior.law(context)):
        facts["least_regret_rate"] = least_regret_rate(prior, context, draws, setting.horizon)
    if not actions.are_the_arms:
        return facts
    assessment = prior.assessment(context)
    facts |= {
        "best_mean": float(assessment.mean.max() + assessment.regret.min()),
        "average_mean": float(assessment.mean.mean()),
    }
    if setting.is_stale:
        order = math.inf if is_sub_gaussian else prior.order
        facts["staleness_cost"] = moments.staleness_cost(prior, context, draws, order)
    if not (actions.hides_unplayed or moments.moment_obstacle(prior)):
        facts["best_second_moment"] = moments.best_second_moment(prior, draws)
    return facts | _arm_priors(prior, context, draws)


def _arm_priors(prior: Prior, context: np.ndarray, draws: Draws) -> dict[str, Any]:
    """The fields of `ArmPriors`, if the arms are independent."""
    if law := prior.law(context):
        parameters = {f"arm_law_{position}": np.array(values) for position, values in enumerate(law)}
        exact = {"arm_variance": law.variance(), "arm_variance_error": 0.0, "arm_prior_pulls": law.pulls()}
        [name] = (name for name, kind in LAWS.items() if type(law) is kind)
        return exact | parameters | {"arm_law": name}
    problem = prior.problem
    if not (problem.reward.is_observable and prior.order > 2 and properties.arms_are_independent(problem)):
        return {}
    variances = moments.mean_variances(draws, prior.order)
    total = draws.estimate(lambda some: moments.mean_variances(some, prior.order).sum())
    noises = heavy_mean(draws.weights, draws.variances, prior.order / 2)
    is_measured = draws.exact or (variances.all() and total.error < total.value / 4)
    if not (is_measured and np.isfinite(noises).all()):
        return {}
    return {
        "arm_variance": variances,
        "arm_variance_error": total.error and total.error / total.value,
        "arm_prior_pulls": noises / np.maximum(variances, 1e-100),
    }


def _uniform_regret_rate(prior: Prior, truths: Truths, contexts: np.ndarray, chances: np.ndarray) -> float:
    """What choosing at random loses in a round, against the truths that the runs face."""
    actions = prior.problem.actions
    truth = problem_of(truths.bandit)
    rng = prior.stream.rng
    count = int(np.clip(_CELLS // actions.items, 100, REPORT_DRAWS))
    if truths.source == "prior" and not truth.traits.has_contexts:
        if actions.are_the_arms:
            return float(prior.assessment(contexts).regret.mean())
        population = prior.population(contexts)
    else:
        population = Population.of(truth, truths.draw(count, prior.stream))
    if truth.traits.has_contexts:
        contexts = contexts[rng.choice(len(contexts), count, p=chances)]
    means = population.points.means(contexts) * (truth.sign * prior.problem.sign)
    return float(np.maximum(population.weights @ actions.regrets_at_random(means, rng), 0.0))
