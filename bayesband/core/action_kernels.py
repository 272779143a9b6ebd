"""What the compiled loop asks of a kind of action.

A kind is a named tuple with these kernels, each of which takes that tuple first. A *choice* is an integer: an arm, or a
position in a list. A kind whose actions are not listed keeps the latest in its own arrays.

| Kernel | Gives |
|---|---|
| `best(means, random)` | The choice that is best under these means |
| `reward(choice, means)` | What it earns |
| `revealed(choice)` | The stretch of the kind's array `shown` that holds the arms that it shows |
| `observation(arm, design, means)` | A revealed arm's row of the design, and its mean |
| `ends(value)` | Whether no more is seen after this outcome |
| `keep(choice, out, span)` | Nothing: it writes the action into `out[span]` |
"""

from typing import Any

import numpy as np

from bayesband.numerics.kernels import kernel, method

Stretch = tuple[int, int]

best = method("best")
reward = method("reward")
revealed = method("revealed")
observation = method("observation")
ends = method("ends")
keep = method("keep")


@kernel(allocates=False, inline=True)
def _of_the_arm(kind: Any, arm: int, design: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, float]:
    return design[arm], means[arm]


@kernel(allocates=False, inline=True)
def _never(kind: Any, value: float) -> bool:
    return False


@kernel(allocates=False, inline=True)
def all_shown(kind: Any, choice: int) -> Stretch:
    return 0, len(kind.shown)


USUAL = {"observation": _of_the_arm, "ends": _never}
