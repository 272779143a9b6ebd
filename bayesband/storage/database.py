"""An agent's updates in a database: a list of texts that only grows, in one order for every reader.

A writer holds the row of the journal's head from moving it until it commits. So positions have no gaps, and commit in
order. A sequence would not do: its numbers can commit out of order, and a reader that had passed one would miss it.

Each update's checksum continues the one before. So a reader that knows one head can tell whether what follows is of the
journal that it has read, and a writer adds only to the head that it knows.
"""

import contextlib
import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from bayesband.core.labels import listed
from bayesband.errors import DatabaseError, JournalError
from bayesband.storage import schema
from bayesband.storage.connection import Connection
from bayesband.storage.schema import AGENTS, JOURNALS, SNAPSHOTS, UPDATES, Head
from bayesband.storage.servers import server_at

_PIECE = 100_000  # Updates that are checked at a time.
_SETUP = 25.0  # Seconds between two statements of a migration.
_HELP = 'See "Recovering" in the manual\'s guide to services'

# The statements of an update are plain SQL, since building them would take a quarter of its time.
_MOVE = """UPDATE bayesband_journals SET position = :position, checksum = :checksum
    WHERE agent = :agent AND position = :at AND checksum = :known AND (position = 0 OR EXISTS (
        SELECT 1 FROM bayesband_updates WHERE agent = :agent AND position = :at AND checksum = :known))"""
_INSERT = """INSERT INTO bayesband_updates (agent, position, events, checksum)
    VALUES (:agent, :position, :events, :checksum)"""
_LOCK = "UPDATE bayesband_journals SET position = position WHERE agent = :agent RETURNING position, checksum"
_HEAD = "SELECT position, checksum FROM bayesband_journals WHERE agent = :agent"
_SPAN = "FROM bayesband_updates WHERE agent = :agent AND position BETWEEN :at AND :to"


