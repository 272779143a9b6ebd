"""Sums in place of events."""

import io
import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import declared, same_moments, slow
from typer.testing import CliRunner
from zoo import make

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.cli import app
from bayesband.core import sums
from bayesband.core.rows import Rows
from bayesband.gallery import counts, gaussian, revenue
from bayesband.numerics.stream import Stream

ARMS = ["A", "B", "C"]


def positive(name="rate"):
    return pm.Gamma(name, 6, 4, dims="arm")


def chance():
    return pm.Beta("p", 3, 3, dims="arm")


def centre():
    return pm.Normal("mu", 0, 1, dims="arm")


OTHERS = {
    "negative_binomial": lambda: pm.NegativeBinomial("y", mu=positive(), alpha=3, dims="arm"),
    "geometric": lambda: pm.Geometric("y", chance(), dims="arm"),
    "gamma": lambda: pm.Gamma("y", 3, positive(), dims="arm"),
    "log_normal": lambda: pm.LogNormal("y", centre(), 0.7, dims="arm"),
    "log_normal_of_unknown_spread": lambda: pm.LogNormal("y", centre(), pm.Uniform("s", 0.3, 1), dims="arm"),
    "hurdle_gamma": lambda: pm.HurdleGamma("y", chance(), 2, positive(), dims="arm", default_transform=None),
}
EXACT = [
    "binomial_through_deterministics",
    "gaussian",
    "linear",
    "poisson",
    "exponential",
    "unknown_variance",
]
EXACT += ["shared_precision", "two_outcomes"]
SAMPLED = ["independent_variance", "hurdle", "hurdle_counts", "zero_inflated", *OTHERS]
pytestmark = pytest.mark.filterwarnings("ignore:this model shows")


def bandit_of(name):
    return declared(OTHERS[name]) if name in OTHERS else make(name)[1]


def both_ways(bandit, inference="auto", sizes=(1, 13, 40)):
    """One agent is given pulls, and the other their sums."""
    problem = bandit._problem
    rng = np.random.default_rng(0)
    drawn = problem.draw_outcomes(problem.draw_prior(1, rng), problem.contexts.nothing, rng, max(sizes))
    pulls, summed = (bb.Agent(bandit, inference=inference, seed=seed) for seed in (0, 1))
    names = list(problem.outcomes.channels)
    is_log = bool(problem.reader.summing.logged)
    for position, (arm, size) in enumerate(zip(ARMS, sizes, strict=True)):
        own = dict(zip(names, drawn[:size, position].T, strict=True))
        pulls.update(arm, own)
        addends = {f"log_{name}": np.log(y[y > 0]) for name, y in own.items()} if is_log else own
        summed.update(
            arm,
            {name: y.sum() for name, y in addends.items()},
            trials=size,
            squares={name: y @ y for name, y in addends.items()},
            conversions={name: np.count_nonzero(y) for name, y in own.items()},
        )
    return pulls, summed


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize("name", EXACT + SAMPLED)
def test_sums_have_the_likelihood_of_their_events_up_to_a_constant(name):
    bandit = bandit_of(name)
    problem = bandit._problem
    theta = problem.draw_prior(20, np.random.default_rng(1))
    first, second = (state_of(agent).history.rows() for agent in both_ways(bandit))
    assert (
        np.ptp(problem.total_log_likelihood(theta, first) - problem.total_log_likelihood(theta, second))
        < 1e-7
    )
    assert second.size <= 12 and second.weights.sum() == 54


@pytest.mark.parametrize("name", EXACT)
def test_sums_give_the_same_exact_posterior(name):
    first, second = (state_of(agent).posterior.state() for agent in both_ways(bandit_of(name)))
    for key in first:
        np.testing.assert_allclose(first[key], second[key], 1e-9, 1e-12)


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize(
    "name",
    [each if each in ("poisson", "hurdle") else slow(each) for each in EXACT + SAMPLED],
)
def test_sums_give_the_same_posterior_on_smc(name):
    agents = both_ways(bandit_of(name), bb.SMC(particles=2000))
    same_moments(*(state_of(agent).posterior.draw(8000, Stream(0)) for agent in agents), 400)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=30), st.sampled_from(range(2 * sums.HURDLE)))
def test_stand_ins_keep_the_sums(values, form):
    values = np.array(values, float)
    addends = values[values > 0] if form >= sums.HURDLE else values
    row = Rows.once(np.zeros(1, int), np.array([[addends.sum()]]), np.empty((1, 0)))
    columns = (np.array([[each]], float) for each in (form, addends @ addends, len(addends)))
    found = sums.stand_ins(row, np.array([len(values)], float), *columns)
    made = found.values[:, 0].repeat(found.weights.astype(int))
    assert len(made) == len(values) == found.weights.sum()
    made = np.log(made[made > 0]) if sums.are_logs(form) else made
    assert made.sum() == pytest.approx(addends.sum(), abs=1e-9)
    assert form % sums.HURDLE < sums.SPREAD or made @ made == pytest.approx(addends @ addends, abs=1e-7)


