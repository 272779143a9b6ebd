"""The result of a bound check."""

import html
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
import xarray as xr

_PLAIN_FIELDS = (
    *("verdict", "regret", "regret_se", "entropy", "budget", "gamma", "bound", "theorem", "measured_bound"),
    *("prior_free_bound", "applies", "calibrated", "horizon", "runs", "notes"),
)


@dataclass(frozen=True, repr=False, eq=False)
class BoundReport:
    """Regret beside sqrt(T·Γ·H(A*)). It prints as a table.

    Attributes
    ----------
    regret, regret_se
        The mean cumulative regret at the horizon, and its standard error.
    entropy, budget
        H(A*) at the start, or for a contextual problem the budget that takes its place; and its name.
    gamma, bound, theorem
        The proved Γ, sqrt(T·Γ·H) and the theorem behind them; None where none is proved.
    verdict
        ``"violated"`` if the regret is above `bound` at the 0.1% level, ``"holds"`` if it is below at the
        2.5% level, and otherwise ``"inconclusive"``. With no bound, ``"unproved"``.
    applies
        Whether the theorem covers these runs. `notes` says what fails.
    measured_bound
        sqrt(T·mean Γ_t·H). It is measured and any policy meets it, so it is never the ground of a verdict.
    calibrated
        Whether both identities hold within four standard errors. None without information.
    prior_free_bound
        sqrt(2KT), where that is proved for Thompson sampling.
    horizon, runs
        The size of the simulation.
    notes
        Remarks on what is proved, what is estimated and what fails.
    ladder
        A row for each step of the proof, with its ``value`` and ``se``.
    curves
        Over ``round``: ``regret``, ``regret_se`` and ``bound``; with information, ``expected_regret``,
        ``measured_bound``, ``entropy``, ``entropy_spent`` (H(A*) - Σ I), ``ratio`` and ``ratio_max``.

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
    verdict: Literal["holds", "violated", "inconclusive", "unproved"]
    applies: bool
    measured_bound: float | None
    calibrated: bool | None
    prior_free_bound: float | None
    horizon: int
    runs: int
    notes: tuple[str, ...]
    ladder: pd.DataFrame = field(kw_only=True)
    curves: xr.Dataset = field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, the notes and the ladder, as plain data."""
        found = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return found | {"notes": list(self.notes), "ladder": self.ladder.reset_index().to_dict("records")}

    def _rows(self) -> list[tuple[str, str]]:
        def number(value: float | None, error: float = math.nan) -> str:
            if value is None or math.isnan(value):
                return "none"
            return (f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}") + (
                f" ± {error:.2g}" if error > 0 else ""
            )

        answer = {True: "yes", False: "no", None: "not checked"}
        uncovered = self.bound is not None and not self.applies
        rows = [
            ("verdict", self.verdict + " (the theorem does not cover these runs)" * uncovered),
            ("runs", f"{self.runs:,} of {self.horizon:,} rounds"),
            (
                self.budget if self.entropy is not None else "budget",
                "none" if self.entropy is None else f"{self.entropy:.4f} nats",
            ),
            ("proved Γ", number(self.gamma) + (f" ({self.theorem})" if self.theorem else "")),
            ("theorem applies", answer[self.applies]),
            ("calibrated", answer[self.calibrated]),
        ]
        rows += [(str(rung), number(row["value"], row["se"])) for rung, row in self.ladder.iterrows()]
        if self.prior_free_bound is not None and self.applies:
            rows.append(("√(2KT), Thompson, any prior", number(self.prior_free_bound)))
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(name) for name, _ in rows)
        return "\n".join(
            [*(f"{name:<{width}}  {value}" for name, value in rows), *(f"- {note}" for note in self.notes)]
        )

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', html.escape(a))}{cell('td', html.escape(b))}</tr>" for a, b in self._rows()
        )
        return (
            f"<table>{rows}</table><ul>{''.join(f'<li>{html.escape(note)}</li>' for note in self.notes)}</ul>"
        )