class Database:
    """One agent's updates. `address` opens it again, and `shown` names it; neither has a password."""

    def __init__(self, address: Any, name: str, may_write: bool = True) -> None:
        self._server = server = server_at(address, may_write)
        self._name = name
        self._connection = Connection(server)
        self._transaction = self._connection.transaction
        self.shown = server.shown
        self.address = server.address
        self.close = self._connection.close
        weakref.finalize(self, self.close)

    def _run(self, connection: sa.Connection, statement: str, **values: Any) -> sa.CursorResult:
        return connection.exec_driver_sql(self._server.spelled(statement), {"agent": self._name, **values})

    def enrol(self, model: str) -> tuple[str, Head, int]:
        """Create the agent if it is new. Gives its stored model, the first head, and how often it has been opened."""
        with self._transaction(busy=_SETUP) as connection:
            self._server.begin_setup(connection)
            if (version := self._version(connection)) < schema.VERSION:
                schema.upgrade(connection, version)
            new = self._server.insert(AGENTS).values(name=self._name, model=model, openings=1)
            again = new.on_conflict_do_update(
                index_elements=["name"], set_={"openings": AGENTS.c.openings + 1}
            )
            openings = connection.execute(again.returning(AGENTS.c.openings)).scalar_one()
            if openings == 1:
                start = Head.of_model(model)
                connection.execute(
                    JOURNALS.insert().values(agent=self._name, model_checksum=start.checksum, **start.columns)
                )
            stored = self._model(connection, schema.VERSION)
        return stored, Head.of_model(stored), openings

    def _version(self, connection: sa.Connection) -> int:
        if (version := schema.version_of(connection)) > schema.VERSION:
            raise DatabaseError(
                f'the database "{self.shown}" has schema version {version}, and this bayesband reads up to '
                f"{schema.VERSION}; upgrade it"
            )
        return version

    def _model(self, connection: sa.Connection, version: int) -> str:
        query = f"SELECT {self._server.as_bytes.format('model')} FROM bayesband_agents WHERE name = :agent"
        model = bytes(self._run(connection, query).scalar() or b"").decode(errors="replace")
        if version > 1:
            query = "SELECT model_checksum FROM bayesband_journals WHERE agent = :agent"
            if self._run(connection, query).scalar() != Head.of_model(model).checksum:
                raise self._altered("is damaged: its model does not match its checksum")
        return model

    def everything(self) -> tuple[str, list[str]]:
        """The model and the updates of an agent that must exist, under any schema. It writes nothing."""
        with self._transaction(busy=_SETUP) as connection:
            version = self._version(connection)
            names = connection.execute(sa.select(AGENTS.c.name)).scalars().all() if version else []
            if self._name not in names:
                others = f"; it has {listed(names)} (--name)" if names else ""
                raise DatabaseError(f'the database "{self.shown}" has no agent named "{self._name}"{others}')
            model = self._model(connection, version)
            if version == 1:
                query = sa.select(UPDATES.c.position, UPDATES.c.events).where(UPDATES.c.agent == self._name)
                rows = connection.execute(query.order_by(UPDATES.c.position)).all()
                if rows and rows[-1].position != len(rows):
                    raise self._altered("lacks some of its updates")
                return model, [text for _, text in rows]
        return model, self.since(Head.of_model(model))[0]

    def since(self, head: Head) -> tuple[list[str], Head]:
        """The updates after this head, in order, and the head after them."""
        with self._transaction(busy=_SETUP) as connection:
            # The head comes first, since the updates up to it can no longer change.
            last = self._last(connection, _HEAD, head)
            rows = self._between(connection, head, last)
        return self._verified(head, rows, last), last

    def _between(self, connection: sa.Connection, head: Head, last: Head) -> Sequence:
        query = (
            f"SELECT position, {self._server.as_bytes.format('events')}, checksum {_SPAN} ORDER BY position"
        )
        return self._run(connection, query, at=head.position, to=last.position).all()

    def _last(self, connection: sa.Connection, statement: str, known: Head) -> Head:
        found = self._run(connection, statement).first()
        if not (found and isinstance(found[0], int) and found[0] >= known.position):
            raise self._replaced(known)
        return Head(*found)

    def _verified(self, head: Head, rows: Sequence, last: Head) -> list[str]:
        """`rows` begin with the update at `head`, if that is past the model."""
        if head.position:
            if not rows or (rows[0].position, rows[0].checksum) != head:
                raise self._replaced(head)
            rows = rows[1:]
        expected, checksum = head
        damaged = []
        for position, text, stored in rows:
            expected += 1
            if position != expected:
                break
            if not (isinstance(checksum, int) and zlib.crc32(text or b"", checksum) == stored):
                damaged.append(position)
            checksum = stored
        else:
            expected += 1
        if expected <= last.position or (not damaged and checksum != last.checksum):
            damaged.append(min(expected, last.position))
        if damaged:
            raise self._altered(f"has a damaged or missing update at position {listed(damaged)}")
        return [str(text, "utf-8") for _, text, _ in rows]

    def _replaced(self, head: Head) -> JournalError:
        return self._altered(
            f"no longer has the updates that this process has read, up to position {head.position}: the database was "
            "restored from a backup, replaced or edited"
        )

    def _altered(self, what: str) -> JournalError:
        return JournalError(f'the agent "{self._name}" in "{self.shown}" {what}. {_HELP}')

    def turn(self, busy: float) -> contextlib.AbstractContextManager[sa.Connection]:
        """A writer's transaction, which commits at the end of the block. That may take `busy` seconds."""
        return self._transaction(True, busy)

    def append(self, turn: sa.Connection, head: Head, text: str) -> Head | None:
        """The new head; or None, with nothing done, if the journal has another. An empty text adds nothing."""
        position, checksum = new = head.after(text) if text else head
        if not self._run(
            turn, _MOVE, at=head.position, known=head.checksum, position=position, checksum=checksum
        ).rowcount:
            return None
        if text:
            self._run(turn, _INSERT, position=position, events=text, checksum=checksum)
        return new

    def catch_up(self, turn: sa.Connection, head: Head, most: float) -> tuple[list[str], Head] | None:
        """As `since`, and it keeps other writers out until the turn ends. None if there are more than `most`."""
        last = self._last(turn, _LOCK, head)
        if last.position - head.position > most:
            return None
        return self._verified(head, self._between(turn, head, last), last), last

    def snapshot(self, engine: str) -> tuple[str, Head, bytes] | None:
        """The model, and this engine's snapshot with its head; if there is one, and the updates up to it are whole."""
        with contextlib.suppress(DatabaseError), self._transaction(busy=_SETUP) as connection:
            query = sa.select(SNAPSHOTS.c.position, SNAPSHOTS.c.checksum, SNAPSHOTS.c.contents)
            if self._version(connection) > 1 and (row := connection.execute(self._of(query, engine)).first()):
                model, head = self._model(connection, schema.VERSION), Head(row.position, row.checksum)
                if self._leads_to(connection, Head.of_model(model), head):
                    return model, head, row.contents
        return None

    def _leads_to(self, connection: sa.Connection, start: Head, head: Head) -> bool:
        """The database joins the texts, which is many times faster than reading them row by row."""
        query = f"SELECT {self._server.as_bytes.format(self._server.end_to_end)} {_SPAN}"
        checksum = start.checksum
        for first in range(1, head.position + 1, _PIECE):
            last = min(first + _PIECE - 1, head.position)
            if not (joined := self._run(connection, query, at=first, to=last).scalar()):
                return False
            checksum = zlib.crc32(joined, checksum)
        return checksum == head.checksum

    def _of(self, query: sa.Select, engine: str) -> sa.Select:
        return query.where(SNAPSHOTS.c.agent == self._name, SNAPSHOTS.c.engine == engine)

    def snapshot_position(self, engine: str) -> int:
        with self._transaction() as connection:
            return connection.execute(self._of(sa.select(SNAPSHOTS.c.position), engine)).scalar() or 0

    def keep_snapshot(self, engine: str, head: Head, contents: bytes) -> None:
        values = {"contents": contents, **head.columns}
        new = self._server.insert(SNAPSHOTS).values(agent=self._name, engine=engine, **values)
        replacing = {name: new.excluded[name] for name in values}
        with self._transaction(busy=_SETUP) as connection:
            connection.execute(new.on_conflict_do_update(index_elements=["agent", "engine"], set_=replacing))
