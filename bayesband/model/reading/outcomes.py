"""What one pull of each arm would show, as graphs over the parameters and the context."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesband.core.labels import Labels, listed
from bayesband.errors import ModelError
from bayesband.graph import missing
from bayesband.graph.graphs import (
    Rebuilder,
    arguments,
    constant,
    depends,
    family,
    is_whole,
    op_name,
    shape_of,
    simplified,
    spellings,
)
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program, new_symbol
from bayesband.graph.quadrature import atoms
from bayesband.graph.scoring import Guards, log_density, open_conditions
from bayesband.model.reading.action import Action
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.forms import arms_of, relabelled, same_along
from bayesband.model.reading.parameters import Parameters, can_draw, draw
from bayesband.model.reading.response import Response
from bayesband.model.reading.rows import summaries_of_rows

UNREADABLE = (AssertionError, IndexError, TypeError, ValueError)
"""What PyTensor raises for a graph whose shapes or types do not fit."""


class Limits(NamedTuple):
    """By (arm, entry): the least and the greatest possible outcome, and whether it is a whole number."""

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray


@dataclass(frozen=True)
class Channel:
    """One outcome. `parts` is its distribution over all arms, or one for each arm; `value` is its symbol."""

    parts: list[Variable]
    value: Variable

    def gather(self, graphs: Sequence[Variable], with_event: bool = True) -> Variable:
        """One graph over the arms, from a graph for each part."""
        if len(self.parts) > 1 or not graphs[0].ndim:
            return pt.stack([graph.squeeze(tuple(range(graph.ndim))) for graph in graphs])
        rounds = self.parts[0].ndim - self.value.ndim
        result = graphs[0].squeeze(tuple(range(rounds)))
        return result if with_event or result.ndim == 1 else result.sum(tuple(range(1, result.ndim)))

    def log_likelihood(self) -> Variable:
        values = [self.value] if len(self.parts) == 1 else [self.value[i] for i in range(len(self.parts))]
        pairs = zip(self.parts, values, strict=True)
        return self.gather([log_density(p, pt.shape_padleft(v, p.ndim - v.ndim)) for p, v in pairs], False)

    @property
    def distribution(self) -> Variable | None:
        """The one random variable over the arms, if there is one."""
        return self.parts[0] if len(self.parts) == 1 and self.parts[0].ndim == self.value.ndim else None


class Outcomes:
    """The outcomes of a pull. `one_round` copies the model's graphs onto their symbols.

    `fixed` has values that take the place of some Deterministics.
    """

    def __init__(
        self,
        model: Any,
        variables: Mapping[str, list[Variable]],
        by_arm: Sequence | None,
        action: Action | None,
        parameters: Parameters,
        contexts: Contexts,
        labels: Any,
        fixed: Mapping[str, np.ndarray],
    ) -> None:
        self.variables = variables
        self.by_arm = by_arm is not None
        self._parameters = parameters
        self._contexts = contexts
        everything = self.as_written
        self.one_round = Rebuilder({k: v for k, v in parameters.replacements.items() if k not in everything})
        self.axes = dict.fromkeys(variables, 0)
        self.dim: str | None = None
        if by_arm is not None:
            self.arms = Labels(by_arm, "arm")
        elif action:
            self.arms, self.dim = action.arms, action.dim
            users = [*everything, *model.root.deterministics]
            self.one_round.made |= summaries_of_rows(
                users, [*action.arrays, *contexts.data.values()], parameters
            )
            self.one_round.made |= action.over_arms(contexts.layout)
        else:
            for name, [rv] in reversed(list(variables.items())):
                arms, dim, self.axes[name] = arms_of(model, rv, parameters, labels is not None)
                if hasattr(self, "arms") and len(arms) != len(self.arms):
                    raise ModelError(f"outcomes {listed(variables)} have different numbers of arms")
                if dim or not self.dim:
                    self.arms = arms
                    self.dim = dim
        if labels is not None:
            self.arms = relabelled(self.arms, labels)
        for name, data in contexts.data.items():
            symbol = contexts.symbol(name)
            rows = (len(self.arms), *symbol.type.shape)
            self.one_round.made[data] = pt.broadcast_to(symbol, rows) if action else symbol

        for name, value in fixed.items():
            for variable in spellings(model.root.named_vars[name], [*everything, *model.root.deterministics]):
                self.one_round.made[variable] = constant(value)

        self.counted = [rv for rv in everything if rv in model.root.observed_RVs and family(rv) == "Binomial"]
        self.channels: dict[str, Channel] = dict.fromkeys(variables)  # type: ignore[assignment]
        # An outcome may be an argument of a later one.
        self._order = sorted(variables, key=lambda name: len(list(ancestors(variables[name]))))
        for name in self._order:
            self.channels[name] = self._channel(model, name, action)
        shapes = {name: channel.value.type.shape for name, channel in self.channels.items()}
        self.layout = Layout(shapes, [channel.value for channel in self.channels.values()])
        self.entry = Layout({name: shape[1:] for name, shape in shapes.items()})
        self.symbols = list(self.layout.symbols.values())
        self.response: Response | None = getattr(everything[0].tag, "response", None)
        self.entry_labels = {}  # Along the axes of one pull's outcome, if that is a vector or more.
        for name, shape in self.entry.shapes.items():
            dims = model.root.named_vars_to_dims.get(variables[name][0].name) or ()
            self.entry_labels[name] = [model.coords.get(dim) for dim in dims[len(dims) - len(shape) :]]

    @property
    def parts(self) -> list[Variable]:
        """The distributions of one pull, over all the channels."""
        return [part for channel in self.channels.values() for part in channel.parts]

    @property
    def as_written(self) -> list[Variable]:
        """The model's own random variables that are outcomes."""
        return [rv for group in self.variables.values() for rv in group]

    def _channel(self, model: Any, name: str, action: Action | None) -> Channel:
        count = len(self.arms)
        group = self.variables[name]
        if self.by_arm:
            if tied := [rv.name for rv in group if any(depends(each, group) for each in rv.owner.inputs)]:
                raise ModelError(
                    f"{listed(tied)} depends on another arm's outcome; let it depend on parameters alone"
                )
            parts = [self._scalar(model, rv) for rv in group]
            value = new_symbol(name, (count,))
            for position, rv in enumerate(group):
                self.one_round.made[rv] = value[position].astype(parts[position].dtype)
            return Channel(_merged(parts), value)
        [rv] = group
        size = (*[1] * self.axes[name], count) if action or self.axes[name] else None
        try:
            part = self._resized(rv, size)
            event = shape_of(part)[part.ndim - rv.ndim + self.axes[name] + 1 :]
            channel = Channel([part], new_symbol(name, (count, *event)))
            if action:
                self._try(channel)
        except UNREADABLE as error:
            if not action or isinstance(error, ModelError):
                raise
            raise ModelError(
                f'outcome "{name}" uses values for each row besides {action.name}. Wrap each such array in a pm.Data, '
                "which makes it a context. Noise that is new in each row belongs in the outcome's own distribution"
            ) from error
        self.one_round.made[rv] = channel.value.astype(part.dtype)
        return channel

    def _try(self, channel: Channel) -> None:
        """Score a made-up round, to see that the shapes fit."""
        inputs = [*self._parameters.symbols.values(), channel.value]
        inputs += [other.value for other in self.channels.values() if other]
        program = Program([self._contexts.layout, *inputs], [channel.log_likelihood()])
        [result] = program(self._contexts.probes()[:1], *(np.zeros((*each.type.shape, 1)) for each in inputs))
        assert result.shape == (1, len(self.arms))

    def _resized(self, rv: Variable, size: tuple[int, ...] | None) -> Variable:
        """The distribution of one round, in which an observed Binomial is one trial."""
        op = rv.owner.op
        if not isinstance(op, RandomVariable):
            return self.one_round.distribution(rv if size is None else _with_size(rv, size))
        if size is None and rv not in self.counted:
            return self.one_round.distribution(rv)
        size = (len(self.arms),) if size is None else size[-1:]
        given = []
        for position, (argument, core) in enumerate(zip(arguments(rv), op.ndims_params, strict=True)):
            argument = constant(1) if rv in self.counted and position == 0 else self.one_round(argument)
            extra = max(argument.ndim - core - len(size), 0)
            given.append(pt.specify_broadcastable(argument, *range(extra)).squeeze(tuple(range(extra))))
        return Rebuilder()(op.make_node(rv.owner.inputs[0], constant(np.array(size, int)), *given).outputs[1])

    def _scalar(self, model: Any, rv: Variable) -> Variable:
        written = self._parameters.as_written.distribution(rv)
        events = rv in model.root.observed_RVs and all(same_along(written, axis) for axis in range(rv.ndim))
        if rv.owner.op.ndim_supp or not (events or np.prod(shape_of(written)) == 1):
            raise ModelError(
                f'"{rv.name}" must be one scalar outcome for its arm, or observed repeats of one; '
                "if its entries differ by a covariate, use a row for each event with action="
            )
        return self._resized(rv, () if isinstance(rv.owner.op, RandomVariable) else (1,) * rv.ndim)

    @cached_property
    def intervals(self) -> Intervals:
        """Bounds under the prior, for any context."""
        return self.bound(Intervals(self._parameters.supports))

    def bound(self, intervals: Intervals) -> Intervals:
        """Add the outcomes' supports to what `intervals` knows."""
        for name in self._order:
            channel = self.channels[name]
            intervals.known[channel.value] = intervals(channel.gather(channel.parts))
        return intervals

    @cached_property
    def log_likelihood(self) -> Variable:
        """Each arm's log likelihood of its entry of the outcomes.

        Of several outcomes, one that is NaN was not seen, and counts for nothing. Nor does one whose distribution
        reads that, until both are seen.
        """
        total = []
        for name, channel in self.channels.items():
            try:
                total.append(channel.log_likelihood())
            except NotImplementedError:
                raise ModelError(
                    f'PyMC cannot score outcome "{name}"; give its CustomDist logp= or dist='
                ) from None
        if len(total) > 1:
            fill = self.with_gaps_filled()
            total = [pt.switch(missing.has_its_inputs(each, self.symbols), fill(each), 0.0) for each in total]
        return Guards(Intervals(self._parameters.supports))(sum(total[1:], total[0]))

    @cached_property
    def validity(self) -> dict[str, Variable]:
        """For each outcome whose arguments may leave their range: whether they are within it, for each arm."""
        found = {}
        for name, channel in self.channels.items():
            if channel.distribution is not None and channel.value.ndim == 1:
                conditions = open_conditions(channel.log_likelihood(), self.intervals)
                if own := [each for each in conditions if each.ndim <= 1 and not depends(each, self.symbols)]:
                    found[name] = functools.reduce(pt.and_, own)
        return found

    def with_gaps_filled(self) -> Rebuilder:
        """It puts a possible value in place of NaN, which would spread through gradients and products."""
        fillers = {}
        for channel in self.channels.values():
            low, high = (end[..., 0] for end in self.intervals(channel.value))
            inner = missing.within(low, high, all(map(is_whole, channel.parts)))
            fillers[channel.value] = pt.switch(pt.isnan(channel.value), constant(inner), channel.value)
        return Rebuilder(fillers)

    @property
    def are_independent(self) -> bool:
        """Whether no outcome's distribution reads another."""
        return not any(depends(part, self.symbols) for part in self.parts)

    @cached_property
    def have_atoms(self) -> np.ndarray:
        """A mask of the entries that take some values with a chance above 0, as a count or a hurdle does."""
        found = [
            any(is_whole(part) or next(atoms(part), None) is not None for part in channel.parts)
            for channel in self.channels.values()
        ]
        return np.repeat(found, [span.stop - span.start for span in self.entry.spans.values()])

    def unseen(self, values: np.ndarray) -> np.ndarray:
        """With the axes (row, entry): a mask of the outcomes that are wholly NaN, in rows that show some other."""
        is_missing = np.isnan(values)
        for span in self.entry.spans.values():
            is_missing[:, span] = is_missing[:, span].all(axis=1, keepdims=True)
        return is_missing & ~is_missing.all(axis=1, keepdims=True)

    @cached_property
    def stable_log_likelihood(self) -> Variable:
        return simplified(self.log_likelihood)[0]

    @cached_property
    def _sampler(self) -> Program:
        drawn = Rebuilder()
        for name in self._order:
            channel = self.channels[name]
            drawn.made[channel.value] = drawn(channel.gather(channel.parts)).astype("float64")
        return Program(
            [self._parameters.layout, self._contexts.layout], [drawn.made[v] for v in self.symbols]
        )

    @property
    def can_draw(self) -> bool:
        return all(map(can_draw, self.parts))

    def draw(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator, size: int = 1
    ) -> np.ndarray:
        """Flat outcomes with the axes (batch, arm, entry)."""
        parts = draw(self._sampler, theta, contexts, rng=rng, size=size)
        return np.concatenate(
            [part.reshape(len(part), len(self.arms), -1) for part in parts], axis=2, dtype=float
        )

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Outcomes with the axes (batch, arm, entry), as `layout` takes them."""
        return np.hstack([values[:, :, span].reshape(len(values), -1) for span in self.entry.spans.values()])

    def by_arm_and_entry(self, flat: np.ndarray) -> np.ndarray:
        """The reverse of `spread`."""
        parts = self.layout.named(flat).values()
        return np.concatenate([part.reshape(len(flat), len(self.arms), -1) for part in parts], axis=2)

    @cached_property
    def limits(self) -> Limits:
        count = len(self.arms)
        columns = []
        for channel in self.channels.values():
            low, high = (end.reshape(count, -1) for end in self.intervals(channel.value))
            whole = [is_whole(part) for part in channel.parts]
            columns.append((low, high, np.broadcast_to(np.array(whole)[:, None], low.shape)))
        return Limits(*(np.hstack(parts) for parts in zip(*columns, strict=True)))

    @cached_property
    def share_their_limits(self) -> bool:
        """Whether those are the same for every arm."""
        return all((each == each[0]).all() for each in self.limits)

    @cached_property
    def is_trial(self) -> bool:
        """Whether a pull is a single success or failure."""
        low, high, whole = self.limits
        return self.entry.size == 1 and bool(whole.all() and (low >= 0).all() and (high <= 1).all())

    def kind(self, name: str, arm: int) -> str:
        parts = self.channels[name].parts
        return family(parts[arm if len(parts) > 1 else 0])


def _with_size(rv: Variable, size: tuple[int, ...]) -> Variable:
    resized = change_dist_size(rv, size)
    if family(rv) != "CustomDist":
        return resized
    # PyMC takes the arguments from a closure, which still holds the user's model and not this copy.
    given, (new_size, *inputs) = arguments(rv), resized.owner.inputs
    return resized.owner.op.make_node(new_size, *given, *inputs[len(given) :]).outputs[resized.index]


def _merged(parts: list[Variable]) -> list[Variable]:
    """Scalar variables of one kind as one vector variable."""
    first = parts[0].owner
    if not isinstance(first.op, RandomVariable) or len({op_name(part) for part in parts}) > 1:
        return parts
    columns = list(zip(*map(arguments, parts), strict=True))
    shapes = [{shape_of(entry) for entry in column} for column in columns]
    if family(parts[0]) == "CustomDist" or any(len(found) > 1 for found in shapes):
        return parts
    size: Constant = constant([len(parts)])
    return [
        Rebuilder()(first.op.make_node(first.inputs[0], size, *map(pt.stack, map(list, columns))).outputs[1])
    ]
