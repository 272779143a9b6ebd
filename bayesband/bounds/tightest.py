"""Every theorem's bound on some runs, and whether the tightest is one that random play would break."""

import math

import numpy as np
import pandas as pd

from bayesband.bounds.judgement import judge
from bayesband.bounds.runs import Kind
from bayesband.bounds.theorems import theorems_for

_COLUMNS = {
    "bound": float,
    "bound_se": float,
    "applies": bool,
    "verdict": object,
    "obstacles": object,
    "name": object,
    "count": int,
}
_LONGEST = 10**12
_SEARCH_EFFORT = 1 / 16
_MARGIN = 0.95  # The search takes few draws, so it asks for a bound that is clearly below.


def theorem_table(kinds: list[Kind], regrets: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each theorem that gives these runs a bound, tightest first. On a tie, one that applies leads.

    It also gives the rows with the fewest obstacles, which are those that apply if any does.
    """
    rows = {}
    for theorem in theorems_for([kind.facts for kind in kinds]):
        found = judge(theorem, kinds, regrets)
        if not math.isnan(found.bound):
            words = " ".join(found.obstacles), f"bound {theorem.title}"
            rows[theorem.name] = (
                found.bound,
                found.bound_se,
                found.applies,
                found.verdict,
                *words,
                len(found.obstacles),
            )
    table = pd.DataFrame(rows.values(), pd.Index(list(rows), object, name="theorem"), list(_COLUMNS))
    table = table.astype(_COLUMNS).sort_values(["bound", "applies"], ascending=[True, False], kind="stable")
    counts = table.pop("count")
    return table, table[counts == counts.min()]


def violated(theorems: pd.DataFrame) -> pd.DataFrame:
    """The rows that apply, and that the regret is above."""
    return theorems[theorems["applies"] & (theorems["verdict"] == "violated")]


def informative_from(kinds: list[Kind], keys: pd.Index) -> int | None:
    """The least horizon at which one of these bounds is below random play's regret, rounded up to two digits."""
    if len(kinds) > 1 or kinds[0].facts.drift != "none":
        return None
    [kind] = kinds
    theorems = [each for each in theorems_for([kind.facts]) if each.name in keys]

    def is_informative(horizon: float) -> bool:
        facts = kind.facts.at(math.ceil(horizon), _SEARCH_EFFORT)
        uniform = facts.horizon * facts.uniform_regret_rate
        return any(theorem.bound(facts).value < _MARGIN * uniform for theorem in theorems)

    short = float(kind.facts.horizon)
    long = 8.0 * short
    while not is_informative(long):
        if long > _LONGEST:
            return None
        short, long = long, 8 * long
    for _ in range(5):
        middle = math.sqrt(short * long)
        short, long = (short, middle) if is_informative(middle) else (middle, long)
    step = 10 ** max(math.floor(math.log10(long)) - 1, 0)
    return math.ceil(long / step) * step
