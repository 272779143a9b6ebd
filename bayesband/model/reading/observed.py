"""What the model already knows: its observed= values and its Potentials."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.core.events import Events
from bayesband.core.labels import listed
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.graph.graphs import arguments, depends, value_of
from bayesband.model.reading.action import Action
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters


class ObservedData:
    """Observed outcomes other than NaN become `rows`, like any history. Other observed variables stay as `terms`."""

    def __init__(
        self,
        model: Any,
        action: Action | None,
        parameters: Parameters,
        contexts: Contexts,
        outcomes: Outcomes,
    ) -> None:
        copy = parameters.as_written
        self.values = {rv.name: value_of(copy(rv)) for rv in model.observed_RVs}
        self.potentials = {each.name: copy(each) for each in model.potentials}
        variables = outcomes.as_written
        self._outcomes = outcomes
        self._trials = {rv.name: self._count(copy.distribution(rv), parameters) for rv in outcomes.counted}

        self.no_pull = ""
        """Why a single pull has no meaning, if it has none."""
        sums = [name for name, trials in self._trials.items() if (trials != 1).any()]
        if sums and len(outcomes.channels) > 1:
            self.no_pull = (
                f'a single pull is undefined, because observed "{sums[0]}" sums up many trials beside '
                f"{listed(name for name in outcomes.channels if name != sums[0])}; to learn from pulls, write "
                "one visitor's outcome, as in pm.HurdleGamma"
            )
        observed = [rv for rv in variables if rv.name in self.values]
        self.pulls = np.zeros(len(outcomes.arms))
        self.rows = Rows.none(outcomes.entry.size, contexts.size)
        self.observations: Events | None = None
        """The observed outcomes as they were written, with a count of successes as one."""
        converted: list[Variable] = []
        if observed and (outcomes.by_arm or len(observed) == len(variables)):
            if self.no_pull:
                arms, _ = self._arms(action, self.values[sums[0]].size)
                np.add.at(self.pulls, arms, self._trials[sums[0]].ravel())
            elif (seen := self._as_observations(observed, action, contexts)) is not None:
                seen = seen._replace(chosen=contexts.are_pulls(seen.contexts))
                self.observations = seen
                self.rows = seen.rows()
                converted = observed
                self.pulls = np.bincount(seen.arms, seen.pulls * seen.chosen, len(outcomes.arms))
        rest = [rv for rv in model.observed_RVs if rv not in converted]
        self.terms = {rv.name: (copy.distribution(rv), self.values[rv.name]) for rv in rest}
        if gapped := [name for name, (_, values) in self.terms.items() if np.isnan(values).any()]:
            raise ModelError(
                f"the observed= values of {listed(gapped)} hold NaN, but are not single pulls or counts that could "
                "be left out; drop those entries from the model"
            )

    def _count(self, distribution: Variable, parameters: Parameters) -> np.ndarray:
        trials = arguments(distribution)[0]
        if depends(trials, parameters.symbols.values()):
            raise ModelError("an observed Binomial outcome needs known numbers of trials; n= is random here")
        return value_of(trials) * np.ones(
            distribution.type.shape if None not in distribution.type.shape else ()
        )

    def _arms(self, action: Action | None, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's arm, and the action's columns of its context."""
        count = len(self._outcomes.arms)
        if action is None:
            return np.tile(np.arange(count), size // count), np.empty((1, 0))
        if action.rows != size:
            raise ModelError(f"{action.name} has {action.rows} rows, but the outcome has {size}")
        return action.of_the_rows()

    def _as_observations(
        self, observed: list[Variable], action: Action | None, contexts: Contexts
    ) -> Events | None:
        outcomes = self._outcomes
        if outcomes.by_arm:
            position = {rv: arm for arm, rv in enumerate(next(iter(outcomes.variables.values())))}
            arms = np.concatenate([np.full(self.values[rv.name].size, position[rv]) for rv in observed])
            values = np.concatenate([self.values[rv.name].ravel() for rv in observed])[:, None]
            of_the_action = contexts.nothing
        else:
            spans = outcomes.entry.spans
            columns = [self.values[name].reshape(-1, span.stop - span.start) for name, span in spans.items()]
            if len({len(column) for column in columns}) > 1:
                return None
            values = np.hstack(columns)
            arms, of_the_action = self._arms(action, len(values))
        given = [np.reshape(data.get_value(), (len(of_the_action), -1)) for data in contexts.data.values()]
        rows = Rows.once(arms, values.astype(float), np.hstack([*given, of_the_action], dtype=float))
        if not np.isfinite(rows.contexts).all() and action:
            raise ModelError(f"the context {listed(contexts.data)} holds NaN or infinity; drop those rows")
        is_seen = ~np.isnan(rows.values).all(axis=1)
        if not self._trials or len(outcomes.channels) > 1:
            return Events.of_pulls(rows.take(is_seen))
        # Each entry's trials; NaN marks an outcome that is not a count.
        trials = np.concatenate(
            [
                np.broadcast_to(self._trials.get(rv.name, np.nan), self.values[rv.name].shape).ravel()
                for rv in observed
            ]
        )
        counts = trials >= 0
        successes = rows.values[:, 0]
        if (bad := counts & ((successes < 0) | (successes > trials))).any():
            row = int(bad.argmax())
            raise ModelError(
                f"observed= has {successes[row]:.0f} successes in {trials[row]:.0f} trials (entry {row})"
            )
        return Events.of_pulls(rows.take(is_seen), trials[is_seen])