def test_memory_follows_the_rows():
    agent = bb.Agent(counts.bandit(ARMS))
    agent.update(ARMS, [3e14, 2e14, 1e14], trials=1e14)
    agent.update_from_log(pd.DataFrame({"arm": ["A"], "y": [3], "n": [1e14]}), weight="n", seen="keep")
    assert len(agent.history) == 4 and state_of(agent).history.rows().size <= 4
    assert state_of(agent).posterior.state()["table_0"][0].tolist() == [6e14 + 2, 2e14 + 1]


@pytest.mark.quick_one_in(3)
@pytest.mark.parametrize(
    ("name", "total", "options", "cause"),
    [
        ("threshold_reward", 3, {}, "is StudentT, for which sums are not known to be sufficient"),
        ("dirichlet", 3, {}, "is Categorical"),
        ("censored", 3, {}, "is Censored"),
        ("dependent_outcomes", {"visits": 5, "sales": 1}, {}, "depends on another outcome"),
        ("unknown_variance", 3, {}, "needs squares="),
        ("unknown_variance", 30, {"squares": 4}, "no such pulls have these squares"),
        ("poisson", 2.5, {}, "multiply a mean by its trials"),
        ("exponential", -1, {}, "no pulls that the model allows"),
        ("binomial_through_deterministics", 31, {}, "no pulls that the model allows"),
        ("zero_inflated", 3, {}, "needs conversions="),
        ("zero_inflated", 3, {"conversions": 4}, "no pulls that the model allows"),
        ("zero_inflated", 3, {"conversions": 11}, "at most the trials"),
        ("zero_inflated", 3, {"conversions": 0}, "the total is 0"),
        ("hurdle", 120, {"conversions": 4}, "sums of the amounts are not sufficient"),
        ("two_outcomes", {"bought": 3, "spend": 4}, {"trials": {"bought": 9, "spend": 3}}, "same trials"),
        ("poisson", 3, {"trials": None, "squares": 9}, "pass their trials="),
    ],
)
def test_sums_that_will_not_do_are_refused(name, total, options, cause):
    agent = bb.Agent(bandit_of(name), seed=0)
    with pytest.raises(bb.DataError, match=cause):
        agent.update("A", total, **({"trials": 10} | options))
    assert agent.history.empty


def test_an_unknown_shape_needs_more_than_sums():
    bandit = declared(lambda: pm.Gamma("y", positive("shape"), 1, dims="arm"))
    with pytest.raises(bb.DataError, match="Gamma with an unknown alpha"):
        bb.Agent(bandit, seed=0).update("A", 3, trials=2)


def test_totals_that_may_be_meant_otherwise_are_said():
    agent = bb.Agent(bandit_of("two_outcomes"), seed=0)
    with pytest.warns(bb.DataWarning, match='If only pulls with "bought" have one'):
        agent.update("A", {"bought": 3, "spend": 4}, trials=10)
    assert not agent.checks()["passed"]["data"]


def read(bandit, text, agent=None, **options):
    agent = agent or bb.Agent(bandit, seed=0)
    agent.update_from_log(pd.read_csv(io.StringIO(text.replace(" / ", "\n"))), **options)
    return agent


@pytest.mark.quick_one_in(4)
@pytest.mark.parametrize("name", ["poisson", "unknown_variance", "hurdle", "two_outcomes"])
def test_a_history_of_sums_and_pulls_is_saved_and_read_as_a_log(name, tmp_path):
    agent = both_ways(bandit_of(name))[1]
    agent.update("A", dict.fromkeys(agent.bandit._problem.outcomes.channels, 1))
    agent.save(tmp_path / "agent.nc")
    loaded = bb.Agent.load(tmp_path / "agent.nc", agent.bandit, seed="fresh")
    pd.testing.assert_frame_equal(loaded.history, agent.history)
    again = bb.Agent(agent.bandit, seed=0)
    again.update_from_log(agent.history, trials="trials")
    pd.testing.assert_frame_equal(again.history, agent.history[list(again.history)])


@pytest.mark.parametrize(
    ("bandit", "text", "cause"),
    [
        ("gaussian", "arm,n,y / A,10,3.5 / B,12,4", "may be a total or a mean"),
        ("gaussian", "arm,n,avg_y,squares / A,10,3.5,9 / B,12,4,9", "looks like a mean"),
        (
            "hurdle",
            "arm,visitors,orders,revenue / A,10,3,50 / B,12,4,70",
            "Export the sum of their natural logs",
        ),
        ("unknown_variance", "arm,users,total / A,10,3.5 / B,12,4", "--squares"),
        ("gaussian", "arm,n,y_p50,squares / A,10,3.5,9 / B,12,4,9", "cannot give"),
        ("hurdle", "arm,n,orders,y,log_y / A,900,40,1990,64 / B,800,30,1700,50", "base 10"),
        ("censored", "arm,users,total / A,10,3.5 / B,12,4", "not known to be sufficient"),
    ],
)
def test_a_log_of_doubtful_sums_is_refused(bandit, text, cause):
    with pytest.raises(bb.DataError, match=cause):
        read(bandit_of(bandit), text)


