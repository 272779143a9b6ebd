"""The posterior's self-check: whether the runs had the regret, and the fall in entropy, that it expected.

    identity 1:  E[Regret] = E Σ Δ_t
    identity 2:  E Σ I_t = H(A*) - E H_T+1

Both hold under any policy if the posterior is right (Russo and Van Roy, 2016).
"""

from typing import NamedTuple

import numpy as np
import scipy.special
import xarray as xr

from bayesband.bounds.runs import has_parameter_gains, is_kept, totals
from bayesband.formatting import number
from bayesband.numerics.estimate import mean_and_error

_MANY_RUNS = 30
_ERRORS = 4
_BEYOND_THE_LARGEST = 10
_CARRIERS = 10  # The effective number of runs that the regret must lie in.


class SelfCheck(NamedTuple):
    """`passed` and `regrets_agree` are None where the runs cannot tell. `sentence` says how it went."""

    passed: bool | None
    regrets_agree: bool | None
    sentence: str
    notes: list[str]


class _Identity(NamedTuple):
    """Its two sides in each run, the `most` that they can differ in one, and `words` with a {} for each mean."""

    name: str
    predicted: np.ndarray
    measured: np.ndarray
    most: float
    words: str

    @property
    def figures(self) -> str:
        return self.words.format(*(number(side.mean(), digits=3) for side in (self.predicted, self.measured)))

    @property
    def fails(self) -> bool:
        return _differ(self.measured, self.predicted)

    @property
    def largest_gap(self) -> float:
        """Where nothing limits it, a missed case is taken to be at most some times the largest that was met."""
        largest_met = max(np.abs(self.predicted).max(), np.abs(self.measured).max())
        return self.most if np.isfinite(self.most) else _BEYOND_THE_LARGEST * largest_met

    @property
    def shortfall(self) -> float:
        return float(self.predicted.mean() - self.measured.mean())


def self_check(runs: xr.Dataset) -> SelfCheck:
    """It fails if either identity does. It passes only if the runs are enough to have caught a gross error."""
    if not is_kept(runs, "expected_regret"):
        sentence = "The posterior's self-check was skipped, as these runs did not measure information."
        return SelfCheck(None, None, sentence, [])
    whose = "The reference's posterior" if is_under_another_engine(runs) else "The posterior"
    first = _of_the_regret(runs)
    second, notes = _of_the_entropy(runs)
    failures = [each for each in (first, second) if each and each.fails]
    regrets_agree = (not first.fails and _are_near(first.measured, first.predicted)) or None

    if failures and not _may_have_missed_rare_cases(runs, first, failures):
        sentence = f"{whose} FAILED its self-check: {failures[0].figures}. {_likely_cause(runs)}"
        notes += [f"{each.name} fails: {each.figures}." for each in failures]
        return SelfCheck(False, False if first.fails else regrets_agree, sentence, notes)
    if regrets_agree and not failures:
        return SelfCheck(True, True, f"{whose} passed its self-check: {first.figures}.", notes)
    undecided = failures[0] if failures else first
    notes.append(f"{undecided.name} is undecided: more runs may meet rare cases that carry its means.")
    return SelfCheck(
        None, regrets_agree, f"{whose} had too few runs for its self-check: {undecided.figures}.", notes
    )


def _of_the_regret(runs: xr.Dataset) -> _Identity:
    words = "it predicted a regret of {} for these runs, and they had {}"
    return _Identity(
        "Identity 1", totals(runs, "expected_regret"), totals(runs, "regret"), _greatest_regret(runs), words
    )


def _of_the_entropy(runs: xr.Dataset) -> tuple[_Identity | None, list[str]]:
    """Or a note on why it cannot be checked."""
    about = "parameter_" if has_parameter_gains(runs) else ""
    drops = runs[f"{about}entropy_drop"].to_numpy()
    if (runs["horizon"] > runs["round"][-1]).any():
        return None, ["Identity 2 is not checked: the runs are cut short."]
    if np.isnan(drops).any():
        return None, ["Identity 2 is not checked: draws cannot resolve the entropy."]
    most = (
        np.inf
        if about
        else max(runs["prior_entropy"].to_numpy().max(), np.log(runs["n_actions"].to_numpy().max()))
    )
    words = "it predicted the entropy to fall by {}, and it fell by {}"
    return _Identity("Identity 2", totals(runs, f"{about}gain"), drops, most, words), []


def _greatest_regret(runs: xr.Dataset) -> float:
    if "least_reward" not in runs:
        return np.inf
    return float(((runs["greatest_reward"] - runs["least_reward"]) * runs["horizon"]).max())


def _may_have_missed_rare_cases(runs: xr.Dataset, regret: _Identity, failures: list[_Identity]) -> bool:
    """Runs that miss a rare case have a biased mean, and a standard error that is far too small."""
    if (runs["truth"] != "prior").any() or (regret.fails and regret.shortfall < 0):
        return False
    regrets = regret.measured
    # n runs can miss a case whose chance is 3/n. That excuse is kept for a posterior that is known to be right.
    if _is_exact(runs) and all(
        abs(each.shortfall) < 3 / len(regrets) * each.largest_gap for each in failures
    ):
        return True
    return regrets.sum() ** 2 / max(regrets @ regrets, 1e-300) < _CARRIERS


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
    """Whether the posterior that was measured is exact."""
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
