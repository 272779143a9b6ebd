"""What differs between SQLite and PostgreSQL."""

import os
import time
from pathlib import Path
from typing import Any, ClassVar, Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bayesband.errors import DatabaseError
from bayesband.storage.addresses import is_url

WAIT = 30
"""Seconds that a writer waits for its turn."""
_SETUP_LOCK = 0x62617965


class Server(Protocol):
    """`shown` names the database in a message, without its password."""

    url: sa.URL
    shown: str
    insert: Any

    def engine(self, may_write: bool) -> sa.Engine: ...

    def begin_setup(self, connection: sa.Connection) -> None:
        """Make it safe to create the tables while other processes do."""

    def wait_for_turn(self, connection: sa.Connection, lock: sa.Select, parameters: dict) -> None:
        """Keep other writers out until the transaction ends. `lock` selects the agent's row for update."""


class SQLite:
    insert: ClassVar = staticmethod(sqlite.insert)

    def __init__(self, url: sa.URL) -> None:
        if url.database in (None, "", ":memory:") or url.query:
            raise DatabaseError("a SQLite database must be a file, with no options; give its path")
        self._path = Path(str(url.database)).expanduser().resolve()
        self.url = url.set(database=str(self._path))
        self.shown = str(url.database)

    def engine(self, may_write: bool) -> sa.Engine:
        if not (self._path.parent.is_dir() if may_write else self._path.is_file()):
            raise DatabaseError(
                f'cannot open "{self.shown}": {"its folder" if may_write else "it"} does not exist'
            )
        options = {"timeout": WAIT, "check_same_thread": False}
        return sa.create_engine(self.url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)

    def begin_setup(self, connection: sa.Connection) -> None:
        """With a write-ahead log, readers never wait. SQLite's own timeout does not cover turning it on."""
        deadline = time.monotonic() + WAIT
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
                break
            except sa.exc.OperationalError as error:
                if "locked" not in str(error.orig) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def wait_for_turn(self, connection: sa.Connection, lock: sa.Select, parameters: dict) -> None:
        """Its first write locks the whole file."""


class PostgreSQL:
    insert: ClassVar = staticmethod(postgresql.insert)

    def __init__(self, url: sa.URL) -> None:
        self.url = url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
        self.shown = url.set(query={}).render_as_string(hide_password=True)

    def engine(self, may_write: bool) -> sa.Engine:
        # Without these, a server that has vanished would hang a call for many minutes.
        usual = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "tcp_user_timeout": 1000 * WAIT,
        }
        options = {name: value for name, value in usual.items() if name not in self.url.query}
        engine = sa.create_engine(
            self.url,
            poolclass=sa.NullPool,
            isolation_level="READ COMMITTED",
            connect_args=options,
            hide_parameters=True,
        )

        @sa.event.listens_for(engine, "connect")
        def limit_waiting(connection: Any, _: Any) -> None:
            with connection.cursor() as cursor:
                cursor.execute(f"SET lock_timeout = '{WAIT}s'")
            connection.commit()

        return engine

    def begin_setup(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))

    def wait_for_turn(self, connection: sa.Connection, lock: sa.Select, parameters: dict) -> None:
        connection.execute(lock, parameters).close()


_SERVERS: dict[str, Any] = {"sqlite": SQLite, "postgresql": PostgreSQL, "postgres": PostgreSQL}


def server_at(address: Any) -> Server:
    """No message repeats an address that could not be read, since a password may be anywhere in it."""
    if isinstance(address, os.PathLike | str) and not is_url(os.fspath(address)):
        return SQLite(sa.URL.create("sqlite", database=os.fspath(address)))
    try:
        url = sa.make_url(address.strip() if isinstance(address, str) else address)
        is_clear = (
            url.get_backend_name() == "sqlite" or "@" not in f"{url.host}{url.database}{url.query.keys()}"
        )
    except (sa.exc.ArgumentError, ValueError):
        is_clear = False
    if not is_clear:
        raise DatabaseError(
            "cannot read the database's URL. Write it as postgresql://user:password@host/database, with %40 for an "
            "@ in the password; or give the path of a SQLite file"
        )
    if url.get_backend_name() not in _SERVERS:
        raise DatabaseError(
            f'a shared agent lives in SQLite or PostgreSQL, not in "{url.get_backend_name()}"'
        )
    return _SERVERS[url.get_backend_name()](url)
