"""One connection to a database. It is made when it is needed, and again after a failure or a fork."""

import contextlib
import os
import weakref
from collections.abc import Iterator

import sqlalchemy as sa

from bayesband.errors import DatabaseError
from bayesband.numerics import forks, interrupts
from bayesband.storage.servers import Server

_CONNECTIONS: "set[weakref.ref[Connection]]" = set()


class Connection:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._open: sa.Connection | None = None
        self._process = os.getpid()
        self._is_in_a_transaction = False
        reference = weakref.ref(self, _CONNECTIONS.discard)
        _CONNECTIONS.add(reference)
        # SQLite's locks do not survive a connection that crosses a fork.
        self._lock = forks.Lock(lambda: _close_if_idle(reference()))

    def close(self) -> None:
        """This rolls back what is not committed."""
        with self._lock():
            if self._open is not None:
                with contextlib.suppress(sa.exc.SQLAlchemyError):
                    self._server.abandon(self._open) if self._is_stale() else self._open.close()
                self._open = None
                self._is_in_a_transaction = False

    def _is_stale(self) -> bool:
        """Whether it is another process's, as after a fork that ran no hooks; or to a file that is gone."""
        return self._process != os.getpid() or self._server.has_moved()

    def _connect(self) -> sa.Connection:
        # SQLite shares what it knows of a file within a process, so a stale connection would mislead a new one.
        for other in filter(None, [reference() for reference in list(_CONNECTIONS)]):
            if other._lock().acquire(blocking=False):
                try:
                    if other._open is not None and other._is_stale():
                        other.close()
                finally:
                    other._lock().release()
        self._process = os.getpid()
        self._open = self._server.connect()
        return self._open

    def _begin(self, busy: float) -> sa.Connection:
        """A connection may have died since its last use, so this step is tried again."""
        if self._open is not None and not self._is_stale():
            try:
                self._server.begin(self._open, busy)
                return self._open
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
        self.close()
        connection = self._connect()
        self._server.begin(connection, busy)
        return connection

    @contextlib.contextmanager
    def transaction(self, is_an_update: bool = False, busy: float = 0.0) -> Iterator[sa.Connection]:
        """It commits at the end of the block, which may spend `busy` seconds between two statements.

        Signals are held back, since a statement that is cut short keeps SQLite's lock until it is collected.
        """
        with interrupts.held() as hold, self._lock():
            consequence = ". The update was not stored"
            try:
                connection = self._begin(busy)
                self._is_in_a_transaction = True
                yield connection
                hold.deliver()  # One that came while it waited for its turn still stops it.
                consequence = (
                    ". The update may or may not have been stored; with an id it is safe to send again"
                )
                self._server.commit(connection)
                self._is_in_a_transaction = False
            except (sa.exc.SQLAlchemyError, UnicodeDecodeError) as error:  # SQLite quotes what is damaged.
                self.close()
                raise self._failure(error, consequence * is_an_update) from None
            except BaseException:
                self.close()
                raise

    def _failure(self, error: Exception, consequence: str) -> DatabaseError:
        cause = self._server.explained(" ".join(str(getattr(error, "orig", error)).split()).rstrip(".?"))
        return DatabaseError(f'cannot use the database "{self._server.shown}": {cause}{consequence}')


def _close_if_idle(connection: Connection | None) -> None:
    if connection and not connection._is_in_a_transaction:
        connection.close()