@pytest.mark.ci
def test_conversions_beside_revenue_from_a_command(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("Variant;Visitors;Orders;Revenue\nA;10.000;300;6.000,50\nB;10.000;330;8.250,00\n")
    found = json.loads(
        CliRunner().invoke(app, ["analyze", "revenue", str(path), "--set", "shape=1", "--json"]).stdout
    )
    assert found["read"]["conversions"] == ["Orders"] and found["pulls"] == [10_000, 10_000]
    assert found["mean"] == pytest.approx([0.6, 0.825], rel=0.02)


def test_the_logs_are_preferred_to_the_amounts_beside_them():
    text = "arm,users,buyers,revenue,sum_log_revenue,sum_log_revenue_sq / A,900,40,990,120,380 / B,800,30,700,93,300"
    history = read(revenue.bandit(["A", "B"]), text).history
    assert history.iloc[0].tolist() == ["A", 900, 120, 380, 40]


def test_running_totals_of_sums_may_fall_and_may_grow():
    bandit = bandit_of("unknown_variance")
    days = ["2026-03-02,A,10,3,12", "2026-03-03,A,20,-1,25", "2026-03-04,A,30,2,33"]
    text = " / ".join(["date,arm,n,y,y_squares", *days])
    with pytest.raises(bb.DataError, match="running totals"):
        read(bandit, text)
    whole = bb.Agent(bandit)
    whole.update("A", 2, trials=30, squares=33)
    found = [read(bandit, text, cumulative=True), read(bandit, text, cumulative=True, time="date")]
    for options in ({"seen": "skip"}, {"seen": "replace", "time": "date"}):
        agent = None
        for day in days:
            agent = read(bandit, f"date,arm,n,y,y_squares / {day}", agent, cumulative=True, **options)
        found.append(agent)
    for agent in found:
        pd.testing.assert_frame_equal(agent.summary(), whole.summary())


def test_a_day_of_sums_is_replaced_and_a_second_reading_refused():
    text = "date,arm,visitors,clicks / 2026-03-02,A,100,{} / 2026-03-02,B,100,250"
    agent = read(counts.bandit(ARMS), text.format(200), time="date")
    read(None, text.format(230), agent, time="date", seen="replace")
    assert agent.summary()["mean"]["A"] == pytest.approx(232 / 101)
    with pytest.raises(bb.DataError, match="already has counts"):
        read(None, text.format(200), read(counts.bandit(ARMS), text.format(200)))


def test_another_model_takes_the_sums_only_if_they_are_sufficient_for_it():
    agent = bb.Agent(counts.bandit(ARMS))
    agent.update(ARMS, [20, 30, 41], trials=10)
    assert agent.with_bandit(gaussian.bandit(ARMS)).summary()["mean"]["C"] == pytest.approx(41 / 11)
    for name, cause in (
        ("unknown_variance", "squares"),
        ("log_normal", "logs"),
        ("bernoulli", "is one trial"),
    ):
        with pytest.raises(bb.ModelError, match=cause):
            agent.with_bandit(bandit_of(name))
    with pytest.raises(bb.ModelError, match="do not show the pulls"):
        agent.to_inference_data(log_likelihood=True)


@pytest.mark.parametrize(
    "header", ["total_pages,total_pages_sq", "y_sum,sum_of_squares", "SumPages,PagesSumSq"]
)
def test_the_usual_headers_of_totals_and_squares(header):
    history = read(bandit_of("poisson"), f"variant,users,{header} / A,10,20,70 / B,10,30,99").history
    assert history.iloc[0].tolist() == ["A", 10, 20, 70]


@pytest.mark.quick_one_in(5)
@pytest.mark.parametrize(
    "subtotals", [[",,A,60,12"], ["1,All,A,30,5", "2,All,A,30,7"], ["1,,A,30,5", "2,,A,30,7", ",,A,60,12"]]
)
@pytest.mark.parametrize("name", ["bernoulli", "poisson"])
def test_the_subtotals_of_a_rollup_are_not_counted_twice(name, subtotals):
    rows = ["day,segment,arm,users,clicks", "1,x,A,10,2", "1,y,A,20,3", "2,x,A,12,1", "2,y,A,18,6"]
    with pytest.raises(bb.DataError, match="looks like a total"):
        read(bandit_of(name), " / ".join(rows + subtotals))
    assert read(bandit_of(name), " / ".join(rows + subtotals), totals="skip").summary()["pulls"]["A"] == 60
    assert read(bandit_of(name), " / ".join([*rows, "2,,A,7,1"])).summary()["pulls"]["A"] == 67


@pytest.mark.filterwarnings("error")
def test_a_guardrail_beside_a_conversion_is_no_doubt():
    def declare():
        pm.Bernoulli("ordered", chance(), dims="arm")
        pm.Poisson("views", positive(), dims="arm")
        return {"outcome": ["ordered", "views"], "reward": "ordered"}

    agent = bb.Agent(declared(declare))
    agent.update("A", {"ordered": 3, "views": 20}, trials=10)
    assert agent.history["views"].tolist() == [20]
