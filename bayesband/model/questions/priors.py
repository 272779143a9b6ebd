"""Parameters that will not be learned as their author expects."""

from pytensor.graph.basic import Variable

from bayesband.core.labels import listed
from bayesband.graph.graphs import (
    BOUNDING,
    MIXTURES,
    depends,
    family,
    is_noisy,
    is_random,
    is_whole,
    op_name,
    written_out,
)
from bayesband.model.problem import Problem


def uninformed_rewards(problem: Problem) -> str | None:
    """A variable that stands beside the outcomes in a reward was probably meant to be drawn at each pull."""
    parameters = problem.parameters
    outcomes = problem.outcomes
    observed_data = problem.observed_data
    if not depends(problem.reward.graph, outcomes.symbols):
        return None
    likelihoods = outcomes.parts + [rv for rv, _ in observed_data.terms.values()]
    informed = set(parameters.used_by(*likelihoods, *observed_data.potentials.values()))
    for name in reversed(parameters.priors):  # What informs a parameter informs its parents.
        if name in informed:
            informed.update(parameters.used_by(parameters.priors[name]))
    uninformed = [name for name in parameters.used_by(problem.reward.graph) if name not in informed]
    if not uninformed:
        return None
    seen = [rv.name for rv in outcomes.as_written]
    rewrite = (
        "give it and every other outcome an entry for each arm"
        if outcomes.by_arm
        else "give it an entry for each arm"
    )
    names = "..." if outcomes.by_arm else listed([*seen, *uninformed], len(seen) + len(uninformed))
    return (
        f"the reward reads {listed(uninformed)}, which would be taken for a parameter: it is drawn once for a run, "
        f"and no outcome informs it. If it is new at each pull and seen, {rewrite}, and pass outcome=[{names}]. "
        "If it is new at each pull and not seen, write its mean in its place. If it is a fixed unknown, let reward= "
        "name each arm's expected reward as a Deterministic of the parameters alone"
    )


def point_masses(problem: Problem) -> str | None:
    """PyMC scores a point mass as if it were a density, and MCMC on that gives a wrong posterior."""
    priors = problem.parameters.priors
    names = [name for name, prior in priors.items() if not is_whole(prior) and _has_point_mass(prior)]
    if not names:
        return None
    return (
        f"the prior of {listed(names)} has a point mass, which cannot be sampled. Give "
        'it a continuous prior and clip that in a Deterministic, as in pm.Deterministic("x", pm.math.maximum('
        'pm.Normal("raw"), 0)); or multiply a Bernoulli by a continuous parameter'
    )


def _has_point_mass(prior: Variable) -> bool:
    if family(prior) in ("Censored", "DiracDelta") or is_whole(prior):
        return True
    if family(prior) in MIXTURES:
        return any(map(_has_point_mass, prior.owner.inputs[2:]))
    recipe = written_out(prior)
    return recipe is not None and _is_flattened(recipe)


def _is_flattened(graph: Variable) -> bool:
    """Whether a function of random variables takes some one value with a positive chance."""
    if not is_noisy(graph):
        return True
    if is_random(graph):
        return _has_point_mass(graph)
    name = op_name(graph)
    operands = graph.owner.inputs
    if name in ("RoundHalfToEven", "RoundHalfAwayFromZero", "Floor", "Ceil", "Sign") or graph.dtype == "bool":
        return True
    if name in ("Switch", *BOUNDING):
        return any(map(_is_flattened, operands[name == "Switch" :]))
    noisy = [_is_flattened(each) for each in operands if is_noisy(each)]
    return any(noisy) if name == "Mul" else all(noisy)
