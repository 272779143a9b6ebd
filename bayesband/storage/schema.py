"""A database's tables, and the migration from schema 1."""

import zlib
from typing import NamedTuple

import sqlalchemy as sa

VERSION = 2
_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_PIECE = 10_000  # Updates that are migrated at a time.

_TABLES = sa.MetaData()
SCHEMA = sa.Table(
    "bayesband_schema", _TABLES, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False)
)
AGENTS = sa.Table(
    "bayesband_agents",
    _TABLES,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("openings", _NUMBER, nullable=False),
)
UPDATES = sa.Table(
    "bayesband_updates",
    _TABLES,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("position", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("events", sa.Text, nullable=False),
    sa.Column("checksum", _NUMBER, nullable=False),
    sqlite_with_rowid=False,
)
# Apart from the agents, since each update rewrites its row, and a model can be long.
JOURNALS = sa.Table(
    "bayesband_journals",
    _TABLES,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("model_checksum", _NUMBER, nullable=False),
    sa.Column("position", _NUMBER, nullable=False),
    sa.Column("checksum", _NUMBER, nullable=False),
    sqlite_with_rowid=False,
)
SNAPSHOTS = sa.Table(
    "bayesband_snapshots",
    _TABLES,
    sa.Column("agent", sa.Text, primary_key=True),
    sa.Column("engine", sa.Text, primary_key=True),
    sa.Column("position", _NUMBER, nullable=False),
    sa.Column("checksum", _NUMBER, nullable=False),
    sa.Column("contents", sa.LargeBinary, nullable=False),
)


class Head(NamedTuple):
    """A place in a journal. Its checksum is the CRC-32 of the model and of every update up to there, end to end."""

    position: int
    checksum: int

    @classmethod
    def of_model(cls, model: str) -> "Head":
        return cls(0, zlib.crc32(model.encode()))

    @property
    def columns(self) -> dict[str, int]:
        return {"position": self.position, "checksum": self.checksum}

    def after(self, text: str) -> "Head":
        return Head(self.position + 1, zlib.crc32(text.encode(), self.checksum))


def version_of(connection: sa.Connection) -> int:
    """0 for a database that has no agent yet."""
    if not sa.inspect(connection).has_table(SCHEMA.name):
        return 0
    return connection.execute(sa.select(sa.func.max(SCHEMA.c.version))).scalar() or 0


def upgrade(connection: sa.Connection, version: int) -> None:
    """Make or migrate the tables, within the caller's transaction.

    The updates go to a new table whose checksums are required. So a worker of release 0.2.0 can add no more.
    """
    if version:
        connection.exec_driver_sql(f"ALTER TABLE {UPDATES.name} RENAME TO {UPDATES.name}_1")
    _TABLES.create_all(connection)
    for table in (SCHEMA, JOURNALS, SNAPSHOTS):
        connection.execute(table.delete())
    connection.execute(SCHEMA.insert().values(version=VERSION))
    if version:
        for name, model in connection.execute(sa.select(AGENTS.c.name, AGENTS.c.model)).all():
            _chain(connection, name, Head.of_model(model))
        connection.exec_driver_sql(f"DROP TABLE {UPDATES.name}_1")


def _chain(connection: sa.Connection, name: str, start: Head) -> None:
    """Positions stay as they are, so that a gap is still seen."""
    old = sa.table(f"{UPDATES.name}_1", *map(sa.column, ("agent", "position", "events")))
    own = sa.select(old.c.position, old.c.events).where(old.c.agent == name).order_by(old.c.position)
    head = start
    while piece := connection.execute(own.where(old.c.position > head.position).limit(_PIECE)).all():
        rows = []
        for position, text in piece:
            head = Head(position, head.after(text).checksum)
            rows.append({"agent": name, "events": text, **head.columns})
        connection.execute(UPDATES.insert(), rows)
    connection.execute(JOURNALS.insert().values(agent=name, model_checksum=start.checksum, **head.columns))
