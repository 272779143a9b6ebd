"""What a report says is true, and plain."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import beta_arms, declared, in_ci, linear_arms, uniform_arms

import bayesband as bb

pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
NUMBER = r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?|inf"
SURE = beta_arms([30, 10, 10], [10, 30, 30])
PRIORS = [uniform_arms(3), SURE, beta_arms([1, 1, 1], 200), beta_arms([0.2] * 3, 0.2)]


def report_of(bandit, horizon=2, runs=2, **options):
    return bb.check_bound(bb.simulate(bandit, horizon, runs, **{"seed": 0, **options}))


def value(text):
    return float(text.replace(",", ""))


def assert_true_relations(report):
    """It reads the text alone. Each figure is allowed its rounding, and four of the errors that are printed."""
    steps = re.findall(
        rf"^  ([=≤≠>]?) ?\S.*?  +({NUMBER})(?: ± ({NUMBER}))?$", report.details().split("Notes")[0], re.M
    )
    assert len(steps) == len(report.ladder.dropna(subset="value")) or len(report.ladder) < 2
    for (_, *above), (sign, *own) in itertools.pairwise(steps):
        upper, lower = value(above[0]), value(own[0])
        rounding = 1e-3 * min(abs(upper), abs(lower))
        slack = rounding + 4.2 * math.hypot(value(above[1] or "0"), value(own[1] or "0"))
        holds = {"=": abs(upper - lower) <= slack, "≤": upper <= lower + rounding, ">": upper >= lower}
        assert holds.get(sign, True), (above, sign, own)
    text = " ".join(repr(report).split())
    equations = re.findall(rf"√\(T·Γ·H\) = √\(({NUMBER}) × ({NUMBER}) × ({NUMBER})\) = ({NUMBER})", text)
    assert text.count(" = ") == 2 * len(equations) and "≤" not in text
    for *factors, bound in equations:
        assert math.sqrt(math.prod(map(value, factors))) == pytest.approx(value(bound), rel=0.006)
    if found := re.search(
        rf"passed its self-check: it predicted a regret of ({NUMBER}) for these runs, and they had ({NUMBER})",
        text,
    ):
        low, high = sorted(map(value, found.groups()))
        assert high <= 2.02 * low


@pytest.mark.ci
@settings(max_examples=80)
@given(
    st.sampled_from(PRIORS),
    st.sampled_from([None, None, *PRIORS, {"p": [0.1, 0.5, 0.9]}]),
    st.sampled_from(["thompson", "uniform", "greedy"]),
    st.sampled_from([1, 2, 3, 10, 40]),
    st.sampled_from([1, 4, 100]),
    st.sampled_from([{}, {"batch_size": 30}, {"record": 3}, {"reference": "auto"}, {"information": False}]),
    st.integers(0, 1000),
)
def test_no_printed_relation_is_false(prior, truth, policy, runs, horizon, options, seed):
    assert_true_relations(report_of(prior, horizon, runs, truth=truth, policy=policy, seed=seed, **options))


def test_a_wrong_prior_comes_first():
    report = report_of(SURE, 300, 60, truth=uniform_arms(3))
    assert_true_relations(report)
    assert (
        repr(report).startswith("The posterior FAILED its self-check")
        and "not drawn from the prior" in report.caveats[0]
    )
    assert report.ladder.index[1].startswith("≠") and not report.theorems["applies"].any()


def test_a_step_that_goes_down_is_not_printed_as_going_up():
    report = report_of(uniform_arms(3), 200, 2, seed=2)
    inflated = bb.simulate(uniform_arms(3), 200, 40, seed=0)
    inflated = bb.check_bound(inflated.assign(gain=inflated["gain"] * 3))
    assert [name[0] for name in inflated.ladder.index[1:]] == list("=≤>≤")
    assert_true_relations(inflated), assert_true_relations(report)


@pytest.mark.parametrize("runs", [1, 2, 3])
def test_too_few_runs_are_said_to_be_so(runs):
    for seed in range(5):
        report = report_of(SURE, 300, runs, truth=uniform_arms(3), seed=seed)
        assert not report.calibrated
        assert report.calibrated is False or "too few runs" in repr(report)
    assert report_of(uniform_arms(2), 1, runs, policy="greedy", truth={"p": [0.5, 0.5]}).calibrated is None


def test_runs_that_miss_the_rare_cases_do_not_fail_a_right_posterior():
    found = [report_of(beta_arms([60, 40], [40, 60]), 20, 30, seed=seed).calibrated for seed in range(20)]
    assert False not in found and None in found
    rare_clicks = [report_of(beta_arms([0.5] * 5, 500), 2, 100, seed=seed).calibrated for seed in range(5)]
    assert False not in rare_clicks and None in rare_clicks
    # Here the click that no run meets would raise the entropy.
    report = report_of(beta_arms([0.5, 300], [5000, 1e6]), 2, 100, policy="uniform")
    predicted, fell = map(value, re.findall(rf"by ({NUMBER})", report.self_check))
    assert report.calibrated is None and fell > 2 * predicted


@pytest.mark.slow
def test_many_runs_leave_no_excuse_under_unbounded_rewards():
    runs = bb.simulate(bb.gallery.gaussian.bandit(["A", "B"]), 5, 4000, seed=0)
    assert bb.check_bound(runs).calibrated
    assert bb.check_bound(runs.assign(expected_regret=1.5 * runs["expected_regret"])).calibrated is False


def test_joined_runs_are_described_as_they_are():
    parts = [
        bb.simulate(uniform_arms(2), 4, 3, seed=0, reference="auto"),
        bb.simulate(uniform_arms(2), 9, 3, batch_size=5, seed=0),
    ]
    text = " ".join(repr(bb.check_bound(xr.concat(parts, "run", join="outer"))).split())
    assert "no lag or batches of 5" in text and "up to 9 rounds" in text and "against a reference" not in text


def rarely_huge(rng):
    return {"x": rng.normal(size=2) * (1e5 if rng.random() < 1 / 2000 else 1)}


def test_a_function_of_contexts_gives_only_an_estimate():
    bandit = bb.gallery.contextual_linear.bandit(list("AB"), features=2)
    report = report_of(bandit, 20, contexts=rarely_huge, information=False, seed=1)
    assert len(report.theorems) and not report.applies and not report.theorems["applies"].any()
    assert (report.theorems["bound_se"] > 0).all() and "estimates from a sample" in report.caveats[0]
    alike = report_of(bandit, 20, contexts=lambda rng: {"x": [1, 1]}, information=False)
    assert alike.theorems["bound_se"].isna().all() and "(estimated)" in repr(alike)
    assert report_of(bandit, 20, contexts={"x": np.eye(2)}, information=False).applies


@pytest.mark.parametrize("engine", ["laplace", in_ci("advi"), in_ci("smc")])
def test_no_theorem_applies_to_approximate_inference(engine):
    report = report_of(uniform_arms(3), inference=engine, information=False)
    assert not report.applies and not report.theorems["applies"].any()
    assert report.theorems["obstacles"].str.contains("needs the exact posterior").all()
    assert repr(report).startswith("No bound is proved for these runs")


@pytest.mark.ci
@pytest.mark.parametrize("policy", ["ids", "variance_ids"])
@pytest.mark.parametrize(
    ("bandit", "applies"),
    [
        (lambda: uniform_arms(3), True),
        (lambda: uniform_arms(30, feedback="semi", actions=8), False),
        (lambda: linear_arms(np.eye(3, 2) + 1), False),
    ],
)
def test_no_theorem_applies_to_ids_from_draws(bandit, applies, policy):
    report = report_of(bandit(), policy=policy, information=False)
    assert report.applies == report.theorems["applies"].any() == applies
    assert applies or "weigh every action exactly" in report.caveats[0]


def test_the_tightest_bound_is_one_that_applies():
    report = report_of(beta_arms([2] * 3, 130), 100, policy="ids", information=False)
    assert report.tightest == "A4, exact IDS" != report.theorems.index[0]
    assert report.theorems["bound"].is_monotonic_increasing


def test_b1_needs_a_reward_that_is_seen():
    """Its formula would give 44.7 here, where the regret is about 500."""

    def declare():
        pm.Normal("y", 0.001 * pm.Normal("mu", dims="arm"), 1, dims="arm")
        return {"reward": "mu"}

    report = report_of(declared(declare, "AB"), 1000, 20, information=False, record=2)
    assert report.regret > 300 and (report.theorems["bound"] > report.regret).all()
    manual = (Path(__file__).parents[2] / "docs/theory/theorems.md").read_text("utf-8")
    assert "a function of what is seen" in manual.partition("**Closed form.**")[2].partition("###")[0]


def test_the_default_text_has_no_code_and_the_details_have_the_rest():
    report = report_of(uniform_arms(3), 50, 100)
    assert not re.search(r"\b[A-H][1-7]\b|identity|_t\b|A\*|σ", repr(report))
    details = report.details()
    assert repr(details) == details and all(key in details for key in report.theorems.index)
    assert all(note in " ".join(details.split()) for note in report.notes)
    assert not report.theorems.index.str.contains(r"2KT|E1\(a\)|^B1, posterior").any()
    assert report_of(uniform_arms(3), delay=1).prior_free_bound is None


def test_a_notebook_shows_the_same_with_a_plot_and_text_stays_text():
    report = report_of(
        declared(lambda: pm.Normal("<b>$x\x1b", pm.Normal("mu", dims="arm"), dims="arm")),
        5,
        5,
        information=False,
    )
    page = report._repr_html_()
    assert 'src="data:image/png;base64,iVBOR' in page and "&lt;b&gt;$x" in page and "<b>" not in page
    assert (
        "\x1b" not in page + repr(report) and "Simulated 5 runs" in page and "classical upper bound" in page
    )
