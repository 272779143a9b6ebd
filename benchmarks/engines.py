"""SMC's speed beside refitting with NUTS, and the time to a first result."""

import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import nutpie
from timing import bernoulli, hierarchical_logit, play, python, seconds, table

import bayesband as bb

FIRST = """
import sys, time
sys.path.insert(0, "benchmarks")
import numpy as np, pymc as pm, bayesband as bb, timing
model = timing.hierarchical_logit(np.full(10, 4), 10)
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def first_results():
    for code in ("bb.Agent(bb.Bandit(model)).choose()", "pm.sample(model=model, progressbar=False)"):
        with tempfile.TemporaryDirectory() as cache:
            empty = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            yield [float(python("-c", FIRST.format(code), env=os.environ | empty).stdout) for _ in range(2)]


def engine_rows():
    bandit, rng = bb.Bandit(hierarchical_logit()), np.random.default_rng(0)

    def run(seed, horizon=1000):
        agent, truth = bb.Agent(bandit, seed=seed), np.random.default_rng(seed).normal(size=12)
        play(
            agent.choose, agent.update, 1 / (1 + np.exp(-truth[0] - abs(truth[1]) * truth[2:])), horizon, rng
        )

    compiled = nutpie.compile_pymc_model(hierarchical_logit(rng.binomial(10, 0.4, 10), 10))

    def turn():
        live = seconds(lambda: [run(seed) for seed in range(10)], 1, warm=False)[0] / 10_000
        simulated = seconds(lambda: bb.simulate(bandit, 1000, 40, information=False, seed=0), 1, warm=False)[
            0
        ]
        refit = seconds(
            lambda: nutpie.sample(compiled, draws=500, tune=300, chains=1, progress_bar=False), 5
        )[0]
        return live, simulated / 40_000, refit

    # They alternate, since a shared machine's speed drifts. Each side's best time counts.
    live, simulated, refit = np.min([turn() for _ in range(5)], axis=0)
    yield "An SMC `choose` and `update`, against one nutpie refit", live, refit, refit / live
    yield "A round of `simulate`, against the same", simulated, refit, refit / simulated
    for name, (ours, theirs) in zip(
        ("cold", "second process"), zip(*first_results(), strict=True), strict=True
    ):
        yield f"The first `choose`, against `pm.sample`: {name}", ours, theirs, theirs / ours


def command_rows():
    main_job = ["-m", "bayesband", "check", "bernoulli", "--log", "examples/upworthy.csv"]
    ours, theirs = (
        seconds(lambda: python(*main_job), 2)[0],
        seconds(lambda: python("-c", "import pymc"), 2)[0],
    )
    yield "The README's main job, against importing PyMC", ours, theirs, theirs / ours
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            seconds(lambda: python(*main_job, env=os.environ | {"NUMBA_CACHE_DIR": cache}), 1, warm=False)[0]
            for _ in range(2)
        )
    yield "Its first run, against its second", first, second, second / first


def long_run_rows():
    agent, rng = bb.Agent(bb.Bandit(hierarchical_logit()), seed=0), np.random.default_rng(0)
    chances, twin = np.linspace(0.3, 0.5, 10), bb.Agent(agent.bandit, seed=0)
    play(twin.choose, twin.update, chances, 1000, rng)
    tracemalloc.start()
    held = []
    for _ in range(10):
        play(twin.choose, twin.update, chances, 10_000, rng)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    for block in range(10):
        time = seconds(lambda: play(agent.choose, agent.update, chances, 10_000, rng), 1, warm=False)[0]
        if block in (0, 1, 4, 9):
            yield f"{10_000 * (block + 1):,}", time * 100, (held[block] - held[0]) / 1e6


def saved_megabytes():
    agent, rng = bb.Agent(bernoulli(10)), np.random.default_rng(0)
    agent.update(rng.integers(10, size=5_000_000), rng.integers(2, size=5_000_000))
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "agent.nc"))
        return Path(folder, "agent.nc").stat().st_size / 1e6


def main():
    print(f"A saved agent with five million Bernoulli events takes {saved_megabytes():.1f} MB.")
    table(["Work", "Ours (s)", "Other (s)", "Times faster"], [*engine_rows(), *command_rows()])
    table(["SMC rounds so far", "µs a round, last 10,000", "MB held since round 10,000"], long_run_rows())
