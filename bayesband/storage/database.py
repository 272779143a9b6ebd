"""An agent's updates in a database: a list of texts that only grows, in one order for every reader.

A writer holds the agent's lock from taking the next position until it commits. So positions have no gaps, and commit in
order. A sequence would not do: its numbers can commit out of order, and a reader that had passed one would miss it.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

from bayesband.core.labels import listed
from bayesband.errors import DatabaseError
from bayesband.extras import missing
from bayesband.numerics import interrupts
from bayesband.storage.servers import server_at

SCHEMA_VERSION = 2
_Result = TypeVar("_Result")
_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_TABLES = sa.MetaData()
_SCHEMA = sa.Table(
    "bayesband_schema", _TABLES, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False)
)
_AGENTS = sa.Table(
    "bayesband_agents",
    _TABLES,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("openings", _NUMBER, nullable=False),
)
_UPDATES = sa.Table(
    "bayesband_updates",
    _TABLES,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("position", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("events", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)

_NAME = sa.bindparam("own", type_=sa.Text)
_AT = sa.bindparam("at", type_=_NUMBER)
_TEXT = sa.bindparam("text", type_=sa.Text)
_IS_OWN = _UPDATES.c.agent == _NAME
_LOCK = sa.select(_AGENTS.c.name).where(_AGENTS.c.name == _NAME).with_for_update()
_LAST = sa.select(sa.func.max(_UPDATES.c.position)).where(_IS_OWN).scalar_subquery()
_APPEND = (
    _UPDATES.insert()
    .values(
        agent=_NAME,
        position=sa.func.coalesce(_LAST, sa.literal_column("0")) + sa.literal_column("1"),
        events=_TEXT,
    )
    .returning(_UPDATES.c.position)
)
_REWRITE = _UPDATES.update().where(_IS_OWN, _UPDATES.c.position == _AT).values(events=_TEXT)
_SINCE = (
    sa.select(_UPDATES.c.position, _UPDATES.c.events)
    .where(_IS_OWN, _UPDATES.c.position > _AT)
    .order_by("position")
)


class Database:
    """One agent's updates. It connects when it needs to, and again after a failure or a fork."""

    def __init__(self, address: Any, name: str, may_write: bool = True) -> None:
        self._server = server_at(address)
        self._name = name
        self.shown = self._server.shown
        self.url = self._server.url
        try:
            self._engine = self._server.engine(may_write)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise DatabaseError(missing(f'"{self.shown}"', f"a driver ({error})", "postgres")) from None
        self._connections: list[sa.Connection] = []  # At most one.
        self._guard = threading.RLock()
        self._is_writing = False
        weakref.finalize(self, _close, self._connections)
        with _REGISTRY:
            _DATABASES.add(self)

    def close(self) -> None:
        with self._guard:
            _close(self._connections)

    def _failure(self, error: sa.exc.SQLAlchemyError, consequence: str) -> DatabaseError:
        self.close()
        cause = " ".join(str(getattr(error, "orig", error)).split())
        for secret in filter(None, [self.url.password, *self.url.normalized_query.get("password", ())]):
            cause = cause.replace(secret, "***")
        return DatabaseError(f'cannot use the database "{self.shown}": {cause.rstrip(".?")}{consequence}')

    def _first(self, step: Callable[[sa.Connection], _Result]) -> _Result:
        """A transaction's first step. A connection may have died since its last use, so that is tried again."""
        if self._connections:
            try:
                return step(self._connections[0])
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated or self._is_writing:
                    raise
                self.close()
        self._connections.append(self._engine.connect())
        return step(self._connections[0])

    def _once(self, work: Callable[[sa.Connection], _Result]) -> _Result:
        """As a transaction of its own, or within the update that is under way."""
        with self._guard, interrupts.held():
            if self._is_writing:
                return work(self._connections[0])
            try:
                result = self._first(work)
                self._connections[0].commit()
                return result
            except sa.exc.SQLAlchemyError as error:
                raise self._failure(error, "") from None
            except BaseException:
                self.close()
                raise

    def enrol(self, model: str) -> tuple[str, int]:
        """Create the agent if it is new. Gives its stored model, and how often it has been opened."""

        def work(connection: sa.Connection) -> tuple[str, int]:
            self._server.begin_setup(connection)
            if not self._has_tables(connection):
                _TABLES.create_all(connection)
                connection.execute(_SCHEMA.insert().values(version=SCHEMA_VERSION))
            # Schema 2 only adds fields to the updates, which an earlier release would drop without a word.
            connection.execute(
                _SCHEMA.update().where(_SCHEMA.c.version < SCHEMA_VERSION).values(version=SCHEMA_VERSION)
            )
            new = self._server.insert(_AGENTS).values(name=self._name, model=model, openings=1)
            again = new.on_conflict_do_update(
                index_elements=["name"], set_={"openings": _AGENTS.c.openings + 1}
            )
            stored, openings = connection.execute(again.returning(_AGENTS.c.model, _AGENTS.c.openings)).one()
            return stored, openings

        return self._once(work)

    def model(self) -> str:
        """The stored model of an agent that must exist. It writes nothing."""

        def work(connection: sa.Connection) -> dict[str, str]:
            rows = (
                connection.execute(sa.select(_AGENTS.c.name, _AGENTS.c.model))
                if self._has_tables(connection)
                else ()
            )
            return {name: model for name, model in rows}

        if self._name not in (models := self._once(work)):
            others = f"; it has {listed(models)} (--name)" if models else ""
            raise DatabaseError(f'the database "{self.shown}" has no agent named "{self._name}"{others}')
        return models[self._name]

    def _has_tables(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(_SCHEMA.name):
            return False
        if (version := connection.execute(sa.select(sa.func.max(_SCHEMA.c.version))).scalar()) not in range(
            1, SCHEMA_VERSION + 1
        ):
            raise DatabaseError(
                f'the database "{self.shown}" has schema version {version}, and this bayesband reads up to '
                f"{SCHEMA_VERSION}; upgrade it"
            )
        return True

    def since(self, position: int) -> list[str]:
        """The updates after this one, in order."""
        rows = self._once(
            lambda connection: connection.execute(_SINCE, {"own": self._name, "at": position}).all()
        )
        if rows and rows[-1][0] != position + len(rows):
            raise self.altered()
        return [text for _, text in rows]

    def altered(self) -> DatabaseError:
        return DatabaseError(
            f'updates are missing from the database "{self.shown}": rows were deleted, or it was replaced'
        )

    @contextlib.contextmanager
    def appending(self, text: str) -> Iterator[int]:
        """Take the next position, and commit at the end of the block. No other writer gets in until then.

        Hold Ctrl-C back around it: a statement that is cut short keeps SQLite's lock until it is collected.
        """
        parameters = {"own": self._name, "text": text}

        def take(connection: sa.Connection) -> int:
            self._server.wait_for_turn(connection, _LOCK, parameters)
            return connection.execute(_APPEND, parameters).scalar_one()

        with self._guard:
            consequence = ". The update was not stored"
            try:
                position = self._first(take)
                self._is_writing = True
                yield position
                consequence = (
                    ". The update may or may not have been stored; with an id it is safe to send again"
                )
                self._connections[0].commit()
            except sa.exc.SQLAlchemyError as error:
                raise self._failure(error, consequence) from None
            except BaseException:
                self.close()
                raise
            finally:
                self._is_writing = False

    def rewrite(self, position: int, text: str) -> None:
        """Within `appending`, change the update that is not yet committed."""
        self._connections[0].execute(_REWRITE, {"own": self._name, "at": position, "text": text})


def _close(connections: list[sa.Connection]) -> None:
    """This rolls back what is not committed."""
    while connections:
        with contextlib.suppress(sa.exc.SQLAlchemyError):
            connections.pop().close()


# A connection must not cross a fork: a child that used or closed it would break its parent's, or SQLite's locks.
_DATABASES: weakref.WeakSet[Database] = weakref.WeakSet()
_REGISTRY = threading.Lock()
_HELD: list[Database] = []


def _before_fork() -> None:
    _REGISTRY.acquire()
    for database in list(_DATABASES):
        database._guard.acquire()
        _HELD.append(database)
        if not database._is_writing:
            database.close()


def _after_fork() -> None:
    while _HELD:
        _HELD.pop()._guard.release()
    _REGISTRY.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
