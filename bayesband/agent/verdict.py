"""A stopping rule's verdict on a live agent, once its checks have been made."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from bayesband.agent import checks
from bayesband.agent.looks import Looks
from bayesband.agent.open_arms import OpenArms
from bayesband.agent.posterior_at import PosteriorAt
from bayesband.analysis import comparison
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding, distinct
from bayesband.information.assessment import Assessment
from bayesband.information.decision import Decision, Standing, between_looks, decide
from bayesband.information.look import SUCCESS, OneRun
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
    takes_the_look: bool,
) -> tuple[Decision, list[Finding]]:
    """The decision, and all that the checks found on the way."""
    state = at.state
    problem = state.problem
    seen = checks.outcomes_so_far(state)[0] if rule.looks or len(arms.closed) else 0
    earlier = Looks(state, rule, context).before(seen) if rule.looks else []
    dropped = [label for each in earlier for label in each.closed]
    arms = arms.without(dropped)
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
    decided = functools.partial(decide, rule, control, standing, ignore)
    if rule.looks:
        decision, is_a_look = _at_its_looks(rule.looks, standing, seen, earlier, decided)
    elif len(arms.closed) and not seen and standing.is_open.any():
        # Arms that the prior keeps closed may yet open.
        decision, is_a_look = between_looks(standing, "Go on: no outcome is in yet."), False
    else:
        decision, is_a_look = decided(False), False
    remarks = [arms.in_words()]
    if is_a_look and not decision.held_by:
        if takes_the_look:
            Looks(state, rule, context).keep(decision, seen)
        elif seen > (decision.look or 0):
            remarks.append("The rule's error rates hold only if each look is taken once.")
    if dropped and (is_a_look or not decision.stop):
        remarks.append(f"Closed at an earlier look: {', '.join(map(str, dropped))}.")
    if decision.conclusion == SUCCESS and are_arms:
        remarks.append(arms.of_the_winner(labels.index(decision.arm)))
    if isinstance(vars(known).get("means"), DrawnMeans):
        remarks.append("The chance of equivalence is estimated from draws.")
    if at.strata:
        remarks.append(f"The arms are compared within {at.strata}, from draws.")
    decision = dataclasses.replace(
        decision,
        reason=" ".join(filter(None, [decision.reason, *remarks])),
        warnings=decision.warnings or tuple(each.message for each in distinct(findings)),
        closed=tuple(dict.fromkeys([*dropped, *decision.closed, *arms.labels_of_the_closed])),
    )
    return decision, findings


def _at_its_looks(
    looks: Sequence[int],
    standing: Standing,
    seen: int,
    earlier: list[Decision],
    decided: Callable[[bool], Decision],
) -> tuple[Decision, bool]:
    """The decision on so many outcomes `seen`, and whether it is a look. `decided` is told whether it is the last."""
    if stops := [each for each in earlier if each.stop]:
        reason = f"{stops[0].reason} That stands, though {seen:,} outcomes are now in."
        return dataclasses.replace(stops[0], reason=reason), False

    def waiting(reason: str) -> tuple[Decision, bool]:
        # With no arm open there is nothing to go on with.
        return between_looks(standing, reason) if standing.is_open.any() else decided(False), False

    reached = bisect.bisect(looks, seen)
    if not reached:
        return waiting(f"Go on: the first look is at {looks[0]:,} outcomes, and {seen:,} are in.")

    due, following = looks[reached - 1], looks[reached:]
    the_next = f"The next is at {following[0]:,}." if following else ""
    if earlier and earlier[-1].look == due:
        return waiting(
            f"Go on: the look at {due:,} outcomes has been taken, and {seen:,} are now in. {the_next}"
        )

    decision = decided(not following)
    late = f", taken at {seen:,}" * (seen > due)
    remarks = [
        decision.reason,
        f"This is the look at {due:,} outcomes{late}.",
        the_next * (not decision.stop),
    ]
    return dataclasses.replace(decision, look=due, reason=" ".join(filter(None, remarks))), True
