"""What can be proved of a problem from its graph, for the conditions of the regret bounds."""

import math

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.elemwise import Elemwise

from bayesband.graph.batching import VIEWS
from bayesband.graph.graphs import (
    Rebuilder,
    arguments,
    depends,
    family,
    is_random,
    op_name,
    shape_of,
    sources,
)
from bayesband.graph.intervals import Intervals, exactly
from bayesband.graph.program import Layout, Program
from bayesband.model.conjugacy.structure import Structure
from bayesband.model.problem import Problem


def _intervals(problem: Problem, contexts: np.ndarray) -> Intervals:
    given = zip(problem.contexts.symbols, map(exactly, problem.contexts.layout.split(contexts)), strict=True)
    return problem.outcomes.bound(Intervals({**problem.parameters.supports, **dict(given)}))


def reward_range(problem: Problem, contexts: np.ndarray) -> np.ndarray:
    """At each context, the widest range of one arm's reward; inf unless the reward is seen and bounded."""
    if not problem.reward.is_observable:
        return np.full(len(contexts), np.inf)
    low, high = _intervals(problem, contexts)(problem.reward.graph)
    return np.broadcast_to((high * 1.0 - low).max(axis=0), len(contexts))


def reward_limits(problem: Problem, contexts: np.ndarray) -> tuple[float, float]:
    """The least and the greatest signed reward of any arm at these contexts; infinite unless the reward is seen."""
    if not problem.reward.is_observable:
        return -math.inf, math.inf
    low, high = _intervals(problem, contexts)(problem.reward.graph)
    least, greatest = sorted([problem.sign * float(low.min()), problem.sign * float(high.max())])
    return least, greatest


def bounded_mean_constant(problem: Problem, contexts: np.ndarray) -> np.ndarray:
    """At each context, C²/4 + s² for Normal rewards with means within a range C and noise at most s."""
    distribution = next(iter(problem.outcomes.channels.values())).distribution
    if not problem.reward.is_outcome or distribution is None or family(distribution) != "Normal":
        return np.full(len(contexts), np.inf)
    (low, high), (_, noise) = map(_intervals(problem, contexts), arguments(distribution))
    return np.broadcast_to(((high - low) ** 2 / 4 + noise**2).max(axis=0), len(contexts))


def ranks(problem: Problem, contexts: np.ndarray) -> np.ndarray:
    """At each context, the dimension of the space that the actions' mean rewards are known to vary in."""
    graph = problem.reward.expected.formula
    actions = problem.actions
    count = len(problem.arms)
    if not actions.is_additive:
        return np.full(len(contexts), actions.size)
    most = count if actions.largest == 1 else int(np.linalg.matrix_rank(actions.spanning(np.eye(count))))
    leaves = [] if graph is None else Structure(problem.parameters).affine_leaves(graph)
    shapes = {f"leaf {i}": shape_of(leaf) for i, leaf in enumerate(leaves)}
    size = sum(map(math.prod, shapes.values()))
    if graph is None or graph in leaves or size * count * len(contexts) > 5e7 or size > 5000:
        return np.full(len(contexts), most if graph is None else min(most, size))
    layout = Layout(shapes)
    affine = Rebuilder(dict(zip(leaves, layout.symbols.values(), strict=True)))(graph)
    program = Program([layout, problem.contexts.layout, problem.parameters.layout], [affine])
    probes = 2.0**60 * np.eye(size + 1, size)
    unused = np.zeros((1, problem.parameters.size))
    found = []
    for context in contexts:
        [means] = program(probes, context[None], unused)
        features = actions.spanning(means[:-1] - means[-1])
        for axis in (1, 0):  # The rank must not depend on the units.
            features = features / np.maximum(
                np.abs(features).max(axis=axis, keepdims=True, initial=0), 1e-300
            )
        found.append(np.linalg.matrix_rank(features) if features.size else 0)
    return np.array(found)


