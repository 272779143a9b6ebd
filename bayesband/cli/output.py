"""Results to standard output, and everything else to standard error."""

import contextlib
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer
from rich.cells import cell_len


def tell(message: str) -> None:
    typer.echo(message, err=True)


def keeping_stdout_clean() -> contextlib.AbstractContextManager:
    """Whatever a user's model prints must not end up among the results."""
    return contextlib.redirect_stdout(sys.stderr)


def announcing_compilation() -> contextlib.AbstractContextManager:
    from bayesband.numerics.kernels import on_first_compilation

    return on_first_compilation(lambda: tell("compiling: this takes some seconds, and only the first time"))


def print_json(result: Mapping[str, Any]) -> None:
    typer.echo(json.dumps(_strict(result), allow_nan=False))


def _strict(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(name): _strict(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def print_table(rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Align the cells. None is cut or wrapped, so the table reads the same in a narrow window and a file."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            cell + gap if column < text_columns else gap + cell
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        typer.echo("  ".join(padded).rstrip())


def one_line(text: str) -> str:
    """A log's label may hold line breaks, or codes that a terminal would obey."""
    return "".join(" " if each < " " or "\x7f" <= each < "\xa0" else each for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float, error: float = 0.0) -> str:
    if math.isnan(value):
        return "none"
    text = f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{text} ± {error:.2g}" if error > 0 else text
