"""A stopping rule's verdict on a live agent, once its checks have been made."""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np

from bayesband.agent import checks
from bayesband.agent.open_arms import OpenArms
from bayesband.agent.posterior_at import PosteriorAt
from bayesband.agent.state import State
from bayesband.analysis import comparison
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding, distinct
from bayesband.information.assessment import Assessment
from bayesband.information.decision import Decision, Standing, between_looks, decide
from bayesband.information.look import OneRun
from bayesband.information.means import DrawnMeans, means_of
from bayesband.information.stopping import StoppingRule, are_single_arms
from bayesband.numerics.stream import REPORTING


class _Live(OneRun):
    """Its figures are those of `Agent.summary` and `Agent.compare`."""

    draws_of_a_loss = 20_000

    def __init__(self, at: PosteriorAt, actions: Actions, context: np.ndarray) -> None:
        super().__init__(
            actions,
            self._remembered,
            lambda _: means_of(at.posterior, context, lambda: at.many_draws, precise=True),
            at.state.stream(REPORTING, 1),
        )
        self._at = at
        self._context = context
        self._assessments: dict[bytes, Assessment] = {}

    def _remembered(self, actions: Actions) -> Assessment:
        if (key := actions.open.tobytes()) not in self._assessments:
            self._assessments[key] = self._at.best_assessment(actions, self._context)
        return self._assessments[key]

    def is_unsettled(self, assessment: Assessment) -> bool:
        return bool(assessment.unsettled_means().any())

    def prob_better(self, control: int, min_effect: float) -> np.ndarray:
        return comparison.chances_of_beating(self._at, self._context, self._at.judged, control, min_effect)[
            None
        ]


def verdict(
    at: PosteriorAt,
    context: np.ndarray,
    arms: OpenArms,
    rule: StoppingRule,
    control: int | None,
    ignore: Sequence[str],
) -> tuple[Decision, list[Finding]]:
    """The decision, and all that the checks found on the way."""
    state = at.state
    problem = state.problem
    actions = arms.actions or arms.among
    are_arms = are_single_arms(actions)
    known = _Live(at, problem.actions if are_arms else actions, context)
    assessment = known.assess(0, actions)
    if are_arms:
        labels = list(problem.arms.values)
        is_open = np.isin(np.arange(len(labels)), actions.open)
    else:
        labels = assessment.actions.labels(assessment.candidates.every, problem.arms)
        is_open = np.ones(len(labels), bool)
    compared = actions.open if control is None else np.union1d(actions.open, control)
    findings = checks.quick_findings(at, compared, context, assessment)

    def check(winner: int, threshold: str) -> list[Finding]:
        findings[:] = checks.findings(at, compared, context, assessment)
        if winner < 0:
            return findings
        rivals = assessment
        if threshold == "prob_better":
            rivals = known.assess(0, actions.among(np.sort([winner, control or 0])))
        position = int(np.searchsorted(rivals.actions.open, winner)) if are_arms else winner
        return findings + checks.of_the_lead(at, position, rivals, context)

    standing = Standing(known, labels, is_open & (arms.actions is not None), check)
    is_due, of_the_look = _look_that_is_due(state, rule)
    if is_due:
        decision = decide(rule, control, standing, ignore)
        if rule.looks and not (decision.stop or decision.held_by):
            state.looks_taken.setdefault((rule, _latest_look(state, rule)), _outcomes_seen(state))
    else:
        decision = between_looks(standing, "Go on:")

    remarks = [of_the_look, arms.in_words()]
    if isinstance(vars(known).get("means"), DrawnMeans):
        remarks.append("The chance of equivalence is estimated from draws.")
    if at.strata:
        remarks.append(f"The arms are compared within {at.strata}, from draws.")
    decision = dataclasses.replace(
        decision,
        reason=" ".join(filter(None, [decision.reason, *remarks])),
        warnings=decision.warnings or tuple(each.message for each in distinct(findings)),
        closed=(*decision.closed, *arms.labels_of_the_closed),
    )
    return decision, findings


def _outcomes_seen(state: State) -> int:
    """The rounds whose outcomes are all in."""
    rows = checks.seen_rows(state)
    return state.history.played() - round(rows.weights @ np.isnan(rows.values).any(axis=1))


def _latest_look(state: State, rule: StoppingRule) -> int:
    """Its position, or -1 before the first."""
    return bisect.bisect(rule.looks or (), _outcomes_seen(state)) - 1


def _look_that_is_due(state: State, rule: StoppingRule) -> tuple[bool, str]:
    """Whether the rule looks now, and that in words. Each look is taken at the first call that has reached it."""
    if not rule.looks:
        return True, ""
    seen, latest = _outcomes_seen(state), _latest_look(state, rule)
    if latest < 0:
        return False, f"the first look is at {rule.looks[0]:,} outcomes, and {seen:,} are in."
    is_last = latest == len(rule.looks) - 1
    then = "It is the last." if is_last else f"The next is at {rule.looks[latest + 1]:,}."
    if state.looks_taken.get((rule, latest), seen) != seen:
        return (
            False,
            f"the look at {rule.looks[latest]:,} outcomes has been taken, and {seen:,} are now in. {then}",
        )
    late = f", taken at {seen:,}; the rule's error rates hold only if each look is taken once"
    return (
        True,
        f"This is the look at {rule.looks[latest]:,} outcomes{late * (seen > rule.looks[latest])}. {then}",
    )
