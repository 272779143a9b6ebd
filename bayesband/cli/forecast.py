"""What ``bayesband check`` simulates where the user does not say: the contexts, and the size."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesband.agent.agent import Agent, state_of
from bayesband.core.labels import listed
from bayesband.errors import BayesbandError
from bayesband.logs.events import read_contexts_for
from bayesband.logs.options import LogOptions
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.conjugacy import beta
from bayesband.posteriors.engines import choose_engine
from bayesband.simulation.request import Simulation
from bayesband.simulation.together.outcomes import are_listed
from bayesband.sources import load_contexts

FULL_SIZE = 1000, 250
_WIDE, _VERY_WIDE, _WIDEST = 20, 35, 70  # Arms or parameters.
_MOST_VISITORS = 100_000


def contexts_for(
    start: Bandit | Agent,
    model: str,
    arguments: Mapping[str, Any],
    path: Path | None,
    reading: LogOptions,
) -> Any:
    """A file's contexts; or else the log's; or else those that the model makes up."""
    problem = problem_of(start.bandit if isinstance(start, Agent) else start)
    if path:
        return read_contexts_for(problem, path, reading.decimal, reading.encoding)
    if not problem.round_contexts.data:
        return None
    if isinstance(start, Agent) and state_of(start).history.rounds:
        seen = state_of(start).history.everything()
        # A row of counts stands for as many visitors as it has trials.
        if (seen.pulls != 1).any() and seen.pulls.sum() > 0:
            counts = seen.pulls * min(1, _MOST_VISITORS / seen.pulls.sum())
            seen = seen._replace(contexts=seen.contexts.repeat(np.ceil(counts).astype(int), axis=0))
        return pd.DataFrame(problem.contexts.columns(seen.contexts))
    if (made := load_contexts(model, arguments)) is None:
        raise BayesbandError(
            f'model "{model}" takes the context {listed(problem.round_contexts.data)}; '
            "pass --contexts or --log, or define contexts() in its file"
        )
    return made


def usual_size(start: Bandit | Agent, request: Mapping[str, Any]) -> tuple[int, int]:
    """A horizon and a number of runs that take a minute at most. They never depend on the machine."""
    problem = problem_of(start.bandit if isinstance(start, Agent) else start)
    inference = choose_engine(problem, request["inference"])[1]
    information = request["information"]
    if inference.method == "conjugate" and Simulation(start, FULL_SIZE[0], 1, **request).is_compiled:
        # Other families' gains need an integral over the outcome, or draws, at every round.
        quick = problem.conjugacy.blocks[0].family == beta.NAME and not problem.traits.has_contexts
        return FULL_SIZE if quick or not (information or request["policy"] == "ids") else (200, 100)
    is_custom = inference.method in ("quadrature", "smc")
    width = max(len(problem.arms), problem.density.size) if is_custom else 0
    if is_custom and width <= _WIDEST and Simulation(start, FULL_SIZE[0], 1, **request).plays_together:
        simulates_outcomes_each_round = (
            problem.traits.has_contexts and information and not are_listed(problem)
        )
        if simulates_outcomes_each_round or width > _VERY_WIDE:
            return 100, 50
        if problem.traits.has_contexts or width > _WIDE:
            return 250, 100
        # Counts are summed, and any other pulls are scored one by one.
        return FULL_SIZE if problem.traits.least_counts is not None else (500, 200)
    if inference.exact and inference.method != "quadrature":
        return (100, 50) if information else (500, 100)
    return (50, 20) if information else (200, 20)
