"""Facts as a table, for a notebook."""

import html
from collections.abc import Iterable

_LEFT = 'style="text-align:left; vertical-align:top"'
AS_TEXT = 'class="tex2jax_ignore mathjax_ignore"'
"""Or a notebook would set what lies between two dollar signs as mathematics."""


def html_row(name: str, *markup: str) -> str:
    cells = "".join(f"<td {_LEFT}>{each}</td>" for each in markup)
    return f"<tr><th {_LEFT}>{html.escape(name)}</th>{cells}</tr>"


def html_table(title: str, facts: Iterable[tuple[str, str]]) -> str:
    rows = "".join(html_row(name, html.escape(text)) for name, text in facts)
    return f"<div {AS_TEXT}><b>{html.escape(title)}</b><table>{rows}</table></div>"
