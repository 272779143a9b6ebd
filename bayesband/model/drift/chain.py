"""The `drift=` of a `Bandit`, as a Markov chain on θ."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy.linalg

from bayesband.core.density import every_value
from bayesband.core.drift import Chain, GaussianStep
from bayesband.core.labels import listed
from bayesband.core.times import duration_text, read_duration
from bayesband.errors import LimitError, ModelError
from bayesband.graph.intervals import Intervals
from bayesband.graph.program import Layout, Program
from bayesband.graph.scoring import Guards
from bayesband.model.drift import steps
from bayesband.model.reading.parameters import Parameters, look_up

MOST_STATES = 1024
_MOST_REMEMBERED = 1024
MOST_STEPS = 100_000
"""In one gap, where each has to be simulated."""


def written_steps(model: Any, drift: Any, every: Any, as_plain: Callable) -> dict[str, Callable]:
    """By parameter, what `steps.written` keeps of each step. `as_plain` moves a step onto this model's variables."""
    if drift is not None and not isinstance(drift, Mapping):
        raise ModelError(f'drift= maps parameters to their steps, as in drift={{"mu": {steps.EXAMPLE}}}')
    if every is not None and not drift:
        raise ModelError("drift_every= says how long a step of drift= is, so give that too")
    known = {rv.name: rv for rv in model.root.free_RVs}
    found = {}
    for name, step in (drift or {}).items():
        variable = look_up(model, known, name)
        if variable is None:
            raise ModelError(
                f'drift= names "{name}", which is not one of the random variables {listed(known)}'
            )
        found[variable.name] = steps.written(step, variable, model.root.named_vars, as_plain)
    return found


class GraphDrift:
    """A `Drift`. No step may read the `forbidden` variables. `by_arm` names the arms' own parameters."""

    def __init__(
        self,
        written: Mapping[str, Callable],
        every: Any,
        parameters: Parameters,
        forbidden: Collection,
        by_arm: Callable[[], list[str]],
    ) -> None:
        if outcomes := [name for name in written if name not in parameters.symbols]:
            raise ModelError(f"drift= names the outcome {listed(outcomes)}; name the parameter behind it")
        self._parameters = parameters
        self._by_arm = by_arm
        self._steps: dict[str, steps.Step] = {
            name: written[name](name, parameters, forbidden) for name in sorted(written)
        }
        noises = [noise for step in self._steps.values() for noise in step.sources]
        if len(set(noises)) < len(noises):
            raise ModelError(
                "two steps of drift= share one random variable; make it a parameter with a step of its own"
            )
        self.every = None if every is None else read_duration("drift_every", every)
        self.fixed = [name for name in parameters.symbols if name not in written]
        self.moving = list(self._steps)
        self._repeated: dict[int, GaussianStep] = {}

    def advance(self, theta: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        if self.gaussian:
            return self.gaussian_over(steps).draw(theta, rng)
        if steps > 1 and (whole := self._as_one(steps)):
            return self._moved(whole, theta, rng)
        if steps > MOST_STEPS:
            raise LimitError(
                f"a gap of {steps:,} steps of drift is past the limit of {MOST_STEPS:,} for a drift that must be "
                "simulated step by step; check the times, or make a step longer with drift_every="
            )
        for _ in range(steps):
            theta = self._moved(self._steps, theta, rng)
        return theta

    def gaussian_over(self, steps: int) -> GaussianStep:
        """So many Gaussian steps as one."""
        assert self.gaussian
        if (found := self._repeated.get(steps)) is None:
            found = self.gaussian.repeated(steps)
            if found.is_entrywise and steps <= _MOST_REMEMBERED:
                self._repeated[steps] = found
        return found

    def draws_over(self, steps: int) -> int:
        return 1 if self.gaussian or self._as_one(steps) else steps

    def _as_one(self, count: int) -> dict[str, steps.Step] | None:
        whole = {name: found for name, step in self._steps.items() if (found := step.repeated(count))}
        return whole if len(whole) == len(self._steps) else None

    def _moved(self, by: Mapping[str, steps.Step], theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        moved = theta.copy(order="F")
        for name, step in by.items():
            moved[:, self._parameters.layout.spans[name]] = step.draw(theta, rng)
        return moved

    @cached_property
    def _is_entrywise(self) -> bool:
        return all(step.is_entrywise() for step in self._steps.values())

    @cached_property
    def gaussian(self) -> GaussianStep | None:
        size = self._parameters.size
        parts = []
        for name, span in self._parameters.layout.spans.items():
            count = span.stop - span.start
            if name in self._steps:
                parts.append(self._steps[name].gaussian(self._is_entrywise))
            elif self._is_entrywise:
                parts.append(GaussianStep(np.ones(count), np.zeros(count), np.zeros(count)))
            else:
                parts.append(
                    GaussianStep(np.eye(count, size, span.start), np.zeros(count), np.zeros((count, count)))
                )
        if not all(parts):
            return None
        factors, shifts, spreads = zip(*filter(None, parts), strict=True)
        spread = np.concatenate(spreads) if self._is_entrywise else scipy.linalg.block_diag(*spreads)
        return GaussianStep(np.concatenate(factors), np.concatenate(shifts), spread)

    @cached_property
    def entries_by_arm(self) -> list[np.ndarray] | None:
        layout = self._parameters.layout
        if not self._is_entrywise or set(self._by_arm()) != set(layout.shapes):
            return None
        entries = layout.named(np.arange(layout.size)).values()
        return list(np.hstack([each.reshape(len(each), -1) for each in entries]))

    @cached_property
    def chances(self) -> np.ndarray:
        chances = np.zeros(self._parameters.size)
        for name, step in self._steps.items():
            chances[self._parameters.layout.spans[name]] = step.chance
        return chances

    @cached_property
    def redraw_chances(self) -> np.ndarray | None:
        """The same, if every parameter is under `Redraw`."""
        return self.chances if self.chances.all() else None

    @cached_property
    def chain(self) -> Chain | None:
        """Every value of θ and the chance of each move, if there are few values and each step's chances are known."""
        parameters = self._parameters
        if parameters.support_size > MOST_STATES:
            return None
        later = Layout(parameters.layout.shapes)
        chances = [
            self._steps[name].chance_of(values)
            if name in self._steps
            else pt.eq(values, parameters.symbols[name]).all()
            for name, values in later.symbols.items()
        ]
        if any(each is None for each in chances):
            return None
        program = Program([parameters.layout, later], [Guards(Intervals({}))(pt.mul(1.0, *chances))])
        states = every_value(*parameters.whole_ranges)
        moves = np.nan_to_num([program(state[None], states)[0] for state in states])
        return Chain(states, moves / np.maximum(moves.sum(axis=1, keepdims=True), 1e-300))

    def outline(self) -> list:
        return [self.moving, None if self.every is None else duration_text(self.every)]

    def fingerprint(self, theta: np.ndarray) -> np.ndarray:
        return np.concatenate([step.fingerprint(theta) for step in self._steps.values()])
