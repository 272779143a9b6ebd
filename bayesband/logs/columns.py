"""Which of a log's columns plays which role."""

import re

import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.numbers import is_missing, is_number, unit_of
from bayesband.logs.table import Table

SUCCESSES = "clicks|conversions|successes|wins|purchases|orders|signups|opens"
KNOWN = {
    "arm": "arms?|variants?|variation|headline|group|treatment|action|version|condition|option|bucket",
    "trials": "trials|impressions|visitors|visits|n|views|pageviews|users|sessions|pulls|attempts|exposures"
    "|sent|sends|shown|samples|sample size",
    "outcome": f"{SUCCESSES}|click(ed)?|conversion|converted|success|rewards?|outcomes?|y|response|result",
}
_FILLER = {"n", "num", "number", "of", "total", "unique", "count", "id", "name", "label", "test"}
_DATE = "day|date|datetime|timestamp|week|month|year|round|step|at"
_TIME = rf"(.* )?({_DATE}|time|hour|period|batch)|t|ts"
_TIME_CELL = r"\s*\d{1,4}([-/. ])\w{1,9}\1\d{1,4}.*"
# "Load time" may well be an outcome, so some words for a time count only when they stand alone.
_BOOKKEEPING = rf"(.* )?({_DATE}|id|uuid|index)|time|hour|t|ts|trial|row|user|period|batch|unnamed \d+|"
_PERSON = "user|visitor|customer|client|member|subscriber|person|participant|subject|patient|player|account"
_EVENT = "session|event|visit|order|transaction|request|impression|cookie|device|anonymous|distinct"
_ID = rf"(.* )?({_PERSON}|{_EVENT}) ?(pseudo )?(id|uuid|key|hash)|{_PERSON}|id|uid|uuid|e ?mail"


def key(name: object) -> str:
    return str(name).strip().casefold()


def words(name: object) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def phrase(name: object) -> str:
    """A header as lower-case words with spaces between them."""
    return " ".join(words(name))


def is_known(role: str, name: object) -> bool:
    """Whether a header is well known for a role, as "Unique Visitors" and "n_trials" are for trials."""
    parts = words(name)
    return bool(re.fullmatch(KNOWN[role], " ".join([w for w in parts if w not in _FILLER] or parts)))


def is_bookkeeping(name: object) -> bool:
    return bool(re.fullmatch(_BOOKKEEPING, phrase(name)))


def is_id(name: object) -> bool:
    """Whether a header names a person or a single event."""
    return bool(re.fullmatch(_ID, phrase(name)))


def is_time(column: pd.Series) -> bool:
    if column.dtype.kind == "M" or re.fullmatch(_TIME, phrase(column.name)):
        return True
    return bool(column.head(20).astype("str").str.fullmatch(_TIME_CELL).all())


def _kind(column: pd.Series) -> str | None:
    """What most of a column's first cells hold, so that one typing error does not change its role."""
    if column.dtype.kind in "mM":
        return None
    cells = [cell for cell in column.head(200).dropna().astype("str").str.strip() if cell]
    if not cells:
        return None
    numbers = sum(map(is_number, cells))
    return "numbers" if numbers and 2 * numbers >= len(cells) - sum(map(is_missing, cells)) else "text"


class Columns:
    """A table's columns, handed out to their roles."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.free = list(table.columns)
        # Those named as the time, the id, the probability or the strata.
        self.metadata: dict[str, pd.Series] = {}

    def times(self) -> list[pd.Series]:
        """The columns that say when a row happened, named or not."""
        named = [self.metadata["time"]] if "time" in self.metadata else []
        return named + [column for column in self.free if is_time(column)]

    def labels(self) -> list[pd.Series]:
        """The columns of text that tell rows apart, named as the strata or not."""
        return ([self.metadata["strata"]] if "strata" in self.metadata else []) + self.left("text")

    @property
    def has_ids(self) -> bool:
        return "id" in self.metadata or any(is_id(column.name) for column in self.free)

    def error(self, problem: str, fix: str = "") -> DataError:
        names = ", ".join(f'"{column.name}"' for column in self.table.columns)
        fix = fix or "name them with arm=, outcome= and, for counts, trials= (--arm, --outcome, --trials)"
        return DataError(f"{problem}. The columns are {names}; {fix}")

    def claim(self, column: pd.Series) -> pd.Series:
        self.free = [other for other in self.free if other is not column]
        return column

    def find(self, name: str) -> list[pd.Series]:
        exact = [column for column in self.table.columns if column.name == name]
        return exact or [column for column in self.table.columns if key(column.name) == key(name)]

    def named(self, name: str) -> pd.Series:
        found = self.find(name)
        if len(found) != 1:
            problem = f'the log has {len(found) or "no"} column{"s" * bool(found)} named "{name}"'
            raise self.error(problem, "rename a column, or correct the name")
        return self.claim(found[0])

    def vector(self, name: str, size: int) -> list[pd.Series]:
        """A numeric context's columns: one for each entry, or one of arrays."""
        if size == 1 or (self.find(name) and not self.table.separator):
            return [self.named(name)]
        for form in ("{}[{}]", "{}_{}", "{}{}"):
            present = [i for i in range(size + 2) if self.find(form.format(name, i))]
            if present in (list(range(size)), list(range(1, size + 1))):
                return [self.named(form.format(name, i)) for i in present]
        fix = f'it needs just the columns "{name}[0]" to "{name}[{size - 1}]"'
        raise self.error(f'context "{name}" has {size} entries', fix)

    def well_known(self, role: str) -> pd.Series | None:
        found = [column for column in self.free if is_known(role, column.name)]
        found = [column for column in found if key(column.name) == role] or found
        if len(found) > 1:
            raise self.error(" and ".join(f'"{column.name}"' for column in found) + f" could be the {role}")
        return self.claim(found[0]) if found else None

    def left(self, kind: str) -> list[pd.Series]:
        """The unclaimed columns of a kind. An unnamed one counts only as text: it may be an index of arms."""
        return [
            column
            for column in self.free
            if (not is_bookkeeping(column.name) or (kind == "text" and not column.name))
            and (_kind(column) == kind or column.empty)
        ]

    def last_left(self, role: str) -> pd.Series:
        found = self.left("text" if role == "arm" else "numbers")
        if role == "outcome" and not found:  # Reading a column of prices gives the better message.
            found = [column for column in self.left("text") if unit_of(str(column.iloc[0]))]
        if not found or (len(found) > 1 and len(self.table.lines)):
            rows_are_arms = role == "arm" and not found
            fix = "name it with arm= (--arm), or if each row is an arm, add a column of labels"
            raise self.error(f"cannot tell which column is the {role}", fix * rows_are_arms)
        return self.claim(found[0])
