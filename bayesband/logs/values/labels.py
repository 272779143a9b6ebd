"""A column's cells as labels or ids."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.labels import composed, folded, listed, stratum_text
from bayesband.errors import DataError
from bayesband.logs.values.cells import are_blank, distinct_text, matches

NO_LABEL = r"\(?(null|none|nan|not set|undefined)\)?|\((blank|empty)\)|#?n/a|<na>|\\n|#[a-z/0]+[!?]"
"""What programs write for a label that is missing. "NA" may be North America."""
CUT_DIGITS = r"\d([.,]\d+)?e\+[1-9]\d"
# Marks, and Cyrillic and Greek letters, that print as these ASCII ones do.
_TWINS = str.maketrans("‘’“”‐‑–—−аеорсхувкмнтαβεικμνορτχ", "''\"\"-----aeopcxybkmhtabeikmnoptx")


def as_written(column: pd.Series) -> pd.Categorical:
    """The labels that occur, in order of first appearance, and missing where blank. Text is stripped."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _renamed(column.array.codes, list(as_written(pd.Series(column.cat.categories))))
    if pd.api.types.is_string_dtype(column):
        column = distinct_text(column)[0].replace("", None)
    elif column.dtype == object:  # Parquet returns tuples as arrays.
        column = column.map(lambda cell: tuple(cell) if isinstance(cell, list | np.ndarray) else cell)
        column = column.mask(matches(column, ""))
    codes, names = column.array.factorize()
    return pd.Categorical.from_codes(codes, pd.Index(names, tupleize_cols=False), validate=False)


def _renamed(codes: np.ndarray, names: Any) -> pd.Categorical:
    """Each code's row takes that one of the `names`, which may repeat or be missing."""
    present = pd.unique(codes)
    present = present[present >= 0]
    ranks, distinct = pd.factorize(pd.Index(names, object, tupleize_cols=False)[present])
    new = np.full(len(names) + 1, -1, np.min_scalar_type(-len(names) - 1))
    new[present] = ranks
    return pd.Categorical.from_codes(new[codes], distinct, validate=False)


def spaced(label: object) -> str:
    """A label's text, with every kind of space alike, and each accent encoded in one way."""
    return " ".join(composed(label).split())


def appearance(label: object) -> str:
    """A text that labels share if a reader would take them for one."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    # A word that is wholly in another script means something else, unless it is one capital letter.
    if re.search("[a-z]", text) or (len(text) == 1 and str(label).isupper()):
        text = text.translate(_TWINS)
    return re.sub(r"(?<=\d)\.0$", "", " ".join(text.split()).rstrip(" .,;:")) or text


def merged(labels: pd.Categorical, own: Sequence, key: Callable[[object], str]) -> pd.Categorical:
    """Labels with one `key` become the model's `own`, or else the first of them. A `NO_LABEL` becomes missing."""
    exact = set(map(str, own))
    firsts = {key(label): label for label in reversed(own)}
    names = []
    for name in labels.categories:
        if str(name) not in exact:
            is_missing = re.fullmatch(NO_LABEL, str(name).lower())
            name = None if is_missing else firsts.setdefault(key(name), name)
        names.append(name)
    return labels if names == list(labels.categories) else _renamed(labels.codes, names)


def look_alikes(labels: pd.Categorical) -> tuple | None:
    """The first two that a reader would take for one."""
    firsts: dict[str, object] = {}
    pairs = ((firsts.setdefault(appearance(label), label), label) for label in labels.categories)
    return next(((first, label) for first, label in pairs if first != label), None)


def successes(column: pd.Series, wanted: list) -> np.ndarray:
    """1 for one of these labels, in any letter case; 0 for any other; and NaN for a blank."""
    found = as_written(column)
    is_success = found.categories.map(spaced).map(folded).isin([folded(spaced(each)) for each in wanted])
    if len(is_success) > 1 and not is_success.any():
        raise DataError(f'"{column.name}" has no label {listed(wanted)}; it has {listed(found.categories)}')
    return np.append(is_success, np.nan)[found.codes]


def are_distinct(column: pd.Series) -> bool:
    """Integers are many times quicker to compare than their text."""
    with contextlib.suppress(ValueError, TypeError):
        return bool(np.diff(np.sort(column.astype("int64[pyarrow]").to_numpy(np.int64))).all())
    return column.is_unique


def require_all_digits(column: pd.Series, place: Callable[[int], str]) -> None:
    if (is_cut := matches(column, CUT_DIGITS)).any():
        row = int(is_cut.argmax())
        cause = f'"{column.iloc[row]}" in column "{column.name}" ({place(row)}) has lost digits'
        raise DataError(f"{cause}, as when a spreadsheet takes an id for a number; export it as text")


def ids_of(column: pd.Series) -> np.ndarray:
    """A file's ids are text, so that 007 is not 7. A blank is the empty text."""
    if column.dtype.kind in "iuf" or not pd.api.types.is_string_dtype(column):
        values = column.to_numpy(object, na_value="")
    else:
        cells, spread = distinct_text(column)
        # pandas writes 101.0 for 101 once any id is blank.
        values = cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True).to_numpy(object)[spread]
    return np.where(are_blank(column), "", values)


def text_of(label: object) -> str:
    return spaced(stratum_text(label)).removesuffix(" 00:00:00")


def texts_of(labels: pd.Categorical) -> np.ndarray:
    """Each row's label as text, which is empty for a blank."""
    return np.array([*map(text_of, labels.categories), ""], object)[labels.codes]


def groups(columns: Sequence[np.ndarray], sort: bool = False) -> np.ndarray:
    """A number from 0 for each row, shared by the rows that agree in every column."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), sort=sort, dropna=False).ngroup().to_numpy()
