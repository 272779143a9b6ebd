"""Each bound against figures obtained another way, and against regret that is known exactly."""

import dataclasses
import functools
import itertools
import warnings
from pathlib import Path

import kinds
import numpy as np
import pymc as pm
import pytest
import scipy.stats
import xarray as xr
from support import (
    assert_mean,
    beta_arms,
    declared,
    in_ci,
    linear_arms,
    normal_arms,
    slow,
    totals,
    uniform_arms,
    worlds,
)

import bayesband as bb
from bayesband.bounds.report import breaks_a_theorem
from bayesband.bounds.runs import kinds_of
from bayesband.bounds.stale import STALE
from bayesband.bounds.theorems import THEOREMS
from bayesband.bounds.width import posterior_variances

ROOT = Path(__file__).parents[2]
HEADLINES = beta_arms([69, 64, 50, 40], [2562, 2599, 2491, 2513])
CLICKS = beta_arms([2] * 4, 130)
A1, A3, A6 = "A1, second moments", "A3, Γ = 2(K−1)σ²", "A6, bounded rewards"
B2, CLOSED = "B2, posterior tails", "B1, closed form"


def played(bandit, horizon, runs=2, **options):
    return bb.simulate(bandit, horizon, runs, **{"information": False, "record": 2, "seed": 0, **options})


def report_of(*arguments, **options):
    return bb.check_bound(played(*arguments, **options))


def b1_of(runs):
    """It has a row only under a lag."""
    return posterior_variances(kinds_of(runs)[0].facts).value


