"""Bayesian bandits declared as PyMC models, with information ratios and regret bounds."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesband.errors import (
    BayesbandError,
    DatabaseError,
    DataError,
    DataWarning,
    InferenceWarning,
    LimitError,
    ModelError,
    ModelWarning,
)

__version__ = "0.3.0.dev0"

if TYPE_CHECKING:
    from bayesband import gallery, plots
    from bayesband.actions.ball import Ball
    from bayesband.actions.paths import Paths
    from bayesband.agent.agent import Agent
    from bayesband.bounds.check import check_bound
    from bayesband.bounds.report import BoundReport
    from bayesband.core.policy import Policy
    from bayesband.information.belief import Belief
    from bayesband.information.dataset import estimate_information
    from bayesband.information.decision import Decision
    from bayesband.information.stopping import StoppingRule
    from bayesband.model.bandit import Bandit
    from bayesband.model.drift.steps import Redraw
    from bayesband.policies.baselines import KLUCB, UCB1, EpsilonGreedy
    from bayesband.policies.floor import Floor
    from bayesband.policies.top_two import TopTwo
    from bayesband.posteriors.engines import ADVI, NUTS, SMC, Laplace
    from bayesband.simulation.simulate import simulate
    from bayesband.studies import run_study

# PyMC, Numba and Matplotlib take seconds to import, so each name is loaded on first use.
_HOMES = {
    "ADVI": "posteriors.engines",
    "Agent": "agent.agent",
    "Ball": "actions.ball",
    "Bandit": "model.bandit",
    "Belief": "information.belief",
    "BoundReport": "bounds.report",
    "Decision": "information.decision",
    "EpsilonGreedy": "policies.baselines",
    "Floor": "policies.floor",
    "KLUCB": "policies.baselines",
    "Laplace": "posteriors.engines",
    "NUTS": "posteriors.engines",
    "Paths": "actions.paths",
    "Policy": "core.policy",
    "Redraw": "model.drift.steps",
    "SMC": "posteriors.engines",
    "StoppingRule": "information.stopping",
    "TopTwo": "policies.top_two",
    "UCB1": "policies.baselines",
    "check_bound": "bounds.check",
    "estimate_information": "information.dataset",
    "run_study": "studies",
    "simulate": "simulation.simulate",
}

__all__ = [
    "ADVI",
    "KLUCB",
    "NUTS",
    "SMC",
    "UCB1",
    "Agent",
    "Ball",
    "Bandit",
    "BayesbandError",
    "Belief",
    "BoundReport",
    "DataError",
    "DataWarning",
    "DatabaseError",
    "Decision",
    "EpsilonGreedy",
    "Floor",
    "InferenceWarning",
    "Laplace",
    "LimitError",
    "ModelError",
    "ModelWarning",
    "Paths",
    "Policy",
    "Redraw",
    "StoppingRule",
    "TopTwo",
    "check_bound",
    "estimate_information",
    "gallery",
    "plots",
    "run_study",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"bayesband.{_HOMES[name]}"), name)
        return globals()[name]
    if name in __all__:
        return importlib.import_module(f"bayesband.{name}")
    raise AttributeError(f"module 'bayesband' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
