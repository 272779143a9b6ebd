"""An experiment's log: which columns mean what, and which rows count."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.files.numbers import distinct_text, is_number, matches, recode, to_numbers
from bayesband.files.table import Table, read_table

_SUCCESSES = "clicks|conversions|successes|wins|purchases|orders|signups|opens"
_KNOWN = {
    "arm": "arms?|variants?|variation|headline|group|treatment|action|version|condition|option|bucket",
    "trials": "trials|impressions|visitors|visits|n|views|pageviews|users|sessions|pulls|attempts|exposures"
    "|sent|sends|shown|samples|sample size",
    "outcome": f"{_SUCCESSES}|click(ed)?|conversion|converted|success|rewards?|outcomes?|y|response|result",
}
_FILLER = {"n", "num", "number", "of", "total", "unique", "count", "id", "name", "label", "test"}
_BOOKKEEPING = (
    r"(.* )?(day|date|datetime|timestamp|week|month|year|round|step|id|uuid|index|at)"
    r"|time|hour|t|ts|trial|row|user|period|batch|unnamed \d+|"
)
_TOTAL = r"(?:(?:grand |sub)?totals?|sum|summe|gesamt)(?: ?[:(].*)?"
_TOTAL_OF_COUNTS = rf"{_TOTAL}|.* total|overall|all(?: arms| variants)?:?"


@dataclass(frozen=True)
class Log:
    """A log of events (a row per pull) or of counts (rows of trials and successes).

    Attributes
    ----------
    arms
        A label per row, with categories in order of first appearance.
    outcomes, contexts
        Columns, keyed by their names as requested; an inferred outcome by its column's name.
    trials
        Whole numbers as float64 for a log of counts; otherwise None.
    lines, place
        Each row's line in a text file, or its position in any other source, and the same in words.
    skipped, totals
        The numbers of rows dropped under ``blank="skip"``, and under ``totals="skip"``.
    """

    arms: pd.Categorical
    outcomes: dict[str, np.ndarray]
    trials: np.ndarray | None
    contexts: dict[str, pd.Categorical | np.ndarray]
    lines: np.ndarray
    place: Callable[[int], str]
    skipped: int
    totals: int


def open_log(source: str | os.PathLike | pd.DataFrame, names: Iterable[str | None], least: int = 2) -> Table:
    """Parse a log, for `read_log`. The `names` of expected columns help to find its header."""
    given = {_key(name) for name in names if name}
    return read_table(
        source, lambda name: _key(name) in given or any(_is(role, name) for role in _KNOWN), least
    )


def likely_arms(table: Table, arm: str | None, totals: str) -> list[str]:
    """A cheap guess at the arms, for a caller who cannot yet say which other columns matter."""
    pool = _Columns(table)
    known = [column for column in pool.free if _is("arm", column.name)]
    columns = (
        [pool.named(arm)] if arm else sorted(known, key=lambda c: _key(c.name) != "arm") or pool.left("text")
    )
    if not columns:
        return []
    labels = [str(label) for label in _labels(columns[0], table).categories]
    if not (arm or known) and len(labels) > 1000:  # These may be users' names, and not worth a model.
        labels = labels[:1000]
    return [each for each in labels if totals == "keep" or not re.fullmatch(_TOTAL, _key(each))] or labels


def read_contexts(
    source: str | os.PathLike, labels: Sequence[str], numbers: Mapping[str, int], decimal: Any = None
) -> tuple[dict[str, pd.Categorical | np.ndarray], Callable[[int], str]]:
    """A table of contexts alone, and the function that names its rows. The arguments are `read_log`'s."""
    table = open_log(source, [*labels, *numbers], least=1 if len(labels) + sum(numbers.values()) == 1 else 2)
    pool, usual = _Columns(table), "." if table.separator == "," else None
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in numbers.items()}

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    return _contexts(table, label_columns, vector_columns, numbers, read), table.place


