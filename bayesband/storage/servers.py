"""What differs between SQLite and PostgreSQL."""

import contextlib
import functools
import os
import re
import sqlite3
import time
from pathlib import Path
from typing import Any, ClassVar, Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from bayesband.addresses import may_hold_a_password, url_in
from bayesband.errors import DatabaseError
from bayesband.extras import missing

WAIT = 30
"""Seconds that a writer waits for its turn."""
IDLE = 5
"""Seconds after which PostgreSQL ends the turn of a writer that has gone silent."""
_SETUP_LOCK = 0x62617965
_OLDEST_SQLITE = (3, 35)  # It brought RETURNING.


class Server(Protocol):
    """`address` opens the database again, and `shown` names it in a message. Neither has its password.

    The rest are in its dialect. `as_bytes` is for a text that damage may have left undecodable, and `end_to_end` joins
    the `events` of updates in the order of their `position`.
    """

    address: str
    shown: str
    insert: Any
    as_bytes: str
    end_to_end: str

    def spelled(self, statement: str) -> str:
        """With its `:name` parameters as the driver takes them."""

    def connect(self) -> sa.Connection: ...

    def begin(self, connection: sa.Connection, busy: float) -> None:
        """Start a transaction, which may spend `busy` seconds between two statements."""

    def begin_setup(self, connection: sa.Connection) -> None:
        """Make it safe to create the tables while other processes do."""

    def commit(self, connection: sa.Connection) -> None: ...

    def has_moved(self) -> bool:
        """Whether the latest connection's files have been removed or replaced."""

    def abandon(self, connection: sa.Connection) -> None:
        """Close a connection without touching the database, which is another process's or another file by now."""

    def explained(self, cause: str) -> str:
        """A driver's message, as a user should see it."""


class SQLite:
    insert: ClassVar = staticmethod(sqlite.insert)
    as_bytes = "CAST({} AS BLOB)"
    end_to_end = "group_concat(events, '')"  # It follows the table's key. If not, the checksum would tell.

    def __init__(self, url: sa.URL, may_write: bool) -> None:
        if url.database in (None, "", ":memory:") or url.query:
            raise DatabaseError("a SQLite database must be a file, with no options; give its path")
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise DatabaseError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a shared agent needs 3.35 or later; use a "
                "newer Python, or PostgreSQL"
            )
        self._path = Path(str(url.database)).expanduser().resolve()
        self._names = [f"{self._path}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._files: list[int | None] = []
        self._folder = str(self._path.parent)
        self._folder_when_whole = 0, 0
        self._may_write = may_write
        self._engine = sa.create_engine(
            "sqlite://", creator=self._open, poolclass=sa.NullPool, hide_parameters=True
        )
        self.address = str(self._path)
        self.shown = str(url.database)

    def _open(self) -> sqlite3.Connection:
        """Only an opening may create the file. One that came back empty would hide that it was removed."""
        may_create = self._may_write and not self._files
        if not (os.path.isdir(self._folder) if may_create else os.path.isfile(self._path)):
            raise sa.exc.SQLAlchemyError(f"{'its folder' if may_create else 'it'} does not exist")
        options = "mode=rwc" if may_create else "mode=rw"
        if not (self._may_write or all(os.access(each, os.W_OK) for each in (self._path, self._folder))):
            # A reader cannot make the files of a write-ahead log here. Where they are missing, nobody is writing.
            _, log, index = self._identities()
            options = "mode=ro" if log and index else "mode=ro&vfs=unix-none" if log else "immutable=1"
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?{options}", timeout=WAIT, uri=True, check_same_thread=False
        )
        if "vfs" in options:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")  # The log's index is then in memory.
        return connection

    def connect(self) -> sa.Connection:
        connection = self._engine.connect()
        try:
            # Cached pages would hide a backup that was copied over the file.
            connection.exec_driver_sql("PRAGMA cache_size=0")
        except BaseException:
            connection.close()
            raise
        self._files = self._identities()
        return connection

    def _identities(self) -> list[int | None]:
        found: list[int | None] = []
        for name in self._names:
            try:
                found.append(os.stat(name).st_ino)
            except OSError:
                found.append(None)
        return found

    def has_moved(self) -> bool:
        """It asks the folder first, since a look at the log makes Linux write its times at the next commit."""
        try:
            status = os.stat(self._folder)
        except OSError:
            return True
        if (status.st_ino, status.st_ctime_ns) == self._folder_when_whole:
            return False
        # A second change within one tick of the file system's clock would leave the folder's time as it is.
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2
        is_settled = time.time() - status.st_ctime > tick
        if any(old and old != new for old, new in zip(self._files, self._identities(), strict=True)):
            return True
        if is_settled:
            self._folder_when_whole = status.st_ino, status.st_ctime_ns
        return False

    def begin(self, connection: sa.Connection, busy: float) -> None:
        """Its first write starts one, and locks the whole file."""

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

    def commit(self, connection: sa.Connection) -> None:
        connection.commit()
        if self._may_write and self.has_moved():
            raise sa.exc.SQLAlchemyError("its files were removed or replaced just now")

    def abandon(self, connection: sa.Connection) -> None:
        """The last connection to close copies its log into the file. Beside a reader, it is not the last."""
        with (
            contextlib.ExitStack() as stack,
            contextlib.closing(connection),
            contextlib.suppress(sqlite3.Error),
        ):
            reader = sqlite3.connect(f"{self._path.as_uri()}?mode=ro", timeout=0, uri=True)
            stack.callback(reader.close)
            reader.execute("PRAGMA schema_version")

    def spelled(self, statement: str) -> str:
        return statement

    def explained(self, cause: str) -> str:
        return cause


