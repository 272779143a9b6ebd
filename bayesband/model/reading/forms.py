"""Which of a model's variables are outcomes, and along which axis its arms lie."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.core.labels import Labels, listed
from bayesband.errors import ModelError
from bayesband.graph.batching import GATHERS
from bayesband.graph.compat import index_tuple
from bayesband.graph.graphs import (
    arguments,
    depends,
    indexed_axis,
    is_random,
    op_name,
    shape_of,
    sources,
)
from bayesband.model.reading.parameters import Parameters, look_up
from bayesband.model.reading.rows import advice_for_rows, arrays_over_rows, values_of


def find_variable(model: Any, name: Any, role: str) -> Variable:
    name = name.name if isinstance(name, Variable) else name
    known = model.root.named_vars
    found = look_up(model, known, name)
    if found is None:
        raise ModelError(f'{role} "{name}" is not in the model, whose variables are {listed(known, 20)}')
    return found


def outcome_variables(model: Any, outcome: Any, has_reward: bool) -> dict[str, list[Variable]]:
    """Each outcome's name, with its one variable or its variable for each arm."""
    if outcome is None:
        outcome = _candidates(model, has_reward)
    names = (
        list(outcome.values()) if isinstance(outcome, Mapping) else np.atleast_1d(np.array(outcome, object))
    )
    variables = [find_variable(model, name, "outcome") for name in names]
    if not variables or len(set(variables)) < len(variables):
        raise ModelError("outcome= must name at least one variable, and each only once")
    for variable in variables:
        if variable not in model.root.basic_RVs:
            raise ModelError(
                f'outcome "{variable.name}" has no likelihood. Noise that is new at each pull belongs in an '
                "outcome's own distribution, such as pm.HurdleLogNormal; or name the random variables as "
                f'outcome=[...], with reward="{variable.name}"'
            )
    if isinstance(outcome, Mapping):
        return {"outcome": variables}
    return {variable.name: [variable] for variable in variables}


def _candidates(model: Any, has_reward: bool) -> list[str]:
    root = model.root
    parents = {each for rv in root.basic_RVs for each in sources(rv.owner.inputs)} | set(
        sources(root.potentials)
    )
    last = [rv for rv in model.free_RVs if rv not in parents]
    found = [*model.observed_RVs, *(rv for rv in last if set(sources(rv.owner.inputs)) & set(root.free_RVs))]
    names = [rv.name for rv in found]
    if len(found) == 1 or (found and has_reward and len(found) == len(model.observed_RVs)):
        return names
    if not found:
        raise ModelError(
            "the model has no outcome that depends on a parameter: give the unknowns a prior, and add what a "
            'pull of each arm would show, such as pm.Bernoulli("y", p, dims="arm")'
        )
    raise ModelError(
        f'the outcome could be any of {listed(names)}; pass outcome="{names[0]}" for one, a list for several '
        f'seen together, or outcome={{"A": "{names[0]}", "B": "{names[1]}"}} for a variable per arm'
    )


def _coordinate(model: Any, variable: Variable, axis: int) -> str | None:
    dims = model.root.named_vars_to_dims.get(variable.name) or ()
    return dims[axis] if axis < len(dims) else None


def _labelled(model: Any, dim: str | None, count: int) -> tuple[Labels, str | None]:
    if not count:
        raise ModelError("the model has no arms: its outcome is empty")
    values = model.coords.get(dim) if dim else None
    if values is not None and len(values) != count:
        raise ModelError(f'the outcome has {count} entries, but its coordinate "{dim}" has {len(values)}')
    return Labels(range(count) if values is None else values, "arm"), dim


def arms_by_index(
    model: Any, index: Variable, variables: Sequence[Variable], parameters: Parameters
) -> tuple[Labels, str | None]:
    """The arms of a model with a row for each event: the entries that its index selects from."""
    found = indexed_axis(index, variables)
    assert found
    count = shape_of(parameters.as_written(found[0]))[found[1]]
    dims = [
        dim
        for variable in sources([found[0]])
        for dim in model.root.named_vars_to_dims.get(variable.name) or ()
        if len(model.coords.get(dim) or ()) == count
    ]
    return _labelled(model, _coordinate(model, found[0], found[1]) or (dims[0] if dims else None), count)


def relabelled(found: Labels, given: Any) -> Labels:
    """The labels of ``arms=``, for the arms that were found in the model."""
    if isinstance(given, str | Set | Mapping) or not np.iterable(given):
        raise ModelError(
            'arms= must list the labels in the order of the outcome\'s entries, as in ["A", "B"]'
        )
    labels = Labels(given, "arm")
    if len(labels) != len(found):
        raise ModelError(f"arms= has {len(labels)} labels, but the model has {len(found)} arms")
    if found.values not in (labels.values, tuple(range(len(found)))):
        raise ModelError(
            f"arms= gives {listed(labels.values)}, but the model calls them {listed(found.values)}; "
            "make the two agree"
        )
    return labels


