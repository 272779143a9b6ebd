"""A log that has several readings is refused with the options for each. Each is tried before it is offered."""

import contextlib
import dataclasses
import itertools
import json
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from bayesband.errors import BayesbandError, DataError
from bayesband.formatting import one_line
from bayesband.logs.options import LogOptions, as_list

Reading = tuple[str, dict[str, Any]] | None
"""A condition, and the options that are right if it holds."""
_MOST_TRIES = 40
_MOST_OFFERED = 12


def if_(condition: str, is_plausible: Any = True, /, **options: Any) -> Reading:
    return (condition, options) if is_plausible else None


class Question(DataError):
    """The `cause` must be of use alone, since it may be that no reading works. `offering` words the rest."""

    def __init__(self, cause: str, *readings: Reading) -> None:
        super().__init__(cause)
        self.readings = list(filter(None, readings))


@contextlib.contextmanager
def offering(attempt: Callable[[LogOptions], object], given: LogOptions) -> Iterator[None]:
    """Turn a `Question` into an error with its readings. `attempt` reads the log under other options, and adds nothing.

    A reading that fails is left out. One that raises a further question is offered with each answer to that.
    """
    causes: list[str] = []
    tries = itertools.count()

    def advice(readings: list, conditions: list[str], chosen: dict[str, Any]) -> Iterator[str]:
        for condition, answer in readings:
            if (answer.keys() & chosen.keys()) - {"where"} or next(tries) >= _MOST_TRIES:
                continue
            options = chosen | answer
            if "where" in answer:
                options["where"] = {**chosen.get("where", given.where or {}), **answer["where"]}
            try:
                attempt(dataclasses.replace(given, **options))
                yield f"If {', and '.join([*conditions, condition])}, pass {as_arguments(options)}"
            except BayesbandError as error:
                further = list(advice(getattr(error, "readings", []), [*conditions, condition], options))
                if further:
                    causes.append(str(error))
                elif not chosen and answer is readings[0][1] and readings[1:]:  # The likeliest.
                    causes.append(f"if {condition}, {error}")
                yield from further

    try:
        yield
    except Question as question:
        offers = list(itertools.islice(advice(question.readings, [], {}), _MOST_OFFERED))
        cause = ". Also, ".join(list(dict.fromkeys([str(question), *causes]))[:3])
        raise DataError((".\n" if len(offers) > 3 else ". ").join(map(one_line, [cause, *offers]))) from None


def as_arguments(options: dict[str, Any]) -> str:
    """As arguments in Python, and then as a command's flags."""
    arguments, flags = [], []
    for name, value in options.items():
        if isinstance(value, bool):
            arguments.append(f"{name}={value}")
            flags.append(f"--{name}" if value else "--monthfirst" if name == "dayfirst" else f"--no-{name}")
            continue
        arguments.append(f"{name}={json.dumps(value, ensure_ascii=False, default=str)}")
        values = as_list(value)
        if isinstance(value, dict):
            values = [f"{column}={each}" for column, own in value.items() for each in as_list(own)]
        flags += [f"--{name} {shlex.quote(each)}" for each in values]
    return f"{', '.join(arguments)} ({' '.join(flags)})"
