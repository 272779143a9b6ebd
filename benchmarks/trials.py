"""A trial's simulation and calibration: their figures beside adaptr's, and their time beside other ways."""

import dataclasses
import sys
import time
import warnings

import numpy as np
import pymc as pm
from timing import ROOT, seconds, table

import bayesband as bb

sys.path.insert(0, str(ROOT / "tests"))
import designs

QUIET = {"seed": 0, "progressbar": False}
TURNS = 5
LOOKS = {"Three times": [40, 80, 120], "At every outcome": range(1, 121)}


def beside_adaptr(runs=20_000, numpy_runs=3000):
    bandit, rule, options = designs.adaptr_design()
    scenarios = {name: {"p": figures[0]} for name, figures in designs.ADAPTR.items()}
    found = bb.operating_characteristics(bandit, rule, scenarios, 2000, runs, **options, **QUIET)
    rng = np.random.default_rng(0)
    for name, (rates, size, size_error, *shares) in designs.ADAPTR.items():
        trials = [by_numpy(rng, rates) for _ in range(numpy_runs)]
        published = {"size": (size, size_error)}
        replica = {"size": [each["pulls"].sum() for each in trials]}
        for field, share in zip(("success", "equivalence"), shares, strict=True):
            published[field] = 100 * share, 100 * np.sqrt(share * (1 - share) / 1000)
            replica[field] = [100 * (each["conclusion"] == field) for each in trials]
        for field, theirs in published.items():
            scale = 1 if field == "size" else 100
            ours = [scale * found[field + ending].sel(scenario=name).item() for ending in ("", "_se")]
            plain = np.mean(replica[field]), np.std(replica[field]) / np.sqrt(numpy_runs)
            texts = (f"{value:,.1f} ± {error:.1f}" for value, error in (ours, theirs, plain))
            yield name, field, *texts, f"{abs(ours[0] - theirs[0]) / np.hypot(ours[1], theirs[1]):.1f}"


def by_numpy(rng, rates):
    return designs.numpy_trial(rng, rates, designs.ADAPTR_RULE, sign=-1, delay=100, floor=0.2)


def times(runs):
    """In ms a trial, for one thread and for one on each core. The calls take turns."""
    bandit, rule, options = designs.adaptr_design()
    rates = designs.ADAPTR["null"][0]
    null, rng = {"p": rates}, np.random.default_rng(0)
    plain = {"stop": bb.StoppingRule(prob_best=designs.SUPERIORITY), "batch_size": 100, "information": False}
    for workers in (1, None):
        given = options | QUIET | {"workers": workers}
        calls = [
            lambda given=given: bb.operating_characteristics(
                bandit, rule, {"null": null}, 2000, runs, **given
            ),
            lambda given=given: bb.simulate(bandit, 2000, runs, truth=null, **plain, **given),
            lambda given=given: bb.calibrate(bandit, rule, null, 2000, runs, **given),
        ]
        turns = np.array([[seconds(call, 1, warm=not turn)[0] for call in calls] for turn in range(TURNS)])
        design, simulate, calibrate = 1000 * np.median(turns, axis=0) / runs
        replica = 1000 * seconds(lambda: [by_numpy(rng, rates) for _ in range(50)])[0] / 50
        yield f"{runs:,}", workers or "all", design, design / simulate, design / replica, calibrate / design


def calibrated(name, design, null, horizon, runs):
    bandit, rule, options = design
    rule = bb.calibrate(bandit, rule, null, horizon, runs, **options, **QUIET)
    fresh = bb.operating_characteristics(
        bandit, rule, {"null": null}, horizon, runs, **options, **QUIET | {"seed": 1}
    )
    error = f"{100 * fresh['false_success'].item():.2f}% ± {100 * np.sqrt(2 * 0.05 * 0.95 / runs):.2f}"
    return name, f"{runs:,}", f"{rule.prob_better or rule.prob_best:.4f}", rule.drop or "", error


