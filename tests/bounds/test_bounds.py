import numpy as np
import pymc as pm
import pytest
import xarray as xr
import zoo
from support import assert_mean, beta_arms, linear_arms, normal_arms, slow, totals, uniform_arms

import bayesband as bb


def report_of(bandit, horizon=2, runs=2, **options):
    return bb.check_bound(bb.simulate(bandit, horizon, runs, **{"information": False, "seed": 0, **options}))


@pytest.mark.parametrize("count", [400, slow(2000)])
def test_the_ladder_for_ten_bernoulli_arms(count):
    runs = bb.simulate(uniform_arms(10), 1000, count, seed=0)
    report = bb.check_bound(runs)
    assert (report.verdict, report.applies, report.calibrated, report.gamma) == ("holds", True, True, 5)
    assert_mean(totals(runs), 28.14, 0.16), assert_mean(totals(runs, "expected_regret"), 28.11, 0.15)
    assert_mean(totals(runs, "gain"), 2.040, 0.01), assert_mean(runs.entropy_drop, 2.040, 0.005)
    assert_mean(totals(runs, "ratio"), 46.0**2 / np.log(10), 6)
    ratios, gains = totals(runs, "ratio").mean(), totals(runs, "gain").mean()
    np.testing.assert_allclose(
        report.ladder["value"][2:], np.sqrt([ratios * gains, ratios * np.log(10), 5000 * np.log(10)])
    )
    assert (report.measured_bound, report.bound) == tuple(report.ladder["value"][3:])
    assert report.prior_free_bound == pytest.approx(np.sqrt(20_000))
    assert report.regret_se == pytest.approx(totals(runs).std(ddof=1) / np.sqrt(count))
    assert runs.ratio.max() < 5
    assert "holds" in repr(report) and "<table>" in report._repr_html_()


def test_the_checker_can_fail():
    uniform = report_of(uniform_arms(10), 1000, 50, policy="uniform", information=True)
    assert (uniform.verdict, uniform.applies, uniform.calibrated) == ("violated", False, True)
    wrong = report_of(
        beta_arms([90, 10, 10], [10, 90, 90]), 100, 100, truth=uniform_arms(3), information=True
    )
    assert (wrong.calibrated, wrong.applies) == (False, False)
    assert not report_of(uniform_arms(3), batch_size=2).applies
    assert not report_of(uniform_arms(3), delay=1).applies
    assert report_of(uniform_arms(3)).calibrated is None


@pytest.mark.usefixtures("through_play")
def test_counts_have_no_classical_bound():
    poisson = report_of(zoo.make("poisson")[1], 10, 100, information=True)
    assert (poisson.verdict, poisson.gamma, poisson.bound) == ("unproved", None, None)
    assert poisson.calibrated


def test_each_identity_can_fail_alone():
    runs = bb.simulate(uniform_arms(3), 50, 500, seed=0)
    for name, identity in (("expected_regret", "Identity 1"), ("gain", "Identity 2")):
        report = bb.check_bound(runs.assign({name: runs[name] * 1.44}))
        assert report.calibrated is False
        assert [note[:10] for note in report.notes if "fails" in note] == [identity]


def built(build, **arguments):
    with pm.Model() as model:
        build()
    return bb.Bandit(model, **arguments)


def priced():
    pm.Deterministic("sales", np.array([2, 6, 4]) * pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3)))


def valued():
    pm.Bernoulli("y", (p := pm.Beta("p", 1, 1, shape=3)))
    pm.Deterministic("value", p * pm.Uniform("margin", shape=3))


FEATURES = np.random.default_rng(0).normal(size=(30, 2))
TWO_SETS = np.kron(np.eye(2), np.ones(5))


def two_sets():
    pm.DiracDelta("y", pm.math.eq(np.repeat([0, 1], 5), pm.Bernoulli("side", 0.5)) * 1)


