"""What the files of each release hold. This uses the public interface alone, so that a release can run it.

To pin a release, install it and run ``python tests/released/cases.py``. That writes a folder named after it.
"""

import dataclasses
import inspect
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import typer
import xarray as xr

import bayesband as bb
from bayesband.cli import app

ARMS = ["A", "B", "C"]
STUDY = {"horizon": 5, "runs": 4, "seed": 3, "models": [{"model": "bernoulli", "arms": 2}]}


def declared(declare):
    with pm.Model(coords={"arm": ARMS}) as model:
        arguments = declare() or {}
    return bb.Bandit(model, **arguments)


def waiting_times():
    pm.Exponential("y", pm.Gamma("rate", 3, 3, dims="arm"), dims="arm")
    return {"goal": "min"}


def unknown_variance():
    variance = pm.InverseGamma("variance", 3, 3, dims="arm")
    pm.Normal("y", pm.Normal("mu", 0, variance**0.5, dims="arm"), variance**0.5, dims="arm")


def stars():
    y = pm.Categorical("y", pm.Dirichlet("p", np.ones((3, 3))), dims="arm")
    pm.Deterministic("stars", y + 1, dims="arm")
    return {"reward": "stars"}


def scenarios():
    rates = pm.math.constant(np.array([[0.45, 0.5, 0.4], [0.52, 0.47, 0.4], [0.44, 0.46, 0.5]]))
    pm.Bernoulli("y", rates[pm.Categorical("world", [0.4, 0.3, 0.3])], dims="arm")


def either_of_two(combine=pm.math.maximum):
    """0.1.0 simulated this reward, with a fixed error for each arm."""
    b = pm.Bernoulli("b", pm.Beta("p", 3e4, 7e4, dims="arm"), dims="arm")
    c = pm.Bernoulli("c", pm.Beta("q", 1e4, 9e4, dims="arm"), dims="arm")
    pm.Deterministic("either", combine(b, c), dims="arm")
    return {"outcome": ["b", "c"], "reward": "either"}


def rare_jackpot():
    """0.1.0 left the rare component out of this reward."""
    usual = pm.Normal("usual", [12, 10, 11], 0.01, dims="arm")
    means = pm.math.stack([usual, np.full(3, 20_000.0)], axis=-1)
    weights = np.array([[1, 0], [0.9995, 0.0005], [1, 0]])
    y = pm.NormalMixture("y", weights, mu=means, sigma=np.array([1.0, 100.0]), dims="arm")
    pm.Deterministic("paid", pm.math.maximum(y, 0), dims="arm")
    return {"reward": "paid"}


@dataclasses.dataclass
class Case:
    """`outcome` turns a uniform number into an outcome, and `context` a round's number into its context."""

    bandit: object
    outcome: object = lambda u: int(u < 0.45)
    context: object = lambda t: None
    inference: object = "auto"
    same_choices: bool = True


GALLERY = bb.gallery
AGENTS = {
    "bernoulli": Case(lambda: GALLERY.bernoulli.bandit(ARMS)),
    "gaussian": Case(lambda: GALLERY.gaussian.bandit(ARMS), lambda u: 2 * u - 1),
    "counts": Case(lambda: GALLERY.counts.bandit(ARMS), lambda u: int(5 * u)),
    "waiting_times": Case(lambda: declared(waiting_times), lambda u: 2 * u),
    "unknown_variance": Case(lambda: declared(unknown_variance), lambda u: 2 * u - 1),
    "stars": Case(lambda: declared(stars), lambda u: int(3 * u)),
    "scenarios": Case(lambda: declared(scenarios)),
    "contextual_linear": Case(
        lambda: GALLERY.contextual_linear.bandit(ARMS, features=2),
        lambda u: 2 * u - 1,
        lambda t: {"x": [t % 3 - 1, t % 5 / 4]},
    ),
    "segmented": Case(
        lambda: GALLERY.segmented.bandit(ARMS), context=lambda t: {"segment": ["mobile", "tablet"][t % 2]}
    ),
    "semi_bandit": Case(lambda: GALLERY.semi_bandit.bandit(ARMS)),
    "full_information": Case(lambda: GALLERY.full_information.bandit(ARMS)),
    "either_of_two": Case(
        lambda: declared(either_of_two), lambda u: {"b": int(u < 0.3), "c": int(u > 0.9)}, same_choices=False
    ),
    "rare_jackpot": Case(
        lambda: declared(rare_jackpot),
        lambda u: 10 + 2 * u,
        inference=bb.SMC(particles=200),
        same_choices=False,
    ),
    "laplace": Case(
        lambda: GALLERY.heavy_tailed.bandit(ARMS), inference=bb.Laplace(draws=200), same_choices=False
    ),
}


