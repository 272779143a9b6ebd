"""An agent in a database. One contract holds for memory, SQLite and PostgreSQL.

The PostgreSQL tests need BAYESBAND_POSTGRES to name the folder of that server's programs.
"""

import copy
import json
import pickle
import shutil
import signal
import sqlite3
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
import zoo
from databases import ARMS, PASSWORD, serve, server_of, workers
from support import beta_arms
from typer.testing import CliRunner

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.cli import app
from bayesband.gallery import bernoulli, gaussian

BANDIT = bernoulli.bandit(ARMS)


def days(*rows):
    return pd.DataFrame(rows, columns=["day", "arm", "visitors", "clicks"])


def corrected_counts():
    yield lambda agent: agent.update("A", 1)
    yield lambda agent: agent.update(["A", "B"], [0, 1], id=[7, "é\0'"], probability=[0.5, np.nan])
    yield lambda agent: agent.update_from_log(days(("2026-03-02T01:00+02:00", "A", 90, 9)), time="day")
    yield lambda agent: agent.update("C", 1, id=7)
    yield lambda agent: agent.update_from_log(
        days(("2026-03-02T01:00+02:00", "A", 99, 8)), time="day", seen="replace"
    )
    yield lambda agent: agent.update("B", 0, id="é\0'")
    yield lambda agent: agent.update([], [])
    yield lambda agent: agent.update("B", 1)


def contexts_and_sums():
    yield lambda agent: agent.update("A", 0.1, context={"x": [1, 2]})
    yield lambda agent: agent.update(
        ARMS, [3, 4, 5], trials=9, squares=[9, 9, 9], context={"x": [0.3, -1]}, time=2.5
    )
    yield lambda agent: agent.update("C", -1 / 3, context={"x": [0, 2]})


def sets():
    yield lambda agent: agent.update([(0, 1), (2, 1)], [[1, 0], [1, 1]], id=[1, 2])
    yield lambda agent: agent.update((0, 2), [0, 0], id=3)
    yield lambda agent: agent.update((0, 2), [1, 0], id=1)


def every_arm():
    yield lambda agent: agent.update(1, [1, 0, 1])
    yield lambda agent: agent.update([0, 2], [[1, 0, 0], [0, 1, 0]])


@pytest.mark.filterwarnings("ignore::bayesband.DataWarning")
@pytest.mark.parametrize(
    ("bandit", "steps"),
    [
        (lambda: BANDIT, corrected_counts),
        (lambda: zoo.make("per_arm_features")[1], contexts_and_sums),
        (lambda: beta_arms(3, feedback="semi", actions=2), sets),
        (lambda: beta_arms(3, feedback="full"), every_arm),
    ],
)
def test_updates_from_several_openings_give_what_one_agent_in_memory_has(url, bandit, steps):
    bandit = bandit()
    alone = bb.Agent(bandit)
    writers = [bb.Agent.open(url, bandit, refresh_every=1e9) for _ in range(3)]
    for number, step in enumerate(steps()):
        step(alone)
        step(writers[number % 2])
    for agent in [*writers, bb.Agent.open(url, bandit)]:
        agent.refresh()
        pd.testing.assert_frame_equal(agent.history, alone.history)
        tables = (state_of(each).posterior.state()["table_0"] for each in (agent, alone))
        np.testing.assert_allclose(*tables, 1e-12, 1e-12)


def test_others_updates_are_taken_in_when_they_are_due(url, monkeypatch):
    now = time.monotonic()
    for module in ("storage.journal", "agent.state"):
        monkeypatch.setattr(f"bayesband.{module}.time", type("Clock", (), {"monotonic": lambda: now}))
    writer, reader = bb.Agent.open(url, BANDIT), bb.Agent.open(url, BANDIT, policy="greedy")
    writer.update(ARMS, [0, 90, 0], trials=100)
    assert reader.history.empty
    now += 1
    assert reader.choose() == "B" and len(reader.history) == 3


def test_a_retry_counts_once_and_a_refused_update_is_not_stored(url):
    one, other = (bb.Agent.open(url, zoo.make("revealing")[1], refresh_every=1e9) for _ in range(2))
    for agent in (one, other, one):
        agent.update("B", 1, id="visit")
    stale = bb.Agent.open(url, one.bandit, name="another")
    with pytest.raises(bb.DataError, match="impossible"):
        other.update("B", 0)
    other.update("C", 0)
    assert bb.Agent.open(url, one.bandit).history["y"].tolist() == [1, 0] and stale.history.empty


def test_two_processes_cannot_both_add_one_log(url):
    one, other = (bb.Agent.open(url, BANDIT, refresh_every=1e9) for _ in range(2))
    one.update_from_log(days(("2026-03-02", "A", 90, 9)), time="day")
    with pytest.raises(bb.DataError, match="already has counts"):
        other.update_from_log(days(("2026-03-02", "A", 90, 9)), time="day")
    assert len(other.history) == 1