@pytest.mark.parametrize(
    ("bandit", "gamma", "theorem"),
    [
        (lambda: uniform_arms(6), 3, "K actions"),
        (lambda: uniform_arms(6, feedback="full"), 0.5, "full information"),
        (lambda: normal_arms([0, 0, 0], [1, 2, 1], 3), 2 * 3 * 13, "K actions"),
        (lambda: normal_arms([0, 0, 0], [1, 2, 1], 3, feedback="full"), 2 * 13, "full information"),
        (lambda: linear_arms(FEATURES @ np.ones((2, 4))), 2 * (4 * FEATURES.sum(1) ** 2 + 1).max(), "affine"),
        (lambda: linear_arms(FEATURES * [1, 1e-12]), 4 * (FEATURES[:, 0] ** 2 + 1).max(), "affine"),
        (lambda: zoo.make("uniform_shared_whole")[1], 1, "affine"),
        (lambda: zoo.make("binomial_through_deterministics")[1], 2 * 3 * 9 / 4, "K actions"),
        (lambda: zoo.make("dirichlet")[1], 2 * 3 * 4, "K actions"),
        (lambda: zoo.make("censored")[1], 2 * 3, "K actions"),
        (lambda: zoo.make("hierarchical_logit")[1], 1.5, "K actions"),
        (lambda: built(priced, reward="sales"), 2 * 3 * 9, "K actions"),
        (
            lambda: built(lambda: pm.Normal("y", 4 * pm.Beta("p", 2, 2, shape=3), 3)),
            2 * 3 * (4 + 9),
            "K actions",
        ),
        (lambda: uniform_arms(6, feedback="semi", actions=3), 3, "semi-bandit"),
        (
            lambda: built(
                lambda: pm.Bernoulli("y", logit_p=pm.Logistic("x", shape=6)), feedback="semi", actions=3
            ),
            3,
            "semi",
        ),
        (lambda: zoo.make("hierarchical_logit", feedback="semi", actions=2)[1], 6, "K actions"),
        (lambda: built(two_sets, feedback="semi", actions=TWO_SETS), 25, "K actions"),
        (lambda: built(valued, outcome="y", reward="value"), None, None),
        (lambda: zoo.make("unknown_variance")[1], None, None),
        (lambda: zoo.make("nonlinear_mean")[1], None, None),
    ],
)
def test_the_proved_constant(bandit, gamma, theorem):
    report = report_of(bandit())
    assert report.gamma == (gamma and pytest.approx(gamma))
    assert report.theorem is None if theorem is None else report.theorem.startswith(theorem)


def test_dependent_items_do_not_get_the_semi_bandit_constant():
    runs = bb.simulate(built(two_sets, feedback="semi", actions=TWO_SETS), 2, 8, seed=0)
    report = bb.check_bound(runs)
    np.testing.assert_allclose(runs.ratio[:, 0], 2.5**2 / np.log(2))
    assert report.gamma >= runs.ratio.max() > 5
    assert any("not provably independent" in note for note in report.notes)
    assert not report_of(uniform_arms(4, feedback="full"), policy="variance_ids").applies


def test_a_semi_bandit_is_calibrated():
    report = report_of(uniform_arms(4, feedback="semi", actions=2), 12, 80, information=True)
    assert (report.verdict, report.applies, report.calibrated) == ("holds", True, True)


def test_unresolved_entropy_takes_the_log_of_the_actions():
    report = report_of(uniform_arms(50, feedback="semi", actions=5), 3, 2, information=True)
    assert (report.gamma, report.entropy) == (25, pytest.approx(np.log(2_118_760)))


@pytest.mark.parametrize(("horizon", "count"), [(40, 60), slow(1000, 100)])
def test_full_information_has_far_less_regret(horizon, count):
    full, plain = (
        report_of(uniform_arms(10, feedback=f), horizon, count, information=True) for f in ("full", "bandit")
    )
    assert (full.verdict, full.applies, full.calibrated) == ("holds", True, True)
    assert full.regret + 4 * full.regret_se < plain.regret / 2


@pytest.mark.usefixtures("through_play")
def test_files_and_joins(tmp_path):
    parts = [
        bb.simulate(uniform_arms(2), 30, 40, seed=0),
        bb.simulate(normal_arms([0, 0, 0]), 20, 60, seed=0),
    ]
    xr.concat(parts, "run", join="outer").to_netcdf(tmp_path / "runs.nc", engine="h5netcdf")
    with xr.open_dataset(tmp_path / "runs.nc") as runs:
        joined, alone = bb.check_bound(runs), [bb.check_bound(part) for part in parts]
        assert bb.check_bound(runs.isel(run=slice(40))).measured_bound == pytest.approx(
            alone[0].measured_bound
        )
    for field in ("bound", "regret", "gamma", "entropy"):
        assert getattr(joined, field) == pytest.approx(
            0.4 * getattr(alone[0], field) + 0.6 * getattr(alone[1], field)
        )
    assert joined.calibrated and not parts[0].attrs and "gamma" not in parts[0]
    assert bb.check_bound(parts[0].sel(round=slice(10))).bound == pytest.approx(np.sqrt(10 * np.log(2)))
    with pytest.raises(bb.DataError, match="lacks"):
        bb.check_bound(parts[0][["regret"]])


def test_one_arm_and_identical_arms():
    assert report_of(beta_arms(1), information=True).verdict == "holds"
    same = report_of(built(lambda: pm.Bernoulli("y", pm.Beta("p", 1, 1), shape=3)), information=True)
    assert (same.regret, same.verdict, same.calibrated) == (0, "holds", True)
