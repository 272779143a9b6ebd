"""Information as a labelled dataset."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.core.actions import Actions, Listed
from bayesband.core.finding import as_text
from bayesband.core.labels import Labels
from bayesband.core.model import Model
from bayesband.core.posterior import Population
from bayesband.errors import DataError
from bayesband.information import jackknife
from bayesband.information.assess import from_draws
from bayesband.information.assessment import Assessment, Gains
from bayesband.information.jackknife import standard_error
from bayesband.information.ratio import information_ratio
from bayesband.information.sampled import estimator
from bayesband.information.tails import UNSETTLED
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.given_draws import read_draws
from bayesband.numerics.estimate import UNKNOWN
from bayesband.numerics.stream import Seed, Stream, root_seed

_ABSENT = "the best action has too many values for draws to give a gain about it; parameter_gain is the gain about θ"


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
        Where that is false, ``reason`` says why. ``parameter_gain`` is the gain about all the parameters.
        It takes the place of ``gain`` where the actions are too many for that. Information is in nats.

    Examples
    --------
    >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
    >>> idata = bb.Agent(bandit, seed=0).to_inference_data()
    >>> found = bb.estimate_information(idata, bandit, seed=0)
    >>> print(f"{found.gain:.2f} nats, reliable: {found.reliable.item()}")
    0.06 nats, reliable: True
    """
    problem = problem_of(bandit)
    contexts, several = problem.round_contexts.read(context)
    shares = None if allocation is None else _read_allocation(allocation, problem.actions, problem.arms)
    population = Population.of(problem, read_draws(problem, idata))
    stream = Stream(root_seed(seed))
    assessments = (from_draws(population, problem.actions, row[None], stream) for row in contexts)
    return by_round([as_dataset(problem, assessment, shares) for assessment in assessments], several)


def by_round(parts: list, several: bool) -> Any:
    """One context's result, or several contexts' along a dimension ``round``."""
    if not parts:
        raise DataError("the context has no rounds")
    if several and "action" in parts[0].dims:
        return xr.concat(parts, pd.RangeIndex(len(parts), name="round"), join="outer")
    return xr.concat(parts, pd.RangeIndex(len(parts), name="round")) if several else parts[0]


def _read_allocation(allocation: Any, actions: Actions, arms: Labels) -> np.ndarray:
    if not isinstance(actions, Listed):
        raise DataError("allocation= needs the actions to be listed; pass them to Bandit as a 0/1 matrix")
    labels = Labels(actions.labels(actions.every, arms), actions.dimension)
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


class _Estimate(NamedTuple):
    """A figure and its Monte Carlo standard error, along a dimension or none."""

    dimension: str | tuple
    value: Any
    error: Any


def as_dataset(model: Model, assessment: Assessment, allocation: np.ndarray | None) -> xr.Dataset:
    """`allocation` runs over the assessment's candidates; None stands for Thompson sampling's."""
    candidates = assessment.candidates
    shares = assessment.replicated_prob_best() if allocation is None else allocation[None]
    estimates = _estimates(model, assessment, shares, allocation is None)
    coords = {}
    if candidates.has_arms:
        arms = assessment.actions.open
        labels = Labels(candidates.labels(candidates.every, model.arms), candidates.dimension)
        coords = {
            "arm": model.arms.index("arm")[arms],
            candidates.dimension: labels.index(candidates.dimension),
        }
    else:
        estimates = {name: each for name, each in estimates.items() if not each.dimension}
        estimates["entropy"] = _Estimate((), math.inf, math.nan)
    variables: dict[str, Any] = {name: (each.dimension, each.value) for name, each in estimates.items()}
    for name, each in estimates.items():
        variables[f"{name}_mcse"] = each.dimension, np.where(np.isnan(each.value), np.nan, each.error)
    if candidates.has_arms:
        played = (
            estimates["prob_best"].value if allocation is None else candidates.inclusion(allocation)[arms]
        )
        variables["allocation"] = "arm", played
    reason = model.traits.no_pull or (
        _ABSENT if np.isnan(estimates["gain"].value) else as_text(assessment.findings())
    )
    if assessment.unsettled_means().any():
        reason = UNSETTLED
        for name in ("arm_regret", "expected_regret", "ratio"):
            for field in {name, f"{name}_mcse"} & variables.keys():
                variables[field] = variables[field][0], variables[field][1] * np.nan
    return xr.Dataset({**variables, "reliable": not reason, "reason": reason}, coords)


