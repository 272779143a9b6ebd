"""How many simulated rounds make up a step of drift, or a half-life. A simulated round has no time of its own."""

import math
from typing import NamedTuple

import numpy as np

from bayesband.core.drift import Drift
from bayesband.core.events import Events
from bayesband.core.times import DAY, Duration, duration_text
from bayesband.errors import BayesbandError
from bayesband.limits import is_number

_OPTION = "rounds_per_step= (--rounds-per-step on the command line)"
_OF_A_STEP = f"Give the rounds in one step as {_OPTION}; 1 takes a whole step after every round"
_IN_ROUNDS = "Give the agent a half_life= in rounds"
_OF_A_HALF_LIFE = f"{_IN_ROUNDS}, or give the rounds in one half-life as {_OPTION}"


class Pace(NamedTuple):
    """The rounds in a step of the learner's drift, in a step of the truth's, and in the learner's half-life."""

    learner: float = 1.0
    truth: float = 1.0
    half_life: float | None = None


def pace_of(
    rounds_per_step: float | None,
    learner: Drift | None,
    truth: Drift | None,
    half_life: Duration | None,
    history: Events | None,
) -> Pace:
    """`rounds_per_step` is for the first of these that is a length of time, and the others are in proportion."""
    if rounds_per_step is not None and not (is_number(rounds_per_step) and 0 < rounds_per_step < math.inf):
        raise BayesbandError(f"rounds_per_step={rounds_per_step!r} must be a number above 0")
    # Where the history's times are numbers, they are the scale of the learner's drift and of its half-life.
    is_numbered = bool(history and history.when and not history.when.are_dates)
    lengths: dict[str, Duration] = {}
    if learner and (learner.every is not None or is_numbered):
        lengths["learner"] = 1.0 if learner.every is None else learner.every
    if truth and truth.every is not None:
        lengths["truth"] = truth.every
    if half_life is not None and (isinstance(half_life, np.timedelta64) or is_numbered):
        lengths["half_life"] = half_life

    step = next(iter(lengths.values()), None)
    is_half_life = list(lengths) == ["half_life"]
    if step is not None and is_half_life and truth:  # Then `rounds_per_step` is the truth's alone.
        return Pace(1.0, rounds_per_step or 1.0, _rounds_in(step, history, "the half-life", _IN_ROUNDS))
    if step is not None and rounds_per_step is None:
        name, advice = ("the half-life", _OF_A_HALF_LIFE) if is_half_life else ("a step of drift", _OF_A_STEP)
        rounds_per_step = _rounds_in(step, history, name, advice)
    count = float(rounds_per_step or 1)
    rounds = {name: count * _ratio(length, step) for name, length in lengths.items() if step is not None}
    return Pace(
        learner=rounds.get("learner", count) if learner else 1.0,
        truth=rounds.get("truth", count) if truth else 1.0,
        half_life=None if half_life is None else float(rounds.get("half_life", half_life)),
    )


def _rounds_in(length: Duration, history: Events | None, name: str, advice: str) -> float:
    """At the history's average rate. Its times must span that length, or else a day (one unit, if they are numbers)."""
    times = history.when if history else None
    are_dates = isinstance(length, np.timedelta64)
    if history and times and times.known.all() and times.are_dates == are_dates:
        last = times.values.max()
        span = last - times.values.min()
        # The rounds at the last time are left out: as a day's counts, they are for the day after the span ends.
        rounds = history.pulls[history.opens_a_round & (times.values < last)].sum()
        if rounds and (span >= length or span >= (DAY if are_dates else 1)):
            return float(rounds * (length / span))
    raise BayesbandError(
        f"{name} lasts {duration_text(length)}, but a simulated round has no time, and no history shows how many "
        f"rounds that is. {advice}"
    )


def _ratio(length: Duration, step: Duration) -> float:
    if isinstance(length, np.timedelta64) != isinstance(step, np.timedelta64):
        raise BayesbandError(
            f"the agent and the truth measure time differently, as {duration_text(step)} and {duration_text(length)}; "
            "give drift_every= and half_life= all as lengths of time, or all as numbers"
        )
    return float(np.divide(length, step))
