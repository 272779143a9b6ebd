"""A model's parameters: one flat vector θ, with its prior."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.basic import Variable

from bayesband.core.labels import aligned, listed
from bayesband.errors import DataError, ModelError
from bayesband.extras import private_name
from bayesband.graph.elementwise import wide
from bayesband.graph.graphs import Rebuilder, depends, family, is_whole, shape_of
from bayesband.graph.intervals import Interval, Intervals
from bayesband.graph.program import Layout, Program, flatten, new_symbol
from bayesband.graph.quadrature import atoms


def look_up(model: Any, known: Mapping[str, Variable], name: Any) -> Variable | None:
    """A variable by its name, with or without the prefix of a named model."""
    return known.get(name, known.get(model.name_for(name))) if isinstance(name, str) else None


def _transform_kind(transform: Any) -> Any:
    return type(transform), getattr(transform, "args_fn", None) and transform.args_fn.__qualname__


def _require_density(name: str, prior: Variable, transform: Any) -> None:
    """PyMC scores a point mass as if it were a density, and MCMC on that gives a wrong posterior."""
    if not is_whole(prior) and next(atoms(prior), None) is not None:
        advice = (
            "write the constant itself in its place"
            if family(prior) == "DiracDelta"
            else "multiply a Bernoulli by a continuous parameter, or clip one in a Deterministic"
        )
        raise ModelError(
            f'the {family(prior)} prior of "{name}" has a point mass, which cannot be sampled; {advice}'
        )
    if family(prior) == "Wishart" and transform is None:
        raise ModelError(f'this PyMC cannot sample the Wishart prior of "{name}"; use pm.LKJCholeskyCov')


class Parameters:
    """The random variables that are not outcomes. `as_written` copies the model's graphs onto their symbols."""

    def __init__(self, model: Any, variables: Sequence[Variable]) -> None:
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self.as_written = Rebuilder()
        for rv, values in observed.items():
            self.as_written.made[rv] = self.as_written(values)
        self.priors: dict[str, Variable] = {}  # Parents come before their children.
        self.transforms = {rv.name: model.rvs_to_transforms[rv] for rv in variables}
        dims = {rv.name: model.named_vars_to_dims.get(rv.name) or () for rv in variables}
        self._axis_labels = {name: [model.coords.get(dim) for dim in own] for name, own in dims.items()}
        self.reshaped: set[str] = set()
        symbols = {}
        for rv in variables:
            prior = self.priors[rv.name] = self.as_written.distribution(rv)
            _require_density(rv.name, prior, self.transforms[rv.name])
            symbols[rv.name] = new_symbol(rv.name, shape_of(prior))
            self.as_written.made[rv] = symbols[rv.name].astype(np.dtype(wide(rv.dtype)).name)
            if is_whole(prior):
                self.transforms[rv.name] = None
            transform = self.transforms[rv.name]
            usual = private_name("pymc.distributions.transforms", "_default_transform")(rv.owner.op, rv)
            # A transform of the user's own, such as `ordered`, cuts the prior down to its image.
            if transform is not None and _transform_kind(transform) != _transform_kind(usual):
                self.reshaped.add(rv.name)
        names = sorted(symbols)
        self.layout = Layout({name: symbols[name].type.shape for name in names}, [symbols[n] for n in names])
        self.symbols = self.layout.symbols
        self.size = self.layout.size
        self.discrete = [name for name in names if is_whole(self.priors[name])]
        self.replacements = {rv: self.as_written.made[rv] for rv in (*variables, *observed)}

    def used_by(self, *graphs: Variable) -> list[str]:
        """The names of the parameters that these graphs read."""
        return [name for name, symbol in self.symbols.items() if any(depends(g, [symbol]) for g in graphs)]

    @cached_property
    def parents(self) -> list[str]:
        """The parameters that another's prior depends on."""
        return self.used_by(*self.priors.values())

    def positions(self, names: Sequence[str]) -> np.ndarray:
        everything = np.arange(self.size)
        return np.concatenate([everything[:0], *(everything[self.layout.spans[name]] for name in names)])

    @cached_property
    def supports(self) -> dict[Variable, Interval]:
        intervals = Intervals({})
        for name, prior in self.priors.items():
            intervals.known[self.symbols[name]] = intervals(prior)
        return {symbol: intervals.known[symbol] for symbol in self.symbols.values()}

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each entry of θ."""
        lows, highs = zip(*self.supports.values(), strict=True)
        return np.concatenate(lows, axis=None), np.concatenate(highs, axis=None)

    @cached_property
    def whole_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each entry of each discrete parameter."""
        positions = self.positions(self.discrete)
        low, high = self.limits
        return low[positions] * 1.0, high[positions] * 1.0

    @property
    def support_size(self) -> float:
        """The number of values that θ can take: inf if any parameter is continuous or unbounded."""
        low, high = self.whole_ranges
        is_finite = len(low) == self.size and np.isfinite(high - low).all()
        return math.prod(map(int, high - low + 1)) if is_finite else math.inf

    @cached_property
    def irregular(self) -> list[str]:
        """The parameters whose prior cannot be drawn from directly. PyMC draws a CAR with a wrong covariance."""
        return [
            name
            for name, prior in self.priors.items()
            if name in self.reshaped
            or family(prior) in ("Flat", "HalfFlat", "CAR", "ICAR")
            or not can_draw(prior)
        ]

    def sampler(self, given: Mapping[str, Variable]) -> list[Variable]:
        """Graphs that draw each parameter from its prior, except those `given` another graph."""
        drawn = Rebuilder()
        for name, prior in self.priors.items():
            symbol = self.symbols[name]
            drawn.made[symbol] = drawn(given.get(name, prior)).astype("float64")
        return [drawn.made[symbol] for symbol in self.symbols.values()]

    def completer(self, given: Sequence[str]) -> Any:
        """A function that fills in θ's other entries from their prior, given these."""
        program = Program([self.layout], self.sampler({name: self.symbols[name] for name in given}))
        return lambda theta, rng: flatten(draw(program, theta, rng=rng), len(theta))

    def flat(self, values: Mapping[str, Any], what: str) -> np.ndarray:
        """θ from values by name."""
        if unknown := [name for name in values if name not in self.symbols]:
            raise DataError(f"{what} names {listed(unknown)}, but the parameters are {listed(self.symbols)}")
        theta = np.full(self.size, np.nan)
        for name, value in values.items():
            shape, (low, high) = self.layout.shapes[name], self.supports[self.symbols[name]]
            value = aligned(
                pd.Series(value) if isinstance(value, Mapping) else value, *self._axis_labels[name]
            )
            try:
                value = np.broadcast_to(np.asarray(value, float), shape)
            except (TypeError, ValueError):
                raise DataError(f'{what} for "{name}" must be numbers of shape {shape}') from None
            whole = name not in self.discrete or (value % 1 == 0).all()
            if not (
                whole
                and np.isfinite(value).all()
                and ((low[..., 0] <= value) & (value <= high[..., 0])).all()
            ):
                raise DataError(
                    f'{what} for "{name}" is outside the support of its prior, from {low.min():g} to {high.max():g}'
                )
            theta[self.layout.spans[name]] = value.ravel()
        return theta


def can_draw(distribution: Variable) -> bool:
    """False for a CustomDist that has a density alone."""
    function = getattr(distribution.owner.op, "_random_fn", None)
    return not getattr(function, "__qualname__", "").startswith("default_not_implemented")


def draw(
    program: Program, *arguments: np.ndarray, rng: np.random.Generator, size: int = 1
) -> list[np.ndarray]:
    """Run a program that draws, and explain a refusal from NumPy."""
    try:
        return program(*arguments, rng=rng, size=size)
    except NotImplementedError as error:
        raise ModelError(
            f"cannot draw from the model ({error}); give its CustomDist random= or dist="
        ) from None
    except ModelError:
        raise
    except ValueError as error:
        raise ModelError(
            f"cannot draw from the model ({error}): its prior lets a distribution's argument leave the valid "
            "range; bound it, or use a link such as logit_p= or pm.math.exp"
        ) from None
