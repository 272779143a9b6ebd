"""Whether the decision turns on the prior, by power-scaling it (Kallioinen, Paananen, Bürkner and Vehtari, 2024).

The prior p(θ)^α gives each posterior draw the weight p(θ)^(α - 1), for α of a half and of 2. Where those weights leave
too few effective draws, the draws are moved instead. A posterior mean changes at the rate dE[f]/dα = Cov(f, log p(θ)),
which gives each arm's new mean and variance: exactly for a Normal posterior, and roughly for others.

ArviZ scales the density of each parameter as it is written, which leaves a uniform prior unchanged. Here a bounded
parameter is taken on its log or logit scale, so that α scales the pulls that a Beta or a Gamma prior is worth. In a
hierarchy only the top level is scaled.
"""

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.core.posterior import Population
from bayesband.model.draws import log_prior_group
from bayesband.model.problem import Problem
from bayesband.model.properties import top_level
from bayesband.numerics.weights import effective_size, normalised

_MOST_CHANGE = 0.05  # In an arm's chance of being best.
_LEAST_DRAWS = 1500
_POWERS = {"half": 0.5, "twice": 2.0}
_REMEDY = (
    "Collect more pulls, or make sure that you believe the prior; with_bandit runs this history under another"
)


def sensitivity(
    problem: Problem, population: Population, actions: Actions, context: np.ndarray, pulls: np.ndarray
) -> Finding | str:
    """A finding, or what to say if there is none. `pulls` is how often each arm was seen."""
    means = population.points.means(context)
    weights = population.weights
    log_prior = _log_prior(problem, population.points.theta[:, : problem.parameters.size])
    log_prior = np.where(weights > 0, log_prior, 0.0)
    chances = _chances(means, weights, actions)
    labels = problem.arms.values
    untried = chances * (pulls == 0)
    if (
        untried.max() > _MOST_CHANGE
        and problem.actions.hides_unplayed
        and len(top_level(problem)) == len(problem.parameters.symbols)
    ):
        arm = int(untried.argmax())
        text = f"arm {shown(labels[arm])} has no pulls, so its {chances[arm]:.0%} chance of being best"
        return Finding("sensitivity", "lead", f"{text} is the model's alone. {_REMEDY}", undermines=False)
    scaled = {
        name: _chances(*_scaled(population, means, log_prior, power), actions)
        for name, power in _POWERS.items()
    }
    name = max(scaled, key=lambda name: np.abs(scaled[name] - chances).max())
    changes = np.abs(scaled[name] - chances)
    if changes.max() <= _MOST_CHANGE:
        return (
            "with half or twice the prior's weight, no chance of being best moves by more than about "
            f"{max(changes.max(), 0.01):.0%}"
        )
    arm = int(np.where(changes > 0.9 * changes.max(), chances, -1).argmax())
    message = (
        f"the decision turns on the prior: with {name} its weight, the chance that arm {shown(labels[arm])} is best "
        f"would go from {chances[arm]:.0%} to about {scaled[name][arm]:.0%}. {_REMEDY}"
    )
    return Finding("sensitivity", "weight", message, undermines=False)


def _scaled(
    population: Population, means: np.ndarray, log_prior: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the means, and their weights, under the prior to this power."""
    weights = population.weights
    reweighted = normalised(np.log(np.maximum(weights, 1e-300)) + (power - 1) * log_prior)
    if population.exact or effective_size(reweighted) >= _LEAST_DRAWS:
        return means, reweighted
    centre = weights @ means
    squares = (means - centre) ** 2
    slopes = _covariance(means, log_prior, population)
    # The prior's share of the precision. It is below 0 where the prior widens the posterior, as for a rare count.
    shares = -_covariance(squares, log_prior, population) / np.maximum(weights @ squares, 1e-300)
    narrowing = 1 + (power - 1) * shares.clip(0, 1)
    widening = 1 - (power - 1) * shares.clip(-1, 0)
    new_centre = centre + (power - 1) * slopes / narrowing
    return new_centre + (means - centre) * np.sqrt(widening / narrowing), weights


def _log_prior(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Of the top level, with the Jacobian of each bounded parameter's log or logit."""
    parameters = problem.parameters
    top = top_level(problem)
    densities = log_prior_group(problem, theta[None])
    total = sum(
        (densities[name].to_numpy().reshape(len(theta), -1).sum(axis=1) for name in top), np.zeros(len(theta))
    )
    positions = parameters.positions([name for name in top if name not in parameters.discrete])
    for ends in parameters.limits:
        bounded = positions[np.isfinite(ends[positions])]
        total = total + np.log(np.maximum(np.abs(theta[:, bounded] - ends[bounded]), 1e-300)).sum(axis=1)
    return np.nan_to_num(total, posinf=700.0, neginf=-700.0)


def _covariance(values: np.ndarray, log_prior: np.ndarray, population: Population) -> np.ndarray:
    """Of each column with the log prior. With many parameters most are noise, so any within three errors is 0."""
    weights = population.weights
    terms = (values - weights @ values) * (log_prior - weights @ log_prior)[:, None]
    found = weights @ terms
    error = np.sqrt(weights**2 @ (terms - found) ** 2)
    return found * (np.abs(found) > 3 * error)


def _chances(means: np.ndarray, weights: np.ndarray, actions: Actions) -> np.ndarray:
    """That the best action plays each arm."""
    best = actions.best_of_each(means, np.random.default_rng(0))
    if best.dtype == bool:
        return weights @ best
    return np.bincount(best.ravel(), weights.repeat(best[0].size), actions.items)
