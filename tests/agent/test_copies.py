"""Copies of an agent do not all choose alike unawares."""

import copy
import pickle

import numpy as np
import pytest
from support import assert_mean, beta_arms

import bayesband as bb

BANDIT = beta_arms([2, 3, 2], 5)


@pytest.fixture
def saved(tmp_path):
    agent = bb.Agent(BANDIT)
    agent.save(tmp_path / "agent.nc")
    return agent, tmp_path / "agent.nc"


@pytest.mark.ci
def test_a_service_that_loads_a_fresh_agent_for_each_request_follows_the_allocation(saved):
    agent, path = saved
    chosen = np.array([bb.Agent.load(path, BANDIT, seed=request).choose() for request in range(60)])
    assert_mean(chosen[:, None] == range(3), agent.allocation().values)
    assert len({tuple(bb.Agent.load(path, BANDIT, seed="fresh").choose(50)) for _ in range(3)}) == 3
    assert len({tuple(bb.Agent.load(path, BANDIT, seed=7).choose(50)) for _ in range(3)}) == 1


def copies(agent, path):
    agent.save(path)
    yield lambda: bb.Agent.load(path, BANDIT)
    yield lambda: pickle.loads(pickle.dumps(agent))
    yield lambda: copy.copy(agent)
    yield lambda: copy.deepcopy(agent)
    yield lambda: agent.with_bandit(BANDIT)


def test_every_copy_of_an_agent_with_no_seed_has_its_own_stream(new_agent, tmp_path):
    agent = new_agent(BANDIT)
    agent.update(0, 1)
    twins = [make() for make in copies(agent, tmp_path / "agent.nc") for _ in range(2)]
    assert len({tuple(each.choose(50)) for each in [agent, *twins]}) == 11


def test_a_seed_or_resume_continues_the_stream(saved):
    agent, path = saved
    resumed = bb.Agent.load(path, BANDIT, seed="resume")
    assert resumed.choose(50) == agent.choose(50)
    resumed.save(path)
    assert bb.Agent.load(path, BANDIT).choose(50) != resumed.choose(50)
    with pytest.raises(bb.BayesbandError, match='"resume", "fresh"'):
        bb.Agent.load(path, BANDIT, seed="new")

    seeded = bb.Agent(BANDIT, seed=0)
    twins = [make() for make in copies(seeded, path)]
    assert len({tuple(each.choose(50)) for each in [seeded, *twins]}) == 1


@pytest.mark.ci
def test_a_seeded_simulation_from_an_agent_with_no_seed_repeats_in_workers(saved):
    one, other = (bb.simulate(saved[0], 20, 4, seed=0, workers=each, progressbar=False) for each in (1, 2))
    np.testing.assert_array_equal(one["regret"], other["regret"])
