"""Where an experiment stands, as the command and the page both tell it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

from bayesband.agent.agent import Agent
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


class Readout(NamedTuple):
    summary: pd.DataFrame
    decision: Decision
    comparison: pd.DataFrame | None
    checks: pd.DataFrame

    @classmethod
    def of(cls, agent: Agent, request: Request) -> "Readout":
        rule, control, min_effect, ignore, *_ = request
        return cls(
            agent.summary(**request.at),
            agent.should_stop(rule, ignore=ignore, **request.at),
            None if control is None else agent.compare(control, min_effect=min_effect, **request.at),
            agent.checks(**request.at),
        )
