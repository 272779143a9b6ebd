"""The labels of arms and segments, and their positions."""

import datetime
import difflib
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesband.errors import DataError, ModelError


def composed(label: object) -> str:
    """A label's text, with "é" as one character even where it was typed as "e" and an accent."""
    return unicodedata.normalize("NFC", str(label))


def plain(label: Any) -> Hashable:
    """A label as a Python value, not a NumPy one."""
    if isinstance(label, np.datetime64):
        return pd.Timestamp(label)
    if isinstance(label, np.ndarray | list | tuple):
        return plain(label[()]) if getattr(label, "ndim", 1) == 0 else tuple(map(plain, label))  # type: ignore[call-overload]
    return label.item() if isinstance(label, np.generic) else label


def as_json(label: Hashable) -> Any:
    """A label in a stored setting, from which `Labels.named` finds it again."""
    return label if isinstance(label, str | int | float) else str(label)


def shown(label: Any) -> str:
    return f'"{label}"' if isinstance(label, str) else str(plain(label))


def stratum_text(label: Any) -> str:
    """The stratum 7 or 7.0 of a call is the stratum "7" of a file."""
    return f"{label:.15g}" if isinstance(label, float) else str(plain(label)).strip()


def listed(labels: Iterable, limit: int = 8) -> str:
    labels = list(labels)
    return ", ".join(map(shown, labels[:limit])) + (
        f" and {len(labels) - limit} more" * (len(labels) > limit)
    )


def is_sequence(value: Any) -> bool:
    """Whether a value holds many, and is not itself a text or a mapping."""
    if isinstance(value, pd.Categorical):  # np.iterable would first copy out every label.
        return True
    return np.iterable(value) and not isinstance(value, str | bytes | Mapping)


def as_pandas(value: Any) -> Any:
    """A DataArray of one or two axes as a Series or a DataFrame, if it has labels. Anything else is left as it is."""
    if not (isinstance(value, xr.DataArray) and value.ndim in (1, 2) and value.indexes):
        return value
    axes = [value.indexes.get(dim, pd.RangeIndex(size)) for dim, size in value.sizes.items()]
    return (pd.Series if value.ndim == 1 else pd.DataFrame)(value.to_numpy(), *axes)


def is_numbered(labels: Any) -> bool:
    """Whether labels are just 0, 1, 2 and so on, as pandas gives them by default."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(list(labels), tupleize_cols=False)
    return index.name is None and index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index)))


def folded(label: Any) -> str:
    """A label's text, less the differences of case and spacing."""
    return composed(label).strip().casefold()


def aligned(value: Any, *axes: Sequence | None) -> Any:
    """A Series, DataFrame or DataArray with its last axes in the order of these labels; or an error if it has others.

    An axis goes by position if either side is only numbered, and so does any value that has no labels.
    """
    value = as_pandas(value)
    if isinstance(value, xr.DataArray):
        for dim, wanted in zip(value.dims[::-1], axes[::-1], strict=False):
            if dim in value.indexes:
                value = value.isel({dim: _order(value.indexes[dim], wanted)})
        return value.to_numpy()
    if isinstance(value, pd.Series | pd.DataFrame):
        for axis, wanted in zip(range(value.ndim)[::-1], axes[::-1], strict=False):
            value = value.take(_order(value.axes[axis], wanted), axis=axis)
    return value


def _order(given: pd.Index, labels: Sequence | None) -> list[int]:
    wanted = [] if labels is None else list(map(plain, labels))
    positions = {label: position for position, label in enumerate(given)}
    if len(given) == len(positions) == len(wanted) and positions.keys() == set(wanted):
        return [positions[label] for label in wanted]
    texts, due = list(map(folded, given)), list(map(folded, wanted))
    # Unnamed integers that are not the model's labels are row numbers, such as a filter leaves.
    is_unlabelled = given.name is None and given.dtype.kind in "iu"
    says_nothing = is_numbered(given) or (
        (is_unlabelled or is_numbered(wanted)) and not set(texts) & set(due)
    )
    if texts == due or says_nothing or not wanted:
        return list(range(len(given)))
    raise DataError(
        f"values are labelled {listed(given)}, where {listed(wanted)} are needed; use those labels, in any order, or "
        "pass an array to go by position"
    )


