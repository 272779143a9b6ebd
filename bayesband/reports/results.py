"""Where an experiment stands, as the command and the page both tell it."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

from bayesband.agent.agent import Agent, standing_of
from bayesband.information.decision import Decision
from bayesband.information.stopping import StoppingRule


class Request(NamedTuple):
    """What is asked, in the arguments of `Agent.report`. With no `control`, there is no comparison."""

    rule: StoppingRule
    control: Hashable | None
    min_effect: float
    ignore: tuple[str, ...]
    among: Any
    context: Any = None
    average: Any = None

    @property
    def at(self) -> dict[str, Any]:
        return {"among": self.among, "context": self.context, "average": self.average}


class ExperimentResults(NamedTuple):
    summary: pd.DataFrame
    decision: Decision
    comparison: pd.DataFrame | None
    checks: pd.DataFrame

    @classmethod
    def of(cls, agent: Agent, request: Request) -> "ExperimentResults":
        rule, control, min_effect, ignore, *_ = request
        summary = agent.summary(**request.at)
        decision = standing_of(agent, rule, ignore, **request.at)
        if rule.closes_arms and decision.closed:
            summary = _without(decision.closed, summary, agent, request)
        return cls(
            summary,
            decision,
            None if control is None else agent.compare(control, min_effect=min_effect, **request.at),
            agent.checks(**request.at),
        )


def _without(closed: tuple, summary: pd.DataFrame, agent: Agent, request: Request) -> pd.DataFrame:
    """The arms that the rule has closed keep their rows, but have no share of what comes next."""
    is_open = [arm not in closed for arm in summary.index]
    among_the_open = {"prob_best": 0.0, "arm_regret": math.nan, "allocation": 0.0}
    summary = summary.assign(**among_the_open, open=is_open)
    if any(is_open):
        left = agent.summary(**request._replace(among=list(summary.index[is_open])).at)
        summary.loc[is_open, list(among_the_open)] = left[list(among_the_open)].to_numpy()
    return summary
