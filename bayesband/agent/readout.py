"""The methods of `Agent` that say where an experiment stands."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.agent.experiment import REPORTING
from bayesband.agent.handle import Handle, require_chance
from bayesband.agent.occasion import Occasion, open_actions, open_arms, outlook_of
from bayesband.agent.outlook import Outlook
from bayesband.analysis import comparison
from bayesband.analysis.timeline import timeline
from bayesband.core.finding import Finding, distinct
from bayesband.diagnostics.table import read_checks
from bayesband.errors import BayesbandError, DataError
from bayesband.information.dataset import as_dataset, by_round
from bayesband.information.decision import Decision, decide
from bayesband.information.stopping import StoppingRule
from bayesband.information.summary import summary_frame


class Readout(Handle):
    def allocation(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws. The arguments are as in `choose`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update("A", 1)
        >>> agent.allocation().values.round(3)
        array([0.667, 0.333])
        """
        actions = open_actions(self._problem, among)
        actions.require_arms("an allocation")
        with self._current:
            outlook, contexts, several = Occasion.of(
                self._experiment, context, time, average, is_for_choices=True
            )
            shares = np.zeros((len(contexts), len(self._problem.arms)))
            for row, flat in zip(shares, contexts, strict=True):
                row[:] = outlook.inclusion(actions, flat[None])
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation", attrs=_within(outlook))
        return found if several else found.isel(round=0, drop=True)

    def information(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done.

        With `average`, A* is the arm that is best on average, and a pull comes at a context drawn from the same table.
        With `among`, it is the best of those arms.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> found = agent.information()
        >>> print(f"Δ = {found.expected_regret:.4f}, I = {found.gain:.4f}, Γ = {found.ratio:.3f}")
        Δ = 0.1667, I = 0.0566, Γ = 0.490
        """
        actions = open_actions(self._problem, among)
        parts = []
        findings = []
        with self._current:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            for flat in contexts[:, None]:
                allocation = None
                if not outlook.learner.policy.plays_prob_best:
                    allocation = outlook.allocate(actions, flat).shares
                assessment = outlook.best_assessment(actions, flat)
                parts.append(as_dataset(self._problem, assessment, allocation))
                findings += outlook.findings(actions.open, flat, assessment)
        self._warn(findings)
        return by_round(parts, several).assign_attrs(_within(outlook))

    def summary(
        self,
        *,
        among: Iterable | None = None,
        context: Any = None,
        prob: float = 0.95,
        time: Any = None,
        average: Any = None,
    ) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`. The rest are as in `choose`.

        `among` leaves out retired arms. Their data still count, where the model shares what it learns.

        Under an approximate engine, ``allocation`` comes from the draws that the agent acts on, and the other
        columns from more draws, so Thompson sampling's differs from ``prob_best`` by Monte Carlo error.

        Where pooling over time or strata is confounded, the arms are compared within them: the table's corner and its
        attribute ``within`` then say so. A mean that draws cannot settle is NaN, and a warning says why.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.summary()[["mean", "prob_best"]].round(3).to_dict("list")
        {'mean': [0.031, 0.046], 'prob_best': [0.039, 0.961]}
        """
        require_chance(prob)
        actions = open_actions(self._problem, among)
        actions.require_arms("a summary")
        frames = []
        findings = []
        with self._current:
            outlook, contexts, several = Occasion.of(self._experiment, context, time, average)
            acting = Occasion.of(self._experiment, context, time, average, is_for_choices=True).outlook
            pulls = self._experiment.history.pulls()
            for flat in contexts[:, None]:
                assessment = outlook.best_assessment(actions, flat)
                shares = acting.inclusion(actions, flat)
                frames.append(summary_frame(self._problem, assessment, pulls, shares, prob))
                frames[-1].attrs = self._problem.metric.attrs() | {"prob": prob}
                findings += outlook.findings(actions.open, flat, assessment)
        self._warn(findings)
        return _by_round(frames, several, outlook)

    def timeline(
        self, *, among: Iterable | None = None, context: Any = None, average: Any = None, prob: float = 0.95
    ) -> xr.Dataset:
        """How the arms stood at each time: ``pulls``, ``mean``, ``lower``, ``upper`` and ``prob_best``.

        Each ``time`` has the events up to it, as they are now corrected; without times, it counts the rounds. More
        than 200 times, or 60 on an approximate engine, are gathered by the minute, hour, day or week. A contextual
        bandit is averaged over its contexts so far, unless `context` or `average` says otherwise. The attribute
        ``exact`` is 0 if the figures come from draws, and ``within`` names any strata that they are adjusted for.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [30, 35], trials=1000, time="2026-03-02")
        >>> agent.update(["A", "B"], [28, 47], trials=1000, time="2026-03-03")
        >>> agent.timeline()["prob_best"].sel(arm="B").values.round(2)
        array([0.73, 0.98])
        """
        require_chance(prob)
        self._problem.actions.require_arms("a timeline")
        actions = open_actions(self._problem, among)
        with self._current:
            events = self._experiment.history.everything()
            findings = outlook_of(self._experiment).findings(actions.open)
        self._warn(findings)
        return timeline(self._experiment, events, actions, context, average, prob)

    def should_stop(
        self,
        rule: StoppingRule,
        *,
        among: Iterable | None = None,
        context: Any = None,
        time: Any = None,
        average: Any = None,
        ignore: str | Iterable[str] = (),
    ) -> Decision:
        """Whether `rule` says to end the experiment now, on which arm, and why.

        Once the rule is met, the experiment is checked. There is no verdict while the engine is in trouble, the model
        does not fit, the data may have been misread, the comparison is confounded, or the lead is a vague prior's
        alone. The decision's ``held_by`` then names those `checks`, and its ``reason`` gives the way on.

        Parameters
        ----------
        ignore
            Checks that you take responsibility for, such as ``["fit"]``. They hold nothing back.
        among, context, time, average
            As in `summary`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> agent.should_stop(bb.StoppingRule(prob_best=0.99)).stop
        False
        """
        if not isinstance(rule, StoppingRule):
            raise BayesbandError("should_stop takes a rule, such as bb.StoppingRule(prob_best=0.95)")
        experiment = self._experiment
        ignored = read_checks(ignore)
        actions = open_actions(self._problem, among)
        if rule.expected_loss is None and rule.value_remaining is None:
            actions.require_arms("a rule on prob_best alone")
        with self._current:
            occasion = Occasion.of(experiment, context, time, average)
            outlook = occasion.outlook
            flat = occasion.one_context()
            assessment = outlook.best_assessment(actions, flat)
            labels = assessment.actions.labels(assessment.candidates.every, self._problem.arms)
            findings = outlook.quick_findings(actions.open, flat, assessment)

            def check(action: int) -> list[Finding]:
                findings[:] = outlook.findings(actions.open, flat, assessment)
                return findings + outlook.of_the_lead(action, assessment, flat)

            decision = decide(rule, assessment, labels, check, ignored, experiment.stream(REPORTING, 1))
        self._warn(each for each in findings if each.check not in ignored)
        within = f" The arms are compared within {outlook.strata}, from draws." * bool(outlook.strata)
        warnings = decision.warnings or tuple(each.message for each in distinct(findings))
        return dataclasses.replace(decision, reason=decision.reason + within, warnings=warnings)

    def compare(
        self,
        control: Hashable,
        *,
        outcome: str | None = None,
        goal: Literal["max", "min"] | None = None,
        min_effect: float = 0,
        prob: float = 0.95,
        among: Iterable | None = None,
        context: Any = None,
        time: Any = None,
        average: Any = None,
    ) -> pd.DataFrame:
        """How much better each other arm is than `control`, and how sure that is.

        | Column | Meaning |
        |---|---|
        | ``difference`` | The posterior mean of μ_arm - μ_control, in the user's own sign |
        | ``lift`` | That of μ_arm / μ_control - 1. It is NaN where the control's mean may be zero or negative. |
        | ``difference_lower``, ``lift_upper`` and so on | The central intervals with probability `prob` |
        | ``prob_better`` | The chance that the arm is better by more than `min_effect`. Better follows the goal. |
        | ``expected_loss`` | What taking the arm in place of the control is expected to cost a pull, if it is worse |
        | ``note`` | Why a figure is NaN, and whether they come from draws or are within strata. Otherwise empty. |

        Parameters
        ----------
        outcome
            Another outcome or Deterministic of the model to compare on, such as a guardrail.
        goal
            Whether more or less of that is better. Without it, ``prob_better`` and ``expected_loss`` are NaN, unless
            the outcome is the reward or its mean.
        min_effect
            In the reward's units. Below 0, it asks whether an arm is no worse than that.
        among, context, time, average
            As in `summary`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [300, 360], trials=10_000)
        >>> agent.compare("A")[["lift", "lift_lower", "lift_upper", "prob_better"]].round(3).values
        array([[0.203, 0.032, 0.395, 0.991]])
        """
        require_chance(prob)
        problem = self._problem
        question = comparison.Question.of(problem, control, outcome, goal, min_effect, prob)
        arms = open_arms(problem, among)
        with self._current:
            outlook, contexts, several = Occasion.of(
                self._experiment, context, time, average, judged=question.judged
            )
            frames = [comparison.compare(outlook, flat, arms, question) for flat in contexts[:, None]]
            findings = outlook.findings(np.union1d(arms, question.control), contexts)
        self._warn(findings)
        return _by_round(frames, several, outlook)


def _within(outlook: Outlook) -> dict[str, str]:
    return {"within": outlook.strata} if outlook.strata else {}


def _by_round(frames: list[pd.DataFrame], several: bool, outlook: Outlook) -> pd.DataFrame:
    if not frames:
        raise DataError("the context has no rounds")
    frame = pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]
    frame.attrs = frames[0].attrs | _within(outlook)
    if outlook.strata:
        frame.columns.name = f"within {outlook.strata}"
    return frame
