"""A `BoundReport` in words: a sentence, then the bounds on one scale, then the classical proof's steps."""

import html
import math
from typing import Any, NamedTuple

from bayesband.formatting import AS_TEXT, html_row, number, text_table

_BAR = 30  # Characters.
_ANSWERS = {True: "yes", False: "no", None: "not checked"}
_RELATIONS = {
    "holds": "below",
    "violated": "ABOVE",
    "inconclusive": "too close to call against",
}


class Mark(NamedTuple):
    """One figure on the scale."""

    name: str
    value: float
    error: float | None
    remark: str


def headline(report: Any) -> str:
    regret = number(report.regret, digits=3)
    bound = number(report.tightest_bound, digits=3)
    uniform = number(report.uniform_regret, digits=3)
    if report.tightest is None:
        return (
            f"This check could not have failed: no bound is proved for these runs, whose regret is {regret}."
        )
    found = f"regret is {regret}, {_RELATIONS[report.tightest_verdict]} the tightest bound of {bound}"
    if not report.theorems["applies"].iloc[0]:
        found += " (which is not proved for these runs)"
    if report.informative is None:
        return f"The {found}."
    if report.informative:
        return f"The {found}; choosing at random would cost {uniform}."
    horizon = f", but could from about {report.informative_from:,} rounds" if report.informative_from else ""
    return (
        f"This check could not have failed for a random policy, which costs {uniform}{horizon}: the {found}."
    )


def marks(report: Any) -> list[Mark]:
    """Those that the report has."""
    tightest = Mark("tightest bound", report.tightest_bound, None, "")
    if report.tightest is not None:
        error = report.theorems["bound_se"].iloc[0]
        kind = "proved" if error == 0 else "an estimate of a proved bound"
        tightest = tightest._replace(error=error, remark=f"{report.tightest}; {kind}")
    found = [
        Mark("lower bound", report.lower_bound, report.lower_bound_se, "for any policy; an estimate"),
        Mark("regret", report.regret, report.regret_se, f"{report.runs:,} runs of {report.horizon:,} rounds"),
        tightest,
        Mark("√(T·Γ·H)", report.bound, None, "the classical bound"),
        Mark("uniform play", report.uniform_regret, None, "choosing at random"),
    ]
    return [mark for mark in found if mark.value is not None]


def _shares(scale: list[Mark]) -> list[float]:
    """Each mark's value, as a share of the largest."""
    longest = max(mark.value for mark in scale)
    return [mark.value / longest if 0 < longest < math.inf else 0.0 for mark in scale]


def _classical_rows(report: Any) -> list[tuple[str, str]]:
    uncovered = report.bound is not None and not report.applies
    has_budget = report.entropy is not None
    rows = [
        ("verdict on √(T·Γ·H)", report.verdict + " (the theorem does not cover these runs)" * uncovered),
        (report.budget, f"{report.entropy:.4f} nats") if has_budget else ("budget", "none"),
        ("proved Γ", number(report.gamma) + (f" ({report.theorem})" if report.theorem else "")),
        ("its theorem applies", _ANSWERS[report.applies]),
        ("calibrated", _ANSWERS[report.calibrated]),
    ]
    if report.above_ceiling is not None:
        rows.append(("rounds with Γ_t above C_t", f"{report.above_ceiling:,}"))
    rows += [(str(rung), number(row["value"], row["se"])) for rung, row in report.ladder.iterrows()]
    if report.prior_free_bound is not None and report.applies:
        rows.append(("√(2KT), Thompson, any prior", number(report.prior_free_bound)))
    return rows


def as_text(report: Any) -> str:
    scale = marks(report)
    bars = [
        (mark.name, number(mark.value, mark.error), "█" * round(_BAR * share) or "▏", mark.remark)
        for mark, share in zip(scale, _shares(scale), strict=True)
    ]
    lines = [headline(report), "", text_table(bars, 4), "", text_table(_classical_rows(report), 2)]
    return "\n".join([*lines, *(f"- {note}" for note in report.notes)])


def as_html(report: Any) -> str:
    scale = marks(report)
    bar = '<div style="background:#4c78a8;height:1em;width:{:.1f}em"></div>'.format
    bars = "".join(
        html_row(mark.name, number(mark.value, mark.error), bar(15 * share), html.escape(mark.remark))
        for mark, share in zip(scale, _shares(scale), strict=True)
    )
    steps = "".join(html_row(name, html.escape(value)) for name, value in _classical_rows(report))
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in report.notes)
    return (
        f"<div {AS_TEXT}><p>{html.escape(headline(report))}</p>"
        f"<table>{bars}</table><table>{steps}</table><ul>{notes}</ul></div>"
    )
