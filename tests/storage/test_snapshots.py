"""A snapshot spares an opening the updates before it, and changes nothing else."""

import signal
import zipfile

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import zoo
from databases import ARMS, sql
from support import declared, in_ci, random_walk, same_moments, slow

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.gallery import bernoulli
from bayesband.storage import journal, snapshots

BANDIT = bernoulli.bandit(ARMS)
pytestmark = pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")


@pytest.fixture
def replayed(monkeypatch):
    """How many stored updates each replay has read."""
    counts, replay = [], journal.changes_in
    monkeypatch.setattr(
        journal, "changes_in", lambda texts, *rest: counts.append(len(texts)) or replay(texts, *rest)
    )
    return counts


def fill(agent, times=None):
    """A snapshot follows the second update. Two more follow that."""
    arms, rng = list(agent.bandit.arms), np.random.default_rng(0)
    for ids in (np.arange(600), np.r_[:30, 600:1200], np.array([1200]), np.array([40])):
        time = None if times is None else times[ids]
        outcomes = rng.random(len(ids)) < 0.3 + 0.1 * (ids % 3) if len(ids) > 1 else [1]
        agent.update([arms[id % 3] for id in ids], outcomes, id=ids, time=time)


def draws(agent):
    state = state_of(agent)
    return state.posterior.draw(20_000, state.stream(9))


@pytest.mark.parametrize(
    "inference", ["conjugate", "smc", in_ci("laplace"), in_ci("advi"), in_ci("fullrank_advi"), slow("nuts")]
)
def test_every_engine_opens_from_its_snapshot(url, replayed, inference):
    fill(writer := bb.Agent.open(url, BANDIT, inference=inference, seed=0))
    opened = bb.Agent.open(url, BANDIT, inference=inference, seed=0)
    assert sum(replayed) <= 2 and opened.history.equals(writer.history)
    wins, pulls = writer.history.groupby("arm")["y"].agg(["sum", "size"]).to_numpy().T
    same_moments(draws(opened), np.random.default_rng(0).beta(1 + wins, 1 + pulls - wins, (50_000, 3)), 200)


def on_a_grid():
    pm.Bernoulli("y", (1 + pm.DiscreteUniform("level", 0, 18, dims="arm")) / 20, dims="arm")


DAYS = pd.date_range("2026-03-02", periods=1201, freq="h")
EXACT = {
    "plain": (lambda: BANDIT, {}, None),
    "dated": (lambda: BANDIT, {}, DAYS),
    "half-life": (lambda: BANDIT, {"half_life": "7D"}, DAYS),
    "half-life in rounds": (lambda: BANDIT, {"half_life": 300}, None),
    "drift": (lambda: random_walk(3, drift_every="1D"), {}, DAYS),
    "enumeration": (lambda: declared(on_a_grid), {}, None),
}


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("name", EXACT)
def test_the_updates_alone_rebuild_what_a_snapshot_holds(url, replayed, name):
    make, options, times = EXACT[name]
    bandit = make()
    fill(writer := bb.Agent.open(url, bandit, pool=True, **options), times)
    cached = bb.Agent.open(url, bandit, pool=True, **options)
    assert sum(replayed) <= 2
    sql(url, "DELETE FROM bayesband_snapshots")
    rebuilt = bb.Agent.open(url, bandit, pool=True, **options)
    assert replayed[-1] == sql(url, "SELECT position FROM bayesband_journals")[0][0] > 2

    changed = state_of(writer).history.superseded().ids[0]
    arm, y = writer.history.loc[changed, ["arm", "y"]]
    for agent in (cached, rebuilt):
        with pytest.raises(bb.DataError, match="restores an earlier version"):
            agent.update(arm, 1 - y, id=changed)
    cached.update(writer.history["arm"][700], 1 - writer.history["y"][700], id=700)
    for agent in (writer, rebuilt):
        agent.refresh()
        assert agent.history.equals(cached.history)
        np.testing.assert_allclose(*(each.summary().iloc[:, :4] for each in (agent, cached)), 1e-9, 1e-12)


@pytest.mark.parametrize(
    "damage", ["contents = substr(contents, 1, 99)", "position = 1", "position = 99", "checksum = 5"]
)
def test_a_damaged_snapshot_is_made_again(url, replayed, damage):
    fill(writer := bb.Agent.open(url, BANDIT))
    sql(url, f"UPDATE bayesband_snapshots SET {damage}")
    for _ in range(2):
        assert bb.Agent.open(url, BANDIT).summary()["mean"].equals(writer.summary()["mean"])
    assert len(replayed) == 1 and replayed[0] > 2


def test_a_snapshot_hides_no_damage_and_no_other_model(url):
    fill(bb.Agent.open(url, BANDIT))
    with pytest.raises(bb.ModelError, match="its prior changed"):
        bb.Agent.open(url, bernoulli.bandit(ARMS, beta=9))
    sql(url, "UPDATE bayesband_updates SET events = replace(events, '[0.0]', '[1.0]') WHERE position = 1")
    with pytest.raises(bb.DatabaseError, match="position 1"):
        bb.Agent.open(url, BANDIT)


def test_others_write_while_a_slow_engine_learns(url, monkeypatch):
    """Another gets in first, so it learns its own update, the other's, and its own again. None is in its turn."""
    monkeypatch.setattr("bayesband.storage.servers.WAIT", 1)
    slow, other = (bb.Agent.open(url, BANDIT, inference=each) for each in ("smc", "auto"))
    state = state_of(slow)
    learn = state.learn
    monkeypatch.setattr(state, "learn", lambda change: (other.update("B", 0), learn(change)))
    slow.update("A", 1)
    other.refresh()
    assert other.history["arm"].tolist() == ["B", "A", "B", "B"]


@pytest.mark.parametrize("inference", ["enumeration", "smc"])
def test_an_event_that_others_have_made_impossible_is_not_stored(url, inference):
    bandit = zoo.make("revealing")[1]
    one, other = (bb.Agent.open(url, bandit, inference=inference, refresh_every=1e9) for _ in range(2))
    one.update("B", 1)
    with pytest.raises(bb.DataError):
        other.update("B", 0)
    assert bb.Agent.open(url, bandit).history["y"].tolist() == [1]


def test_an_interrupt_while_a_snapshot_is_packed_stays_an_interrupt(monkeypatch):
    opened = zipfile.ZipFile.open

    def interrupted(*arguments, **options):
        member = opened(*arguments, **options)
        left_open.append(member)
        signal.raise_signal(signal.SIGINT)
        return member

    left_open, snapshot = [], state_of(bb.Agent(BANDIT)).snapshot()
    monkeypatch.setattr(zipfile.ZipFile, "open", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            snapshots.packed(snapshot, 0)
    finally:
        signal.signal(signal.SIGINT, before)
