"""What a stopping rule says of a live experiment."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesband.core.finding import Finding, as_text, distinct
from bayesband.formatting import html_table
from bayesband.information.look import EQUIVALENCE, FUTILITY, NO_ARM_OPEN, SUCCESS, Known, Look, look
from bayesband.information.stopping import CHANCES, StoppingRule

INCONCLUSIVE = "inconclusive"
_FIGURES = ("expected_loss", "prob_best", "value_remaining")


@dataclass(frozen=True)
class Decision:
    """Whether to stop, on which arm, and why.

    Attributes
    ----------
    stop
        Whether to stop.
    arm
        The winner, or the present leader. After futility it is the control. It is None if no arm is open, or the
        trial ends inconclusive.
    reason
        The figures behind it, in words.
    expected_loss, prob_best, value_remaining, prob_better
        That arm's figures among the open arms, as `StoppingRule` defines them. One that draws cannot settle is NaN, as
        is `prob_better` under a rule that does not use it.
    warnings
        What is in doubt about this decision, as sentences.
    held_by
        The failed checks that hold back a stop, or the closing of an arm. If there are any, the rule is met but there
        is no verdict, and `reason` gives the cause and the way on.
    conclusion
        Why it stops: ``"success"``, ``"futility"``, ``"equivalence"``, ``"no arm open"``, or after the last look
        ``"inconclusive"``. Otherwise it is empty.
    closed
        The arms to leave out of ``among=`` in the next choices: those that the rule or a constraint closes now, and
        those that the rule closed at its earlier ``looks``. A rule with no ``looks`` remembers none.
    prob_equivalent
        The chance that the open arms are within the rule's margin, if it came to that. Otherwise NaN.
    look
        The one of the rule's ``looks`` that this is. It is None between them.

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
    expected_loss: float = math.nan
    prob_best: float = math.nan
    value_remaining: float = math.nan
    warnings: tuple[str, ...] = ()
    held_by: tuple[str, ...] = ()
    conclusion: str = ""
    closed: tuple[Hashable, ...] = ()
    prob_better: float = math.nan
    prob_equivalent: float = math.nan
    look: int | None = None

    def _repr_html_(self) -> str:
        figures = {
            "Chance of beating the control": _chance(self.prob_better),
            "Chance of being best": _chance(self.prob_best),
            "Expected loss": f"{self.expected_loss:.3g}",
            "Value remaining": f"{self.value_remaining:.3g}",
            "Closed": ", ".join(map(str, self.closed)) or "nan",
        }
        facts = [
            *(("In doubt", warning) for warning in self.warnings if warning not in self.reason),
            ("Why", self.reason),
            *((name, text) for name, text in figures.items() if text != "nan"),
        ]
        titles = {"": f"Go on: {self.arm} leads", SUCCESS: f"Stop on {self.arm}"}
        title = titles.get(self.conclusion, f"Stop: {self.conclusion}")
        return html_table("No verdict" if self.held_by else title, facts)


class Standing(NamedTuple):
    """A live experiment as the rule finds it.

    Attributes
    ----------
    known, labels, is_open
        One run; its candidates' labels; and a mask of those that ``among=`` and the constraints leave open.
    check
        The findings about a verdict, given the winner and the threshold if it names one. It is slow, so it waits until
        there is a verdict.
    """

    known: Known
    labels: list
    is_open: np.ndarray
    check: Callable[[int, str], Sequence[Finding]]


def decide(
    rule: StoppingRule, control: int | None, standing: Standing, ignore: Sequence[str], is_the_last_look: bool
) -> Decision:
    known, labels, is_open, check = standing
    if not is_open.any():
        verdict = Decision(True, None, "Stop: no arm is open.", conclusion=NO_ARM_OPEN)
        return _checked(verdict, verdict, "the trial would stop with no arm open", check(-1, ""), ignore)
    found = look(rule, control, known, is_open[None])
    [conclusion], [threshold], [winner] = found.conclusion, found.threshold, found.winner
    shown = _shown(found, control)
    figures = _figures(found, known, shown)
    label = labels[shown]
    closed = np.flatnonzero(is_open & ~found.is_open[0]).tolist()
    closings = " ".join(f"Close {labels[arm]}: {_why_closed(rule, found, arm)}." for arm in closed)
    going_on = Decision(False, label, "", prob_equivalent=float(found.prob_equivalent[0]), **figures)  # type: ignore[arg-type]

    if conclusion == SUCCESS:
        facts = _in_words(rule, figures, [threshold], True)
        reason, otherwise = f"Stop on {label}: {facts}.", f"{label} would win, as {facts}"
    elif conclusion == FUTILITY:
        label = label if is_open[shown] else None
        reason = f"Stop for futility: no arm is left{f' beside {label}' * (label is not None)}."
        otherwise = "the trial would stop for futility"
    elif conclusion == EQUIVALENCE:
        facts = _of_equivalence(rule, going_on.prob_equivalent, "at least")
        reason, otherwise = f"Stop for equivalence: {facts}.", f"the trial would stop, as {facts}"
    else:
        unmet = [_in_words(rule, figures, list(rule.of_success), False)]
        if not math.isnan(going_on.prob_equivalent):
            unmet.append(_of_equivalence(rule, going_on.prob_equivalent, "below"))
        facts = " and ".join(filter(None, unmet))
        leads = "leads" if shown == found.leader[0] else "is the nearest to winning"
        standing_in_words = f"{label} {leads}{', but ' * bool(facts)}{facts}"
        reason = f"Go on: {standing_in_words}."
        otherwise = f"{', '.join(str(labels[arm]) for arm in closed)} would be closed"
        if is_the_last_look:
            conclusion, label = INCONCLUSIVE, None
            reason = f"Stop, with no winner at the last look: {standing_in_words}."
            otherwise = "the trial would end with no winner"
    verdict = dataclasses.replace(
        going_on,
        stop=bool(conclusion),
        arm=label,
        reason=f"{reason} {closings}".strip(),
        conclusion=conclusion,
        closed=tuple(labels[arm] for arm in closed),
    )
    if not (verdict.stop or verdict.closed):
        return verdict
    return _checked(verdict, going_on, otherwise, check(winner, threshold), ignore)


