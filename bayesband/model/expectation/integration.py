"""Expected rewards that have no closed form, by sums and quadrature over one scalar outcome."""

import itertools
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph import quadrature
from bayesband.graph.graphs import (
    BOUNDING,
    Rebuilder,
    depends,
    family,
    is_whole,
    op_name,
    simplified,
    sources,
    unwrap,
)
from bayesband.graph.intervals import Intervals, exactly
from bayesband.graph.program import Program
from bayesband.graph.scoring import Guards
from bayesband.model.expectation.distributions import infinite_mean
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Channel
from bayesband.model.reading.parameters import Parameters
from bayesband.model.reading.rowwise import over_rows

_CORNERS = ("GT", "GE", "LT", "LE", *BOUNDING)
_TOLERANCE = 1e-4
_MISSING_MASS = 1e-6
_DECADES = np.logspace(-1, 9, 11)
_MOST_TERMS = 1 << 17
_ADVICE = "give each arm's expected reward as a Deterministic of the parameters, and name it in reward="


def _thresholds(reward: Variable, value: Variable) -> list[Variable]:
    """The values that the reward compares the outcome with: its jumps and corners."""
    found = []
    for variable in sources([reward]):
        if op_name(variable) in _CORNERS and any(_follows(each, value) for each in variable.owner.inputs):
            found += [each for each in variable.owner.inputs if not depends(each, [value])]
    return found


def _follows(graph: Variable, value: Variable) -> bool:
    """Whether a graph is the outcome, or the outcome between some bounds."""
    graph = unwrap(graph)
    return graph is value or (
        op_name(graph) in BOUNDING and any(_follows(each, value) for each in graph.owner.inputs)
    )


