"""Copies of an agent do not all choose alike unawares."""

import multiprocessing
import os

import numpy as np
import pytest
from support import assert_mean, beta_arms

import bayesband as bb
from bayesband.agent import streams
from bayesband.agent.updating import Updater

pytestmark = pytest.mark.filterwarnings("error:this process has already resumed")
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


def test_a_second_resumption_of_one_stream_warns_unless_it_is_meant(saved):
    agent, path = saved
    first = bb.Agent.load(path, BANDIT)
    with pytest.warns(UserWarning, match='already resumed.*seed="fresh"'):
        second = bb.Agent.load(path, BANDIT)
    third = bb.Agent.load(path, BANDIT, seed="resume")
    assert agent.choose(50) == first.choose(50) == second.choose(50) == third.choose(50)
    first.save(path)
    assert bb.Agent.load(path, BANDIT).choose(50) == first.choose(50)
    with pytest.raises(bb.BayesbandError, match='"resume", "fresh"'):
        bb.Agent.load(path, BANDIT, seed="new")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_only_an_unseeded_agent_gets_a_new_stream_in_a_fork(saved):
    agents = [saved[0], bb.Agent.load(saved[1], BANDIT), bb.Agent(BANDIT, seed=0)]
    agents[0].choose(2)  # The kernels are compiled once, before the forks.
    forking = multiprocessing.get_context("fork")
    results = forking.SimpleQueue()
    for _ in range(2):
        worker = forking.Process(target=lambda: results.put([tuple(agent.choose(50)) for agent in agents]))
        worker.start()
        worker.join()
    by_agent = zip(results.get(), results.get(), [tuple(agent.choose(50)) for agent in agents], strict=True)
    assert [len(set(choices)) for choices in by_agent] == [3, 3, 1]


def test_an_agent_that_could_not_be_made_is_not_among_those_that_a_fork_reseeds(monkeypatch):
    agent = bb.Agent(BANDIT)
    agent.update(0, 1)
    before = set(streams._UNSEEDED)
    monkeypatch.setattr(Updater, "learn", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError) as kept_alive:
        agent.with_bandit(BANDIT)
    assert kept_alive.traceback and before >= streams._UNSEEDED
