"""Seeded choices, figures and findings for a spread of problems: the net under a change that should alter none.

    python tests/records.py before.json              # On the old code: write them.
    python tests/records.py after.json before.json   # On the new: write them, and list those that differ.

It uses the public interface alone. The records are not kept in the repository, since their last digits differ between
machines.
"""

import contextlib
import copy
import datetime
import functools
import hashlib
import io
import json
import pickle
import re
import shlex
import shutil
import sqlite3
import sys
import tempfile
import warnings
from pathlib import Path

import kinds
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from support import beta_arms, normal_arms, random_walk

import bayesband as bb
from bayesband.cli import app

ROOT = Path(__file__).parents[1]
ARMS = ["A", "B", "C"]
GALLERY = bb.gallery
POLICIES = ["thompson", "ids", "variance_ids", "top_two", "bayes_ucb", "greedy", "uniform", "ucb1", "kl_ucb"]
POLICIES += ["epsilon_greedy", bb.Floor(0.1), bb.Floor(0.1, "ids")]
RULE = bb.StoppingRule(prob_best=0.9)
MONDAY = datetime.datetime(2026, 3, 2)
RECORDS = {}


def record(function):
    RECORDS[function.__name__] = function
    return function


def for_each(cases):
    def register(function):
        for name, case in cases.items():
            RECORDS[f"{function.__name__}: {name}"] = functools.partial(function, case)

    return register


def plain(value):
    """As JSON holds it, with numbers to ten digits."""
    if isinstance(value, xr.Dataset):
        return {str(name): plain(value[name].values) for name in value.variables} | plain(value.attrs)
    if isinstance(value, pd.DataFrame):
        return plain([value.reset_index().to_dict("list"), value.attrs, list(map(str, value.dtypes))])
    if isinstance(value, xr.DataArray):
        return plain(value.values)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, bb.Decision):
        return plain(vars(value))
    return f"{value + 0.0:.10g}" if isinstance(value, float) else str(value)


