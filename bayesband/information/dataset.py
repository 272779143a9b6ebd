"""Information as a labelled dataset."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.errors import DataError
from bayesband.inference.posterior import Population
from bayesband.inference.stream import Seed, Stream, entropy_of
from bayesband.information import jackknife
from bayesband.information.assessment import Assessment
from bayesband.information.independent import information_ratio
from bayesband.information.sampled import Sampled
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.draws import read_draws
from bayesband.model.labels import Labels
from bayesband.model.problem import Problem


def estimate_information(
    idata: Any, bandit: Bandit, *, allocation: Any = None, context: Any = None, seed: Seed = None
) -> xr.Dataset:
    """Estimate I_t(A*; (A_t, Y_t)), the expected regret and their ratio from posterior draws.

    The draws are grouped by their best arm, and the model's own likelihood gives each group's predictive
    distribution. A jackknife over 20 contiguous blocks removes the bias and gives the standard errors.

    Parameters
    ----------
    idata
        Draws of the bandit's parameters, from ``pm.sample``, `Agent.to_inference_data` or anywhere else.
    bandit
        The problem.
    allocation
        The distribution of A_t: by label, or in the order of the arms. By default, Thompson sampling's.
        Under semi-bandit feedback it runs over the rows of ``actions``.
    context
        One round's context, or several rounds'; these add a dimension ``round``.
    seed
        For outcomes that have to be simulated.

    Returns
    -------
    xarray.Dataset
        ``prob_best``, ``arm_regret``, ``arm_gain`` and ``allocation`` by arm; ``entropy``,
        ``expected_regret``, ``gain`` and ``ratio``; ``<field>_mcse`` for the estimates; and ``reliable``.
        Where that is false, ``reason`` says why. Information is in nats.
    """
    problem = problem_of(bandit)
    contexts, several = problem.contexts.read(context)
    shares = None if allocation is None else _read_allocation(allocation, problem)
    population = Population.of(problem, read_draws(problem, idata))
    stream = Stream(entropy_of(seed))
    assessments = (Sampled(population, row[None], None, problem.actions, stream, True) for row in contexts)
    return by_round([as_dataset(problem, assessment, shares) for assessment in assessments], several)


def by_round(parts: list, several: bool) -> Any:
    """One context's result, or several contexts' along a dimension ``round``."""
    if not parts:
        raise DataError("the context has no rounds")
    if several and "action" in parts[0].dims:
        return xr.concat(parts, pd.RangeIndex(len(parts), name="round"), join="outer")
    return xr.concat(parts, pd.RangeIndex(len(parts), name="round")) if several else parts[0]


def _read_allocation(allocation: Any, problem: Problem) -> np.ndarray:
    actions = problem.actions
    if not actions.listed:
        raise DataError("allocation= needs the actions to be listed; pass them to Bandit as a 0/1 matrix")
    labels = problem.arms if actions.sets is None else Labels(set_labels(problem, actions.sets), "action")
    if (
        isinstance(allocation, xr.DataArray)
        and allocation.ndim == 1
        and allocation.dims[0] in allocation.coords
    ):
        allocation = dict(zip(allocation[allocation.dims[0]].values, allocation.values, strict=True))
    if isinstance(allocation, pd.Series) and not isinstance(allocation.index, pd.RangeIndex):
        allocation = allocation.to_dict()
    if isinstance(allocation, Mapping):
        given = {labels.position(label, " in allocation="): share for label, share in allocation.items()}
        allocation = [given.get(position, 0.0) for position in range(len(labels))]
    try:
        shares = np.array(allocation, float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(labels),) or not ((shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
        raise DataError(
            f"allocation= must be {len(labels)} probabilities that sum to 1, one for each {labels.noun}"
        )
    return shares / shares.sum()


def set_labels(problem: Problem, sets: np.ndarray) -> list[tuple]:
    return [tuple(problem.arms.values[item] for item in np.flatnonzero(mask)) for mask in sets]


def as_dataset(problem: Problem, assessment: Assessment, allocation: np.ndarray | None) -> xr.Dataset:
    """`allocation` runs over the assessment's actions; None stands for Thompson sampling's."""
    unlisted, count = not assessment.actions.listed, len(assessment)
    shares = assessment.replicated("prob_best") if allocation is None else allocation[None]
    if problem.evidence.no_pull:
        gains, variances = np.full((1, count), np.nan), np.zeros(count)
    else:
        gains, variances = assessment.gains(np.ones(count, bool))
    regrets, entropy, resolution = (
        assessment.replicated("regret"),
        assessment.entropy(),
        assessment.resolution(),
    )
    inclusion = assessment.replicated("inclusion")
    arm_gain = np.minimum(jackknife.corrected_positive(gains), entropy)
    total_regrets, total_gains = (shares * regrets).sum(axis=1), (shares * gains).sum(axis=1)

    # Thompson sampling's shares come from the same draws as the gains, so their product is corrected whole.
    regret = float(shares[0] @ assessment.regret)
    gain = float(
        np.minimum(jackknife.corrected_positive(total_gains), entropy)
        if len(shares) > 1
        else shares[0] @ arm_gain
    )

    # Under full feedback the actions share one set of simulated outcomes.
    noise = variances[0] if problem.feedback == "full" else shares[0] ** 2 @ variances
    regret_noise = 0.0
    if unlisted:  # The candidates are a sample of the sets.
        noise += (shares[0] @ shares[0]) * (shares[0] @ (arm_gain - gain) ** 2)
        regret_noise = (shares[0] @ shares[0]) * (shares[0] @ (assessment.regret - regret) ** 2)
    ratio = information_ratio(regret, gain)
    ratio_error = math.inf if resolution and count > 1 else 0.0
    if gain > 0:
        relative = jackknife.standard_error(2 * regret / gain * total_regrets - ratio / gain * total_gains)
        ratio_error = math.sqrt(
            relative**2 + (ratio / gain) ** 2 * noise + (2 * regret / gain) ** 2 * regret_noise
        )

    # An event that no draw shows may still have a chance of one in the effective number of draws.
    unseen = resolution * (count > 1 or unlisted)
    spread = float(np.abs(assessment.mean - assessment.mean.max()).max()) * unseen if entropy == 0 else 0.0
    small = unseen * (entropy == 0)
    over = "arm" if assessment.sets is None else "action"
    fields = {
        "prob_best": ("arm", inclusion[0], np.maximum(jackknife.standard_error(inclusion), unseen)),
        "arm_regret": (over, assessment.regret, np.maximum(jackknife.standard_error(regrets), spread)),
        "arm_gain": (
            over,
            arm_gain,
            np.maximum(np.sqrt(jackknife.standard_error(gains) ** 2 + variances), small),
        ),
        "entropy": ((), entropy, max(jackknife.standard_error(assessment.replicated("entropy")), unseen)),
        "expected_regret": (
            (),
            regret,
            max(math.hypot(jackknife.standard_error(total_regrets), regret_noise**0.5), spread),
        ),
        "gain": ((), gain, max(math.hypot(jackknife.standard_error(total_gains), noise**0.5), small)),
        "ratio": ((), ratio, ratio_error),
    }
    variables: dict[str, Any] = {name: (dim, value) for name, (dim, value, _) in fields.items()}
    for name, (dim, value, error) in fields.items():
        variables[f"{name}_mcse"] = (dim, np.where(np.isnan(value), np.nan, error))
    variables["allocation"] = ("arm", inclusion[0] if allocation is None else assessment.by_item(allocation))
    reason = problem.evidence.no_pull or _explained(assessment)
    coords = {"arm": problem.arms.index("arm")}
    if assessment.sets is not None:
        coords["action"] = Labels(set_labels(problem, assessment.sets), "action").index("action")
    return xr.Dataset({**variables, "reliable": not reason, "reason": reason}, coords)


def _explained(assessment: Assessment) -> str:
    doubts, needed = assessment.doubts()
    rounded = float(f"{1.2 * needed:.1e}")
    return f"{'; '.join(doubts)}; at least {rounded:,.0f} such draws are needed" if doubts else ""
