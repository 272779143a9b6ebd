"""A database for a test: a SQLite file, or one on a PostgreSQL server that is started for the tests."""

import contextlib
import ctypes
import multiprocessing
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
import traceback
from pathlib import Path

import sqlalchemy as sa

import bayesband as bb
from bayesband.agent.agent import state_of

PASSWORD = "s3cret-word"
ARMS = ["A", "B", "C"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


class Server:
    """`programs` is the folder that holds initdb and pg_ctl."""

    def __init__(self, programs):
        self._programs = Path(programs)
        self._folder = Path(tempfile.mkdtemp())
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._databases = 0
        self._run(
            "initdb",
            "--username=tester",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "-E",
            "UTF8",
        )
        self.start()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run(
            "pg_ctl", "start", "-w", "-l", "log", "-o", f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        )

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def _url(self, port):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}"

    def new_database(self, options=""):
        self._databases += 1
        sql(f"{self._url(self._port)}/postgres", f"CREATE DATABASE test_{self._databases} {options}")
        return f"{self._url(self._port)}/test_{self._databases}"

    @contextlib.contextmanager
    def behind_pgbouncer(self, program):
        """Gives a new database's URL. Each transaction gets the next of a few sessions."""
        name, port = self.new_database().rpartition("/")[2], free_port()
        (self._folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nmin_pool_size = 3\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=self._folder, user=self._user) as process:
            try:
                wait_until(lambda: is_listening(port))
                yield f"{self._url(port)}/{name}"
            finally:
                process.kill()


def is_postgresql(url):
    return url.startswith("postgresql:")


@contextlib.contextmanager
def connected(url):
    """As an operator is, with nothing of this package."""
    address = url.replace(":", "+psycopg:", 1) if is_postgresql(url) else f"sqlite:///{url}"
    engine = sa.create_engine(address, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection


def sql(url, statement, **parameters):
    with connected(url) as connection:
        result = connection.execute(sa.text(statement), parameters)
        return result.all() if result.returns_rows else None


def server_of(agent):
    return state_of(agent).journal._database._server


def stored_updates(url):
    return sql(url, "SELECT count(*) FROM bayesband_updates")[0][0]


def back_up(url):
    """With each database's own tools. It gives a function that restores the backup."""
    if is_postgresql(url):
        programs = Path(os.environ["BAYESBAND_POSTGRES"])
        dump = subprocess.check_output([programs / "pg_dump", "--clean", "--if-exists", url])
        restore = [programs / "psql", "--single-transaction", "--set=ON_ERROR_STOP=1", url]
        return lambda: subprocess.check_output(restore, input=dump)
    with (
        contextlib.closing(sqlite3.connect(url)) as live,
        contextlib.closing(sqlite3.connect(":memory:")) as copy,
    ):
        live.backup(copy)
        contents = bytearray(copy.serialize())
    contents[18:20] = 1, 1  # A database in memory has no write-ahead log.

    def restore():
        with (
            contextlib.closing(sqlite3.connect(url)) as live,
            contextlib.closing(sqlite3.connect(":memory:")) as copy,
        ):
            copy.deserialize(contents)
            copy.backup(live)

    return restore


def remove(url, suffixes=("", "-wal", "-shm")):
    if is_postgresql(url):
        server, _, name = url.rpartition("/")
        sql(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
    else:
        for suffix in suffixes:
            Path(url + suffix).unlink(missing_ok=True)


class Child:
    """Runs a function in a fork. One made with `hooks=False` is forked as uWSGI forks, behind Python's back."""

    def __init__(self, work, hooks=True):
        self._answer, sender = multiprocessing.Pipe(duplex=False)
        self.pid = os.fork() if hooks else ctypes.PyDLL(None).fork()
        if not self.pid:
            try:
                sender.send((True, work()))
            except BaseException:
                sender.send((False, traceback.format_exc()))
            finally:
                os._exit(0)
        sender.close()

    def result(self, seconds=120):
        """None if it was killed."""
        try:
            assert self._answer.poll(seconds), "the child hangs"
            succeeded, answer = self._answer.recv()
        except EOFError:
            return None
        finally:
            self._answer.close()
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        assert succeeded, answer
        return answer


def serve(url, number, rounds, acknowledged, finish, results):
    """Choose and update. Half of the workers give ids; the others' events are told apart by their outcomes."""
    agent = bb.Agent.open(url, bb.gallery.gaussian.bandit(ARMS), seed=0)
    for turn in range(rounds):
        name = number * rounds + turn
        agent.update(agent.choose(), name / 4096, id=name if number % 2 else None)
        acknowledged[number] = turn + 1
    finish.wait()
    agent.refresh()
    results.put((state_of(agent).posterior.state()["table_0"], agent.history["y"].tolist()))


def workers():
    """They start from a process that has imported the package, which saves most of their time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["bayesband.agent.agent", "bayesband.gallery.gaussian", "bayesband.storage.database"]
    )
    return context
