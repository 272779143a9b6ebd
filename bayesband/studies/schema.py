"""A study file's keys, and the messages for a file that breaks them."""

import os
import re
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import pydantic_core
from pydantic import AfterValidator, BeforeValidator, Field

from bayesband.addresses import path_of
from bayesband.errors import BayesbandError, DataError
from bayesband.sources import suggestion

AXES = ("models", "policies", "engines", "truths", "batch_sizes", "delays")
"""The grid's dimensions. They are plural, as the keys are, since the runs have variables such as `policy`."""
AXES_OF_A_TRIAL = ("models", "policies", "engines", "scenarios", "batch_sizes", "delays", "rules")
_SYNONYMS = {
    "inference": "engines",
    "rounds": "horizon",
    "T": "horizon",
    "name": "model",
    "path": "model",
    "file": "model",
    "args": "arguments",
    "set": "arguments",
}
_SLIPS = {
    r"\\": "write paths with / or in 'single quotes'",
    "[“”„‘’«»]": 'the quotes are curly; use straight ones, as in "text"',
    "[\u00a0\u202f\u200b]": "it has a no-break or invisible space; type a plain one",
    r"\b(True|False|TRUE|FALSE|yes|no)\b": "write true and false in lower case",
    r"\b(None|null)\b": "TOML has no None; leave the key out",
    r"(?<![\w.])\.\d|\d\.(?!\d)": "a number needs a digit on each side of its point, as in 0.95",
    r"=\s*\d+[, ]\d+\s*(\"\")?$": "write a number with a decimal point, and with no separator for thousands",
    r"\d\s*%": "write a percentage as a fraction, as in 0.95",
    r"^[^=]*:": "write = between a key and its value",
    r"[=\[,]\s*(?!true|false)[A-Za-z][\w./-]*\s*([,\]}]|$)": 'put text in quotes, as in "text"',
}


def _several(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _named(key: str) -> BeforeValidator:
    """A bare name stands for a table that holds only that name."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _arms(value: Any) -> int | list[str]:
    if type(value) is int and value >= 1:
        return value
    if not (isinstance(value, list) and value and all(isinstance(arm, str) for arm in value)):
        raise ValueError(f'arms are a count from 1 up, or labels such as ["A", "B"]; not {value!r}')
    if twice := [arm for arm in set(value) if value.count(arm) > 1]:
        raise ValueError(f'the arm "{twice[0]}" occurs twice')
    return value


def _delay(value: Any) -> int | dict[str, int]:
    rounds = list(value.values()) if isinstance(value, dict) else [value]
    if not all(type(each) is int and each >= 0 for each in rounds):
        raise ValueError(f"a delay is a whole number from 0 up, or such numbers by outcome; not {value!r}")
    return value


def _by_name(value: Any) -> Any:
    """A table of scenarios has each one's values under its name."""
    if not isinstance(value, dict) or value.keys() <= Truth.model_fields.keys():
        return value
    return [
        {"label": name} if each == "prior" else {"label": name, "values": each}
        for name, each in value.items()
    ]


def _printable(text: str) -> str:
    if not text.strip() or any(character < " " for character in text):
        raise ValueError("must be one line of text")
    return text


Text = Annotated[str, AfterValidator(_printable)]
Several = BeforeValidator(_several), Field(min_length=1)


class _Table(pydantic.BaseModel, extra="forbid", strict=True):
    label: Text | None = None


class Model(_Table):
    model: Text
    arms: Annotated[Any, AfterValidator(_arms)] = None
    arguments: dict[str, Any] = Field(default={})
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default={})
    run_argument: Text | None = None
    contexts: Text | None = None

    @pydantic.model_validator(mode="after")
    def _each_given_once(self) -> Self:
        if "arms" in self.arguments:
            raise ValueError("write arms beside model, not among the arguments")
        if self.arms is None and "arms" not in self.grid:
            raise ValueError('arms is missing; give a count, or labels such as ["A", "B"]')
        names = [*self.arguments, *self.grid, self.run_argument, *["arms"] * (self.arms is not None)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" is set twice; keep one')
        for arms in self.grid.get("arms", ()):
            _arms(arms)
        return self


class Method(_Table, extra="allow"):
    """A policy or an engine. Its other keys are its settings, which it checks itself."""

    name: Text

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Policy(Method):
    """With `file`, the name is that of a class or a function in it."""

    file: Text | None = None


class Stop(pydantic.BaseModel, extra="forbid", strict=True):
    expected_loss: float | None = None
    prob_best: float | None = None
    value_remaining: float | None = None
    control: str | int | float | None = None
    prob_better: float | None = None
    min_effect: float | None = None
    futility: float | None = None
    drop: float | None = None
    equivalence: float | None = None
    margin: float | None = None
    looks: list[int] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"label"})


class Rule(Stop):
    """With no threshold, the trial has a fixed size."""

    label: Text | None = None


class Constraint(pydantic.BaseModel, extra="forbid", strict=True):
    name: Text
    below: float | None = None
    above: float | None = None
    prob: float
    control: str | int | float | None = None


class Truth(_Table):
    """The prior, unless `model` or `values` is given."""

    model: Text | None = None
    arguments: dict[str, Any] = Field(default={})
    run_argument: Text | None = None
    values: Annotated[dict[str, Any], Field(min_length=1)] | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "prior":
            raise ValueError(f'a truth is "prior", {{model = "..."}} or {{values = {{...}}}}; not "{value}"')
        return {} if value == "prior" else value

    @pydantic.model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.model and self.values:
            raise ValueError("give model or values, not both")
        if not self.model and (self.arguments or self.run_argument):
            raise ValueError("model is missing; name the model that takes these arguments")
        return self