def arms_are_independent(problem: Problem) -> bool:
    """Whether each arm has its own parameters, independent under the prior and so under any history."""
    parameters = problem.parameters
    count = len(problem.arms)
    priors = {symbol: parameters.priors[name] for name, symbol in parameters.symbols.items()}
    channels = {channel.value: channel.distribution for channel in problem.outcomes.channels.values()}

    def entrywise(variable: Variable | None) -> bool:
        if variable is None:
            return False
        if variable in priors or variable in channels:
            return variable.type.shape == (count,) and entrywise({**priors, **channels}[variable])
        if not is_random(variable) and not depends(variable, [*priors, *channels]):
            return True
        node = variable.owner
        plain = isinstance(node.op, Elemwise) or op_name(variable) in VIEWS
        return (plain or (is_random(variable) and node.op.ndim_supp == 0)) and all(
            map(entrywise, node.inputs)
        )

    tied = problem.observed_data.terms or problem.observed_data.potentials or parameters.reshaped
    return not tied and all(map(entrywise, channels))


def same_noise(problem: Problem, other: Problem) -> bool:
    """Whether two problems' rewards are one kind of outcome, with the same known noise or number of trials."""
    if other is problem:
        return True
    ours, theirs = (next(iter(each.outcomes.channels.values())).distribution for each in (problem, other))
    if ours is None or theirs is None or family(ours) != family(theirs) or not other.reward.is_outcome:
        return False
    position = {"Normal": 1, "LogNormal": 1, "Binomial": 0, "Gamma": 0}.get(family(ours))
    if position is None:
        return family(ours) in ("Bernoulli", "Poisson", "Exponential")
    first, second = arguments(ours)[position], arguments(theirs)[position]
    return (
        isinstance(first, Constant)
        and isinstance(second, Constant)
        and bool((first.data == second.data).all())
    )


def top_level(problem: Problem) -> list[str]:
    """The parameters that are no layer of a hierarchy, whether that is written centred or as scaled offsets."""
    parameters = problem.parameters
    variables = sources(problem.outcomes.parts)
    products = [each.owner.inputs for each in variables if op_name(each) in ("Mul", "Dot")]
    scaled = set()
    for factors in products:
        used = [parameters.used_by(factor) for factor in factors]
        if sum(map(bool, used)) > 1:
            scaled |= {names[0] for names in used if len(names) == 1}

    def is_offset(name: str, prior: Variable) -> bool:
        return name in scaled and family(prior) in ("Normal", "ZeroSumNormal", "StudentT") and prior.ndim > 0

    return [
        name
        for name, prior in parameters.priors.items()
        if not (parameters.used_by(prior) or is_offset(name, prior))
    ]


def sub_gaussian_on_a_ball(problem: Problem, axes: np.ndarray) -> float:
    """σ² of the reward of any action, from the contexts with the action at 0 and then at the end of each axis.

    An affine mean moves from the centre by at most the Euclidean length of its moves along the axes.
    """
    if not problem.reward.is_observable:
        return math.inf
    low, high = problem.outcomes.intervals(problem.reward.graph)
    if np.isfinite(width := (high * 1.0 - low).max()):
        return float(width**2 / 4)
    distribution = next(iter(problem.outcomes.channels.values())).distribution
    if not problem.reward.is_outcome or distribution is None or family(distribution) != "Normal":
        return math.inf
    mean, noise = arguments(distribution)
    low, high = (np.broadcast_to(end.reshape(-1), len(axes)) for end in _intervals(problem, axes)(mean))
    moves = np.maximum(high[1:] - low[0], high[0] - low[1:])
    width = high[0] - low[0] + 2 * np.linalg.norm(moves)
    return float(
        np.nan_to_num(
            width**2 / 4 + problem.outcomes.intervals(noise)[1].max() ** 2, nan=math.inf, posinf=math.inf
        )
    )
