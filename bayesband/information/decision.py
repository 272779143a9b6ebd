"""What a stopping rule says of a live experiment."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesband.core.finding import Finding, as_text, distinct
from bayesband.formatting import html_table
from bayesband.information.assessment import Assessment
from bayesband.information.stopping import NONE_MET, Criteria, StoppingRule, met, remaining_of, thresholds
from bayesband.numerics.stream import Stream

_DRAWS = 20_000  # Behind value remaining.


@dataclass(frozen=True)
class Decision:
    """Whether to stop, on which arm, and why.

    Attributes
    ----------
    stop
        Whether to stop.
    arm
        The arm to stop on, or the present leader.
    reason
        The figures behind it, in words.
    expected_loss, prob_best, value_remaining
        That arm's figures, as `StoppingRule` defines them. One that draws cannot settle is NaN.
    warnings
        What is in doubt about this decision, as sentences.
    held_by
        The failed checks that hold back a stop. If there are any, the rule is met but there is no verdict, and
        `reason` gives the cause and the way on.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
    >>> agent.update(["A", "B"], [30, 60], trials=100)
    >>> decision = agent.should_stop(bb.StoppingRule(prob_best=0.95))
    >>> decision.stop, decision.arm, decision.held_by
    (True, 'B', ())
    """

    stop: bool
    arm: Hashable
    reason: str
    expected_loss: float
    prob_best: float
    value_remaining: float
    warnings: tuple[str, ...] = ()
    held_by: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        facts = [
            *(("In doubt", warning) for warning in self.warnings if warning not in self.reason),
            ("Why", self.reason),
            ("Chance of being best", f"{self.prob_best:.4g}"),
            ("Expected loss", f"{self.expected_loss:.3g}"),
            ("Value remaining", f"{self.value_remaining:.3g}"),
        ]
        title = f"Stop on {self.arm}" if self.stop else f"Go on: {self.arm} leads"
        return html_table("No verdict" if self.held_by else title, facts)


def decide(
    rule: StoppingRule,
    assessment: Assessment,
    labels: list,
    check: Callable[[int], Sequence[Finding]],
    ignore: Sequence[str],
    stream: Stream,
) -> Decision:
    """`check` gives the findings about a stop on one candidate. It is slow, so it waits until the rule is met."""
    limits = thresholds(rule)
    which, action, figures = _look(limits, assessment, stream)
    label = labels[action]
    facts = _in_words(figures, limits, which)
    if which == NONE_MET:
        return Decision(False, label, f"Go on: {label} leads, but {facts}.", *figures)

    findings = distinct(check(action))
    decision = Decision(
        True, label, f"Stop on {label}: {facts}.", *figures, tuple(f.message for f in findings)
    )
    undermining = [each for each in findings if each.undermines]
    if holding := [each for each in undermining if each.check not in ignore]:
        checks = _checks(holding)
        flags = " ".join(f"--ignore {name}" for name in checks)
        reason = (
            f"No verdict: {as_text(holding)}. Otherwise {label} would win, as {facts}. To stop all the same, on your "
            f"own responsibility, pass ignore={list(checks)} ({flags})."
        )
        return dataclasses.replace(decision, stop=False, reason=reason, held_by=checks)
    if undermining:
        reason = (
            f"{decision.reason} These checks failed, and were ignored: {', '.join(_checks(undermining))}."
        )
        return dataclasses.replace(decision, reason=reason)
    return decision


def _checks(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.check for each in findings))


def _look(limits: Criteria, assessment: Assessment, stream: Stream) -> tuple[int, int, Criteria]:
    """Which threshold is met, the candidate that it points to or else the leader, and that candidate's figures."""
    chances = assessment.chance_of_no_regret()
    if assessment.unsettled_means().any():
        which, _ = met(limits, np.full(len(chances), np.inf), chances, np.inf)
        return which, int(chances.argmax()), Criteria(math.nan, float(chances.max()), math.nan)
    leader = int(assessment.regret.argmin())
    remaining = remaining_of(assessment, leader, _DRAWS, stream)
    which, action = met(limits, assessment.regret, chances, remaining)
    if action != leader:
        remaining = remaining_of(assessment, action, _DRAWS, stream)
    return which, action, Criteria(float(assessment.regret[action]), float(chances[action]), remaining)


def _in_words(figures: Criteria, limits: Criteria, which: int) -> str:
    """The threshold that is met, or else all those that are set."""
    names = ("expected loss", "chance of being best", "value remaining")
    if which == NONE_MET:
        told = np.flatnonzero(~np.isnan(limits)).tolist()
        sides = ("above", "below", "above")
    else:
        told = [which]
        sides = ("at most", "at least", "at most")
    return " and ".join(
        f"the draws cannot settle its {names[i]}"
        if math.isnan(figures[i])
        else f"its {names[i]} is {figures[i]:.4g}, {sides[i]} {limits[i]:g}"
        for i in told
    )
