"""The rest of a `BoundReport` as text: every theorem, the steps of the classical proof, and the notes."""

from typing import Any

from bayesband.bounds.display import wrapped
from bayesband.formatting import number, text_table

_KEYS = (
    'A code such as A1 is a section of "Sharper bounds" in the manual. K counts the actions, which are usually the '
    "arms, and σ² bounds the spread of a reward."
)
_SYMBOLS = (
    "In round t, Δ_t is the expected regret, I_t the information gained about the best action, and Γ_t = Δ_t²/I_t. "
    "H is the best action's entropy at the start, or what stands in for it. "
    "E Σ is the runs' mean of a sum over the rounds. An = holds on average, so within the errors."
)
_OF_THE_PARAMETERS = (
    "About θ, the gain is about all the parameters, and Λ/2 is the most that can be learned of them."
)


class Text(str):
    """A string that a prompt or a notebook shows as it would be printed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _theorems(report: Any) -> list[str]:
    if report.theorems.empty:
        return []
    rows = [
        (
            row["name"].removeprefix("bound "),
            number(row["bound"], row["bound_se"]),
            "yes" if row["applies"] else "no",
            row["verdict"],
            key,
        )
        for key, row in report.theorems.iterrows()
    ]
    return [text_table([("Upper bound", "Value", "Applies", "Verdict", "Key"), *rows], 5), *wrapped([_KEYS])]


def _ladder(report: Any) -> list[str]:
    if len(report.ladder) < 2:
        return []
    rows = [(f"  {rung}", number(row["value"], row["se"])) for rung, row in report.ladder.iterrows()]
    symbols = [_SYMBOLS] + [_OF_THE_PARAMETERS] * ("parameter_gain" in report.curves)
    return ["The steps of the classical proof", text_table(rows, 2), *wrapped([" ".join(symbols)])]


def _notes(report: Any) -> list[str]:
    notes = list(report.notes)
    if report.theorem:
        notes.append(f"The classical Γ is {number(report.gamma)}, by the theorem for {report.theorem}.")
    if report.above_ceiling == 0:
        notes.append("In no round was Γ_t above the ceiling that is proved for rewards from 0 to 1.")
    uncovered = report.theorems.loc[~report.theorems["applies"], "obstacles"]
    for why, keys in uncovered.groupby(uncovered, sort=False):
        codes = dict.fromkeys(key.partition(",")[0] for key in keys.index)
        notes.append(f"These do not apply: {', '.join(codes)}. {why}")
    return ["Notes", *wrapped(notes, initial_indent="- ", subsequent_indent="  ")] if notes else []


def details_of(report: Any) -> Text:
    parts = _theorems(report), _ladder(report), _notes(report)
    return Text("\n\n".join("\n".join(lines) for lines in parts if lines))