class Integrator:
    """E[reward | θ, context] for each arm, where the reward reads one scalar outcome."""

    def __init__(
        self, reward: Variable, channel: Channel, parameters: Parameters, contexts: Contexts
    ) -> None:
        self._channel = channel
        self._layouts = [parameters.layout, contexts.layout]
        self._whole = is_whole(channel.parts[0])
        self._may_hide_modes = any(
            family(each) in ("CustomDist", "Mixture") for each in sources(channel.parts)
        )
        [count] = channel.value.type.shape
        self._count = count
        grid = pt.tensor("grid", shape=(None, count), dtype="float64")
        [density] = simplified(Guards(Intervals(parameters.supports))(channel.log_likelihood()))
        graphs = [over_rows(graph, {channel.value: grid}) for graph in (density, reward)]
        self._integrand = Program([*self._layouts, grid], graphs)
        atoms = list(
            quadrature.atoms(channel.distribution if channel.distribution is not None else channel.parts[0])
        )
        self._atom_count = len(atoms)
        points = [point.flatten() * pt.ones(count) for point in (*atoms, *_thresholds(reward, channel.value))]
        # Its support is unknown, and usually ends at one of these.
        if family(channel.parts[0]) == "CustomDist":
            points += [pt.zeros(count), pt.ones(count)]
        self._points = Program(self._layouts, [Rebuilder()(point) for point in points])

    def __call__(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = len(theta)
        piece = max(1, 1000 // self._count)
        starts = range(0, size, piece)
        return np.concatenate([self._mean(theta[i : i + piece], contexts[i : i + piece]).T for i in starts])

    @np.errstate(all="ignore")
    def _mean(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        def integrand(y: np.ndarray) -> list[np.ndarray]:
            return [np.moveaxis(each, 0, -1) for each in self._integrand(theta, contexts, y)]

        known: dict = {}
        for layout, flat in zip(self._layouts, (theta, contexts), strict=True):
            known.update(zip(layout.symbols.values(), map(exactly, layout.split(flat)), strict=True))
        ends = Intervals(known)(self._channel.gather(self._channel.parts))
        low, high = (np.broadcast_to(end, (self._count, len(theta))) for end in ends)
        if self._whole:
            return _sum(integrand, low, high)
        points = [each.T for each in self._points(theta, contexts)]
        total = np.zeros((3, *low.shape))
        atoms = np.array(points[: self._atom_count]).reshape(-1, *low.shape)
        if len(atoms):
            atoms = np.sort(atoms, axis=0)
            fresh = np.isfinite(atoms) & (atoms >= low) & (atoms <= high)
            fresh[1:] &= atoms[1:] != atoms[:-1]
            total += _terms(integrand, np.where(fresh, atoms, 0.0), fresh * 1.0).sum(axis=1)
        smooth = _in_pieces(integrand, low, high, points)
        if self._may_hide_modes and ((total + smooth)[0] < 1 - _MISSING_MASS).any():
            # Each piece finds a mode of its own, so many of them find a rare one that lies far off.
            smooth = _in_pieces(integrand, low, high, [*points, *_DECADES, *-_DECADES])
        total += smooth
        if (np.abs(total[0] - 1) > 10 * _TOLERANCE)[total[0] > 0].any():
            raise ModelError(f"the outcome's density does not integrate to 1 by quadrature; {_ADVICE}")
        return total[1] / total[0]


def _terms(integrand: Callable, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each node's part of the mass, of the mean, and of the mean magnitude."""
    log_density, reward = integrand(y)
    mass = np.where(weights > 0, np.nan_to_num(np.exp(log_density), posinf=0.0) * weights, 0.0)
    moment = np.where(mass > 0, mass * reward, 0.0)
    return np.array([mass, moment, np.abs(moment)])


def _in_pieces(integrand: Callable, low: np.ndarray, high: np.ndarray, points: list) -> np.ndarray:
    """The integral from `low` to `high`, cut at the points."""
    cuts = np.sort([low, high, *(np.clip(point, low, high) for point in points)], axis=0)
    total = np.zeros((3, *low.shape))
    for start, stop in itertools.pairwise(cuts):
        if (start < stop).any():
            total += _integral(integrand, start, stop)
    return total


def _integral(integrand: Callable, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    centre, scale = quadrature.locate(lambda y: integrand(y)[0], low, high)
    step = 0.125
    reach = 4.0
    while True:
        terms = _terms(integrand, *quadrature.trapezoid(low, high, centre, scale, step, reach))
        total = terms.sum(axis=1)
        coarse = 2 * terms[:, ::2].sum(axis=1)
        allowed = _TOLERANCE * np.array([np.ones_like(total[2]), total[2] + 1e-300])
        # Far out, where the density has not yet underflowed, the terms must have died away.
        last = np.where(terms[0] > 0, np.arange(terms.shape[1])[:, None, None], -1)
        ends = [last.argmax(axis=0), (last >= 0).argmax(axis=0)]
        mass, edge = (
            np.array([np.take_along_axis(terms[i], end[None], 0)[0] for end in ends]) for i in (0, 2)
        )
        far = (mass < 1e-12) | np.isin(ends, [0, terms.shape[1] - 1])
        open_ended = (far & (edge / step > allowed[1])).any(0) & np.isinf(high - low) & (total[0] > 1e-12)
        if not np.isfinite(total).all() or (open_ended.any() and reach > 90 and step < 0.07):
            raise infinite_mean("its tail is too heavy for the integral to converge, so bound the outcome")
        rough = (np.abs(total - coarse)[:2] > allowed).any(axis=0) & (total[0] > 1e-12)
        if not (open_ended.any() or rough.any()):
            return total
        if open_ended.any() and reach <= 90:
            reach *= 2.2
        elif step > 0.004:
            step /= 2
        else:
            raise ModelError(f"the reward is too irregular to integrate to {_TOLERANCE:g}; {_ADVICE}")


def _sum(integrand: Callable, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    total = np.zeros((3, *low.shape))
    origin = np.clip(0, low, high)
    done = 0
    size = 16
    while done < _MOST_TERMS:
        steps = np.arange(done, done + size)
        offsets = np.concatenate([steps, -1 - steps]) if (low < origin).any() else steps
        y = origin + offsets[:, None, None]
        added = _terms(integrand, np.clip(y, low, high), ((y >= low) & (y <= high)) * 1.0).sum(axis=1)
        total += added
        done = done + size
        size = min(2 * size, 1024)
        exhausted = (origin + done > high) & (origin - done <= low)
        if (exhausted | ((total[0] > 1 - 1e-6) & (added[2] <= 1e-6 * total[2]))).all():
            return total[1] / total[0]
    raise ModelError(f"the expected reward is infinite, or needs more than {_MOST_TERMS} terms; {_ADVICE}")
