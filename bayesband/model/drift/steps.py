"""One parameter's step of drift: a distribution that the user writes, or a fresh draw from the prior."""

import copy
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy.linalg
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from bayesband.core.drift import GaussianStep
from bayesband.errors import ModelError
from bayesband.graph.batching import VIEWS
from bayesband.graph.graphs import (
    Rebuilder,
    arguments,
    depends,
    family,
    is_noisy,
    is_random,
    is_whole,
    op_name,
    shape_of,
    sources,
    value_of,
)
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Program, flatten
from bayesband.graph.scoring import log_density
from bayesband.limits import is_number
from bayesband.model.conjugacy import linear
from bayesband.model.conjugacy.structure import Structure
from bayesband.model.reading.parameters import Parameters, draw

EXAMPLE = "lambda m: pm.Normal.dist(m, 0.1)"


class Step(Protocol):
    """Arrays of θ have the axes (batch, parameter). `chance` is that of a redraw, or 0 for any other step."""

    chance: float
    sources: Collection[Variable]
    """The random variables that the user wrote for it."""

    def draw(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The parameter's next values, with the axes (batch, entry)."""

    def repeated(self, count: int) -> "Step | None":
        """So many of these steps as one, if that has a closed form."""

    def chance_of(self, values: Variable) -> Variable | None:
        """For a discrete parameter, the probability of these next values as a graph of θ, if it is known."""

    def is_entrywise(self) -> bool:
        """Whether each entry's next value depends on its own present one alone, with noise of its own."""

    def gaussian(self, entrywise: bool) -> GaussianStep | None:
        """The parameter's rows of a Gaussian step. As matrices, `factor` has a column for each entry of θ."""

    def fingerprint(self, theta: np.ndarray) -> np.ndarray:
        """Numbers that change if the step does."""


@dataclass(frozen=True)
class Redraw:
    """A step of drift under which each entry of a parameter is drawn afresh from its prior, with this chance.

    It describes rewards that stay put and then jump. A vector with a joint prior, as a Dirichlet has, jumps whole.

    Examples
    --------
    >>> with pm.Model(coords={"arm": ["A", "B"]}) as model:
    ...     p = pm.Beta("p", 1, 1, dims="arm")
    ...     y = pm.Bernoulli("y", p, dims="arm")
    >>> bb.Agent(bb.Bandit(model, drift={"p": bb.Redraw(0.01)})).inference.method
    'quadrature'
    """

    chance: float

    def __post_init__(self) -> None:
        if not (is_number(self.chance) and 0 < self.chance <= 1):
            raise ModelError(f"Redraw's chance must be above 0 and at most 1, not {self.chance!r}")


def written(
    step: Any, variable: Variable, known: Mapping[str, Variable], as_plain: Callable
) -> Callable[[str, Parameters, Collection], Step]:
    """What reads a user's step once the parameters are known. A function is called now, and only its graph is kept."""
    if isinstance(step, Redraw):
        return lambda name, parameters, forbidden: _Redrawn(name, parameters, float(step.chance))
    advice = (
        f'drift= takes for "{variable.name}" a function that returns a distribution, such as {EXAMPLE}, '
        "or bb.Redraw(chance)"
    )
    if isinstance(step, Variable | type) or not callable(step):
        raise ModelError(advice)
    try:
        graph = as_plain(step)(variable)
    except Exception as error:
        raise ModelError(f"{advice}; this one failed with {type(error).__name__}: {error}") from error
    if not isinstance(graph, Variable):
        raise ModelError(f"{advice}; this one returned a {type(graph).__name__}")
    for each in sources([graph], set(known.values())):
        if each.name in known and each is not known[each.name]:
            raise ModelError(
                f'the drift of "{variable.name}" reads the "{each.name}" of another model, such as one that this '
                f'was copied from; write model["{each.name}"] in the step, with the model that Bandit is given'
            )
    return lambda name, parameters, forbidden: _Distribution(name, parameters, graph, forbidden)


class _Redrawn:
    sources: Collection[Variable] = ()

    def __init__(self, name: str, parameters: Parameters, chance: float) -> None:
        if name in parameters.irregular:
            raise ModelError(f'Redraw needs a prior that can be drawn from, and that of "{name}" cannot be')
        self.chance = chance
        self._prior = parameters.priors[name]
        self._symbol = parameters.symbols[name]
        self._span = parameters.layout.spans[name]
        self._symbols = list(parameters.symbols.values())
        self._program = Program([parameters.layout], [self._prior])
        shape = parameters.layout.shapes[name]
        self._together = math.prod(shape[len(shape) - (self._prior.owner.op.ndim_supp or 0) :])

    def draw(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = theta[:, self._span].copy(order="F")
        jumps = rng.random((values.shape[1] // self._together, len(values))) < self.chance
        if len(rows := np.flatnonzero(jumps.any(axis=0))):
            fresh = draw(self._program, theta[rows], rng=rng)[0].reshape(len(rows), -1)
            values[rows] = np.where(jumps[:, rows].repeat(self._together, axis=0).T, fresh, values[rows])
        return values

    def repeated(self, count: int) -> Step | None:
        """Only the last redraw matters, unless the prior has parents that move meanwhile."""
        if depends(self._prior, self._symbols):
            return None
        whole = copy.copy(self)
        whole.chance = 1 - (1 - self.chance) ** count
        return whole

    def chance_of(self, values: Variable) -> Variable | None:
        if self._together > 1:
            return None
        fresh = pt.exp(log_density(self._prior, values))
        return ((1 - self.chance) * pt.eq(values, self._symbol) + self.chance * fresh).prod()

    def is_entrywise(self) -> bool:
        return _is_entrywise(self._prior, self._symbol, self._symbols)

    def gaussian(self, entrywise: bool) -> None:
        return None

    def fingerprint(self, theta: np.ndarray) -> np.ndarray:
        return np.log([self.chance])


class _Distribution:
    """`forbidden` are the model's contexts and outcomes."""

    chance = 0.0

    def __init__(self, name: str, parameters: Parameters, graph: Variable, forbidden: Collection) -> None:
        if depends(graph, forbidden):
            raise ModelError(f'the drift of "{name}" cannot depend on a context or an outcome')
        self._name = name
        self._parameters = parameters
        self._symbol = parameters.symbols[name]
        self._shape = parameters.layout.shapes[name]
        self._graph = self._resized(_as_one_normal(parameters.as_written(graph)))
        self.sources: Collection[Variable] = {
            each for each in sources([graph], parameters.replacements) if is_random(each)
        } - set(parameters.replacements)
        self._noises = [each for each in sources([self._graph]) if is_random(each)]
        if not any(math.prod(shape_of(each)) >= math.prod(self._shape) for each in self._noises):
            raise ModelError(
                f'the drift of "{name}" needs a random step for each of its entries; write it as in {EXAMPLE}'
            )
        low, high = (end.ravel() * 1.0 for end in parameters.supports[self._symbol])
        self._limits = low, high
        # A step such as Beta(k·p, k·(1 - p)) has no meaning once rounding has put p on its edge.
        is_discrete = name in parameters.discrete
        self._inside = (low, high) if is_discrete else (np.nextafter(low, high), np.nextafter(high, low))
        if is_random(self._graph):
            least, greatest = Intervals(parameters.supports)(self._graph)
            self._require_within(np.array([least.ravel(), greatest.ravel()]) * 1.0)
            if is_discrete and not is_whole(self._graph):
                raise ModelError(f'"{name}" takes whole values, so its drift must too')
        self._program = Program([parameters.layout], [self._graph])

    def _resized(self, graph: Variable) -> Variable:
        shape = shape_of(graph)
        if shape == self._shape:
            return graph
        if is_random(graph) and shape == self._shape[len(self._shape) - len(shape) :]:
            size = self._shape[: len(self._shape) - graph.owner.op.ndim_supp]
            return Rebuilder()(change_dist_size(graph, size))
        raise ModelError(f'"{self._name}" has the shape {self._shape}, but its drift gives {shape}')

    def _require_within(self, values: np.ndarray) -> None:
        low, high = self._limits
        if not ((low <= values) & (values <= high)).all():
            raise ModelError(
                f'the drift of "{self._name}" can leave the range of its prior, {low.min():g} to {high.max():g}. Let '
                "its log or its logit drift instead, or take a step within that range, such as a TruncatedNormal"
            )

    def draw(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = draw(self._program, theta, rng=rng)[0].reshape(len(theta), -1)
        self._require_within(values)
        if np.isinf(values).any():
            raise ModelError(f'the drift of "{self._name}" has grown without limit; give it a factor below 1')
        return np.clip(values, *self._inside)

    def repeated(self, count: int) -> None:
        return None

    def chance_of(self, values: Variable) -> Variable | None:
        return pt.exp(log_density(self._graph, values).sum()) if self._noises == [self._graph] else None

    def is_entrywise(self) -> bool:
        return _is_entrywise(self._graph, self._symbol, self._parameters.symbols.values())

    def gaussian(self, entrywise: bool) -> GaussianStep | None:
        parameters = self._parameters
        structure = Structure(parameters)
        if family(self._graph) not in ("Normal", "MvNormal") or len(self._noises) > 1:
            return None
        mean, spread = arguments(self._graph)
        if not (structure.affine(mean) and structure.known(spread)):
            return None
        program = Program([parameters.layout], [Rebuilder()(pt.broadcast_to(mean, self._shape))])
        probes = linear.probes(1 if entrywise else parameters.size)
        values = program(np.broadcast_to(probes, (len(probes), parameters.size)))[0].reshape(len(probes), -1)
        factor = ((values[:-1] - values[-1]) / probes[0, 0]).T
        if family(self._graph) == "MvNormal":
            return GaussianStep(factor, values[-1], self._root(value_of(spread)))
        deviations = structure.entries(self._name, value_of(spread))[:, 0] * 1.0
        if not ((deviations >= 0) & (deviations < np.inf)).all():
            raise ModelError(f'the drift of "{self._name}" needs a sigma that is finite, and 0 or more')
        if entrywise:
            return GaussianStep(factor[:, 0], values[-1], deviations)
        return GaussianStep(factor, values[-1], np.diag(deviations))

    def _root(self, covariance: np.ndarray) -> np.ndarray:
        width = self._shape[-1]
        blocks = np.broadcast_to(covariance, (*self._shape, width)).reshape(-1, width, width)
        variances, directions = np.linalg.eigh(blocks)
        if not variances.min() >= -1e-9 * variances.max():
            raise ModelError(f'the covariance of the drift of "{self._name}" is not positive semi-definite')
        return scipy.linalg.block_diag(*directions * np.sqrt(np.maximum(variances, 0))[:, None])

    def fingerprint(self, theta: np.ndarray) -> np.ndarray:
        """Each distribution's arguments and the whole step, with a fixed function of those in place of each draw."""
        fixed = Rebuilder()
        graphs = []
        in_order = [output for node in toposort([self._graph]) for output in node.outputs]
        for noise in filter(set(self._noises).__contains__, in_order):
            own = [fixed(each) for each in arguments(noise)]
            graphs += own
            fixed.made[noise] = pt.full(shape_of(noise), pt.sin(sum(pt.tanh(each).sum() for each in own)))
        program = Program([self._parameters.layout], [*graphs, fixed(self._graph)])
        kinds = [sum(family(noise).encode()) for noise in self._noises]
        # On this scale a small sigma keeps its digits.
        return np.append(np.arcsinh(1e6 * flatten(program(theta), len(theta))), kinds)


def _as_one_normal(graph: Variable) -> Variable:
    """m + Normal(a, s) is Normal(m + a, s), if the noise has every entry."""
    terms = graph.owner.inputs if op_name(graph) == "Add" else []
    noisy = [term for term in terms if is_noisy(term)]
    if len(noisy) != 1 or family(noisy[0]) != "Normal" or shape_of(noisy[0]) != shape_of(graph):
        return graph
    mean, sigma = arguments(noisy[0])
    others = [term for term in terms if term is not noisy[0]]
    return Rebuilder()(pm.Normal.dist(pt.add(mean, *others), sigma, size=shape_of(graph)))


def _is_entrywise(graph: Variable, symbol: Variable, symbols: Collection[Variable]) -> bool:
    for each in sources([graph]):
        if each is symbol or not hasattr(each, "dtype") or not (is_noisy(each) or depends(each, symbols)):
            continue
        if each.owner is None or shape_of(each) != symbol.type.shape:
            return False
        op = each.owner.op
        is_scalar_draw = family(each) not in ("", "CustomDist", "Mixture") and op.ndim_supp == 0
        if not (is_scalar_draw or isinstance(op, Elemwise) or op_name(each) in VIEWS):
            return False
    return True