def attempt(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except bb.BayesbandError as error:
        return f"{type(error).__name__}: {error}"


def readout(agent, **at):
    calls = [agent.summary, agent.allocation, agent.information, agent.checks]
    calls += [
        functools.partial(agent.should_stop, RULE),
        functools.partial(agent.compare, agent.bandit.arms[0]),
    ]
    return [agent.history, repr(agent), *(attempt(call, **at) for call in calls)]


def play(agent, rounds, stamps=lambda t: {}):
    """The choices on Bernoulli arms, of which the later are the better."""
    rng = np.random.default_rng(1)
    choices = []
    for t in range(rounds):
        arm = agent.choose()
        agent.update(
            arm, int(rng.random() < 0.3 + 0.1 * agent.bandit.arms.index(arm)), seen="replace", **stamps(t)
        )
        choices.append(arm)
    return choices


@functools.cache
def bernoulli():
    return GALLERY.bernoulli.bandit(ARMS)


@functools.cache
def logit():
    return GALLERY.hierarchical_logit.bandit(ARMS)


def drifting(step, **options):
    with pm.Model(coords={"arm": ARMS}) as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    return bb.Bandit(model, drift={"p": step}, **options)


def hourly(t):
    return {"time": MONDAY + datetime.timedelta(hours=t), "id": t % 70, "probability": 0.5}


class WinStay:
    arm = 0

    def allocation(self, belief):
        return 0.7 * np.eye(len(belief))[self.arm % len(belief)] + 0.3 / len(belief)

    def observe(self, event):
        self.arm = event.action + (event.reward == 0)


class Softmax:
    def allocation(self, belief):
        weights = np.exp(5 * belief.mean + belief.prob_best)
        return weights / weights.sum(axis=-1, keepdims=True)

    allocations = allocation


@for_each({str(policy): policy for policy in POLICIES} | {"own": WinStay()})
def policy(policy):
    agent = bb.Agent(bernoulli(), copy.deepcopy(policy), seed=0)
    found = [play(agent, 60), agent.choose(20, among=["A", "C"]), agent.choose(5, with_probability=True)]
    runs = bb.simulate(bernoulli(), 30, 6, policy=policy, seed=0)
    return [found, readout(agent), runs, bb.check_bound(runs).to_dict(), str(bb.check_bound(runs))]


TIMES = {
    "datetime": lambda t: MONDAY + datetime.timedelta(hours=t),
    "date": lambda t: MONDAY.date() + datetime.timedelta(days=t // 30),
    "text": lambda t: (MONDAY + datetime.timedelta(minutes=50 * t)).isoformat(),
    "zoned": lambda t: pd.Timestamp(MONDAY, tz="Europe/Paris") + pd.Timedelta(hours=3 * t, nanoseconds=1),
    "numpy": lambda t: np.datetime64("2026-03-02") + np.timedelta64(t, "h"),
    "late": lambda t: MONDAY + datetime.timedelta(hours=t * 37 % 300),
    "number": lambda t: t / 4,
    "compact": lambda t: 20260301 + t // 30,
    "some": lambda t: MONDAY + datetime.timedelta(hours=t) if t % 3 else None,
}


@for_each(TIMES)
def dated(time):
    agent = bb.Agent(bernoulli(), seed=0)
    found = play(agent, 300, lambda t: {"time": time(t), "id": f"v{t % 280}", "probability": 0.4})
    unlike = attempt(agent.update, "A", 1, time=MONDAY if isinstance(time(1), float) else 3)
    return [found, unlike, readout(agent), agent.timeline(), attempt(agent.evaluate, {"B": 1})]


AGENTS = {
    "exact": lambda: (bernoulli(), {}),
    "smc": lambda: (logit(), {"inference": bb.SMC(particles=300)}),
    "laplace": lambda: (logit(), {"inference": "laplace"}),
    "half-life in rounds": lambda: (bernoulli(), {"half_life": 40}),
    "half-life in days": lambda: (bernoulli(), {"half_life": "2D"}),
    "redraw": lambda: (drifting(bb.Redraw(0.05), drift_every="1D"), {}),
}


@for_each(AGENTS)
def corrected_and_kept(make):
    bandit, options = make()
    agent = bb.Agent(bandit, seed=0, **options)
    found = [play(agent, 80, hourly), readout(agent)]
    agent.save("agent.nc")
    others = [bb.Agent.load("agent.nc", bandit, seed="resume", replay=replay) for replay in (False, True)]
    others += [copy.deepcopy(agent), agent.with_bandit(GALLERY.bernoulli.bandit([*ARMS, "D"]))]
    stored = xr.load_dataset("agent.nc")
    found += [stored.drop_attrs(), json.loads(stored.attrs["settings"])]
    return found + [play(each, 10, lambda t: hourly(t + 90)) for each in [agent, *others]]


@for_each(AGENTS)
def shared(make):
    bandit, options = make()
    one, other = (bb.Agent.open("agent.db", bandit, seed=0, refresh_every=1e9, **options) for _ in range(2))
    found = [
        play(each, 25, lambda t, start=start: hourly(t + start)) for each, start in ((one, 0), (other, 20))
    ]
    one.update(ARMS, [3, 4, 5], trials=10, time="2026-03-05")
    found += [attempt(other.update, "A", 7, time="2026-03-05"), len(other.history)]
    other.refresh()
    third = bb.Agent.open("agent.db", bandit, seed=0, **options)
    with contextlib.closing(sqlite3.connect("agent.db")) as database:
        updates = [json.loads(text) for (text,) in database.execute("select events from bayesband_updates")]
    return [found, updates, *(each.summary() for each in (one, other, third)), third.history]


@record
def pickled():
    agent = bb.Agent(bernoulli(), WinStay(), seed=0)
    play(agent, 30, hourly)
    return [
        play(each, 20) for each in (pickle.loads(pickle.dumps(agent)), agent.with_bandit(bernoulli()), agent)
    ]


@record
def confounded():
    agent = bb.Agent(bernoulli(), seed=0)
    agent.update(["A", "B"], [360, 40], trials=[9000, 1000], time="2026-03-02")
    agent.update(["A", "B"], [70, 630], trials=[1000, 9000], time="2026-03-03")
    found = [readout(agent, among=["A", "B"]), agent.choose(30, among=["A", "B"]), agent.timeline()]
    found += [play(agent, 150, lambda t: hourly(t + 40)), agent.summary()]
    draws = agent.to_inference_data(5, 2, log_likelihood=True, log_prior=True, posterior_predictive=True)
    return found + [
        draws[name].to_dataset() if hasattr(draws[name], "to_dataset") else draws[name]
        for name in ("posterior", "log_likelihood", "posterior_predictive")
    ]


@record
def contextual():
    bandit = GALLERY.segmented.bandit(ARMS)
    agent = bb.Agent(bandit, seed=0)
    rng = np.random.default_rng(0)
    for t in range(120):
        context = {"segment": ["mobile", "tablet"][t % 2]}
        arm, chance = agent.choose(context=context, with_probability=True)
        agent.update(arm, rng.random() < 0.4, context=context, probability=chance, stratum=t % 3)
    found = [readout(agent, average=True), readout(agent, context=context), agent.timeline()]
    return [found, agent.evaluate(bb.Agent(bandit, seed=0)), attempt(agent.evaluate, agent)]


@for_each(
    {f"{kind}, {policy}": (kind, policy) for kind in kinds.KINDS for policy in ("thompson", "greedy", "ucb1")}
)
def kind_of_action(case):
    kind, policy = case
    agent = attempt(bb.Agent, kinds.make(kind), policy, seed=0)
    if isinstance(agent, str):
        return agent
    runs = bb.simulate(kinds.make(kind), 12, 4, policy=policy, information=False, seed=0)
    found = readout(kinds.played(agent, kind, 20))
    return [found, attempt(agent.choose, 4, with_probability=True), runs, bb.check_bound(runs).to_dict()]


SIMULATIONS = {
    "batches": lambda: (bernoulli(), {"batch_size": 4, "delay": 2, "stop": RULE}),
    "long batches": lambda: (
        bernoulli(),
        {"horizon": 3000, "batch_size": 500, "record": 3, "information": False},
    ),
    "own policy": lambda: (bernoulli(), {"policy": Softmax(), "information": False, "stop": RULE}),
    "normal": lambda: (normal_arms([0, 0.5, 0]), {}),
    "linear": lambda: (GALLERY.linear.bandit(ARMS, 2), {}),
    "counts": lambda: (GALLERY.counts.bandit(ARMS), {"information": False}),
    "contexts": lambda: (
        GALLERY.contextual_linear.bandit(ARMS),
        {"contexts": GALLERY.contextual_linear.contexts(), "information": False},
    ),
    "many sets": lambda: (beta_arms(20, feedback="semi", actions=4), {"horizon": 4}),
    "full": lambda: (GALLERY.full_information.bandit(ARMS), {"horizon": 5}),
    "walk": lambda: (random_walk(3), {"information": False}),
    "walk, late": lambda: (random_walk(3), {"delay": 2, "horizon": 8}),
    "forgetting": lambda: (bb.Agent(bernoulli(), half_life=10), {"horizon": 8}),
    "smc": lambda: (logit(), {"horizon": 10}),
    "smc, long batches": lambda: (
        logit(),
        {"horizon": 200, "batch_size": 100, "record": 2, "information": False},
    ),
    "wrong prior": lambda: (bernoulli(), {"truth": GALLERY.bernoulli.bandit(ARMS, 5, 1)}),
    "fixed truth": lambda: (bernoulli(), {"truth": {"p": [0.1, 0.2, 0.3]}}),
}


@for_each(SIMULATIONS)
def simulated(make):
    start, options = make()
    runs = bb.simulate(start, **{"horizon": 20, "runs": 4, "seed": 0} | options)
    report = bb.check_bound(runs)
    return [runs, report.to_dict(), report.curves, str(report), report._repr_html_()]


@for_each({path.name: path for path in sorted((ROOT / "tests" / "logs" / "files").iterdir())})
def log(path):
    agent = bb.Agent(GALLERY.bernoulli.bandit(["A", "B"]), seed=0)
    shutil.copy(path, path.name)
    reads = [
        attempt(agent.update_from_log, path.name, seen=seen) for seen in ("error", "error", "skip", "replace")
    ]
    return [reads, agent.history, command(f"analyze bernoulli {path.name}")]


def command(line):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            app(shlex.split(line))
        except SystemExit as ended:
            output.write(f"exit {ended.code}")
    return [each for each in output.getvalue().splitlines() if not each.startswith("compiling")]


def page(path):
    """With a digest in place of each figure."""
    text = Path(path).read_text("utf-8")
    return re.sub(
        r"base64,[^\"]+", lambda found: hashlib.sha256(found[0].encode()).hexdigest(), text
    ).splitlines()


COMMANDS = [
    "analyze bernoulli examples/weekends.csv --control A --daily 2000 --report page.html",
    "analyze bernoulli examples/weekends.csv --control A --pool --json",
    "analyze bernoulli examples/upworthy.csv --floor 0.1 --daily 3000 --report page.html --idata draws.nc",
    "analyze segmented examples/devices.csv --report page.html",
    "analyze segmented examples/devices.csv --average --json",
    "check bernoulli --log examples/upworthy.csv --runs 20 --horizon 50",
    "check bernoulli --arms 3 --runs 20 --horizon 50 --batch-size 5 --json",
    "check bernoulli --time day",
]


@for_each({line: line for line in COMMANDS})
def bayesband(line):
    shutil.copytree(ROOT / "examples", "examples")
    return [command(line), page("page.html") if Path("page.html").exists() else None]


@record
def report():
    agent = bb.Agent(bernoulli(), seed=0)
    play(agent, 80, hourly)
    agent.report("page.html", daily=50, among=None, title="A <test>")
    return [page("page.html"), agent._repr_html_()]


@record
def study():
    models = [{"model": "bernoulli", "arms": 3}]
    found = bb.run_study(
        {"horizon": 20, "runs": 10, "models": models, "policies": ["thompson", "ids"]}, "study"
    )
    return [found.summary, repr(found), page("study/report.html")]


def take(make):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # noqa: SIM117
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = plain(make())
    ours = (each for each in caught if each.category.__module__.startswith("bayesband"))
    return [found, [[str(each.message), Path(each.filename).name == "records.py"] for each in ours]]


def differences(old, new, place=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{place}/{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}/{position}")
    elif old != new:
        yield f"{place}: {str(old)[:200]} became {str(new)[:200]}"


def main(path, earlier=None):
    found = {name: take(make) for name, make in RECORDS.items()}
    Path(path).write_text(json.dumps(found), "utf-8")
    before = json.loads(Path(earlier).read_text("utf-8")) if earlier else found
    firsts = [next(differences(before.get(name), found[name], name), None) for name in found]
    sys.exit("\n".join(filter(None, firsts)) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