def bounds_of(*arguments, **options):
    return report_of(*arguments, **options).theorems["bound"]


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    ("bandit", "horizon", "regret", "figures", "lower"),
    [
        (HEADLINES, 1000, 1.60, [3.81, 5.08, 13.1, 38.2, 5.70], None),
        in_ci(HEADLINES, 10_000, 10.7, [31.2, 41.7, 41.4, 121, 57.0], None),
        in_ci(HEADLINES, 100_000, 37.9, [176, 245, 130.9, 382, 570], None),
        (CLICKS, 1000, 6.4, [11.4, 14.6, 20.4, 52.7, 11.6], 1.96),
        in_ci(CLICKS, 10_000, 19.4, [55.6, 75.5, 64.4, 167, 116], 3.66),
    ],
)
def test_the_reference_figures(bandit, horizon, regret, figures, lower):
    runs = played(bandit, horizon, 10**7 // horizon)
    report = bb.check_bound(runs)
    bounds = report.theorems["bound"]
    found = [bounds[B2], b1_of(runs), bounds[A1], report.bound, report.uniform_regret]
    assert found == pytest.approx(figures, rel=0.02)
    assert report.tightest_bound == min(found[:3]) and report.informative
    assert lower is None or report.lower_bound == pytest.approx(lower, rel=0.02)
    assert_mean(totals(runs), regret, 0.01 * regret)


def test_batches():
    runs = played(CLICKS, 10_000, 1000, batch_size=1000)
    report = bb.check_bound(runs)
    assert_mean(totals(runs), 25.2, 0.25)
    assert (report.tightest, report.tightest_bound) == ("D1, with B1", pytest.approx(91.3, rel=0.02))
    assert report.theorems["applies"].all() and not report.applies
    assert report.theorems["bound"][f"D2, with {A3}"] == pytest.approx(np.sqrt(1000 * 1e4 * 1.5 * np.log(4)))
    assert all(name.startswith("D") for name in report.theorems.index)
    np.testing.assert_allclose(bounds_of(CLICKS, 10_000, batch_size=600, delay=400), report.theorems["bound"])
    assert report_of(CLICKS, 100, policy="ids", delay=3).theorems["applies"].to_dict() == {
        name: name.startswith("D2") for name in report.theorems.index
    }


def test_the_formulas_that_need_no_draws():
    """Under Beta(2, 1) and Beta(1, 1), α = (2/3, 1/3), E μ_A* = 3/4, and the means' variances are 1/18 and 1/12."""
    bandit = beta_arms([2, 1])
    entropy = scipy.stats.entropy([2, 1])
    found = bounds_of(bandit, 50, policy="ids")
    assert found[A3] == pytest.approx(np.sqrt(50 * 0.5 * entropy))
    assert found["A4, exact IDS"] == pytest.approx(np.sqrt(50 * entropy * 2 / 3 * (8 * 0.75 - 7 / 6)))
    assert found[A6] == pytest.approx(np.sqrt(100 * np.sqrt(2) * (np.sqrt(2 / 3) + np.sqrt(1 / 3) - 1)))
    n = np.arange(50)
    assert found[CLOSED] == pytest.approx(np.sqrt(50 * (3 / (3 + n) / 18 + 2 / (2 + n) / 12).sum()))
    assert "A4, exact IDS" not in bounds_of(bandit, 50)

    full = report_of(beta_arms([2, 1], feedback="full"), 50).theorems
    bound, error = full.loc["A5, full information", ["bound", "bound_se"]]
    assert abs(bound - np.sqrt(100 * 0.75 * entropy)) < 4 * error
    assert not {B2, CLOSED} & set(full.index)


def test_normal_arms_have_known_widths():
    """After n pulls v = 1/(1 + n/4), whatever was seen. So the T largest of 3·T states are the first T/3 of each."""
    runs = played(normal_arms([0, 1, 2], 1, 2), 300)
    theorems = bb.check_bound(runs).theorems
    widths = np.sqrt(1 / (1 + np.arange(100) / 4))
    assert b1_of(runs) == pytest.approx(np.sqrt(2 * 300 * 3 * (widths**2).sum()), rel=0.005)
    z = np.linspace(6, -3, 2000)
    excess = scipy.stats.norm.pdf(z) - z * scipy.stats.norm.sf(z)
    best = min(900 * e + 3 * widths @ np.interp(e / widths, excess, z) for e in np.geomspace(0.01, 0.3, 100))
    assert best * 0.998 < theorems["bound"][B2] < best * 1.02


def test_contexts_share_out_the_rounds():
    def declare():
        rates = pm.Beta("p", 2, 130, dims=("segment", "arm"))
        pm.Bernoulli("y", rates[pm.Data("z", np.int64(0))], dims="arm")
        return {"context": {"z": "segment"}}

    report = report_of(declared(declare, "ABCD", segment=["a", "b"]), 1000, contexts={"z": ["a"] * 9 + ["b"]})
    alone = bounds_of(CLICKS, 900) + bounds_of(CLICKS, 100)
    found = report.theorems["bound"]
    assert found[[A1, A6, "A7, A3 at each context"]].tolist() == pytest.approx(alone[[A1, A6, A3]], rel=0.02)
    assert report.uniform_regret == pytest.approx(11.6, rel=0.04) and report.lower_bound is None


def exact_regrets(chances, means, horizon, sign=1, batch=1):
    """Thompson sampling's regret and the least of any policy, by recursion over each arm's successes and failures."""
    means = np.array(means, float)
    gaps = (sign * means).max(axis=1, keepdims=True) - sign * means
    is_best = (gaps == 0) / (gaps == 0).sum(axis=1, keepdims=True)

    def joint(counts):
        successes, failures = np.reshape(counts, (2, -1))
        return chances * (means**successes * (1 - means) ** failures).prod(axis=1)

    @functools.cache
    def regret(counts, acted_on, is_optimal):
        """From here on, times the chance of the outcomes so far."""
        if sum(counts) == horizon or not joint(counts).any():
            return 0.0
        acted_on = counts if sum(counts) % batch == 0 else acted_on
        after = [regret(tuple(counts + one), acted_on, is_optimal) for one in np.eye(len(counts), dtype=int)]
        costs = joint(counts) @ gaps + np.reshape(after, (2, -1)).sum(axis=0)
        return costs.min() if is_optimal else joint(acted_on) @ is_best @ costs / joint(acted_on).sum()

    start = (0,) * (2 * means.shape[1])
    return regret(start, start, False), regret(start, start, True)


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    "seed", [seed if seed in (0, 3, 5, 6, 8, 11, 13, 14) else in_ci(seed) for seed in range(16)]
)
def test_tiny_priors_against_their_exact_regret(seed):
    rng = np.random.default_rng(seed)
    arms, horizon, batch, sign = (
        2 + seed % 2,
        int(rng.integers(1, 7)),
        1 + (seed % 4 == 3),
        (-1) ** (seed // 2),
    )
    levels = np.array([0, rng.choice([0.02, 0.3]), rng.choice([0.05, 1])])
    if seed < 8:
        chances, means = rng.dirichlet(np.ones(4)), rng.choice(levels, (4, arms))
        bandit = worlds(chances, means, goal="max" if sign > 0 else "min")
    else:  # Independent arms.
        high = rng.uniform(0.05, 0.95, arms)
        sides = np.array(list(itertools.product([0, 1], repeat=arms)))
        chances, means = np.where(sides, high, 1 - high).prod(axis=1), sides * levels[2]
        with pm.Model() as model:
            pm.Bernoulli("y", levels[2] * pm.Bernoulli("high", high))
        bandit = bb.Bandit(model, "y", goal="max" if sign > 0 else "min")
    thompson, least = exact_regrets(chances, means, horizon, sign, batch)
    runs = played(bandit, horizon, 300, batch_size=batch)
    report = bb.check_bound(runs)
    assert_mean(totals(runs), thompson, 1e-3)
    assert report.theorems["applies"].all() and not report.theorems["bound_se"].any()
    assert (
        report.theorems["bound"] >= thompson
    ).all() and report.lower_bound <= least + 2 * report.lower_bound_se
    assert (seed >= 8) == any("closed form" in name for name in report.theorems.index)
    gaps = (sign * means).max(axis=1) - (sign * means).mean(axis=1)
    assert report.uniform_regret == pytest.approx(horizon * chances @ gaps)


@pytest.mark.parametrize("chance", [1e-2, 1e-4, 1e-8])
def test_the_false_bound_is_not_among_them(chance):
    """One arm pays 0. The other pays 1 with this prior chance, and otherwise never: it is then a hair worse."""
    horizon = round(1 / chance)
    with pm.Model() as model:
        pm.DiracDelta("y", np.array([0, 1]) * pm.math.switch(pm.Bernoulli("pays", chance), 1, -1e-12))
    [kind] = kinds_of(played(bb.Bandit(model, "y"), 1))
    facts = kind.facts.at(horizon, 1.0)
    regret = (1 - chance) * (1 - (1 - chance) ** horizon)
    assert np.sqrt(2 * 2 * horizon * chance * facts.prior_entropy.value) < regret
    found = {each.name: each.bound(facts).value for each in THEOREMS if not each.problem_obstacle(facts)}
    assert regret < found[A1] < 30 and not any(bound < regret for bound in found.values())


@pytest.mark.ci
def test_costs_whose_best_arm_is_always_0():
    """The best arm's second moment is 0, so a formula for rewards would give a bound of 0."""
    means = 0.3 * (1 - np.eye(3))
    thompson, _ = exact_regrets(np.full(3, 1 / 3), means, 8, sign=-1)
    for feedback in ("bandit", "full"):
        report = report_of(
            worlds(np.full(3, 1 / 3), means, goal="min", feedback=feedback), 8, 100, information=True
        )
        assert A1 in report.theorems.index and report.tightest_bound > thompson > 1
        assert report.above_ceiling == 0 and not breaks_a_theorem(report)


def test_rewards_that_no_draw_meets_are_not_taken_for_none():
    """Draws would put each of these bounds at 0. A1 can still be measured from the top of the range."""
    found = bounds_of(beta_arms([1e-6, 1e-6], 1), 1000)
    assert B2 not in found and found[A1] > found[A6]


def test_the_gallery():
    arms = list("ABCD")
    assert {A1, B2} <= set(bounds_of(bb.gallery.counts.bandit(arms), 20).index)
    assert report_of(bb.gallery.revenue.bandit(arms), 2).tightest == A1
    clicks = report_of(bb.gallery.hierarchical_logit.bandit(arms, mu=-4, sigma=0.5, spread=0.5), 2)
    assert clicks.tightest == A1 and clicks.tightest_bound < clicks.bound / 1.5
    assert "second moments (estimated)" in repr(clicks) and "needs the exact posterior" in clicks.caveats[0]


def waits(shape):
    return declared(lambda: pm.Exponential("y", pm.Gamma("rate", shape, 1, dims="arm"), dims="arm"))


def test_a_missing_moment_is_named():
    def lognormal():
        variance = pm.InverseGamma("variance", 5, 1)
        pm.LogNormal("y", pm.Normal("centre", dims="arm"), pm.math.sqrt(variance), dims="arm")

    with warnings.catch_warnings(action="ignore"):
        reports = {"rate": report_of(waits(2), 2), "variance": report_of(declared(lognormal), 2)}
    for name, report in reports.items():
        assert (report.tightest, report.tightest_verdict, report.informative) == (None, "unproved", False)
        assert f'prior on "{name}", a reward' in report.caveats[0] and "alpha > 2" in report.caveats[0]
    assert {A1, CLOSED} == set(bounds_of(waits(3), 2).index)
    agent = bb.Agent(waits(2))
    agent.update(list("ABC") * 3, np.ones(9))
    assert B2 in bounds_of(agent, 2)


def test_a1_for_waiting_times_against_its_integral():
    """With rates from Gamma(9, 1) and c = 0, u = 2·max μ², whose moments are one integral."""
    mu = np.geomspace(0.01, 1000, 20_000)
    law = scipy.stats.invgamma(9)
    density = 3 * law.pdf(mu) * law.cdf(mu) ** 2
    q = np.linspace(0.02, 0.7, 100)
    norms = [np.trapezoid((2 * mu**2) ** (1 / (1 - each)) * density, mu) ** (1 - each) for each in q]
    at_zero = np.sqrt(2 * 3**q * norms * (3 ** (1 - q) - 1) / (q * (1 - q))).min()
    bound, error = report_of(waits(9), 1).theorems.loc[A1, ["bound", "bound_se"]]
    assert 0.8 * at_zero < bound < at_zero + 4 * error


def test_the_lower_bound_for_correlated_arms():
    """Two arms with means ±θ. After n pulls of each, E max E[μ | data] = √(2/π · 2n/(1 + 2n))."""
    report = report_of(linear_arms(np.array([[1.0], [-1.0]])), 100)
    n = np.arange(100)
    exact = (np.sqrt(2 / np.pi) * (1 - np.sqrt(2 * n / (1 + 2 * n)))).sum()
    assert abs(report.lower_bound + 2 * report.lower_bound_se - exact) < 4 * report.lower_bound_se < exact / 2
    assert report.uniform_regret == pytest.approx(100 * np.sqrt(2 / np.pi), rel=0.025)


def test_greedy_play_with_full_information_reaches_the_lower_bound():
    runs = played(uniform_arms(3, feedback="full"), 6, 600, policy="greedy")
    report = bb.check_bound(runs)
    assert_mean(totals(runs), report.lower_bound, report.lower_bound_se)
    assert "below what any policy" not in repr(report)
    assert "below what any policy" in repr(bb.check_bound(runs.assign(regret=runs.regret / 2)))


@pytest.mark.parametrize("theorem", [*THEOREMS[:-1], *STALE], ids=lambda theorem: theorem.name)
def test_every_theorem_keeps_the_contract(theorem, problems):
    """Each has a bound somewhere. It rises with the horizon, and is not proved for random play or a fixed truth."""
    found = [
        facts for facts in problems if not theorem.problem_obstacle(facts) and theorem.bound(facts).value > 0
    ]
    assert found
    for facts in found:
        assert theorem.bound(facts).value < theorem.bound(facts.at(4 * facts.horizon, 0.1)).value
        assert facts.is_stale <= (theorem in STALE)
        assert theorem.play_obstacles(dataclasses.replace(facts, policy="uniform"))
        for change in ({"truth": "fixed"}, {"exact": False}, {"samples_contexts": True}, {"half_life": 9}):
            assert theorem.play_obstacles(dataclasses.replace(facts, **change))


@pytest.fixture(scope="module")
def problems():
    segmented = bb.gallery.segmented
    runs = [
        played(CLICKS, 10, policy="ids"),
        played(CLICKS, 10, delay=2),
        played(uniform_arms(3, feedback="full"), 10),
        played(uniform_arms(4, feedback="semi", actions=2), 10),
        *(played(kinds.make(kind), 10) for kind in ("graph", "cascade", "ball")),
        played(kinds.make("graph"), 10, delay=2),
        played(
            declared(lambda: pm.Bernoulli("y", np.array([0.2, 0.5, 1]) * pm.Uniform("top"), dims="arm")), 10
        ),
        played(segmented.bandit(["A", "B"]), 10, contexts=segmented.contexts()),
    ]
    return [kinds_of(each)[0].facts for each in runs]


def test_the_facts_survive_a_file_and_a_join(tmp_path):
    parts = [played(CLICKS, 30, 40, record=None), played(normal_arms([0, 0, 1]), 20, 60, record=None)]
    xr.concat(parts, "run", join="outer").to_netcdf(tmp_path / "runs.nc", engine="h5netcdf")
    runs = xr.load_dataset(tmp_path / "runs.nc")
    joined, (first, second) = bb.check_bound(runs), map(bb.check_bound, parts)
    expected = (0.4 * first.theorems["bound"] + 0.6 * second.theorems["bound"]).dropna()
    assert joined.theorems["bound"].to_dict() == pytest.approx(expected.to_dict()) and B2 in expected
    for field in ("lower_bound", "uniform_regret"):
        assert getattr(joined, field) == pytest.approx(
            0.4 * getattr(first, field) + 0.6 * getattr(second, field)
        )
    short = bb.check_bound(runs.isel(run=slice(40)).sel(round=slice(10)))
    assert short.theorems["bound"].to_dict() == pytest.approx(bounds_of(CLICKS, 10).to_dict())


def test_runs_of_the_first_release_get_what_their_facts_allow():
    old = xr.load_dataset(ROOT / "tests" / "stored" / "runs-1.nc")
    report = bb.check_bound(old)
    assert report.theorems["bound"][A3] == pytest.approx(report.bound / np.sqrt(2))
    assert report.theorems["bound"][A6] == pytest.approx(np.sqrt(10 * (2 - np.sqrt(2))))
    assert (report.lower_bound, report.uniform_regret, report.informative) == (None, None, None)
    mixed = bb.check_bound(xr.concat([old, played(CLICKS, 5, record=None)], "run", join="outer"))
    assert set(mixed.theorems.index) == set(report.theorems.index) and "the tightest proved one" in repr(
        mixed
    )


def test_a_check_that_could_not_fail_says_from_when_it_could():
    report = report_of(CLICKS, 100)
    assert not report.informative and "says little here" in repr(report)
    assert f"{report.informative_from:,} rounds" in " ".join(repr(report).split())
    assert report_of(CLICKS, report.informative_from).informative
    assert not report_of(CLICKS, report.informative_from // 2).informative


def test_random_play_and_other_truths_are_judged_and_told():
    runs = played(HEADLINES, 1000, 250, policy="uniform")
    report = bb.check_bound(runs)
    assert (report.tightest, report.tightest_verdict, report.verdict) == (B2, "violated", "holds")
    assert repr(report).startswith("No bound is proved for these runs") and not breaks_a_theorem(report)
    assert_mean(totals(runs), report.uniform_regret)
    assert breaks_a_theorem(
        bb.check_bound(runs.assign(policy=runs.policy.str.replace("uniform", "thompson")))
    )
    fixed = report_of(uniform_arms(3), 10, truth={"p": [0.1, 0.2, 0.6]})
    assert (fixed.lower_bound, fixed.uniform_regret) == (None, pytest.approx(3))


def test_two_unlucky_runs_are_no_violation():
    runs = played(uniform_arms(2), 1, record=None)
    report = bb.check_bound(runs.assign(regret=runs.regret * 0 + 0.5))
    assert report.tightest_bound < 0.5 and report.tightest_verdict == "inconclusive"


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize("seed", [*range(9), *(slow(s) for s in range(9, 33))])
def test_no_false_proof_on_random_problems(seed, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import proofs

    with warnings.catch_warnings(action="ignore"):
        _, found = proofs.try_problem(seed)
    assert len(found.applied) and not found.violated and not found.is_too_low