def arms_of(
    model: Any, variable: Variable, parameters: Parameters, is_vouched_for: bool
) -> tuple[Labels, str | None, int]:
    """An outcome's arms, the name of their dimension, and its axis. Earlier axes are observed rounds."""
    distribution = parameters.as_written.distribution(variable)
    shape = shape_of(distribution)
    name = variable.name
    batch = len(shape) - (distribution.owner.op.ndim_supp or 0)
    if not shape:
        raise ModelError(
            f'outcome "{name}" is a scalar; give it an entry for each arm with dims="arm", '
            f'or name a variable for each: outcome={{"A": "{name}", "B": ...}}'
        )
    if not batch:
        raise ModelError(
            f'the entries of outcome "{name}" are dependent given the parameters, so one arm cannot be scored '
            "alone; put the correlation in the prior, and give each arm its own noise"
        )
    axis = 0
    if variable in model.root.observed_RVs:
        axis = batch - 1
        if not is_vouched_for and _look_like_events(model, variable, parameters, axis):
            if any(_coordinate(model, variable, each) == "arm" for each in range(axis)):
                raise ModelError(
                    f'transpose observed outcome "{name}": put the rounds first and the arms last'
                )
            raise ModelError(
                f'the {shape[axis]} entries of observed outcome "{name}" look like events, not arms. If so, '
                f"{advice_for_rows(model, [variable], shape[axis])}. "
                'If they are arms, give the outcome dims="arm", or pass their labels as arms='
            )
        if not all(same_along(distribution, earlier) for earlier in range(axis)):
            raise ModelError(
                f'observed outcome "{name}" differs along more than one axis; put the rounds first and the '
                "arms last, or write it with a row for each event and pass action="
            )
    dim = _coordinate(model, variable, axis)
    if dim is None:
        named = [model.root.named_vars_to_dims.get(each.name) or () for each in sources([variable])]
        fitting = {d for dims in named for d in dims if len(model.coords.get(d) or ()) == shape[axis]}
        ops = [each.owner for each in sources([distribution]) if op_name(each) in (*GATHERS, "Dot", "Join")]
        # The parameters' labels are the arms' only if nothing on the way can reorder them.
        if not any(map(_may_reorder, ops)):
            dim = "arm" if "arm" in fitting else fitting.pop() if len(fitting) == 1 and not ops else None
    return *_labelled(model, dim, shape[axis]), axis


def _may_reorder(node: Any) -> bool:
    if op_name(node.outputs[0]) not in GATHERS:
        return op_name(node.outputs[0]) == "Join" and node.outputs[0].ndim == 1
    entries = (e.data if isinstance(e, Constant) else e for e in index_tuple(node.op, node.inputs[1:]))
    return any(e != slice(None) if isinstance(e, slice) else getattr(e, "ndim", 0) > 0 for e in entries)


def same_along(distribution: Variable, axis: int) -> bool:
    """Whether a distribution's arguments are broadcast along one of its axes."""
    op = distribution.owner.op
    from_end = distribution.ndim - (op.ndim_supp or 0) - axis
    cores = getattr(op, "ndims_params", None)
    for position, argument in enumerate(arguments(distribution)):
        is_weights = position == 0 and op_name(distribution) in ("MixtureRV", "_HurdleRV")
        own_axis = argument.ndim - from_end - (cores[position] if cores else int(is_weights))
        if own_axis < 0 or (position == 0 and op_name(distribution) == "TruncatedRV"):
            continue
        if is_random(argument):
            if not same_along(argument, own_axis):
                return False
        elif shape_of(argument)[own_axis] != 1 and not _is_count(distribution, position):
            return False
    return True


def _is_count(distribution: Variable, position: int) -> bool:
    return position == 0 and op_name(distribution) == "BinomialRV"


def lone_index(model: Any, outcomes: Sequence[Variable], parameters: Parameters) -> list[Variable]:
    """The arrays over the rows, if the outcomes are rows of data and those are all one index, as in ``theta[idx]``."""
    first = outcomes[0]
    is_a_column = first in model.root.observed_RVs and first.ndim - (first.owner.op.ndim_supp or 0) == 1
    if not (is_a_column and _look_like_events(model, first, parameters, 0)):
        return []
    arrays = arrays_over_rows(model, outcomes, shape_of(parameters.as_written.distribution(first))[0])
    are_indexes = all(each.ndim == 1 and indexed_axis(each, outcomes) for each in arrays)
    are_one = all(np.array_equal(values_of(each), values_of(arrays[0])) for each in arrays)
    return arrays if are_indexes and are_one else []


def _look_like_events(model: Any, variable: Variable, parameters: Parameters, axis: int) -> bool:
    """Whether an observed outcome's entries along an axis are rows of data, and not arms."""
    distribution = parameters.as_written.distribution(variable)
    count = shape_of(distribution)[axis]
    if count == 1 or _coordinate(model, variable, axis) == "arm":
        return False
    per_entry = [symbol for symbol in parameters.symbols.values() if count in symbol.type.shape]
    repeated = _read_with_repeats(distribution, count)
    # Arms in groups repeat an index too, but each of them also has a parameter of its own.
    own_parameters = depends(distribution, per_entry) and not any(
        depends(each, per_entry) for each in repeated
    )
    return same_along(distribution, axis) or (bool(repeated) and not own_parameters)


def _read_with_repeats(distribution: Variable, count: int) -> list[Variable]:
    """The arrays from which a fixed index, with an entry for each row, reads some entry twice."""
    return [
        variable.owner.inputs[0]
        for variable in sources([distribution])
        if op_name(variable) in GATHERS
        for index in variable.owner.inputs[1:]
        if isinstance(index, Constant) and np.shape(index.data) == (count,) and len(set(index.data)) < count
    ]
