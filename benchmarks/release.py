"""Today's speed beside the last release's, which is taken from the repository's history.

Each side is one long-lived process. They take turns, so that a machine's drift cancels.
The ratio is the median over the turns: the best of each side would reward a turn that had no page faults.
"""

import io
import itertools
import os
import subprocess
import sys
import tarfile
import tempfile
import time

import numpy as np
import pandas as pd
import pymc as pm
from growth import estimating, exact_gains, regression, simulating
from timing import ROOT, bernoulli, hierarchical_logit, per_arm_linear, play, table

import bayesband as bb

RELEASE = "74fd22b"
TURNS = 21


def live(bandit, runs, policy="thompson", horizon=1000):
    def work():
        for seed in range(runs):
            agent, rng = bb.Agent(bandit, policy, seed=seed), np.random.default_rng(seed)
            play(agent.choose, agent.update, rng.beta(4, 6, 10), horizon, rng)

    return work


def unknown_noise():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=5), pm.HalfNormal("noise"))
    bandit = bb.Bandit(model)

    def work():
        for seed in range(4):
            agent, rng = bb.Agent(bandit, seed=seed), np.random.default_rng(seed)
            means = rng.normal(size=5)
            for noise in rng.normal(size=1000):
                arm = agent.choose()
                agent.update(arm, means[arm] + noise)

    return work


def dated(bandit):
    def work():
        agent, rng = bb.Agent(bandit, seed=0), np.random.default_rng(0)
        for time_of_pull in pd.date_range("2026-03-02", periods=2000, freq="5min").to_pydatetime():
            agent.update(agent.choose(), rng.random() < 0.4, time=time_of_pull)

    return work


def going_on(bandit, days):
    """A look at a rule that is never met, after each of 20 batches."""

    def work():
        agent, rng = bb.Agent(bandit, seed=0), np.random.default_rng(0)
        for day in range(20):
            times = np.datetime64("2026-03-02") + np.timedelta64(day, "D") if days else None
            agent.update(np.arange(500) % 10, 1 * (rng.random(500) < 0.4), time=times)
            assert not agent.should_stop(bb.StoppingRule(prob_best=0.999)).stop

    return work


def shared(bandit, writers=1, outcomes=(1,), ids=False):
    """Writers take turns. A second outcome corrects the first."""

    def work():
        with tempfile.TemporaryDirectory() as folder:
            agents = [bb.Agent.open(os.path.join(folder, "agent.db"), bandit) for _ in range(writers)]
            for turn, outcome in itertools.product(range(2000 // writers // len(outcomes) ** 2), outcomes):
                agents[turn % writers].update(turn % 10, outcome, id=turn if ids else None)
            for agent in agents:
                agent.close()

    return work


def simulated(bandit, horizon, runs, **options):
    return lambda: bb.simulate(bandit, horizon, runs, seed=0, workers=1, **options)


def repeated(work, times):
    return lambda: [work() for _ in range(times)]


def jobs():
    beta, logit = bernoulli(10), bb.Bandit(hierarchical_logit())
    contexts = np.random.default_rng(0).normal(size=(50, 5))
    return {
        "A live round, Bernoulli": live(beta, 50),
        "A live round, Bernoulli under `Floor`": live(beta, 1, bb.Floor(0.02), 500),
        "A live round, hierarchical logit": live(logit, 6),
        "A live round, Normal with unknown noise": unknown_noise(),
        "A live round with its time, Bernoulli": dated(beta),
        "A batch and a `should_stop` that goes on, Bernoulli": going_on(beta, days=False),
        "The same, with dates": going_on(beta, days=True),
        "The same, hierarchical logit": going_on(logit, days=True),
        "A shared `update`, on SQLite": shared(beta),
        "A shared `update` with an id": shared(beta, ids=True),
        "A shared `update` and its correction": shared(beta, outcomes=(0, 1), ids=True),
        "A shared `update`, by two writers in turn": shared(beta, writers=2, ids=True),
        "`simulate`, Bernoulli": simulated(beta, 1000, 1000, information=False),
        "`simulate`, Bernoulli with information": simulated(beta, 1000, 50),
        "`simulate`, contextual linear": simulated(
            per_arm_linear(4, 5), 1000, 200, contexts=contexts, information=False
        ),
        "`simulate`, hierarchical logit": simulated(logit, 1000, 10, information=False),
        "`simulate`, hierarchical logit with information": simulated(logit, 200, 12),
        "`simulate`, Bernoulli, only 100 runs": repeated(simulating(), 5),
        "A live round, linear with 10 features": repeated(regression(10), 20),
        "An update and exact `information()`": repeated(exact_gains(10), 100),
        "`estimate_information`, 4,000 draws": repeated(estimating(10, 4000), 20),
    }


def serve():
    """Answer each job's name with the processor time that it takes; or with a database, the time on the clock."""
    known = jobs()
    for line in sys.stdin:
        clock = time.perf_counter if "shared" in line else time.process_time
        start = clock()
        known[line.strip()]()
        print(clock() - start, flush=True)


def medians(turns):
    today, released = np.transpose(turns)
    return np.median(today), np.median(released), np.median(today / released)


def rows(folders):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    sides = [
        subprocess.Popen([sys.executable, __file__], env=os.environ | {"PYTHONPATH": str(folder)}, **options)
        for folder in folders
    ]

    def seconds(side, name):
        print(name, file=side.stdin)
        return float(side.stdout.readline())

    for name in jobs():
        yield name, *medians([[seconds(side, name) for side in sides] for _ in range(TURNS)])
    for side in sides:
        side.communicate()


def main_job(folders):
    """From the start of a new process to its end. Only the first turn compiles."""
    command = [sys.executable, "-m", "bayesband", "check", "bernoulli", "--log", "examples/upworthy.csv"]

    def seconds(folder):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start

    return "The README's main job", *medians([[seconds(folder) for folder in folders] for _ in range(TURNS)])


def extract_the_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")


def main():
    with tempfile.TemporaryDirectory() as folder:
        extract_the_release(folder)
        folders = [ROOT, folder]
        table(["Work", "Today (s)", "Release (s)", "Ratio"], [*rows(folders), main_job(folders)])


if __name__ == "__main__":
    serve()
