"""Bandits and policies from Python files: the gallery's, or a user's own."""

import ast
import contextlib
import difflib
import inspect
import os
import re
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesband import gallery
from bayesband.addresses import may_hold_a_password, path_of
from bayesband.errors import BayesbandError, DataError, ModelError

if TYPE_CHECKING:
    from bayesband.model.bandit import Bandit


def gallery_models() -> dict[str, str]:
    """Each gallery model's name, with the first line of its docstring."""
    docstrings = {name: ast.get_docstring(ast.parse(model_text(name))) or "" for name in gallery.__all__}
    return {name: text.partition("\n")[0] for name, text in docstrings.items()}


def default_arms(count: int) -> list[str]:
    """Labels as a spreadsheet names its columns: A to Z, then AA."""

    def label(position: int) -> str:
        return (label(position // 26 - 1) if position >= 26 else "") + chr(ord("A") + position % 26)

    return [label(position) for position in range(count)]


def model_path(model: str | Path) -> Path:
    """The file of a gallery name or a path. A `Path` is never taken for a name."""
    if model in gallery.__all__:
        return Path(gallery.__path__[0], f"{model}.py")
    path = path_of(model)
    if os.path.isfile(path):
        return path
    if isinstance(model, Path) or path.suffix or len(path.parts) > 1:
        raise ModelError(f'there is no model file "{model}"')
    raise ModelError(f'unknown model "{model}"; {suggestion(model, [*gallery.__all__, "or a Python file"])}')


def model_text(model: str | Path) -> bytes:
    """The contents of a model's file."""
    try:
        return model_path(model).read_bytes()
    except OSError as error:
        raise ModelError(f'cannot read "{model}": {error.strerror}') from error


def require_arguments(model: str | Path, arguments: Mapping[str, Any]) -> None:
    """Refuse a file without a ``bandit`` function, or a name that it does not take. No model is built."""
    _builder(model, arguments)


def takes_argument(model: str | Path, name: str) -> bool:
    return name in _keywords(_run(model).get("bandit"))[1:]


def _builder(model: str | Path, arguments: Mapping[str, Any]) -> tuple[Callable, dict[str, Any]]:
    """The file's ``bandit``, and the arguments that are for it and not for ``contexts`` alone."""
    for name, value in arguments.items():
        if isinstance(value, str) and "://" in value and may_hold_a_password(value):
            raise ModelError(
                f'the argument "{name}" may hold a password, and arguments are written to reports and results; '
                "let the model read it from the environment"
            )
    names = _run(model)
    if not callable(build := names.get("bandit")):
        raise ModelError(f'"{model}" must define a function bandit(arms, ...) that returns a Bandit')
    own = _keywords(build)[1:]
    for_contexts = _keywords(names.get("contexts"))
    given = {name: value for name, value in arguments.items() if name in own or name not in for_contexts}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in inspect.signature(build).parameters.values())
    if not takes_any and (unknown := [name for name in given if name not in own]):
        known = list(dict.fromkeys(own + for_contexts))
        advice = suggestion(unknown[0], known) if known else "it takes none"
        raise ModelError(f'model "{model}" has no argument "{unknown[0]}" ({advice})')
    return build, given


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word.casefold(), known, n=1, cutoff=0.65)
    return f'did you mean "{close[0]}"?' if close else f"use {', '.join(known)}"


def load_bandit(model: str | Path, arms: list[str], arguments: Mapping[str, Any]) -> "Bandit":
    """Call the ``bandit(arms, ...)`` of a gallery model or a Python file."""
    from bayesband.model.bandit import Bandit

    build, given = _builder(model, arguments)
    with _blaming(model, given):
        bandit = build(list(arms), **given)
    if not isinstance(bandit, Bandit):
        raise ModelError(f'bandit() in "{model}" must return bb.Bandit(model), not {type(bandit).__name__}')
    return bandit


def load_contexts(model: str | Path, arguments: Mapping[str, Any]) -> Any:
    """What the file's ``contexts(...)`` gives for `simulate`, or None if it has no such function."""
    if not callable(make := _run(model).get("contexts")):
        return None
    given = {name: arguments[name] for name in _keywords(make) if name in arguments}
    with _blaming(model, given):
        return make(**given)


def simulation_defaults(model: str | Path) -> dict[str, Any]:
    """The arguments that the file suggests where the truths are drawn from its prior."""
    return dict(_run(model).get("SIMULATION_DEFAULTS", {}))


def load_policy(path: Path, name: str, arguments: Mapping[str, Any]) -> Any:
    """Call a file's class or function of this name."""
    if not os.path.isfile(path):
        raise DataError(f'there is no file "{path}"')
    if not callable(make := _run(path).get(name)):
        raise DataError(f'"{path}" defines no class or function "{name}"')
    with _blaming(path, arguments):
        return make(**arguments)


def _run(model: str | Path) -> dict[str, Any]:
    # The module is gone afterwards, so its functions pickle by value, and workers do not need the file.
    path = model_path(model)
    with _blaming(model, {}):
        return runpy.run_path(str(path), run_name="bayesband_model_file")


def _keywords(function: Callable | None) -> list[str]:
    parameters = inspect.signature(function).parameters.values() if callable(function) else ()
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


@contextlib.contextmanager
def _blaming(model: str | Path, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Turn a failure in the model's code into a message that names its line and arguments."""
    path = str(model_path(model))
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == path]
        where = f", line {lines[-1]}" if lines and model not in gallery.__all__ else ""
        settings = ", ".join(f"{name}={value!r:.40}" for name, value in arguments.items())
        cause = error if isinstance(error, BayesbandError) else f"{type(error).__name__}: {error}"
        quoted = [
            name
            for name, value in arguments.items()
            if re.search(r"""['"][-+.]?\d[\d.,e-]*['"]""", repr(value))
        ]
        if quoted:
            cause = f"{quoted[0]} is text, not a number; write it with no quotes, and with a decimal point ({cause})"
        what = "model" if model in gallery.__all__ else "file"
        raise ModelError(f'{what} "{model}"{where}{settings and f", with {settings}"}: {cause}') from error
