"""From what a user passes to `update` to checked rows."""

from collections.abc import Callable, KeysView, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.actions import Actions
from bayesband.core.events import Events
from bayesband.core.labels import Labels, aligned, is_sequence, listed, shown
from bayesband.core.rows import Rows
from bayesband.errors import DataError, LimitError
from bayesband.limits import LARGEST_COUNT
from bayesband.model.contexts import Contexts
from bayesband.model.outcomes import Outcomes

Place = Callable[[int], str]


def check_possible(outcomes: Outcomes, rows: Rows, place: Place, error: type[Exception] = DataError) -> None:
    """Refuse an outcome that the model gives no chance at any parameters."""
    if not rows.size:
        return
    # Most models have the same limits on every arm, which saves gathering them for each row.
    low, high, whole = (each[:1] if (each == each[0]).all() else each[rows.arms] for each in outcomes.limits)
    values = rows.values
    valid = (values >= low) & (values <= high) & np.isfinite(values)
    if whole.any():
        valid &= ~whole | (values == np.floor(values))
    if valid.all():
        return
    row, entry = np.argwhere(~valid)[0]
    name = next(name for name, span in outcomes.entry.spans.items() if entry < span.stop)
    arm = rows.arms[row]
    value = values[row, entry]
    variable = outcomes.variables[name][arm if outcomes.by_arm else 0].name
    advice = "; if it is a count of successes, pass trials=" if outcomes.is_trial and value > 1 else ""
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


def _in_order_of(arms: Any, value: Any) -> Any:
    """A Series that is indexed by these very arms, as a groupby gives it, in their order."""
    if not (isinstance(value, pd.Series) and is_sequence(arms) and value.index.is_unique):
        return value
    if isinstance(arms, pd.Series) and len(arms) == len(value) and value.index.isin(arms.index).all():
        if not value.index.equals(arms.index):
            raise DataError(
                "the Series have one index in different orders; sort them alike, or pass arrays to pair them "
                "by position"
            )
        return value
    return aligned(value, [list(arms)]) if value.index.name or value.index.dtype.kind not in "iu" else value