def read_log(
    source: str | os.PathLike | pd.DataFrame | Table,
    *,
    arm: str | None = None,
    outcome: str | Sequence[str] | None = None,
    trials: str | None = None,
    hint: str | None = None,
    labels: Sequence[str] = (),
    numbers: Mapping[str, int] | None = None,
    blank: Literal["error", "skip"] = "error",
    decimal: Literal[".", ","] | None = None,
    totals: Literal["error", "skip", "keep"] = "error",
) -> Log:
    """Read a log from a DataFrame, or from a CSV, TSV or Parquet file.

    Parameters
    ----------
    arm, outcome, trials
        Column names. One left out is inferred where that is unambiguous.
    hint
        The model's name for its outcome; a column so named is preferred when `outcome` is None.
    labels, numbers
        Context columns: the names of those kept as labels, and the size of each numeric one.
    blank, totals
        What to do with a row that has a blank cell, and with one that totals others.
    decimal
        The decimal mark, for a file that does not show it.
    """
    for option, value, allowed in (
        ("blank", blank, ("error", "skip")),
        ("decimal", decimal, (".", ",", None)),
        ("totals", totals, ("error", "skip", "keep")),
    ):
        if value not in allowed:
            raise DataError(f"{option}={value!r} is not one of {', '.join(map(repr, allowed))}")
    wanted = [outcome] if isinstance(outcome, str) else list(outcome or ())
    sizes = dict(numbers or {})
    expected = arm, trials, hint, *wanted, *labels, *sizes
    table = source if isinstance(source, Table) else open_log(source, expected)

    # Everything that the caller named is claimed before anything is inferred.
    pool = _Columns(table)
    label_columns = {name: pool.named(name) for name in labels}
    vector_columns = {name: pool.vector(name, size) for name, size in sizes.items()}
    arm_column = None if arm is None else pool.named(arm)
    trials_column = None if trials is None else pool.named(trials)
    if not wanted and hint and any(_key(column.name) == _key(hint) for column in pool.free):
        wanted = [hint]
    outcome_columns = {name: pool.named(name) for name in wanted}
    arm_column = pool.well_known("arm") if arm_column is None else arm_column
    trials_column = pool.well_known("trials") if trials_column is None else trials_column
    inferred = None if wanted else pool.well_known("outcome")
    arm_column = pool.last_left("arm") if arm_column is None else arm_column
    if not wanted:
        inferred = pool.last_left("outcome") if inferred is None else inferred
        outcome_columns = {str(inferred.name): inferred}

    usual, counts = "." if table.separator == "," else None, None
    if trials_column is not None and (table.separator or not trials_column.isna().all()):
        counts, usual = to_numbers(trials_column, table.place, decimal, usual, whole=True)

    def read(column: pd.Series) -> np.ndarray:
        return to_numbers(column, table.place, decimal, usual)[0]

    arms = _labels(arm_column, table)
    outcomes = {name: read(column) for name, column in outcome_columns.items()}
    contexts = _contexts(table, label_columns, vector_columns, sizes, read)
    tallies = (
        outcomes if trials_column is None or counts is None else {trials_column.name: counts, **outcomes}
    )

    drop = np.zeros(len(arms), bool)
    if totals != "keep":
        days = [column for column in pool.free if _words(column.name) and _is_bookkeeping(column.name)]
        drop = _total_rows(arms, list(tallies.values()), days, counts is not None)
        if totals == "error" and drop.any():
            row = int(drop.argmax())
            raise DataError(
                f'{table.place(row)} (arm "{arm_column.iloc[row]}") looks like a total of other rows; '
                'pass totals="skip" to drop it, or totals="keep" if it is data (--totals)'
            )
    total_rows = np.count_nonzero(drop)
    for name, values in ((arm_column.name, arms), *tallies.items(), *contexts.items()):
        missing = pd.isna(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
        if blank == "error" and (missing := missing & ~drop).any():
            raise DataError(
                f'column "{name}" is blank on {table.place(int(missing.argmax()))} '
                f'({missing.sum()} of {len(arms)} rows); fill it in, or pass blank="skip" (--blank skip)'
            )
        drop |= missing

    def kept(values: pd.Categorical | np.ndarray) -> pd.Categorical | np.ndarray:
        if not drop.any():
            return values
        if isinstance(values, pd.Categorical):
            return _in_order(values.codes[~drop], values.categories)
        return values[~drop]

    rest = Table([], kept(table.lines), table.separator)
    log = Log(
        arms=kept(arms),
        outcomes={name: kept(values) for name, values in outcomes.items()},
        trials=None if counts is None else kept(counts),
        contexts={name: kept(values) for name, values in contexts.items()},
        lines=rest.lines,
        place=rest.place,
        skipped=int(np.count_nonzero(drop) - total_rows),
        totals=int(total_rows),
    )
    if trials_column is None:
        _check_events(log, pool, ~drop, outcome is not None, bool(wanted))
    elif log.trials is not None:
        _check_counts(log, log.trials, str(trials_column.name), rest)
    return log


def _key(name: object) -> str:
    return str(name).strip().casefold()


def _words(name: object) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def _is(role: str, name: object) -> bool:
    """Whether a header is well known for a role, as "Unique Visitors" and "n_trials" are for trials."""
    words = _words(name)
    return bool(re.fullmatch(_KNOWN[role], " ".join([w for w in words if w not in _FILLER] or words)))


def _is_bookkeeping(name: object) -> bool:
    return bool(re.fullmatch(_BOOKKEEPING, " ".join(_words(name))))


def _kind(column: pd.Series) -> str | None:
    """What most of a column's first cells hold, so that one typing error does not change its role."""
    if column.dtype.kind in "mM":
        return None
    cells = [cell for cell in column.head(200).dropna().astype("str").str.strip() if cell]
    return None if not cells else "numbers" if 2 * sum(map(is_number, cells)) >= len(cells) else "text"


class _Columns:
    """A table's columns, handed out to their roles."""

    def __init__(self, table: Table) -> None:
        self.table, self.free = table, list(table.columns)

    def error(self, problem: str, fix: str = "") -> DataError:
        names = ", ".join(f'"{column.name}"' for column in self.table.columns)
        fix = fix or "name them with arm=, outcome= and, for counts, trials= (--arm, --outcome, --trials)"
        return DataError(f"{problem}. The columns are {names}; {fix}")

    def claim(self, column: pd.Series) -> pd.Series:
        self.free = [other for other in self.free if other is not column]
        return column

    def find(self, name: str) -> list[pd.Series]:
        exact = [column for column in self.table.columns if column.name == name]
        return exact or [column for column in self.table.columns if _key(column.name) == _key(name)]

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
        found = [column for column in self.free if _is(role, column.name)]
        found = [column for column in found if _key(column.name) == role] or found
        if len(found) > 1:
            raise self.error(" and ".join(f'"{column.name}"' for column in found) + f" could be the {role}")
        return self.claim(found[0]) if found else None

    def left(self, kind: str) -> list[pd.Series]:
        """The unclaimed columns of a kind. An unnamed one counts only as text: it may be an index of arms."""
        return [
            column
            for column in self.free
            if (not _is_bookkeeping(column.name) or (kind == "text" and not column.name))
            and (_kind(column) == kind or column.empty)
        ]

    def last_left(self, role: str) -> pd.Series:
        found = self.left("text" if role == "arm" else "numbers")
        if not found or (len(found) > 1 and len(self.table.lines)):
            raise self.error(f"cannot tell which column is the {role}")
        return self.claim(found[0])


def _in_order(codes: np.ndarray, names: pd.Index) -> pd.Categorical:
    """Labels whose categories are the names that occur, in order of first appearance."""
    seen = pd.unique(codes[:10_000])
    if np.count_nonzero(seen >= 0) < len(names):
        seen = pd.unique(codes)
    seen = seen[seen >= 0]
    ranks = pd.Index(seen).get_indexer(np.arange(len(names)))
    return pd.Categorical.from_codes(recode(codes, ranks), names[seen], validate=False)


def _labels(column: pd.Series, table: Table) -> pd.Categorical:
    """A column's labels, missing where blank."""
    if not table.separator:
        if column.dtype == object and len(column) and isinstance(column.iloc[0], list | np.ndarray):
            column = column.map(tuple, na_action="ignore")  # Parquet returns tuples as arrays.
        codes, names = pd.factorize(column.array)
        names = pd.Index(list(names), tupleize_cols=False)
        blanks = [name for name in names if isinstance(name, str) and not name.strip()]
        values = pd.Categorical.from_codes(codes, names, validate=False)
        return values.set_categories(names[~names.isin(blanks)]) if blanks else values
    cells, spread = distinct_text(column)
    codes, names = pd.factorize(cells.where(cells != ""))
    values = _in_order(codes if isinstance(spread, slice) else recode(spread, codes), names)
    spellings: dict[str, str] = {}
    for name in values.categories:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            both = " and ".join(f'"{s}" ({table.place(int((values == s).argmax()))})' for s in (first, name))
            raise DataError(
                f'{both} in column "{column.name}" differ only in letter case; '
                "spell them alike, or rename one if they are not the same"
            )
    return values


def _contexts(
    table: Table,
    labels: dict[str, pd.Series],
    vectors: dict[str, list],
    sizes: Mapping[str, int],
    read: Callable,
) -> dict[str, pd.Categorical | np.ndarray]:
    contexts = {name: _labels(column, table) for name, column in labels.items()}
    for name, parts in vectors.items():
        if len(parts) < sizes[name]:
            contexts[name] = _unpack(parts[0], sizes[name], table)
        else:
            contexts[name] = read(parts[0]) if len(parts) == 1 else np.column_stack([read(p) for p in parts])
    return contexts


def _unpack(column: pd.Series, size: int, table: Table) -> np.ndarray:
    """A column of arrays as a matrix, with NaN where a cell is missing."""
    matrix = np.full((len(column), size), np.nan)
    for row, (cell, missing) in enumerate(zip(column, column.isna(), strict=True)):
        try:
            if not missing:
                matrix[row] = np.asarray(cell, float).reshape(size)
            usable = not np.isinf(matrix[row]).any()
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise DataError(f'{cell!r} in column "{column.name}" ({table.place(row)}) is not {size} numbers')
    return matrix


def _total_rows(
    arms: pd.Categorical, tallies: list[np.ndarray], days: list[pd.Series], counts: bool
) -> np.ndarray:
    """A mask of the rows that are named like totals, or come last and equal the sum of the rest."""
    pattern = _TOTAL_OF_COUNTS if counts else _TOTAL
    found = np.zeros(len(arms), bool)
    # An arm that is pulled again and again is an arm, whatever its name.
    for column in [pd.Series(arms), *(day for day in days if counts and day.dtype.kind == "O")]:
        found |= matches(column, lambda cells: cells.str.lower().str.fullmatch(pattern))
    if np.count_nonzero(found) > 1 and (not counts or (tallies[0][found] == 1).all()):
        found[:] = False
    if len(arms) < 2 or (arms.codes[-1] >= 0 and (arms.codes[:-1] == arms.codes[-1]).any()):
        return found
    rest = [values[:-1][~found[:-1]] for values in tallies]
    sums = np.allclose([values[-1] for values in tallies], [np.nansum(values) for values in rest], 1e-9, 0)
    # A few small events add up by chance, so they need more evidence: the name, or more rows.
    named = re.fullmatch(_TOTAL_OF_COUNTS, _key(arms[-1]))
    enough = np.count_nonzero(rest[0]) >= 2 and (counts or len(arms) > 5)
    found[-1] |= bool(sums and (named or enough))
    return found


def _check_counts(log: Log, trials: np.ndarray, trials_name: str, table: Table) -> None:
    for name, values in ((trials_name, trials), *log.outcomes.items()):
        if (bad := (values < 0) | (values != np.floor(values))).any():
            row = int(bad.argmax())
            raise DataError(
                f'{values[row]:.15g} in column "{name}" ({table.place(row)}) is not a count; trials and '
                'successes are whole numbers from 0 up (if a point marks thousands, pass decimal=",")'
            )
        if (bad := values > trials).any():
            row = int(bad.argmax())
            raise DataError(
                f'{table.place(row)} (arm "{log.arms[row]}") has more successes than trials: '
                f'{values[row]:.0f} "{name}" of {trials[row]:.0f} "{trials_name}"; if the columns are '
                "swapped, name them with outcome= and trials= (--outcome, --trials)"
            )


def _check_events(log: Log, pool: _Columns, keep: np.ndarray, chosen: bool, named: bool) -> None:
    """Refuse what may be counts whose trials are missing, or under an unknown header."""
    (name, values), *others = log.outcomes.items()
    row_per_arm = len(values) == len(log.arms.categories)
    if others or not len(values) or not (row_per_arm or (not chosen and values.max() > 1)):
        return
    spare = pool.left("numbers")
    lacks_trials = row_per_arm and not named and values.max() > 1 and re.search(_SUCCESSES, _key(name))
    if not (spare or lacks_trials) or (values < 0).any() or (values % 1).any():
        return
    for column in spare:
        try:
            sizes = to_numbers(column[keep], str, whole=True)[0]
        except DataError:
            sizes = np.full(len(values), np.nan)  # Unreadable trials are no reason to go on.
        if not ((sizes < values) | (sizes % 1 > 0) | (sizes <= 1).all()).any():
            escape = "remove that column" if row_per_arm else f'pass outcome="{name}" (--outcome)'
            raise pool.error(
                f'"{name}" may count successes, with "{column.name}" as the trials',
                f'if so pass trials="{column.name}" (--trials); if each row is one pull, {escape}',
            )
    if lacks_trials:
        raise pool.error(
            f'"{name}" looks like a count of successes for each arm, but no column gives the trials',
            f'add or name one with trials= (--trials); if each row is one pull, pass outcome="{name}"',
        )