def after_thompson_sampling(runs=20_000):
    bandit = bb.gallery.bernoulli.bandit(["A", "B"])
    found = bb.operating_characteristics(bandit, None, {"null": {"p": 0.3}}, 1000, runs, **QUIET).sel(arm="B")
    rng = np.random.default_rng(0)
    a, b = np.ones((2, runs, 2))
    for _ in range(1000):
        arms, wins = rng.beta(a, b).argmax(axis=1), rng.random(runs) < 0.3
        a[np.arange(runs), arms] += wins
        b[np.arange(runs), arms] += ~wins
    below = np.zeros((2, runs))
    for _ in range(4000):
        draws = rng.beta(a, b)
        below += np.array([draws[:, 1] < 0.3, draws[:, 1] < draws[:, 0]]) / 4000
    replica = a[:, 1] / (a + b)[:, 1] - 0.3, *(abs(below - 0.5) <= 0.475)
    for name, values in zip(("bias", "coverage", "difference_coverage"), replica, strict=True):
        ours = f"{found[name].item():.4f} ± {found[f'{name}_se'].item():.4f}"
        yield name, ours, f"{values.mean():.4f} ± {values.std() / np.sqrt(runs):.4f}"


def live_trials(count, looks):
    """The tutorial's trial under its null, as a loop written by hand with a live agent for each outcome."""
    doses = designs.DOSES
    with pm.Model(coords={"arm": doses}) as efficacy:
        rise = pm.Normal("emax", 0, 2) * doses / (pm.LogNormal("ed50", np.log(25), 1) + doses)
        pm.Bernoulli("cured", logit_p=pm.Normal("placebo", -1, 1) + rise, dims="arm")
    with pm.Model(coords={"arm": doses}) as toxicity:
        logit = pm.Normal("base", -3, 1) + pm.HalfNormal("slope", 4) * doses / 100
        pm.Bernoulli("toxic", pm.Deterministic("p", pm.math.invlogit(logit), dims="arm"), dims="arm")
    bandits = bb.Bandit(efficacy), bb.Bandit(toxicity)

    def trial(seed):
        rng = np.random.default_rng(seed)
        cured, toxic = (bb.Agent(bandit, seed=seed) for bandit in bandits)
        is_kept, arms = np.ones(5, bool), []
        for t in range(141):
            if t == 0 or t - 20 in looks:
                draws = toxic.to_inference_data(chains=1)["posterior"]["p"].values[0]
                is_open = is_kept & ((draws <= 0.3).mean(axis=0) >= 0.5)
                if t:
                    better = np.append(0.5, cured.compare(0)["prob_better"])
                    is_kept &= ~(is_open & (better < 0.1))
                    is_open &= is_kept
                if not is_open[1:].any() or (t and better[is_open].max() >= 0.95) or t == 140:
                    return
                weights = np.sqrt(cured.allocation(among=doses[is_open]).values)[1:][is_open[1:]]
                shares = np.zeros(5)
                shares[0], shares[1:][is_open[1:]] = 0.3, 0.7 * designs.with_floors(weights, 0.1 / 0.7)
            if t < 120:
                arms.append(rng.choice(5, p=shares))
                toxic.update(doses[arms[-1]], rng.random() < designs.TOXICITY[arms[-1]])
            if t >= 20:
                cured.update(doses[arms[t - 20]], rng.random() < 0.2)

    trial(0)
    start = time.perf_counter()
    for seed in range(count):
        trial(seed)
    return (time.perf_counter() - start) / count


def dose_finding(name, runs=500):
    bandit, rule, options = designs.dose_design()
    rule = dataclasses.replace(rule, looks=LOOKS[name])
    null = {"null": designs.DOSE_SCENARIOS["null"]}
    ours = seconds(
        lambda: bb.operating_characteristics(bandit, rule, null, 120, runs, **options, **QUIET), 2
    )[0]
    with warnings.catch_warnings(action="ignore"):
        live = live_trials(20, LOOKS[name])
    return name, 1000 * ours / runs, 1000 * live, live / (ours / runs)


def main():
    table(["Scenario", "Figure", "Here", "adaptr", "NumPy", "Errors from adaptr"], beside_adaptr())
    table(
        ["Runs", "Threads", "A trial (ms)", "Over `simulate`", "Over NumPy", "`calibrate` over it"],
        [*times(1000), *times(10_000)],
    )
    table(
        ["The tutorial's trial looks", "A trial (ms)", "Live loop (ms)", "Times faster"],
        map(dose_finding, LOOKS),
    )
    table(
        ["Design", "Runs", "Threshold", "`drop`", "Type I error on other seeds"],
        [
            calibrated("adaptr's", designs.adaptr_design(), {"p": 0.25}, 2000, 20_000),
            calibrated("The tutorial's", designs.dose_design(), designs.DOSE_SCENARIOS["null"], 120, 5000),
        ],
    )
    table(["After Thompson sampling", "Here", "NumPy"], after_thompson_sampling())


if __name__ == "__main__":
    main()
