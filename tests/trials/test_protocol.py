"""A protocol's rules, allocations and constraints in a live agent."""

import copy
import dataclasses
import pickle
import re

import designs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support import assert_mean, beta_arms, declared, in_ci

import bayesband as bb
from bayesband.information import means
from bayesband.information.exact.grid import FAST
from bayesband.posteriors.conjugate import shapes

ARMS = ["ctl", "A", "B"]
SAFE = bb.Constraint("toxic", below=0.3, prob=0.2)


def after(successes, trials=100, goal="max", **options):
    agent = bb.Agent(beta_arms(3, labels=ARMS, goal=goal), seed=0, **options)
    agent.update(ARMS, successes, trials=trials)
    return agent


def two_outcomes():
    pm.Bernoulli("cured", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    pm.Bernoulli("toxic", pm.Beta("q", 1, 1, dims="arm"), dims="arm")
    return {"outcome": ["cured", "toxic"], "reward": "cured"}


def dosed(toxic=(5, 12, 55), constraints=(SAFE,), new=bb.Agent, **options):
    agent = new(declared(two_outcomes, ARMS), constraints=constraints, seed=0, **options)
    agent.update(ARMS, {"cured": [20, 40, 70], "toxic": list(toxic)}, trials=100)
    return agent


@pytest.mark.parametrize(
    ("kind", "first", "second", "third", "margin"),
    [
        (shapes.BETA, [26, 30, 22], [75, 70, 90], 1, 0.05),
        (shapes.BETA, [0.5, 2, 3000], [0.5, 9, 9000], 1, 0.3),
        (shapes.BETA, [5, 50, 5], [1e-3, 1e-3, 2e-3], 1, 0.01),
        (shapes.NORMAL, [0, 0.3, -1], [1, 400, 4], 0, 1.0),
        (shapes.STUDENT, [0, 0.3, -1], [1, 4, 0.1], 3, 1.0),
        (shapes.GAMMA, [3, 40, 0.5], [1, 10, 0.2], 1, 2.0),
        (shapes.GAMMA, [3, 40, 0.5], [1, 10, 0.2], -1, 2.0),
        (shapes.INVERSE_GAMMA, [3, 40, 5], [2, 30, 5], -1, 0.5),
        (shapes.LOG_NORMAL, [0, 0.3, -1], [1, 40, 4], 1, 1.0),
    ],
)
def test_the_chances_of_differences_match_independent_draws(kind, first, second, third, margin):
    found = np.column_stack(np.broadcast_arrays(first, second, third, kind)) * 1.0
    centres = found[:, 0] / (found[:, 0] + found[:, 1])  # Only a Beta's quantiles read them.
    levels = np.random.default_rng(0).random((3, 20_000))
    draws = np.column_stack([shapes.quantiles(found[[a]], centres[[a]], levels[a]) for a in range(3)])
    exact = means.IndependentMeans(found[None], centres[None], FAST)
    drawn = means.DrawnMeans(draws[None], np.full((1, 20_000), 1 / 20_000))
    for is_open in np.array([[[True, True, True]], [[True, False, True]]]):
        are_near = np.ptp(draws[:, is_open[0]], axis=1) <= margin
        assert_mean(are_near, exact.within(is_open, margin)[0])
        assert drawn.within(is_open, margin)[0] == pytest.approx(are_near.mean())
    are_above = draws[:, 1:] - draws[:, :1] > -margin / 2
    assert_mean(are_above, exact.tails(-margin / 2, 0).above[0, 1:])
    np.testing.assert_allclose(drawn.tails(-margin / 2, 0).above[0, 1:], are_above.mean(axis=0))


def test_two_normal_arms_have_the_closed_form_and_draws_stand_in_for_a_missing_grid(monkeypatch):
    arms = means.IndependentMeans(np.array([[[0, 4, 0, 1], [0.3, 100, 0, 1.0]]]), np.array([[0, 0.3]]), FAST)
    difference, is_open = scipy.stats.norm(0.3, np.sqrt(0.26)), np.ones((1, 2), bool)
    expected = [difference.cdf(0.4) - difference.cdf(-0.4), difference.sf(0.2), difference.sf(0)]

    def found():
        return [
            arms.within(is_open, 0.4)[0],
            arms.tails(0.2, 0).above[0, 1],
            arms.best(is_open).prob_best[0, 1],
        ]

    assert found() == pytest.approx(expected, abs=5e-5)
    for name in ("fill_best", "fill_above", "fill_within"):
        monkeypatch.setattr(means.differences, name, lambda *arguments: None)
    assert found() == pytest.approx(expected, abs=4 * 0.5 / 20_000**0.5)


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("inference", ["auto", in_ci("quadrature"), in_ci("smc")])
def test_success_against_a_control_has_the_figure_of_compare(goal, inference):
    counts = np.array([30, 48, 45])
    agent = after(counts if goal == "max" else 100 - counts, goal=goal, inference=inference)
    chance = agent.compare("ctl", min_effect=0.05).loc["A", "prob_better"]
    met, missed = (
        agent.should_stop(bb.StoppingRule(control="ctl", prob_better=chance + shift, min_effect=0.05))
        for shift in (-1e-6, 1e-6)
    )
    assert (met.stop, met.arm, met.conclusion, met.prob_better) == (True, "A", "success", chance)
    assert (missed.stop, missed.arm, missed.conclusion) == (False, "A", "")
    assert "chance of beating ctl by over 0.05" in met.reason


def test_futility_closes_arms_and_then_the_trial():
    rule = bb.StoppingRule(control="ctl", prob_better=0.99, futility=0.1, prob_best=0.9)
    one = after([40, 42, 20]).should_stop(rule)
    assert (one.stop, one.closed) == (False, ("B",))
    both = after([40, 22, 20]).should_stop(rule)
    assert (both.stop, both.conclusion, both.arm, both.closed) == (True, "futility", "ctl", ("A", "B"))
    assert after([40, 22, 20]).should_stop(rule, among=["A", "B"]).conclusion == "futility"


def test_dropping_spares_the_control_and_the_last_arm_wins():
    assert after([10, 42, 40]).should_stop(bb.StoppingRule(drop=0.05)).closed == ("ctl",)
    assert after([10, 42, 40]).should_stop(bb.StoppingRule(drop=0.05, control="ctl")).closed == ()
    last = after([10, 60, 20]).should_stop(bb.StoppingRule(drop=0.05))
    assert (last.stop, last.arm) == (True, "A") and "last arm left" in last.reason
    assert after([30, 30, 30]).should_stop(bb.StoppingRule(drop=0.45)).closed == ()


def test_equivalence_is_among_the_arms_that_stay_open():
    agent = after([100, 305, 300], trials=1000)
    assert not agent.should_stop(bb.StoppingRule(equivalence=0.9, margin=0.05)).stop
    found = agent.should_stop(bb.StoppingRule(equivalence=0.9, margin=0.05, drop=0.01))
    assert (found.stop, found.conclusion, found.closed) == (True, "equivalence", ("ctl",))
    draws = np.random.default_rng(0).beta([306, 301], [696, 701], (100_000, 2))
    assert_mean(np.ptp(draws, axis=1) <= 0.05, found.prob_equivalent)


def test_each_look_is_taken_once():
    rule = bb.StoppingRule(prob_best=0.95, looks=[330, 900])
    assert "first look is at 330" in after([10, 60, 20]).should_stop(rule).reason
    agent = after([40, 52, 41], trials=115)
    for _ in range(2):  # Until more data come, it is the same look.
        assert "the look at 330 outcomes, taken at 345" in agent.should_stop(rule).reason
    agent.update(ARMS, [52, 76, 52], trials=150)
    between = agent.should_stop(rule)
    assert not between.stop and between.prob_best > 0.99 and "next is at 900" in between.reason
    agent.update(ARMS, [12, 17, 12], trials=35)
    assert agent.should_stop(rule).stop


def test_a_stop_stands_and_the_last_look_ends_the_trial():
    rule = bb.StoppingRule(control="ctl", prob_better=0.975, looks=[150, 300])
    agent = after([15, 25, 15], trials=50)
    stopped = agent.should_stop(rule)
    agent.update(ARMS, [3, 2, 2], trials=6)
    later = agent.should_stop(rule)
    assert (later.stop, later.arm, later.look, later.prob_better) == (True, "A", 150, stopped.prob_better)
    last = after([30, 35, 31]).should_stop(rule)
    assert (last.stop, last.arm, last.conclusion) == (True, None, "inconclusive")


def saved_and_loaded(agent, folder):
    agent.save(folder / "trial.nc")
    return bb.Agent.load(folder / "trial.nc", agent.bandit)


def opened_again(agent, folder):
    return bb.Agent.open(folder / "trial.db", agent.bandit)


WAYS_TO_KEEP = [saved_and_loaded, opened_again, lambda agent, _: pickle.loads(pickle.dumps(agent))]


def in_a_trial(again, folder):
    bandit = beta_arms(3, labels=ARMS)
    return bb.Agent.open(folder / "trial.db", bandit) if again is opened_again else bb.Agent(bandit, seed=0)


@pytest.mark.parametrize("again", WAYS_TO_KEEP)
def test_a_stored_agent_knows_its_looks_and_the_arms_that_they_closed(again, tmp_path):
    rule = bb.StoppingRule(control="ctl", prob_better=0.99, futility=0.1, looks=[150, 400, 600])
    agent = in_a_trial(again, tmp_path)
    agent.update(ARMS, [15, 22, 5], trials=50)
    assert agent.should_stop(rule).closed == ("B",)

    agent = again(agent, tmp_path)
    agent.update(ARMS, [10, 30, 50], trials=50)  # At a look, B would now win.
    between = agent.should_stop(rule)
    assert (between.stop, between.look, between.closed, between.arm) == (False, None, ("B",), "A")

    agent = again(agent, tmp_path)
    agent.update(ARMS, [10, 20, 40], trials=40)
    stopped = agent.should_stop(dataclasses.replace(rule, looks=[150, 400, 590]), ignore=["fit"])
    assert (stopped.stop, stopped.arm, stopped.look, stopped.closed) == (True, "A", 400, ("B",))
    assert stopped.prob_better == pytest.approx(agent.compare("ctl").loc["A", "prob_better"])


@pytest.mark.parametrize("again", WAYS_TO_KEEP)
def test_a_stored_stop_stands_even_past_the_next_look(again, tmp_path):
    rule = bb.StoppingRule(control="ctl", prob_better=0.975, looks=[150, 200, 300])
    agent = in_a_trial(again, tmp_path)
    agent.update(ARMS, [15, 27, 15], trials=50)
    stopped = agent.should_stop(rule)
    agent.update(ARMS, [15, 2, 2], trials=20)
    later = again(agent, tmp_path).should_stop(rule)
    assert (later.stop, later.arm, later.look, later.prob_better) == (True, "A", 150, stopped.prob_better)
    assert not agent.should_stop(dataclasses.replace(rule, prob_better=0.976)).stop
    assert not agent.with_bandit(agent.bandit).should_stop(rule).stop


def test_historical_controls_use_up_no_look():
    with pm.Model(coords={"arm": ARMS}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        pm.Binomial("y", n=[200, 0, 0], p=p, observed=[140, 0, 0], dims="arm")
    bandit = bb.Bandit(model)
    rule = bb.StoppingRule(control="ctl", prob_better=0.99, futility=0.35, looks=[200, 400])
    assert "and 0 are in" in bb.Agent(bandit).should_stop(rule).reason
    never = bb.StoppingRule(control="ctl", prob_better=0.999999, looks=[200, 400])
    found = bb.operating_characteristics(bandit, never, {"null": {"p": 0.7}}, 400, 5, seed=0)
    assert found["size"].item() == 400


@pytest.mark.ci
def test_a_report_keeps_an_arm_closed_between_looks_and_gives_each_arm_s_prior(tmp_path):
    with pm.Model(coords={"arm": ARMS}) as model:
        pm.Bernoulli("y", pm.Beta("p", [15, 1, 1], [35, 1, 1], dims="arm"), dims="arm")
    agent = bb.Agent(bb.Bandit(model), seed=0)
    rule = bb.StoppingRule(control="ctl", prob_better=0.99, futility=0.1, looks=[150, 400])
    agent.update(ARMS, [15, 20, 5], trials=50)
    agent.should_stop(rule)
    agent.update("A", 1)
    agent.report(tmp_path / "page.html", rule=rule)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Closed at an earlier look: B" in page
    low, high = re.search(r"about ([\d.]+)% and ([\d.]+)% for ctl", page).groups()
    assert [float(low), float(high)] == pytest.approx(
        100 * scipy.stats.beta.ppf([0.025, 0.975], 15, 35), abs=0.4
    )


@pytest.mark.ci
def test_a_report_takes_no_look(tmp_path):
    rule = bb.StoppingRule(control="ctl", prob_better=0.975, looks=[150, 300])
    agent = after([15, 24, 15], trials=50)
    agent.report(tmp_path / "draft.html", rule=rule)
    agent.update(["ctl", "A"], [0, 2], trials=2)
    assert agent.should_stop(rule).stop


def test_a_look_counts_rows_off_the_grid_and_failures_with_no_amount():
    def curve():
        pm.Normal("y", pm.Normal("b") * pm.Data("dose", [0.0, 0.5, 1.0]), 1, observed=[0, 0.2, 1])
        return {"action": {"dose": [0, 1]}}

    def purchases():
        bought = pm.Bernoulli("bought", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        amount = pm.Normal("amount", pm.Normal("mu", 10, dims="arm"), 1, dims="arm")
        pm.Deterministic("revenue", bought * amount, dims="arm")
        return {"outcome": ["bought", "amount"], "reward": "revenue"}

    rule = bb.StoppingRule(prob_best=0.9, looks=[10])
    agent = bb.Agent(declared(curve))
    agent.update(0.7, 0.4)
    assert "and 4 are in" in agent.should_stop(rule).reason
    assert (bb.operating_characteristics(agent, rule, {"flat": {"b": 0}}, 10, 2)["size"] == 6).all()
    agent = bb.Agent(declared(purchases))
    agent.update(["A", "B", "C"], {"bought": [0, 1, 1], "amount": [np.nan, 9, np.nan]})
    assert "and 2 are in" in agent.should_stop(rule).reason
    with pytest.raises(bb.BayesbandError, match="1 earlier pulls still await"):
        bb.simulate(agent, 10, 2, stop=rule)


def test_arms_that_have_yet_to_open_end_no_trial_before_it_begins():
    def escalating():
        pm.Bernoulli("cured", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        pm.Bernoulli("toxic", pm.Beta("q", 1, np.array([20, 1, 1]), dims="arm"), dims="arm")
        return {"outcome": ["cured", "toxic"], "reward": "cured"}

    agent = bb.Agent(declared(escalating), constraints=[bb.Constraint("toxic", below=0.3, prob=0.8)])
    assert not agent.should_stop(bb.StoppingRule(prob_best=0.95)).stop
    with pytest.raises(bb.BayesbandError, match="only one arm is open"):
        bb.simulate(agent, 10, 2, stop=bb.StoppingRule(prob_best=0.95))


def test_a_look_counts_the_pulls_whose_outcomes_are_all_in():
    agent = bb.Agent(declared(two_outcomes, ARMS), seed=0)
    agent.update(ARMS, {"toxic": [0, 0, 1]}, id=[1, 2, 3])
    agent.update("A", {"cured": 1}, id=2)
    assert "and 1 are in" in agent.should_stop(bb.StoppingRule(prob_best=0.9, looks=[3])).reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prob_better": 0.9}, "needs control="),
        ({"equivalence": 0.9}, "needs margin="),
        ({"control": "A"}, "needs a threshold"),
        ({"prob_best": 0.9, "control": "A", "min_effect": 0.1}, "min_effect= needs"),
        ({"control": "A", "prob_better": 0.9, "futility": 0.95}, "must be below prob_better"),
        ({"drop": 0.95}, "below 0.5"),
        ({"prob_best": 0.9, "looks": [20, 10]}, "rising numbers"),
        ({"prob_best": 0.9, "looks": 20}, "rising numbers"),
        ({"prob_best": 0.9, "looks": [0.5, 1]}, "whole number"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(arguments, message):
    with pytest.raises(bb.BayesbandError, match=message):
        bb.StoppingRule(**arguments)


@given(
    st.lists(st.integers(0, 100), min_size=3, max_size=3),
    st.floats(0, 0.3),
    st.floats(0, 0.4),
    st.floats(0, 2),
)
def test_floors_fixed_shares_and_softening(successes, floor, fixed, power):
    plain = np.maximum(after(successes).allocation().to_numpy(), 1e-8)
    softened = after(successes, policy=bb.Soften(power)).allocation().to_numpy()
    np.testing.assert_allclose(softened, plain**power / (plain**power).sum(), atol=1e-12)
    shares = after(successes, policy=bb.Floor(floor, fixed={"ctl": fixed})).allocation().to_numpy()
    rest = plain[1:] / plain[1:].sum()
    expected = (1 - fixed) * designs.with_floors(rest, floor / (1 - fixed))
    np.testing.assert_allclose(shares, [fixed, *expected], atol=1e-9)


@pytest.mark.ci
def test_shares_by_arm_follow_their_labels_as_arms_close(tmp_path):
    agent = after([10, 90, 10], policy=bb.Floor({"B": 0.2}, fixed={"ctl": 0.25}))
    assert agent.allocation().values == pytest.approx([0.25, 0.55, 0.2])
    assert agent.allocation(among=["A", "B"]).values == pytest.approx([0, 0.8, 0.2])
    assert agent.allocation(among=["ctl"]).values == pytest.approx([1, 0, 0])
    numbered = bb.Agent(beta_arms(2, labels=[5, 10]), bb.Floor(0.1, bb.Soften(0.5), fixed={10: 0.3}))
    numbered.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", numbered.bandit).policy == numbered.policy
    runs = bb.simulate(numbered, 200, 20, information=False, seed=0)
    assert_mean(runs["action"].values.ravel(), 0.3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"share": {"Z": 0.1}}, 'unknown arm "Z"'),
        ({"share": 0.4, "fixed": {"ctl": 0.3}}, "does not fit"),
        ({"fixed": dict.fromkeys(ARMS, 0.3)}, "must sum to 1"),
        ({"fixed": 0.3}, "shares by arm"),
        ({"share": {"A": 25}}, "from 0 to 1"),
    ],
)
def test_shares_that_cannot_be_are_refused(arguments, message):
    with pytest.raises(bb.BayesbandError, match=message):
        after([1, 2, 3], policy=bb.Floor(**arguments))


def test_the_most_effective_arm_cannot_win_if_it_is_toxic(new_agent):
    rule = bb.StoppingRule(prob_best=0.95)
    assert dosed(constraints=()).should_stop(rule).arm == "B"
    agent = dosed(new=new_agent)
    found = agent.should_stop(rule)
    assert (found.stop, found.arm, found.closed) == (True, "A", ("B",))
    assert "B is closed: the chance that toxic <= 0.3" in found.reason
    assert "B" not in [agent.choose(), *agent.choose(200)]
    summary = agent.summary()
    assert summary["open"].tolist() == [True, True, False]
    assert summary.loc["B", ["prob_best", "allocation"]].tolist() == [0, 0]
    assert summary["prob_best"].sum() == pytest.approx(1) and summary.loc["B", "mean"] > 0.6
    assert (
        agent.information()["arm"].values.tolist() == agent.timeline()["arm"].values.tolist() == ["ctl", "A"]
    )


def test_a_constraint_s_chances_are_the_posterior_s():
    limits = [
        bb.Constraint("toxic", above=0.1, below=0.25, prob=0.01),
        bb.Constraint("toxic", below=0.1, control="ctl", prob=0.01),
    ]
    draws = np.random.default_rng(0).beta([11, 18, 26], [91, 84, 76], (100_000, 3))
    between, against = dosed((10, 17, 25), limits).summary().iloc[:, -2:].to_numpy().T
    assert_mean((draws >= 0.1) & (draws <= 0.25), between, 0.005)
    assert_mean(draws - draws[:, :1] <= 0.1, against, 0.005)


def test_a_stop_with_no_arm_open_at_a_look_stands():
    agent, rule = dosed((60, 60, 60)), bb.StoppingRule(prob_best=0.95, looks=[300, 5000])
    assert agent.should_stop(rule).look == 300
    agent.update(ARMS, {"cured": [200, 400, 700], "toxic": [0, 0, 0]}, trials=1000)
    later = agent.should_stop(rule)
    assert (later.stop, later.conclusion, later.look) == (True, "no arm open", 300)


def test_with_no_arm_open_nothing_is_chosen():
    agent = dosed((60, 60, 60))
    with pytest.raises(bb.DataError, match=r"no arm is open.*ctl is closed"):
        agent.choose()
    with pytest.warns(bb.DataWarning, match="no arm is open"):
        assert not agent.allocation().any()
    found = agent.should_stop(bb.StoppingRule(prob_best=0.95))
    assert (found.stop, found.arm, found.conclusion, found.closed) == (True, None, "no arm open", tuple(ARMS))
    assert agent.should_stop(bb.StoppingRule(prob_best=0.95, looks=[1000])).stop
    assert (
        "winner's chance that toxic <= 0.3 is about 0.3"
        in dosed((5, 32, 55)).should_stop(bb.StoppingRule(prob_best=0.95)).reason
    )
    with pytest.raises(bb.DataError, match="no arm is open"):
        dosed().choose(among=["B"])


def test_an_arm_opens_again_and_each_context_has_its_own():
    def declare():
        group = pm.Data("group", np.array(0))
        pm.Bernoulli("cured", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
        pm.Bernoulli("toxic", pm.Beta("q", 1, 1, dims=("age", "arm"))[group], dims="arm")
        return {"outcome": ["cured", "toxic"], "reward": "cured", "context": {"group": "age"}}

    agent = bb.Agent(declared(declare, "AB", age=["young", "old"]), constraints=[SAFE], seed=0)
    for age, toxic in (("young", [5, 5]), ("old", [5, 45])):
        agent.update(["A", "B"], {"cured": [10, 90], "toxic": toxic}, trials=100, context={"group": age})
    assert agent.choose(context=pd.DataFrame({"group": ["old", "young", "old"]})) == ["A", "B", "A"]
    assert agent.choose(average=True) == "B"
    agent.update("B", {"cured": 270, "toxic": 10}, trials=300, context={"group": "old"})
    assert agent.choose(context={"group": "old"}) == "B"


def test_constraints_go_with_the_agent(tmp_path):
    agent = dosed()
    agent.save(tmp_path / "agent.nc")
    others = [
        bb.Agent.load(tmp_path / "agent.nc", agent.bandit),
        pickle.loads(pickle.dumps(agent)),
        copy.deepcopy(agent),
        agent.with_bandit(agent.bandit),
    ]
    assert all(other.constraints == (SAFE,) and other.choose() != "B" for other in others)
    assert bb.Agent.load(tmp_path / "agent.nc", agent.bandit, constraints=[]).choose() == "B"
    assert (bb.simulate(agent, 5, 3, seed=0)["action"] != 2).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bb.Constraint("toxic", prob=0.5), "needs below= or above="),
        (lambda: bb.Constraint("toxic", below=0.1, above=0.2, prob=0.5), "no mean is both"),
        (lambda: bb.Constraint("toxic", below=0.1, prob=80), "between 0 and 1"),
        (lambda: dosed(constraints=[bb.Constraint("tox", below=0.5, prob=0.5)]), '"tox" is not in the model'),
        (
            lambda: dosed(constraints=[bb.Constraint("toxic", below=0.5, prob=0.5, control="Z")]),
            "unknown arm",
        ),
        (lambda: dosed(constraints=["toxic"]), "takes a list"),
        (lambda: dosed(constraints=[bb.Constraint("toxic", below=30, prob=0.5)]), "as a fraction"),
        (
            lambda: dosed().should_stop(bb.StoppingRule(control="A", futility=0.1, min_effect=-10)),
            "as a fraction",
        ),
        (lambda: bb.Soften(0.5, bb.Floor(0.1)), "undo the floors"),
    ],
)
def test_a_bad_constraint_or_margin_is_refused(make, message):
    with pytest.raises(bb.BayesbandError, match=message):
        make()


class LeastToxic:
    def allocation(self, belief):
        assert belief.outcome("toxic").draws(3).shape == (3, len(belief.arms))
        return np.eye(len(belief))[belief.outcome("toxic").mean.argmin()]


@pytest.mark.parametrize("inference", ["auto", in_ci("smc")])
def test_a_policy_sees_the_other_outcomes(inference):
    agent = dosed((30, 5, 55), constraints=(), policy=LeastToxic(), inference=inference)
    assert (agent.choose(), agent.choose(among=["ctl", "B"])) == ("A", "ctl")
    truth = {"p": 0.5, "q": [0.3, 0.05, 0.55]}
    assert (bb.simulate(agent, 6, 2, truth=truth, information=False, seed=0)["action"] == 1).all()
