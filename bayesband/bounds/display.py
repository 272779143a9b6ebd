"""A `BoundReport` in plain words: any caveat, what was simulated, the regret beside its bounds, and two checks."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from bayesband.bounds.any_policy import ANY_POLICY
from bayesband.formatting import AS_TEXT, counted, html_row, number, text_table
from bayesband.numerics.estimate import is_clearly_not_zero

WIDTH = 110
_BAR = 30  # Characters.
_VERDICTS = {"holds": "holds", "violated": "is VIOLATED", "inconclusive": "is undecided by these runs"}
_IF_NOT_PROVED = {
    "holds": "the regret is below it",
    "violated": "the regret is above it",
    "inconclusive": "these runs cannot tell which side of it the regret is on",
}
_IN_PYTHON = "details()", 'reference="auto"'


class Bar(NamedTuple):
    name: str
    value: float
    error: float | None
    remark: str

    @property
    def figure(self) -> str:
        return number(self.value, self.error, 3)


def _simulated(report: Any) -> str:
    words = report.wording
    sentences = [
        f"Simulated {counted(report.runs, 'run')} of {words.policy}, using {words.inference}, {words.truths}.",
        words.lag and f"They have {words.lag}.",
        words.reference and f"They are measured against a reference that uses {words.reference}.",
    ]
    return " ".join(filter(None, sentences))


def _regret(report: Any) -> str:
    words = report.wording
    length = (
        f"{'up to ' * words.horizons_differ}{report.horizon:,} {words.rounds}"
        if report.horizon > 1
        else "one round"
    )
    return (
        f"The regret is {number(report.regret, digits=3)} {words.units} over {length}: "
        f"the mean loss from not always playing {words.best}."
    )


def _tightest(report: Any) -> Bar:
    row = report.theorems.loc[report.tightest]
    name = f"upper {row['name']}" + (" (estimated)" if row["bound_se"] != 0 else "")
    verdict = (
        f"the tightest proved one; it {_VERDICTS[row['verdict']]}" if row["applies"] else "not proved here"
    )
    return Bar(name, row["bound"], row["bound_se"], verdict)


def _bars(report: Any) -> list[tuple[Bar, float]]:
    """Those that the report has, from the least up, each with its share of the largest."""
    bars = [
        Bar("lower bound for any policy (estimated)", report.lower_bound, report.lower_bound_se, ""),
        Bar("regret in these runs", report.regret, report.regret_se, ""),
        *([_tightest(report)] if report.tightest else []),
        Bar("regret of choosing at random", report.uniform_regret, None, ""),
        Bar("classical upper bound", report.bound, None, "" if report.applies else "not proved here"),
    ]
    bars = sorted((bar for bar in bars if bar.value is not None), key=lambda bar: bar.value)
    longest = bars[-1].value
    return [(bar, max(bar.value, 0) / longest if 0 < longest < math.inf else 0.0) for bar in bars]


def _strength(report: Any) -> list[str]:
    if report.informative is not False or not report.theorems["applies"].any():
        return []
    later = f" From about {report.informative_from:,} rounds it is below." if report.informative_from else ""
    return [f"The tightest bound says little here, as it is above the regret of choosing at random.{later}"]


def _price(report: Any) -> list[str]:
    words = report.wording
    cost, error = report.approximation_cost, report.approximation_cost_se
    if cost is None:
        is_exact = bool(words.reference) and not words.shortcut
        return ["There is no approximation to price: the policy acts on the exact posterior."] * is_exact
    shortcut = words.shortcut or "this engine"
    sentence = (
        f"The price of {shortcut} is {'+' * (cost >= 0)}{number(cost, error, 3)} {words.units}: the extra regret "
        "over the same policy acting on the reference, with the same true values."
    )
    return [
        sentence
        + ("" if is_clearly_not_zero(cost, error, report.runs) else " These runs cannot tell it from 0.")
    ]


def _for_any_policy(report: Any) -> list[str]:
    if report.hellinger_term is None or report.any_policy_bound is None:
        return []
    sentence = (
        f"The bound that allows any policy comes to {number(report.any_policy_bound, digits=3)} for this one. Of that, "
        f"{number(report.hellinger_term, report.hellinger_term_se, 3)} is for how far it strayed from Thompson "
        "sampling on the reference."
    )
    obstacles = report.theorems.loc[ANY_POLICY.name, "obstacles"]
    return [f"{sentence} It is not proved here. {obstacles}" if obstacles else sentence]


def _classical(report: Any) -> list[str]:
    if report.bound is None:
        return []
    if report.applies:
        verdict = f"The classical bound on the mean regret {_VERDICTS[report.verdict]}."
    else:
        verdict = f"The classical bound is not proved here; {_IF_NOT_PROVED[report.verdict]}."
    if not math.isclose(report.bound**2, report.horizon * report.gamma * report.entropy, rel_tol=1e-6):
        return [f"{verdict} It is the mean of the bounds of these runs' different problems."]
    factors = f"{report.horizon:,} × {number(report.gamma)} × {number(report.entropy)}"
    entropy = "the entropy of the best choice" if report.budget == "H(A*)" else "the most that can be learned"
    if report.wording.has_arms and not report.wording.changes:
        entropy = "the entropy of which arm is best"
    entropy = f"an estimate of {entropy}" if report.entropy_is_estimated else entropy
    return [
        f"{verdict} It is √(T·Γ·H) = √({factors}) = {number(report.bound, digits=3)}. T is the number of "
        f"rounds. H is {entropy}, in nats: 0 would leave nothing to learn. Γ is the price of information: the "
        "theorem's cap on a round's squared regret for each nat that it learns."
    ]


def _below_the_bars(report: Any, options: tuple[str, str]) -> list[str]:
    """`options` are how to ask for the details, and for a reference."""
    details, reference = options
    checked = [report.self_check] * (report.calibrated is not False)  # A failure is a caveat.
    advice = [
        f"For a bound that allows this policy and this inference, use {reference}."
    ] * report.wants_a_reference
    closing = (
        f"Each ± is one standard error. For every bound, and the steps of the classical proof, use {details}."
    )
    return [*_strength(report), *_for_any_policy(report), *_classical(report), *checked, *advice, closing]


def wrapped(paragraphs: Sequence[str], **indents: Any) -> list[str]:
    options = {"break_long_words": False, "break_on_hyphens": False, **indents}
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, WIDTH, **options)]


def as_text(report: Any, origin: Sequence[str] = (), options: tuple[str, str] = _IN_PYTHON) -> str:
    """`origin` has lines on where the problem came from."""
    bars = [
        (bar.name, bar.figure, f"{'█' * round(_BAR * share) or '▏'} {bar.remark}")
        for bar, share in _bars(report)
    ]
    parts = [
        wrapped(report.caveats),
        [*origin, *wrapped([_simulated(report)])],
        [
            *wrapped([_regret(report), *_price(report)]),
            textwrap.indent(text_table(bars, 3), "  "),
            *wrapped(_below_the_bars(report, options)),
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_html(report: Any, picture: str) -> str:
    """`picture` is an image's address."""

    def paragraphs(texts: Sequence[str], style: str = "") -> str:
        return "".join(f'<p style="{style}">{html.escape(text)}</p>' for text in texts)

    block = '<div style="background:#4c78a8;height:1em;width:{:.1f}em"></div>'.format
    bars = "".join(
        html_row(bar.name, bar.figure, block(12 * share), html.escape(bar.remark))
        for bar, share in _bars(report)
    )
    return (
        f"<div {AS_TEXT}>{paragraphs(report.caveats, 'font-weight:bold')}"
        f"{paragraphs([_simulated(report), _regret(report), *_price(report)])}<table>{bars}</table>"
        f'<img alt="The regret in each round, beside its bounds" style="max-width:100%" src="{picture}">'
        f"{paragraphs(_below_the_bars(report, _IN_PYTHON))}</div>"
    )
