"""Ways to split an outcome into simpler cases, for the law of total expectation: E[R] = Σ P(case)·E[R | case].

A rare case then counts with its exact chance, where simulation or quadrature could miss it.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.random.op import RandomVariable

from bayesband.graph.graphs import (
    BOUNDING,
    MIXTURES,
    Rebuilder,
    arguments,
    constant,
    family,
    is_noisy,
    is_random,
    is_whole,
    op_name,
    shape_of,
    sources,
    written_out,
)
from bayesband.graph.intervals import Intervals
from bayesband.graph.scoring import Guards
from bayesband.model.reading.outcomes import Channel

_MOST_VALUES = 8


class Case(NamedTuple):
    """With this `chance`, the outcome is `value`: a graph over the arms, which may read the outcomes in `noise`."""

    chance: Variable
    value: Variable
    noise: tuple[Channel, ...] = ()


def _symbol_like(channel: Channel) -> Variable:
    return pt.tensor(shape=channel.value.type.shape, dtype="float64")


def by_value(channel: Channel, intervals: Intervals) -> list[Case]:
    """An outcome with a few whole values has a case for each."""
    low, high = intervals(channel.gather(channel.parts))
    if not (all(map(is_whole, channel.parts)) and high.max() - low.min() < _MOST_VALUES):
        return []
    chance = pt.exp(Guards(intervals)(channel.log_likelihood()))
    values = np.arange(low.min(), high.max() + 1, dtype=float)
    fixed = [constant(np.full(channel.value.type.shape, value)) for value in values]
    return [Case(Rebuilder({channel.value: each})(chance), each) for each in fixed]


def by_component(channel: Channel, intervals: Intervals) -> list[Case]:
    """A mixture has a case for each component."""
    [mixture, *others] = channel.parts
    if others or family(mixture) not in MIXTURES:
        return []
    weights, *components = mixture.owner.inputs[1:]
    if len(components) == 1:
        components = _unstacked(components[0])
    cases = []
    for position, component in enumerate(components):
        chance = channel.gather([pt.broadcast_to(weights[..., position], shape_of(mixture))])
        if family(component) == "DiracDelta":
            point = pt.broadcast_to(arguments(component)[0], shape_of(mixture))
            cases.append(Case(chance, channel.gather([point]).astype("float64")))
        else:
            symbol = _symbol_like(channel)
            cases.append(Case(chance, symbol, (Channel([component], symbol),)))
    return cases


def _unstacked(components: Variable) -> list[Variable]:
    """The distributions that lie along the last axis of one; none where they cannot be taken apart."""
    op = components.owner.op
    if not isinstance(op, RandomVariable) or any(op.ndims_params):
        return []
    *shape, count = shape_of(components)
    given = [pt.broadcast_to(each, (*shape, count)) for each in arguments(components)]
    generator = components.owner.inputs[0]
    size = constant(np.array(shape))
    nodes = (op.make_node(generator, size, *(each[..., k] for each in given)) for k in range(count))
    return [Rebuilder()(node.outputs[1]) for node in nodes]


def by_recipe(channel: Channel, intervals: Intervals) -> list[Case]:
    """An outcome that is made from simpler noise, such as a clipped Normal, is one case: that function of it."""
    recipe = None if channel.distribution is None else _recipe(channel.distribution)
    if recipe is None:
        return []
    ingredients = _ingredients(recipe)
    if not all(shape_of(each) == channel.value.type.shape and _is_first(each) for each in ingredients):
        return []
    symbols = {each: _symbol_like(channel) for each in ingredients}
    value = Rebuilder({each: symbol.astype(each.dtype) for each, symbol in symbols.items()})(recipe)
    noise = tuple(Channel([each], symbol) for each, symbol in symbols.items())
    return [Case(constant(1.0), value.astype("float64"), noise)]


def _recipe(distribution: Variable) -> Variable | None:
    """The graph that draws an outcome, where its own density may have point masses or several modes."""
    if family(distribution) == "Censored":
        inner, lower, upper = distribution.owner.inputs
        return pt.clip(inner, lower, upper) if family(inner) in MIXTURES else None
    recipe = written_out(distribution)
    if recipe is None or is_whole(distribution):
        return None
    steps = list(sources([recipe]))
    flattens = any(op_name(each) in ("Switch", *BOUNDING) for each in steps)
    return recipe if flattens or sum(map(is_random, steps)) > 1 else None


def _ingredients(recipe: Variable) -> list[Variable]:
    """The random variables that a graph reads directly."""

    def operands(variable: Variable) -> list[Variable]:
        return [] if is_random(variable) or op_name(variable) in ("", "Shape") else variable.owner.inputs

    return [each for each in walk([recipe], operands) if is_random(each)]


def _is_first(distribution: Variable) -> bool:
    """Whether a distribution's arguments hold no further noise. A mixture's components are its own."""
    if family(distribution) in (*MIXTURES, "Censored"):
        return all(map(_is_first, filter(is_random, distribution.owner.inputs)))
    return not any(map(is_noisy, arguments(distribution)))


SPLITS = (by_value, by_component, by_recipe)
