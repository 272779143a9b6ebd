"""How often the checks fail, where something is wrong and where nothing is. It fails if a count is out of its range."""

import collections
import importlib
import sys

from timing import ROOT, table

EXPERIMENTS = 200
FLAGGED = range(180, EXPERIMENTS + 1)
SELDOM = range(11)
MOST_HELD = 0.03


def counts(experiments):
    yield "Counts with twice the variance", experiments.flagged_overdispersions(EXPERIMENTS), FLAGGED
    yield "A prior on the wrong scale", experiments.flagged_priors(EXPERIMENTS), FLAGGED
    for name in experiments.RIGHT_MODELS:
        yield f"The right model, {name}", experiments.false_alarms(name, 0, EXPERIMENTS), SELDOM
        yield "The same, over ten days", experiments.false_alarms(name, 10, EXPERIMENTS), SELDOM


def held_rows(experiments):
    for name in experiments.GALLERY_MODELS:
        stops = experiments.held_stops(name, EXPERIMENTS)
        checks = collections.Counter(check for held_by in stops for check in held_by)
        yield (
            name,
            len(stops),
            sum(map(bool, stops)),
            ", ".join(f"{check}: {n}" for check, n in checks.items()),
        )


def main():
    sys.path.append(str(ROOT / "tests"))
    experiments = importlib.import_module("experiments")
    rows = list(counts(experiments))
    table(["Experiment", f"Of {EXPERIMENTS}"], [row[:2] for row in rows])
    held = list(held_rows(experiments))
    table(["The right model", "Stops", "Held back", "By"], held)
    is_timid = sum(row[2] for row in held) > MOST_HELD * sum(row[1] for row in held)
    if is_timid or any(count not in allowed for _, count, allowed in rows):
        sys.exit(1)
