"""A Bambi model as a PyMC model with a row for each event.

Bambi's own PyMC model holds its design matrix as a constant. This one keeps its priors, and works the linear predictor
out from each row's arm and context:

    η = Intercept + (x - x̄)ᵀβ + zᵀu + offset

Bambi puts the intercept's prior at the mean row x̄, and afterwards reports Intercept - x̄ᵀβ under the same name. Here the
first is ``Intercept_centered``, and the second ``Intercept``.
"""

import copy
from collections.abc import Mapping
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.utils import get_distribution_from_likelihood, get_linkinv
from bambi.utils import get_aliased_name
from pytensor.graph.basic import Variable

from bayesband.core.labels import folded, listed, plain
from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, constant, shape_of, value_of
from bayesband.graph.rowwise_function import RowwiseFunction
from bayesband.model.bambi.design import (
    Design,
    Encoder,
    Levels,
    as_numbers,
    detached,
    labelled_columns,
    levels_of,
    side_by_side,
)
from bayesband.model.reading.response import Response

_REFUSED_FAMILIES = {
    "beta_binomial": "has no single trial",
    "zero_inflated_binomial": "has no single trial",
    **dict.fromkeys(["categorical", "cumulative", "sratio", "acat"], "has labels as its response"),
    **dict.fromkeys(["multinomial", "dirichlet_multinomial"], "has several responses"),
}
_REFUSED_RESPONSES = ("censored", "constrained", "truncated", "weighted")
_NEGATIONS = ("no", "n", "false", "f", "0", "0.0")


def translated(model: Any, arm: str | Mapping[str, Any]) -> tuple[pm.Model, dict[str, Any]]:
    """The PyMC model, and the other arguments of `Bandit`."""
    if not isinstance(model, bambi.Model):
        raise ModelError(f"from_bambi takes a bambi.Model, not a {type(model).__name__}")
    model = copy.copy(model)
    model.build()
    built = model.backend
    components = {name: each.component for name, each in built.distributional_components.items()}
    response = model.response_term if hasattr(model, "response_term") else model.response_component.term
    _require_supported(model, response, components)
    rows, predictors = _predictors(model, components, arm)
    index = None if isinstance(arm, Mapping) else arm

    with pm.Model(model=None) as written:
        _add_priors(built.model)
        table = _add_rows(rows, predictors, index)
        given = {name: each.output for name, each in built.constant_components.items()}
        formula = " ".join([model.formula.main, *model.formula.additionals])
        for name, component in components.items():
            design = Design(component.design, formula, predictors, rows)
            fitted = side_by_side([component.design.common, component.design.group])
            design.require_rowwise(as_numbers(rows, predictors), fitted, list(design.spans.values()))
            linear = _linear_predictor(model, component, design, table)
            _require_the_same(built.model, linear, built.distributional_components[name].output)
            given[name] = get_linkinv(model.family.link[name], built.INVLINKS)(linear)
        outcome = _add_response(model, response, given, rows)
        written[outcome].tag.response = _response(model, response, outcome, formula, rows)
        # Bambi's prior lets ν fall below 1, where there is a centre but no mean.
        reward = pm.Deterministic("mu", given["mu"]).name if model.family.name == "t" else None
    context = {name: None if levels is None else f"{name}_level" for name, levels in predictors.items()}
    context = {name: coord for name, coord in context.items() if name not in ([index] if index else arm)}
    arguments = {"outcome": outcome, "reward": reward, "context": context}
    return written, arguments | ({"index": index} if index else {"action": arm})


def _require_supported(model: Any, response: Any, components: dict[str, Any]) -> None:
    advice = "write the model in PyMC, and pass it to Bandit"
    if why := _REFUSED_FAMILIES.get(model.family.name):
        raise ModelError(f'the family "{model.family.name}" {why}, so a pull has no reward; {advice}')
    for kind in _REFUSED_RESPONSES:
        if getattr(response, f"is_{kind}", False):
            raise ModelError(f"a {kind}() response does not say what a new pull shows; {advice}")
    if any(component.hsgp_terms for component in components.values()):
        raise ModelError(f"hsgp() terms are not supported; use a spline, or {advice}")
    for name, term in (each for component in components.values() for each in component.common_terms.items()):
        if np.any(term.prior.args.get("sigma") == np.inf):
            raise ModelError(
                f'Bambi gives "{name}" no finite prior, since one of its columns never varies, as for a level with no '
                "rows. Set that prior yourself, or drop the level with remove_unused_categories()"
            )


