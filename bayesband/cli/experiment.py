"""A model and its log, as a bandit and the rows that it has seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesband.agent.logs import read_for
from bayesband.cli.output import counted, one_line, tell
from bayesband.core.labels import listed
from bayesband.errors import DataError, ModelError
from bayesband.io.log import Log, likely_arms, open_log
from bayesband.model.bandit import Bandit, problem_of
from bayesband.sources import load_bandit


def read_experiment(
    model: str, arguments: Mapping[str, Any], path: Path, options: Mapping[str, Any]
) -> tuple[Bandit, Log]:
    """The log gives the arms, and the bandit says which columns matter. So a first bandit is a guess."""
    named = [options["arm"], options["trials"], options["weight"], *(options["outcome"] or ())]
    table = open_log(path, named, sheet=options["sheet"], encoding=options["encoding"])
    arms = likely_arms(table, options["arm"], options["totals"])
    if not arms and len(table.lines):
        # The reader words the error best, and needs a bandit to do so.
        arms = ["1", "2"]
    try:
        bandit = load_bandit(model, arms, arguments)
    except ModelError as error:
        if arms:
            raise
        raise DataError(f'"{path}" has no rows, so it names no arms ({error})') from error
    log = read_for(problem_of(bandit), table, **options)
    if (found := [str(label) for label in log.arms.categories]) != arms and found:
        bandit = load_bandit(model, found, arguments)
    elif arms and not found:
        raise DataError(f'"{path}" has no complete row')
    for count, kind in ((log.skipped, "with a blank cell"), (log.totals, "of totals")):
        if count:
            tell(f"skipped {counted(count, 'row')} {kind}")
    return bandit, log


def how_read(log: Log) -> dict[str, Any]:
    """What the rows were, and which column served as what."""
    return {"rows": log.kind, **log.columns}


def described(log: Log) -> str:
    """`how_read`, as a sentence."""
    columns = log.columns
    roles = [
        ([columns["arm"]], "the arm"),
        (columns["outcome"], "the successes" if columns["trials"] else "the outcome"),
    ]
    roles += [([columns[role]], f"the {role}") for role in ("trials", "weight") if columns[role]]
    roles += [(names, f"the context {context}") for context, names in columns["context"].items()]
    return one_line(
        f"Read as {log.kind}, with {', '.join(f'{listed(names)} as {role}' for names, role in roles)}."
    )
