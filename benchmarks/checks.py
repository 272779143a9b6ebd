"""How often the checks fail, where something is wrong and where nothing is. It fails if a count is out of its range."""

import importlib
import sys

from timing import ROOT, table

EXPERIMENTS = 200
FLAGGED = range(180, EXPERIMENTS + 1)
SELDOM = range(11)
RARELY = range(5)


def counts(experiments):
    yield "Counts with twice the variance", experiments.flagged_overdispersions(EXPERIMENTS), FLAGGED
    yield "A prior on the wrong scale", experiments.flagged_priors(EXPERIMENTS), FLAGGED
    for name in experiments.RIGHT_MODELS:
        yield f"The right model, {name}", experiments.false_alarms(name, 0, EXPERIMENTS), SELDOM
        yield "The same, over ten days", experiments.false_alarms(name, 10, EXPERIMENTS), SELDOM
    for name in experiments.GALLERY_MODELS:
        yield f"Warnings, {name}", experiments.false_warnings(name, EXPERIMENTS), RARELY


def main():
    sys.path.append(str(ROOT / "tests"))
    rows = list(counts(importlib.import_module("experiments")))
    table(["Experiment", f"Of {EXPERIMENTS}"], [row[:2] for row in rows])
    if any(count not in allowed for _, count, allowed in rows):
        sys.exit(1)
