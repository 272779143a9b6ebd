"""The rows that a posterior has taken in."""

from bayesband.core.rows import Rows

_MOST_WAITING = 256


class ObservedRows:
    """Its rows never change, so copies of a posterior may share it. Adding is quick, since equal rows merge later."""

    __slots__ = ("_earlier", "_rows", "_until_merged")

    def __init__(self, rows: Rows, earlier: "ObservedRows | None" = None) -> None:
        self._rows = rows
        self._earlier = earlier
        self._until_merged: int = earlier._until_merged - 1 if earlier else _MOST_WAITING

    def plus(self, rows: Rows) -> "ObservedRows":
        return ObservedRows(rows, self if self._until_merged else ObservedRows(self.rows()))

    def rows(self) -> Rows:
        """The distinct ones."""
        if not self._earlier:
            return self._rows
        parts = []
        link: ObservedRows | None = self
        while link:
            parts.append(link._rows)
            link = link._earlier
        return Rows.joined(parts[::-1]).distinct()