def between_looks(standing: Standing, reason: str) -> Decision:
    """The leader and its figures, where the rule does not look."""
    found = look(StoppingRule(prob_best=0.5), None, standing.known, standing.is_open[None])
    leader = int(found.leader[0])
    return Decision(False, standing.labels[leader], reason, **_figures(found, standing.known, leader))  # type: ignore[arg-type]


def _checked(
    verdict: Decision, going_on: Decision, otherwise: str, found: Sequence[Finding], ignore: Sequence[str]
) -> Decision:
    """The `verdict`, unless a check holds it back."""
    findings = distinct(found)
    warnings = tuple(each.message for each in findings)
    undermining = [each for each in findings if each.undermines]
    if holding := [each for each in undermining if each.check not in ignore]:
        checks = _checks(holding)
        flags = " ".join(f"--ignore {name}" for name in checks)
        reason = (
            f"No verdict: {as_text(holding)}. Otherwise {otherwise}. To {'stop' if verdict.stop else 'do so'} all the "
            f"same, on your own responsibility, pass ignore={list(checks)} ({flags})."
        )
        return dataclasses.replace(
            going_on, stop=False, conclusion="", reason=reason, warnings=warnings, held_by=checks
        )
    ignored = f" These checks failed, and were ignored: {', '.join(_checks(undermining))}."
    return dataclasses.replace(
        verdict, reason=verdict.reason + ignored * bool(undermining), warnings=warnings
    )


def _chance(value: float) -> str:
    """To four digits, but never rounded to a certainty."""
    return "over 0.9999" if value > 0.9999 else f"{value:.4g}"


def _checks(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.check for each in findings))


def _shown(found: Look, control: int | None) -> int:
    """The candidate that the decision is about."""
    if found.conclusion[0] == SUCCESS:
        return int(found.winner[0])
    if found.conclusion[0] == FUTILITY and control is not None:
        return control
    if "prob_better" in found.criteria and not found.conclusion[0]:
        return int(found.criteria["prob_better"].candidate[0])
    return int(found.leader[0])


def _figures(found: Look, known: Known, candidate: int) -> dict[str, float]:
    if not found.is_open[0, candidate]:
        return {}
    loss = float(found.best.regret[0, candidate])
    remaining = math.nan
    if "value_remaining" in found.criteria and candidate == found.leader[0]:
        remaining = float(found.criteria["value_remaining"].figure[0])
    elif math.isfinite(loss):
        remaining = known.value_remaining(0, found.is_open[0], candidate)
    return {
        "expected_loss": loss if math.isfinite(loss) else math.nan,
        "prob_best": float(found.best.prob_best[0, candidate]),
        "value_remaining": remaining,
        "prob_better": float(found.prob_better[0, candidate]),
    }


def beating(rule: StoppingRule) -> str:
    control = f"arm {rule.control}" if str(rule.control)[:1].isdigit() else rule.control
    if rule.min_effect < 0:
        return f"chance of being no more than {-rule.min_effect:g} worse than {control}"
    return f"chance of beating {control}" + f" by over {rule.min_effect:g}" * bool(rule.min_effect)


def _in_words(rule: StoppingRule, figures: dict[str, float], thresholds: list[str], is_met: bool) -> str:
    if thresholds == ["drop"]:
        return "it is the last arm left"
    names = dict(zip(_FIGURES, ("expected loss", "chance of being best", "value remaining"), strict=True))
    names = {"prob_better": beating(rule)} | names
    sides = {True: ("at most", "at least"), False: ("above", "below")}[is_met]
    texts = {name: _chance(value) if name in CHANCES else f"{value:.4g}" for name, value in figures.items()}
    return " and ".join(
        f"the draws cannot settle its {words}"
        if math.isnan(figures[name])
        else f"its {words} is {texts[name]}, {sides[name in CHANCES]} {getattr(rule, name):g}"
        for name, words in names.items()
        if name in thresholds
    )


def _of_equivalence(rule: StoppingRule, chance: float, side: str) -> str:
    return (
        f"the chance that the open arms are within {rule.margin:g} of each other is {_chance(chance)}, {side} "
        f"{rule.equivalence:g}"
    )


def _why_closed(rule: StoppingRule, found: Look, arm: int) -> str:
    if (chance := found.prob_better[0, arm]) < (rule.futility or 0):
        return f"its {beating(rule)} is {_chance(chance)}, below {rule.futility:g}"
    return f"its chance of being the best open arm is below {rule.drop:g}"
