"""From a template and figures to one file. Every value is escaped, so users' text stays text."""

import base64
import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd

from bayesband.formatting import chance, number, percentage
from bayesband.storage.paths import atomic

# Text stays text in an SVG, and the same figure gives the same bytes.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "bayesband"}


def _number(value: Any, error: Any = None) -> str:
    return number(None if pd.isna(value) else value, None if pd.isna(error) else error, missing="–")


def _embedded(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


@contextlib.contextmanager
def saving_figures() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # A page uses the reader's fonts, which have the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def write_page(template: str, path: str | os.PathLike, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesband.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "embedded": _embedded,
        "answer": lambda value: "–" if pd.isna(value) else "yes" if value else "no",
    }
    environment.globals |= {"percentage": percentage, "chance": chance}
    page = environment.get_template(template).render(**values)
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
