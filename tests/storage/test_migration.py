"""Databases of earlier schemas, and those that can only be read."""

import json
import os
import shutil
import signal
import sqlite3
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from databases import ARMS, Child, connected, is_postgresql, sql
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app
from bayesband.gallery import bernoulli
from bayesband.storage.database import Database

BANDIT = bernoulli.bandit(ARMS)
STORED = Path(__file__).parents[1] / "stored"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def contents(url):
    with connected(url) as connection:
        tables = sa.MetaData()
        tables.reflect(connection)
        return {name: sorted(connection.execute(table.select())) for name, table in tables.tables.items()}


@pytest.fixture
def old(url, tmp_path):
    """The stored database of schema 1, on either server. PostgreSQL gets its tables and rows."""
    path = str(shutil.copy(STORED / "database-1.db", tmp_path / "agent.db"))
    if is_postgresql(url):
        for (statement,) in sql(path, "SELECT sql FROM sqlite_master WHERE type = 'table'"):
            sql(url, statement.replace("INTEGER", "BIGINT").replace("WITHOUT ROWID", ""))
        with connected(url) as connection:
            for name, rows in contents(path).items():
                table = sa.Table(name, sa.MetaData(), autoload_with=connection)
                connection.execute(table.insert(), [row._asdict() for row in rows])
    return url


def means(address, *arguments):
    result = CliRunner().invoke(app, ["analyze", "bernoulli", str(address), "--json", *arguments])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["mean"]


def test_analyze_reads_schema_1_as_it_is(old):
    before = contents(old)
    found = means(old, "--name", "counts", "--pool")
    assert contents(old) == before
    assert found == pytest.approx(
        list(bb.Agent.open(old, BANDIT, name="counts", pool=True).summary()["mean"])
    )
    assert contents(old)["bayesband_schema"] == [(2,)]


def test_a_kill_at_any_statement_of_the_migration_loses_nothing(old):
    before = contents(old)

    def open_until_killed(statements):
        left = iter(range(statements))

        @sa.event.listens_for(sa.Engine, "before_cursor_execute")
        def count(connection, cursor, statement, *_):
            if not statement.lstrip().startswith(("SELECT", "PRAGMA")) and next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        return bb.Agent.open(old, BANDIT, name="counts").history

    bb.Agent.open(shutil.copy(STORED / "database-1.db", tempfile.mkdtemp()), BANDIT, name="counts")
    kills = 0
    while contents(old) == before:
        Child(lambda: open_until_killed(kills)).result()  # noqa: B023
        kills += 1
    after = contents(old)
    assert kills > 10 and after["bayesband_schema"] == [(2,)] and len(after) == 5
    assert [row[:3] for row in after["bayesband_updates"]] == before["bayesband_updates"]
    assert len(bb.Agent.open(old, BANDIT, name="counts").history) == 5


def test_workers_that_start_together_migrate_once(old):
    def add(id):
        bb.Agent.open(old, BANDIT, name="counts").update("A", 1, id=id)

    for child in [Child(lambda id=id: add(id)) for id in range(100, 104)]:
        child.result()
    assert set(bb.Agent.open(old, BANDIT, name="counts").history["id"][5:]) == {100, 101, 102, 103}


def test_a_worker_of_schema_1_can_add_nothing_afterwards(old):
    bb.Agent.open(old, BANDIT, name="counts")
    with pytest.raises(sa.exc.IntegrityError):
        sql(old, "INSERT INTO bayesband_updates (agent, position, events) VALUES ('counts', 99, '{}')")


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("suffixes", [["", "-wal", "-shm"], ["", "-wal"]], ids=str)
def test_analyze_reads_a_file_in_a_folder_that_it_cannot_write_to(suffixes, is_live, tmp_path, monkeypatch):
    """A copy of a live database has its latest updates in the log alone."""
    agent = bb.Agent.open(tmp_path / "agent.db", BANDIT)
    agent.update(ARMS, [1, 2, 3], trials=8)
    means(tmp_path / "agent.db")  # Another user may be unable to import anything.
    if not is_live:
        agent.close()

    def as_nobody(database):
        """Root may write anywhere."""
        os.setresuid(65534, 65534, 0)
        found = everything(database)
        os.setresuid(0, 0, 0)
        return found

    everything = Database.everything
    if not os.geteuid():
        monkeypatch.setattr(Database, "everything", as_nobody)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(tmp_path, f"agent.db{suffix}") for suffix in suffixes]
        Child(
            lambda: [os.chmod(shutil.copy(each, folder), 0o444) for each in files if each.exists()]
        ).result()
        os.chmod(folder, 0o555)
        assert Child(lambda: means(Path(folder, "agent.db"))).result() == pytest.approx([0.2, 0.3, 0.4])


@pytest.mark.slow
@pytest.mark.server
def test_analyze_reads_a_server_that_it_cannot_write_to(server):
    url = server.new_database()
    bb.Agent.open(url, BANDIT).update(ARMS, [1, 2, 3], trials=8)
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    assert means(url) == pytest.approx([0.2, 0.3, 0.4])
    with pytest.raises(bb.DatabaseError, match="read-only"):
        bb.Agent.open(url, BANDIT)


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(bb.DatabaseError, match=r"SQLite 3\.34\.1.*3\.35 or later"):
        bb.Agent.open(tmp_path / "agent.db", BANDIT)
    assert not list(tmp_path.iterdir())