def test_a_different_model_is_refused(url):
    bb.Agent.open(url, BANDIT)
    with pytest.raises(bb.ModelError, match="its prior changed"):
        bb.Agent.open(url, bernoulli.bandit(ARMS, beta=9))
    assert bb.Agent.open(url, bernoulli.bandit(ARMS, beta=9), name="other").history.empty


def test_each_opening_has_its_own_stream_and_a_seed_repeats_them(url):
    first, second, again = (bb.Agent.open(url, BANDIT, seed=0, name=name).choose(40) for name in "aab")
    assert first != second and first == again


def test_a_pickle_shares_and_a_copy_does_not(url, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    agent = bb.Agent.open(url, BANDIT)
    pickle.loads(pickle.dumps(agent)).update("A", 1)
    agent.refresh()
    twin = copy.copy(agent)
    twin.update("B", 1)
    agent.with_bandit(BANDIT).update("C", 1)
    agent.refresh()
    assert (len(agent.history), len(twin.history)) == (1, 2)
    assert bb.simulate(agent, 5, 2, seed=0).sizes["run"] == 2


def test_threads_share_one_opening(url):
    agents = [bb.Agent.open(url, BANDIT, refresh_every=0) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda turn: agents[turn % 2].update(agents[0].choose(), 1), range(200)))
    assert len(agents[0].history) == 200


def test_a_later_writer_cannot_commit_first(url, monkeypatch):
    """With a sequence it could, and a reader in between would pass the slow writer's number for good."""
    entered, release = threading.Event(), threading.Event()
    slow, quick, reader = (bb.Agent.open(url, BANDIT) for _ in range(3))
    server = server_of(slow)
    commit = server.commit
    monkeypatch.setattr(server, "commit", lambda each: (entered.set(), release.wait(20), commit(each)))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(slow.update, "A", 1)
        entered.wait(20)
        second = pool.submit(quick.update, "B", 1)
        time.sleep(0.3)
        reader.refresh()
        assert reader.history.empty
        release.set()
        first.result(), second.result()
    reader.refresh()
    assert reader.history["arm"].tolist() == ["A", "B"]


@pytest.mark.slow
def test_eight_processes_some_of_which_are_killed(url):
    count, rounds, victims = 8, 500, {0: 40, 3: 150, 5: 333}
    context = workers()
    acknowledged = context.Array("i", count, lock=False)
    finish, results = context.Barrier(count - len(victims) + 1), context.Queue()
    processes = [
        context.Process(target=serve, args=(url, number, rounds, acknowledged, finish, results), daemon=True)
        for number in range(count)
    ]
    for process in processes:
        process.start()
    deadline = time.monotonic() + 400
    while victims and time.monotonic() < deadline:
        for number in [number for number, after in victims.items() if acknowledged[number] >= after]:
            processes[number].kill()
            processes[number].join()
            del victims[number]
        time.sleep(0.001)
    # Opening writes, which settles a commit that a kill cut short. SQLite could otherwise recover it later.
    bb.Agent.open(url, gaussian.bandit(ARMS)).close()
    finish.wait(400)
    tables, histories = zip(*(results.get(timeout=60) for _ in range(5)), strict=True)

    stored = (bb.Agent.open(url, gaussian.bandit(ARMS)).history["y"] * 4096).astype(int)
    promised = {number * rounds + turn for number in range(count) for turn in range(acknowledged[number])}
    in_flight = {number * rounds + acknowledged[number] for number in (0, 3, 5)}
    assert stored.is_unique and promised <= set(stored) <= promised | in_flight
    assert sum(each == rounds for each in acknowledged) >= 5 and len(promised) < count * rounds
    assert all(history == (stored / 4096).tolist() for history in histories)
    assert all(np.array_equal(table, tables[0]) for table in tables)


@pytest.mark.slow
@pytest.mark.server
def test_a_lost_connection_is_an_error_and_the_agent_goes_on(server):
    url = server.new_database()
    agent, idle = (
        bb.Agent.open(url, BANDIT, refresh_every=1e-9),
        bb.Agent.open(url, BANDIT, refresh_every=1e9),
    )
    agent.update("A", 1)
    server.stop()
    try:
        with pytest.warns(bb.DataWarning, match="Until it is back"):
            assert agent.choose() in ARMS
        for call in (lambda: agent.update("B", 1), agent.refresh, lambda: bb.Agent.open(url, BANDIT)):
            with pytest.raises(bb.DatabaseError, match=r"cannot use the database .*tester@") as caught:
                call()
            assert PASSWORD not in "".join(traceback.format_exception(caught.value))
        assert len(agent.history) == 1 and not agent.checks()["passed"]["data"]
    finally:
        server.start()
    idle.update("B", 1)
    agent.update("C", 1)
    assert agent.history["arm"].tolist() == ARMS and agent.checks()["passed"]["data"]


