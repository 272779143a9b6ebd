"""An agent that starts from a user's own fit."""

import functools

import numpy as np
import pymc as pm
import pytest
import scipy.stats
import xarray as xr
from support import assert_mean, flat, in_ci, long_nuts, normal_arms

import bayesband as bb
from bayesband.graph.compat import group, inference_data
from bayesband.simulation.remaining import forecast

RNG = np.random.default_rng(0)
DOSES = RNG.uniform(0, 3, 530)
SEEN = RNG.normal(1 + 0.3 * DOSES)
STOP = bb.StoppingRule(prob_best=0.6)


def model_of(rows=30, scale=2.0, shift=0.0):
    with pm.Model() as model:
        b = pm.Normal("b", 0, scale, shape=2)
        pm.Normal("y", b[0] + b[1] * pm.Data("dose", DOSES[:rows] + shift), 1, observed=SEEN[:rows])
    return model


@functools.cache
def bandit_of(**arguments):
    return bb.Bandit(model_of(**arguments), action={"dose": [0, 1, 2]})


def posterior(rows=30):
    design = np.column_stack([np.ones(rows), DOSES[:rows]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 4)
    return scipy.stats.multivariate_normal(covariance @ design.T @ SEEN[:rows], covariance)


def fit(seed=0, change=lambda draws: draws, shape=(4, 1000), **groups):
    """Exact draws, as a sampler would return them. Each of the `groups` is a function of those."""
    draws = change(posterior().rvs(shape, random_state=seed).reshape(*shape, 2))
    made = {name: xr.Dataset(make(draws)) for name, make in groups.items()}
    return inference_data({"posterior": xr.Dataset({"b": (("chain", "draw", "b_dim_0"), draws)}), **made})


def recorded(draws):
    return {"lp": (("chain", "draw"), posterior().logpdf(draws) - 7)}


def test_it_chooses_from_the_draws_themselves(new_agent, tmp_path):
    idata = fit(sample_stats=recorded)
    agent = new_agent(bandit_of(), inference="smc", draws=idata, seed=0)
    np.testing.assert_array_equal(agent._state.posterior.points.theta, flat(idata, "b"))
    assert agent.allocation().sel(arm=2) == pytest.approx(np.mean(flat(idata, "b")[:, 1] > 0))
    assert "4,000 draws" in agent.inference.reason and agent.checks().loc["inference", "passed"]
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", bandit_of(), seed="resume").choose(9) == agent.choose(9)


@pytest.mark.parametrize(
    "inference", ["smc", in_ci("laplace"), in_ci("advi"), pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_it_moves_on_to_the_posterior_of_all_the_data(inference):
    moments = []
    for seed in range(8):
        agent = bb.Agent(bandit_of(), inference=inference, draws=fit(seed, shape=(2, 250)), seed=seed)
        # Mean-field ADVI is too narrow, so it is judged by its centre, just after a fit.
        for rows in np.split(np.arange(30, 530), 1 if inference == "advi" else 5):
            agent.update(DOSES[rows], SEEN[rows])
        found = agent._state.posterior
        gaps = found.points.theta - posterior(530).mean
        moments.append(found.weights @ np.hstack([gaps, gaps**2]))
    assert_mean(np.array(moments)[:, :2], 0)
    if inference != "advi":
        assert_mean(np.array(moments)[:, 2:], np.diag(posterior(530).cov))


def test_an_exact_engine_takes_their_place():
    agent = bb.Agent(bandit_of(), draws=fit())
    assert agent.inference.exact and "takes the place of the draws" in agent.inference.reason
    assert agent.summary()["mean"][0] == pytest.approx(posterior().mean[0])


@pytest.mark.parametrize("other", [{"scale": 0.5}, {"shift": 0.2}, {"rows": 40}], ids=str)
@pytest.mark.parametrize("groups", [{}, {"sample_stats": recorded}], ids=["bare", "recorded"])
def test_draws_of_another_prior_or_other_data_are_refused(other, groups):
    with pytest.raises(bb.DataError, match="another prior or other data"):
        bb.Agent(bandit_of(**other), draws=fit(**groups))


def test_a_recorded_density_shows_a_small_change_and_observed_data_name_theirs():
    with pytest.raises(bb.DataError, match="another prior"):
        bb.Agent(bandit_of(scale=2.2), draws=fit(sample_stats=recorded))
    with pytest.raises(bb.DataError, match='observed "y" differs'):
        bb.Agent(bandit_of(), draws=fit(observed_data=lambda _: {"y": ("row", SEEN[1:31])}))
    assert bb.Agent(bandit_of(), draws=fit(observed_data=lambda _: {"y": ("row", SEEN[29::-1])}))


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_draws_of_the_wrong_spread_are_refused(factor):
    with pytest.raises(bb.DataError, match="only an approximation"):
        bb.Agent(bandit_of(), draws=fit(change=lambda b: posterior().mean + factor * (b - posterior().mean)))


def test_right_draws_are_never_refused():
    for seed in range(40):
        assert bb.Agent(bandit_of(), draws=fit(seed, shape=(2, 200 + 40 * seed)))


def test_a_hard_bound_and_a_switch_are_in_balance():
    with pm.Model() as model:
        x, on = pm.Normal("x", shape=2), pm.Bernoulli("on", 0.3)
        pm.Potential("bound", pm.math.switch(x[0] > 0, 0, -np.inf))
        pm.Normal("y", x * on, 1)
    bandit, rng = bb.Bandit(model), np.random.default_rng(0)

    def draws(chance):
        x = np.column_stack([abs(rng.normal(size=2000)), rng.normal(size=2000)])
        return xr.Dataset({"x": (("draw", "entry"), x), "on": ("draw", 1 * (rng.random(2000) < chance))})

    agent = bb.Agent(bandit, draws=draws(0.3), seed=0)
    agent.update([0] * 9, np.full(9, 2.0))
    assert agent.summary()["mean"][0] == pytest.approx(1.8, abs=0.05)
    with pytest.raises(bb.DataError, match='"on" do not follow'):
        bb.Agent(bandit, draws=draws(0.45))


@pytest.mark.parametrize(
    ("idata", "sign"),
    [
        (lambda: fit(change=lambda b: b + 0.2 * np.arange(4)[:, None, None]), "R-hat"),
        (lambda: fit(1, shape=(1, 70)), "effective sample size"),
        (lambda: fit(sample_stats=lambda b: {"diverging": (("chain", "draw"), b[..., 1] > 0.6)}), "diverged"),
    ],
)
def test_draws_that_have_not_converged_hold_back_a_verdict(idata, sign, tmp_path):
    with pytest.warns(bb.InferenceWarning, match=sign):
        agent = bb.Agent(bandit_of(), inference="smc", draws=idata(), seed=0)
    agent.update(DOSES[30:], SEEN[30:])
    agent.save(tmp_path / "agent.nc")
    for each in (agent, bb.Agent.load(tmp_path / "agent.nc", bandit_of())):
        assert each.should_stop(STOP).held_by == ("inference",)
    assert agent.should_stop(STOP, ignore=["inference"]).stop
    with pytest.raises(bb.BayesbandError, match=sign):
        bb.simulate(agent, 5, 20)
    assert "failed check" in forecast(agent, STOP, 10, agent.should_stop(STOP, ignore=["inference"]))


def test_what_cannot_start_an_agent_is_named():
    with pytest.raises(bb.DataError, match="posterior group"):
        bb.Agent(bandit_of(), draws=np.zeros((9, 2)))
    with pytest.raises(bb.DataError, match='lack "b"'):
        bb.Agent(bandit_of(), draws=group(fit(), "posterior").rename(b="beta"))
    with pytest.raises(bb.BayesbandError, match="pass it as draws="):
        bb.Agent(bandit_of(), inference=fit())
    drifting = normal_arms([0, 0], drift={"mu": lambda mu: pm.StudentT.dist(nu=3, mu=mu, sigma=0.1)})
    with pytest.raises(bb.ModelError, match="particle filter"):
        bb.Agent(drifting, draws=fit())


def hierarchy(rows, scale=1.0):
    rng = np.random.default_rng(1)
    treated, sites = rng.integers(2, size=800), rng.integers(8, size=800)
    seen = rng.binomial(1, scipy.special.expit(0.5 * treated + sites / 6 - 1))
    with pm.Model() as model:
        effects = pm.HalfNormal("spread", scale) * pm.Normal("offset", shape=8)
        b = pm.Normal("b", 0, 1.5, shape=2)
        logit = b[0] + b[1] * pm.Data("treat", treated[:rows]) + effects[pm.Data("site", sites[:rows])]
        pm.Bernoulli("y", logit_p=logit, observed=seen[:rows])
    return model, (treated[rows:], seen[rows:], sites[rows:])


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_from_pm_sample_500_more_pulls_agree_with_a_full_refit(sampler, record_property):
    model, later = hierarchy(300)
    options = {"chains": 2, "cores": 1, "target_accept": 0.95, "random_seed": 0, "progressbar": False}
    idata = pm.sample(model=model, nuts_sampler=sampler, **options)
    bandit = bb.Bandit(model, action={"treat": [0, 1]})
    refit = long_nuts(hierarchy(800)[0], 10_000, target_accept=0.95)
    wanted = np.column_stack([flat(refit, name) for name in ("b", "offset", "spread")])
    centre = wanted.mean(axis=0)
    moments = []
    for seed in range(8):
        agent = bb.Agent(bandit, draws=idata if seed % 2 else group(idata, "posterior"), seed=seed)
        for treat, seen, site in zip(*later, strict=True):
            agent.update(treat, seen, context={"site": site})
        gaps = agent._state.posterior.points.theta - centre
        moments.append(agent._state.posterior.weights @ np.hstack([gaps, gaps**2]))
    blocks = np.hstack([wanted - centre, (wanted - centre) ** 2]).reshape(40, 500, -1).mean(axis=1)
    record_property(
        "largest gap in sds", float(abs(np.mean(moments, axis=0)[:11] / wanted.std(axis=0)).max())
    )
    assert_mean(moments, blocks.mean(axis=0), scipy.stats.sem(blocks))
    for other in (hierarchy(300, scale=0.2), hierarchy(200)):
        for draws in (idata, group(idata, "posterior")):
            with pytest.raises(bb.DataError, match="other data"):
                bb.Agent(bb.Bandit(other[0], action={"treat": [0, 1]}), draws=draws)


@pytest.mark.ci
def test_a_correction_and_a_simulation_go_back_to_the_draws(tmp_path, monkeypatch):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", shape=2)[[0, 1, 1]] + pm.Exponential("shift", 1), 1, observed=[0, 0, 0])
    bandit = bb.Bandit(model)
    agent = bb.Agent(bandit, draws=bb.Agent(bandit, seed=0).to_inference_data(chains=2), seed=0)
    monkeypatch.setattr("bayesband.posteriors.smc.posterior.SequentialMonteCarlo.start", None)
    agent.update(0, 2.5, id=1)
    agent.save(tmp_path / "agent.nc")
    both = agent, bb.Agent.load(tmp_path / "agent.nc", bandit)
    for each in both:
        each.update(0, 0.5, id=1)
    assert both[0].choose(20) == both[1].choose(20)
    assert len(agent.timeline()["time"]) == bb.simulate(agent, 1, 1, seed=0).sizes["run"] == 1


@pytest.mark.parametrize("function", [abs, lambda x: x.mean() + 0 * x])
def test_a_parameter_is_not_solved_for_in_a_function_with_no_inverse(function):
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Deterministic("size", function(x))
        pm.Normal("y", x, 1)
    with pytest.raises(bb.DataError, match='lack "x"'):
        bb.estimate_information(xr.Dataset({"size": (("draw", "arm"), np.ones((9, 2)))}), bb.Bandit(model))
