"""A database for a test: a SQLite file, or one on a PostgreSQL server that is started for the tests."""

import contextlib
import multiprocessing
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import bayesband as bb
from bayesband.agent.agent import state_of

PASSWORD = "s3cret-word"
ARMS = ["A", "B", "C"]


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
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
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

    def new_database(self):
        import psycopg

        self._databases += 1
        base = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self._port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test_{self._databases}")
        return f"{base}/test_{self._databases}"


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