@pytest.mark.parametrize("gets_through", [False, True])
def test_a_commit_whose_answer_is_lost_counts_once(url, monkeypatch, gets_through):
    agent = bb.Agent.open(url, BANDIT, refresh_every=1e9)
    commit = server_of(agent).commit

    def lost(connection):
        if gets_through:
            commit(connection)
        raise sa.exc.OperationalError("COMMIT", {}, OSError("the line went dead"))

    with monkeypatch.context() as patch:
        patch.setattr(server_of(agent), "commit", lost)
        with pytest.raises(bb.DatabaseError, match="may or may not have been stored"):
            agent.update("A", 1, id=1)
    assert agent.history.empty
    agent.refresh()
    assert len(agent.history) == gets_through
    agent.update("A", 1, id=1)
    assert len(bb.Agent.open(url, BANDIT).history) == 1


def analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)])


@pytest.mark.ci
def test_analyze_reads_it_and_shows_no_password(url, tmp_path):
    bb.Agent.open(url, BANDIT, name="banner").update(ARMS, [10, 20, 30], trials=100)
    results = [
        analyze("bernoulli", url, "--name", "banner", "--json"),
        analyze("bernoulli", url, "--name", "banner", "--report", tmp_path / "report.html"),
        analyze("bernoulli", url),
        analyze("bernoulli", url, "--name", "banner", "--set", "beta=9"),
        analyze("bernoulli", url, "--name", "banner", "--arm", "x"),
    ]
    assert json.loads(results[0].stdout)["mean"] == pytest.approx(np.array([11, 21, 31]) / 102)
    assert [result.exit_code for result in results] == [0, 0, 2, 2, 2] and 'it has "banner"' in results[
        2
    ].output
    assert all(
        PASSWORD not in text
        for text in [*(each.output for each in results), (tmp_path / "report.html").read_text("utf-8")]
    )


def test_files_that_will_not_do_are_refused(tmp_path):
    (tmp_path / "log.csv").write_text("arm,y\nA,1\n")
    for address, cause in (("log.csv", "not a database"), ("missing/agent.db", "folder does not exist")):
        with pytest.raises(bb.DatabaseError, match=cause):
            bb.Agent.open(tmp_path / address, BANDIT)
    assert analyze("bernoulli", f"sqlite:///{tmp_path}/none.db").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]

    agent = bb.Agent.open(f"sqlite:///{tmp_path}/agent.db", BANDIT)
    agent.update("A", 1)
    other = sqlite3.connect(tmp_path / "agent.db")
    other.executescript("DELETE FROM bayesband_updates; UPDATE bayesband_schema SET version = 3")
    other.close()
    with pytest.raises(bb.DatabaseError, match="no longer has the updates"):
        agent.update("A", 1)
    with pytest.raises(bb.DatabaseError, match="schema version 3"):
        bb.Agent.open(tmp_path / "agent.db", BANDIT)


@pytest.mark.filterwarnings("ignore::bayesband.DataWarning")
@pytest.mark.parametrize("schema", [1, 2])
def test_a_stored_database_of_each_schema_opens(tmp_path, schema):
    path = shutil.copy(Path(__file__).parents[1] / "stored" / f"database-{schema}.db", tmp_path)
    for name, bandit, steps in (
        ("counts", BANDIT, corrected_counts),
        ("sums", zoo.make("per_arm_features")[1], contexts_and_sums),
    ):
        alone = bb.Agent(bandit)
        for step in steps():
            step(alone)
        pd.testing.assert_frame_equal(bb.Agent.open(path, bandit, name=name).history, alone.history)


def test_a_history_moves_whole_to_another_name_and_a_half_life_is_fixed(url):
    old = bb.Agent.open(url, BANDIT)
    old.update(["A", "B"], [0, 1], id=[1, 2], time="2026-03-01", probability=0.5)
    with pytest.raises(bb.ModelError, match="half_life=None"):
        bb.Agent.open(url, BANDIT, half_life="2D")
    new = bb.Agent.open(url, BANDIT, name="new", half_life="2D")
    new.update_from_log(old.history)
    pd.testing.assert_frame_equal(
        bb.Agent.open(url, BANDIT, name="new", half_life="48h").history, old.history
    )


def test_ctrl_c_at_any_statement_leaves_the_database_free(url, monkeypatch):
    monkeypatch.setattr("bayesband.storage.servers.WAIT", 1)
    agent, other = bb.Agent.open(url, BANDIT), bb.Agent.open(url, BANDIT)

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    sa.event.listen(sa.Engine, "after_cursor_execute", interrupt)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            agent.update("A", 1, id=1)
    finally:
        signal.signal(signal.SIGINT, handler)
        sa.event.remove(sa.Engine, "after_cursor_execute", interrupt)
    other.update("B", 1)
    agent.update("A", 1, id=1)
    assert caught.traceback and agent.history["arm"].tolist() == ["B", "A"]
