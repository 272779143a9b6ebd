"""The table of `Agent.checks`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.agent.checks import spread
from bayesband.agent.checks.conflict import conflict
from bayesband.agent.checks.findings import Finding
from bayesband.agent.checks.sensitivity import sensitivity
from bayesband.agent.checks.spread_of_sums import of_sums
from bayesband.agent.experiment import CHECKED_ROWS, CHECKING, RECENT, Experiment
from bayesband.agent.outlook import Outlook
from bayesband.core.actions import Actions
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.information.wide import MOST_IN_A_TABLE

NOT_CHECKED = "not checked"
_TOO_MANY = f"there are over {MOST_IN_A_TABLE:,} arms"
_ROW_OF_FINDING = {
    "engine": "inference",
    "reward": "inference",
    "average": "inference",
    "question": "model",
    "mean": "model",
    "fit": "fit",
    "time": "time",
}


class Result(NamedTuple):
    passed: bool
    message: str

    @classmethod
    def of(cls, failures: list[str], otherwise: str) -> "Result":
        failures = list(dict.fromkeys(failures))
        return cls(not failures, ". Also, ".join(failures) or otherwise)

    @classmethod
    def unchecked(cls, why: str) -> "Result":
        return cls(True, f"{NOT_CHECKED}: {why}")


def checklist(
    experiment: Experiment, outlook: Outlook, actions: Actions, context: np.ndarray
) -> pd.DataFrame:
    findings = outlook.findings(context, outlook.best_assessment(actions, context))
    memo = experiment.memo()
    if "checks" not in memo:
        memo["checks"] = _prior(experiment), _spread(experiment)
    prior, spread_found = memo["checks"]
    pulls = experiment.history.pulls()
    results = {
        "inference": Result.of(_messages(findings, "inference"), _of_the_method(experiment)),
        "model": Result.of(
            _messages(findings, "model"), "nothing in how the model is written looks like a slip"
        ),
        "data": Result.of(_messages(findings, "data"), "nothing in how the data were read looks suspect"),
        "prior": prior,
        "sensitivity": _sensitivity(experiment, outlook, actions, context, pulls),
        "fit": Result.of(_messages(findings, "fit") + spread_found[0], spread_found[1]),
        "time": Result.of(_messages(findings, "time"), _of_time(experiment)),
    }
    return pd.DataFrame(results.values(), pd.Index(list(results), name="check"))


def _messages(findings: list[Finding], row: str) -> list[str]:
    return [each.message for each in findings if _ROW_OF_FINDING.get(each.check, "data") == row]


def _of_the_method(experiment: Experiment) -> str:
    method = experiment.inference.method
    if experiment.half_life is not None:
        return f"{method} inference shows no sign of trouble, but discounting old events is a heuristic"
    if experiment.inference.exact:
        return f"the posterior is exact ({method})"
    return (
        f"the posterior is approximate ({method}), and the engine's own diagnostics show no sign of trouble"
    )


def _of_time(experiment: Experiment) -> str:
    if experiment.history.has_dates:
        return "no change over time was found that would confound the comparison"
    return Result.unchecked(
        "the events have no times; give time= (--time) if the split changed on the way"
    ).message


def _prior(experiment: Experiment) -> Result:
    problem = experiment.problem
    rows = experiment.fit().rows
    if problem.drift:
        return Result.unchecked("under drift the prior is for the first time only")
    if problem.parameters.irregular or problem.evidence.potentials:
        return Result.unchecked("this prior cannot be drawn from")
    if len(problem.arms) > MOST_IN_A_TABLE:
        return Result.unchecked(_TOO_MANY)
    if not (rows.size or problem.evidence.terms):
        return Result.unchecked("there are no data yet")
    commonest = rows._replace(arms=np.zeros_like(rows.arms), values=rows.values[:, :0]).distinct()
    context = (
        commonest.contexts[[commonest.weights.argmax()]] if rows.size else problem.traits.probe_contexts[:1]
    )
    own = rows.take((rows.contexts == context).all(axis=1))
    own = own.emptied() if experiment.history.hides_pulls and problem.reader.summing.logged else own
    text = conflict(problem, experiment.posterior, context, own, experiment.stream(CHECKING, 1))
    return Result(not text, text or "the data are within what the prior expects")


def _sensitivity(
    experiment: Experiment, outlook: Outlook, actions: Actions, context: np.ndarray, pulls: np.ndarray
) -> Result:
    if experiment.problem.drift:
        return Result.unchecked(
            "under drift the draws are of the present, and the prior is for the first time"
        )
    if not actions.has_arms:
        return Result.unchecked("a continuum has no arm whose chance of being best could change")
    if actions.items > MOST_IN_A_TABLE:
        return Result.unchecked(_TOO_MANY)
    return Result(*sensitivity(experiment.problem, outlook.many_draws(), actions, context, pulls))


def _spread(experiment: Experiment) -> tuple[list[str], str]:
    """The failures, and what to say if there are none. Sums that hide their pulls are among the quick checks too."""
    problem = experiment.problem
    if problem.traits.no_pull or not (problem.traits.can_draw or problem.traits.is_trial):
        return [], Result.unchecked("single pulls cannot be drawn from this model").message
    stream = experiment.stream(CHECKING, 2)
    if experiment.track.is_timeless:
        events = experiment.history.sample(CHECKED_ROWS, stream.rng)
    else:
        events = experiment.history.everything()
        if events.size and (weights := experiment.track.weights(events)) is not None:
            events = events.take(weights >= RECENT)
    is_sum = ~np.isnan(events.trials)
    pulls = Rows.joined([problem.observed, events.take(~is_sum).rows()])
    if not (pulls.size or is_sum.any()):
        return [], Result.unchecked("there are no recent data").message
    try:
        results = [
            None if problem.traits.is_trial else spread.of_pulls(experiment.posterior, pulls, stream),
            of_sums(experiment.posterior, events.take(is_sum), stream) if is_sum.any() else None,
        ]
    except ModelError:
        return [], Result.unchecked("some draws of the parameters give no outcomes").message
    if any(each is not None for each in results) or problem.traits.is_trial:
        is_told = events.forms is not None and any(each.check == "fit" for each in experiment.fit().findings)
        failures = (results[0] or []) + ([] if is_told else results[1] or [])
        return failures, "the model could have produced these outcomes"
    why = "these sums do not show the pulls' spread; that takes squares or several rows, and enough events"
    return [], Result.unchecked(
        why if is_sum.any() else "no arm has enough pulls to judge its spread"
    ).message
