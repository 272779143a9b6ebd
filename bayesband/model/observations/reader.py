"""From what a user passes to `update` to checked rows."""

import copy
import math
from collections.abc import KeysView, Mapping, Set, Sized
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.actions.arms import Arms
from bayesband.core.actions import Actions
from bayesband.core.events import Events
from bayesband.core.labels import Labels, aligned, as_pandas, is_sequence, listed, shown
from bayesband.core.rows import Rows
from bayesband.core.sums import HURDLE
from bayesband.errors import DataError
from bayesband.model.observations.pairing import Pairing, require_one_order
from bayesband.model.observations.summing import Place, Summing
from bayesband.model.reading.action import Action, OpenAction
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters


class Summed(NamedTuple):
    """The arguments of `update` that make its outcomes totals."""

    trials: Any = None
    squares: Any = None
    conversions: Any = None


def check_possible(outcomes: Outcomes, rows: Rows, place: Place, error: type[Exception] = DataError) -> None:
    """Refuse an outcome that the model gives no chance at any parameters."""
    if not rows.size:
        return
    # Most models have the same limits on every arm, which saves gathering them for each row.
    arms = slice(1) if outcomes.share_their_limits else rows.arms
    low, high, whole = (each[arms] for each in outcomes.limits)
    values = rows.values
    valid = (values >= low) & (values <= high) & np.isfinite(values)
    if whole.any():
        valid &= ~whole | (values == np.floor(values))
    if valid.all() or (valid := valid | outcomes.unseen(values)).all():
        return
    row, entry = np.argwhere(~valid)[0]
    name = next(name for name, span in outcomes.entry.spans.items() if entry < span.stop)
    arm = rows.arms[row]
    value = values[row, entry]
    variable = outcomes.variables[name][arm if outcomes.by_arm else 0].name
    advice = (
        "; if it is a count of successes, pass trials= (--trials)" if outcomes.is_trial and value > 1 else ""
    )
    advice = "; leave out a pull whose outcome is not known yet" if np.isnan(value) else advice
    where = ", ".join(filter(None, [place(int(row)), f"arm {shown(outcomes.arms.values[arm])}"]))
    raise error(
        f'outcome {value:.15g} is impossible for {outcomes.kind(name, arm)} variable "{variable}" ({where}){advice}'
    )


def _numbers(value: Any, what: str, place: Place) -> np.ndarray:
    try:
        if np.ma.isMaskedArray(value):
            value = np.ma.filled(value.astype(float), np.nan)
        array = value.to_numpy(na_value=np.nan) if isinstance(value, pd.Series) and value.hasnans else value
        array = np.asarray(array.tolist() if getattr(array, "dtype", None) == "O" else array)
        if array.dtype.kind in "biufO" and not (array.dtype.kind == "O" and _holds_text(array)):
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    for row, entry in enumerate(value if np.iterable(value) and not isinstance(value, str | Mapping) else []):
        if isinstance(entry, str) or entry is pd.NA:
            raise DataError(f"{what} {shown(entry)} ({place(row)}) is not a number")
    raise DataError(f"{what} must be a number or an array of numbers, not {str(value)[:60]!r}")


def _holds_text(array: np.ndarray) -> bool:
    return any(isinstance(entry, str) for entry in array.flat)


def _is_blank(value: Any) -> bool:
    return value is None or value is pd.NA


def _each_of(value: Any) -> list:
    return list(value.values()) if isinstance(value, Mapping) and value else [value]


