"""Numbers and tables as text, for a terminal, a notebook or a page."""

import html
import math
import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

_LEFT = 'style="text-align:left; vertical-align:top"'
AS_TEXT = 'class="tex2jax_ignore mathjax_ignore"'
"""Or a notebook would set what lies between two dollar signs as mathematics."""


def number(value: float | None, error: float | None = None, digits: int = 4, missing: str = "none") -> str:
    """To so many significant digits, but with no exponent below 10¹². Any standard `error` follows, to two."""
    if value is None or math.isnan(value):
        return missing
    text = f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
    return f"{text} ± {number(error, digits=2)}" if error and error > 0 else text


def rounded(value: float, decimals: int, sign: str = "") -> str:
    return f"{value:{sign},.{decimals}f}".replace("-", "−") if math.isfinite(value) else "–"


def percentage(value: float, sign: str = "+") -> str:
    """A lift, or with no `sign` a share."""
    decimals = 2 if 0 < abs(value) < 0.001 and sign else 1
    return f"{rounded(100 * value, decimals, sign)}%" if math.isfinite(value) else "–"


def chance(value: float) -> str:
    """It is never rounded to a certainty."""
    if value > 0.999:
        return "over 99.9%"
    return "under 0.1%" if value < 0.001 else f"{value:.1%}"


def one_line(text: str) -> str:
    """A log's label may hold line breaks, or codes that a terminal would obey, or characters that XML forbids."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def text_table(rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """The others are aligned right. No cell is cut or wrapped, as `rich` would in a narrow window."""
    columns = []
    for position, cells in enumerate(zip(*(map(one_line, row) for row in rows), strict=True)):
        width = max(map(cell_len, cells))
        pad = str.ljust if position < text_columns else str.rjust
        columns.append([pad(cell, width - cell_len(cell) + len(cell)) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def html_row(name: str, *markup: str) -> str:
    cells = "".join(f"<td {_LEFT}>{each}</td>" for each in markup)
    return f"<tr><th {_LEFT}>{html.escape(name)}</th>{cells}</tr>"


def html_table(title: str, facts: Iterable[tuple[str, str]]) -> str:
    rows = "".join(html_row(name, html.escape(text)) for name, text in facts)
    return f"<div {AS_TEXT}><b>{html.escape(title)}</b><table>{rows}</table></div>"
