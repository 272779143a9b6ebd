"""The options of `simulate`, as a trial takes them."""

from collections.abc import Mapping
from typing import Any, Literal

import xarray as xr

from bayesband.agent.agent import Agent
from bayesband.errors import BayesbandError
from bayesband.information.stopping import StoppingRule
from bayesband.limits import whole_number
from bayesband.model.bandit import Bandit
from bayesband.numerics.stream import root_seed
from bayesband.simulation.request import Simulation

_OF_THE_DESIGN = ("policy", "inference", "constraints", "batch_size", "delay", "rounds_per_step")
OF_THE_WORK = {"workers": None, "executor": None, "progressbar": True}
_IDLE = ("information", "record")  # A trial keeps no rounds, so these change nothing.


class Design:
    """All of a trial but its rule and its truth. Every simulation of it has one seed."""

    def __init__(self, start: Bandit | Agent, horizon: int, runs: int, options: dict[str, Any]) -> None:
        known = [*_OF_THE_DESIGN, "seed", *OF_THE_WORK]
        if unknown := [name for name in options if name not in (*known, *_IDLE)]:
            raise BayesbandError(f"a trial takes no {unknown[0]}=; its options are {', '.join(known)}")
        self.start = start
        self.horizon = horizon
        self.runs = whole_number("runs", runs, 2)
        self._settings = {name: options[name] for name in _OF_THE_DESIGN if name in options}
        self._settings |= {"seed": root_seed(options.get("seed")), "information": False, "record": 2}
        self._work: dict[str, Any] = {name: options.get(name, usual) for name, usual in OF_THE_WORK.items()}
        self._has_warned = False

    def simulation(
        self, rule: StoppingRule | None, truth: Any, name: str, wanted: Literal["estimates", "evidence"]
    ) -> Simulation:
        """`name` is what the user calls this truth."""
        if not isinstance(truth, Mapping | Bandit | None):
            advice = 'Scenarios each have a name too, as in {"null": {"p": [0.3, 0.3]}}'
            if wanted == "evidence":
                advice = "For several nulls, calibrate to each, and take the strictest rule"
            raise BayesbandError(
                f'{name} must be values by name such as {{"p": [0.3, 0.3]}}, a Bandit or None. {advice}'
            )
        try:
            return Simulation(
                self.start, self.horizon, self.runs, stop=rule, truth=truth, wanted=wanted, **self._settings
            )
        except BayesbandError as error:
            raise type(error)(str(error).replace("truth=", name)) from None

    def play(self, simulation: Simulation) -> xr.Dataset:
        if not self._has_warned:
            simulation.warn_of_the_start(self.start)
            self._has_warned = True
        return simulation.play_and_warn(self.runs, **self._work)
