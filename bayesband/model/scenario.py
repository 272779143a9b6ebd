"""True values by name: of parameters, or of Deterministics, so that a truth need not lie on the model's curve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.labels import aligned, listed
from bayesband.errors import DataError, ModelError
from bayesband.graph.graphs import depends, shape_of, spellings
from bayesband.model.bandit import Bandit, problem_of, with_fixed
from bayesband.model.problem import Problem


def read_scenario(
    bandit: Bandit, values: Mapping[str, Any], others: Sequence[str]
) -> tuple[Bandit, np.ndarray]:
    """The true model and its θ. The values must fix the outcomes' distribution, the reward, and these `others`."""
    own = problem_of(bandit)
    deterministics = [each.name for each in own.pymc_model.deterministics]
    fixed = {name: _value(own, name, value) for name, value in values.items() if name in deterministics}
    if deterministics and (unknown := [n for n in values if n not in {*own.parameters.symbols, *fixed}]):
        raise DataError(
            f"truth= names {listed(unknown)}, but the parameters are {listed(own.parameters.symbols)}, and the "
            f"Deterministics are {listed(deterministics)}"
        )
    truth = with_fixed(bandit, fixed) if fixed else bandit
    problem = problem_of(truth)
    parameters = problem.parameters
    theta = parameters.flat({name: value for name, value in values.items() if name not in fixed}, "truth=")

    rewards = [each.reward.graph for each in (problem, *map(problem.judged_by, others))]
    needed = parameters.symbols if own.drift else parameters.used_by(*rewards, *problem.outcomes.parts)
    if missing := [name for name in needed if name not in values]:
        advice = (
            f": the outcomes, the reward or a constraint still read that beside {listed(fixed)}. Give it too, or "
            "name a Deterministic that lies between"
        )
        raise DataError(f"truth= lacks {listed(missing)}{advice * bool(fixed)}")
    theta = np.nan_to_num(theta)
    if fixed:
        _require_an_effect(own, list(fixed), others)
        _require_a_distribution(problem, theta, fixed)
    return truth, theta


def _value(problem: Problem, name: str, value: Any) -> np.ndarray:
    graph = problem.outcomes.one_round(problem.pymc_model.named_vars[name])
    if depends(graph, problem.outcomes.symbols):
        raise DataError(
            f'truth= cannot fix "{name}", which is worked out from the outcomes; name their means'
        )
    shape = shape_of(graph)
    value = pd.Series(value) if isinstance(value, Mapping) else value
    value = aligned(value, *[problem.arms.values] * (shape == (len(problem.arms),)))
    try:
        value = np.broadcast_to(np.asarray(value, float), shape)
    except (TypeError, ValueError):
        raise DataError(f'truth= for "{name}" must be numbers of shape {shape}') from None
    if not np.isfinite(value).all():
        raise DataError(f'truth= for "{name}" must be finite')
    return value.astype(graph.dtype)


def _require_an_effect(own: Problem, names: list[str], others: Sequence[str]) -> None:
    named = own.pymc_model.named_vars
    read = [*own.outcomes.as_written, *(named[name] for name in (own.reward.name, *others) if name in named)]
    fixed = [each for name in names for each in spellings(named[name], read)]
    if idle := [name for name in names if not spellings(named[name], read, stop=fixed)]:
        raise DataError(
            f"truth= names {listed(idle)}, which would change nothing: no outcome, reward or constraint reads it"
        )


def _require_a_distribution(truth: Problem, theta: np.ndarray, fixed: Mapping[str, Any]) -> None:
    try:
        with np.errstate(all="ignore"):
            values = truth.draw_outcomes(
                theta[None], truth.traits.probe_contexts[:1], np.random.default_rng(0)
            )
    except ModelError:
        values = np.array(np.nan)
    if not np.isfinite(values).all():
        raise DataError(f"truth= for {listed(fixed)} is outside what the outcomes' distribution allows")
