"""How fast `analyze` reads a long log, and how often a log needs an option."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import ROOT, python, seconds, table

sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "logs")]

EVENTS = 10**7
EXPORTS = 300


def against_read_csv(name, log, path):
    log.to_csv(path, index=False)
    calls = (
        ["-m", "bayesband", "analyze", "bernoulli", str(path)],
        ["-c", f"import pymc, pandas; pandas.read_csv({str(path)!r})"],
    )
    turns = [[seconds(lambda call=call: python(*call), 1, warm=False)[0] for call in calls] for _ in range(7)]
    ours, theirs = np.median(turns, axis=0)
    return name, ours, theirs, ours / theirs


def speed_rows(path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.choice(list("ABCD"), EVENTS), "y": rng.binomial(1, 0.1, EVENTS)})
    yield against_read_csv("Arm and outcome", log, path)
    days = pd.date_range("2026-02-01", periods=28).strftime("%Y-%m-%d")
    log["user_id"] = 10**8 + rng.permutation(EVENTS)
    log["date"] = pd.Categorical.from_codes(np.sort(rng.integers(28, size=EVENTS)), days)
    log["device"] = pd.Categorical.from_codes(rng.integers(3, size=EVENTS), ["phone", "desktop", "tablet"])
    yield against_read_csv("Also a user's id, a date and a device", log, path)


def shape_table(path):
    from exports import SHAPES
    from test_shapes import needs_an_option

    with warnings.catch_warnings(action="ignore"):
        asked = [np.mean([needs_an_option(shape, seed, path) for seed in range(EXPORTS)]) for shape in SHAPES]
    shares = [f"{1 - each:.0%}" for each in [*asked, np.mean(asked)]]
    table(["Shape", *map(str.capitalize, SHAPES), "All"], [["Needed no option", *shares]])


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        table(["Columns", "`analyze` (s)", "Importing PyMC, and `read_csv` (s)", "Ratio"], speed_rows(path))
        shape_table(path)