def _gains(model: Model, assessment: Assessment) -> tuple[Gains, np.ndarray]:
    """The gains, with 0 for those that a report does not give; and a mask of those that it does."""
    given = assessment.has_gains() & (not model.traits.no_pull)
    if given.any():
        return assessment.gains(given), given
    return Gains(np.zeros((1, len(given))), np.zeros(len(given))), given


def _estimates(
    model: Model, assessment: Assessment, shares: np.ndarray, is_thompson: bool
) -> dict[str, _Estimate]:
    gains, given = _gains(model, assessment)
    regrets = assessment.replicated_regret()
    inclusion = assessment.replicated_inclusion()[:, assessment.actions.open]
    entropy = assessment.entropy()

    arm_gain = np.minimum(jackknife.corrected_positive(gains.replicated), entropy)
    regret = float(shares[0] @ assessment.regret)
    total_regrets = (shares * regrets).sum(axis=1)
    regret_noise = assessment.sampling_variance(shares[0], assessment.regret)
    if is_thompson and (over_all_draws := assessment.replicated_thompson_regret()) is not None:
        regret = max(float(over_all_draws[0]), 0.0)
        total_regrets = over_all_draws
        regret_noise = 0.0
    gain = float(shares[0] @ arm_gain)
    if len(shares) > 1:
        gain = float(np.minimum(estimator.policy_gain(shares, gains.replicated), entropy))
    if shares[0] @ ~given:
        gain = math.nan
    ratio = math.nan if math.isnan(gain) else information_ratio(regret, gain)

    # The errors: the jackknife's, and what simulated outcomes and a sample of the actions add.
    total_gains = (shares * gains.replicated).sum(axis=1)
    sighting = assessment.candidates.sightings.of_action  # Actions that reveal the same share their outcomes.
    gain_noise = (shares[0] * np.bincount(sighting, shares[0])[sighting]) @ gains.variance
    gain_noise += assessment.sampling_variance(shares[0], arm_gain)
    ratio_error = math.inf if assessment.resolution() and len(assessment) > 1 else 0.0
    if gain > 0:  # The delta method.
        by_regret = 2 * regret / gain
        by_gain = ratio / gain
        of_draws = standard_error(by_regret * total_regrets - by_gain * total_gains)
        ratio_error = math.sqrt(of_draws**2 + by_gain**2 * gain_noise + by_regret**2 * regret_noise)

    # An event that no draw shows may still have a chance of one in the effective number of draws.
    unseen = assessment.resolution() * (assessment.actions.count > 1)
    least_for_gain = unseen * (entropy == 0)
    least_for_regret = least_for_gain * float(np.ptp(assessment.mean))

    over = assessment.candidates.dimension
    arm_gain_error = np.sqrt(standard_error(gains.replicated) ** 2 + gains.variance)
    regret_error = math.hypot(standard_error(total_regrets), regret_noise**0.5)
    gain_error = math.hypot(standard_error(total_gains), gain_noise**0.5)
    about_parameters = UNKNOWN if model.traits.no_pull else assessment.parameter_gain(shares[0])
    return {
        "prob_best": _Estimate("arm", inclusion[0], np.maximum(standard_error(inclusion), unseen)),
        "arm_regret": _Estimate(
            over, assessment.regret, np.maximum(standard_error(regrets), least_for_regret)
        ),
        "arm_gain": _Estimate(
            over, np.where(given, arm_gain, np.nan), np.maximum(arm_gain_error, least_for_gain)
        ),
        "entropy": _Estimate(
            (), entropy, max(float(standard_error(assessment.replicated_entropy())), unseen)
        ),
        "expected_regret": _Estimate((), regret, max(regret_error, least_for_regret)),
        "gain": _Estimate((), gain, max(gain_error, least_for_gain)),
        "ratio": _Estimate((), ratio, ratio_error),
        "parameter_gain": _Estimate((), *about_parameters),
    }