class PostgreSQL:
    """Nothing is set or prepared beyond a transaction, since behind PgBouncer the next may have another session."""

    insert: ClassVar = staticmethod(postgresql.insert)
    as_bytes = "convert_to({}, 'UTF8')"
    end_to_end = "string_agg(events, '' ORDER BY position)"

    def __init__(self, url: sa.URL, may_write: bool) -> None:
        secret = [name for name in url.query if may_hold_a_password(f"{name}=")]
        self._secrets = [url.password, *(value for name in secret for value in url.normalized_query[name])]
        public = url._replace(password=None).difference_update_query(secret)
        self.address = public.render_as_string()
        self.shown = public.set(query={}).render_as_string()
        url = url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
        # Without these, a server that has vanished would hang a call for many minutes.
        usual = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "tcp_user_timeout": 1000 * WAIT,
        }
        options: dict = {name: value for name, value in usual.items() if name not in url.query}
        if url.get_driver_name() == "psycopg":
            options["prepare_threshold"] = None
        try:
            self._engine = sa.create_engine(
                url.set(drivername=f"postgresql+{url.get_driver_name()}"),
                poolclass=sa.NullPool,
                isolation_level="AUTOCOMMIT",
                connect_args=options,
                hide_parameters=True,
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise DatabaseError(missing(f'"{self.shown}"', f"a driver ({error})", "postgres")) from None
        except (sa.exc.ArgumentError, ValueError):
            raise DatabaseError(_UNCLEAR) from None
        sa.event.listen(self._engine, "connect", _require_an_encoding, insert=True)

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    def begin(self, connection: sa.Connection, busy: float) -> None:
        """One message starts it and sets its limits, which saves a round trip."""
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{WAIT}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = {round(1000 * (IDLE + busy))}"
        )

    def begin_setup(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETUP_LOCK)))

    def commit(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    def has_moved(self) -> bool:
        return False

    def abandon(self, connection: sa.Connection) -> None:
        """Its goodbye would end the session for the parent too, so that goes nowhere."""
        if not connection.invalidated:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), connection.connection.fileno(), inheritable=False)
        connection.invalidate()

    @staticmethod
    @functools.cache
    def spelled(statement: str) -> str:
        return re.sub(r":(\w+)", r"%(\1)s", statement)

    def explained(self, cause: str) -> str:
        is_missing = "no password supplied" in cause
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***")
        return cause + ". A pickle holds none, so set PGPASSWORD or ~/.pgpass where it is loaded" * is_missing


def _require_an_encoding(connection: Any, _: Any) -> None:
    if connection.info.parameter_status("client_encoding") == "SQL_ASCII":
        connection.close()
        raise sa.exc.SQLAlchemyError(
            "its encoding is SQL_ASCII, which leaves text undecoded. Create it with ENCODING 'UTF8', or add "
            "?client_encoding=utf8 to its URL"
        )


_SERVERS: dict[str, Any] = {"sqlite": SQLite, "postgresql": PostgreSQL, "postgres": PostgreSQL}
_UNCLEAR = (
    "cannot read the database's URL. Write it as postgresql://user:password@host/database, with %40 for an @ in the "
    "password; or give the path of a SQLite file"
)


def server_at(address: Any, may_write: bool) -> Server:
    """No message repeats an address that could not be read, since a password may be anywhere in it."""
    try:
        if isinstance(address, os.PathLike | str):
            address = url_in(os.fspath(address)) or sa.URL.create("sqlite", database=os.fspath(address))
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(_UNCLEAR) from None
    if url.get_backend_name() not in _SERVERS:
        raise DatabaseError(
            f'a shared agent lives in SQLite or PostgreSQL, not in "{url.get_backend_name()}"'
        )
    rest = f"{url.host or ''} {url.database}"
    is_a_file = url.get_backend_name() == "sqlite"
    if may_hold_a_password(str(url.database)) or (
        not is_a_file and set("@=") & set(rest + "".join(url.query))
    ):
        raise DatabaseError(_UNCLEAR)
    return _SERVERS[url.get_backend_name()](url, may_write)
