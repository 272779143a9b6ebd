"""The result of a bound check."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from bayesband.bounds.any_policy import ANY_POLICY
from bayesband.bounds.details import details_of
from bayesband.bounds.display import as_html, as_text
from bayesband.bounds.judgement import Verdict
from bayesband.bounds.tightest import violated
from bayesband.bounds.wording import Wording

_PLAIN_FIELDS = (
    *("verdict", "regret", "regret_se", "entropy", "budget", "gamma", "bound", "theorem", "measured_bound"),
    *("prior_free_bound", "applies", "calibrated", "horizon", "runs", "notes"),
    *("tightest", "tightest_bound", "tightest_verdict", "lower_bound", "lower_bound_se", "uniform_regret"),
    *("informative", "informative_from", "above_ceiling", "caveats", "self_check"),
    *("approximation_cost", "approximation_cost_se", "hellinger_term", "hellinger_term_se"),
)


@dataclass(frozen=True, repr=False, eq=False)
class BoundReport:
    """Regret beside its bounds. It prints as a short text with bars, and `details` has the rest.

    Attributes
    ----------
    regret, regret_se
        The mean cumulative regret at the horizon, and its standard error.
    theorems
        A row for each theorem that gives these runs an upper bound, by its key and from the tightest down: its
        ``bound``, ``bound_se`` (0 unless the bound is an estimate, and NaN if its error is unknown), whether it
        ``applies``, its ``verdict``, the ``obstacles`` where it does not apply, and its ``name`` in words. A theorem
        applies only if every one of its conditions holds, an exact posterior included.
    tightest, tightest_bound, tightest_verdict
        The key, bound and verdict of the first row that applies. If none does, it is the first with the fewest
        obstacles.
        With no row: None, None and ``"unproved"``.
    lower_bound, lower_bound_se
        An estimate of what no policy can beat, and its standard error; or None.
    uniform_regret
        The expected regret of choosing at random. None for runs of release 0.1.0.
    informative, informative_from
        Whether `tightest_bound` is below `uniform_regret`. If it is not, random play would meet it too, and
        `informative_from` is about the least horizon at which it would not. The bound for any policy grows with the
        policy's faults, so no policy fails that one.
    above_ceiling
        The number of rounds in which Γ_t was above its ceiling C_t by over four errors. None where none is proved.
    approximation_cost, approximation_cost_se
        With a ``reference`` other than the acting engine: the regret less that of the same policy acting on the
        reference, paired on the same truths.
    hellinger_term, hellinger_term_se
        With a ``reference``: what the bound for any policy adds to √(2Kσ²·T·H). It is 0 for exact Thompson sampling.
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
        Whether the posterior passed its self-check: both identities hold within four standard errors. None without
        information, or if the runs are too few to tell. With a ``reference``, it is that posterior's. Where draws
        cannot resolve the best action, the second identity is about θ.
    prior_free_bound
        sqrt(2KT), where that is proved for Thompson sampling.
    horizon, runs
        The size of the simulation.
    caveats, self_check, notes
        Sentences: what the text leads with; how the self-check went; and remarks on what is proved, what is estimated
        and what fails.
    ladder
        A row for each step of the proof, with its ``value`` and ``se``. Its name starts with how it stands to the
        row above in these runs.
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
    approximation_cost: float | None = None
    approximation_cost_se: float | None = None
    hellinger_term: float | None = None
    hellinger_term_se: float | None = None
    caveats: tuple[str, ...] = ()
    self_check: str = ""
    wording: Wording = field(default_factory=Wording)
    entropy_is_estimated: bool = False
    wants_a_reference: bool = False

    @property
    def any_policy_bound(self) -> float | None:
        """The table's bound for any policy, which needs a ``reference``."""
        return self.theorems["bound"].get(ANY_POLICY.name)

    def details(self) -> str:
        """Every theorem, each step of the classical proof, and the notes, as text."""
        return details_of(self)

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, the notes, the ladder and the theorems, as plain data."""
        found = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        tables = {"ladder": self.ladder, "theorems": self.theorems}
        found |= {name: table.reset_index().to_dict("records") for name, table in tables.items()}
        return found | {"notes": list(self.notes), "caveats": list(self.caveats)}

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from bayesband.plots.runs import regret_picture

        return as_html(self, regret_picture(self))


def breaks_a_theorem(report: BoundReport) -> bool:
    """Whether any theorem that applies to the runs is violated."""
    return bool(
        len(violated(report.theorems))
        or report.above_ceiling
        or (report.applies and report.verdict == "violated")
    )