def _predictors(model: Any, components: dict[str, Any], arm: Any) -> tuple[pd.DataFrame, Levels]:
    """The rows that Bambi kept, and each predictor's levels."""
    designs = [component.design for component in components.values()]
    matrices = [each for design in designs for each in (design.common, design.group) if each]
    used = {name for each in matrices for term in each.terms.values() for name in term.var_names}
    names = [name for name in model.data.columns if name in used]
    is_by_value = isinstance(arm, Mapping)
    chosen = list(arm) if is_by_value else [arm]
    if len(chosen) != 1 or chosen[0] not in names:
        raise ModelError(
            f"arm={listed(chosen)} must be one of the formula's predictors, which are {listed(names) or 'none'}"
        )
    rows = model.data.dropna(subset=[*names, *_response_columns(model, designs[0])])
    labelled = labelled_columns(designs, rows[names])
    if is_by_value and chosen[0] in labelled:
        raise ModelError(f'"{chosen[0]}" holds labels, so each is an arm; pass arm="{chosen[0]}"')
    labelled |= set() if is_by_value else {arm}
    return rows, {name: levels_of(rows[name]) if name in labelled else None for name in names}


def _response_columns(model: Any, design: Any) -> list[str]:
    return [name for name in model.data.columns if name in design.response.term.var_names]


def _add_priors(built: Any) -> None:
    """Bambi's own variables, less those with a value for each row."""
    written = pm.modelcontext(None)
    written.add_coords({dim: values for dim, values in built.coords.items() if dim != "__obs__"})
    for name, variable in built.named_vars.items():
        dims = built.named_vars_to_dims.get(name)
        if variable in built.free_RVs:
            transform = built.rvs_to_transforms[variable]
            written.register_rv(variable, name, dims=dims, default_transform=None, transform=transform)
        elif variable in built.potentials:
            pm.Potential(name, variable)
        elif variable in built.deterministics and "__obs__" not in (dims or ()):
            written.deterministics.append(variable)
            written.add_named_variable(variable, dims)


def _add_rows(rows: pd.DataFrame, predictors: Levels, index: str | None) -> Variable:
    """A ``pm.Data`` for each predictor, and the table of them that `Design` takes."""
    written = pm.modelcontext(None)
    columns = []
    for (name, levels), values in zip(predictors.items(), as_numbers(rows, predictors).T, strict=True):
        if levels is None:
            column = pm.Data(f"{name}_data", values)
            column.tag.examples = np.quantile(values, [0.25, 0.5, 0.75], method="nearest")
        else:
            written.add_coord(f"{name}_level", levels.tolist())
            column = pm.Data(f"{name}_data", values.astype(np.int64))
        column.tag.alias = name  # Its coefficient has the plain name.
        if levels is not None and name == index:
            column = pm.Data(f"{name}_position", np.arange(len(levels)), dims=f"{name}_level")[column]
        columns.append(column * 1.0)
    return pt.stack(columns, axis=1)


def _linear_predictor(model: Any, component: Any, design: Design, table: Variable) -> Variable:
    written = pm.modelcontext(None)
    coefficients = {}
    for name, term in component.common_terms.items():
        coefficients[name] = written[get_aliased_name(term)].flatten()
    if (term := component.intercept_term) is not None:
        intercept = written[get_aliased_name(term)]
        if model.center_predictors and coefficients:
            means = np.column_stack([each.data for each in component.common_terms.values()]).mean(axis=0)
            intercept = _uncentred(intercept, means @ pt.concatenate(list(coefficients.values())))
        coefficients["Intercept"] = intercept.flatten()
    for name, term in component.group_specific_terms.items():
        effects = written[get_aliased_name(term)]
        dims = written.named_vars_to_dims[effects.name]
        coefficients[name] = (effects if dims[0].endswith("factor_dim") else effects.T).flatten()
    coefficients |= {name: pt.ones(1, "float64") for name in component.offset_terms}
    in_order = pt.concatenate([coefficients[name] for name in design.spans])
    return (RowwiseFunction(design, design.size)(table) * in_order).sum(axis=1)


