"""A shared agent on SQLite, beside a bare insert and commit, and beside an agent in memory."""

import itertools
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import bernoulli, seconds, table

import bayesband as bb

CALLS = 300
TURNS = 15
STORED = 1_000_000


def bare(path, journal):
    """The standard library's own driver, with no model and no SQLAlchemy."""
    connection = sqlite3.connect(path)
    connection.execute(f"PRAGMA journal_mode={journal}")
    connection.execute("CREATE TABLE events (arm INTEGER, y REAL)")

    def insert():
        connection.execute("INSERT INTO events VALUES (?, ?)", (3, 1.0))
        connection.commit()

    return insert


def filled(path, bandit):
    """The million are as many single updates would leave them."""
    bb.Agent.open(path, bandit).close()
    rows = (
        ("default", at, f'{{"arms":[{at % 10}],"values":[[{at % 3 // 2}.0]]}}') for at in range(1, STORED + 1)
    )
    with sqlite3.connect(path) as connection:
        connection.executemany("INSERT INTO bayesband_updates VALUES (?, ?, ?)", rows)
    connection.close()
    taken, agent = seconds(lambda: bb.Agent.open(path, bandit), 1, warm=False)
    print(f"Opening {STORED:,} stored updates takes {taken:.1f} s.")
    return agent


def microseconds(works, calls):
    """They take turns, so that the machine's drift cancels. Each has its median."""
    times = {name: [] for name in works}
    for _, (name, work) in itertools.product(range(TURNS), works.items()):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        times[name].append(1e6 * (time.perf_counter() - start) / calls)
    return {name: float(np.median(each)) for name, each in times.items()}


def main():
    bandit = bernoulli(10)
    ids = itertools.count()
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        new, full = bb.Agent.open(Path(folder, "new.db"), bandit), filled(Path(folder, "full.db"), bandit)
        updates = {
            "`update`": lambda: new.update(3, 1),
            "`update`, with a million stored": lambda: full.update(3, 1),
            "`update` with an id": lambda: new.update(3, 1, id=next(ids)),
            "The same, with a million stored": lambda: full.update(3, 1, id=next(ids)),
        }
        inserts = {journal: bare(Path(folder, f"{journal}.db"), journal) for journal in ("DELETE", "WAL")}
        found = microseconds(updates | inserts, CALLS)
        table(
            ["Call", "Time (µs)", "Over a bare insert and commit", "Over one with a write-ahead log"],
            [
                (name, found[name], found[name] / found["DELETE"], found[name] / found["WAL"])
                for name in updates
            ],
        )
        found = microseconds({"shared": new.choose, "memory": new.with_bandit(bandit).choose}, 100 * CALLS)
        table(
            ["`choose`, shared (µs)", "In memory", "Ratio"],
            [(*found.values(), found["shared"] / found["memory"])],
        )
        new.close()
        full.close()
