"""A column's cells as text. Each distinct cell is worked on once."""

import re

import numpy as np
import pandas as pd

PADDING = " \t\n\u00a0\u202f\u200b\ufeff"
MISSING = r"|na|n/a|n\.a\.|#n/a|<na>|nan|null|\(null\)|none|nil|missing|\\n|--?|[–—.?]"
"""The usual spellings of a number or a time that is not known."""


def distinct_text(column: pd.Series) -> tuple[pd.Series, np.ndarray | slice]:
    """A column's stripped texts, and the index that spreads them over the rows. Some may be in no row."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype("str").where(column.notna(), "").str.strip(PADDING), slice(None)
    # A missing cell has the code -1.
    cells = pd.Series([*column.cat.categories.astype("str"), ""], dtype="str")
    return cells.str.strip(PADDING), column.array.codes


def matches(column: pd.Series, pattern: str) -> np.ndarray:
    """A mask of the rows whose whole text, in lower case, fits the pattern."""
    if column.dtype.kind in "iufM":  # No pattern is for numbers or dates, and their text is slow to make.
        return column.isna().to_numpy() & bool(re.fullmatch(pattern, ""))
    cells, spread = distinct_text(column)
    fits = cells.str.lower().str.fullmatch(f"(?s:{pattern})").to_numpy(bool, copy=True)
    if not isinstance(spread, slice) and spread.min(initial=0) == 0:
        fits[-1] = False
    return fits[spread] if fits.any() else np.zeros(len(column), bool)


def are_blank(column: pd.Series) -> np.ndarray:
    return matches(column, MISSING)


def first_cells(column: pd.Series) -> list[str]:
    """Those that are filled, among enough to tell what a column holds."""
    return [cell for cell in column.head(200).dropna().astype("str").str.strip(PADDING) if cell]
