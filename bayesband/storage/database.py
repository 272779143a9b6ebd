"""An agent's updates in a database: a list of texts that only grows, in one order for every reader.

A writer holds the row of the journal's head from moving it until it commits. So positions have no gaps, and commit in
order. A sequence would not do: its numbers can commit out of order, and a reader that had passed one would miss it.

Each update's checksum continues the one before. So a reader that knows one head can tell whether what follows is of the
journal that it has read, and a writer adds only to the head that it knows.
"""

import contextlib
import weakref
import zlib
from collections.abc import Iterator, Sequence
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

_OWN = sa.bindparam("own", type_=sa.Text)
_AT = sa.bindparam("at", type_=sa.BigInteger)
_KNOWN = sa.bindparam("known", type_=sa.BigInteger)
_JOURNAL = JOURNALS.c.agent == _OWN
_HAS_ITS_LAST = sa.exists().where(
    UPDATES.c.agent == _OWN, UPDATES.c.position == _AT, UPDATES.c.checksum == _KNOWN
)
_MOVE = JOURNALS.update().where(
    _JOURNAL,
    JOURNALS.c.position == _AT,
    JOURNALS.c.checksum == _KNOWN,
    (JOURNALS.c.position == sa.literal_column("0")) | _HAS_ITS_LAST,
)
_LOCK = JOURNALS.update().where(_JOURNAL).values(position=JOURNALS.c.position).returning(JOURNALS.c.position)
_INSERT = UPDATES.insert()
_HEAD = sa.select(JOURNALS.c.position, JOURNALS.c.checksum).where(_JOURNAL)
_IN_A_SPAN = (UPDATES.c.agent == _OWN) & UPDATES.c.position.between(
    _AT, sa.bindparam("to", type_=sa.BigInteger)
)


class Database:
    """One agent's updates. `address` opens it again, and `shown` names it; neither has a password."""

    def __init__(self, address: Any, name: str, may_write: bool = True) -> None:
        self._server = server = server_at(address, may_write)
        self._name = name
        self._connection = Connection(server)
        self._transaction = self._connection.transaction
        self._span = (
            sa.select(UPDATES.c.position, server.as_bytes(UPDATES.c.events), UPDATES.c.checksum)
            .where(_IN_A_SPAN)
            .order_by(UPDATES.c.position)
        )
        self.shown = server.shown
        self.address = server.address
        self.close = self._connection.close
        weakref.finalize(self, self.close)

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
                    JOURNALS.insert().values(
                        agent=self._name, model_checksum=start.checksum, **start._asdict()
                    )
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
        query = sa.select(self._server.as_bytes(AGENTS.c.model)).where(AGENTS.c.name == self._name)
        model = bytes(connection.execute(query).scalar() or b"").decode(errors="replace")
        if version > 1:
            expected = connection.execute(
                sa.select(JOURNALS.c.model_checksum).where(_JOURNAL), {"own": self._name}
            )
            if expected.scalar() != Head.of_model(model).checksum:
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
            last, rows = self._rows_since(connection, head)
        return self._verified(head, rows, last), last

    def _rows_since(self, connection: sa.Connection, head: Head) -> tuple[Head, Sequence]:
        """The head is read first, since the updates up to it can no longer change."""
        found = connection.execute(_HEAD, {"own": self._name}).first()
        if not (found and isinstance(found.position, int) and found.position >= head.position):
            raise self._replaced(head)
        span = {"own": self._name, "at": head.position, "to": found.position}
        return Head(*found), connection.execute(self._span, span).all()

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

    @contextlib.contextmanager
    def turn(self, busy: float) -> Iterator["Turn"]:
        """A writer's transaction, which commits at the end of the block. That may take `busy` seconds."""
        with self._transaction(True, busy) as connection:
            yield Turn(self, connection)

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
        texts = (
            sa.select(UPDATES.c.position, UPDATES.c.events).where(_IN_A_SPAN).order_by("position").subquery()
        )
        query = sa.select(self._server.as_bytes(self._server.end_to_end(texts)))
        checksum = start.checksum
        for first in range(1, head.position + 1, _PIECE):
            span = {"own": self._name, "at": first, "to": min(first + _PIECE - 1, head.position)}
            if not (joined := connection.execute(query, span).scalar()):
                return False
            checksum = zlib.crc32(joined, checksum)
        return checksum == head.checksum

    def _of(self, query: sa.Select, engine: str) -> sa.Select:
        return query.where(SNAPSHOTS.c.agent == self._name, SNAPSHOTS.c.engine == engine)

    def snapshot_position(self, engine: str) -> int:
        with self._transaction() as connection:
            return connection.execute(self._of(sa.select(SNAPSHOTS.c.position), engine)).scalar() or 0

    def keep_snapshot(self, engine: str, head: Head, contents: bytes) -> None:
        values = {"contents": contents, **head._asdict()}
        new = self._server.insert(SNAPSHOTS).values(agent=self._name, engine=engine, **values)
        replacing = {name: new.excluded[name] for name in values}
        with self._transaction(busy=_SETUP) as connection:
            connection.execute(new.on_conflict_do_update(index_elements=["agent", "engine"], set_=replacing))


class Turn:
    """What a writer can do within its transaction."""

    def __init__(self, database: Database, connection: sa.Connection) -> None:
        self._database = database
        self._name = database._name
        self._connection = connection

    def append(self, head: Head, text: str) -> Head | None:
        """The new head; or None, with nothing done, if the journal has another. An empty text adds nothing."""
        new = head.after(text) if text else head
        move = {"own": self._name, "at": head.position, "known": head.checksum, **new._asdict()}
        if not self._connection.execute(_MOVE, move).rowcount:
            return None
        if text:
            self._connection.execute(_INSERT, {"agent": self._name, "events": text, **new._asdict()})
        return new

    def keep_others_out(self) -> int:
        """Gives the position of the last update."""
        return self._connection.execute(_LOCK, {"own": self._name}).scalar() or 0

    def since(self, head: Head) -> tuple[list[str], Head]:
        last, rows = self._database._rows_since(self._connection, head)
        return self._database._verified(head, rows, last), last
