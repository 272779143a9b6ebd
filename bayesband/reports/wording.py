"""An experiment's figures in plain words."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from bayesband.formatting import chance, percentage, rounded
from bayesband.information.decision import INCONCLUSIVE, Decision, beating
from bayesband.information.look import EQUIVALENCE, FUTILITY
from bayesband.information.stopping import StoppingRule

if TYPE_CHECKING:  # The simulator is slow to import.
    from bayesband.simulation.remaining import Remaining

_CAUSES = {
    "inference": "the computation cannot be trusted",
    "data": "the data may have been misread",
    "sensitivity": "the lead comes from the prior alone",
    "fit": "the model does not fit the data",
    "time": "the comparison is confounded",
    "sample_ratio": "the arms' pulls do not match their logged probabilities",
}


class Units(NamedTuple):
    """How mean rewards are written: a rate as a percentage, and with the decimals that their intervals call for."""

    is_rate: bool
    decimals: int

    @classmethod
    def of(cls, summary: pd.DataFrame) -> "Units":
        is_rate = bool(summary.attrs.get("is_rate"))
        widths = (summary["upper"] - summary["lower"]) * (100 if is_rate else 1)
        width = widths[widths > 0].min()
        return cls(is_rate, min(max(1 - math.floor(math.log10(width)), 0), 12) if 0 < width < math.inf else 3)

    def level(self, value: float) -> str:
        return f"{rounded(100 * value, self.decimals)}%" if self.is_rate else rounded(value, self.decimals)

    def gap(self, value: float, sign: str = "+") -> str:
        """A difference of two rates is in percentage points."""
        return rounded(100 * value if self.is_rate else value, self.decimals + (not sign), sign)

    @property
    def of_a_gap(self) -> str:
        return " points" if self.is_rate else ""


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def name(action: Hashable) -> str:
    return f"({', '.join(map(str, action))})" if isinstance(action, tuple) else str(action)


def headline(decision: Decision, is_approximate: bool, is_untried: bool, rule: StoppingRule) -> str:
    if is_untried and not decision.stop:
        return f"No verdict: {name(decision.arm)} has no observations, so it leads by its prior alone."
    if decision.held_by:
        return f"No verdict: {', and '.join(_CAUSES[check] for check in decision.held_by)}."
    if decision.conclusion == FUTILITY:
        return f"Stop for futility: no arm is left{f' beside {name(decision.arm)}' * (decision.arm is not None)}."
    if decision.conclusion == INCONCLUSIVE:
        return "Stop: the last look has come, and there is no winner."
    if decision.conclusion == EQUIVALENCE:
        odds = _odds(decision.prob_equivalent, None, is_approximate)
        claim = f"the open arms are within {rule.margin:g} of each other"
        return f"Stop for equivalence: the chance that {claim} is {odds}."
    if decision.arm is None:
        return "Stop: no arm is open, since each one fails a constraint."
    if rule.looks and decision.look is None:
        return "Keep testing: the rule is waiting for its next look."
    claim = "chance of being the best" + " open arm" * bool(decision.closed)
    figure, threshold = decision.prob_best, rule.prob_best
    if rule.prob_better and (
        decision.prob_better >= rule.prob_better or not (decision.stop or math.isnan(decision.prob_better))
    ):
        claim, figure, threshold = beating(rule), decision.prob_better, rule.prob_better
    odds = _odds(figure, threshold, is_approximate)
    if decision.stop:
        return f"Stop, and choose {name(decision.arm)}: its {claim} is {odds}."
    leads = "is the nearest to winning" if rule.prob_better else "leads"
    return f"Keep testing: {name(decision.arm)} {leads}, and its {claim} is {odds}."


def _odds(figure: float, threshold: float | None, is_approximate: bool) -> str:
    """Rounding up could seem to meet a threshold that was missed."""
    is_short = threshold is not None and figure < threshold <= round(figure, 3)
    odds = chance(math.floor(1000 * figure) / 1000 if is_short else figure)
    return f"about {odds}" if is_approximate and odds[0].isdigit() else odds


def within_strata(strata: str) -> str:
    return (
        f"The arms' shares of the traffic differ between {strata}, which can bias pooled results, so the arms are "
        f"compared within {strata}. The figures are approximate."
    )


def clear_change(leader: Hashable, control: Hashable, comparison: pd.DataFrame) -> str:
    """Of another outcome, if an interval leaves out 0: the leader's, or if the control leads, any arm's."""
    clear = comparison[comparison["difference_lower"] * comparison["difference_upper"] > 0]
    if leader in comparison.index:
        clear = clear[[arm == leader for arm in clear.index]]
    if clear.empty:
        return ""
    row = clear.iloc[0]
    size = (
        f" by {percentage(abs(row['lift']), '')}"
        if math.isfinite(row["lift"])
        else f" by {abs(row['difference']):.3g}" * math.isfinite(row["difference"])
    )
    verb = "raises" if row["difference_lower"] > 0 else "lowers"
    return (
        f"Against {name(control)}, {name(clear.index[0])} clearly {verb} {comparison.attrs['metric']}{size}."
    )


def against_control(
    leader: Hashable, control: Hashable, comparison: pd.DataFrame | None, metric: str, units: Units
) -> str:
    """The leader against the control; or, if it is the control, its closest rival."""
    if comparison is None:
        return ""
    position = (
        comparison.index.get_loc(leader)
        if leader in comparison.index
        else comparison["expected_loss"].argmin()
    )
    row = comparison.iloc[position]
    arm = name(comparison.index[position])
    if math.isnan(row["lift"]):
        size, low, high = (units.gap(row[f"difference{end}"]) for end in ("", "_lower", "_upper"))
        size += units.of_a_gap
    else:
        size, low, high = (percentage(row[f"lift{end}"]) for end in ("", "_lower", "_upper"))
    return f"Against {name(control)}, {arm} changes the {metric} by {size} (95% interval: {low} to {high})."


def days_to_go(remaining: "Remaining | str") -> str:
    if isinstance(remaining, str):
        return f"There is no forecast of the days to go, since {remaining}."

    def days(count: float) -> str:
        return f"{count:.0f}" if math.isfinite(count) else f"over {remaining.days}"

    pace = f"At {remaining.daily:,} a day"
    if remaining.upper == 0:
        return f"{pace}, no more days are needed: the rule is already met."
    text = (
        f"{pace}, the median wait for the rule to stop is {days(remaining.median)} more "
        f"day{'s' * (remaining.median != 1)}"
    )
    if math.isfinite(remaining.lower):
        text += f" (80% range: {days(remaining.lower)} to {days(remaining.upper)})"
    text += f". Of {remaining.runs:,} simulated futures, {round(remaining.prob_stop * remaining.runs):,} stop within "
    text += f"{remaining.days} day{'s' * (remaining.days != 1)}"
    if math.isfinite(remaining.prob_correct):
        text += f", and {remaining.prob_correct:.0%} of the winners are right"
        text += f" (standard error {remaining.prob_correct_se:.1%})"
    return f"{text}."