class Labels:
    """Distinct labels in order. `noun` is what a message calls one of them."""

    def __init__(self, labels: Iterable, noun: str) -> None:
        self.values: tuple = tuple(map(plain, labels))
        self.noun = noun
        if any(pd.isna(label) is True for label in self.values):
            raise ModelError(f"one {noun} label is missing (None or NaN); give it a name")
        self.objects = np.fromiter(self.values, object, len(self.values))
        self.positions = {label: position for position, label in enumerate(self.values)}
        if len(self.positions) < len(self.values):
            twice = next(label for i, label in enumerate(self.values) if self.positions[label] != i)
            raise ModelError(f"the {noun} label {shown(twice)} occurs twice; give each its own")

    def __len__(self) -> int:
        return len(self.values)

    def find(self, label: Any) -> int | None:
        """A label's position, or None for anything else."""
        try:
            label = label.values if isinstance(label, xr.DataArray) else label
            return self.positions.get(label[()] if isinstance(label, np.ndarray) else label)
        except TypeError:
            return None

    def are_several(self, given: Any) -> bool:
        """Whether a user gave a sequence of labels, and not one label that is itself a tuple."""
        return self.find(given) is None and is_sequence(given)

    def position(self, label: Any, place: str = "") -> int:
        found = self.find(label)
        if found is None:
            texts = {str(each).casefold(): each for each in self.values}
            close = difflib.get_close_matches(str(label).casefold(), texts, n=1, cutoff=0.8)
            advice = f"did you mean {shown(texts[close[0]])}?" if close else f"use {listed(self.values)}"
            if any(composed(each) == composed(label) and str(each) != str(label) for each in self.values):
                advice = "the model encodes its accents differently, so apply unicodedata.normalize to both"
            raise DataError(f"unknown {self.noun} {shown(label)}{place}; {advice}")
        return found

    def named(self, label: Any, place: str) -> int:
        """The position of a label in a setting, which a file or a flag may give as text."""
        found = self.find(label)
        return int(self.locate([label], lambda _: place, as_text=True)[0]) if found is None else found

    def locate(self, labels: Any, place: Any, as_text: bool = False) -> np.ndarray:
        """The positions of many labels. `place` names a row; `as_text` also matches 1 with "1"."""
        if isinstance(labels, np.ndarray) and labels.ndim > 1:
            labels = [plain(label) for label in labels]
        try:
            series = labels if isinstance(labels, pd.Series) else pd.Series(labels, dtype=_dtype(labels))
            codes, distinct = _coded(series)
        except TypeError:
            codes = np.arange(len(labels))
            distinct = list(labels)
        texts = self._spellings() if as_text else {}
        found = [self.find(label) for label in distinct]
        for code, label in enumerate(distinct):
            if found[code] is None:
                found[code] = next((texts[text] for text in _spelled(label) if text in texts), None)
            if found[code] is None:
                self.position(label, f" ({place(int((codes == code).argmax()))})")
        return np.array(found, np.int64)[codes]

    def _spellings(self) -> dict[str, int]:
        """Positions by text. A label's own text comes before another's variant."""
        found = {text: position for position, label in enumerate(self.values) for text in _spelled(label)}
        return found | {composed(label): position for position, label in enumerate(self.values)}

    def index(self, name: str | None = None) -> pd.Index:
        """The labels as pandas and xarray take them, with tuples left whole."""
        kinds = {type(label) for label in self.values}
        is_numeric = kinds in ({int}, {float}, {bool}) or (
            kinds == {int, float} and max(map(abs, self.values)) < 2**53
        )
        return pd.Index(self.values, name=name, tupleize_cols=False, dtype=None if is_numeric else object)

    def storable(self) -> np.ndarray:
        """The labels as netCDF can hold them. Those that are not all numbers, all text or all times become text."""
        labels = self.index().to_numpy()
        if all(isinstance(label, pd.Timestamp) and label.tz is None for label in self.values):
            return pd.DatetimeIndex(labels).to_numpy()
        if labels.dtype != object:
            return labels
        texts = list(map(str, self.values))
        if len(set(texts)) < len(texts):  # As with 1 and "1".
            texts = list(map(repr, self.values))
        return np.array(texts, object)


def _spelled(label: Any) -> list[str]:
    """A label's text, and then the other ways in which a table writes a number or a date."""
    found = [composed(label)]
    if (
        isinstance(label, int | float)
        and not isinstance(label, bool)
        and abs(label) < 2**53
        and label % 1 == 0
    ):
        found += [f"{label:.0f}", f"{label:.1f}"]
    if isinstance(label, datetime.date):
        time = pd.Timestamp(label)
        found += [str(time), time.isoformat(), *[str(time.date())] * (time == time.normalize())]
    return found


def _dtype(labels: Any) -> Any:
    return None if hasattr(labels, "dtype") else object


def _coded(series: pd.Series) -> tuple[np.ndarray, Any]:
    """Each row's position among the distinct labels. A long log's column already holds both."""
    is_coded = series.dtype.name == "category" and not series.hasnans
    if is_coded and len(series.cat.categories) == len(pd.unique(series.array.codes)):
        return series.array.codes, series.cat.categories
    return pd.factorize(series, use_na_sentinel=False)
