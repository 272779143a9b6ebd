"""A shared agent on SQLite, beside a bare insert and commit, beside an agent in memory, and beside a saved file."""

import contextlib
import itertools
import sqlite3
import tempfile
import time
import zlib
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


def add_updates(path, positions):
    """As single calls would leave them, but in one transaction. One in 20 corrects an earlier one."""
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        ((checksum,),) = connection.execute("SELECT checksum FROM bayesband_journals")
        rows = []
        for at in positions:
            id, y = (at, 0) if at % 20 else (at - 19, 1)
            text = f'{{"arms":[{id % 10}],"values":[[{y}.0]],"ids":[{id}]}}'
            rows.append(("default", at, text, checksum := zlib.crc32(text.encode(), checksum)))
        connection.executemany("INSERT INTO bayesband_updates VALUES (?, ?, ?, ?)", rows)
        connection.execute("UPDATE bayesband_journals SET position = ?, checksum = ?", (at, checksum))


def openings(name, path, bandit):
    """Opening and loading take turns."""
    bb.Agent.open(path, bandit).save(saved := path.with_suffix(".nc"))
    works = {"open": lambda: bb.Agent.open(path, bandit), "load": lambda: bb.Agent.load(saved, bandit)}
    opening, loading = (each / 1e6 for each in microseconds(works, 1).values())
    with contextlib.closing(sqlite3.connect(path)) as connection:
        query = "SELECT j.position - s.position FROM bayesband_journals j, bayesband_snapshots s"
        ((later,),) = connection.execute(query)
    return name, f"{later:,}", opening, loading, opening / loading


def a_million(path, bandit):
    """The last twentieth is as much as can follow a snapshot."""
    bb.Agent.open(path, bandit)
    add_updates(path, range(1, first := STORED * 19 // 20 + 3000))
    taken, _ = seconds(lambda: bb.Agent.open(path, bandit), 1, warm=False)
    print(f"With no snapshot, opening {first:,} updates takes {taken:.1f} s.")
    add_updates(path, range(first, STORED + 1))
    yield openings("A million, with 5% corrections", path, bandit)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM bayesband_snapshots")
    yield openings("The same", path, bandit)


def logistic(path):
    bandit, rng = bb.gallery.contextual_logistic.bandit(["A", "B", "C"]), np.random.default_rng(0)
    agent, weights = bb.Agent.open(path, bandit, seed=0), rng.normal(size=(3, 3))
    for turn, x in enumerate(rng.normal(size=(10_000, 3))):
        agent.update("ABC"[turn % 3], weights[turn % 3] @ x > rng.logistic(), context={"x": x})
    return openings("10,000 under `contextual_logistic`", path, bandit)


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
    ids = itertools.count(STORED + 1)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        table(
            ["Updates", "After the snapshot", "`Agent.open` (s)", "`Agent.load` (s)", "Ratio"],
            [*a_million(Path(folder, "full.db"), bandit), logistic(Path(folder, "logistic.db"))],
        )
        new, full = (bb.Agent.open(Path(folder, name), bandit) for name in ("new.db", "full.db"))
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