def shared_spread():
    """The default of 0.2.0, which had no argument for it."""
    bandit = GALLERY.revenue.bandit
    return bandit(ARMS, **{"spread": "shared"} if "spread" in inspect.signature(bandit).parameters else {})


def read_a_dated_log(agent):
    """Its dates are not named, and B leads on the good day. Single pulls and a correction follow."""
    days = {"day": ["2026-03-06"] * 2 + ["2026-03-07"] * 2, "arm": ["A", "B"] * 2}
    counts = {"visitors": [5000, 5000, 1000, 9000], "conversions": [200, 200, 70, 630]}
    agent.update_from_log(pd.DataFrame(days | counts))
    agent.update("C", 0, id="late", probability=0.25)
    agent.update("C", 1, id="late")
    agent.update("A", 0)


def read_sums(agent):
    totals = {"log_revenue": [90.0, 120.0]}
    agent.update(["A", "B"], totals, trials=1000, squares=[280.0, 375.0], conversions=[30, 40])


def read_counts(agent):
    agent.update(["A", "B"], [300, 500], trials=10_000)


def read_a_repeated_id(agent):
    agent.update_from_log(pd.DataFrame({"user_id": [1] * 20, "arm": ["A", "B"] * 10, "y": [0, 1] * 10}))


HISTORIES = {
    "dated": (AGENTS["bernoulli"].bandit, {}, read_a_dated_log),
    "dated_forgetting": (AGENTS["bernoulli"].bandit, {"half_life": 2000}, read_a_dated_log),
    "forgetting": (AGENTS["bernoulli"].bandit, {"half_life": 2000}, read_counts),
    "revenue": (shared_spread, {"inference": bb.SMC(particles=200)}, read_sums),
    "repeated_id": (AGENTS["bernoulli"].bandit, {}, read_a_repeated_id),
}
"""For each: its bandit, its agent's options, and what it is told. Each is in a file, and in the database."""


def trial():
    """Outcomes in parts, a constraint, and a look that closes B. It needs release 0.3.0."""

    def declare():
        for name in ("cured", "toxic"):
            pm.Bernoulli(name, pm.Beta(f"p_{name}", 1, 1, dims="arm"), dims="arm")
        return {"outcome": ["cured", "toxic"], "reward": "cured"}

    rule = bb.StoppingRule(control="A", prob_better=0.999, futility=0.1, looks=[150, 600])
    return declared(declare), rule, [bb.Constraint("toxic", below=0.3, prob=0.2)]


def write_a_trial(folder):
    bandit, rule, constraints = trial()
    agent = bb.Agent.open(folder / "database.db", bandit, name="trial", constraints=constraints, seed=1)
    agent.update(ARMS, {"cured": [20, 8, 24], "toxic": [3, 4, 5]}, trials=50)
    agent.should_stop(rule)
    agent.update("C", {"toxic": 0}, id="patient 151")
    agent.update("A", {"cured": 1, "toxic": 0})
    agent.save(folder / "trial.nc")
    agent.close()
    return {"history": as_text(agent.history)}


def regression(rows=range(9), sd=1):
    """With observed= rows of its own."""
    rows = np.array(rows)
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        x = pm.Data("x", np.cos(3.0 * rows[:, None] + np.arange(3)))
        mean = pm.Normal("mean", 0, sd, dims="arm")[pm.Data("played", rows % 2)]
        pm.Normal("y", mean + x @ pm.Normal("slope", shape=3), observed=np.sin(rows))
    return bb.Bandit(model, index="played", context="x")


