"""A PyMC model's posterior density, in the three parts that `core.density` describes.

The base is the prior, with a Cauchy in place of any part that cannot be drawn from. The rest turns the base into the
prior conditioned on `observed=`.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.tensor.random.op import RandomVariable

from bayesband.core.density import Density, WithGradient
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.graph.gradients import with_gradients
from bayesband.graph.graphs import Rebuilder, constant, family, shape_of, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program, flatten
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.density.hierarchy import Hierarchy
from bayesband.model.density.layers import read_layers
from bayesband.model.reading.observed import ObservedData
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters, draw
from bayesband.model.reading.rowwise import RowInputs

CELLS = 1 << 16
"""Particles times rows in one evaluation, so that its arrays stay in the processor's cache."""
_FARTHEST = 30.0


class GraphDensity(Density):
    """z is θ under the transforms that PyMC gives the parameters."""

    def __init__(
        self, parameters: Parameters, outcomes: Outcomes, observed_data: ObservedData, rows: RowInputs
    ) -> None:
        self._parameters = parameters
        self._outcomes = outcomes
        self._observed_data = observed_data
        self._rows = rows
        flat = [name for name, prior in parameters.priors.items() if family(prior) in ("Flat", "HalfFlat")]
        if flat and not (observed_data.terms or observed_data.potentials or observed_data.rows.size):
            raise ModelError(
                f'the prior of "{flat[0]}" is improper, so no first arm can be drawn; give it a scale'
            )
        self._forward = [
            self._transform(name, "forward", symbol) for name, symbol in parameters.symbols.items()
        ]
        self.layout = Layout(dict(zip(parameters.symbols, map(shape_of, self._forward), strict=True)))
        self.size = self.layout.size
        self.improper = {name: self.layout.spans[name] for name in flat}
        self.discrete = self._mask(parameters.discrete)
        self._irregular = self._mask(parameters.irregular)
        self.is_hierarchy = bool(parameters.parents)
        scalars = {name for name, shape in self.layout.shapes.items() if math.prod(shape) == 1}
        parents = scalars.intersection(parameters.parents)
        bounded = {name for name in scalars if parameters.transforms[name] is not None}
        self.hubs = [self._mask(names) for names in (scalars, parents | bounded, parents)]
        self.in_z = Rebuilder()
        for name in parameters.priors:
            symbol = parameters.symbols[name]
            value = self.in_z(self._transform(name, "backward", self.layout.symbols[name]))
            self.in_z.made[symbol] = pt.specify_shape(value, symbol.type.shape)
        self.has_rest = bool(parameters.irregular or observed_data.terms or observed_data.potentials)
        self.has_other_data = bool(observed_data.terms)
        self._power = pt.dscalar("power")
        self._weights = pt.dvector("weights")
        self._kept = pt.tensor("kept", shape=(len(outcomes.arms),), dtype="bool")
        self._every_arm = np.ones((len(outcomes.arms), 1), bool)

    def _mask(self, names: Collection[str]) -> np.ndarray:
        found = np.zeros(self.size, bool)
        for name in names:
            found[self.layout.spans[name]] = True
        return found

    def _transform(self, name: str, direction: str, value: Variable) -> Variable:
        transform = self._parameters.transforms[name]
        if transform is None:
            return value if direction != "log_jac_det" else constant(0.0)
        return Rebuilder()(getattr(transform, direction)(value, *self._parameters.priors[name].owner.inputs))

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        distributions = [rv for rv, _ in self._observed_data.terms.values()]
        if not self._observed_data.no_pull:
            distributions += self._outcomes.parts
        layers = read_layers(self._parameters, distributions)
        return Hierarchy(self._parameters, layers, self.layout, self.in_z) if layers else None

    @cached_property
    def whole_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return self._parameters.whole_ranges

    @cached_property
    def by_arm(self) -> list[str]:
        """The parameters that have an independent part for each arm, which nothing else reads."""
        parameters = self._parameters
        observed_data = self._observed_data
        arms = self._kept.type.shape
        if observed_data.no_pull:
            return []
        tied = parameters.used_by(
            *(rv for rv, _ in observed_data.terms.values()), *observed_data.potentials.values()
        )
        names = {
            parameters.symbols[name]: name
            for name, prior in parameters.priors.items()
            if name not in (*parameters.parents, *parameters.irregular, *parameters.discrete, *tied)
            and self.layout.shapes[name][:1] == arms
            and isinstance(prior.owner.op, RandomVariable)
            and family(prior) != "CustomDist"
            and prior.ndim > prior.owner.op.ndim_supp
        }
        own = self._rows.read_by_arm(self._outcomes.stable_log_likelihood, names) if names else ()
        return [name for symbol, name in names.items() if symbol in own]

    def _seen(self, rows: Rows) -> np.ndarray:
        return np.bincount(rows.arms, minlength=self._kept.type.shape[0]) > 0

    def idle(self, rows: Rows) -> np.ndarray:
        found = np.zeros(self.size, bool)
        unseen = ~self._seen(rows)
        for name in self.by_arm if unseen.any() else ():
            found[self.layout.spans[name]] = unseen.repeat(math.prod(self.layout.shapes[name][1:]))
        return found

    @cached_property
    def _fixed(self) -> tuple[Variable, Variable]:
        """The base and the rest, as graphs, without the Cauchy."""
        parameters = self._parameters
        base = [constant(0.0)]
        rest = [constant(0.0)]
        for name in parameters.priors:
            parts = self._prior_parts(name)
            if name in self.by_arm:
                parts = [pt.switch(self._kept, part.T, 0.0) for part in parts]
            (rest if name in parameters.irregular else base).append(parts[0].sum() + parts[1].sum())
        rest += [log_density(rv, constant(values)).sum() for rv, values in self._observed_data.terms.values()]
        rest += [potential.sum() for potential in self._observed_data.potentials.values()]
        guards = Guards(Intervals(parameters.supports))
        first, second = simplified(*(self.in_z(guards(pt.add(*terms, 0.0))) for terms in (base, rest)))
        return first, second

    def pointwise_prior(self, potentials: Sequence[Variable]) -> list[Variable]:
        """Graphs of z whose entries add up to the log prior: one for each parameter, and then these."""
        terms = [pt.add(*self._prior_parts(name)) for name in self._parameters.priors]
        guards = Guards(Intervals(self._parameters.supports))
        return simplified(*(self.in_z(guards(term)) for term in (*terms, *potentials)))

    def _prior_parts(self, name: str) -> list[Variable]:
        """A parameter's log density, and the log Jacobian of its transform."""
        density = log_density(self._parameters.priors[name], self._parameters.symbols[name])
        return [density, self._transform(name, "log_jac_det", self.layout.symbols[name])]

    @cached_property
    def log_likelihood_in_z(self) -> Variable:
        """Over the arms."""
        return simplified(self.in_z(self._outcomes.log_likelihood))[0]

    @cached_property
    def _history(self) -> Variable:
        if self._observed_data.no_pull:
            return constant(0.0)
        return (self._rows.graph(self.log_likelihood_in_z) * self._weights).sum()

    def _program(self, extra: list[Variable], graph: Variable, gradient: bool) -> Program:
        outputs = with_gradients(graph, list(self.layout.symbols.values())) if gradient else [graph]
        return Program([self.layout, *extra], outputs)

    @cached_property
    def _values(self) -> tuple[Program, Program]:
        return self._programs(False)

    @cached_property
    def _gradients(self) -> tuple[Program, Program]:
        return self._programs(True)

    def _programs(self, gradient: bool) -> tuple[Program, Program]:
        base, rest = self._fixed
        whole = base + self._power * rest if self.has_rest else base
        fixed = self._program([self._power, self._kept], whole, gradient)
        return fixed, self._program([*self._rows.symbols, self._weights], self._history, gradient)

    @cached_property
    def _rest(self) -> Program:
        return Program([self.layout], [self._fixed[1]])

    @cached_property
    def _constrain(self) -> Program:
        return Program([self.layout], [self.in_z(symbol) for symbol in self._parameters.symbols.values()])

    def _sampler(self, kept: Collection[str]) -> Program:
        """Keeps these parameters' z, and draws the others from their prior given them."""
        parameters = self._parameters
        given = {name: self._transform(name, "backward", self.layout.symbols[name]) for name in kept}
        theta = Rebuilder(dict(zip(parameters.symbols.values(), parameters.sampler(given), strict=True)))
        pairs = zip(self.layout.symbols.items(), self._forward, strict=True)
        return Program(
            [self.layout], [z if name in given else theta(forward) for (name, z), forward in pairs]
        )

    @cached_property
    def _base_sampler(self) -> Program:
        if stuck := [name for name in self._parameters.irregular if name in self._parameters.discrete]:
            raise ModelError(
                f'discrete parameter "{stuck[0]}" needs a prior that can be drawn from; give it random='
            )
        return self._sampler(self._parameters.irregular)

    @cached_property
    def _idle_sampler(self) -> Program:
        return self._sampler([name for name in self.layout.shapes if name not in self.by_arm])

    @cached_property
    def _scales(self) -> np.ndarray:
        """The Cauchy's. A flat prior's is as large as its mode, since particles find a narrow target more
        easily than a distant one."""
        flat = self._mask([name for name in self.improper if self._parameters.transforms[name] is None])
        if not flat.any():
            return np.ones(self.size)
        target = self.given(self._observed_data.rows.distinct(), 1, gradient=True)
        rng = np.random.default_rng(0)
        z = np.median(_drawn(self._base_sampler, np.zeros((99, self.size)), rng), axis=0)

        def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = target(z[None])
            return min(-value[0], 1e100), -gradient[0] * ~self.discrete

        options = {"gtol": 0.0, "ftol": 0.0, "maxfun": 1000}
        with np.errstate(all="ignore"):
            mode = scipy.optimize.minimize(objective, z, jac=True, method="L-BFGS-B", options=options).x
        return np.where(flat & np.isfinite(mode), np.maximum(np.abs(mode), 1.0), 1.0)

    def _cauchy(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its log density and gradient."""
        standard = z * self._irregular / self._scales
        return -np.log1p(standard**2).sum(axis=1), -2 * standard / (1 + standard**2) / self._scales

    def draw_base(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_cauchy((count, self.size)) * self._scales
        for name in self._parameters.irregular:
            if self._parameters.transforms[name] is not None:
                # Further out a transform rounds to the edge of the support, so these tails are cut off.
                part = z[:, self.layout.spans[name]]
                part[...] = np.tan(np.arctan(part) * np.arctan(_FARTHEST) / (np.pi / 2))
        return _drawn(self._base_sampler, z, rng)

    def draw_idle(self, z: np.ndarray, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        idle = self.idle(rows)
        return np.where(idle, _drawn(self._idle_sampler, z, rng), z) if idle.any() else z

    def constrain(self, z: np.ndarray) -> np.ndarray:
        return flatten(self._constrain(z), len(z))

    def log_base(self, z: np.ndarray) -> np.ndarray:
        return possible(self._values[0](z, np.zeros(1), self._every_arm)[0] + self._cauchy(z)[0])

    def log_rest(self, z: np.ndarray) -> np.ndarray:
        return possible(self._rest(z)[0] - self._cauchy(z)[0])

    def likelihood_gradient(self, z: np.ndarray, rows: Rows, power: float) -> np.ndarray:
        fixed, history = self._gradients
        total = np.zeros_like(z)
        for piece in rows.pieces(max(CELLS // len(z), 64)):
            total += flatten(history(z, *piece.columns(), piece.weights[:, None])[1:], len(z))
        if self.has_rest:
            total += flatten(fixed(z, np.array([power]), self._every_arm)[1:], len(z))
            total -= flatten(fixed(z, np.zeros(1), self._every_arm)[1:], len(z))
        return total

    def given(
        self, rows: Rows, batch: int, power: float = 1.0, *, idle: bool = True, gradient: bool = False
    ) -> WithGradient:
        (fixed, history), kept = self._gradients if gradient else self._values, self._seen(rows) | idle
        programs = [fixed.given(np.array([power]), kept[:, None])]
        # Each piece repeats the work that is done by arm.
        for piece in rows.pieces(max(CELLS // batch, 64, 2 * len(kept))):
            programs.append(history.given(*piece.columns(), piece.weights[:, None]))

        @np.errstate(all="ignore")
        def evaluate(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z = np.asfortranarray(z)
            totals = programs[0](z)
            for program in programs[1:]:
                totals = [total + part for total, part in zip(totals, program(z), strict=True)]
            value = totals[0]
            slopes = flatten(totals[1:], len(z))
            if power < 1:
                stand_in, its_slopes = self._cauchy(z)
                value = value + (1 - power) * stand_in
                slopes = slopes + (1 - power) * its_slopes if gradient else slopes
            return possible(value), np.where(np.isfinite(slopes), slopes, 0.0) if gradient else slopes

        return evaluate

    def as_pymc_model(self) -> Any:
        """A model over flat "z". Its pm.Data "rows" holds the fields of `Rows` side by side."""
        ends = np.cumsum([1, self._rows.values.type.shape[1], self._rows.contexts.type.shape[1]])
        with pm.Model(model=None) as model:
            z = pm.Flat("z", shape=self.size)
            spans = self.layout.spans
            shapes = self.layout.shapes
            leaves = {
                symbol: z[spans[name]].reshape(shapes[name]) for name, symbol in self.layout.symbols.items()
            }
            leaves[self._kept] = constant(np.ones(self._kept.type.shape, bool))
            table = pm.Data("rows", np.zeros((0, ends[-1] + 1)))
            columns = table[:, 0], table[:, ends[0] : ends[1]], table[:, ends[1] : ends[2]], table[:, -1]
            for symbol, column in zip([*self._rows.symbols, self._weights], columns, strict=True):
                leaves[symbol] = pt.specify_shape(column, symbol.type.shape).astype(symbol.dtype)
            pm.Potential("density", graph_replace(pt.add(*self._fixed, self._history), leaves, strict=False))
        return model


def _drawn(sampler: Program, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # A draw can round to the very edge of its support.
    return np.nan_to_num(flatten(draw(sampler, z, rng=rng), len(z)), nan=0.0, posinf=36.0, neginf=-700.0)


def possible(log_density: np.ndarray) -> np.ndarray:
    """NaN, and the +inf of a density at the edge of its support, count as impossible."""
    return np.where(log_density < np.inf, log_density, -np.inf)