class Study(pydantic.BaseModel, extra="forbid", strict=True):
    title: Text = "Study"
    horizon: Annotated[int, Field(ge=1)]
    runs: Annotated[int, Field(ge=1)]
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    information: bool = True
    record: Annotated[int, Field(ge=2)] | None = None
    rounds_per_step: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    reference: Annotated[Method, _named("name")] | None = None
    stop: Stop | None = None
    models: Annotated[list[Annotated[Model, _named("model")]], *Several]
    policies: Annotated[list[Annotated[Policy, _named("name")]], *Several] = [Policy(name="thompson")]
    engines: Annotated[list[Annotated[Method, _named("name")]], *Several] = [Method(name="auto")]
    truths: Annotated[list[Truth], *Several] = [Truth()]
    batch_sizes: Annotated[list[Annotated[int, Field(ge=1)]], *Several] = [1]
    delays: Annotated[list[Annotated[Any, AfterValidator(_delay)]], *Several] = [0]
    scenarios: Annotated[list[Truth], *Several, BeforeValidator(_by_name)] | None = None
    rules: Annotated[list[Rule], *Several] | None = None
    constraints: Annotated[list[Constraint], *Several] | None = None

    @property
    def is_a_trial(self) -> bool:
        return bool(self.scenarios or self.rules or self.constraints)

    @property
    def axes(self) -> dict[str, list]:
        """The entries along each of the grid's dimensions."""
        if not self.is_a_trial:
            return {axis: getattr(self, axis) for axis in AXES}
        usual: dict[str, list] = {"scenarios": [Truth()], "rules": [Rule()]}
        return {axis: getattr(self, axis) or usual[axis] for axis in AXES_OF_A_TRIAL}

    def require_one_kind(self) -> None:
        if self.is_a_trial and (self.stop or self.truths != [Truth()]):
            given, wanted = ("stop", "rules") if self.stop else ("truths", "scenarios")
            raise DataError(f"with scenarios, rules or constraints, write {wanted} in place of {given}")
        if self.is_a_trial and self.reference:
            raise DataError("a study of a trial checks no bounds, so leave reference out")
        if self.stop and (self.stop.futility or self.stop.drop):
            raise DataError("no bound covers runs in which arms close, so write rules in place of stop")


def read_study(source: str | os.PathLike | Mapping[str, Any]) -> tuple[Study, Path]:
    """A checked study, and the folder that its paths start from."""
    if isinstance(source, Mapping):
        name = "the study"
        folder = Path.cwd()
        data = source
    elif isinstance(source, str | os.PathLike):
        path = path_of(source)
        name = f'"{source}"'
        folder = path.absolute().parent
        data = _parsed(path)
    else:
        raise BayesbandError(f"a study is a TOML file's path or a mapping, not a {type(source).__name__}")
    try:
        return Study.model_validate(pydantic_core.to_jsonable_python(data, fallback=_plain)), folder
    except pydantic.ValidationError as error:
        raise DataError(f"in {name}: " + "; ".join(map(_explained, error.errors()))) from None


def _parsed(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f'cannot read the study "{path}": {error.strerror}') from None
    except UnicodeDecodeError:
        raise DataError(f'"{path}" is not UTF-8 text; save it as UTF-8') from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise DataError(f'"{path}" is not valid TOML: {error}{_advice(text, str(error))}') from None


def _advice(text: str, error: str) -> str:
    """The line that the parser stopped at, and the likely slip in it."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    outside_quotes = re.sub(r'"[^"\\]*"|\'[^\']*\'|#.*', '""', line)
    slips = [advice for pattern, advice in _SLIPS.items() if re.search(pattern, outside_quotes)]
    return "; ".join([f", in `{line.strip()[:80]}`", *slips[:1]])


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "allocation"):
        raise DataError('a study names its policies: give your own as {"file": "mine.py", "name": "MyClass"}')
    raise DataError(f"a study holds only names, numbers, lists and mappings, as TOML does; not {value!r}")


def _explained(error: pydantic_core.ErrorDetails) -> str:
    *inside, key = error["loc"]
    if error["type"] == "missing":
        return f"{_place(error['loc'])} is missing"
    if error["type"] != "extra_forbidden":
        if error["type"] == "value_error":
            return f"{_place(error['loc'])}: {error['ctx']['error']}"
        wanted = error["msg"].replace("Input ", "").partition(" or instance of ")[0]
        if isinstance(error["input"], str) and error["type"] in ("int_type", "float_type", "bool_type"):
            wanted += ", with no quotes"
        return f"{_place(error['loc'])} = {error['input']!r}: {wanted.replace('dictionary', 'table')}"
    tables = {
        "models": Model,
        "truths": Truth,
        "scenarios": Truth,
        "stop": Stop,
        "rules": Rule,
        "constraints": Constraint,
    }
    table = typing.cast(Any, tables[str(inside[0])] if inside else Study)
    known = list(table.model_fields)
    if inside and key in Study.model_fields:
        advice = "it belongs at the top of the file, above the first [[table]]"
    elif not inside and key in ("arms", "arguments", "grid", "contexts", "run_argument"):
        advice = "it belongs in a [[models]] table"
    else:
        synonyms = {word: name for word, name in _SYNONYMS.items() if name in known}
        advice = suggestion(synonyms.get(str(key), str(key)), known)
    return f'unknown key "{key}"{f" in {_place(tuple(inside))}" if inside else ""} ({advice})'


def _place(location: tuple) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
