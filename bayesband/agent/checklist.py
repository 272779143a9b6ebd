"""The table of `Agent.checks`."""

import numpy as np
import pandas as pd

from bayesband.agent import diagnosis
from bayesband.agent.experiment import CHECKING, Experiment
from bayesband.agent.outlook import Outlook
from bayesband.core.actions import Actions
from bayesband.core.finding import Finding
from bayesband.diagnostics.conflict import conflict
from bayesband.diagnostics.sensitivity import sensitivity
from bayesband.diagnostics.table import as_table, not_checked
from bayesband.information.sampled.wide import MOST_IN_A_TABLE

_TOO_MANY = f"there are over {MOST_IN_A_TABLE:,} arms"


def checklist(
    experiment: Experiment, outlook: Outlook, actions: Actions, context: np.ndarray
) -> pd.DataFrame:
    assessment = outlook.best_assessment(actions, context)
    findings = outlook.findings(actions.open, context, assessment)
    findings += outlook.of_the_lead(int(assessment.chance_of_no_regret().argmax()), assessment, context)
    otherwise = {
        "inference": _of_the_method(experiment),
        "model": "no mean is beyond the reach of draws",
        "data": "nothing in how the data were read looks suspect",
        "fit": _of_the_fit(experiment),
        "time": _of_time(experiment, outlook),
    }
    results = {
        "prior": experiment.remembered("prior", None, lambda: _prior(experiment)),
        "sensitivity": _sensitivity(experiment, outlook, actions, context),
    }
    for check, result in results.items():
        if isinstance(result, Finding):
            findings.append(result)
        else:
            otherwise[check] = result
    return as_table(findings, otherwise)


def _of_the_method(experiment: Experiment) -> str:
    method = experiment.inference.method
    if experiment.half_life is not None:
        return f"{method} inference shows no sign of trouble, but discounting old events is a heuristic"
    if experiment.inference.exact:
        return f"the posterior is exact ({method})"
    return (
        f"the posterior is approximate ({method}), and the engine's own diagnostics show no sign of trouble"
    )


def _of_the_fit(experiment: Experiment) -> str:
    if diagnosis.of_the_fit(experiment) is None:
        return not_checked("there are no recent data, or single pulls cannot be drawn from this model")
    events = experiment.history.everything()
    if (
        events.hides_its_pulls.all()
        and events.squares is None
        and 0 < events.size == len(np.unique(events.cells()))
    ):
        return not_checked(
            "the means fit, but these sums do not show the spread; that takes squares or several rows"
        )
    return "the model could have produced these outcomes"


def _of_time(experiment: Experiment, outlook: Outlook) -> str:
    if outlook.adjustment:
        cause = diagnosis.confounding(experiment, outlook.judged).cause
        return f"{cause}, so the arms are compared within {outlook.strata}"
    if experiment.history.is_stratified:
        return "no change over time or between strata was found that would confound the comparison"
    return not_checked("the events have no times; give time= (--time) if the split changed on the way")


def _prior(experiment: Experiment) -> Finding | str:
    """A finding, or what to say if there is none."""
    problem = experiment.problem
    rows = diagnosis.discounted_rows(experiment)
    if problem.drift:
        return not_checked("under drift the prior is for the first time only")
    if problem.parameters.irregular or problem.observed_data.potentials:
        return not_checked("this prior cannot be drawn from")
    if len(problem.arms) > MOST_IN_A_TABLE:
        return not_checked(_TOO_MANY)
    if not (rows.size or problem.observed_data.terms):
        return not_checked("there are no data yet")
    commonest = rows._replace(arms=np.zeros_like(rows.arms), values=rows.values[:, :0]).distinct()
    context = (
        commonest.contexts[[commonest.weights.argmax()]] if rows.size else problem.traits.probe_contexts[:1]
    )
    own = rows.take((rows.contexts == context).all(axis=1))
    own = own.emptied() if experiment.history.hides_pulls and problem.reader.summing.logged else own
    found = conflict(problem, experiment.posterior, context, own, experiment.stream(CHECKING, 1))
    return found or "the data are within what the prior expects"


def _sensitivity(
    experiment: Experiment, outlook: Outlook, actions: Actions, context: np.ndarray
) -> Finding | str:
    if experiment.problem.drift:
        return not_checked("under drift the draws are of the present, and the prior is for the first time")
    if not actions.has_arms:
        return not_checked("a continuum has no arm whose chance of being best could change")
    if actions.items > MOST_IN_A_TABLE:
        return not_checked(_TOO_MANY)
    actions = outlook.allocate(actions, context).assessment.actions
    return sensitivity(experiment.problem, outlook.many_draws, actions, context, experiment.history.pulls())
