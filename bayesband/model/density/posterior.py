"""A PyMC model's posterior density, in the three parts that `core.density` describes.

The base is the prior, with a Cauchy in place of any part that cannot be drawn from. The rest turns the base into the
prior conditioned on `observed=`.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.tensor.random.op import RandomVariable

from bayesband.core.density import Density, WithGradient, finite, possible
from bayesband.core.rows import Rows, Totals, sums_by_arm
from bayesband.errors import ModelError
from bayesband.graph.gradients import with_gradients
from bayesband.graph.graphs import Rebuilder, constant, family, shape_of, simplified
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program, flatten
from bayesband.graph.scoring import Guards, log_density
from bayesband.model.density.hierarchy import Hierarchy
from bayesband.model.density.layers import read_layers
from bayesband.model.density.switches import Switches, find_switches
from bayesband.model.reading.observed import ObservedData
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters, draw
from bayesband.model.reading.rowwise import RowInputs

CELLS = 1 << 16
"""Particles times rows in one evaluation, so that its arrays stay in the processor's cache."""
# On the unconstrained scale.
_LOG_CONCAVE = (
    "Normal",
    "MvNormal",
    "HalfNormal",
    "LogNormal",
    "Beta",
    "Uniform",
    "Gamma",
    "Exponential",
    "InvGamma",
)
_FARTHEST = 30.0
# It stands for -inf, which a weight of 0 would turn into NaN. PyTensor 2 would try a plain float as 32 bits.
_RULED_OUT = np.float64(-1e300)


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
        self._graphs: dict[tuple, tuple] = {}
        self._programs: dict[tuple, Program] = {}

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
            and (isinstance(prior.owner.op, RandomVariable) or prior.owner.op.ndim_supp == 0)
            and family(prior) != "CustomDist"
            and prior.ndim > prior.owner.op.ndim_supp
        }
        own = self._rows.read_by_arm(self._outcomes.stable_log_likelihood, names) if names else ()
        return [name for symbol, name in names.items() if symbol in own]

    @cached_property
    def owners(self) -> np.ndarray:
        found = np.full(self.size, -1)
        for name in self.by_arm:
            arms, *others = self.layout.shapes[name]
            found[self.layout.spans[name]] = np.arange(arms).repeat(math.prod(others))
        return found

    @cached_property
    def has_rough_priors(self) -> bool:  # type: ignore[override]
        return any(family(self._parameters.priors[name]) not in _LOG_CONCAVE for name in self.by_arm)

    @cached_property
    def own_mixtures(self) -> np.ndarray:
        return self._mask(
            [name for name in self.by_arm if family(self._parameters.priors[name]) == "Mixture"]
        )

    @cached_property
    def switches(self) -> Switches | None:
        if not (ranges := find_switches(self._parameters, excluded=self.by_arm)):
            return None
        return Switches(self._parameters, ranges, self.layout, self.in_z, self._base_given)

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
    def _of_rows(self) -> Variable:
        return self._rows.graph(self.log_likelihood_in_z)

    @cached_property
    def _of_totals(self) -> list[Variable]:
        """For each half of `Totals`. The outcomes are constants, so most of what depends on them folds away."""
        [outcome] = self._outcomes.symbols
        least = self._outcomes.limits.low.reshape(outcome.type.shape) * 1.0
        graphs = (
            Rebuilder({outcome: constant(least + step)})(self._outcomes.log_likelihood) for step in (0, 1)
        )
        return simplified(*map(self.in_z, graphs))

    @cached_property
    def _history(self) -> Variable:
        return constant(0.0) if self._observed_data.no_pull else (self._of_rows * self._weights).sum()

    def _weighted(self, are_totals: bool) -> tuple[list[Variable], Variable, Variable]:
        """The inputs that hold the rows; their weighted terms; and a plainer sum of those, for gradients."""
        if are_totals:
            weights = [pt.tensor(shape=self._kept.type.shape, dtype="float64") for _ in range(2)]
            scores, inputs = self._of_totals, weights
        else:
            weights = [self._weights]
            scores, inputs = [self._of_rows], [*self._rows.symbols, self._weights]
        pairs = list(zip(scores, weights, strict=True))
        terms = sum(pt.maximum(score, _RULED_OUT) * weight for score, weight in pairs)
        return inputs, terms, sum((score * weight).sum() for score, weight in pairs)

    def _program(self, part: str, gradient: bool, value: bool) -> Program:
        """For the "prior", "rows" or "totals". It gives the value, or 0 in its place, and then any gradients."""
        if (key := (part, gradient, value)) not in self._programs:
            if (part, gradient) not in self._graphs:
                self._graphs[part, gradient] = self._graphs_of(part, gradient)
            inputs, (total, *slopes) = self._graphs[part, gradient]
            self._programs[key] = Program(
                [self.layout, *inputs], [total if value else constant(0.0), *slopes]
            )
        return self._programs[key]

    def _graphs_of(self, part: str, gradient: bool) -> tuple[list[Variable], list[Variable]]:
        if part == "prior":
            base, rest = self._fixed
            inputs = [self._power, self._kept]
            total = plain = base + self._power * rest if self.has_rest else base
        else:
            inputs, terms, plain = self._weighted(part == "totals")
            total = terms.sum()
        slopes = with_gradients(plain, list(self.layout.symbols.values()))[1:] if gradient else []
        return inputs, [total, *slopes]

    def _pieces(self, rows: Rows, batch: int) -> list[list[np.ndarray]]:
        """The inputs that hold the rows, in pieces whose arrays stay in the processor's cache."""
        if isinstance(rows, Totals):
            return [np.split(_for_each(rows.by_population()[3], batch), 2)]
        # Each piece repeats the work that is done by arm.
        size = max(CELLS // batch, 64, 2 * len(self._every_arm))
        # A lone run's contexts are repeated too, or its products would round otherwise than in a group.
        contexts = (
            rows.contexts.repeat(batch, axis=-1) if rows.contexts.ndim > 2 else rows.contexts[..., None]
        )
        arms, values, _, weights = rows.by_population()
        arrays = _for_each(arms, batch), _for_each(values, batch), contexts, _for_each(weights, batch)
        return [[array[start : start + size] for array in arrays] for start in range(0, rows.size, size)]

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

    def _base_given(self, names: Collection[str]) -> Callable:
        """A function that draws from the base, given the values of these parameters at their entries."""
        sampler = self._sampler([*self._parameters.irregular, *names])

        def draw_given(
            count: int, entries: np.ndarray, values: np.ndarray, rng: np.random.Generator
        ) -> np.ndarray:
            z = self.draw_base(count, rng)
            z[:, entries] = values
            return _drawn(sampler, z, rng)

        return draw_given

    @cached_property
    def _own_sampler(self) -> Program:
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

    def draw_own(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _drawn(self._own_sampler, z, rng)

    def constrain(self, z: np.ndarray) -> np.ndarray:
        return flatten(self._constrain(z), len(z))

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        """The inverse of `constrain`."""
        return _off_the_edge(flatten(Program([self._parameters.layout], self._forward)(theta), len(theta)))

    def log_base(self, z: np.ndarray) -> np.ndarray:
        return possible(
            self._program("prior", False, True)(z, np.zeros(1), self._every_arm)[0] + self._cauchy(z)[0]
        )

    def log_rest(self, z: np.ndarray) -> np.ndarray:
        return possible(self._rest(z)[0] - self._cauchy(z)[0])

    def log_likelihood_by_arm(self, rows: Rows, batch: int) -> Callable[[np.ndarray], np.ndarray]:
        are_totals = isinstance(rows, Totals)
        if (key := ("terms", are_totals)) not in self._programs and rows.size:
            inputs, terms, _ = self._weighted(are_totals)
            self._programs[key] = Program([self.layout, *inputs], [terms])
        pieces = [(piece[0], self._programs[key].given(*piece)) for piece in self._pieces(rows, batch)]

        def by_arm(z: np.ndarray) -> np.ndarray:
            total = np.zeros((len(self._every_arm), len(z)))
            for arms, program in pieces:
                terms = program(z)[0].T
                total += terms if are_totals else sums_by_arm(arms, terms, len(total))
            return possible(total)

        return by_arm

    def given(
        self,
        rows: Rows,
        batch: int,
        power: np.ndarray | float = 1.0,
        *,
        idle: bool = True,
        gradient: bool = False,
        value: bool = True,
    ) -> WithGradient:
        kept = (rows.pulls(len(self._every_arm)) > 0) | idle
        powers = _for_each(np.atleast_1d(power) * 1.0, batch)
        is_tempered = self._irregular.any() and (powers < 1).any()
        prior = self._program("prior", gradient, value)
        programs = [prior.given(powers, self._every_arm if kept.all() else _for_each(kept, batch))]
        part = "totals" if isinstance(rows, Totals) else "rows"
        programs += [
            self._program(part, gradient, value).given(*piece) for piece in self._pieces(rows, batch)
        ]

        @np.errstate(all="ignore")
        def evaluate(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z = np.asfortranarray(z)
            totals = programs[0](z)
            for program in programs[1:]:
                totals = [total + part for total, part in zip(totals, program(z), strict=True)]
            values = np.where(totals[0] > 1e-50 * _RULED_OUT, totals[0], -np.inf) if value else totals[0]
            slopes = flatten(totals[1:], len(z))
            if is_tempered:
                stand_in, its_slopes = self._cauchy(z)
                values = values + (1 - powers) * stand_in
                slopes = slopes + (1 - powers[:, None]) * its_slopes if gradient else slopes
            return possible(values), finite(slopes)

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


def _for_each(array: np.ndarray, batch: int) -> np.ndarray:
    """An array whose last axis is the populations, with one for each of their values of z."""
    return array if array.shape[-1] == 1 else array.repeat(batch, axis=-1)


def _drawn(sampler: Program, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _off_the_edge(flatten(draw(sampler, z, rng=rng), len(z)))


def _off_the_edge(z: np.ndarray) -> np.ndarray:
    """A draw can round to the very edge of its support."""
    return z if np.isfinite(z).all() else np.nan_to_num(z, nan=0.0, posinf=36.0, neginf=-700.0)