def _uncentred(intercept: Variable, shift: Variable) -> Variable:
    """Bambi's draws of "Intercept" are of this one, so the free variable must not answer to that name."""
    written = pm.modelcontext(None)
    name = intercept.name
    intercept.name = f"{name}_centered"
    written.named_vars[intercept.name] = written.named_vars.pop(name)
    value = written.rvs_to_values[intercept]
    value.name = value.name.replace(name, intercept.name, 1)
    return pm.Deterministic(name, intercept - shift)


def _require_the_same(built: Any, ours: Variable, theirs: Variable) -> None:
    """A guard against a Bambi that lays its terms out in another way."""
    rng = np.random.default_rng(0)
    at = Rebuilder({rv: constant(rng.uniform(0.5, 1.5, shape_of(Rebuilder()(rv)))) for rv in built.free_RVs})
    found, expected = value_of(at(ours)), value_of(at(theirs))
    if expected.size not in (1, found.size) or not np.allclose(
        found, expected, atol=1e-7 * np.abs(expected).max()
    ):
        raise ModelError(
            f"this formula cannot be read from Bambi {bambi.__version__}; write the model in PyMC"
        )


def _add_response(model: Any, response: Any, given: dict[str, Any], rows: pd.DataFrame) -> str:
    family = model.family
    name = get_aliased_name(response)
    if family.name == "binomial":
        name = str(response.term.components[0].call.args[0])
    elif response.categorical:
        column = response.term.components[0]
        name = f"{column.name} == {response.success}"
        # Bambi takes the first level, which of "no" and "yes" is "no".
        if getattr(column, "reference", None) is None and str(response.success) not in ("1", "1.0", "True"):
            levels = [
                response.success,
                *(each for each in rows[column.name].unique() if str(each) != str(response.success)),
            ]
            options = " or ".join(f"{column.name}[{plain(level)!r}]" for level in levels[:4])
            raise ModelError(
                f'the formula does not say which level of "{column.name}" is a success, and Bambi would count '
                f'"{response.success}". Write {options} as the response'
            )
    given = given | {"observed": np.reshape(response.data, (len(rows), -1)).squeeze()}
    if family.name == "gamma":  # Bambi's form of the same would take the gamma function anew in every row.
        given["beta"] = given["alpha"] / given.pop("mu")
    elif hasattr(family, "transform_backend_kwargs"):
        given = family.transform_backend_kwargs(given)
    get_distribution_from_likelihood(family.likelihood)(name, **given)
    return name


def _response(model: Any, response: Any, name: str, formula: str, rows: pd.DataFrame) -> Response:
    """How new rows give the outcome."""
    [component] = detached(response.term.components, formula)
    if model.family.name == "binomial":
        trials = str(component.call.args[1])
        return Response(name, trials=trials if trials in rows else None)
    used = [column for column in rows if column in response.term.var_names]
    levels = {
        column: None if rows[column].dtype.kind in "iuf" else levels_of(rows[column]) for column in used
    }
    numbers, fitted = as_numbers(rows, levels), np.reshape(response.data, (-1, 1)) * 1.0
    if not response.categorical and not hasattr(component, "call"):
        return Response(name)
    if response.categorical:
        is_success = np.bincount(pd.factorize(numbers[:, 0], sort=True)[0], fitted[:, 0]) > 0
        levels = {used[0]: levels_of(rows[used[0]])}
        function: Any = lambda positions: is_success[positions.astype(int)]  # noqa: E731
    else:
        function = Encoder(lambda frame: component.eval_new_data(frame).reshape(-1, 1) * 1.0, levels, rows)
        function.require_rowwise(numbers, fitted, [slice(None)])
    # 1 plainly stands for "yes" or "won". For "no", it could be either.
    is_text = rows[used[0]].dtype.kind not in "biuf"
    successes = set(map(folded, rows[used[0]][fitted[:, 0] == 1]))
    takes_numbers = is_text and model.family.name == "bernoulli" and successes.isdisjoint(_NEGATIONS)
    takes_numbers |= model.family.name == "bernoulli" and np.array_equal(numbers, fitted) and not is_text
    columns = {column: None if own is None else tuple(map(plain, own)) for column, own in levels.items()}
    return Response(name, columns, function, takes_numbers)
