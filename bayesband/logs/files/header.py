"""Which of a file's first rows is its header, below any title or comments."""

from collections import Counter
from collections.abc import Callable

from bayesband.logs.values.numbers import TRUTHS, is_number

IsHeader = Callable[[str], bool]
"""Whether a cell is a familiar name for a column."""


def header_of(rows: dict[int, list[str]], is_header: IsHeader, least: int) -> tuple[int, int] | None:
    """The header's line, and how many familiar names it has. A table has at least `least` columns."""
    usual_width = max((width for width, _ in Counter(map(len, rows.values())).most_common(1)), default=0)
    distinct = {tuple(cell.lower() for cell in row) for row in rows.values()}
    occurrences = Counter((position, cell) for row in distinct for position, cell in enumerate(row))
    ranks = {}
    for line, row in rows.items():
        # A word that stands in other rows too is a value, as an arm "treatment" or an outcome "click" may be.
        known = sum(is_header(cell) and occurrences[at, cell.lower()] == 1 for at, cell in enumerate(row))
        filled = sum(map(bool, row))
        is_comment = row[0].startswith("#")
        below = rows.get(line + 1, [])
        # "No" and "yes" are names above other numbers, and values above each other.
        values = [cell for cell in row if cell.lower() not in TRUTHS or not below]
        values += [cell for cell, under in zip(row, below, strict=False) if under.lower() in TRUTHS]
        if known >= least or (filled >= 2 and not is_comment and not any(map(is_number, values))):
            ranks[line] = (max(known, 1), not is_comment, min(filled, usual_width), bool(below), -line)
    best = max(ranks, key=ranks.__getitem__, default=None)
    return None if best is None else (best, ranks[best][0])
