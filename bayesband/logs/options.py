"""How a log is to be read."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from bayesband.errors import DataError

Blank = Literal["error", "skip", "zero"]
Totals = Literal["error", "skip", "keep"]
Seen = Literal["error", "skip", "keep", "replace"]
_CHOICES = {
    "blank": get_args(Blank),
    "decimal": (".", ",", None),
    "cumulative": (True, False, None),
    "dayfirst": (True, False, None),
    "totals": get_args(Totals),
    "seen": get_args(Seen),
}


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """`Agent.update_from_log` says what each means."""

    arm: str | None = None
    outcome: str | Sequence[str] | None = None
    trials: str | Literal[False] | None = None
    squares: str | Sequence[str] | None = None
    conversions: str | Sequence[str] | None = None
    weight: str | None = None
    blank: Blank = "error"
    decimal: Literal[".", ","] | None = None
    totals: Totals = "error"
    cumulative: bool | None = None
    seen: Seen = "error"
    sheet: str | int | None = None
    encoding: str | None = None
    time: str | Sequence[str] | Literal[False] | None = None
    id: str | None = None
    probability: str | None = None
    dayfirst: bool | None = None
    round: str | None = None
    chosen: str | None = None
    strata: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for option, allowed in _CHOICES.items():
            if (value := getattr(self, option)) not in allowed:
                raise DataError(f"{option}={value!r} is not one of {', '.join(map(repr, allowed))}")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Those in a function's arguments, which name every one."""
        return cls(**{field.name: arguments[field.name] for field in dataclasses.fields(cls)})

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [
            field.name for field in dataclasses.fields(self) if getattr(self, field.name) != field.default
        ]

    def columns(self, *options: str) -> list[str]:
        """The names in these options, of which some may have several."""
        values = (getattr(self, option) for option in options)
        names = (name for each in values for name in (each if isinstance(each, list | tuple) else [each]))
        return [name for name in names if isinstance(name, str)]

    @property
    def outcomes(self) -> list[str]:
        return [self.outcome] if isinstance(self.outcome, str) else list(self.outcome or ())

    @property
    def metadata(self) -> dict[str, Any]:
        """The columns that are named for the time, the id, the probability and the strata."""
        strata = [self.strata] if isinstance(self.strata, str) else self.strata
        time = None if self.time is False else self.time
        named = {"time": time, "id": self.id, "probability": self.probability, "strata": strata}
        return {role: name for role, name in named.items() if name is not None}