class Reader:
    """Reads `update`'s arguments for one problem."""

    def __init__(
        self,
        outcomes: Outcomes,
        contexts: Contexts,
        actions: Actions,
        action: Action | None,
        parameters: Parameters,
    ) -> None:
        self._parameters = parameters
        self._outcomes = outcomes
        self._contexts = contexts
        self._actions = actions
        self._action = action if isinstance(action, OpenAction) else None
        self._arms: Labels = outcomes.arms

    @cached_property
    def summing(self) -> Summing:
        return Summing(self._outcomes, self._parameters)

    def scalar_limits(self) -> dict[Any, tuple[int, float, float, bool]]:
        """If a round is one number: each arm's position, least and greatest outcome, and whether it is whole."""
        response = self._outcomes.response
        is_ambiguous = response and response.columns and not response.takes_numbers
        if not self._actions.is_one_pull or self._outcomes.entry.size > 1 or is_ambiguous:
            return {}
        columns = (each[:, 0].tolist() for each in self._outcomes.limits)
        return dict(zip(self._arms.values, zip(range(len(self._arms)), *columns, strict=True), strict=True))

    def read(
        self,
        arm: Any,
        outcome: Any,
        summed: Summed,
        context: Any,
        place: Place = "row {}".format,
        as_text: bool = False,
    ) -> Events:
        if summed.trials is None and not (summed.squares is None and summed.conversions is None):
            raise DataError("squares= and conversions= go with totals; pass their trials= too")
        contexts, several = self._contexts.read(context, place, as_text)
        of_the_action = None
        if self._actions.is_one_pull:
            outcome = self._unwrapped(arm, outcome)
            if isinstance(arm, Set) and len(arm) > 1 and not isinstance(arm, KeysView):
                raise DataError("a set of arms has no order to pair with the outcomes; give a list")
            pairing = Pairing(arm, self._arms, is_by_arm=summed.trials is not None)
            outcome = self._paired(pairing, outcome)
            if summed.trials is not None:
                summed = Summed(*(self._paired(pairing, each) for each in summed))
            require_one_order(arm, context, *pairing.by_position)
            arms, several_arms, of_the_action = self._arms_of(arm, place, as_text)
            rounds, arms, values, many = self._pulls(arms, several_arms, outcome, place)
            chosen = np.ones(len(arms), bool)
        else:
            if summed.trials is not None:
                raise DataError(
                    f'trials= is for bandit feedback; give each round of "{self._actions.name}" feedback'
                )
            rounds, arms, chosen, values, many = self._rounds(arm, outcome, place)
            if many:
                require_one_order(arm, context, outcome)
        count = int(rounds[-1]) + 1 if len(rounds) else 0
        if several and len(contexts) != count:
            raise DataError(f"there are {len(contexts)} contexts for {count} rounds")
        contexts = contexts[rounds] if several else contexts.repeat(len(arms), axis=0)
        if of_the_action is not None:
            contexts[:, self._contexts.own_size :] = of_the_action
            chosen = self._contexts.are_pulls(contexts)

        def row_place(row: int) -> str:
            return place(int(rounds[row])) if many else ""

        events = Events(rounds, arms, chosen, values, np.broadcast_to(np.nan, len(arms)), contexts)
        if summed.trials is not None:
            return self._summed(events, summed, place, row_place)
        check_possible(self._outcomes, Rows(arms, values, contexts, events.trials), row_place)
        return events

    def read_rows(
        self, arm: Any, outcome: Any, summed: Summed, context: Any, place: Place, as_text: bool
    ) -> Events:
        """A log's rows, each as a pull of its own."""
        singly = copy.copy(self)
        singly._actions = Arms(len(self._arms))
        return singly.read(arm, outcome, summed, context, place, as_text)

    def _unwrapped(self, arm: Any, outcome: Any) -> Any:
        """An outcome that is given under its own arm, as for a graph with no edges."""
        is_by_arm = isinstance(outcome, Mapping) and len(outcome) == 1 and self._arms.find(arm) is not None
        return (
            outcome[arm] if is_by_arm and arm in outcome and arm not in self._outcomes.channels else outcome
        )

    def _paired(self, pairing: Pairing, value: Any) -> Any:
        """Outcomes or their sums, bare or by name, with a row for each pull."""
        shapes = self._outcomes.entry.shapes
        value = as_pandas(value) if getattr(value, "ndim", 0) == 1 else value
        if isinstance(value, pd.Series) and len(shapes) > 1 and set(value.index) <= set(shapes):
            return value.to_dict()
        if isinstance(value, Mapping):
            return {name: pairing(each, len(shapes.get(name, ()))) for name, each in value.items()}
        return pairing(value, len(next(iter(shapes.values()))) if len(shapes) == 1 else 0)

    def _summed(self, events: Events, given: Summed, place: Place, row_place: Place) -> Events:
        def column(what: str, value: Any) -> np.ndarray:
            found = _numbers(value, what, place)
            if found.shape not in ((), events.arms.shape):
                raise DataError(f"there are {found.size} values of {what}= for {events.size} outcomes")
            return np.broadcast_to(found, events.arms.shape)

        def table(what: str, value: Any, is_needed: np.ndarray) -> np.ndarray | None:
            if value is None:
                return None
            by_name = self._by_outcome(what, value, is_needed.any(axis=0))
            return np.column_stack([column(what, by_name.get(name, np.nan)) for name in self.summing.names])

        self.summing.require_sufficient()
        trials = [column("trials", each) for each in _each_of(given.trials)]
        if any((each != trials[0]).any() for each in trials[1:]):
            raise DataError(
                "the outcomes of one row have the same trials. For an amount that only conversions have, write one "
                "outcome such as pm.HurdleGamma, and pass conversions=; or give each outcome in a call of its own"
            )
        events = events._replace(
            trials=trials[0],
            squares=table("squares", given.squares, self.summing.needs_squares),
            conversions=table("conversions", given.conversions, self.summing.forms >= HURDLE),
        )
        return self.summing.checked(events, row_place)

    def _by_outcome(self, what: str, value: Any, is_needed: np.ndarray) -> Mapping[str, Any]:
        """A bare value is for the only outcome, or for the only one that needs it."""
        names = self.summing.names
        if isinstance(value, Mapping | pd.DataFrame) and set(value) <= set(names):
            return value
        if not isinstance(value, Mapping | pd.DataFrame) and (len(names) == 1 or is_needed.sum() == 1):
            return {names[is_needed.argmax()]: value}
        raise DataError(f"give {what}= as a mapping with some of the names {listed(names)}")

    def _values(self, outcome: Any, place: Place, lead: tuple[int, ...] | None) -> tuple[np.ndarray, tuple]:
        """Flat outcomes with a row for each, and their leading shape. `lead` is that shape, if it is known."""
        shapes = self._outcomes.entry.shapes
        by_name = isinstance(outcome, Mapping | pd.DataFrame)
        if isinstance(outcome, pd.Series) and len(shapes) > 1:
            outcome = outcome.to_dict()
            by_name = True
        if (by_name and not (len(set(outcome)) and set(outcome) <= set(shapes))) or (
            not by_name and len(shapes) > 1
        ):
            others = f", not {listed(outcome)}" if by_name else ""
            raise DataError(f"give the outcomes as a mapping with the names {listed(shapes)}{others}")
        columns = {}
        for name, shape in shapes.items():
            if by_name and (name not in outcome or (len(shapes) > 1 and _is_blank(outcome[name]))):
                continue
            given = outcome[name] if by_name else outcome
            if shape and getattr(given, "dtype", None) != "O":
                given = aligned(given, *self._outcomes.entry_labels[name])
            array = _numbers(given, "outcome", place)
            found = array.shape[: max(array.ndim - len(shape), 0)]
            if array.shape != found + shape or len(found) > 2:
                raise DataError(f'outcome "{name}" has shape {array.shape}, but a pull has shape {shape}')
            if lead is not None and found != lead:
                wanted, got = (" by ".join(map(str, each)) or "a single one" for each in (lead, found))
                raise DataError(f'the lengths differ: outcome "{name}" needs {wanted}, but has {got}')
            lead = found
            columns[name] = array.reshape(-1, math.prod(shape))
        lead = lead or ()
        if len(shapes) == 1:
            return columns[name], lead
        values = np.full((math.prod(lead), self._outcomes.entry.size), np.nan)
        for name, column in columns.items():
            values[:, self._outcomes.entry.spans[name]] = column
        return values, lead

    def _arms_of(self, arm: Any, place: Place, as_text: bool) -> tuple[np.ndarray, bool, np.ndarray | None]:
        """Their positions; whether they were given as several; and any columns for the action's values."""
        is_one_label = isinstance(arm, tuple) and isinstance(self._arms.values[0], tuple) and _flat(arm)
        try:
            if is_one_label or not self._arms.are_several(arm) or isinstance(arm, pd.DataFrame):
                return np.array([self._arms.position(arm)]), False, None
            arm = arm if hasattr(arm, "__getitem__") else list(arm)
            return self._arms.locate(arm, place, as_text), True, None
        except DataError:
            if not self._action:
                raise
        values, several = self._action.read([arm] if is_one_label else arm, place, as_text)
        arms, columns = self._action.located(values)
        return arms, several, columns

    def _pulls(self, arms: np.ndarray, several: bool, outcome: Any, place: Place) -> tuple:
        values, lead = self._values(outcome, place, arms.shape if several else None)
        if len(lead) > 1:
            raise DataError(f"the outcomes of one arm have one leading axis at most, not the shape {lead}")
        return np.arange(len(values)), arms if several else arms.repeat(len(values)), values, bool(lead)

    def _rounds(self, arm: Any, outcome: Any, place: Place) -> tuple:
        """Rounds that show several arms."""
        actions, many = self._actions.in_labels(arm, self._arms)
        outcomes = self._by_round(outcome, len(actions)) if many else [outcome]
        parts = [
            (np.empty(0, int), np.empty(0, int), np.empty(0, bool), np.empty((0, self._outcomes.entry.size)))
        ]
        for number, (labels, seen) in enumerate(zip(actions, outcomes, strict=True)):
            where = f" ({place(number)})" if many else ""
            played = [self._arms.position(label, where) for label in labels]
            action = self._actions.playing(played)
            if action is None:
                raise DataError(f"({listed(labels)}){where} is not one of the actions")
            arms = np.array(self._actions.revealed(action))
            # A sequence of outcomes is in the order that the action was given in.
            if set(arms) == set(played):
                arms = np.array(played)
            if self._actions.is_ordered:
                arms, values = self._up_to_a_success(seen, arms, place, where)
            else:
                values = self._by_arm(seen, arms, place, where)
            parts.append((np.full(len(arms), number), arms, np.isin(arms, played), values))
        return *map(np.concatenate, zip(*parts, strict=True)), many

    @staticmethod
    def _by_round(outcome: Any, count: int) -> list:
        """Several rounds' outcomes, from a sequence of rounds or from a mapping of sequences."""
        if isinstance(outcome, pd.DataFrame):
            outcome = outcome.to_dict("records")
        if isinstance(outcome, Mapping):
            columns = {key: Reader._by_round(value, count) for key, value in outcome.items()}
            return [{key: column[row] for key, column in columns.items()} for row in range(count)]
        if not is_sequence(outcome) or len(outcome) != count:
            raise DataError(
                f"the lengths differ: there are {count} actions, so give outcomes for {count} rounds"
            )
        return list(outcome)

    def _up_to_a_success(
        self, seen: Any, arms: np.ndarray, place: Place, where: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The top of a list that was seen, and its outcomes."""
        count = len(seen) if isinstance(seen, Sized) else 0
        rule = "a cascade shows its list from the top, up to and including the first success"
        if not 0 < count <= len(arms):
            raise DataError(f"{rule}; give the outcome of each of those items{where}, as a mapping")
        values = self._by_arm(seen, arms[:count], place, where)
        if self._actions.seen(values) < count:
            raise DataError(f"{rule}; leave out the items after it{where}, which were not seen")
        if count < len(arms) and not values.any():
            raise DataError(f"{rule}; with no success, give all {len(arms)} outcomes{where}")
        return arms[:count], values

    def _by_arm(self, seen: Any, arms: np.ndarray, place: Place, where: str) -> np.ndarray:
        seen = as_pandas(seen) if getattr(seen, "ndim", 0) == 1 else seen
        if isinstance(seen, pd.Series):
            if not seen.index.is_unique:
                raise DataError(f"the outcomes of one round{where} name an arm twice: {listed(seen.index)}")
            seen = seen.to_dict()
        if not isinstance(seen, Mapping) or (
            seen and set(seen) <= set(self._outcomes.channels) - set(self._arms.values)
        ):
            pairing = Pairing([self._arms.values[arm] for arm in arms], self._arms, is_by_arm=True)
            return self._values(self._paired(pairing, seen), place, arms.shape)[0]
        given = {self._arms.position(label, where): value for label, value in seen.items()}
        if set(given) != set(arms):
            wanted = listed(self._arms.values[arm] for arm in arms)
            raise DataError(
                f"this round{where} shows the arms {wanted}, but the outcomes are of {listed(seen)}"
            )
        return np.vstack([self._values(given[arm], place, ())[0] for arm in arms])


def _flat(labels: tuple) -> bool:
    return not any(isinstance(each, tuple) for each in labels)
