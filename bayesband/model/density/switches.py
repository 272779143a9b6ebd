"""A model's discrete switches: parameters with few values, and the components of priors that are mixtures.

Local moves seldom flip a switch that the data have an opinion on, since the continuous parameters must move with it.
So SMC samples under each joint value v, from π(z)·share_v(z), and weighs those by their evidence. The shares add up to
1. A discrete parameter's is 0 or 1, and a component's is its responsibility, w_k·p_k(θ) / Σ_j w_j·p_j(θ).
"""

import math
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.core.density import every_value, finite, possible
from bayesband.graph.gradients import with_gradients
from bayesband.graph.graphs import family, shape_of, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program, flatten
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.reading.parameters import Parameters

MOST_VALUES = 16


def _log_components(prior: Variable, value: Variable) -> Variable:
    """log w_k·p_k(value), with the components as a last axis."""
    weights, *parts = prior.owner.inputs[1:]
    if len(parts) == 1:
        return pt.log(weights) + log_density(parts[0], value[..., None])
    return pt.log(weights) + pt.stack([log_density(part, value) for part in parts], axis=-1)


def _ranges(parameters: Parameters, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The least and the greatest value of each switch in a parameter, if it holds switches."""
    prior = parameters.priors[name]
    if name in parameters.discrete:
        low, high = (end[parameters.layout.spans[name]] * 1.0 for end in parameters.limits)
        return low, high
    if family(prior) != "Mixture" or prior.owner.op.ndim_supp or name in parameters.irregular:
        return None
    size = math.prod(parameters.layout.shapes[name])
    return np.zeros(size), np.full(size, shape_of(prior.owner.inputs[1])[-1] - 1.0)


def find_switches(
    parameters: Parameters, excluded: Collection[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The ranges of as many parameters' switches as have few joint values, from the smallest up."""
    ranges = {
        name: found
        for name in parameters.symbols
        if name not in excluded and (found := _ranges(parameters, name))
    }
    with np.errstate(over="ignore"):
        sizes = {name: (high - low + 1).prod() for name, (low, high) in ranges.items()}
    names = sorted(sizes, key=sizes.__getitem__)
    count = np.count_nonzero(np.cumprod([min(sizes[name], MOST_VALUES + 1) for name in names]) <= MOST_VALUES)
    return {name: ranges[name] for name in names[:count] if sizes[name] > 1}


class Switches:
    """`sampler` makes a function that draws z from the prior, given its entries for some parameters.

    Attributes
    ----------
    count
        The number of joint values.
    entries
        The positions in z of the switches that are discrete parameters.
    has_mixtures
        Whether there are any others.
    """

    def __init__(
        self,
        parameters: Parameters,
        ranges: dict[str, tuple[np.ndarray, np.ndarray]],
        layout: Layout,
        in_z: Callable[[Variable], Variable],
        sampler: Callable[[Collection[str]], Any],
    ) -> None:
        self._parameters = parameters
        self._layout = layout
        self._in_z = in_z
        self._discrete = [name for name in ranges if name in parameters.discrete]
        self._mixtures = [name for name in ranges if name not in parameters.discrete]
        lows, highs = zip(*(ranges[name] for name in (*self._discrete, *self._mixtures)), strict=True)
        self._values = every_value(np.concatenate(lows), np.concatenate(highs))
        self._draw = sampler(self._discrete)
        self._components = Layout({name: parameters.layout.shapes[name] for name in self._mixtures})
        self.entries = np.array(
            [entry for name in self._discrete for entry in range(layout.size)[layout.spans[name]]], int
        )
        self.count = len(self._values)
        self.has_mixtures = bool(self._mixtures)

    def draw(
        self, value: int, count: int, spare: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws of z, and log weights under which their mean weight is the prior's chance of this joint value.

        There are `spare` times more than `count` where the weights may be uneven.
        """
        priors = [self._parameters.priors[name] for name in self._discrete]
        is_uneven = self.has_mixtures or self._parameters.used_by(*priors)
        z = self._draw(
            count * (spare if is_uneven else 1), self.entries, self._values[value, : len(self.entries)], rng
        )
        log_weights = self._log_chance(z)[0] + self.log_share(z, np.array([value]), gradient=False)[0]
        return z, possible(log_weights)

    def log_share(self, z: np.ndarray, values: np.ndarray, gradient: bool) -> tuple[np.ndarray, np.ndarray]:
        """Of the mixtures' components, at a joint value for each z or one for all; and its gradient, if asked for."""
        program = self._with_gradient if gradient else self._log_share
        share, *slopes = program(z, self._values[values, len(self.entries) :])
        return possible(share), finite(flatten(slopes, len(z)))

    def _in_its_final_form(self, terms: list[Variable]) -> Variable:
        guards = Guards(Intervals(self._parameters.supports))
        return simplified(
            self._in_z(guards(pt.add(0.0, 0.0, *(term.sum() for term in terms)).astype("float64")))
        )[0]

    @cached_property
    def _log_chance(self) -> Program:
        parameters = self._parameters
        terms = [log_density(parameters.priors[name], parameters.symbols[name]) for name in self._discrete]
        return Program([self._layout], [self._in_its_final_form(terms)])

    @cached_property
    def _share_graph(self) -> Variable:
        terms = []
        for name, chosen in self._components.symbols.items():
            prior, value = self._parameters.priors[name], self._parameters.symbols[name]
            parts = _log_components(prior, value)
            is_chosen = pt.eq(chosen[..., None], np.arange(shape_of(parts)[-1]))
            terms += [pt.switch(is_chosen, parts, 0.0), -log_density(prior, value)]
        return self._in_its_final_form(terms)

    @cached_property
    def _log_share(self) -> Program:
        return Program([self._layout, self._components], [self._share_graph])

    @cached_property
    def _with_gradient(self) -> Program:
        graphs = with_gradients(self._share_graph, list(self._layout.symbols.values()))
        return Program([self._layout, self._components], graphs)
