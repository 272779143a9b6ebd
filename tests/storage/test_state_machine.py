"""Whatever workers and operators do, no acknowledged event is lost, doubled or changed without an error."""

import itertools
import os
import signal

import numpy as np
import pytest
import sqlalchemy as sa
from databases import ARMS, Child, back_up, server_of, sql
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import slow

import bayesband as bb
from bayesband.gallery import bernoulli
from bayesband.storage import journal

BANDIT = bernoulli.bandit(ARMS)
WORKERS = st.integers(0, 2)
EVENTS = st.tuples(st.integers(0, 4), st.sampled_from(ARMS[:2]), st.integers(0, 1))
SEEN = st.sampled_from([None, "skip", "replace"])


def after(versions, events, seen):
    """The rule for ids, in plain Python. `versions` has a list for each id. None if the events are refused."""
    versions = dict(versions)
    for id, *value in events:
        known = versions.get(id, [])
        if value in known[:-1] and value != known[-1] and seen != "replace":
            if seen is None:
                return None
        elif value not in known[-1:]:
            versions[id] = [*known, value]
    return versions


class Service(RuleBasedStateMachine):
    """`stored` is what the database should hold, and `calls` are the updates that changed it.

    A worker has read `known[worker]` of them. If the database no longer begins with those, it must say so.
    """

    def __init__(self, url, name):
        super().__init__()
        self.url, self.name = url, name
        self.stored, self.calls, self.sent, self.backup = {}, [], [], None
        self.workers = [self.open() for _ in range(3)]
        self.known = [[], [], []]

    def open(self):
        return bb.Agent.open(self.url, BANDIT, name=self.name, refresh_every=1e9)

    def teardown(self):
        for worker in self.workers:
            worker.close()

    def is_cut_off(self, worker):
        return self.calls[: len(self.known[worker])] != self.known[worker]

    def store(self, versions):
        if versions is not None and versions != self.stored:
            self.stored, self.calls = versions, [*self.calls, versions]

    def send(self, worker, events, seen):
        """What came of it."""
        ids, arms, outcomes = events[0] if len(events) == 1 else map(list, zip(*events, strict=True))
        try:
            self.workers[worker].update(arms, outcomes, id=ids, seen=seen)
        except bb.BayesbandError as error:
            return "cut off" if isinstance(error, bb.DatabaseError) else "refused"
        return "acknowledged"

    def judge(self, result, worker, events, seen):
        self.sent.append(events)
        versions = after(self.stored, events, seen)
        assert result == ("cut off" if self.is_cut_off(worker) else "acknowledged" if versions else "refused")
        if result == "acknowledged":
            self.store(versions)

    @rule(worker=WORKERS, events=st.lists(EVENTS, min_size=1, max_size=3), seen=SEEN)
    def update(self, worker, events, seen):
        self.judge(result := self.send(worker, events, seen), worker, events, seen)
        if result == "acknowledged":
            self.known[worker] = self.calls
            self.require_right(self.workers[worker])
        else:
            self.refresh(worker)

    @precondition(lambda self: self.sent)
    @rule(worker=WORKERS, age=st.integers(0, 5), seen=SEEN)
    def retry(self, worker, age, seen):
        self.update(worker, self.sent[~age % len(self.sent)], seen)

    @precondition(lambda self: self.stored)
    @rule(worker=WORKERS, which=st.integers(0, 7), seen=SEEN)
    def correct(self, worker, which, seen):
        id, (*_, (arm, outcome)) = list(self.stored.items())[which % len(self.stored)]
        self.update(worker, [(id, arm, 1 - outcome)], seen)

    @rule(worker=WORKERS, event=EVENTS, seen=SEEN, hooks=st.booleans())
    def update_in_a_fork(self, worker, event, seen, hooks):
        self.judge(Child(lambda: self.send(worker, [event], seen), hooks).result(), worker, [event], seen)

    @rule(worker=WORKERS, event=EVENTS, moment=st.sampled_from(["statement", "commit", "acknowledgement"]))
    def kill_before(self, worker, event, moment):
        server = server_of(self.workers[worker])
        commit = server.commit

        def die(connection):
            if moment == "acknowledgement":
                commit(connection)
            os.kill(os.getpid(), signal.SIGKILL)

        def at_the_insert(connection, cursor, statement, *_):
            if "INSERT" in statement and "bayesband_updates" in statement:
                server.commit = die(connection) if moment == "statement" else die

        def work():
            sa.event.listen(sa.Engine, "before_cursor_execute", at_the_insert)
            return self.send(worker, [event], "replace")

        result, versions = Child(work).result(), after(self.stored, [event], "replace")
        if self.is_cut_off(worker) or versions == self.stored:
            return self.judge(result, worker, [event], "replace")
        assert result is None
        self.sent.append([event])
        if moment == "acknowledgement":
            self.store(versions)

    @rule(worker=WORKERS)
    def refresh(self, worker):
        if self.is_cut_off(worker):
            with pytest.raises(bb.DatabaseError, match="restored from a backup"):
                self.workers[worker].refresh()
        else:
            self.workers[worker].refresh()
            self.known[worker] = self.calls
            self.require_right(self.workers[worker])

    @rule(worker=WORKERS, has_snapshots=st.booleans())
    def reopen(self, worker, has_snapshots):
        if not has_snapshots:
            sql(self.url, "DELETE FROM bayesband_snapshots")
        self.workers[worker].close()
        self.workers[worker], self.known[worker] = self.open(), self.calls

    @rule()
    def back_up_or_restore(self):
        if self.backup:
            restore, self.stored, self.calls = self.backup
            restore()
        self.backup = None if self.backup else (back_up(self.url), self.stored, self.calls)

    def require_right(self, agent):
        rows = [[id, *versions[-1]] for id, versions in self.stored.items()]
        assert agent.history.reindex(columns=["id", "arm", "y"]).to_numpy().tolist() == rows
        outcomes = [[y for _, arm, y in rows if arm == each] for each in ARMS]
        np.testing.assert_allclose(agent.summary()["mean"], [(1 + sum(y)) / (2 + len(y)) for y in outcomes])

    @invariant()
    def a_new_worker_has_it_all(self):
        self.require_right(self.open())


@pytest.mark.ci
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore::bayesband.DataWarning")
@pytest.mark.parametrize("examples", [3, slow(20)])
def test_a_service_against_a_dictionary(url, examples, monkeypatch):
    monkeypatch.setattr(journal, "_SNAPSHOT_AFTER", (3, 0))
    bb.Agent(BANDIT).update(["A", "A"], [0, 1], id=[1, 1])  # Each child would otherwise load the kernels.
    names = map(str, itertools.count())
    # Shrinking a failure would take many minutes.
    chosen = settings(max_examples=examples, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Service(url, next(names)), settings=chosen)
