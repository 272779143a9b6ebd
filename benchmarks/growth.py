"""Time and peak memory at the usual size, and at ten and a hundred times it."""

import itertools
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from timing import bernoulli, hierarchical_logit, per_arm_linear, play, python, seconds, table

import bayesband as bb

RNG = np.random.default_rng(0)


def simulating(arms=10, horizon=1000, runs=100, information=False):
    bandit = bernoulli(arms)
    return lambda: bb.simulate(bandit, horizon, runs, information=information, seed=0, progressbar=False)


def exact_gains(arms):
    agent = bb.Agent(bernoulli(arms))
    agent.update(np.arange(arms), RNG.integers(3, 12, arms), trials=20)
    return lambda: (agent.update(0, 0), agent.information())


def estimating(arms, draws):
    bandit, posterior = bernoulli(arms), xr.Dataset({"p": (("draw", "arm"), RNG.random((draws, arms)))})
    return lambda: bb.estimate_information(posterior, bandit)


def regression(features):
    agent, contexts = bb.Agent(per_arm_linear(2, features)), RNG.normal(size=(100, features))
    return lambda: [agent.update(agent.choose(context={"x": x}), 1.0, context={"x": x}) for x in contexts]


def particles(count):
    bandit = bb.Bandit(hierarchical_logit())

    def work():
        agent = bb.Agent(bandit, inference=bb.SMC(particles=count), seed=0)
        play(agent.choose, agent.update, np.linspace(0.2, 0.6, 10), 300, np.random.default_rng(0))

    return work


def reading(rows, folder):
    path, bandit = Path(folder, f"{rows}.csv"), bernoulli(4)
    pd.DataFrame({"arm": RNG.integers(4, size=rows), "y": RNG.integers(2, size=rows)}).to_csv(
        path, index=False
    )
    return lambda: bb.Agent(bandit).update_from_log(path)


def long_history(events, **options):
    agent = bb.Agent(bernoulli(4), **options)
    log = pd.DataFrame({"arm": RNG.integers(4, size=events), "y": 0, "id": np.arange(events)})
    time = pd.date_range("2026-03-02", periods=events, freq="s")
    agent.update(log["arm"], log["y"], id=log["id"], time=time, probability=0.25)
    return agent, log


def replacing(events):
    agent, log = long_history(events)
    outcomes = itertools.cycle([1, 0])
    return lambda: agent.update_from_log(log.assign(y=next(outcomes)), id="id", seen="replace")


def evaluating(events):
    agent, _ = long_history(events)
    return lambda: agent.evaluate({0: 1})


def correcting(events):
    agent, log = long_history(events, half_life="14D")
    ids = itertools.count(0, 7)
    return lambda: [agent.update(log["arm"][id], 1, id=id) for id in itertools.islice(ids, 100)]


def measured(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(work, 1, warm=False)[0], peak / 1e6


def rows(folder):
    cases = [
        ("Arms, `simulate`", 10, lambda n: simulating(arms=n)),
        ("Arms, exact gains", 10, exact_gains),
        ("Arms, gains from 40,000 draws", 10, lambda n: estimating(n, 40_000)),
        ("Horizon", 1000, lambda n: simulating(horizon=n)),
        ("Runs", 100, lambda n: simulating(runs=n)),
        ("Draws", 4000, lambda n: estimating(10, n)),
        ("Features, 100 live rounds", 10, regression),
        ("Particles, 300 rounds", 1000, particles),
        ("Log rows", 100_000, lambda n: reading(n, folder)),
        ('Events, all replaced by `seen="replace"`', 10_000, replacing),
        ("Events, `evaluate`", 10_000, evaluating),
        ("Events, 100 corrections under a half-life", 10_000, correcting),
    ]
    for name, usual, make in cases:
        make(usual)()
        (time, memory), *larger = (measured(make(usual * factor)) for factor in (1, 10, 100))
        yield (
            name,
            f"{usual:,}",
            time * 1000,
            *(t / time for t, _ in larger),
            memory,
            *(m / memory for _, m in larger),
        )


REFUSAL = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
sys.path.insert(0, "benchmarks")
import bayesband as bb, timing
bandit, start = timing.bernoulli(10), time.perf_counter()
try:
    bb.simulate(bandit, 10**9, 10**6)
except bb.LimitError as error:
    print(f"Refused in {time.perf_counter() - start:.2f} s under a 4 GB cap: {error}")
"""


CONTEXTUAL = """
import resource, sys
sys.path.insert(0, "benchmarks")
import bayesband as bb, numpy as np, timing
contexts = np.random.default_rng(0).normal(size=(200, 10))
bb.simulate(timing.per_arm_linear(10, 10), {horizon}, 2, contexts=contexts, record=100, information=False, seed=0)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""


def main():
    print(python("-c", REFUSAL).stdout)
    _, short, long = (float(python("-c", CONTEXTUAL.format(horizon=n)).stdout) for n in (100, 100, 10**6))
    table(
        ["Contextual `simulate`, 100 rounds (MB)", "A million rounds (MB)", "Ratio"],
        [(short, long, long / short)],
    )
    with tempfile.TemporaryDirectory() as folder:
        table(
            ["Size", "Usual", "Time (ms)", "at 10×", "at 100×", "Peak (MB)", "at 10×", "at 100×"],
            rows(folder),
        )
