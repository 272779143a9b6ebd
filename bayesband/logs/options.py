"""How a log is to be read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin

from bayesband.errors import DataError

Blank = Literal["error", "skip", "zero"]
Totals = Literal["error", "skip", "keep"]
Seen = Literal["error", "skip", "keep", "replace", "first"]
Spellings = Literal["error", "merge", "keep"]
ONE_COLUMN = "arm", "trials", "failures", "weight", "id", "probability", "round", "chosen"
_COLUMNS = *ONE_COLUMN, "time", "strata", "outcome", "mean", "squares", "variance", "sd", "conversions"
_RIVALS = [("trials", "failures", "weight"), ("squares", "variance", "sd"), ("success", "mean", "failures")]


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """`Agent.update_from_log` says what each means."""

    arm: str | None = None
    outcome: str | Sequence[str] | None = None
    trials: str | Literal[False] | None = None
    failures: str | None = None
    success: Any = None
    mean: str | Sequence[str] | None = None
    squares: str | Sequence[str] | None = None
    variance: str | Sequence[str] | None = None
    sd: str | Sequence[str] | None = None
    conversions: str | Sequence[str] | None = None
    weight: str | None = None
    where: Mapping[str, Any] | None = None
    wide: Literal[True, False] = False
    blank: Blank = "error"
    labels: Spellings = "error"
    decimal: Literal[".", ",", None] = None
    totals: Totals = "error"
    cumulative: Literal[True, False, None] = None
    seen: Seen = "error"
    sheet: str | int | None = None
    encoding: str | None = None
    time: str | Sequence[str] | Literal[False] | None = None
    id: str | Literal[False] | None = None
    probability: str | None = None
    dayfirst: Literal[True, False, None] = None
    round: str | None = None
    chosen: str | None = None
    strata: str | Sequence[str] | Literal[False] | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value, allowed = getattr(self, field.name), get_args(field.type)
            if get_origin(field.type) is Literal and value not in allowed:
                raise DataError(f"{field.name}={value!r} is not one of {', '.join(map(repr, allowed))}")
        for option in _COLUMNS:
            names = self.columns(option)
            most = 1 if option in ONE_COLUMN else 2 if option == "time" else len(names)
            if len(names) > most or not all(isinstance(name, str) for name in names):
                raise DataError(f"for a log, {option}= is the name of a column, not {names!r:.60}")
        for name, kinds in {"where": Mapping, "sheet": str | int, "encoding": str}.items():
            if not isinstance(getattr(self, name), kinds | None):
                raise DataError(f"{name}= cannot be a {type(getattr(self, name)).__name__}")
        for rivals in _RIVALS:
            both = [name for name in rivals if name in self.given() and getattr(self, name) is not False]
            if len(both) > 1:
                raise DataError(f"give {both[0]}= or {both[1]}=, not both")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Those in a function's arguments, which name every one."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [f.name for f in fields(self) if as_list(getattr(self, f.name)) != as_list(f.default)]

    def columns(self, *options: str) -> list[str]:
        """The names in these options, or in all that name columns."""
        values = (getattr(self, option) for option in options or _COLUMNS)
        return [name for value in values if value is not False for name in as_list(value)]


def as_list(value: Any) -> list:
    is_many = isinstance(value, Collection) and not isinstance(value, str)
    return list(value) if is_many else [] if value is None else [value]
