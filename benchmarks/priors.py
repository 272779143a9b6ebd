"""Custom priors: a simulated round beside a Beta round, and regrets beside values that were found another way."""

import numpy as np
import pymc as pm
from timing import seconds, table

import bayesband as bb

ARMS, HORIZON, RUNS = list("ABCDEFGHIJ"), 1000, 200
FEATURES = np.random.default_rng(0).normal(size=(len(ARMS), 5)) / np.sqrt(5)


def declared(declare):
    with pm.Model(coords={"arm": ARMS}) as model:
        declare()
    return bb.Bandit(model)


def mixture():
    pm.Bernoulli("y", logit_p=pm.NormalMixture("logit", [0.8, 0.2], [-2, 0], 0.3, dims="arm"), dims="arm")


def logistic():
    pm.Bernoulli("y", logit_p=FEATURES @ pm.Normal("weights", shape=5), dims="arm")


def student_t():
    pm.StudentT("y", nu=3, mu=pm.Normal("mu", dims="arm"), sigma=1, dims="arm")


def counts():
    log_rate = pm.Normal("centre", 1, 1) + pm.HalfNormal("spread", 0.5) * pm.Normal("offset", dims="arm")
    pm.Poisson("y", pm.math.exp(log_rate), dims="arm")


def models():
    """Each with its engine, and any regret that an independent quadrature found."""
    return {
        "`bernoulli`": (bb.gallery.bernoulli.bandit(ARMS), "auto", ""),
        "`heavy_tailed`": (bb.gallery.heavy_tailed.bandit(ARMS), "auto", "32.05 ± 0.14"),
        "Logits from a mixture of two Normals": (declared(mixture), "auto", "39.39 ± 0.12"),
        "Student-t outcomes": (declared(student_t), "auto", "100.2 ± 0.5"),
        "`hierarchical_logit`": (bb.gallery.hierarchical_logit.bandit(ARMS), "auto", "36.98 ± 0.19"),
        "Logistic in five features of the arms": (declared(logistic), "auto", ""),
        "Hierarchical Poisson counts": (declared(counts), "auto", ""),
        "Student-t outcomes, forced through SMC": (declared(student_t), "smc", "100.2 ± 0.5"),
    }


def speed_rows():
    """The models take turns, since a shared machine's speed drifts. Each one's best time counts."""
    every = models()

    def timed(bandit, engine, _):
        return seconds(
            lambda: bb.simulate(bandit, HORIZON, RUNS, inference=engine, seed=0, workers=1), 1, warm=False
        )

    turns = [[timed(*each) for each in every.values()] for _ in range(6)]
    best = np.min([[time for time, _ in turn] for turn in turns], axis=0)
    for name, time, (_, runs) in zip(every, best, turns[0], strict=True):
        yield name, runs["inference"].item(0), 1e6 * time / HORIZON / RUNS, time / best[0]


def total(runs, name):
    return runs[name].sum("round").to_numpy()


def with_its_error(values):
    return f"{values.mean():.2f} ± {values.std() / np.sqrt(len(values)):.2f}"


def regret_rows():
    for name, (bandit, engine, reference) in models().items():
        if reference:
            runs = bb.simulate(bandit, HORIZON, 4000, inference=engine, record=2, seed=1, workers=2)
            regret = total(runs, "regret")
            identities = (
                total(runs, "expected_regret").mean() / regret.mean(),
                total(runs, "gain").mean() / float(runs["entropy_drop"].mean()),
            )
            yield name, with_its_error(regret), reference, *(f"{each:.3f}" for each in identities)


def beta_rows():
    for arms, horizon, runs, name in (10, 10_000, 4000, "regret"), (30, 1000, 400, "gain"):
        bandit = bb.gallery.bernoulli.bandit([str(arm) for arm in range(arms)])
        options = {"information": name == "gain", "record": 2, "seed": 1, "workers": 2}
        exact, found = (
            total(bb.simulate(bandit, horizon, runs, inference=each, **options), name)
            for each in ("auto", "smc")
        )
        yield (
            f"The {name} on {arms} arms in {horizon:,} rounds",
            with_its_error(exact),
            with_its_error(found),
            with_its_error(100 * (found - exact) / exact.mean()),
        )


def main():
    table(["Ten arms, with information", "Engine", "µs a round", "Over the Beta round"], speed_rows())
    table(
        ["Model", "Regret", "Reference", "Expected regret over regret", "Gain over the drop in entropy"],
        regret_rows(),
    )
    table(["Beta arms", "Exact", "SMC", "Difference (%)"], beta_rows())
