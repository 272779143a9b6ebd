"""The posterior's self-check: whether the runs had the regret, and the fall in entropy, that it expected.

    identity 1:  E[Regret] = E Σ Δ_t
    identity 2:  E Σ I_t = H(A*) - E H_T+1

Both hold under any policy if the posterior is right (Russo and Van Roy, 2016).
"""

from typing import NamedTuple

import numpy as np
import scipy.special
import xarray as xr

from bayesband.formatting import counted, number
from bayesband.numerics.estimate import mean_and_error

_MANY_RUNS = 30
_ERRORS = 4
_CARRIERS = 10  # The effective number of runs that the regret must lie in.


class SelfCheck(NamedTuple):
    """`passed` and `regrets_agree` are None where the runs cannot tell. `sentence` says how it went."""

    passed: bool | None
    regrets_agree: bool | None
    sentence: str
    notes: list[str]


def is_kept(runs: xr.Dataset, name: str) -> bool:
    """Whether every run has this variable over its rounds."""
    return name in runs and not np.isnan(runs[name].to_numpy()[:, 0]).any()


def totals(runs: xr.Dataset, name: str) -> np.ndarray:
    """Each run's sum over its rounds."""
    return np.nansum(runs[name].to_numpy(), axis=1)


def has_parameter_gains(runs: xr.Dataset) -> bool:
    """In every round that was kept."""
    return "parameter_gain" in runs and bool(
        (runs["parameter_gain"].isnull() == runs["regret"].isnull()).all()
    )


def self_check(runs: xr.Dataset) -> SelfCheck:
    """It fails if either identity does. It passes only if the runs are enough to have caught a gross error."""
    if not is_kept(runs, "expected_regret"):
        return SelfCheck(
            None,
            None,
            "The posterior's self-check was skipped, as these runs did not measure information.",
            [],
        )
    whose = "The reference's posterior" if is_under_another_engine(runs) else "The posterior"
    regrets, expected = totals(runs, "regret"), totals(runs, "expected_regret")
    found = [f"it predicted a regret of {_mean(expected)} for these runs, and they had {_mean(regrets)}"]
    regrets_agree = False if _differ(regrets, expected) else _are_near(regrets, expected) or None
    failures = {"Identity 1": found[0]} if regrets_agree is False else {}
    # For each that fails: the predicted mean less the measured one, and the most that one run could add.
    shortfalls = [(expected.mean() - regrets.mean(), _greatest_regret(runs))] * len(failures)

    notes = []
    about = "parameter_" if has_parameter_gains(runs) else ""
    drops = runs[f"{about}entropy_drop"].to_numpy()
    if (runs["horizon"] > runs["round"][-1]).any():
        notes.append("Identity 2 is not checked: the runs are cut short.")
    elif np.isnan(drops).any():
        notes.append("Identity 2 is not checked: draws cannot resolve the entropy.")
    elif _differ(drops, gains := totals(runs, f"{about}gain")):
        failures["Identity 2"] = (
            f"it predicted the entropy to fall by {_mean(gains)}, and it fell by {_mean(drops)}"
        )

        shortfalls.append(
            (gains.mean() - drops.mean(), np.inf if about else runs["prior_entropy"].to_numpy().max())
        )

    failure = next(iter(failures.values()), "")
    if failures and _may_have_missed_rare_cases(runs, regrets, expected, shortfalls):
        sentence = (
            f"{whose} had too few runs for its self-check, as rare cases may carry the means: {failure}."
        )
        return SelfCheck(None, regrets_agree or None, sentence, notes)
    if failures:
        sentence = f"{whose} FAILED its self-check: {failure}. {_likely_cause(runs)}"
        notes += [f"{name} fails: {figures}." for name, figures in failures.items()]
        return SelfCheck(False, regrets_agree, sentence, notes)
    if regrets_agree:
        return SelfCheck(True, True, f"{whose} passed its self-check: {found[0]}.", notes)
    sentence = f"{whose} had too few runs for its self-check: {found[0]}."
    return SelfCheck(
        None, None, sentence, [*notes, f"With {counted(len(regrets), 'run')}, identity 1 is undecided."]
    )


def _greatest_regret(runs: xr.Dataset) -> float:
    if "least_reward" not in runs:
        return np.inf
    return float(((runs["greatest_reward"] - runs["least_reward"]) * runs["horizon"]).max())


def _may_have_missed_rare_cases(
    runs: xr.Dataset, regrets: np.ndarray, expected: np.ndarray, shortfalls: list[tuple[float, float]]
) -> bool:
    """Runs that miss a rare case have a mean that is too low, and a standard error that is far too small."""
    if (runs["truth"] != "prior").any() or (regrets.mean() > expected.mean() and _differ(regrets, expected)):
        return False
    # n runs can miss a case whose chance is 3/n. That excuse is kept for a posterior that is known to be right.
    if _is_exact(runs) and all(0 < gap < 3 / len(regrets) * most for gap, most in shortfalls):
        return True
    return regrets.sum() ** 2 / max(regrets @ regrets, 1e-300) < _CARRIERS


def _mean(values: np.ndarray) -> str:
    return number(values.mean(), digits=3)


def _differ(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether the two means are over four standard errors apart, taken run by run."""
    difference, error = mean_and_error(left - right)
    rounding = 1e-6 * abs(right.mean()) + 1e-12
    if len(left) >= _MANY_RUNS:
        return abs(difference) > _ERRORS * error + rounding
    # With few runs the standard error is itself uncertain, and may be 0 by chance.
    allowed = scipy.special.stdtrit(len(left) - 1, scipy.special.ndtr(_ERRORS))
    return error > rounding and abs(difference) > allowed * error + rounding


def _are_near(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether the 95% interval of their difference puts the two means within a factor of two."""
    difference, error = mean_and_error(left - right)
    if np.allclose(left, right, rtol=1e-6, atol=1e-12):
        return len(left) > 1
    most = abs(difference) + scipy.special.stdtrit(len(left) - 1, 0.975) * error
    return bool(most <= max(left.mean(), right.mean()) / 2)


def is_under_another_engine(runs: xr.Dataset) -> bool:
    """Whether every run was measured under a posterior that the policy did not act on."""
    return "is_own_reference" in runs and bool((runs["is_own_reference"] == 0).all())


def _is_exact(runs: xr.Dataset) -> bool:
    """Whether the posterior that was measured is."""
    if "reference" in runs:
        return bool((runs["exact_reference"] == 1).all())
    forgets = "half_life" in runs and np.isfinite(runs["half_life"]).any()
    return bool((runs["exact"] == 1).all() and not forgets)


def _likely_cause(runs: xr.Dataset) -> str:
    if (runs["truth"] != "prior").any():
        return "The truths are not drawn from the prior, which may not suit them."
    if _is_exact(runs):
        return "Its prior and inference should be right, so see whether that lasts with many more runs."
    return "This points to poor inference."
