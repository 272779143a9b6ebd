"""The result of a bound check."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from bayesband.bounds.display import as_html, as_text
from bayesband.bounds.judgement import Verdict

_PLAIN_FIELDS = (
    *("verdict", "regret", "regret_se", "entropy", "budget", "gamma", "bound", "theorem", "measured_bound"),
    *("prior_free_bound", "applies", "calibrated", "horizon", "runs", "notes"),
    *("tightest", "tightest_bound", "tightest_verdict", "lower_bound", "lower_bound_se", "uniform_regret"),
    *("informative", "informative_from", "above_ceiling"),
)


@dataclass(frozen=True, repr=False, eq=False)
class BoundReport:
    """Regret beside its bounds. It prints as a sentence, a scale and a table.

    Attributes
    ----------
    regret, regret_se
        The mean cumulative regret at the horizon, and its standard error.
    theorems
        A row for each theorem that gives these runs an upper bound, by name and from the tightest down: its ``bound``,
        ``bound_se`` (0 unless the bound is an estimate from draws), whether it ``applies``, its ``verdict``, and the
        ``obstacles`` where it does not apply.
    tightest, tightest_bound, tightest_verdict
        The first row's name, bound and verdict. A policy that the theorem does not cover is still judged against it.
        With no row: None, None and ``"unproved"``.
    lower_bound, lower_bound_se
        An estimate of what no policy can beat, and its standard error; or None.
    uniform_regret
        The expected regret of choosing at random. None for runs of release 0.1.0.
    informative, informative_from
        Whether `tightest_bound` is below `uniform_regret`. If it is not, the check could not have failed for a random
        policy, and `informative_from` is about the least horizon at which it could.
    above_ceiling
        The number of rounds in which Γ_t was above its ceiling C_t by over four errors. None where none is proved.
    entropy, budget
        H(A*) at the start, or for a contextual problem the budget that takes its place; and its name.
    gamma, bound, theorem
        The classical Γ, sqrt(T·Γ·H) and the theorem behind them; None where none is proved.
    verdict
        ``"violated"`` if the regret is above `bound` at the 0.1% level, ``"holds"`` if it is below at the
        2.5% level, and otherwise ``"inconclusive"``. With no bound, ``"unproved"``.
    applies
        Whether the classical theorem covers these runs. `notes` says what fails.
    measured_bound
        sqrt(T·mean Γ_t·H). It is measured and any policy meets it, so it is never the ground of a verdict.
    calibrated
        Whether both identities hold within four standard errors. None without information. Where draws cannot
        resolve the best action, the second is about θ.
    prior_free_bound
        sqrt(2KT), where that is proved for Thompson sampling.
    horizon, runs
        The size of the simulation.
    notes
        Remarks on what is proved, what is estimated and what fails.
    ladder
        A row for each step of the proof, with its ``value`` and ``se``.
    curves
        Over ``round``: ``regret``, ``regret_se``, ``bound`` and ``uniform_regret``; with information,
        ``expected_regret``, ``measured_bound``, ``entropy``, ``entropy_spent`` (H(A*) - Σ I), ``ratio`` and
        ``ratio_max``; and ``ceiling``, the mean C_t, where that is proved. Where draws cannot resolve the best
        action, ``parameter_ratio`` and ``parameter_gain`` (Σ I about θ) take the place of all but the first.

    Examples
    --------
    >>> runs = bb.simulate(bb.gallery.bernoulli.bandit(["A", "B"]), horizon=100, runs=50, seed=0)
    >>> bb.check_bound(runs).to_dict()["theorem"]
    'K actions, Γ = 2Kσ²'
    """

    regret: float
    regret_se: float
    entropy: float | None
    budget: str
    gamma: float | None
    bound: float | None
    theorem: str | None
    verdict: Verdict
    applies: bool
    measured_bound: float | None
    calibrated: bool | None
    prior_free_bound: float | None
    horizon: int
    runs: int
    notes: tuple[str, ...]
    _: KW_ONLY
    ladder: pd.DataFrame
    curves: xr.Dataset
    theorems: pd.DataFrame = field(default_factory=pd.DataFrame)
    tightest: str | None = None
    tightest_bound: float | None = None
    tightest_verdict: Verdict = "unproved"
    lower_bound: float | None = None
    lower_bound_se: float | None = None
    uniform_regret: float | None = None
    informative: bool | None = None
    informative_from: int | None = None
    above_ceiling: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, the notes, the ladder and the theorems, as plain data."""
        found = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        tables = {"ladder": self.ladder, "theorems": self.theorems}
        found |= {name: table.reset_index().to_dict("records") for name, table in tables.items()}
        return found | {"notes": list(self.notes)}

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def breaks_a_theorem(report: BoundReport) -> bool:
    """Whether any theorem that applies to the runs is violated."""
    violated = report.theorems["applies"] & (report.theorems["verdict"] == "violated")
    return bool(violated.any() or report.above_ceiling or (report.applies and report.verdict == "violated"))