class Reader:
    """Reads `update`'s arguments for one problem."""

    def __init__(self, outcomes: Outcomes, contexts: Contexts, actions: Actions) -> None:
        self._outcomes = outcomes
        self._contexts = contexts
        self._actions = actions
        self._arms: Labels = outcomes.arms

    def scalar_limits(self) -> dict[Any, tuple[int, float, float, bool]]:
        """If a round is one number: each arm's position, least and greatest outcome, and whether it is whole."""
        if not self._actions.is_one_pull or self._outcomes.entry.size > 1:
            return {}
        columns = (each[:, 0].tolist() for each in self._outcomes.limits)
        return dict(zip(self._arms.values, zip(range(len(self._arms)), *columns, strict=True), strict=True))

    def read(
        self,
        arm: Any,
        outcome: Any,
        trials: Any,
        context: Any,
        place: Place = "row {}".format,
        as_text: bool = False,
    ) -> Events:
        contexts, several = self._contexts.read(context, place, as_text)
        if self._actions.is_one_pull:
            if isinstance(arm, Set) and len(arm) > 1 and not isinstance(arm, KeysView):
                raise DataError("a set of arms has no order to pair with the outcomes; give a list")
            outcome = _in_order_of(arm, outcome)
            trials = _in_order_of(arm, trials)
            rounds, arms, values, many = self._pulls(arm, outcome, place, as_text)
            chosen = np.ones(len(arms), bool)
        else:
            if trials is not None:
                raise DataError(
                    f'trials= is for bandit feedback; give each round of "{self._actions.name}" feedback'
                )
            rounds, arms, chosen, values, many = self._rounds(arm, outcome, place)
        count = int(rounds[-1]) + 1 if len(rounds) else 0
        if several and len(contexts) != count:
            raise DataError(f"there are {len(contexts)} contexts for {count} rounds")
        contexts = contexts[rounds] if several else contexts.repeat(len(arms), axis=0)

        def row_place(row: int) -> str:
            return place(int(rounds[row])) if many else ""

        if trials is None:
            counts = np.full(len(arms), np.nan)
            check_possible(self._outcomes, Rows(arms, values, contexts, counts), row_place)
        else:
            counts = self._trials(trials, arms, values, row_place)
        return Events(rounds, arms, chosen, values, counts, contexts)

    def _trials(self, trials: Any, arms: np.ndarray, values: np.ndarray, place: Place) -> np.ndarray:
        if not self._outcomes.is_trial:
            raise DataError(
                f"trials= counts successes, but a pull of {listed(self._outcomes.channels)} is not one success "
                "or failure; give each pull's outcome"
            )
        counts = _numbers(trials, "trials", place)
        successes = values[:, 0]
        if counts.shape not in ((), arms.shape):
            raise DataError(f"there are {counts.size} values of trials= for {len(arms)} outcomes")
        counts = np.broadcast_to(counts, arms.shape)
        with np.errstate(invalid="ignore"):
            valid = (successes >= 0) & (successes <= counts) & (successes % 1 == 0) & (counts % 1 == 0)
        if not valid.all():
            row = int(valid.argmin())
            where = ", ".join(filter(None, [place(row), f"arm {shown(self._arms.values[arms[row]])}"]))
            raise DataError(
                f"{successes[row]:.15g} successes in {counts[row]:.15g} trials is impossible ({where}); "
                "both are whole numbers, and the outcome is at most trials="
            )
        if (counts > LARGEST_COUNT).any():
            raise LimitError(f"trials={counts.max():g} is past the largest count, 2^53")
        return counts

    def _values(self, outcome: Any, place: Place, lead: tuple[int, ...] | None) -> tuple[np.ndarray, tuple]:
        """Flat outcomes with a row for each, and their leading shape. `lead` is that shape, if it is known."""
        shapes = self._outcomes.entry.shapes
        by_name = isinstance(outcome, Mapping | pd.DataFrame)
        if isinstance(outcome, pd.Series) and len(shapes) > 1:
            outcome = outcome.to_dict()
            by_name = True
        if (by_name and set(outcome) != set(shapes)) or (not by_name and len(shapes) > 1):
            given = f", not {listed(outcome)}" if by_name else ""
            raise DataError(f"give the outcomes as a mapping with the names {listed(shapes)}{given}")
        columns = []
        for name, shape in shapes.items():
            array = _numbers(outcome[name] if by_name else outcome, "outcome", place)
            found = array.shape[: max(array.ndim - len(shape), 0)]
            if array.shape != found + shape or len(found) > 2:
                raise DataError(f'outcome "{name}" has shape {array.shape}, but a pull has shape {shape}')
            if lead is not None and found != lead:
                wanted, got = (" by ".join(map(str, each)) or "a single one" for each in (lead, found))
                raise DataError(f'the lengths differ: outcome "{name}" needs {wanted}, but has {got}')
            lead = found
            columns.append(array.reshape(-1, int(np.prod(shape))))
        assert lead is not None
        return (columns[0] if len(columns) == 1 else np.hstack(columns)), lead

    def _pulls(self, arm: Any, outcome: Any, place: Place, as_text: bool) -> tuple:
        several = self._arms.are_several(arm)
        if several and not (
            isinstance(arm, tuple) and isinstance(self._arms.values[0], tuple) and _flat(arm)
        ):
            arms = self._arms.locate(arm if hasattr(arm, "__getitem__") else list(arm), place, as_text)
            values, lead = self._values(outcome, place, arms.shape)
        else:
            position = self._arms.position(arm)
            values, lead = self._values(outcome, place, None)
            if len(lead) > 1:
                raise DataError(
                    f"the outcomes of one arm have one leading axis at most, not the shape {lead}"
                )
            arms = np.full(len(values), position)
        return np.arange(len(arms)), arms, values, bool(lead)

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
            if set(arms) == set(
                played
            ):  # A sequence of outcomes is in the order that the action was given in.
                arms = np.array(played)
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

    def _by_arm(self, seen: Any, arms: np.ndarray, place: Place, where: str) -> np.ndarray:
        if isinstance(seen, pd.Series):
            seen = seen.to_dict()
        if not isinstance(seen, Mapping) or (
            set(seen) == set(self._outcomes.channels) - set(self._arms.values)
        ):
            return self._values(seen, place, arms.shape)[0]
        given = {self._arms.position(label, where): value for label, value in seen.items()}
        if set(given) != set(arms):
            wanted = listed(self._arms.values[arm] for arm in arms)
            raise DataError(
                f"this round{where} shows the arms {wanted}, but the outcomes are of {listed(seen)}"
            )
        return np.vstack([self._values(given[arm], place, ())[0] for arm in arms])


def _flat(labels: tuple) -> bool:
    return not any(isinstance(each, tuple) for each in labels)
