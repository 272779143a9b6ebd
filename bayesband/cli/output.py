"""Results to standard output, and everything else to standard error."""

import contextlib
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import typer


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
