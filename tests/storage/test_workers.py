"""Processes as servers make them: forked at any moment, timed out, frozen, and behind a pooler."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from databases import ARMS, Child, free_port, is_listening, server_of, sql, wait_until
from support import in_ci

import bayesband as bb
from bayesband.agent.agent import state_of
from bayesband.gallery import bernoulli
from bayesband.numerics import forks

BANDIT = bernoulli.bandit(ARMS)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def program(name):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or pytest.skip(f"needs {name}")


@pytest.mark.parametrize("hooks", [True, False])
def test_each_forked_worker_has_its_own_stream(new_agent, hooks):
    agents = [new_agent(BANDIT), bb.Agent(BANDIT, seed=0)]

    def choices():
        return ["".join(agent.choose(40)) for agent in agents]

    choices()
    by_agent = zip(Child(choices, hooks).result(), Child(choices, hooks).result(), choices(), strict=True)
    assert [len(set(each)) for each in by_agent] == [3, 1]


@pytest.mark.parametrize("hooks", [True, False])
def test_each_forked_worker_has_its_own_connection(url, hooks):
    agent = bb.Agent.open(url, BANDIT, seed=0, refresh_every=0)
    agent.update("A", 1, id=-1)

    def work(number):
        choices = "".join(agent.choose(40))
        for id in range(30 * number, 30 * number + 30):
            agent.update(agent.choose(), 0, id=id)
        agent.close()
        return choices

    agent.choose(40)
    children = [Child(lambda number=number: work(number), hooks) for number in (0, 1)]
    assert len({work(2), *(child.result() for child in children)}) == 3
    assert sorted(bb.Agent.open(url, BANDIT).history["id"]) == list(range(-1, 90))


APPLICATION = """
import json, os
import bayesband as bb

bandit = bb.gallery.bernoulli.bandit(["A", "B", "C"])
alone, shared = bb.Agent(bandit), bb.Agent.open(os.environ["DATABASE"], bandit, seed=0)
shared.update("A", 1, id=-1)

def application(request, respond):
    answer = [os.getpid(), "".join(alone.choose(40)), "".join(shared.choose(60, among=["B", "C"]))]
    shared.update("A", 1, id=int(request["QUERY_STRING"]))
    respond("200 OK", [])
    return [json.dumps(answer).encode()]
"""


@pytest.mark.slow
@pytest.mark.server
def test_under_uwsgi(url, tmp_path):
    """By default it imports the application once, and forks its workers with none of Python's hooks."""
    (tmp_path / "application.py").write_text(APPLICATION)
    port = free_port()
    command = [program("uwsgi"), "--http-socket", f"127.0.0.1:{port}", "--wsgi-file", "application.py"]
    command += ["--master", "--processes", "3", "--virtualenv", sys.prefix, "--need-app", "--die-on-term"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(id):
        with opener.open(f"http://127.0.0.1:{port}/?{id}", timeout=200) as answer:
            return json.load(answer)

    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"DATABASE": url}) as process:
        try:
            wait_until(lambda: is_listening(port))
            with ThreadPoolExecutor(6) as pool:
                workers, alone, shared = zip(*pool.map(request, range(300)), strict=True)
        finally:
            process.terminate()
        process.wait(45)  # After a minute it kills any workers whose own handlers were taken away.
    assert len(set(workers)) == 3 and len(set(alone)) == len(set(shared)) == 300
    assert sorted(bb.Agent.open(url, BANDIT).history["id"]) == list(range(-1, 300))


@contextlib.contextmanager
def in_a_thread(work):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
    running.result()


def pulls_are_whole(agent):
    agent.update(agent.choose(), 1)
    counts = agent.history["arm"].value_counts().reindex(ARMS, fill_value=0).to_numpy()
    return agent.summary()["mean"].tolist() == pytest.approx((1 + counts) / (2 + counts))


@pytest.mark.filterwarnings("ignore::bayesband.InferenceWarning")
@pytest.mark.parametrize("count", [5, in_ci(40)])
def test_a_fork_beside_a_busy_thread(new_agent, count):
    agent = new_agent(BANDIT, **{} if new_agent is bb.Agent else {"refresh_every": 1e9})
    assert pulls_are_whole(agent)
    with in_a_thread(lambda: (agent.update(agent.choose(), 1), time.sleep(1e-4))):
        assert all(Child(lambda: pulls_are_whole(agent)).result(30) for _ in range(count))


@pytest.mark.parametrize("hooks", [True, False])
def test_a_fork_beside_a_thread_that_is_stuck_in_an_update(new_agent, hooks, monkeypatch):
    monkeypatch.setattr(forks, "PATIENCE", 0.05)
    agent = new_agent(BANDIT)
    assert pulls_are_whole(agent)
    state, parent = state_of(agent), os.getpid()
    learn, entered, release = state.learn, threading.Event(), threading.Event()

    def stuck(change):
        learn(change)
        if os.getpid() == parent:
            entered.set()
            release.wait(60)

    monkeypatch.setattr(state, "learn", stuck)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(agent.update, "A", 0)
        entered.wait(60)
        try:
            assert Child(lambda: pulls_are_whole(agent) and len(agent.history), hooks).result(30) == 2
        finally:
            release.set()


@pytest.mark.slow
@pytest.mark.server
def test_others_go_on_beside_a_frozen_writer(server):
    url = server.new_database()
    agent = bb.Agent.open(url, BANDIT)
    agent.update("A", 1, id=0)

    def freeze_in_its_turn():
        commit = server_of(agent).commit
        server_of(agent).commit = lambda each: (os.kill(os.getpid(), signal.SIGSTOP), commit(each))
        with pytest.raises(bb.DatabaseError, match="with an id it is safe to send again"):
            agent.update("B", 1, id=1)
        server_of(agent).commit = commit
        agent.update("B", 1, id=1)
        return agent.history["arm"].tolist()

    frozen = Child(freeze_in_its_turn)
    os.waitpid(frozen.pid, os.WUNTRACED)
    try:
        agent.update("C", 1, id=2)
    finally:
        os.kill(frozen.pid, signal.SIGCONT)
    assert frozen.result() == ["A", "C", "B"]


@pytest.mark.slow
@pytest.mark.server
def test_behind_pgbouncer(server):
    with server.behind_pgbouncer(program("pgbouncer")) as url:
        agents = [bb.Agent.open(url, BANDIT, refresh_every=0) for _ in range(6)]
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda id: agents[id % 6].update(agents[id % 6].choose(), 1, id=id), range(1200)))
        assert sorted(bb.Agent.open(url, BANDIT).history["id"]) == list(range(1200))
        assert sql(url, "SELECT count(*) FROM bayesband_snapshots") == [(1,)]
        assert {sql(url, "SHOW lock_timeout")[0][0] for _ in range(6)} == {"0"}


@pytest.mark.slow
@pytest.mark.server
def test_a_database_with_no_encoding_is_named(server):
    url = server.new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(bb.DatabaseError, match=r"SQL_ASCII.*client_encoding=utf8"):
        bb.Agent.open(url, BANDIT)
    url += "?client_encoding=utf8"
    bb.Agent.open(url, BANDIT, name="é").update("A", 1, id="ü")
    assert bb.Agent.open(url, BANDIT, name="é").history["id"].tolist() == ["ü"]