def write_a_regression(folder):
    agent = bb.Agent(regression(), seed=0)
    agent.update("A", 1, context={"x": [1, 0, 0]})
    agent.save(folder / "observed.nc")


def as_text(history):
    return history.to_csv(index=False, lineterminator="\n")


def play(agent, case, rounds):
    """The agent's choices, as text, when it is told outcomes that depend on the round and the arm alone."""
    choices = []
    for t in rounds:
        action = agent.choose(context=case.context(t))
        outcomes = {arm: case.outcome((37 * t + 53 * i + 11) % 101 / 101) for i, arm in enumerate(ARMS)}
        if agent.bandit.feedback == "bandit":
            seen = outcomes[action]
        else:
            seen = {arm: outcomes[arm] for arm in (action if agent.bandit.feedback == "semi" else ARMS)}
        agent.update(action, seen, context=case.context(t))
        choices.append("".join(action))
    return " ".join(choices)


def arguments_of(function):
    """Each argument's name, its kind, and its default as text."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def public_interface():
    """Every public name, with its arguments if it is called."""
    found = {}
    things = {name: getattr(bb, name) for name in bb.__all__}
    things |= {f"plots.{name}": getattr(bb.plots, name) for name in bb.plots.__all__}
    for name in GALLERY.__all__:
        members = vars(getattr(GALLERY, name))
        things |= {f"gallery.{name}.{key}": members[key] for key in ("bandit", "contexts") if key in members}
    for name, thing in things.items():
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        found[name] = arguments_of(thing) if callable(thing) and not is_error else []
        if inspect.isclass(thing) and not is_error:
            # xarray's own methods are not ours to promise.
            members = vars(thing).items() if issubclass(thing, xr.Dataset) else inspect.getmembers(thing)
            for key, member in members:
                if not key.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                    found[f"{name}.{key}"] = arguments_of(member) if callable(member) else []
    return found


def command_flags():
    """Each command's flags and arguments, with their defaults as text."""
    root = typer.main.get_command(app)
    return {
        name: {
            flag: repr(each.default) for each in command.params for flag in each.opts + each.secondary_opts
        }
        for name, command in {"bayesband": root, **root.commands}.items()
    }


def write(folder):
    folder.mkdir(exist_ok=True)
    record = {"interface": public_interface(), "flags": command_flags(), "agents": {}}
    for name, case in AGENTS.items():
        agent = bb.Agent(case.bandit(), inference=case.inference, seed=1)
        play(agent, case, range(12))
        agent.save(folder / f"agent-{name}.nc")
        record["agents"][name] = {"history": as_text(agent.history)}
        if case.same_choices:
            record["agents"][name]["choices"] = play(agent, case, range(12, 112))
    record["histories"] = {}
    for name, (bandit, options, tell) in HISTORIES.items():
        agent = bb.Agent.open(folder / "database.db", bandit(), name=name, seed=1, **options)
        tell(agent)
        agent.save(folder / f"history-{name}.nc")
        agent.close()
        record["histories"][name] = {"history": as_text(agent.history), "mean": list(agent.summary()["mean"])}
    record["trial"] = write_a_trial(folder)
    write_a_regression(folder)
    rule = bb.StoppingRule(prob_best=0.8)
    runs = bb.simulate(GALLERY.bernoulli.bandit(ARMS), 20, 8, stop=rule, seed=0)
    runs.to_netcdf(folder / "runs.nc", engine="h5netcdf")
    record["runs"] = bb.check_bound(runs).to_dict()
    with tempfile.TemporaryDirectory() as out:
        study = bb.run_study(STUDY, out)
        shutil.copy(Path(out, "results.nc"), folder / "study-results.nc")
        shutil.copytree(Path(out, "chunks"), folder / "chunks", dirs_exist_ok=True)
    record["study"] = {name: float(study.summary[name].item()) for name in ("regret", "bound")}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    (folder / "record.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    write(Path(__file__).with_name(bb.__version__))
