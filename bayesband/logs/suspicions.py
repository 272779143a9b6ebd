"""What is suspect in a log that can still be read. Each function gives a finding, or None."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.finding import Finding
from bayesband.logs.cells import labels_as_written

_DESIGN_EFFECT = 1.1
# Marks, and Cyrillic and Greek letters, that print as these ASCII ones do.
_TWINS = str.maketrans("‘’“”‐‑–—−аеорсхувкмнтαβεικμνορτχ", "''\"\"-----aeopcxybkmhtabeikmnoptx")


def _appearance(label: object) -> str:
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    text = "".join(each for each in text if unicodedata.category(each) != "Cf")
    # A word that is wholly in another script means something else, unless it is one capital letter.
    if re.search("[a-z]", text) or (len(text) == 1 and str(label).isupper()):
        text = text.translate(_TWINS)
    return re.sub(r"(?<=\d)\.0$", "", " ".join(text.split()).rstrip(" .,;:")) or text


def look_alikes(column: str, labels: pd.Categorical, place: Callable[[int], str]) -> Finding | None:
    """Labels that a reader would take for one."""
    first_of: dict[str, object] = {}
    for label in labels.categories:
        first = first_of.setdefault(_appearance(label), label)
        if first != label:
            places = [place(int((labels == each).argmax())) for each in (first, label)]
            message = (
                f'labels {first!a} ({places[0]}) and {label!a} ({places[1]}) in column "{column}" look alike, but '
                "count as different; if they are the same, spell them alike"
            )
            return Finding("data", f"labels in {column}", message)
    return None


def repeated_id(ids: pd.Series, arms: pd.Categorical, place: Callable[[int], str]) -> Finding | None:
    """Rows of one user, or of one event, are not independent pulls.

    If an id's c rows all have one outcome, they multiply the variance by Σc²/Σc (Kish, 1965). A little of that is no
    reason to hold a verdict back.
    """
    codes, distinct = labels_as_written(ids)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    only_names_the_arm = len(distinct) <= len(arms.categories) and str(ids.name).casefold() == "id"
    if counts.max() < 2 or only_names_the_arm:
        return None
    first = int((codes == counts.argmax()).argmax())
    message = (
        f'"{ids.name}" repeats: {distinct[counts.argmax()]} is there {counts.max():,} times, first on {place(first)}, '
        f"and {np.maximum(counts - 1, 0).sum():,} of {len(ids):,} rows repeat an earlier id. Each row counts as an "
        f'independent pull, so remove any duplicates, or keep the last row for each id with id="{ids.name}" and '
        'seen="replace" (--id, --seen replace)'
    )
    return Finding(
        "data", f"ids in {ids.name}", message, bool(counts @ counts > _DESIGN_EFFECT * counts.sum())
    )


def other_time(named: pd.Series, other: pd.Series) -> Finding:
    message = (
        f'column "{other.name}" also says when a row was played, so "{named.name}" alone may match other counts than '
        'are meant; name both, as in time=["date", "hour"] (--time twice)'
    )
    return Finding("data", "another time", message, undermines=False)
